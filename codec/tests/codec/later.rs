//! Files as a later release may write them.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, RecordBatch};
use bytes::Bytes;
use fletch_codec::layout::seal;
use fletch_codec::{ErrorKind, WriteOptions};

use crate::{open, write};

fn table() -> RecordBatch {
    let column = |factor: i32| {
        Arc::new(Int32Array::from_iter_values((0..99).map(|row| row * factor))) as ArrayRef
    };
    let mut table = RecordBatch::try_from_iter([("old", column(1)), ("new", column(3))]).unwrap();
    table.schema_metadata_mut().insert("room".into(), " ".repeat(50));
    table
}

fn words(numbers: &[u32]) -> &[u8] {
    bytemuck::cast_slice(numbers)
}

/// Changes the footer that ends at `end`. Its metadata makes way for two sections: one says that the
/// second column needs the feature `sum`, and the other has an unknown tag.
fn add_feature(file: &[u8], end: usize) -> Bytes {
    let word = |bytes: &[u8]| u32::from_le_bytes(*bytes.first_chunk().unwrap());
    let (start, mut file) = (end - 16 - word(&file[end - 16..]) as usize, file.to_vec());
    let footer = &mut file[start..end - 16];
    let (directory, mut contents) = footer[20..].split_at(8 * word(&footer[16..]) as usize);
    let section =
        |entry: &[u8]| (word(entry), contents.split_off(..word(&entry[4..]) as usize).unwrap());
    let mut sections = BTreeMap::from_iter(directory.chunks(8).map(section));
    let features = [words(&[0, 11, 1, 3]), b"sum"].concat();
    sections.extend([(2, words(&[0])), (9, &features), (77, &[1])]);

    let mut payload = words(&[sections.len() as u32]).to_vec();
    sections.iter().for_each(|(&tag, bytes)| payload.extend(words(&[tag, bytes.len() as u32])));
    payload.extend(sections.into_values().flatten());
    footer[16..][..payload.len()].copy_from_slice(&payload);
    seal(footer);
    file.into()
}

const REFUSAL: &str =
    r#"column "new": it needs "sum", which only a later release of Fletch can read"#;

#[test]
fn only_the_column_that_needs_a_feature_is_refused() {
    let file = write(&[table()], WriteOptions::default());
    let reader = open(add_feature(&file, file.len()));
    assert_eq!(reader.schema().unwrap().fields(), table().schema().fields());
    assert_eq!(
        reader.project(&[0]).unwrap().slice(0, 99).unwrap().columns(),
        &table().columns()[..1]
    );
    let errors = [reader.take(&[5]).err(), reader.slice(0, 99).err(), reader.verify().err()];
    for error in errors.map(Option::unwrap) {
        assert_eq!(
            (error.kind(), error.to_string()),
            (ErrorKind::Unsupported, format!("test.fletch: {REFUSAL}"))
        );
    }
}

#[cfg(feature = "parquet")]
#[test]
fn a_dual_file_falls_back_on_its_ordinary_columns() {
    use fletch_codec::parquet::{Mode, ParquetOptions, ParquetReader, ParquetWriter};

    let [dual, compact] = [Mode::Dual, Mode::Compact].map(|mode| {
        let options = ParquetOptions::new(mode);
        let mut writer =
            ParquetWriter::try_new_with_options(Vec::new(), table().schema(), None, options)
                .unwrap();
        writer.write(&table()).unwrap();
        let file = writer.into_inner().unwrap();
        let end = file.windows(8).rposition(|bytes| bytes == b"FLETCH\r\n").unwrap() + 8;
        ParquetReader::try_new(add_feature(&file, end), "test.parquet").unwrap()
    });
    assert_eq!((dual.mode(), dual.slice(0, 99).unwrap()), (Mode::Plain, table()));
    assert_eq!(
        compact.project(&[0]).unwrap().slice(0, 99).unwrap(),
        table().project(&[0]).unwrap()
    );
    assert_eq!(compact.slice(0, 99).unwrap_err().to_string(), format!("test.parquet: {REFUSAL}"));
}
