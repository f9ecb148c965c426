//! Forced encodings are the ones used, and the encoder picks the ones that suit the data.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::*;
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use fletch_codec::{CompressedColumn, Encoding, ErrorKind, Release, WriteOptions};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::generate::{array, flat_types};
use crate::model::assert_same;
use crate::round_trip::encode;

const ROWS: usize = 40_000;

fn rng() -> SmallRng {
    SmallRng::seed_from_u64(3)
}

fn names(column: &CompressedColumn) -> BTreeSet<String> {
    column.chunks().iter().flat_map(|chunk| chunk.encodings()).collect()
}

/// Asserts that the encoder uses `name`, and takes at most `bits` a row.
#[track_caller]
fn assert_chosen(array: impl Array, name: &str, bits: f64) {
    let column = CompressedColumn::encode(&array, None).unwrap();
    assert_same(&column.decode().unwrap(), &array);
    let names = names(&column);
    let actual = 8.0 * column.as_bytes().len() as f64 / array.len() as f64;
    assert!(names.contains(name) && actual <= bits, "{names:?} took {actual} bits a row");
}

#[test]
fn every_scheme_fits_every_fixed_width_type() {
    let rng = &mut rng();
    let schemes: Vec<_> =
        Encoding::ALL.iter().filter(|encoding| encoding.options().is_some()).collect();
    assert_eq!(schemes.len(), 11);
    for data_type in flat_types() {
        for &&scheme in &schemes {
            let array = array(&data_type, 1100, rng);
            match CompressedColumn::encode(&array, Some(scheme.name().parse().unwrap())) {
                Ok(column) => {
                    assert_eq!(names(&column), BTreeSet::from([scheme.to_string()]));
                    assert_same(&column.decode().unwrap(), &array);
                }
                Err(error) => {
                    assert!(!data_type.is_primitive() && error.kind() == ErrorKind::InvalidArgument)
                }
            }
        }
    }
}

#[test]
fn other_forced_encodings_are_used() {
    use Encoding::*;
    let floats: ArrayRef = Arc::new(Float64Array::from_iter(
        (0..3000).map(|row| (row % 7 > 0).then_some(row as f64 / 8.0)),
    ));
    let strings: ArrayRef = Arc::new(StringArray::from_iter(
        (0..3000).map(|row| (row % 7 > 0).then(|| format!("row {row}"))),
    ));
    let booleans: ArrayRef =
        Arc::new(BooleanArray::from_iter((0..3000).map(|row| Some(row % 7 > 0))));
    let same: ArrayRef = Arc::new(StringArray::from(vec![Some("a"), None, Some("a")]));
    for (array, encodings) in [
        (floats, &[Plain, Dictionary, Runs, Sparse, Alp, AlpRd, Tiers, Repeats][..]),
        (strings, &[Plain, Dictionary, Runs, Sparse, OnPair, Tiers, Template, Prefixes]),
        (booleans, &[Plain, Runs, Sparse]),
        (same, &[Constant]),
    ] {
        for &encoding in encodings {
            let column = CompressedColumn::encode(&array, Some(encoding)).unwrap();
            assert!(
                names(&column)
                    .iter()
                    .any(|name| name.trim_start_matches("delta-") == encoding.name()),
                "{encoding} gave {:?}",
                names(&column)
            );
            assert_same(&column.decode().unwrap(), &array);
        }
    }
}

#[test]
fn an_encoding_that_does_not_fit_says_which_do() {
    let message = |array: &dyn Array, encoding| {
        CompressedColumn::encode(array, Some(encoding)).unwrap_err().to_string()
    };
    assert_eq!(
        message(&StringArray::from(vec!["a"]), Encoding::Afl),
        "the encoding `afl` does not fit the type Utf8; these do: plain, constant, dictionary, runs, sparse, onpair, zstd, tiers, template, prefixes"
    );
    assert!(
        message(&Int32Array::from(vec![1]), Encoding::Alp).contains("does not fit the type Int32")
    );
    assert!(
        message(&Int32Array::from(vec![1, 2]), Encoding::Constant).contains("more than one value")
    );
    assert!("alf".parse::<Encoding>().unwrap_err().to_string().contains("choose from fl, for,"));
}

#[test]
fn integers() {
    let rng = &mut rng();
    let mut ints = |value: &mut dyn FnMut(i64, &mut SmallRng) -> i64| {
        Int64Array::from_iter_values((0..ROWS as i64).map(|row| value(row, rng)))
    };
    assert_chosen(ints(&mut |_, _| -5), "constant", 0.11);
    assert_chosen(ints(&mut |_, rng| 1000 * rng.random_range(-128..128)), "afor", 8.4);
    assert_chosen(
        ints(&mut |row, rng| ((row / 1024) << 30) + rng.random_range(0..16)),
        "aafl",
        4.4,
    );
    assert_chosen(
        ints(&mut |_, rng| {
            if rng.random_bool(0.01) { rng.random() } else { rng.random_range(0..16) }
        }),
        "pafl",
        5.1,
    );
    assert_chosen(ints(&mut |row, _| row * row), "delta-aafl", 10.5);
    assert_chosen(ints(&mut |_, rng| 3i64.pow(rng.random_range(0..32))), "dictionary", 5.4);
    assert_chosen(ints(&mut |row, _| (row / 50).wrapping_pow(9)), "runs", 1.6);
    assert_chosen(
        ints(&mut |_, rng| if rng.random_bool(0.2) { rng.random() } else { 7 }),
        "sparse",
        14.2,
    );
}

#[test]
fn floats() {
    let rng = &mut rng();
    let prices: Vec<f64> = (0..ROWS)
        .map(|row| {
            if row % 500 == 0 { f64::NAN } else { f64::from(rng.random_range(0..1 << 20)) / 100.0 }
        })
        .collect();
    assert_chosen(
        Float32Array::from_iter_values(prices.iter().map(|&price| price as f32)),
        "alp",
        20.8,
    );
    assert_chosen(Float64Array::from(prices), "alp", 20.8);
    assert_chosen(
        Float64Array::from_iter_values((0..ROWS).map(|_| (rng.random::<f64>() - 0.5) / 3.0)),
        "alp-rd",
        58.5,
    );
}

#[test]
fn strings() {
    let rng = &mut rng();
    let words = ["north", "east", "south", "west", "harbour", "station", "upper", "lower"];
    let mut phrase =
        |count| (0..count).map(|_| words[rng.random_range(0..8)]).collect::<Vec<_>>().join(" ");
    assert_chosen(StringArray::from_iter_values((0..ROWS).map(|_| phrase(1))), "dictionary", 3.3);
    assert_chosen(StringViewArray::from_iter_values((0..ROWS).map(|_| phrase(8))), "onpair", 60.0);
}

#[test]
fn skewed_values_come_near_their_entropy() {
    let rng = &mut rng();
    // Each value is half as likely as the one before it, which is two bits.
    let mut halving = || rng.random::<u32>().trailing_zeros() as usize;
    assert_chosen(Int64Array::from_iter_values((0..ROWS).map(|_| halving() as i64)), "tiers", 2.35);
    let label = |rank: usize| format!("label {}", rank * 7 % 20);
    assert_chosen(StringArray::from_iter_values((0..ROWS).map(|_| label(halving()))), "tiers", 2.5);
    let mut time = 0;
    let times = (0..ROWS).map(|_| {
        time += 1000 << halving();
        time
    });
    assert_chosen(Int64Array::from_iter_values(times), "delta-tiers", 2.8);
}

#[test]
fn strings_with_structure() {
    let rng = &mut rng();
    let mut strings = |text: &mut dyn FnMut(usize, &mut SmallRng) -> String| {
        StringArray::from_iter_values((0..ROWS).map(|row| text(row, rng)))
    };
    assert_chosen(strings(&mut |row, _| format!("ORD-{row:09}")), "template", 0.3);
    assert_chosen(strings(&mut |row, _| format!("node{row}.cafe")), "template", 0.3);
    assert_chosen(
        strings(&mut |_, rng| format!("{:032X}", rng.random::<u128>())),
        "template",
        128.5,
    );
    let time =
        |at: usize| format!("2026-03-01T{:02}:{:02}:{:02}Z", at / 3600, at / 60 % 60, at % 60);
    assert_chosen(strings(&mut |row, rng| time(2 * row + rng.random_range(0..2))), "template", 2.6);
    let mut odd = |row, _: &mut _| if row % 100 == 0 { "unknown".into() } else { time(row) };
    assert_chosen(strings(&mut odd), "template", 2.0);

    let mut words = Vec::from_iter(
        (0..ROWS).map(|_| String::from_iter((0..6).map(|_| rng.random_range('g'..='v')))),
    );
    words.sort();
    assert_chosen(StringArray::from(words), "prefixes", 17.0);
}

#[test]
fn repeats_are_stored_once() {
    let rng = &mut rng();
    let sequence = Vec::from_iter((0..ROWS + 8).map(|_| rng.random_range(0..1 << 16)));
    assert_chosen(
        Int32Array::from_iter_values((0..ROWS).map(|row| sequence[row % 500])),
        "repeats",
        0.4,
    );
    let windows = sequence.windows(8).map(|window| Some(window.iter().copied().map(Some)));
    assert_chosen(
        ListArray::from_iter_primitive::<types::Int32Type, _, _>(windows),
        "repeats",
        16.6,
    );
}

#[test]
fn a_nearly_constant_chunk_is_tiny() {
    let array =
        StringArray::from_iter_values((0..1 << 17).map(|row| ["army", "navy"][row / 100_000]));
    let column = CompressedColumn::encode(&array, None).unwrap();
    let chunk = &column.chunks()[0];
    assert!(chunk.place().end - chunk.place().start <= 256 && chunk.bytes().len() > 1024);
    assert_same(&column.decode().unwrap(), &array);
}

#[test]
fn a_forced_feature_is_refused_for_a_release_that_lacks_it() {
    let array: ArrayRef = Arc::new(Int32Array::from(vec![1, 2, 3]));
    let options = WriteOptions::default().with_readable_by(Release::V0_1);
    assert_eq!(
        encode(&array, options.with_encoding("x", Encoding::Tiers)).unwrap_err().to_string(),
        r#"column "x": it needs "tiers", which release 0.1 cannot read"#
    );
}

#[test]
fn nulls_cost_little() {
    let rng = &mut rng();
    let values: Vec<i32> = (0..ROWS).map(|_| rng.random()).collect();
    let mut with_valid = |valid: &mut dyn FnMut(usize, &mut SmallRng) -> bool| {
        Int32Array::new(
            values.clone().into(),
            Some(NullBuffer::from_iter((0..ROWS).map(|row| valid(row, rng)))),
        )
    };
    assert_chosen(with_valid(&mut |_, rng| rng.random_bool(0.1)), "sparse", 4.0);
    assert_chosen(with_valid(&mut |_, rng| rng.random_bool(0.01)), "sparse", 0.62);
    assert_chosen(with_valid(&mut |row, _| row / 5000 == 3), "sparse", 4.25);
}

/// The promise in `docs/limits.md`.
#[test]
fn incompressible_data_barely_grows() {
    let rng = &mut rng();
    let len = 200_000;
    let noise: Vec<u8> = (0..16 * len).map(|_| rng.random()).collect();
    let fixed = |data_type: DataType| {
        let data = arrow_data::ArrayData::builder(data_type).len(len).add_buffer(noise[..].into());
        make_array(data.align_buffers(true).build().unwrap())
    };
    let types = [
        DataType::Boolean,
        DataType::UInt8,
        DataType::Float32,
        DataType::Float64,
        DataType::FixedSizeBinary(1),
        DataType::FixedSizeBinary(16),
    ];
    let binary: ArrayRef = Arc::new(BinaryArray::from_iter_values(
        noise.chunks(40).map(|row| &row[usize::from(row[0] % 32)..]),
    ));
    for array in types.into_iter().map(fixed).chain([binary]) {
        let raw = array.to_data().get_slice_memory_size().unwrap();
        let size = CompressedColumn::encode(&array, None).unwrap().as_bytes().len();
        assert!(
            size <= raw + raw / 100 + 1024,
            "{raw} bytes of {} grew to {size}",
            array.data_type()
        );
    }
}

#[test]
fn later_chunks_share_tables() {
    let rng = &mut rng();
    let cities: Vec<String> = (0..500).map(|_| format!("{:x}", rng.random::<u128>())).collect();
    let array =
        StringArray::from_iter_values((0..3 << 17).map(|_| &cities[rng.random_range(0..500)]));
    let column = CompressedColumn::encode(&array, None).unwrap();
    let places: Vec<_> = column.chunks().iter().map(|chunk| chunk.place()).collect();
    // The one table stands before the first chunk, and nothing between the others.
    assert!(places[0].start > 8000 && places.len() == 3);
    assert_eq!((places[0].end, places[1].end), (places[1].start, places[2].start));
}
