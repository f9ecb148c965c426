//! Measures Fletch files beside Parquet files of the same rows.

mod access;
mod convert;
mod datasets;
mod floats;
mod harness;
mod lc;
mod signals;
mod size;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use fletch_codec::Profile;

use harness::Harness;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Smaller tables of vega-datasets mostly measure footers.
const VEGA_MIN_ROWS: usize = 10_000;

/// Measures Fletch files beside Parquet files of the same rows.
#[derive(Parser)]
#[command(version)]
struct Args {
    /// The benchmarks to run [default: all]
    benchmarks: Vec<Benchmark>,
    /// The `data` folder of npm's vega-datasets
    #[arg(long, value_name = "DIR", required_if_eq("benchmarks", "vega"))]
    vega: Option<PathBuf>,
    /// A folder of tables, as Parquet, Arrow, CSV or JSON files
    #[arg(long, value_name = "DIR", required_if_eq("benchmarks", "corpus"))]
    corpus: Option<PathBuf>,
    /// A table of the sizes that LC gives, beside its samples
    #[arg(long, value_name = "CSV", required_if_eq("benchmarks", "lc-sizes"))]
    lc: Option<PathBuf>,
    /// A folder in which `floats` saves its signals
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// The profile in which Fletch writes tables
    #[arg(long, default_value_t)]
    profile: Profile,
    /// The TPC-H scale factor
    #[arg(long, default_value = "1", value_parser = fletch_bench::parse_scale)]
    scale: f64,
    /// Report the best of this many runs
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Also show each column's size, encodings and decoding time
    #[arg(long)]
    columns: bool,
    /// Be the process whose memory `convert` measures
    #[arg(long, hide = true, num_args = 2)]
    child: Option<Vec<PathBuf>>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// Size of TPC-H
    Tpch,
    /// Size of the large tables in vega-datasets; needs --vega
    Vega,
    /// Size of each table in a folder; needs --corpus
    Corpus,
    /// Size of columns that are mostly null
    Nulls,
    /// Time to write TPC-H
    Write,
    /// Time to decode lineitem on one thread
    Decode,
    /// Time to read 100 random rows of lineitem
    Take,
    /// Time to read 3 of 20,000 columns
    Wide,
    /// Time to read one row of 1,536-float vectors
    Vectors,
    /// Time and memory to convert lineitem, and a tenth of it (Linux)
    Convert,
    /// Size and speed on measured floats, without loss and within error bounds
    Floats,
    /// Size of LC pipelines beside LC's own; needs --lc
    LcSizes,
    /// Time to try every pipeline of three stages
    LcSearch,
}

fn main() -> Result<()> {
    let args = Args::parse();
    if let Some(paths) = &args.child {
        return convert::child(&paths[0], &paths[1]);
    }
    let harness = Harness::new(args.scale, args.runs, args.columns, args.profile)?;
    let benchmarks = match args.benchmarks.as_slice() {
        [] => Benchmark::value_variants(),
        chosen => chosen,
    };
    for benchmark in benchmarks {
        match benchmark {
            Benchmark::Tpch => size::compare(&harness, "TPC-H", harness.tpch()?)?,
            Benchmark::Vega => match &args.vega {
                Some(dir) => size::compare(
                    &harness,
                    "vega-datasets",
                    &datasets::folder(dir, VEGA_MIN_ROWS)?,
                )?,
                None => eprintln!("Skipping vega-datasets: pass its data folder with --vega.\n"),
            },
            Benchmark::Corpus => match &args.corpus {
                Some(dir) => size::compare(&harness, "Corpus", &datasets::folder(dir, 1)?)?,
                None => eprintln!("Skipping the corpus: pass its folder with --corpus.\n"),
            },
            Benchmark::Nulls => size::compare(&harness, "Mostly null", &datasets::mostly_null()?)?,
            Benchmark::Write => size::write(&harness)?,
            Benchmark::Decode => access::decode(&harness)?,
            Benchmark::Take => access::take(&harness)?,
            Benchmark::Wide => access::wide(&harness)?,
            Benchmark::Vectors => access::vectors(&harness)?,
            Benchmark::Convert => convert::scaling(&harness)?,
            Benchmark::Floats => floats::run(&harness, args.save.as_deref())?,
            Benchmark::LcSizes => match &args.lc {
                Some(table) => lc::sizes(table)?,
                None => eprintln!("Skipping LC's sizes: pass their table with --lc.\n"),
            },
            Benchmark::LcSearch => lc::search(&harness)?,
        }
    }
    Ok(())
}
