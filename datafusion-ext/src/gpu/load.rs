//! Brings chunks from an object store to the GPU.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::DataType::{BinaryView, Utf8View};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::utils::get_available_parallelism;
use datafusion::common::{TableReference, exec_datafusion_err, exec_err};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::prelude::SessionContext;
use fletch_codec::RowGroupReader;
use fletch_kernels::query::Column;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectMeta, ObjectStore};
use tokio::sync::Semaphore;

use super::GpuRuntime;
use super::cache::{FileId, SPAN, Slot};
use crate::external;
use crate::scan::exec::FletchScan;
use crate::scan::fetch::Fetcher;
use crate::scan::metrics::Metrics;
use crate::table::metadata::Metadata;
use crate::table::stored::{file_name, open_local};

/// A read of a local file keeps a core busy. More of them at once would only push each other's pinned
/// buffers out of the cache.
static CORES: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(get_available_parallelism()));

/// Makes a table resident on the GPU, but for columns that no kernel reads, and returns its bytes.
///
/// Fails if the table is not stored as Fletch, or if it is larger than `fletch.gpu_cache_bytes`.
pub async fn load_table(ctx: &SessionContext, table: impl Into<TableReference>) -> Result<usize> {
    let table = table.into();
    let context = ctx.task_ctx();
    let runtime = context.session_config().get_extension::<GpuRuntime>();
    let runtime = runtime.ok_or_else(|| exec_datafusion_err!("Fletch is not registered"))?;
    runtime.run(|_| Ok(())).await?;
    let mut scans = Vec::new();
    ctx.table_provider(table.clone()).await?.scan(&ctx.state(), None, &[], None).await?.apply(
        |node| {
            scans.extend(FletchScan::config(node.as_ref()).cloned());
            Ok(TreeNodeRecursion::Continue)
        },
    )?;
    let files = scans.iter().flat_map(|scan| {
        scan.file_groups.iter().flat_map(|group| group.iter()).map(move |file| (scan, file))
    });
    let metrics = Metrics::new(&ExecutionPlanMetricsSet::new(), 0);
    let mut loaders = Vec::new();
    for (scan, file) in files {
        loaders.push(Loader::open(&runtime, &context, scan, &file.object_meta, &metrics).await?);
    }
    if loaders.is_empty() {
        return exec_err!("the table {table} has no Fletch file");
    }
    let mut loads = Vec::new();
    for loader in &loaders {
        let footer = &loader.metadata.footer;
        for column in 0..footer.num_columns() {
            let end = footer.row_groups().len();
            let spans = (0..end).step_by(SPAN).map(|start| start..end.min(start + SPAN));
            loads.extend(spans.map(|span| async move {
                loader.resident(&loader.readers(&[column])?, span, true).await
            }));
        }
    }
    let budget = runtime.budget(&context);
    let mut bytes = 0;
    let mut loads =
        stream::iter(loads).buffer_unordered(context.session_config().target_partitions());
    while let Some(columns) = loads.try_next().await? {
        bytes += columns.iter().flatten().map(|column| column.size()).sum::<usize>();
        if bytes > budget {
            return exec_err!(
                "the table {table} does not fit the {budget} bytes of fletch.gpu_cache_bytes"
            );
        }
    }
    Ok(bytes)
}

/// A reader for each of some columns of a file, since they are loaded and evicted one by one.
pub(super) type Readers = Vec<RowGroupReader>;

/// Columns with chunks of the same row groups. `None` if the GPU cannot hold one of them.
pub(super) type Columns = Option<Vec<Arc<Column>>>;

/// Why a slot of the cache stays empty.
enum NotLoaded {
    Failed(DataFusionError),
    NoRoom,
}

/// One file.
pub(super) struct Loader {
    pub(super) runtime: Arc<GpuRuntime>,
    pub(super) id: FileId,
    pub(super) metadata: Metadata,
    store: Arc<dyn ObjectStore>,
    budget: usize,
    /// Holds no bytes itself. Each fetch makes its own reservation from it, in the same pool.
    pub(super) memory: MemoryReservation,
    metrics: Metrics,
}

impl Loader {
    pub(super) async fn open(
        runtime: &Arc<GpuRuntime>,
        context: &TaskContext,
        scan: &FileScanConfig,
        object: &ObjectMeta,
        metrics: &Metrics,
    ) -> Result<Self> {
        let environment = context.runtime_env();
        let store = environment.object_store(&scan.object_store_url)?;
        let cache = environment.cache_manager.get_file_metadata_cache();
        let metadata = Metadata::load(store.as_ref(), object, Some(cache.as_ref())).await;
        let metadata = metadata.map_err(|error| {
            error.context(format!("opening {}", file_name(&*store, &object.location)))
        })?;
        Ok(Self {
            runtime: Arc::clone(runtime),
            id: FileId { store: scan.object_store_url.clone(), object: object.clone() },
            metadata: metadata.typed_for(scan.file_schema()),
            store,
            budget: runtime.budget(context),
            memory: MemoryConsumer::new("GpuExec").register(context.memory_pool()),
            metrics: metrics.clone(),
        })
    }

    pub(super) fn readers(&self, columns: &[usize]) -> Result<Readers> {
        let reader = |&index: &usize| RowGroupReader::try_new(&self.metadata.footer, &[index]);
        columns.iter().map(reader).collect::<Result<_, _>>().map_err(external)
    }

    fn slots(&self, readers: &Readers, span: &Range<usize>, admit: bool) -> Option<Vec<Slot>> {
        let place = |reader: &RowGroupReader| {
            let is_view = matches!(reader.columns()[0].field().data_type(), Utf8View | BinaryView);
            (reader.indices()[0], is_view, span.clone())
        };
        self.runtime.cache.slots(&self.id, &Vec::from_iter(readers.iter().map(place)), admit)
    }

    /// The whole span, if nothing has to be loaded for it.
    pub(super) fn already_resident(&self, readers: &Readers, span: Range<usize>) -> Columns {
        self.slots(readers, &span, false)?.iter().map(|slot| slot.get().cloned()).collect()
    }

    /// The whole span, if it is resident or `admit` lets it become so.
    pub(super) async fn resident(
        &self,
        readers: &Readers,
        span: Range<usize>,
        admit: bool,
    ) -> Result<Columns> {
        let Some(slots) = self.slots(readers, &span, admit) else { return Ok(None) };
        let grows = slots.iter().any(|slot| !slot.initialized());
        let row_groups = &Vec::from_iter(span);
        let loads = slots.iter().zip(readers).map(|(slot, reader)| async move {
            let load = || async {
                self.load(reader, row_groups)
                    .await
                    .map_err(NotLoaded::Failed)?
                    .ok_or(NotLoaded::NoRoom)
            };
            match slot.get_or_try_init(load).await {
                Ok(column) => Ok(Some(Arc::clone(column))),
                Err(NotLoaded::Failed(error)) => Err(error),
                Err(NotLoaded::NoRoom) => Ok(None),
            }
        });
        let columns = try_join_all(loads).await;
        if grows {
            self.runtime.cache.evict(self.budget);
        }
        Ok(columns?.into_iter().collect())
    }

    /// Just these row groups, for one use.
    pub(super) async fn streamed(
        &self,
        readers: &Readers,
        row_groups: &[usize],
    ) -> Result<Columns> {
        let loads = readers.iter().map(|reader| self.load(reader, row_groups));
        Ok(try_join_all(loads).await?.into_iter().collect())
    }

    async fn load(
        &self,
        reader: &RowGroupReader,
        row_groups: &[usize],
    ) -> Result<Option<Arc<Column>>> {
        let mut fetcher = Fetcher {
            store: Arc::clone(&self.store),
            is_local: self.id.store == ObjectStoreUrl::local_filesystem(),
            may_stop_early: false,
            object: self.id.object.clone(),
            reader: reader.clone(),
            memory: self.memory.new_empty(),
            metrics: self.metrics.clone(),
            latest: Vec::new(),
        };
        let name = file_name(&*self.store, &self.id.object.location);
        if fetcher.is_local {
            // It also limits the files that are open.
            let _core = CORES.acquire().await;
            let ranges = fetcher.ranges(row_groups);
            let first = ranges.first().cloned().unwrap_or(0..1);
            let file = open_local(&*self.store, &self.id.object, first).await;
            if let Some(file) = file.map_err(|error| error.context(format!("reading {name}")))? {
                let bytes = ranges.iter().map(|range| (range.end - range.start) as usize);
                self.metrics.bytes_scanned.add(bytes.sum());
                let reader = fetcher.reader;
                let row_groups = row_groups.to_vec();
                let read =
                    move |gpu: &_| Column::read(gpu, (&name, &file), reader.clone(), &row_groups);
                return Ok(self.runtime.run(read).await?.map(Arc::new));
            }
        }
        let mut chunks = Vec::new();
        let mut replies = Vec::new();
        loop {
            let request = match fetcher.request(row_groups[chunks.len()..].iter().copied()) {
                // The CPU needs memory for only one row group.
                Err(DataFusionError::ResourcesExhausted(_)) => return Ok(None),
                request => request?,
            };
            let Some(request) = request else { break };
            let reply = request.reply().await?;
            for &row_group in &reply.row_groups {
                chunks.extend(
                    fetcher.open(&reply, row_group)?.into_values().map(|chunk| (row_group, chunk)),
                );
            }
            replies.push(reply);
        }
        let field = Arc::clone(reader.columns()[0].field());
        self.runtime.run(move |gpu| Column::load(gpu, &name, &field, &chunks).map(Arc::new)).await
    }
}
