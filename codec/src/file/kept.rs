//! What an open reader keeps between calls that read a few rows.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use super::RowGroupReader;
use crate::segment::Segment;

/// The most that one file keeps. That is the first pages of 16,000 chunks.
const MAX_BYTES: usize = 64 << 20;

/// The parts of one column that have been read and checked.
#[derive(Debug)]
pub(super) struct KeptColumn {
    /// It holds the tables of the chunk that it opened last.
    pub(super) reader: RowGroupReader,
    /// The header and the index of chunks, by their offsets in the file, and the bytes of each.
    fronts: HashMap<u64, (Segment, usize)>,
    front_bytes: usize,
}

impl KeptColumn {
    pub(super) fn new(reader: RowGroupReader) -> Self {
        Self { reader, fronts: HashMap::new(), front_bytes: 0 }
    }

    /// The reader, and a segment at an offset if it is kept. Pages read through that are not.
    pub(super) fn parts(&mut self) -> (&mut RowGroupReader, impl Fn(u64) -> Option<Segment>) {
        (&mut self.reader, |offset| Some(self.fronts.get(&offset)?.0.without_bulk()?.0))
    }

    pub(super) fn keep(&mut self, offset: u64, segment: &Segment) {
        if let Some((front, bytes)) = segment.without_bulk() {
            self.front_bytes += bytes;
            self.front_bytes -= self.fronts.insert(offset, (front, bytes)).map_or(0, |old| old.1);
        }
    }

    fn bytes(&self) -> usize {
        self.front_bytes + self.reader.columns()[0].held_bytes()
    }
}

/// A call takes out the columns that it reads, so calls never wait for one another.
#[derive(Debug, Default)]
pub(super) struct Kept(Mutex<Columns>);

#[derive(Debug, Default)]
struct Columns {
    by_index: HashMap<usize, KeptColumn>,
    bytes: usize,
}

impl Kept {
    pub(super) fn take(&self, index: usize) -> Option<KeptColumn> {
        let mut columns = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        columns.by_index.remove(&index).inspect(|column| columns.bytes -= column.bytes())
    }

    /// Drops the column if there is no room for it, or if another call has put it back.
    pub(super) fn put(&self, index: usize, column: KeptColumn) {
        let mut columns = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if columns.bytes + column.bytes() <= MAX_BYTES && !columns.by_index.contains_key(&index) {
            columns.bytes += column.bytes();
            columns.by_index.insert(index, column);
        }
    }
}
