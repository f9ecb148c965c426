//! Applies an error bound to a column of floats, or of lists of them.

use std::ops::RangeInclusive;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use arrow_data::transform::MutableArrayData;
use arrow_schema::DataType;

use super::leaf_type;
use crate::arrays::children::children;
use crate::column::quantized::{Quantizer, fill_of_size};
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
        match array.data_type() {
            _ if !self.bound.is_relative() => {}
            DataType::Float32 => self.widen(array.as_primitive::<Float32Type>().iter().flatten()),
            DataType::Float64 => self.widen(array.as_primitive::<Float64Type>().iter().flatten()),
            _ => children(array).iter().flatten().for_each(|items| self.observe(items)),
        }
    }

    fn widen(&mut self, values: impl Iterator<Item = impl Into<f64>>) {
        let fill = fill_of_size(self.bound.fill(), self.size);
        let (mut least, mut greatest) = self.range.clone().into_inner();
        for value in values.map(Into::into).filter(|&value| value.is_finite() && value != fill) {
            least = if value < least { value } else { least };
            greatest = if value > greatest { value } else { greatest };
        }
        self.range = least..=greatest;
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
            DataType::Float32 => Buffer::from_vec(quantizer.round::<u32>(data.buffer(0))),
            DataType::Float64 => Buffer::from_vec(quantizer.round::<u64>(data.buffer(0))),
            _ => {
                let items = rounded(quantizer, data.child_data()[0].clone())?;
                return data.into_builder().child_data(vec![items]).build().map_err(Error::invalid);
            }
        };
        data.into_builder().buffers(vec![floats]).build().map_err(Error::invalid)
    }
    // A slice of a list still has the items of all rows. A copy has only its own.
    let data = array.to_data();
    let mut copy = MutableArrayData::new(vec![&data], false, data.len());
    copy.try_extend(0, 0, data.len()).map_err(Error::invalid)?;
    rounded(quantizer, copy.freeze()).map(make_array)
}
