//! Writes a Parquet file to an object store, or to any other asynchronous output.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::async_writer::AsyncFileWriter;
use parquet::errors::Result;
use parquet::file::metadata::{KeyValue, ParquetMetaData, RowGroupMetaData};
use parquet::file::properties::WriterProperties;

use super::{ParquetOptions, ParquetWriter};
use crate::Error;

/// Stands in for `parquet::arrow::AsyncArrowWriter`, as [`ParquetWriter`] does for `ArrowWriter`.
///
/// Like that one, it encodes within the calling task, and hands bytes on as soon as there are any.
/// If a call fails, or is cancelled while it hands them on, every later call fails too.
#[derive(Debug)]
pub struct AsyncParquetWriter<W> {
    writer: ParquetWriter<Vec<u8>>,
    out: W,
    has_lost_bytes: bool,
}

impl<W: AsyncFileWriter> AsyncParquetWriter<W> {
    /// Starts a dual file, with every column embedded.
    pub fn try_new(
        out: W,
        schema: SchemaRef,
        properties: Option<WriterProperties>,
    ) -> Result<Self> {
        Self::try_new_with_options(out, schema, properties, ParquetOptions::default())
    }

    /// See [`ParquetWriter::try_new_with_options`].
    pub fn try_new_with_options(
        out: W,
        schema: SchemaRef,
        properties: Option<WriterProperties>,
        options: ParquetOptions,
    ) -> Result<Self> {
        let writer = ParquetWriter::try_new_with_options(Vec::new(), schema, properties, options)?;
        Ok(Self { writer, out, has_lost_bytes: false })
    }

    /// See [`ParquetWriter::write`].
    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.writer.write(batch)?;
        self.send().await
    }

    /// See [`ParquetWriter::flush`].
    pub async fn flush(&mut self) -> Result<()> {
        self.writer.flush()?;
        self.send().await
    }

    /// Writes the remaining rows and both footers, and completes the output.
    pub async fn finish(&mut self) -> Result<ParquetMetaData> {
        let metadata = self.writer.finish()?;
        self.send().await?;
        self.out.complete().await?;
        Ok(metadata)
    }

    /// Like [`finish`](Self::finish), and drops the writer.
    pub async fn close(mut self) -> Result<ParquetMetaData> {
        self.finish().await
    }

    /// The output as it stands, without finishing the file.
    pub fn into_inner(self) -> W {
        self.out
    }

    /// See [`ParquetWriter::append_key_value_metadata`].
    pub fn append_key_value_metadata(&mut self, entry: KeyValue) {
        self.writer.append_key_value_metadata(entry);
    }

    /// See [`ParquetWriter::warnings`].
    pub fn warnings(&self) -> &[String] {
        self.writer.warnings()
    }

    /// See [`ParquetWriter::flushed_row_groups`].
    pub fn flushed_row_groups(&self) -> &[RowGroupMetaData] {
        self.writer.flushed_row_groups()
    }

    /// See [`ParquetWriter::bytes_written`].
    pub fn bytes_written(&self) -> usize {
        self.writer.bytes_written()
    }

    /// See [`ParquetWriter::in_progress_rows`].
    pub fn in_progress_rows(&self) -> usize {
        self.writer.in_progress_rows()
    }

    /// See [`ParquetWriter::in_progress_size`].
    pub fn in_progress_size(&self) -> usize {
        self.writer.in_progress_size()
    }

    /// See [`ParquetWriter::memory_size`].
    pub fn memory_size(&self) -> usize {
        self.writer.memory_size()
    }

    async fn send(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.has_lost_bytes, true) {
            return Err(
                Error::invalid("the file is incomplete, because an earlier write failed").into()
            );
        }
        let bytes = std::mem::take(self.writer.inner_mut());
        if !bytes.is_empty() {
            self.out.write(bytes.into()).await?;
        }
        self.has_lost_bytes = false;
        Ok(())
    }
}
