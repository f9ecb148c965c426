//! Runs the whole benchmark at a tiny scale.

use std::process::Command;

use serde_json::Value;

fn tpch(line: &str) -> std::process::Output {
    Command::new(env!("CARGO_BIN_EXE_fletch-tpch")).args(line.split(' ')).output().unwrap()
}

#[test]
fn every_format_gives_the_same_22_answers() {
    let output = tpch("--scale 0.01 --runs 1 --latency-ms 0 --small-files 5 --json");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(report["answers_correct"], 22);
    for format in ["fletch", "parquet-zstd", "parquet-snappy", "memory"] {
        let figures = &report["formats"][format];
        assert!(figures["bytes"].as_u64().unwrap() > 1_000_000, "{format}");
        assert!(figures["write_s"].is_f64() && figures["scan_s"].is_f64(), "{format}");
        assert!((1..=22).all(|query| figures["query_ms"][query.to_string()].is_f64()), "{format}");
    }
    let fletch = &report["formats"]["fletch"];
    assert!(fletch["requests"]["1"].as_u64() > Some(0) && fletch["small_files_s"].is_f64());
    let bytes = |format: &str| report["formats"][format]["bytes"].as_u64();
    assert!(bytes("fletch") < bytes("parquet-zstd"));
}

#[test]
fn parquet_with_chunks_inside_is_checked_against_memory() {
    let formats = "--formats parquet-dual,parquet-compact --profile small";
    let output = tpch(&format!("--scale 0.002 --runs 1 --queries 3 --explain --json {formats}"));
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && log.contains("query 3 on memory"), "{log}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let bytes = |format: &str| report["formats"][format]["bytes"].as_u64().unwrap();
    assert!(bytes("parquet-compact") < bytes("parquet-dual"));
}

#[test]
fn the_report_charts_the_figures_of_the_run() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("report.html");
    let line = "--scale 0.01 --runs 1 --queries 1,6 --formats fletch,parquet-zstd --json --report";
    let output = tpch(&format!("{line} {}", path.display()));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let page = std::fs::read_to_string(&path).unwrap();
    assert_eq!(page.matches("<svg").count(), 3 + 2);
    for format in ["fletch", "parquet-zstd"] {
        let megabytes = report["formats"][format]["bytes"].as_f64().unwrap() / 1e6;
        assert!(page.contains(&format!(">{megabytes:.2}</text>")), "{format}: {page}");
    }
    assert!(!page.contains("src=") && !page.contains("href="));

    let output = tpch(&format!("{line} {}", path.join("nowhere.html").display()));
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && log.contains("nowhere.html"), "{log}");
    assert!(!log.contains("generating"), "{log}");
}

#[test]
fn wrong_usage_exits_2() {
    for line in ["--queries 23", "--scale 0", "--scale NaN", "--runs 0", "--formats csv"] {
        assert_eq!(tpch(line).status.code(), Some(2), "{line}");
    }
}
