//! The key-value entry that leads from Parquet's footer to Fletch's.
//!
//! ```text
//! fletch.footer = "1 dual 1048576 784 5c1b9e02"
//!                  | |    |       |   fingerprint
//!                  | mode offset  length
//!                  version
//! ```

use std::ops::Range;

use parquet::basic::Type;
use parquet::file::metadata::{KeyValue, ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::SchemaDescriptor;

use super::Mode;
use crate::segment::Put;

/// The key of Fletch's entry in a Parquet file's key-value metadata. It describes one file, so
/// Fletch leaves it out of the schemas that it returns and of the metadata that it is given to write.
pub const KEY: &str = "fletch.footer";

const VERSION: &str = "1";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) mode: Mode,
    /// Fletch's footer and trailer.
    pub(super) place: Range<u64>,
    pub(super) fingerprint: u32,
}

impl Entry {
    pub(super) fn to_key_value(&self) -> KeyValue {
        let Self { mode, place: Range { start, end }, fingerprint } = self;
        let value = format!("{VERSION} {mode} {start} {} {fingerprint:08x}", end - start);
        KeyValue::new(KEY.to_owned(), value)
    }

    /// `None` if there is none, or none that this release understands.
    pub(super) fn find(metadata: &ParquetMetaData) -> Option<Self> {
        let words: Vec<_> = text(metadata)?.split(' ').collect();
        let [VERSION, mode, start, len, fingerprint] = words[..] else { return None };
        let start: u64 = start.parse().ok()?;
        Some(Self {
            mode: mode.parse().ok().filter(|&mode| mode != Mode::Plain)?,
            place: start..start.checked_add(len.parse().ok()?)?,
            fingerprint: u32::from_str_radix(fingerprint, 16).ok()?,
        })
    }

    /// Whether the file still has the columns and row groups that the entry was written for.
    pub(super) fn describes(&self, metadata: &ParquetMetaData) -> bool {
        let schema = metadata.file_metadata().schema_descr();
        self.fingerprint == fingerprint(self.mode, schema, metadata.row_groups())
    }
}

pub(super) fn text(metadata: &ParquetMetaData) -> Option<&str> {
    let entries = metadata.file_metadata().key_value_metadata()?;
    entries.iter().rfind(|entry| entry.key == KEY)?.value.as_deref()
}

/// Covers only what every version of every Parquet library reports alike.
pub(super) fn fingerprint(
    mode: Mode,
    schema: &SchemaDescriptor,
    groups: &[RowGroupMetaData],
) -> u32 {
    let mut bytes = vec![u8::from(mode == Mode::Compact)];
    bytes.put_count(schema.num_columns());
    for column in schema.columns() {
        bytes.put_count(column.path().parts().len());
        for name in column.path().parts() {
            bytes.put_count(name.len());
            bytes.extend(name.as_bytes());
        }
        bytes.push(type_code(column.physical_type()));
    }
    for group in groups {
        bytes.put(group.num_rows());
        for chunk in group.columns() {
            bytes.put(chunk.data_page_offset());
            bytes.put(chunk.compressed_size());
        }
    }
    crc_fast::crc32_iscsi(&bytes)
}

/// As in `parquet.thrift`.
fn type_code(physical: Type) -> u8 {
    match physical {
        Type::BOOLEAN => 0,
        Type::INT32 => 1,
        Type::INT64 => 2,
        Type::INT96 => 3,
        Type::FLOAT => 4,
        Type::DOUBLE => 5,
        Type::BYTE_ARRAY => 6,
        Type::FIXED_LEN_BYTE_ARRAY => 7,
    }
}
