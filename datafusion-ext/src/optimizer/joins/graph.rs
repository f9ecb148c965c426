//! Some inner joins above each other, taken apart into their tables and their conditions.
//!
//! The columns of all tables are numbered in one row, and conditions refer to those numbers.

use std::sync::Arc;

use datafusion::arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinSide, JoinType, NullEquality, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::split_conjunction;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;

use super::Plan;
use crate::optimizer::failure::conditions_cannot_fail;
use crate::scan::bind::{Expr, columns_of};

/// A set of tables, with a bit for each.
pub(super) type Tables = u64;

/// Beyond this many tables, the joins beneath are ordered among themselves.
const MOST_TABLES: usize = 24;

pub(super) struct Graph {
    /// Any plan counts as a table.
    pub(super) tables: Vec<Plan>,
    /// Each column's table and field.
    pub(super) columns: Vec<(usize, FieldRef)>,
    /// Each is some keys that must all be equal.
    pub(super) classes: Vec<Vec<Key>>,
    pub(super) filters: Vec<Expr>,
    /// The columns of the result, and its schema.
    pub(super) outputs: Vec<usize>,
    pub(super) schema: SchemaRef,
    pub(super) mode: PartitionMode,
}

#[derive(Clone)]
pub(super) struct Key {
    pub(super) table: usize,
    pub(super) expr: Expr,
}

impl Graph {
    /// `None` unless `plan` is a join that may move, or some columns of one.
    pub(super) fn of(plan: &Plan) -> Result<Option<Self>> {
        let projection = plan.downcast_ref::<ProjectionExec>();
        let top = projection.filter(|it| kept_columns(it).is_some()).map_or(plan, |it| it.input());
        let Some(join) = movable(top) else { return Ok(None) };
        let mut graph = Self {
            tables: Vec::new(),
            columns: Vec::new(),
            classes: Vec::new(),
            filters: Vec::new(),
            outputs: Vec::new(),
            schema: plan.schema(),
            mode: *join.partition_mode(),
        };
        graph.outputs = graph.add(plan, &mut (MOST_TABLES - 1))?;
        Ok(Some(graph))
    }

    /// The tables that an expression reads.
    pub(super) fn tables_of(&self, expr: &Expr) -> Tables {
        columns_of([expr]).into_iter().fold(0, |all, column| all | 1 << self.columns[column].0)
    }

    /// The numbers of a table's columns.
    pub(super) fn columns_of_table(&self, table: usize) -> Vec<usize> {
        (0..self.columns.len()).filter(|&column| self.columns[column].0 == table).collect()
    }

    /// Returns the numbers of the plan's columns. It takes no more than `joins` joins apart.
    fn add(&mut self, plan: &Plan, joins: &mut usize) -> Result<Vec<usize>> {
        if let Some(join) = movable(plan).filter(|_| *joins > 0) {
            *joins -= 1;
            return self.add_join(join, joins);
        }
        if let Some(projection) = plan.downcast_ref::<ProjectionExec>()
            && movable(projection.input()).is_some()
            && let Some(kept) = kept_columns(projection)
        {
            let columns = self.add(projection.input(), joins)?;
            return Ok(kept.into_iter().map(|at| columns[at]).collect());
        }
        let first = self.columns.len();
        let table = self.tables.len();
        self.columns.extend(plan.schema().fields().iter().map(|field| (table, Arc::clone(field))));
        self.tables.push(Arc::clone(plan));
        Ok(Vec::from_iter(first..self.columns.len()))
    }

    fn add_join(&mut self, join: &HashJoinExec, joins: &mut usize) -> Result<Vec<usize>> {
        let left = self.add(join.left(), joins)?;
        let right = self.add(join.right(), joins)?;
        for (a, b) in join.on() {
            let keys = [self.key(a, &left)?, self.key(b, &right)?];
            self.equate(keys);
        }
        if let Some(filter) = join.filter() {
            let columns = filter.column_indices().iter().map(|column| match column.side {
                JoinSide::Left => left[column.index],
                _ => right[column.index],
            });
            let filter = self.numbered(filter.expression(), &Vec::from_iter(columns))?;
            self.filters.extend(split_conjunction(&filter).into_iter().cloned());
        }
        let both = [left, right].concat();
        Ok(match &join.projection {
            Some(kept) => kept.iter().map(|&at| both[at]).collect(),
            None => both,
        })
    }

    fn key(&self, expr: &Expr, columns: &[usize]) -> Result<Key> {
        let expr = self.numbered(expr, columns)?;
        Ok(Key { table: self.tables_of(&expr).trailing_zeros() as usize, expr })
    }

    fn equate(&mut self, keys: [Key; 2]) {
        let has = |class: &[Key], key: &Key| class.iter().any(|known| known.expr.eq(&key.expr));
        let touched = self.classes.extract_if(.., |class| keys.iter().any(|key| has(class, key)));
        let mut class = Vec::from_iter(touched.flatten());
        for key in keys {
            if !has(&class, &key) {
                class.push(key);
            }
        }
        self.classes.push(class);
    }

    /// `expr`, whose input has `columns`, on the columns of the graph.
    pub(super) fn numbered(&self, expr: &Expr, columns: &[usize]) -> Result<Expr> {
        self.renumbered(expr, |at| columns.get(at).map(|&column| (column, column)))
    }

    /// `expr`, which is on the columns of the graph, for an input that has `columns`.
    pub(super) fn placed(&self, expr: &Expr, columns: &[usize]) -> Result<Expr> {
        self.renumbered(expr, |column| Some((column, columns.iter().position(|&c| c == column)?)))
    }

    /// `find` gives a column's number in the graph, and its new index.
    fn renumbered(
        &self,
        expr: &Expr,
        find: impl Fn(usize) -> Option<(usize, usize)>,
    ) -> Result<Expr> {
        let renumber =
            |expr: Expr| {
                let Some(column) = expr.downcast_ref::<Column>() else {
                    return Ok(Transformed::no(expr));
                };
                let found = find(column.index());
                let (number, index) =
                    found.ok_or_else(|| internal_datafusion_err!("a join lacks {column}"))?;
                Ok(Transformed::yes(
                    Arc::new(Column::new(self.columns[number].1.name(), index)) as Expr
                ))
            };
        Arc::clone(expr).transform(renumber).data()
    }
}

/// In another order, a join meets other rows. So none of them may make its conditions fail.
fn movable(plan: &Plan) -> Option<&HashJoinExec> {
    let join = plan.downcast_ref::<HashJoinExec>()?;
    let is_plain = |key: &Expr| columns_of([key]).len() == 1;
    let is_movable = *join.join_type() == JoinType::Inner
        && join.null_equality() == NullEquality::NullEqualsNothing
        && join.fetch().is_none()
        && join.on().iter().all(|(a, b)| is_plain(a) && is_plain(b))
        && conditions_cannot_fail(join);
    is_movable.then_some(join)
}

/// `None` if it computes anything, or changes a column's metadata.
fn kept_columns(projection: &ProjectionExec) -> Option<Vec<usize>> {
    let input = projection.input().schema();
    let schema = projection.schema();
    let kept = projection.expr().iter().zip(schema.fields()).map(|(output, field)| {
        let index = output.expr.downcast_ref::<Column>()?.index();
        (input.field(index).metadata() == field.metadata()).then_some(index)
    });
    kept.collect()
}
