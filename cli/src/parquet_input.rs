//! Reads Parquet a row group at a time.
//!
//! A batch that spanned two would get a rebuilt dictionary, which loses the order of an ordered one
//! and can overflow its keys.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, ensure};
use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};

use crate::input::BATCH_ROWS;
use crate::parquet_types::without_unfit_dictionaries;

/// Batches of wide rows are cut to about this size.
const BATCH_BYTES: i64 = 32 << 20;

pub(crate) struct ParquetBatches {
    file: File,
    metadata: ArrowReaderMetadata,
    unread: Range<usize>,
    /// The row group being read, and the rows that the footer still expects of it.
    current: Option<ParquetRecordBatchReader>,
    rows_left: i64,
}

impl ParquetBatches {
    pub(crate) fn open(file: File) -> Result<Self> {
        let metadata = recount(ParquetMetaDataReader::new().parse_and_finish(&file)?);
        let unread = 0..metadata.num_row_groups();
        let mut metadata =
            ArrowReaderMetadata::try_new(Arc::new(metadata), ArrowReaderOptions::new())?;
        let schema = without_unfit_dictionaries(metadata.schema());
        if schema != **metadata.schema() {
            let options = ArrowReaderOptions::new().with_schema(Arc::new(schema));
            metadata = ArrowReaderMetadata::try_new(Arc::clone(metadata.metadata()), options)?;
        }
        Ok(Self { file, metadata, unread, current: None, rows_left: 0 })
    }

    pub(crate) fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    pub(crate) fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batch) = self.current.as_mut().and_then(Iterator::next) {
                // The reader's own schema lacks the file's metadata.
                let (_, columns, rows) = batch?.into_parts();
                self.rows_left -= rows as i64;
                let (schema, options) = (self.schema().clone(), RecordBatchOptions::new());
                let options = options.with_row_count(Some(rows));
                return Ok(Some(RecordBatch::try_new_with_options(schema, columns, &options)?));
            }
            ensure!(
                self.rows_left == 0,
                "a row group does not hold the rows that the footer states"
            );
            let Some(index) = self.unread.next() else {
                return Ok(None);
            };
            self.start(index)?;
        }
    }

    fn start(&mut self, index: usize) -> Result<()> {
        let group = self.metadata.metadata().row_group(index);
        // The total counts a string once, however many rows a dictionary gives it to.
        let strings = group.columns().iter().filter_map(|c| c.unencoded_byte_array_data_bytes());
        let bytes = group.total_byte_size().max(strings.fold(0, i64::saturating_add));
        let row_bytes = (bytes / group.num_rows().max(1)).max(1);
        let batch_rows = ((BATCH_BYTES / row_bytes) as usize).clamp(1, BATCH_ROWS);
        let (file, metadata) = (self.file.try_clone()?, self.metadata.clone());
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata);
        self.current =
            Some(builder.with_batch_size(batch_rows).with_row_groups(vec![index]).build()?);
        self.rows_left = group.num_rows();
        Ok(())
    }
}

/// Some writers leave the file's count of rows at 0, and the library then reads none of them.
fn recount(metadata: ParquetMetaData) -> ParquetMetaData {
    let old = metadata.file_metadata();
    let file = FileMetaData::new(
        old.version(),
        metadata
            .row_groups()
            .iter()
            .fold(0_i64, |rows, group| rows.saturating_add(group.num_rows())),
        old.created_by().map(String::from),
        old.key_value_metadata().cloned(),
        old.schema_descr_ptr(),
        old.column_orders().cloned(),
    );
    ParquetMetaData::new(file, metadata.into_builder().take_row_groups())
}
