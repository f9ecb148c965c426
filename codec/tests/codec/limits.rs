//! What is within the limits works, and what is past them is refused.

use std::sync::Arc;

use arrow_array::types::Int16Type;
use arrow_array::*;
use arrow_buffer::{Buffer, OffsetBuffer};
use arrow_schema::{DataType, Field, Schema, TimeUnit};
use fletch_codec::limits::{MAX_NESTING, MAX_ROW_GROUP_BYTES};
use fletch_codec::{CompressedColumn, ErrorKind, WriteOptions, Writer};

use crate::model::assert_same;
use crate::{batch_of, open, write};

#[test]
fn a_string_of_100_mb() {
    let long = "a long string, in which everything repeats. ".repeat(100_000_000 / 44 + 1);
    let array = StringArray::from(vec![Some("short"), Some(&long), None]);
    let column = CompressedColumn::encode(&array, None).unwrap();
    assert!(column.decode().unwrap().as_ref() == &array as &dyn Array);
    assert_same(&column.get(0).unwrap(), &array.slice(0, 1));
}

#[test]
fn a_row_past_the_limit_is_refused() {
    // Zeroed pages that are never touched take no memory.
    let len = MAX_ROW_GROUP_BYTES as usize + 1;
    let array = LargeBinaryArray::new(
        OffsetBuffer::from_lengths([len]),
        Buffer::from_vec(vec![0u8; len]),
        None,
    );
    let batch = batch_of(Arc::new(array));
    let mut writer = Writer::try_new(Vec::new(), batch.schema(), WriteOptions::default()).unwrap();
    let error = writer.write(&batch).unwrap_err();
    assert_eq!((error.kind(), error.column()), (ErrorKind::TooLarge, Some("x")));
}

#[test]
fn nesting_up_to_the_limit() {
    let wrap = |items: ArrayRef| -> ArrayRef {
        let field = Field::new_list_field(items.data_type().clone(), true);
        Arc::new(ListArray::new(
            field.into(),
            OffsetBuffer::from_lengths([items.len()]),
            items,
            None,
        ))
    };
    let deepest = (0..MAX_NESTING)
        .fold(Arc::new(Int8Array::from(vec![1, 2])) as ArrayRef, |items, _| wrap(items));
    assert_same(&CompressedColumn::encode(&deepest, None).unwrap().decode().unwrap(), &deepest);
    assert_eq!(
        CompressedColumn::encode(&wrap(deepest), None).unwrap_err().kind(),
        ErrorKind::TooLarge
    );
}

#[test]
fn types_that_arrow_does_not_allow_are_refused() {
    use DataType::*;
    let entries = Field::new("entries", Int8, false).into();
    for data_type in [
        Time32(TimeUnit::Nanosecond),
        FixedSizeBinary(-1),
        Decimal32(10, 0),
        Map(entries, false),
        Dictionary(Utf8.into(), Utf8.into()),
    ] {
        let schema = Schema::new(vec![Field::new("x", data_type, true)]);
        let error =
            Writer::try_new(Vec::new(), schema.into(), WriteOptions::default()).unwrap_err();
        assert!(error.to_string().ends_with("is not a valid Arrow type"), "{error}");
    }
}

#[test]
fn row_groups_stay_within_16_bit_run_ends() {
    let runs =
        RunArray::<Int16Type>::try_new(&vec![30_000].into(), &Int8Array::from(vec![1])).unwrap();
    // Each column has the limit to itself.
    let batch = RecordBatch::try_from_iter(vec![("x", Arc::new(runs) as ArrayRef); 5]).unwrap();
    let reader = open(write(&vec![batch; 3], WriteOptions::default()));
    assert_eq!(reader.footer().row_groups(), [31_744, 31_744, 26_512]);
    reader.verify().unwrap();
    assert_eq!(reader.slice(0, 40_000).unwrap_err().kind(), ErrorKind::TooLarge);
}

/// `levels` of list views, in which each of 100 rows has all the rows of the level below.
fn overlapping_views(levels: usize) -> ArrayRef {
    (0..levels).fold(Arc::new(Float32Array::from(vec![1.5; 100])), |items, _| {
        let item = Field::new_list_field(items.data_type().clone(), true).into();
        Arc::new(ListViewArray::new(item, vec![0; 100].into(), vec![100; 100].into(), items, None))
    })
}

#[test]
fn list_views_count_their_items_each_time_they_use_them() {
    // A row takes 16 bytes, and 16 for each of 100 lists, and 4 for each of their 100 floats.
    let row_groups = |bytes| {
        let options = WriteOptions::default().with_row_group_bytes(bytes);
        open(write(&[batch_of(overlapping_views(2))], options)).footer().row_groups().to_vec()
    };
    assert_eq!(row_groups(40 * 41_616), [40, 40, 20]);
    assert_eq!(row_groups(40 * 41_616 - 1), [39, 39, 22]);

    // Nothing could visit 100 to the 30th items.
    let batch = batch_of(overlapping_views(30));
    let mut writer = Writer::try_new(Vec::new(), batch.schema(), WriteOptions::default()).unwrap();
    let error = writer.write(&batch).unwrap_err();
    assert_eq!((error.kind(), error.column()), (ErrorKind::TooLarge, Some("x")));
}
