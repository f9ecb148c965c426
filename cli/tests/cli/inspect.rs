//! `fletch inspect`, `compare`, `take` and `verify`.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::take_record_batch;
use arrow::datatypes::Int32Type;
use serde_json::json;

use crate::folder::{Folder, assert_mentions};
use crate::tables::{column, trips};

#[test]
fn inspect_shows_forced_encodings() {
    let folder = Folder::with(&[trips()]);
    folder.ok("convert in.arrows t.fletch --encoding id=pfl --encoding a=b=alp");
    let summary = folder.json("inspect t.fletch");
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
    let size = folder.bytes("t.fletch").len() as u64;
    assert!(stored < size && size < stored + 2048, "{stored} of {size}");
    // The numbers below 10,000 take 14 bits.
    let figure = |key: &str| columns[0][key].as_f64().unwrap();
    assert!((14.0..14.5).contains(&figure("bits_per_value")));
    assert!((figure("ratio") * figure("bits_per_value") - 64.0).abs() < 1.5);
    let table = folder.ok("inspect t.fletch");
    assert_mentions(&table, &["10,000 rows", "pfl", "├ codes: ", "└ entries: ", "% ██"]);
}

#[test]
fn the_decoded_size_is_that_of_the_arrays() {
    let text = || (0..1000).map(|row| format!("{:020}", row % 7));
    let lists = (0..1000).map(|row| Some([Some(row), Some(5)]));
    let columns: [(_, ArrayRef); 3] = [
        ("offsets", Arc::new(StringArray::from_iter_values(text()))),
        ("views", Arc::new(StringViewArray::from_iter_values(text()))),
        ("lists", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))),
    ];
    let folder = Folder::with(&[RecordBatch::try_from_iter(columns).unwrap()]);
    for file in ["t.fletch", "t.parquet"] {
        folder.ok(&format!("convert in.arrows {file}"));
        let summary = folder.json(&format!("inspect {file}"));
        let sizes = [0, 1, 2].map(|column| summary["columns"][column]["decoded_bytes"].clone());
        assert_eq!(sizes, [4004 + 20_000, 16_000 + 20_000, 4004 + 8000], "{file}");
    }
}

#[test]
fn the_tree_follows_nesting_and_counts_row_groups() {
    let rows = (0..140_000).map(|row| Some([Some(if row < 131_072 { 5 } else { row }), Some(5)]));
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>(rows);
    let outer = StructArray::try_from(vec![("pair", Arc::new(lists) as ArrayRef)]).unwrap();
    let folder = Folder::with(&[column("s", outer)]);
    folder.ok("convert in.arrows t.fletch");
    let column = &folder.json("inspect t.fletch")["columns"][0];
    assert_eq!(
        (&column["values"], &column["tree"]["encodings"]),
        (&json!(280_000), &json!({"struct": 2}))
    );
    let items = &column["tree"]["parts"][0]["parts"][1];
    assert_eq!((&items["part"], &items["encodings"]["constant"]), (&json!("items"), &json!(1)));
    assert_mentions(&folder.ok("inspect t.fletch"), &["└ .pair: list", "constant ×1"]);
}

#[test]
fn compare_measures_the_files_that_convert_writes() {
    let mut union = UnionBuilder::new_dense();
    (0..10_000).for_each(|row| union.append::<Int32Type>("n", row).unwrap());
    let ids = column("id", Int64Array::from_iter_values((0..10_000).map(|row| row * row)));
    let columns = [("id", ids.column(0).clone()), ("either", Arc::new(union.build().unwrap()))];
    let folder = Folder::with(&[ids]);
    folder.write_table("both.arrows", &[RecordBatch::try_from_iter(columns).unwrap()]);
    folder.ok("convert in.arrows t.fletch");
    folder.ok("convert in.arrows t.parquet");

    let id = &folder.json("compare t.parquet")["columns"][0];
    assert_eq!(id["fletch"]["bytes"], folder.bytes("t.fletch").len());
    assert_eq!(id["parquet_zstd"]["bytes"], folder.bytes("t.parquet").len());
    assert!(id["parquet_snappy"]["read_s"].as_f64().unwrap() > 0.0);
    let table = folder.warns("compare both.arrows --max-rows 100", &["left out", "either"]);
    assert_mentions(&table, &["the first 100 rows", "\nid ", "\ntotal ", "Against Parquet+zstd"]);
}

#[test]
fn take_gives_rows_in_the_order_asked() {
    let folder = Folder::with(&[trips()]);
    folder.ok("convert in.arrows t.fletch");
    folder.ok("take t.fletch --rows 9999,2,2,0 -o rows.arrow");
    let expected = take_record_batch(&trips(), &UInt64Array::from(vec![9999, 2, 2, 0])).unwrap();
    assert_eq!(folder.read("rows.arrow"), expected);
    assert!(folder.ok("take t.fletch --rows 1000").contains("| 1000 | NULL | city 6 |"));
    assert_eq!(folder.ok("take t.fletch --rows 8 --columns CITY,id -o -"), "city,id\ncity 1,8\n");
    folder.warns("take t.fletch --rows 8 --columns id,id -o two.csv", &["two.csv", "\"id\""]);
    folder.fails("take t.fletch --rows 8 --columns town", 1, &["t.fletch", "town", "city"]);
    folder.fails("take t.fletch --rows 10000 -o none.arrow", 1, &["t.fletch", "10000"]);
}

#[test]
fn printed_text_cannot_drive_the_terminal() {
    let folder = Folder::with(&[column("\x1b[2J", StringArray::from(vec!["\x1b[31mred\r"]))]);
    folder.ok("convert in.arrows t.fletch");
    for line in ["take t.fletch --rows 0", "inspect t.fletch", "compare t.fletch"] {
        let out = folder.ok(line);
        assert!(out.contains(r"\u{1b}[2J") && !out.contains(['\x1b', '\r']), "{out}");
    }
}

#[test]
fn damage_is_reported_with_its_file_and_column() {
    let folder = Folder::with(&[trips()]);
    folder.ok("convert in.arrows t.fletch");
    assert_eq!(folder.ok("verify t.fletch"), "t.fletch: ok, 10,000 rows, 3 columns\n");

    let mut bytes = folder.bytes("t.fletch");
    folder.write("cut.fletch", &bytes[..bytes.len() - 1]);
    folder.fails("verify cut.fletch", 1, &["cut.fletch"]);
    folder.write("_empty.fletch", "");
    folder.fails("sql `SELECT * FROM '_empty.fletch'`", 1, &["_empty.fletch", "cut short"]);

    let reader = fletch_codec::Reader::open(folder.path("t.fletch")).unwrap();
    bytes[reader.footer().column(2).unwrap().chunk_range(0).end as usize - 200] ^= 1;
    folder.write("bad.fletch", bytes);
    folder.fails("verify bad.fletch", 1, &["bad.fletch", "city"]);
    folder.fails("convert bad.fletch out.parquet", 1, &["bad.fletch", "city"]);
    folder.fails("sql `SELECT * FROM 'bad.fletch'` -o out.csv", 1, &["bad.fletch", "city"]);

    let (out, message) = folder.run("verify .", 1);
    assert_mentions(&out, &["t.fletch: ok"]);
    assert_mentions(&message, &["bad.fletch", "cut.fletch", "2 of 3 files failed"]);
}
