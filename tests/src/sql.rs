//! Each case's queries give the same answers on Fletch files as on a `MemTable`.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Schema};
use arrow::util::display::FormatOptions;
use arrow::util::pretty::pretty_format_batches_with_options;
use datafusion::datasource::MemTable;
use datafusion::datasource::listing::ListingOptions;
use datafusion::error::Result;
use datafusion::prelude::{SessionConfig, SessionContext};
use fletch_codec::WriteOptions;
use fletch_datafusion::FletchFormat;
use tempfile::TempDir;

use crate::files::{for_each_case, parquet_files, read_parquet, to_fletch};

for_each_case!(check_case);

/// A session that splits even tiny files among partitions, in batches that straddle tiles.
pub(crate) fn session() -> SessionContext {
    let config = SessionConfig::new()
        .with_target_partitions(3)
        .with_repartition_file_min_size(1)
        .with_batch_size(700);
    SessionContext::new_with_config(config)
}

/// Registers the Fletch files under `dir` as `t`.
pub(crate) async fn register(ctx: &SessionContext, dir: &Path, partitions: &[&str]) -> Result<()> {
    let columns = partitions.iter().map(|name| (name.to_string(), DataType::Utf8)).collect();
    let options =
        ListingOptions::new(Arc::new(FletchFormat::new())).with_table_partition_cols(columns);
    ctx.register_listing_table("t", dir.to_str().unwrap(), options, None, None).await
}

/// A query's answer as text, with its types.
pub(crate) async fn answer(ctx: &SessionContext, query: &str) -> Result<String> {
    let mut batches = ctx.sql(query).await?.collect().await?;
    batches.retain(|batch| batch.num_rows() > 0);
    let options = FormatOptions::new().with_null("NULL").with_types_info(true);
    Ok(pretty_format_batches_with_options(&batches, &options)?.to_string())
}

#[tokio::main]
async fn check_case(case: &Path) {
    let dir = TempDir::new().unwrap();
    let (mut tables, mut partitions) = (Vec::new(), Vec::new());
    let files = parquet_files(case);
    for path in &files {
        let table = read_parquet(path);
        let relative = path.strip_prefix(case).unwrap();
        let target = dir.path().join(relative).with_extension("fletch");
        let options = WriteOptions::default().with_row_group_rows(1024);
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::write(target, to_fletch(&table, options, usize::MAX).unwrap()).unwrap();

        let hive = relative.parent().unwrap().to_str().unwrap().split_once('=');
        partitions = Vec::from_iter(hive.map(|(name, _)| name));
        tables.push(match hive {
            Some((name, value)) => with_constant(&table, name, value),
            None => table,
        });
    }
    let (fletch, memory) = (session(), session());
    register(&fletch, dir.path(), &partitions).await.unwrap();
    memory.register_table("t", Arc::new(unite(&tables))).unwrap();

    for query in fs::read_to_string(case.join("queries.sql")).unwrap().lines() {
        let expected = answer(&memory, query).await.expect(query);
        let found = answer(&fletch, query).await.expect(query);
        assert!(found == expected, "{query}\n{found}\nis not\n{expected}");
    }
}

fn with_constant(table: &RecordBatch, name: &str, value: &str) -> RecordBatch {
    let names = table.schema_ref().fields().iter().map(|field| field.name().as_str());
    let constant: ArrayRef = Arc::new(StringArray::from(vec![value; table.num_rows()]));
    let columns = names.zip(table.columns().iter().cloned()).chain([(name, constant)]);
    RecordBatch::try_from_iter(columns).unwrap()
}

/// One table of all the rows. A column that a part lacks is null there.
fn unite(parts: &[RecordBatch]) -> MemTable {
    let nullable = |part: &RecordBatch| {
        let fields = part.schema_ref().fields().iter();
        Schema::new(Vec::from_iter(fields.map(|field| field.as_ref().clone().with_nullable(true))))
    };
    let schema = Arc::new(Schema::try_merge(parts.iter().map(nullable)).unwrap());
    let widen = |part: &RecordBatch| {
        let columns = schema.fields().iter().map(|field| match part.column_by_name(field.name()) {
            Some(column) => cast(column, field.data_type()).unwrap(),
            None => new_null_array(field.data_type(), part.num_rows()),
        });
        vec![RecordBatch::try_new(schema.clone(), columns.collect()).unwrap()]
    };
    MemTable::try_new(schema.clone(), parts.iter().map(widen).collect()).unwrap()
}
