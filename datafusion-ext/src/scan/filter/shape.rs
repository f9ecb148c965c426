//! Recognises the predicates that the codec can run on packed data.

use std::ops::RangeInclusive;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, LikeExpr, Literal};
use fletch_codec::{Comparison, Predicate, Substrings};

use crate::scan::bind::Expr;

/// For `column operator constant`, or its mirror image, where both have the same type. That means the
/// same unit and scale.
pub(super) fn comparison<'a>(
    expr: &'a Expr,
    schema: &Schema,
) -> Option<(usize, Operator, &'a ScalarValue)> {
    let binary = expr.downcast_ref::<BinaryExpr>()?;
    let (column, op, constant) = match binary.left().is::<Column>() {
        true => (binary.left(), *binary.op(), binary.right()),
        false => (binary.right(), binary.op().swap()?, binary.left()),
    };
    let column = column.downcast_ref::<Column>()?.index();
    let constant = constant.downcast_ref::<Literal>()?.value();
    (schema.field(column).data_type() == &constant.data_type()).then_some((column, op, constant))
}

/// The column that `expr` compares with a constant, and the codec's own form of that, if it runs
/// on packed integers. Other terms are faster here, where a verdict on a dictionary is kept.
pub(super) fn packed(expr: &Expr, schema: &Schema) -> Option<(usize, Predicate)> {
    let (column, op, constant) = comparison(expr, schema)?;
    let comparison = match op {
        Operator::Eq => Comparison::Equal,
        Operator::Lt => Comparison::Less,
        Operator::LtEq => Comparison::LessOrEqual,
        Operator::Gt => Comparison::Greater,
        Operator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    };
    let predicate = Predicate::compare(comparison, &constant.to_scalar().ok()?).ok()?;
    predicate.integers().map(|_| (column, predicate))
}

/// The same as a range of the stored integers.
pub(super) fn range(expr: &Expr, schema: &Schema) -> Option<(usize, RangeInclusive<i128>)> {
    let (column, predicate) = packed(expr, schema)?;
    Some((column, predicate.integers()?))
}

/// For `column [NOT] LIKE '%a%b%'`: the substrings, and whether it is negated. A pattern that is
/// anchored is decided by a few bytes of a decoded string, which is faster than all of its codes.
pub(super) fn substrings(expr: &Expr) -> Option<(Substrings, bool)> {
    let like = expr
        .downcast_ref::<LikeExpr>()
        .filter(|like| !like.case_insensitive() && like.expr().is::<Column>())?;
    let inner = pattern(like)?
        .strip_prefix('%')?
        .strip_suffix('%')
        .filter(|inner| !inner.contains(['_', '\\']))?;
    Some((Substrings::new(inner.split('%'))?, like.negated()))
}

pub(crate) fn pattern(like: &LikeExpr) -> Option<&str> {
    like.pattern().downcast_ref::<Literal>()?.value().try_as_str()?
}
