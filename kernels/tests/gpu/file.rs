//! Files to the GPU, and the GPU as a writer's encoder.

use std::fs::File;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use fletch_codec::parquet::{Mode, ParquetOptions, ParquetReader, ParquetWriter};
use fletch_codec::{Encoding, ErrorBound, Profile, Reader, WriteOptions, Writer};
use fletch_kernels::{DeviceFile, Gpu, ReadOptions};
use proptest::prelude::*;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tempfile::NamedTempFile;

use crate::generate::{any_len, any_type, array};
use crate::model::{assert_same, rows};
use crate::related::related_columns;
use crate::{config, gpu, gpu_with_own_pool};

fn write_with(batches: impl IntoIterator<Item = Vec<ArrayRef>>, options: WriteOptions) -> Vec<u8> {
    let batch = |columns: Vec<ArrayRef>| {
        let named = columns
            .into_iter()
            .enumerate()
            .map(|(index, column)| (format!("c{index}"), column, true));
        RecordBatch::try_from_iter_with_nullable(named).unwrap()
    };
    let batches: Vec<_> = batches.into_iter().map(batch).collect();
    let mut writer = Writer::try_new(Vec::new(), batches[0].schema(), options).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    writer.finish().unwrap()
}

pub(crate) fn write(
    batches: impl IntoIterator<Item = Vec<ArrayRef>>,
    group_rows: usize,
) -> Vec<u8> {
    write_with(batches, WriteOptions::default().with_row_group_rows(group_rows))
}

fn store(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

fn read(
    gpu: &Gpu,
    file: &NamedTempFile,
    options: ReadOptions,
) -> fletch_kernels::Result<Vec<RecordBatch>> {
    DeviceFile::open(gpu, file)?
        .batches(options)?
        .map(|batch| gpu.download_batch(&batch?))
        .collect()
}

fn noise(len: usize) -> ArrayRef {
    let rng = &mut SmallRng::seed_from_u64(7);
    Arc::new(Int64Array::from_iter_values((0..len).map(|_| rng.random_range(0..1 << 40))))
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    #[ignore = "needs a GPU"]
    fn any_columns_and_rows(types in prop::collection::vec(any_type(), 1..4), len in any_len(), groups in 1..6usize, seed: u64) {
        let gpu = gpu();
        let rng = &mut SmallRng::seed_from_u64(seed);
        let arrays: Vec<_> = types.iter().map(|data_type| array(data_type, len, rng)).collect();
        let file = store(&write([arrays.clone()], len / groups + 1));
        let columns: Vec<_> = (0..rng.random_range(0..4)).map(|_| rng.random_range(0..types.len())).collect();
        let start = rng.random_range(0..=len);
        let end = rng.random_range(start..=len);

        let options = ReadOptions::default().with_columns(&columns[..]).with_rows(start as u64..end as u64);
        let batches = read(&gpu, &file, options).unwrap();
        prop_assert_eq!(batches.iter().map(RecordBatch::num_rows).sum::<usize>(), end - start);
        let resident = DeviceFile::open(&gpu, &file).unwrap().load(&columns).unwrap();
        for (index, &column) in columns.iter().enumerate() {
            let found: Vec<_> = batches.iter().flat_map(|batch| rows(batch.column(index))).collect();
            prop_assert!(found == rows(&arrays[column])[start..end]);
            assert_same(&gpu.download(&gpu.decode(&resident[index]).unwrap()).unwrap(), &arrays[column]);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn columns_that_refer_to_others() {
    let gpu = gpu();
    let mut repacked = 0;
    for seed in 0..40 {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let arrays = related_columns(rng.random_range(2500..7000), rng);
        let profile = if seed % 8 == 0 { Profile::Small } else { Profile::Fast };
        let options = WriteOptions::default().with_row_group_rows(3300).with_profile(profile);
        let file = store(&write_with([arrays.clone()], options));
        for (index, array) in arrays.iter().enumerate() {
            let column = DeviceFile::open(&gpu, &file).unwrap().load(&[index]).unwrap().remove(0);
            assert_same(&gpu.download(&gpu.decode(&column).unwrap()).unwrap(), array);
            repacked += usize::from(column.inflated_bytes() > column.stored_bytes());
        }
    }
    assert!(repacked >= 10, "{repacked}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_file_streams_through_a_smaller_budget() {
    const BUDGET: usize = 1 << 20;
    let gpu = gpu_with_own_pool();
    let values = noise(600_000);
    let bytes = write([vec![values.clone()]], 8192);
    assert!(bytes.len() > 2 * BUDGET);
    let file = store(&bytes);

    let mut held = None;
    let mut row = 0;
    let options = ReadOptions::default().with_rows(5..599_999).with_budget(BUDGET);
    for batch in DeviceFile::open(&gpu, &file).unwrap().batches(options).unwrap() {
        let batch = gpu.download_batch(held.insert(batch.unwrap())).unwrap();
        assert_eq!(batch.column(0), &values.slice(5 + row, batch.num_rows()));
        row += batch.num_rows();
    }
    assert_eq!(row, 599_994);
    assert!((1..=BUDGET).contains(&gpu.peak_memory().unwrap()), "{:?}", gpu.peak_memory());

    let error = read(&gpu, &file, ReadOptions::default().with_budget(1000)).unwrap_err();
    assert!(error.to_string().contains("row group 0 needs a budget of"), "{error}");
    // Dropping the batches early must stop their loader.
    let mut batches = DeviceFile::open(&gpu, &file)
        .unwrap()
        .batches(ReadOptions::default().with_budget(BUDGET))
        .unwrap();
    assert!(batches.next().unwrap().is_ok());
}

#[test]
#[ignore = "needs a GPU"]
fn errors_name_the_file_and_the_column() {
    let gpu = gpu();
    // Equal columns would be stored once.
    let columns = vec![noise(20_000), noise(20_001).slice(1, 20_000)];
    let mut bytes = write([columns], 1 << 17);
    let middle_of_second = bytes.len() * 3 / 4;
    bytes[middle_of_second] ^= 1;
    let file = store(&bytes);
    let error = read(&gpu, &file, ReadOptions::default()).unwrap_err().to_string();
    assert!(
        error.starts_with(&format!("{}: column \"c1\": damaged", file.path().display())),
        "{error}"
    );
    assert_eq!(
        read(&gpu, &file, ReadOptions::default().with_columns([0])).unwrap()[0].column(0),
        &noise(20_000)
    );

    for options in
        [ReadOptions::default().with_rows(0..20_001), ReadOptions::default().with_columns([2])]
    {
        assert!(read(&gpu, &file, options).is_err());
    }
    let opened = DeviceFile::open(&gpu, &file).unwrap();
    file.as_file().set_len(1000).unwrap();
    let error = opened.load(&[0]).unwrap_err().to_string();
    assert!(error.starts_with(&format!("{}: column \"c0\": ", file.path().display())), "{error}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_writer_encodes_its_numbers_on_the_gpu() {
    let prices = Float64Array::from_iter(
        (0..9000).map(|row| (row % 7 != 0).then_some(f64::from(row * 37 % 1000) / 100.0)),
    );
    let names = StringArray::from_iter_values((0..9000).map(|row| format!("name {}", row % 9)));
    let columns = vec![noise(9000), Arc::new(prices) as ArrayRef, Arc::new(names)];
    let options = WriteOptions::default().with_row_group_rows(4000);
    let forced =
        options.clone().with_encoding("c0", Encoding::DeltaPafl).with_encoding("c1", Encoding::Alp);

    let gpu = gpu_with_own_pool();
    assert!(
        write_with([columns.clone()], forced.clone().with_delegate(gpu.delegate()))
            == write_with([columns.clone()], forced)
    );
    assert!(gpu.peak_memory().unwrap() > 0, "the GPU was not used");

    let skewed = Int64Array::from_iter_values(
        (0..9000).map(|row: i64| 1 << (row * 7919 % 997).trailing_zeros().min(40)),
    );
    let columns = [columns, vec![Arc::new(skewed)]].concat();
    let written = write_with([columns.clone()], options.clone().with_delegate(gpu.delegate()));
    assert!(written.len() * 100 <= write_with([columns.clone()], options).len() * 103);
    assert_eq!(Reader::open(store(&written)).unwrap().slice(0, 9000).unwrap().columns(), columns);
}

fn wave(len: usize) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values((0..len).map(|row| (row as f64 / 999.0).sin())))
}

#[test]
#[ignore = "needs a GPU"]
fn a_writer_runs_pipelines_and_error_bounds_on_the_gpu() {
    let columns = vec![wave(9000)];
    let bound = ErrorBound::relative(1e-4).unwrap();
    let options = WriteOptions::default().with_row_group_rows(2500);
    let lossy = options.clone().with_error_bound("c0", bound);
    let quantized = lossy.with_encoding("c0", Encoding::DeltaAafl);
    let pipeline = options.with_encoding("c0", "lc:DIFFMS_8 CLOG_8".parse().unwrap());
    for options in [pipeline, quantized] {
        let gpu = gpu_with_own_pool();
        let written = write_with([columns.clone()], options.clone().with_delegate(gpu.delegate()));
        assert!(written == write_with([columns.clone()], options));
        assert!(gpu.peak_memory().unwrap() > 0, "the GPU was not used");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_small_file_loads_and_streams() {
    let names = StringArray::from_iter_values((0..40_000).map(|row| format!("name {}", row * row)));
    let columns = vec![wave(40_000), noise(40_000), Arc::new(names)];
    let options = WriteOptions::default().with_profile(Profile::Small).with_row_group_rows(9000);
    let gpu = gpu();
    let file = store(&write_with([columns.clone()], options.with_encoding("c1", Encoding::Zstd)));
    let batches = read(&gpu, &file, ReadOptions::default().with_budget(4 << 20)).unwrap();
    assert!(batches.len() > 1);
    let whole = arrow_select::concat::concat_batches(&batches[0].schema(), &batches).unwrap();
    assert_eq!(whole.columns(), columns);
    let mut batches =
        DeviceFile::open(&gpu, &file).unwrap().batches(ReadOptions::default()).unwrap();
    assert!(batches.next().unwrap().unwrap().inflated_on_host().contains(&1));
}

#[test]
#[ignore = "needs a GPU"]
fn the_chunks_in_a_parquet_file_load() {
    let names = StringArray::from_iter_values((0..9000).map(|row| format!("name {}", row % 9)));
    let columns = [("a", noise(9000)), ("b", wave(9000)), ("c", Arc::new(names))];
    let gpu = gpu();
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    for mode in [Mode::Dual, Mode::Compact] {
        let options = ParquetOptions::new(mode)
            .with_embedded(["a", "c"])
            .with_write_options(WriteOptions::default().with_row_group_rows(4000));
        let mut writer =
            ParquetWriter::try_new_with_options(Vec::new(), batch.schema(), None, options).unwrap();
        writer.write(&batch).unwrap();
        let stored = store(&writer.into_inner().unwrap());

        let embedded = ParquetReader::open(&stored).unwrap().embedded().unwrap().clone();
        let file = DeviceFile::with_reader(&gpu, File::open(&stored).unwrap(), embedded);
        let mut batches = file.batches(ReadOptions::default()).unwrap();
        let found = gpu.download_batch(&batches.next().unwrap().unwrap()).unwrap();
        assert_eq!(found.columns(), batch.project(&[0, 2]).unwrap().columns(), "{mode}");
    }
}
