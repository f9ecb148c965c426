//! The planning side: schemas, statistics and the scan's plan node.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::{Statistics, plan_datafusion_err, plan_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::physical_plan::{FileScanConfig, FileScanConfigBuilder, FileSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use object_store::{ObjectMeta, ObjectStore};

use crate::metadata::Metadata;
use crate::source::FletchSource;
use crate::statistics::file_statistics;

/// The [`FileFormat`] of `.fletch` files.
#[derive(Debug, Default, Clone)]
#[non_exhaustive]
pub struct FletchFormat;

impl FletchFormat {
    /// Creates the format.
    pub fn new() -> Self {
        Self
    }
}

#[async_trait]
impl FileFormat for FletchFormat {
    fn get_ext(&self) -> String {
        "fletch".to_owned()
    }

    fn get_ext_with_compression(&self, compression: &FileCompressionType) -> Result<String> {
        if compression.is_compressed() {
            return plan_err!("Fletch files cannot be compressed as a whole");
        }
        Ok(self.get_ext())
    }

    fn compression_type(&self) -> Option<FileCompressionType> {
        None
    }

    async fn infer_schema(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        objects: &[ObjectMeta],
    ) -> Result<SchemaRef> {
        let cache = state.runtime_env().cache_manager.get_file_metadata_cache();
        // Stores list in any order, and the order of the columns must not depend on it.
        let mut objects: Vec<_> = objects.iter().collect();
        objects.sort_by_key(|object| &object.location);
        let loads: Vec<_> = objects
            .iter()
            .map(|object| Metadata::load(store.as_ref(), object, Some(cache.as_ref())).boxed())
            .collect();
        let concurrency = state.config_options().execution.meta_fetch_concurrency;
        let schemas: Vec<_> = stream::iter(loads)
            .buffered(concurrency.into())
            .map_ok(|metadata| metadata.schema)
            .try_collect()
            .await?;
        merge_schemas(&objects, &schemas).map(Arc::new)
    }

    async fn infer_stats(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        table_schema: SchemaRef,
        object: &ObjectMeta,
    ) -> Result<Statistics> {
        let cache = state.runtime_env().cache_manager.get_file_metadata_cache();
        let metadata = Metadata::load(store.as_ref(), object, Some(cache.as_ref())).await?;
        file_statistics(&metadata, &table_schema)
    }

    async fn create_physical_plan(
        &self,
        state: &dyn Session,
        config: FileScanConfig,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(source) = config.file_source().downcast_ref::<FletchSource>() else {
            return plan_err!("a scan of Fletch files needs a FletchSource");
        };
        let cache = state.runtime_env().cache_manager.get_file_metadata_cache();
        let source = Arc::new(source.clone().with_metadata_cache(cache));
        let config = FileScanConfigBuilder::from(config).with_source(source);
        Ok(DataSourceExec::from_data_source(config.build()))
    }

    fn file_source(&self, table_schema: TableSchema) -> Arc<dyn FileSource> {
        Arc::new(FletchSource::new(table_schema))
    }
}

/// Unites the files' columns by name. One that some file lacks is null there, so it is nullable.
///
/// Schema metadata describes a file and not the table, so it is left out, as for Parquet.
fn merge_schemas(objects: &[&ObjectMeta], schemas: &[SchemaRef]) -> Result<Schema> {
    let mut columns: Vec<(Field, usize)> = Vec::new();
    let mut positions = HashMap::new();
    for (object, schema) in objects.iter().zip(schemas) {
        for (index, field) in schema.fields().iter().enumerate() {
            let conflict = |cause: &dyn std::fmt::Display| {
                plan_datafusion_err!("{}: column {:?}: {cause}", object.location, field.name())
            };
            let (position, last_seen) = positions.entry(field.name()).or_insert_with(|| {
                columns.push((field.as_ref().clone(), 0));
                (columns.len() - 1, (&object.location, index))
            });
            if last_seen.0 == &object.location && last_seen.1 != index {
                return Err(conflict(&"SQL cannot tell two columns of this name apart"));
            }
            *last_seen = (&object.location, index);
            let (merged, files) = &mut columns[*position];
            if merged != field.as_ref() {
                merged.try_merge(field).map_err(|error| conflict(&error))?;
            }
            *files += 1;
        }
    }
    let fields = columns.into_iter().map(|(field, files)| {
        let nullable = field.is_nullable() || files < schemas.len();
        field.with_nullable(nullable)
    });
    Ok(Schema::new(fields.collect::<Vec<_>>()))
}
