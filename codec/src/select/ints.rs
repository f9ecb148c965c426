//! Chooses how integers spread over their rows: one each, in runs, or sparse.

use std::borrow::Cow;

use arrow_buffer::BooleanBuffer;

use super::blocks::{self, Unit};
use super::guess::Guessed;
use super::stream::{self, Content};
use super::{Contest, Wish, mask};
use crate::Encoding;
use crate::column::dictionary::mode;
use crate::column::ints::{IntsDraft, SpreadDraft};
use crate::column::lengths::LengthsDraft;
use crate::column::mask::MaskDraft;
use crate::simd::vectorized;
use crate::tile::{Options, Sign, StreamDraft, Word};

/// Fewer integers are not searched for repeats.
const MIN_REPEATED: usize = 256;

/// A GPU holds repeats as it would hold all their rows, so they must save a good deal.
const REPEATS_HANDICAP: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Direct,
    Runs,
    Sparse,
    SparseOnNulls,
}

/// What the previous chunk chose for the same integers.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Habit {
    kind: Option<Kind>,
    options: Option<Options>,
    /// For all values, and for those that a spread leaves.
    blocks: [blocks::Habit; 2],
}

/// Integers to encode. Those under nulls may be replaced, all by the same one of them.
#[derive(Clone, Copy)]
pub(crate) struct Setting<'a> {
    pub(crate) sign: Sign,
    /// `None` if there are no nulls.
    pub(crate) validity: Option<&'a MaskDraft>,
    /// Its encoding is heeded if it is one for integers.
    pub(crate) wish: Wish,
}

impl<'a> Setting<'a> {
    pub(crate) fn unsigned(validity: Option<&'a MaskDraft>, wish: Wish) -> Self {
        Self { sign: Sign::Unsigned, validity, wish }
    }
}

pub(crate) fn lengths<'a>(
    lengths: Vec<u32>,
    validity: Option<&'a MaskDraft>,
    wish: Wish,
    habit: &mut Habit,
) -> LengthsDraft<'a> {
    let setting = Setting::unsigned(validity, wish.forcing(None));
    LengthsDraft::new(lengths, |lengths| choose(lengths.into(), setting, habit))
}

pub(crate) fn choose<'a, T: Word>(
    values: Cow<'a, [T]>,
    setting: Setting<'a>,
    habit: &mut Habit,
) -> IntsDraft<'a, T> {
    let forced = setting.wish.forced;
    let unit = Unit::Number(setting.sign);
    if let Some(options) = forced.and_then(Encoding::options) {
        return IntsDraft::direct(StreamDraft::packed(values, setting.sign, options));
    }
    if forced == Some(Encoding::Tiers) {
        return IntsDraft::direct(stream::in_tiers(values, setting.sign));
    }
    if let Some(blocks) = blocks::forced(&values, unit, forced) {
        return IntsDraft::direct(blocks);
    }
    let guessed = Guessed { values: &values, sign: setting.sign, valid: None, wish: setting.wish };
    if forced == Some(Encoding::Repeats) && !values.is_empty() {
        return guessed.repeats().unwrap_or_else(|| guessed.repeating(1, 0));
    }
    let may_repeat = setting.wish.features && forced.is_none() && values.len() >= MIN_REPEATED;
    let repeats = may_repeat.then(|| guessed.repeats()).flatten();
    let draft = without_guess(values, setting, habit);
    repeats.filter(|repeats| repeats.size() * REPEATS_HANDICAP < draft.size()).unwrap_or(draft)
}

fn without_guess<'a, T: Word>(
    values: Cow<'a, [T]>,
    setting: Setting<'a>,
    habit: &mut Habit,
) -> IntsDraft<'a, T> {
    let forced = setting.wish.forced;
    let unit = Unit::Number(setting.sign);
    if !setting.wish.is_small() || forced == Some(Encoding::Plain) {
        return in_tiles(values, setting, habit);
    }
    let mut draft = in_tiles(values.clone(), setting, habit);
    let [for_all, for_spread] = &mut habit.blocks;
    if !matches!(draft.spread, SpreadDraft::Direct) {
        blocks::shrink(&mut draft.stream, setting.sign, for_spread);
    }
    match forced {
        Some(Encoding::Runs | Encoding::Sparse) => draft,
        _ => blocks::smaller(&values, unit, draft.size(), for_all).map_or(draft, IntsDraft::direct),
    }
}

pub(super) fn in_tiles<'a, T: Word>(
    values: Cow<'a, [T]>,
    setting: Setting<'a>,
    habit: &mut Habit,
) -> IntsDraft<'a, T> {
    let spreads = Spreads { values: &values, setting, previous: habit.options };
    let (kind, draft) = match (setting.wish.forced, setting.validity) {
        (Some(Encoding::Plain), _) => return IntsDraft::direct(StreamDraft::Plain(values)),
        (Some(Encoding::Runs), _) => return spreads.runs(run_starts(&values)),
        (Some(Encoding::Sparse), Some(validity)) => return spreads.on_nulls(validity),
        (Some(Encoding::Sparse), None) => {
            let (fill, _) = commonest(&values);
            return spreads.sparse(fill, differing(&values, fill));
        }
        _ => match StreamDraft::constant(&values) {
            Some(constant) => return IntsDraft::direct(constant),
            None => {
                let rivals = spreads.promising();
                let direct = IntsDraft::direct(stream::choose(
                    values,
                    Content::Values(setting.sign),
                    setting.wish,
                    habit.options,
                ));
                let mut contest = Contest::new(habit.kind, Kind::Direct, weighed(&direct), direct);
                for (kind, handicap, draft) in rivals {
                    // Placing a value takes time, for which two bits stand. Nulls must be placed anyway.
                    let placing = match &draft.spread {
                        SpreadDraft::Runs(mask) | SpreadDraft::Sparse(_, mask) => mask.count / 4,
                        _ => 0,
                    };
                    contest.offer(kind, weighed(&draft) + placing, handicap, draft);
                }
                (contest.kind, contest.draft)
            }
        },
    };
    (habit.kind, habit.options) = (Some(kind), draft.stream.options());
    draft
}

/// Its size, and more for the time that tiers take.
fn weighed<T: Word>(draft: &IntsDraft<T>) -> usize {
    match draft.stream {
        StreamDraft::Tiers(..) => (draft.size() as f64 * stream::TIERS_HANDICAP) as usize,
        _ => draft.size(),
    }
}

struct Spreads<'v, 'a, T> {
    values: &'v [T],
    setting: Setting<'a>,
    previous: Option<Options>,
}

impl<'a, T: Word> Spreads<'_, 'a, T> {
    /// The spreads that leave out enough rows to have a chance, with their handicaps.
    fn promising(&self) -> Vec<(Kind, f64, IntsDraft<'a, T>)> {
        let len = self.values.len();
        let mut drafts = Vec::new();
        if let Some(validity) =
            self.setting.validity.filter(|validity| validity.count <= len - len / 16)
        {
            drafts.push((Kind::SparseOnNulls, 1.06, self.on_nulls(validity)));
        }
        let (fill, share) = commonest(self.values);
        // The least integer marks gaps, and even a few of those spoil the differences around them.
        let marks_gaps = T::BITS >= 32
            && self.setting.sign == Sign::Signed
            && sample(self.values).any(|value| value == T::TOP_BIT);
        let fills = [(share >= 0.25).then_some(fill), marks_gaps.then_some(T::TOP_BIT)];
        for fill in fills.into_iter().flatten() {
            drafts.push((Kind::Sparse, 1.08, self.sparse(fill, differing(self.values, fill))));
        }
        let starts = run_starts(self.values);
        if starts.count_set_bits() <= len - len / 4 {
            drafts.push((Kind::Runs, 1.1, self.runs(starts)));
        }
        drafts
    }

    fn stream(&self, rows: &BooleanBuffer) -> StreamDraft<'a, T> {
        let mut kept = Vec::with_capacity(rows.count_set_bits());
        rows.set_indices().for_each(|row| kept.push(self.values[row]));
        stream::choose(
            kept.into(),
            Content::Values(self.setting.sign),
            self.setting.wish,
            self.previous,
        )
    }

    fn runs(&self, starts: BooleanBuffer) -> IntsDraft<'a, T> {
        let stream = self.stream(&starts);
        IntsDraft::spread(SpreadDraft::Runs(mask::choose(starts)), stream)
    }

    fn sparse(&self, fill: T, rows: BooleanBuffer) -> IntsDraft<'a, T> {
        let stream = self.stream(&rows);
        IntsDraft::spread(SpreadDraft::Sparse(fill, mask::choose(rows)), stream)
    }

    fn on_nulls(&self, validity: &'a MaskDraft) -> IntsDraft<'a, T> {
        let fill =
            validity.bits.iter().position(|valid| !valid).map_or(T::ZERO, |row| self.values[row]);
        IntsDraft::spread(SpreadDraft::SparseOnNulls(fill, validity), self.stream(&validity.bits))
    }
}

fn sample<T: Word>(values: &[T]) -> impl Iterator<Item = T> {
    // The step is odd, so that it does not fall in with data that repeats by a power of two.
    values.iter().step_by((values.len() / 128) | 1).copied()
}

/// The commonest value in a sample, and its share of it.
fn commonest<T: Word>(values: &[T]) -> (T, f64) {
    let sample = &mut Vec::from_iter(sample(values));
    mode(sample)
        .map_or((T::ZERO, 0.0), |(value, count)| (value, count as f64 / sample.len() as f64))
}

fn differing<T: Word>(values: &[T], fill: T) -> BooleanBuffer {
    vectorized(
        #[inline(always)]
        || BooleanBuffer::collect_bool(values.len(), |row| values[row] != fill),
    )
}

fn run_starts<T: Word>(values: &[T]) -> BooleanBuffer {
    let mut words = vec![0u64; values.len().div_ceil(64)];
    vectorized(
        #[inline(always)]
        || {
            let mut previous = None;
            for (word, block) in words.iter_mut().zip(values.chunks(64)) {
                *word = u64::from(previous != block.first());
                for (bit, (value, before)) in (1..).zip(block[1..].iter().zip(block)) {
                    *word |= u64::from(value != before) << bit;
                }
                previous = block.last();
            }
        },
    );
    BooleanBuffer::new(words.into(), 0, values.len())
}
