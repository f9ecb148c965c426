//! What goes to the GPU, what stays, and the kernels that plans generate.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::physical_plan::displayable;
use datafusion::prelude::SessionContext;
use fletch_codec::WriteOptions;
use rand::SeedableRng;
use rand::rngs::StdRng;
use tempfile::TempDir;

use super::generate::{Generator, table};
use super::{folder, kernel_sources, plan, planning, run, set};

fn files() -> TempDir {
    let table = table(3000, &mut StdRng::seed_from_u64(1));
    folder(&[table], &WriteOptions::default().with_row_group_rows(1024))
}

async fn explain(ctx: &SessionContext, query: &str) -> String {
    displayable(plan(ctx, query).await.unwrap().as_ref()).indent(false).to_string()
}

async fn kernel(ctx: &SessionContext, query: &str) -> String {
    kernel_sources(&plan(ctx, query).await.unwrap()).concat()
}

#[tokio::test]
async fn a_plan_says_what_went_where_and_why() {
    let dir = files();
    let ctx = planning(dir.path()).await;
    let expectations: [(_, &[_]); 12] = [
        (
            "SELECT s, sum(d * (1 - d)) FROM t WHERE x > 0 GROUP BY s",
            &["mode=FinalPartitioned", "GpuExec: file=", "predicate=x@13 > 0, gby=[s], aggr=[sum("],
        ),
        (
            "SELECT id FROM t WHERE k LIKE '%a%' AND i8 IN (1, 2, 3, 4)",
            &["GpuExec", "projection=[id]"],
        ),
        (
            "SELECT a.s FROM t a JOIN t b ON a.id = b.i64 WHERE b.x < 1",
            &["GpuPlanExec\n    HashJoinExec"],
        ),
        (
            "SELECT a.s FROM t a JOIN t b ON a.x = b.f64 WHERE b.i8 < 1",
            &["HashJoinExec", "GpuExec", "on_cpu=the GPU cannot join on Float64"],
        ),
        ("SELECT i64, count(*) FROM t GROUP BY 1 ORDER BY 2 LIMIT 3", &["GpuPlanExec\n  Sort"]),
        (
            "SELECT sin(sum(x)) FROM t GROUP BY i64",
            &["GpuPlanExec: rest_on_cpu=the GPU cannot compute sin("],
        ),
        (
            "SELECT median(x) FROM t WHERE i8 > 1",
            &["GpuExec", "rest_on_cpu=the GPU cannot compute median(t.x)"],
        ),
        ("SELECT sum(x) FROM t WHERE sin(x) > 0", &["on_cpu=the GPU cannot compute sin(x)"]),
        ("SELECT count(*) FROM t GROUP BY x", &["on_cpu=the GPU cannot group by Float64"]),
        ("SELECT sum(x) FROM t GROUP BY ROLLUP (b)", &["on_cpu=the GPU has no grouping sets"]),
        ("SELECT count(*) FROM t WHERE s = left(k, id)", &["on_cpu=the GPU cannot compute s = "]),
        ("SELECT id FROM t WHERE x > 1 LIMIT 3", &["on_cpu=a limit may end the scan early"]),
    ];
    for (query, parts) in expectations {
        let plan = explain(&ctx, query).await;
        assert!(parts.iter().all(|part| plan.contains(part)), "{query}\n{plan}");
        assert_eq!(
            plan.contains("GpuExec"),
            parts.iter().any(|part| part.contains("GpuExec")),
            "{plan}"
        );
    }

    let nested = format!("{}i64{}", "abs(1 - ".repeat(20), ")".repeat(20));
    let nested = format!("SELECT count(*) FROM t WHERE {nested} > 5");
    assert!(explain(&ctx, &nested).await.contains("on_cpu=the expressions are too long"));

    set(&ctx, "datafusion.execution.target_partitions", 1).await;
    let plan = explain(&ctx, "SELECT avg(x) FROM t GROUP BY b").await;
    assert!(plan.contains("mode=Final,") && plan.contains("GpuExec"), "{plan}");
}

#[tokio::test]
async fn a_fused_kernel_groups_by_strings_only_if_they_have_few_values() {
    let labels = |count: usize| -> ArrayRef {
        Arc::new(StringArray::from_iter_values((0..30_000).map(|row| (row % count).to_string())))
    };
    let columns = [("few", labels(70)), ("more", labels(110)), ("many", labels(10_000))];
    let dir = folder(&[RecordBatch::try_from_iter(columns).unwrap()], &WriteOptions::default());
    let ctx = planning(dir.path()).await;
    for (keys, operator) in
        [("more", "GpuExec"), ("many", "GpuPlanExec"), ("few, more", "GpuPlanExec")]
    {
        let plan = explain(&ctx, &format!("SELECT count(*) FROM t GROUP BY {keys}")).await;
        assert!(plan.contains(operator), "{plan}");
    }
}

#[tokio::test]
async fn the_device_is_a_setting() {
    let dir = files();
    let ctx = planning(dir.path()).await;
    let query = "SELECT sum(x) FROM t";
    let missing = fletch_kernels::Gpu::new(0).err().map(|error| error.to_string());
    if let Some(missing) = &missing {
        assert!(run(&ctx, query).await.unwrap_err().to_string().contains(missing));
    }
    set(&ctx, "fletch.device", "CPU").await;
    let plan = explain(&ctx, query).await;
    assert!(!plan.contains("GpuExec") && !plan.contains("on_cpu"), "{plan}");

    set(&ctx, "fletch.device", "auto").await;
    assert!(explain(&ctx, query).await.contains("on_cpu=the table has fewer rows"));
    set(&ctx, "fletch.gpu_min_rows", 1).await;
    assert!(explain(&ctx, query).await.contains(missing.as_deref().unwrap_or("GpuExec")));
    assert!(
        explain(&ctx, "SELECT x FROM t WHERE id >= 1500")
            .await
            .contains("may keep 50% of the rows")
    );

    let joined = "SELECT * FROM (SELECT i8, i64 FROM t WHERE id = 1) a \
        JOIN (SELECT i8, sum(x) FROM t GROUP BY i8) b ON a.i8 = b.i8 AND sin(a.i64) < b.i8";
    assert!(explain(&ctx, joined).await.contains("on_cpu=the CPU can use the filter of a join"));

    let error = ctx.sql("SET fletch.device = 'tpu'").await.unwrap_err();
    assert!(error.to_string().contains("choose from cpu, gpu, auto"), "{error}");
}

#[tokio::test]
async fn neither_constants_nor_text_enter_a_kernel() {
    let dir = files();
    let ctx = planning(dir.path()).await;
    let query = |number, list, text| {
        format!(
            r#"SELECT sum(d * {number}) AS "{text}" FROM t WHERE x < {number}.5 AND i64 IN ({list}) AND s <> '{text}'"#
        )
    };
    let first = kernel(&ctx, &query(31_415, "1, 2, 3, 4", "*/ oops")).await;
    assert_eq!(first, kernel(&ctx, &query(27, "9, 8, 7, 6, 5", "other")).await);
    assert!(!first.is_empty() && !first.contains("oops") && !first.contains("31415"));

    let query = |number, text| {
        format!(
            "SELECT left(s, {number}) FROM t WHERE s LIKE '%{text}_' OR s < '{text}' ORDER BY id * {number}"
        )
    };
    let first = kernel(&ctx, &query(31_415, "*/ oops")).await;
    assert_eq!(first, kernel(&ctx, &query(27, "other")).await);
    assert!(first.contains("is_like") && !first.contains("oops") && !first.contains("31415"));
}

#[tokio::test]
#[ignore = "needs NVRTC"]
async fn generated_kernels_compile() {
    let dir = files();
    let rng = &mut StdRng::seed_from_u64(8);
    let ctx = planning(dir.path()).await;
    let mut compiled = 0;
    for _ in 0..8 {
        let query = Generator(rng).query();
        for source in plan(&ctx, &query).await.iter().flat_map(kernel_sources) {
            fletch_kernels::compile(&source, "sm_90").expect(&query);
            compiled += 1;
        }
    }
    assert!(compiled >= 6, "{compiled}");
}
