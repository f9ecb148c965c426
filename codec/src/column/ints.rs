//! An integer for each row: a stream, and how its values spread over the rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::guess::{DIFFERENCE, FUNCTION, Guess, GuessDraft, REPEAT};
use super::mask::{Mask, MaskDraft, TileMask};
use crate::error::ensure;
use crate::rows::{Rows, TileRows};
use crate::segment::{Builder, Header, Segment, Starts};
use crate::simd::vectorized;
use crate::tile::{Bricks, NarrowTile, Scratch, Stream, StreamDraft, StreamForm, TILE, Word};
use crate::{Chunk, Error, Result};

const DIRECT: u8 = 0;
const RUNS: u8 = 1;
const SPARSE: u8 = 2;
const SPARSE_ON_NULLS: u8 = 3;

/// An integer for each row.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Ints {
    /// Where the stream's values go. Without it, there is one for each row.
    pub spread: Option<Spread>,
    /// The values.
    pub stream: Stream,
    /// With this, the spread and the stream give only its corrections.
    pub guess: Option<Arc<Guess>>,
}

/// Runs or sparse values: the stream holds one value for each row of a mask.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Spread {
    /// The rows that have a value in the stream.
    pub mask: Mask,
    /// Each tile's first value in the stream.
    pub ranks: Starts,
    /// What the other rows have. With `None`, they continue the run of the row before.
    pub fill: Option<u128>,
}

impl Ints {
    /// Parses integers of `size` bytes, for a node with this validity.
    pub(crate) fn parse(header: &mut Header, validity: &Mask, size: usize) -> Result<Self> {
        Self::parse_with_base(header, validity, size, &mut None)
    }

    /// The same for integers that may refer to another column's chunk, and then take it.
    pub(super) fn parse_with_base(
        header: &mut Header,
        validity: &Mask,
        size: usize,
        base: &mut Option<Chunk>,
    ) -> Result<Self> {
        let mut spread = header.get()?;
        let mut guess = None;
        if let DIFFERENCE | FUNCTION | REPEAT = spread {
            guess = Some(Arc::new(Guess::parse(header, spread, (validity.len, size), base)?));
            spread = header.get()?;
        }
        let (fill, mask) = match spread {
            DIRECT => {
                let stream = Stream::parse(header, validity.len, size)?;
                return Ok(Self { spread: None, stream, guess });
            }
            RUNS => (None, Mask::parse(header, validity.len)?),
            SPARSE => (Some(header.word(size)?), Mask::parse(header, validity.len)?),
            SPARSE_ON_NULLS => (Some(header.word(size)?), validity.clone()),
            spread => return Err(Error::corrupt(format_args!("there is no spread {spread}"))),
        };
        let ranks = mask.parse_ranks(header)?;
        Ok(Self {
            stream: Stream::parse(header, ranks.total, size)?,
            spread: Some(Spread { mask, ranks, fill }),
            guess,
        })
    }

    /// Parses what follows the byte that says that `len` integers are in bricks.
    pub(super) fn parse_bricks(header: &mut Header, len: usize, size: usize) -> Result<Self> {
        let form = StreamForm::Bricks(Box::new(Bricks::parse(header, len, size)?));
        Ok(Self { spread: None, stream: Stream { len, size, form }, guess: None })
    }

    /// Their bricks, if they have that form.
    pub fn bricks(&self) -> Option<&Bricks> {
        match &self.stream.form {
            StreamForm::Bricks(bricks) => Some(bricks),
            _ => None,
        }
    }

    pub(crate) fn list_encodings(&self, names: &mut BTreeSet<String>) {
        if let Some(spread) = &self.spread {
            names.insert(if spread.fill.is_some() { "sparse" } else { "runs" }.into());
        }
        names.insert(self.stream.name());
        self.guess.iter().for_each(|guess| guess.list_encodings(names));
    }

    /// The stream, if it holds each row's integer as it is.
    #[inline]
    pub fn bare_stream(&self) -> Option<&Stream> {
        (self.spread.is_none() && self.guess.is_none()).then_some(&self.stream)
    }

    /// `None` unless the tile is just bit-packed.
    #[inline]
    pub(crate) fn narrow_tile<'a, T: Word>(
        &self,
        segment: &'a Segment,
        tile: usize,
    ) -> Result<Option<NarrowTile<'a, T>>> {
        match self.bare_stream().map(|stream| &stream.form) {
            Some(StreamForm::Packed(packed)) => packed.narrow_tile(segment, tile),
            _ => Ok(None),
        }
    }

    #[inline]
    pub(crate) fn read_tile<T: Word>(
        &self,
        segment: &Segment,
        rows: TileRows,
        out: &mut [T],
    ) -> Result<()> {
        match &self.spread {
            None => self.stream.read_tile(segment, rows, out)?,
            Some(spread) => spread.read_tile(&self.stream, segment, rows, out)?,
        }
        self.guess.as_ref().map_or(Ok(()), |guess| guess.apply(segment, rows, out))
    }

    /// Appends `rows` to `out`.
    pub(crate) fn read<T: Word>(
        &self,
        segment: &Segment,
        rows: Rows,
        out: &mut Vec<T>,
    ) -> Result<()> {
        out.try_reserve(rows.len())?;
        rows.by_tile().try_for_each(|rows| self.read_tile(segment, rows, grow(out, rows.len())))
    }
}

/// Appends `count` zeros and returns them. A tile of them stays in cache until it is overwritten.
#[inline]
pub(crate) fn grow<T: Word>(values: &mut Vec<T>, count: usize) -> &mut [T] {
    let start = values.len();
    values.resize(start + count, T::ZERO);
    &mut values[start..]
}

impl Spread {
    #[inline(never)]
    fn read_tile<T: Word>(
        &self,
        stream: &Stream,
        segment: &Segment,
        rows: TileRows,
        out: &mut [T],
    ) -> Result<()> {
        let (mask, first) = self.mask.read_ranked(segment, self.ranks, rows.tile)?;
        // A tile may begin inside a run. Then it has room for that run's value as well.
        let continued = usize::from(self.fill.is_none() && !mask.contains(0));
        ensure!(first >= continued, "the first row belongs to no run");
        let values = &mut Scratch::new().0[..continued + mask.count()];
        stream.read(segment, (first - continued..first + mask.count()).into(), values)?;
        let expand = |out: &mut [T; TILE]| match self.fill {
            Some(fill) => scatter(&mask, values, T::truncate(fill), out),
            None => repeat(&mask, values, out),
        };
        if let Some(out) = out.as_mut_array() {
            expand(out);
        } else {
            let mut tile = Scratch::new();
            expand(&mut tile.0);
            rows.extract(&tile.0, out);
        }
        Ok(())
    }
}

fn scatter<T: Word>(mask: &TileMask, values: &[T], fill: T, out: &mut [T; TILE]) {
    vectorized(
        #[inline(always)]
        || {
            out.fill(fill);
            let mut next = 0;
            mask.for_each(|slot| {
                out[slot] = values[next];
                next += 1;
            });
        },
    );
}

/// `values` has one for each run that the tile touches.
fn repeat<T: Word>(mask: &TileMask, values: &[T], out: &mut [T; TILE]) {
    vectorized(
        #[inline(always)]
        || {
            let mut run = 0;
            let blocks = mask.words().iter().zip(out.as_chunks_mut::<64>().0);
            for (index, (&word, out)) in blocks.enumerate() {
                // Slot 0 has the first value, whether or not it starts the run.
                let word = word & !u64::from(index == 0);
                if word == 0 {
                    out.fill(values[run]);
                    continue;
                }
                for (bit, out) in out.iter_mut().enumerate() {
                    run += (word >> bit & 1) as usize;
                    *out = values[run];
                }
            }
        },
    );
}

/// A [`Spread`] that is ready to be written.
#[derive(Debug)]
pub(crate) enum SpreadDraft<'a, T> {
    Direct,
    Runs(MaskDraft),
    Sparse(T, MaskDraft),
    /// With the node's validity, which the node writes.
    SparseOnNulls(T, &'a MaskDraft),
}

/// [`Ints`] that are ready to be written.
#[derive(Debug)]
pub(crate) struct IntsDraft<'a, T: Word> {
    pub(crate) spread: SpreadDraft<'a, T>,
    pub(crate) stream: StreamDraft<'a, T>,
    pub(crate) guess: Option<Box<GuessDraft<T>>>,
}

impl<'a, T: Word> IntsDraft<'a, T> {
    pub(crate) fn direct(stream: StreamDraft<'a, T>) -> Self {
        Self::spread(SpreadDraft::Direct, stream)
    }

    pub(crate) fn spread(spread: SpreadDraft<'a, T>, stream: StreamDraft<'a, T>) -> Self {
        Self { spread, stream, guess: None }
    }

    pub(crate) fn size(&self) -> usize {
        let spread = match &self.spread {
            SpreadDraft::Direct => 0,
            SpreadDraft::Runs(mask) => mask.size() + mask.ranks_size(),
            SpreadDraft::Sparse(_, mask) => size_of::<T>() + mask.size() + mask.ranks_size(),
            SpreadDraft::SparseOnNulls(_, validity) => size_of::<T>() + validity.ranks_size(),
        };
        self.guess.as_ref().map_or(0, |guess| guess.size()) + 1 + spread + self.stream.size()
    }

    pub(crate) fn write(&self, out: &mut Builder) {
        self.guess.iter().for_each(|guess| guess.write(out));
        match &self.spread {
            SpreadDraft::Direct if matches!(self.stream, StreamDraft::Bricks(_)) => {}
            SpreadDraft::Direct => out.put(DIRECT),
            SpreadDraft::Runs(mask) => {
                out.put(RUNS);
                mask.write(out);
                mask.write_ranks(out);
            }
            SpreadDraft::Sparse(fill, mask) => {
                out.put(SPARSE);
                out.put(*fill);
                mask.write(out);
                mask.write_ranks(out);
            }
            SpreadDraft::SparseOnNulls(fill, validity) => {
                out.put(SPARSE_ON_NULLS);
                out.put(*fill);
                validity.write_ranks(out);
            }
        }
        self.stream.write(out);
    }
}
