//! Loads the tables, then times the scan and the queries.

use std::hint::black_box;
use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use datafusion::arrow::array::RecordBatch;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::prelude::SessionContext;
use fletch_bench::{TPCH_TABLES, Table};
use futures::TryStreamExt;
use futures::future::try_join_all;

use crate::answers::Answer;
use crate::distant::{self, Distant};
use crate::format::{Format, LOCAL};
use crate::report::{Figures, Report};
use crate::{Args, queries};

/// One format's tables, and what has been measured on them.
struct Contender {
    format: Format,
    sessions: Vec<SessionContext>,
    figures: Figures,
}

pub(crate) async fn run(args: &Args, dir: &Path) -> Result<Report> {
    // The last format is the reference. Where Fletch would be its own judge, memory joins in.
    let mut formats = args.formats.clone();
    if formats == [Format::Fletch] && args.scale != 1.0 {
        formats.push(Format::Memory);
    }
    let contender = |format: Format| {
        Ok(Contender { format, sessions: format.sessions()?, figures: Figures::default() })
    };
    let mut contenders: Vec<_> = formats.into_iter().map(contender).collect::<Result<_>>()?;
    let distant = args.latency_ms.map(|ms| Arc::new(Distant::new(Duration::from_millis(ms))));
    let mut store = LOCAL;
    if let Some(distant) = &distant {
        store = distant::URL;
        for ctx in contenders.iter().flat_map(|contender| &contender.sessions) {
            ctx.register_object_store(ObjectStoreUrl::parse(store)?.as_ref(), distant.clone());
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
            figures.bytes += format.write(&table, dir)?;
            figures.write_s += start.elapsed().as_secs_f64();
            for ctx in sessions {
                format.register(ctx, &table, store, dir).await?;
            }
        }
    }

    progress.step("scanning lineitem".to_owned());
    for _ in 0..args.runs {
        for Contender { format, sessions, figures } in &mut contenders {
            let start = Instant::now();
            let rows = scan(&sessions[0]).await.with_context(|| format!("scanning {format}"))?;
            figures.record_scan(start.elapsed());
            ensure!(rows == lineitem_rows, "{format} gave {rows} of {lineitem_rows} line items");
        }
    }

    let mut answers_correct = 0;
    for &query in &args.queries {
        progress.step(format!("query {query}"));
        let faults = measure(query, args, distant.as_deref(), &mut contenders).await?;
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
    contenders: &mut [Contender],
) -> Result<Vec<String>> {
    let statements = queries::statements(query, args.scale);
    let mut faults = Vec::new();
    for _ in 0..args.runs {
        let mut answers = Vec::new();
        for Contender { format, sessions, figures } in contenders.iter_mut() {
            for ctx in sessions {
                let requests = || distant.map(Distant::take_requests);
                requests();
                let start = Instant::now();
                let batches = execute(ctx, &statements).await;
                figures.record_query(query, start.elapsed(), requests());
                let batches = batches.with_context(|| format!("query {query} on {format}"))?;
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

async fn execute(ctx: &SessionContext, statements: &[String]) -> Result<Vec<RecordBatch>> {
    let mut batches = Vec::new();
    for statement in statements {
        batches.extend(ctx.sql(statement).await?.collect().await?);
    }
    Ok(batches)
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
}
