//! Reads a file of any format as a stream of batches.

use std::fs::File;
use std::mem;

use anyhow::Result;
use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow_ipc::reader::{FileReader, StreamReader};
use fletch_codec::Reader;
use fletch_codec::parquet::ParquetReader;
use fletch_kernels::{DeviceFile, Gpu, ReadOptions};
use indicatif::ProgressBar;

use super::{Format, TableFile};
use crate::csv::{self, CsvFile, CsvOptions, Declared};
use crate::terminal::warn;

pub(crate) const BATCH_ROWS: usize = 8192;

pub(crate) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>>>;

/// A file whose schema is known. It is not held open.
#[derive(Debug)]
pub(crate) struct Input {
    pub(crate) file: TableFile,
    pub(crate) schema: SchemaRef,
    csv: Option<CsvFile>,
}

impl Input {
    pub(crate) fn open(file: &TableFile, options: &CsvOptions) -> Result<Self> {
        Ok(Self::open_all(std::slice::from_ref(file), options, Declared::Flags)?.remove(0))
    }

    /// Those that are CSV get their types together.
    pub(crate) fn open_all(
        files: &[TableFile],
        options: &CsvOptions,
        declared: Declared,
    ) -> Result<Vec<Self>> {
        let texts: Vec<_> = files.iter().filter(|file| file.format.is_csv()).cloned().collect();
        let mut texts = csv::survey(&texts, options, declared)?.into_iter();
        let open = |file: &TableFile| {
            let csv = file.format.is_csv().then(|| texts.next()).flatten();
            let open = || File::open(&file.path);
            let schema = file.attempt(|| {
                Ok(match (&csv, file.format) {
                    (Some(csv), _) => csv.schema().clone(),
                    (_, Format::Fletch) => Reader::open(&file.path)?.schema()?,
                    (_, Format::Parquet) => ParquetReader::open(&file.path)?.schema(),
                    (_, Format::Arrow) => FileReader::try_new_buffered(open()?, None)?.schema(),
                    _ => StreamReader::try_new_buffered(open()?, None)?.schema(),
                })
            })?;
            Ok(Self { file: file.clone(), schema, csv })
        };
        files.iter().map(open).collect()
    }

    /// These columns, or all. Reading to the end advances `progress` by the size of the file.
    pub(crate) fn batches(
        &self,
        columns: Option<&[usize]>,
        progress: &ProgressBar,
    ) -> Result<Batches> {
        let all = || Vec::from_iter(0..self.schema.fields().len());
        let columns: Vec<_> = columns.map_or_else(all, Vec::from);
        // Arrow's readers search a projection once for each column of the file.
        let projection = (columns != all()).then(|| columns.clone());
        let path = &self.file.path;
        let open = || File::open(path).map(|file| progress.wrap_read(file));
        self.named(|| {
            Ok(match (&self.csv, self.file.format) {
                (Some(csv), _) => csv.batches(&columns, progress)?,
                (_, Format::Fletch) => {
                    let reader = Reader::open(path)?.project(&columns)?;
                    self.counted(boxed(reader.batches(BATCH_ROWS)?), reader.num_rows(), progress)
                }
                (_, Format::Parquet) => {
                    let reader = ParquetReader::open(path)?.project(&columns)?;
                    self.counted(boxed(reader.batches(BATCH_ROWS)?), reader.num_rows(), progress)
                }
                (_, Format::Arrow) => boxed(FileReader::try_new_buffered(open()?, projection)?),
                _ => boxed(StreamReader::try_new_buffered(open()?, projection)?),
            })
        })
    }

    /// All columns, decoded on `gpu` if they are all Fletch's.
    pub(crate) fn batches_on(&self, gpu: &Gpu, progress: &ProgressBar) -> Result<Batches> {
        let path = &self.file.path;
        let reader = self.file.attempt(|| {
            Ok(match self.file.format {
                Format::Fletch => Some(Reader::open(path)?),
                Format::Parquet => ParquetReader::open(path)?.embedded().cloned(),
                _ => None,
            })
        })?;
        let Some(reader) = reader else { return self.batches(None, progress) };
        if reader.footer().num_columns() < self.schema.fields().len() {
            warn!("{}: it has ordinary Parquet columns, so it is decoded on the CPU", self.file);
            return self.batches(None, progress);
        }
        self.named(|| {
            let (rows, gpu) = (reader.num_rows(), gpu.clone());
            let file = DeviceFile::with_reader(&gpu, File::open(path)?, reader);
            let batches = file.batches(ReadOptions::default())?;
            let (name, mut has_warned) = (self.file.to_string(), false);
            let batches = batches.map(move |batch| {
                let batch = batch?;
                if !batch.inflated_on_host().is_empty() && !mem::replace(&mut has_warned, true) {
                    warn!("{name}: it has zstd blocks, which the CPU inflates for the GPU");
                }
                Ok(gpu.download_batch(&batch)?)
            });
            Ok(self.counted(Box::new(batches), rows, progress))
        })
    }

    fn named(&self, start: impl FnOnce() -> Result<Batches>) -> Result<Batches> {
        let (file, mut batches) = (self.file.clone(), self.file.attempt(start)?);
        let next = move || file.attempt(|| batches.next().transpose()).transpose();
        Ok(Box::new(std::iter::from_fn(next)))
    }

    fn counted(&self, batches: Batches, rows: u64, progress: &ProgressBar) -> Batches {
        let (row_bytes, progress) = (self.file.size() as f64 / rows as f64, progress.clone());
        Box::new(batches.inspect(move |batch| {
            let rows = batch.as_ref().map_or(0, RecordBatch::num_rows);
            progress.inc((rows as f64 * row_bytes) as u64);
        }))
    }
}

fn boxed(reader: impl RecordBatchReader + 'static) -> Batches {
    // Arrow's wrapper would only put "External error" before the codec's message.
    let unwrap = |error| match error {
        ArrowError::ExternalError(cause) => match cause.downcast::<fletch_codec::Error>() {
            Ok(ours) => anyhow::Error::new(*ours),
            Err(other) => anyhow::Error::from_boxed(other),
        },
        other => other.into(),
    };
    Box::new(reader.map(move |batch| batch.map_err(unwrap)))
}
