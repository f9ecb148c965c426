//! Measures the GPU back end beside a device-to-device copy and, where it is installed, nvCOMP.
//! Every result is verified.

mod cases;
mod column;
mod data;
mod features;
mod field;
mod measure;
mod nvcomp;
mod query;
mod report;
mod sources;
mod whole;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use fletch_kernels::Gpu;

use crate::cases::{Bench, Suite};

#[derive(Debug, Parser)]
#[command(version, about = "Measures Fletch's GPU back end")]
struct Options {
    /// Print one JSON document, and the table to standard error.
    #[arg(long)]
    json: bool,
    /// The size of a column, uncompressed.
    #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u32).range(1..=2000))]
    mib: u32,
    /// Timed calls for each case, of which the median counts.
    #[arg(long, default_value_t = 11, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// What to measure. The default is everything.
    #[arg(long, value_delimiter = ',')]
    suites: Vec<Suite>,
    /// nvCOMP 6's library.
    #[arg(long, default_value = "libnvcomp.so.6")]
    nvcomp: PathBuf,
    /// A folder that `kernels/build.sh` has filled, for `compilers` and `families`. May be repeated.
    #[arg(long, value_name = "FOLDER")]
    kernels: Vec<PathBuf>,
    /// Only write the source of every kernel to a folder. Needs no GPU.
    #[arg(long, value_name = "FOLDER")]
    write_sources: Option<PathBuf>,
    /// Only compile every kernel with NVRTC, for example for sm_90. Needs no GPU.
    #[arg(long, value_name = "ARCHITECTURE")]
    compile: Option<String>,
    /// Only print the milliseconds of this process's first call.
    #[arg(long, hide = true)]
    first_call: bool,
}

fn run(options: Options) -> Result<()> {
    if let Some(folder) = &options.write_sources {
        return sources::write(folder);
    }
    if let Some(architecture) = &options.compile {
        return sources::compile(architecture);
    }
    if options.first_call {
        println!("{}", whole::first_call()?);
        return Ok(());
    }
    let report = Bench::new(Gpu::new(0)?, &options)?.run()?;
    if options.json {
        println!("{}", serde_json::to_string_pretty(&report)?);
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
