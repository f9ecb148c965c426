//! About how many rows an operator gives, and what their columns are like.
//!
//! It follows Selinger et al. (1979): terms are independent, values are spread evenly, and the keys
//! of a join's smaller side are among those of the larger. No answer depends on it.

mod filters;
mod tables;

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::JoinType;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;

pub(crate) use tables::number;
#[cfg(feature = "gpu")]
pub(crate) use tables::{distinct_values, share_of_table};

use crate::scan::bind::{Expr, columns_of};

/// The share of rows that a term keeps, if nothing is known about it.
const UNKNOWN_SHARE: f64 = 0.25;

/// What a value of varying length is taken to weigh: a view, and some text.
const VARYING_BYTES: f64 = 24.0;

#[derive(Debug, Clone)]
pub(crate) struct Estimate {
    /// At least 1.
    pub(crate) rows: f64,
    pub(crate) columns: Vec<ColumnEstimate>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct ColumnEstimate {
    /// Other than null, and at least 1.
    pub(crate) distinct: f64,
    /// The same before any filter, and the rows of its table then.
    pub(crate) stored_distinct: f64,
    pub(crate) stored_rows: f64,
    pub(crate) null_share: f64,
    /// The least and the greatest value, as [`number`] gives them.
    pub(crate) bounds: Option<(f64, f64)>,
    /// Those of a value in memory.
    pub(crate) bytes: f64,
}

impl ColumnEstimate {
    fn unknown(data_type: &DataType, rows: f64) -> Self {
        let distinct = if data_type == &DataType::Boolean { 2.0 } else { rows };
        Self {
            distinct,
            stored_distinct: distinct,
            stored_rows: rows,
            null_share: 0.0,
            bounds: None,
            bytes: data_type.primitive_width().map_or(VARYING_BYTES, |bytes| bytes as f64),
        }
    }
}

impl Estimate {
    /// For `plan`, given those for its inputs. `None` for a table of unknown size.
    pub(crate) fn of(plan: &dyn ExecutionPlan, inputs: &[Self]) -> Option<Self> {
        let schema = plan.schema();
        let estimate = match inputs {
            [] => tables::of_leaf(plan)?,
            [input] => Self::above(plan, input),
            [first, ..] if plan.is::<UnionExec>() => first.united(&inputs[1..]),
            [left, right] => Self::of_join(plan, left, right).unwrap_or_else(|| left.clone()),
            [first, ..] => first.clone(),
        };
        let limit = plan.fetch().map_or(f64::INFINITY, |fetch| fetch as f64);
        let rows = estimate.rows.min(limit);
        Some(estimate.with_rows(rows).fitted(&schema))
    }

    fn above(plan: &dyn ExecutionPlan, input: &Self) -> Self {
        let input_schema = plan.children()[0].schema();
        if let Some(filter) = plan.downcast_ref::<FilterExec>() {
            input.clone().filtered(filter.predicate()).selected(filter.projection().as_deref())
        } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            input.projected(projection.projection_expr().expr_iter(), &input_schema)
        } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>()
            && aggregate.mode().input_mode() == AggregateInputMode::Raw
        {
            let keys = input.projected(aggregate.group_expr().input_exprs(), &input_schema);
            let groups = keys.columns.iter().map(|key| key.distinct).product::<f64>();
            keys.with_rows(groups.min(input.rows))
        } else {
            input.clone()
        }
    }

    fn of_join(plan: &dyn ExecutionPlan, left: &Self, right: &Self) -> Option<Self> {
        let (kind, keys, has_filter, projection) =
            if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
                (*join.join_type(), join.on(), join.filter().is_some(), join.projection.as_deref())
            } else if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
                (*join.join_type(), &[][..], join.filter().is_some(), join.projection().as_deref())
            } else {
                plan.is::<CrossJoinExec>().then_some((JoinType::Inner, &[][..], false, None))?
            };
        let keys = Vec::from_iter(keys.iter().map(|(a, b)| (left.value(a), right.value(b))));
        let kept = if has_filter { UNKNOWN_SHARE } else { 1.0 };
        let values = keys.iter().map(|(a, b)| a.distinct.max(b.distinct)).product::<f64>();
        let pairs = left.rows * right.rows / values * dependence(&keys) * kept;
        // The share of a side's rows that have a match.
        let left_share = keys.iter().map(|(a, b)| b.distinct / a.distinct).fold(1.0, f64::min);
        let right_share = keys.iter().map(|(a, b)| a.distinct / b.distinct).fold(1.0, f64::min);
        let matched = |side: &Self, share: f64| pairs.min(side.rows * share);
        let unmatched =
            |side: &Self, share| (side.rows - matched(side, share)).max(side.rows * UNKNOWN_SHARE);
        let both = Self { rows: pairs, columns: [&left.columns[..], &right.columns].concat() };
        let joined = match kind {
            JoinType::Inner => both.with_rows(pairs),
            JoinType::Left => both.with_rows(pairs.max(left.rows)),
            JoinType::Right => both.with_rows(pairs.max(right.rows)),
            JoinType::Full => both.with_rows(pairs.max(left.rows + right.rows)),
            JoinType::LeftSemi => left.clone().with_rows(matched(left, left_share)),
            JoinType::RightSemi => right.clone().with_rows(matched(right, right_share)),
            JoinType::LeftAnti => left.clone().with_rows(unmatched(left, left_share)),
            JoinType::RightAnti => right.clone().with_rows(unmatched(right, right_share)),
            JoinType::LeftMark => left.clone(),
            JoinType::RightMark => right.clone(),
        };
        Some(joined.selected(projection))
    }

    fn united(&self, others: &[Self]) -> Self {
        let mut all = self.clone();
        for other in others {
            all.rows += other.rows;
            for (own, other) in all.columns.iter_mut().zip(&other.columns) {
                own.distinct = own.distinct.max(other.distinct);
                own.stored_distinct = own.stored_distinct.max(other.stored_distinct);
                own.stored_rows += other.stored_rows;
                own.bounds =
                    own.bounds.zip(other.bounds).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
            }
        }
        all
    }

    pub(crate) fn with_rows(mut self, rows: f64) -> Self {
        self.rows = rows.clamp(1.0, f64::from(f32::MAX));
        self.columns.iter_mut().for_each(|column| column.distinct = column.distinct.min(self.rows));
        self
    }

    /// With just the columns of `schema`. An operator's own come after those of its input.
    fn fitted(mut self, schema: &Schema) -> Self {
        self.columns.truncate(schema.fields().len());
        let added = schema.fields().iter().skip(self.columns.len());
        self.columns
            .extend(added.map(|field| ColumnEstimate::unknown(field.data_type(), self.rows)));
        self
    }

    fn selected(self, columns: Option<&[usize]>) -> Self {
        let Some(columns) = columns else { return self };
        Self {
            rows: self.rows,
            columns: columns.iter().map(|&column| self.column(column)).collect(),
        }
    }

    fn projected(&self, exprs: impl IntoIterator<Item = Expr>, schema: &Schema) -> Self {
        let output = |expr: Expr| match expr.downcast_ref::<Column>() {
            Some(column) => self.column(column.index()),
            None => {
                let data_type = expr.data_type(schema).unwrap_or(DataType::Null);
                let ColumnEstimate { bytes, distinct, .. } =
                    ColumnEstimate::unknown(&data_type, self.rows);
                let value = self.value(&expr);
                ColumnEstimate { bytes, distinct: distinct.min(value.distinct), ..value }
            }
        };
        Self { rows: self.rows, columns: exprs.into_iter().map(output).collect() }
    }

    /// A mark join's last column is past those that it was given.
    fn column(&self, index: usize) -> ColumnEstimate {
        let mark = || ColumnEstimate::unknown(&DataType::Boolean, self.rows);
        self.columns.get(index).copied().unwrap_or_else(mark)
    }

    /// An expression has at most as many values as its columns have together.
    pub(crate) fn value(&self, expr: &Expr) -> ColumnEstimate {
        if let Some(column) = column_within(expr) {
            return self.column(column);
        }
        let columns = columns_of([expr]).into_iter().map(|column| self.column(column).distinct);
        let distinct = columns.product::<f64>().min(self.rows);
        let unknown = ColumnEstimate::unknown(&DataType::Int64, self.rows);
        ColumnEstimate { distinct, stored_distinct: distinct, ..unknown }
    }

    /// Those of a row in memory.
    pub(crate) fn row_bytes(&self) -> f64 {
        self.columns.iter().map(|column| column.bytes).sum()
    }
}

/// The column that `expr` is, or casts.
fn column_within(expr: &Expr) -> Option<usize> {
    match expr.downcast_ref::<CastExpr>() {
        Some(cast) => column_within(cast.expr()),
        None => expr.downcast_ref::<Column>().map(Column::index),
    }
}

/// How many times more pairs match on several keys than would if those were independent. Such keys
/// mostly name a row of the smaller table, and so have no more values together than it has rows.
pub(crate) fn dependence(keys: &[(ColumnEstimate, ColumnEstimate)]) -> f64 {
    let values = || keys.iter().map(|(a, b)| a.stored_distinct.max(b.stored_distinct));
    let rows = keys.iter().map(|(a, b)| a.stored_rows.min(b.stored_rows)).fold(1.0, f64::max);
    (values().product::<f64>() / values().fold(rows, f64::max)).max(1.0)
}
