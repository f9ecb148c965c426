//! The table at a path.
//!
//! It stands in for DataFusion's `ListingTable`, whose globs cannot name partitions, and which
//! passes over empty or misplaced files in silence and reads hidden ones.

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, plan_err, project_schema};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::helpers::{expr_applicable_for_cols, filter_partitioned_file};
use datafusion::datasource::listing::{ListingTableUrl, PartitionedFile};
use datafusion::datasource::physical_plan::{
    FileGroup, FileOutputMode, FileScanConfigBuilder, FileSinkConfig,
};
use datafusion::datasource::table_schema::{TableSchema, TableSchemaBuilder};
use datafusion::error::Result as PlanResult;
use datafusion::execution::SessionState;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion_datasource::compute_all_files_statistics;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use object_store::ObjectStore;

use super::errors::{unwrap, wrap};
use super::location::{Kind, Location};
use super::partitions;
use crate::files::Format;

#[derive(Debug)]
pub(super) struct FileTable {
    /// As the user wrote it.
    pub(super) path: String,
    location: Location,
    store: Arc<dyn ObjectStore>,
    pub(super) format: Format,
    file_format: Arc<dyn FileFormat>,
    schema: TableSchema,
    /// Whether some partitions are also columns of the files, whose values then count.
    repeats_partitions: bool,
}

impl FileTable {
    pub(super) async fn open(state: &SessionState, path: &str) -> Result<Self> {
        let find = async {
            let location = Location::parse(path)?;
            let store = state.runtime_env().object_store(&location.store).map_err(unwrap)?;
            let (files, formats): (Vec<_>, Vec<_>) =
                location.list(&store).await?.into_iter().unzip();
            let paths: Vec<_> = files.iter().map(|file| location.below(file)).collect();
            let (format, partitions) = (only_format(&formats)?, partitions::infer(&paths)?);
            anyhow::Ok((location, store, files, format, partitions))
        };
        let (location, store, files, format, mut partitions) =
            find.await.with_context(|| path.to_owned())?;
        let factory = state.get_file_format_factory(&format.extension()).context("no format")?;
        let file_format = factory.create(state, &Default::default()).map_err(unwrap)?;
        let file_schema = file_format.infer_schema(state, &store, &files).await.map_err(unwrap)?;
        let keys = partitions.len();
        partitions.retain(|key| file_schema.column_with_name(key.name()).is_none());
        let repeats_partitions = partitions.len() < keys;
        let schema = TableSchemaBuilder::from(&file_schema).with_table_partition_cols(partitions);
        let (path, schema) = (path.to_owned(), schema.build());
        Ok(Self { path, location, store, format, file_format, schema, repeats_partitions })
    }

    pub(super) fn partition_keys(&self) -> impl Iterator<Item = &str> {
        self.schema.table_partition_cols().iter().map(|key| key.name().as_str())
    }

    fn is_on_partitions(&self, filter: &Expr) -> bool {
        let keys: Vec<_> = self.partition_keys().collect();
        !keys.is_empty() && expr_applicable_for_cols(&keys, filter)
    }

    /// The files that are there now, in the partitions that `filters` leave.
    async fn files(&self, filters: &[Expr]) -> Result<Vec<PartitionedFile>> {
        let filters: Vec<_> =
            filters.iter().filter(|f| self.is_on_partitions(f)).cloned().collect();
        let keys = self.schema.table_partition_cols();
        let key_schema = DFSchema::try_from(Schema::new(keys.clone()))?;
        let mut files = Vec::new();
        for (file, format) in self.location.list(&self.store).await? {
            if format == self.format {
                let values = partitions::values(self.location.below(&file), keys)?;
                let file = PartitionedFile::from(file).with_partition_values(values);
                files.extend(filter_partitioned_file(file, &filters, &key_schema)?);
            }
        }
        Ok(files)
    }
}

fn only_format(formats: &[Format]) -> Result<Format> {
    let Some(&first) = formats.first() else {
        let cause = format!("no {} files are there", Format::EXTENSIONS);
        return Err(io::Error::new(io::ErrorKind::NotFound, cause).into());
    };
    if let Some(other) = formats.iter().find(|&&format| format != first) {
        let (first, other) = (first.extension(), other.extension());
        bail!("it has both .{first} and .{other} files. Choose with a glob such as **/*.{first}");
    }
    Ok(first)
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        self.schema.table_schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> PlanResult<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::{Exact, Inexact};
        Ok(filters.iter().map(|f| if self.is_on_partitions(f) { Exact } else { Inexact }).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let files = self.files(filters).await.with_context(|| self.path.clone()).map_err(wrap)?;
        if files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(project_schema(&self.schema(), projection)?)));
        }
        let described = files.into_iter().map(|file| {
            async move {
                let (format, schema) = (&self.file_format, self.schema.file_schema().clone());
                let statistics = format.infer_stats(state, &self.store, schema, &file.object_meta);
                statistics.await.map(|statistics| file.with_statistics(Arc::new(statistics)))
            }
            .boxed()
        });
        let concurrency = state.config_options().execution.meta_fetch_concurrency.get();
        let files = stream::iter(described.collect::<Vec<_>>()).buffered(concurrency);
        let files = FileGroup::new(files.try_collect().await?);
        let groups = files.split_files(state.config().target_partitions());
        let (groups, statistics) =
            compute_all_files_statistics(groups, self.schema(), true, false)?;
        let source = self.file_format.file_source(self.schema.clone());
        let config = FileScanConfigBuilder::new(self.location.store.clone(), source)
            .with_file_groups(groups)
            .with_statistics(statistics)
            .with_projection_indices(projection.cloned())?
            .with_limit(limit);
        self.file_format.create_physical_plan(state, config.build()).await
    }

    async fn insert_into(
        &self,
        state: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        insert_op: InsertOp,
    ) -> PlanResult<Arc<dyn ExecutionPlan>> {
        let Self { path, location, .. } = self;
        if location.kind != Kind::Folder {
            return plan_err!("{path}: INSERT adds files to a folder, not to a file or a glob");
        }
        let mut url: url::Url = AsRef::<url::Url>::as_ref(&location.store).clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.clear().extend(location.path.parts()).push("");
        }
        if self.repeats_partitions {
            return plan_err!("{path}: INSERT cannot add to files that repeat their partitions");
        }
        let keys = self.schema.table_partition_cols().iter();
        let config = FileSinkConfig {
            original_url: path.clone(),
            object_store_url: location.store.clone(),
            table_paths: vec![ListingTableUrl::try_new(url, None)?],
            file_group: FileGroup::default(),
            output_schema: self.schema(),
            table_partition_cols: keys.map(|k| (k.name().clone(), k.data_type().clone())).collect(),
            insert_op,
            keep_partition_by_columns: false,
            file_extension: self.format.extension(),
            file_output_mode: FileOutputMode::Directory,
        };
        self.file_format.create_writer_physical_plan(input, state, config, None).await
    }
}
