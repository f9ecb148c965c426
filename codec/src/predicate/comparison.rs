//! Compares a column with one value: its rows, or the bounds of its zones.

use std::ops::RangeInclusive;

use arrow_array::{Array, ArrayRef, Datum, Scalar};
use arrow_buffer::BooleanBuffer;
use arrow_ord::cmp;
use arrow_schema::DataType;

use crate::column::types::Number;
use crate::tile::Sign;
use crate::{ColumnStatistics, Error, Result};

/// How a row must relate to the value of a [`Predicate`](crate::Predicate).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    /// `row = value`
    Equal,
    /// `row <> value`
    NotEqual,
    /// `row < value`
    Less,
    /// `row <= value`
    LessOrEqual,
    /// `row > value`
    Greater,
    /// `row >= value`
    GreaterOrEqual,
}

impl Comparison {
    /// The rows for which it holds. It does not hold for nulls.
    fn holds(self, rows: &ArrayRef, value: &ArrayRef) -> Result<BooleanBuffer> {
        let kernel = match self {
            Self::Equal => cmp::eq,
            Self::NotEqual => cmp::neq,
            Self::Less => cmp::lt,
            Self::LessOrEqual => cmp::lt_eq,
            Self::Greater => cmp::gt,
            Self::GreaterOrEqual => cmp::gt_eq,
        };
        let verdicts = kernel(rows, &Scalar::new(value)).map_err(Error::invalid)?;
        Ok(match verdicts.nulls() {
            Some(valid) => verdicts.values() & valid.inner(),
            None => verdicts.values().clone(),
        })
    }

    /// The integers that pass, if they are one range.
    fn range(self, value: i128) -> Option<RangeInclusive<i128>> {
        Some(match self {
            Self::Equal => value..=value,
            Self::NotEqual => return None,
            Self::Less => i128::MIN..=value.checked_sub(1)?,
            Self::LessOrEqual => i128::MIN..=value,
            Self::Greater => value.checked_add(1)?..=i128::MAX,
            Self::GreaterOrEqual => value..=i128::MAX,
        })
    }
}

/// A comparison and its value.
#[derive(Debug, Clone)]
pub(super) struct Constraint {
    comparison: Comparison,
    /// One row.
    value: ArrayRef,
    /// The same as a range of the integers that Arrow stores, where it is one.
    pub(super) integers: Option<RangeInclusive<i128>>,
}

impl Constraint {
    pub(super) fn new(comparison: Comparison, value: &dyn Datum) -> Result<Self> {
        let (value, _) = value.get();
        if value.len() != 1 {
            return Err(Error::invalid(format_args!(
                "a predicate compares with one value, not {}",
                value.len()
            )));
        }
        let integers = stored_integer(value).and_then(|integer| comparison.range(integer));
        Ok(Self { comparison, value: value.slice(0, 1), integers })
    }

    pub(super) fn data_type(&self) -> &DataType {
        self.value.data_type()
    }

    pub(super) fn evaluate(&self, rows: &ArrayRef) -> Result<BooleanBuffer> {
        self.comparison.holds(rows, &self.value)
    }

    /// The zones whose bounds show that no row passes. A missing bound shows nothing.
    pub(super) fn rules_out(&self, statistics: &ColumnStatistics) -> Result<BooleanBuffer> {
        use Comparison::*;
        let ColumnStatistics { mins, maxes, .. } = statistics;
        if mins.data_type().is_null() {
            return Ok(BooleanBuffer::new_unset(mins.len()));
        }
        let min_is = |comparison: Comparison| comparison.holds(mins, &self.value);
        let max_is = |comparison: Comparison| comparison.holds(maxes, &self.value);
        match self.comparison {
            Equal => Ok(&min_is(Greater)? | &max_is(Less)?),
            NotEqual => Ok(&min_is(Equal)? & &max_is(Equal)?),
            Less => min_is(GreaterOrEqual),
            LessOrEqual => min_is(Greater),
            Greater => max_is(LessOrEqual),
            GreaterOrEqual => max_is(Less),
        }
    }
}

/// The first row of `value`, if Arrow stores it as one integer of up to 128 bits.
fn stored_integer(value: &dyn Array) -> Option<i128> {
    let Number::Integer(sign) = Number::of(value.data_type()) else { return None };
    let width = value.data_type().primitive_width().filter(|&width| width <= 16)?;
    // An interval's fields are several integers.
    if value.is_null(0) || matches!(value.data_type(), DataType::Interval(_)) {
        return None;
    }
    let data = value.to_data();
    let bytes = &data.buffers()[0][data.offset() * width..][..width];
    let is_negative = sign == Sign::Signed && bytes[width - 1] >= 0x80;
    let mut extended = [if is_negative { 0xff } else { 0 }; 16];
    extended[..width].copy_from_slice(bytes);
    Some(i128::from_le_bytes(extended))
}
