//! Scratch files, timing and tables of results.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use comfy_table::{CellAlignment, presets};
use fletch_bench::{TPCH_TABLES, Table};
use fletch_codec::Profile;
use tempfile::TempDir;

/// One side of a comparison: its name, and one run of it.
pub(crate) type Contender<'a> = (&'a str, Box<dyn FnMut() -> Result<()> + 'a>);

pub(crate) struct Harness {
    pub(crate) scale: f64,
    pub(crate) runs: u32,
    /// Whether to show a line for each column.
    pub(crate) columns: bool,
    pub(crate) profile: Profile,
    dir: TempDir,
    tpch: OnceCell<Vec<Table>>,
}

impl Harness {
    pub(crate) fn new(scale: f64, runs: u32, columns: bool, profile: Profile) -> Result<Self> {
        Ok(Self { scale, runs, columns, profile, dir: tempfile::tempdir()?, tpch: OnceCell::new() })
    }

    /// The place for a scratch file.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// The TPC-H tables, generated on first use.
    pub(crate) fn tpch(&self) -> Result<&[Table]> {
        if let Some(tables) = self.tpch.get() {
            return Ok(tables);
        }
        let tables = TPCH_TABLES.iter().map(|name| Table::tpch(name, self.scale));
        let tables = tables.collect::<Result<_>>()?;
        Ok(self.tpch.get_or_init(|| tables))
    }

    pub(crate) fn lineitem(&self) -> Result<&Table> {
        let lineitem = self.tpch()?.iter().find(|table| table.name == "lineitem");
        Ok(lineitem.expect("TPC-H has lineitem"))
    }

    /// The best time of each contender in seconds. They take turns, so that noise hits them alike.
    pub(crate) fn time(&self, contenders: &mut [Contender]) -> Result<Vec<f64>> {
        let mut best = vec![f64::INFINITY; contenders.len()];
        for _ in 0..self.runs {
            for ((_, run), best) in contenders.iter_mut().zip(&mut best) {
                let start = Instant::now();
                run()?;
                *best = best.min(start.elapsed().as_secs_f64());
            }
        }
        Ok(best)
    }

    /// Times the contenders and prints each against the first. One run does its job `jobs` times.
    pub(crate) fn race(&self, title: &str, jobs: usize, mut all: Vec<Contender>) -> Result<()> {
        let seconds = self.time(&mut all)?;
        let rows = all.iter().zip(&seconds).map(|((name, _), time)| {
            vec![
                name.to_string(),
                format!("{:.3}", time * 1e3 / jobs as f64),
                format!("{:.2}", time / seconds[0]),
            ]
        });
        print_table(title, &["format", "ms", "over Fletch"], rows);
        Ok(())
    }
}

pub(crate) fn print_table(
    title: &str,
    header: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
) {
    let mut table = comfy_table::Table::new();
    table.load_preset(presets::ASCII_MARKDOWN).set_header(header).add_rows(rows);
    for (column, name) in table.column_iter_mut().zip(header).skip(1) {
        if !matches!(*name, "type" | "encodings") {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    println!("{title}\n\n{table}\n");
}
