//! The aligned order. Each lane packs its 32 numbers into `width` words, low bits first.
//!
//! ```text
//!            lane 0      lane 1           lane 31
//! line 0   | v0 v32 v6| v1 v33 v6| ... | v31 v63 v9|      at width 12
//! line 1   |4 v96 ... |5 v97 ... | ... |5 v127 ... |
//! ```
//!
//! Every lane does the same shifts, so a row of 32 numbers is a few vector instructions. Wider
//! numbers are cut into planes of up to 32 bits, each packed that way.

use std::ops::Range;

use super::{LANES, LINE, TILE, Word};
use crate::Result;
use crate::simd::vectorized;

type Line = [u8; LINE];
type Row = [u32; LANES];

#[inline(always)]
fn load(line: &Line) -> Row {
    bytemuck::cast(*line)
}

/// The one unpack loop: updates each value with its number in a plane of 1 to 32 lines.
#[inline(always)]
fn unpack_plane<T: Copy>(lines: &[Line], out: &mut [T; TILE], step: impl Fn(T, u32) -> T) {
    let width = lines.len();
    let mask = u32::MAX >> (32 - width);
    for (row, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        let (line, shift) = (row * width / 32, row * width % 32);
        let low = load(&lines[line]);
        if shift + width <= 32 {
            for lane in 0..LANES {
                out[lane] = step(out[lane], low[lane] >> shift & mask);
            }
        } else {
            let high = load(&lines[line + 1]);
            for lane in 0..LANES {
                let number = low[lane] >> shift | high[lane] << (32 - shift);
                out[lane] = step(out[lane], number & mask);
            }
        }
    }
}

/// Sets each value to `reference + stride * number`. The width is the number of lines in `tile`.
pub(super) fn unpack<T: Word>(tile: &[u8], reference: T, stride: T, out: &mut [T; TILE]) {
    let mut planes = tile.as_chunks::<LINE>().0.chunks(32);
    let Some(low) = planes.next() else {
        return out.fill(reference);
    };
    let word = |number: u32| T::truncate(number.into());
    if stride == T::ONE {
        vectorized(
            #[inline(always)]
            || unpack_plane(low, out, |_, number| reference.wrapping_add(word(number))),
        );
    } else {
        let step = |_, number| reference.wrapping_add(stride.wrapping_mul(word(number)));
        vectorized(
            #[inline(always)]
            || unpack_plane(low, out, step),
        );
    }
    if T::BITS > 32 {
        for (plane, lines) in (1..).zip(planes) {
            let weight = stride << (32 * plane);
            let step = |value: T, number| value.wrapping_add(weight.wrapping_mul(word(number)));
            vectorized(
                #[inline(always)]
                || unpack_plane(lines, out, step),
            );
        }
    }
}

/// The number in one slot: one or two words from each plane. `read` gives bytes of the tile.
#[inline]
pub(super) fn get<T: Word, B: std::ops::Deref<Target = [u8]>>(
    width: usize,
    slot: usize,
    read: impl Fn(Range<usize>) -> Result<B>,
) -> Result<T> {
    let mut number = T::ZERO;
    for low in (0..width).step_by(32) {
        let width = (width - low).min(32);
        let bit = slot / LANES * width;
        let start = (low + bit / 32) * LINE + slot % LANES * 4;
        let next = if bit % 32 + width > 32 { LINE } else { 0 };
        let bytes = read(start..start + next + 4)?;
        let word = |at: usize| u64::from(bytemuck::pod_read_unaligned::<u32>(&bytes[at..at + 4]));
        let bits = (word(0) | word(next) << 32) >> (bit % 32) & ((1 << width) - 1);
        number = number | T::truncate(bits.into()) << low as u32;
    }
    Ok(number)
}

/// Appends `width` lines. Every number must fit that width.
pub(super) fn pack<T: Word>(numbers: &[T; TILE], width: usize, out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + width * LINE, 0);
    for (plane, lines) in (0..).zip(out[start..].as_chunks_mut::<LINE>().0.chunks_mut(32)) {
        vectorized(
            #[inline(always)]
            || pack_plane(numbers, 32 * plane, lines),
        );
    }
}

#[inline(always)]
fn pack_plane<T: Word>(numbers: &[T; TILE], low_bit: u32, lines: &mut [Line]) {
    let width = lines.len();
    let mut words: Row = [0; LANES];
    for (row, numbers) in numbers.as_chunks::<LANES>().0.iter().enumerate() {
        let (line, shift) = (row * width / 32, row * width % 32);
        let mut bits: Row = [0; LANES];
        for lane in 0..LANES {
            bits[lane] = (numbers[lane] >> low_bit).widen() as u32;
            words[lane] |= bits[lane] << shift;
        }
        if shift + width >= 32 {
            lines[line] = bytemuck::cast(words);
            for lane in 0..LANES {
                // Two shifts, because one by 32 would overflow.
                words[lane] = bits[lane] >> 1 >> (31 - shift);
            }
        }
    }
}
