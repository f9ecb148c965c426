//! Makes a session the coordinator of some workers.

use std::sync::Arc;

use datafusion::common::config_err;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_distributed::{
    DistributedExt, RouteTasksEvent, SessionStateBuilderExt, WorkerResolver,
};
use url::Url;

use super::channel::Channels;
use super::greeting::Greeting;
use super::planner::Planner;
use super::{Token, WorkerUrl, tasks};
use crate::gpu::{Device, GpuRuntime, Settings};
use crate::{FletchCodec, register};

/// A scan gets another task for each this many bytes and partition. It is where DataFusion starts to
/// split files among partitions.
const BYTES_PER_PARTITION: usize = 1 << 20;

/// A join whose smaller side is below these sends that to every worker. Any other shuffles its larger
/// side too, whose scan then loses the join's dynamic filter.
const BROADCAST_BYTES: usize = 128 << 20;
const BROADCAST_ROWS: usize = 4 << 20;

/// Has `workers` run the session's queries from now on, and [`register`]s Fletch.
///
/// Workers scan Fletch and Parquet files, so each must see them under the same URLs. What cannot
/// travel, such as a sink or a function that the session has added, runs here on the rows that they
/// send. This fails if a worker does not answer, and so does every later query while one does not.
///
/// The session's `target_partitions` becomes the number of threads of the smallest worker, and
/// larger tables are broadcast to joins. If its `fletch.device` is `cpu`, it takes that of the
/// workers, or `auto` if they differ. All can be set again afterwards. The session itself never uses
/// a GPU.
pub async fn connect(
    ctx: &SessionContext,
    workers: &[WorkerUrl],
    token: Option<Token>,
) -> Result<()> {
    if workers.is_empty() {
        return config_err!("the list of workers is empty");
    }
    if let Some((_, url)) =
        workers.iter().enumerate().find(|(at, url)| workers[..*at].contains(url))
    {
        return config_err!("the worker {url} is named twice");
    }
    if ctx.copied_config().get_extension::<Urls>().is_some() {
        return config_err!("the session already has workers");
    }
    let channels = Channels::try_new()?.with_token(token);
    let greetings = Greeting::from_all(workers, &channels).await?;

    let state = ctx.state();
    let local = Arc::clone(state.query_planner());
    let mut builder = SessionStateBuilder::new_from_existing(state)
        .with_session_id(ctx.session_id())
        .with_distributed_planner();
    let config = builder.config().get_or_insert_default();
    // The library's planner turns this off, after which a subquery of several rows is no error.
    config.options_mut().optimizer.enable_physical_uncorrelated_scalar_subquery = true;
    suit(config, &greetings);
    use_workers(config, workers, channels.clone())?;

    let trial = SessionStateBuilder::new()
        .with_config(SessionConfig::new().with_extension(Arc::new(GpuRuntime::stand_in())))
        .with_runtime_env(ctx.runtime_env())
        .with_default_features();
    let planner =
        Planner { local, workers: workers.to_vec(), channels, trial: trial.build().task_ctx() };
    *ctx.state_ref().write() = builder.with_query_planner(Arc::new(planner)).build();
    register(ctx)
}

/// Plans for the workers' hardware, and not for the coordinator's.
fn suit(config: &mut SessionConfig, workers: &[Greeting]) {
    // With one partition, a plan has no exchanges at which to cut it.
    let threads = workers.iter().map(|worker| worker.threads).min().unwrap_or_default();
    config.options_mut().execution.target_partitions = threads.max(2);
    if workers.len() > 1 {
        let optimizer = &mut config.options_mut().optimizer;
        optimizer.hash_join_single_partition_threshold = BROADCAST_BYTES;
        optimizer.hash_join_single_partition_threshold_rows = BROADCAST_ROWS;
    }

    let devices = workers.iter().map(|worker| worker.device);
    let device = devices.reduce(|a, b| if a == b { a } else { Device::Auto }).unwrap_or_default();
    config.set_extension(Arc::new(match device {
        Device::Cpu => GpuRuntime::absent("no worker was started with a GPU"),
        _ => GpuRuntime::stand_in(),
    }));
    let extensions = &mut config.options_mut().extensions;
    let mut settings = extensions.get::<Settings>().cloned().unwrap_or_default();
    if settings.device == Device::Cpu {
        settings.device = device;
    }
    extensions.insert(settings);
}

fn use_workers(
    config: &mut SessionConfig,
    workers: &[WorkerUrl],
    channels: Channels,
) -> Result<()> {
    let urls = Urls(workers.into());
    config.set_extension(Arc::new(urls.clone()));
    config.set_distributed_worker_resolver(urls.clone());
    config.set_distributed_channel_resolver(channels);
    config.set_distributed_user_codec(FletchCodec::new());
    config.set_distributed_desired_task_count_handler(tasks::count);
    config.set_distributed_scale_up_leaf_node_handler(tasks::divide);
    config.set_distributed_route_tasks_handler(move |event: RouteTasksEvent| {
        tasks::route(&urls.0, event).map(Ok)
    });
    config.set_distributed_file_scan_config_bytes_per_partition(BYTES_PER_PARTITION)
}

#[derive(Clone)]
struct Urls(Arc<[WorkerUrl]>);

impl WorkerResolver for Urls {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(self.0.iter().map(|url| url.0.clone()).collect())
    }
}
