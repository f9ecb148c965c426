//! Exit codes, help, completions and pipes.

use std::process::Stdio;

use crate::folder::{Folder, assert_mentions};
use crate::tables::trips;

const COMMANDS: [&str; 8] =
    ["convert", "inspect", "compare", "verify", "take", "sql", "lc-search", "completions"];

#[test]
fn wrong_usage_exits_2_and_failure_exits_1() {
    let folder = Folder::with(&[trips()]);
    folder.fails("convert in.arrows", 2, &["OUT"]);
    folder.fails("convert in.arrows t.txt", 2, &[".fletch"]);
    folder.fails("convert in.arrows t.fletch --encoding id", 2, &["COL=SPEC"]);
    folder.fails("convert in.arrows t.fletch --encoding id=best", 2, &["delta-aafl"]);
    folder.fails("convert in.arrows t.parquet --encoding id=afl", 2, &["--encoding"]);
    folder.fails("convert in.arrows t.fletch --parquet dual", 2, &["--parquet"]);
    folder.fails("convert in.arrows t.fletch --spreadsheet-safe", 2, &["--spreadsheet-safe"]);
    folder.fails("convert in.arrows t.csv --separator ;", 2, &["--output-separator"]);
    folder.fails("convert in.csv t.fletch --type x=list", 2, &["decimal(P,S)"]);
    folder.fails("take t.fletch --rows 1,x", 2, &["--rows"]);
    folder.fails("sql --bogus", 2, &["--bogus"]);
    folder.fails("sql `SELECT 1` --table t.fletch", 2, &["NAME=PATH"]);
    folder.fails("sql `SELECT 1` --table t=a.csv --table t=b.csv", 2, &["twice"]);

    folder.fails("convert in.arrows t.fletch --encoding city=afl", 1, &["city", "afl"]);
    folder.fails("convert in.arrows t.fletch --encoding town=afl", 1, &["town", "city"]);
    folder.fails("inspect in.arrows", 1, &["in.arrows"]);
    for format in ["fletch", "parquet", "csv", "arrow", "arrows"] {
        folder.fails(&format!("convert absent.{format} t.fletch"), 1, &["absent."]);
        folder.fails(&format!("convert in.arrows absent/t.{format}"), 1, &["absent/t."]);
    }
}

#[test]
fn every_command_has_examples_and_completes() {
    let folder = Folder::new();
    assert_mentions(&folder.ok("--help"), &COMMANDS);
    assert_mentions(&folder.ok("completions bash"), &["lc-search", "--error-bound"]);
    for command in COMMANDS {
        let help = folder.ok(&format!("{command} --help"));
        assert_mentions(help.split_once("Examples:").unwrap().1, &[&format!("fletch {command} ")]);
    }
}

#[test]
fn a_closed_pipe_is_quiet() {
    let folder = Folder::with(&[trips()]);
    folder.ok("convert in.arrows t.fletch");
    for line in [
        "take t.fletch --rows 1",
        "inspect t.fletch",
        "completions zsh",
        "--help",
        "sql `SELECT * FROM 't.fletch'` -o -",
        "sql `SELECT 1; COPY 't.fletch' TO 'after.csv'`",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = folder.command(line).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()), "{line}");
    }
    assert!(folder.path("after.csv").exists());
}
