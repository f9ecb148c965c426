//! How Arrow's flat types map to words and strings.

use arrow_schema::{DataType, IntervalUnit};

use crate::tile::{Sign, Word};

/// What the bits of a word mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Number {
    Integer(Sign),
    Float,
}

impl Number {
    /// `data_type` must be of fixed width.
    pub(crate) fn of(data_type: &DataType) -> Self {
        match data_type {
            _ if data_type.is_floating() => Self::Float,
            _ if data_type.is_unsigned_integer() => Self::Integer(Sign::Unsigned),
            _ => Self::Integer(Sign::Signed),
        }
    }

    /// An unsigned word that sorts as `value` does. Floats are in IEEE 754 total order.
    #[inline(always)]
    pub(crate) fn sort_key<T: Word>(self, value: T) -> T {
        match self {
            Self::Integer(sign) => value ^ sign.flip(),
            Self::Float => ordered(value) ^ T::TOP_BIT,
        }
    }

    /// The value that has this [`sort_key`](Self::sort_key).
    pub(crate) fn of_sort_key<T: Word>(self, key: T) -> T {
        match self {
            Self::Integer(sign) => key ^ sign.flip(),
            Self::Float => ordered(key ^ T::TOP_BIT),
        }
    }
}

/// Turns a float's bits into a signed integer of the same order, and back.
#[inline(always)]
pub(crate) fn ordered<T: Word>(bits: T) -> T {
    bits ^ bits.sign_fill() >> 1
}

/// The sizes of the words into which `stored` bytes of a fixed-width value are cut.
pub(crate) fn limb_sizes(data_type: &DataType, stored: usize) -> &'static [usize] {
    match (data_type, stored) {
        (DataType::Interval(IntervalUnit::DayTime), _) => &[4, 4],
        (DataType::Interval(IntervalUnit::MonthDayNano), _) => &[4, 4, 8],
        (_, 1) => &[1],
        (_, 2) => &[2],
        (_, 4) => &[4],
        (_, 8) => &[8],
        (_, 16) => &[16],
        _ => &[16, 16],
    }
}

/// Whether only as many low bytes as the values need are stored.
pub(crate) fn can_narrow(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Decimal128(..) | DataType::Decimal256(..))
}

/// The type of a dictionary of such words.
pub(crate) fn word_table_type(size: usize, number: Number) -> DataType {
    match (size, number) {
        (4, Number::Float) => DataType::Float32,
        (8, Number::Float) => DataType::Float64,
        (1, _) => DataType::UInt8,
        (2, _) => DataType::UInt16,
        (4, _) => DataType::UInt32,
        (8, _) => DataType::UInt64,
        _ => DataType::Decimal128(38, 0),
    }
}

/// The type of a dictionary of such strings.
pub(crate) fn string_table_type(data_type: &DataType) -> DataType {
    if data_type.is_string() { DataType::Utf8View } else { DataType::BinaryView }
}

/// Whether the type is stored as strings.
pub(crate) fn is_bytes(data_type: &DataType) -> bool {
    use DataType::*;
    data_type.is_string()
        || matches!(data_type, Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
}
