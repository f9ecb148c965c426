//! Runs the `fletch` program as a user would.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::{DataType, Field, Int8Type, Int32Type, Schema};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_ipc::writer::StreamWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, add_encoded_arrow_schema_to_metadata};
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};
use tempfile::TempDir;

struct Folder(TempDir);

impl Folder {
    /// A folder that holds `batches` as `in.arrows`.
    fn with(batches: &[RecordBatch]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        let file = File::create(folder.path("in.arrows")).unwrap();
        let mut writer = StreamWriter::try_new(file, &batches[0].schema()).unwrap();
        batches.iter().for_each(|batch| writer.write(batch).unwrap());
        writer.finish().unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fletch"));
        command.args(line.split(' ')).current_dir(self.0.path());
        command
    }

    #[track_caller]
    fn ok(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn fails(&self, line: &str, code: i32, mentions: &[&str]) {
        let before = self.names();
        let output = self.command(line).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(code), "{line}: {message}");
        assert!(output.stdout.is_empty() && !message.contains("panicked"), "{line}: {message}");
        for mention in mentions {
            assert!(message.contains(mention), "{line}: no {mention:?} in {message}");
        }
        assert_eq!(self.names(), before, "{line} left a file");
    }

    fn read(&self, name: &str) -> RecordBatch {
        let file = File::open(self.path(name)).unwrap();
        let reader: Box<dyn RecordBatchReader> = match name.ends_with(".arrow") {
            true => Box::new(FileReader::try_new(file, None).unwrap()),
            false => Box::new(StreamReader::try_new(file, None).unwrap()),
        };
        let schema = reader.schema();
        concat_batches(&schema, &reader.map(Result::unwrap).collect::<Vec<_>>()).unwrap()
    }
}

fn trips() -> RecordBatch {
    let rows = 0..10_000_i64;
    let fares = rows.clone().map(|row| match row % 1000 {
        0 => None,
        1 => Some(-0.0),
        2 => Some(f64::from_bits(0x7ff8_0000_0000_0123)),
        cents => Some(cents as f64 / 100.0),
    });
    let fields = vec![
        Field::new("id", DataType::Int64, false),
        Field::new("a=b", DataType::Float64, true).with_metadata(pair("unit", "EUR")),
        Field::new("city", DataType::Utf8, false),
    ];
    let columns: Vec<ArrayRef> = vec![
        Arc::new(Int64Array::from_iter_values(rows.clone())),
        Arc::new(Float64Array::from_iter(fares)),
        Arc::new(StringArray::from_iter_values(rows.map(|row| format!("city {}", row % 7)))),
    ];
    let schema = Schema::new_with_metadata(fields, pair("source", "meter"));
    RecordBatch::try_new(Arc::new(schema), columns).unwrap()
}

fn pair(key: &str, value: &str) -> HashMap<String, String> {
    HashMap::from([(key.to_owned(), value.to_owned())])
}

/// A column of labels, at the top level and inside a struct.
fn labels(values: &[String], ordered: bool) -> RecordBatch {
    let keys = (0..values.len()).rev().map(|key| Some(key as i8)).chain([None]);
    let values = Arc::new(StringArray::from_iter_values(values));
    let array: ArrayRef = Arc::new(DictionaryArray::<Int8Type>::new(keys.collect(), values));
    let field = Field::new("label", array.data_type().clone(), true).with_dict_is_ordered(ordered);
    let nested = StructArray::from(vec![(Arc::new(field.clone()), array.clone())]);
    let schema = Schema::new(vec![field, Field::new("nested", nested.data_type().clone(), false)]);
    RecordBatch::try_new(Arc::new(schema), vec![array, Arc::new(nested)]).unwrap()
}

fn numbered(numbers: std::ops::Range<i32>) -> Vec<String> {
    numbers.map(|number| format!("label {number}")).collect()
}

#[test]
fn a_table_survives_every_pair_of_formats() {
    const FORMATS: [&str; 4] = ["fletch", "parquet", "arrow", "arrows"];
    for table in [trips(), trips().slice(0, 0)] {
        let folder = Folder::with(std::slice::from_ref(&table));
        for first in FORMATS {
            folder.ok(&format!("convert in.arrows first.{first}"));
            for second in FORMATS {
                folder.ok(&format!("convert first.{first} second.{second}"));
                folder.ok(&format!("convert second.{second} out.arrows"));
                assert!(folder.read("out.arrows") == table, "{first} to {second}");
            }
        }
    }
}

#[test]
fn a_file_converts_onto_itself() {
    let folder = Folder::with(&[trips()]);
    folder.ok("convert in.arrows in.arrows");
    assert!(folder.read("in.arrows") == trips());
}

#[test]
fn inspect_shows_forced_encodings() {
    let folder = Folder::with(&[trips()]);
    folder.ok("convert in.arrows t.fletch --encoding id=pfl --encoding a=b=alp");
    let summary: Value = serde_json::from_str(&folder.ok("inspect t.fletch --json")).unwrap();
    assert_eq!((&summary["format"], &summary["rows"]), (&json!("fletch"), &json!(10_000)));
    let columns = summary["columns"].as_array().unwrap();
    let expected =
        [("id", "Int64", "pfl"), ("a=b", "Float64", "alp"), ("city", "Utf8", "dictionary")];
    assert_eq!(columns.len(), expected.len());
    for (column, (name, data_type, encoding)) in columns.iter().zip(expected) {
        assert_eq!((&column["name"], &column["type"]), (&json!(name), &json!(data_type)));
        assert!(column["encodings"].as_array().unwrap().contains(&json!(encoding)), "{column}");
    }
    let stored: u64 = columns.iter().map(|column| column["bytes"].as_u64().unwrap()).sum();
    let size = fs::metadata(folder.path("t.fletch")).unwrap().len();
    assert!(stored < size && size < stored + 2048, "{stored} of {size}");
    assert!(folder.ok("inspect t.fletch").contains("pfl"));
}

#[test]
fn take_gives_rows_in_the_order_asked() {
    let folder = Folder::with(&[trips()]);
    folder.ok("convert in.arrows t.fletch");
    folder.ok("take t.fletch --rows 9999,2,2,0 -o rows.arrow");
    let expected = take_record_batch(&trips(), &UInt64Array::from(vec![9999, 2, 2, 0])).unwrap();
    assert_eq!(folder.read("rows.arrow"), expected);
    assert!(folder.ok("take t.fletch --rows 1000").contains("| 1000 | NULL | city 6 |"));
    folder.fails("take t.fletch --rows 10000 -o none.arrow", 1, &["t.fletch", "10000"]);
}

#[test]
fn wrong_usage_exits_2_and_failure_exits_1() {
    let folder = Folder::with(&[trips()]);
    folder.fails("convert in.arrows", 2, &["OUT"]);
    folder.fails("convert in.arrows t.txt", 2, &[".fletch"]);
    folder.fails("convert in.arrows t.fletch --encoding id", 2, &["COL=SPEC"]);
    folder.fails("convert in.arrows t.fletch --encoding id=best", 2, &["delta-aafl"]);
    folder.fails("convert in.arrows t.parquet --encoding id=afl", 2, &["--encoding"]);
    folder.fails("take t.fletch --rows 1,x", 2, &["--rows"]);

    folder.fails("convert in.arrows t.fletch --encoding city=afl", 1, &["city", "afl"]);
    folder.fails("convert in.arrows t.fletch --encoding town=afl", 1, &["town", "city"]);
    folder.fails("inspect in.arrows", 1, &["in.arrows"]);
    for format in ["fletch", "parquet", "arrow", "arrows"] {
        folder.fails(&format!("convert absent.{format} t.fletch"), 1, &["absent."]);
        folder.fails(&format!("convert in.arrows absent/t.{format}"), 1, &["absent/t."]);
    }
}

#[test]
fn a_failed_conversion_keeps_the_older_file() {
    let folder = Folder::with(&[trips(), trips()]);
    let bytes = fs::read(folder.path("in.arrows")).unwrap();
    fs::write(folder.path("cut.arrows"), &bytes[..bytes.len() - 100]).unwrap();
    for name in ["old.fletch", "old.parquet", "old.arrow", "old.arrows"] {
        fs::write(folder.path(name), "older").unwrap();
        folder.fails(&format!("convert cut.arrows {name}"), 1, &["cut.arrows"]);
        assert_eq!(fs::read(folder.path(name)).unwrap(), b"older");
    }
}

#[test]
fn damage_is_reported_with_its_file_and_column() {
    let folder = Folder::with(&[trips()]);
    folder.ok("convert in.arrows t.fletch");
    assert_eq!(folder.ok("verify t.fletch"), "t.fletch: ok, 10000 rows, 3 columns\n");

    let mut bytes = fs::read(folder.path("t.fletch")).unwrap();
    fs::write(folder.path("cut.fletch"), &bytes[..bytes.len() - 1]).unwrap();
    folder.fails("verify cut.fletch", 1, &["cut.fletch"]);

    let reader = fletch_codec::Reader::open(folder.path("t.fletch")).unwrap();
    bytes[reader.footer().column(2).unwrap().chunk_range(0).end as usize - 200] ^= 1;
    fs::write(folder.path("bad.fletch"), bytes).unwrap();
    folder.fails("verify bad.fletch", 1, &["bad.fletch", "city"]);
    folder.fails("convert bad.fletch out.parquet", 1, &["bad.fletch", "city"]);
}

#[test]
fn an_arrow_file_gets_one_dictionary_or_an_error() {
    let batches = [0..5, 3..9, 3..9, 0..5].map(|numbers| labels(&numbered(numbers), true));
    let folder = Folder::with(&batches);
    folder.ok("convert in.arrows out.arrow");
    let written = FileReader::try_new(File::open(folder.path("out.arrow")).unwrap(), None).unwrap();
    assert_eq!(written.schema().field(0).dict_is_ordered(), Some(true));
    let written: Vec<_> = written.map(Result::unwrap).collect();
    assert_eq!(written, batches);
    let entries = written[3].column(0).as_any_dictionary().values().as_string::<i32>();
    assert_eq!(entries, &StringArray::from_iter_values(numbered(0..9)));

    let reordered = [3..9, 0..5].map(|numbers| labels(&numbered(numbers), true));
    Folder::with(&reordered).fails(
        "convert in.arrows out.arrow",
        1,
        &["out.arrow", "label", "order"],
    );
    let too_many = [0..100, 100..200].map(|numbers| labels(&numbered(numbers), false));
    Folder::with(&too_many).fails("convert in.arrows out.arrow", 1, &["out.arrow", "label", "key"]);
}

#[test]
fn parquet_output_never_claims_what_it_cannot_hold() {
    let mut union = UnionBuilder::new_dense();
    union.append::<Int32Type>("n", 1).unwrap();
    let column: ArrayRef = Arc::new(union.build().unwrap());
    let folder = Folder::with(&[RecordBatch::try_from_iter([("either", column)]).unwrap()]);
    folder.fails("convert in.arrows t.parquet", 1, &["t.parquet", "either", "union"]);

    let ordered = labels(&numbered(0..3), true);
    let folder = Folder::with(std::slice::from_ref(&ordered));
    folder.fails("convert in.arrows t.parquet", 1, &["t.parquet", "nested", "ordered"]);
    let folder = Folder::with(&[ordered.project(&[0]).unwrap()]);
    folder.ok("convert in.arrows t.parquet");
    folder.ok("convert t.parquet out.arrows");
    let found = folder.read("out.arrows");
    assert_eq!(found.column(0), ordered.column(0));
    assert_eq!(found.schema().field(0).dict_is_ordered(), Some(false));
}

#[test]
fn dictionaries_that_parquet_mishandles_become_their_values() {
    let values: [ArrayRef; 4] = [
        Arc::new(BooleanArray::from(vec![true, false])),
        Arc::new(StringViewArray::from(vec!["a", "more than twelve bytes"])),
        Arc::new(Decimal128Array::from(vec![1, i128::from(u64::MAX)])),
        Arc::new(FixedSizeBinaryArray::try_from_iter([b"ab", b"cd"].into_iter()).unwrap()),
    ];
    for values in values {
        let keys = Int8Array::from(vec![Some(1), None, Some(0)]);
        let expected = arrow::compute::take(&values, &keys, None).unwrap();
        let column: ArrayRef = Arc::new(DictionaryArray::new(keys, values));
        let table = RecordBatch::try_from_iter([("c", column)]).unwrap();
        let folder = Folder::with(std::slice::from_ref(&table));
        folder.ok("convert in.arrows ours.parquet");

        // As pyarrow writes it: the values, under a stored schema that asks for a dictionary.
        let plain = RecordBatch::try_from_iter([("c", expected.clone())]).unwrap();
        let mut properties = WriterProperties::default();
        add_encoded_arrow_schema_to_metadata(&table.schema(), &mut properties);
        let options =
            ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let file = File::create(folder.path("theirs.parquet")).unwrap();
        let mut writer = ArrowWriter::try_new_with_options(file, plain.schema(), options).unwrap();
        writer.write(&plain).unwrap();
        writer.close().unwrap();

        for name in ["ours", "theirs"] {
            folder.ok(&format!("convert {name}.parquet out.arrows"));
            assert_eq!(folder.read("out.arrows").column(0), &expected, "{name}");
        }
    }
}

#[test]
fn long_repeated_strings_are_read_from_parquet_in_small_batches() {
    let column: ArrayRef = Arc::new(StringArray::from(vec!["a".repeat(100_000); 400]));
    let folder = Folder::with(&[RecordBatch::try_from_iter([("c", column)]).unwrap()]);
    folder.ok("convert in.arrows t.parquet");
    folder.ok("convert t.parquet out.arrows");
    let batches = StreamReader::try_new(File::open(folder.path("out.arrows")).unwrap(), None);
    let rows: Vec<_> = batches.unwrap().map(|batch| batch.unwrap().num_rows()).collect();
    assert_eq!(rows, [335, 65]);
}

#[test]
fn the_gpu_converts_exactly_or_says_what_is_missing() {
    let folder = Folder::with(&[trips()]);
    let encode = "convert in.arrows t.fletch --device gpu";
    if let Err(missing) = fletch_kernels::Gpu::new(0) {
        return folder.fails(encode, 1, &[&missing.to_string()]);
    }
    folder.ok(encode);
    for device in ["cpu", "gpu"] {
        folder.ok(&format!("convert t.fletch out.arrows --device {device}"));
        assert!(folder.read("out.arrows") == trips(), "decoded on the {device}");
    }
}

#[test]
fn a_closed_pipe_is_quiet() {
    let folder = Folder::with(&[trips()]);
    folder.ok("convert in.arrows t.fletch");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = folder.command("take t.fletch --rows 1");
    let output = command.stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
#[ignore = "needs files from apache/parquet-testing, in the folder that PARQUET_TESTING names"]
fn parquet_testing() {
    let folder = Folder(TempDir::new().unwrap());
    let samples = fs::read_dir(std::env::var_os("PARQUET_TESTING").unwrap()).unwrap();
    let mut samples: Vec<_> = samples.map(|entry| entry.unwrap().path()).collect();
    samples.retain(|path| path.extension().is_some_and(|extension| extension == "parquet"));
    assert!(!samples.is_empty());
    for path in samples {
        let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(&path).unwrap()).unwrap();
        let rows: i64 = builder.metadata().row_groups().iter().map(|group| group.num_rows()).sum();
        fs::write(folder.path("in.parquet"), fs::read(&path).unwrap()).unwrap();
        folder.ok("convert in.parquet direct.arrows");
        folder.ok("convert in.parquet t.fletch");
        folder.ok("convert t.fletch out.arrow");
        let found = folder.read("out.arrow");
        assert_eq!((found.num_rows() as i64, found.schema_ref()), (rows, builder.schema()));
        assert!(found == folder.read("direct.arrows"), "{}", path.display());
    }
}
