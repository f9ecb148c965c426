//! Moves a semi join, such as `key IN (SELECT ..)`, beneath the inner joins that multiply its rows.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;

use super::graph::Graph;
use super::{Plan, Planned, Planner, build, order};
use crate::optimizer::failure::{conditions_cannot_fail, plan_cannot_fail};
use crate::optimizer::guards::pushdown::passes_semi_join;
use crate::scan::bind::Expr;

/// A semi join above some inner joins, whose keys are all from one of their tables.
pub(super) struct SemiJoin<'a> {
    plan: &'a Plan,
    join: &'a HashJoinExec,
    graph: Graph,
    table: usize,
    /// With the left keys on that table's columns.
    on: Vec<(Expr, Expr)>,
}

impl<'a> SemiJoin<'a> {
    pub(super) fn of(plan: &'a Plan) -> Result<Option<Self>> {
        let Some(join) = plan.downcast_ref::<HashJoinExec>() else { return Ok(None) };
        // Further down, it meets other rows, and its subquery runs even if the joins give none.
        let may_move = *join.join_type() == JoinType::LeftSemi
            && join.filter().is_none()
            && join.projection.is_none()
            && join.fetch().is_none()
            && join.schema() == join.left().schema()
            && conditions_cannot_fail(join)
            && plan_cannot_fail(join.right());
        let graph = may_move.then(|| Graph::of(join.left())).transpose()?.flatten();
        let Some(graph) = graph else { return Ok(None) };

        let keys = join.on().iter().map(|(key, _)| graph.numbered(key, &graph.outputs));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let tables = keys.iter().fold(0, |all, key| all | graph.tables_of(key));
        if !tables.is_power_of_two() {
            return Ok(None);
        }
        let table = tables.trailing_zeros() as usize;
        let columns = graph.columns_of_table(table);
        let on = keys.iter().zip(join.on());
        let on = on.map(|(key, (_, right))| Ok((graph.placed(key, &columns)?, Arc::clone(right))));
        let on = on.collect::<Result<Vec<_>>>()?;
        // The filters of the inner joins should still reach the table.
        let tested = graph.tables[table].schema();
        let subquery = join.right().schema();
        let mut names = tested.fields().iter().map(|field| field.name());
        let lets_filters_pass = names.all(|name| passes_semi_join(name, [&tested, &subquery], &on));
        Ok(lets_filters_pass.then_some(Self { plan, join, graph, table, on }))
    }

    /// It tests that table or the result of the joins, whichever has fewer rows.
    pub(super) fn plan(self, planner: Planner) -> Result<Option<Planned>> {
        let Self { plan, join, graph, table, on } = self;
        let (Some(mut tables), Some(keys)) =
            (planner.plan_all(&graph.tables)?, planner.plan(join.right())?)
        else {
            return Ok(None);
        };
        let tree = order::choose(&graph, &tables);
        if matches!(tree, order::Tree::Join(_, rows) if rows < tables[table].estimate.rows) {
            let joined = build::joins(planner, &graph, tables, &tree)?;
            return planner.above(plan, vec![joined, keys]);
        }
        let inputs = vec![tables.remove(table), keys];
        let sides = inputs.iter().map(|input| Arc::clone(&input.plan)).collect();
        let moved = join.builder().with_on(on).with_new_children(sides)?.build_exec()?;
        let Some(tested) = planner.above(&moved, inputs)? else { return Ok(None) };
        tables.insert(table, tested);
        let tree = order::choose(&graph, &tables);
        build::joins(planner, &graph, tables, &tree).map(Some)
    }
}
