//! Decides what runs on the GPU.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::physical_plan::FileScanConfigBuilder;
use datafusion::error::{DataFusionError, Result};
use datafusion::physical_expr::expressions::UnKnownColumn;
use datafusion::physical_expr::{Partitioning, conjunction};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::fragment::Fragment;
use super::program::Program;
use super::whole::{Slicing, Subqueries, WholePlan, as_first_phase};
use super::{Device, GpuExec, GpuPlanExec, GpuRuntime, GpuShareExec, Reason, Settings};
use crate::RowSelection;
use crate::aggregate::{merging, partial};
use crate::optimizer::estimate::share_of_table;
use crate::optimizer::only_moves_rows;
use crate::scan::bind::Expr;
use crate::scan::exec::FletchScan;

/// `auto` leaves a filter on the CPU if it is expected to keep more of the rows. Those would cross
/// PCIe decoded, which is slower than decoding them on the CPU.
const SELECTIVE: f64 = 0.1;

/// Each worker holds all but the largest table of a join. With more rows in those, it is shuffled.
const MOST_COPIED_ROWS: usize = 1 << 27;

const TOO_FEW_ROWS: &str = "the table has fewer rows than fletch.gpu_min_rows";

type Plan = Arc<dyn ExecutionPlan>;

/// The largest thing that may go to the GPU.
pub(super) enum Scope {
    Plans,
    /// The parts of a plan that can take their largest table a slice at a time.
    Slices(Slicing),
    /// The same parts, for workers that each have a share of that table.
    Shares,
    Fragments,
}

/// Runs last, once filters and projections have been pushed down and the plan is partitioned.
#[derive(Debug)]
pub(crate) struct PlaceOnGpu(pub(crate) Arc<GpuRuntime>);

impl PhysicalOptimizerRule for PlaceOnGpu {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        match config.extensions.get::<Settings>() {
            Some(settings) if settings.device != Device::Cpu => {
                let scope = if self.0.has_workers { Scope::Shares } else { Scope::Plans };
                self.place(plan, settings, &[], &scope)
            }
            _ => Ok(plan),
        }
    }

    fn name(&self) -> &str {
        "fletch_place_on_gpu"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

impl PlaceOnGpu {
    /// Takes the largest parts. `above` says why the operators over `plan` were not taken.
    pub(super) fn place(
        &self,
        plan: Plan,
        settings: &Settings,
        above: &[Reason],
        scope: &Scope,
    ) -> Result<Plan> {
        if plan.is::<GpuPlanExec>() {
            return Ok(plan);
        }
        let mut reasons = Vec::new();
        if !matches!(scope, Scope::Fragments) && !plan.children().is_empty() {
            match self.whole(&plan, settings, above, scope) {
                Ok(Some(whole)) => return Ok(whole),
                Ok(None) => reasons.extend_from_slice(above),
                // The lowest operator that is refused has the nearest cause.
                Err(reason) => reasons.push(reason),
            }
        }
        let aggregate = plan.downcast_ref::<AggregateExec>().filter(|aggregate| {
            matches!(aggregate.mode(), AggregateMode::Partial | AggregateMode::Single)
        });
        let rows = aggregate.map_or(&plan, AggregateExec::input);
        let scan = FletchScan::config(plan.as_ref());
        if let Some(mut fragment) = Fragment::of_rows(rows.as_ref())? {
            reasons = above.to_vec();
            fragment.aggregate =
                aggregate.map(|first| partial(first, Arc::clone(rows))).transpose()?;
            if aggregate.is_some() || scan.is_some() || plan.is::<FilterExec>() {
                match self.objection(&plan, &fragment, settings) {
                    None => return self.replace(&plan, fragment, reasons),
                    Some(reason) if aggregate.is_some() => reasons = vec![reason],
                    Some(reason) if reasons.contains(&reason) => {}
                    Some(_) if !reasons.is_empty() && fragment.filters.is_empty() => {}
                    Some(reason) => reasons.push(reason),
                }
            }
            if let Some(scan) = scan {
                let source = fragment.source().with_reason_for_cpu(reasons.join("; "));
                let scan = FileScanConfigBuilder::from(scan.clone()).with_source(Arc::new(source));
                return Ok(FletchScan::exec(scan.build()));
            }
        }
        let place = |child| self.place(child, settings, &reasons, scope).map(Transformed::yes);
        Ok(plan.map_children(place)?.data)
    }

    /// `plan` beneath a [`GpuPlanExec`]. `None` if it has no work for one, or fragments do it better.
    fn whole(
        &self,
        plan: &Plan,
        settings: &Settings,
        above: &[Reason],
        scope: &Scope,
    ) -> Result<Option<Plan>, Reason> {
        let is_divided = !matches!(scope, Scope::Plans);
        let is_first_phase = as_first_phase(plan).is_some() && !is_divided;
        // The operator above has said why such ones are not taken, or the one below will.
        if is_first_phase || only_moves_rows(plan) || plan.is::<ScalarSubqueryExec>() {
            return Ok(None);
        }
        let whole = WholePlan::new(plan, Subqueries::Pending)?;
        let work = &whole.work;
        // Sorted rows cross PCIe decoded, which costs about what the GPU saves.
        let sorts = work.top_rows || (work.sorts && settings.device == Device::Gpu);
        if !(work.joins || work.other_aggregates || (sorts && !work.fused_aggregates)) {
            return Ok(None);
        }
        if is_divided && !whole.takes_slices() {
            return Ok(None);
        }
        if matches!(scope, Scope::Shares) && whole.other_rows() > MOST_COPIED_ROWS {
            return Err("the tables of a join are too large for each worker to hold".into());
        }
        if settings.device == Device::Auto {
            if whole.rows() < settings.gpu_min_rows {
                return Err(TOO_FEW_ROWS.into());
            }
            self.missing_gpu().map_or(Ok(()), Err)?;
        }
        let exec = GpuPlanExec::new(Arc::clone(plan), Arc::clone(&self.0), above.to_vec());
        let refusal = |error: DataFusionError| error.strip_backtrace();
        let exec: Plan = match scope {
            Scope::Slices(slicing) => Arc::new(exec.in_slices(slicing)),
            Scope::Shares if plan.output_ordering().is_some() => return Ok(None),
            Scope::Shares => {
                Arc::new(GpuShareExec::try_new(exec, whole.largest_table()).map_err(refusal)?)
            }
            _ => Arc::new(exec),
        };
        let partitioning = match plan.output_partitioning() {
            one if one.partition_count() == 1 => return Ok(Some(exec)),
            _ if whole.is_sorted || plan.output_ordering().is_some() => return Ok(None),
            Partitioning::Range(_) => return Ok(None),
            hash @ Partitioning::Hash(keys, _) if !keys.iter().any(is_unknown) => hash.clone(),
            _ if matches!(scope, Scope::Shares) => return Ok(Some(exec)),
            other => Partitioning::RoundRobinBatch(other.partition_count()),
        };
        Ok(Some(Arc::new(RepartitionExec::try_new(exec, partitioning).map_err(refusal)?)))
    }

    fn objection(&self, plan: &Plan, fragment: &Fragment, settings: &Settings) -> Option<Reason> {
        let mut files = fragment.scan.file_groups.iter().flat_map(|group| group.iter());
        let aggregate = plan.downcast_ref::<AggregateExec>();
        let reason = if aggregate.is_none() && fragment.filters.is_empty() {
            "there is nothing to filter or aggregate"
        } else if fragment.scan.limit.is_some()
            || aggregate.is_some_and(|first| first.limit_options().is_some())
        {
            "a limit may end the scan early"
        } else if plan.output_ordering().is_some() {
            "the rows must stay in their order"
        } else if !matches!(
            plan.output_partitioning(),
            Partitioning::UnknownPartitioning(_) | Partitioning::RoundRobinBatch(_)
        ) {
            "the rows must stay in their partitions"
        } else if files.any(|file| file.extension::<RowSelection>().is_some()) {
            "a file has a row selection"
        } else if let Err(reason) = Program::for_table(fragment) {
            return Some(reason);
        } else if settings.device == Device::Auto {
            return self.doubt(fragment, settings);
        } else {
            return None;
        };
        Some(reason.into())
    }

    /// Why the GPU is not expected to be faster.
    fn doubt(&self, fragment: &Fragment, settings: &Settings) -> Option<Reason> {
        let rows = fragment.scan.statistics().num_rows.get_value().copied().unwrap_or(0);
        if rows < settings.gpu_min_rows {
            return Some(TOO_FEW_ROWS.into());
        }
        if fragment.had_dynamic_filter {
            return Some("the CPU can use the filter of a join or a sort".into());
        }
        if fragment.aggregate.is_none() {
            let kept = share_of_table(&fragment.scan, &conjunction(fragment.filters.clone()));
            if kept > SELECTIVE {
                return Some(format!("the filter may keep {:.0}% of the rows", 100.0 * kept));
            }
        }
        self.missing_gpu()
    }

    /// A GPU that is still starting counts as there. Its operators use the CPU until it is ready.
    fn missing_gpu(&self) -> Option<Reason> {
        let missing = self.0.gpu_if_started()?.err().filter(|_| !self.0.stands_in);
        missing.map(|error| error.find_root().strip_backtrace())
    }

    fn replace(&self, plan: &Plan, fragment: Fragment, above: Vec<Reason>) -> Result<Plan> {
        let whole = plan
            .downcast_ref::<AggregateExec>()
            .filter(|only| *only.mode() == AggregateMode::Single);
        let properties = match (&fragment.aggregate, whole) {
            (Some(partial), Some(_)) => Arc::clone(partial.properties()),
            _ => Arc::clone(plan.properties()),
        };
        let exec = Arc::new(GpuExec::new(fragment, properties, Arc::clone(&self.0), above));
        match whole {
            Some(whole) => merging(whole, exec),
            None => Ok(exec),
        }
    }
}

/// Whether a key of a partitioning has been projected away. Nothing can rely on such a one.
fn is_unknown(key: &Expr) -> bool {
    key.exists(|expr| Ok(expr.is::<UnKnownColumn>())).unwrap_or(true)
}
