//! Writes a table as Fletch or as Parquet, on rayon's threads and through the same kind of file.

use std::path::Path;

use anyhow::{Result, ensure};
use arrow::array::RecordBatch;
use fletch_codec::{AtomicFile, Profile, WriteOptions, Writer};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::{
    DEFAULT_MAX_ROW_GROUP_ROW_COUNT, WriterProperties, WriterPropertiesBuilder,
};
use rayon::prelude::*;

use crate::Table;

/// Parquet's defaults, with zstd at level 3.
pub fn parquet_zstd() -> WriterPropertiesBuilder {
    let level = ZstdLevel::try_new(3).expect("3 is a zstd level");
    WriterProperties::builder().set_compression(Compression::ZSTD(level))
}

/// Parquet's defaults, with snappy.
pub fn parquet_snappy() -> WriterPropertiesBuilder {
    WriterProperties::builder().set_compression(Compression::SNAPPY)
}

/// Writes `table` as Fletch, and returns the file's size.
pub fn write_fletch(table: &Table, path: &Path, profile: Profile) -> Result<u64> {
    let options = WriteOptions::default().with_profile(profile);
    let mut writer = Writer::create(path, table.schema.clone(), options)?;
    for batch in table.batches() {
        writer.write(batch)?;
    }
    writer.close()?;
    Ok(path.metadata()?.len())
}

/// Writes `table` as Parquet, and returns the file's size.
///
/// `ArrowWriter` alone uses one thread, so this encodes every column chunk as a task of its own.
pub fn write_parquet(
    table: &Table,
    path: &Path,
    properties: WriterPropertiesBuilder,
) -> Result<u64> {
    let file = AtomicFile::create(path)?;
    let writer = ArrowWriter::try_new(file, table.schema.clone(), Some(properties.build()))?;
    let (mut writer, factory) = writer.into_serialized_writer()?;

    let row_groups = row_groups(table);
    let encoded = row_groups.par_iter().enumerate().map(|(index, batches)| {
        let columns = factory.create_column_writers(index)?;
        let flat = columns.len() == table.schema.fields().len();
        ensure!(flat, "{} has a column with several leaves", table.name);
        let columns = columns.into_par_iter().with_max_len(1).enumerate();
        columns.map(|(column, writer)| encode(writer, batches, column)).collect()
    });
    for chunks in encoded.collect::<Result<Vec<Vec<_>>>>()? {
        let mut row_group = writer.next_row_group()?;
        for chunk in chunks {
            chunk.append_to_row_group(&mut row_group)?;
        }
        row_group.close()?;
    }
    writer.into_inner()?.commit()?;
    Ok(path.metadata()?.len())
}

fn encode(
    mut writer: ArrowColumnWriter,
    batches: &[RecordBatch],
    column: usize,
) -> Result<ArrowColumnChunk> {
    for batch in batches {
        for leaf in compute_leaves(batch.schema_ref().field(column), batch.column(column))? {
            writer.write(&leaf)?;
        }
    }
    Ok(writer.close()?)
}

/// Cuts the table where `ArrowWriter` would.
fn row_groups(table: &Table) -> Vec<Vec<RecordBatch>> {
    let mut groups: Vec<Vec<_>> = Vec::new();
    let mut room = 0;
    for batch in table.batches() {
        let mut offset = 0;
        while offset < batch.num_rows() {
            if room == 0 {
                groups.push(Vec::new());
                room = DEFAULT_MAX_ROW_GROUP_ROW_COUNT;
            }
            let len = room.min(batch.num_rows() - offset);
            let last = groups.len() - 1;
            groups[last].push(batch.slice(offset, len));
            offset += len;
            room -= len;
        }
    }
    groups
}
