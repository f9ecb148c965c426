//! Reads a file from a [`Source`].

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;
use rayon::prelude::*;

use super::gather::needs_most;
use super::{Batches, ColumnReader, Footer, Gather};
use crate::limits::Budget;
use crate::segment::{PAGE, Segment, Source};
use crate::tile::TILE;
use crate::{Chunk, Error, Result};

/// Fewer tiles than this take less time to read than other threads take to wake.
const PARALLEL_TILES: usize = 64;

/// Reads a Fletch file: in batches, or any rows directly. Cloning is cheap.
///
/// Opening reads only the footer. After that, only the projected columns are read, and for
/// [`slice`](Self::slice), [`take`](Self::take) and [`filter`](Self::filter) only the 4 KiB pages
/// that the rows need. Those three share the columns among the threads of the current [rayon] pool.
/// Every page is checked against its checksum.
#[derive(Debug, Clone)]
pub struct Reader {
    pub(super) source: Arc<dyn Source>,
    footer: Footer,
    /// `None` for all columns.
    projection: Option<Arc<[usize]>>,
    /// Whether another format's bytes may stand between the segments.
    pub(super) is_embedded: bool,
}

impl Reader {
    /// Opens a local file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        Self::try_new(File::open(path).map_err(|error| Error::from(error).in_file(&name))?, &name)
    }

    /// Opens a file in any storage. `name` is for errors.
    pub fn try_new(source: impl Source, name: &str) -> Result<Self> {
        let source: Arc<dyn Source> = Arc::new(source);
        Ok(Self {
            footer: Footer::read(name, &source)?,
            source,
            projection: None,
            is_embedded: false,
        })
    }

    /// A reader of the chunks that a file of another format has within it.
    #[cfg(feature = "parquet")]
    pub(crate) fn embedded(source: Arc<dyn Source>, footer: Footer) -> Self {
        Self { source, footer, projection: None, is_embedded: true }
    }

    /// The file's footer, which knows all columns, whatever the projection.
    pub fn footer(&self) -> &Footer {
        &self.footer
    }

    /// The number of rows in the file.
    pub fn num_rows(&self) -> u64 {
        self.footer.num_rows()
    }

    /// The schema of the projected columns.
    pub fn schema(&self) -> Result<SchemaRef> {
        self.footer.project(self.columns())
    }

    /// A reader of these columns of the file, in this order.
    pub fn project(&self, columns: &[usize]) -> Result<Self> {
        let reader = Self { projection: Some(columns.into()), ..self.clone() };
        reader.schema().map(|_| reader)
    }

    /// Like [`project`](Self::project), by name.
    pub fn project_names(&self, names: &[&str]) -> Result<Self> {
        self.project(&self.footer.column_indices(names)?)
    }

    /// All rows, in batches of at most `batch_rows`. No batch spans two row groups. Multiples of
    /// 1,024 rows are the fastest.
    pub fn batches(&self, batch_rows: usize) -> Result<Batches> {
        Batches::new(self.clone(), batch_rows)
    }

    /// `len` rows from `offset`.
    pub fn slice(&self, offset: u64, len: usize) -> Result<RecordBatch> {
        self.gather(Gather::slice(&self.footer, offset, len))
    }

    /// One row.
    pub fn get(&self, row: u64) -> Result<RecordBatch> {
        self.slice(row, 1)
    }

    /// The rows at `indices`, which may be in any order and may repeat.
    pub fn take(&self, indices: &[u64]) -> Result<RecordBatch> {
        self.gather(Gather::take(&self.footer, indices))
    }

    /// The rows for which `mask` is true. It must have an entry for each row of the file.
    pub fn filter(&self, mask: &BooleanArray) -> Result<RecordBatch> {
        self.gather(Gather::filter(&self.footer, mask))
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = usize> {
        let count =
            self.projection.as_ref().map_or(self.footer.num_columns(), |columns| columns.len());
        (0..count).map(|index| self.projection.as_ref().map_or(index, |columns| columns[index]))
    }

    fn gather(&self, gather: Result<Gather>) -> Result<RecordBatch> {
        let read = || {
            let (gather, columns) = (gather?, Vec::from_iter(self.columns()));
            let budgets = Vec::from_iter(gather.groups.iter().map(|_| Mutex::default()));
            let column = |&index: &usize| self.gather_column(&gather, index, &budgets);
            let tiles = gather.groups.len().max(gather.len() / TILE);
            // Collected in order, so that the error does not depend on the threads.
            let arrays: Vec<_> = match tiles * columns.len() < PARALLEL_TILES {
                true => columns.iter().map(column).collect(),
                false => columns.par_iter().map(column).collect(),
            };
            make_batch(self.schema()?, arrays.into_iter().collect::<Result<_>>()?, gather.len())
        };
        read().map_err(|error| error.in_file(self.footer.name()))
    }

    /// There is a budget for each of the row groups that have any of the rows.
    fn gather_column(
        &self,
        gather: &Gather,
        index: usize,
        budgets: &[Mutex<Budget>],
    ) -> Result<ArrayRef> {
        let mut column = self.footer.column(index)?;
        let chunks = gather.groups.iter().zip(budgets).map(|((group, selection), budget)| {
            let (place, rows) =
                (column.chunk_range(*group), self.footer.row_groups()[*group] as usize);
            let chunk =
                match needs_most(selection.rows(), rows, (place.end - place.start) as usize / PAGE)
                {
                    true => self.open_chunk(&mut column, *group),
                    false => column
                        .open_with(*group, &mut |place| Segment::paged(self.source.clone(), place)),
                }?;
            budget.lock().unwrap_or_else(PoisonError::into_inner).admit(chunk)
        });
        let chunks = chunks.collect::<Result<Vec<_>>>();
        chunks
            .and_then(|chunks| gather.decode(column.field().data_type(), &chunks))
            .map_err(|error| column.name(error))
    }

    pub(super) fn open_chunk(&self, column: &mut ColumnReader, row_group: usize) -> Result<Chunk> {
        column.open(row_group, |place| self.source.read(place))
    }
}

pub(crate) fn make_batch(
    schema: SchemaRef,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    RecordBatch::try_new_with_options(
        schema,
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )
    .map_err(Error::corrupt)
}
