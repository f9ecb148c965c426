//! Loading and launching kernels.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use bytemuck::Pod;
use cudarc::driver::{CudaFunction, CudaModule, result};
use cudarc::nvrtc::Ptx;

use crate::device::lock;
use crate::device::module::Module;
use crate::query::QueryKernels;
use crate::{Error, Gpu, Result, compile};

/// Warps in a block, and blocks for a chunk, as in `cuda/device/tuning.cuh`.
pub(crate) const DECODE_WARPS: usize = 4;
pub(crate) const ENCODE_WARPS: usize = 2;
pub(crate) const FRAME_WARPS: usize = 4;
pub(crate) const RECOUNT_BLOCKS: usize = 8;
pub(crate) const SEAL_BLOCKS: usize = 4;
pub(crate) const PIECE_SEAL_BLOCKS: usize = 16;
pub(crate) const TAKE_WARPS: usize = 4;
pub(crate) const RANGE_WARPS: usize = 8;
pub(crate) const LC_WARPS: usize = 8;

pub(crate) const LANES: usize = 32;
pub(crate) const TILE: usize = 1024;

/// Each module has its own lock, so that threads compile different ones at once, and none twice.
#[derive(Debug, Default)]
struct Slot {
    compiling: Mutex<()>,
    module: OnceLock<Arc<CudaModule>>,
}

impl Slot {
    fn get_or_load(
        &self,
        load: impl FnOnce() -> Result<Arc<CudaModule>>,
    ) -> Result<Arc<CudaModule>> {
        let _turn = lock(&self.compiling);
        match self.module.get() {
            Some(module) => Ok(module.clone()),
            None => load().map(|module| self.module.get_or_init(|| module).clone()),
        }
    }
}

/// Whether it is loaded. This does not wait for one that is compiling.
fn is_loaded(slot: Option<&Arc<Slot>>) -> bool {
    slot.is_some_and(|slot| slot.module.get().is_some())
}

/// All generated kernels are unloaded when there are more. The cache on disk still has them.
const MAX_GENERATED: usize = 4096;

/// The kernels that a context has loaded.
#[derive(Debug, Default)]
pub(crate) struct Kernels {
    pub(crate) queries: QueryKernels,
    compile_time: Mutex<Duration>,
    prebuilt: Option<PathBuf>,
    modules: Mutex<HashMap<Module, Arc<Slot>>>,
    /// Those of [`Formulas`](crate::query::Formulas), by their source.
    generated: Mutex<HashMap<String, Arc<Slot>>>,
    functions: Mutex<HashMap<(Module, &'static str), CudaFunction>>,
}

impl Kernels {
    pub(crate) fn prebuilt(folder: PathBuf) -> Self {
        Self { prebuilt: Some(folder), ..Self::default() }
    }

    fn function(&self, gpu: &Gpu, module: Module, name: &'static str) -> Result<CudaFunction> {
        if let Some(function) = lock(&self.functions).get(&(module, name)) {
            return Ok(function.clone());
        }
        let function = self.module(gpu, module)?.load_function(name)?;
        lock(&self.functions).insert((module, name), function.clone());
        Ok(function)
    }

    pub(crate) fn module(&self, gpu: &Gpu, module: Module) -> Result<Arc<CudaModule>> {
        let slot = lock(&self.modules).entry(module).or_default().clone();
        slot.get_or_load(|| self.load(gpu, module))
    }

    pub(crate) fn has_module(&self, module: Module) -> bool {
        is_loaded(lock(&self.modules).get(&module))
    }

    pub(crate) fn has_generated(&self, source: &str) -> bool {
        is_loaded(lock(&self.generated).get(source))
    }

    fn load(&self, gpu: &Gpu, module: Module) -> Result<Arc<CudaModule>> {
        let (name, source) = module.source();
        let Some(folder) = &self.prebuilt else {
            return gpu.load_source(&source);
        };
        let read = |extension| std::fs::read(folder.join(&name).with_extension(extension));
        let mut image = read("cubin").or_else(|_| read("ptx")).map_err(|cause| {
            Error::invalid(format!("{}: no kernel {name}: {cause}", folder.display()))
        })?;
        // PTX is text, and must end in NUL.
        image.push(0);
        Ok(gpu.context().load_module(Ptx::from_binary(image))?)
    }
}

impl Gpu {
    /// [`compile`]s your own kernels for this device, and loads them.
    pub fn load_source(&self, source: &str) -> Result<Arc<CudaModule>> {
        let architecture = self.architecture()?;
        let start = Instant::now();
        let cubin = compile(source, &architecture)?;
        *lock(&self.kernels.compile_time) += start.elapsed();
        Ok(self.context().load_module(Ptx::from_binary(cubin))?)
    }

    /// Such as `sm_90`.
    #[doc(hidden)]
    pub fn architecture(&self) -> Result<String> {
        let (major, minor) = self.context().compute_capability()?;
        Ok(format!("sm_{major}{minor}"))
    }

    /// The kernel of some [`Formulas`](crate::query::Formulas).
    pub(crate) fn generated(&self, source: &str) -> Result<CudaFunction> {
        let slot = {
            let mut all = lock(&self.kernels.generated);
            if all.len() > MAX_GENERATED {
                all.clear();
            }
            all.entry(source.to_owned()).or_default().clone()
        };
        self.context().bind_to_thread()?;
        Ok(slot.get_or_load(|| self.load_source(source))?.load_function("formulas")?)
    }

    /// The time that this handle and its clones have spent compiling kernels, or finding them in the
    /// cache on disk, added up over all threads.
    #[doc(hidden)]
    pub fn compile_time(&self) -> Duration {
        *lock(&self.kernels.compile_time)
    }

    /// Launches a kernel, all of which take one struct.
    ///
    /// # Safety
    ///
    /// `arguments` must be that struct, and `warps` the kernel's block size. Its addresses must
    /// lead to as much memory as the kernel expects, ordered for use on this stream.
    pub(crate) unsafe fn launch<A: Pod>(
        &self,
        (module, name): (Module, &'static str),
        shape: (usize, usize),
        arguments: A,
    ) -> Result<()> {
        if shape.0 == 0 {
            return Ok(());
        }
        let function = self.kernels.function(self, module, name)?;
        // SAFETY: the caller's promise.
        unsafe { self.launch_function(&function, shape, arguments) }
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    pub(crate) unsafe fn launch_function<A: Pod>(
        &self,
        function: &CudaFunction,
        (blocks, warps): (usize, usize),
        mut arguments: A,
    ) -> Result<()> {
        if blocks == 0 {
            return Ok(());
        }
        let too_many = |_| Error::Unsupported("there are too many rows for one launch".into());
        let grid = (i32::try_from(blocks).map_err(too_many)? as u32, 1, 1);
        self.context().bind_to_thread()?;
        let block = ((warps * LANES) as u32, 1, 1);
        let stream = self.stream.cu_stream();
        let parameters = &mut [(&raw mut arguments).cast()];
        // SAFETY: the caller's promise.
        Ok(unsafe {
            result::launch_kernel(function.cu_function(), grid, block, 0, stream, parameters)
        }?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn block_shapes_match_the_kernels() {
        let tuning = include_str!("../../cuda/device/tuning.cuh");
        for (name, value) in [
            ("DECODE_WARPS", DECODE_WARPS),
            ("ENCODE_WARPS", ENCODE_WARPS),
            ("FRAME_WARPS", FRAME_WARPS),
            ("RECOUNT_BLOCKS", RECOUNT_BLOCKS),
            ("SEAL_BLOCKS", SEAL_BLOCKS),
            ("PIECE_SEAL_BLOCKS", PIECE_SEAL_BLOCKS),
            ("TAKE_WARPS", TAKE_WARPS),
            ("RANGE_WARPS", RANGE_WARPS),
            ("LC_WARPS", LC_WARPS),
        ] {
            assert!(tuning.contains(&format!("int {name} = {value};")), "{name}");
        }
    }
}
