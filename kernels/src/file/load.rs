//! Reads, checks and uploads chunks, on many threads.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Mutex;

use arrow_schema::FieldRef;
use bytes::Bytes;
use fletch_codec::{RowGroupReader, Source};
use rayon::prelude::*;

use super::DeviceFile;
use crate::codec::column::{Resident, origin};
use crate::codec::inflate::{has_zstd, inflated_bytes};
use crate::device::lock;
use crate::device::pinned::{BUFFER_BYTES, Staged};
use crate::{DeviceBuffer, DeviceColumn, Error, Result};

pub(super) fn io_error(origin: &str, source: io::Error) -> Error {
    Error::Io { origin: origin.trim_end_matches(": ").into(), source }
}

#[cfg(unix)]
fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(not(unix))]
fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    bytes.copy_from_slice(&Source::read(file, offset..offset + bytes.len() as u64)?);
    Ok(())
}

/// One column of the file. The reader holds the tables of a recent chunk, which the next ones
/// are likely to share.
pub(super) struct Column {
    index: usize,
    reader: Mutex<RowGroupReader>,
}

impl Column {
    pub(super) fn chunk_size(&self, group: usize) -> usize {
        let range = lock(&self.reader).columns()[0].chunk_range(group);
        (range.end - range.start) as usize
    }
}

struct FetchedColumn {
    index: usize,
    field: FieldRef,
    bytes: DeviceBuffer,
    chunks: Vec<Resident>,
}

/// Some row groups of some columns, on the device.
pub(super) struct Fetched {
    first_group: usize,
    columns: Vec<FetchedColumn>,
}

/// Neighbouring chunks of a column that share one pinned buffer.
struct Transfer<'a> {
    column: &'a Column,
    groups: Range<usize>,
    to: DeviceBuffer,
}

impl DeviceFile {
    pub(super) fn column_readers(&self, columns: &[usize]) -> Result<Vec<Column>> {
        let open = |&index: &usize| {
            let reader = RowGroupReader::try_new(self.reader.footer(), &[index])?;
            Ok(Column { index, reader: Mutex::new(reader) })
        };
        columns.iter().map(open).collect()
    }

    pub(super) fn fetch(&self, columns: &[Column], groups: Range<usize>) -> Result<Fetched> {
        let mut fetched = Vec::new();
        let mut transfers = Vec::new();
        for column in columns {
            let bytes =
                self.gpu.alloc(groups.clone().map(|group| column.chunk_size(group)).sum())?;
            let mut first = groups.start;
            let mut start = 0;
            let mut end = 0;
            for next in groups.start + 1..=groups.end {
                end += column.chunk_size(next - 1);
                if next == groups.end || end - start + column.chunk_size(next) > BUFFER_BYTES {
                    transfers.push(Transfer {
                        column,
                        groups: first..next,
                        to: bytes.slice(start..end),
                    });
                    (first, start) = (next, end);
                }
            }
            let field = lock(&column.reader).columns()[0].field().clone();
            fetched.push(FetchedColumn { index: column.index, field, bytes, chunks: Vec::new() });
        }
        let chunks = transfers.par_iter().with_max_len(1).map(|transfer| self.transfer(transfer));
        let mut chunks = chunks.collect::<Result<Vec<_>>>()?.into_iter().flatten();
        for column in &mut fetched {
            column.chunks.extend(chunks.by_ref().take(groups.len()));
        }
        Ok(Fetched { first_group: groups.start, columns: fetched })
    }

    /// The upload starts before the checks, but no kernel is given a chunk that failed them.
    fn transfer(&self, transfer: &Transfer) -> Result<Vec<Resident>> {
        let mut reader = lock(&transfer.column.reader).clone();
        let mut end = 0;
        let place = |group| {
            let stored = reader.columns()[0].chunk_range(group);
            let start = end;
            end += (stored.end - stored.start) as usize;
            (group, stored, start..end)
        };
        let places: Vec<_> = transfer.groups.clone().map(place).collect();
        let staged = Bytes::from_owner(Staged::upload(&self.gpu, &transfer.to, |bytes| {
            let read = places.iter().try_for_each(|(_, stored, staged)| {
                read_at(&self.file, &mut bytes[staged.clone()], stored.start)
            });
            read.map_err(|cause| {
                io_error(&origin(self.reader.footer().name(), reader.columns()[0].field()), cause)
            })
        })?);
        let open = |(group, stored, part): (usize, Range<u64>, Range<usize>)| {
            // Tables outlive the pinned buffer, and the device gets them decoded. A damaged footer
            // may give a table the chunk's own place, which only keeps the buffer for longer.
            let mut open = |bytes: Bytes| {
                let chunks = reader.open(group, |place| match place == stored {
                    true => Ok(bytes.clone()),
                    false => Source::read(&*self.file, place),
                });
                chunks.map(|mut chunks| chunks.remove(0))
            };
            let mut chunk = open(staged.slice(part.clone()))?;
            if has_zstd(chunk.node()) {
                // This one outlives the buffer too.
                chunk = open(Bytes::copy_from_slice(chunk.bytes()))?;
            }
            Ok(Resident::from_stored(&chunk, group, transfer.to.address() + part.start as u64))
        };
        let chunks = places.into_iter().map(open).collect();
        *lock(&transfer.column.reader) = reader;
        chunks
    }
}

impl Fetched {
    /// About how much device memory decoding a row group takes.
    pub(super) fn decoded_bytes(&self, group: usize) -> usize {
        // Descriptors and the alignment of buffers take some too.
        let size = |column: &FetchedColumn| {
            let chunk = &column.chunks[group - self.first_group];
            chunk.decoded_bytes as usize + inflated_bytes(chunk) + chunk.node.len / 8 + 2048
        };
        self.columns.iter().map(size).sum()
    }

    /// Columns of some of the row groups.
    pub(super) fn columns(
        &self,
        file: &DeviceFile,
        groups: Range<usize>,
    ) -> Result<Vec<DeviceColumn>> {
        let plan = |column: &FetchedColumn| {
            let chunks = &column.chunks[groups.start - self.first_group..][..groups.len()];
            let name = (file.reader.footer().name(), &column.field);
            DeviceColumn::new(&file.gpu, name, column.bytes.clone(), chunks, || {
                let starts = file.reader.footer().first_rows();
                let start = starts[groups.start];
                let end = starts[groups.end];
                Ok(file
                    .reader
                    .project(&[column.index])?
                    .slice(start, (end - start) as usize)?
                    .column(0)
                    .clone())
            })
        };
        self.columns.par_iter().with_max_len(1).map(plan).collect()
    }
}
