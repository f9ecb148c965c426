//! Runs a scan, its filter and its aggregates on a GPU, as one kernel on the compressed columns.
//!
//! Set `fletch.device` to `gpu` or `auto`, in SQL or through [`Settings`]. A rule then replaces each
//! such fragment of a plan with a [`GpuExec`], and `EXPLAIN` says why any scan stays on the CPU.

mod arithmetic;
mod cache;
mod exec;
mod file;
mod fragment;
mod keys;
mod load;
mod lookups;
mod program;
mod rule;
mod runtime;
mod settings;
mod states;
mod translate;

pub use exec::GpuExec;
pub use load::load_table;
pub(crate) use rule::PlaceOnGpu;
pub use runtime::GpuRuntime;
pub use settings::{Device, Settings};

use datafusion::error::DataFusionError;

/// Why some work stays on the CPU.
type Reason = String;

/// Whether the CPU can do what has failed on the GPU.
fn leaves_to_cpu(error: &fletch_kernels::Error) -> bool {
    use fletch_kernels::Error::{InvalidArgument, OutOfMemory, Unsupported};
    matches!(error, InvalidArgument(_) | OutOfMemory { .. } | Unsupported(_))
}

fn external(error: fletch_kernels::Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
