//! Floats within an error bound, stored as multiples of a step, as in cuSZp (Huang et al., 2023).

use std::hint::select_unpredictable;

use super::dictionary::mode;
use crate::Result;
use crate::column::alp::{from_integer, nearest_integer, to_f64};
use crate::error::ensure;
use crate::segment::{Builder, Header};
use crate::simd::vectorized;
use crate::tile::{PatchList, TILE, Word};

/// The integer `i` stands for `i * step`.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Quantized {
    /// Positive and finite.
    pub step: f64,
    /// The word for which the least integer of the type stands instead. So a NaN or a fill value
    /// that covers whole regions needs no patches.
    pub special: u128,
}

impl Quantized {
    pub(crate) fn parse(header: &mut Header, size: usize) -> Result<Self> {
        let step: f64 = header.get()?;
        ensure!(step > 0.0 && step.is_finite(), "values cannot be multiples of {step}");
        Ok(Self { step, special: header.word(size)? })
    }

    pub(crate) fn write<T: Word>(self, out: &mut Builder) {
        out.put(self.step);
        out.put(T::truncate(self.special));
    }

    /// Turns integers into the bits of their floats.
    pub(crate) fn decode<T: Word>(self, values: &mut [T]) {
        let step = self.step;
        let special = T::truncate(self.special);
        vectorized(
            #[inline(always)]
            || {
                for value in values {
                    let float = from_integer(*value, |int| int * step);
                    // With `if`, the compiler loads `special` with a slow gather.
                    *value = select_unpredictable(*value == T::TOP_BIT, special, float);
                }
            },
        );
    }
}

/// Rounds floats of one type to within an absolute bound.
///
/// A value `x` has the integer nearest to `x * inverse`, ties to even, computed in `f64`. It keeps
/// that integer if the product is in ALP's range, the decoded value is within `limit` of `x` and
/// has the same integer, and neither value equals `fill`. Otherwise it is stored exactly. So
/// rounding a second time changes nothing.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Quantizer {
    /// A little under twice the bound, so that values halfway between two steps need no patches.
    pub step: f64,
    /// One over `step`.
    pub inverse: f64,
    /// A little under the bound, which then holds however a difference is rounded.
    pub limit: f64,
    /// A value of the column's type, or NaN, which equals nothing.
    pub fill: f64,
}

impl Quantizer {
    /// For floats of `size` bytes. `None` if the bound is too small to have a step.
    pub fn new(bound: f64, fill: Option<f64>, size: usize) -> Option<Self> {
        let bound = bound.min(f64::MAX / 16.0);
        let step = bound * (2.0 - 1.0 / 128.0);
        (step > 0.0 && step.is_normal()).then(|| Self {
            step,
            inverse: 1.0 / step,
            limit: bound * (1.0 - 1.0 / 1024.0),
            fill: fill_of_size(fill, size),
        })
    }

    /// The integer for these bits, the bits that it decodes to, and whether it may stand for them.
    #[inline(always)]
    fn quantize<T: Word>(self, bits: T) -> (T, T, bool) {
        let value = to_f64(bits);
        let (int, in_range) = nearest_integer::<T>(value * self.inverse);
        let decoded_bits = from_integer(int, |int| int * self.step);
        let decoded = to_f64(decoded_bits);
        let (again, still_in_range) = nearest_integer::<T>(decoded * self.inverse);
        let is_stable = in_range & still_in_range & (again == int);
        let is_near = (decoded - value).abs() <= self.limit;
        (int, decoded_bits, is_stable & is_near & (value != self.fill) & (decoded != self.fill))
    }

    /// What these floats decode to.
    pub(crate) fn round<T: Word>(self, values: &[T]) -> Vec<T> {
        let mut rounded = values.to_vec();
        vectorized(
            #[inline(always)]
            || {
                for bits in &mut rounded {
                    let (_, decoded, is_kept) = self.quantize(*bits);
                    *bits = if is_kept { decoded } else { *bits };
                }
            },
        );
        rounded
    }

    /// The map, the integers, and patches for the floats that have none. Such a row gets the integer
    /// before it in its tile, or else the first. With `gather`, the commonest of those floats
    /// becomes the special one, if there are many.
    pub(crate) fn encode<T: Word>(
        self,
        values: &[T],
        gather: bool,
    ) -> (Quantized, Vec<T>, PatchList<T>) {
        let (mut ints, mut kept) = (vec![T::ZERO; values.len()], vec![false; values.len()]);
        vectorized(
            #[inline(always)]
            || {
                for ((int, kept), &bits) in ints.iter_mut().zip(&mut kept).zip(values) {
                    (*int, _, *kept) = self.quantize(bits);
                }
            },
        );
        let mut patches = Vec::new();
        for (tile, (ints, kept)) in ints.chunks_mut(TILE).zip(kept.chunks(TILE)).enumerate() {
            if kept.iter().fold(true, |all, kept| all & kept) {
                continue;
            }
            let mut last = kept.iter().position(|&kept| kept).map_or(T::ZERO, |slot| ints[slot]);
            for (row, (int, &kept)) in (tile * TILE..).zip(ints.iter_mut().zip(kept)) {
                if !kept {
                    *int = last;
                    patches.push((row, values[row]));
                }
                last = *int;
            }
        }
        let special = gather.then(|| commonest(&patches, values.len() / 64)).flatten();
        for (row, _) in patches.extract_if(.., |(_, bits)| Some(*bits) == special) {
            ints[row] = T::TOP_BIT;
        }
        let map = Quantized { step: self.step, special: special.map_or(0, T::widen) };
        (map, ints, PatchList::of_values(patches))
    }
}

/// The fill as a float of `size` bytes holds it, or NaN for none.
pub(crate) fn fill_of_size(fill: Option<f64>, size: usize) -> f64 {
    fill.map_or(f64::NAN, |fill| if size == 4 { f64::from(fill as f32) } else { fill })
}

/// The commonest value among some patches, if a sample says that it has more than `rows` of them.
fn commonest<T: Word>(patches: &[(usize, T)], rows: usize) -> Option<T> {
    let step = patches.len() / 64 + 1;
    let (value, count) =
        mode(&mut Vec::from_iter(patches.iter().step_by(step).map(|&(_, bits)| bits)))?;
    (count > 1 && count * step > rows).then_some(value)
}
