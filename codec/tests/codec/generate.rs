//! Random Arrow types, and arrays of them with the patterns that each encoding looks for.

use std::sync::Arc;

use arrow_array::builder::{BinaryViewBuilder, GenericBinaryBuilder};
use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::{ArrayData, ArrayDataBuilder};
use arrow_schema::{DataType, Field, FieldRef, IntervalUnit, TimeUnit, UnionFields, UnionMode};
use proptest::prelude::*;
use proptest::sample::select;
use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

#[rustfmt::skip]
pub(crate) fn flat_types() -> Vec<DataType> {
    use {DataType::*, IntervalUnit::*, TimeUnit::*};
    vec![
        Null, Boolean, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64,
        Float16, Float32, Float64, Date32, Date64,
        Time32(Second), Time32(Millisecond), Time64(Microsecond), Time64(Nanosecond),
        Timestamp(Second, None), Timestamp(Millisecond, Some("".into())),
        Timestamp(Microsecond, Some("+05:30".into())), Timestamp(Nanosecond, Some("UTC".into())),
        Duration(Second), Duration(Millisecond), Duration(Microsecond), Duration(Nanosecond),
        Interval(YearMonth), Interval(DayTime), Interval(MonthDayNano),
        Decimal32(9, 2), Decimal64(18, -3), Decimal128(38, 10), Decimal256(76, 0),
        Binary, LargeBinary, BinaryView, Utf8, LargeUtf8, Utf8View,
        FixedSizeBinary(0), FixedSizeBinary(3), FixedSizeBinary(16),
    ]
}

fn field(types: impl Strategy<Value = DataType>) -> impl Strategy<Value = FieldRef> {
    (select(vec!["item", "a", "ü \"x\"", ""]), types, any::<[bool; 3]>()).prop_map(
        |(name, data_type, [nullable, ordered, tagged])| {
            // These have nulls that are not their own, which a field that is not nullable forbids.
            let inherits_nulls = matches!(
                data_type,
                DataType::Null
                    | DataType::Union(..)
                    | DataType::Dictionary(..)
                    | DataType::RunEndEncoded(..)
            );
            let metadata = tagged.then(|| ("ARROW:extension:name".into(), "example".into()));
            let field = Field::new(name, data_type, nullable || inherits_nulls);
            Arc::new(
                field.with_dict_is_ordered(ordered).with_metadata(metadata.into_iter().collect()),
            )
        },
    )
}

pub(crate) fn any_type() -> impl Strategy<Value = DataType> {
    use DataType::*;
    select(flat_types()).prop_recursive(3, 8, 2, |inner| {
        let child = || field(inner.clone());
        let keys = select(vec![Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64]);
        let mode = select(vec![UnionMode::Dense, UnionMode::Sparse]);
        prop_oneof![
            (select(vec![List as fn(_) -> _, LargeList, ListView, LargeListView]), child())
                .prop_map(|(list, item)| list(item)),
            (child(), 0..4).prop_map(|(item, size)| FixedSizeList(item, size)),
            prop::collection::vec(child(), 0..4).prop_map(|fields| Struct(fields.into())),
            (child(), any::<bool>()).prop_map(|(value, sorted)| {
                let entries = Struct(vec![Field::new("k", Utf8, false).into(), value].into());
                Map(Field::new("pairs", entries, false).into(), sorted)
            }),
            (prop::collection::vec(child(), 1..4), mode).prop_map(|(fields, mode)| Union(
                UnionFields::try_new([127, 0, 5].into_iter().take(fields.len()), fields).unwrap(),
                mode
            )),
            (keys, inner.clone()).prop_map(|(key, value)| Dictionary(key.into(), value.into())),
            (select(vec![Int16, Int32, Int64]), child()).prop_map(|(ends, values)| RunEndEncoded(
                Field::new("ends", ends, false).into(),
                values
            )),
        ]
    })
}

/// Lengths around the edges of words and tiles, and some of several tiles.
pub(crate) fn any_len() -> impl Strategy<Value = usize> {
    prop_oneof![0..4usize, 0..200usize, 1020..1030usize, 1000..3500usize]
}

/// An array that is a slice of a longer one, and has random bytes under its nulls.
pub(crate) fn array(data_type: &DataType, len: usize, rng: &mut SmallRng) -> ArrayRef {
    sliced(data_type, true, len, rng)
}

fn sliced(data_type: &DataType, nullable: bool, len: usize, rng: &mut SmallRng) -> ArrayRef {
    let (before, after) = if rng.random() { (0, 0) } else { (rng.random_range(0..11), 2) };
    let len_with_margins = before + len + after;
    let has_validity =
        !matches!(data_type, DataType::Null | DataType::Union(..) | DataType::RunEndEncoded(..));
    let nulls = (nullable && has_validity && rng.random())
        .then(|| NullBuffer::new(bits(len_with_margins, rng)));
    let builder = ArrayData::builder(data_type.clone()).len(len_with_margins).nulls(nulls);
    make_array(fill(builder, data_type, len_with_margins, rng).align_buffers(true).build().unwrap())
        .slice(before, len)
}

/// Dense, sparse or clustered.
pub(crate) fn bits(len: usize, rng: &mut SmallRng) -> BooleanBuffer {
    let share = *[0.0, 0.003, 0.05, 0.5, 0.95, 0.997, 1.0].choose(rng).unwrap();
    let clustered = rng.random_bool(0.2);
    let mut inside = rng.random();
    BooleanBuffer::collect_bool(len, |_| {
        inside ^= rng.random_bool(0.01);
        if clustered { inside } else { rng.random_bool(share) }
    })
}

/// Values from `fresh`, made to be all different, few, skewed, in runs, in a cycle, mostly one, or
/// constant.
fn patterned<T: Clone>(
    len: usize,
    rng: &mut SmallRng,
    mut fresh: impl FnMut(&mut SmallRng) -> T,
) -> Vec<T> {
    let pool: Vec<T> = (0..*[1, 2, 7, 60, 1500].choose(rng).unwrap().min(&(len + 1)))
        .map(|_| fresh(rng))
        .collect();
    let pattern = rng.random_range(0..8);
    let mut last = pool[0].clone();
    let repeats = *[0.6, 0.95, 0.999].choose(rng).unwrap();
    let next = |row: usize| {
        last = match pattern {
            0 => pool.choose(rng).unwrap().clone(),
            1 if rng.random_bool(repeats) => last.clone(),
            2 if rng.random_bool(repeats) => pool[0].clone(),
            3 => pool[rng.random_range(0..pool.len()) >> rng.random_range(0..9)].clone(),
            4 if row % 997 < 996 => pool[row % pool.len()].clone(),
            _ => fresh(rng),
        };
        last.clone()
    };
    (0..len).map(next).collect()
}

fn integers(bits: u32, len: usize, rng: &mut SmallRng) -> Vec<i128> {
    let random =
        |width: u32, rng: &mut SmallRng| rng.random::<i128>() >> (128 - width.clamp(1, 128));
    let mut base = random(rng.random_range(0..=bits), rng);
    let width = rng.random_range(0..=bits);
    let sorted = rng.random_bool(0.3);
    let outliers = rng.random_bool(0.3);
    let stride = *[1, 1, 1, 100, 3600].choose(rng).unwrap();
    patterned(len, rng, |rng| {
        if outliers && rng.random_bool(0.01) {
            return *[i128::MIN >> (128 - bits), i128::MAX >> (128 - bits), -1, random(bits, rng)]
                .choose(rng)
                .unwrap();
        }
        let value = base.wrapping_add(random(width, rng).wrapping_mul(stride));
        base = if sorted { value } else { base };
        value
    })
}

/// Decimals, full-precision reals or any bits, with special values among them.
fn floats(size: usize, len: usize, rng: &mut SmallRng) -> Vec<i128> {
    let kind = rng.random_range(0..4);
    let specials = *[0.0, 0.02, 0.5].choose(rng).unwrap();
    let scale = 10f64.powi(rng.random_range(0..7));
    let range = 1i64 << rng.random_range(1..56);
    patterned(len, rng, |rng| {
        let special = rng.random_bool(specials);
        let value = match kind {
            _ if special => *[
                -0.0,
                0.0,
                f64::INFINITY,
                f64::NEG_INFINITY,
                f64::NAN,
                -f64::NAN,
                f64::MAX,
                5e-324,
            ]
            .choose(rng)
            .unwrap(),
            0 => return rng.random(),
            1 => rng.random::<f64>() * scale - 1.0,
            _ => rng.random_range(-range..range) as f64 / scale,
        };
        let payload = if value.is_nan() { rng.random_range(0..4) } else { 0 };
        payload
            | if size == 4 { (value as f32).to_bits().into() } else { i128::from(value.to_bits()) }
    })
}

fn strings(text: bool, len: usize, rng: &mut SmallRng) -> Vec<Vec<u8>> {
    const WORDS: [&str; 10] = [
        "a",
        "the ",
        "regular ",
        "déjà vu ",
        "\0",
        "数据",
        "https://example.org/",
        "\u{10FFFF}",
        "%_",
        "0123456789ab",
    ];
    let most = *[1, 2, 4, 12, 40].choose(rng).unwrap();
    let noise = !text && rng.random();
    let mut template = rng.random_bool(0.35).then(|| template(rng));
    let mut rows = patterned(len, rng, |rng| match rng.random_range(0..=most) {
        _ if let Some(spell) = template.as_mut().filter(|_| rng.random_bool(0.97)) => {
            spell(rng).into()
        }
        count if noise => (0..count).map(|_| rng.random()).collect(),
        count => (0..count).flat_map(|_| WORDS.choose(rng).unwrap().bytes()).collect(),
    });
    if rng.random_bool(0.2) {
        rows.sort();
    }
    rows
}

/// Gives rows of numbers in one fixed text. A few are padded in another way, or too long.
fn template(rng: &mut SmallRng) -> impl FnMut(&mut SmallRng) -> String + use<> {
    const TEXTS: [&str; 7] =
        ["-", ":", "T", "", "ORD-", "née", "https://example.org/some/long/path/node"];
    let field = |rng: &mut SmallRng| {
        let bits = rng.random_range(1..70);
        let start = rng.random::<u128>() >> (128 - bits);
        (*TEXTS.choose(rng).unwrap(), rng.random_range(0..5), rng.random_range(1..22), bits, start)
    };
    let mut fields = Vec::from_iter((0..*[1, 1, 2, 5].choose(rng).unwrap()).map(|_| field(rng)));
    let ending = *TEXTS.choose(rng).unwrap();
    move |rng| {
        let mut row = String::new();
        for (text, kind, width, bits, counter) in &mut fields {
            *counter += rng.random_range(0..3);
            let any = rng.random::<u128>() >> (128 - *bits);
            let width = *width + usize::from(rng.random_bool(0.01));
            let hex_width = (*bits as usize).div_ceil(4);
            row += text;
            row += &match kind {
                0 => counter.to_string(),
                1 => format!("{counter:0width$}"),
                2 => (any >> rng.random_range(0..*bits)).to_string(),
                3 => format!("{any:0hex_width$x}"),
                _ => format!("{any:0hex_width$X}"),
            };
        }
        row + ending
    }
}

fn pack(values: impl IntoIterator<Item = i128>, size: usize) -> Buffer {
    let bytes = |value: i128| {
        [value.to_le_bytes(), (value >> 127).to_le_bytes()].concat().into_iter().take(size)
    };
    values.into_iter().flat_map(bytes).collect::<Vec<u8>>().into()
}

fn running(counts: &[i128]) -> impl Iterator<Item = i128> {
    counts.iter().scan(0, |total, count| {
        *total += count;
        Some(*total)
    })
}

fn fill(
    array: ArrayDataBuilder,
    data_type: &DataType,
    len: usize,
    rng: &mut SmallRng,
) -> ArrayDataBuilder {
    use DataType::*;
    let child = |field: &Field, len: usize, rng: &mut SmallRng| {
        sliced(field.data_type(), field.is_nullable(), len, rng).to_data()
    };
    let offset_size = if matches!(data_type, LargeList(_) | LargeListView(_)) { 8 } else { 4 };
    match data_type {
        Null => array,
        Boolean => array.add_buffer(bits(len, rng).into_inner()),
        Float32 | Float64 => {
            let size = data_type.primitive_width().unwrap();
            array.add_buffer(pack(floats(size, len, rng), size))
        }
        Decimal256(..) if rng.random() => array.add_buffer(pack(integers(128, 2 * len, rng), 16)),
        FixedSizeBinary(size) => array.add_buffer(pack(integers(128, len, rng), *size as usize)),
        Utf8 | Binary | LargeUtf8 | LargeBinary | Utf8View | BinaryView => {
            let rows = strings(data_type.is_string(), len, rng).into_iter().map(Some);
            macro_rules! build {
                ($builder:expr) => {{
                    let mut builder = $builder;
                    builder.extend(rows);
                    builder.finish().into_data()
                }};
            }
            let data = match data_type {
                Utf8 | Binary => build!(GenericBinaryBuilder::<i32>::new()),
                LargeUtf8 | LargeBinary => build!(GenericBinaryBuilder::<i64>::new()),
                _ => build!(BinaryViewBuilder::new().with_fixed_block_size(1000)),
            };
            array.buffers(data.buffers().to_vec())
        }
        List(item) | LargeList(item) | Map(item, _) => {
            let offsets: Vec<_> =
                running(&patterned(len + 1, rng, |rng| rng.random_range(0..4))).collect();
            array
                .add_child_data(child(item, offsets[len] as usize, rng))
                .add_buffer(pack(offsets, offset_size))
        }
        ListView(item) | LargeListView(item) => {
            let offsets = patterned(len, rng, |rng| rng.random_range(0..=len as i128));
            let sizes = patterned(len, rng, |rng| rng.random_range(0..4));
            array
                .add_buffers([offsets, sizes].map(|values| pack(values, offset_size)))
                .add_child_data(child(item, len + 3, rng))
        }
        FixedSizeList(item, size) => array.add_child_data(child(item, len * *size as usize, rng)),
        Struct(fields) => {
            array.child_data(fields.iter().map(|field| child(field, len, rng)).collect())
        }
        Union(fields, mode) => {
            let ids =
                patterned(len, rng, |rng| i128::from(fields[rng.random_range(0..fields.len())].0));
            let array = array
                .add_buffer(pack(ids, 1))
                .child_data(fields.iter().map(|(_, field)| child(field, len, rng)).collect());
            if *mode == UnionMode::Dense {
                array.add_buffer(pack(0..len as i128, 4))
            } else {
                array
            }
        }
        Dictionary(key, value) => {
            let size = key.primitive_width().unwrap();
            let entries = rng.random_range(1..100);
            let keys = patterned(len, rng, |rng| rng.random_range(0..entries));
            array
                .add_buffer(pack(keys, size))
                .add_child_data(sliced(value, true, entries as usize, rng).to_data())
        }
        RunEndEncoded(ends_field, values) => {
            let mut ends: Vec<i128> = bits(len, rng)
                .set_indices()
                .filter(|&row| row > 0)
                .map(|row| row as i128)
                .collect();
            ends.extend((len > 0).then_some(len as i128));
            let ends_type = ends_field.data_type();
            let runs = ends.len();
            let ends = ArrayData::builder(ends_type.clone())
                .len(runs)
                .add_buffer(pack(ends, ends_type.primitive_width().unwrap()));
            array.child_data(vec![
                ends.align_buffers(true).build().unwrap(),
                child(values, runs, rng),
            ])
        }
        fixed => {
            let size = fixed.primitive_width().unwrap();
            let bits = if size > 8 && rng.random() { 60 } else { 8 * size.min(16) as u32 };
            array.add_buffer(pack(integers(bits, len, rng), size))
        }
    }
}
