//! The tables other than TPC-H's.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow::array::{
    ArrayRef, FixedSizeListArray, Float32Array, Float64Array, Int32Array, Int64Array, RecordBatch,
    StringArray,
};
use arrow::datatypes::{DataType, Field};
use arrow::{csv, ipc, json};
use fletch_bench::{BATCH_ROWS, Table};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::Value;

/// Every table in a folder that has `min_rows`, with the types that Arrow infers.
pub(crate) fn folder(dir: &Path, min_rows: usize) -> Result<Vec<Table>> {
    let mut tables = Vec::new();
    for entry in fs::read_dir(dir).with_context(|| dir.display().to_string())? {
        let path = entry?.path();
        let table = load(&path, min_rows).with_context(|| path.display().to_string())?;
        tables.extend(table.filter(|table| table.num_rows() >= min_rows));
    }
    ensure!(!tables.is_empty(), "{} has no table of {min_rows} rows", dir.display());
    tables.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(tables)
}

/// Returns `None` for maps, pictures and other files that hold no large table.
fn load(path: &Path, min_rows: usize) -> Result<Option<Table>> {
    let name = &path.file_name().unwrap_or_default().to_string_lossy();
    let table = match path.extension().and_then(|extension| extension.to_str()) {
        Some("parquet") => {
            Table::collect(name, ParquetRecordBatchReader::try_new(File::open(path)?, BATCH_ROWS)?)?
        }
        Some("arrow") => {
            Table::collect(name, ipc::reader::FileReader::try_new(File::open(path)?, None)?)?
        }
        Some(extension @ ("csv" | "tsv")) => {
            let delimiter = if extension == "csv" { b',' } else { b'\t' };
            let format = csv::reader::Format::default().with_header(true).with_delimiter(delimiter);
            let (schema, _) = format.infer_schema(File::open(path)?, None)?;
            let builder = csv::ReaderBuilder::new(Arc::new(schema)).with_format(format);
            Table::collect(name, builder.with_batch_size(BATCH_ROWS).build(File::open(path)?)?)?
        }
        Some("json") => match serde_json::from_slice(&fs::read(path)?)? {
            Value::Array(rows) if rows.len() >= min_rows => {
                let schema = json::reader::infer_json_schema_from_iterator(rows.iter().map(Ok))?;
                let mut decoder = json::ReaderBuilder::new(Arc::new(schema)).build_decoder()?;
                decoder.serialize(&rows)?;
                from_batch(name, decoder.flush()?.context("no rows")?)
            }
            _ => return Ok(None),
        },
        _ => return Ok(None),
    };
    Ok(Some(table))
}

/// Single columns of a million rows, 90% or 99% null at random places.
pub(crate) fn mostly_null() -> Result<Vec<Table>> {
    const WORDS: [&str; 12] = [
        "late", "parcel", "refund", "damaged", "customer", "called", "address", "wrong", "again",
        "depot", "signed", "missing",
    ];
    let word = |rng: &mut StdRng| *WORDS.choose(rng).expect("there are words");
    let mut tables = Vec::new();
    for percent in [90, 99] {
        let integers = sparse(percent, |rng| rng.random_range(0..1_000_000));
        let prices = sparse(percent, |rng| f64::from(rng.random_range(0..100_000)) / 100.0);
        let labels = sparse(percent, word);
        let text = sparse(percent, |rng| {
            let number = rng.random_range(0..10_000);
            format!("{} {number}", [(); 5].map(|()| word(rng)).join(" "))
        });
        let columns: [(_, ArrayRef); 4] = [
            ("integers", Arc::new(Int64Array::from_iter(integers))),
            ("prices", Arc::new(Float64Array::from_iter(prices))),
            ("labels", Arc::new(StringArray::from_iter(labels))),
            ("text", Arc::new(StringArray::from_iter(text))),
        ];
        for (name, column) in columns {
            let batch = RecordBatch::try_from_iter([("value", column)])?;
            tables.push(from_batch(&format!("{name}, {percent}% null"), batch));
        }
    }
    Ok(tables)
}

fn sparse<T>(percent: u32, value: impl Fn(&mut StdRng) -> T) -> impl Iterator<Item = Option<T>> {
    let mut rng = StdRng::seed_from_u64(percent.into());
    (0..1_000_000).map(move |_| (!rng.random_ratio(percent, 100)).then(|| value(&mut rng)))
}

/// 20,000 columns of 1,000 small integers.
pub(crate) fn wide() -> Result<Table> {
    let mut rng = StdRng::seed_from_u64(2);
    let columns = (0..20_000).map(|index| {
        let values = Int32Array::from_iter_values((0..1000).map(|_| rng.random_range(0..5000)));
        (format!("feature_{index}"), Arc::new(values) as ArrayRef)
    });
    Ok(from_batch("wide", RecordBatch::try_from_iter(columns)?))
}

/// 20,000 random vectors of 1,536 floats, with an id.
pub(crate) fn vectors() -> Result<Table> {
    const ROWS: i32 = 20_000;
    const WIDTH: i32 = 1536;
    let mut rng = StdRng::seed_from_u64(3);
    // A sum of uniform values is about as bell-shaped as an embedding's components.
    let component = |_| [(); 3].map(|()| rng.random_range(-0.03..0.03_f32)).iter().sum();
    let floats = Arc::new(Float32Array::from_iter_values((0..ROWS * WIDTH).map(component)));
    let item = Arc::new(Field::new_list_field(DataType::Float32, false));
    let columns: [(_, ArrayRef); 2] = [
        ("id", Arc::new(Int32Array::from_iter_values(0..ROWS))),
        ("vector", Arc::new(FixedSizeListArray::try_new(item, WIDTH, floats, None)?)),
    ];
    Ok(from_batch("vectors", RecordBatch::try_from_iter(columns)?))
}

fn from_batch(name: &str, batch: RecordBatch) -> Table {
    Table { name: name.to_owned(), schema: batch.schema(), partitions: vec![vec![batch]] }
}
