//! Error bounds for floats of 16 bits.
//!
//! They have too few digits to hold multiples of any step, so they are rounded to multiples of a power
//! of two, which they hold exactly. The few distinct results are then stored like any values.

use arrow_schema::{DataType, Field};
use half::{bf16, f16};

/// A type of float of 16 bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Half {
    /// Arrow's `Float16`.
    Float16,
    /// The high half of a `Float32`. Arrow lacks it, so it is a `UInt16` with metadata.
    BFloat16,
}

impl Half {
    /// The type of a field's innermost values, if it is one of these.
    pub fn of(field: &Field) -> Option<Self> {
        let dtype = field.metadata().get("fletch.dtype").map(String::as_str);
        match (super::leaf_type(field.data_type()), dtype) {
            (DataType::Float16, _) => Some(Self::Float16),
            (DataType::UInt16, Some("bfloat16")) => Some(Self::BFloat16),
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn value(self, bits: u16) -> f64 {
        match self {
            Self::Float16 => f16::from_bits(bits).to_f64_const(),
            Self::BFloat16 => f32::from_bits(u32::from(bits) << 16).into(),
        }
    }

    fn nearest(self, value: f64) -> u16 {
        match self {
            Self::Float16 => f16::from_f64(value).to_bits(),
            Self::BFloat16 => bf16::from_f64(value).to_bits(),
        }
    }

    /// The fill as this type holds it, or NaN for none.
    pub fn fill(self, fill: Option<f64>) -> f64 {
        fill.map_or(f64::NAN, |fill| self.value(self.nearest(fill)))
    }

    /// What the bits of a float become within an absolute bound.
    pub fn rounder(self, bound: f64, fill: Option<f64>) -> impl Fn(u16) -> u16 {
        const EXPONENT: u64 = 0x7ff << 52;
        let step = f64::from_bits((2.0 * bound).min(f64::MAX).to_bits() & EXPONENT);
        let fill = self.fill(fill);
        move |bits| {
            let value = self.value(bits);
            // The addition turns -0 into 0, so that there is only one zero.
            let multiple = (value / step).round_ties_even() * step + 0.0;
            let rounded = self.nearest(multiple);
            let is_held = multiple.is_finite() && self.value(rounded) == multiple;
            if is_held && value != fill && multiple != fill { rounded } else { bits }
        }
    }
}
