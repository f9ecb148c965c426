//! Arrow dictionaries keep their entries, their order and their flag. Arrow's equality checks none.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int8Type;
use arrow_array::{
    Array, ArrayRef, DictionaryArray, Int8Array, Int32Array, ListArray, RecordBatch, StringArray,
    StructArray,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, Schema};
use fletch_codec::{CompressedColumn, ErrorKind, Release, WriteOptions};

use crate::model::rows;
use crate::{batch_of, open, read_all, write};

fn batch<S: AsRef<str>>(ordered: bool, entries: &[S], keys: &[i8]) -> RecordBatch {
    let field = Field::new_dictionary("size", DataType::Int8, DataType::Utf8, true)
        .with_dict_is_ordered(ordered);
    let entries: ArrayRef = Arc::new(StringArray::from_iter_values(entries));
    let array = DictionaryArray::new(Int8Array::from(keys.to_vec()), entries);
    RecordBatch::try_new(Arc::new(Schema::new(vec![field])), vec![Arc::new(array)]).unwrap()
}

/// The flag, the entries and the keys.
fn parts(batch: &RecordBatch) -> (bool, Vec<&str>, Vec<i8>) {
    let array = batch.column(0).as_dictionary::<Int8Type>();
    let entries = array.values().as_string::<i32>().iter().flatten().collect();
    (batch.schema().field(0).dict_is_ordered().unwrap(), entries, array.keys().values().to_vec())
}

#[test]
fn order_unused_entries_and_flag_survive() {
    let entries = ["small", "medium", "unused", "large"];
    let reader = open(write(
        &[batch(true, &entries, &[3, 0, 1, 3, 0])],
        WriteOptions::default().with_row_group_rows(2),
    ));
    assert_eq!(parts(&reader.slice(0, 5).unwrap()), (true, entries.into(), vec![3, 0, 1, 3, 0]));
    assert_eq!(parts(&reader.take(&[4, 0]).unwrap()), (true, entries.into(), vec![0, 3]));
    assert_eq!(parts(&reader.take(&[]).unwrap()), (true, entries.into(), vec![]));
    assert_eq!(parts(&read_all(&reader)[1]), (true, entries.into(), vec![1, 3]));
}

#[test]
fn a_table_with_no_rows_keeps_its_dictionary() {
    let reader = open(write(&[batch(true, &["b", "a"], &[])], WriteOptions::default()));
    reader.verify().unwrap();
    assert_eq!(parts(&read_all(&reader)[0]), (true, vec!["b", "a"], vec![]));
}

#[test]
fn unordered_dictionaries_are_joined() {
    let batches = [batch(false, &["x", "y"], &[1, 0]), batch(false, &["z", "x"], &[0, 1])];
    let read = read_all(&open(write(&batches, WriteOptions::default())));
    assert_eq!(
        read.iter().map(parts).collect::<Vec<_>>(),
        [(false, vec!["x", "y", "z"], vec![1, 0, 2, 0])]
    );
}

#[test]
fn ordered_dictionaries_that_differ_stay_apart() {
    let batches =
        [batch(true, &["low", "high"], &[1]), batch(true, &["low", "mid", "high"], &[1, 2])];
    let reader = open(write(&batches, WriteOptions::default()));
    assert!(read_all(&reader).iter().map(parts).eq(batches.iter().map(parts)));
    assert_eq!(
        parts(&reader.slice(0, 3).unwrap()),
        (true, vec!["low", "mid", "high"], vec![2, 1, 2])
    );
}

#[test]
fn dictionaries_too_large_to_join_lose_nothing() {
    let keys: Vec<i8> = (0..100).collect();
    let batches = [0, 100].map(|first| {
        batch(false, &Vec::from_iter((first..first + 100).map(|entry| entry.to_string())), &keys)
    });
    let reader = open(write(&batches, WriteOptions::default()));
    assert!(
        read_all(&reader)
            .iter()
            .map(|batch| rows(batch.column(0)))
            .eq(batches.iter().map(|batch| rows(batch.column(0))))
    );
    let taken = reader.take(&[150, 3]).unwrap();
    assert_eq!((taken.column(0).len(), parts(&taken)), (2, (false, vec!["3", "150"], vec![1, 0])));
    assert_eq!(reader.slice(0, 200).unwrap_err().kind(), ErrorKind::TooLarge);
}

#[test]
fn dictionaries_that_batches_keep_alive_end_a_row_group() {
    let entries = ["x".repeat(10_000)];
    let options = WriteOptions::default().with_row_group_bytes(35_000);
    let copies: Vec<_> = (0..7).map(|_| batch(false, &entries, &[0])).collect();
    assert_eq!(open(write(&copies, options.clone())).footer().row_groups(), [3, 3, 1]);
    assert_eq!(open(write(&vec![copies[0].clone(); 7], options)).footer().row_groups(), [7]);
}

#[test]
fn taking_lists_of_a_dictionary_that_uses_all_its_keys() {
    let items = batch(false, &Vec::from_iter((0..128).map(|entry| entry.to_string())), &[127, 0]);
    let field = items.schema().fields()[0].clone();
    let offsets = OffsetBuffer::from_lengths([1, 1]);
    let lists = ListArray::new(field, offsets, items.column(0).clone(), None);
    let taken = CompressedColumn::encode(&lists, None).unwrap().take(&[1, 0]).unwrap();
    assert!(rows(&taken).iter().eq(rows(&lists).iter().rev()));
}

/// Each row group of 100 rows brings 100 entries more, but for a fresh start at `restart`.
pub(crate) fn growing(groups: usize, restart: usize) -> Vec<RecordBatch> {
    let name = |entry: usize| format!("the entry that is called {}", entry * 7919 % 100_003);
    let entries = StringArray::from_iter_values((0..100 * groups).map(name));
    let group = |group: usize| {
        let first = if group < restart { 0 } else { 100 * restart };
        let len = 100 * (group + 1) - first;
        let keys =
            Int32Array::from_iter_values((0..100).map(|row| (len - 1 - row * len / 100) as i32));
        let array: ArrayRef =
            Arc::new(DictionaryArray::new(keys, Arc::new(entries.slice(first, len))));
        // Beside it, the same column writes tables that do not wait.
        let labels: ArrayRef =
            Arc::new(StringArray::from_iter_values((0..100).map(|row| name(3 * group + row % 3))));
        let both = RecordBatch::try_from_iter([("growing", array), ("labels", labels)]).unwrap();
        batch_of(Arc::new(StructArray::from(both)))
    };
    (0..groups).map(group).collect()
}

#[test]
fn a_growing_dictionary_takes_linear_room() {
    // As a template, the entries would take next to no room however often they were stored.
    let options = WriteOptions::default().with_row_group_rows(100).with_readable_by(Release::V0_1);
    let batches = growing(200, usize::MAX);
    let all = write(&batches, options.clone());
    let last = write(&batches[199..], options);
    assert!(all.len() < 7 * last.len(), "{} bytes, and {} for the last", all.len(), last.len());
}

#[test]
fn a_growing_dictionary_keeps_its_keys_and_gains_at_most_half() {
    let batches = growing(40, 25);
    let reader = open(write(&batches, WriteOptions::default().with_row_group_rows(100)));
    reader.verify().unwrap();
    let read = read_all(&reader);
    let mut longer = 0;
    assert_eq!(read, batches);
    for (found, given) in read.iter().zip(&batches) {
        let [found, given] =
            [found, given].map(|batch| batch.column(0).as_struct().column(0).as_any_dictionary());
        let len = given.values().len();
        assert_eq!((found.keys(), &found.values().slice(0, len)), (given.keys(), given.values()));
        assert!(found.values().len() <= len + len / 2);
        longer += usize::from(found.values().len() > len);
    }
    assert!(longer > 20);
}
