//! An operator whose batches pass through a function on their way out.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::{CardinalityEffect, replace_children_if_necessary};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use crate::scan::bind::Expr;

type Plan = Arc<dyn ExecutionPlan>;

/// Is given the outcome of starting one partition.
pub(crate) type Watch = fn(Result<SendableRecordBatchStream>) -> Result<SendableRecordBatchStream>;

/// Takes the place of an operator and adds none, since a worker's metrics find theirs by position.
/// It is for plans that have been optimized.
#[derive(Debug)]
pub(crate) struct Watched {
    inner: Plan,
    watch: Watch,
}

impl Watched {
    pub(crate) fn plan(inner: Plan, watch: Watch) -> Plan {
        Arc::new(Self { inner, watch })
    }
}

impl DisplayAs for Watched {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.fmt_as(format, f)
    }
}

impl ExecutionPlan for Watched {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(self.inner.as_ref())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.inner.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.inner.children()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let inner = replace_children_if_necessary(Arc::clone(&self.inner), children)?;
        Ok(Self::plan(inner, self.watch))
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Ok(Self::plan(Arc::clone(&self.inner).reset_state()?, self.watch))
    }

    fn with_new_state(&self, state: Arc<dyn std::any::Any + Send + Sync>) -> Option<Plan> {
        Some(Self::plan(self.inner.with_new_state(state)?, self.watch))
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.inner.apply_expressions(f)
    }

    fn dynamic_expressions_produced(&self) -> Vec<Expr> {
        self.inner.dynamic_expressions_produced()
    }

    fn fetch(&self) -> Option<usize> {
        self.inner.fetch()
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        self.inner.cardinality_effect()
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.inner.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.inner.statistics_from_inputs(inputs, args)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        (self.watch)(self.inner.execute(partition, context))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.inner.metrics()
    }
}
