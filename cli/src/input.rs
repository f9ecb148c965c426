//! Reads a file of any format as a stream of batches.

use std::fs::File;

use anyhow::Result;
use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow_ipc::reader::{FileReader, StreamReader};
use fletch_codec::Reader;
use fletch_kernels::{DeviceFile, Gpu, ReadOptions};

use crate::format::{Format, TableFile};
use crate::parquet_input::ParquetBatches;

pub(crate) const BATCH_ROWS: usize = 8192;

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>>>;

pub(crate) struct Input<'a> {
    file: &'a TableFile,
    schema: SchemaRef,
    batches: Batches,
}

impl<'a> Input<'a> {
    /// A Fletch file is decoded on `gpu`, if there is one.
    pub(crate) fn open(file: &'a TableFile, gpu: Option<&Gpu>) -> Result<Self> {
        let open = || File::open(&file.path);
        let (schema, batches) = file.attempt(|| {
            Ok(match (file.format, gpu) {
                (Format::Fletch, Some(gpu)) => on_gpu(file, gpu.clone())?,
                (Format::Fletch, None) => boxed(Reader::open(&file.path)?.batches(BATCH_ROWS)?),
                (Format::ArrowFile, _) => boxed(FileReader::try_new_buffered(open()?, None)?),
                (Format::ArrowStream, _) => boxed(StreamReader::try_new_buffered(open()?, None)?),
                (Format::Parquet, _) => {
                    let mut batches = ParquetBatches::open(open()?)?;
                    let schema = batches.schema().clone();
                    let batches = std::iter::from_fn(move || batches.next_batch().transpose());
                    (schema, Box::new(batches) as Batches)
                }
            })
        })?;
        Ok(Self { file, schema, batches })
    }

    pub(crate) fn schema(&self) -> &SchemaRef {
        &self.schema
    }
}

impl Iterator for Input<'_> {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.file.attempt(|| self.batches.next().transpose()).transpose()
    }
}

fn boxed(reader: impl RecordBatchReader + 'static) -> (SchemaRef, Batches) {
    // Arrow's wrapper would only put "External error" before the codec's message.
    let unwrap = |error| match error {
        ArrowError::ExternalError(cause) => anyhow::Error::from_boxed(cause),
        other => other.into(),
    };
    (reader.schema(), Box::new(reader.map(move |batch| batch.map_err(unwrap))))
}

fn on_gpu(file: &TableFile, gpu: Gpu) -> Result<(SchemaRef, Batches)> {
    let batches = DeviceFile::open(&gpu, &file.path)?.batches(ReadOptions::default())?;
    let schema = batches.schema().clone();
    Ok((schema, Box::new(batches.map(move |batch| Ok(gpu.download_batch(&batch?)?)))))
}
