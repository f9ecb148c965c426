//! Writes what [`Header`](super::Header) reads.

use std::collections::BTreeSet;
use std::ops::Range;

use bytemuck::Pod;

use super::{ALIGNMENT, AREA_ALIGNMENT, Position, Put, Segment, assemble};
use crate::Result;
use crate::feature::{Feature, Features};

/// A table that has been written, as chunks refer to it.
#[derive(Debug, Clone)]
pub(crate) struct TableId {
    pub(crate) number: u32,
    /// The tables that this one uses in turn.
    pub(crate) needs: BTreeSet<u32>,
}

/// A chunk being written.
#[derive(Debug, Default)]
pub(crate) struct Builder {
    header: Vec<u8>,
    index: Vec<u8>,
    bulk: Vec<u8>,
    needs: BTreeSet<u32>,
    pub(crate) features: Features,
}

impl Builder {
    pub(crate) fn uses(&mut self, feature: Feature) {
        self.features.insert(feature);
    }

    pub(crate) fn put<T: Pod>(&mut self, value: T) {
        self.header.put(value);
    }

    pub(crate) fn put_count(&mut self, count: usize) {
        self.header.put_count(count);
    }

    pub(crate) fn put_table(&mut self, table: &TableId) {
        self.put(table.number);
        self.needs.insert(table.number);
        self.needs.extend(&table.needs);
    }

    /// Adds an index area.
    pub(crate) fn index<T: Pod>(&mut self, entries: impl IntoIterator<Item = T>) {
        self.index.pad_to(AREA_ALIGNMENT);
        entries.into_iter().for_each(|entry| self.index.put(entry));
    }

    /// Adds the running total of each tile's count.
    pub(crate) fn starts(&mut self, counts: impl IntoIterator<Item = usize>) {
        let ends = counts.into_iter().scan(0, |total, count| {
            *total += count as u32;
            Some(*total)
        });
        self.index(std::iter::once(0).chain(ends));
    }

    /// Starts a bulk area, to which the caller appends.
    pub(crate) fn bulk(&mut self) -> &mut Vec<u8> {
        self.bulk.pad_to(AREA_ALIGNMENT);
        &mut self.bulk
    }

    /// Starts a bulk area of lines.
    pub(crate) fn lines(&mut self) -> &mut Vec<u8> {
        self.bulk.pad_to(ALIGNMENT);
        &mut self.bulk
    }

    /// Appends a part of another chunk. Only a part at the start of both may have lines.
    pub(crate) fn copy(&mut self, segment: &Segment, part: Range<Position>) -> Result<()> {
        let Range { start, end } = part;
        self.header.extend_from_slice(&segment.read(start.header..end.header)?);
        let regions =
            [(&mut self.index, start.index..end.index), (&mut self.bulk, start.bulk..end.bulk)];
        for (region, areas) in regions.into_iter().filter(|(_, areas)| !areas.is_empty()) {
            let first = areas.start.next_multiple_of(AREA_ALIGNMENT);
            region.pad_to(AREA_ALIGNMENT);
            region.extend_from_slice(&segment.read(first..areas.end)?);
        }
        Ok(())
    }

    /// The sealed segment, and the numbers of the tables that it needs.
    pub(crate) fn finish(self, rows: usize) -> (Vec<u8>, BTreeSet<u32>) {
        let mut head = Vec::new();
        for count in [rows, self.header.len(), self.index.len()] {
            head.put_count(count);
        }
        head.extend(self.header);
        head.pad_to(AREA_ALIGNMENT);
        head.extend(self.index);
        (assemble(&head, &self.bulk), self.needs)
    }
}
