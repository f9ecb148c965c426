//! A temporary folder, and the program run inside it.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::compute::concat_batches;
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_ipc::writer::StreamWriter;
use serde_json::Value;
use tempfile::TempDir;
use walkdir::WalkDir;

pub(crate) struct Folder {
    root: TempDir,
    /// Added to the environment of each run.
    pub(crate) environment: Vec<(&'static str, String)>,
}

impl Folder {
    pub(crate) fn new() -> Self {
        Self { root: TempDir::new().unwrap(), environment: Vec::new() }
    }

    /// A folder that holds `batches` as `in.arrows`.
    pub(crate) fn with(batches: &[RecordBatch]) -> Self {
        let folder = Self::new();
        folder.write_table("in.arrows", batches);
        folder
    }

    /// A folder that holds `text` as `in.csv`.
    pub(crate) fn with_csv(text: impl AsRef<[u8]>) -> Self {
        let folder = Self::new();
        folder.write("in.csv", text);
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub(crate) fn write_table(&self, name: &str, batches: &[RecordBatch]) {
        let mut writer = StreamWriter::try_new(Vec::new(), &batches[0].schema()).unwrap();
        batches.iter().for_each(|batch| writer.write(batch).unwrap());
        self.write(name, writer.into_inner().unwrap());
    }

    pub(crate) fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn read(&self, name: &str) -> RecordBatch {
        let file = File::open(self.path(name)).unwrap();
        let reader: Box<dyn RecordBatchReader> = match name.ends_with(".arrow") {
            true => Box::new(FileReader::try_new(file, None).unwrap()),
            false => Box::new(StreamReader::try_new(file, None).unwrap()),
        };
        let schema = reader.schema();
        concat_batches(&schema, &reader.map(Result::unwrap).collect::<Vec<_>>()).unwrap()
    }

    /// The table in a file of any format.
    #[track_caller]
    pub(crate) fn table(&self, name_and_flags: &str) -> RecordBatch {
        self.ok(&format!("convert {name_and_flags} table.arrows --force"));
        self.read("table.arrows")
    }

    /// The files in or below a folder, in order.
    pub(crate) fn files(&self, name: &str) -> Vec<String> {
        let root = self.path(name);
        let entries = WalkDir::new(&root).sort_by_file_name().into_iter().map(Result::unwrap);
        let files = entries.filter(|entry| entry.file_type().is_file());
        files.map(|file| file.path().strip_prefix(&root).unwrap().display().to_string()).collect()
    }

    /// Words are split at spaces, except between backticks.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fletch"));
        for (index, part) in line.split('`').enumerate() {
            match index % 2 {
                0 => command.args(part.split_whitespace()),
                _ => command.arg(part),
            };
        }
        // No proxy, and no account of whoever runs the tests.
        command.env_clear().envs(std::env::vars_os().filter(|(key, _)| {
            let key = key.to_string_lossy().to_uppercase();
            !key.starts_with("AWS_") && !key.ends_with("_PROXY") && key != "FLETCH_TOKEN"
        }));
        command.envs(self.environment.clone()).current_dir(self.root.path());
        command
    }

    /// The standard output and error of a run that must exit with `code`.
    #[track_caller]
    pub(crate) fn run(&self, line: &str, code: i32) -> (String, String) {
        let output = self.command(line).output().unwrap();
        let [out, message] = [output.stdout, output.stderr].map(|o| String::from_utf8(o).unwrap());
        assert_eq!(output.status.code(), Some(code), "{line}: {message}");
        assert!(!message.contains("panicked"), "{line}: {message}");
        (out, message)
    }

    /// The output of a run that succeeds without a warning.
    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> String {
        let (out, message) = self.run(line, 0);
        assert_eq!(message, "", "{line}");
        out
    }

    #[track_caller]
    pub(crate) fn warns(&self, line: &str, mentions: &[&str]) -> String {
        let (out, message) = self.run(line, 0);
        assert_mentions(&message, &[&["warning: "], mentions].concat());
        out
    }

    #[track_caller]
    pub(crate) fn fails(&self, line: &str, code: i32, mentions: &[&str]) {
        let before = self.files("");
        let (out, message) = self.run(line, code);
        assert_eq!(out, "", "{line}");
        assert_mentions(&message, mentions);
        assert_eq!(self.files(""), before, "{line} left a file");
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    /// The rows of the last statement as lines of CSV, with no header.
    #[track_caller]
    pub(crate) fn sql(&self, query: &str, flags: &str) -> Vec<String> {
        let (out, _) = self.run(&format!("sql `{query}` {flags} -o - --no-output-header"), 0);
        out.lines().map(String::from).collect()
    }
}

#[track_caller]
pub(crate) fn assert_mentions(text: &str, mentions: &[&str]) {
    for mention in mentions {
        assert!(text.contains(mention), "no {mention:?} in: {text}");
    }
}
