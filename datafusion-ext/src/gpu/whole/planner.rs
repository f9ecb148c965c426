//! Translates DataFusion's operators to the GPU's steps.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::DataFusionError;
use datafusion::physical_expr::expressions::{Column, lit};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr::{LexOrdering, split_conjunction};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use fletch_kernels::query::Kind;
use fletch_kernels::relational::{SortKey, Step};

use super::aggregate::{as_first_phase, first_phase_of};
use super::node::{Node, Order};
use super::tables::TableScan;
use crate::RowSelection;
use crate::gpu::Reason;
use crate::gpu::fragment::Fragment;
use crate::optimizer::only_moves_rows;
use crate::scan::bind::{Expr, columns_of};
use crate::scan::exec::FletchScan;
use crate::scan::filter::is_dynamic;

pub(super) type Plan = Arc<dyn ExecutionPlan>;

/// Whether the scalar subqueries that a plan refers to have run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Subqueries {
    /// Any value of the type stands in for each. It gives the same kernels.
    Pending,
    Done,
}

/// A plan, ready for the GPU.
pub(crate) struct WholePlan {
    pub(crate) step: Step,
    /// By the numbers that its scans have.
    pub(super) tables: Vec<TableScan>,
    pub(crate) work: Work,
    pub(crate) is_sorted: bool,
    /// Whether it ends in the first phase of an aggregate.
    gives_states: bool,
}

/// What kinds of operators a plan has.
#[derive(Default)]
pub(crate) struct Work {
    pub(crate) joins: bool,
    /// Those that one kernel on the packed columns does better.
    pub(crate) fused_aggregates: bool,
    pub(crate) other_aggregates: bool,
    pub(crate) sorts: bool,
    pub(crate) top_rows: bool,
    /// With or without a sort. Which rows one keeps may differ from run to run.
    limits: bool,
}

pub(super) struct Planner {
    subqueries: Subqueries,
    tables: Vec<TableScan>,
    pub(super) work: Work,
}

impl WholePlan {
    pub(crate) fn new(plan: &Plan, subqueries: Subqueries) -> Result<Self, Reason> {
        let mut planner = Planner { subqueries, tables: Vec::new(), work: Work::default() };
        let first_phase = as_first_phase(plan);
        let Node { step, order, .. } = match first_phase {
            Some(first) => planner.aggregate(first, first)?,
            None => planner.node(plan)?,
        };
        if order == Order::Lost {
            return Err(KEEP_ORDER.into());
        }
        Ok(Self {
            step,
            tables: planner.tables,
            work: planner.work,
            is_sorted: order == Order::Sorted,
            gives_states: first_phase.is_some(),
        })
    }

    /// Those of the columns that it reads.
    pub(super) fn types(&self) -> Vec<DataType> {
        let fields = self.tables.iter().flat_map(|table| table.schema.fields());
        fields.map(|field| field.data_type().clone()).collect()
    }

    /// Its number.
    pub(crate) fn largest_table(&self) -> usize {
        (0..self.tables.len())
            .max_by_key(|&table| self.tables[table].rows())
            .expect("a plan has a scan")
    }

    /// Those of that table.
    pub(crate) fn rows(&self) -> usize {
        self.tables[self.largest_table()].rows()
    }

    /// Those of all the others.
    pub(crate) fn other_rows(&self) -> usize {
        self.tables.iter().map(TableScan::rows).sum::<usize>() - self.rows()
    }

    /// Whether its rows are those that it gives for each slice of its largest table, put together.
    /// Partial states are, since the operator above merges them.
    pub(crate) fn takes_slices(&self) -> bool {
        let mut step = &self.step;
        if self.gives_states {
            while let Step::Select(input, _) | Step::Compute(input, _) = step {
                step = input;
            }
            let Step::Aggregate(input, ..) = step else { return false };
            step = input;
        }
        // Each slice must meet the same rows of the other tables.
        !self.work.limits && step.is_linear_in(self.largest_table())
    }
}

const KEEP_ORDER: &str = "the rows must stay in their order";

pub(super) fn reason(error: DataFusionError) -> Reason {
    error.strip_backtrace()
}

/// That of an operator which keeps no order on the GPU.
pub(super) fn order_after(plan: &dyn ExecutionPlan, inputs: &[Order]) -> Order {
    let mut kept = plan.maintains_input_order().into_iter().zip(inputs);
    if kept.any(|(keeps, &order)| keeps && order != Order::None) {
        Order::Lost
    } else {
        Order::None
    }
}

impl Planner {
    pub(super) fn node(&mut self, plan: &Plan) -> Result<Node, Reason> {
        self.work.limits |= plan.fetch().is_some() || plan.is::<GlobalLimitExec>();
        if FletchScan::config(plan.as_ref()).is_some() {
            return self.scan(plan);
        } else if let Some(sort) = plan.downcast_ref::<SortExec>() {
            let input = self.node(sort.input())?;
            return self.sort(input, sort.expr(), plan.fetch());
        } else if let Some(limit) = plan.downcast_ref::<GlobalLimitExec>() {
            return limited(self.node(limit.input())?, limit.skip(), limit.fetch());
        }
        let node = if let Some(merge) = plan.downcast_ref::<SortPreservingMergeExec>() {
            match self.node(merge.input())? {
                sorted @ Node { order: Order::Sorted, .. } => sorted,
                input => self.sort(input, merge.expr(), plan.fetch())?,
            }
        } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
            let terms =
                split_conjunction(filter.predicate()).into_iter().filter(|term| !is_dynamic(term));
            let terms = self.bind_all(terms.cloned())?;
            let node = self.node(filter.input())?.filter(&terms)?;
            selected(node, filter.projection().as_deref(), plan.schema())
        } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            let input = self.node(projection.input())?;
            let exprs = self.bind_all(projection.projection_expr().expr_iter())?;
            Node { order: input.order, step: input.evaluate(&exprs)?, schema: plan.schema() }
        } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
            let first = first_phase_of(aggregate);
            self.aggregate(first.ok_or("an aggregate's two phases are apart")?, aggregate)?
        } else if only_moves_rows(plan) || plan.is::<LocalLimitExec>() {
            // The GPU has one partition.
            self.node(plan.children()[0])?
        } else {
            self.join(plan)?
        };
        match plan.fetch() {
            Some(fetch) => limited(node, 0, Some(fetch)),
            None => Ok(node),
        }
    }

    /// An expression as the translator needs it.
    pub(super) fn bind(&self, expr: Expr) -> Result<Expr, Reason> {
        if self.subqueries == Subqueries::Done {
            return Ok(expr);
        }
        let stand_in = |expr: Expr| {
            if !expr.is::<ScalarSubqueryExpr>() {
                return Ok(Transformed::no(expr));
            }
            let data_type = &expr.data_type(&Schema::empty())?;
            let value =
                ScalarValue::new_one(data_type).or_else(|_| ScalarValue::new_default(data_type))?;
            Ok(Transformed::yes(lit(value)))
        };
        Ok(expr.transform(stand_in).map_err(reason)?.data)
    }

    pub(super) fn bind_all(
        &self,
        exprs: impl IntoIterator<Item = Expr>,
    ) -> Result<Vec<Expr>, Reason> {
        exprs.into_iter().map(|expr| self.bind(expr)).collect()
    }

    fn scan(&mut self, plan: &Plan) -> Result<Node, Reason> {
        let fragment = Fragment::of_rows(plan.as_ref()).map_err(reason)?;
        let fragment = fragment.ok_or("a table is not stored as Fletch")?;
        let Fragment { scan, filters, projection, .. } = &fragment;
        let filters = self.bind_all(filters.iter().cloned())?;
        let outputs = self.bind_all(projection.expr_iter())?;
        let used = Vec::from_iter(columns_of(filters.iter().chain(&outputs)));
        let mut files = scan.file_groups.iter().flat_map(|group| group.iter());
        if scan.limit.is_some() {
            return Err("a limit may end the scan early".into());
        } else if files.any(|file| file.extension::<RowSelection>().is_some()) {
            return Err("a file has a row selection".into());
        } else if scan.expr_adapter_factory.is_some() {
            return Err("the table adapts its files in its own way".into());
        } else if used.last().is_some_and(|&last| last >= scan.file_schema().fields().len()) {
            return Err("a partition column is read".into());
        }
        let schema =
            Arc::new(scan.file_schema().project(&used).map_err(|error| error.to_string())?);
        if let Some(field) =
            schema.fields().iter().find(|field| Kind::of_vector(field.data_type()).is_none())
        {
            return Err(format!("the GPU cannot read {}", field.data_type()));
        }
        let narrow = |exprs: Vec<Expr>| {
            exprs.into_iter().map(|expr| renumbered(expr, &used)).collect::<Result<Vec<_>, _>>()
        };
        let filters = narrow(filters)?;
        let order = if scan.output_ordering.is_empty() { Order::None } else { Order::Lost };
        let node = Node { step: Step::Scan(self.tables.len()), schema: Arc::clone(&schema), order };
        let step = node.filter(&filters)?.evaluate(&narrow(outputs)?)?;
        self.tables.push(TableScan { scan: scan.clone(), schema, filters });
        Ok(Node { step, schema: plan.schema(), order })
    }

    fn sort(
        &mut self,
        input: Node,
        ordering: &LexOrdering,
        fetch: Option<usize>,
    ) -> Result<Node, Reason> {
        self.work.sorts = true;
        self.work.top_rows |= fetch.is_some();
        let schema = Arc::clone(&input.schema);
        let width = schema.fields().len();
        let step =
            input.extend(self.bind_all(ordering.iter().map(|key| Arc::clone(&key.expr)))?)?;
        let keys = (width..).zip(ordering.iter()).map(|(column, key)| SortKey {
            column,
            descending: key.options.descending,
            nulls_first: key.options.nulls_first,
        });
        let sorted = Step::Sort(step.into(), keys.collect(), fetch);
        Ok(Node {
            step: Step::Select(sorted.into(), Vec::from_iter(0..width)),
            schema,
            order: Order::Sorted,
        })
    }
}

/// With its columns numbered by their places in `used`, which has them all.
fn renumbered(expr: Expr, used: &[usize]) -> Result<Expr, Reason> {
    let renumber = |expr: Expr| {
        Ok(match expr.downcast_ref::<Column>() {
            Some(column) => {
                let place = used.partition_point(|&index| index < column.index());
                Transformed::yes(Arc::new(Column::new(column.name(), place)) as Expr)
            }
            None => Transformed::no(expr),
        })
    };
    Ok(expr.transform(renumber).map_err(reason)?.data)
}

fn selected(node: Node, columns: Option<&[usize]>, schema: SchemaRef) -> Node {
    match columns {
        Some(columns) => {
            Node { step: Step::Select(node.step.into(), columns.to_vec()), schema, ..node }
        }
        None => node,
    }
}

fn limited(node: Node, skip: usize, fetch: Option<usize>) -> Result<Node, Reason> {
    match node.order {
        Order::Lost => Err(KEEP_ORDER.into()),
        _ => Ok(Node { step: Step::Limit(node.step.into(), skip, fetch), ..node }),
    }
}
