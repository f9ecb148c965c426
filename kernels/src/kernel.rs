//! The kernels: their sources, their variants, and launching them.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use bytemuck::Pod;
use cudarc::driver::{CudaFunction, CudaModule, result};
use cudarc::nvrtc::Ptx;

use crate::memory::lock;
use crate::{Error, Gpu, Result, compile};

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../cuda/", $name)))),*]
    };
}

/// The path and the text of each CUDA file. Your own kernels include `fletch.cuh`.
pub const HEADERS: &[(&str, &str)] = embed![
    "alp.cuh",
    "decode_mask.cu",
    "decode_strings.cu",
    "decode_values.cu",
    "delta.cuh",
    "encode.cu",
    "encode/alp.cuh",
    "encode/analyse.cuh",
    "encode/crc.cuh",
    "encode/job.cuh",
    "encode/pack.cuh",
    "encode/plan.cuh",
    "encode/source.cuh",
    "entries.cuh",
    "fletch.cuh",
    "indices.cuh",
    "ints.cuh",
    "layout.cuh",
    "mask.cuh",
    "onpair.cuh",
    "pack.cuh",
    "patch.cuh",
    "stage.cuh",
    "stream.cuh",
    "strings.cuh",
    "take_mask.cu",
    "take_strings.cu",
    "take_values.cu",
    "text.cuh",
    "tuning.cuh",
    "values.cuh",
    "warp.cuh",
];

/// Warps in a block, and blocks for a chunk, as in `cuda/tuning.cuh`.
pub(crate) const DECODE_WARPS: usize = 4;
pub(crate) const ENCODE_WARPS: usize = 2;
pub(crate) const FRAME_WARPS: usize = 4;
pub(crate) const RECOUNT_BLOCKS: usize = 8;
pub(crate) const TAKE_WARPS: usize = 4;

pub(crate) const LANES: usize = 32;
pub(crate) const TILE: usize = 1024;

/// A stored value's bytes, and how many times larger it is in Arrow.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Word {
    pub(crate) stored: usize,
    pub(crate) widen: usize,
}

/// What a decoder handles beyond bare streams. Less takes fewer registers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Features {
    Streams = 0,
    Maps = 2,
    MapsAndSpreads = 3,
}

/// One unit of compilation. Widths and stream options are run-time values, so a column needs one
/// or two of these whatever its chunks hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Module {
    DecodeValues(Word, Features),
    DecodeMask,
    DecodeStrings,
    TakeValues { word: Word, flat: bool },
    TakeMask,
    TakeStrings,
    Encode { word: Word, alp: bool },
}

impl Module {
    fn all() -> Vec<Self> {
        let mut all =
            vec![Self::DecodeMask, Self::DecodeStrings, Self::TakeMask, Self::TakeStrings];
        for (stored, widen) in [(1, 1), (2, 1), (4, 1), (8, 1), (8, 2), (8, 4), (16, 1), (16, 2)] {
            let word = Word { stored, widen };
            let features = [Features::Streams, Features::Maps, Features::MapsAndSpreads];
            all.extend(features.map(|features| Self::DecodeValues(word, features)));
            all.extend([false, true].map(|flat| Self::TakeValues { word, flat }));
            all.push(Self::Encode { word, alp: false });
            all.extend(
                matches!((stored, widen), (4 | 8, 1)).then_some(Self::Encode { word, alp: true }),
            );
        }
        all
    }

    /// Its name, and its source: some definitions, and a file to include.
    fn source(self) -> (String, String) {
        let (file, variant) = match self {
            Self::DecodeValues(word, features) => {
                ("decode_values", Some((word, "FEATURE_SET", features as u8)))
            }
            Self::DecodeMask => ("decode_mask", None),
            Self::DecodeStrings => ("decode_strings", None),
            Self::TakeValues { word, flat } => ("take_values", Some((word, "FLAT", flat.into()))),
            Self::TakeMask => ("take_mask", None),
            Self::TakeStrings => ("take_strings", None),
            Self::Encode { word, alp } => ("encode", Some((word, "IS_ALP", alp.into()))),
        };
        let include = format!("#include \"{file}.cu\"\n");
        let Some((Word { stored, widen }, option, value)) = variant else {
            return (file.into(), include);
        };
        let bits = 8 * stored;
        (
            format!("{file}_u{bits}x{widen}_{value}"),
            format!(
                "#define VALUE u{bits}\n#define WIDEN {widen}\n#define {option} {value}\n{include}"
            ),
        )
    }
}

/// The name and the source of everything that this crate ever compiles, for building it ahead of
/// time or with another compiler. The sources include the [`HEADERS`].
pub fn kernel_sources() -> Vec<(String, String)> {
    Module::all().into_iter().map(Module::source).collect()
}

/// Each module has its own lock, so that threads compile different ones at once, and none twice.
type Slot = Mutex<Option<Arc<CudaModule>>>;

/// The kernels that a context has loaded.
#[derive(Debug, Default)]
pub(crate) struct Kernels {
    prebuilt: Option<PathBuf>,
    modules: Mutex<HashMap<Module, Arc<Slot>>>,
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
        let slot = lock(&self.modules).entry(module).or_default().clone();
        let function = match &mut *lock(&slot) {
            Some(loaded) => loaded.load_function(name)?,
            empty => empty.insert(self.load(gpu, module)?).load_function(name)?,
        };
        lock(&self.functions).insert((module, name), function.clone());
        Ok(function)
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
        let (major, minor) = self.context().compute_capability()?;
        let cubin = compile(source, &format!("sm_{major}{minor}"))?;
        Ok(self.context().load_module(Ptx::from_binary(cubin))?)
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
        (blocks, warps): (usize, usize),
        mut arguments: A,
    ) -> Result<()> {
        if blocks == 0 {
            return Ok(());
        }
        let too_many = |_| Error::Unsupported("there are too many rows for one launch".into());
        let grid = (i32::try_from(blocks).map_err(too_many)? as u32, 1, 1);
        let function = self.kernels.function(self, module, name)?;
        self.context().bind_to_thread()?;
        let (block, stream) = (((warps * LANES) as u32, 1, 1), self.stream.cu_stream());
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
    fn every_included_file_is_embedded() {
        let sources = kernel_sources();
        let texts =
            HEADERS.iter().map(|header| header.1).chain(sources.iter().map(|source| &*source.1));
        for included in texts.flat_map(str::lines).filter_map(|line| line.strip_prefix("#include "))
        {
            assert!(
                HEADERS.iter().any(|header| header.0 == included.trim_matches('"')),
                "{included}"
            );
        }
    }

    #[test]
    fn block_shapes_match_the_kernels() {
        let tuning = include_str!("../cuda/tuning.cuh");
        for (name, value) in [
            ("DECODE_WARPS", DECODE_WARPS),
            ("ENCODE_WARPS", ENCODE_WARPS),
            ("FRAME_WARPS", FRAME_WARPS),
            ("RECOUNT_BLOCKS", RECOUNT_BLOCKS),
            ("TAKE_WARPS", TAKE_WARPS),
        ] {
            assert!(tuning.contains(&format!("int {name} = {value};")), "{name}");
        }
    }
}
