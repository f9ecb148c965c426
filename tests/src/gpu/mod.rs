//! SQL on the GPU. Plans are checked anywhere. The tests that run them are ignored, and fail
//! without a GPU.

mod answers;
mod cache;
mod generate;
mod plans;

use std::fs;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use arrow::util::display::FormatOptions;
use arrow::util::pretty::pretty_format_batches_with_options;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::SessionContext;
use fletch_codec::WriteOptions;
use fletch_datafusion::gpu::{GpuExec, GpuRuntime};
use fletch_kernels::Gpu;
use tempfile::TempDir;

use crate::files::to_fletch;
use crate::sql::{register, session};

async fn set(ctx: &SessionContext, setting: &str, value: impl std::fmt::Display) {
    ctx.sql(&format!("SET {setting} = '{value}'")).await.unwrap();
}

/// Writes each table as a file.
fn folder(tables: &[RecordBatch], options: &WriteOptions) -> TempDir {
    let dir = TempDir::new().unwrap();
    for (number, table) in tables.iter().enumerate() {
        let bytes = to_fletch(table, options.clone(), usize::MAX).unwrap();
        fs::write(dir.path().join(format!("{number}.fletch")), bytes).unwrap();
    }
    dir
}

/// A session that plans for the GPU, with the files as `t`. It opens none until a query runs.
async fn planning(path: &Path) -> SessionContext {
    let ctx = session();
    register(&ctx, path, true).await.unwrap();
    set(&ctx, "fletch.device", "gpu").await;
    ctx
}

/// The same with a cache of its own, on a GPU whose kernels all tests share.
async fn running(path: &Path) -> (SessionContext, Arc<GpuRuntime>) {
    static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::new(0).unwrap());
    let (ctx, runtime) = (planning(path).await, Arc::new(GpuRuntime::new(GPU.clone())));
    ctx.state_ref().write().config_mut().set_extension(runtime.clone());
    fletch_datafusion::register(&ctx).unwrap();
    (ctx, runtime)
}

async fn plan(ctx: &SessionContext, query: &str) -> Result<Arc<dyn ExecutionPlan>> {
    ctx.sql(query).await?.create_physical_plan().await
}

fn gpu_operators(plan: &Arc<dyn ExecutionPlan>) -> Vec<GpuExec> {
    let mut found = Vec::new();
    plan.apply(|node| {
        found.extend(node.downcast_ref::<GpuExec>().cloned());
        Ok(TreeNodeRecursion::Continue)
    })
    .unwrap();
    found
}

/// An answer, and what the GPU's operators counted on the way.
#[derive(Debug)]
struct Run {
    text: String,
    gpu_row_groups: usize,
    cpu_row_groups: usize,
    bytes_scanned: usize,
}

async fn run(ctx: &SessionContext, query: &str) -> Result<Run> {
    let plan = plan(ctx, query).await?;
    let mut batches = collect(plan.clone(), ctx.task_ctx()).await?;
    batches.retain(|batch| batch.num_rows() > 0);
    let options =
        FormatOptions::new().with_null("NULL").with_types_info(true).with_display_error(true);
    let count = |name| {
        let counts =
            gpu_operators(&plan).into_iter().filter_map(|own| own.metrics()?.sum_by_name(name));
        counts.map(|count| count.as_usize()).sum()
    };
    Ok(Run {
        text: pretty_format_batches_with_options(&batches, &options)?.to_string(),
        gpu_row_groups: count("gpu_row_groups"),
        cpu_row_groups: count("cpu_row_groups"),
        bytes_scanned: count("bytes_scanned"),
    })
}
