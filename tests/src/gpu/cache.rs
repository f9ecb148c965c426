//! What stays on the GPU, and for how long.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::execution::object_store::ObjectStoreUrl;
use fletch_codec::WriteOptions;
use fletch_datafusion::gpu::load_table;
use futures::StreamExt;
use futures::future::try_join_all;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;

use super::{folder, run, running, set};

const ROWS: i64 = 70 * 1024;

/// Three spans of two columns. `a` is `factor` times the row's number, shuffled.
fn files(factor: i64) -> TempDir {
    let column = |factor| {
        Arc::new(Int64Array::from_iter_values((0..ROWS).map(|row| row * 7919 % ROWS * factor)))
    };
    let table =
        RecordBatch::try_from_iter([("a", column(factor) as ArrayRef), ("b", column(1))]).unwrap();
    folder(&[table], &WriteOptions::default().with_row_group_rows(1024))
}

fn has_sum(text: &str, factor: i64) -> bool {
    text.contains(&format!(" {} ", factor * ROWS * (ROWS - 1) / 2))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a GPU"]
async fn a_second_scan_stays_until_the_file_changes() {
    let dir = files(1);
    let (ctx, runtime) = running(dir.path()).await;
    // DataFusion would otherwise go on using its list of the files.
    set(&ctx, "datafusion.runtime.list_files_cache_limit", "0K").await;
    let mut steps = Vec::new();
    for factor in [1, 1, 1, 3] {
        if factor == 3 {
            std::fs::copy(files(3).path().join("0.fletch"), dir.path().join("0.fletch")).unwrap();
        }
        let found = run(&ctx, "SELECT sum(a) FROM t").await.unwrap();
        assert!(has_sum(&found.text, factor) && found.gpu_row_groups == 70, "{found:?}");
        steps.push((found.bytes_scanned > 0, runtime.resident_bytes() > 0));
    }
    assert_eq!(steps, [(true, false), (true, true), (false, true), (true, false)]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a GPU"]
async fn the_budget_holds() {
    let dir = files(2);
    let (ctx, runtime) = running(dir.path()).await;
    let whole = load_table(&ctx, "t").await.unwrap();
    assert_eq!(run(&ctx, "SELECT sum(a + b) FROM t").await.unwrap().bytes_scanned, 0);

    // One column fits, and then pushes out the other. Both together stream through.
    runtime.clear();
    set(&ctx, "fletch.gpu_cache_bytes", whole * 2 / 3).await;
    assert!(
        load_table(&ctx, "t").await.unwrap_err().to_string().contains("fletch.gpu_cache_bytes")
    );
    for (sum, factor, stays) in [("a", 2, true), ("b", 1, true), ("a + b", 3, false)] {
        let mut bytes_scanned = 0;
        for _ in 0..3 {
            let found = run(&ctx, &format!("SELECT sum({sum}) FROM t")).await.unwrap();
            assert!(has_sum(&found.text, factor) && runtime.resident_bytes() <= whole * 2 / 3);
            bytes_scanned = found.bytes_scanned;
        }
        assert_eq!(bytes_scanned == 0, stays, "{sum}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a GPU"]
async fn queries_run_at_once_while_the_cache_is_cleared() {
    let dir = files(1);
    let (ctx, runtime) = running(dir.path()).await;
    let queries = (1..=24).map(|factor| {
        let ctx = ctx.clone();
        let runtime = runtime.clone();
        tokio::spawn(async move {
            let found =
                run(&ctx, &format!("SELECT sum(a * {factor}) FROM t WHERE b >= 0")).await.unwrap();
            assert!(has_sum(&found.text, factor) && found.gpu_row_groups == 70, "{found:?}");
            if factor % 5 == 0 {
                runtime.clear();
            }
        })
    });
    try_join_all(queries).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a GPU"]
async fn a_cancelled_query_lets_go_of_everything() {
    let dir = files(1);
    let (ctx, runtime) = running(dir.path()).await;
    let idle = Arc::strong_count(&runtime);
    let pool = ctx.runtime_env().memory_pool.clone();
    let mut rows =
        ctx.sql("SELECT a FROM t WHERE b % 2 = 0").await.unwrap().execute_stream().await.unwrap();
    rows.next().await.unwrap().unwrap();
    assert!(pool.reserved() > 0);
    drop(rows);
    // Whatever holds device memory also holds the runtime.
    let released = async {
        while Arc::strong_count(&runtime) > idle || pool.reserved() > 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), released).await.unwrap();
    assert_eq!(runtime.resident_bytes(), 0);
}

/// Its span is larger than a pinned buffer.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a GPU"]
async fn a_local_file_and_a_store_give_the_same_sum_or_name_the_damage() {
    let mut rng = StdRng::seed_from_u64(0);
    let values = Vec::from_iter((0..600_000).map(|_| rng.random_range(0..1_i64 << 40)));
    let sum = format!(" {} ", values.iter().sum::<i64>());
    let table = RecordBatch::try_from_iter([("a", Arc::new(Int64Array::from(values)) as ArrayRef)]);
    let dir = folder(&[table.unwrap()], &WriteOptions::default().with_row_group_rows(20_480));
    let path = dir.path().join("0.fletch");
    let mut bytes = fs::read(&path).unwrap();
    for is_damaged in [false, true] {
        bytes[2_000_000] ^= u8::from(is_damaged);
        fs::write(&path, &bytes).unwrap();
        let store = Arc::new(InMemory::new());
        store.put(&"0.fletch".into(), bytes.clone().into()).await.unwrap();
        let (ctx, _) = running(dir.path()).await;
        ctx.register_object_store(ObjectStoreUrl::parse("memory://lake").unwrap().as_ref(), store);
        let create = "CREATE EXTERNAL TABLE u STORED AS FLETCH LOCATION 'memory://lake/0.fletch'";
        ctx.sql(create).await.unwrap();
        for name in ["t", "u"] {
            match run(&ctx, &format!("SELECT sum(a) FROM {name} WHERE a % 2 < 2")).await {
                Ok(found) => assert!(
                    !is_damaged && found.gpu_row_groups == 30 && found.text.contains(&sum),
                    "{found:?}"
                ),
                Err(error) => {
                    let error = error.to_string();
                    assert!(is_damaged && error.contains("0.fletch: column \"a\""), "{error}");
                }
            }
        }
    }
}
