//! The GPU against the CPU, which is its oracle. The ignored tests need a GPU:
//!
//! ```text
//! cargo test -p fletch-kernels --test gpu -- --ignored
//! ```

mod damage;
mod decode;
mod encode;
mod file;
mod interop;
mod large;
mod lc;
mod lossy;
mod tensors;

// The codec's generators, so that both back ends face the same inputs.
#[path = "../../../codec/tests/codec/generate.rs"]
#[allow(dead_code)]
mod generate;
#[path = "../../../codec/tests/codec/model.rs"]
#[allow(dead_code)]
mod model;
#[path = "../../../codec/tests/codec/related.rs"]
mod related;

use std::cell::RefCell;
use std::sync::{LazyLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use arrow_array::Array;
use arrow_schema::Field;
use fletch_codec::{CompressedColumn, Encoding, WriteOptions};
use fletch_kernels::{Error, Gpu};
use proptest::test_runner::{Config, RngSeed};

static TURNS: RwLock<()> = RwLock::new(());

thread_local! {
    /// Held until the test's thread ends.
    static TURN: RefCell<Option<RwLockReadGuard<'static, ()>>> = const { RefCell::new(None) };
}

/// For a test that would disturb others, or be disturbed. It has the GPU while the guard lives.
fn gpu_alone() -> (Gpu, RwLockWriteGuard<'static, ()>) {
    let gpu = gpu();
    TURN.take();
    (gpu, TURNS.write().unwrap_or_else(PoisonError::into_inner))
}

/// A handle whose peak memory counts only the caller's.
fn gpu_with_own_pool() -> Gpu {
    Gpu::from_stream(gpu().stream().clone()).unwrap()
}

/// A stream of the test's own. The kernels are shared.
fn gpu() -> Gpu {
    TURN.with_borrow_mut(|turn| {
        turn.get_or_insert_with(|| TURNS.read().unwrap_or_else(PoisonError::into_inner));
    });
    static GPU: LazyLock<Gpu> =
        LazyLock::new(|| Gpu::new(0).unwrap_or_else(|error| panic!("{error}")));
    GPU.fork().unwrap()
}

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
        max_shrink_iters: 0,
        ..given
    }
}

/// Compresses on the CPU, as column `x`. `None` if the encoding does not fit.
fn compress(
    array: &dyn Array,
    encoding: Option<Encoding>,
    group_rows: usize,
) -> Option<CompressedColumn> {
    let options = WriteOptions::default().with_row_group_rows(group_rows);
    let options = encoding
        .into_iter()
        .fold(options, |options, encoding| options.with_encoding("x", encoding));
    let field = Field::new("x", array.data_type().clone(), true);
    let unfit = |error: &fletch_codec::Error| {
        assert!(error.to_string().contains("does not fit"), "{error}")
    };
    CompressedColumn::encode_field(field, array, options).inspect_err(unfit).ok()
}

#[test]
fn a_missing_driver_or_gpu_is_named() {
    match Gpu::new(999).unwrap_err() {
        error @ Error::NoDriver => assert!(error.to_string().contains("nvidia.com/drivers")),
        error @ Error::NoDevice { .. } => assert!(error.to_string().contains("no GPU 999")),
        error => panic!("{error}"),
    }
}

#[test]
fn a_missing_nvrtc_is_named() {
    let mut bench = std::process::Command::new(env!("CARGO_BIN_EXE_fletch-gpu-bench"));
    // The packed tests run on a machine that has no build folder.
    if let Some(path) = std::env::var_os("FLETCH_GPU_BENCH") {
        bench = std::process::Command::new(path);
    }
    let output =
        bench.args(["--compile", "sm_90"]).env("FLETCH_NVRTC", "no-such-library").output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1));
    assert!(message.contains("no-such-library") && message.contains("pip install"), "{message}");
}
