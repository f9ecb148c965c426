//! Finds the sample tables, and moves them between Parquet, memory and Fletch.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use fletch_codec::{WriteOptions, Writer};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};

/// The folder of one case. `cases/make_cases.py` says what each is for.
pub(crate) fn case(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("cases").join(name)
}

/// Declares a test for each case, which calls `$check` with the case's folder.
macro_rules! for_each_case {
    ($check:path) => {
        for_each_case!($check:
            awkward_column_names casts_in_scans children_of_null_structs disjoint_dictionaries
            empty_files_among_others every_bit_width evolving_schema hive_partitions
            in_lists_with_null like_wildcards_in_data lists_of_nullable_structs
            long_shared_prefixes many_unaligned_batches mixed_sign_decimals mostly_empty_strings
            nan_outside_bounds no_rows null_stretches null_typed_columns ramps_for_error_bounds
            signed_integer_extremes special_floats_among_prices unsigned_above_signed_range
            very_wide_table zoned_timestamps
        );
    };
    ($check:path: $($name:ident)*) => {
        $(#[test]
        fn $name() {
            $check(&crate::files::case(stringify!($name)));
        })*

        #[test]
        fn no_case_is_left_out() {
            let names = [$(stringify!($name)),*].map(crate::files::case);
            for file in crate::files::parquet_files(&crate::files::case("")) {
                assert!(names.iter().any(|case| file.starts_with(case)), "{}", file.display());
            }
        }
    };
}
pub(crate) use for_each_case;

/// Every Parquet file under `dir`, sorted. There must be one.
pub(crate) fn parquet_files(dir: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(parquet_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "parquet") {
            files.push(path);
        }
    }
    assert!(!files.is_empty(), "no Parquet files in {}", dir.display());
    files.sort();
    files
}

/// Reads a whole file, with its schema's metadata.
pub(crate) fn read_parquet(path: &Path) -> RecordBatch {
    let file = File::open(path).unwrap();
    let stored = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
    // One sample states 0 rows for the whole file, and would read as empty.
    let rows = stored.row_groups().iter().map(|group| group.num_rows()).sum();
    let old = stored.file_metadata();
    let pairs = old.key_value_metadata().cloned();
    let new = FileMetaData::new(old.version(), rows, None, pairs, old.schema_descr_ptr(), None);
    let metadata = ParquetMetaData::new(new, stored.row_groups().to_vec());
    let metadata = ArrowReaderMetadata::try_new(metadata.into(), Default::default()).unwrap();
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata);
    let schema = builder.schema().clone();
    let batches: Vec<_> = builder.build().unwrap().map(Result::unwrap).collect();
    concat_batches(&schema, &batches).unwrap()
}

/// Writes `table` in batches of `batch_rows`.
pub(crate) fn to_fletch(
    table: &RecordBatch,
    options: WriteOptions,
    batch_rows: usize,
) -> fletch_codec::Result<Vec<u8>> {
    let mut writer = Writer::try_new(Vec::new(), table.schema(), options)?;
    for offset in (0..table.num_rows()).step_by(batch_rows) {
        writer.write(&table.slice(offset, batch_rows.min(table.num_rows() - offset)))?;
    }
    writer.finish()
}
