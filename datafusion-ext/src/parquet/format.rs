//! The planning side of Parquet tables. Whatever concerns plain files is left to DataFusion.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::{GetExt, Statistics};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::parquet::{
    ParquetFormat, transform_binary_to_string, transform_schema_to_view,
};
use datafusion::datasource::file_format::{FileFormat, FileFormatFactory, FileMeta};
use datafusion::datasource::physical_plan::{FileScanConfig, FileSinkConfig, FileSource};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::physical_expr::{LexOrdering, LexRequirement};
use datafusion::physical_plan::ExecutionPlan;
use fletch_codec::parquet::{KEY, Mode};
use futures::FutureExt;
use object_store::{ObjectMeta, ObjectStore};

use super::files::{PlainFiles, fetch_embedded};
use super::write::Embedding;
use super::{ordinary, route, write};
use crate::metadata::Metadata;
use crate::schema::load_schemas;
use crate::stored::file_name;
use crate::{FletchFormat, merge_schemas};

/// The [`FileFormat`] of tables of plain, dual and compact Parquet files, in any mix.
///
/// It stands in for [`ParquetFormat`], and leaves plain files to it. Embedded columns are scanned as
/// those of a `.fletch` file are.
#[derive(Debug, Default)]
pub struct FletchParquetFormat {
    pub(super) parquet: ParquetFormat,
    pub(super) fletch: FletchFormat,
    pub(super) embedding: Embedding,
    plain_files: PlainFiles,
}

impl From<ParquetFormat> for FletchParquetFormat {
    fn from(parquet: ParquetFormat) -> Self {
        Self { parquet, ..Self::default() }
    }
}

impl FletchParquetFormat {
    /// Creates the format, with the default options. It writes plain files.
    pub fn new() -> Self {
        Self::default()
    }

    /// The metadata of the file's embedded columns, if it has any.
    pub(super) async fn embedded(
        &self,
        state: &dyn Session,
        store: &dyn ObjectStore,
        object: &ObjectMeta,
    ) -> Result<Option<Metadata>> {
        // Fletch writes no encrypted files, and has no keys to their footers.
        let crypto = &self.parquet.options().crypto;
        let is_encrypted = crypto.file_decryption.is_some() || crypto.factory_id.is_some();
        if is_encrypted || self.plain_files.contains(object) {
            return Ok(None);
        }
        let cache = state.runtime_env().cache_manager.get_file_metadata_cache();
        if let Some(metadata) = Metadata::cached(cache.as_ref(), object) {
            return Ok(Some(metadata));
        }
        let hint = self.parquet.metadata_size_hint();
        let metadata = fetch_embedded(store, object, Some(Arc::clone(&cache)), hint).await?;
        match &metadata {
            Some(metadata) => metadata.keep(cache.as_ref(), object),
            None => self.plain_files.insert(object),
        }
        Ok(metadata)
    }

    /// The schema that DataFusion gives a plain file of the same table.
    async fn file_schema(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        object: &ObjectMeta,
    ) -> Result<SchemaRef> {
        let outward = self.parquet.infer_schema(state, store, std::slice::from_ref(object)).await;
        let outward = outward.map_err(|error| {
            error.context(format!("reading {}", file_name(store, &object.location)))
        })?;
        let host = self.embedded(state, store.as_ref(), object).await?.and_then(|own| own.host);
        let Some(host) = host.filter(|host| host.footer.mode() == Mode::Compact) else {
            return Ok(outward);
        };
        let fields = host.footer.schema().fields().iter().map(|field| Field::clone(field));
        let fields = fields.map(|field| match self.parquet.skip_metadata() {
            true => field.with_metadata(HashMap::new()),
            false => field,
        });
        let mut schema =
            Schema::new_with_metadata(Vec::from_iter(fields), outward.metadata.clone());
        if self.parquet.binary_as_string() {
            schema = transform_binary_to_string(&schema);
        }
        if self.parquet.force_view_types() {
            schema = transform_schema_to_view(&schema);
        }
        Ok(Arc::new(schema))
    }
}

#[async_trait]
impl FileFormat for FletchParquetFormat {
    fn get_ext(&self) -> String {
        self.parquet.get_ext()
    }

    fn get_ext_with_compression(&self, compression: &FileCompressionType) -> Result<String> {
        self.parquet.get_ext_with_compression(compression)
    }

    fn compression_type(&self) -> Option<FileCompressionType> {
        self.parquet.compression_type()
    }

    async fn infer_schema(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        objects: &[ObjectMeta],
    ) -> Result<SchemaRef> {
        let (objects, schemas) =
            load_schemas(state, objects, |object| self.file_schema(state, store, object).boxed())
                .await?;

        // The files have metadata only if the options say not to skip it.
        let metadata = schemas.iter().map(|schema| {
            let mut metadata = schema.metadata.clone();
            metadata.remove(KEY);
            Schema::empty().with_metadata(metadata)
        });
        let metadata = Schema::try_merge(metadata)?.metadata;
        Ok(Arc::new(merge_schemas(store, &objects, &schemas)?.with_metadata(metadata)))
    }

    async fn infer_stats(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        table_schema: SchemaRef,
        object: &ObjectMeta,
    ) -> Result<Statistics> {
        Ok(self.infer_stats_and_ordering(state, store, table_schema, object).await?.statistics)
    }

    async fn infer_ordering(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        table_schema: SchemaRef,
        object: &ObjectMeta,
    ) -> Result<Option<LexOrdering>> {
        self.parquet.infer_ordering(state, store, table_schema, object).await
    }

    async fn infer_stats_and_ordering(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        table_schema: SchemaRef,
        object: &ObjectMeta,
    ) -> Result<FileMeta> {
        let Some(metadata) = self.embedded(state, store.as_ref(), object).await? else {
            return self.parquet.infer_stats_and_ordering(state, store, table_schema, object).await;
        };
        let statistics = ordinary::statistics(metadata, &table_schema)?;
        let ordering = self.infer_ordering(state, store, table_schema, object).await?;
        Ok(FileMeta::new(statistics).with_ordering(ordering))
    }

    async fn create_physical_plan(
        &self,
        state: &dyn Session,
        config: FileScanConfig,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        route::plan(self, state, config).await
    }

    async fn create_writer_physical_plan(
        &self,
        input: Arc<dyn ExecutionPlan>,
        state: &dyn Session,
        config: FileSinkConfig,
        order: Option<LexRequirement>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match self.embedding.mode {
            None => self.parquet.create_writer_physical_plan(input, state, config, order).await,
            Some(mode) => write::plan(self, mode, input, config, order),
        }
    }

    fn file_source(&self, table_schema: TableSchema) -> Arc<dyn FileSource> {
        self.parquet.file_source(table_schema)
    }
}

/// Takes the options that start with `fletch.`, and leaves the others to DataFusion's own factory.
#[derive(Debug)]
pub(crate) struct ParquetFactory(pub(crate) Arc<dyn FileFormatFactory>);

impl GetExt for ParquetFactory {
    fn get_ext(&self) -> String {
        self.0.get_ext()
    }
}

impl FileFormatFactory for ParquetFactory {
    fn create(
        &self,
        state: &dyn Session,
        options: &HashMap<String, String>,
    ) -> Result<Arc<dyn FileFormat>> {
        let (mut own, mut others) = (HashMap::new(), HashMap::new());
        for (key, value) in options {
            match key.strip_prefix("format.").unwrap_or(key).strip_prefix("fletch.") {
                Some(key) => own.insert(key.to_owned(), value.clone()),
                None => others.insert(key.clone(), value.clone()),
            };
        }
        let format = self.0.create(state, &others)?;
        let Some(parquet) = format.downcast_ref::<ParquetFormat>() else {
            // The session has a format of its own for Parquet, which stays in charge.
            return self.0.create(state, options);
        };
        let (embedding, options) = Embedding::parse(own)?;
        Ok(Arc::new(FletchParquetFormat {
            fletch: FletchFormat { options },
            embedding,
            ..ParquetFormat::new().with_options(parquet.options().clone()).into()
        }))
    }

    fn default(&self) -> Arc<dyn FileFormat> {
        let format = self.0.default();
        match format.is::<ParquetFormat>() {
            true => Arc::new(FletchParquetFormat::new()),
            false => format,
        }
    }
}
