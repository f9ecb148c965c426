//! The work that a scan skips. That answers stay the same is the subject of `predicates`.

use std::fs;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Int64Type, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::TableType;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileScanConfigBuilder;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::{ExecutionPlan, collect, displayable};
use datafusion::prelude::{Expr, SessionConfig, SessionContext};
use fletch_codec::WriteOptions;
use fletch_datafusion::{FletchFormat, FletchSource, RowSelection};
use futures::StreamExt;
use tempfile::TempDir;

use crate::files::to_fletch;
use crate::scan::{plan, table};
use crate::sql::register;

const ZONE: usize = fletch_codec::ZONE_ROWS;

/// Four row groups of two zones.
const ROWS: usize = 8 * ZONE;

pub(crate) fn rows() -> RecordBatch {
    let ids = || 0..ROWS as i64;
    let numbers = |value: fn(i64) -> i64| {
        Arc::new(Int64Array::from_iter_values(ids().map(value))) as ArrayRef
    };
    let note = |id| {
        format!(
            "parcel {id} went {} then {}",
            ["north", "south"][id as usize % 2],
            ["east", "west", "home"][id as usize % 3]
        )
    };
    let point = StructArray::try_from(vec![("x", numbers(|id| id % 10)), ("y", numbers(|id| -id))]);
    table([
        ("id", numbers(|id| id)),
        ("digit", numbers(|id| id * 7 % 10)),
        (
            "code",
            Arc::new(StringArray::from_iter_values(
                ids().map(|id| if id % 10 == 0 { "none" } else { "12" }),
            )),
        ),
        ("note", Arc::new(StringArray::from_iter_values(ids().map(note)))),
        ("point", Arc::new(point.unwrap())),
    ])
}

fn write() -> TempDir {
    let dir = TempDir::new().unwrap();
    let bytes =
        to_fletch(&rows(), WriteOptions::default().with_row_group_rows(2 * ZONE), usize::MAX);
    fs::write(dir.path().join("t.fletch"), bytes.unwrap()).unwrap();
    dir
}

/// One partition, so that the order of the work is fixed.
pub(crate) fn limited(memory: usize) -> SessionContext {
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(memory, 1.0).build_arc().unwrap();
    let ctx =
        SessionContext::new_with_config_rt(SessionConfig::new().with_target_partitions(1), runtime);
    fletch_datafusion::register(&ctx).unwrap();
    ctx
}

async fn open(dir: &TempDir, memory: usize) -> SessionContext {
    let ctx = limited(memory);
    register(&ctx, dir.path(), true).await.unwrap();
    ctx
}

pub(crate) fn metric(plan: &Arc<dyn ExecutionPlan>, name: &str) -> usize {
    let own = plan.metrics().and_then(|metrics| metrics.sum_by_name(name));
    own.map_or(0, |own| own.as_usize())
        + plan.children().into_iter().map(|child| metric(child, name)).sum::<usize>()
}

/// The first column of the answer, and the plan that gave it.
pub(crate) async fn run(ctx: &SessionContext, query: &str) -> (Vec<i64>, Arc<dyn ExecutionPlan>) {
    let plan = plan(ctx, query).await;
    let batches = collect(plan.clone(), ctx.task_ctx()).await.unwrap();
    (
        batches
            .iter()
            .flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values().to_vec())
            .collect(),
        plan,
    )
}

#[tokio::test]
async fn statistics_skip_row_groups_and_zones() {
    let dir = write();
    let ctx = open(&dir, usize::MAX).await;
    let (ids, narrow) = run(&ctx, "SELECT id FROM t WHERE id BETWEEN 30000 AND 30002").await;
    assert_eq!(ids, [30_000, 30_001, 30_002]);
    assert!(!displayable(narrow.as_ref()).indent(false).to_string().contains("FilterExec"));
    assert_eq!(
        (metric(&narrow, "rows_pruned"), metric(&narrow, "rows_filtered")),
        (7 * ZONE, ZONE - 3)
    );
    let (_, all) = run(&ctx, "SELECT id FROM t").await;
    assert_eq!(4 * metric(&narrow, "bytes_scanned"), metric(&all, "bytes_scanned"));
}

#[tokio::test]
async fn joins_and_top_k_skip_rows_as_they_learn() {
    let dir = write();
    let ctx = open(&dir, usize::MAX).await;
    let (ids, join) =
        run(&ctx, "SELECT id FROM (VALUES (5), (9)) AS wanted(n) JOIN t ON id = n").await;
    assert_eq!((ids, metric(&join, "rows_pruned")), (vec![5, 9], 7 * ZONE));
    // The second row group is on its way before the first has set a threshold.
    let (ids, top) = run(&ctx, "SELECT id FROM t ORDER BY id LIMIT 2").await;
    assert_eq!((ids, metric(&top, "rows_pruned")), (vec![0, 1], 6 * ZONE));
}

#[tokio::test]
async fn each_kind_of_term_keeps_the_right_rows() {
    let dir = write();
    let ctx = open(&dir, usize::MAX).await;
    type Passes = fn(&i64) -> bool;
    let cases: [(&str, Passes); 6] = [
        ("note LIKE '%south%home%' AND digit < 5", |id| id % 6 == 5 && id * 7 % 10 < 5),
        ("note NOT LIKE '%north%' AND code <> 'none'", |id| id % 2 == 1),
        ("point['x'] = 3 AND -point['y'] % 4 = 1", |id| id % 20 == 13),
        ("digit + id % 2 = 0", |id| id % 10 == 0),
        // A later term would fail on the rows, and the dictionary entry, that an earlier one drops.
        ("digit + 0 > 8 AND 100 / digit = 11", |id| id % 10 == 7),
        ("digit = 7 AND CAST(code AS INT) = 12", |id| id % 10 == 1),
    ];
    for (filter, passes) in cases {
        let (ids, _) = run(&ctx, &format!("SELECT id FROM t WHERE {filter}")).await;
        assert!(ids.into_iter().eq((0..ROWS as i64).filter(passes)), "{filter}");
    }
    let failing = ctx.sql("SELECT id FROM t WHERE 100 / digit = 11").await.unwrap().collect().await;
    assert!(failing.unwrap_err().to_string().contains("Divide by zero"));
}

#[tokio::test]
async fn fetched_bytes_count_against_the_pool() {
    let dir = write();
    let ctx = open(&dir, usize::MAX).await;
    let mut stream = ctx.sql("SELECT note FROM t").await.unwrap().execute_stream().await.unwrap();
    stream.next().await.unwrap().unwrap();
    let two_row_groups = ctx.runtime_env().memory_pool.reserved();
    assert!(two_row_groups > 4 * ZONE);
    drop(stream);
    assert_eq!(ctx.runtime_env().memory_pool.reserved(), 0);

    let count =
        async |memory| open(&dir, memory).await.sql("SELECT note FROM t").await?.collect().await;
    // With room for one row group, the scan does without reading ahead.
    assert_eq!(
        count(two_row_groups * 3 / 4)
            .await
            .unwrap()
            .iter()
            .map(RecordBatch::num_rows)
            .sum::<usize>(),
        ROWS
    );
    assert!(count(1000).await.unwrap_err().to_string().contains("FletchScan"));
}

/// A table of one file and its deletion vector, as a table format would keep them.
#[derive(Debug)]
struct WithDeletes {
    schema: SchemaRef,
    file: PartitionedFile,
    live: BooleanBuffer,
}

#[async_trait]
impl TableProvider for WithDeletes {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let source = Arc::new(FletchSource::new(self.schema.clone()));
        let config = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), source)
            .with_file(self.file.clone().with_extension(RowSelection::new(self.live.clone())))
            .with_projection_indices(projection.cloned())?
            .with_limit(limit);
        FletchFormat::new().create_physical_plan(state, config.build()).await
    }
}

#[tokio::test]
async fn a_table_format_deletes_rows_by_their_numbers() {
    let dir = write();
    let file =
        PartitionedFile::from_path(dir.path().join("t.fletch").display().to_string()).unwrap();
    let with_live = |live| {
        let ctx = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
        ctx.register_table(
            "t",
            Arc::new(WithDeletes { schema: rows().schema(), file: file.clone(), live }),
        )
        .unwrap();
        ctx
    };
    let before = with_live(BooleanBuffer::new_set(ROWS));
    let (deleted, _) =
        run(&before, "SELECT file_row_index() FROM t WHERE id < 20000 OR digit = 0").await;
    assert!(deleted.iter().copied().eq((0..ROWS as i64).filter(|id| *id < 20_000 || id % 10 == 0)));

    let after = with_live(BooleanBuffer::collect_bool(ROWS, |row| {
        deleted.binary_search(&(row as i64)).is_err()
    }));
    let (ids, scan) = run(&after, "SELECT id FROM t WHERE id % 20000 < 2").await;
    assert_eq!((ids, metric(&scan, "rows_pruned")), (vec![20_001, 40_001, 60_001], 2 * ZONE));
    assert_eq!(run(&after, "SELECT count(*) FROM t").await.0, [(ROWS - deleted.len()) as i64]);

    let mismatched =
        with_live(BooleanBuffer::new_set(3)).sql("SELECT id FROM t").await.unwrap().collect().await;
    assert!(mismatched.unwrap_err().to_string().contains("the row selection has 3 rows"));
}
