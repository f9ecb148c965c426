//! The property under test: any read gives an error, or valid Arrow of the right type and length.

use arrow_array::{Array, BooleanArray, RecordBatch};
use bytes::Bytes;
use fletch_codec::{Chunk, Reader, Result, Source, Substrings};

/// A few bytes may rightly decode to a gigabyte. Such files are opened but not decoded, so that a
/// large allocation always means that a chunk understated its size.
const MAX_DECODED_BYTES: u64 = 1 << 20;

/// Reads `file` by whole chunks and page by page, and panics if anything invalid comes out.
pub fn read_every_way(file: &[u8]) {
    let file = Bytes::copy_from_slice(file);
    let Ok(reader) = Reader::try_new(file.clone(), "") else {
        return;
    };
    let columns = 0..reader.footer().num_columns();
    let sizes: Vec<_> = columns.map(|index| read_column(&reader, &file, index)).collect();
    // A paged read sees less of a chunk than a whole one, so it runs even where that failed.
    if reader.num_rows() <= MAX_DECODED_BYTES
        && !sizes.iter().any(|large| matches!(large, Ok(true)))
    {
        read_rows(&reader);
    }
}

/// Returns whether some chunk was too large to decode.
fn read_column(reader: &Reader, file: &Bytes, index: usize) -> Result<bool> {
    let footer = reader.footer();
    let mut column = footer.column(index)?;
    let field = column.field().clone();
    if let Ok(statistics) = footer.statistics(index) {
        for array in [&statistics.mins, &statistics.maxes] {
            check(array, footer.row_groups().len());
        }
    }
    if let Ok(zones) = footer.zone_statistics(index, 0..footer.row_groups().len().min(4)) {
        for array in [&zones.mins, &zones.maxes] {
            check(array, zones.null_counts.len());
        }
    }
    let mut large = false;
    for (row_group, &rows) in footer.row_groups().iter().enumerate() {
        let Ok(chunk) = column.open(row_group, |range| file.read(range)) else {
            continue;
        };
        chunk.encodings();
        if chunk.decoded_bytes() > MAX_DECODED_BYTES {
            large = true;
            continue;
        }
        test_predicates(&chunk);
        let rows = rows as usize;
        for (offset, len) in [(0, rows), (rows - rows / 8, rows / 8)] {
            if let Ok(array) = chunk.slice(offset, len) {
                assert_eq!(array.data_type(), field.data_type());
                check(&array, len);
            }
        }
    }
    Ok(large)
}

/// Runs what a scan runs on the packed data.
fn test_predicates(chunk: &Chunk) {
    let rows = chunk.len();
    let picks = Vec::from_iter((0..rows as u32).step_by(53));
    if let Ok(array) = chunk.pick(&picks) {
        check(&array, picks.len());
    }
    if let Ok(Some(verdicts)) = chunk.in_range(0, rows, 3..=700) {
        assert_eq!(verdicts.len(), rows);
    }
    if let (Some((_, len)), Ok(entries)) = (chunk.dictionary(), chunk.entries()) {
        check(&entries, len);
        let by_entry = Vec::from_iter((0..len).map(|entry| entry % 3 == 0));
        if let Ok(verdicts) = chunk.by_entry(0, rows, &by_entry, true) {
            assert_eq!(verdicts.len(), rows);
        }
    }
    let mut substrings = Substrings::new(["öß", "1"]).expect("they are short");
    if let Ok(Some(verdicts)) = substrings.test(chunk, &picks, false) {
        assert_eq!(verdicts.len(), picks.len());
    }
}

fn read_rows(reader: &Reader) {
    let rows = reader.num_rows();
    let check_batch = |batch: Result<RecordBatch>, len: usize| {
        batch.iter().flat_map(RecordBatch::columns).for_each(|array| check(array, len));
    };
    let picks = [rows.saturating_sub(1), 0, rows / 2, rows / 2, 1023 % rows.max(1)];
    check_batch(reader.take(&picks), picks.len());
    check_batch(reader.slice(rows / 2, rows as usize / 16), rows as usize / 16);
    let mask = BooleanArray::from(Vec::from_iter((0..rows).map(|row| row % 512 < 7)));
    check_batch(reader.filter(&mask), mask.true_count());
    let _ = reader.verify();
}

fn check(array: &dyn Array, len: usize) {
    assert_eq!(array.len(), len);
    array.to_data().validate_full().unwrap();
}
