//! Switches a program from plain Parquet to dual files, by changing one line.

use std::error::Error;
use std::fs::File;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use fletch_codec::parquet::ParquetReader;
// This line was `use parquet::arrow::ArrowWriter;`.
use fletch_codec::parquet::ParquetWriter as ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("visits.parquet");
    let pages = (0..1_000_000).map(|id| format!("/articles/{}", id * 31 % 977));
    let batch = RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(0..1_000_000)) as ArrayRef),
        ("page", Arc::new(StringArray::from_iter_values(pages))),
    ])?;

    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(File::create(&path)?, batch.schema(), Some(properties))?;
    writer.write(&batch)?;
    writer.close()?;

    // Every Parquet reader sees the table as before.
    let mut rows = 0;
    for batch in ParquetRecordBatchReaderBuilder::try_new(File::open(&path)?)?.build()? {
        rows += batch?.num_rows();
    }
    println!("{rows} rows in {} bytes", path.metadata()?.len());

    // Fletch's reads a few 4 KiB pages of the embedded chunks.
    println!("{:?}", ParquetReader::open(&path)?.take(&[3, 17, 900_000])?.columns());
    Ok(())
}
