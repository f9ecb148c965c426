//! Integers as a guess for each row, and what must be added to it.
//!
//! A guess comes from another column, or from earlier rows. Where it is good, the corrections are
//! small or zero. Columns as differences and functions of one another follow C3 (Glas et al., 2023)
//! and Corra (Liu et al., 2024).

use std::collections::BTreeSet;
use std::sync::OnceLock;

use arrow_buffer::Buffer;

use super::dictionary::look_up;
use super::ints::grow;
use super::table::get_or_try_init;
use crate::error::ensure;
use crate::feature::Feature;
use crate::rows::{Rows, TileRows};
use crate::segment::{Builder, Header, Segment};
use crate::simd::vectorized;
use crate::tile::{Scratch, Stream, StreamDraft, Word, with_word};
use crate::{Chunk, Error, Result};

/// These stand where a spread would.
pub(super) const DIFFERENCE: u8 = 4;
pub(super) const FUNCTION: u8 = 5;
pub(super) const REPEAT: u8 = 6;

/// The bytes of the widest integers that can be guessed, or that a guess can come from.
pub(crate) const MAX_GUESSED: usize = 8;

/// An integer is `least`, plus the low `width` bits of `guess + correction - least`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Guess {
    /// Where the guesses come from.
    pub rule: Rule,
    /// The least integer. With the width, it lets a GPU pack the results as it finds them.
    pub least: u128,
    /// The bits of any integer's distance from the least.
    pub width: usize,
    entries: OnceLock<Buffer>,
}

/// What a [`Guess`] is for a row. A *base* is the chunk of another column, as unsigned integers.
#[derive(Debug)]
pub enum Rule {
    /// The base's integer.
    Difference {
        /// Its integers have the same size.
        base: Chunk,
    },
    /// The entry that the base's integer stands for.
    Function {
        /// Its integers may have any size.
        base: Chunk,
        /// The base's integer for the first entry.
        first: u64,
        /// A flat stream.
        entries: Stream,
    },
    /// The entry `row / period * hop + row % period`: a cycle, or windows that slide.
    Repeat {
        /// The rows of a window.
        period: usize,
        /// How far each window lies beyond the one before it. It is less than the period.
        hop: usize,
        /// A flat stream.
        entries: Stream,
    },
}

impl Rule {
    /// The other column's chunk, if there is one.
    pub fn base(&self) -> Option<&Chunk> {
        match self {
            Self::Difference { base } | Self::Function { base, .. } => Some(base),
            Self::Repeat { .. } => None,
        }
    }

    /// The name of its encoding.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Difference { .. } => "difference",
            Self::Function { .. } => "function",
            Self::Repeat { .. } => "repeats",
        }
    }
}

/// The entries that `len` rows reach.
pub(crate) fn repeated_entries(len: usize, period: usize, hop: usize) -> usize {
    len.saturating_sub(1) / period * hop + period
}

impl Guess {
    /// Parses the guess of `len` integers of `size` bytes. It takes the `base` if it needs one.
    pub(super) fn parse(
        header: &mut Header,
        rule: u8,
        (len, size): (usize, usize),
        base: &mut Option<Chunk>,
    ) -> Result<Self> {
        let least = header.word(size)?;
        let width = usize::from(header.get::<u8>()?);
        ensure!(size <= MAX_GUESSED && width <= 8 * size, "a guess is too wide");
        let mut base = || {
            let base = base.take().filter(|base| base.len() == len);
            base.ok_or_else(|| Error::corrupt("a chunk refers to no column that the footer names"))
        };
        let entries = |header: &mut Header, count| {
            let entries = Stream::parse(header, count, size)?;
            ensure!(entries.is_flat(), "a guess's entries cannot use delta, blocks or tiers");
            Ok(entries)
        };
        let rule = match rule {
            DIFFERENCE => {
                let base = base()?;
                ensure!(base.base_ints().stream.size == size, "a difference is of two sizes");
                Rule::Difference { base }
            }
            FUNCTION => {
                let first = header.get()?;
                let count = header.count()?;
                ensure!(count <= len, "a function has more entries than rows");
                Rule::Function { base: base()?, first, entries: entries(header, count)? }
            }
            _ => {
                let period = header.count()?;
                let hop = header.count()?;
                ensure!(hop < period && period <= len, "rows cannot repeat with this period");
                let entries = entries(header, repeated_entries(len, period, hop))?;
                Rule::Repeat { period, hop, entries }
            }
        };
        Ok(Self { rule, least, width, entries: OnceLock::new() })
    }

    pub(super) fn list_encodings(&self, names: &mut BTreeSet<String>) {
        names.insert(self.rule.name().into());
    }

    /// Turns the corrections of `rows`, in `out`, into their integers.
    #[inline(never)]
    pub(super) fn apply<T: Word>(
        &self,
        segment: &Segment,
        rows: TileRows,
        out: &mut [T],
    ) -> Result<()> {
        let guesses = &mut Scratch::<T>::new().0[..rows.len()];
        match &self.rule {
            Rule::Difference { base } => {
                base.base_ints().read_tile(base.segment(), rows, guesses)?
            }
            Rule::Function { base, first, entries } => {
                let codes = &mut Scratch::<u32>::new().0[..rows.len()];
                read_codes(base, *first, rows, codes)?;
                let found = look_up(self.entries(segment, entries)?, codes)?;
                guesses.iter_mut().zip(found).for_each(|(guess, entry)| *guess = entry);
            }
            Rule::Repeat { period, hop, entries } => {
                repeat(self.entries(segment, entries)?, *period, *hop, rows.rows, guesses);
            }
        }
        let least = T::truncate(self.least);
        let kept = T::truncate((1 << self.width) - 1);
        vectorized(
            #[inline(always)]
            || {
                for (value, guess) in out.iter_mut().zip(guesses) {
                    *value =
                        least.wrapping_add(value.wrapping_add(*guess).wrapping_sub(least) & kept);
                }
            },
        );
        Ok(())
    }

    /// They are decoded once, when first needed.
    fn entries<T: Word>(&self, segment: &Segment, stream: &Stream) -> Result<&[T]> {
        let decode = || {
            let mut entries = Vec::<T>::new();
            entries.try_reserve_exact(stream.len)?;
            stream.read(segment, (0..stream.len).into(), grow(&mut entries, stream.len))?;
            Ok(Buffer::from_vec(entries))
        };
        get_or_try_init(&self.entries, decode).map(Buffer::typed_data)
    }
}

/// The base's integers, less `first`.
fn read_codes(base: &Chunk, first: u64, rows: TileRows, codes: &mut [u32]) -> Result<()> {
    let ints = base.base_ints();
    with_word!(ints.stream.size, K => {
        let keys = &mut Scratch::<K>::new().0[..rows.len()];
        ints.read_tile(base.segment(), rows, keys)?;
        let first = K::truncate(first.into());
        vectorized(#[inline(always)] || {
            for (code, key) in codes.iter_mut().zip(keys) {
                *code = (key.wrapping_sub(first).widen() as u64).min(u32::MAX.into()) as u32;
            }
        });
    });
    Ok(())
}

pub(crate) fn repeat<T: Word>(
    entries: &[T],
    period: usize,
    hop: usize,
    rows: Rows,
    mut out: &mut [T],
) {
    let Rows::Span { start, .. } = rows else {
        let entry = |row: usize| entries[row / period * hop + row % period];
        return out.iter_mut().zip(rows.iter()).for_each(|(out, row)| *out = entry(row));
    };
    let mut window = start / period * hop;
    let mut skipped = start % period;
    while !out.is_empty() {
        let piece;
        (piece, out) = out.split_at_mut(out.len().min(period - skipped));
        piece.copy_from_slice(&entries[window + skipped..][..piece.len()]);
        window += hop;
        skipped = 0;
    }
}

/// A [`Rule`] that is ready to be written.
#[derive(Debug)]
pub(crate) enum RuleDraft<T: Word> {
    Difference,
    Function { first: u64, count: usize, entries: StreamDraft<'static, T> },
    Repeat { period: usize, hop: usize, entries: StreamDraft<'static, T> },
}

/// A [`Guess`] that is ready to be written.
#[derive(Debug)]
pub(crate) struct GuessDraft<T: Word> {
    pub(crate) rule: RuleDraft<T>,
    pub(crate) least: T,
    pub(crate) width: u8,
}

impl<T: Word> GuessDraft<T> {
    pub(super) fn size(&self) -> usize {
        let rule = match &self.rule {
            RuleDraft::Difference => 0,
            RuleDraft::Function { entries, .. } => 12 + entries.size(),
            RuleDraft::Repeat { entries, .. } => 8 + entries.size(),
        };
        2 + size_of::<T>() + rule
    }

    pub(super) fn write(&self, out: &mut Builder) {
        let (rule, feature) = match self.rule {
            RuleDraft::Difference => (DIFFERENCE, Feature::References),
            RuleDraft::Function { .. } => (FUNCTION, Feature::References),
            RuleDraft::Repeat { .. } => (REPEAT, Feature::Repeats),
        };
        out.uses(feature);
        out.put(rule);
        out.put(self.least);
        out.put(self.width);
        match &self.rule {
            RuleDraft::Difference => {}
            RuleDraft::Function { first, count, entries } => {
                out.put(*first);
                out.put_count(*count);
                entries.write(out);
            }
            RuleDraft::Repeat { period, hop, entries } => {
                out.put_count(*period);
                out.put_count(*hop);
                entries.write(out);
            }
        }
    }
}
