//! Sample files come back exactly, by every way of reading and under every encoding.
//!
//! Arrow's equality compares floats by their bits, so it tells NaNs and zeros apart.

use std::path::Path;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch, UInt64Array};
use arrow::compute::{filter_record_batch, take_record_batch};
use bytes::Bytes;
use fletch_codec::{CompressedColumn, Encoding, ErrorKind, Reader, WriteOptions};

use crate::files::{for_each_case, parquet_files, read_parquet, to_fletch};

/// Past this many columns of one table, forcing encodings on more finds nothing new.
const FORCED_COLUMNS: usize = 32;

for_each_case!(check_folder);

#[test]
#[ignore = "needs files from apache/parquet-testing, in the folder that PARQUET_TESTING names"]
fn parquet_testing() {
    check_folder(Path::new(&std::env::var_os("PARQUET_TESTING").unwrap()));
}

fn check_folder(dir: &Path) {
    for path in parquet_files(dir) {
        println!("{}", path.display());
        let table = read_parquet(&path);
        let whole = to_fletch(&table, WriteOptions::default(), usize::MAX).unwrap();
        let pieces = to_fletch(&table, WriteOptions::default(), 13).unwrap();
        assert!(whole == pieces, "the bytes depend on how the rows were batched");
        check_file(&table, whole);
        let small_groups = WriteOptions::default().with_row_group_rows(1024);
        check_file(&table, to_fletch(&table, small_groups, 777).unwrap());
        for column in table.columns().iter().take(FORCED_COLUMNS) {
            check_encodings(column);
        }
    }
}

fn check_file(table: &RecordBatch, bytes: Vec<u8>) {
    let reader = Reader::try_new(Bytes::from(bytes), "sample").unwrap();
    let rows = table.num_rows();
    reader.verify().unwrap();
    assert_eq!(reader.schema().unwrap(), table.schema());

    let mut offset = 0;
    for batch in reader.batches(1000).unwrap() {
        let batch = batch.unwrap();
        assert_same(&batch, &table.slice(offset, batch.num_rows()), "batches");
        offset += batch.num_rows();
    }
    assert_eq!(offset, rows);

    let slice = reader.slice(rows as u64 / 3, rows / 2).unwrap();
    assert_same(&slice, &table.slice(rows / 3, rows / 2), "slice");

    let picks: Vec<_> =
        (0..rows as u64).rev().step_by(97).chain((0..rows as u64).take(2)).collect();
    let expected = take_record_batch(table, &UInt64Array::from(picks.clone())).unwrap();
    assert_same(&reader.take(&picks).unwrap(), &expected, "take");

    let mask: BooleanArray =
        (0..rows).map(|row| (row % 11 != 0).then_some(row % 1500 < 40)).collect();
    let expected = filter_record_batch(table, &mask).unwrap();
    assert_same(&reader.filter(&mask).unwrap(), &expected, "filter");
}

fn check_encodings(column: &dyn Array) {
    for &encoding in Encoding::ALL {
        let context = format!("{encoding} on {}", column.data_type());
        match CompressedColumn::encode(column, Some(encoding)) {
            Ok(compressed) => {
                let decoded = compressed.decode().unwrap();
                assert_same_column(&decoded, column, &context);
            }
            Err(error) => {
                let integers = column.data_type().is_integer() && encoding.options().is_some();
                let fits = integers
                    || matches!(encoding, Encoding::Plain | Encoding::Runs | Encoding::Sparse);
                assert!(!fits && error.kind() == ErrorKind::InvalidArgument, "{context}: {error}");
            }
        }
    }
}

fn assert_same(found: &RecordBatch, expected: &RecordBatch, how: &str) {
    assert_eq!(found.schema(), expected.schema(), "{how}");
    assert_eq!(found.num_rows(), expected.num_rows(), "{how}");
    for (index, field) in expected.schema_ref().fields().iter().enumerate() {
        assert_eq!(found.schema_ref().field(index).dict_is_ordered(), field.dict_is_ordered());
        assert_same_column(
            found.column(index),
            expected.column(index),
            &format!("{how} of {field}"),
        );
    }
}

fn assert_same_column(found: &dyn Array, expected: &dyn Array, context: &str) {
    found.to_data().validate_full().unwrap();
    assert!(found == expected, "{context}:\n{found:?}\nis not\n{expected:?}");
    // Equality looks through keys, and so misses a dictionary's order.
    if let Some(expected) = expected.as_any_dictionary_opt().filter(|d| !d.is_empty()) {
        assert_eq!(found.as_any_dictionary().values(), expected.values(), "{context}");
    }
}
