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
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::ProjectionExpr;
use datafusion::physical_expr::split_conjunction;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, HashJoinExecBuilder, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;

use super::Plan;
use super::cost::{Cost, PASSED_ROW, filter_of, matching_share, shuffles};
use crate::FletchSource;
use crate::gpu::only_moves_rows;
use crate::optimizer::guards::pushdown::push_dynamic_filters;
use crate::scan::bind::Expr;
use crate::scan::exec::FletchScan;
use crate::scan::filter::is_dynamic;

/// Adds each sieve that should save so many workers time.
pub(super) fn add_sieves(plan: Plan, workers: usize, options: &ConfigOptions) -> Result<Plan> {
    let plan = plan.transform_up(|node| {
        let (Some(join), Some(filter)) = (node.downcast_ref::<HashJoinExec>(), filter_of(&node))
        else {
            return Ok(Transformed::no(node));
        };
        // `NOT IN` must see the null keys too.
        if join.null_aware || !is_repeatable(join.left())? {
            return Ok(Transformed::no(node));
        }
        let sieve = Sieve { join, filter, workers, options };
        let probe = sieve.beneath(Arc::clone(join.right()), shuffles(&node))?;
        let inputs = vec![Arc::clone(join.left()), probe];
        replace_children_if_necessary(node, inputs).map(Transformed::yes)
    });
    Ok(plan?.data)
}

struct Sieve<'a> {
    join: &'a HashJoinExec,
    /// The number of the join's dynamic filter. A scan that has it may drop the rows of other keys.
    filter: u64,
    workers: usize,
    options: &'a ConfigOptions,
}

impl Sieve<'_> {
    /// `is_shuffled` says whether the rows of `plan` cross the network before they reach the join.
    fn beneath(&self, plan: Plan, is_shuffled: bool) -> Result<Plan> {
        if let Some(scan) = FletchScan::config(plan.as_ref()).filter(|_| is_shuffled) {
            let sieved = self.over(scan)?.filter(|sieved| self.pays(sieved) == Some(true));
            return sieved.map_or(Ok(plan), |sieved| push_dynamic_filters(sieved, self.options));
        }
        let is_shuffled = is_shuffled || shuffles(&plan);
        Ok(plan.map_children(|input| self.beneath(input, is_shuffled).map(Transformed::yes))?.data)
    }

    /// `None` unless the scan has the join's filter, and gives the keys as columns.
    fn over(&self, scan: &FileScanConfig) -> Result<Option<Plan>> {
        let is_the_joins = |term: &Expr| term.expression_id() == Some(self.filter);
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
        HashJoinExecBuilder::new(keys, without(scan, is_the_joins), on, JoinType::RightSemi)
            .with_partition_mode(PartitionMode::CollectLeft)
            .with_null_equality(self.join.null_equality())
            .build_exec()
            .map(Some)
    }

    /// Whether the rows that it drops would cost more than making and sending its keys.
    fn pays(&self, sieved: &Plan) -> Option<bool> {
        let sieve = sieved.downcast_ref::<HashJoinExec>()?;
        let keys = Cost::of(self.join.left())?;
        let sent = Cost::of(sieve.left())?.estimate;
        let scan = Cost::of(sieve.right())?.estimate;
        let dropped = scan.rows * (1.0 - matching_share(sieve, &sent, &scan));
        let saved = PASSED_ROW * dropped / self.workers as f64;
        Some(saved > keys.spread_over(self.workers) + PASSED_ROW * sent.rows)
    }
}

/// Whether it gives the same rows each time. A limit may not, and nor may a sum of floats.
fn is_repeatable(plan: &Plan) -> Result<bool> {
    let may_differ = |node: &Plan| {
        let is_known = only_moves_rows(node)
            || node.is::<FilterExec>()
            || node.is::<ProjectionExec>()
            || node.is::<HashJoinExec>()
            || FletchScan::config(node.as_ref()).is_some();
        let mut is_random = false;
        node.apply_expressions(&mut |expr| {
            is_random |= is_volatile(expr);
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(!is_known || is_random || node.fetch().is_some())
    };
    Ok(!plan.exists(may_differ)?)
}

/// The rows of `build`, in any partitions. It shares no dynamic filter with the original.
fn copy_of(mut build: &Plan) -> Result<Plan> {
    while only_moves_rows(build) {
        build = build.children()[0];
    }
    let copy = Arc::clone(build).transform_up(|node| match FletchScan::config(node.as_ref()) {
        Some(scan) => Ok(Transformed::yes(without(scan, is_dynamic))),
        None => node.reset_state().map(Transformed::yes),
    });
    Ok(copy?.data)
}

/// The same scan, less some terms of its filter.
fn without(scan: &FileScanConfig, is_dropped: impl Fn(&Expr) -> bool) -> Plan {
    let mut scan = scan.clone();
    if let Some(source) = scan.file_source.downcast_ref::<FletchSource>() {
        scan.file_source = Arc::new(source.without_filters(is_dropped));
    }
    FletchScan::exec(scan)
}
