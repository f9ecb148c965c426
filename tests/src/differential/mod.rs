//! Random queries give the rows that they give on tables in memory, with no filter pushed down.
//!
//! `FLETCH_QUERIES=1000..3000` runs those numbers in each of the tests, in place of a few.

mod queries;
mod tables;

use std::fs::{self, File};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::datasource::MemTable;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::ListingOptions;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::physical_plan::{ExecutionPlan, collect, displayable};
use datafusion::prelude::{SessionConfig, SessionContext};
use fletch_codec::WriteOptions;
use fletch_codec::parquet::{Mode, ParquetOptions, ParquetWriter};
use fletch_datafusion::cluster::connect;
use fletch_datafusion::gpu::{Device, GpuRuntime};
use fletch_datafusion::{FletchFormat, FletchParquetFormat, with_yielding_joins};
use parquet::file::properties::WriterProperties;
use tempfile::TempDir;

use crate::cluster::{SIEVE, start, worker};
use crate::files::to_fletch;
use crate::gpu::ran_a_plan;
use tables::TABLES;

/// The queries that a test runs by default. Each test has numbers of its own.
const QUERIES: u64 = 60;

#[derive(Clone, Copy)]
enum Files {
    Fletch,
    /// With no dictionary, since only `register` guards against Arrow's fault in merging those.
    PlainFletch,
    Parquet,
    /// With only some columns embedded.
    Dual,
}

/// A session to test, and the files of its tables.
struct Subject {
    ctx: SessionContext,
    /// Gives the query of a number.
    query: fn(u64) -> String,
    /// The plans of the queries that it has answered rightly, after they have run.
    plans: Mutex<Vec<Arc<dyn ExecutionPlan>>>,
    _folder: TempDir,
}

impl Subject {
    /// Small batches and several partitions make dynamic filters tighten in the middle of a scan.
    async fn new(files: Files, format: impl FileFormat) -> Self {
        let mut config = SessionConfig::new().with_target_partitions(4).with_batch_size(100);
        config.options_mut().optimizer.repartition_file_min_size = 1;
        let ctx = SessionContext::new_with_config(config);
        let folder = TempDir::new().unwrap();
        let options = ListingOptions::new(Arc::new(format));
        for (table, (name, count, _)) in TABLES.into_iter().enumerate() {
            let path = folder.path().join(name);
            fs::create_dir(&path).unwrap();
            for number in 0..count {
                let path = path.join(format!("{number}.{}", options.file_extension));
                let rows = tables::file(table, number);
                write(&rows, tables::row_group_rows(table), files, File::create(path).unwrap());
            }
            let path = path.to_str().unwrap();
            ctx.register_listing_table(name, path, options.clone(), None, None).await.unwrap();
        }
        Self { ctx, query: queries::query, plans: Mutex::default(), _folder: folder }
    }

    async fn registered(files: Files, format: impl FileFormat) -> Self {
        let subject = Self::new(files, format).await;
        fletch_datafusion::register(&subject.ctx).unwrap();
        subject
    }

    async fn set(self, setting: &str) -> Self {
        self.ctx.sql(&format!("SET {setting}")).await.unwrap();
        self
    }

    /// The queries among `numbers` that it gets wrong, each with what it gave.
    async fn faults(&self, numbers: Range<u64>) -> Vec<(u64, String)> {
        let judge = judge();
        let mut faults = Vec::new();
        let mut unjudged = 0;
        for number in numbers.clone() {
            let query = (self.query)(number);
            // DataFusion cannot plan every query.
            let expected = match rows(&judge, &query).await {
                Ok((expected, _)) => expected,
                Err(error) => {
                    println!("query {number} has no answer: {}", error.strip_backtrace());
                    unjudged += 1;
                    continue;
                }
            };
            let fault = match rows(&self.ctx, &query).await {
                Ok((found, plan)) if found == expected => {
                    self.plans.lock().unwrap().push(plan);
                    continue;
                }
                Ok((found, _)) => {
                    let odd = found.iter().zip(&expected).find(|(a, b)| a != b);
                    format!("{} rows for {}, first unlike: {odd:?}", found.len(), expected.len())
                }
                Err(error) => error.to_string(),
            };
            let plan = async { self.ctx.sql(&query).await?.create_physical_plan().await };
            let plan = plan.await.map(|plan| displayable(plan.as_ref()).indent(false).to_string());
            faults.push((number, format!("{query}\n    {fault}\n{}", plan.unwrap_or_default())));
        }
        assert!(unjudged <= (numbers.end - numbers.start).div_ceil(10));
        faults
    }

    async fn check(&self, test: u64) {
        assert_none(self.faults(numbers_of(test)).await);
    }

    /// The share of its plans that pass `test`.
    fn share(&self, kind: &str, test: impl Fn(&Arc<dyn ExecutionPlan>) -> bool) -> f64 {
        let plans = self.plans.lock().unwrap();
        let count = plans.iter().filter(|plan| test(plan)).count();
        println!("{count} of {} queries: {kind}", plans.len());
        count as f64 / plans.len() as f64
    }

    fn share_showing(&self, text: &str) -> f64 {
        self.share(text, |plan| displayable(plan.as_ref()).indent(false).to_string().contains(text))
    }
}

fn numbers_of(test: u64) -> Range<u64> {
    let numbers = std::env::var("FLETCH_QUERIES").map_or(0..QUERIES, |text| {
        let (start, end) = text.split_once("..").expect("a range, such as 0..1000");
        start.parse().unwrap()..end.parse().unwrap()
    });
    test * 1_000_000 + numbers.start..test * 1_000_000 + numbers.end
}

fn assert_none(faults: Vec<(u64, String)>) {
    let texts = Vec::from_iter(faults.iter().map(|(number, own)| format!("query {number}: {own}")));
    assert!(texts.is_empty(), "{} faults:\n{}", texts.len(), texts.join("\n"));
}

fn write(rows: &RecordBatch, row_group_rows: usize, files: Files, mut out: File) {
    let fletch = WriteOptions::default().with_row_group_rows(row_group_rows);
    let options = match files {
        Files::Fletch | Files::PlainFletch => {
            let rows = if matches!(files, Files::Fletch) { rows } else { &tables::plain(rows) };
            let bytes = to_fletch(rows, fletch, usize::MAX).unwrap();
            return std::io::Write::write_all(&mut out, &bytes).unwrap();
        }
        Files::Parquet => ParquetOptions::new(Mode::Plain),
        Files::Dual => ParquetOptions::new(Mode::Dual)
            .with_embedded(["id", "s", "d"])
            .with_write_options(fletch),
    };
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(row_group_rows));
    let mut writer =
        ParquetWriter::try_new_with_options(out, rows.schema(), Some(properties.build()), options)
            .unwrap();
    writer.write(rows).unwrap();
    writer.close().unwrap();
}

/// DataFusion with one partition, and without the rules that push filters through a physical plan.
fn judge() -> SessionContext {
    let mut config = SessionConfig::new().with_target_partitions(1);
    config
        .options_mut()
        .set("datafusion.optimizer.enable_dynamic_filter_pushdown", "false")
        .unwrap();
    // Some faults of DataFusion would be the judge's too.
    let guarded = SessionContext::new_with_config(config);
    fletch_datafusion::register(&guarded).unwrap();
    let mut rules = guarded.state().physical_optimizers().to_vec();
    rules.retain(|rule| !rule.name().starts_with("fletch_push"));
    let state = SessionStateBuilder::new_from_existing(guarded.state());
    let ctx = SessionContext::new_with_state(state.with_physical_optimizer_rules(rules).build());
    for (table, (name, count, _)) in TABLES.into_iter().enumerate() {
        let files = Vec::from_iter((0..count).map(|at| tables::plain(&tables::file(table, at))));
        let table = MemTable::try_new(files[0].schema(), vec![files]).unwrap();
        ctx.register_table(name, Arc::new(table)).unwrap();
    }
    ctx
}

/// The result's rows as text, sorted, and the plan that has run.
async fn rows(ctx: &SessionContext, query: &str) -> Result<(Vec<String>, Arc<dyn ExecutionPlan>)> {
    let plan = with_yielding_joins(ctx.sql(query).await?.create_physical_plan().await?)?;
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = Vec::new();
    for batch in collect(Arc::clone(&plan), ctx.task_ctx()).await? {
        let columns = batch.columns().iter().map(|own| ArrayFormatter::try_new(own, &options));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let cells = |row| Vec::from_iter(columns.iter().map(|own| own.value(row).to_string()));
        rows.extend((0..batch.num_rows()).map(|row| cells(row).join("|")));
    }
    rows.sort_unstable();
    Ok((rows, plan))
}

async fn on_fletch() -> Subject {
    Subject::registered(Files::Fletch, FletchFormat::new()).await
}

#[tokio::test]
async fn fletch_files() {
    on_fletch().await.check(0).await;
}

#[tokio::test]
async fn fletch_files_in_partitioned_joins() {
    let threshold = "datafusion.optimizer.hash_join_single_partition_threshold";
    let subject = on_fletch().await.set(&format!("{threshold} = 0")).await;
    subject.set(&format!("{threshold}_rows = 0")).await.check(1).await;
}

#[tokio::test]
async fn fletch_files_without_register() {
    let subject = Subject::new(Files::PlainFletch, FletchFormat::new()).await;
    // Such a session has the faults that DataFusion has with any table, and must have no others.
    let unfiltered = FletchFormat::new().with_pushdown_filters(false);
    let unfiltered = Subject::new(Files::PlainFletch, unfiltered).await;
    let mut faults = Vec::new();
    for (number, fault) in subject.faults(numbers_of(2)).await {
        match unfiltered.faults(number..number + 1).await.is_empty() {
            true => faults.push((number, fault)),
            false => println!("DataFusion's own fault in query {number}: {fault}"),
        }
    }
    assert_none(faults);
}

#[tokio::test]
async fn plain_parquet() {
    Subject::registered(Files::Parquet, FletchParquetFormat::new()).await.check(3).await;
}

#[tokio::test]
async fn plain_parquet_that_filters_rows_itself() {
    let subject = Subject::registered(Files::Parquet, FletchParquetFormat::new()).await;
    subject.set("datafusion.execution.parquet.pushdown_filters = true").await.check(4).await;
}

#[tokio::test]
async fn dual_parquet() {
    Subject::registered(Files::Dual, FletchParquetFormat::new()).await.check(5).await;
}

#[tokio::test]
async fn on_workers() {
    let subject = on_fletch().await;
    connect(&subject.ctx, &[start(worker(None)), start(worker(None))], None).await.unwrap();
    let subject = subject.set("distributed.file_scan_config_bytes_per_partition = 1").await;
    subject.check(6).await;
    assert!(subject.share_showing("NetworkShuffleExec") > 0.2);
    assert!(subject.share_showing("NetworkBroadcastExec") > 0.2);
    // A stage of this one ends in a round robin.
    assert_none(subject.faults(6_002_438..6_002_439).await);
}

#[tokio::test]
async fn on_workers_that_send_keys_past_shuffles() {
    let subject = Subject { query: queries::selective_join, ..on_fletch().await };
    connect(&subject.ctx, &[start(worker(None)), start(worker(None))], None).await.unwrap();
    let subject = subject.set("distributed.file_scan_config_bytes_per_partition = 1").await;
    subject.check(10).await;
    subject.check(11).await;
    assert!(subject.share_showing(SIEVE) > 0.2);
}

/// Checks a cluster whose plans are made for GPUs, and that enough of those divide a join.
async fn check_shares(subject: Subject, test: u64) {
    let subject = subject.set("distributed.file_scan_config_bytes_per_partition = 1").await;
    subject.check(test).await;
    assert!(subject.share_showing("GpuShareExec") > 0.2);
}

#[tokio::test]
async fn on_workers_that_stand_in_for_gpus() {
    let subject = on_fletch().await;
    connect(&subject.ctx, &[start(worker(None)), start(worker(None))], None).await.unwrap();
    subject.ctx.state_ref().write().config_mut().set_extension(Arc::new(GpuRuntime::stand_in()));
    fletch_datafusion::register(&subject.ctx).unwrap();
    let subject = subject.set("fletch.device = 'auto'").await;
    check_shares(subject.set("fletch.gpu_min_rows = 1").await, 8).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a GPU"]
async fn on_workers_with_gpus() {
    let subject = on_fletch().await;
    let workers = [(); 2].map(|()| start(worker(None).with_device(Device::Gpu).unwrap()));
    connect(&subject.ctx, &workers, None).await.unwrap();
    check_shares(subject, 9).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a GPU"]
async fn on_the_gpu() {
    let subject = on_fletch().await.set("fletch.device = 'gpu'").await;
    subject.check(7).await;
    assert!(subject.share("a whole plan ran on the GPU", ran_a_plan) > 1.0 / 3.0);
}

/// If this fails after an upgrade, DataFusion may no longer need the guard.
#[tokio::test]
async fn the_queries_find_the_faults_of_unguarded_dynamic_filters() {
    for kind in ["aggregate", "join"] {
        let mut subject = Subject::new(Files::Parquet, ParquetFormat::new()).await;
        subject = subject.set("datafusion.execution.parquet.pushdown_filters = true").await;
        subject = subject.set("datafusion.optimizer.enable_dynamic_filter_pushdown = false").await;
        let switch = format!("datafusion.optimizer.enable_{kind}_dynamic_filter_pushdown");
        let mut found = None;
        for number in 0..QUERIES * 5 {
            subject = subject.set(&format!("{switch} = true")).await;
            if subject
                .faults(number..number + 1)
                .await
                .iter()
                .any(|(_, fault)| fault.contains(" rows for "))
            {
                subject = subject.set(&format!("{switch} = false")).await;
                if subject.faults(number..number + 1).await.is_empty() {
                    found = Some(number);
                    break;
                }
            }
        }
        println!("{kind}: query {found:?}");
        assert!(found.is_some(), "no query is wrong just because of a filter of this kind: {kind}");
    }
}
