//! Between Arrow's layout and a tensor's, with the kernels of `tensor.cu`.

use anyhow::{Context, Result, ensure};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::datatypes::DataType;
use bytemuck::{Pod, Zeroable};
use fletch_kernels::cudarc::driver::{DeviceRepr, LaunchConfig, PushKernelArg};
use fletch_kernels::{DeviceArray, DeviceBuffer, Error, Gpu};
use pyo3::exceptions::PyOverflowError;

use super::Device;

const THREADS: u32 = 256;
const MAX_AXES: usize = 8;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct UnpackBits {
    bitmap: u64,
    out: u64,
    count: usize,
    offset: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct FillNulls {
    validity: u64,
    values: u64,
    count: usize,
    offset: usize,
    span: usize,
    size: usize,
    fill: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct ConvertDecimals {
    decimals: u64,
    out: u64,
    count: usize,
    size: usize,
    multiplier: f64,
    divisor: f64,
    overflow: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Compact {
    strided: u64,
    out: u64,
    count: usize,
    size: usize,
    axes: usize,
    lengths: [usize; MAX_AXES],
    strides: [i64; MAX_AXES],
}

#[repr(transparent)]
struct Argument<T>(T);

// SAFETY: it is plain numbers.
unsafe impl<T: Pod> DeviceRepr for Argument<T> {}

/// The array, and then its items at each level of fixed-size lists.
fn levels(array: &DeviceArray) -> impl Iterator<Item = DeviceArray> {
    std::iter::successors(Some(array.clone()), |lists| {
        let &DataType::FixedSizeList(_, size) = lists.data_type() else { return None };
        Some(lists.children()[0].slice(lists.offset() * size as usize, lists.len() * size as usize))
    })
}

/// The bytes of a fixed-width array's rows.
pub(super) fn value_bytes(array: &DeviceArray) -> Result<DeviceBuffer> {
    let size = array.data_type().primitive_width().context("its values have no fixed width")?;
    Ok(array.buffers()[0].slice(array.offset() * size..(array.offset() + array.len()) * size))
}

/// Those rows alone, without their validity.
fn own_values(array: &DeviceArray) -> Result<DeviceArray> {
    Ok(DeviceArray::from_values(array.data_type().clone(), value_bytes(array)?, None)?)
}

pub(super) fn null_counts(gpu: &Gpu, array: &DeviceArray) -> Result<Vec<usize>> {
    let count = |level: DeviceArray| {
        let offset = level.offset();
        let len = level.len();
        let Some(validity) = level.validity() else {
            return Ok(if level.data_type().is_null() { len } else { 0 });
        };
        let bytes = gpu.download_bytes(&validity.slice(offset / 8..(offset + len).div_ceil(8)))?;
        Ok(len - BooleanBuffer::new(Buffer::from_vec(bytes), offset % 8, len).count_set_bits())
    };
    levels(array).map(count).collect()
}

pub(super) fn copy_of(gpu: &Gpu, bytes: &DeviceBuffer) -> Result<DeviceBuffer> {
    let copy = gpu.alloc(bytes.len())?;
    gpu.copy(bytes, &copy)?;
    Ok(copy)
}

impl Device {
    /// # Safety
    ///
    /// `job` must be the kernel's struct, with addresses that are good for `count` outputs on this
    /// device's stream.
    unsafe fn launch(&self, name: &str, count: usize, job: impl Pod) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let module = match self.tensor_kernels.get() {
            Some(module) => module,
            None => {
                let module = self.gpu.load_source(include_str!("tensor.cu"))?;
                self.tensor_kernels.get_or_init(|| module)
            }
        };
        let kernel = module.load_function(name).map_err(Error::from)?;
        let blocks = count.div_ceil(THREADS as usize).try_into()?;
        let shape = LaunchConfig {
            grid_dim: (blocks, 1, 1),
            block_dim: (THREADS, 1, 1),
            shared_mem_bytes: 0,
        };
        // SAFETY: the caller's promise.
        let launched =
            unsafe { self.gpu.stream().launch_builder(&kernel).arg(&Argument(job)).launch(shape) };
        Ok(launched.map(drop).map_err(Error::from)?)
    }

    /// A byte for each row: 1 unless its validity says that it is null.
    pub(super) fn is_valid(&self, array: &DeviceArray) -> Result<DeviceArray> {
        self.unpack(array.validity(), array)
    }

    fn unpack(&self, bitmap: Option<&DeviceBuffer>, array: &DeviceArray) -> Result<DeviceArray> {
        let offset = array.offset();
        let count = array.len();
        let bitmap = bitmap.map_or(Ok(0), |bitmap| bitmap.address_on(&self.gpu))?;
        let out = self.gpu.alloc(count)?;
        let job = UnpackBits { bitmap, out: out.address(), count, offset };
        // SAFETY: an array's bitmaps cover its offset and its rows.
        unsafe { self.launch("unpack_bits", count, job) }?;
        Ok(DeviceArray::from_values(DataType::UInt8, out, None)?)
    }

    /// The innermost values of fixed-size lists, or the array's own, with no validity.
    ///
    /// Booleans become bytes, and decimals floats, or their integers if `unscaled`. Values that are
    /// null at any level become the low bytes of `fill`. If nothing changes, nothing is copied.
    pub(super) fn values(
        &self,
        array: &DeviceArray,
        fill: Option<u64>,
        unscaled: bool,
    ) -> Result<DeviceArray> {
        use DataType::*;
        let items = levels(array).last().unwrap_or_else(|| array.clone());
        let values = match *items.data_type() {
            Boolean => self.unpack(items.buffers().first(), &items)?,
            Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) => {
                self.convert_decimals(&items, (!unscaled).then_some(scale))?
            }
            _ if fill.is_none() => own_values(&items)?,
            ref data_type => {
                let copy = copy_of(&self.gpu, &value_bytes(&items)?)?;
                DeviceArray::from_values(data_type.clone(), copy, None)?
            }
        };
        let (Some(fill), count @ 1..) = (fill, values.len()) else { return Ok(values) };
        let bytes = value_bytes(&values)?;
        for level in levels(array) {
            let Some(validity) = level.validity() else { continue };
            let job = FillNulls {
                validity: validity.address_on(&self.gpu)?,
                values: bytes.address(),
                count,
                offset: level.offset(),
                span: count / level.len(),
                size: bytes.len() / count,
                fill,
            };
            // SAFETY: the values are a fresh buffer, and each of the level's rows has `span` of them.
            unsafe { self.launch("fill_nulls", count, job) }?;
        }
        Ok(values)
    }

    /// To floats with a scale, and to the integers without.
    fn convert_decimals(&self, array: &DeviceArray, scale: Option<i8>) -> Result<DeviceArray> {
        let bytes = value_bytes(array)?;
        let count = array.len();
        let (out, overflow) = (self.gpu.alloc(8 * count)?, self.gpu.upload_bytes(&[0; 4])?);
        // Parsing rounds correctly, which `powi` does not promise.
        let power = |exponent: i16| format!("1e{}", exponent.max(0)).parse();
        let exponent = i16::from(scale.unwrap_or(0));
        let job = ConvertDecimals {
            decimals: bytes.address_on(&self.gpu)?,
            out: out.address(),
            count,
            size: bytes.len() / count.max(1),
            multiplier: power(-exponent)?,
            divisor: power(exponent)?,
            overflow: if scale.is_some() { 0 } else { overflow.address() },
        };
        // SAFETY: both buffers hold `count` values.
        unsafe { self.launch("convert_decimals", count, job) }?;
        if scale.is_none() && self.gpu.download_bytes(&overflow)? != [0; 4] {
            return Err(
                PyOverflowError::new_err("an unscaled decimal does not fit in int64").into()
            );
        }
        let data_type = if scale.is_some() { DataType::Float64 } else { DataType::Int64 };
        Ok(DeviceArray::from_values(data_type, out, None)?)
    }

    /// Copies values of `size` bytes into row-major order. `axes` are lengths and strides.
    ///
    /// # Safety
    ///
    /// Every value that `axes` reach from the start of `first` must be memory that it keeps alive.
    pub(super) unsafe fn compact(
        &self,
        first: &DeviceBuffer,
        size: usize,
        axes: &[(usize, i64)],
    ) -> Result<DeviceBuffer> {
        ensure!(axes.len() <= MAX_AXES, "a tensor of over {MAX_AXES} axes must be contiguous");
        let count = axes.iter().map(|axis| axis.0).product();
        let out = self.gpu.alloc(size.saturating_mul(count))?;
        let strided = first.address_on(&self.gpu)?;
        let mut job = Compact::zeroed();
        (job.lengths[..axes.len()].iter_mut().zip(&mut job.strides).zip(axes))
            .for_each(|((length, stride), axis)| (*length, *stride) = *axis);
        let job = Compact { strided, out: out.address(), count, size, axes: axes.len(), ..job };
        // SAFETY: the caller's promise, and `out` holds `count` values.
        unsafe { self.launch("compact", count, job) }?;
        Ok(out)
    }
}
