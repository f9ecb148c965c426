//! Makes an error of a panic in a worker's plan.
//!
//! `datafusion-distributed` polls each partition in a task that nobody joins. After a panic there,
//! such as Parquet's on some damaged files, the partition would seem to have ended.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::common::exec_err;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion_distributed::{
    BroadcastExec, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse,
};
use futures::StreamExt;

use super::Plan;
use crate::bind::Expr;

pub(super) fn catch(event: WorkerPlanRewriteEvent) -> Result<WorkerPlanRewriteEventResponse> {
    let guard = |plan| Arc::new(CatchPanics(plan)) as Plan;
    // A head of these kinds is replaced before the plan runs.
    let plan = match event.plan.is::<RepartitionExec>() || event.plan.is::<BroadcastExec>() {
        true => event.plan.map_children(|input| Ok(Transformed::yes(guard(input))))?.data,
        false => guard(event.plan),
    };
    Ok(WorkerPlanRewriteEventResponse::new(plan))
}

/// Takes the place of a node and adds none, since metrics find their nodes by position.
#[derive(Debug)]
struct CatchPanics(Plan);

impl DisplayAs for CatchPanics {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt_as(format, f)
    }
}

impl ExecutionPlan for CatchPanics {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(self.0.as_ref())
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.0.children()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self(replace_children_if_necessary(Arc::clone(&self.0), children)?)))
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.0.apply_expressions(f)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let batches = AssertUnwindSafe(self.0.execute(partition, context)?).catch_unwind();
        let batches = batches.map(|batch| {
            batch.unwrap_or_else(|payload| {
                let text = payload.downcast_ref::<String>().map(String::as_str);
                let cause = text.or(payload.downcast_ref::<&str>().copied());
                exec_err!("damaged or unsupported data: {}", cause.unwrap_or("no cause given"))
            })
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.0.metrics()
    }
}
