//! Reads chunks from a local file into a pinned buffer, and checks them while they cross to the device.

use std::fs::File;
use std::io;
use std::ops::Range;

use bytes::Bytes;
use fletch_codec::{Chunk, RowGroupReader, Source};

use crate::codec::column::{Resident, origin};
use crate::codec::inflate::has_zstd;
use crate::device::pinned::{BUFFER_BYTES, Staged};
use crate::{DeviceBuffer, Error, Gpu, Result};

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

/// Chunks of one column that share a pinned buffer.
pub(crate) struct Transfer {
    chunks: Vec<Place>,
    to: DeviceBuffer,
}

struct Place {
    row_group: usize,
    in_file: Range<u64>,
    in_buffer: Range<usize>,
}

impl Transfer {
    /// Room on the device for some chunks of the reader's one column, and the transfers that fill it.
    pub(crate) fn plan(
        gpu: &Gpu,
        reader: &RowGroupReader,
        row_groups: &[usize],
    ) -> Result<(DeviceBuffer, Vec<Self>)> {
        let mut buffers: Vec<(Vec<Place>, usize)> = Vec::new();
        for &row_group in row_groups {
            let in_file = reader.columns()[0].chunk_range(row_group);
            let len = (in_file.end - in_file.start) as usize;
            if buffers.last().is_none_or(|(_, used)| used + len > BUFFER_BYTES) {
                buffers.push((Vec::new(), 0));
            }
            let (chunks, used) = buffers.last_mut().expect("there is one by now");
            chunks.push(Place { row_group, in_file, in_buffer: *used..*used + len });
            *used += len;
        }
        let bytes = gpu.alloc(buffers.iter().map(|(_, used)| used).sum())?;
        let mut end = 0;
        let transfer = |(chunks, used)| {
            end += used;
            Self { chunks, to: bytes.slice(end - used..end) }
        };
        let transfers = buffers.into_iter().map(transfer).collect();
        Ok((bytes, transfers))
    }

    /// Calls `keep` for each chunk that has passed its checks. A clone of one would hold the buffer.
    pub(crate) fn run(
        &self,
        gpu: &Gpu,
        (name, file): (&str, &File),
        reader: &mut RowGroupReader,
        mut keep: impl FnMut(&Chunk, Resident) -> Result<()>,
    ) -> Result<()> {
        let staged = Bytes::from_owner(Staged::upload(gpu, &self.to, |bytes| {
            let read = self.chunks.iter().try_for_each(|place| {
                read_at(file, &mut bytes[place.in_buffer.clone()], place.in_file.start)
            });
            let field = reader.columns()[0].field();
            read.map_err(|cause| io_error(&origin(name, field), cause))
        })?);
        for Place { row_group, in_file, in_buffer } in &self.chunks {
            // Tables outlive the pinned buffer, and the device gets them decoded. A damaged footer
            // may give a table the chunk's own place, which only keeps the buffer for longer.
            let mut open = |bytes: Bytes| {
                let chunks = reader.open(*row_group, |place| match place == *in_file {
                    true => Ok(bytes.clone()),
                    false => Source::read(file, place),
                });
                chunks.map(|mut chunks| chunks.remove(0))
            };
            let mut chunk = open(staged.slice(in_buffer.clone()))?;
            if has_zstd(chunk.node()) {
                // This one outlives the buffer too.
                chunk = open(Bytes::copy_from_slice(chunk.bytes()))?;
            }
            let address = self.to.address() + in_buffer.start as u64;
            keep(&chunk, Resident::from_stored(&chunk, *row_group, address))?;
        }
        Ok(())
    }
}
