//! The range of some floats, to which a relative error bound refers.

use std::ops::RangeInclusive;

use bytemuck::{Pod, Zeroable};

use super::job::validity_words;
use crate::kernel::{RANGE_WARPS, TILE};
use crate::module::{Module, Word};
use crate::{DeviceArray, Gpu, Result};

/// Enough to keep the memory busy, and few enough for the host to join their results.
const MAX_BLOCKS: usize = 512;

/// `Range` of `cuda/range.cu`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Range {
    values: u64,
    validity: u64,
    validity_offset: u64,
    rows: u64,
    fill: f64,
    out: u64,
    blocks: u64,
}

/// Of the finite values that are neither null nor `fill`; empty if there are none. Waits for the
/// stream.
pub(super) fn range(
    gpu: &Gpu,
    array: &DeviceArray,
    word: Word,
    fill: Option<f64>,
) -> Result<RangeInclusive<f64>> {
    let mut found = vec![[0f64; 2]; array.len().div_ceil(RANGE_WARPS * TILE).min(MAX_BLOCKS)];
    let out = gpu.alloc(size_of_val(&found[..]))?;
    let (validity, validity_offset) = validity_words(gpu, array)?;
    let arguments = Range {
        values: array.values_address(gpu, word.stored)?,
        validity,
        validity_offset,
        rows: array.len() as u64,
        fill: fill.unwrap_or(f64::NAN),
        out: out.address(),
        blocks: found.len() as u64,
    };
    // SAFETY: the array has these rows, and `out` has room for each block.
    unsafe { gpu.launch((Module::Range(word), "range"), (found.len(), RANGE_WARPS), arguments) }?;
    gpu.read(&out, bytemuck::cast_slice_mut(&mut found))?;
    let least = found.iter().map(|range| range[0]).fold(f64::INFINITY, f64::min);
    let greatest = found.iter().map(|range| range[1]).fold(f64::NEG_INFINITY, f64::max);
    // The addition turns -0 into 0, or a column of zeros could have a bound of -0.
    Ok(least..=greatest + 0.0)
}
