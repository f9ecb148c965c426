//! Reads the pages of a segment as decoders ask for them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;

use super::{PAGE, Source, checksums_len, verify_pages};
use crate::Result;
use crate::error::ensure;

#[derive(Debug)]
pub(crate) struct Pager {
    source: Arc<dyn Source>,
    offset: u64,
    len: usize,
    /// The pages up to the first after the checksums, where the header and its index begin.
    front: Bytes,
    /// Later runs of pages, by their offset in the segment.
    loaded: Mutex<BTreeMap<usize, Bytes>>,
}

impl Pager {
    pub(super) fn open(source: Arc<dyn Source>, offset: u64, len: usize) -> Result<Self> {
        let checksums = checksums_len(len);
        let front = fetch(&*source, offset, 0..len.min((checksums / PAGE + 1) * PAGE))?;
        verify_pages(&front[..checksums], 0, &front)?;
        Ok(Self { source, offset, len, front, loaded: Mutex::default() })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// A copy with only the pages that start before `end`, and their bytes.
    pub(super) fn up_to(&self, end: usize) -> (Self, usize) {
        let loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = BTreeMap::from_iter(loaded.range(..end).map(|(&at, pages)| (at, pages.clone())));
        let bytes = self.front.len() + kept.values().map(Bytes::len).sum::<usize>();
        let source = self.source.clone();
        let front = self.front.clone();
        (Self { source, front, loaded: Mutex::new(kept), ..*self }, bytes)
    }

    /// `range` must lie within the segment.
    pub(super) fn read(&self, range: Range<usize>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        if range.end <= self.front.len() {
            return Ok(self.front.slice(range));
        }
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let (known_start, known) =
            loaded.range(..=range.start).next_back().unwrap_or((&0, &self.front));
        if range.end <= known_start + known.len() {
            return Ok(known.slice(range.start - known_start..range.end - known_start));
        }
        // The range may begin in a page that is here already.
        let start = range.start / PAGE * PAGE;
        let head = known.get(start - known_start..).unwrap_or_default();
        let missing = start + head.len()..range.end.next_multiple_of(PAGE).min(self.len);
        let mut pages = fetch(&*self.source, self.offset, missing.clone())?;
        verify_pages(&self.front[..checksums_len(self.len)], missing.start / PAGE, &pages)?;
        if !head.is_empty() {
            pages = [head, &pages].concat().into();
        }
        let wanted = pages.slice(range.start - start..range.end - start);
        loaded.insert(start, pages);
        Ok(wanted)
    }
}

fn fetch(source: &dyn Source, offset: u64, range: Range<usize>) -> Result<Bytes> {
    let bytes = source.read(offset + range.start as u64..offset + range.end as u64)?;
    ensure!(bytes.len() == range.len(), "the file was cut short");
    Ok(bytes)
}
