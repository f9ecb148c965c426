//! Looks into statements and their plans.

use std::ops::ControlFlow;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::CopyToSource;
use datafusion::sql::sqlparser::ast::visit_relations_mut;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::table::FileTable;
use crate::files::Format;

/// Such a plan gains little from threads, and people expect its rows in the order of the files.
pub(super) fn only_copies_rows(plan: &LogicalPlan) -> Result<bool> {
    use LogicalPlan::*;
    let visit = plan.apply_with_subqueries(|step| {
        Ok(match step {
            TableScan(_) | SubqueryAlias(_) | Projection(_) | Limit(_) | Copy(_) | Dml(_) => {
                TreeNodeRecursion::Continue
            }
            _ => TreeNodeRecursion::Stop,
        })
    });
    Ok(visit? == TreeNodeRecursion::Continue)
}

/// Makes `COPY t` a query, since DataFusion cannot partition a table whose name has a dot.
pub(super) fn select_all(source: &mut CopyToSource) -> Result<()> {
    if let CopyToSource::Relation(table) = source {
        let mut query =
            Parser::new(&GenericDialect).try_with_sql("SELECT * FROM t")?.parse_query()?;
        let _ = visit_relations_mut(&mut query, |name| {
            name.clone_from(table);
            ControlFlow::<()>::Continue(())
        });
        *source = CopyToSource::Query(query);
    }
    Ok(())
}

/// The paths of the Parquet tables that a plan reads.
pub(super) fn parquet_paths(plan: &LogicalPlan) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    plan.apply_with_subqueries(|step| {
        if let LogicalPlan::TableScan(scan) = step
            && let Ok(table) = source_as_provider(&scan.source)
            && let Some(table) = table.downcast_ref::<FileTable>()
            && table.format == Format::Parquet
            && !paths.contains(&table.path)
        {
            paths.push(table.path.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(paths)
}
