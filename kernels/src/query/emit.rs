//! Turns expressions into statements on the operators of `cuda/query/operators.cuh`.
//!
//! Each integer has a range that it cannot leave. That picks its type, and shows which checks can
//! be left out. Nothing but numbers that the plan's shape decides is written into the source.

use std::fmt::Write;
use std::ops::RangeInclusive;

use arrow_schema::DataType;

use super::launch::MAX_LITERALS;
use super::shape::{Input, Reads, Shape, Signature};
use super::{Comparison, Expr, Function, Kind, Operator};
use crate::{Error, Result};

/// More would take long to compile.
const MAX_STATEMENTS: usize = 2000;

pub(super) type Span = RangeInclusive<i128>;

/// The 10,000 years around 1970 that `cuda/query/calendar.cuh` takes, and what it may give.
const DAYS: Span = -3_650_000..=3_650_000;
const MONTHS: Span = -120_000..=120_000;
const MOVED_DAYS: Span = -7_400_000..=7_400_000;

/// The values of a signed integer of so many bytes.
pub(super) fn signed(size: u8) -> Span {
    let unused = 128 - 8 * u32::from(size);
    i128::MIN >> unused..=i128::MAX >> unused
}

fn holds(outer: &Span, inner: &Span) -> bool {
    outer.start() <= inner.start() && inner.end() <= outer.end()
}

fn hull(a: &Span, b: &Span) -> Span {
    *a.start().min(b.start())..=*a.end().max(b.end())
}

/// The bytes of the narrowest type that a kernel computes in and that holds the range.
pub(super) fn size_for(span: &Span) -> u8 {
    [4, 8].into_iter().find(|&size| holds(&signed(size), span)).unwrap_or(16)
}

/// A variable of the kernel.
#[derive(Debug, Clone)]
pub(super) struct Value {
    pub(super) name: String,
    pub(super) kind: Kind,
    /// Of an integer. Its type is the narrowest for that.
    span: Span,
}

impl Value {
    /// An integer or a boolean, in the type for `span`.
    fn as_type(&self, span: &Span) -> String {
        format!("as<i{}>({})", 8 * size_for(span), self.name)
    }
}

pub(super) struct Emitter<'a> {
    columns: &'a [DataType],
    signature: Option<&'a Signature>,
    statements: usize,
    pub(super) body: String,
    pub(super) inputs: Vec<(Input, Shape)>,
    pub(super) literals: Vec<i128>,
    pub(super) lists: Vec<i128>,
    /// The range of the integer constants.
    pub(super) constants: Span,
    /// The bytes of the constant strings.
    pub(super) texts: Vec<u8>,
    /// Whether its columns are decoded vectors, and not tiles of packed chunks.
    pub(super) reads_vectors: bool,
    /// Whether a result can be null though no column is.
    pub(super) makes_nulls: bool,
}

impl<'a> Emitter<'a> {
    pub(super) fn new(columns: &'a [DataType], signature: Option<&'a Signature>) -> Self {
        Self {
            columns,
            signature,
            statements: 0,
            body: String::new(),
            inputs: Vec::new(),
            literals: Vec::new(),
            lists: Vec::new(),
            constants: 0..=0,
            texts: Vec::new(),
            reads_vectors: false,
            makes_nulls: false,
        }
    }

    pub(super) fn line(&mut self, line: impl std::fmt::Display) {
        writeln!(self.body, "      {line}").expect("a string takes any text");
    }

    pub(super) fn define(&mut self, kind: Kind, span: Span, code: String) -> Value {
        let name = format!("v{}", self.statements);
        self.statements += 1;
        self.line(format_args!("const auto {name} = {code};"));
        Value { name, kind, span }
    }

    pub(super) fn boolean(&mut self, code: String) -> Value {
        self.define(Kind::Boolean, 0..=1, code)
    }

    fn float(&mut self, code: String) -> Value {
        self.define(Kind::Float, 0..=0, code)
    }

    /// `code` may give a wider type than the range needs.
    pub(super) fn integer(&mut self, span: Span, code: String) -> Value {
        let code = format!("as<i{}>({code})", 8 * size_for(&span));
        self.define(Kind::Integer, span, code)
    }

    pub(super) fn literal(&mut self, bits: i128) -> Result<String> {
        if self.literals.len() == MAX_LITERALS {
            return Err(Error::Unsupported(format!(
                "a kernel has at most {MAX_LITERALS} constants"
            )));
        }
        self.literals.push(bits);
        Ok(format!("arguments.literals[{}]", self.literals.len() - 1))
    }

    /// Its number, its shape and its column's type.
    fn input(&mut self, column: usize, part: Reads) -> Result<(usize, Shape, &'a DataType)> {
        let data_type = self.columns.get(column);
        let data_type = data_type.ok_or_else(|| Error::invalid(format!("no column {column}")))?;
        let input = Input { column, part };
        let number = self.inputs.iter().position(|(known, _)| *known == input);
        let number = number.unwrap_or_else(|| {
            let shape = self.signature.map(|signature| signature.shapes[self.inputs.len()]);
            self.inputs.push((input, shape.unwrap_or(Shape::general(input, data_type))));
            self.inputs.len() - 1
        });
        Ok((number, self.inputs[number].1, data_type))
    }

    fn column(&mut self, column: usize) -> Result<Value> {
        let (n, shape, data_type) = self.input(column, Reads::Values)?;
        let kind =
            if self.reads_vectors { Kind::of_vector(data_type) } else { Kind::of(data_type) };
        let kind =
            kind.ok_or_else(|| Error::Unsupported(format!("a kernel cannot read {data_type}")))?;
        let size = if shape.packing.is_some_and(|packing| packing.narrow) { 4 } else { shape.size };
        let bits = 8 * size;
        let stored = match shape.packing.is_some_and(|packing| packing.coded) {
            _ if self.reads_vectors => format!("in{n}"),
            true => format!("entry<u{bits}>(sources[{n}], in{n}.at(row), valid{n}.at(row))"),
            false => format!("value(in{n}.at(row), valid{n}.at(row))"),
        };
        Ok(match kind {
            Kind::Boolean => self.boolean(stored),
            Kind::Text => self.text(stored),
            Kind::Integer if data_type.is_unsigned_integer() => {
                self.integer(0..=(1 << bits) - 1, stored)
            }
            Kind::Integer => self.integer(signed(size), format!("as<i{bits}>({stored})")),
            Kind::Float => {
                let name = self.float(stored).name;
                let convert = if size == 4 { "widen" } else { "bit_cast<double>" };
                self.float(format!("result({convert}({name}.x), {name})"))
            }
        })
    }

    pub(super) fn of_kind(&mut self, expr: &Expr, kind: Kind) -> Result<Value> {
        match self.emit(expr)? {
            value if value.kind == kind => Ok(value),
            value => Err(Error::invalid(format!("{kind:?} is needed, not {:?}", value.kind))),
        }
    }

    pub(super) fn emit(&mut self, expr: &Expr) -> Result<Value> {
        if self.statements > MAX_STATEMENTS {
            return Err(Error::Unsupported("the expressions are too long for a kernel".into()));
        }
        self.makes_nulls |= matches!(expr, Expr::Null(_));
        Ok(match expr {
            Expr::Column(column) => self.column(*column)?,
            Expr::IsValid(column) if self.reads_vectors => {
                self.emit(&Expr::Not(Expr::IsNull(Expr::Column(*column).into()).into()))?
            }
            Expr::IsValid(column) => {
                let (n, ..) = self.input(*column, Reads::Validity)?;
                self.boolean(format!("value(valid{n}.at(row))"))
            }
            Expr::Lookup { column, table } => {
                let (n, ..) = self.input(*column, Reads::Codes(*table))?;
                let code = format!("look_up(sources[{n}], in{n}.at(row), valid{n}.at(row))");
                self.integer(0..=u32::MAX.into(), code)
            }
            Expr::Null(Kind::Boolean) => self.boolean("value(false, false)".into()),
            Expr::Null(Kind::Integer) => self.integer(0..=0, "value(0, false)".into()),
            Expr::Null(Kind::Float) => self.float("value(0.0, false)".into()),
            Expr::Null(Kind::Text) => self.text("value(Text{}, false)".into()),
            Expr::Boolean(constant) => self.boolean(format!("value({constant})")),
            Expr::Integer(constant) => {
                self.constants = hull(&self.constants, &(*constant..=*constant));
                let size = self.signature.map_or(16, |signature| signature.literal_size);
                let code = format!("value({}.as<i{}>())", self.literal(*constant)?, 8 * size);
                self.integer(signed(size), code)
            }
            Expr::Float(constant) => {
                let literal = self.literal(constant.to_bits().into())?;
                self.float(format!("value(bit_cast<double>({literal}.low))"))
            }
            Expr::Arithmetic(operator, a, b) => {
                let a = self.emit(a)?;
                let b = self.of_kind(b, a.kind)?;
                match a.kind {
                    Kind::Integer => self.on_integers(*operator, a, b),
                    _ => self.on_floats(*operator, &a, &b)?,
                }
            }
            Expr::Compare(comparison, a, b) => {
                let a = self.emit(a)?;
                let b = self.of_kind(b, a.kind)?;
                self.compare(*comparison, [a, b])
            }
            Expr::And(a, b) | Expr::Or(a, b) => {
                let [a, b] = [self.of_kind(a, Kind::Boolean)?, self.of_kind(b, Kind::Boolean)?];
                let function = if matches!(expr, Expr::And(..)) { "both" } else { "either" };
                self.boolean(format!("{function}({}, {})", a.name, b.name))
            }
            Expr::Not(a) => {
                let a = self.of_kind(a, Kind::Boolean)?.name;
                self.boolean(format!("result(!{a}.x, {a})"))
            }
            Expr::IsNull(a) => {
                let a = self.emit(a)?.name;
                self.boolean(format!("is_null({a})"))
            }
            Expr::If(condition, a, b) => {
                let condition = self.of_kind(condition, Kind::Boolean)?.name;
                let a = self.emit(a)?;
                let b = self.of_kind(b, a.kind)?;
                let kind = a.kind;
                let span = hull(&a.span, &b.span);
                let [a, b] =
                    [a, b].map(|x| if kind == Kind::Integer { x.as_type(&span) } else { x.name });
                self.define(kind, span, format!("choose({condition}, {a}, {b})"))
            }
            Expr::In(a, list) => {
                let a = self.of_kind(a, Kind::Integer)?.name;
                let start = self.lists.len();
                self.lists.extend(list);
                self.lists[start..].sort_unstable();
                let place = self.literal((list.len() as i128) << 64 | start as i128)?;
                self.boolean(format!("is_in({a}, arguments.lists, {place})"))
            }
            Expr::Within(a, span) => self.within(a, span)?,
            Expr::ToFloat(a) => {
                let a = self.within(a, &signed(8))?.name;
                self.float(format!("as<double>({a})"))
            }
            Expr::ToSingle(a) => {
                let a = self.of_kind(a, Kind::Float)?.name;
                self.float(format!("to_single({a})"))
            }
            Expr::AddMonths(days, months) => {
                let days = self.within(days, &DAYS)?.name;
                let months = self.within(months, &MONTHS)?.name;
                self.integer(MOVED_DAYS, format!("add_months({days}, {months})"))
            }
            Expr::FloorDivide(a, divisor) => {
                let a = self.within(a, &signed(8))?;
                let [least, greatest] =
                    [a.span.start(), a.span.end()].map(|end| end.div_euclid((*divisor).into()));
                self.integer(
                    least..=greatest,
                    format!("floor_divide<{divisor}>(as<i64>({}))", a.name),
                )
            }
            Expr::Steps(a, steps) => {
                let a = self.within(a, &signed(8))?.name;
                let place = self.literal((steps.len() as i128) << 64 | self.lists.len() as i128)?;
                let item = |&(start, value): &(i64, i32)| {
                    i128::from(start) << 64 | i128::from(value as u32)
                };
                self.lists.extend(steps.iter().map(item));
                self.integer(signed(4), format!("step_at(as<i64>({a}), arguments.lists, {place})"))
            }
            Expr::Apply(function, a) => self.apply(*function, a)?,
            Expr::Text(text) => self.constant_text(text)?,
            Expr::Like(a, pattern) => self.like(a, pattern)?,
            Expr::Substring(a, skipped, kept) => self.substring(a, *skipped, *kept)?,
        })
    }

    fn apply(&mut self, function: Function, a: &Expr) -> Result<Value> {
        let mut on_float = |name: &str| {
            let a = self.of_kind(a, Kind::Float)?.name;
            Ok(self.float(format!("{name}({a})")))
        };
        match function {
            Function::Magnitude => on_float("float_magnitude"),
            Function::Round => on_float("float_round"),
            Function::SquareRoot => on_float("square_root"),
            Function::WholePart => {
                let a = self.of_kind(a, Kind::Float)?.name;
                Ok(self.integer(signed(16), format!("whole_part({a})")))
            }
            Function::MonthNumber => {
                let days = self.within(a, &DAYS)?.name;
                Ok(self.integer(MONTHS, format!("month_number({days})")))
            }
            Function::FirstDay => {
                let month = self.within(a, &MONTHS)?.name;
                Ok(self.integer(MOVED_DAYS, format!("first_day({month})")))
            }
            Function::Length => {
                let a = self.of_kind(a, Kind::Text)?.name;
                Ok(self.integer(0..=i32::MAX.into(), format!("character_count({a})")))
            }
        }
    }

    fn within(&mut self, expr: &Expr, span: &Span) -> Result<Value> {
        let value = self.of_kind(expr, Kind::Integer)?;
        Ok(self.narrow(value, span))
    }

    /// Checks that an integer lies in the range, unless it must.
    pub(super) fn narrow(&mut self, value: Value, span: &Span) -> Value {
        if holds(span, &value.span) {
            return value;
        }
        let least = *value.span.start().max(span.start());
        let greatest = *value.span.end().min(span.end());
        // No value passes a range that runs backwards.
        let (least, greatest) = if least > greatest { (1, 0) } else { (least, greatest) };
        let [from, to] = [least, greatest]
            .map(|end| format!("wide({:#x}, {:#x})", (end >> 64) as u64, end as u64));
        let span = least.min(greatest)..=greatest;
        let code = format!("within<i{}>({}, {from}, {to})", 8 * size_for(&span), value.name);
        self.define(Kind::Integer, span, code)
    }

    fn compare(&mut self, comparison: Comparison, values: [Value; 2]) -> Value {
        let symbol = ["==", "!=", "<", "<=", ">", ">="][comparison as usize];
        if values[0].kind == Kind::Text {
            let [a, b] = values.map(|value| value.name);
            let test = match comparison {
                Comparison::Equal | Comparison::NotEqual => {
                    format!("is_equal({a}.x, {b}.x) {symbol} true")
                }
                _ => format!("order({a}.x, {b}.x) {symbol} 0"),
            };
            return self.boolean(format!("result({test}, {a}, {b})"));
        }
        let [a, b] = values.map(|value| match value.kind {
            Kind::Float => self.integer(signed(8), format!("comparable({})", value.name)).name,
            _ => value.name,
        });
        self.boolean(format!("result({a}.x {symbol} {b}.x, {a}, {b})"))
    }

    fn on_integers(&mut self, operator: Operator, a: Value, b: Value) -> Value {
        let (function, apply): (_, fn(i128, i128) -> Option<i128>) = match operator {
            Operator::Add => ("add", i128::checked_add),
            Operator::Subtract => ("subtract", i128::checked_sub),
            Operator::Multiply => ("multiply", i128::checked_mul),
            Operator::Divide | Operator::Remainder => {
                let fits = -i128::MAX..=i128::MAX;
                let a = self.narrow(a, &fits);
                let b = self.narrow(b, &fits);
                let most = a.span.start().abs().max(a.span.end().abs());
                let both = hull(&(-most..=most), &b.span);
                let a = a.as_type(&both);
                let b = b.as_type(&both);
                let remainder = operator == Operator::Remainder;
                return self.integer(-most..=most, format!("divide<{remainder}>({a}, {b})"));
            }
        };
        let ends = |span: &Span| [*span.start(), *span.end()];
        let corners = ends(&a.span).into_iter().flat_map(|a| ends(&b.span).map(|b| apply(a, b)));
        let span = corners.map(|corner| corner.map(|corner| corner..=corner));
        let span = span.reduce(|all, next| Some(hull(&all?, &next?))).flatten();
        let checked = span.is_none();
        let span = span.unwrap_or(signed(16));
        // Wrapping in the result's type is exact, however wide the operands are.
        let a = a.as_type(&span);
        let b = b.as_type(&span);
        self.define(Kind::Integer, span, format!("{function}<{checked}>({a}, {b})"))
    }

    fn on_floats(&mut self, operator: Operator, a: &Value, b: &Value) -> Result<Value> {
        let kind = a.kind;
        let a = &a.name;
        let b = &b.name;
        let code = match (kind, operator) {
            (Kind::Float, Operator::Add) => format!("{a}.x + {b}.x"),
            (Kind::Float, Operator::Subtract) => format!("{a}.x - {b}.x"),
            (Kind::Float, Operator::Multiply) => format!("multiply_unfused({a}.x, {b}.x)"),
            (Kind::Float, Operator::Divide) => format!("{a}.x / {b}.x"),
            _ => return Err(Error::Unsupported(format!("there is no {operator:?} on {kind:?}"))),
        };
        Ok(self.float(format!("float_result({code}, {a}, {b})")))
    }
}
