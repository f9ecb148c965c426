//! LC pipelines, zstd and the profile `small`, as encodings of columns.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::*;
use fletch_codec::lc::{self, Component, Pipeline};
use fletch_codec::{CompressedColumn, Encoding, Profile, Reader, WriteOptions};
use proptest::prelude::*;
use proptest::sample::select;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::access::pages_read;
use crate::generate::{any_len, any_type, array, flat_types};
use crate::model::assert_same;
use crate::round_trip::{check_access, encode};
use crate::{batch_of, config, write};

pub(crate) fn pipelines() -> impl Strategy<Value = Encoding> {
    prop::collection::vec(select(Component::all().collect::<Vec<_>>()), 1..=Pipeline::MAX_STAGES)
        .prop_map(|stages| Encoding::Lc(Pipeline::try_new(&stages).unwrap()))
}

fn names(column: &CompressedColumn) -> BTreeSet<String> {
    column.chunks().iter().flat_map(|chunk| chunk.encodings()).collect()
}

fn small() -> WriteOptions {
    WriteOptions::default().with_profile(Profile::Small)
}

proptest! {
    #![proptest_config(config(24))]

    #[test]
    fn any_type_in_any_pipeline(data_type in any_type(), encoding in pipelines(), len in any_len(), seed: u64) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let array = array(&data_type, len, rng);
        match encode(&array, WriteOptions::default().with_encoding("x", encoding)) {
            Ok(column) => check_access(&column, &array, rng),
            Err(error) => prop_assert!(error.to_string().contains("does not fit"), "{error}"),
        }
    }
}

proptest! {
    #![proptest_config(config(12))]

    #[test]
    fn several_blocks(
        data_type in select(flat_types()).prop_filter("fixed", |data_type| matches!(data_type.primitive_width(), Some(..=16))),
        encoding in prop_oneof![pipelines(), Just(Encoding::Zstd)],
        extra in 0..9000usize,
        seed: u64,
    ) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let block = if encoding == Encoding::Zstd { 8192 } else { lc::BLOCK / data_type.primitive_width().unwrap() };
        let array = array(&data_type, block + extra % (block + 9), rng);
        let column = CompressedColumn::encode(&array, Some(encoding.to_string().parse()?))?;
        prop_assert_eq!(names(&column), BTreeSet::from([encoding.to_string()]));
        check_access(&column, &array, rng);
    }

    #[test]
    fn any_type_in_the_small_profile(data_type in any_type(), len in any_len(), groups in 1..3usize, seed: u64) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let array = array(&data_type, len, rng);
        let column = encode(&array, small().with_row_group_rows(len / groups + 1)).unwrap();
        check_access(&column, &array, rng);
    }
}

#[test]
fn the_small_profile_finds_what_tiles_miss() {
    let rng = &mut SmallRng::seed_from_u64(1);
    let motifs: [[u8; 30]; 8] = rng.random();
    let motifs = (0..300).flat_map(|_| motifs[rng.random_range(0..8)]);
    let motifs = Int32Array::from_iter_values(motifs.map(i32::from));
    let smooth =
        Float64Array::from_iter_values((0..5000).map(|row| (2.0 + f64::from(row) / 9e3).sqrt()));
    let paragraph: String = (0..700).map(|_| rng.random_range('a'..='z')).collect();
    let text = StringArray::from_iter_values((0..100).map(|row| format!("{row}{paragraph}")));
    let cases: [(ArrayRef, _); 3] =
        [(Arc::new(motifs), "zstd"), (Arc::new(smooth), "lc:"), (Arc::new(text), "zstd")];
    for (array, expected) in cases {
        let [fast, small] =
            [WriteOptions::default(), small()].map(|options| encode(&array, options).unwrap());
        assert_same(&small.decode().unwrap(), &array);
        let uses = |column| names(column).iter().any(|name| name.starts_with(expected));
        assert!(uses(&small) && !uses(&fast), "{:?}", names(&small));
        assert!(small.as_bytes().len() * 10 < fast.as_bytes().len() * 9, "{expected}");
    }
}

#[test]
fn a_row_costs_one_block() {
    let rng = &mut SmallRng::seed_from_u64(2);
    let array = UInt32Array::from_iter_values((0..100_000).map(|_| rng.random::<u32>() >> 4));
    let options = WriteOptions::default().with_encoding("x", "lc:CLOG_4".parse().unwrap());
    let file = write(&[batch_of(Arc::new(array.clone()))], options);
    let take = |reader: Reader| {
        assert_same(reader.take(&[77_777]).unwrap().column(0), &array.slice(77_777, 1))
    };
    // The footer, the chunk's first page, and the pages that a block can touch.
    assert!(pages_read(&file, take) <= 2 + lc::BLOCK as u64 / 4096 + 1);
}

#[test]
fn a_sample_is_what_a_pipeline_is_given() {
    let decimals = Decimal128Array::from(vec![Some(-2), None, Some(5)]);
    let sample = lc::sample(&[Arc::new(decimals)], 1 << 16).unwrap();
    assert_eq!(sample, [-2i64, -2, 5].map(i64::to_le_bytes).concat());

    let blocks =
        UInt8Array::from_iter_values((0..8 * lc::BLOCK + 9).map(|at| (at / lc::BLOCK) as u8));
    let sample = lc::sample(&[Arc::new(blocks)], 2 * lc::BLOCK).unwrap();
    assert_eq!(sample, [[2; lc::BLOCK], [6; lc::BLOCK]].concat());

    let error = lc::sample(&[Arc::new(StringArray::from(vec!["a"]))], 9).unwrap_err();
    assert_eq!(error.to_string(), "the type Utf8 is not of fixed width");
}
