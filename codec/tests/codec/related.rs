//! Random tables whose columns follow from one another.

use std::sync::Arc;

use arrow_array::types::Int16Type;
use arrow_array::{
    ArrayRef, Decimal128Array, DictionaryArray, Float64Array, Int8Array, Int32Array, Int64Array,
    StringArray, StringViewArray, UInt16Array,
};
use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};

/// A key, and columns that equal it, lie near it or are a function of it, with nulls and with rows
/// that break the rule.
pub(crate) fn related_columns(len: usize, rng: &mut SmallRng) -> Vec<ArrayRef> {
    let distinct = *[12, 100, 700].choose(rng).unwrap();
    let first = *[0, -50, 1 << 20, i64::MAX - 2000].choose(rng).unwrap();
    let is_skewed = rng.random();
    let keys = Vec::from_iter((0..len).map(|_| {
        let most = if is_skewed { rng.random_range(1..=distinct) } else { distinct };
        rng.random_range(0..most)
    }));
    let key_type = rng.random_range(0..9);
    let mut columns = vec![typed(key_type, keys.iter().map(|key| Some(first + key)))];
    for _ in 0..rng.random_range(1..4) {
        let nulls = *[0.0, 0.0, 0.03, 0.3].choose(rng).unwrap();
        let misses = *[0.0, 0.02].choose(rng).unwrap();
        let width = *[6, 14, 60].choose(rng).unwrap();
        let table = Vec::from_iter((0..distinct).map(|_| rng.random_range(0..1 << width)));
        let is_function = rng.random();
        let spread = *[1, 3].choose(rng).unwrap();
        let data_type = if is_function { rng.random_range(0..9) } else { key_type };
        let value = |&key: &i64| {
            let key = if rng.random_bool(misses) { rng.random_range(0..distinct) } else { key };
            let value = match is_function {
                true => table[key as usize],
                false => first + key - rng.random_range(0..spread),
            };
            (!rng.random_bool(nulls)).then_some(value)
        };
        columns.push(typed(data_type, keys.iter().map(value)));
    }
    columns.shuffle(rng);
    columns
}

fn typed(kind: u8, values: impl Iterator<Item = Option<i64>>) -> ArrayRef {
    let text = |value: Option<i64>| value.map(|value| format!("label {value}"));
    match kind {
        0 => Arc::new(Int8Array::from_iter(values.map(|value| Some(value? as i8)))),
        1 => Arc::new(UInt16Array::from_iter(values.map(|value| Some(value? as u16)))),
        2 => Arc::new(Int32Array::from_iter(values.map(|value| Some(value? as i32)))),
        3 => Arc::new(Int64Array::from_iter(values)),
        4 => Arc::new(Decimal128Array::from_iter(values.map(|value| Some(value?.into())))),
        5 => Arc::new(Float64Array::from_iter(values.map(|value| match value? % 97 {
            0 => Some(-0.0),
            _ => Some(f64::from(value? as i32) / 100.0),
        }))),
        6 => Arc::new(StringArray::from_iter(values.map(text))),
        7 => Arc::new(StringViewArray::from_iter(values.map(text))),
        _ => {
            let labels = Vec::from_iter(values.map(text));
            Arc::new(DictionaryArray::<Int16Type>::from_iter(labels.iter().map(Option::as_deref)))
        }
    }
}
