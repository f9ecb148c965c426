//! What the scan makes of joins' filters, and what it tells the planner about its own.

use std::fs;
use std::sync::Arc;

use arrow::array::*;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::displayable;
use datafusion::prelude::SessionContext;
use fletch_codec::{WriteOptions, ZONE_ROWS};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;

use crate::files::to_fletch;
use crate::pushdown::{metric, run};
use crate::scan::{plan, table};
use crate::sql::{answer, session};

const ROWS: usize = 6 * ZONE_ROWS;

/// A session with these tables as Fletch files, a zone to a row group.
pub(crate) async fn on_files(dir: &TempDir, tables: &[(&str, &RecordBatch)]) -> SessionContext {
    on_files_with(dir, tables, WriteOptions::default().with_row_group_rows(ZONE_ROWS)).await
}

pub(crate) async fn on_files_with(
    dir: &TempDir,
    tables: &[(&str, &RecordBatch)],
    options: WriteOptions,
) -> SessionContext {
    let ctx = session();
    for (name, table) in tables {
        let path = dir.path().join(format!("{name}.fletch"));
        fs::write(&path, to_fletch(table, options.clone(), usize::MAX).unwrap()).unwrap();
        let location = path.display();
        let create = format!("CREATE EXTERNAL TABLE {name} STORED AS FLETCH LOCATION '{location}'");
        ctx.sql(&create).await.unwrap();
    }
    ctx
}

async fn set_partitioned(ctx: &SessionContext, is_partitioned: bool) {
    let threshold = if is_partitioned { 0 } else { 1 << 20 };
    for option in ["threshold", "threshold_rows"] {
        let set =
            format!("SET datafusion.optimizer.hash_join_single_partition_{option} = {threshold}");
        ctx.sql(&set).await.unwrap();
    }
}

/// Keys from `first` on, in runs of up to `run` rows, and a few nulls.
fn keyed(
    rows: usize,
    first: i128,
    keys: i128,
    run: usize,
    to: &DataType,
    rng: &mut SmallRng,
) -> RecordBatch {
    let runs = std::iter::repeat_with(|| {
        let key = rng.random_bool(0.99).then(|| first + rng.random_range(0..keys));
        std::iter::repeat_n(key, rng.random_range(1..=run))
    });
    let key = Decimal128Array::from_iter(runs.flatten().take(rows));
    let mut key: ArrayRef = Arc::new(key.with_precision_and_scale(38, 0).unwrap());
    if to == &DataType::Date32 {
        key = cast(&key, &DataType::Int32).unwrap();
    }
    table([
        ("id", Arc::new(Int64Array::from_iter_values(0..rows as i64))),
        ("k", cast(&key, to).unwrap()),
        ("j", Arc::new(Int32Array::from_iter_values((0..rows).map(|_| rng.random_range(0..8))))),
    ])
}

#[tokio::test]
async fn joins_keep_every_matching_row() {
    use DataType::*;
    let rng = &mut SmallRng::seed_from_u64(1);
    // Few keys on the build side make lists, and many make hash tables. Narrow ranges make bitmaps.
    for (data_type, first, keys, build_rows, run) in [
        (Int64, -5000, 10_000, 1500, 1),
        (Int64, 0, 1 << 17, 3000, 7),
        (Int64, i128::from(i64::MAX) - 999, 1000, 40, 1),
        (Int8, -128, 256, 60, 2),
        (UInt64, i128::from(i64::MAX) - 3000, 3500, 600, 1),
        (Date32, 9000, 3000, 900, 3),
        (Utf8View, 0, 40_000, 900, 1),
    ] {
        let probe = keyed(ROWS, first, keys, run, &data_type, rng);
        let build = keyed(build_rows, first + keys / 8, keys * 5 / 8, 1, &data_type, rng);
        let dir = TempDir::new().unwrap();
        let memory = session();
        let fletch = on_files(&dir, &[("t", &probe), ("b", &build)]).await;
        memory.register_batch("t", probe).unwrap();
        memory.register_batch("b", build).unwrap();
        for from in [
            "b JOIN t ON b.k = t.k",
            "b JOIN t ON b.k = t.k AND t.j = 3",
            "b JOIN t ON b.k = t.k AND b.j = t.j",
            "b LEFT JOIN t ON b.k = t.k AND t.j < 5",
            "b JOIN t ON b.k IS NOT DISTINCT FROM t.k",
        ] {
            let query = format!("SELECT count(*), sum(t.id), sum(b.id) FROM {from}");
            let expected = answer(&memory, &query).await.expect(&query);
            for is_partitioned in [false, true] {
                set_partitioned(&fletch, is_partitioned).await;
                let found = answer(&fletch, &query).await.expect(&query);
                assert_eq!(found, expected, "{query} on {data_type}, partitioned {is_partitioned}");
            }
        }
    }
}

#[tokio::test]
async fn a_partitioned_join_prunes_zones_and_drops_rows() {
    let ids = |ids: Vec<i64>| table([("id", Arc::new(Int64Array::from(ids)) as ArrayRef)]);
    let probe = ids((0..ROWS as i64).collect());
    let build = ids((9000..16_000).step_by(7).collect());
    let dir = TempDir::new().unwrap();
    let ctx = on_files(&dir, &[("t", &probe), ("b", &build)]).await;
    set_partitioned(&ctx, true).await;
    let (count, join) = run(&ctx, "SELECT count(*) FROM b JOIN t USING (id)").await;
    assert_eq!(count, [1000]);
    assert_eq!(metric(&join, "rows_pruned"), 5 * ZONE_ROWS);
    assert_eq!(metric(&join, "rows_filtered"), ZONE_ROWS - 1000);
}

#[tokio::test]
async fn a_join_builds_on_the_side_that_a_filter_leaves_smaller() {
    let rng = &mut SmallRng::seed_from_u64(2);
    let large = keyed(ROWS, 0, 200, 1, &DataType::Utf8View, rng);
    let small = keyed(ROWS / 4, 0, 200, 1, &DataType::Utf8View, rng);
    let dir = TempDir::new().unwrap();
    let ctx = on_files(&dir, &[("large", &large), ("small", &small)]).await;
    for (filter, builder) in [("= '7'", "large"), ("<> '7'", "small"), ("NOT LIKE '%77%'", "small")]
    {
        let query = format!("SELECT * FROM small JOIN large USING (id) WHERE large.k {filter}");
        assert_eq!(scanned(&ctx, &query).await[0], builder, "{query}");
    }
}

#[tokio::test]
async fn columns_that_a_join_does_not_read_do_not_count() {
    let names = |rows| {
        Arc::new(StringArray::from_iter_values((0..rows).map(|n| n.to_string()))) as ArrayRef
    };
    let unread: ArrayRef = Arc::new(Int64Array::from_iter_values(0..1000));
    let columns = (0..50).map(|n| (format!("c{n}"), unread.clone()));
    let wide = RecordBatch::try_from_iter(columns.chain([("k".into(), names(1000))])).unwrap();
    let dir = TempDir::new().unwrap();
    let ctx = on_files(&dir, &[("wide", &wide), ("long", &table([("k", names(4000))]))]).await;
    for (columns, builder) in [("k", "wide"), ("*", "long")] {
        let query = format!("SELECT {columns} FROM long JOIN wide USING (k)");
        assert_eq!(scanned(&ctx, &query).await[0], builder, "{query}");
    }
}

/// The files that a query scans, in the order of its plan, where a join's build side comes first.
async fn scanned(ctx: &SessionContext, query: &str) -> Vec<String> {
    let plan = displayable(plan(ctx, query).await.as_ref()).indent(false).to_string();
    let files = plan.lines().filter_map(|line| line.split_once(".fletch")?.0.rsplit_once('/'));
    files.map(|(_, name)| name.to_owned()).collect()
}

fn integers(rows: usize, value: impl Fn(i64) -> i64) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values((0..rows as i64).map(value)))
}

#[tokio::test]
async fn a_fact_table_probes_and_meets_its_most_selective_dimension_first() {
    let facts = table([
        ("shop", integers(ROWS, |row| row % 5 * 1000)),
        ("day", integers(ROWS, |row| row * 7 % 2000)),
    ]);
    let shops = table([("shop", integers(5, |row| row * 1000))]);
    let days = table([("day", integers(2000, |row| row)), ("month", integers(2000, |d| d / 30))]);
    let tables = [("facts", &facts), ("shops", &shops), ("days", &days)];
    let dir = TempDir::new().unwrap();
    let ctx = on_files(&dir, &tables).await;
    for from in [
        "facts JOIN shops USING (shop) JOIN days USING (day)",
        "shops JOIN facts USING (shop) JOIN days USING (day)",
        "days JOIN facts USING (day) JOIN shops USING (shop)",
    ] {
        let query = format!("SELECT count(*) FROM {from} WHERE month = 3");
        assert_eq!(scanned(&ctx, &query).await, ["shops", "days", "facts"], "{query}");
        let expected = (0..ROWS as i64).filter(|row| row * 7 % 2000 / 30 == 3).count();
        assert_eq!(run(&ctx, &query).await.0, [expected as i64]);
    }
}

#[tokio::test]
async fn a_semi_join_tests_the_fewer_rows() {
    let lines = table([("sale", integers(ROWS, |row| row / 4))]);
    let sales = table([("sale", integers(ROWS / 4, |row| row))]);
    let wanted = table([("wanted", integers(100, |row| row * 3))]);
    let shown = table([("sale", integers(10, |row| row))]);
    let tables = [("lines", &lines), ("sales", &sales), ("wanted", &wanted), ("shown", &shown)];
    let dir = TempDir::new().unwrap();
    let ctx = on_files(&dir, &tables).await;
    for (other, rows, order) in
        [("lines", 400, ["wanted", "sales", "lines"]), ("shown", 4, ["shown", "sales", "wanted"])]
    {
        let query = format!(
            "SELECT count(*) FROM sales JOIN {other} ON sales.sale = {other}.sale
             WHERE sales.sale IN (SELECT wanted FROM wanted)"
        );
        assert_eq!(scanned(&ctx, &query).await, order, "{query}");
        assert_eq!(run(&ctx, &query).await.0, [rows]);
    }
}

#[tokio::test]
async fn a_semi_join_stays_where_it_spares_an_expression_the_rows_that_fail() {
    let lines = table([("sale", integers(ROWS, |row| row / 4 % 500))]);
    let sales = table([("id", integers(1000, |row| row)), ("n", integers(1000, |row| 999 - row))]);
    let dir = TempDir::new().unwrap();
    let ctx = on_files(&dir, &[("lines", &lines), ("sales", &sales)]).await;
    // The last sale divides by zero, and has no line.
    let query = "SELECT count(*) FROM sales JOIN lines ON id = sale
        WHERE sale % 7 % 5 = 6 AND id IN (SELECT id / n FROM sales)";
    assert_eq!(run(&ctx, query).await.0, [0]);
}

#[tokio::test]
async fn a_sketch_tells_a_rare_value_from_a_common_one() {
    // Both columns have the same bounds.
    let large = table([
        ("id", integers(ROWS, |row| row)),
        ("common", integers(ROWS, |row| row % 2 * 999)),
        ("rare", integers(ROWS, |row| row % 1000)),
    ]);
    let small = table([("id", integers(ROWS / 10, |row| row))]);
    let dir = TempDir::new().unwrap();
    let ctx = on_files(&dir, &[("large", &large), ("small", &small)]).await;
    for (column, builder) in [("rare", "large"), ("common", "small")] {
        let query = format!("SELECT id FROM small JOIN large USING (id) WHERE {column} = 999");
        assert_eq!(scanned(&ctx, &query).await[0], builder, "{query}");
    }
}

#[tokio::test]
async fn the_buffers_of_views_do_not_multiply_through_joins() {
    let names = (0..2000).map(|n| format!("a name that no view holds, number {n}"));
    let names: ArrayRef = Arc::new(StringViewArray::from_iter_values(names));
    let level = |rows, above: i64| {
        table([("id", integers(rows, |row| row)), ("up", integers(rows, |row| row * 7 % above))])
    };
    let tables = [
        ("a", &table([("id", integers(2000, |row| row)), ("name", names)])),
        ("b", &level(8000, 2000)),
        ("c", &level(16_000, 8000)),
        ("d", &level(32_000, 16_000)),
    ];
    let dir = TempDir::new().unwrap();
    let guarded = on_files(&dir, &tables).await;
    set_partitioned(&guarded, false).await;
    let mut rules = guarded.state().physical_optimizers().to_vec();
    rules.retain(|rule| rule.name() != "fletch_compact_build_sides");
    let state = SessionStateBuilder::new_from_existing(guarded.state());
    let unguarded = SessionContext::from(state.with_physical_optimizer_rules(rules).build());

    let query = "SELECT name FROM a JOIN b ON a.id = b.up JOIN c ON b.id = c.up \
        JOIN d ON c.id = d.up";
    let most_buffers = async |ctx: &SessionContext| {
        let batches = ctx.sql(query).await.unwrap().collect().await.unwrap();
        let buffers = |batch: &RecordBatch| batch.column(0).as_string_view().data_buffers().len();
        batches.iter().map(buffers).max().unwrap()
    };
    let few = most_buffers(&guarded).await;
    let many = most_buffers(&unguarded).await;
    assert!(few * 5 < many, "{few} buffers with the guard, and {many} without");
    let sorted = format!("{query} ORDER BY name");
    let expected = answer(&unguarded, &sorted).await.unwrap();
    assert_eq!(answer(&guarded, &sorted).await.unwrap(), expected);
}
