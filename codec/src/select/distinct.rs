//! Decides whether a dictionary is worth counting, and whether an earlier one will do.

use std::hash::Hash;

use crate::column::dictionary::Distinct;

/// About what a table costs besides its values: a header, padding, and its place in the footer.
pub(super) const TABLE_OVERHEAD: usize = 200;

const SAMPLE: usize = 4096;

/// The distinct values of `rows`, unless there are more than `limit`, or a sample says so.
pub(super) fn find<V: Copy + Eq + Hash>(rows: &[V], limit: usize) -> Option<Distinct<V>> {
    if rows.len() < 2 * SAMPLE {
        return Distinct::find(rows, 0, limit);
    }
    // The rows are drawn as if at random, so that they fall in with no period of the data.
    let row = |index: u32| ((u64::from(scramble(index)) * rows.len() as u64) >> 32) as usize;
    let sample: Vec<V> = (0..SAMPLE as u32).map(|index| rows[row(index)]).collect();
    let counts = Distinct::find(&sample, SAMPLE, limit)?.counts();
    let seen = |times| counts.iter().filter(|&&count| count == times).count();
    // Chao's lower bound: values seen once, against those seen twice, tell how many were missed.
    let estimate = counts.len() + seen(1).pow(2) / (2 * seen(2) + 2);
    if estimate > limit.saturating_add(limit / 8) {
        return None;
    }
    Distinct::find(rows, estimate, limit)
}

/// A fixed mix of the bits. A library's hash could change, and with it the bytes that are written.
fn scramble(index: u32) -> u32 {
    (0..3).fold(index, |bits, _| (bits ^ bits >> 15).wrapping_mul(0x9e37_79b9))
}

/// The rows that differ from the one before them.
pub(super) fn changes<V: Eq>(rows: &[V]) -> usize {
    rows.iter().skip(1).zip(rows).filter(|(row, before)| row != before).count()
}

/// Whether a dictionary of `entries` has codes as short as one of just the `needed` ones would.
pub(super) fn serves(entries: usize, needed: usize) -> bool {
    entries.next_power_of_two() <= needed.next_power_of_two()
}
