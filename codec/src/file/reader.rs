//! Reads a file from a [`Source`].

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;
use rayon::prelude::*;

use super::column_reader::resident;
use super::gather::{needs_most, row_numbers};
use super::kept::{Kept, KeptColumn};
use super::{Footer, Gather, RowGroupReader};
use crate::limits::Budget;
use crate::segment::{PAGE, Segment, Source};
use crate::tile::TILE;
use crate::{Batches, Error, Result, ScanOptions};

/// Fewer tiles than this take less time to read than other threads take to wake.
const PARALLEL_TILES: usize = 64;

/// Reads a Fletch file: in batches, or any rows directly. Cloning is cheap.
///
/// Opening reads only the footer. After that, only the projected columns are read, and for
/// [`slice`](Self::slice), [`take`](Self::take) and [`filter`](Self::filter) only the 4 KiB pages
/// that the rows need. Those three share the columns among the threads of the current [rayon] pool.
/// Every page is checked against its checksum. A reader and its clones keep up to 64 MiB of the headers,
/// indexes and tables that those three have read, so later calls read less.
#[derive(Debug, Clone)]
pub struct Reader {
    pub(super) source: Arc<dyn Source>,
    footer: Footer,
    /// `None` for all columns.
    projection: Option<Arc<[usize]>>,
    /// Whether another format's bytes may stand between the segments.
    pub(super) is_embedded: bool,
    kept: Arc<Kept>,
}

impl Reader {
    /// Opens a local file.
    ///
    /// # Errors
    /// If the file cannot be read, is not Fletch's, or has a damaged footer.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        Self::try_new(File::open(path).map_err(|error| Error::from(error).in_file(&name))?, &name)
    }

    /// Opens a file in any storage. `name` is for errors.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    pub fn try_new(source: impl Source, name: &str) -> Result<Self> {
        let source: Arc<dyn Source> = Arc::new(source);
        Ok(Self {
            footer: Footer::read(name, &source)?,
            source,
            projection: None,
            is_embedded: false,
            kept: Arc::default(),
        })
    }

    /// A reader of the chunks that a file of another format has within it.
    #[cfg(feature = "parquet")]
    pub(crate) fn embedded(source: Arc<dyn Source>, footer: Footer) -> Self {
        Self { source, footer, projection: None, is_embedded: true, kept: Arc::default() }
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
    ///
    /// # Errors
    /// If there is no such column.
    pub fn project(&self, columns: &[usize]) -> Result<Self> {
        let reader = Self { projection: Some(columns.into()), ..self.clone() };
        reader.schema().map(|_| reader)
    }

    /// Like [`project`](Self::project), by name.
    ///
    /// # Errors
    /// If there is no such column. The message lists those that there are.
    pub fn project_names(&self, names: &[&str]) -> Result<Self> {
        self.project(&self.footer.column_indices(names)?)
    }

    /// All rows, in batches of at most `batch_rows`. No batch spans two row groups. Multiples of
    /// 1,024 rows are the fastest.
    ///
    /// ```
    /// # use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch};
    /// # use fletch_codec::{Reader, WriteOptions, Writer};
    /// # let ids: ArrayRef = std::sync::Arc::new(Int64Array::from_iter_values(100..200));
    /// # let batch = RecordBatch::try_from_iter([("id", ids)])?;
    /// # let mut writer = Writer::try_new(Vec::new(), batch.schema(), WriteOptions::default())?;
    /// # writer.write(&batch)?;
    /// # let reader = Reader::try_new(bytes::Bytes::from(writer.finish()?), "ids.fletch")?;
    /// // The file has one column, `id`, which runs from 100 to 199.
    /// let batches = reader.batches(64)?.collect::<Result<Vec<_>, _>>()?;
    /// assert_eq!([batches[0].num_rows(), batches[1].num_rows()], [64, 36]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If `batch_rows` is 0. Damage shows in the batch that meets it.
    pub fn batches(&self, batch_rows: usize) -> Result<Batches> {
        self.scan(ScanOptions::default().with_batch_rows(batch_rows))
    }

    /// The rows that `options` select, in the file's order. A row group is not read if its
    /// statistics rule it out, and only the rows that pass the filters are decoded.
    ///
    /// ```
    /// # use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch};
    /// # use fletch_codec::{Reader, WriteOptions, Writer};
    /// # let ids: ArrayRef = std::sync::Arc::new(Int64Array::from_iter_values(100..200));
    /// # let batch = RecordBatch::try_from_iter([("id", ids)])?;
    /// # let mut writer = Writer::try_new(Vec::new(), batch.schema(), WriteOptions::default())?;
    /// # writer.write(&batch)?;
    /// # let reader = Reader::try_new(bytes::Bytes::from(writer.finish()?), "ids.fletch")?;
    /// // The file has one column, `id`, which runs from 100 to 199.
    /// use fletch_codec::{Comparison, Predicate, ScanOptions};
    ///
    /// let late = Predicate::compare(Comparison::Greater, &Int64Array::new_scalar(147))?;
    /// let options = ScanOptions::default().with_filter("id", late).with_rows([0..50, 99..100]);
    /// let batch = reader.scan(options)?.next().unwrap()?;
    /// assert_eq!(**batch.column(0), Int64Array::from(vec![148, 149, 199]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If a filter names no column or compares it with another type, or the selected rows do not
    /// rise or reach past the end. Damage shows in the batch that meets it.
    pub fn scan(&self, options: ScanOptions) -> Result<Batches> {
        Batches::new(self.source.clone(), &self.footer, &Vec::from_iter(self.columns()), options)
    }

    /// `len` rows from `offset`.
    ///
    /// ```
    /// # use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch};
    /// # use fletch_codec::{Reader, WriteOptions, Writer};
    /// # let ids: ArrayRef = std::sync::Arc::new(Int64Array::from_iter_values(100..200));
    /// # let batch = RecordBatch::try_from_iter([("id", ids)])?;
    /// # let mut writer = Writer::try_new(Vec::new(), batch.schema(), WriteOptions::default())?;
    /// # writer.write(&batch)?;
    /// # let reader = Reader::try_new(bytes::Bytes::from(writer.finish()?), "ids.fletch")?;
    /// // The file has one column, `id`, which runs from 100 to 199.
    /// let rows = reader.slice(10, 2)?;
    /// assert_eq!(**rows.column(0), Int64Array::from(vec![110, 111]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the rows reach past the end, or their pages are damaged.
    pub fn slice(&self, offset: u64, len: usize) -> Result<RecordBatch> {
        self.gather(Gather::slice(&self.footer, offset, len))
    }

    /// One row.
    pub fn get(&self, row: u64) -> Result<RecordBatch> {
        self.slice(row, 1)
    }

    /// The rows at `indices`, which may be in any order and may repeat.
    ///
    /// ```
    /// # use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch};
    /// # use fletch_codec::{Reader, WriteOptions, Writer};
    /// # let ids: ArrayRef = std::sync::Arc::new(Int64Array::from_iter_values(100..200));
    /// # let batch = RecordBatch::try_from_iter([("id", ids)])?;
    /// # let mut writer = Writer::try_new(Vec::new(), batch.schema(), WriteOptions::default())?;
    /// # writer.write(&batch)?;
    /// # let reader = Reader::try_new(bytes::Bytes::from(writer.finish()?), "ids.fletch")?;
    /// // The file has one column, `id`, which runs from 100 to 199.
    /// let rows = reader.take(&[99, 3, 3])?;
    /// assert_eq!(**rows.column(0), Int64Array::from(vec![199, 103, 103]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If an index is past the end, a page is damaged, or the rows are too many for one array of
    /// their type.
    pub fn take(&self, indices: &[u64]) -> Result<RecordBatch> {
        self.gather(Gather::take(&self.footer, indices))
    }

    /// Like [`take`](Self::take), with an Arrow array of any integer type.
    ///
    /// # Errors
    /// As for [`take`](Self::take), and if an index is null or negative.
    pub fn take_array(&self, indices: &dyn Array) -> Result<RecordBatch> {
        self.take(&row_numbers(indices).map_err(|error| error.in_file(self.footer.name()))?)
    }

    /// The rows for which `mask` is true. It must have an entry for each row of the file.
    ///
    /// ```
    /// # use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch};
    /// # use fletch_codec::{Reader, WriteOptions, Writer};
    /// # let ids: ArrayRef = std::sync::Arc::new(Int64Array::from_iter_values(100..200));
    /// # let batch = RecordBatch::try_from_iter([("id", ids)])?;
    /// # let mut writer = Writer::try_new(Vec::new(), batch.schema(), WriteOptions::default())?;
    /// # writer.write(&batch)?;
    /// # let reader = Reader::try_new(bytes::Bytes::from(writer.finish()?), "ids.fletch")?;
    /// // The file has one column, `id`, which runs from 100 to 199.
    /// let mask = (0..100).map(|row| Some(row % 50 == 0)).collect();
    /// assert_eq!(**reader.filter(&mask)?.column(0), Int64Array::from(vec![100, 150]));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the mask has another length, or a page is damaged.
    pub fn filter(&self, mask: &BooleanArray) -> Result<RecordBatch> {
        self.gather(Gather::filter(&self.footer, mask))
    }

    fn columns(&self) -> impl Iterator<Item = usize> {
        let count =
            self.projection.as_ref().map_or(self.footer.num_columns(), |columns| columns.len());
        (0..count).map(|index| self.projection.as_ref().map_or(index, |columns| columns[index]))
    }

    fn gather(&self, gather: Result<Gather>) -> Result<RecordBatch> {
        let read = || {
            let gather = gather?;
            let columns = Vec::from_iter(self.columns());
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
        let mut kept = match self.kept.take(index) {
            Some(kept) => kept,
            None => KeptColumn::new(RowGroupReader::try_new(&self.footer, &[index])?),
        };
        let (reader, front) = kept.parts();
        let column = reader.columns()[0].clone();
        let mut chunks = Vec::new();
        for ((group, selection), budget) in gather.groups.iter().zip(budgets) {
            let place = column.chunk_range(*group);
            let pages = (place.end - place.start) as usize / PAGE;
            let rows = self.footer.row_groups()[*group] as usize;
            let reads_whole = needs_most(selection.rows(), rows, pages);
            let opened = reader.open_with(*group, &mut |place| match reads_whole {
                true => resident(self.source.read(place.clone())?, &place),
                false => match front(place.start) {
                    Some(segment) => Ok(segment),
                    None => Segment::paged(self.source.clone(), place),
                },
            });
            for chunk in opened? {
                chunks.push(budget.lock().unwrap_or_else(PoisonError::into_inner).admit(chunk)?);
            }
        }
        drop(front);
        let array = gather
            .decode(column.field().data_type(), &chunks)
            .map_err(|error| column.name(error))?;
        for chunk in chunks.iter().flat_map(|chunk| [Some(chunk), chunk.base()]).flatten() {
            kept.keep(chunk.place().start, chunk.segment());
        }
        self.kept.put(index, kept);
        Ok(array)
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
