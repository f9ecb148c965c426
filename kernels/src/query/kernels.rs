//! The kernels that have been generated, by plan.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use cudarc::driver::CudaFunction;

use super::Query;
use super::shape::{Shape, Shapes, Signature};
use super::source::generate;
use crate::codec::repack::repack_modules;
use crate::device::lock;
use crate::device::module::Module;
use crate::{Gpu, Result};

/// The most kernels that are compiled for one plan, besides its general one.
const MAX_VARIANTS: usize = 4;

/// All plans are unloaded when there are more. The cache on disk still has their kernels.
const MAX_PLANS: usize = 512;

/// A kernel, which the first thread that needs it compiles.
#[derive(Debug, Default)]
pub(super) struct Kernel {
    /// `None` for the general one.
    signature: Option<Signature>,
    compiling: Mutex<()>,
    function: OnceLock<CudaFunction>,
}

impl Kernel {
    /// Whether it was compiled for a row group like this. The general one never was.
    pub(super) fn covers(&self, query: &Query, shapes: &[Shape]) -> bool {
        self.signature
            .as_ref()
            .is_some_and(|signature| signature.covers(shapes, query.general.literal_size))
    }

    pub(super) fn is_loaded(&self) -> bool {
        self.function.get().is_some()
    }

    pub(super) fn function(&self, gpu: &Gpu, query: &Query) -> Result<CudaFunction> {
        if let Some(function) = self.function.get() {
            return Ok(function.clone());
        }
        let _turn = lock(&self.compiling);
        if let Some(function) = self.function.get() {
            return Ok(function.clone());
        }
        let source = generate(&query.plan, self.signature.as_ref())?.source;
        let function = gpu.load_source(&source)?.load_function("query")?;
        Ok(self.function.get_or_init(|| function).clone())
    }
}

/// By the source of a plan's general kernel: that one, and then the others.
#[derive(Debug, Default)]
pub(crate) struct QueryKernels(Mutex<HashMap<String, Vec<Arc<Kernel>>>>);

impl QueryKernels {
    /// The kernel that suits most of these row groups, and the general one.
    pub(super) fn choose(&self, query: &Query, groups: &Shapes) -> [Arc<Kernel>; 2] {
        let literal_size = query.general.literal_size;
        let wanted = Some(Signature::commonest(groups, literal_size));
        let mut plans = lock(&self.0);
        if plans.len() > MAX_PLANS {
            plans.clear();
        }
        let kernels =
            plans.entry(query.general.source.clone()).or_insert_with(|| vec![Arc::default()]);
        if kernels.len() <= MAX_VARIANTS && kernels.iter().all(|kernel| kernel.signature != wanted)
        {
            kernels.push(Arc::new(Kernel { signature: wanted.clone(), ..Kernel::default() }));
        }
        let covered = |kernel: &&Arc<Kernel>| {
            groups.iter().filter(|shapes| kernel.covers(query, shapes)).count()
        };
        let exact = kernels.iter().find(|kernel| kernel.signature == wanted);
        let usual = exact.or_else(|| kernels.iter().max_by_key(covered)).unwrap_or(&kernels[0]);
        let usual = if query.waits || usual.is_loaded() { usual } else { &kernels[0] };
        [usual.clone(), kernels[0].clone()]
    }

    /// The general one first.
    fn of(&self, query: &Query) -> Vec<Arc<Kernel>> {
        let mut plans = lock(&self.0);
        plans.entry(query.general.source.clone()).or_insert_with(|| vec![Arc::default()]).clone()
    }
}

impl Gpu {
    /// Whether the general kernel of `query` is loaded, and whether all that launches have wanted are.
    #[doc(hidden)]
    pub fn has_kernels(&self, query: &Query) -> (bool, bool) {
        let kernels = self.kernels.queries.of(query);
        let can_load = self.missing_repacker(query).is_none();
        (
            can_load && kernels[0].is_loaded(),
            can_load && kernels.iter().all(|kernel| kernel.is_loaded()),
        )
    }

    fn missing_repacker(&self, query: &Query) -> Option<Module> {
        repack_modules(&query.plan.columns).find(|&module| !self.kernels.has_module(module))
    }

    /// Compiles one of those that are missing. Returns whether there was one.
    #[doc(hidden)]
    pub fn compile_next(&self, query: &Query) -> Result<bool> {
        if let Some(module) = self.missing_repacker(query) {
            return self.kernels.module(self, module).map(|_| true);
        }
        let missing = self.kernels.queries.of(query).into_iter().find(|kernel| !kernel.is_loaded());
        missing.map_or(Ok(false), |kernel| kernel.function(self, query).map(|_| true))
    }
}
