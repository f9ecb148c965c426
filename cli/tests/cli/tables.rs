//! Tables that several tests use.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Field, Int8Type, Schema};

pub(crate) fn trips() -> RecordBatch {
    let rows = 0..10_000_i64;
    let fares = rows.clone().map(|row| match row % 1000 {
        0 => None,
        1 => Some(-0.0),
        2 => Some(f64::from_bits(0x7ff8_0000_0000_0123)),
        cents => Some(cents as f64 / 100.0),
    });
    let fields = vec![
        Field::new("id", DataType::Int64, false),
        Field::new("a=b", DataType::Float64, true).with_metadata(pair("unit", "EUR")),
        Field::new("city", DataType::Utf8, false),
    ];
    let columns: Vec<ArrayRef> = vec![
        Arc::new(Int64Array::from_iter_values(rows.clone())),
        Arc::new(Float64Array::from_iter(fares)),
        Arc::new(StringArray::from_iter_values(rows.map(|row| format!("city {}", row % 7)))),
    ];
    let schema = Schema::new_with_metadata(fields, pair("source", "meter"));
    RecordBatch::try_new(Arc::new(schema), columns).unwrap()
}

fn pair(key: &str, value: &str) -> HashMap<String, String> {
    HashMap::from([(key.to_owned(), value.to_owned())])
}

/// A column of labels, at the top level and inside a struct.
pub(crate) fn labels(values: &[String], ordered: bool) -> RecordBatch {
    let keys = (0..values.len()).rev().map(|key| Some(key as i8)).chain([None]);
    let values = Arc::new(StringArray::from_iter_values(values));
    let array: ArrayRef = Arc::new(DictionaryArray::<Int8Type>::new(keys.collect(), values));
    let field = Field::new("label", array.data_type().clone(), true).with_dict_is_ordered(ordered);
    let nested = StructArray::from(vec![(Arc::new(field.clone()), array.clone())]);
    let schema = Schema::new(vec![field, Field::new("nested", nested.data_type().clone(), false)]);
    RecordBatch::try_new(Arc::new(schema), vec![array, Arc::new(nested)]).unwrap()
}

pub(crate) fn numbered(numbers: std::ops::Range<i32>) -> Vec<String> {
    numbers.map(|number| format!("label {number}")).collect()
}

/// A smooth series `t` from -100 to 100 that no decimal spells, with -9999 in each 1,000th row.
pub(crate) fn wave() -> RecordBatch {
    let value = |row| if row % 1000 == 7 { -9999.0 } else { 100.0 * (row as f32 / 300.0).sin() };
    column("t", Float32Array::from_iter_values((0..20_000).map(value)))
}

pub(crate) fn column(name: &str, array: impl Array + 'static) -> RecordBatch {
    RecordBatch::try_from_iter([(name, Arc::new(array) as ArrayRef)]).unwrap()
}
