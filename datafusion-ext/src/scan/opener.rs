//! Sets up the scan of one file, or of the part of it that a partition reads.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::exec_err;
use datafusion::datasource::listing::{FileRange, PartitionedFile};
use datafusion::datasource::physical_plan::{FileOpenFuture, FileOpener};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::cache::cache_manager::FileMetadataCache;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr_adapter::PhysicalExprAdapterFactory;
use datafusion::physical_expr_adapter::rewrite::rewrite_input_file_name_in_projection;
use fletch_codec::RowGroupReader;
use fletch_codec::ZONE_ROWS;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::ObjectStore;

use crate::aggregate::{FileFolder, SharedGroups};
use crate::parquet::{Host, scan_mixed};
use crate::scan::batches::{Output, Scan};
use crate::scan::bind::{Binder, Expr, columns_of};
use crate::scan::fetch::Fetcher;
use crate::scan::filter::{Filter, KeySets, Pruner, Shared, may_tighten};
use crate::scan::lookup::Lookup;
use crate::scan::metrics::Metrics;
use crate::scan::project::Projector;
use crate::table::metadata::Metadata;
use crate::table::stored::file_name;
use crate::{RowSelection, external};

pub(crate) type BatchStream = BoxStream<'static, Result<RecordBatch>>;

/// The least part of a row group that goes to a partition.
const SHARE_ROWS: usize = 4 * ZONE_ROWS;

#[derive(Clone)]
pub(crate) struct FletchOpener {
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) is_local: bool,
    pub(crate) cache: Option<Arc<FileMetadataCache>>,
    pub(crate) adapters: Arc<dyn PhysicalExprAdapterFactory>,
    pub(crate) table_schema: TableSchema,
    pub(crate) projection: ProjectionExprs,
    /// That of the projection's results.
    pub(crate) schema: SchemaRef,
    /// Set if those results go into an aggregate.
    pub(crate) groups: Option<SharedGroups>,
    pub(crate) filters: Vec<Expr>,
    pub(crate) key_sets: KeySets,
    pub(crate) has_limit: bool,
    pub(crate) batch_rows: usize,
    pub(crate) memory: Arc<MemoryReservation>,
    pub(crate) metrics: Metrics,
}

/// As a file's extension: the row groups to scan, whatever its range of bytes.
pub(crate) struct RowGroups(pub(crate) Range<usize>);

impl FileOpener for FletchOpener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let this = self.clone();
        let name = file_name(&*self.store, &file.object_meta.location);
        let open = async move {
            let metadata =
                Metadata::load(this.store.as_ref(), &file.object_meta, this.cache.as_deref()).await;
            let scan = metadata.and_then(|metadata| this.batches(file, metadata));
            let scan = scan.map_err(|error| error.context(format!("opening {name}")))?;
            // The codec and the fetcher name the file themselves, but a failed cast does not.
            let named = move |error| match error {
                DataFusionError::ArrowError(..) | DataFusionError::Execution(_) => {
                    error.context(format!("reading {name}"))
                }
                error => error,
            };
            Ok(scan.map_err(named).boxed())
        };
        Ok(open.boxed())
    }
}

impl FletchOpener {
    fn batches(mut self, file: PartitionedFile, metadata: Metadata) -> Result<BatchStream> {
        let metadata = metadata.typed_for(self.table_schema.file_schema());
        match metadata.host.clone().filter(|host| self.needs_ordinary_columns(host)) {
            Some(host) => {
                let groups = self.groups.take();
                let batches = scan_mixed(self, file, metadata, &host)?;
                Ok(match groups {
                    Some(groups) => batches.map(move |batch| groups.fold(&batch?)).boxed(),
                    None => batches,
                })
            }
            None => Ok(self.scan(file, metadata)?.into_stream().boxed()),
        }
    }

    fn needs_ordinary_columns(&self, host: &Host) -> bool {
        let exprs: Vec<_> = self.projection.expr_iter().chain(self.filters.clone()).collect();
        let fields = self.table_schema.file_schema().fields();
        let mut used = columns_of(&exprs).into_iter().filter_map(|index| fields.get(index));
        used.any(|field| host.is_ordinary(field.name()))
    }

    /// The scan of the file's chunks.
    pub(crate) fn scan(self, file: PartitionedFile, metadata: Metadata) -> Result<Scan> {
        let Metadata { footer, schema, .. } = metadata;
        let selection = file.extension::<RowSelection>().map(|selection| selection.0.clone());
        if let Some(selection) =
            selection.as_ref().filter(|selection| selection.len() as u64 != footer.num_rows())
        {
            return exec_err!(
                "the row selection has {} rows, and the file {}",
                selection.len(),
                footer.num_rows()
            );
        }
        let binder = Binder::for_file(&self.table_schema, self.adapters.as_ref(), &file, &schema)?;
        let first_rows = footer.first_rows();
        let size = file.object_meta.size;
        let rows = match file.extension::<RowGroups>() {
            Some(RowGroups(groups)) => first_rows[groups.start]..first_rows[groups.end],
            None => owned_rows(first_rows, size, file.range.clone(), self.is_local),
        };
        let first = first_rows.partition_point(|&row| row <= rows.start) - 1;
        let end = first_rows.partition_point(|&row| row < rows.end);
        let row_groups = first..if rows.is_empty() { first } else { end };

        let object = file.object_meta;
        let projection =
            rewrite_input_file_name_in_projection(self.projection, object.location.as_ref())?;
        let projection =
            projection.expr_iter().map(|expr| binder.bind(expr)).collect::<Result<Vec<_>>>()?;
        let filters = self
            .filters
            .iter()
            .map(|expr| binder.bind(Arc::clone(expr)))
            .collect::<Result<Vec<_>>>()?;
        let stored = columns_of(projection.iter().chain(&filters))
            .into_iter()
            .filter(|&index| index < footer.num_columns());
        let reader = RowGroupReader::try_new(&footer, &Vec::from_iter(stored)).map_err(external)?;
        let output = match self.groups {
            Some(groups) => Output::Groups(
                FileFolder::new(groups, &projection, &filters, binder.schema())?.into(),
            ),
            None => Output::Rows(Projector::new(&projection, binder.schema())?, self.schema),
        };

        Ok(Scan {
            fetcher: Fetcher {
                store: self.store,
                is_local: self.is_local,
                may_stop_early: self.has_limit || self.filters.iter().any(may_tighten),
                object,
                reader,
                memory: self.memory.new_empty(),
                latest: Vec::new(),
                metrics: self.metrics.clone(),
            },
            output,
            answered: None,
            lookups: Lookup::all(&filters, binder.schema(), &footer)?,
            filter: (!filters.is_empty()).then(|| {
                let shared = Shared { key_sets: self.key_sets, memory: self.memory.new_empty() };
                (
                    Filter::new(binder, self.filters, shared),
                    Pruner::new(footer.clone(), row_groups.clone()),
                )
            }),
            rows,
            row_groups,
            footer,
            selection,
            batch_rows: self.batch_rows,
            metrics: self.metrics,
        })
    }
}

/// The rows that belong to `range`. Partitions may share a row group of a local file, where reading
/// it twice costs less than leaving one of them idle.
fn owned_rows(
    first_rows: &[u64],
    size: u64,
    range: Option<FileRange>,
    is_local: bool,
) -> Range<u64> {
    let step = if is_local { SHARE_ROWS } else { usize::MAX };
    let cuts = first_rows.windows(2).flat_map(|rows| (rows[0]..rows[1]).step_by(step));
    let cuts = Vec::from_iter(cuts.chain(first_rows.last().copied()));
    let owned = owned_row_groups(&cuts, size, range);
    cuts[owned.start]..cuts[owned.end]
}

/// The row groups that belong to `range`, given each one's first row and then the number of rows.
///
/// DataFusion splits a file into byte ranges. A row group belongs to the range in which its middle
/// row would lie if all rows were the same size: exactly one, and partitions get equal shares.
pub(crate) fn owned_row_groups(
    first_rows: &[u64],
    size: u64,
    range: Option<FileRange>,
) -> Range<usize> {
    let groups = first_rows.len() - 1;
    let Some(range) = range else { return 0..groups };
    let middle = |rows: &[u64]| {
        u128::from(rows[0].midpoint(rows[1])) * u128::from(size)
            / u128::from(first_rows[groups].max(1))
    };
    let before =
        |offset: i64| first_rows.windows(2).filter(|rows| (middle(rows) as i64) < offset).count();
    before(range.start)..before(range.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_local_row_groups_are_shared() {
        let half = |is_local| {
            owned_rows(&[0, 131_072, 150_000], 100, Some(FileRange { start: 0, end: 50 }), is_local)
        };
        assert_eq!((half(true), half(false)), (0..65_536, 0..131_072));
    }

    #[test]
    fn any_split_gives_each_row_group_to_one_range() {
        let first_rows = [0, 1024, 1025, 5121, 9217, 9218];
        assert_eq!(owned_row_groups(&first_rows, 50, None), 0..5);
        for cut in 0..=50 {
            let part =
                |start, end| owned_row_groups(&first_rows, 50, Some(FileRange { start, end }));
            assert!(part(0, cut).chain(part(cut, 50)).eq(0..5));
        }
    }
}
