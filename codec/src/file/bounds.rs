//! The least and the greatest value of some rows, as bytes.

use std::cmp::Ordering;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_buffer::i256;
use arrow_schema::DataType;
use bytemuck::{Pod, pod_read_unaligned};

use crate::arrays::flat::{for_each_string, value_bytes};
use crate::column::types::{Number, is_bytes};
use crate::simd::vectorized;
use crate::tile::with_word;

/// The most bytes of a string that a bound keeps.
const MAX_BOUND: usize = 64;

/// Bounds as they are stored.
#[derive(Debug, Clone)]
pub(super) struct Bounds {
    /// The lower and the upper.
    pub(super) ends: [Vec<u8>; 2],
    pub(super) exact: bool,
}

/// The least and the greatest valid value. A string is cut just after it is known to be too long.
#[derive(Debug, Clone)]
pub(super) struct Extremes([Vec<u8>; 2]);

pub(super) fn has_bounds(data_type: &DataType) -> bool {
    match data_type {
        DataType::Interval(_) => false,
        DataType::FixedSizeBinary(size) => (1..=MAX_BOUND as i32).contains(size),
        DataType::Boolean => true,
        _ => is_bytes(data_type) || data_type.primitive_width().is_some(),
    }
}

fn compare(data_type: &DataType, a: &[u8], b: &[u8]) -> Ordering {
    match data_type.primitive_width() {
        Some(32) => i256::from_le_bytes(pod_read_unaligned(a))
            .cmp(&i256::from_le_bytes(pod_read_unaligned(b))),
        Some(size) => with_word!(size, T => {
            let key = |bytes| Number::of(data_type).sort_key::<T>(pod_read_unaligned(bytes));
            key(a).cmp(&key(b))
        }),
        None => a.cmp(b),
    }
}

impl Extremes {
    /// `None` if every row is null. The type must have bounds.
    pub(super) fn new(data_type: &DataType, pieces: &[ArrayRef]) -> Option<Self> {
        let ends = match data_type.primitive_width() {
            Some(32) => of_words(pieces, i256::from_le_bytes, i256::to_le_bytes),
            Some(size) => with_word!(size, T => {
                let number = Number::of(data_type);
                of_words(pieces, |value: T| number.sort_key(value), |key| number.of_sort_key(key))
            }),
            None if data_type == &DataType::Boolean => {
                let any_true = pieces.iter().any(|piece| piece.as_boolean().true_count() > 0);
                let any_false = pieces.iter().any(|piece| piece.as_boolean().false_count() > 0);
                (any_true || any_false).then(|| [vec![(!any_false).into()], vec![any_true.into()]])
            }
            None => of_strings(pieces),
        };
        ends.map(Self)
    }

    /// The extremes of all the parts together, and whether two of the parts have no value in common.
    pub(super) fn join(data_type: &DataType, parts: &[&Self]) -> Option<(Self, bool)> {
        let order = |a: &&Vec<u8>, b: &&Vec<u8>| compare(data_type, a, b);
        let [lows, highs] = [0, 1].map(|end| parts.iter().map(move |part| &part.0[end]));
        let are_apart = order(&highs.clone().min_by(order)?, &lows.clone().max_by(order)?).is_lt();
        Some((Self([lows.min_by(order)?.clone(), highs.max_by(order)?.clone()]), are_apart))
    }

    /// Whether the bounds hold, however they were found.
    pub(super) fn obey(&self, data_type: &DataType, bounds: &Bounds) -> bool {
        let (Self([least, greatest]), [lower, upper]) = (self, &bounds.ends);
        if data_type.primitive_width().is_some_and(|size| [lower.len(), upper.len()] != [size; 2]) {
            return false;
        }
        let is_whole = |end: &[u8]| end.len() <= MAX_BOUND;
        let reached = [least == lower && is_whole(least), greatest == upper && is_whole(greatest)];
        match bounds.exact {
            true => reached == [true; 2],
            false => {
                compare(data_type, lower, least).is_le()
                    && (reached[1] || compare(data_type, greatest, upper).is_lt())
            }
        }
    }

    /// `None` if no short string follows the greatest.
    pub(super) fn bounds(&self, data_type: &DataType) -> Option<Bounds> {
        let (Self([least, greatest]), text) = (self, data_type.is_string());
        let upper = match greatest.len() <= MAX_BOUND {
            true => greatest.clone(),
            false => successor(shorten(greatest, text), text)?,
        };
        let exact = least.len().max(greatest.len()) <= MAX_BOUND;
        Some(Bounds { ends: [shorten(least, text).to_vec(), upper], exact })
    }
}

fn of_strings(pieces: &[ArrayRef]) -> Option<[Vec<u8>; 2]> {
    let mut ends: Option<[&[u8]; 2]> = None;
    for piece in pieces {
        for_each_string(piece, |row| {
            let Some(row) = row else { return };
            let [least, greatest] = ends.get_or_insert([row; 2]);
            if precedes(row, least) {
                *least = row;
            } else if precedes(greatest, row) {
                *greatest = row;
            }
        });
    }
    Some(ends?.map(|end| end[..end.len().min(MAX_BOUND + 1)].to_vec()))
}

/// `a < b`, without a call to `memcmp` where the first bytes settle it.
#[inline]
fn precedes(a: &[u8], b: &[u8]) -> bool {
    match (a, b) {
        ([x, ..], [y, ..]) if x != y => x < y,
        ([_], [_]) => false,
        _ => a < b,
    }
}

/// The bytes of the least and the greatest valid value, in the order of their keys.
fn of_words<T: Pod, K: Ord + Copy>(
    pieces: &[ArrayRef],
    key: impl Fn(T) -> K,
    value: impl Fn(K) -> T,
) -> Option<[Vec<u8>; 2]> {
    let mut ends: Option<[K; 2]> = None;
    for piece in pieces {
        let bytes = value_bytes(piece);
        let values: &[T] = bytemuck::cast_slice(&bytes);
        let mut visit = |values: &[T]| {
            let Some(&first) = values.first() else { return };
            let so_far = ends.unwrap_or([key(first); 2]);
            ends = Some(vectorized(
                #[inline(always)]
                || {
                    values
                        .iter()
                        .map(|&value| key(value))
                        .fold(so_far, |[low, high], key| [low.min(key), high.max(key)])
                },
            ));
        };
        match piece.nulls() {
            Some(nulls) => nulls.valid_slices().for_each(|(start, end)| visit(&values[start..end])),
            None => visit(values),
        }
    }
    ends.map(|ends| ends.map(|key| bytemuck::bytes_of(&value(key)).to_vec()))
}

/// The longest prefix that a bound may be. Text is cut between characters.
fn shorten(bytes: &[u8], text: bool) -> &[u8] {
    let prefix = &bytes[..bytes.len().min(MAX_BOUND)];
    match str::from_utf8(prefix) {
        Err(error) if text => &prefix[..error.valid_up_to()],
        _ => prefix,
    }
}

/// A short string that follows every string with this prefix, if there is one.
fn successor(prefix: &[u8], text: bool) -> Option<Vec<u8>> {
    if text {
        let prefix = str::from_utf8(prefix).ok()?;
        let bump = |(at, last): (usize, char)| {
            Some(format!("{}{}", &prefix[..at], (last..=char::MAX).nth(1)?))
        };
        prefix.char_indices().rev().find_map(bump).map(String::into_bytes)
    } else {
        let at = prefix.iter().rposition(|&byte| byte < u8::MAX)?;
        Some([&prefix[..at], &[prefix[at] + 1]].concat())
    }
}
