//! Translates an aggregate: its arguments, the states that the GPU keeps, and what is made of those.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::functions_aggregate::average::Avg;
use datafusion::functions_aggregate::count::Count;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::functions_aggregate::stddev::{Stddev, StddevPop};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::functions_aggregate::variance::{VariancePopulation, VarianceSample};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use fletch_kernels::query::Expr::{self as Kernel, Apply, Compare, If, Integer, ToFloat, Within};
use fletch_kernels::query::{Comparison, Function, Kind, Operator};
use fletch_kernels::relational::{Fold, State, Step};

use super::node::{Node, Order, Typed, project};
use super::planner::{Plan, Planner, order_after, reason};
use crate::aggregate::partial;
use crate::gpu::Reason;
use crate::gpu::fragment::Fragment;
use crate::gpu::program::Program;
use crate::gpu::states::where_true;
use crate::optimizer::only_moves_rows;
use crate::scan::bind::Expr;
use crate::translate::arithmetic::{apply, digits, range, shifted, within_digits};
use crate::translate::{Translator, constant};

/// An aggregate's input and states, as they are gathered.
#[derive(Default)]
struct States {
    /// The keys, and then the arguments.
    inputs: Vec<Typed>,
    /// Each argument, with its filter and its place among the inputs.
    arguments: Vec<((Expr, Option<Expr>), usize)>,
    states: Vec<State>,
    /// Of what the step gives: the keys, and then the states.
    types: Vec<DataType>,
}

impl Planner {
    /// The aggregate from its `first` phase to its `last`. If that is partial too, it gives states.
    pub(super) fn aggregate(
        &mut self,
        first: &AggregateExec,
        last: &AggregateExec,
    ) -> Result<Node, Reason> {
        if !first.group_expr().is_single() {
            return Err("the GPU has no grouping sets".into());
        }
        match is_better_fused(first)? {
            true => self.work.fused_aggregates = true,
            false => self.work.other_aggregates = true,
        }
        let input = self.node(first.input())?;
        let order = match order_after(first, &[input.order]) {
            Order::None if last.properties().output_ordering().is_none() => Order::None,
            _ => Order::Lost,
        };
        let keys = self.bind_all(first.group_expr().input_exprs())?;
        let mut states = States::default();
        let mut results = Vec::new();
        let step = input.project(|translator| {
            for key in &keys {
                let (value, data_type) = translator.typed(key)?;
                if data_type.is_floating() {
                    return Err(format!("the GPU cannot group by {data_type}"));
                }
                results.push((Kernel::Column(results.len()), data_type.clone()));
                states.types.push(data_type.clone());
                states.inputs.push((value, data_type));
            }
            for (function, filter) in first.aggr_expr().iter().zip(first.filter_expr()) {
                let refusal = || format!("the GPU cannot compute {}", function.name());
                let ([argument], []) = (&function.expressions()[..], function.order_bys()) else {
                    return Err(refusal());
                };
                let counts_rows = function.fun().inner().is::<Count>()
                    && !function.is_distinct()
                    && filter.is_none()
                    && constant(argument).is_some_and(|value| !value.is_null());
                if counts_rows {
                    let rows = State { fold: Fold::Count, column: None, is_distinct: false };
                    results.push((states.keep(rows, DataType::Int64), DataType::Int64));
                    continue;
                }
                let filter = filter.clone().map(|filter| self.bind(filter)).transpose()?;
                let column =
                    states.argument(translator, first, self.bind(Arc::clone(argument))?, filter)?;
                if *last.mode() == AggregateMode::Partial {
                    results.extend(states.partial(function, column).ok_or_else(refusal)?);
                } else {
                    let to = function.field().data_type().clone();
                    results.push((states.result(function, column, &to).ok_or_else(refusal)?, to));
                }
            }
            Ok(states.inputs.clone())
        })?;
        let step = Step::Aggregate(step.into(), Vec::from_iter(0..keys.len()), states.states);
        let columns = Vec::from_iter(states.types.into_iter().enumerate());
        Ok(Node {
            step: project(step, columns.len(), &columns, results)?,
            schema: last.schema(),
            order,
        })
    }
}

/// `None` unless `plan` gives partial states.
pub(crate) fn as_first_phase(plan: &Plan) -> Option<&AggregateExec> {
    plan.downcast_ref::<AggregateExec>().filter(|first| *first.mode() == AggregateMode::Partial)
}

/// The operator that sees the rows, given the one that gives the results.
pub(super) fn first_phase_of(last: &AggregateExec) -> Option<&AggregateExec> {
    use AggregateMode::*;
    match last.mode() {
        Single | SinglePartitioned => Some(last),
        Final | FinalPartitioned => {
            let mut input = last.input();
            while only_moves_rows(input) && input.fetch().is_none() {
                input = input.children()[0];
            }
            as_first_phase(input)
        }
        _ => None,
    }
}

/// Whether it aggregates a scan into few groups, which one kernel does without decoding a column.
fn is_better_fused(first: &AggregateExec) -> Result<bool, Reason> {
    let Some(mut fragment) = Fragment::of_rows(first.input().as_ref()).map_err(reason)? else {
        return Ok(false);
    };
    fragment.aggregate = Some(partial(first, Arc::clone(first.input())).map_err(reason)?);
    Ok(fragment.has_few_groups() && Program::for_table(&fragment).is_ok())
}

impl States {
    /// Its place among the inputs.
    fn argument(
        &mut self,
        translator: &mut Translator,
        aggregate: &AggregateExec,
        argument: Expr,
        filter: Option<Expr>,
    ) -> Result<usize, Reason> {
        let wanted = (argument, filter);
        if let Some((_, place)) = self.arguments.iter().find(|(known, _)| *known == wanted) {
            return Ok(*place);
        }
        let (mut value, data_type) = translator.typed(&wanted.0)?;
        if let Some(filter) = &wanted.1 {
            let kind = Kind::of_vector(&data_type).expect("it has been translated");
            value = where_true(aggregate, translator.boxed(filter)?, value, kind);
        }
        self.inputs.push((value, data_type));
        self.arguments.push((wanted, self.inputs.len() - 1));
        Ok(self.inputs.len() - 1)
    }

    /// Keeps a state, and refers to it.
    fn keep(&mut self, state: State, data_type: DataType) -> Kernel {
        let keys = self.types.len() - self.states.len();
        let place = self.states.iter().position(|known| *known == state).unwrap_or_else(|| {
            self.states.push(state);
            self.types.push(data_type);
            self.states.len() - 1
        });
        Kernel::Column(keys + place)
    }

    /// DataFusion's own states of the function. That of a count, a sum or an extreme is its value.
    fn partial(&mut self, function: &AggregateFunctionExpr, column: usize) -> Option<Vec<Typed>> {
        let fields = function.state_fields().ok().filter(|_| !function.is_distinct())?;
        match &fields[..] {
            [only] => {
                let to = only.data_type().clone();
                Some(vec![(self.result(function, column, &to)?, to)])
            }
            [counts, sums] if function.fun().inner().is::<Avg>() => {
                let state = |fold| State { fold, column: Some(column), is_distinct: false };
                let count = self.keep(state(Fold::Count), DataType::Int64);
                let to = sums.data_type().clone();
                let sum = match Kind::of(&to)? {
                    Kind::Float => self.keep(state(Fold::Sum), DataType::Float64),
                    _ => Within(self.keep(state(Fold::Sum), WIDE).into(), range(&to)),
                };
                Some(vec![
                    (
                        unless_fewer(count.clone(), 1, count.clone(), counts.data_type())?,
                        counts.data_type().clone(),
                    ),
                    (unless_fewer(count, 1, sum, &to)?, to),
                ])
            }
            _ => None,
        }
    }

    /// The function's value as a `to`, from the states of the input at `column`.
    fn result(
        &mut self,
        function: &AggregateFunctionExpr,
        column: usize,
        to: &DataType,
    ) -> Option<Kernel> {
        let from = self.inputs[column].1.clone();
        let kind = Kind::of_vector(&from)?;
        let udf = function.fun().inner();
        let is_distinct = function.is_distinct() && !udf.is::<Min>() && !udf.is::<Max>();
        if is_distinct && kind == Kind::Float {
            return None;
        }
        let mut keep = |fold, integers: DataType| {
            let data_type = if kind == Kind::Float && fold != Fold::Count {
                DataType::Float64
            } else {
                integers
            };
            self.keep(State { fold, column: Some(column), is_distinct }, data_type)
        };
        let count = keep(Fold::Count, DataType::Int64);
        let mut least_count = 1;
        let value = match kind {
            _ if udf.is::<Count>() => return Some(count),
            Kind::Text => return None,
            _ if udf.is::<Min>() || udf.is::<Max>() => {
                let extreme = keep(
                    if udf.is::<Min>() { Fold::Least } else { Fold::Greatest },
                    DataType::Int64,
                );
                match kind {
                    Kind::Boolean => {
                        Compare(Comparison::NotEqual, extreme.into(), Integer(0).into())
                    }
                    _ => extreme,
                }
            }
            Kind::Float if udf.is::<Sum>() && *to == DataType::Float64 => {
                keep(Fold::Sum, to.clone())
            }
            // The CPU says what becomes of a sum that does not fit.
            Kind::Integer if udf.is::<Sum>() => Within(keep(Fold::Sum, WIDE).into(), range(to)),
            Kind::Float if udf.is::<Avg>() && *to == DataType::Float64 => {
                apply(Operator::Divide, keep(Fold::Sum, to.clone()), ToFloat(count.clone().into()))
            }
            Kind::Integer if udf.is::<Avg>() => {
                let ((_, scale), (precision, wanted)) = digits(&from).zip(digits(to))?;
                let sum = Within(keep(Fold::Sum, WIDE).into(), range(&from));
                let mean =
                    apply(Operator::Divide, shifted(sum, wanted - scale, to)?, count.clone());
                within_digits(mean, precision)
            }
            Kind::Float if from == DataType::Float64 => {
                let is_sample = udf.is::<VarianceSample>() || udf.is::<Stddev>();
                if !(is_sample || udf.is::<VariancePopulation>() || udf.is::<StddevPop>()) {
                    return None;
                }
                least_count += i128::from(is_sample);
                let freedom = apply(Operator::Subtract, count.clone(), Integer(is_sample.into()));
                let variance =
                    apply(Operator::Divide, keep(Fold::Squares, from), ToFloat(freedom.into()));
                match udf.is::<Stddev>() || udf.is::<StddevPop>() {
                    true => Apply(Function::SquareRoot, variance.into()),
                    false => variance,
                }
            }
            _ => return None,
        };
        unless_fewer(count, least_count, value, to)
    }
}

/// `value`, or null if `count` is below `least`.
fn unless_fewer(count: Kernel, least: i128, value: Kernel, data_type: &DataType) -> Option<Kernel> {
    let has_value = Compare(Comparison::GreaterOrEqual, count.into(), Integer(least).into());
    Some(If(has_value.into(), value.into(), Kernel::Null(Kind::of(data_type)?).into()))
}

/// The type of a sum of integers.
const WIDE: DataType = DataType::Decimal128(38, 0);
