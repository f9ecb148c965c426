//! Which expressions and plans give a result for every row. Those may run on rows that a query
//! would spare them.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr,
    Literal, NotExpr,
};
use datafusion::physical_expr::split_conjunction;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::guards::pruning::values;
use super::only_moves_rows;
use crate::scan::bind::Expr;
use crate::scan::exec::FletchScan;
use crate::scan::filter::{is_dynamic, like_pattern};
use crate::translate::arithmetic::{digits, range};

/// Whether no value in its tables can make `plan` fail, given that they fit the tables' types. False
/// unless that is known.
pub(crate) fn plan_cannot_fail(plan: &Arc<dyn ExecutionPlan>) -> bool {
    let input = || plan.children()[0].schema();
    let is_safe = if let Some(scan) = FletchScan::config(plan.as_ref()) {
        let table = scan.file_source.table_schema().table_schema();
        let filter = scan.file_source.filter();
        let terms = filter.iter().flat_map(split_conjunction).filter(|term| !is_dynamic(term));
        let outputs = scan.file_source.projection().into_iter().flat_map(|all| all.expr_iter());
        terms.cloned().chain(outputs).all(|expr| cannot_fail(&expr, table))
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        cannot_fail(filter.predicate(), &input())
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        projection.expr().iter().all(|output| cannot_fail(&output.expr, &input()))
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        conditions_cannot_fail(join)
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        let calls = aggregate.aggr_expr();
        let mut exprs = aggregate.group_expr().input_exprs();
        exprs.extend(calls.iter().flat_map(|call| call.expressions()));
        exprs.extend(aggregate.filter_expr().iter().flatten().cloned());
        // Sums wrap.
        calls.iter().all(|call| ["count", "sum", "min", "max"].contains(&call.fun().name()))
            && exprs.iter().all(|expr| cannot_fail(expr, &aggregate.input_schema()))
    } else {
        only_moves_rows(plan)
    };
    is_safe && plan.children().into_iter().all(plan_cannot_fail)
}

/// The same for a join's keys and its filter.
pub(crate) fn conditions_cannot_fail(join: &HashJoinExec) -> bool {
    let left = join.left().schema();
    let right = join.right().schema();
    join.on().iter().all(|(a, b)| cannot_fail(a, &left) && cannot_fail(b, &right))
        && join.filter().is_none_or(|filter| cannot_fail(filter.expression(), filter.schema()))
}

/// False unless it is known not to.
pub(crate) fn cannot_fail(expr: &Expr, schema: &Schema) -> bool {
    let type_of = |expr: &Expr| expr.data_type(schema).unwrap_or(DataType::Null);
    let is_safe = if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
        use Operator::*;
        match binary.op() {
            And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom => {
                true
            }
            // Integers wrap.
            Plus | Minus | Multiply => {
                let from = type_of(binary.left());
                from == type_of(binary.right()) && (from.is_integer() || from.is_floating())
            }
            _ => false,
        }
    } else if let Some(cast) = expr.downcast_ref::<CastExpr>() {
        holds_all(values(&type_of(cast.expr())), cast.cast_type())
    } else if let Some(like) = expr.downcast_ref::<LikeExpr>() {
        like_pattern(like).is_some()
    } else {
        expr.is::<Column>()
            || expr.is::<Literal>()
            || expr.is::<NotExpr>()
            || expr.is::<IsNullExpr>()
            || expr.is::<IsNotNullExpr>()
            || expr.is::<InListExpr>()
            || expr.is::<CaseExpr>()
    };
    is_safe && expr.children().into_iter().all(|child| cannot_fail(child, schema))
}

/// Whether every value of one type can be cast to the other.
fn holds_all(from: &DataType, to: &DataType) -> bool {
    let whole_digits = |data_type: &DataType| match digits(data_type) {
        Some((precision, scale)) => Some((i32::from(precision) - scale, scale)),
        None => data_type.is_integer().then(|| (range(data_type).end().ilog10() as i32 + 1, 0)),
    };
    if from.is_integer() && to.is_integer() {
        range(to).contains(range(from).start()) && range(to).contains(range(from).end())
    } else if let Some((from, to)) =
        whole_digits(from).zip(whole_digits(to).filter(|_| to.is_decimal()))
    {
        from.0 <= to.0 && from.1 <= to.1
    } else {
        from == to
            || (from.is_numeric() && to.is_floating())
            || (from.is_string() && to.is_string())
    }
}
