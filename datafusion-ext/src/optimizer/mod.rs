//! What Fletch tells DataFusion's planner, and the rules that it adds.

pub(crate) mod estimate;
pub(crate) mod failure;
pub(crate) mod guards;
pub(crate) mod joins;
pub(crate) mod statistics;
pub(crate) mod views;

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::repartition::RepartitionExec;

/// Whether it only moves rows between partitions or tasks.
pub(crate) fn only_moves_rows(plan: &Arc<dyn ExecutionPlan>) -> bool {
    plan.is::<RepartitionExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<CooperativeExec>()
}
