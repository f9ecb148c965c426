//! Compressed columns as the caller's own kernels see them.

use arrow_schema::DataType;
use cudarc::driver::DeviceRepr;

use crate::column::Form;
use crate::plan::{Blob, Body};
use crate::status::Status;
use crate::{DeviceColumn, Error, Gpu, Result};

/// A kernel's argument: the `ColumnView` of `fletch.cuh`, which documents how to read it.
///
/// It holds addresses, so its column must not be dropped before the kernel has been launched.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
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
    pub const VERSION: u32 = 1;

    /// The number of chunks, by which a kernel that reads tiles is sized.
    pub fn chunk_count(&self) -> u32 {
        self.chunk_count
    }
}

impl Gpu {
    /// A view for kernels on this stream. The column must be of an integer, float, date or time
    /// type, or a decimal of up to 128 bits.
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
        let (limb, blob) = (limbs.first(), column.prepare(self)?);
        Ok(ColumnView {
            version: ColumnView::VERSION,
            value_size: size as u32,
            rows: plan.len as u64,
            chunk_count: plan.validity.count as u32,
            chunk_shift: plan.validity.shift,
            chunks: limb.map_or(0, |limb| blob + limb.chunks.offset as u64),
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
