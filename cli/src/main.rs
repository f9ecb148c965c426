//! The `fletch` program.

mod convert;
mod dictionaries;
mod format;
mod input;
mod inspect;
mod output;
mod parquet_input;
mod parquet_output;
mod parquet_types;
mod take;
mod verify;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  fletch convert trips.parquet trips.fletch
  fletch inspect trips.fletch
  fletch take trips.fletch --rows 3,17,900
  fletch verify trips.fletch";

/// Writes, reads and checks Fletch files: compressed Arrow columns with direct access to any row.
#[derive(Parser)]
#[command(name = "fletch", version, after_help = EXAMPLES)]
struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Convert(convert::Convert),
    Inspect(inspect::Inspect),
    Take(take::Take),
    Verify(verify::Verify),
}

fn main() -> ExitCode {
    format::hide_caught_panics();
    let out = &mut io::stdout().lock();
    let result = match Args::parse().command {
        Command::Convert(command) => command.run(),
        Command::Inspect(command) => command.run(out),
        Command::Take(command) => command.run(out),
        Command::Verify(command) => command.run(out),
    };
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        usage.exit();
    }
    // A reader such as `head` has all that it wanted.
    if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "error: {}", describe(&error));
    ExitCode::FAILURE
}

/// Joins the chain of causes. Many errors already quote their source, so repeats are left out.
fn describe(error: &anyhow::Error) -> String {
    let mut text = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
