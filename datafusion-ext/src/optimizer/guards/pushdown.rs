//! Pushes filters down a plan, only as far as they are known to be sound.
//!
//! It takes the place of DataFusion's two rules for this. Each operator still says what it passes
//! on and what it adds, but is offered only the filters that it will treat correctly.

use std::sync::Arc;

use datafusion::arrow::array::ArrayData;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::config::{ConfigExtension, ConfigOptions};
use datafusion::common::{JoinType, extensions_options};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter_pushdown::{
    ChildFilterPushdownResult, ChildPushdownResult, FilterPushdownPhase, PushedDown,
};
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;

use crate::scan::bind::Expr;
use crate::scan::filter::is_dynamic;

type Plan = Arc<dyn ExecutionPlan>;

extensions_options! {
    /// Stands among the options that a scan sees while this rule offers it filters.
    pub(crate) struct Vetting {
        is_on: bool, default = true
    }
}

impl ConfigExtension for Vetting {
    const PREFIX: &'static str = "fletch_vetting";
}

/// Whether the filters that come with these options have been checked. A scan cannot see the plan
/// above it, so it has no way to check a dynamic filter itself.
pub(crate) fn is_vetted(options: &ConfigOptions) -> bool {
    options.extensions.get::<Vetting>().is_some_and(|vetting| vetting.is_on)
}

#[derive(Debug)]
pub(super) struct SoundPushdown(FilterPushdownPhase);

impl SoundPushdown {
    /// `None` unless `rule` names one of DataFusion's rules for pushing filters down.
    pub(super) fn in_place_of(rule: &str) -> Option<Self> {
        if rule == FilterPushdown::new().name() {
            Some(Self(FilterPushdownPhase::Pre))
        } else if rule == FilterPushdown::new_post_optimization().name() {
            Some(Self(FilterPushdownPhase::Post))
        } else {
            None
        }
    }
}

impl PhysicalOptimizerRule for SoundPushdown {
    fn optimize(&self, plan: Plan, options: &ConfigOptions) -> Result<Plan> {
        let mut options = options.clone();
        options.extensions.insert(Vetting::default());
        let descent = Descent { phase: self.0, options: &options, is_repeated: false };
        Ok(descent.push(&plan, &[])?.plan)
    }

    fn name(&self) -> &str {
        match self.0 {
            FilterPushdownPhase::Pre => "fletch_push_filters",
            FilterPushdownPhase::Post => "fletch_push_dynamic_filters",
        }
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Gives a filter to each join that has none, for a plan that is made after the rules have run.
#[cfg(feature = "cluster")]
pub(crate) fn push_dynamic_filters(plan: Plan, options: &ConfigOptions) -> Result<Plan> {
    SoundPushdown(FilterPushdownPhase::Post).optimize(plan, options)
}

#[derive(Clone, Copy)]
struct Descent<'a> {
    phase: FilterPushdownPhase,
    options: &'a ConfigOptions,
    /// Whether the operators run once for each round of a recursive query.
    is_repeated: bool,
}

struct Pushed {
    plan: Plan,
    /// For each filter, whether the plan now applies it.
    taken: Vec<PushedDown>,
}

impl Descent<'_> {
    /// Gives `node` the filters on its output. One that is `None` is declined without asking.
    fn push(mut self, node: &Plan, filters: &[Option<Expr>]) -> Result<Pushed> {
        self.is_repeated |= node.is::<RecursiveQueryExec>();
        let filters: Vec<_> = filters
            .iter()
            .map(|filter| filter.as_ref().filter(|filter| may_enter(filter, node)))
            .collect();
        let offered: Vec<Expr> = filters.iter().flatten().map(|&filter| filter.clone()).collect();
        let routes = node.gather_filters_for_pushdown(self.phase, offered.clone(), self.options)?;

        let unanswered = |filter| ChildFilterPushdownResult { filter, child_results: Vec::new() };
        let mut answers = ChildPushdownResult {
            parent_filters: offered.into_iter().map(unanswered).collect(),
            self_filters: Vec::new(),
        };
        let mut children = Vec::new();
        let routes = routes.self_filters().into_iter().zip(routes.parent_filters());
        for (child, (added, passed_on)) in node.children().into_iter().zip(routes) {
            let is_sound =
                |filter: &Expr| !is_dynamic(filter) || self.may_start(filter, node, child);
            let passed_on = passed_on.into_iter().map(|route| match route.discriminant {
                PushedDown::Yes => Some(route.predicate),
                PushedDown::No => None,
            });
            let sound = added.iter().map(|filter| Some(filter.clone()).filter(is_sound));
            let pushed = self.push(child, &Vec::from_iter(sound.chain(passed_on)))?;

            let (of_added, of_passed_on) = pushed.taken.split_at(added.len());
            let added = of_added.iter().zip(added);
            answers.self_filters.push(added.map(|(taken, f)| taken.wrap_expression(f)).collect());
            for (answer, &taken) in answers.parent_filters.iter_mut().zip(of_passed_on) {
                answer.child_results.push(taken);
            }
            children.push(pushed.plan);
        }

        let node = replace_children_if_necessary(Arc::clone(node), children)?;
        let outcome = node.handle_child_pushdown_result(self.phase, answers, self.options)?;
        let mut of_offered = outcome.filters.into_iter();
        let taken = filters.iter().map(|filter| filter.and_then(|_| of_offered.next()));
        Ok(Pushed {
            taken: taken.map(|taken| taken.unwrap_or(PushedDown::No)).collect(),
            plan: outcome.updated_node.unwrap_or(node),
        })
    }

    /// Whether the dynamic `filter` of `node` rules out only rows of `input` that it has no use for.
    fn may_start(self, filter: &Expr, node: &Plan, input: &Plan) -> bool {
        let schema = input.schema();
        let is_fit = |key: &&Expr| key.data_type(&schema).is_ok_and(|key| is_fit_key(&key));
        // A scan would keep the filter of the first round for all later ones.
        !self.is_repeated
            && (node.is::<HashJoinExec>() || node.is::<SortExec>())
            && filter.children().iter().all(is_fit)
    }
}

/// Whether an operator and its dynamic filter agree on keys of this type.
fn is_fit_key(key: &DataType) -> bool {
    match key {
        // A join fails as it builds the filter of any other dictionary.
        DataType::Dictionary(_, values) => values.is_string(),
        // A join takes `-0.0` for `0.0`, and its filter does not. A sort differs likewise.
        _ if key.is_floating() => false,
        _ => {
            ArrayData::new_empty(key).child_data().iter().all(|child| is_fit_key(child.data_type()))
        }
    }
}

/// Whether `filter` means the same within `node` as on its output.
fn may_enter(filter: &Expr, node: &Plan) -> bool {
    // Beneath a limit, other rows would take the place of those that are dropped.
    node.fetch().is_none()
        && !is_volatile(filter)
        && collect_columns(filter).iter().all(|column| is_found_by_name(column, node))
}

/// Whether looking for a column of `node` by its name leads to that column, and to no other.
fn is_found_by_name(column: &Column, node: &Plan) -> bool {
    let name = column.name();
    let count = |schema: &Schema| schema.fields().iter().filter(|f| f.name() == name).count();
    let is_in_place =
        |schema: &Schema| schema.fields().get(column.index()).is_some_and(|f| f.name() == name);
    let inputs: Vec<_> = node.children().iter().map(|input| input.schema()).collect();

    if !is_in_place(&node.schema()) {
        false
    } else if node.is::<ProjectionExec>() || inputs.is_empty() {
        // These look among their outputs, and then know the expression.
        count(&node.schema()) == 1
    } else if inputs.iter().any(|input| count(input) > 1) {
        false
    } else if node.is::<UnionExec>() {
        inputs.iter().all(|input| is_in_place(input))
    } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        aggregate
            .group_expr()
            .expr()
            .get(column.index())
            .is_some_and(|(key, _)| is_named(key, name))
    } else if let Some(join) = node.downcast_ref::<HashJoinExec>()
        && matches!(join.join_type(), JoinType::LeftSemi | JoinType::RightSemi)
    {
        passes_semi_join(name, [&inputs[0], &inputs[1]], join.on())
    } else {
        true
    }
}

/// Whether a filter on the column of this name may enter a semi join. One on a key also goes to the
/// other side's column of that name, so that must be the other key, if there is such a column.
pub(crate) fn passes_semi_join(name: &str, sides: [&Schema; 2], on: &[(Expr, Expr)]) -> bool {
    sides.iter().any(|side| side.column_with_name(name).is_none())
        || on.iter().any(|(left, right)| is_named(left, name) && is_named(right, name))
}

fn is_named(expr: &Expr, name: &str) -> bool {
    expr.downcast_ref::<Column>().is_some_and(|column| column.name() == name)
}
