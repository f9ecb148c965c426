//! Arithmetic and casts. A kernel's integers are exact, so each result is checked against its type.

use std::ops::RangeInclusive;

use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator as Sql;
use datafusion::physical_expr::expressions::BinaryExpr;
use fletch_codec::expr::Expr::{
    self as Kernel, AddMonths, Apply, Arithmetic, If, Integer, Not, ToFloat, ToSingle, Within,
};
use fletch_codec::expr::{Function, Kind, Operator};

use super::{Translated, Translator, constant, refuse};
use crate::scan::bind::Expr;

/// Arrow moves dates through a calendar that has an end. These days lie well within it.
const DAYS: RangeInclusive<i128> = -10_000_000..=10_000_000;

/// The integers that a type's bits can hold.
pub(crate) fn range(data_type: &DataType) -> RangeInclusive<i128> {
    let unused = 128 - 8 * data_type.primitive_width().unwrap_or(16).min(16);
    match data_type.is_unsigned_integer() {
        true => 0..=(u128::MAX >> unused) as i128,
        false => i128::MIN >> unused..=i128::MAX >> unused,
    }
}

/// The precision and scale of a decimal of up to 128 bits.
pub(crate) fn digits(data_type: &DataType) -> Option<(u8, i32)> {
    use DataType::{Decimal32, Decimal64, Decimal128};
    let (&Decimal32(precision, scale)
    | &Decimal64(precision, scale)
    | &Decimal128(precision, scale)) = data_type
    else {
        return None;
    };
    Some((precision, scale.into()))
}

pub(crate) fn apply(operator: Operator, a: Kernel, b: Kernel) -> Kernel {
    Arithmetic(operator, a.into(), b.into())
}

/// With `digits` more zeros. `None` if that is negative, or the factor does not fit the type.
pub(crate) fn shifted(value: Kernel, digits: i32, data_type: &DataType) -> Option<Kernel> {
    let factor = 10i128
        .checked_pow(digits.try_into().ok()?)
        .filter(|factor| range(data_type).contains(factor))?;
    Some(match factor {
        1 => value,
        _ => Within(apply(Operator::Multiply, value, Integer(factor)).into(), range(data_type)),
    })
}

/// Checks that a decimal has at most so many digits.
pub(crate) fn within_digits(value: Kernel, precision: u8) -> Kernel {
    let most = 10i128.pow(precision.into()) - 1;
    Within(value.into(), -most..=most)
}

impl Translator<'_> {
    pub(super) fn arithmetic(&mut self, expr: &Expr, binary: &BinaryExpr) -> Translated {
        let operator = match binary.op() {
            Sql::Plus => Operator::Add,
            Sql::Minus => Operator::Subtract,
            Sql::Multiply => Operator::Multiply,
            Sql::Divide => Operator::Divide,
            Sql::Modulo => Operator::Remainder,
            _ => return refuse(expr),
        };
        let left = binary.left();
        let right = binary.right();
        let from = self.type_of(left)?;
        let with = self.type_of(right)?;
        let to = self.type_of(expr)?;
        if to == DataType::Date32 {
            let (date, interval) = if from == to { (left, right) } else { (right, left) };
            return self
                .move_date(date, operator, constant(interval))
                .unwrap_or_else(|| refuse(expr));
        }
        let a = self.value(left)?;
        let b = self.value(right)?;
        let same = from == to && with == to;
        let exact = match (digits(&from), digits(&with), digits(&to)) {
            (Some((_, first)), Some((_, second)), Some((_, scale))) => {
                let [for_a, for_b] = match operator {
                    Operator::Multiply if scale == first + second => [0, 0],
                    Operator::Multiply => return refuse(expr),
                    Operator::Divide => [scale - first + second, 0],
                    _ => [scale - first, scale - second],
                };
                let Some((a, b)) = shifted(a, for_a, &to).zip(shifted(b, for_b, &to)) else {
                    return refuse(expr);
                };
                checked_division(operator, a, b, &to)
            }
            _ if same && to.is_integer() => checked_division(operator, a, b, &to),
            _ if from == DataType::Date32 && with == from && to == DataType::Int64 => {
                apply(operator, a, b)
            }
            _ if same && to == DataType::Float64 => return Ok(apply(operator, a, b)),
            _ if same && to == DataType::Float32 => {
                return Ok(ToSingle(apply(operator, a, b).into()));
            }
            _ => return refuse(expr),
        };
        Ok(Within(exact.into(), range(&to)))
    }

    /// `None` unless the interval is whole months and days.
    fn move_date(
        &mut self,
        date: &Expr,
        operator: Operator,
        by: Option<ScalarValue>,
    ) -> Option<Translated> {
        let ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano {
            months,
            days,
            nanoseconds: 0,
        })) = by?
        else {
            return None;
        };
        let sign = [(Operator::Add, 1), (Operator::Subtract, -1)]
            .into_iter()
            .find(|(known, _)| *known == operator)?
            .1;
        let [months, days] = [months, days].map(|count| Integer(sign * i128::from(count)));
        Some(self.boxed(date).map(|date| {
            Within(apply(Operator::Add, AddMonths(date, months.into()), days).into(), DAYS)
        }))
    }

    pub(super) fn negative(&mut self, expr: &Expr, of: &Expr) -> Translated {
        let data_type = self.type_of(expr)?;
        match Kind::of(&data_type) {
            Some(Kind::Float) => {
                Ok(apply(Operator::Multiply, self.value(of)?, Kernel::Float(-1.0)))
            }
            _ if data_type.is_numeric() => Ok(Within(
                apply(Operator::Subtract, Integer(0), self.value(of)?).into(),
                range(&data_type),
            )),
            _ => refuse(expr),
        }
    }

    /// What a cast does with a value that does not fit is left to the CPU.
    pub(super) fn cast(&mut self, expr: &Expr, of: &Expr) -> Translated {
        use DataType::{Date32, Date64, Float32, Float64, Int32, Int64, Timestamp};
        let from = self.type_of(of)?;
        let to = self.type_of(expr)?;
        let Some(kind) = self.kind_of(&from) else { return refuse(expr) };
        let (value, _) = self.copied(of, usize::from(kind == Kind::Boolean))?;
        if kind == Kind::Text {
            // On the CPU, a narrow dictionary may run out of keys.
            let is_narrow =
                matches!(&to, DataType::Dictionary(key, _) if key.primitive_width() < Some(4));
            let is_same = to == from || (Kind::of_vector(&to) == Some(Kind::Text) && !is_narrow);
            return if is_same { Ok(value) } else { refuse(expr) };
        } else if kind == Kind::Boolean && (to.is_integer() || to.is_floating()) {
            let number = |bit: u8| {
                if to.is_integer() { Integer(bit.into()) } else { Kernel::Float(bit.into()) }
            };
            let null = Kernel::Null(if to.is_integer() { Kind::Integer } else { Kind::Float });
            let unless_true = If(Not(value.clone().into()).into(), number(0).into(), null.into());
            return Ok(If(value.into(), number(1).into(), unless_true.into()));
        }
        let scale = digits(&from).map(|(_, scale)| scale).or(from.is_integer().then_some(0));
        let times = |value, factor: i128| {
            Within(apply(Operator::Multiply, value, Integer(factor)).into(), range(&to))
        };
        Ok(match (&from, &to, scale, digits(&to)) {
            _ if from == to => value,
            (Float32, Float64, ..) => apply(Operator::Multiply, value, Kernel::Float(1.0)),
            (Date32, Int32 | Int64, ..) | (Int32, Date32, ..) => value,
            (Date32, Date64, ..) => times(value, 86_400_000),
            (Date32, Timestamp(unit, None), ..) => {
                times(value, 86_400 * 1000i128.pow(*unit as u32))
            }
            _ if from.is_integer() && to.is_integer() => Within(value.into(), range(&to)),
            (_, Float64, ..) if from.is_integer() => ToFloat(value.into()),
            // Beyond this range, the conversion would round twice.
            (_, Float32, ..) if from.is_integer() => {
                ToSingle(ToFloat(Within(value.into(), -1 << 53..=1 << 53).into()).into())
            }
            (_, Float64, Some(scale), _) => {
                apply(Operator::Divide, ToFloat(value.into()), Kernel::Float(10f64.powi(scale)))
            }
            (.., Some(scale), Some((precision, wanted))) => {
                let value = shifted(value, wanted - scale, &to);
                within_digits(value.map_or_else(|| refuse(expr), Ok)?, precision)
            }
            (Float32 | Float64, ..) if to.is_integer() => {
                Within(Apply(Function::WholePart, value.into()).into(), range(&to))
            }
            (Float32 | Float64, .., Some((precision, scale))) => {
                let scaled = apply(Operator::Multiply, value, Kernel::Float(10f64.powi(scale)));
                let rounded = Apply(Function::Round, scaled.into());
                within_digits(Apply(Function::WholePart, rounded.into()), precision)
            }
            _ => return refuse(expr),
        })
    }
}

/// Arrow's division fails for the least integer and -1, though its remainder would fit.
fn checked_division(operator: Operator, a: Kernel, b: Kernel, data_type: &DataType) -> Kernel {
    let (least, greatest) = range(data_type).into_inner();
    match operator {
        Operator::Remainder if least < 0 => {
            apply(operator, Within(a.into(), least + 1..=greatest), b)
        }
        _ => apply(operator, a, b),
    }
}
