//! Reads a chunk's header, and places the areas that it implies.
//!
//! ```text
//! u32 rows | u32 header length | u32 index length | header | index areas | bulk areas
//! ```

use std::ops::{Deref, DerefMut, Range};

use bytemuck::Pod;

use super::{ALIGNMENT, AREA_ALIGNMENT, Cursor, Segment, Span, payload_start};
use crate::Result;
use crate::error::ensure;
use crate::tile::tile_count;

/// Some bytes that lie within a chunk's segment, and start at a multiple of 16.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Area {
    /// From the start of the segment.
    pub offset: usize,
    /// In bytes.
    pub len: usize,
}

impl Area {
    /// The bytes of `range`, counted from the start of the area.
    #[inline(always)]
    pub(crate) fn read(self, segment: &Segment, range: Range<usize>) -> Result<Span<'_>> {
        ensure!(range.end <= self.len, "an index points past its data");
        segment.read(self.offset + range.start..self.offset + range.end)
    }

    /// Element `index`, with the area read as an array of `T`.
    #[inline]
    pub(crate) fn get<T: Pod>(self, segment: &Segment, index: usize) -> Result<T> {
        let bytes = self.read(segment, index * size_of::<T>()..(index + 1) * size_of::<T>())?;
        Ok(bytemuck::pod_read_unaligned(&bytes))
    }
}

/// Where each tile starts in something of varying length: a running total, as `tiles + 1` `u32`s.
///
/// Opening a chunk does not check the entries. Decoders check those that they use.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Starts {
    /// The entries.
    pub area: Area,
    /// No entry may be greater.
    pub total: usize,
}

impl Starts {
    #[inline]
    pub(crate) fn of_tile(self, segment: &Segment, tile: usize) -> Result<Range<usize>> {
        let entries = self.area.read(segment, 4 * tile..4 * tile + 8)?;
        let [start, end] = bytemuck::pod_read_unaligned::<[u32; 2]>(&entries).map(|x| x as usize);
        ensure!(start <= end && end <= self.total, "the index of tile {tile} is out of order");
        Ok(start..end)
    }
}

/// An offset in each of the three regions of a chunk.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Position {
    pub(super) header: usize,
    pub(super) index: usize,
    pub(super) bulk: usize,
}

impl Position {
    /// The difference of two of these is the bytes between them.
    pub(crate) fn total(self) -> usize {
        self.header + self.index + self.bulk
    }
}

/// A chunk's number of rows, and where its regions start and end.
pub(super) fn regions(segment: &Segment) -> Result<(usize, Range<Position>)> {
    let header = segment.payload_start() + 12;
    let lengths = segment.read(header - 12..header)?;
    let [rows, header_len, index_len] =
        bytemuck::pod_read_unaligned::<[u32; 3]>(&lengths).map(|x| x as usize);
    Ok((rows, regions_of(segment.len(), header_len, index_len)))
}

fn regions_of(len: usize, header_len: usize, index_len: usize) -> Range<Position> {
    let header = payload_start(len) + 12;
    let index = (header + header_len).next_multiple_of(AREA_ALIGNMENT);
    let bulk = (index + index_len).next_multiple_of(ALIGNMENT);
    let end = Position { header: header + header_len, index: index + index_len, bulk: len };
    Position { header, index, bulk }..end
}

/// A [`Cursor`] over a header, which also hands out the chunk's areas in order.
pub(crate) struct Header<'a> {
    cursor: Cursor<'a>,
    /// Where the cursor's bytes end in the segment.
    end: usize,
    index: Range<usize>,
    bulk: Range<usize>,
}

impl Header<'_> {
    /// Calls `parse` with the header of `segment` and its number of rows.
    pub(crate) fn parse<T>(
        segment: &Segment,
        parse: impl FnOnce(&mut Header<'_>, usize) -> Result<T>,
    ) -> Result<T> {
        let (rows, Range { start, end }) = regions(segment)?;
        let bytes = segment.read(start.header..end.header)?;
        Self::parse_regions(&bytes, start..end, |header| parse(header, rows))
    }

    /// The same, given only the header of a segment of `len` bytes, and the length of its index.
    pub(crate) fn parse_alone<T>(
        bytes: &[u8],
        index_len: usize,
        len: usize,
        parse: impl FnOnce(&mut Header<'_>) -> Result<T>,
    ) -> Result<T> {
        Self::parse_regions(bytes, regions_of(len, bytes.len(), index_len), parse)
    }

    fn parse_regions<T>(
        bytes: &[u8],
        Range { start, end }: Range<Position>,
        parse: impl FnOnce(&mut Header<'_>) -> Result<T>,
    ) -> Result<T> {
        ensure!(start.bulk <= end.bulk, "an index is longer than its chunk");
        let mut header = Header {
            cursor: Cursor(bytes),
            end: end.header,
            index: start.index..end.index,
            bulk: start.bulk..end.bulk,
        };
        let parsed = parse(&mut header)?;
        ensure!(header.cursor.0.is_empty(), "a header has bytes left over");
        Ok(parsed)
    }

    /// How far it has been read.
    pub(crate) fn position(&self) -> Position {
        let header = self.end - self.cursor.0.len();
        Position { header, index: self.index.start, bulk: self.bulk.start }
    }

    /// A scalar of `size` bytes.
    pub(crate) fn word(&mut self, size: usize) -> Result<u128> {
        let mut word = [0; 16];
        word[..size].copy_from_slice(self.bytes(size)?);
        Ok(u128::from_le_bytes(word))
    }

    /// An index area with `size` bytes for each tile of `rows` rows.
    pub(crate) fn by_tile(&mut self, rows: usize, size: usize) -> Result<Area> {
        self.index(tile_count(rows) * size)
    }

    pub(crate) fn index(&mut self, len: usize) -> Result<Area> {
        claim(&mut self.index, len, AREA_ALIGNMENT)
    }

    pub(crate) fn starts(&mut self, rows: usize, total: usize) -> Result<Starts> {
        Ok(Starts { area: self.index(4 * tile_count(rows) + 4)?, total })
    }

    pub(crate) fn bulk(&mut self, len: usize) -> Result<Area> {
        claim(&mut self.bulk, len, AREA_ALIGNMENT)
    }

    pub(crate) fn lines(&mut self, len: usize) -> Result<Area> {
        claim(&mut self.bulk, len, ALIGNMENT)
    }
}

fn claim(region: &mut Range<usize>, len: usize, alignment: usize) -> Result<Area> {
    let offset = region.start.next_multiple_of(alignment);
    ensure!(offset.saturating_add(len) <= region.end, "a chunk is shorter than its header says");
    region.start = offset + len;
    Ok(Area { offset, len })
}

impl<'a> Deref for Header<'a> {
    type Target = Cursor<'a>;

    fn deref(&self) -> &Cursor<'a> {
        &self.cursor
    }
}

impl DerefMut for Header<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.cursor
    }
}
