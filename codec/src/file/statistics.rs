//! Each chunk's null count and bounds.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    ArrayRef, BinaryArray, BinaryViewArray, BooleanArray, LargeBinaryArray, UInt64Array,
    make_array, new_null_array,
};
use arrow_buffer::{Buffer, MutableBuffer, NullBuffer, i256};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use bytemuck::Pod;

use crate::arrays::flat::{for_each_string, value_bytes};
use crate::column::types::{Number, is_bytes};
use crate::error::ensure;
use crate::segment::{Cursor, Put};
use crate::simd::vectorized;
use crate::tile::with_word;
use crate::{Error, Result};

/// The most bytes of a string that a bound keeps.
const MAX_BOUND: usize = 64;

/// What the footer knows about a column. Each array has an entry for each row group.
///
/// Bounds cover the rows that are not null. Floats are in IEEE 754 total order, so NaNs count, and
/// `-0.0` is below `0.0`. Intervals, dictionaries and nested types have no bounds.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ColumnStatistics {
    /// The rows that are logically null.
    pub null_counts: UInt64Array,
    /// Lower bounds, in the column's type; null where there is none. For a type that never has
    /// bounds, this is a `NullArray`.
    pub mins: ArrayRef,
    /// Upper bounds, likewise.
    pub maxes: ArrayRef,
    /// Whether both bounds are values of the row group. Those of long strings are not.
    pub exact: BooleanArray,
}

/// The statistics of one chunk.
#[derive(Debug, PartialEq)]
pub(super) struct Summary {
    pub(super) nulls: usize,
    pub(super) bounds: Option<Bounds>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Bounds {
    /// The lower and the upper.
    ends: [Vec<u8>; 2],
    exact: bool,
}

fn has_bounds(data_type: &DataType) -> bool {
    match data_type {
        DataType::Interval(_) => false,
        DataType::FixedSizeBinary(size) => (1..=MAX_BOUND as i32).contains(size),
        _ => {
            data_type == &DataType::Boolean
                || is_bytes(data_type)
                || data_type.primitive_width().is_some()
        }
    }
}

impl Summary {
    pub(super) fn new(data_type: &DataType, pieces: &[ArrayRef], with_bounds: bool) -> Self {
        Self {
            nulls: pieces.iter().map(|piece| piece.logical_null_count()).sum(),
            bounds: (with_bounds && has_bounds(data_type))
                .then(|| Bounds::new(data_type, pieces))
                .flatten(),
        }
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.put_count(self.nulls);
        out.put(self.bounds.as_ref().map_or(0u8, |bounds| if bounds.exact { 1 } else { 2 }));
        for end in self.bounds.iter().flat_map(|bounds| &bounds.ends) {
            out.put(end.len() as u8);
            out.extend(end);
        }
    }

    pub(super) fn parse(cursor: &mut Cursor, rows: usize) -> Result<Self> {
        let (nulls, kind) = (cursor.count()?, cursor.get::<u8>()?);
        ensure!(nulls <= rows && kind <= 2, "the statistics are impossible");
        let mut end =
            || cursor.get::<u8>().and_then(|len| cursor.bytes(len.into())).map(<[u8]>::to_vec);
        let bounds = if kind == 0 {
            None
        } else {
            Some(Bounds { ends: [end()?, end()?], exact: kind == 1 })
        };
        Ok(Self { nulls, bounds })
    }
}

impl Bounds {
    fn new(data_type: &DataType, pieces: &[ArrayRef]) -> Option<Self> {
        let ends = match data_type.primitive_width() {
            Some(32) => extremes(pieces, i256::from_le_bytes, i256::to_le_bytes),
            Some(size) => with_word!(size, T => {
                let number = Number::of(data_type);
                extremes(pieces, |value: T| number.sort_key(value), |key| number.of_sort_key(key))
            }),
            None if data_type == &DataType::Boolean => {
                let any_true = pieces.iter().any(|piece| piece.as_boolean().true_count() > 0);
                let any_false = pieces.iter().any(|piece| piece.as_boolean().false_count() > 0);
                (any_true || any_false).then(|| [vec![(!any_false).into()], vec![any_true.into()]])
            }
            None => return Self::of_strings(pieces, data_type.is_string()),
        };
        Some(Self { ends: ends?, exact: true })
    }

    fn of_strings(pieces: &[ArrayRef], text: bool) -> Option<Self> {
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
        let [least, greatest] = ends?;
        let exact = least.len().max(greatest.len()) <= MAX_BOUND;
        let upper = if greatest.len() <= MAX_BOUND {
            greatest.to_vec()
        } else {
            successor(shorten(greatest, text), text)?
        };
        Some(Self { ends: [shorten(least, text).to_vec(), upper], exact })
    }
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
fn extremes<T: Pod, K: Ord + Copy>(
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

impl ColumnStatistics {
    pub(super) fn new(data_type: &DataType, summaries: &[Summary]) -> Result<Self> {
        let bounds = || summaries.iter().map(|summary| summary.bounds.as_ref());
        let end = |end: usize| {
            bounds_array(data_type, bounds().map(|bounds| Some(&bounds?.ends[end][..])).collect())
        };
        Ok(Self {
            null_counts: summaries
                .iter()
                .map(|summary| summary.nulls as u64)
                .collect::<Vec<_>>()
                .into(),
            mins: end(0)?,
            maxes: end(1)?,
            exact: bounds()
                .map(|bounds| bounds.is_some_and(|bounds| bounds.exact))
                .collect::<Vec<_>>()
                .into(),
        })
    }
}

fn bounds_array(data_type: &DataType, bounds: Vec<Option<&[u8]>>) -> Result<ArrayRef> {
    use DataType::*;
    let size = match data_type {
        FixedSizeBinary(size) => Some(*size as usize),
        other => other.primitive_width(),
    };
    let array = match (data_type, size) {
        _ if !has_bounds(data_type) => return Ok(new_null_array(&Null, bounds.len())),
        (Boolean, _) => {
            return Ok(Arc::new(
                bounds
                    .iter()
                    .map(|bound| bound.map(|bound| bound != [0]))
                    .collect::<BooleanArray>(),
            ));
        }
        (_, Some(size)) => {
            let mut bytes = MutableBuffer::from_len_zeroed(size * bounds.len());
            for (slot, bound) in bytes.chunks_mut(size).zip(&bounds) {
                let Some(bound) = bound else { continue };
                ensure!(bound.len() == size, "a bound is not of its column's type");
                slot.copy_from_slice(bound);
            }
            let nulls: NullBuffer = bounds.iter().map(Option::is_some).collect();
            ArrayData::builder(Null)
                .len(bounds.len())
                .add_buffer(Buffer::from(bytes))
                .nulls(Some(nulls))
        }
        (Utf8 | Binary, _) => ArrayData::from(BinaryArray::from(bounds)).into_builder(),
        (LargeUtf8 | LargeBinary, _) => {
            ArrayData::from(LargeBinaryArray::from(bounds)).into_builder()
        }
        _ => ArrayData::from(BinaryViewArray::from(bounds)).into_builder(),
    };
    array.data_type(data_type.clone()).build().map(make_array).map_err(Error::corrupt)
}
