//! `Gpu::compress`, bricks, and the tiers that the GPU writes.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float32Type;
use arrow_array::{
    Array, ArrayRef, Decimal128Array, Float32Array, Float64Array, Int16Array, Int32Array,
    UInt16Array, UInt64Array, make_array,
};
use arrow_schema::{DataType, Field};
use fletch_codec::{CompressedColumn, Encoding, ErrorBound, WriteOptions};
use fletch_kernels::{DeviceColumn, Gpu};
use proptest::prelude::*;
use proptest::sample::select;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::{config, gpu};

fn field(array: &dyn Array, key: &str, value: &str) -> Field {
    Field::new("x", array.data_type().clone(), true)
        .with_metadata([(key.into(), value.into())].into())
}

/// Checks that the GPU decodes and takes what the CPU does, from bytes whose checksums hold.
fn as_on_host(gpu: &Gpu, column: &DeviceColumn) -> CompressedColumn {
    let bytes = gpu.download_bytes(column.as_bytes().unwrap()).unwrap();
    let on_host = CompressedColumn::from_bytes(bytes.into()).unwrap();
    assert_eq!(column.field(), on_host.field());
    assert!(gpu.download(&gpu.decode(column).unwrap()).unwrap() == on_host.decode().unwrap());
    let len = column.len() as u64;
    let rows = UInt64Array::from_iter_values((0..len.min(200)).map(|i| (i / 4 * 7919 + i) % len));
    let taken = gpu.take(column, &gpu.upload(&rows).unwrap()).unwrap();
    assert!(gpu.download(&taken).unwrap() == on_host.take(rows.values()).unwrap());
    on_host
}

fn compress(
    gpu: &Gpu,
    field: &Field,
    array: &dyn Array,
    bound: Option<ErrorBound>,
) -> CompressedColumn {
    as_on_host(gpu, &gpu.compress(field, &gpu.upload(array).unwrap(), None, bound).unwrap())
}

fn uses(column: &CompressedColumn, name: &str) -> bool {
    column.chunks().iter().all(|chunk| chunk.encodings().contains(name))
}

/// Waves along every axis, with noise, and NaN in a share of the lines' ends.
fn sea(shape: &[usize], noise: f64, land: f64, rng: &mut SmallRng) -> Vec<f64> {
    let value = |row: usize| {
        let (mut rest, mut sum) = (row, 0.0);
        for &len in shape.iter().rev() {
            sum += ((rest % len) as f64 / 5.0).sin();
            rest /= len;
        }
        let is_land = (row as f64 / 37.0).fract() < land;
        if is_land { f64::NAN } else { sum + noise * rng.random::<f64>().powi(9) }
    };
    (0..shape.iter().product()).map(value).collect()
}

fn shapes() -> impl Strategy<Value = Vec<usize>> {
    prop_oneof![
        (20..70usize, 20..100usize).prop_map(|(h, w)| vec![h, w]),
        (3..10usize, 8..20usize, 25..70usize).prop_map(|(z, h, w)| vec![z, h, w]),
        (20..40usize, 25..40usize, 2..4usize).prop_map(|(h, w, c)| vec![h, w, c]),
        (600..2500usize, 2..5usize).prop_map(|(n, c)| vec![n, c]),
    ]
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    #[ignore = "needs a GPU"]
    fn fields_are_written_as_the_cpu_rounds_them(
        shape in shapes(),
        noise in select(&[0.0, 0.1, 1e4][..]),
        land in select(&[0.0, 0.0, 0.3, 0.97][..]),
        bound in select(&["abs:1e-3", "rel:1e-2", "abs:9"][..]),
        (is_wide, seed) in any::<(bool, u64)>(),
    ) {
        let values = sea(&shape, noise, land, &mut SmallRng::seed_from_u64(seed));
        let array: ArrayRef = match is_wide {
            true => Arc::new(Float64Array::from(values)),
            false => Arc::new(Float32Array::from_iter_values(values.iter().map(|&x| x as f32))),
        };
        let field = field(&array, "fletch.shape", &format!("{shape:?}"));
        let bound: ErrorBound = bound.parse().unwrap();
        let options = WriteOptions::default().with_error_bound("x", bound);
        let forced = options.with_encoding("x", Encoding::Bricks);
        let by_cpu = CompressedColumn::encode_field(field.clone(), &array, forced).unwrap();
        let gpu = gpu();
        as_on_host(&gpu, &gpu.load(&by_cpu).unwrap());
        let by_gpu = compress(&gpu, &field, &array, Some(bound));
        prop_assert!(by_gpu.decode().unwrap() == by_cpu.decode().unwrap());
        // Where floats are coarse beside the bound, some miss it, and must be stored exactly.
        if is_wide || noise < 1.0 {
            prop_assert!(uses(&by_gpu, "bricks"));
            prop_assert!(by_gpu.as_bytes().len() < by_cpu.as_bytes().len() * 3 / 2);
        }
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn weights_are_written_in_tiers(
        len in prop_oneof![1020..1030usize, 500..9000usize],
        offset in 0..3usize,
        seed: u64,
    ) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let weight = |_| match rng.random_bool(0.01) {
            true => f32::from_bits(rng.random()),
            false => (rng.random::<f32>() - rng.random::<f32>()) / 20.0,
        };
        let singles = Float32Array::from_iter_values((0..len).map(weight));
        let brains: UInt16Array = singles.unary(|x| (x.to_bits() >> 16) as u16);
        let gpu = gpu();
        for array in [&singles as &dyn Array, &brains] {
            let on_gpu = gpu.upload(array).unwrap().slice(offset, len - offset);
            let column = gpu.compress(&field(array, "", ""), &on_gpu, None, None).unwrap();
            let column = as_on_host(&gpu, &column);
            prop_assert!(column.decode().unwrap() == array.slice(offset, len - offset));
            prop_assert!(uses(&column, "tiers"));
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn bricks_decode_under_every_map() {
    let shape = [5, 20, 50];
    let values = sea(&shape, 0.0, 0.0, &mut SmallRng::seed_from_u64(1));
    let each = || values.iter().copied();
    let cents = |x: f64| if x > 2.5 { x } else { (100.0 * x).round() / 100.0 };
    let arrays: [(ArrayRef, &str); 4] = [
        (Arc::new(Int16Array::from_iter_values(each().map(|x| (900.0 * x) as i16))), "bricks"),
        (Arc::new(Float32Array::from_iter_values(each().map(|x| (x + 9.0) as f32))), "bricks"),
        (Arc::new(Float64Array::from_iter_values(each().map(cents))), "alp"),
        (Arc::new(Decimal128Array::from_iter_values(each().map(|x| (1e6 * x) as i128))), "bricks"),
    ];
    let gpu = gpu();
    for (array, map) in arrays {
        let field = field(&array, "fletch.shape", &format!("{shape:?}"));
        let column =
            CompressedColumn::encode_field(field, &array, WriteOptions::default()).unwrap();
        assert!(uses(&column, "bricks") && uses(&column, map), "{}", array.data_type());
        assert!(as_on_host(&gpu, &gpu.load(&column).unwrap()).decode().unwrap() == array);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn several_chunks_are_ready_to_read() {
    let gpu = gpu();
    let shape = [1100, 1000];
    let values = sea(&shape, 0.1, 0.0, &mut SmallRng::seed_from_u64(1));
    let floats = Float32Array::from_iter_values(values.iter().map(|&x| x as f32));
    let shaped = field(&floats, "fletch.shape", &format!("{shape:?}"));
    let bound = ErrorBound::absolute(1e-3).ok();
    let column = compress(&gpu, &shaped, &floats, bound);
    assert!(uses(&column, "bricks") && column.chunks().len() == 2);
    let decoded = column.decode().unwrap();
    let pairs = decoded.as_primitive::<Float32Type>().values().iter().zip(floats.values());
    assert!(pairs.into_iter().all(|(found, given)| (found - given).abs() <= 1e-3));

    let brains: UInt16Array = floats.unary(|x| ((x * 1e4).sin().to_bits() >> 16) as u16);
    let with_nulls = Int32Array::from_iter((0..300_000).map(|row| (row % 9 > 0).then_some(row)));
    let wide =
        Decimal128Array::from_iter_values((0..200_000).map(|row| row << (row / 131_072 * 70)));
    for array in [&brains as &dyn Array, &with_nulls, &wide, &wide.slice(0, 0)] {
        let column = compress(&gpu, &field(array, "", ""), array, None);
        assert!(column.decode().unwrap().as_ref() == array);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_chunk_may_have_several_pages_of_checksums() {
    let rng = &mut SmallRng::seed_from_u64(1);
    let noise = Float32Array::from_iter_values((0..1 << 22).map(|_| rng.random()));
    let field = field(&noise, "fletch.shape", "[4, 1024, 1024]");
    let column = compress(&gpu(), &field, &noise, ErrorBound::absolute(1e-4).ok());
    assert!(column.chunks().len() == 1 && column.as_bytes().len() > 5 << 20);
}

#[test]
#[ignore = "needs a GPU"]
fn two_kinds_of_exception_leave_a_field_in_rows() {
    let mut values = sea(&[40, 40], 0.0, 0.2, &mut SmallRng::seed_from_u64(1));
    values[900] = f64::INFINITY;
    let array = Float64Array::from(values);
    let field = field(&array, "fletch.shape", "[40, 40]");
    let column = compress(&gpu(), &field, &array, ErrorBound::absolute(0.1).ok());
    assert!(uses(&column, "delta-aafl"));
    assert_eq!(column.get(900).unwrap().as_ref(), &array.slice(900, 1) as &dyn Array);
}

#[test]
#[ignore = "needs a GPU"]
fn floats_of_16_bits_are_rounded_as_by_the_cpu() {
    let gpu = gpu();
    let rng = &mut SmallRng::seed_from_u64(1);
    let bits = (0..150_000).map(|row| match row % 50 {
        0 => 0x7fff - row as u16 % 2 * 0x3f00,
        _ => rng.random_range(0x3000..0x3f00) | (row as u16) << 15,
    });
    let brains = UInt16Array::from_iter_values(bits);
    let halves = brains.to_data().into_builder().data_type(DataType::Float16).build().unwrap();
    for array in [Arc::new(brains), make_array(halves)] {
        for bound in ["abs:0.05", "rel:1e-2,fill:0.5"] {
            let bound: ErrorBound = bound.parse().unwrap();
            let field = field(&array, "fletch.dtype", "bfloat16");
            let by_gpu = compress(&gpu, &field, &array, Some(bound));
            let options = WriteOptions::default().with_error_bound("x", bound);
            let by_cpu = CompressedColumn::encode_field(field, &array, options).unwrap();
            assert_eq!(by_gpu.error_bound(), by_cpu.error_bound());
            assert!(by_gpu.decode().unwrap() == by_cpu.decode().unwrap());
            assert!(by_gpu.as_bytes().len() < array.len());
        }
    }
}
