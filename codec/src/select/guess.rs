//! Drafts integers as guesses and their corrections, and finds rows that repeat.

use arrow_buffer::BooleanBuffer;

use super::ints::{self, Habit, Setting};
use super::{Wish, stream};
use crate::column::guess::{GuessDraft, MAX_GUESSED, RuleDraft, repeat, repeated_entries};
use crate::column::ints::IntsDraft;
use crate::simd::vectorized;
use crate::tile::{Sign, Word};

/// Integers that are to be guessed.
#[derive(Clone, Copy)]
pub(crate) struct Guessed<'a, T> {
    pub(crate) values: &'a [T],
    pub(crate) sign: Sign,
    /// The others may become any integer from the least to the greatest.
    pub(crate) valid: Option<&'a BooleanBuffer>,
    pub(crate) wish: Wish,
}

/// The least and the greatest, as keys.
pub(crate) fn extremes<T: Word>(values: &[T], sign: Sign) -> (T, T) {
    let keys = values.iter().map(|&value| value ^ sign.flip());
    vectorized(
        #[inline(always)]
        || {
            keys.fold((T::MAX, T::ZERO), |(least, greatest), key| {
                (least.min(key), greatest.max(key))
            })
        },
    )
}

impl<T: Word> Guessed<'_, T> {
    /// As differences from the integers of another column.
    pub(crate) fn difference(self, base: Vec<T>) -> IntsDraft<'static, T> {
        self.correct(base, RuleDraft::Difference)
    }

    /// As a function of another column, whose integers are `first` plus `codes` below `count`.
    pub(crate) fn function(self, codes: &[u32], first: u64, count: usize) -> IntsDraft<'static, T> {
        // Boyer and Moore's vote finds the value that most rows of a code have, if there is one.
        let mut leaders = vec![(self.values[0], 0u32); count];
        let mut vote = |row: usize| {
            let (leader, lead) = &mut leaders[codes[row] as usize];
            *leader = if *lead == 0 { self.values[row] } else { *leader };
            *lead = if *leader == self.values[row] { *lead + 1 } else { *lead - 1 };
        };
        match self.valid {
            Some(valid) => valid.set_indices().for_each(vote),
            None => (0..codes.len()).for_each(&mut vote),
        }
        let entries = Vec::from_iter(leaders.iter().map(|&(leader, _)| leader));
        let guesses = codes.iter().map(|&code| entries[code as usize]).collect();
        let entries = stream::flat(entries.into(), self.sign);
        self.correct(guesses, RuleDraft::Function { first, count, entries })
    }

    /// As a cycle, or as windows that slide, if they look like either.
    pub(crate) fn repeats(self) -> Option<IntsDraft<'static, T>> {
        if size_of::<T>() > MAX_GUESSED {
            return None;
        }
        let window = self.wish.list_len;
        let slides = find_hop(self.values, window).map(|hop| (window, hop));
        let (period, hop) = slides.or_else(|| Some((find_period(self.values)?, 0)))?;
        Some(self.repeating(period, hop))
    }

    /// `hop` must be less than `period`, and that no more than the number of values.
    pub(crate) fn repeating(self, period: usize, hop: usize) -> IntsDraft<'static, T> {
        let len = self.values.len();
        let mut entries = self.values[..period].to_vec();
        if hop > 0 {
            for window in self.values.chunks(period).skip(1) {
                entries.extend(window.iter().skip(period - hop));
            }
        }
        entries.resize(repeated_entries(len, period, hop), self.values[0]);
        let mut guesses = vec![T::ZERO; len];
        repeat(&entries, period, hop, (0..len).into(), &mut guesses);
        let entries = stream::flat(entries.into(), self.sign);
        self.correct(guesses, RuleDraft::Repeat { period, hop, entries })
    }

    fn correct(self, guesses: Vec<T>, rule: RuleDraft<T>) -> IntsDraft<'static, T> {
        let flip = self.sign.flip();
        let (least, greatest) = extremes(self.values, self.sign);
        let mut corrections = guesses;
        for (guess, value) in corrections.iter_mut().zip(self.values) {
            *guess = value.wrapping_sub(*guess);
        }
        // A null takes the correction before it, which widens no range and breaks no run.
        for row in self.valid.iter().flat_map(|&valid| Vec::from_iter((!valid).set_indices())) {
            let before = corrections[row.saturating_sub(1)];
            let value = self.values[row].wrapping_sub(corrections[row]).wrapping_add(before);
            if (least..=greatest).contains(&(value ^ flip)) {
                corrections[row] = before;
            }
        }
        let setting = Setting { sign: Sign::Signed, validity: None, wish: self.wish.forcing(None) };
        let width = greatest.wrapping_sub(least).bit_len() as u8;
        let guess = Some(Box::new(GuessDraft { rule, least: least ^ flip, width }));
        IntsDraft { guess, ..ints::in_tiles(corrections.into(), setting, &mut Habit::default()) }
    }
}

/// How many rows are compared before a repeat is believed.
const CHECKS: usize = 32;

/// Whether nearly all of some rows below `end`, evenly spread, pass.
fn mostly(end: usize, passes: impl Fn(usize) -> bool) -> bool {
    let failures = (0..CHECKS).filter(|check| !passes(check * end / CHECKS));
    failures.take(3).count() < 3
}

/// How far each list of `len` items has slid from the one before it.
fn find_hop<T: Word>(values: &[T], len: usize) -> Option<usize> {
    /// Beyond this, trying each takes longer than encoding.
    const MAX_HOP: usize = 256;
    let pairs = values.len().checked_div(len)?.checked_sub(1).filter(|&pairs| pairs > 0)?;
    (1..=MAX_HOP.min(len / 2)).find(|&hop| {
        mostly(pairs, |list| {
            values[list * len + hop..][..len - hop] == values[(list + 1) * len..][..len - hop]
        })
    })
}

/// The fewest rows after which the values come again, at least three times.
fn find_period<T: Word>(values: &[T]) -> Option<usize> {
    const BLOCK: usize = 64;
    let third = values.len() / 3;
    // Where the value changes, a match is unlikely to be chance.
    let changes = (1..third).filter(|&row| values[row] != values[row - 1]);
    let marks = Vec::from_iter(changes.take(CHECKS));
    let filters = [marks.first()? - 1, marks[0], marks[marks.len() / 2], marks[marks.len() - 1]];
    let comes_again = |period: usize| {
        let is_same = |row: usize| values[row] == values[row + period];
        marks.iter().all(|&row| is_same(row) && is_same(row - 1))
            && mostly(values.len() - period - 1, |row| is_same(row) && is_same(row + 1))
    };
    vectorized(
        #[inline(always)]
        || {
            for first in
                (2..=third).step_by(BLOCK).filter(|first| third + first + BLOCK <= values.len())
            {
                let mut matches = u64::MAX;
                for row in filters {
                    let later = values[row + first..][..BLOCK].iter().enumerate();
                    matches &= later
                        .fold(0, |bits, (at, &later)| bits | u64::from(later == values[row]) << at);
                    if matches == 0 {
                        break;
                    }
                }
                while matches != 0 {
                    let period = first + matches.trailing_zeros() as usize;
                    if comes_again(period) {
                        return Some(period);
                    }
                    matches &= matches - 1;
                }
            }
            None
        },
    )
}
