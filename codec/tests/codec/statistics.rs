//! Statistics are true of their row group.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::*;
use arrow_schema::DataType;
use fletch_codec::{ColumnStatistics, WriteOptions};
use proptest::prelude::*;
use rand::SeedableRng;
use rand::rngs::SmallRng;

use crate::generate::{array, flat_types};
use crate::model::{Value, assert_same, rows};
use crate::{batch_of, config, open, write};

fn statistics(array: ArrayRef) -> ColumnStatistics {
    open(write(&[batch_of(array)], WriteOptions::default())).footer().statistics(0).unwrap()
}

/// Bytes that sort as the value does.
fn sortable(value: &Value, data_type: &DataType) -> Option<Vec<u8>> {
    let Value::Bytes(mut bytes) = value.clone() else { return None };
    if data_type.is_primitive() {
        bytes.reverse();
        if data_type.is_floating() && bytes[0] >= 128 {
            bytes.iter_mut().for_each(|byte| *byte = !*byte);
        } else if !data_type.is_unsigned_integer() {
            bytes[0] ^= 128;
        }
    }
    Some(bytes)
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn bounds_hold(data_type in prop::sample::select(flat_types()), len in 1..200usize, seed: u64) {
        let array = array(&data_type, len, &mut SmallRng::seed_from_u64(seed));
        let statistics = statistics(array.clone());
        let values: Vec<_> = rows(&array).iter().filter_map(|value| sortable(value, &data_type)).collect();
        prop_assert_eq!(statistics.null_counts.value(0) as usize, len - values.len());
        let [min, max] = [&statistics.mins, &statistics.maxes].map(|bounds| sortable(&rows(bounds)[0], &data_type));
        if statistics.exact.value(0) {
            prop_assert_eq!((min.as_ref(), max.as_ref()), (values.iter().min(), values.iter().max()));
        } else if let (Some(min), Some(max)) = (min, max) {
            prop_assert!(values.iter().all(|value| (&min..=&max).contains(&value)));
        } else {
            let unbounded = matches!(data_type, DataType::Interval(_) | DataType::FixedSizeBinary(0));
            prop_assert!(unbounded || values.iter().all(|value| value.is_empty()) || values.iter().any(|value| value.len() > 64));
        }
    }
}

#[test]
fn floats_are_in_total_order() {
    let floats = |values: &[f64]| Arc::new(Float64Array::from(values.to_vec()));
    let statistics = statistics(floats(&[0.0, f64::NAN, -0.0, f64::INFINITY]));
    assert_same(&statistics.mins, &*floats(&[-0.0]));
    assert_same(&statistics.maxes, &*floats(&[f64::NAN]));
}

#[test]
fn long_strings_get_loose_bounds_of_whole_characters() {
    let statistics = statistics(Arc::new(StringArray::from(vec!["数".repeat(30)])));
    let bound = |bounds: &ArrayRef| bounds.as_string::<i32>().value(0).to_owned();
    assert_eq!(
        (bound(&statistics.mins), bound(&statistics.maxes)),
        ("数".repeat(21), "数".repeat(20) + "敱")
    );
    assert!(!statistics.exact.value(0));
}

#[test]
fn zones_have_their_own_bounds_only_where_those_differ() {
    // The first row group rises and ends in nulls. The second has the same values throughout.
    let value = |row: i32| match row {
        ..16_384 => Some(row),
        16_384..20_000 => None,
        _ => (row % 100 > 0).then_some(row % 7),
    };
    let batch = batch_of(Arc::new(Int32Array::from_iter((0..30_000).map(value))));
    let reader = open(write(&[batch], WriteOptions::default().with_row_group_rows(20_000)));
    reader.verify().unwrap();
    let zones = reader.footer().zone_statistics(0, 0..2).unwrap();
    assert_same(&zones.mins, &Int32Array::from(vec![Some(0), Some(8192), None, Some(0), Some(0)]));
    assert_same(
        &zones.maxes,
        &Int32Array::from(vec![Some(8191), Some(16_383), None, Some(6), Some(6)]),
    );
    assert_same(
        &zones.null_counts,
        &UInt64Array::from(vec![Some(0), Some(0), Some(3616), None, None]),
    );
    assert_same(&zones.exact, &BooleanArray::from(vec![true, true, false, false, false]));
    assert_same(&reader.footer().zone_statistics(0, 1..2).unwrap().maxes, &zones.maxes.slice(3, 2));
}
