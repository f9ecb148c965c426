//! The range of some floats, to which a relative error bound refers.

use std::ops::RangeInclusive;

use arrow_schema::DataType;
use bytemuck::{Pod, Zeroable, pod_read_unaligned};
use fletch_codec::ErrorBound;
use fletch_codec::layout::Half;

use super::job::validity_words;
use crate::device::kernel::{RANGE_WARPS, TILE};
use crate::device::module::{Module, Word};
use crate::{DeviceArray, Gpu, Result};

/// The host joins the ranges of at most this many blocks.
const FEW_BLOCKS: usize = 16;

/// `Range` of `cuda/codec/encode/range.cu`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Range {
    values: u64,
    validity: u64,
    validity_offset: u64,
    rows: u64,
    fill: f64,
    out: u64,
}

/// The absolute bound for an array of floats, which `half` describes if they have 16 bits. For a
/// relative one, this waits for the stream.
pub(super) fn bound_in_force(
    gpu: &Gpu,
    array: &DeviceArray,
    bound: ErrorBound,
    half: Option<Half>,
) -> Result<f64> {
    let fill = half.map_or(bound.fill().unwrap_or(f64::NAN), |half| half.fill(bound.fill()));
    Ok(bound.for_range(if bound.is_relative() {
        range(gpu, array, half, fill)?
    } else {
        0.0..=0.0
    }))
}

/// Of the finite values that are neither null nor `fill`; empty if there are none.
fn range(
    gpu: &Gpu,
    array: &DeviceArray,
    half: Option<Half>,
    fill: f64,
) -> Result<RangeInclusive<f64>> {
    let stored = array.data_type().primitive_width().expect("floats have a width");
    let word = Word { stored, widen: 1 };
    let (end_type, end_size) =
        if stored == 8 { (DataType::Float64, 8) } else { (DataType::Float32, 4) };
    let blocks = array.len().div_ceil(RANGE_WARPS * TILE);
    let out = gpu.alloc(2 * end_size * blocks)?;
    let (validity, validity_offset) = validity_words(gpu, array)?;
    let arguments = Range {
        values: array.values_address(gpu, word.stored)?,
        validity,
        validity_offset,
        rows: array.len() as u64,
        fill,
        out: out.address(),
    };
    // SAFETY: the array has these rows, and `out` has room for each block.
    unsafe { gpu.launch((Module::Range(word, half), "range"), (blocks, RANGE_WARPS), arguments) }?;
    if blocks > FEW_BLOCKS {
        let ends = DeviceArray::from_values(end_type, out, None)?;
        return range(gpu, &ends, None, f64::NAN);
    }
    let bytes = gpu.download_bytes(&out)?;
    let ends = bytes.chunks(end_size).map(|end| match end_size {
        4 => pod_read_unaligned::<f32>(end).into(),
        _ => pod_read_unaligned::<f64>(end),
    });
    let least = ends.clone().step_by(2).fold(f64::INFINITY, f64::min);
    let greatest = ends.skip(1).step_by(2).fold(f64::NEG_INFINITY, f64::max);
    // The addition turns -0 into 0, or a column of zeros could have a bound of -0.
    Ok(least..=greatest + 0.0)
}
