//! Predicates on packed data agree with the same predicate on decoded rows.

use arrow_array::cast::AsArray;
use arrow_array::{Array, StringArray, UInt32Array};
use arrow_schema::DataType;
use fletch_codec::{Chunk, CompressedColumn, Encoding, Substrings};
use proptest::prelude::*;
use proptest::sample::select;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::config;
use crate::generate::{array, bits, flat_types};
use crate::model::{Value, assert_rows, rows};

static KEYS: [DataType; 4] = [DataType::Int8, DataType::UInt16, DataType::Int32, DataType::UInt64];

fn chunk(array: &dyn Array, encoding: Option<Encoding>) -> Chunk {
    let column = CompressedColumn::encode(array, encoding)
        .or_else(|_| CompressedColumn::encode(array, None));
    column.unwrap().chunks()[0].clone()
}

fn span(len: usize, rng: &mut SmallRng) -> (usize, usize) {
    let offset = rng.random_range(0..=len);
    if rng.random() { (0, len) } else { (offset, rng.random_range(0..=len - offset)) }
}

fn integer(value: &Value, data_type: &DataType) -> Option<i128> {
    let Value::Bytes(bytes) = value else { return None };
    let negative = !data_type.is_unsigned_integer() && *bytes.last()? >= 128;
    Some(bytes.iter().rfold(-i128::from(negative), |value, &byte| value << 8 | i128::from(byte)))
}

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn ranges(data_type in select(flat_types()), encoding in prop::option::of(select(Encoding::ALL)), len in 1..3000usize, seed: u64) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let array = array(&data_type, len, rng);
        let chunk = chunk(&array, encoding);
        let values: Vec<_> = rows(&array).iter().map(|value| integer(value, &data_type)).collect();
        for _ in 0..8 {
            let mut end = || match values.choose(rng).unwrap() {
                Some(value) if rng.random_bool(0.8) => value.saturating_add(rng.random_range(-1..=1)),
                _ => *[i128::MIN, -1, 0, 1 << 32, i128::MAX].choose(rng).unwrap(),
            };
            let (range, (offset, count)) = (end()..=end(), span(len, rng));
            let expected = values[offset..][..count].iter().map(|value| value.is_some_and(|value| range.contains(&value)));
            match chunk.in_range(offset, count, range.clone()).unwrap() {
                Some(actual) => prop_assert!(actual.iter().eq(expected), "{range:?} in {:?}", chunk.encodings()),
                None => prop_assert!(!data_type.is_primitive() || data_type.is_floating() || matches!(data_type, DataType::Interval(_) | DataType::Decimal256(..))),
            }
        }
    }

    #[test]
    fn verdicts_by_entry(value in select(flat_types()), key in prop::option::of(select(&KEYS)), len in 1..2500usize, null: bool, seed: u64) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let encoding = key.is_none().then_some(Encoding::Dictionary);
        let data_type = key.map_or(value.clone(), |key| DataType::Dictionary(key.into(), value.into()));
        let array = array(&data_type, len, rng);
        let chunk = chunk(&array, encoding);
        prop_assume!(encoding.is_none() || chunk.dictionary().is_some());
        let verdict = |value: &Value| match if let Value::Entry(entry) = value { entry } else { value } {
            Value::Bytes(bytes) => bytes.iter().fold(seed, |sum, &byte| sum.wrapping_add(byte.into())) % 3 == 0,
            _ => null,
        };
        let entries = chunk.entries().unwrap();
        prop_assert_eq!(entries.data_type(), &data_type);
        let (verdicts, (offset, count)) = (Vec::from_iter(rows(&entries).iter().map(verdict)), span(len, rng));
        let actual = chunk.by_entry(offset, count, &verdicts, null).unwrap();
        prop_assert!(actual.iter().eq(rows(&array)[offset..][..count].iter().map(verdict)));
    }

    #[test]
    fn verdicts_on_neighbouring_entries(first in 0..100u32, count in 0..100u32, stray in prop::option::of(0..100u32)) {
        let values = (0..1500).map(|row| row * 37 % 100);
        let array = UInt32Array::from_iter_values(values.clone());
        let passes = |value| (first..first + count).contains(&value) || stray == Some(value);
        let verdicts = Vec::from_iter((0..100).map(passes));
        let actual = chunk(&array, Some(Encoding::Dictionary)).by_entry(0, 1500, &verdicts, false).unwrap();
        prop_assert!(actual.iter().eq(values.map(passes)));
    }
}

proptest! {
    #![proptest_config(config(100))]

    /// Few letters make partial matches and overlaps common.
    #[test]
    fn substrings(needles in prop::collection::vec("[abé]{0,5}", 0..4), negated: bool, len in 1..1500usize, seed: u64) {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let row = |_| rng.random_bool(0.9).then(|| (0..rng.random_range(0..40)).map(|_| ['a', 'a', 'b', 'é'].choose(rng).unwrap()).collect::<String>());
        let array: StringArray = (0..len).map(row).collect();
        let picks: Vec<u32> = bits(len, rng).set_indices_u32().collect();
        let chunk = chunk(&array, Some(Encoding::OnPair));
        let picked = chunk.pick(&picks).unwrap();
        let all = rows(&array);
        assert_rows(&picked, &DataType::Utf8, picks.iter().map(|&row| &all[row as usize]));
        let contains = |row: &str| needles.iter().try_fold(row, |rest, needle| Some(rest.split_once(needle.as_str())?.1)).is_some();
        let expected = picked.as_string::<i32>().iter().map(|row| row.is_some_and(|row| contains(row) != negated));
        let actual = Substrings::new(&needles).unwrap().test(&chunk, &picks, negated).unwrap().unwrap();
        prop_assert!(actual.iter().eq(expected));
    }
}

#[test]
fn picks_must_rise_and_exist() {
    let chunk = chunk(&StringArray::from(vec!["a", "b"]), None);
    assert_eq!(chunk.pick(&[1, 1]).unwrap_err().to_string(), "the rows to pick do not rise");
    assert_eq!(chunk.pick(&[0, 2]).unwrap_err().to_string(), "there is no row 2 among 2 rows");
}
