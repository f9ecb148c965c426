//! Runs queries on a GPU, from the compressed columns to the result.
//!
//! Set `fletch.device` to `gpu` or `auto`, in SQL or through [`Settings`]. A rule then puts a
//! [`GpuPlanExec`] over the largest parts of a plan that the GPU can run whole. A scan with just a
//! filter or a few groups becomes a [`GpuExec`], which is one kernel. `EXPLAIN` says why anything
//! stays on the CPU.

mod background;
mod cache;
mod exec;
mod fragment;
mod keys;
mod load;
mod lookups;
mod partition;
mod processors;
mod program;
mod rule;
mod runtime;
mod settings;
mod spans;
mod states;
mod whole;

pub use exec::GpuExec;
pub use load::load_table;
pub use runtime::GpuRuntime;
pub use settings::{Device, Settings};
pub use whole::GpuPlanExec;
pub(crate) use whole::GpuShareExec;

use std::sync::Arc;

use datafusion::error::DataFusionError;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::prelude::SessionConfig;

use crate::translate::Reason;
use rule::PlaceOnGpu;

/// Adds the settings and the runtime unless the session has them, and makes the GPU's rule the last.
pub(crate) fn install(
    rules: &mut Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>>,
    config: &mut SessionConfig,
) {
    if config.options().extensions.get::<Settings>().is_none() {
        config.options_mut().extensions.insert(Settings::default());
    }
    let runtime = config.get_extension::<GpuRuntime>().unwrap_or_default();
    config.set_extension(Arc::clone(&runtime));
    let last = PlaceOnGpu(runtime);
    rules.retain(|rule| rule.name() != last.name());
    rules.push(Arc::new(last));
}

fn external(error: fletch_kernels::Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
