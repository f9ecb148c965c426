//! Applies an error bound to a column of floats, or of lists of them.

use std::ops::RangeInclusive;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray, make_array};
use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use arrow_data::transform::MutableArrayData;
use arrow_schema::DataType;

use super::leaf_type;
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
    range: RangeInclusive<f64>,
}

impl Lossy {
    pub(super) fn new(
        bound: ErrorBound,
        data_type: &DataType,
        forced: Option<Encoding>,
    ) -> Result<Self> {
        use Encoding::{Alp, AlpRd, Constant, Dictionary};
        if let Some(forced @ (Alp | AlpRd | Constant | Dictionary)) = forced {
            return Err(Error::invalid(format_args!(
                "an error bound turns floats into integers, which the encoding `{forced}` cannot hold"
            )));
        }
        let size = match leaf_type(data_type) {
            DataType::Float32 => 4,
            DataType::Float64 => 8,
            _ => {
                return Err(Error::invalid(format_args!(
                    "an error bound needs Float32, Float64 or lists of them, not {data_type}"
                )));
            }
        };
        Ok(Self { bound, size, range: f64::INFINITY..=f64::NEG_INFINITY })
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
            match self.size {
                4 => self.widen(floats.as_primitive::<Float32Type>()),
                _ => self.widen(floats.as_primitive::<Float64Type>()),
            }
        }
    }

    fn widen<T: ArrowPrimitiveType<Native: Into<f64>>>(&mut self, floats: &PrimitiveArray<T>) {
        let fill = fill_of_size(self.bound.fill(), self.size);
        // Integers that sort as floats do have a least and a greatest that vectors can find.
        let key = |float: f64| Number::Float.sort_key(float.to_bits());
        let start = (key(*self.range.start()), key(*self.range.end()));
        let widen = |extremes, values: &[T::Native]| {
            vectorized(
                #[inline(always)]
                || {
                    values.iter().fold(extremes, |(least, greatest): (u64, u64), &value| {
                        let value: f64 = value.into();
                        let counts = value.is_finite() & (value != fill);
                        let (low, high) =
                            if counts { (key(value), key(value)) } else { (u64::MAX, 0) };
                        (least.min(low), greatest.max(high))
                    })
                },
            )
        };
        let (least, greatest) = match floats.nulls() {
            None => widen(start, floats.values()),
            Some(nulls) => {
                nulls.valid_slices().map(|(from, to)| &floats.values()[from..to]).fold(start, widen)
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
    }
}

/// What these rows decode to once they are quantized.
pub(crate) fn round(quantizer: Quantizer, array: &dyn Array) -> Result<ArrayRef> {
    fn rounded(quantizer: Quantizer, data: ArrayData) -> Result<ArrayData> {
        let floats = match data.data_type() {
            DataType::Float32 => {
                Buffer::from_vec(quantizer.round::<u32>(&data.buffer(0)[..data.len()]))
            }
            DataType::Float64 => {
                Buffer::from_vec(quantizer.round::<u64>(&data.buffer(0)[..data.len()]))
            }
            _ => {
                let items = rounded(quantizer, data.child_data()[0].clone())?;
                return data.into_builder().child_data(vec![items]).build().map_err(Error::invalid);
            }
        };
        data.into_builder().buffers(vec![floats]).build().map_err(Error::invalid)
    }
    let data = array.to_data();
    if data.child_data().is_empty() {
        return rounded(quantizer, data).map(make_array);
    }
    // A slice of a list still has the items of all rows. A copy has only its own.
    let mut copy = MutableArrayData::new(vec![&data], false, data.len());
    copy.try_extend(0, 0, data.len()).map_err(Error::invalid)?;
    rounded(quantizer, copy.freeze()).map(make_array)
}
