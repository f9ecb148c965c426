//! An error bound holds for every value, and changes nothing else.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::*;
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};
use fletch_codec::{CompressedColumn, Encoding, ErrorBound, WriteOptions};
use proptest::prelude::*;
use proptest::sample::select;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::model::assert_same;
use crate::round_trip::{check_access, encode};
use crate::{batch_of, config, open, write};

const FILL: f64 = -999.9;

fn bounded(bound: &str) -> WriteOptions {
    WriteOptions::default().with_error_bound("x", bound.parse().unwrap())
}

/// The floats of a column or of its valid lists, each with its bits.
fn floats(array: &dyn Array) -> Vec<Option<(f64, u64)>> {
    let items = |lists: &mut dyn Iterator<Item = Option<ArrayRef>>| {
        lists.flat_map(|list| list.map_or(vec![None], |list| floats(&list))).collect()
    };
    match array.data_type() {
        DataType::Float32 => (array.as_primitive::<Float32Type>().iter())
            .map(|x| x.map(|x| (x.into(), x.to_bits().into())))
            .collect(),
        DataType::Float64 => array
            .as_primitive::<Float64Type>()
            .iter()
            .map(|x| x.map(|x| (x, x.to_bits())))
            .collect(),
        DataType::List(_) => items(&mut array.as_list::<i32>().iter()),
        DataType::ListView(_) => items(&mut array.as_list_view::<i32>().iter()),
        _ => items(&mut array.as_fixed_size_list().iter()),
    }
}

/// A noisy walk of some magnitude, among nulls, stretches of one special value, and wild ones.
fn walk(len: usize, single: bool, rng: &mut SmallRng) -> ArrayRef {
    let scale = *[1e-320, 1e-42, 1e-3, 1.0, 1.0, 1e3, 1e9, 1e37, 1e306].choose(rng).unwrap();
    let specials = [FILL, f64::NAN, -f64::NAN, f64::INFINITY, -0.0, f64::MAX, f32::MIN.into()];
    let mut level = rng.random_range(-99.0..99.0);
    let mut stretch = None;
    let odd = rng.random_range(0..20);
    let value = |_| {
        level += rng.random_range(-1.0..1.0);
        if odd > 0 && rng.random_ratio(1, 200) {
            stretch = stretch.xor(specials[..4].choose(rng).copied());
        }
        match rng.random_range(0..200) {
            roll if roll < odd / 6 => Some(f64::from_bits(rng.random())),
            roll if roll < odd / 2 => specials.choose(rng).copied(),
            roll if roll < odd => None,
            _ => stretch.or(Some(level * scale)),
        }
    };
    let values = (0..len).map(value);
    match single {
        true => Arc::new(Float32Array::from_iter(values.map(|x| x.map(|x| x as f32)))),
        false => Arc::new(Float64Array::from_iter(values)),
    }
}

/// `items` as they are, or in threes of which some are null.
fn nest(items: ArrayRef, kind: usize) -> ArrayRef {
    let item = Arc::new(Field::new("item", items.data_type().clone(), true));
    let len = items.len() / 3;
    let nulls = Some(NullBuffer::from_iter((0..len).map(|row| row % 11 != 3)));
    let list = ListArray::new(
        item.clone(),
        OffsetBuffer::from_repeated_length(3, len),
        items.clone(),
        nulls.clone(),
    );
    match kind {
        0 => Arc::new(list),
        1 => Arc::new(ListViewArray::from(list)),
        2 => Arc::new(FixedSizeListArray::new(item, 3, items.slice(0, 3 * len), nulls)),
        _ => items,
    }
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn the_bound_holds(
        (len, groups, single, nesting) in (0..3000usize, 1..4usize, any::<bool>(), 0..7usize),
        relative: bool,
        amount in select(&[1e-320, 1e-44, 1e-9, 1e-5, 1e-3, 0.1, 0.5, 3.0, 1e36, 1e308][..]),
        encoding in prop::option::weighted(0.4, select(&["delta-aafl", "pfl", "sparse", "lc:DIFFMS_4 RAZE_4", "zstd"][..])),
        seed: u64,
    ) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let array = nest(walk(len, single, rng), nesting);
        let kind = if relative { "rel" } else { "abs" };
        let options = bounded(&format!("{kind}:{amount:e},fill:{FILL}")).with_row_group_rows(array.len() / groups + 1);
        let options = encoding.into_iter().fold(options, |options, name| options.with_encoding("x", name.parse().unwrap()));
        let file = write(&[batch_of(array.clone())], options.clone());
        let reader = open(file.clone());
        // This compares the statistics with the decoded values.
        reader.verify()?;
        let column = CompressedColumn::from_bytes(file)?;
        let decoded = column.decode()?;
        check_access(&column, &decoded, rng);

        let fill = if single { f64::from(FILL as f32) } else { FILL };
        let counts = |x: &f64| x.is_finite() && *x != fill;
        let given = floats(&array);
        let finite = || given.iter().flatten().map(|x| x.0).filter(counts);
        let range = (finite().fold(f64::MIN, f64::max) - finite().fold(f64::MAX, f64::min)).max(0.0);
        let bound = column.error_bound().unwrap();
        prop_assert_eq!(bound, if relative { (range.min(f64::MAX) * amount).min(f64::MAX) } else { amount });
        prop_assert_eq!(given.len(), floats(&decoded).len());
        for (given, decoded) in given.into_iter().zip(floats(&decoded)) {
            match (given, decoded) {
                (Some((x, _)), Some((y, _))) if counts(&x) => {
                    let error = if single { f64::from(x as f32 - y as f32) } else { x - y };
                    prop_assert!(counts(&y) && error.abs() <= bound && (x - y).abs() <= bound, "{x} became {y}");
                }
                _ => prop_assert_eq!(given.map(|x| x.1), decoded.map(|y| y.1)),
            }
        }
        if !relative {
            assert_same(&encode(&decoded, options)?.decode()?, &decoded);
        }
    }
}

fn bits_a_value(values: impl Iterator<Item = f64>, options: WriteOptions) -> f64 {
    let array: ArrayRef = Arc::new(Float64Array::from_iter_values(values));
    8.0 * encode(&array, options).unwrap().as_bytes().len() as f64 / array.len() as f64
}

#[test]
fn awkward_columns_stay_small() {
    let rows = || (0..20_000).map(f64::from);
    let forced = bounded("abs:0.001").with_encoding("x", Encoding::DeltaAafl);
    // Every other value is halfway between two multiples of twice the bound.
    assert!(bits_a_value(rows().map(|row| row / 1000.0), forced) < 1.7);
    // Half of the field is masked.
    let masked =
        rows().map(|row| if (row / 90.0).sin() > 0.0 { f64::NAN } else { (row / 99.0).sin() });
    assert!(bits_a_value(masked, bounded("abs:0.01")) < 3.0);
    // One reading in seven is missing.
    let rng = &mut SmallRng::seed_from_u64(7);
    let gappy = rows().map(|row| if rng.random_ratio(1, 7) { FILL } else { (row / 99.0).sin() });
    assert!(bits_a_value(gappy, bounded("abs:0.01,fill:-999.9")) < 3.5);
    // A bound finer than the data must not cost more than none.
    let prices = || rows().map(|row| (row * 7919.0 % 1000.0) / 100.0);
    let lossless = bits_a_value(prices(), WriteOptions::default());
    assert!(bits_a_value(prices(), bounded("abs:1e-7")) <= lossless + 0.1);
}

#[test]
fn early_row_groups_keep_the_range_so_far_and_an_array_its_whole_range() {
    let values = (0..2000).map(|row| f64::from(row).sin() * if row < 1000 { 1.0 } else { 1e3 });
    let array: ArrayRef = Arc::new(Float64Array::from_iter_values(values));
    let options = bounded("rel:0.01").with_row_group_rows(1000);
    let early_error = |column: CompressedColumn| {
        assert!((column.error_bound().unwrap() - 20.0).abs() < 1e-3);
        let pairs = floats(&array).into_iter().zip(floats(&column.slice(0, 1000).unwrap()));
        pairs.map(|(x, y)| (x.unwrap().0 - y.unwrap().0).abs()).fold(0.0, f64::max)
    };
    let streamed = write(&[batch_of(array.clone())], options.clone());
    assert!((0.01..0.02).contains(&early_error(CompressedColumn::from_bytes(streamed).unwrap())));
    assert!(early_error(encode(&array, options).unwrap()) > 0.9);
}

#[test]
fn senseless_bounds_are_refused() {
    for text in ["abs:0", "abs:-1", "rel:nan", "rel:inf"] {
        assert!(
            text.parse::<ErrorBound>().unwrap_err().to_string().contains("positive and finite")
        );
    }
    for text in ["", "0.1", "abs:", "max:1", "abs:1,rel:1", "abs:1,fill:x"] {
        assert!(
            text.parse::<ErrorBound>().unwrap_err().to_string().contains("write abs:X or rel:X")
        );
    }
    let bound: ErrorBound = "ABS: 1e-3, fill:-9".parse().unwrap();
    assert_eq!(bound.to_string().parse::<ErrorBound>().unwrap(), bound);

    let error = |array: ArrayRef, options| encode(&array, options).unwrap_err().to_string();
    let floats: ArrayRef = Arc::new(Float32Array::from(vec![1.0]));
    assert_eq!(
        error(Arc::new(Int8Array::from(vec![1])), bounded("abs:1")),
        "column \"x\": an error bound needs Float32, Float64, floats of 16 bits or lists of them, not Int8"
    );
    assert!(
        error(floats.clone(), bounded("abs:1").with_encoding("x", Encoding::Alp)).contains("`alp`")
    );
    assert!(
        error(floats.clone(), bounded("abs:1").with_error_bound("y", bound))
            .contains("no column \"y\"")
    );
    assert_eq!(encode(&floats, WriteOptions::default()).unwrap().error_bound(), None);
}
