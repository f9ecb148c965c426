//! Translates DataFusion's joins, which differ only in how the CPU runs them.

use std::sync::Arc;

use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use fletch_kernels::relational::{Join, JoinKind, Step};

use super::node::{Node, Order, test};
use super::planner::{Plan, Planner, order_after, reason};
use crate::gpu::Reason;
use crate::scan::bind::Expr;

/// What the join operators have in common.
struct Parts<'a> {
    join_type: JoinType,
    on: &'a [(Expr, Expr)],
    filter: Option<&'a JoinFilter>,
    projection: Option<&'a [usize]>,
    nulls_match: bool,
    is_null_aware: bool,
}

impl<'a> Parts<'a> {
    fn of(plan: &'a Plan) -> Option<Self> {
        let cross = Self {
            join_type: JoinType::Inner,
            on: &[],
            filter: None,
            projection: None,
            nulls_match: false,
            is_null_aware: false,
        };
        if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
            Some(Self {
                join_type: join.join_type,
                on: join.on(),
                filter: join.filter(),
                projection: join.projection.as_deref(),
                nulls_match: join.null_equality == NullEquality::NullEqualsNull,
                is_null_aware: join.null_aware,
            })
        } else if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
            let projection = join.projection().as_deref();
            Some(Self { join_type: *join.join_type(), filter: join.filter(), projection, ..cross })
        } else {
            plan.is::<CrossJoinExec>().then_some(cross)
        }
    }

    /// The GPU's kind, and whether the inputs change places for it.
    fn kind(&self) -> Result<(JoinKind, bool), Reason> {
        Ok(match self.join_type {
            _ if self.is_null_aware && (self.filter.is_some() || self.nulls_match) => {
                return Err("the GPU has no correlated NOT IN".into());
            }
            JoinType::LeftAnti if self.is_null_aware => (JoinKind::NotIn, false),
            JoinType::Inner => (JoinKind::Inner, false),
            JoinType::Left => (JoinKind::Left, false),
            JoinType::Right => (JoinKind::Right, false),
            JoinType::Full => (JoinKind::Full, false),
            JoinType::LeftSemi => (JoinKind::Semi, false),
            JoinType::RightSemi => (JoinKind::Semi, true),
            JoinType::LeftAnti => (JoinKind::Anti, false),
            JoinType::RightAnti => (JoinKind::Anti, true),
            JoinType::LeftMark => (JoinKind::Mark, false),
            JoinType::RightMark => (JoinKind::Mark, true),
        })
    }
}

impl Planner {
    pub(super) fn join(&mut self, plan: &Plan) -> Result<Node, Reason> {
        let parts = Parts::of(plan).ok_or_else(|| format!("the GPU has no {}", plan.name()))?;
        self.work.joins = true;
        let (kind, swaps) = parts.kind()?;
        let left = self.node(plan.children()[0])?;
        let right = self.node(plan.children()[1])?;
        // DataFusion may sort a join's right input in place of its result.
        let keeps_right_order =
            right.order == Order::Sorted && plan.maintains_input_order() == [false, true];
        let gives_pairs = matches!(kind, JoinKind::Inner | JoinKind::Right);
        let order = match keeps_right_order {
            // It also takes one row's matches to be in the left input's order, which here they are not.
            true if gives_pairs && left.order != Order::None => Order::Lost,
            true => Order::Sorted,
            false => order_after(plan.as_ref(), &[left.order, right.order]),
        };
        for (key, _) in parts.on {
            let data_type = key.data_type(&left.schema).map_err(reason)?;
            if data_type.is_floating() {
                return Err(format!("the GPU cannot join on {data_type}"));
            }
        }

        // Each input has its own columns, and then its keys.
        let mut widths = [&left, &right].map(|node| node.schema.fields().len());
        let mut inputs = [
            left.extend(self.bind_all(parts.on.iter().map(|(key, _)| Arc::clone(key)))?)?,
            right.extend(self.bind_all(parts.on.iter().map(|(_, key)| Arc::clone(key)))?)?,
        ];
        if swaps {
            inputs.reverse();
            widths.reverse();
        }
        let second_start = widths[0] + parts.on.len();
        let residual = parts.filter.map(|filter| {
            let positions = filter.column_indices().iter().map(|column| {
                let is_first = (column.side == JoinSide::Left) != swaps;
                if is_first { column.index } else { second_start + column.index }
            });
            let terms = [self.bind(Arc::clone(filter.expression()))?];
            test(&terms, filter.schema(), &Vec::from_iter(positions))
        });
        let join = Join {
            inputs,
            keys: (0..parts.on.len()).map(|key| widths.map(|width| width + key)).collect(),
            nulls_match: parts.nulls_match,
            residual: residual.transpose()?,
            keeps_right_order,
            kind,
        };

        let after_first = match kind {
            JoinKind::Semi | JoinKind::Anti | JoinKind::NotIn => 0,
            JoinKind::Mark => 1,
            _ => widths[1],
        };
        let mut columns =
            Vec::from_iter((0..widths[0]).chain(second_start..second_start + after_first));
        if let Some(projection) = parts.projection {
            columns = projection.iter().map(|&column| columns[column]).collect();
        }
        Ok(Node {
            step: Step::Select(Step::Join(join.into()).into(), columns),
            schema: plan.schema(),
            order,
        })
    }
}
