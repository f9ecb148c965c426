//! Applies an error bound to a column of floats, or of lists of them.

use std::ops::RangeInclusive;

use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::{ArrowNativeType, Buffer};
use arrow_data::ArrayData;
use arrow_data::transform::MutableArrayData;
use arrow_schema::{DataType, Field};

use super::{Half, leaf_type};
use crate::arrays::distinct::distinct_children;
use crate::column::quantized::{Quantizer, fill_of_size};
use crate::column::types::Number;
use crate::simd::vectorized;
use crate::{Encoding, Error, ErrorBound, Result};

/// A column's error bound, and the range of its values so far.
#[derive(Debug)]
pub(super) struct Lossy {
    bound: ErrorBound,
    /// The bytes in a float.
    size: usize,
    /// Which, if they have two.
    half: Option<Half>,
    range: RangeInclusive<f64>,
}

impl Lossy {
    pub(super) fn new(bound: ErrorBound, field: &Field, forced: Option<Encoding>) -> Result<Self> {
        use Encoding::{Alp, AlpRd, Constant, Dictionary};
        if let Some(forced @ (Alp | AlpRd | Constant | Dictionary)) = forced {
            return Err(Error::invalid(format_args!(
                "an error bound turns floats into integers, which the encoding `{forced}` cannot hold"
            )));
        }
        let data_type = field.data_type();
        let half = Half::of(field);
        let size = match leaf_type(data_type) {
            _ if half.is_some() => 2,
            DataType::Float32 => 4,
            DataType::Float64 => 8,
            _ => {
                return Err(Error::invalid(format_args!(
                    "an error bound needs Float32, Float64, floats of 16 bits or lists of them, not {data_type}"
                )));
            }
        };
        Ok(Self { bound, size, half, range: f64::INFINITY..=f64::NEG_INFINITY })
    }

    /// Widens the range by these rows.
    pub(super) fn observe(&mut self, array: &dyn Array) {
        if !self.bound.is_relative() {
            return;
        }
        let mut pieces = vec![(array.slice(0, array.len()), 1)];
        while let Some(items) = distinct_children(&pieces).pop() {
            pieces = items;
        }
        for (floats, _) in pieces {
            let floats = &floats.to_data();
            let fill = fill_of_size(self.bound.fill(), self.size);
            match (self.half, self.size) {
                (Some(half), _) => {
                    self.widen(floats, half.fill(self.bound.fill()), |bits| half.value(bits))
                }
                (None, 4) => self.widen::<f32>(floats, fill, f64::from),
                (None, _) => self.widen::<f64>(floats, fill, f64::from),
            }
        }
    }

    fn widen<T: ArrowNativeType>(
        &mut self,
        floats: &ArrayData,
        fill: f64,
        value_of: impl Fn(T) -> f64,
    ) {
        let stored = &floats.buffer::<T>(0)[..floats.len()];
        // Integers that sort as floats do have a least and a greatest that vectors can find.
        let key = |float: f64| Number::Float.sort_key(float.to_bits());
        let start = (key(*self.range.start()), key(*self.range.end()));
        let widen = |extremes, values: &[T]| {
            vectorized(
                #[inline(always)]
                || {
                    values.iter().fold(extremes, |(least, greatest): (u64, u64), &value| {
                        let value = value_of(value);
                        let counts = value.is_finite() & (value != fill);
                        let (low, high) =
                            if counts { (key(value), key(value)) } else { (u64::MAX, 0) };
                        (least.min(low), greatest.max(high))
                    })
                },
            )
        };
        let (least, greatest) = match floats.nulls() {
            None => widen(start, stored),
            Some(nulls) => {
                nulls.valid_slices().map(|(from, to)| &stored[from..to]).fold(start, widen)
            }
        };
        let float = |key| f64::from_bits(Number::Float.of_sort_key(key));
        self.range = float(least)..=float(greatest);
    }

    /// The absolute bound for the rows so far. It never falls.
    pub(super) fn in_force(&self) -> f64 {
        self.bound.for_range(self.range.clone())
    }

    pub(super) fn quantizer(&self) -> Option<Quantizer> {
        Quantizer::new(self.in_force(), self.bound.fill(), self.size)
            .filter(|_| self.half.is_none())
    }

    /// The rows to store in place of these, if their floats have 16 bits.
    pub(super) fn round_halves(&self, pieces: &[ArrayRef]) -> Option<Result<Vec<ArrayRef>>> {
        let round = self.half?.rounder(self.in_force(), self.bound.fill());
        Some(replace_floats(pieces, &|floats| {
            floats.buffer::<u16>(0)[..floats.len()].iter().map(|&bits| round(bits)).collect()
        }))
    }
}

/// What these rows decode to once they are quantized.
pub(super) fn quantize(quantizer: Quantizer, pieces: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
    replace_floats(pieces, &|floats| match floats.data_type() {
        DataType::Float32 => {
            Buffer::from_vec(quantizer.round::<u32>(&floats.buffer(0)[..floats.len()]))
        }
        _ => Buffer::from_vec(quantizer.round::<u64>(&floats.buffer(0)[..floats.len()])),
    })
}

type Replace<'a> = &'a dyn Fn(&ArrayData) -> Buffer;

/// Floats, or lists of them, with other values in place of theirs.
fn replace_floats(pieces: &[ArrayRef], replace: Replace) -> Result<Vec<ArrayRef>> {
    fn replaced(data: ArrayData, replace: Replace) -> Result<ArrayData> {
        let built = match data.child_data().first() {
            Some(items) => {
                let items = replaced(items.clone(), replace)?;
                data.into_builder().child_data(vec![items])
            }
            None => {
                let floats = replace(&data);
                data.into_builder().buffers(vec![floats])
            }
        };
        built.build().map_err(Error::invalid)
    }
    let of_piece = |piece: &ArrayRef| {
        let data = piece.to_data();
        if data.child_data().is_empty() {
            return replaced(data, replace).map(make_array);
        }
        // A slice of a list still has the items of all rows. A copy has only its own.
        let mut copy = MutableArrayData::new(vec![&data], false, data.len());
        copy.try_extend(0, 0, data.len()).map_err(Error::invalid)?;
        replaced(copy.freeze(), replace).map(make_array)
    };
    pieces.iter().map(of_piece).collect()
}
