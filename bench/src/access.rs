//! How long reads take. Every time includes opening the file, which is in the page cache.

use std::fs::File;
use std::hint::black_box;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::compute::concat_batches;
use fletch_bench::{BATCH_ROWS, Table, parquet_snappy, parquet_zstd, write_fletch, write_parquet};
use fletch_codec::Reader;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReaderBuilder, RowSelection, RowSelectionPolicy,
};
use parquet::file::metadata::{PageIndexPolicy, ParquetStatisticsPolicy};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::datasets;
use crate::harness::{Contender, Harness, print_table};

/// How many different requests one run of a short job makes.
const REQUESTS: usize = 10;

pub(crate) fn decode(harness: &Harness) -> Result<()> {
    let table = harness.lineitem()?;
    let peers = vec![("Parquet+snappy", parquet_snappy()), ("Parquet+zstd", parquet_zstd())];
    let files = Files::write(harness, table, peers)?;
    let one_thread = &rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    let fletch = |columns: &[usize]| {
        one_thread.install(|| {
            let reader = Reader::open(&files.fletch)?.project(columns)?;
            drain(reader.batches(BATCH_ROWS)?, table.num_rows())
        })
    };
    let parquet = |path: &Path, columns: &[usize]| {
        let builder = open_parquet(path, ArrowReaderOptions::new())?;
        drain(project(builder, columns).build()?, table.num_rows())
    };
    let contenders = |columns: Vec<usize>| {
        let fletch = &fletch;
        let parquet = &parquet;
        let theirs = columns.clone();
        files.contenders(move || fletch(&columns), move |path| parquet(path, &theirs))
    };

    let all = (0..table.schema.fields().len()).collect();
    harness.race("Decoding lineitem to Arrow on one thread", 1, contenders(all))?;
    if harness.columns {
        let mut lines = Vec::new();
        for (index, field) in table.schema.fields().iter().enumerate() {
            let seconds = harness.time(&mut contenders(vec![index]))?;
            let times = seconds.iter().map(|time| format!("{:.1}", time * 1e3));
            lines.push([field.name().clone()].into_iter().chain(times).collect());
        }
        let header = ["column", "Fletch", "Parquet+snappy", "Parquet+zstd"];
        print_table("Decoding lineitem: ms by column", &header, lines);
    }
    Ok(())
}

pub(crate) fn take(harness: &Harness) -> Result<()> {
    // Small pages, and no large dictionary to read first, suit point reads but cost space.
    let tuned = parquet_snappy()
        .set_data_page_row_count_limit(1024)
        .set_dictionary_page_size_limit(32 << 10);
    let peers = vec![
        ("Parquet+zstd", parquet_zstd()),
        ("Parquet+snappy", parquet_snappy()),
        ("Parquet+snappy, 1,024-row pages", tuned),
    ];
    random_rows(harness, "100 random rows of lineitem", harness.lineitem()?, 100, peers)
}

pub(crate) fn vectors(harness: &Harness) -> Result<()> {
    let tuned = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_write_batch_size(1024)
        .set_data_page_size_limit(64 << 10);
    let peers = vec![
        ("Parquet+zstd", parquet_zstd()),
        ("Parquet+snappy", parquet_snappy()),
        ("Parquet, plain 64 KiB pages", tuned),
    ];
    random_rows(harness, "One row of 1,536-float vectors", &datasets::vectors()?, 1, peers)
}

pub(crate) fn wide(harness: &Harness) -> Result<()> {
    let table = datasets::wide()?;
    let files = Files::write(harness, &table, vec![("Parquet+snappy", parquet_snappy())])?;
    let columns = [17, 9_000, 19_999];
    let names = columns.map(|index| table.schema.field(index).name().as_str());
    let fletch =
        || concat(Reader::open(&files.fletch)?.project_names(&names)?.batches(BATCH_ROWS)?);
    // Parquet is spared the search by name, and the stored Arrow schema.
    let parquet = |path: &Path| {
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        concat(project(open_parquet(path, options)?, &columns).build()?)
    };
    for (name, path) in &files.parquet {
        ensure!(parquet(path)?.columns() == fletch()?.columns(), "{name} and Fletch differ");
    }
    let contenders = files.contenders(
        || (0..REQUESTS).try_for_each(|_| fletch().map(drop)),
        |path| (0..REQUESTS).try_for_each(|_| parquet(path).map(drop)),
    );
    harness.race("3 of 20,000 columns", REQUESTS, contenders)
}

fn random_rows(
    harness: &Harness,
    title: &str,
    table: &Table,
    count: usize,
    peers: Vec<(&'static str, WriterPropertiesBuilder)>,
) -> Result<()> {
    let files = Files::write(harness, table, peers)?;
    let total = table.num_rows();
    let mut rng = StdRng::seed_from_u64(1);
    let requests = [(); REQUESTS].map(|()| {
        let sample = rand::seq::index::sample(&mut rng, total, count);
        let mut rows: Vec<_> = sample.iter().map(|row| row as u64).collect();
        rows.sort_unstable();
        rows
    });
    let fletch = |rows: &[u64]| anyhow::Ok(Reader::open(&files.fletch)?.take(rows)?);
    let parquet = |path: &Path, rows: &[u64]| {
        let options = ArrowReaderOptions::new().with_offset_index_policy(PageIndexPolicy::Required);
        let ranges = rows.iter().map(|&row| row as usize..row as usize + 1);
        let builder = open_parquet(path, options)?
            .with_row_selection(RowSelection::from_consecutive_ranges(ranges, total))
            .with_row_selection_policy(RowSelectionPolicy::Selectors);
        concat(builder.build()?)
    };
    for (name, path) in &files.parquet {
        let rows = &requests[0];
        ensure!(
            parquet(path, rows)?.columns() == fletch(rows)?.columns(),
            "{name} and Fletch differ"
        );
    }
    let all_requests = || requests.iter().try_for_each(|rows| fletch(rows).map(drop));
    let mut contenders = files.contenders(all_requests, |path| {
        requests.iter().try_for_each(|rows| parquet(path, rows).map(drop))
    });
    // The Parquet reader has no threads of its own.
    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    contenders
        .insert(1, ("Fletch, one thread", Box::new(move || one_thread.install(all_requests))));
    // It has seen other rows, so it holds the chunks' headers and little else of these.
    let open = Reader::open(&files.fletch)?;
    let later_call = move || {
        let mut rows = || Vec::from_iter((0..count).map(|_| rng.random_range(0..total as u64)));
        (0..REQUESTS).try_for_each(|_| anyhow::Ok(open.take(&rows()).map(drop)?))
    };
    contenders.insert(1, ("Fletch, a later call", Box::new(later_call)));
    harness.race(title, REQUESTS, contenders)
}

/// One table as Fletch, and as Parquet under several settings.
struct Files {
    fletch: PathBuf,
    parquet: Vec<(&'static str, PathBuf)>,
}

impl Files {
    fn write(
        harness: &Harness,
        table: &Table,
        peers: Vec<(&'static str, WriterPropertiesBuilder)>,
    ) -> Result<Self> {
        let fletch = harness.path("access.fletch");
        write_fletch(table, &fletch, harness.profile)?;
        let mut parquet = Vec::new();
        for (index, (name, properties)) in peers.into_iter().enumerate() {
            let path = harness.path(&format!("access-{index}.parquet"));
            write_parquet(table, &path, properties)?;
            parquet.push((name, path));
        }
        Ok(Self { fletch, parquet })
    }

    fn contenders<'a>(
        &'a self,
        fletch: impl FnMut() -> Result<()> + 'a,
        parquet: impl Fn(&Path) -> Result<()> + Clone + 'a,
    ) -> Vec<Contender<'a>> {
        let mut contenders: Vec<Contender> = vec![("Fletch", Box::new(fletch))];
        for (name, path) in &self.parquet {
            let parquet = parquet.clone();
            contenders.push((name, Box::new(move || parquet(path))));
        }
        contenders
    }
}

type Builder = ParquetRecordBatchReaderBuilder<File>;

/// Opens a Parquet file without decoding statistics, which none of these reads uses.
fn open_parquet(path: &Path, options: ArrowReaderOptions) -> Result<Builder> {
    let options = options
        .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
        .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
    Ok(Builder::try_new_with_options(File::open(path)?, options)?.with_batch_size(BATCH_ROWS))
}

fn project(builder: Builder, columns: &[usize]) -> Builder {
    let mask = ProjectionMask::roots(builder.parquet_schema(), columns.iter().copied());
    builder.with_projection(mask)
}

fn concat(batches: impl RecordBatchReader) -> Result<RecordBatch> {
    let schema = batches.schema();
    Ok(concat_batches(&schema, &batches.collect::<Result<Vec<_>, _>>()?)?)
}

fn drain(batches: impl RecordBatchReader, expected: usize) -> Result<()> {
    let mut rows = 0;
    for batch in batches {
        rows += black_box(batch?).num_rows();
    }
    ensure!(rows == expected, "read {rows} rows of {expected}");
    Ok(())
}
