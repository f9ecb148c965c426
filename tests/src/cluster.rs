//! Workers as a library, inside this process. The command line's tests start real ones.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::{Volatility, create_udf};
use datafusion::physical_plan::displayable;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_distributed::grpc::DefaultChannelResolver;
use datafusion_distributed::{
    ChannelResolver, DistributedConfig, ExecuteTaskRequest, GetWorkerInfoRequest, MaybeEncoded,
    ProducerHead, SetPlanRequest, TaskKey,
};
use fletch_datafusion::cluster::{Token, Worker, WorkerUrl, connect};
use futures::{StreamExt, stream};
use tempfile::TempDir;

use crate::plan_codec::numbers;
use crate::sql::{answer, register, session};

pub(crate) fn worker(token: Option<Token>) -> Worker {
    Worker::bind(([127, 0, 0, 1], 0).into(), token).unwrap()
}

/// It serves until the test's runtime ends.
pub(crate) fn start(worker: Worker) -> WorkerUrl {
    let url = worker.local_addr().unwrap().to_string().parse().unwrap();
    tokio::spawn(worker.serve());
    url
}

/// A session that divides its table `t` among `workers`.
async fn coordinator(workers: &[WorkerUrl]) -> (TempDir, SessionContext) {
    let ((dir, _), ctx) = (numbers(), session());
    register(&ctx, dir.path(), true).await.unwrap();
    connect(&ctx, workers, None).await.unwrap();
    ctx.sql("SET distributed.file_scan_config_bytes_per_partition = 1").await.unwrap();
    (dir, ctx)
}

#[tokio::test]
async fn every_method_needs_the_token() {
    let token: Token = "open-sesame".parse().unwrap();
    assert!(!format!("{:?}", worker(Some(token.clone()))).contains("sesame"));
    let url = start(worker(Some(token))).to_string().parse().unwrap();
    let mut client =
        DefaultChannelResolver::default().get_worker_client_for_url(&url).await.unwrap();
    let config = SessionConfig::new().with_option_extension(DistributedConfig::default());
    let ctx = SessionContext::new_with_config(config).task_ctx();
    let task_key = TaskKey { query_id: Default::default(), stage_id: 1, task_number: 0 };

    let info = client.get_worker_info(GetWorkerInfoRequest {}).await.err();
    let plan = SetPlanRequest {
        task_key,
        task_count: 1,
        plan: MaybeEncoded::Encoded(Vec::new()),
        work_unit_feed_declarations: Vec::new(),
        target_worker_url: url,
        query_start_time_ns: 0,
    };
    let none = stream::empty().boxed();
    let plan = client.coordinator_channel(Default::default(), plan, none, Default::default(), &ctx);
    let plan = plan.await.err();
    let task = ExecuteTaskRequest {
        task_key,
        target_partition_start: 0,
        target_partition_end: 1,
        producer_head: ProducerHead::None,
    };
    let rows = client.execute_task(Default::default(), task, Default::default(), &ctx).await;
    let rows = rows.unwrap()[0].next().await.unwrap().err();
    for error in [info, plan, rows] {
        let error = error.expect("a call was served").to_string();
        assert!(error.contains("it needs a token"), "{error}");
    }
}

#[tokio::test]
async fn a_function_that_workers_lack_runs_on_the_coordinator() {
    let (_dir, ctx) = coordinator(&[start(worker(None)), start(worker(None))]).await;
    let integer = DataType::Int64;
    let same = Arc::new(|args: &[_]| Ok(Clone::clone(&args[0])));
    ctx.register_udf(create_udf(
        "same",
        vec![integer.clone()],
        integer,
        Volatility::Immutable,
        same,
    ));
    let query = "SELECT sum(same(n)) FROM (SELECT k, count(*) AS n FROM t GROUP BY k)";
    assert!(answer(&ctx, query).await.unwrap().contains("| 20000 "));
    let plan = ctx.sql(query).await.unwrap().create_physical_plan().await.unwrap();
    let plan = displayable(plan.as_ref()).indent(false).to_string();
    let (here, there) = plan.split_once("DistributedExec").unwrap();
    assert!(here.contains("same(") && there.contains("NetworkShuffleExec"), "{plan}");
}

/// What a plan shows of a join that only filters a scan by the keys of another.
pub(crate) const SIEVE: &str = "on=[(key 0@0";

#[tokio::test]
async fn keys_go_past_a_shuffle_or_the_query_stays_on_one_worker() {
    let (_dir, ctx) = coordinator(&[(); 4].map(|()| start(worker(None)))).await;
    for (keys, count, has_sieve, is_shuffled) in [
        ("WHERE k < 1", 200, true, true),
        // A second run might give other rows.
        ("WHERE k < 1 LIMIT 150", 150, false, false),
        ("WHERE k < 1 AND random() < 2", 200, false, false),
        // Or fail on rows that the first is spared.
        ("WHERE k < 1 AND id / (k + 1) >= 0", 200, false, false),
        ("", 20_000, false, true),
    ] {
        let query = format!(
            "SELECT sum(n) FROM (SELECT id FROM t {keys}) AS few
             JOIN (SELECT id, count(*) AS n FROM t GROUP BY id) AS many USING (id)"
        );
        assert!(answer(&ctx, &query).await.unwrap().contains(&format!("| {count} ")));
        let plan = ctx.sql(&query).await.unwrap().create_physical_plan().await.unwrap();
        let plan = displayable(plan.as_ref()).indent(false).to_string();
        assert!(plan.contains("DistributedExec"), "{plan}");
        assert_eq!(plan.contains(SIEVE), has_sieve, "{plan}");
        assert_eq!(plan.contains("NetworkShuffleExec"), is_shuffled, "{plan}");
    }
}

#[tokio::test]
async fn no_more_keys_are_sent_than_a_join_may_broadcast() {
    let (_dir, ctx) = coordinator(&[(); 4].map(|()| start(worker(None)))).await;
    let query = "SELECT sum(k) FROM (SELECT id FROM t WHERE id < 10) AS few
        LEFT JOIN (SELECT * FROM t UNION ALL SELECT * FROM t) AS many USING (id)";
    for (most_keys, sieves) in [(25, 2..=2), (15, 0..=1)] {
        let setting = "datafusion.optimizer.hash_join_single_partition_threshold_rows";
        ctx.sql(&format!("SET {setting} = {most_keys}")).await.unwrap();
        assert!(answer(&ctx, query).await.unwrap().contains("| 90 "));
        let plan = ctx.sql(query).await.unwrap().create_physical_plan().await.unwrap();
        let plan = displayable(plan.as_ref()).indent(false).to_string();
        assert!(sieves.contains(&plan.matches(SIEVE).count()), "{plan}");
    }
}

/// Stands for a library that panics in the middle of a scan.
#[derive(Debug)]
struct Panicking;

impl fmt::Display for Panicking {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl MemoryPool for Panicking {
    fn name(&self) -> &str {
        "panicking"
    }

    fn grow(&self, _: &MemoryReservation, _: usize) {}

    fn shrink(&self, _: &MemoryReservation, _: usize) {}

    fn try_grow(&self, _: &MemoryReservation, _: usize) -> Result<()> {
        panic!("out of sorts")
    }

    fn reserved(&self) -> usize {
        0
    }
}

#[tokio::test]
async fn a_panic_on_a_worker_is_an_error_and_not_the_end_of_its_rows() {
    let environment = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(Panicking));
    let broken = start(worker(None).with_runtime_env(environment.build_arc().unwrap()));
    let (_dir, ctx) = coordinator(&[start(worker(None)), broken.clone()]).await;
    for query in
        ["SELECT sum(k) FROM t", "SELECT count(*) FROM t a JOIN t b ON a.id = b.k AND a.id < 100"]
    {
        let error = answer(&ctx, query).await.unwrap_err().to_string();
        assert!(
            error.contains(&format!("worker {broken}")) && error.contains("out of sorts"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_window_may_be_partitioned_by_a_constant() {
    let (_dir, ctx) = coordinator(&[start(worker(None)), start(worker(None))]).await;
    let rank = "rank() OVER (PARTITION BY k ORDER BY id) AS r";
    let query = format!("SELECT max(r) = count(*) FROM (SELECT {rank} FROM t WHERE k = 1)");
    assert!(answer(&ctx, &query).await.unwrap().contains("true"));
}
