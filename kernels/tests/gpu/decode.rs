//! Whatever the CPU writes comes back from the GPU as it went in, in whole or by `take`.

use std::sync::Arc;

use arrow_array::types::Int8Type;
use arrow_array::{
    Array, ArrayRef, BinaryArray, DictionaryArray, Int32Array, Int64Array, StringArray,
    UInt64Array, new_empty_array, new_null_array,
};
use arrow_schema::DataType;
use fletch_codec::{CompressedColumn, Encoding};
use fletch_kernels::{Error, Gpu};
use proptest::prelude::*;
use proptest::sample::select;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::generate::{any_len, any_type, array, flat_types};
use crate::model::{Value, assert_rows, assert_same, rows};
use crate::{compress, config, gpu};

pub(crate) fn check_access(
    gpu: &Gpu,
    column: &CompressedColumn,
    array: &dyn Array,
    rng: &mut SmallRng,
) {
    let expected = rows(array);
    let data_type = array.data_type();
    let column = gpu.load(column).unwrap();
    let shape = format!("{data_type:?}");
    assert!(!column.decoded_on_host() || shape.contains("Union"));

    // Fresh memory could hold the right values by chance, from the test before.
    let (size, guard) = (column.output_bytes(), [0xa5; 64]);
    let out = gpu.upload_bytes(&vec![0xa5; size + guard.len()]).unwrap();
    let decoded = gpu.decode_into(&column, &out.slice(0..size)).unwrap();
    assert_rows(&gpu.download(&decoded).unwrap(), data_type, &expected);
    assert_eq!(gpu.download_bytes(&out.slice(size..out.len())).unwrap(), guard);

    let count = [0, 3, 40, 150][rng.random_range(0..4)];
    let nulls = rng.random_bool(0.3);
    let index = |_| {
        let is_null = array.is_empty() || nulls && rng.random();
        (!is_null).then(|| rng.random_range(0..array.len()))
    };
    let indices: Vec<_> = (0..count).map(index).collect();
    let on_host: ArrayRef = match rng.random() {
        true => {
            Arc::new(Int32Array::from_iter(indices.iter().map(|row| row.map(|row| row as i32))))
        }
        false => {
            Arc::new(UInt64Array::from_iter(indices.iter().map(|row| row.map(|row| row as u64))))
        }
    };
    match gpu.take(&column, &gpu.upload(&on_host).unwrap()) {
        Ok(taken) => {
            let expected = indices.iter().map(|row| row.map_or(&Value::Null, |row| &expected[row]));
            assert_rows(&gpu.download(&taken).unwrap(), data_type, expected);
        }
        Err(Error::Unsupported(_)) => assert!(column.decoded_on_host()),
        Err(error) => panic!("{error}"),
    }
}

proptest! {
    #![proptest_config(config(400))]

    #[test]
    #[ignore = "needs a GPU"]
    fn any_type_with_chosen_encodings(data_type in any_type(), len in any_len(), groups in 1..4usize, seed: u64) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let array = array(&data_type, len, rng);
        check_access(&gpu(), &compress(&array, None, len / groups + 1).unwrap(), &array, rng);
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn any_type_with_a_forced_encoding(data_type in any_type(), encoding in select(Encoding::ALL), len in any_len(), seed: u64) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let array = array(&data_type, len, rng);
        if let Some(column) = compress(&array, Some(encoding), 1 << 17) {
            check_access(&gpu(), &column, &array, rng);
        }
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn flat_types_over_several_tiles(
        data_type in select(flat_types()),
        encoding in select(&[None, Some(Encoding::Runs), Some(Encoding::Sparse), Some(Encoding::Dictionary), Some(Encoding::OnPair), Some(Encoding::Alp), Some(Encoding::AlpRd), Some(Encoding::Tiers), Some(Encoding::Repeats), Some(Encoding::Bricks)][..]),
        len in 3000..9000usize,
        group_rows in select(&[2048, 3001, 1 << 17][..]),
        seed: u64,
    ) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let array = array(&data_type, len, rng);
        let column = compress(&array, encoding, group_rows).or_else(|| compress(&array, None, group_rows));
        check_access(&gpu(), &column.unwrap(), &array, rng);
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn strings_with_a_head(
        data_type in select(&[DataType::Utf8, DataType::LargeBinary, DataType::Utf8View, DataType::FixedSizeBinary(3)][..]),
        encoding in select(&[Encoding::Template, Encoding::Prefixes][..]),
        len in any_len(),
        seed: u64,
    ) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let array = array(&data_type, len, rng);
        check_access(&gpu(), &compress(&array, Some(encoding), 2500).unwrap(), &array, rng);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn shared_prefixes_in_short_and_long_rows() {
    let stem = "a path/with many parts/".repeat(14);
    let row = |row: usize| format!("{}{}", &stem[..row / 9 + row % 7], row % 13);
    let array: ArrayRef = Arc::new(StringArray::from_iter_values((0..2700).map(row)));
    let column = CompressedColumn::encode(&array, Some(Encoding::Prefixes)).unwrap();
    check_access(&gpu(), &column, &array, &mut SmallRng::seed_from_u64(7));
}

#[test]
#[ignore = "needs a GPU"]
fn no_rows_and_only_nulls() {
    let gpu = gpu();
    let rng = &mut SmallRng::seed_from_u64(7);
    for data_type in flat_types() {
        for array in [new_empty_array(&data_type), new_null_array(&data_type, 2000)] {
            check_access(&gpu, &CompressedColumn::encode(&array, None).unwrap(), &array, rng);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn every_width() {
    let gpu = gpu();
    let rng = &mut SmallRng::seed_from_u64(7);
    for width in 0..=64 {
        let values = (0..1100).map(|_| rng.random::<u64>().unbounded_shr(64 - width));
        let array = UInt64Array::from_iter_values(values);
        for encoding in [Encoding::Afl, Encoding::Fl] {
            check_access(
                &gpu,
                &CompressedColumn::encode(&array, Some(encoding)).unwrap(),
                &array,
                rng,
            );
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn tokens_whose_last_byte_looks_like_a_length() {
    let gpu = gpu();
    let rng = &mut SmallRng::seed_from_u64(7);
    let row = |row: usize| [&b"fifteen bytes, "[..], &[(row % 18) as u8]].concat();
    let array = BinaryArray::from_iter_values((0..5000).map(row));
    check_access(
        &gpu,
        &CompressedColumn::encode(&array, Some(Encoding::OnPair)).unwrap(),
        &array,
        rng,
    );
}

#[test]
#[ignore = "needs a GPU"]
fn strings_longer_than_the_stage() {
    let gpu = gpu();
    let rng = &mut SmallRng::seed_from_u64(7);
    let array = StringArray::from_iter_values((0..150).map(|row| "déjà vu ".repeat(row % 4 * 311)));
    for encoding in [
        Encoding::Plain,
        Encoding::Dictionary,
        Encoding::OnPair,
        Encoding::Template,
        Encoding::Prefixes,
    ] {
        check_access(&gpu, &CompressedColumn::encode(&array, Some(encoding)).unwrap(), &array, rng);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn row_groups_with_different_dictionaries() {
    let halves = [["b", "a", "b"], ["c", "a", "d"]].map(DictionaryArray::<Int8Type>::from_iter);
    let bytes = crate::file::write(halves.map(|half| vec![Arc::new(half) as ArrayRef]), 3);
    let gpu = gpu();
    let column = CompressedColumn::from_bytes(bytes.into()).unwrap();
    let decoded = gpu.download(&gpu.decode(&gpu.load(&column).unwrap()).unwrap()).unwrap();
    assert_same(&decoded, &DictionaryArray::<Int8Type>::from_iter(["b", "a", "b", "c", "a", "d"]));
}

#[test]
#[ignore = "needs a GPU"]
fn a_bad_index_is_an_error() {
    let gpu = gpu();
    let rng = &mut SmallRng::seed_from_u64(7);
    for (data_type, len) in [(DataType::Int16, 10), (DataType::Int16, 0), (DataType::Utf8, 10)] {
        let column = gpu.load(&compress(&array(&data_type, len, rng), None, 4).unwrap()).unwrap();
        for bad in [10, -1, i64::MAX] {
            let indices = gpu.upload(&Int64Array::from(vec![0, bad])).unwrap();
            let error =
                gpu.take(&column, &indices).and_then(|taken| gpu.check(&taken)).unwrap_err();
            assert_eq!(error.to_string(), "column \"x\": an index lies outside the column");
        }
        gpu.check(&gpu.decode(&column).unwrap()).unwrap();
    }
}
