//! Files that were rewritten, edited or damaged after Fletch wrote them.

use arrow_array::UInt64Array;
use arrow_schema::{Field, Schema};
use arrow_select::take::take_record_batch;
use fletch_codec::ErrorKind;
use fletch_codec::parquet::{KEY, ParquetFooter};
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::{KeyValue, ParquetMetaData, ParquetMetaDataWriter};

use super::*;

fn reversed(batch: &RecordBatch) -> RecordBatch {
    let rows = UInt64Array::from_iter_values((0..batch.num_rows() as u64).rev());
    take_record_batch(batch, &rows).unwrap()
}

/// Writes `batch` as another tool would, with the entry that its schema has brought along.
fn rewrite(batch: &RecordBatch) -> Bytes {
    let entry =
        batch.schema().metadata().get(KEY).map(|value| KeyValue::new(KEY.into(), value.clone()));
    let properties = properties().set_key_value_metadata(entry.map(|entry| vec![entry])).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap().into()
}

fn with_fields(batch: &RecordBatch, change: impl Fn(&Field) -> Field) -> RecordBatch {
    let fields: Vec<_> = batch.schema().fields().iter().map(|field| change(field)).collect();
    let schema = Schema::new_with_metadata(fields, batch.schema().metadata().clone());
    RecordBatch::try_new(Arc::new(schema), batch.columns().to_vec()).unwrap()
}

#[test]
fn a_rewritten_dual_file_gives_its_ordinary_columns() {
    for rows in [ROWS, 10, 0] {
        let seen = as_others_see(&write(&table().slice(0, rows), options(Mode::Dual)));
        let mut columns = seen.columns().to_vec();
        columns[0] = Arc::new(Int64Array::from_iter_values(7..rows as i64 + 7));
        for changed in [
            seen.clone(),
            reversed(&seen),
            seen.slice(0, rows / 2),
            seen.project(&[2, 0]).unwrap(),
            RecordBatch::try_new(seen.schema(), columns).unwrap(),
            with_fields(&seen, |field| field.clone().with_name(field.name().to_uppercase())),
        ] {
            let file = open(&rewrite(&changed));
            assert!(file.is_rewritten() && file.mode() == Mode::Plain);
            file.verify().unwrap();
            assert!(file.schema().metadata().is_empty());
            assert_eq!(file.schema().fields(), changed.schema().fields());
            assert_eq!(read(&file).columns(), changed.columns());
        }
    }
}

#[test]
fn a_rewritten_compact_file_is_refused_whatever_the_tool_has_kept() {
    let seen = as_others_see(&write(&table(), options(Mode::Compact).with_embedded(["level"])));
    let unmarked = with_fields(&seen, |field| field.clone().with_metadata(Default::default()));
    let without_entry = |batch: &RecordBatch| {
        let schema = Schema::new(batch.schema().fields().clone());
        RecordBatch::try_new(Arc::new(schema), batch.columns().to_vec()).unwrap()
    };
    for kept in [without_entry(&seen), without_entry(&unmarked), seen.clone(), unmarked] {
        for changed in [reversed(&kept), kept.slice(1, 100), kept] {
            let error = ParquetReader::try_new(rewrite(&changed), "t.parquet").unwrap_err();
            assert_eq!((error.file(), error.column()), (Some("t.parquet"), Some("level")));
            assert!(error.to_string().contains("another tool has rewritten"), "{error}");
        }
    }
    let left_out = seen.project(&[0, 1]).unwrap();
    assert_eq!(read(&open(&rewrite(&left_out))).columns(), left_out.columns());
}

/// Keeps every byte of the file, and appends another footer, as tools that edit in place do.
fn edit_footer(bytes: &Bytes, edit: impl Fn(ParquetMetaData) -> ParquetMetaData) -> Bytes {
    let mut edited = bytes.to_vec();
    let metadata = edit(open(bytes).metadata().clone());
    ParquetMetaDataWriter::new(&mut edited, &metadata).finish().unwrap();
    edited.into()
}

#[test]
fn chunks_are_trusted_only_with_the_row_groups_that_they_were_written_for() {
    let swap = |metadata: ParquetMetaData| {
        let mut builder = metadata.into_builder();
        let mut groups = builder.take_row_groups();
        groups.swap(0, 1);
        builder.set_row_groups(groups).build()
    };
    let [dual, compact] = [Mode::Dual, Mode::Compact].map(|mode| write(&table(), options(mode)));
    assert_eq!(open(&edit_footer(&dual, |same| same)).mode(), Mode::Dual);
    assert_eq!(read(&open(&edit_footer(&compact, |same| same))), table());

    let swapped = open(&edit_footer(&dual, swap));
    assert!(swapped.is_rewritten());
    assert_eq!(swapped.slice(0, 1500).unwrap(), table().slice(1500, 1500));
    ParquetReader::try_new(edit_footer(&compact, swap), "").unwrap_err();
}

fn flip(bytes: &Bytes, offset: u64) -> Bytes {
    let mut bytes = bytes.to_vec();
    bytes[offset as usize] ^= 4;
    bytes.into()
}

#[test]
fn damage_to_the_embedded_bytes_is_found() {
    for mode in [Mode::Dual, Mode::Compact] {
        let bytes = write(&table(), options(mode));
        let file = open(&bytes);
        let chunk = file.embedded().unwrap().footer().column(2).unwrap().chunk_range(1);
        let error = open(&flip(&bytes, chunk.start + 500)).slice(0, ROWS).unwrap_err();
        assert_eq!((error.kind(), error.column()), (ErrorKind::Corrupt, Some("level")));

        let footer = ParquetFooter::embedded_range(file.metadata(), bytes.len() as u64).unwrap();
        match ParquetReader::try_new(flip(&bytes, footer.start + 50), "") {
            Ok(file) => {
                assert_eq!((mode, read(&file)), (Mode::Dual, table()));
                assert_eq!(file.verify().unwrap_err().kind(), ErrorKind::Corrupt);
            }
            Err(error) => assert_eq!((mode, error.kind()), (Mode::Compact, ErrorKind::Corrupt)),
        }
    }
}

#[test]
fn verify_finds_a_value_that_was_patched_in_the_ordinary_copy() {
    let bytes =
        try_write(&table(), properties().set_dictionary_enabled(false), options(Mode::Dual));
    let bytes = bytes.unwrap();
    let start = open(&bytes).metadata().row_group(1).column(2).data_page_offset() as u64;
    let error = open(&flip(&bytes, start + 1000)).verify().unwrap_err();
    assert!(
        error.to_string().contains("\"level\": damaged data: its two copies differ"),
        "{error}"
    );
}

#[test]
fn no_damage_causes_a_panic_or_changes_an_embedded_value() {
    let table = table().slice(0, 40);
    for mode in [Mode::Dual, Mode::Compact] {
        let bytes = write(&table, options(mode));
        let flipped = (0..bytes.len() as u64).map(|offset| flip(&bytes, offset));
        for damaged in flipped.chain((0..bytes.len()).step_by(13).map(|len| bytes.slice(..len))) {
            let Ok(file) = ParquetReader::try_new(damaged, "") else { continue };
            let rows = file.slice(0, file.num_rows().min(40) as usize);
            if let (Ok(rows), true) = (rows, file.mode() == mode) {
                assert_eq!(rows.columns(), table.columns());
            }
        }
    }
}
