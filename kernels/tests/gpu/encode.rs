//! The GPU writes the CPU's bytes.

use arrow_array::{Array, Decimal128Array, Float64Array, Int32Array, UInt64Array, new_null_array};
use arrow_schema::{DataType, IntervalUnit};
use fletch_codec::layout::ROW_GROUP_ROWS;
use fletch_codec::{CompressedColumn, Encoding};
use fletch_kernels::{Error, Gpu, Scheme, max_encoded_bytes};
use proptest::prelude::*;
use proptest::sample::select;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::generate::{any_len, array, flat_types};
use crate::model::assert_same;
use crate::{config, gpu};

fn schemes() -> Vec<Encoding> {
    Encoding::ALL.iter().copied().filter(|encoding| encoding.options().is_some()).collect()
}

pub(crate) fn numeric_types() -> Vec<DataType> {
    let has_limbs = |data_type: &DataType| matches!(data_type, DataType::Interval(unit) if *unit != IntervalUnit::YearMonth);
    flat_types()
        .into_iter()
        .filter(|data_type| data_type.is_primitive() && !has_limbs(data_type))
        .collect()
}

#[track_caller]
fn assert_same_bytes(actual: &[u8], expected: &[u8]) {
    // From the end, since any difference changes the checksums at the start.
    let last = actual.iter().zip(expected).rposition(|(a, b)| a != b);
    assert_eq!((actual.len(), last), (expected.len(), None), "the length and the last difference");
}

/// Returns the column that both have written.
pub(crate) fn check(gpu: &Gpu, array: &dyn Array, encoding: Encoding) -> CompressedColumn {
    let expected = CompressedColumn::encode(array, Some(encoding)).unwrap();
    check_bytes(gpu, array, encoding.into(), &expected);
    expected
}

pub(crate) fn check_bytes(
    gpu: &Gpu,
    array: &dyn Array,
    scheme: Scheme,
    expected: &CompressedColumn,
) {
    // The device gets the rows at an offset, and a dirty buffer to write to.
    let margin = new_null_array(array.data_type(), array.len() % 2 * 11);
    let padded = arrow_select::concat::concat(&[&margin, array]).unwrap();
    let on_device = gpu.upload(&padded).unwrap().slice(margin.len(), array.len());
    let out = gpu
        .upload_bytes(&vec![0xa5; max_encoded_bytes(array.data_type(), array.len()).unwrap()])
        .unwrap();
    match gpu.encode_into(&on_device, scheme, &out) {
        Ok(bytes) => assert_same_bytes(&gpu.download_bytes(&bytes).unwrap(), expected.as_bytes()),
        Err(Error::Unsupported(_)) => {
            let values = array.as_any().downcast_ref::<arrow_array::Decimal256Array>().unwrap();
            assert!(values.iter().flatten().any(|value| value.to_i128().is_none()));
        }
        Err(error) => panic!("{error}"),
    }
}

proptest! {
    #![proptest_config(config(600))]

    #[test]
    #[ignore = "needs a GPU"]
    fn any_scheme(data_type in select(numeric_types()), encoding in select(schemes()), len in any_len(), seed: u64) {
        check(&gpu(), &array(&data_type, len, &mut SmallRng::seed_from_u64(seed)), encoding);
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn alp(data_type in select(vec![DataType::Float32, DataType::Float64]), len in any_len(), seed: u64) {
        check(&gpu(), &array(&data_type, len, &mut SmallRng::seed_from_u64(seed)), Encoding::Alp);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn several_chunks() {
    let gpu = gpu();
    let rng = &mut SmallRng::seed_from_u64(7);
    let types = [DataType::Int32, DataType::UInt64, DataType::Int16].into_iter().cycle();
    for (encoding, data_type) in
        schemes().into_iter().zip(types).chain([(Encoding::Alp, DataType::Float64)])
    {
        check(&gpu, &array(&data_type, ROW_GROUP_ROWS + rng.random_range(1..3000), rng), encoding);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_wide_value_that_no_sample_sees() {
    let value = |wide: i128| move |row: i128| if row == 1500 { wide } else { row };
    for encoding in [Encoding::Fl, Encoding::Afl, Encoding::DeltaAfl] {
        check(
            &gpu(),
            &Int32Array::from_iter_values((0..3000).map(value(1 << 20)).map(|x| x as i32)),
            encoding,
        );
        check(&gpu(), &Decimal128Array::from_iter_values((0..3000).map(value(1 << 70))), encoding);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn decimals_widen_chunk_by_chunk() {
    let value = |row: usize| if row == ROW_GROUP_ROWS + 5 { -1 << 100 } else { row as i128 % 1000 };
    let array = Decimal128Array::from_iter_values((0..2 * ROW_GROUP_ROWS + 9).map(value));
    let gpu = gpu();
    check(&gpu, &array, Encoding::Pafl);
    let column =
        gpu.open(gpu.encode(&gpu.upload(&array).unwrap(), Encoding::Aafl).unwrap()).unwrap();
    assert_same(&gpu.download(&gpu.decode(&column).unwrap()).unwrap(), &array);
}

#[test]
#[ignore = "needs a GPU"]
fn the_worst_case_fits_its_bound() {
    let gpu = gpu();
    let rng = &mut SmallRng::seed_from_u64(7);
    let value = |row: usize| match row % 500 {
        0 => Some(if row.is_multiple_of(1000) { 1e15 } else { -1e15 }),
        1 => None,
        _ => Some(f64::from_bits(rng.random())),
    };
    let array = Float64Array::from_iter((0..5121).map(value));
    for encoding in schemes().into_iter().chain([Encoding::Alp]) {
        check(&gpu, &array, encoding);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn every_given_width() {
    let gpu = gpu();
    let rng = &mut SmallRng::seed_from_u64(7);
    for width in 0..=64 {
        let array = UInt64Array::from_iter_values(
            (0..1100).map(|_| rng.random::<u64>().unbounded_shr(64 - width)),
        );
        let on_device = gpu.upload(&array).unwrap();
        for (scheme, encoding) in
            [(Scheme::afl(width), Encoding::Afl), (Scheme::fl(width), Encoding::Fl)]
        {
            let bytes = gpu.download_bytes(&gpu.encode(&on_device, scheme).unwrap()).unwrap();
            assert_same_bytes(
                &bytes,
                CompressedColumn::encode(&array, Some(encoding)).unwrap().as_bytes(),
            );
        }
        if width > 0 {
            let error = gpu.encode(&on_device, Scheme::afl(width - 1)).unwrap_err();
            assert!(error.to_string().contains("needs more bits"), "{error}");
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn an_empty_array_is_encoded_whatever_the_memory_held() {
    let gpu = gpu();
    let empty = gpu.upload(&UInt64Array::from(vec![0; 0])).unwrap();
    for scheme in [Scheme::afl(3), Encoding::Afl.into()] {
        drop(Vec::from_iter((0..50).map(|_| gpu.upload_bytes(&[0xff; 512]).unwrap())));
        assert!(gpu.open(gpu.encode(&empty, scheme).unwrap()).unwrap().is_empty());
    }
}

#[test]
#[ignore = "needs a GPU"]
fn impossible_requests_are_refused() {
    let gpu = gpu();
    let array = gpu.upload(&Int32Array::from_iter_values(0..5000)).unwrap();
    let message = |result: fletch_kernels::Result<_>| result.map(drop).unwrap_err().to_string();
    assert_eq!(message(gpu.encode(&array, Encoding::Alp)), "the GPU cannot encode Int32 as alp");
    assert_eq!(message(gpu.encode(&array, Scheme::afl(33))), "Int32 cannot be packed at 33 bits");
    let out = gpu.alloc(4096).unwrap();
    assert!(message(gpu.encode_into(&array, Encoding::Afl, &out)).contains("cannot hold"));
    assert!(
        message(gpu.encode_into(&array, Encoding::Afl, &out.slice(4..4096)))
            .contains("multiple of 128")
    );
}
