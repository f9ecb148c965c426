//! Fields in bricks, and error bounds on floats of 16 bits.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type, UInt16Type};
use arrow_array::{Array, ArrayRef, FixedSizeListArray, Float16Array, Float32Array, UInt16Array};
use arrow_schema::{DataType, Field};
use fletch_codec::{CompressedColumn, ErrorBound, Release, WriteOptions};
use half::{bf16, f16};

const BOUND: f32 = 1e-3;

fn options() -> WriteOptions {
    WriteOptions::default().with_error_bound("x", ErrorBound::absolute(BOUND.into()).unwrap())
}

fn field(data_type: &DataType, metadata: &[(&str, &str)]) -> Field {
    let metadata = metadata.iter().map(|&(key, value)| (key.into(), value.into()));
    Field::new("x", data_type.clone(), true).with_metadata(metadata.collect())
}

/// Waves along every axis, in row-major order.
fn waves(shape: &[usize]) -> Float32Array {
    let value = |mut row: usize| {
        let mut sum = 0.0;
        for &len in shape.iter().rev() {
            sum += ((row % len) as f32 / 3.0).sin();
            row /= len;
        }
        sum
    };
    (0..shape.iter().product()).map(value).collect()
}

fn encode(values: &Float32Array, shape: &[usize], options: WriteOptions) -> CompressedColumn {
    let field = field(values.data_type(), &[("fletch.shape", &format!("{shape:?}"))]);
    CompressedColumn::encode_field(field, values, options).unwrap()
}

fn has_bricks(column: &CompressedColumn) -> bool {
    column.chunks().iter().all(|chunk| chunk.encodings().contains("bricks"))
}

fn assert_near(found: &dyn Array, given: &Float32Array) {
    assert_eq!(found.len(), given.len());
    for (found, given) in found.as_primitive::<Float32Type>().values().iter().zip(given.values()) {
        assert!(found.to_bits() == given.to_bits() || (found - given).abs() <= BOUND);
    }
}

#[test]
fn a_shape_makes_a_field_smaller_within_its_bound() {
    for shape in [&[300, 200][..], &[9, 40, 70], &[2, 1, 5, 40, 70], &[90, 80, 3], &[1100, 1000]] {
        let values = waves(shape);
        let column = encode(&values, shape, options());
        let old = encode(&values, shape, options().with_readable_by(Release::V0_1));
        assert!(has_bricks(&column) && !has_bricks(&old), "{shape:?}");
        assert!(2 * column.as_bytes().len() < old.as_bytes().len(), "{shape:?}");
        let decoded = column.decode().unwrap();
        assert_near(&decoded, &values);
        assert_eq!(&column.slice(4321, 9000).unwrap(), &decoded.slice(4321, 9000));
        assert_eq!(&column.take(&[777]).unwrap(), &decoded.slice(777, 1));
    }
}

#[test]
fn interleaved_sensors_are_predicted_each_from_itself() {
    let reading = |row: usize| (row % 4 * 50) as f32 + (row as f32 / 9000.0).sin();
    let values = Float32Array::from_iter_values((0..40_000).map(reading));
    let column = encode(&values, &[10_000, 4], options());
    assert!(has_bricks(&column) && column.as_bytes().len() < 40_000 * 2 / 8);
    assert_near(&column.decode().unwrap(), &values);
}

#[test]
fn holes_cost_their_neighbours_little() {
    let shape = [8, 64, 96];
    let sea = waves(&shape);
    let whole = encode(&sea, &shape, options()).as_bytes().len();
    for (land, bound) in [(f32::NAN, "abs:1e-3"), (-9999.0, "abs:1e-3,fill:-9999")] {
        let is_land = |row: usize| row % 96 > 40 + row / 96 % 64 / 2;
        let coast = sea.values().iter().enumerate();
        let mut coast = Vec::from_iter(coast.map(|(row, &x)| if is_land(row) { land } else { x }));
        coast[5000] = f32::INFINITY;
        let coast = Float32Array::from(coast);
        let options = WriteOptions::default().with_error_bound("x", bound.parse().unwrap());
        let column = encode(&coast, &shape, options);
        assert!(has_bricks(&column) && column.as_bytes().len() < whole);
        assert_near(&column.decode().unwrap(), &coast);
    }
}

#[test]
fn a_column_of_tensors_has_bricks() {
    let values = waves(&[20, 24, 40]);
    let item = Arc::new(Field::new("item", DataType::Float32, true));
    let lists = FixedSizeListArray::new(item, 960, Arc::new(values.clone()), None);
    let extension = [
        ("ARROW:extension:name", "arrow.fixed_shape_tensor"),
        ("ARROW:extension:metadata", r#"{"shape": [24, 40]}"#),
    ];
    let field = field(lists.data_type(), &extension);
    let column = CompressedColumn::encode_field(field, &lists, options()).unwrap();
    assert!(has_bricks(&column));
    let rows = column.take(&[13, 2]).unwrap();
    assert_near(&rows.as_fixed_size_list().value(0), &values.slice(13 * 960, 960));
    assert_near(&rows.as_fixed_size_list().value(1), &values.slice(2 * 960, 960));
}

#[test]
fn a_shape_that_does_not_fit_is_only_metadata() {
    let values = waves(&[50, 50]);
    for shape in
        ["[7, 300]", "[0, 50]", "[18446744073709551615, 9]", "[-1]", "[]", "{", "[1, 2500]"]
    {
        let field = field(values.data_type(), &[("fletch.shape", shape)]);
        let column = CompressedColumn::encode_field(field, &values, options()).unwrap();
        assert_near(&column.decode().unwrap(), &values);
    }
}

#[test]
fn every_float_of_16_bits_keeps_its_bound() {
    let halves: ArrayRef =
        Arc::new(Float16Array::from_iter_values((0..=u16::MAX).map(f16::from_bits)));
    let brains: ArrayRef = Arc::new(UInt16Array::from_iter_values(0..=u16::MAX));
    let floats = |array: &ArrayRef| -> Vec<(u16, f64)> {
        match array.as_primitive_opt::<Float16Type>() {
            Some(halves) => halves.values().iter().map(|x| (x.to_bits(), x.to_f64())).collect(),
            None => {
                let bits = array.as_primitive::<UInt16Type>().values().iter();
                bits.map(|&bits| (bits, bf16::from_bits(bits).to_f64())).collect()
            }
        }
    };
    for array in [halves, brains] {
        for text in ["abs:0.01", "abs:3,fill:8", "abs:1e-12", "abs:4e4", "abs:1e300", "rel:1e-3"] {
            let bound: ErrorBound = text.parse().unwrap();
            let options = WriteOptions::default().with_error_bound("x", bound);
            let field = field(array.data_type(), &[("fletch.dtype", "bfloat16")]);
            let column = CompressedColumn::encode_field(field, &array, options).unwrap();
            let most = column.error_bound().unwrap();
            let pairs = floats(&array).into_iter().zip(floats(&column.decode().unwrap()));
            let changed =
                pairs.filter(|(given, found)| given.0 != found.0).inspect(|(given, found)| {
                    let is_fill = [given.1, found.1].map(Some).contains(&bound.fill());
                    assert!((given.1 - found.1).abs() <= most && !is_fill, "{text}: {given:?}");
                });
            assert!(changed.count() > 0, "{text}");
        }
    }
}
