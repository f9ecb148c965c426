//! Estimates how long a plan takes on one worker, and on several.
//!
//! The unit is the time in which one worker's scan rules out a row.

use datafusion::common::JoinType;
use datafusion::physical_expr::{Partitioning, split_conjunction};
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::repartition::RepartitionExec;

use super::Plan;
use crate::optimizer::estimate::Estimate;
use crate::scan::exec::FletchScan;

/// What a row costs that is decoded, hashed and sent on. With four cores to a worker, a scan rules out
/// a row in 2 ns, and a shuffled one takes about 40.
pub(super) const PASSED_ROW: f64 = 20.0;

/// The rows that a plan's scans and joins are expected to handle.
pub(super) struct Cost {
    /// The plan's own rows.
    pub(super) estimate: Estimate,
    scanned: f64,
    /// Those that pass all filters of their scans.
    passed: f64,
    /// Those that a join's filter rules out on one worker, but not beyond a shuffle.
    unfiltered: f64,
    /// Those that every worker receives.
    broadcast: f64,
    probe: ProbeScan,
}

/// The scan at the end of a plan's probe sides.
struct ProbeScan {
    /// Under the filters of the joins so far.
    rows: f64,
    /// Those of its dynamic filters.
    filter_ids: Vec<u64>,
    is_shuffled: bool,
}

impl Cost {
    /// `None` if a table's size is unknown.
    pub(super) fn of(plan: &Plan) -> Option<Self> {
        let mut inputs = plan.children().into_iter().map(Self::of).collect::<Option<Vec<_>>>()?;
        let estimates = Vec::from_iter(inputs.iter().map(|input| input.estimate.clone()));
        let estimate = Estimate::of(plan.as_ref(), &estimates)?;
        let Some(mut cost) = inputs.pop() else { return Some(Self::of_scan(plan, estimate)) };
        for build in inputs {
            cost.scanned += build.scanned;
            cost.passed += build.passed;
            cost.unfiltered += build.unfiltered;
            cost.broadcast += build.broadcast;
        }
        cost.probe.is_shuffled |= shuffles(plan);
        if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
            if *join.partition_mode() == PartitionMode::CollectLeft && !shuffles(plan) {
                cost.broadcast += estimates[0].rows;
            }
            if filter_id(plan).is_some_and(|id| cost.probe.filter_ids.contains(&id)) {
                cost.filter_probe(matching_share(join, &estimates[0], &estimates[1]));
            }
        }
        Some(Self { estimate, ..cost })
    }

    fn of_scan(scan: &Plan, estimate: Estimate) -> Self {
        let stored = estimate.columns.iter().map(|column| column.stored_rows);
        let filter = FletchScan::config(scan.as_ref()).and_then(|scan| scan.file_source.filter());
        let terms = filter.iter().flat_map(split_conjunction);
        let filter_ids = terms.filter_map(|term| term.expression_id()).collect();
        Self {
            scanned: stored.fold(estimate.rows, f64::max),
            passed: estimate.rows,
            unfiltered: 0.0,
            broadcast: 0.0,
            probe: ProbeScan { rows: estimate.rows, filter_ids, is_shuffled: false },
            estimate,
        }
    }

    fn filter_probe(&mut self, kept_share: f64) {
        let dropped = self.probe.rows * (1.0 - kept_share);
        self.probe.rows -= dropped;
        self.passed -= dropped;
        if self.probe.is_shuffled {
            self.unfiltered += dropped;
        }
    }

    pub(super) fn on_one(&self) -> f64 {
        self.scanned + PASSED_ROW * self.passed
    }

    pub(super) fn spread_over(&self, workers: usize) -> f64 {
        let shared = self.on_one() + PASSED_ROW * self.unfiltered;
        shared / workers as f64 + PASSED_ROW * self.broadcast
    }
}

/// That of the dynamic filter that a join makes.
pub(super) fn filter_id(join: &Plan) -> Option<u64> {
    join.dynamic_expressions_produced().first()?.expression_id()
}

/// The share of a join's probing rows whose keys its build side has.
pub(super) fn matching_share(join: &HashJoinExec, build: &Estimate, probe: &Estimate) -> f64 {
    let keys = join.on().iter();
    keys.map(|(left, right)| build.value(left).distinct / probe.value(right).distinct)
        .fold(1.0, f64::min)
}

/// Whether the rows of its last input cross the network on their way through `plan`.
pub(super) fn shuffles(plan: &Plan) -> bool {
    use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
    match (plan.downcast_ref::<RepartitionExec>(), plan.downcast_ref::<HashJoinExec>()) {
        (Some(spread), _) => matches!(spread.partitioning(), Partitioning::Hash(..)),
        // These give rows of their build side, so each worker can have only a share of it.
        (_, Some(join)) => matches!(join.join_type(), Left | LeftSemi | LeftAnti | LeftMark | Full),
        _ => false,
    }
}
