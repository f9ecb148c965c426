//! Writes batches to a file of any format. The file appears only once it is complete.

use std::io::BufWriter;

use anyhow::Result;
use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_ipc::writer::{DictionaryHandling, FileWriter, IpcWriteOptions, StreamWriter};
use fletch_codec::{AtomicFile, WriteOptions, Writer};

use crate::dictionaries::Dictionaries;
use crate::format::{Format, TableFile};
use crate::parquet_output::ParquetWriter;

/// Writes `batches` to `file`. `options` apply to the Fletch format.
pub(crate) fn write(
    file: &TableFile,
    schema: SchemaRef,
    options: WriteOptions,
    batches: impl IntoIterator<Item = Result<RecordBatch>>,
) -> Result<()> {
    let mut sink = file.attempt(|| Sink::create(file, schema, options))?;
    for batch in batches {
        let batch = batch?;
        file.attempt(|| sink.write(&batch))?;
    }
    file.attempt(|| sink.commit())
}

enum Sink {
    Fletch(Box<Writer<AtomicFile>>),
    Parquet(Box<ParquetWriter>),
    ArrowFile(Box<FileWriter<BufWriter<AtomicFile>>>, Dictionaries),
    ArrowStream(Box<StreamWriter<BufWriter<AtomicFile>>>),
}

impl Sink {
    fn create(file: &TableFile, schema: SchemaRef, options: WriteOptions) -> Result<Self> {
        let create = || AtomicFile::create(&file.path);
        Ok(match file.format {
            Format::Fletch => Self::Fletch(Writer::create(&file.path, schema, options)?.into()),
            Format::Parquet => Self::Parquet(ParquetWriter::try_new(create()?, &schema)?.into()),
            Format::ArrowFile => {
                let deltas =
                    IpcWriteOptions::default().with_dictionary_handling(DictionaryHandling::Delta);
                let writer =
                    FileWriter::try_new_with_options(BufWriter::new(create()?), &schema, deltas)?;
                Self::ArrowFile(writer.into(), Dictionaries::default())
            }
            Format::ArrowStream => {
                Self::ArrowStream(StreamWriter::try_new_buffered(create()?, &schema)?.into())
            }
        })
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        match self {
            Self::Fletch(writer) => writer.write(batch)?,
            Self::Parquet(writer) => writer.write(batch)?,
            Self::ArrowFile(writer, dictionaries) => writer.write(&dictionaries.unify(batch)?)?,
            Self::ArrowStream(writer) => writer.write(batch)?,
        }
        Ok(())
    }

    fn commit(self) -> Result<()> {
        let flush = |file: BufWriter<AtomicFile>| file.into_inner().map_err(|e| e.into_error());
        match self {
            Self::Fletch(writer) => writer.close()?,
            Self::Parquet(writer) => writer.commit()?,
            Self::ArrowFile(writer, _) => flush(writer.into_inner()?)?.commit()?,
            Self::ArrowStream(writer) => flush(writer.into_inner()?)?.commit()?,
        }
        Ok(())
    }
}
