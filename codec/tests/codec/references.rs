//! Columns that are stored as following from others.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use bytes::Bytes;
use fletch_codec::layout::seal;
use fletch_codec::{Comparison, Predicate, Reader, RowGroupReader, Source, WriteOptions};
use fletch_codec::{Profile, Release, ScanOptions};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::model::{assert_rows, rows};
use crate::related::related_columns;
use crate::{open, read_all, write};

fn table(columns: Vec<ArrayRef>) -> RecordBatch {
    let named = (0..).zip(columns).map(|(index, column)| (format!("c{index}"), column, true));
    RecordBatch::try_from_iter_with_nullable(named).unwrap()
}

fn encodings(file: &Bytes, column: usize) -> BTreeSet<String> {
    let mut reader = open(file.clone()).footer().column(column).unwrap();
    reader.open(0, |range| file.read(range)).unwrap().encodings()
}

/// Orders with the day on which they came, the day of delivery, and the season of the first.
pub(crate) fn orders() -> RecordBatch {
    let rng = &mut SmallRng::seed_from_u64(3);
    let days = Vec::from_iter((0..20_000).map(|_| rng.random_range(9000..11_000)));
    table(vec![
        Arc::new(Int32Array::from(days.clone())),
        Arc::new(Int32Array::from_iter_values(days.iter().map(|day| day + rng.random_range(0..8)))),
        Arc::new(StringArray::from_iter_values(days.iter().map(|day| format!("week {}", day / 7)))),
    ])
}

#[test]
fn related_columns_come_back_however_they_are_read() {
    let mut seen = BTreeSet::new();
    for seed in 0..60 {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let len = rng.random_range(2500..7000);
        let batch = table(related_columns(len, rng));
        let profile = if seed % 10 == 0 { Profile::Small } else { Profile::Fast };
        let options = WriteOptions::default().with_row_group_rows(3300).with_profile(profile);
        let file = write(std::slice::from_ref(&batch), options);
        let reader = open(file.clone());
        reader.verify().unwrap();
        let whole = read_all(&reader);
        for (index, column) in batch.columns().iter().enumerate() {
            seen.extend(encodings(&file, index));
            let expected = rows(column);
            assert!(whole.iter().flat_map(|batch| rows(batch.column(index))).eq(rows(column)));
            let alone = reader.project(&[index]).unwrap();
            assert_rows(
                alone.slice(7, len - 9).unwrap().column(0),
                column.data_type(),
                &expected[7..len - 2],
            );
            for count in [3, 200] {
                let picks = Vec::from_iter((0..count).map(|_| rng.random_range(0..len as u64)));
                let wanted = picks.iter().map(|&row| &expected[row as usize]);
                assert_rows(alone.take(&picks).unwrap().column(0), column.data_type(), wanted);
            }
        }
    }
    assert!(seen.contains("difference") && seen.contains("function"), "{seen:?}");
}

#[test]
fn the_earlier_column_is_the_base_and_is_fetched_once() {
    let file = write(&[orders()], WriteOptions::default());
    let named = |column, name: &str| encodings(&file, column).contains(name);
    assert!(named(0, "afor") && named(1, "difference") && named(2, "function"));

    let footer = open(file.clone()).footer().clone();
    let base = footer.column(0).unwrap().chunk_range(0);
    for columns in [&[1][..], &[2, 1], &[1, 0, 2]] {
        let mut reader = RowGroupReader::try_new(&footer, columns).unwrap();
        let mut named = reader.ranges(0);
        let mut fetched = Vec::new();
        reader.open(0, |range| file.read(range.clone()).inspect(|_| fetched.push(range))).unwrap();
        assert_eq!(fetched.iter().filter(|&range| *range == base).count(), 1);
        named.sort_by_key(|range| range.start);
        fetched.sort_by_key(|range| range.start);
        assert_eq!(named, fetched);
    }
}

#[test]
fn filters_see_the_values() {
    let batch = orders();
    let reader = open(write(std::slice::from_ref(&batch), WriteOptions::default()));
    let day = Int32Array::new_scalar(9100);
    let early = Predicate::compare(Comparison::Less, &day).unwrap();
    let found = reader.scan(ScanOptions::default().with_filter("c1", early)).unwrap();
    let found = arrow_select::concat::concat_batches(
        &batch.schema(),
        &Vec::from_iter(found.map(Result::unwrap)),
    );
    let kept = arrow_ord::cmp::lt(batch.column(1), &day).unwrap();
    assert_eq!(found.unwrap(), arrow_select::filter::filter_record_batch(&batch, &kept).unwrap());
}

#[test]
fn damage_to_a_base_is_named_after_it() {
    let mut file = write(&[orders()], WriteOptions::default()).to_vec();
    let base = open(file.clone().into()).footer().column(0).unwrap().chunk_range(0);
    file[base.start as usize + 40] ^= 1;
    let reader = open(file.into()).project(&[1]).unwrap();
    let message = r#"test.fletch: column "c0": damaged data: page 0 does not match its checksum"#;
    assert_eq!(reader.take(&[5]).unwrap_err().to_string(), message);
    let error = reader.batches(10).unwrap().next().unwrap().unwrap_err();
    assert!(error.to_string().ends_with(message), "{error}");
}

#[test]
fn hostile_references_give_errors_or_valid_arrays() {
    let file = write(&[orders().slice(0, 7000)], WriteOptions::default());
    let footer = open(file.clone()).footer().clone();
    let end = file.len() as u64 - 16;
    let mut places =
        Vec::from_iter((0..3).map(|column| footer.column(column).unwrap().chunk_range(0)));
    places.push(end - footer.stored_bytes()..end);
    let rng = &mut SmallRng::seed_from_u64(3);
    let mut refused = 0;
    for place in places.iter().cycle().take(1200) {
        let mut file = file.to_vec();
        let segment = &mut file[place.start as usize..place.end as usize];
        // A chunk's header is at its front, and the footer's references are at its end.
        let from_edge = rng.random_range(0..segment.len().min(200));
        let at = if place.end == end { segment.len() - 1 - from_edge } else { from_edge };
        segment[at] = [0, 1, 2, 255, rng.random()][rng.random_range(0..5)];
        seal(segment);
        let read =
            Reader::try_new(Bytes::from(file), "hostile").and_then(|reader| reader.slice(0, 7000));
        match read {
            Ok(batch) => {
                batch.columns().iter().for_each(|column| column.to_data().validate_full().unwrap())
            }
            Err(error) => refused += usize::from(error.file() == Some("hostile")),
        }
    }
    assert!(refused > 100, "{refused}");
}

#[test]
fn a_file_for_the_first_release_has_none() {
    let file = write(&[orders()], WriteOptions::default().with_readable_by(Release::V0_1));
    assert_eq!(encodings(&file, 1), BTreeSet::from(["afor".into()]));
    assert!(!file.windows(10).any(|bytes| bytes == b"references"));
}
