//! Generated schemas and values come back as they went in, however they are asked for.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Int32Array, RecordBatch, RecordBatchOptions, new_empty_array,
    new_null_array,
};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, Schema};
use fletch_codec::{CompressedColumn, Encoding, ErrorKind, Release, WriteOptions};
use proptest::prelude::*;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::generate::{any_len, any_type, array, bits, flat_types};
use crate::model::{assert_rows, assert_same, rows};
use crate::{batch_of, config, open, read_all, write};

/// Checks `decode`, `slice`, `get`, `take` and `filter`, in memory and from a file.
pub(crate) fn check_access(column: &CompressedColumn, array: &ArrayRef, rng: &mut SmallRng) {
    let expected = rows(array);
    let len = array.len();
    let reader = open(column.as_bytes().clone());
    let check = |in_memory: fletch_codec::Result<ArrayRef>,
                 from_file: fletch_codec::Result<RecordBatch>,
                 indices: &[u64]| {
        for actual in [&in_memory.unwrap(), from_file.unwrap().column(0)] {
            assert_rows(
                actual,
                array.data_type(),
                indices.iter().map(|&row| &expected[row as usize]),
            );
        }
    };
    reader.verify().unwrap();
    assert_rows(&column.decode().unwrap(), array.data_type(), &expected);

    let start = rng.random_range(0..=len);
    let count = rng.random_range(0..=len - start);
    check(
        column.slice(start, count),
        reader.slice(start as u64, count),
        &Vec::from_iter(start as u64..(start + count) as u64),
    );
    if start < len {
        check(column.get(start), reader.get(start as u64), &[start as u64]);
    }
    let count = if len == 0 { 0 } else { [0, 3, 40, 400][rng.random_range(0..4)] };
    let indices: Vec<u64> = (0..count).map(|_| rng.random_range(0..len as u64)).collect();
    check(column.take(&indices), reader.take(&indices), &indices);

    let mask = BooleanArray::new(
        bits(len, rng),
        rng.random::<bool>().then(|| NullBuffer::new(bits(len, rng))),
    );
    let kept: Vec<u64> =
        (0..).zip(&mask).filter_map(|(row, keep)| (keep == Some(true)).then_some(row)).collect();
    check(column.filter(&mask), reader.filter(&mask), &kept);
}

pub(crate) fn encode(
    array: &ArrayRef,
    options: WriteOptions,
) -> fletch_codec::Result<CompressedColumn> {
    CompressedColumn::encode_field(Field::new("x", array.data_type().clone(), true), array, options)
}

proptest! {
    #![proptest_config(config(250))]

    #[test]
    fn any_type_with_chosen_encodings(data_type in any_type(), len in any_len(), groups in 1..4usize, seed: u64) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let array = array(&data_type, len, rng);
        let options = WriteOptions::default().with_row_group_rows(len / groups + 1);
        check_access(&encode(&array, options).unwrap(), &array, rng);
    }

    #[test]
    fn any_type_for_the_first_release(data_type in any_type(), len in any_len(), seed: u64) {
        // The writer fails if a chunk or a table has used a feature.
        let array = array(&data_type, len, &mut SmallRng::seed_from_u64(seed));
        let column = encode(&array, WriteOptions::default().with_readable_by(Release::V0_1));
        assert_same(&column.unwrap().decode().unwrap(), &array);
    }

    #[test]
    fn strings_with_a_head(
        data_type in prop::sample::select(&[DataType::Utf8, DataType::BinaryView, DataType::FixedSizeBinary(3)][..]),
        encoding in prop::sample::select(&[Encoding::Template, Encoding::Prefixes][..]),
        len in any_len(),
        seed: u64,
    ) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let array = array(&data_type, len, rng);
        check_access(&encode(&array, WriteOptions::default().with_encoding("x", encoding)).unwrap(), &array, rng);
    }

    #[test]
    fn any_type_with_a_forced_encoding(
        data_type in any_type(),
        encoding in prop::sample::select(Encoding::ALL),
        len in any_len(),
        seed: u64,
    ) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let array = array(&data_type, len, rng);
        match encode(&array, WriteOptions::default().with_encoding("x", encoding)) {
            Ok(column) => check_access(&column, &array, rng),
            Err(error) => prop_assert!(error.to_string().contains("does not fit"), "{error}"),
        }
    }

    #[test]
    fn batches_that_differ(types in prop::collection::vec(any_type(), 1..3), lens in prop::collection::vec(0..400usize, 1..5), seed: u64) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let fields: Vec<_> = types.iter().enumerate().map(|(index, data_type)| Field::new(format!("c{index}"), data_type.clone(), true)).collect();
        let schema = Arc::new(Schema::new(fields));
        let batch = |&len: &usize| RecordBatch::try_new(schema.clone(), types.iter().map(|data_type| array(data_type, len, rng)).collect()).unwrap();
        let batches: Vec<_> = lens.iter().map(batch).collect();
        let options = WriteOptions::default().with_row_group_rows(rng.random_range(100..900)).with_row_group_bytes(1 << rng.random_range(12..22));
        let reader = open(write(&batches, options));
        reader.verify().unwrap();
        let read = read_all(&reader);
        let whole = reader.slice(0, lens.iter().sum());
        for (index, data_type) in types.iter().enumerate() {
            let all_rows = |batches: &[RecordBatch]| batches.iter().flat_map(|batch| rows(batch.column(index))).collect::<Vec<_>>();
            prop_assert!(all_rows(&read) == all_rows(&batches));
            match &whole {
                Ok(whole) => assert_rows(whole.column(index), data_type, &all_rows(&batches)),
                // Several dictionaries may have more entries between them than 8-bit keys can count.
                Err(error) => prop_assert!(error.kind() == ErrorKind::TooLarge && format!("{types:?}").contains("Int8"), "{error}"),
            }
        }
    }
}

#[test]
fn every_flat_type_over_many_tiles() {
    let rng = &mut SmallRng::seed_from_u64(7);
    for data_type in flat_types() {
        let array = array(&data_type, 12_345, rng);
        check_access(&CompressedColumn::encode(&array, None).unwrap(), &array, rng);
        for array in [new_empty_array(&data_type), new_null_array(&data_type, 2000)] {
            assert_same(&CompressedColumn::encode(&array, None).unwrap().decode().unwrap(), &array);
        }
    }
}

#[test]
fn names_nullability_and_metadata() {
    let metadata = |pairs: &[(&str, &str)]| {
        pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect::<HashMap<_, _>>()
    };
    let fields = vec![
        Field::new("same", DataType::Int32, false)
            .with_metadata(metadata(&[("unit", "m/s²"), ("", "")])),
        Field::new("same", DataType::Int32, true),
        Field::new("", DataType::Int32, true)
            .with_metadata(metadata(&[("ARROW:extension:name", "example.id")])),
    ];
    let schema = Arc::new(Schema::new_with_metadata(fields, metadata(&[("origin", "test\0\n")])));
    let columns = (0..3).map(|value| Arc::new(Int32Array::from(vec![value])) as ArrayRef);
    let batch = RecordBatch::try_new(schema, columns.collect()).unwrap();
    let reader = open(write(std::slice::from_ref(&batch), WriteOptions::default()));
    assert_eq!(reader.project(&[2, 0]).unwrap().get(0).unwrap(), batch.project(&[2, 0]).unwrap());
    assert_eq!(read_all(&reader), [batch]);
}

#[test]
fn no_rows_and_no_columns() {
    let empty = batch_of(new_empty_array(&DataType::Utf8));
    let reader = open(write(std::slice::from_ref(&empty), WriteOptions::default()));
    assert_eq!((read_all(&reader), reader.take(&[]).unwrap()), (vec![], empty));

    let rows = |count| {
        RecordBatch::try_new_with_options(
            Schema::empty().into(),
            vec![],
            &RecordBatchOptions::new().with_row_count(Some(count)),
        )
        .unwrap()
    };
    let reader = open(write(&[rows(5000), rows(0), rows(5000)], WriteOptions::default()));
    reader.verify().unwrap();
    assert_eq!(
        (read_all(&reader), reader.take(&[7, 7]).unwrap()),
        (vec![rows(8192), rows(1808)], rows(2))
    );
}
