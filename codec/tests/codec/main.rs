//! Tests of the public API. They share one binary, which keeps the build short.

mod access;
mod blocks;
#[cfg(feature = "parquet")]
mod bloom;
mod damage;
mod dictionaries;
mod encodings;
mod error_bounds;
mod generate;
mod later;
mod limits;
mod model;
mod order;
#[cfg(feature = "parquet")]
mod parquet;
mod predicates;
mod references;
mod related;
mod round_trip;
mod scan;
mod sketches;
mod statistics;
mod stored;
mod tensors;
mod writer;

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema};
use bytes::Bytes;
use fletch_codec::{Reader, WriteOptions, Writer};
use proptest::test_runner::{Config, RngSeed};

/// A fixed seed. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make a longer or a different run.
fn config(cases: u32) -> Config {
    let given = Config::default();
    Config {
        cases: if std::env::var_os("PROPTEST_CASES").is_some() { given.cases } else { cases },
        rng_seed: if given.rng_seed == RngSeed::Random {
            RngSeed::Fixed(1)
        } else {
            given.rng_seed
        },
        failure_persistence: None,
        ..given
    }
}

/// A batch with one nullable column, `x`.
fn batch_of(array: ArrayRef) -> RecordBatch {
    let schema = Schema::new(vec![Field::new("x", array.data_type().clone(), true)]);
    RecordBatch::try_new(Arc::new(schema), vec![array]).unwrap()
}

fn write(batches: &[RecordBatch], options: WriteOptions) -> Bytes {
    let mut writer = Writer::try_new(Vec::new(), batches[0].schema(), options).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    writer.finish().unwrap().into()
}

fn open(bytes: Bytes) -> Reader {
    Reader::try_new(bytes, "test.fletch").unwrap()
}

fn read_all(reader: &Reader) -> Vec<RecordBatch> {
    reader.batches(8192).unwrap().collect::<Result<_, _>>().unwrap()
}
