//! Loads the tables, then times the scan and the queries.

use std::collections::{BTreeMap, BTreeSet};
use std::hint::black_box;
use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use datafusion::arrow::array::RecordBatch;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::SessionContext;
use fletch_bench::TPCH_TABLES;
use fletch_datafusion::gpu::load_table;
use fletch_kernels::Gpu;
use futures::TryStreamExt;
use futures::future::try_join_all;

use crate::answers::Answer;
use crate::cluster::{Scaling, describe, with_metrics};
use crate::distant::{self, Distant};
use crate::format::{Format, LOCAL, Pushdown, session};
use crate::report::{Figures, Report};
use crate::{Args, gpu_sql, queries, store};

/// A setting that takes this many times the format's best is not tried again on that query.
const HOPELESS: f64 = 1.5;

/// Tables in memory take about 1.5 GB for each unit of scale.
const LARGEST_IN_MEMORY: f64 = 30.0;

/// One format's tables, and what has been measured on them.
struct Contender {
    format: Format,
    /// How many run its queries, or 0.
    workers: usize,
    sessions: Vec<(Pushdown, SessionContext)>,
    figures: Figures,
}

impl Contender {
    fn name(&self) -> String {
        match self.workers {
            0 => self.format.to_string(),
            1 => format!("{} on 1 worker", self.format),
            workers => format!("{} on {workers} workers", self.format),
        }
    }
}

pub(crate) async fn run(args: &Args, dir: &Path, gpu: Option<&Gpu>) -> Result<Report> {
    let cluster = &args.cluster;
    let all = args.cluster.workers.len();
    // Workers read only Fletch and Parquet.
    let stays_here = |format| format > Format::ParquetSnappy;
    let mut formats = args.formats.clone();
    // The last format is the reference. Where Fletch or the workers would judge themselves, memory
    // joins in if it can.
    let first_judge = if all > 0 { Format::Memory } else { Format::ParquetZstd };
    if formats.last() < Some(&first_judge) && args.scale != 1.0 && args.scale <= LARGEST_IN_MEMORY {
        formats.push(Format::Memory);
    }
    let formats =
        formats.into_iter().map(|format| (format, if stays_here(format) { 0 } else { all }));
    let formats = cluster.smaller_sizes().map(|size| (Format::Fletch, size)).chain(formats);
    let is_reported = |contender: &Contender| {
        args.formats.contains(&contender.format)
            && (contender.workers == all || stays_here(contender.format))
    };
    let contender = |(format, workers): (Format, usize)| {
        let sessions = format.settings().iter().map(|&pushdown| Ok((pushdown, session()?)));
        let sessions: Vec<_> = sessions.collect::<Result<_>>()?;
        if let Some(gpu) = gpu.filter(|_| format.uses_gpu()) {
            gpu_sql::enable(&sessions[0].1, format, gpu, args.scale)?;
        }
        Ok(Contender { format, workers, sessions, figures: Figures::default() })
    };
    let mut contenders: Vec<_> = formats.map(contender).collect::<Result<_>>()?;
    // A missing worker should fail now, not after the tables are written.
    for contender in contenders.iter().filter(|contender| contender.workers > 0) {
        cluster.attach(&session()?, contender.workers, contender.format, args.scale).await?;
    }
    let distant = args.latency_ms.map(|ms| Distant::new(Duration::from_millis(ms)));
    let mut store_url = LOCAL;
    if let Some(distant) = &distant {
        store_url = distant::URL;
        for (_, ctx) in contenders.iter().flat_map(|contender| &contender.sessions) {
            ctx.register_object_store(
                ObjectStoreUrl::parse(store_url)?.as_ref(),
                distant.store.clone(),
            );
        }
    }
    let progress = Progress::new(TPCH_TABLES.len() + 1 + args.queries.len());

    let stored =
        BTreeSet::from_iter(contenders.iter().map(|contender| contender.format.stored_as()));
    let stored = Vec::from_iter(stored);
    let mut lineitem_rows = 0;
    for name in TPCH_TABLES {
        progress.step(format!("preparing {name}"));
        let (table, written) = store::store(name, &stored, args, dir).await?;
        if name == "lineitem" {
            lineitem_rows = written[0].rows;
        }
        for Contender { format, figures, .. } in
            contenders.iter_mut().filter(|contender| is_reported(contender))
        {
            let written = &written[stored.partition_point(|&other| other < format.stored_as())];
            figures.bytes += written.bytes;
            figures.write_s += if format.uses_gpu() { 0.0 } else { written.seconds };
        }
        for Contender { format, sessions, .. } in &contenders {
            for (pushdown, ctx) in sessions {
                format.register(ctx, *pushdown, &table, store_url, dir).await?;
                if *format == Format::FletchGpu && gpu.is_some() {
                    load_table(ctx, name).await?;
                }
            }
        }
    }
    let reported = || contenders.iter().filter(|contender| is_reported(contender));
    progress.figures("write, s", reported(), |figures| figures.write_s);
    progress.figures("size, MB", reported(), |figures| figures.bytes as f64 / 1e6);

    progress.step("scanning lineitem".to_owned());
    for _ in 0..args.runs {
        for Contender { format, sessions, figures, .. } in
            contenders.iter_mut().filter(|contender| is_reported(contender))
        {
            for (_, ctx) in sessions {
                let start = Instant::now();
                let rows = scan(ctx).await.with_context(|| format!("scanning {format}"))?;
                figures.record_scan(start.elapsed());
                ensure!(rows == lineitem_rows, "{format} gave {rows} of {lineitem_rows} rows");
            }
        }
    }
    let reported = contenders.iter().filter(|contender| is_reported(contender));
    progress.figures("s", reported, |figures| figures.scan_s.unwrap_or(f64::NAN));

    // Only now, since a scan through the workers would time the network.
    for contender in contenders.iter().filter(|contender| contender.workers > 0) {
        for (_, ctx) in &contender.sessions {
            cluster.attach(ctx, contender.workers, contender.format, args.scale).await?;
        }
    }

    let mut answers_correct = 0;
    for &query in &args.queries {
        progress.step(format!("query {query}"));
        let faults = measure(query, args, distant.as_ref(), gpu, &mut contenders).await?;
        progress.figures("ms", contenders.iter(), |figures| figures.query_ms[&query]);
        answers_correct += usize::from(faults.is_empty());
        for fault in faults {
            progress.0.suspend(|| eprintln!("{fault}"));
        }
    }
    progress.0.finish_and_clear();

    let sizes = contenders.iter().filter(|contender| contender.format == Format::Fletch);
    let sizes = sizes.map(|contender| (contender.workers, contender.figures.query_ms.clone()));
    let scaling = cluster.scaling.then(|| Scaling(sizes.collect()));
    contenders.retain(is_reported);
    Ok(Report {
        scale: args.scale,
        threads: rayon::current_num_threads(),
        workers: all,
        queries: args.queries.clone(),
        answers_correct,
        formats: contenders.into_iter().map(|c| (c.format, c.figures)).collect(),
        gpu: None,
        scaling,
    })
}

/// Times one query on every format in turn, checks every run, and describes the wrong answers.
async fn measure(
    query: u8,
    args: &Args,
    distant: Option<&Distant>,
    gpu: Option<&Gpu>,
    contenders: &mut [Contender],
) -> Result<Vec<String>> {
    let statements = queries::statements(query, args.scale);
    let mut answers = Vec::new();
    let mut best_ms = BTreeMap::new();
    for run in 1..=args.runs {
        // A format that only judges need not run again.
        let asked =
            |contender: &&mut Contender| run == 1 || args.formats.contains(&contender.format);
        for contender in contenders.iter_mut().filter(asked) {
            let name = contender.name();
            let Contender { format, workers, sessions, figures } = contender;
            for (setting, (pushdown, ctx)) in sessions.iter().enumerate() {
                let ms = best_ms.entry((name.clone(), setting)).or_insert(f64::INFINITY);
                if run > 1 && *ms > HOPELESS * figures.query_ms[&query] {
                    continue;
                }
                let traffic = || distant.map(Distant::take_traffic);
                traffic();
                let compiled = || gpu.map(Gpu::compile_time).unwrap_or_default();
                let before = compiled();
                let start = Instant::now();
                let outcome = execute(ctx, &statements).await;
                let time = start.elapsed();
                *ms = ms.min(time.as_secs_f64() * 1e3);
                figures.record_query(query, time, traffic());
                let (batches, mut plans) =
                    outcome.with_context(|| format!("query {query} on {name}"))?;
                let explains = args.explain && run == args.runs;
                if *workers > 0 && (explains || format.uses_gpu()) {
                    plans = try_join_all(plans.into_iter().map(with_metrics)).await?;
                }
                if plans.iter().any(gpu_sql::was_used) {
                    let compiling = gpu.map(|_| compiled() - before);
                    figures.first_runs.record(query, time, compiling);
                }
                for plan in plans.iter().filter(|_| explains) {
                    eprintln!(
                        "query {query} on {name}, pushing down {pushdown:?}:\n{}",
                        describe(plan)
                    );
                }
                answers.push((name.clone(), Answer::new(&batches)?));
            }
        }
    }
    let judge = contenders.iter().rfind(|contender| !contender.format.uses_gpu());
    let judge = judge.expect("there is a format on the CPU").name();
    let (_, reference) = answers.iter().find(|(name, _)| *name == judge).expect("it has run");
    let mut faults = Vec::new();
    for (name, answer) in &answers {
        let mut check = answer.check_against(reference).context(format!("differs from {judge}"));
        if args.scale == 1.0 {
            check =
                answer.check_published(query).context("differs from the specification").and(check);
        }
        faults.extend(check.err().map(|e| format!("query {query} on {name} {e:#}")));
    }
    faults.sort();
    faults.dedup();
    Ok(faults)
}

/// Returns the answer, and each statement's plan.
async fn execute(
    ctx: &SessionContext,
    statements: &[String],
) -> Result<(Vec<RecordBatch>, Vec<Arc<dyn ExecutionPlan>>)> {
    let mut batches = Vec::new();
    let mut plans = Vec::new();
    for statement in statements {
        let frame = ctx.sql(statement).await?;
        let task = frame.task_ctx().into();
        let plan = frame.create_physical_plan().await?;
        batches.extend(collect(plan.clone(), task).await?);
        plans.push(plan);
    }
    Ok((batches, plans))
}

/// Reads every column of lineitem, a task for each partition, and returns the number of rows.
async fn scan(ctx: &SessionContext) -> Result<usize> {
    let partitions = ctx.table("lineitem").await?.execute_stream_partitioned().await?;
    let tasks = partitions.into_iter().map(|batches| {
        tokio::spawn(
            batches
                .try_fold(0, |rows, batch| async move { Ok(rows + black_box(batch).num_rows()) }),
        )
    });
    Ok(try_join_all(tasks).await?.into_iter().sum::<Result<usize, _>>()?)
}

/// A bar on a terminal, and a line for each step in a log.
struct Progress(indicatif::ProgressBar);

impl Progress {
    fn new(steps: usize) -> Self {
        let style = indicatif::ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}");
        let bar = indicatif::ProgressBar::new(steps as u64);
        Self(bar.with_style(style.expect("the template is valid")))
    }

    fn step(&self, message: String) {
        if !std::io::stderr().is_terminal() {
            eprintln!("{message}");
        }
        self.0.set_message(message);
        self.0.inc(1);
    }

    /// Logs figures as they come, so that a run that is cut short still tells something.
    fn figures<'a>(
        &self,
        unit: &str,
        contenders: impl Iterator<Item = &'a Contender>,
        figure: impl Fn(&Figures) -> f64,
    ) {
        if !std::io::stderr().is_terminal() {
            let each = contenders.map(|c| format!("{} {:.3}", c.name(), figure(&c.figures)));
            eprintln!("  {unit}: {}", Vec::from_iter(each).join(", "));
        }
    }
}
