//! Compressed columns as the caller's own kernels see them.

use std::ops::Range;

use arrow_schema::DataType;
use bytemuck::NoUninit;
use cudarc::driver::DeviceRepr;

use crate::codec::column::Form;
use crate::codec::descriptor::{Rows, Stream, ValuesChunk};
use crate::codec::plan::{Blob, Body, Limb};
use crate::device::lock;
use crate::device::memory::Arena;
use crate::device::status::Status;
use crate::{DeviceBuffer, DeviceColumn, Error, Gpu, Result};

/// A kernel's argument: the `ColumnView` of `fletch.cuh`, which documents how to read it.
///
/// It holds addresses, so its column must not be dropped before the kernel has been launched.
#[repr(C)]
#[derive(Debug, Clone, Copy, NoUninit)]
pub struct ColumnView {
    version: u32,
    value_size: u32,
    rows: u64,
    chunk_count: u32,
    chunk_shift: u32,
    chunks: u64,
    validity: u64,
    status: u64,
    flat: u64,
}

// SAFETY: it is plain integers, laid out as the header's struct.
unsafe impl DeviceRepr for ColumnView {}

impl ColumnView {
    /// The header's `VIEW_VERSION`.
    pub const VERSION: u32 = 3;

    /// The number of chunks, by which a kernel that reads tiles is sized.
    pub fn chunk_count(&self) -> u32 {
        self.chunk_count
    }
}

/// A column's decoded values, and descriptors of them as plain streams.
#[derive(Debug)]
pub(crate) struct PlainCopy {
    values: DeviceBuffer,
    chunks: DeviceBuffer,
}

impl PlainCopy {
    fn new(gpu: &Gpu, column: &DeviceColumn, rows: &[Rows], size: usize) -> Result<Self> {
        let array = gpu.decode(column)?;
        gpu.check(&array)?;
        let values = array.buffers()[0].clone();
        // A stream is read in aligned words, and a chunk of small values need not start at one.
        let mut arena = Arena::default();
        let places: Vec<_> =
            rows.iter().map(|rows| arena.reserve(rows.count as usize * size)).collect();
        let spaced = gpu.alloc(arena.len)?;
        let describe = |(&rows, place): (&Rows, Range<usize>)| {
            let start = rows.first as usize * size;
            let to = spaced.slice(place);
            gpu.copy(&values.slice(start..start + to.len()), &to)?;
            let mut chunk =
                ValuesChunk { rows, stored: size as u16, widen: 1, ..ValuesChunk::default() };
            chunk.ints.stream = Stream::plain(to.address(), rows.count as usize, size);
            Ok(chunk)
        };
        let chunks = rows.iter().zip(places).map(describe).collect::<Result<Vec<_>>>()?;
        Ok(Self { chunks: gpu.upload_bytes(bytemuck::cast_slice(&chunks))?, values: spaced })
    }

    /// The address of the descriptors, for kernels on `gpu`'s stream.
    fn address_on(&self, gpu: &Gpu) -> Result<u64> {
        self.values.address_on(gpu)?;
        self.chunks.address_on(gpu)
    }
}

impl Gpu {
    /// A view for kernels on this stream. The column must be of an integer, float, date or time
    /// type, or a decimal of up to 128 bits.
    ///
    /// No thread can read an LC block or a brick alone. If the column has any, the first view waits
    /// for it to be decoded, and the column keeps that copy.
    pub fn view(&self, column: &DeviceColumn) -> Result<ColumnView> {
        let data_type = column.data_type();
        let size = data_type
            .primitive_width()
            .filter(|&size| size <= 16 && !matches!(data_type, DataType::Interval(_)));
        let (Some(size), Form::Planned(plan)) = (size, &*column.form) else {
            return Err(Error::Unsupported(format!("a kernel cannot view {data_type}"))
                .within(&column.status.origin));
        };
        let Body::Fixed(limbs, _) = &plan.body else {
            unreachable!("a plan has the body of its type")
        };
        // A column without chunks has no limb.
        let limb = limbs.first();
        let blob = column.prepare(self)?;
        let chunks = match (limb, limb.and_then(Limb::rows_unless_in_tiles)) {
            (None, _) => 0,
            (_, Some(rows)) => match &mut *lock(&column.plain_copy) {
                Some(copy) => copy.address_on(self)?,
                empty => {
                    empty.insert(PlainCopy::new(self, column, rows, size)?).address_on(self)?
                }
            },
            (Some(limb), None) => blob + limb.chunks.offset as u64,
        };
        Ok(ColumnView {
            version: ColumnView::VERSION,
            value_size: size as u32,
            rows: plan.len as u64,
            chunk_count: plan.validity.count as u32,
            chunk_shift: plan.validity.shift,
            chunks,
            validity: plan.bitmap.as_ref().map_or(0, |_| blob + plan.validity.offset as u64),
            status: blob + Blob::VIEW_STATUS.start as u64,
            flat: limb.is_some_and(|limb| limb.flat && limb.launches[0].0.widen == 1).into(),
        })
    }

    /// Waits for the stream, and fails if a kernel has met damaged data or misused a view of
    /// `column` since the last such call.
    pub fn check_views(&self, column: &DeviceColumn) -> Result<()> {
        let status = Status { word: column.blob.slice(Blob::VIEW_STATUS), ..column.status.clone() };
        status.check(self).or_else(|fault| self.zero(&status.word).and(Err(fault)))
    }
}
