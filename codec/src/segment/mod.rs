//! Segments: bytes under page checksums.
//!
//! ```text
//! u32 checksum[pages] | padding to 16 | payload | padding to 128
//! ```

mod builder;
mod cursor;
mod header;
mod pager;
mod source;
pub(crate) mod tiny;

use std::ops::{Deref, Range};
use std::sync::Arc;

use bytes::Bytes;

pub(crate) use builder::{Builder, TableId};
pub(crate) use cursor::{Cursor, Put};
pub use header::{Area, Starts};
pub(crate) use header::{Header, Position};
use pager::Pager;
pub use source::Source;

use crate::Result;
use crate::error::ensure;

/// The bytes that one checksum covers.
pub(crate) const PAGE: usize = 4096;

/// Segments, and the lines in them, start at multiples of this.
pub(crate) const ALIGNMENT: usize = 128;

/// Other areas start at multiples of this, the widest load of a GPU thread.
const AREA_ALIGNMENT: usize = 16;

/// A chunk, a table or a footer. Whatever it hands out has passed its checksum.
#[derive(Debug, Clone)]
pub(crate) enum Segment {
    Resident(Bytes),
    /// Left in storage, and read a page at a time.
    Paged(Arc<Pager>),
}

/// Some bytes of a [`Segment`].
pub(crate) enum Span<'a> {
    Borrowed(&'a [u8]),
    Shared(Bytes),
}

impl Deref for Span<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Shared(bytes) => bytes,
        }
    }
}

impl Segment {
    /// Checks every page of `bytes`.
    pub(crate) fn resident(bytes: Bytes) -> Result<Self> {
        check_length(bytes.len())?;
        verify_pages(&bytes[..checksums_len(bytes.len())], 0, &bytes)?;
        Ok(Self::Resident(bytes))
    }

    pub(crate) fn paged(source: Arc<dyn Source>, place: Range<u64>) -> Result<Self> {
        let len = (place.end - place.start) as usize;
        check_length(len)?;
        Pager::open(source, place.start, len).map(|pager| Self::Paged(Arc::new(pager)))
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Resident(bytes) => bytes.len(),
            Self::Paged(pager) => pager.len(),
        }
    }

    /// A chunk without the pages that have been read of its bulk, and the memory that it then takes.
    /// `None` if all of it is in memory.
    pub(crate) fn without_bulk(&self) -> Option<(Self, usize)> {
        let Self::Paged(pager) = self else { return None };
        let bulk = header::regions(self).map_or(0, |(_, regions)| regions.start.bulk);
        let (pager, bytes) = pager.up_to(bulk);
        Some((Self::Paged(Arc::new(pager)), bytes))
    }

    pub(crate) fn payload_start(&self) -> usize {
        payload_start(self.len())
    }

    #[inline(always)]
    pub(crate) fn read(&self, range: Range<usize>) -> Result<Span<'_>> {
        ensure!(
            range.start <= range.end && range.end <= self.len(),
            "bytes {range:?} lie outside their segment"
        );
        Ok(match self {
            Self::Resident(bytes) => Span::Borrowed(&bytes[range]),
            Self::Paged(pager) => Span::Shared(pager.read(range)?),
        })
    }
}

fn check_length(len: usize) -> Result<()> {
    ensure!(len > 0 && len.is_multiple_of(ALIGNMENT), "a segment cannot be {len} bytes long");
    Ok(())
}

fn checksums_len(segment_len: usize) -> usize {
    4 * segment_len.div_ceil(PAGE)
}

/// Where the payload starts in a segment of this length.
pub(crate) fn payload_start(segment_len: usize) -> usize {
    checksums_len(segment_len).next_multiple_of(AREA_ALIGNMENT)
}

/// The length of the shortest segment whose payload is `head` bytes, padding, and `tail` bytes.
pub(crate) fn segment_len(head: usize, tail: usize) -> usize {
    let mut len = 0;
    // The checksums take room, and so can call for one more page and checksum.
    loop {
        let needed = (payload_start(len) + head).next_multiple_of(ALIGNMENT)
            + tail.next_multiple_of(ALIGNMENT);
        if needed == len {
            return len;
        }
        len = needed;
    }
}

fn page_checksum(checksums_len: usize, number: usize, page: &[u8]) -> u32 {
    let skipped = checksums_len.saturating_sub(number * PAGE).min(page.len());
    crc_fast::crc32_iscsi(&page[skipped..])
}

fn verify_pages(checksums: &[u8], first: usize, pages: &[u8]) -> Result<()> {
    let (stored, _) = checksums.as_chunks();
    for (number, page) in (first..).zip(pages.chunks(PAGE)) {
        ensure!(
            page_checksum(checksums.len(), number, page) == u32::from_le_bytes(stored[number]),
            "page {number} does not match its checksum"
        );
    }
    Ok(())
}

/// Fills in the checksums of a segment whose other bytes are in place.
pub fn seal(segment: &mut [u8]) {
    let len = checksums_len(segment.len());
    let pages = segment.chunks(PAGE).enumerate();
    let checksums: Vec<u8> =
        pages.flat_map(|(number, page)| page_checksum(len, number, page).to_le_bytes()).collect();
    for (byte, checksum) in segment.iter_mut().zip(checksums) {
        *byte = checksum;
    }
}

/// A sealed segment that holds `head`, and then `tail` from the next multiple of 128.
pub(crate) fn assemble(head: &[u8], tail: &[u8]) -> Vec<u8> {
    let len = segment_len(head.len(), tail.len());
    let mut segment = Vec::with_capacity(len);
    segment.resize(payload_start(len), 0);
    for part in [head, tail] {
        segment.extend_from_slice(part);
        segment.pad_to(ALIGNMENT);
    }
    seal(&mut segment);
    segment
}
