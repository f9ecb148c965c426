//! From a file to the GPU.

mod batches;
mod load;
pub(crate) mod transfer;

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use fletch_codec::Reader;

pub use batches::{DeviceBatches, ReadOptions};

use crate::{DeviceColumn, Error, Gpu, Result};

/// A local Fletch file, to be read by a GPU. Cloning is cheap.
///
/// Only compressed bytes cross to the device. Threads read them into pinned buffers, and check
/// their checksums and headers while they are on their way.
#[derive(Debug, Clone)]
pub struct DeviceFile {
    gpu: Gpu,
    file: Arc<File>,
    reader: Reader,
}

impl DeviceFile {
    /// Reads the footer.
    pub fn open(gpu: &Gpu, path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        let file = File::open(path).map_err(|cause| transfer::io_error(&name, cause))?;
        // Both read the same open file, even if its name is given to another meanwhile.
        let source = file.try_clone().map_err(|cause| transfer::io_error(&name, cause))?;
        Ok(Self::with_reader(gpu, file, Reader::try_new(source, &name)?))
    }

    /// For chunks that lie within another kind of file, such as Parquet. `reader` must read the same
    /// bytes as `file`. Columns are numbered as in its footer, whatever its projection.
    pub fn with_reader(gpu: &Gpu, file: File, reader: Reader) -> Self {
        Self { gpu: gpu.clone(), file: Arc::new(file), reader }
    }

    /// The schema.
    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(self.reader.footer().schema()?)
    }

    /// The number of rows.
    pub fn num_rows(&self) -> u64 {
        self.reader.num_rows()
    }

    /// Makes these columns resident, still compressed.
    pub fn load(&self, columns: &[usize]) -> Result<Vec<DeviceColumn>> {
        self.load_row_groups(columns, 0..self.reader.footer().row_groups().len())
    }

    /// The same for some of the row groups.
    pub fn load_row_groups(
        &self,
        columns: &[usize],
        groups: Range<usize>,
    ) -> Result<Vec<DeviceColumn>> {
        let name = self.reader.footer().name();
        let count = self.reader.footer().row_groups().len();
        if groups.start > groups.end || groups.end > count {
            return Err(Error::invalid(format!(
                "{name}: row groups {groups:?} are not among its {count}"
            )));
        }
        self.fetch(&self.column_readers(columns)?, groups.clone())?.columns(self, groups)
    }
}
