//! A plan's descriptors and tables, gathered so that one copy uploads them.

use std::ops::Range;

use crate::codec::descriptor::Descriptor;
use crate::device::kernel::TILE;
use crate::{DeviceBuffer, Gpu, Result};

/// A cache line, and so more than any load needs.
const ALIGNMENT: usize = 128;

/// A table of descriptors in a [`Blob`], one for each chunk.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Chunks {
    pub(crate) offset: usize,
    pub(crate) count: usize,
    /// Of the longest chunk.
    pub(crate) tiles: usize,
    /// If not 0, every chunk but the last has `2^shift` rows, and the last has no more.
    pub(crate) shift: u32,
}

#[derive(Debug)]
pub(crate) struct Blob {
    bytes: Vec<u8>,
    /// Where descriptors hold an offset in the blob, which is to become an address.
    pointers: Vec<usize>,
}

impl Blob {
    /// Where the fault of a decoder, and that of a user's kernel, are kept.
    pub(crate) const DECODE_STATUS: Range<usize> = 0..4;
    pub(crate) const VIEW_STATUS: Range<usize> = 4..8;

    pub(crate) fn new() -> Self {
        Self { bytes: vec![0; ALIGNMENT], pointers: Vec::new() }
    }

    /// Returns the bytes' offset, which is never 0.
    pub(crate) fn add(&mut self, bytes: &[u8]) -> u64 {
        let offset = self.bytes.len().next_multiple_of(ALIGNMENT);
        self.bytes.resize(offset, 0);
        self.bytes.extend_from_slice(bytes);
        offset as u64
    }

    pub(crate) fn add_chunks<D: Descriptor>(
        &mut self,
        chunks: impl IntoIterator<Item = D>,
    ) -> Chunks {
        let offset = self.add(&[]) as usize;
        let chunks = chunks.into_iter();
        self.bytes.reserve(chunks.size_hint().0 * size_of::<D>());
        let mut lens = Vec::new();
        for chunk in chunks {
            self.pointers.extend(chunk.table_fields().iter().map(|field| self.bytes.len() + field));
            self.bytes.extend_from_slice(bytemuck::bytes_of(&chunk));
            lens.push(chunk.rows().count);
        }
        let longest = lens.iter().copied().max().unwrap_or(0);
        let size = longest.next_power_of_two();
        let regular = lens.iter().rev().skip(1).all(|&len| len == size);
        Chunks {
            offset,
            count: lens.len(),
            tiles: (longest as usize).div_ceil(TILE),
            shift: if regular { size.ilog2() } else { 0 },
        }
    }

    pub(crate) fn upload(mut self, gpu: &Gpu) -> Result<DeviceBuffer> {
        let buffer = gpu.alloc(self.bytes.len())?;
        for at in self.pointers {
            let field = &mut self.bytes[at..at + 8];
            let address = buffer.address() + bytemuck::pod_read_unaligned::<u64>(field);
            field.copy_from_slice(&address.to_le_bytes());
        }
        gpu.write(&self.bytes, &buffer)?;
        Ok(buffer)
    }
}
