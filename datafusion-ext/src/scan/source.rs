//! What the optimizer has pushed into a scan.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::physical_plan::{FileOpener, FileScanConfig, FileSource};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::execution::cache::cache_manager::FileMetadataCache;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, UnboundedMemoryPool};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{conjunction_opt, split_conjunction};
use datafusion::physical_expr_adapter::DefaultPhysicalExprAdapterFactory;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, apply_expression_roots};
use object_store::ObjectStore;

use crate::aggregate::SharedGroups;
use crate::optimizer::guards::pushdown::is_vetted;
use crate::scan::bind::Expr;
use crate::scan::filter::{KeySets, is_dynamic};
use crate::scan::metrics::Metrics;
use crate::scan::opener::FletchOpener;

/// DataFusion's own default, which it replaces with the session's before it runs a scan.
const DEFAULT_BATCH_ROWS: usize = 8192;

/// The [`FileSource`] of Fletch files, for table providers that plan their own scans.
///
/// It reads only the columns that a query uses, splits a file among partitions by row group, skips
/// zones on their statistics, and filters the rest before it decodes them.
///
/// Plan its scan with [`FletchFormat`](crate::FletchFormat)'s `create_physical_plan`, which adds the
/// session's memory pool and footer cache, and keeps the statistics true under a filter.
///
/// It takes the dynamic filters of joins and sorts only after [`register`](crate::register), whose
/// rules check them.
#[derive(Clone)]
pub struct FletchSource {
    table_schema: TableSchema,
    projection: ProjectionExprs,
    /// Set if the projection's results go into an aggregate, for the one partition that is opened.
    groups: Option<SharedGroups>,
    /// Conjuncts, on the table's schema.
    filters: Vec<Expr>,
    key_sets: KeySets,
    pub(crate) pushdown_filters: bool,
    /// Set if the session would have liked to use a GPU.
    pub(crate) reason_for_cpu: Option<String>,
    batch_rows: usize,
    pub(crate) cache: Option<Arc<FileMetadataCache>>,
    pool: Arc<dyn MemoryPool>,
    metrics: ExecutionPlanMetricsSet,
}

impl FletchSource {
    /// Creates a source that reads every column of `table_schema`.
    pub fn new(table_schema: impl Into<TableSchema>) -> Self {
        let table_schema = table_schema.into();
        let all = table_schema.table_schema();
        Self {
            projection: ProjectionExprs::from_indices(&Vec::from_iter(0..all.fields().len()), all),
            table_schema,
            groups: None,
            filters: Vec::new(),
            key_sets: KeySets::default(),
            pushdown_filters: true,
            reason_for_cpu: None,
            batch_rows: DEFAULT_BATCH_ROWS,
            cache: None,
            pool: Arc::new(UnboundedMemoryPool::default()),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// Keeps footers in `cache`. Without one, each partition fetches the footers that it needs.
    pub(crate) fn with_metadata_cache(mut self, cache: Arc<FileMetadataCache>) -> Self {
        self.cache = Some(cache);
        self
    }

    /// Whether the scan accepts filters, as it does by default. Answers are the same either way.
    pub fn with_pushdown_filters(mut self, pushdown_filters: bool) -> Self {
        self.pushdown_filters = pushdown_filters;
        self
    }

    /// Gives `projection` of the rows that pass `filters`, in place of what was pushed down.
    pub(crate) fn with_work(&self, projection: ProjectionExprs, filters: Vec<Expr>) -> Self {
        Self { projection, filters, metrics: ExecutionPlanMetricsSet::new(), ..self.clone() }
    }

    #[cfg(feature = "cluster")]
    pub(crate) fn without_filters(&self, is_dropped: impl Fn(&Expr) -> bool) -> Self {
        let kept = self.filters.iter().filter(|filter| !is_dropped(filter));
        self.with_work(self.projection.clone(), kept.cloned().collect())
    }

    /// Folds `inputs` of the rows into `groups`, and gives batches that only count the rows.
    pub(crate) fn with_groups(&self, inputs: ProjectionExprs, groups: SharedGroups) -> Self {
        Self { projection: inputs, groups: Some(groups), ..self.clone() }
    }

    #[cfg(feature = "gpu")]
    pub(crate) fn with_reason_for_cpu(&self, reason: String) -> Self {
        Self { reason_for_cpu: Some(reason), ..self.clone() }
    }

    pub(crate) fn with_pool(mut self, pool: &Arc<dyn MemoryPool>) -> Self {
        self.pool = Arc::clone(pool);
        self
    }
}

impl fmt::Debug for FletchSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FletchSource")
            .field("projection", &self.projection)
            .field("filters", &self.filters)
            .finish_non_exhaustive()
    }
}

impl FileSource for FletchSource {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        config: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let adapters = config.expr_adapter_factory.clone();
        Ok(Arc::new(FletchOpener {
            store,
            is_local: config.object_store_url == ObjectStoreUrl::local_filesystem(),
            cache: self.cache.clone(),
            adapters: adapters.unwrap_or_else(|| Arc::new(DefaultPhysicalExprAdapterFactory)),
            table_schema: self.table_schema.clone(),
            projection: self.projection.clone(),
            schema: Arc::new(self.projection.project_schema(self.table_schema.table_schema())?),
            groups: self.groups.clone(),
            filters: self.filters.clone(),
            key_sets: self.key_sets.clone(),
            has_limit: config.limit.is_some(),
            batch_rows: self.batch_rows,
            memory: Arc::new(
                MemoryConsumer::new(format!("FletchScan[{partition}]")).register(&self.pool),
            ),
            metrics: Metrics::new(&self.metrics, partition),
        }))
    }

    fn table_schema(&self) -> &TableSchema {
        &self.table_schema
    }

    fn with_batch_size(&self, batch_rows: usize) -> Arc<dyn FileSource> {
        Arc::new(Self { batch_rows: batch_rows.max(1), ..self.clone() })
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        Some(&self.projection)
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn FileSource>>> {
        Ok(Some(Arc::new(Self {
            projection: self.projection.try_merge(projection)?,
            ..self.clone()
        })))
    }

    fn filter(&self) -> Option<Expr> {
        conjunction_opt(self.filters.iter().cloned())
    }

    fn try_pushdown_filters(
        &self,
        filters: Vec<Expr>,
        options: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn FileSource>>> {
        let is_static = |filter: &Expr| filter.exists(|e| Ok(is_dynamic(e))).is_ok_and(|has| !has);
        // A volatile filter must run once for each row, and not once for each dictionary entry.
        let accepts = |filter: &Expr| {
            self.pushdown_filters
                && !is_volatile(filter)
                && (is_vetted(options) || is_static(filter))
        };
        // No scan need apply a dynamic filter. If one were declined, a sort above might apply it.
        let is_taken = |filter: &Expr| accepts(filter) || is_dynamic(filter);
        let answers = filters
            .iter()
            .map(|filter| if is_taken(filter) { PushedDown::Yes } else { PushedDown::No });
        let answers = FilterPushdownPropagation::with_parent_pushdown_result(answers.collect());
        let mut source = self.clone();
        source.filters.extend(
            filters.iter().filter(|filter| accepts(filter)).flat_map(split_conjunction).cloned(),
        );
        if source.filters.len() == self.filters.len() {
            return Ok(answers);
        }

        Ok(answers.with_updated_node(Arc::new(source)))
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        "fletch"
    }

    fn fmt_extra(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let filter = self.filter().map(|filter| format!("predicate={filter}"));
        let reason = self.reason_for_cpu.as_ref().map(|reason| format!("on_cpu={reason}"));
        filter.into_iter().chain(reason).try_for_each(|part| match format {
            DisplayFormatType::TreeRender => writeln!(f, "{part}"),
            _ => write!(f, ", {part}"),
        })
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Expr) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        let projected = self.projection.iter().map(|projected| &projected.expr);
        apply_expression_roots(self.filters.iter().chain(projected), f)
    }
}
