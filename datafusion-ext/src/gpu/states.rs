//! Aggregates as a kernel's running states, and those as DataFusion's partial ones.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::functions_aggregate::average::Avg;
use datafusion::functions_aggregate::count::Count;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::physical_plan::aggregates::AggregateExec;
use fletch_kernels::query::{Expr as Kernel, Groups, Kind, State};

use super::Reason;
use crate::aggregate::state_array;
use crate::scan::bind::Expr;
use crate::translate::Translator;

/// An argument of `aggregate` under a `FILTER`: `value`, or null.
pub(super) fn where_true(
    aggregate: &AggregateExec,
    mut filter: Box<Kernel>,
    value: Kernel,
    kind: Kind,
) -> Kernel {
    // With groups, DataFusion computes the value for all rows, so one that is left out can fail too.
    if !aggregate.group_expr().is_empty() {
        let has_value = Kernel::Not(Kernel::IsNull(value.clone().into()).into());
        filter = Kernel::And(filter, has_value.into()).into();
    }
    Kernel::If(filter, value.into(), Kernel::Null(kind).into())
}

/// One column of partial states.
struct Output {
    data_type: DataType,
    state: usize,
    /// The state that counts its values. With none of those, it is null.
    count: Option<usize>,
}

pub(super) struct Aggregates {
    outputs: Vec<Output>,
}

impl Aggregates {
    /// Also gives the states that the kernel is to keep.
    pub(super) fn new(
        translator: &mut Translator,
        aggregate: &AggregateExec,
        unproject: &dyn Fn(&Expr) -> Result<Expr, Reason>,
    ) -> Result<(Self, Vec<State>), Reason> {
        let mut outputs = Vec::new();
        let mut states = Vec::new();
        let mut keep = |state: State| {
            states.iter().position(|known| *known == state).unwrap_or_else(|| {
                states.push(state);
                states.len() - 1
            })
        };
        for (call, filter) in aggregate.aggr_expr().iter().zip(aggregate.filter_expr()) {
            let refusal = || format!("the GPU cannot compute {}", call.name());
            let function = call.fun().inner();
            let arguments = call.expressions();
            let ([argument], false, []) = (&arguments[..], call.is_distinct(), call.order_bys())
            else {
                return Err(refusal());
            };
            let argument = unproject(argument)?;
            let filter =
                filter.as_ref().map(|filter| translator.boxed(&unproject(filter)?)).transpose()?;
            let filtered = |value: Kernel, kind| match &filter {
                Some(filter) => where_true(aggregate, filter.clone(), value, kind),
                None => value,
            };
            let fields = call.state_fields().map_err(|_| refusal())?;
            let types: Vec<_> = fields.iter().map(|field| field.data_type().clone()).collect();
            // Whatever may fail in the argument also fails in the state that holds its values.
            let counted = match argument.nullable(translator.schema) {
                Ok(false) if !function.is::<Count>() || argument.children().is_empty() => {
                    Kernel::Boolean(true)
                }
                _ => translator.is_not_null(&argument).map_err(|_| refusal())?,
            };
            let count = keep(State::Count(filtered(counted, Kind::Boolean)));
            if let (true, [data_type]) = (function.is::<Count>(), &types[..]) {
                outputs.push(Output { data_type: data_type.clone(), state: count, count: None });
                continue;
            }
            let kind = Kind::of(&translator.type_of(&argument)?).ok_or_else(refusal)?;
            let mut value = filtered(translator.value(&argument)?, kind);
            let (state, data_type) = match &types[..] {
                [only] if function.is::<Min>() => (State::Min(value), only),
                [only] if function.is::<Max>() => (State::Max(value), only),
                [only] if function.is::<Sum>() => (State::Sum(value), only),
                [counts, sum] if function.is::<Avg>() => {
                    outputs.push(Output {
                        data_type: counts.clone(),
                        state: count,
                        count: Some(count),
                    });
                    if let DataType::Decimal256(..) = sum {
                        // The kernel's sum of a launch's rows must not wrap.
                        value = Kernel::Within(value.into(), -1 << 95..=1 << 95);
                    }
                    (State::Sum(value), sum)
                }
                _ => return Err(refusal()),
            };
            outputs.push(Output {
                data_type: data_type.clone(),
                state: keep(state),
                count: Some(count),
            });
        }
        Ok((Self { outputs }, states))
    }

    pub(super) fn arrays<'a>(
        &'a self,
        groups: &'a Groups,
    ) -> impl Iterator<Item = Result<ArrayRef>> + 'a {
        self.outputs.iter().map(|Output { data_type, state, count }| {
            let counts = groups.state(count.unwrap_or(*state));
            let values = groups.state(*state).zip(counts);
            state_array(
                data_type,
                values.map(|(value, counted)| (count.is_none() || counted > 0).then_some(value)),
            )
        })
    }
}
