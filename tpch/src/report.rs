//! The results, as tables or as JSON.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use comfy_table::{CellAlignment, Table, presets};
use serde::Serialize;

use crate::cluster::Scaling;
use crate::distant::Traffic;
use crate::format::Format;
use crate::gpu::GpuFigures;
use crate::gpu_sql::FirstRuns;

#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) scale: f64,
    pub(crate) threads: usize,
    /// 0 if the queries ran in this process.
    pub(crate) workers: usize,
    pub(crate) queries: Vec<u8>,
    /// The number of queries that were right on every format, in every run.
    pub(crate) answers_correct: usize,
    pub(crate) formats: BTreeMap<Format, Figures>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) gpu: Option<GpuFigures>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) scaling: Option<Scaling>,
}

/// One format's size, and its best times.
#[derive(Default, Serialize)]
pub(crate) struct Figures {
    pub(crate) bytes: u64,
    pub(crate) write_s: f64,
    pub(crate) scan_s: Option<f64>,
    pub(crate) query_ms: BTreeMap<u8, f64>,
    /// The requests that each query made in its best run, with `--latency-ms`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    requests: BTreeMap<u8, u64>,
    /// The bytes that those asked for.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    fetched_bytes: BTreeMap<u8, u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) small_files_s: Option<f64>,
    #[serde(flatten)]
    pub(crate) first_runs: FirstRuns,
}

impl Figures {
    pub(crate) fn record_scan(&mut self, time: Duration) {
        let best = self.scan_s.get_or_insert(f64::INFINITY);
        *best = best.min(time.as_secs_f64());
    }

    pub(crate) fn record_query(&mut self, query: u8, time: Duration, traffic: Option<Traffic>) {
        let ms = time.as_secs_f64() * 1e3;
        if self.query_ms.get(&query).is_none_or(|&best| ms < best) {
            self.query_ms.insert(query, ms);
            self.requests.extend(traffic.map(|traffic| (query, traffic.requests)));
            self.fetched_bytes.extend(traffic.map(|traffic| (query, traffic.bytes)));
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Derived from TPC-H, scale factor {}, ", self.scale)?;
        match self.workers {
            0 => writeln!(out, "{} threads\n", self.threads)?,
            workers => writeln!(out, "files queried on {workers} workers\n")?,
        }
        writeln!(out, "{}\n", self.table())?;
        if let Some(scaling) = &self.scaling {
            writeln!(out, "{scaling}\n")?;
        }
        for (format, figures) in self.formats.iter().filter(|(format, _)| format.uses_gpu()) {
            let FirstRuns { gpu_queries, first_run_ms, compile_ms } = &figures.first_runs;
            writeln!(out, "{format} used the GPU for {} queries", gpu_queries.len())?;
            for query in gpu_queries {
                write!(out, "  query {query}: first run {:.0} ms", first_run_ms[query])?;
                match compile_ms.get(query) {
                    Some(compiling) => writeln!(out, ", compiling {compiling:.0} ms")?,
                    None => writeln!(out)?,
                }
            }
            writeln!(out)?;
        }
        if let Some(gpu) = &self.gpu {
            writeln!(out, "{gpu}\n")?;
        }
        writeln!(out, "{} of {} answers correct", self.answers_correct, self.queries.len())
    }
}

impl Report {
    pub(crate) fn print(&self, json: bool) -> Result<()> {
        let mut out = io::stdout().lock();
        match json {
            true => writeln!(out, "{}", serde_json::to_string_pretty(self)?)?,
            false => write!(out, "{self}")?,
        }
        Ok(())
    }

    fn table(&self) -> Table {
        let mut table = Table::new();
        let names = self.formats.keys().map(Format::to_string);
        table.load_preset(presets::ASCII_MARKDOWN);
        table.set_header([String::new()].into_iter().chain(names));
        let mut row = |label: &str, places: usize, figure: &dyn Fn(&Figures) -> f64| {
            let cells = self.formats.values().map(|f| format!("{:.places$}", figure(f)));
            table.add_row([label.to_owned()].into_iter().chain(cells));
        };
        for query in &self.queries {
            row(&format!("query {query}, ms"), 0, &|f| f.query_ms[query]);
        }
        row("all queries, s", 2, &|f| f.query_ms.values().sum::<f64>() / 1e3);
        row("scan lineitem, s", 3, &|f| f.scan_s.unwrap_or(f64::NAN));
        if self.formats.values().any(|f| !f.requests.is_empty()) {
            row("requests", 0, &|f| f.requests.values().sum::<u64>() as f64);
            row("fetched, MB", 0, &|f| f.fetched_bytes.values().sum::<u64>() as f64 / 1e6);
        }
        if self.formats.values().any(|f| f.small_files_s.is_some()) {
            row("small files, s", 2, &|f| f.small_files_s.unwrap_or(0.0));
        }
        row("write, s", 2, &|f| f.write_s);
        row("size, MB", 1, &|f| f.bytes as f64 / 1e6);
        for column in table.column_iter_mut().skip(1) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        table
    }
}
