//! Sessions that use workers, and what is recorded of their queries.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use comfy_table::{CellAlignment, Table, presets};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::prelude::SessionContext;
use datafusion_distributed::{
    DistributedConfig, DistributedExec, DistributedMetricsFormat, display_plan_ascii,
    rewrite_distributed_plan_with_metrics,
};
use fletch_datafusion::cluster::{Token, WorkerUrl, connect};
use fletch_datafusion::gpu::{Device, Settings};
use futures::future::try_join_all;
use serde::Serialize;

use crate::format::Format;
use crate::gpu_sql;

#[derive(clap::Args)]
pub(crate) struct Cluster {
    /// Run the queries on these workers, which `fletch worker` starts. They must see --dir under
    /// the same path. With --device gpu, they use their own GPUs
    #[arg(long, value_name = "URL,URL", value_delimiter = ',', conflicts_with = "latency_ms")]
    pub(crate) workers: Vec<WorkerUrl>,
    /// Also time the format fletch on the first 1, 2, 4, .. of the workers
    #[arg(long, requires = "workers")]
    pub(crate) scaling: bool,
    /// A file that holds the workers' token [default: the variable FLETCH_TOKEN]
    #[arg(long, value_name = "PATH", requires = "workers")]
    token_file: Option<PathBuf>,
}

impl Cluster {
    /// The numbers of workers to try, besides all of them.
    pub(crate) fn smaller_sizes(&self) -> impl Iterator<Item = usize> {
        (0..).map(|power| 1 << power).take_while(|&size| self.scaling && size < self.workers.len())
    }

    /// Has the first `size` workers run the session's queries.
    pub(crate) async fn attach(
        &self,
        ctx: &SessionContext,
        size: usize,
        format: Format,
        scale: f64,
    ) -> Result<()> {
        let token = match &self.token_file {
            Some(file) => Some(Token::from_file(file)?),
            None => Token::from_env()?,
        };
        connect(ctx, &self.workers[..size], token).await?;

        let state = ctx.state_ref();
        let mut state = state.write();
        let options = state.config_mut().options_mut();
        // A small scale stands in for a large one.
        let shrink = |bytes: &mut usize| *bytes = (*bytes as f64 * scale.min(1.0)).ceil() as usize;
        shrink(&mut options.optimizer.hash_join_single_partition_threshold);
        shrink(
            &mut DistributedConfig::from_config_options_mut(options)?
                .file_scan_config_bytes_per_partition,
        );
        let have_gpus =
            options.extensions.get::<Settings>().is_some_and(|own| own.device != Device::Cpu);
        ensure!(have_gpus || !format.uses_gpu(), "no worker was started with --device gpu");
        options.extensions.insert(gpu_sql::settings(format, scale));
        Ok(())
    }
}

/// A plan that has run, with the metrics of each worker's task.
pub(crate) async fn with_metrics(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let mut remote = Vec::new();
    plan.apply(|node| {
        remote.extend(node.is::<DistributedExec>().then(|| Arc::clone(node)));
        Ok(TreeNodeRecursion::Continue)
    })?;
    let fetch =
        |plan| rewrite_distributed_plan_with_metrics(plan, DistributedMetricsFormat::PerTask);
    let mut measured = try_join_all(remote.into_iter().map(fetch)).await?.into_iter();
    let plan = plan.transform_down(|node| {
        Ok(match node.is::<DistributedExec>().then(|| measured.next()).flatten() {
            Some(node) => Transformed::new(node, true, TreeNodeRecursion::Jump),
            None => Transformed::no(node),
        })
    });
    Ok(plan?.data)
}

/// A plan with its metrics. Each part that went to workers is shown in stages.
pub(crate) fn describe(plan: &Arc<dyn ExecutionPlan>) -> String {
    let is_remote = |plan: &Arc<dyn ExecutionPlan>| Ok(plan.is::<DistributedExec>());
    if plan.is::<DistributedExec>() {
        display_plan_ascii(plan.as_ref(), true)
    } else if plan.exists(is_remote).unwrap_or(false) {
        let node = DisplayableExecutionPlan::with_metrics(plan.as_ref()).one_line().to_string();
        [format!("{}\n", node.trim_end())]
            .into_iter()
            .chain(plan.children().into_iter().map(describe))
            .collect()
    } else {
        DisplayableExecutionPlan::with_metrics(plan.as_ref()).indent(false).to_string()
    }
}

/// Each query's best time in milliseconds, for each number of workers.
#[derive(Serialize)]
pub(crate) struct Scaling(pub(crate) BTreeMap<usize, BTreeMap<u8, f64>>);

impl fmt::Display for Scaling {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut table = Table::new();
        table.load_preset(presets::ASCII_MARKDOWN);
        table.set_header(
            ["workers".to_owned()].into_iter().chain(self.0.keys().map(usize::to_string)),
        );
        for query in self.0.values().take(1).flat_map(BTreeMap::keys) {
            let cells = self.0.values().map(|ms| format!("{:.0}", ms[query]));
            table.add_row([format!("query {query}, ms")].into_iter().chain(cells));
        }
        let totals = self.0.values().map(|ms| format!("{:.2}", ms.values().sum::<f64>() / 1e3));
        table.add_row(["all queries, s".to_owned()].into_iter().chain(totals));
        table
            .column_iter_mut()
            .skip(1)
            .for_each(|own| own.set_cell_alignment(CellAlignment::Right));
        write!(out, "{table}")
    }
}
