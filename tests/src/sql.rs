//! Each case's queries give the same answers on Fletch files as on a `MemTable`.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, RecordBatch, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{Schema, UInt16Type};
use arrow::util::display::FormatOptions;
use arrow::util::pretty::pretty_format_batches_with_options;
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use fletch_codec::WriteOptions;
use tempfile::TempDir;

use crate::files::{for_each_case, parquet_files, read_parquet, to_fletch};

for_each_case!(check_case);

/// A session that splits even tiny files among partitions, in batches that straddle tiles.
pub(crate) fn session() -> SessionContext {
    let config = SessionConfig::new()
        .with_target_partitions(3)
        .with_repartition_file_min_size(1)
        .with_batch_size(700);
    let ctx = SessionContext::new_with_config(config);
    fletch_datafusion::register(&ctx).unwrap();
    ctx
}

/// Declares the Fletch files at `path` as `t`.
pub(crate) async fn register(ctx: &SessionContext, path: &Path, pushdown: bool) -> Result<()> {
    let (path, options) = (path.display(), format!("OPTIONS (pushdown_filters '{pushdown}')"));
    let create = format!("CREATE EXTERNAL TABLE t STORED AS FLETCH LOCATION '{path}' {options}");
    ctx.sql(&create).await.map(drop)
}

/// A query's answer as text, with its types.
pub(crate) async fn answer(ctx: &SessionContext, query: &str) -> Result<String> {
    text(ctx.sql(query).await?).await
}

pub(crate) async fn text(frame: DataFrame) -> Result<String> {
    let mut batches = frame.collect().await?;
    batches.retain(|batch| batch.num_rows() > 0);
    let options = FormatOptions::new().with_null("NULL").with_types_info(true);
    Ok(pretty_format_batches_with_options(&batches, &options)?.to_string())
}

/// A case as Fletch files, and a session that has it in memory as `t`.
pub(crate) fn load_case(case: &Path) -> (TempDir, SessionContext) {
    let dir = TempDir::new().unwrap();
    let mut tables = Vec::new();
    let files = parquet_files(case);
    for path in &files {
        let table = read_parquet(path);
        let relative = path.strip_prefix(case).unwrap();
        let target = dir.path().join(relative).with_extension("fletch");
        let options = WriteOptions::default().with_row_group_rows(1024);
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::write(target, to_fletch(&table, options, usize::MAX).unwrap()).unwrap();

        let hive = relative.parent().unwrap().to_str().unwrap().split_once('=');
        tables.push(match hive {
            Some((name, value)) => with_constant(&table, name, value),
            None => table,
        });
    }
    let memory = session();
    memory.register_table("t", Arc::new(unite(&tables))).unwrap();
    (dir, memory)
}

#[tokio::main]
async fn check_case(case: &Path) {
    let (dir, memory) = load_case(case);

    for pushdown in [true, false] {
        let fletch = session();
        register(&fletch, dir.path(), pushdown).await.unwrap();
        for query in fs::read_to_string(case.join("queries.sql")).unwrap().lines() {
            let expected = answer(&memory, query).await.expect(query);
            let found = answer(&fletch, query).await.expect(query);
            assert!(
                found == expected,
                "{query} (pushdown {pushdown})\n{found}\nis not\n{expected}"
            );
        }
    }
}

fn with_constant(table: &RecordBatch, name: &str, value: &str) -> RecordBatch {
    let names = table.schema_ref().fields().iter().map(|field| field.name().as_str());
    // The type that DataFusion infers for a hive partition.
    let constant: DictionaryArray<UInt16Type> = vec![value; table.num_rows()].into_iter().collect();
    let constant: ArrayRef = Arc::new(constant);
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
