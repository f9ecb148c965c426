//! Sends a join's keys to the scans that lie beyond a shuffle.
//!
//! A join tells the scan of its probe side which keys it has, but only within a process. So such a
//! scan gets a join of its own, a *sieve*, on a second copy of the keys, which is broadcast. This is
//! the semi-join reduction of Bernstein and Chiu (1981).
//!
//! ```text
//! join                         join
//! ├ build                      ├ build
//! └ shuffle          =>        └ shuffle
//!   └ scan                       └ semi join
//!                                  ├ keys of build
//!                                  └ scan
//! ```

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::ProjectionExpr;
use datafusion::physical_expr::split_conjunction;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{HashJoinExec, HashJoinExecBuilder, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion_distributed::DistributedConfig;

use super::Plan;
use super::cost::{Cost, PASSED_ROW, filter_id, matching_share, shuffles};
use crate::FletchSource;
use crate::optimizer::failure::{conditions_cannot_fail, plan_cannot_fail};
use crate::optimizer::guards::pushdown::push_dynamic_filters;
use crate::optimizer::only_moves_rows;
use crate::scan::bind::Expr;
use crate::scan::exec::FletchScan;
use crate::scan::filter::is_dynamic;

/// Adds the sieves that are estimated to save time.
pub(super) fn with_sieves(plan: &Plan, workers: usize, options: &ConfigOptions) -> Result<Plan> {
    if !DistributedConfig::from_config_options(options)?.broadcast_joins {
        return Ok(Arc::clone(plan));
    }
    let keys_left = options.optimizer.hash_join_single_partition_threshold_rows as f64;
    Sieves { workers, options, keys_left }.for_joins(plan)
}

struct Sieves<'a> {
    workers: usize,
    options: &'a ConfigOptions,
    /// Every worker holds all sieves, so together they have no more rows than one broadcast may.
    keys_left: f64,
}

/// A join whose keys may be made again, and the id of its dynamic filter. A scan that has that filter
/// may drop the rows of other keys.
#[derive(Clone, Copy)]
struct Sender<'a> {
    join: &'a HashJoinExec,
    filter_id: u64,
}

impl Sieves<'_> {
    /// A copy of a build side gets no sieves itself, or each join would double the plan.
    fn for_joins(&mut self, plan: &Plan) -> Result<Plan> {
        let inputs = plan.children().into_iter().map(|input| self.for_joins(input));
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
        if let Some(sender) = Sender::of(plan)? {
            inputs[1] = self.for_scans(sender, Arc::clone(&inputs[1]), shuffles(plan))?;
        }
        replace_children_if_necessary(Arc::clone(plan), inputs)
    }

    /// `is_shuffled` says whether the rows of `plan` cross the network before they reach the join.
    fn for_scans(&mut self, sender: Sender, plan: Plan, is_shuffled: bool) -> Result<Plan> {
        let Some(scan) = FletchScan::config(plan.as_ref()) else {
            let is_shuffled = is_shuffled || shuffles(&plan);
            let sieved = |input| self.for_scans(sender, input, is_shuffled).map(Transformed::yes);
            return Ok(plan.map_children(sieved)?.data);
        };
        let sieve = is_shuffled.then(|| sender.sieve(scan)).transpose()?.flatten();
        let Some(sieve) = sieve else { return Ok(plan) };
        let Some(keys) = self.keys_if_worthwhile(sender, &sieve) else { return Ok(plan) };
        self.keys_left -= keys;
        push_dynamic_filters(Arc::new(sieve), self.options)
    }

    /// How many keys a sieve has, if they fit, and cost less than the rows that they drop.
    fn keys_if_worthwhile(&self, sender: Sender, sieve: &HashJoinExec) -> Option<f64> {
        let making = Cost::of(sender.join.left())?.spread_over(self.workers);
        let keys = Cost::of(sieve.left())?.estimate;
        let scan = Cost::of(sieve.right())?.estimate;
        let dropped = scan.rows * (1.0 - matching_share(sieve, &keys, &scan));
        let saved = PASSED_ROW * dropped / self.workers as f64;
        let pays = saved > making + PASSED_ROW * keys.rows;
        (pays && keys.rows < self.keys_left).then_some(keys.rows)
    }
}

impl<'a> Sender<'a> {
    fn of(plan: &'a Plan) -> Result<Option<Self>> {
        let Some((join, filter_id)) = plan.downcast_ref::<HashJoinExec>().zip(filter_id(plan))
        else {
            return Ok(None);
        };
        // A limit may give other rows each time, and so may a test of a sum of floats.
        let may_differ = |node: &Plan| Ok(node.fetch().is_some() || node.is::<AggregateExec>());
        // `NOT IN` must see the null keys too.
        let may_send = !join.null_aware
            && !join.left().exists(may_differ)?
            // The copy lacks the filters of the joins above. No random function passes these either.
            && plan_cannot_fail(join.left())
            && conditions_cannot_fail(join);
        Ok(may_send.then_some(Self { join, filter_id }))
    }

    /// `None` unless the scan has the join's filter, and gives the keys as columns.
    fn sieve(self, scan: &FileScanConfig) -> Result<Option<HashJoinExec>> {
        let is_the_joins = |term: &Expr| term.expression_id() == Some(self.filter_id);
        let predicate = scan.file_source.filter();
        let mut terms = predicate.iter().flat_map(split_conjunction);
        let Some(filter) = terms.find(|term| is_the_joins(term)) else { return Ok(None) };
        let column_of = |key: &Expr| {
            let mut outputs = scan.file_source.projection()?.iter().enumerate();
            let (index, output) = outputs.find(|(_, output)| output.expr.eq(key))?;
            Some(Arc::new(Column::new(&output.alias, index)) as Expr)
        };
        let columns = filter.children().into_iter().map(column_of).collect::<Option<Vec<_>>>();
        let Some(columns) = columns else { return Ok(None) };

        let mut keys = Vec::new();
        let mut on = Vec::new();
        for (index, ((key, _), column)) in self.join.on().iter().zip(columns).enumerate() {
            let name = format!("key {index}");
            on.push((Arc::new(Column::new(&name, index)) as Expr, column));
            keys.push(ProjectionExpr::new(Arc::clone(key), name));
        }
        let keys = Arc::new(ProjectionExec::try_new(keys, copy_of(self.join.left())?)?);
        let keys = Arc::new(CoalescePartitionsExec::new(keys));
        HashJoinExecBuilder::new(keys, scan_without(scan, is_the_joins), on, JoinType::RightSemi)
            .with_partition_mode(PartitionMode::CollectLeft)
            .with_null_equality(self.join.null_equality())
            .build()
            .map(Some)
    }
}

/// The rows of `build`, in any partitions. It shares no dynamic filter with the original.
fn copy_of(mut build: &Plan) -> Result<Plan> {
    while only_moves_rows(build) {
        build = build.children()[0];
    }
    let copy = Arc::clone(build).transform_up(|node| match FletchScan::config(node.as_ref()) {
        Some(scan) => Ok(Transformed::yes(scan_without(scan, is_dynamic))),
        None => node.reset_state().map(Transformed::yes),
    });
    Ok(copy?.data)
}

/// The same scan, less some terms of its filter.
fn scan_without(scan: &FileScanConfig, is_dropped: impl Fn(&Expr) -> bool) -> Plan {
    let mut scan = scan.clone();
    if let Some(source) = scan.file_source.downcast_ref::<FletchSource>() {
        scan.file_source = Arc::new(source.without_filters(is_dropped));
    }
    FletchScan::exec(scan)
}
