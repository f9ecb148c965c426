//! Gives each file of a Parquet table to DataFusion's scan, or to Fletch's.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::Statistics;
use datafusion::common::stats::NdvFallback;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig, FileScanConfigBuilder};
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::union::UnionExec;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use object_store::path::Path;

use super::FletchParquetFormat;
use crate::metadata::Metadata;

/// A table with files of both kinds becomes the union of two scans. Each takes the filters that it
/// can, so DataFusion treats the plain files exactly as it would without the others.
pub(super) async fn plan(
    format: &FletchParquetFormat,
    state: &dyn Session,
    config: FileScanConfig,
) -> Result<Arc<dyn ExecutionPlan>> {
    let embedded = files_for_fletch(format, state, &config).await?;
    let is_embedded = |file: &PartitionedFile| embedded.contains(&file.object_meta.location);
    if embedded.is_empty() {
        return format.parquet.create_physical_plan(state, config).await;
    }
    if files(&config).all(is_embedded) {
        return fletch_plan(format, state, config).await;
    }
    let others = subset(&config, |file| !is_embedded(file))?;
    UnionExec::try_new(vec![
        fletch_plan(format, state, subset(&config, is_embedded)?).await?,
        format.parquet.create_physical_plan(state, others).await?,
    ])
}

fn files(config: &FileScanConfig) -> impl Iterator<Item = &PartitionedFile> {
    config.file_groups.iter().flat_map(FileGroup::iter)
}

/// Those with embedded chunks, unless the scan needs only their ordinary columns.
async fn files_for_fletch(
    format: &FletchParquetFormat,
    state: &dyn Session,
    config: &FileScanConfig,
) -> Result<HashSet<Path>> {
    let (source, fields) = (config.file_source(), config.file_schema().fields());
    let used = source.projection().map(|projection| projection.column_indices());
    let used = used.unwrap_or_else(|| (0..fields.len()).collect());
    let used: Vec<_> = used.iter().filter_map(|&index| fields.get(index)).collect();
    // DataFusion's scan would skip row groups on bounds that leave their NaNs out.
    let has_floats = used.iter().any(|field| field.data_type().is_floating());
    let serves = |Metadata { host, .. }: Metadata| {
        let is_ordinary = |name| host.as_ref().is_some_and(|host| host.is_ordinary(name));
        used.is_empty() || has_floats || !used.iter().all(|field| is_ordinary(field.name()))
    };

    let store = state.runtime_env().object_store(&config.object_store_url)?;
    let loads: Vec<_> = files(config)
        .map(|file| {
            let load = format.embedded(state, store.as_ref(), &file.object_meta);
            let path = || file.object_meta.location.clone();
            load.map(move |metadata| Ok(metadata?.is_some_and(serves).then(path))).boxed()
        })
        .collect();
    let concurrency = state.config_options().execution.meta_fetch_concurrency;
    let paths: Result<Vec<_>> =
        stream::iter(loads).buffer_unordered(concurrency.into()).try_collect().await;
    Ok(paths?.into_iter().flatten().collect())
}

async fn fletch_plan(
    format: &FletchParquetFormat,
    state: &dyn Session,
    config: FileScanConfig,
) -> Result<Arc<dyn ExecutionPlan>> {
    let mut source = format.fletch.file_source(config.file_source().table_schema().clone());
    if let Some(projection) = config.file_source().projection() {
        source = source.try_pushdown_projection(projection)?.unwrap_or(source);
    }
    let config = FileScanConfigBuilder::from(config).with_source(source).build();
    format.fletch.create_physical_plan(state, config).await
}

/// The scan of some of the files, with their statistics.
fn subset(
    config: &FileScanConfig,
    keep: impl Fn(&PartitionedFile) -> bool,
) -> Result<FileScanConfig> {
    let schema = config.file_source().table_schema().table_schema();
    // Under a limit, DataFusion lists only some of the files, and says so by an inexact count.
    let is_complete = config.statistics().num_rows.is_exact() == Some(true);
    let total = |files: &[PartitionedFile]| -> Result<Statistics> {
        let each: Option<Vec<_>> = files.iter().map(|file| file.statistics.as_deref()).collect();
        let Some(each) = each else { return Ok(Statistics::new_unknown(schema)) };
        let total = Statistics::try_merge_iter_with_ndv_fallback(each, schema, NdvFallback::Max)?;
        Ok(if is_complete { total } else { total.to_inexact() })
    };
    let groups = config.file_groups.iter().map(|group| group.iter().filter(|f| keep(f)).cloned());
    let groups: Vec<Vec<_>> = groups.map(Vec::from_iter).filter(|own| !own.is_empty()).collect();
    let statistics = total(&groups.concat())?;
    let groups = groups.into_iter().map(|files| {
        let statistics = Arc::new(total(&files)?);
        Ok(FileGroup::new(files).with_statistics(statistics))
    });
    Ok(FileScanConfigBuilder::from(config.clone())
        .with_file_groups(groups.collect::<Result<_>>()?)
        .with_statistics(statistics)
        .with_output_partitioning(None)
        .build())
}
