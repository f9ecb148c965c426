//! A part of a plan that workers divide by its largest table.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::Partitioning;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};

use super::GpuPlanExec;
use super::planner::Plan;
use crate::optimizer::only_moves_rows;
use crate::scan::bind::Expr;
use crate::scan::exec::FletchScan;

/// A [`GpuPlanExec`] that passes for a scan of one of its tables. So no stage ends inside it, and
/// each worker joins its share of that table with the whole of the others.
///
/// The rows of all shares together must be those of the plan, as they are for slices.
#[derive(Debug)]
pub(crate) struct GpuShareExec {
    pub(crate) whole: GpuPlanExec,
    /// The place of the divided table among the scans, from the left.
    pub(crate) table: usize,
    /// `whole`, in as many partitions as its operators have.
    spread: Plan,
}

impl GpuShareExec {
    pub(crate) fn try_new(whole: GpuPlanExec, table: usize) -> Result<Self> {
        let mut spread: Plan = Arc::new(whole.clone());
        let partitions = whole.input().output_partitioning().partition_count();
        if partitions > 1 {
            let in_turn = Partitioning::RoundRobinBatch(partitions);
            spread = Arc::new(RepartitionExec::try_new(spread, in_turn)?);
        }
        Ok(Self { whole, table, spread })
    }

    /// That of the divided table.
    pub(crate) fn scan(&self) -> Option<&FileScanConfig> {
        operators(self.whole.input()).into_iter().filter_map(FletchScan::config).nth(self.table)
    }

    /// The same work on other files of that table.
    #[cfg_attr(not(feature = "cluster"), expect(dead_code))]
    pub(crate) fn with_scan(&self, share: &FileScanConfig) -> Result<Plan> {
        let mut scans = 0..;
        let work = Arc::clone(self.whole.input()).transform_up(|node| {
            let is_scan = FletchScan::config(node.as_ref()).is_some();
            Ok(match is_scan && scans.next() == Some(self.table) {
                true => Transformed::yes(FletchScan::exec(share.clone())),
                false => Transformed::no(node),
            })
        });
        self.with_work(work?.data)
    }

    fn with_work(&self, work: Plan) -> Result<Plan> {
        Ok(Arc::new(Self::try_new(self.whole.with_input(work), self.table)?))
    }
}

/// Each before its inputs.
fn operators(plan: &Plan) -> Vec<&dyn ExecutionPlan> {
    let own = (!only_moves_rows(plan)).then_some(plan.as_ref());
    own.into_iter().chain(plan.children().into_iter().flat_map(operators)).collect()
}

impl DisplayAs for GpuShareExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let names = Vec::from_iter(operators(self.whole.input()).into_iter().map(|op| op.name()));
        write!(f, "GpuShareExec: operators=[{}]", names.join(", "))?;
        let groups = self.scan().into_iter().flat_map(|scan| &scan.file_groups);
        if let Some(file) = groups.flat_map(|group| group.iter()).next() {
            write!(f, ", divides={}", file.path())?;
        }
        match self.whole.rest_on_cpu() {
            [] => Ok(()),
            reasons => write!(f, ", rest_on_cpu={}", reasons.join("; ")),
        }
    }
}

impl ExecutionPlan for GpuShareExec {
    fn name(&self) -> &str {
        "GpuShareExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.spread.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        self.with_work(reset_plan_states(Arc::clone(self.whole.input()))?)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.spread.execute(partition, context)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.whole.metrics()
    }
}
