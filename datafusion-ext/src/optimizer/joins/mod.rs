//! Chooses the order of joins, and the side on which each builds its table, from estimates.

mod build;
mod graph;
mod order;
mod semi;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::{ConfigOnlyContext, PhysicalOptimizerContext};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::estimate::Estimate;
use crate::scan::exec::FletchScan;
use graph::Graph;
use semi::SemiJoin;

type Plan = Arc<dyn ExecutionPlan>;

/// What a row of a hash table costs besides its columns, in bytes.
const SLOT_BYTES: f64 = 32.0;

/// One thread builds a shared table while the others wait, so it has no more rows than this.
const MOST_SHARED_ROWS: f64 = (1 << 22) as f64;

/// DataFusion's rule that chooses sides, which keeps the plans that read no Fletch file, and those
/// with a table of unknown size.
#[derive(Debug)]
pub(crate) struct PlanJoins(pub(crate) Arc<dyn PhysicalOptimizerRule + Send + Sync>);

impl PlanJoins {
    /// The name of the rule that it wraps.
    pub(crate) const AROUND: &str = "join_selection";
}

impl PhysicalOptimizerRule for PlanJoins {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        self.optimize_with_context(plan, &ConfigOnlyContext::new(options))
    }

    fn optimize_with_context(
        &self,
        plan: Plan,
        context: &dyn PhysicalOptimizerContext,
    ) -> Result<Plan> {
        let options = context.config_options();
        let has = |test: fn(&Plan) -> bool| plan.exists(|node| Ok(test(node)));
        if options.optimizer.join_reordering
            && has(|node| node.children().len() > 1)?
            && has(|node| FletchScan::config(node.as_ref()).is_some())?
            && !has(|node| node.boundedness().is_unbounded())?
            && let Some(planned) = (Planner { options }).plan(&plan)?
        {
            return Ok(planned.plan);
        }
        self.0.optimize_with_context(plan, context)
    }

    fn name(&self) -> &str {
        "fletch_plan_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

struct Planned {
    plan: Plan,
    estimate: Estimate,
}

#[derive(Clone, Copy)]
struct Planner<'a> {
    options: &'a ConfigOptions,
}

impl Planner<'_> {
    /// `None` if a table's size is unknown.
    fn plan(self, plan: &Plan) -> Result<Option<Planned>> {
        if let Some(graph) = Graph::of(plan)? {
            let Some(tables) = self.plan_all(&graph.tables)? else { return Ok(None) };
            let tree = order::choose(&graph, &tables);
            return build::joins(self, &graph, tables, &tree).map(Some);
        }
        if let Some(semi) = SemiJoin::of(plan)? {
            return semi.plan(self);
        }
        let Some(inputs) = self.plan_all(plan.children())? else { return Ok(None) };
        self.above(plan, inputs)
    }

    /// The last operator of `plan`, on inputs that have been planned.
    fn above(self, plan: &Plan, inputs: Vec<Planned>) -> Result<Option<Planned>> {
        let (inputs, estimates): (_, Vec<_>) =
            inputs.into_iter().map(|input| (input.plan, input.estimate)).unzip();
        let Some(estimate) = Estimate::of(plan.as_ref(), &estimates) else { return Ok(None) };
        let plan = replace_children_if_necessary(Arc::clone(plan), inputs)?;
        let plan = match &estimates[..] {
            [left, right] => self.choose_sides(plan, left, right)?,
            _ => plan,
        };
        Ok(Some(Planned { plan, estimate }))
    }

    fn plan_all<'p>(
        self,
        plans: impl IntoIterator<Item = &'p Plan>,
    ) -> Result<Option<Vec<Planned>>> {
        plans.into_iter().map(|plan| self.plan(plan)).collect()
    }

    /// Puts the lighter input of a join on the left, which is the side that is held in memory.
    fn choose_sides(self, plan: Plan, left: &Estimate, right: &Estimate) -> Result<Plan> {
        let weight = |side: &Estimate| side.rows * (SLOT_BYTES + side.row_bytes());
        let swaps = weight(left) > weight(right);
        if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
            let swaps = swaps && join.join_type().supports_swap() && !join.null_aware;
            let mode = match join.partition_mode() {
                // It must see all keys to know of a null among them.
                _ if join.null_aware => PartitionMode::CollectLeft,
                PartitionMode::Auto if swaps => self.mode(right, left),
                PartitionMode::Auto => self.mode(left, right),
                given => *given,
            };
            return match swaps {
                true => join.swap_inputs(mode),
                false => join.builder().with_partition_mode(mode).build_exec(),
            };
        }
        match (plan.downcast_ref::<CrossJoinExec>(), plan.downcast_ref::<NestedLoopJoinExec>()) {
            (Some(join), _) if swaps => join.swap_inputs(),
            (_, Some(join)) if swaps && join.join_type().supports_swap() => join.swap_inputs(),
            _ => Ok(plan),
        }
    }

    /// One table for all partitions spares the probe side a shuffle, and gives its scan a plain filter.
    fn mode(self, build: &Estimate, probe: &Estimate) -> PartitionMode {
        let small = self.options.optimizer.hash_join_single_partition_threshold_rows as f64;
        let partitions = self.options.execution.target_partitions as f64;
        let pays = small > 0.0 && build.rows < MOST_SHARED_ROWS.min(probe.rows / partitions);
        if build.rows < small || pays {
            PartitionMode::CollectLeft
        } else {
            PartitionMode::Partitioned
        }
    }
}
