//! Decides which parts of a plan go to the workers.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::config::ConfigOptions;
use datafusion::common::internal_datafusion_err;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::Partitioning;
use datafusion::physical_expr::expressions::UnKnownColumn;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::analyze::AnalyzeExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion_distributed::{
    DistributedConfig, DistributedExec, DistributedLeafExec, NetworkBoundary, NetworkBoundaryExt,
    NetworkCoalesceExec, SessionStateBuilderExt, Stage,
};
use futures::future::{BoxFuture, try_join};
use uuid::Uuid;

use super::channel::Channels;
use super::cost::Cost;
use super::greeting::Greeting;
use super::sieves::with_sieves;
use super::tasks::first_file;
use super::travel::can_travel;
use super::windows::sort_by_constant_keys;
use super::{Plan, WorkerUrl};
use crate::gpu::{Device, Settings};
use crate::scan::bind::Expr;

/// A query is spread only if that is estimated to make it so many times as fast. The estimate leaves out
/// the calls, and the wait for the slowest worker.
const LEAST_GAIN: f64 = 1.25;

#[derive(Debug)]
pub(super) struct Planner {
    /// The session's planner before it had workers.
    pub(super) local: Arc<dyn QueryPlanner + Send + Sync>,
    pub(super) workers: Vec<WorkerUrl>,
    pub(super) channels: Channels,
    /// A context like that of a worker.
    pub(super) trial: Arc<TaskContext>,
}

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        logical: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Plan> {
        let plan = async {
            let plan = self.local.create_physical_plan(logical, session).await?;
            let plan = self.send_out(sort_by_constant_keys(plan)?, true, session).await?;
            // This makes it show the workers' metrics.
            match plan.downcast_ref::<AnalyzeExec>() {
                Some(analyze) if analyze.input().is::<DistributedExec>() => {
                    in_stages(plan, session).await
                }
                _ => Ok(plan),
            }
        };
        // Whether a lost worker is noticed should not depend on the size of the query.
        Ok(try_join(Greeting::from_all(&self.workers, &self.channels), plan).await?.1)
    }
}

impl Planner {
    /// Gives the workers the largest parts of `plan` that read files and can travel. Its partitions
    /// may be merged only if it `is_result`.
    fn send_out<'a>(
        &'a self,
        plan: Plan,
        is_result: bool,
        session: &'a dyn Session,
    ) -> BoxFuture<'a, Result<Plan>> {
        Box::pin(async move {
            // A recursive query runs its plan many times, and a stage runs once.
            if first_file(&plan).is_none() || plan.is::<RecursiveQueryExec>() {
                return Ok(plan);
            }
            let is_one = is_result || plan.output_partitioning().partition_count() == 1;
            let spread = partitioning_to_restore(&plan).filter(|_| !is_one);
            if (is_one || spread.is_some()) && can_travel(&plan, &self.trial)? {
                let remote = on_workers(plan, self.workers.len(), session).await?;
                return Ok(match spread {
                    Some(spread) => Arc::new(RepartitionExec::try_new(remote, spread)?),
                    None => remote,
                });
            }
            let is_result =
                plan.is::<AnalyzeExec>() || is_result && plan.is::<ScalarSubqueryExec>();
            let mut inputs = Vec::new();
            for input in plan.children() {
                inputs.push(self.send_out(Arc::clone(input), is_result, session).await?);
            }
            replace_children_if_necessary(plan, inputs)
        })
    }
}

/// How to divide the rows of `plan` again once they have come back as one partition. `None` if that
/// cannot be done, or if it is all that the plan's last node does.
fn partitioning_to_restore(plan: &Plan) -> Option<Partitioning> {
    let is_known =
        |key: &Expr| key.exists(|expr| Ok(expr.is::<UnKnownColumn>())).is_ok_and(|found| !found);
    match plan.output_partitioning() {
        _ if plan.output_ordering().is_some() || plan.is::<RepartitionExec>() => None,
        Partitioning::Range(_) => None,
        hash @ Partitioning::Hash(keys, _) if keys.iter().all(is_known) => Some(hash.clone()),
        other => Some(Partitioning::RoundRobinBatch(other.partition_count())),
    }
}

/// `plan` as one partition, with every scan on a worker.
///
/// The library keeps the last stage on the coordinator, even if that is the whole of a small query.
/// But the workers have the cores, the caches and the GPUs, so such a stage goes to one of them.
async fn on_workers(plan: Plan, workers: usize, session: &dyn Session) -> Result<Plan> {
    let plan = without_idle_spreads(plan)?;
    let settings = session.config_options().extensions.get::<Settings>();
    let is_on_cpus = settings.is_none_or(|settings| settings.device == Device::Cpu);
    let spread = match is_on_cpus {
        true => plan_for_several(&plan, workers, session.config_options())?,
        false => Some(Arc::clone(&plan)),
    };
    let staged = match spread {
        Some(spread) => in_stages(spread, session).await?,
        None => plan,
    };
    let mut last = match staged.is::<DistributedExec>() {
        true => Arc::clone(staged.children()[0]),
        false => Arc::clone(&staged),
    };
    if first_file(&last).is_none() {
        return Ok(staged);
    }
    if last.output_partitioning().partition_count() > 1 {
        last = Arc::new(CoalescePartitionsExec::new(last));
    }
    let mut stages = 1;
    last.apply(|node| {
        stages += usize::from(node.is_network_boundary());
        Ok(TreeNodeRecursion::Continue)
    })?;
    let boundary = NetworkCoalesceExec::try_new(undivided(last)?, 1, 1)?;
    let mut stage = boundary.input_stage().clone();
    if let Stage::Local(stage) = &mut stage {
        (stage.query_id, stage.num) = (Uuid::new_v4(), stages);
    }
    // A plan is not displayed beyond a boundary that is its root.
    let root = Arc::new(CooperativeExec::new(boundary.with_input_stage(stage)?));
    let metrics = DistributedConfig::from_session_config(session.config())?.collect_metrics;
    Ok(Arc::new(DistributedExec::new(root).with_metrics_collection(metrics)))
}

/// `plan` as it is best divided among workers, or `None` if one of them should be faster alone.
fn plan_for_several(plan: &Plan, workers: usize, options: &ConfigOptions) -> Result<Option<Plan>> {
    if workers == 1 {
        return Ok(None);
    }
    let sieved = with_sieves(plan, workers, options)?;
    let costs = Cost::of(plan).zip(Cost::of(&sieved));
    let loses =
        costs.is_some_and(|(alone, all)| alone.on_one() < LEAST_GAIN * all.spread_over(workers));
    Ok((!loses).then_some(sieved))
}

/// Removes each round robin whose partitions are merged again at once. The library would take it off
/// the head of its stage, and still ask the stage for all those partitions.
fn without_idle_spreads(plan: Plan) -> Result<Plan> {
    let plan = plan.transform_up(|node| {
        let merges = node.is::<CoalescePartitionsExec>() || node.is::<SortPreservingMergeExec>();
        let spread = merges.then(|| node.children()[0].downcast_ref::<RepartitionExec>()).flatten();
        match spread
            .filter(|spread| matches!(spread.partitioning(), Partitioning::RoundRobinBatch(_)))
        {
            Some(spread) => {
                let inputs = vec![Arc::clone(spread.input())];
                replace_children_if_necessary(node, inputs).map(Transformed::yes)
            }
            None => Ok(Transformed::no(node)),
        }
    });
    Ok(plan?.data)
}

/// The last stage has one task, though its scans may have been divided for several.
fn undivided(stage: Plan) -> Result<Plan> {
    let stage = stage.transform_down(|node| {
        Ok(match node.downcast_ref::<DistributedLeafExec>() {
            Some(leaf) => Transformed::yes(Arc::clone(leaf.original())),
            None if node.is_network_boundary() => {
                Transformed::new(node, false, TreeNodeRecursion::Jump)
            }
            None => Transformed::no(node),
        })
    });
    Ok(stage?.data)
}

/// The library cuts plans into stages only as a planner on top of another.
async fn in_stages(plan: Plan, session: &dyn Session) -> Result<Plan> {
    #[derive(Debug)]
    struct Planned(Plan);

    #[async_trait]
    impl QueryPlanner for Planned {
        async fn create_physical_plan(&self, _: &LogicalPlan, _: &dyn Session) -> Result<Plan> {
            Ok(Arc::clone(&self.0))
        }
    }

    let planner = SessionStateBuilder::new()
        .with_query_planner(Arc::new(Planned(plan)))
        .with_distributed_planner()
        .query_planner()
        .take();
    let planner =
        planner.ok_or_else(|| internal_datafusion_err!("there is no distributed planner"));
    planner?.create_physical_plan(&LogicalPlan::default(), session).await
}
