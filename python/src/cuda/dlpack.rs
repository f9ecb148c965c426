//! DLPack: tensors in and out, without a copy.
//!
//! The structs follow <https://dmlc.github.io/dlpack/latest/c_api.html>.

use std::any::Any;
use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow::buffer::MutableBuffer;
use arrow::datatypes::DataType;
use fletch_kernels::cudarc::driver::{result, sys};
use fletch_kernels::{DeviceArray, DeviceBuffer, Error, Gpu};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::{Device, tensor};
use crate::capsules::{Capsule, contents};

const DEVICE_CPU: i32 = 1;
const DEVICE_CUDA: i32 = 2;
const FLAG_IS_COPIED: u64 = 2;
const PER_THREAD_STREAM: usize = 2;

/// DLPack's code for a kind of number, the bits of one, and a shape.
pub(super) type Layout = (u8, u8, Vec<usize>);

#[repr(C)]
#[derive(Clone, Copy)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

type Deleter<T> = Option<unsafe extern "C" fn(*mut T)>;

#[repr(C)]
struct Legacy {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Deleter<Self>,
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Deleter<Self>,
    flags: u64,
    tensor: Tensor,
}

/// What the two generations of DLPack's struct have in common.
trait Managed: Sized + 'static {
    /// A capsule's name, before and after a consumer has taken its tensor.
    const NAMES: [&'static CStr; 2];

    fn parts(&self) -> (Tensor, *mut c_void, Deleter<Self>);
}

impl Managed for Legacy {
    const NAMES: [&'static CStr; 2] = [c"dltensor", c"used_dltensor"];

    fn parts(&self) -> (Tensor, *mut c_void, Deleter<Self>) {
        (self.tensor, self.context, self.deleter)
    }
}

impl Managed for Versioned {
    const NAMES: [&'static CStr; 2] = [c"dltensor_versioned", c"used_dltensor_versioned"];

    fn parts(&self) -> (Tensor, *mut c_void, Deleter<Self>) {
        (self.tensor, self.context, self.deleter)
    }
}

/// Owns a managed tensor, and calls its deleter.
struct Owner<T: Managed>(NonNull<T>);

// SAFETY: DLPack lets any thread call the deleter.
unsafe impl<T: Managed> Send for Owner<T> {}
// SAFETY: a shared reference can do nothing.
unsafe impl<T: Managed> Sync for Owner<T> {}

impl<T: Managed> Drop for Owner<T> {
    fn drop(&mut self) {
        // SAFETY: the struct lives until this one call.
        unsafe { self.0.as_ref().parts().2.inspect(|delete| delete(self.0.as_ptr())) };
    }
}

/// Another library's tensor.
pub(super) struct Imported {
    address: u64,
    device: (i32, i32),
    number: (u8, u8, u16),
    /// Lengths, and strides in values.
    axes: Vec<(usize, i64)>,
    owner: Arc<dyn Any + Send + Sync>,
}

impl Imported {
    pub(super) fn take(capsule: &Capsule<'_>) -> PyResult<Self> {
        if !capsule.is_valid_checked(Some(Versioned::NAMES[0])) {
            return Self::take_as::<Legacy>(capsule);
        }
        // SAFETY: every version of the struct starts with its number.
        match unsafe { contents::<u32>(capsule, Versioned::NAMES[0])?.read() } {
            1 => Self::take_as::<Versioned>(capsule),
            other => Err(PyBufferError::new_err(format!("DLPack {other} is not supported"))),
        }
    }

    fn take_as<T: Managed>(capsule: &Capsule<'_>) -> PyResult<Self> {
        let managed = contents::<T>(capsule, T::NAMES[0])?;
        // SAFETY: a capsule of that name holds this struct. Renaming it, which cannot fail for a
        // valid capsule, makes the struct ours.
        let tensor = unsafe {
            ffi::PyCapsule_SetName(capsule.as_ptr(), T::NAMES[1].as_ptr());
            managed.as_ref().parts().0
        };
        // SAFETY: unless it is null, each list has an entry for each axis.
        let list = |start: *const i64| unsafe {
            (!start.is_null()).then(|| slice::from_raw_parts(start, tensor.ndim as usize).to_vec())
        };
        let shape = list(tensor.shape).unwrap_or_default();
        let strides = list(tensor.strides).unwrap_or_else(|| row_major(&shape));
        Ok(Self {
            address: tensor.data as u64 + tensor.byte_offset,
            device: (tensor.device_type, tensor.device_id),
            number: (tensor.code, tensor.bits, tensor.lanes),
            axes: shape.iter().map(|&length| length as usize).zip(strides).collect(),
            owner: Arc::new(Owner(managed)),
        })
    }

    /// Its values in row-major order, where they lie if they are in that order. It must have been
    /// made ready for `device`'s stream.
    pub(super) fn into_values(self, device: &Device) -> Result<(DeviceArray, Layout)> {
        let Self { address, number: (code, bits, lanes), axes, owner, .. } = self;
        ensure!(
            self.device == (DEVICE_CUDA, device.ordinal() as i32),
            "the tensor is on another device"
        );
        let unknown =
            || PyTypeError::new_err(format!("DLPack's type {:?} is not supported", self.number));
        let data_type = storage(code, bits).filter(|_| lanes == 1).ok_or_else(unknown)?;
        let shape: Vec<_> = axes.iter().map(|axis| axis.0).collect();
        let count = shape.iter().product::<usize>();
        let size = usize::from(bits / 8);
        let strides = row_major(&Vec::from_iter(shape.iter().map(|&length| length as i64)));
        let is_dense = axes.iter().zip(strides).all(|(axis, dense)| axis.0 == 1 || axis.1 == dense);
        // SAFETY: the owner keeps every value that the axes reach, which are these bytes if dense.
        let bytes = unsafe {
            match (count, is_dense) {
                (0, _) => device.gpu.alloc(0)?,
                (_, true) => DeviceBuffer::from_raw(&device.gpu, address, count * size, owner),
                (_, false) => {
                    let first = DeviceBuffer::from_raw(&device.gpu, address, size, owner);
                    device.compact(&first, size, &axes)?
                }
            }
        };
        Ok((DeviceArray::from_values(data_type, bytes, None)?, (code, bits, shape)))
    }
}

fn row_major(shape: &[i64]) -> Vec<i64> {
    (1..=shape.len()).map(|next| shape[next..].iter().product()).collect()
}

/// The type that holds such numbers bit for bit. A complex one is two floats.
fn storage(code: u8, bits: u8) -> Option<DataType> {
    use DataType::*;
    const INT: u8 = 0;
    const UINT: u8 = 1;
    const FLOAT: u8 = 2;
    const BFLOAT: u8 = 4;
    const COMPLEX: u8 = 5;
    const BOOL: u8 = 6;
    Some(match (code, bits) {
        (INT, 8) => Int8,
        (INT, 16) => Int16,
        (INT, 32) => Int32,
        (INT, 64) => Int64,
        (UINT | BOOL, 8) => UInt8,
        (UINT | BFLOAT, 16) => UInt16,
        (UINT, 32) => UInt32,
        (UINT, 64) => UInt64,
        (FLOAT, 16) => Float16,
        (FLOAT, 32) | (COMPLEX, 64) => Float32,
        (FLOAT, 64) | (COMPLEX, 128) => Float64,
        _ => return None,
    })
}

/// How a tensor's values reach the consumer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Handing {
    Shared,
    /// They are shared, and were made for this consumer.
    Made,
    Copy,
    /// As a copy in the host's memory.
    Host,
}

enum Memory {
    Device(DeviceBuffer),
    /// Arrow's buffers are aligned for every type.
    Host(MutableBuffer),
}

/// What a tensor of ours keeps alive while another library has it.
pub(super) struct Lent {
    device: &'static Device,
    memory: Memory,
    number: (u8, u8),
    shape: Vec<i64>,
    strides: Vec<i64>,
    is_copy: bool,
}

impl Lent {
    /// Makes `stream` wait until the values are written.
    pub(super) fn new(
        device: &'static Device,
        values: &DeviceArray,
        (code, bits, shape): Layout,
        stream: Option<usize>,
        handing: Handing,
    ) -> Result<Self> {
        let bytes = tensor::value_bytes(values)?;
        let size = shape.iter().try_fold(usize::from(bits / 8), |size, &len| size.checked_mul(len));
        ensure!(size == Some(bytes.len()), "{} bytes are not a tensor of {shape:?}", bytes.len());
        let gpu = &device.gpu;
        let memory = match handing {
            Handing::Shared | Handing::Made => Memory::Device(bytes),
            Handing::Copy => Memory::Device(tensor::copy_of(gpu, &bytes)?),
            Handing::Host => {
                let mut on_host = MutableBuffer::new(bytes.len());
                on_host.extend_from_slice(&gpu.download_bytes(&bytes)?);
                Memory::Host(on_host)
            }
        };
        if let Memory::Device(bytes) = &memory {
            bytes.address_on(gpu)?;
            stream.map(|stream| make_wait(stream, gpu)).transpose()?;
        }
        let shape: Vec<_> = shape.into_iter().map(|length| length as i64).collect();
        let strides = row_major(&shape);
        let is_copy = handing != Handing::Shared;
        Ok(Self { device, memory, number: (code, bits), shape, strides, is_copy })
    }

    pub(super) fn into_capsule(mut self, py: Python<'_>, versioned: bool) -> PyResult<Capsule<'_>> {
        let (data, device_type, device_id) = match &mut self.memory {
            Memory::Device(bytes) => (bytes.address() as _, DEVICE_CUDA, self.device.ordinal()),
            Memory::Host(bytes) => (bytes.as_mut_ptr().cast(), DEVICE_CPU, 0),
        };
        let tensor = Tensor {
            data: if self.shape.contains(&0) { ptr::null_mut() } else { data },
            device_type,
            device_id: device_id as i32,
            ndim: self.shape.len() as i32,
            code: self.number.0,
            bits: self.number.1,
            lanes: 1,
            shape: self.shape.as_ptr(),
            strides: self.strides.as_ptr(),
            byte_offset: 0,
        };
        let flags = if self.is_copy { FLAG_IS_COPIED } else { 0 };
        let context = Box::into_raw(Box::new(self)).cast();
        match versioned {
            true => capsule(
                py,
                Versioned { version: [1, 0], context, deleter: Some(delete), flags, tensor },
            ),
            false => capsule(py, Legacy { tensor, context, deleter: Some(delete) }),
        }
    }
}

/// Makes a consumer's stream wait for what is on ours.
fn make_wait(stream: usize, gpu: &Gpu) -> Result<()> {
    // This is not the consumer's thread, so it cannot name that thread's own stream.
    if stream == PER_THREAD_STREAM {
        return Ok(gpu.synchronize()?);
    }
    let event = gpu.stream().record_event(None).map_err(Error::from)?;
    let flags = sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
    // SAFETY: the consumer vouches for its stream. DLPack's 1 is CUDA's legacy stream.
    Ok(unsafe { result::stream::wait_event(stream as _, event.cu_event(), flags) }
        .map_err(Error::from)?)
}

fn capsule<T: Managed>(py: Python<'_>, managed: T) -> PyResult<Capsule<'_>> {
    let managed = NonNull::from(Box::leak(Box::new(managed))).cast();
    // SAFETY: the struct is the one that the name stands for, and lives until its deleter is called.
    unsafe {
        PyCapsule::new_with_pointer_and_destructor(
            py,
            managed,
            T::NAMES[0],
            Some(delete_unused::<T>),
        )
    }
}

/// Needs neither the GIL nor CUDA, so any thread may call it at any time.
unsafe extern "C" fn delete<T: Managed>(managed: *mut T) {
    // SAFETY: DLPack calls this once, and `into_capsule` boxed both.
    let lent = unsafe { Box::from_raw(Box::from_raw(managed).parts().1.cast::<Lent>()) };
    if let Memory::Device(bytes) = lent.memory {
        let size = bytes.len();
        lent.device.retire(bytes, size);
    }
}

unsafe extern "C" fn delete_unused<T: Managed>(capsule: *mut ffi::PyObject) {
    let name = T::NAMES[0].as_ptr();
    // SAFETY: while the capsule has its first name, no consumer owns the struct.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, name) == 1 {
            delete::<T>(ffi::PyCapsule_GetPointer(capsule, name).cast());
        }
    }
}
