//! The null counts and bounds of chunks, and of their zones.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BinaryViewArray, BooleanArray, LargeBinaryArray, UInt64Array,
    make_array, new_null_array,
};
use arrow_buffer::{Buffer, MutableBuffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use super::bounds::{Bounds, Extremes, has_bounds};
use crate::error::ensure;
use crate::segment::{Cursor, Put};
use crate::{Error, Result};

/// The rows of a zone: the smallest part of a row group that can have statistics of its own.
pub const ZONE_ROWS: usize = 8192;

/// What the footer knows about a column. Each array has an entry for each row group, or zone.
///
/// Bounds cover the rows that are not null. Floats are in IEEE 754 total order, so NaNs count, and
/// `-0.0` is below `0.0`. Intervals, dictionaries and nested types have no bounds.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ColumnStatistics {
    /// The rows that are logically null. For a zone, the count may be unknown, and so null.
    pub null_counts: UInt64Array,
    /// Lower bounds, in the column's type; null where there is none. For a type that never has
    /// bounds, this is a `NullArray`.
    pub mins: ArrayRef,
    /// Upper bounds, likewise.
    pub maxes: ArrayRef,
    /// Whether both bounds are values of those rows. Those of long strings are not.
    pub exact: BooleanArray,
}

/// The statistics of one chunk or zone.
#[derive(Debug, Clone)]
pub(super) struct Summary {
    /// Only what a zone takes from its chunk can be unknown.
    pub(super) nulls: Option<usize>,
    pub(super) bounds: Option<Bounds>,
}

/// The rows in each zone of a row group.
#[doc(hidden)]
pub fn zone_lens(rows: usize) -> impl Iterator<Item = usize> {
    (0..rows).step_by(ZONE_ROWS).map(move |first| ZONE_ROWS.min(rows - first))
}

fn split_into_zones(pieces: &[ArrayRef]) -> Vec<Vec<ArrayRef>> {
    let mut zones = Vec::<Vec<ArrayRef>>::new();
    let mut room = 0;
    for piece in pieces {
        let mut offset = 0;
        while offset < piece.len() {
            if room == 0 {
                zones.push(Vec::new());
                room = ZONE_ROWS;
            }
            let len = room.min(piece.len() - offset);
            let last = zones.len() - 1;
            zones[last].push(piece.slice(offset, len));
            (offset, room) = (offset + len, room - len);
        }
    }
    zones
}

impl Summary {
    /// Counts nulls, and gives no bounds.
    pub(super) fn of_nulls(pieces: &[ArrayRef]) -> Self {
        Self {
            nulls: Some(pieces.iter().map(|piece| piece.logical_null_count()).sum()),
            bounds: None,
        }
    }

    /// The statistics of a chunk, and of its zones if they would let a scan skip any: if two have no
    /// value in common, or one has none at all.
    pub(super) fn with_zones(data_type: &DataType, pieces: &[ArrayRef]) -> (Self, Vec<Self>) {
        if !has_bounds(data_type) {
            return (Self::of_nulls(pieces), Vec::new());
        }
        let zones = split_into_zones(pieces);
        let extremes: Vec<_> = zones.iter().map(|zone| Extremes::new(data_type, zone)).collect();
        let Some((all, are_apart)) =
            Extremes::join(data_type, &Vec::from_iter(extremes.iter().flatten()))
        else {
            return (Self::of_nulls(pieces), Vec::new());
        };
        let summary = |pieces: &[ArrayRef], extremes: Option<&Extremes>| Self {
            bounds: extremes.and_then(|extremes| extremes.bounds(data_type)),
            ..Self::of_nulls(pieces)
        };
        let is_useful = are_apart || extremes.iter().any(Option::is_none);
        let zones = zones.iter().zip(&extremes).filter(|_| is_useful);
        (
            summary(pieces, Some(&all)),
            zones.map(|(zone, extremes)| summary(zone, extremes.as_ref())).collect(),
        )
    }

    /// Whether it describes these rows. A writer is free to give looser bounds, or none.
    pub(super) fn is_true_of(&self, rows: ArrayRef) -> bool {
        let data_type = rows.data_type();
        let pieces = std::slice::from_ref(&rows);
        let holds = |bounds: &Bounds| {
            has_bounds(data_type)
                && Extremes::new(data_type, pieces)
                    .map_or(!bounds.exact, |own| own.obey(data_type, bounds))
        };
        self.nulls == Self::of_nulls(pieces).nulls && self.bounds.as_ref().is_none_or(holds)
    }

    /// What follows for a zone of `len` rows from the statistics of its chunk, of `rows` rows.
    pub(super) fn inherited(&self, rows: usize, len: usize) -> Self {
        let nulls = match self.nulls {
            Some(nulls) if nulls == rows => Some(len),
            nulls => nulls.filter(|&nulls| nulls == 0 || len == rows),
        };
        Self {
            nulls,
            bounds: self
                .bounds
                .clone()
                .map(|bounds| Bounds { exact: bounds.exact && len == rows, ..bounds }),
        }
    }

    /// Whether both have the same lower bound.
    pub(super) fn starts_like(&self, other: &Self) -> bool {
        self.bounds.as_ref().zip(other.bounds.as_ref()).is_some_and(|(a, b)| a.ends[0] == b.ends[0])
    }

    pub(super) fn size(&self) -> usize {
        5 + self
            .bounds
            .iter()
            .flat_map(|bounds| &bounds.ends)
            .map(|end| 1 + end.len())
            .sum::<usize>()
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.put_count(self.nulls.expect("a writer counts nulls"));
        out.put(self.bounds.as_ref().map_or(0u8, |bounds| if bounds.exact { 1 } else { 2 }));
        for end in self.bounds.iter().flat_map(|bounds| &bounds.ends) {
            out.put(end.len() as u8);
            out.extend(end);
        }
    }

    pub(super) fn parse(cursor: &mut Cursor, rows: usize) -> Result<Self> {
        let nulls = cursor.count()?;
        let kind = cursor.get::<u8>()?;
        ensure!(nulls <= rows && kind <= 2, "the statistics are impossible");
        let mut end =
            || cursor.get::<u8>().and_then(|len| cursor.bytes(len.into())).map(<[u8]>::to_vec);
        let bounds = if kind == 0 {
            None
        } else {
            Some(Bounds { ends: [end()?, end()?], exact: kind == 1 })
        };
        Ok(Self { nulls: Some(nulls), bounds })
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
                .map(|summary| summary.nulls.map(|nulls| nulls as u64))
                .collect(),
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
