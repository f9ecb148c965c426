//! Compiles all of a plan's kernels before it runs, side by side.

use arrow_schema::DataType;
use rayon::prelude::*;

use super::Step;
use super::vector::Storage;
use crate::codec::repack::repack_modules;
use crate::device::module::{Features, Module, Word};
use crate::{Gpu, Result};

/// A kernel that a plan needs.
#[derive(Clone, Copy, PartialEq)]
enum Needed<'a> {
    Fixed(Module),
    Generated(&'a str),
}

/// The slowest to compile come first. `types` are those of the columns of the plan's tables.
fn needed<'a>(plan: &'a Step, types: &[DataType]) -> Vec<Needed<'a>> {
    use Module::*;
    let mut modules = Vec::new();
    for data_type in types {
        match Storage::of(data_type) {
            (Storage::Texts, _) => {
                // That is what decodes the views of a dictionary's entries.
                let views = DecodeValues(Word { stored: 16, widen: 1 }, Features::MapsAndSpreads);
                modules.extend([Features::All, Features::MapsAndSpreads].map(DecodeStrings));
                modules.extend([views, UnpackTexts, UnpackEntries, DecodeMask]);
            }
            _ if data_type == &DataType::Boolean => {}
            // Few decimals need more than 8 bytes, and their kernel compiles when one does.
            (_, size) => modules.push(UnpackValues(size.min(8) as u8)),
        }
    }
    modules.extend(repack_modules(types));
    modules.extend([UnpackMask, Rows, Table, Fold, Sort]);
    let generated = plan.sources().into_iter().map(Needed::Generated);
    let mut all = Vec::new();
    for kernel in modules.into_iter().map(Needed::Fixed).chain(generated) {
        if !all.contains(&kernel) {
            all.push(kernel);
        }
    }
    all
}

impl Gpu {
    /// Whether the kernels of a plan on columns of these types are loaded.
    #[doc(hidden)]
    pub fn is_prepared(&self, plan: &Step, types: &[DataType]) -> bool {
        needed(plan, types).into_iter().all(|kernel| self.has(kernel))
    }

    /// Compiles and loads them, on the threads of the current [rayon] pool.
    #[doc(hidden)]
    pub fn prepare(&self, plan: &Step, types: &[DataType]) -> Result<()> {
        let mut missing = needed(plan, types);
        missing.retain(|&kernel| !self.has(kernel));
        missing.into_par_iter().with_max_len(1).try_for_each(|kernel| self.load_needed(kernel))
    }

    /// Compiles and loads one that is missing. Returns whether there was one.
    #[doc(hidden)]
    pub fn prepare_next(&self, plan: &Step, types: &[DataType]) -> Result<bool> {
        let missing = needed(plan, types).into_iter().find(|&kernel| !self.has(kernel));
        missing.map_or(Ok(false), |kernel| self.load_needed(kernel).map(|()| true))
    }

    fn load_needed(&self, kernel: Needed) -> Result<()> {
        match kernel {
            Needed::Fixed(module) => self.kernels.module(self, module).map(drop),
            Needed::Generated(source) => self.generated(source).map(drop),
        }
    }

    fn has(&self, kernel: Needed) -> bool {
        match kernel {
            Needed::Fixed(module) => self.kernels.has_module(module),
            Needed::Generated(source) => self.kernels.has_generated(source),
        }
    }
}
