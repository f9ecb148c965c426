//! Direct access reads little, copies nothing, and refuses rows that are not there.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_array::types::Float32Type;
use arrow_array::*;
use bytes::Bytes;
use fletch_codec::{CompressedColumn, ErrorKind, Footer, Reader, Source, WriteOptions};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::model::assert_same;
use crate::{batch_of, open, write};

#[derive(Debug)]
struct Counted(Bytes, Arc<AtomicU64>);

impl Source for Counted {
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        self.1.fetch_add(range.end - range.start, Ordering::Relaxed);
        self.0.read(range)
    }
}

/// The 4 KiB pages that opening the file and `read` fetch.
pub(crate) fn pages_read(bytes: &Bytes, read: impl FnOnce(Reader)) -> u64 {
    let count = Arc::new(AtomicU64::new(0));
    read(Reader::try_new(Counted(bytes.clone(), count.clone()), "").unwrap());
    count.load(Ordering::Relaxed).div_ceil(4096)
}

#[test]
fn a_row_costs_a_few_pages() {
    let rng = &mut SmallRng::seed_from_u64(5);
    let len = 100_000;
    let names: Vec<String> =
        (0..20_000).map(|_| format!("{:032x}", rng.random::<u128>())).collect();
    let columns: [(ArrayRef, u64); 4] = [
        (Arc::new(Int64Array::from_iter_values((0..len).map(|_| rng.random_range(0..1 << 40)))), 4),
        (
            Arc::new(BinaryArray::from_iter_values(
                (0..len).map(|_| rng.random::<u128>().to_le_bytes()),
            )),
            4,
        ),
        (
            Arc::new(StringArray::from_iter_values(
                (0..len).map(|_| &names[rng.random_range(0..names.len())]),
            )),
            12,
        ),
        (
            Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(
                (0..400).map(|_| Some((0..1536).map(|_| Some(rng.random())).collect::<Vec<_>>())),
                1536,
            )),
            6,
        ),
    ];
    for (array, most) in columns {
        let bytes = write(&[batch_of(array.clone())], WriteOptions::default());
        let row = array.len() * 3 / 4;
        let pages = pages_read(&bytes, |reader| {
            assert_same(reader.take(&[row as u64]).unwrap().column(0), &array.slice(row, 1))
        });
        assert!(
            pages <= most && bytes.len() > 100 * 4096,
            "{pages} pages for a row of {}",
            array.data_type()
        );
    }
}

#[test]
fn a_later_call_reads_no_header_or_table_again() {
    let rng = &mut SmallRng::seed_from_u64(5);
    let labels = (0..400_000).map(|_| format!("label {}", rng.random_range(0..200)));
    let array: ArrayRef = Arc::new(StringArray::from_iter_values(labels));
    let bytes = write(&[batch_of(array.clone())], WriteOptions::default());
    let [once, twice] = [&[50_000][..], &[50_000, 90_000]].map(|rows| {
        pages_read(&bytes, |reader| {
            for &row in rows {
                let taken = reader.project(&[0]).unwrap().take(&[row]).unwrap();
                assert_same(taken.column(0), &array.slice(row as usize, 1));
            }
        })
    });
    assert_eq!(twice - once, 1);
}

#[test]
fn a_few_of_many_columns_cost_little_of_the_footer() {
    let column = |index: i32| {
        (format!("c{index}"), Arc::new(Int32Array::from(vec![index, -index])) as ArrayRef)
    };
    let batch = RecordBatch::try_from_iter((0..20_000).map(column)).unwrap();
    let bytes = write(std::slice::from_ref(&batch), WriteOptions::default());
    let expected = batch.project(&[19_999, 0, 777]).unwrap();
    let pages = pages_read(&bytes, |reader| {
        assert_eq!(
            reader.project_names(&["c19999", "c0", "c777"]).unwrap().slice(0, 2).unwrap(),
            expected
        );
    });
    let reader = open(bytes);
    assert!(4 * pages < reader.footer().stored_bytes() / 4096, "{pages} pages");
    assert_eq!(reader.slice(0, 2).unwrap(), batch);
}

#[test]
fn opening_bytes_copies_none() {
    let array = Int32Array::from_iter_values((0..5000).map(|row| row * 37 % 1001));
    // One byte in front, so that nothing is aligned.
    let shifted = Bytes::from(
        [&[0], &CompressedColumn::encode(&array, None).unwrap().as_bytes()[..]].concat(),
    )
    .slice(1..);
    let column = CompressedColumn::from_bytes(shifted.clone()).unwrap();
    let chunk = &column.chunks()[0];
    assert_eq!(chunk.bytes().as_ptr(), shifted[chunk.place().start as usize..].as_ptr());
    assert_same(&column.decode().unwrap(), &array);
}

#[test]
fn a_caller_can_do_the_io() {
    let array: ArrayRef = Arc::new(StringArray::from_iter_values(
        (0..4000).map(|row| ["first entry of two", "second"][row % 2]),
    ));
    let bytes =
        write(&[batch_of(array.clone())], WriteOptions::default().with_row_group_rows(2000));
    let tail =
        bytes.slice(bytes.len() - Footer::tail_len("f", &bytes[bytes.len() - 16..]).unwrap()..);
    let mut column = Footer::from_tail("f", tail, bytes.len() as u64).unwrap().column(0).unwrap();
    // The second chunk needs no table that the first did not bring.
    assert_eq!(column.ranges_after(0, 1), [column.chunk_range(1)]);
    for (group, ranges) in [(0, 2), (1, 1)] {
        let named = column.ranges(group);
        let mut fetched = Vec::new();
        let fetch = |range: Range<u64>| {
            fetched.insert(0, range.clone());
            bytes.read(range)
        };
        assert_same(
            &column.open(group, fetch).unwrap().decode().unwrap(),
            &array.slice(2000 * group, 2000),
        );
        assert_eq!((named.len(), named), (ranges, fetched));
    }
}

#[test]
fn asking_for_what_is_not_there_is_an_error() {
    let reader =
        open(write(&[batch_of(Arc::new(Int8Array::from(vec![1, 2, 3])))], WriteOptions::default()));
    for (error, cause) in [
        (reader.take(&[0, 3]).unwrap_err(), "there is no row 3 among 3 rows"),
        (reader.get(u64::MAX).unwrap_err(), "there is no row 18446744073709551615 among 3 rows"),
        (reader.slice(2, 2).unwrap_err(), "2 rows from row 2 reach past the 3 rows that there are"),
        (reader.filter(&vec![true].into()).unwrap_err(), "a mask of 1 rows cannot filter 3 rows"),
        (reader.project(&[1]).unwrap_err(), "there is no column 1 among 1 columns"),
        (
            reader.project_names(&["X"]).unwrap_err(),
            r#"there is no column "X"; the columns are ["x"]"#,
        ),
    ] {
        assert_eq!(
            (error.kind(), error.to_string()),
            (ErrorKind::InvalidArgument, format!("test.fletch: {cause}"))
        );
    }
}

#[test]
fn some_fields_of_a_struct() {
    let field = |name, value| (name, Arc::new(Int8Array::from(vec![value])) as ArrayRef);
    let array = StructArray::try_from(vec![field("a", 1), field("b", 2), field("c", 3)]).unwrap();
    let chunk = CompressedColumn::encode(&array, None).unwrap().chunks()[0].clone();
    let expected = StructArray::try_from(vec![field("c", 3), field("a", 1)]).unwrap();
    assert_same(&chunk.project(&[2, 0]).unwrap().decode().unwrap(), &expected);
    assert_eq!(chunk.project(&[3]).unwrap_err().kind(), ErrorKind::InvalidArgument);
}

#[test]
fn taking_structs_whose_required_field_has_the_null_type() {
    // `StructArray::new` refuses this, but it is valid, and comes out of IPC files.
    let fields = vec![arrow_schema::Field::new("a", arrow_schema::DataType::Null, false)];
    let data = arrow_data::ArrayData::builder(arrow_schema::DataType::Struct(fields.into())).len(2);
    let array = make_array(data.add_child_data(NullArray::new(2).into()).build().unwrap());
    assert_same(&CompressedColumn::encode(&array, None).unwrap().take(&[1, 0]).unwrap(), &array);
}
