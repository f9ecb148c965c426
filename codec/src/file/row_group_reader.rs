//! Opens the chunks of a row group. Every reader of files comes through here.

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::Range;

use bytes::Bytes;

use super::column_reader::{Load, resident};
use super::{ColumnReader, Footer};
use crate::limits::Budget;
use crate::segment::Segment;
use crate::{Chunk, Result};

/// Opens the chunks of some columns, a row group at a time, from bytes that the caller fetches.
///
/// It holds the tables (dictionaries and tokens) of the last row group that it opened, so reading
/// in order fetches and decodes each table once. Cloning is cheap.
///
/// ```
/// # use fletch_codec::{CompressedColumn, Footer, RowGroupReader, Source};
/// # let array = arrow_array::Int64Array::from(vec![4, 5, 6]);
/// # let file = CompressedColumn::encode(&array, None)?.as_bytes().clone();
/// let footer = Footer::from_tail("numbers.fletch", file.clone(), file.len() as u64)?;
/// let mut reader = RowGroupReader::try_new(&footer, &[0])?;
///
/// // An object store would be asked for `reader.ranges(0)` here.
/// let chunks = reader.open(0, |range| file.read(range))?;
/// assert_eq!(chunks[0].decode()?.len(), 3);
/// # Ok::<(), fletch_codec::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct RowGroupReader {
    indices: Vec<usize>,
    columns: Vec<ColumnReader>,
}

impl RowGroupReader {
    /// A reader of the columns at these positions in the file.
    ///
    /// # Errors
    /// If there is no such column, or its part of the footer is damaged.
    pub fn try_new(footer: &Footer, indices: &[usize]) -> Result<Self> {
        let columns = indices.iter().map(|&index| footer.column(index)).collect::<Result<_>>()?;
        Ok(Self { indices: indices.to_vec(), columns })
    }

    /// The positions of its columns in the file.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }

    /// Its columns, which know their fields and where their chunks stand.
    pub fn columns(&self) -> &[ColumnReader] {
        &self.columns
    }

    /// The ranges that [`open`](Self::open) would fetch now: the chunks, those of other columns that
    /// they refer to, and tables not yet held.
    ///
    /// # Panics
    /// If there is no such row group.
    pub fn ranges(&self, row_group: usize) -> Vec<Range<u64>> {
        each_once(self.columns.iter().flat_map(|column| column.ranges(row_group)))
    }

    /// The ranges that [`open`](Self::open) will fetch if it has just opened `previous`. With this,
    /// many row groups can be on their way at once.
    ///
    /// # Panics
    /// If there are no such row groups.
    pub fn ranges_after(&self, previous: usize, row_group: usize) -> Vec<Range<u64>> {
        each_once(self.columns.iter().flat_map(|column| column.ranges_after(previous, row_group)))
    }

    /// Opens a chunk of each column. `fetch` is called with some of [`ranges`](Self::ranges).
    ///
    /// The chunks share the fetched bytes. Tables are copied, since they outlive the row group and
    /// would keep a whole reply in memory.
    ///
    /// # Errors
    /// If `fetch` fails, a checksum or header is wrong, the chunks together would decode to more
    /// than the [`limits`](crate::limits) allow, or a column needs a later release.
    pub fn open(
        &mut self,
        row_group: usize,
        mut fetch: impl FnMut(Range<u64>) -> io::Result<Bytes>,
    ) -> Result<Vec<Chunk>> {
        let mut budget = Budget::default();
        // A chunk that others refer to is fetched and checked once.
        let bases = self.columns.iter().filter_map(|column| column.base(row_group));
        let mut shared =
            HashMap::<_, Option<Segment>>::from_iter(bases.map(|base| (base.place.clone(), None)));
        let open = |column: &mut ColumnReader| {
            let chunk_place = column.find_chunk(row_group);
            let chunk = column.open_with(row_group, &mut |place| match shared.get_mut(&place) {
                Some(Some(base)) => Ok(base.clone()),
                Some(base) => {
                    if chunk_place.as_ref() != Some(&place) {
                        budget.charge(place.end - place.start)?;
                    }
                    Ok(base.insert(resident(fetch(place.clone())?, &place)?).clone())
                }
                None if chunk_place.as_ref() == Some(&place) => {
                    resident(fetch(place.clone())?, &place)
                }
                None => resident(Bytes::copy_from_slice(&fetch(place.clone())?), &place),
            });
            budget.admit(chunk?)
        };
        self.columns.iter_mut().map(open).collect()
    }

    /// Like [`open`](Self::open), for a caller that reads pages on demand and keeps the budget.
    pub(super) fn open_with(&mut self, row_group: usize, load: &mut Load) -> Result<Vec<Chunk>> {
        self.columns.iter_mut().map(|column| column.open_with(row_group, load)).collect()
    }
}

fn each_once(ranges: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut seen = HashSet::new();
    ranges.filter(|range| seen.insert(range.clone())).collect()
}
