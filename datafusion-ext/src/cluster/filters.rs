//! Weighs what more workers gain against the filters that they lose.
//!
//! A join tells the scan of its probe side which keys it has, but only within a process. Where a
//! shuffle lies between the two, the scan sends on all the rows that the join will drop.

use datafusion::common::JoinType;
use datafusion::physical_expr::{Partitioning, split_conjunction};
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::repartition::RepartitionExec;

use super::Plan;
use crate::optimizer::estimate::Estimate;
use crate::scan::exec::FletchScan;
use crate::scan::filter::is_dynamic;

/// A row that is decoded, hashed and shuffled costs as much as this many that a scan rules out.
const PASSED_ROW_COST: f64 = 20.0;

/// Whether `plan` should take less time on one worker than on `workers`.
pub(super) fn is_faster_on_one(plan: &Plan, workers: usize) -> bool {
    let mut rows = Rows::default();
    let Some(result) = rows.add(plan) else { return false };
    let on_one = rows.scanned + PASSED_ROW_COST * (rows.passed + result.scan_rows);
    let on_all = on_one + PASSED_ROW_COST * rows.unfiltered;
    on_one < on_all / workers as f64
}

/// Estimates for all scans of a plan.
#[derive(Default)]
struct Rows {
    scanned: f64,
    /// Those that pass all filters.
    passed: f64,
    /// Those that are ruled out on one worker, but not on several.
    unfiltered: f64,
}

/// An operator's rows, and the scan at the end of its probe sides.
struct Probe {
    estimate: Estimate,
    /// What that scan gives, under the filters of the joins so far.
    scan_rows: f64,
    takes_filters: bool,
    is_shuffled: bool,
}

impl Rows {
    /// `None` if a table's size is unknown.
    fn add(&mut self, plan: &Plan) -> Option<Probe> {
        let inputs = plan.children().into_iter().map(|input| self.add(input));
        let mut inputs = inputs.collect::<Option<Vec<_>>>()?;
        let estimates = Vec::from_iter(inputs.iter().map(|input| input.estimate.clone()));
        let estimate = Estimate::of(plan.as_ref(), &estimates)?;
        let Some(mut probe) = inputs.pop() else { return Some(self.add_scan(plan, estimate)) };
        self.passed += inputs.iter().map(|build| build.scan_rows).sum::<f64>();
        probe.is_shuffled |= shuffles(plan);

        if let Some(join) = plan.downcast_ref::<HashJoinExec>()
            && !plan.dynamic_expressions_produced().is_empty()
            && probe.takes_filters
        {
            let shares = join.on().iter().map(|(build_key, probe_key)| {
                estimates[0].value(build_key).distinct / estimates[1].value(probe_key).distinct
            });
            let dropped = probe.scan_rows * (1.0 - shares.fold(1.0, f64::min));
            probe.scan_rows -= dropped;
            if probe.is_shuffled {
                self.unfiltered += dropped;
            }
        }
        Some(Probe { estimate, ..probe })
    }

    fn add_scan(&mut self, scan: &Plan, estimate: Estimate) -> Probe {
        let stored = estimate.columns.iter().map(|column| column.stored_rows);
        self.scanned += stored.fold(estimate.rows, f64::max);
        let filter = FletchScan::config(scan.as_ref()).and_then(|scan| scan.file_source.filter());
        let takes_filters = filter.iter().flat_map(split_conjunction).any(is_dynamic);
        Probe { scan_rows: estimate.rows, estimate, takes_filters, is_shuffled: false }
    }
}

/// Whether the rows of its last input cross the network on their way through `plan`.
fn shuffles(plan: &Plan) -> bool {
    use JoinType::{Full, Left, LeftAnti, LeftMark, LeftSemi};
    match (plan.downcast_ref::<RepartitionExec>(), plan.downcast_ref::<HashJoinExec>()) {
        (Some(spread), _) => matches!(spread.partitioning(), Partitioning::Hash(..)),
        // These give rows of their build side, so each worker can have only a share of it.
        (_, Some(join)) => matches!(join.join_type(), Left | LeftSemi | LeftAnti | LeftMark | Full),
        _ => false,
    }
}
