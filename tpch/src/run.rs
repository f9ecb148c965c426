//! Loads the tables, then times the scan and the queries.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use datafusion::arrow::array::RecordBatch;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::SessionContext;
use fletch_bench::{TPCH_TABLES, Table};
use fletch_datafusion::gpu::load_table;
use fletch_kernels::Gpu;
use futures::TryStreamExt;
use futures::future::try_join_all;

use crate::answers::Answer;
use crate::distant::{self, Distant};
use crate::format::{Format, LOCAL, Pushdown, session};
use crate::report::{Figures, Report};
use crate::{Args, gpu_sql, queries};

/// A setting that takes this many times the format's best is not tried again on that query.
const HOPELESS: f64 = 1.5;

/// One format's tables, and what has been measured on them.
struct Contender {
    format: Format,
    sessions: Vec<(Pushdown, SessionContext)>,
    figures: Figures,
}

pub(crate) async fn run(args: &Args, dir: &Path, gpu: Option<&Gpu>) -> Result<Report> {
    // The last format is the reference. Where Fletch would be its own judge, memory joins in.
    let mut formats = args.formats.clone();
    if formats.last() < Some(&Format::ParquetZstd) && args.scale != 1.0 {
        formats.push(Format::Memory);
    }
    let contender = |format: Format| {
        let sessions = format.settings().iter().map(|&pushdown| Ok((pushdown, session()?)));
        let sessions: Vec<_> = sessions.collect::<Result<_>>()?;
        if let Some(gpu) = gpu.filter(|_| format.uses_gpu()) {
            gpu_sql::enable(&sessions[0].1, format, gpu, args.scale)?;
        }
        Ok(Contender { format, sessions, figures: Figures::default() })
    };
    let mut contenders: Vec<_> = formats.into_iter().map(contender).collect::<Result<_>>()?;
    let distant = args.latency_ms.map(|ms| Distant::new(Duration::from_millis(ms)));
    let mut store = LOCAL;
    if let Some(distant) = &distant {
        store = distant::URL;
        for (_, ctx) in contenders.iter().flat_map(|contender| &contender.sessions) {
            ctx.register_object_store(
                ObjectStoreUrl::parse(store)?.as_ref(),
                distant.store.clone(),
            );
        }
    }
    let progress = Progress::new(TPCH_TABLES.len() + 1 + args.queries.len());

    let mut lineitem_rows = 0;
    for name in TPCH_TABLES {
        progress.step(format!("generating and writing {name}"));
        let table = Table::tpch(name, args.scale)?;
        if name == "lineitem" {
            lineitem_rows = table.num_rows();
        }
        for Contender { format, sessions, figures } in &mut contenders {
            let start = Instant::now();
            figures.bytes += format.write(&table, dir, args.profile).await?;
            figures.write_s += start.elapsed().as_secs_f64();
            for (pushdown, ctx) in sessions {
                format.register(ctx, *pushdown, &table, store, dir).await?;
                if *format == Format::FletchGpu {
                    load_table(ctx, name).await?;
                }
            }
        }
    }
    progress.figures("write, s", &contenders, |figures| figures.write_s);
    progress.figures("size, MB", &contenders, |figures| figures.bytes as f64 / 1e6);

    progress.step("scanning lineitem".to_owned());
    for _ in 0..args.runs {
        for Contender { format, sessions, figures } in &mut contenders {
            for (_, ctx) in sessions {
                let start = Instant::now();
                let rows = scan(ctx).await.with_context(|| format!("scanning {format}"))?;
                figures.record_scan(start.elapsed());
                ensure!(rows == lineitem_rows, "{format} gave {rows} of {lineitem_rows} rows");
            }
        }
    }
    progress.figures("s", &contenders, |figures| figures.scan_s.unwrap_or(f64::NAN));

    let mut answers_correct = 0;
    for &query in &args.queries {
        progress.step(format!("query {query}"));
        let faults = measure(query, args, distant.as_ref(), gpu, &mut contenders).await?;
        progress.figures("ms", &contenders, |figures| figures.query_ms[&query]);
        answers_correct += usize::from(faults.is_empty());
        for fault in faults {
            progress.0.suspend(|| eprintln!("{fault}"));
        }
    }
    progress.0.finish_and_clear();

    contenders.retain(|contender| args.formats.contains(&contender.format));
    Ok(Report {
        scale: args.scale,
        threads: rayon::current_num_threads(),
        queries: args.queries.clone(),
        answers_correct,
        formats: contenders.into_iter().map(|c| (c.format, c.figures)).collect(),
        gpu: None,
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
    let (mut faults, mut best_ms) = (Vec::new(), BTreeMap::new());
    for run in 1..=args.runs {
        let mut answers = Vec::new();
        for Contender { format, sessions, figures } in contenders.iter_mut() {
            for (setting, (pushdown, ctx)) in sessions.iter().enumerate() {
                let ms = best_ms.entry((*format, setting)).or_insert(f64::INFINITY);
                if run > 1 && *ms > HOPELESS * figures.query_ms[&query] {
                    continue;
                }
                let traffic = || distant.map(Distant::take_traffic);
                traffic();
                let compiled = || gpu.map(Gpu::compile_time).unwrap_or_default();
                let (before, start) = (compiled(), Instant::now());
                let outcome = execute(ctx, &statements).await;
                let time = start.elapsed();
                *ms = ms.min(time.as_secs_f64() * 1e3);
                figures.record_query(query, time, traffic());
                let (batches, plans) =
                    outcome.with_context(|| format!("query {query} on {format}"))?;
                if plans.iter().any(gpu_sql::was_used) {
                    figures.first_runs.record(query, time, compiled() - before);
                }
                for plan in plans.iter().filter(|_| args.explain && run == args.runs) {
                    let plan = DisplayableExecutionPlan::with_metrics(plan.as_ref()).indent(false);
                    eprintln!("query {query} on {format}, pushing down {pushdown:?}:\n{plan}");
                }
                answers.push((*format, Answer::new(&batches)?));
            }
        }
        let (judge, reference) = answers.last().expect("there is a format");
        for (format, answer) in &answers {
            let mut check =
                answer.check_against(reference).context(format!("differs from {judge}"));
            if args.scale == 1.0 {
                check = answer
                    .check_published(query)
                    .context("differs from the specification")
                    .and(check);
            }
            faults.extend(check.err().map(|e| format!("query {query} on {format} {e:#}")));
        }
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
    let (mut batches, mut plans) = (Vec::new(), Vec::new());
    for statement in statements {
        let frame = ctx.sql(statement).await?;
        let (task, plan) = (frame.task_ctx().into(), frame.create_physical_plan().await?);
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
    fn figures(&self, unit: &str, contenders: &[Contender], figure: impl Fn(&Figures) -> f64) {
        if !std::io::stderr().is_terminal() {
            let each = contenders.iter().map(|c| format!("{} {:.3}", c.format, figure(&c.figures)));
            eprintln!("  {unit}: {}", Vec::from_iter(each).join(", "));
        }
    }
}
