//! Reads a whole file, a row group at a time.

use std::ops::Range;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};

use super::reader::make_batch;
use super::{ColumnReader, Reader};
use crate::limits::Budget;
use crate::{Chunk, Error, Result};

/// The batches of a file, from [`Reader::batches`]. It ends after its first error, which is an
/// [`ArrowError::ExternalError`] around an [`Error`].
#[derive(Debug)]
pub struct Batches {
    reader: Reader,
    schema: SchemaRef,
    batch_rows: usize,
    columns: Vec<ColumnReader>,
    row_groups: Range<usize>,
    /// The current row group, still compressed, and those of its rows that are yet to come.
    chunks: Vec<Chunk>,
    rows: Range<usize>,
}

impl Batches {
    pub(super) fn new(reader: Reader, batch_rows: usize) -> Result<Self> {
        if batch_rows == 0 {
            return Err(Error::invalid("a batch must have room for a row"));
        }
        Ok(Self {
            schema: reader.schema()?,
            batch_rows,
            columns: reader
                .columns()
                .map(|index| reader.footer().column(index))
                .collect::<Result<_>>()?,
            row_groups: 0..reader.footer().row_groups().len(),
            chunks: Vec::new(),
            rows: 0..0,
            reader,
        })
    }

    pub(crate) fn read(&mut self) -> Result<Option<RecordBatch>> {
        if self.rows.is_empty() {
            self.chunks.clear();
            let Some(group) = self.row_groups.next() else { return Ok(None) };
            let mut budget = Budget::default();
            for column in &mut self.columns {
                self.chunks.push(budget.admit(self.reader.open_chunk(column, group)?)?);
            }
            self.rows = 0..self.reader.footer().row_groups()[group] as usize;
        }
        let (offset, len) = (self.rows.start, self.rows.len().min(self.batch_rows));
        self.rows.start += len;
        let columns = self.chunks.iter().map(|chunk| chunk.slice(offset, len));
        make_batch(self.schema.clone(), columns.collect::<Result<_>>()?, len).map(Some)
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = self.read().map_err(|error| {
            (self.row_groups, self.rows) = (0..0, 0..0);
            error.in_file(self.reader.footer().name()).into()
        });
        batch.transpose()
    }
}

impl RecordBatchReader for Batches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
