//! One reader gives the same rows, whichever columns are embedded.

use std::sync::atomic::{AtomicU64, Ordering};
use std::{io, ops};

use arrow_array::UInt64Array;
use arrow_select::take::take_record_batch;
use fletch_codec::{ErrorKind, Source};
use proptest::prelude::*;
use rand::SeedableRng;
use rand::rngs::SmallRng;

use super::*;
use crate::generate::{any_len, any_type, array};
use crate::model::assert_same;
use crate::{batch_of, config};

#[test]
fn every_layout_gives_the_same_rows() {
    let table = table();
    let picks = [4999, 0, 1024, 1500, 1499, 0, 3000, 3001];
    let taken = take_record_batch(&table, &UInt64Array::from(picks.to_vec())).unwrap();
    for options in every_layout() {
        let file = open(&write(&table, options));
        file.verify().unwrap();
        assert_eq!((file.num_rows(), file.schema()), (ROWS as u64, table.schema()));
        for columns in [&[0, 1, 2][..], &[2, 1, 0, 1], &[1], &[2], &[]] {
            let reader = file.project(columns).unwrap();
            let part = |batch: &RecordBatch| batch.project(columns).unwrap();
            assert_eq!(read(&reader), part(&table));
            assert_eq!(reader.take(&picks).unwrap(), part(&taken));
            assert_eq!(reader.take(&[]).unwrap(), part(&table.slice(0, 0)));
            assert_eq!(reader.slice(1000, 2100).unwrap(), part(&table.slice(1000, 2100)));
        }
        assert_eq!(read(&file.project_names(&["city"]).unwrap()), table.project(&[1]).unwrap());
        let refused = [
            file.take(&[5000]).err(),
            file.slice(4999, 2).err(),
            file.project(&[3]).err(),
            file.project_names(&["town"]).err(),
        ];
        for error in refused.map(Option::unwrap) {
            assert_eq!(error.kind(), ErrorKind::InvalidArgument);
            assert_eq!(error.file(), Some("test.parquet"));
        }
    }
}

#[test]
fn a_file_with_no_rows_keeps_its_schema_and_mode() {
    let empty = table().slice(0, 0);
    let modes = [Mode::Plain, Mode::Dual, Mode::Compact, Mode::Dual, Mode::Compact];
    for (options, mode) in every_layout().into_iter().zip(modes) {
        let bytes = write(&empty, options);
        let file = open(&bytes);
        file.verify().unwrap();
        assert_eq!((file.mode(), read(&file)), (mode, empty.clone()));
        assert_eq!(as_others_see(&bytes).num_rows(), 0);
    }
}

#[derive(Debug)]
struct Counted(Bytes, Arc<AtomicU64>);

impl Source for Counted {
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn read(&self, range: ops::Range<u64>) -> io::Result<Bytes> {
        self.1.fetch_add(range.end - range.start, Ordering::Relaxed);
        self.0.read(range)
    }
}

#[test]
fn one_row_costs_a_few_pages() {
    let noise = (0..200_000_i64).map(|row| (row * row).wrapping_mul(0x2545_f491_4f6c_dd1d) >> 8);
    let table = batch_of(Arc::new(Int64Array::from_iter_values(noise)));
    for mode in [Mode::Dual, Mode::Compact] {
        let bytes = try_write(&table, WriterProperties::builder(), ParquetOptions::new(mode));
        let bytes = bytes.unwrap();
        let count = Arc::new(AtomicU64::new(0));
        assert!(bytes.len() > 1 << 20);
        let file = ParquetReader::try_new(Counted(bytes, count.clone()), "").unwrap();
        assert_eq!(file.take(&[150_000]).unwrap(), table.slice(150_000, 1));
        assert!(count.load(Ordering::Relaxed) < 32 << 10, "{mode} read {count:?} bytes");
    }
}

proptest! {
    #![proptest_config(config(400))]

    /// A dual file may refuse a type. If it does not, `verify` finds both copies equal.
    #[test]
    fn any_type_comes_back_exactly(data_type in any_type(), len in any_len(), seed: u64) {
        let table = batch_of(array(&data_type, len, &mut SmallRng::seed_from_u64(seed)));
        for mode in [Mode::Compact, Mode::Dual] {
            let options = options(mode);
            let start = ParquetWriter::try_new_with_options(io::sink(), table.schema(), None, options.clone());
            if let (Mode::Dual, Err(error)) = (mode, start) {
                let error = fletch_codec::Error::from(error);
                prop_assert_eq!(error.column(), Some("x"));
                continue;
            }
            let file = open(&write(&table, options));
            prop_assert_eq!(file.mode(), mode);
            file.verify().unwrap();
            assert_same(file.slice(0, len).unwrap().column(0), table.column(0));
        }
    }
}

#[test]
fn shared_strings_make_small_batches_without_size_statistics() {
    use parquet::basic::Encoding;
    use parquet::file::properties::EnabledStatistics;
    let table = batch_of(Arc::new(StringArray::from(vec!["a".repeat(100_000); 400])));
    let bare = || WriterProperties::builder().set_statistics_enabled(EnabledStatistics::None);
    let prefixes = bare().set_dictionary_enabled(false).set_encoding(Encoding::DELTA_BYTE_ARRAY);
    for properties in [bare(), prefixes] {
        let file = open(&try_write(&table, properties, options(Mode::Plain)).unwrap());
        assert_eq!(file.metadata().row_group(0).column(0).unencoded_byte_array_data_bytes(), None);
        let rows = file.batches(8192).unwrap().map(|batch| batch.unwrap().num_rows());
        assert_eq!(Vec::from_iter(rows), [335, 65]);
    }
}
