//! The columns that are measured.

use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::{
    ArrayRef, Date32Array, Decimal128Array, Float32Array, Float64Array, Int32Array, Int64Array,
    RecordBatch,
};
use rayon::prelude::*;
use tpchgen::generators::{LineItem, LineItemGenerator};

/// SplitMix64: random bits for any row, so that threads can share the work.
pub(crate) fn noise(row: usize) -> u64 {
    let x = (row as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

fn collect<T: Send>(len: usize, value: impl Fn(usize) -> T + Sync + Send) -> Vec<T> {
    (0..len).into_par_iter().map(value).collect()
}

/// `bytes` of Int32 or Int64.
pub(crate) fn integers(bits: usize, bytes: usize, value: impl Fn(usize) -> u64 + Sync) -> ArrayRef {
    match bits {
        32 => Arc::new(Int32Array::from(collect(bytes / 4, |row| value(row) as i32))),
        _ => Arc::new(Int64Array::from(collect(bytes / 8, |row| value(row) as i64))),
    }
}

/// `bytes` of Float32 or Float64.
pub(crate) fn floats(bits: usize, bytes: usize, value: impl Fn(usize) -> f64 + Sync) -> ArrayRef {
    match bits {
        32 => Arc::new(Float32Array::from(collect(bytes / 4, |row| value(row) as f32))),
        _ => Arc::new(Float64Array::from(collect(bytes / 8, &value))),
    }
}

/// Rows that rise by 1 to 7.
pub(crate) fn sorted(row: usize) -> u64 {
    4 * row as u64 + noise(row) % 4
}

/// 8-bit values, of which one in a hundred has 30 bits.
pub(crate) fn outliers(row: usize) -> u64 {
    let bits = noise(row);
    bits >> if bits.is_multiple_of(100) { 34 } else { 56 }
}

/// Prices in cents, of which one in a thousand is no decimal at all.
pub(crate) fn prices(row: usize) -> f64 {
    let bits = noise(row);
    (bits >> 44) as f64 / if bits.is_multiple_of(1000) { 7.0 } else { 100.0 }
}

/// TPC-H's `lineitem`, in batches.
pub(crate) fn lineitem(scale: f64) -> Vec<RecordBatch> {
    const PARTS: i32 = 64;
    let part = |part| batch(&LineItemGenerator::new(scale, part, PARTS).iter().collect::<Vec<_>>());
    (1..=PARTS).into_par_iter().map(part).collect()
}

fn batch(rows: &[LineItem]) -> RecordBatch {
    let key = |get: fn(&LineItem) -> i64| {
        Arc::new(Int64Array::from_iter_values(rows.iter().map(get))) as ArrayRef
    };
    let date = |get: fn(&LineItem) -> i32| {
        Arc::new(Date32Array::from_iter_values(rows.iter().map(get))) as ArrayRef
    };
    let decimal = |get: fn(&LineItem) -> i64| {
        let cents = Decimal128Array::from_iter_values(rows.iter().map(|row| get(row).into()));
        Arc::new(cents.with_data_type(arrow_schema::DataType::Decimal128(15, 2))) as ArrayRef
    };
    let text = |get: for<'a> fn(&LineItem<'a>) -> &'a str| {
        let mut builder = StringViewBuilder::with_capacity(rows.len());
        rows.iter().for_each(|row| builder.append_value(get(row)));
        Arc::new(builder.finish()) as ArrayRef
    };
    RecordBatch::try_from_iter([
        ("l_orderkey", key(|row| row.l_orderkey)),
        ("l_partkey", key(|row| row.l_partkey)),
        ("l_suppkey", key(|row| row.l_suppkey)),
        (
            "l_linenumber",
            Arc::new(Int32Array::from_iter_values(rows.iter().map(|row| row.l_linenumber))),
        ),
        ("l_quantity", decimal(|row| 100 * row.l_quantity)),
        ("l_extendedprice", decimal(|row| row.l_extendedprice.0)),
        ("l_discount", decimal(|row| row.l_discount.0)),
        ("l_tax", decimal(|row| row.l_tax.0)),
        ("l_returnflag", text(|row| row.l_returnflag)),
        ("l_linestatus", text(|row| row.l_linestatus)),
        ("l_shipdate", date(|row| row.l_shipdate.to_unix_epoch())),
        ("l_commitdate", date(|row| row.l_commitdate.to_unix_epoch())),
        ("l_receiptdate", date(|row| row.l_receiptdate.to_unix_epoch())),
        ("l_shipinstruct", text(|row| row.l_shipinstruct)),
        ("l_shipmode", text(|row| row.l_shipmode)),
        ("l_comment", text(|row| row.l_comment)),
    ])
    .expect("the columns have one length")
}
