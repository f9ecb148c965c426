//! Puts the joins of a graph together again, in the order of a tree.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::{JoinSide, JoinType};
use datafusion::error::Result;
use datafusion::physical_expr::conjunction;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::ProjectionExpr;
use datafusion::physical_plan::joins::HashJoinExecBuilder;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::projection::ProjectionExec;

use super::graph::{Graph, Key, Tables};
use super::order::Tree;
use super::{Plan, Planned, Planner};
use crate::optimizer::estimate::Estimate;
use crate::scan::bind::{Expr, columns_of};

/// The result has the graph's schema.
pub(super) fn joins(
    planner: Planner,
    graph: &Graph,
    tables: Vec<Planned>,
    tree: &Tree,
) -> Result<Planned> {
    let mut builder = Builder { planner, graph, tables, filters: graph.filters.clone() };
    let Built { plan, columns, rows, .. } = builder.build(tree)?;
    let estimate = builder.estimate(&graph.outputs, rows);
    if columns == graph.outputs && plan.schema() == graph.schema {
        return Ok(Planned { plan, estimate });
    }
    let outputs = graph.outputs.iter().zip(graph.schema.fields()).map(|(&column, field)| {
        let expr: Expr = Arc::new(Column::new(field.name(), column));
        Ok(ProjectionExpr::new(graph.placed(&expr, &columns)?, field.name()))
    });
    let outputs = outputs.collect::<Result<Vec<_>>>()?;
    let plan =
        Arc::new(ProjectionExec::try_new_with_schema_metadata(outputs, plan, &graph.schema)?);
    Ok(Planned { plan, estimate })
}

struct Builder<'a> {
    planner: Planner<'a>,
    graph: &'a Graph,
    tables: Vec<Planned>,
    /// Those that no join has yet.
    filters: Vec<Expr>,
}

struct Built {
    plan: Plan,
    tables: Tables,
    /// By their numbers in the graph.
    columns: Vec<usize>,
    rows: f64,
}

impl Builder<'_> {
    fn build(&mut self, tree: &Tree) -> Result<Built> {
        match tree {
            Tree::Table(table) => {
                let Planned { plan, estimate } = &self.tables[*table];
                Ok(Built {
                    plan: Arc::clone(plan),
                    tables: 1 << table,
                    columns: self.graph.columns_of_table(*table),
                    rows: estimate.rows,
                })
            }
            Tree::Join(sides, rows) => {
                let left = self.build(&sides[0])?;
                let right = self.build(&sides[1])?;
                self.join(left, right, *rows)
            }
        }
    }

    fn join(&mut self, left: Built, right: Built, rows: f64) -> Result<Built> {
        let graph = self.graph;
        let tables = left.tables | right.tables;
        let mut on = Vec::new();
        for class in &graph.classes {
            let ([a, more_a @ ..], [b, more_b @ ..]) =
                (&self.keys(class, left.tables)[..], &self.keys(class, right.tables)[..])
            else {
                continue;
            };
            let pairs =
                more_a.iter().map(|other| (other, b)).chain(more_b.iter().map(|other| (a, other)));
            for (a, b) in pairs.chain([(a, b)]) {
                on.push((graph.placed(a, &left.columns)?, graph.placed(b, &right.columns)?));
            }
        }
        let both = [&left.columns[..], &right.columns].concat();
        let filter = self.take_filter(tables, &both, left.columns.len())?;

        let needed = self.needed_above(tables);
        let mut kept = Vec::from_iter((0..both.len()).filter(|&at| needed.contains(&both[at])));
        if tables.count_ones() as usize == graph.tables.len() {
            kept.sort_by_key(|&at| graph.outputs.iter().position(|&output| output == both[at]));
        }
        if kept.is_empty() {
            kept.push(0);
        }
        let columns = Vec::from_iter(kept.iter().map(|&at| both[at]));
        let sides = [&left, &right].map(|side| self.estimate(&side.columns, side.rows));
        let join = HashJoinExecBuilder::new(left.plan, right.plan, on, JoinType::Inner)
            .with_filter(filter)
            .with_projection(Some(kept))
            .with_partition_mode(graph.mode);
        let plan = self.planner.choose_sides(join.build_exec()?, &sides[0], &sides[1])?;
        Ok(Built { plan, tables, columns, rows })
    }

    /// The keys of a class that stand for it once `tables` are joined. A join has made them all
    /// equal, unless they are of one table. That of the largest table stays, since a later join's
    /// filter goes to its scan.
    fn keys(&self, class: &[Key], tables: Tables) -> Vec<Expr> {
        let mut keys = Vec::from_iter(class.iter().filter(|key| tables >> key.table & 1 == 1));
        if keys.iter().any(|key| key.table != keys[0].table) {
            let rows = |key: &Key| self.tables[key.table].estimate.rows;
            keys.sort_by(|a, b| rows(b).total_cmp(&rows(a)));
            keys.truncate(1);
        }
        keys.into_iter().map(|key| Arc::clone(&key.expr)).collect()
    }

    /// The filters that read no other tables, for a join whose inputs have the columns `both`.
    fn take_filter(
        &mut self,
        tables: Tables,
        both: &[usize],
        left: usize,
    ) -> Result<Option<JoinFilter>> {
        let graph = self.graph;
        let terms = self.filters.extract_if(.., |term| graph.tables_of(term) & !tables == 0);
        let terms = Vec::from_iter(terms);
        if terms.is_empty() {
            return Ok(None);
        }
        let read = columns_of(&terms);
        let places = Vec::from_iter((0..both.len()).filter(|&at| read.contains(&both[at])));
        let columns = Vec::from_iter(places.iter().map(|&at| both[at]));
        let indices = places.iter().map(|&at| match at.checked_sub(left) {
            None => ColumnIndex { index: at, side: JoinSide::Left },
            Some(index) => ColumnIndex { index, side: JoinSide::Right },
        });
        let fields = Vec::from_iter(columns.iter().map(|&column| graph.columns[column].1.clone()));
        let filter = graph.placed(&conjunction(terms), &columns)?;
        Ok(Some(JoinFilter::new(filter, indices.collect(), Arc::new(Schema::new(fields)))))
    }

    /// The columns that the result and later joins read, once `tables` are joined.
    fn needed_above(&self, tables: Tables) -> BTreeSet<usize> {
        let is_open = |class: &&Vec<Key>| class.iter().any(|key| tables >> key.table & 1 == 0);
        let open = self.graph.classes.iter().filter(is_open);
        let keys = Vec::from_iter(open.flat_map(|class| self.keys(class, tables)));
        let mut needed = columns_of(keys.iter().chain(&self.filters));
        needed.extend(&self.graph.outputs);
        needed
    }

    fn estimate(&self, columns: &[usize], rows: f64) -> Estimate {
        let all = Vec::from_iter(self.tables.iter().flat_map(|table| &table.estimate.columns));
        Estimate { rows, columns: columns.iter().map(|&column| *all[column]).collect() }
            .with_rows(rows)
    }
}
