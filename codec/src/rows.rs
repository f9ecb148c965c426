//! Which rows a decoder is asked for.

use std::ops::Range;

use crate::tile::TILE;

/// Rows of one node, in rising order and without repeats.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Rows<'a> {
    Span { start: usize, end: usize },
    Picks(&'a [u32]),
}

impl From<Range<usize>> for Rows<'_> {
    fn from(Range { start, end }: Range<usize>) -> Self {
        Self::Span { start, end }
    }
}

impl<'a> Rows<'a> {
    /// `picks` must rise. Those with no gaps become a span, which decodes faster.
    pub(crate) fn picks(picks: &'a [u32]) -> Self {
        match (picks.first(), picks.last()) {
            (Some(&first), Some(&last)) if (last - first) as usize >= picks.len() => {
                Self::Picks(picks)
            }
            (Some(&first), Some(&last)) => (first as usize..last as usize + 1).into(),
            _ => (0..0).into(),
        }
    }

    pub(crate) fn len(self) -> usize {
        match self {
            Self::Span { start, end } => end - start,
            Self::Picks(picks) => picks.len(),
        }
    }

    /// The shortest range that holds all the rows.
    pub(crate) fn extent(self) -> Range<usize> {
        match self {
            Self::Span { start, end } => start..end,
            Self::Picks([]) => 0..0,
            Self::Picks(picks) => picks[0] as usize..picks[picks.len() - 1] as usize + 1,
        }
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = usize> + 'a {
        let (span, picks) = match self {
            Self::Span { start, end } => (start..end, &[][..]),
            Self::Picks(picks) => (0..0, picks),
        };
        span.chain(picks.iter().map(|&row| row as usize))
    }

    /// Splits the rows by tile, leaving out the tiles that have none.
    pub(crate) fn by_tile(mut self) -> impl Iterator<Item = TileRows<'a>> {
        std::iter::from_fn(move || {
            let tile = self.iter().next()? / TILE;
            let limit = (tile + 1) * TILE;
            let rows;
            (rows, self) = match self {
                Self::Span { start, end } => {
                    let middle = end.min(limit);
                    ((start..middle).into(), (middle..end).into())
                }
                Self::Picks(picks) => {
                    let near = &picks[..picks.len().min(TILE)];
                    let (head, rest) =
                        picks.split_at(near.partition_point(|&row| (row as usize) < limit));
                    (Self::picks(head), Self::Picks(rest))
                }
            };
            Some(TileRows { tile, rows })
        })
    }
}

/// One or more rows of a single tile. A row's position in the tile is its *slot*.
#[derive(Debug, Clone, Copy)]
pub(crate) struct TileRows<'a> {
    pub(crate) tile: usize,
    pub(crate) rows: Rows<'a>,
}

impl<'a> TileRows<'a> {
    /// All of `tile`, in a node of `len` rows.
    pub(crate) fn whole(tile: usize, len: usize) -> Self {
        let rows = (tile * TILE..len.min((tile + 1) * TILE)).into();
        Self { tile, rows }
    }

    pub(crate) fn len(self) -> usize {
        self.rows.len()
    }

    pub(crate) fn slots(self) -> impl Iterator<Item = usize> + 'a {
        self.rows.iter().map(|row| row % TILE)
    }

    /// Where `slot` stands among these rows, if it is one of them.
    pub(crate) fn position(self, slot: usize) -> Option<usize> {
        let row = self.tile * TILE + slot;
        match self.rows {
            Rows::Span { start, end } => (start..end).contains(&row).then(|| row - start),
            Rows::Picks(picks) => picks.binary_search(&(row as u32)).ok(),
        }
    }

    /// Copies these rows out of the whole tile's values.
    pub(crate) fn extract<T: Copy>(self, values: &[T; TILE], out: &mut [T]) {
        match self.rows {
            Rows::Span { start, .. } => out.copy_from_slice(&values[start % TILE..][..out.len()]),
            Rows::Picks(picks) => {
                for (out, &row) in out.iter_mut().zip(picks) {
                    *out = values[row as usize % TILE];
                }
            }
        }
    }
}

/// [`Rows`] that own their picks.
#[derive(Debug)]
pub(crate) enum Selection {
    Span(Range<usize>),
    Picks(Vec<u32>),
}

impl Selection {
    /// `ranges` must rise and not overlap.
    pub(crate) fn from_ranges(ranges: &[Range<usize>]) -> Self {
        match ranges {
            [only] => Self::Span(only.clone()),
            _ => Self::Picks(ranges.iter().cloned().flatten().map(|row| row as u32).collect()),
        }
    }

    pub(crate) fn rows(&self) -> Rows<'_> {
        match self {
            Self::Span(range) => range.clone().into(),
            Self::Picks(picks) => Rows::picks(picks),
        }
    }
}

/// Appends `range`, as part of the last one if they touch.
pub(crate) fn push_range(ranges: &mut Vec<Range<usize>>, range: Range<usize>) {
    match ranges.last_mut() {
        _ if range.is_empty() => {}
        Some(last) if last.end == range.start => last.end = range.end,
        _ => ranges.push(range),
    }
}
