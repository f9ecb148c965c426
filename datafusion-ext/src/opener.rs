//! Fits the table's columns to one file, and picks the row groups that a partition reads.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::datasource::listing::{FileRange, PartitionedFile};
use datafusion::datasource::physical_plan::{FileOpenFuture, FileOpener};
use datafusion::error::Result;
use datafusion::execution::cache::cache_manager::FileMetadataCache;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::utils::reassign_expr_columns;
use datafusion::physical_expr_adapter::PhysicalExprAdapterFactory;
use datafusion::physical_plan::metrics::Count;
use futures::{FutureExt, StreamExt, TryFutureExt};
use object_store::ObjectStore;

use crate::external;
use crate::metadata::Metadata;
use crate::scan::Scan;

#[derive(Clone)]
pub(crate) struct FletchOpener {
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) cache: Option<Arc<FileMetadataCache>>,
    pub(crate) adapters: Arc<dyn PhysicalExprAdapterFactory>,
    /// The table's schema, without partition columns.
    pub(crate) table_schema: SchemaRef,
    /// The columns of `table_schema` to produce.
    pub(crate) columns: ProjectionExprs,
    pub(crate) batch_rows: usize,
    pub(crate) bytes_scanned: Count,
}

impl FileOpener for FletchOpener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let this = self.clone();
        let object = file.object_meta;
        let context = format!("opening {}", object.location);
        let open = async move {
            let Metadata { footer, schema } =
                Metadata::load(this.store.as_ref(), &object, this.cache.as_deref()).await?;

            // The adapter finds columns by name, casts them, and makes missing ones null.
            let adapter = this.adapters.create(this.table_schema, schema.clone())?;
            let adapted = this.columns.try_map_exprs(|expr| adapter.rewrite(expr))?;
            let indices = adapted.column_indices();
            let stored = Arc::new(schema.project(&indices)?);
            let projector = adapted
                .try_map_exprs(|expr| reassign_expr_columns(expr, &stored))?
                .make_projector(&stored)?;

            let columns = indices.iter().map(|&index| footer.column(index));
            let scan = Scan {
                columns: columns.collect::<Result<_, _>>().map_err(external)?,
                schema: stored,
                store: this.store,
                path: object.location,
                batch_rows: this.batch_rows,
                bytes_scanned: this.bytes_scanned,
            };
            let row_groups = owned_row_groups(footer.row_groups(), object.size, file.range);
            let batches = scan.into_stream(row_groups);
            Result::<_>::Ok(batches.map(move |batch| projector.project_batch(&batch?)).boxed())
        };
        Ok(open.map_err(|error| error.context(context)).boxed())
    }
}

/// The number and row count of each row group that belongs to `range`.
///
/// DataFusion splits a file into byte ranges. A row group belongs to the range in which its middle
/// row would lie if all rows were the same size: exactly one, and partitions get equal shares.
fn owned_row_groups(rows: &[u32], size: u64, range: Option<FileRange>) -> Vec<(usize, usize)> {
    let total: u128 = rows.iter().map(|&rows| u128::from(rows)).sum();
    let mut start = 0;
    let mut owned = Vec::new();
    for (row_group, &rows) in rows.iter().enumerate().filter(|(_, rows)| **rows > 0) {
        let middle = (start + u128::from(rows / 2)) * u128::from(size) / total;
        start += u128::from(rows);
        if range.as_ref().is_none_or(|range| range.contains(middle as i64)) {
            owned.push((row_group, rows as usize));
        }
    }
    owned
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_split_gives_each_row_group_to_one_range() {
        let rows = [1024, 1, 4096, 4096, 7];
        let whole = owned_row_groups(&rows, 50, None);
        assert_eq!(whole, [(0, 1024), (1, 1), (2, 4096), (3, 4096), (4, 7)]);
        for cut in 0..=50 {
            let part = |start, end| owned_row_groups(&rows, 50, Some(FileRange { start, end }));
            assert_eq!([part(0, cut), part(cut, 50)].concat(), whole);
        }
    }
}
