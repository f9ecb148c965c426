//! What a back end can compute of a row. It is for Fletch's other crates, and not public API.
//!
//! A GPU compiles these into kernels. A *fused* one reads packed columns, and *formulas* read decoded
//! ones. The CPU runs sums of products on stored integers.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_schema::DataType;

pub use crate::Comparison;

/// What an [`Expr`] gives. Dates, times and decimals are integers, and a `Float32` is widened.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// True or false.
    Boolean,
    /// An integer of up to 128 bits. Arithmetic on it is exact.
    Integer,
    /// A 64-bit float.
    Float,
    /// A string. Only formulas have those.
    Text,
}

impl Kind {
    /// The kind of a column's values, if formulas can read them.
    pub fn of_vector(data_type: &DataType) -> Option<Self> {
        match data_type {
            DataType::Dictionary(_, values) => values.is_string().then_some(Self::Text),
            _ if data_type.is_string() => Some(Self::Text),
            _ => Self::of(data_type),
        }
    }

    /// The kind of a column's values, if a fused kernel can read them.
    pub fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        match data_type {
            Boolean => Some(Self::Boolean),
            Float32 | Float64 => Some(Self::Float),
            Float16 | Decimal256(..) | Interval(_) => None,
            _ => data_type.is_primitive().then_some(Self::Integer),
        }
    }
}

/// A value of a row, which may be null. Nulls spread as they do in SQL.
#[derive(Debug, Clone, PartialEq)]
pub enum Expr {
    /// One of the query's columns, of a type that has a [`Kind`].
    Column(usize),
    /// Whether a column of any type has its validity bit set.
    IsValid(usize),
    /// The integer that a table of the row group has for the row's entry in a
    /// column's dictionary.
    Lookup {
        /// Of strings, of binary, or of Arrow's dictionary type.
        column: usize,
        /// Among the row group's.
        table: usize,
    },
    /// Null.
    Null(Kind),
    /// A constant.
    Boolean(bool),
    /// A constant, which is an argument of the kernel.
    Integer(i128),
    /// The same.
    Float(f64),
    /// On two integers or two floats. Division rounds towards zero.
    Arithmetic(Operator, Box<Expr>, Box<Expr>),
    /// On two values of a kind. Floats are in total order, but the two zeros are equal.
    Compare(Comparison, Box<Expr>, Box<Expr>),
    /// `AND`.
    And(Box<Expr>, Box<Expr>),
    /// `OR`.
    Or(Box<Expr>, Box<Expr>),
    /// `NOT`.
    Not(Box<Expr>),
    /// `IS NULL`.
    IsNull(Box<Expr>),
    /// The second if the first is true, and else the third. Only that one need be exact.
    If(Box<Expr>, Box<Expr>, Box<Expr>),
    /// Whether an integer is one of these, which are arguments of the kernel.
    In(Box<Expr>, Vec<i128>),
    /// The same integer. There is no answer if it lies outside the range, which is compiled in.
    Within(Box<Expr>, RangeInclusive<i128>),
    /// The float nearest to an integer.
    ToFloat(Box<Expr>),
    /// A float, rounded to 32 bits.
    ToSingle(Box<Expr>),
    /// A count of days since 1970, some months later. A day past the month's end becomes its last.
    AddMonths(Box<Expr>, Box<Expr>),
    /// A 64-bit integer over a positive number, which is compiled in. It rounds down.
    FloorDivide(Box<Expr>, i64),
    /// The value of the last step that starts at or before a 64-bit integer, or else of the first.
    /// There is a step, and their starts rise. They are arguments of the kernel.
    Steps(Box<Expr>, Arc<[(i64, i32)]>),
    /// A function of one value.
    Apply(Function, Box<Expr>),
    /// A constant string, which is an argument of the kernel.
    Text(String),
    /// Whether a string matches a pattern of SQL's `LIKE`, in which `\` escapes.
    Like(Box<Expr>, String),
    /// Skips so many characters of a string, and keeps at most so many.
    Substring(Box<Expr>, u64, u64),
}

/// A function of one value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Function {
    /// A float without its sign.
    Magnitude,
    /// The whole float nearest to a float. Halves go away from zero.
    Round,
    /// A float without its fraction, as an integer.
    WholePart,
    /// Of a float.
    SquareRoot,
    /// The month of a day, both counted from the start of 1970.
    MonthNumber,
    /// The first day of such a month.
    FirstDay,
    /// The characters in a string.
    Length,
}

/// `+`, `-`, `*`, `/` and, for integers, `%`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// What is kept for each group. Nulls are left out, and a state without any value means nothing.
#[derive(Debug, Clone, PartialEq)]
pub enum State {
    /// The rows for which it is true.
    Count(Expr),
    /// Integers wrap at 128 bits. Floats are added in no fixed order.
    Sum(Expr),
    /// There is an answer for integers that fit 64 bits, and for finite floats.
    Min(Expr),
    /// The same.
    Max(Expr),
}
