//! Works out the references, stride and widths of a stream, for given options.
//!
//! The GPU encoder follows the same rules, and so writes the same bytes. They are all reductions
//! over *keys*: the values, or with delta the differences (a tile's first value has none), with
//! the top bit flipped if they are signed. Differences are signed. Without a reference, nothing is.
//!
//! - The reference is the least key of its scope. With patches, it is the least key at or above
//!   the [`fence`], so that low outliers become patches too.
//! - A key's number is its wrapping distance from the reference, in strides.
//! - The width is that of the greatest number. With patches it is the [`cheapest_width`].
//! - Patches count from the stream's least key, at the width of the stream's whole range.

use super::packed::tile_bytes;
use super::patch::SLOT_BITS;
use super::{Options, PatchList, Scope, Scratch, Sign, TILE, Word, tile_count, tile_len};
use crate::simd::vectorized;

/// All that is needed to pack a stream, and to know its size beforehand.
#[derive(Debug, Clone)]
pub(crate) struct StreamPlan<T> {
    pub(crate) options: Options,
    pub(super) len: usize,
    /// Turns a value into its key.
    pub(super) flip: T,
    pub(super) stride: Stride<T>,
    /// As keys, one for each tile, whatever the scope.
    pub(super) references: Vec<T>,
    /// One for each tile, whatever the scope.
    pub(super) widths: Vec<usize>,
    pub(super) least_key: T,
    pub(super) patch_width: usize,
    pub(super) patch_count: usize,
}

/// A stream's keys, made a tile at a time.
pub(super) struct Keys<'a, T> {
    values: &'a [T],
    delta: bool,
    flip: T,
    scratch: Scratch<T>,
}

impl<'a, T: Word> Keys<'a, T> {
    pub(super) fn new(values: &'a [T], delta: bool, flip: T) -> Self {
        let scratch = Scratch::new();
        Self { values, delta, flip, scratch }
    }

    #[inline(always)]
    pub(super) fn of_tile(&mut self, tile: usize) -> &[T] {
        let values = &self.values[tile * TILE..][..tile_len(self.values.len(), tile)];
        let keys = &mut self.scratch.0[..values.len() - usize::from(self.delta)];
        let flip = self.flip;
        if self.delta {
            for ((key, next), previous) in keys.iter_mut().zip(&values[1..]).zip(values) {
                *key = next.wrapping_sub(*previous) ^ flip;
            }
        } else {
            for (key, value) in keys.iter_mut().zip(values) {
                *key = *value ^ flip;
            }
        }
        keys
    }

    /// The [`fence`] of the whole stream.
    fn fence(&self) -> T {
        fence(self.sorted_sample())
    }

    fn sorted_sample(&self) -> [T; SAMPLED_KEYS] {
        let per_tile = TILE - usize::from(self.delta);
        let count = self.values.len() - usize::from(self.delta) * tile_count(self.values.len());
        sorted_sample(count, |index| {
            let row = index / per_tile * TILE + index % per_tile;
            match self.delta {
                true => self.values[row + 1].wrapping_sub(self.values[row]) ^ self.flip,
                false => self.values[row] ^ self.flip,
            }
        })
    }
}

const SAMPLED_KEYS: usize = 64;

/// Evenly spaced ones of `count` keys, or zeros if there are none.
fn sorted_sample<T: Word>(count: usize, key: impl Fn(usize) -> T) -> [T; SAMPLED_KEYS] {
    if count == 0 {
        return [T::ZERO; _];
    }
    let mut sample = std::array::from_fn(|index| key(index * count / SAMPLED_KEYS));
    sample.sort_unstable();
    sample
}

/// The key below which one counts as a low outlier: the fifth lowest of the sample, less a quarter
/// of its distance to the fifth highest.
fn fence<T: Word>(sample: [T; SAMPLED_KEYS]) -> T {
    let low = sample[4];
    let high = sample[59];
    low.wrapping_sub((high.wrapping_sub(low) >> 2).min(low))
}

/// How many numbers need each count of bits.
type Histogram = [u32; 129];

/// The width at which numbers and patches take the fewest bits; of equals, the widest.
fn cheapest_width(histogram: &Histogram, patch_width: usize) -> usize {
    let count: usize = histogram.iter().map(|&count| count as usize).sum();
    let widest = histogram.iter().rposition(|&count| count > 0).unwrap_or(0);
    let mut patches = 0;
    let costs = (0..=widest).rev().map(|width| {
        let cost = count * width + patches * (SLOT_BITS + patch_width);
        patches += histogram[width] as usize;
        (cost, width)
    });
    costs.min_by_key(|&(cost, _)| cost).map_or(0, |(_, width)| width)
}

/// A factor common to all distances between keys.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stride<T> {
    pub(super) value: T,
    shift: u32,
    /// Of the odd part, modulo the word's range.
    inverse: T,
}

impl<T: Word> Stride<T> {
    fn new(value: T) -> Self {
        let shift = value.trailing_zeros();
        let odd = value >> shift;
        // Newton's method doubles the correct bits each round, from three.
        let inverse = (0..6)
            .fold(odd, |x, _| x.wrapping_mul(T::truncate(2).wrapping_sub(odd.wrapping_mul(x))));
        Self { value, shift, inverse }
    }

    /// A number that gives `multiple` when multiplied by the stride, wrapping.
    #[inline(always)]
    pub(super) fn divide(self, multiple: T) -> T {
        (multiple >> self.shift).wrapping_mul(self.inverse)
    }

    fn of_keys(keys: &mut Keys<T>, least: T) -> Self {
        let mut common = T::ZERO;
        let mut stride = Self::new(T::ONE);
        let mut limit = T::ZERO;
        for tile in 0..tile_count(keys.values.len()) {
            for key in keys.of_tile(tile) {
                let mut distance = key.wrapping_sub(least);
                // Exactly the multiples have the low zero bits and a quotient in range.
                if distance.trailing_zeros() >= stride.shift && stride.divide(distance) <= limit {
                    continue;
                }
                while distance != T::ZERO {
                    (common, distance) = (distance, common % distance);
                }
                (stride, limit) = (Self::new(common), T::MAX / common);
                if common == T::ONE {
                    return stride;
                }
            }
        }
        stride
    }
}

/// The least and greatest of some keys, and the least at or above a fence. With no such key, a
/// least is `T::MAX` and the greatest is zero.
#[derive(Clone, Copy)]
struct Extremes<T> {
    least: T,
    fenced: T,
    greatest: T,
}

impl<T: Word> Extremes<T> {
    const EMPTY: Self = Self { least: T::MAX, fenced: T::MAX, greatest: T::ZERO };

    #[inline(always)]
    fn of_keys(keys: &[T], fence: T) -> Self {
        let mut all = Self::EMPTY;
        for &key in keys {
            let fenced = if key >= fence { key } else { T::MAX };
            all = all.join(Self { least: key, fenced, greatest: key });
        }
        all
    }

    #[inline(always)]
    fn join(self, other: Self) -> Self {
        Self {
            least: self.least.min(other.least),
            fenced: self.fenced.min(other.fenced),
            greatest: self.greatest.max(other.greatest),
        }
    }
}

/// About how many bits fewer a value takes as a difference. It is negative for unordered values.
pub(crate) fn delta_gain<T: Word>(values: &[T], sign: Sign) -> f64 {
    let bits = |delta, flip| {
        let sample = Keys::new(values, delta, flip).sorted_sample();
        let median = sample[SAMPLED_KEYS / 2];
        let bits =
            sample.iter().map(|&key| key.max(median).wrapping_sub(key.min(median)).bit_len());
        f64::from(bits.sum::<u32>()) / SAMPLED_KEYS as f64
    };
    bits(false, sign.flip()) - bits(true, T::TOP_BIT)
}

/// Where the keys of a stream lie.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Survey<T> {
    pub(crate) delta: bool,
    /// Turns a value into its key.
    pub(super) flip: T,
    pub(super) least: T,
    /// The least that is no outlier.
    pub(super) floor: T,
    /// Of a sample.
    pub(super) median: T,
    pub(super) stride: Stride<T>,
    /// The bits of the greatest key's distance from the least, in strides.
    pub(crate) width: usize,
}

impl<T: Word> Survey<T> {
    pub(crate) fn new(values: &[T], sign: Sign, delta: bool) -> Self {
        let flip = if delta { T::TOP_BIT } else { sign.flip() };
        let keys = &mut Keys::new(values, delta, flip);
        let sample = keys.sorted_sample();
        let low = sample[2];
        let median = sample[SAMPLED_KEYS / 2];
        let fence = low.wrapping_sub((median.wrapping_sub(low) >> 1).min(low));
        let mut all = Extremes { least: median, fenced: median, greatest: median };
        for tile in 0..tile_count(values.len()) {
            all = all.join(vectorized(
                #[inline(always)]
                || Extremes::of_keys(keys.of_tile(tile), fence),
            ));
        }
        let stride = Stride::of_keys(keys, all.least);
        let width = stride.divide(all.greatest.wrapping_sub(all.least)).bit_len() as usize;
        Self { delta, flip, least: all.least, floor: all.fenced, median, stride, width }
    }
}

impl<T: Word> StreamPlan<T> {
    /// A stride is used if the options allow one, have a reference, and one is found.
    pub(crate) fn new(values: &[T], sign: Sign, mut options: Options) -> Self {
        let flip = match options.reference {
            None => T::ZERO,
            Some(_) if options.delta => T::TOP_BIT,
            Some(_) => sign.flip(),
        };
        let keys = &mut Keys::new(values, options.delta, flip);
        let tiles = extremes_by_tile(keys, options);
        let all = tiles.iter().copied().fold(Extremes::EMPTY, Extremes::join);
        let stride = match options.stride && options.reference.is_some() {
            true => Stride::of_keys(keys, all.least),
            false => Stride::new(T::ONE),
        };
        options.stride = stride.value != T::ONE;
        // A scope with no keys gets the reference whose value is zero, and no width.
        let reference = |of: &Extremes<T>| if of.least > of.greatest { flip } else { of.fenced };
        let width =
            |from: T, to: T| stride.divide(to.max(from).wrapping_sub(from)).bit_len() as usize;
        let references: Vec<T> = match options.reference {
            None => vec![T::ZERO; tiles.len()],
            Some(Scope::Stream) => vec![reference(&all); tiles.len()],
            Some(Scope::Tile) => tiles.iter().map(reference).collect(),
        };
        let widths = tiles.iter().zip(&references).map(|(tile, &from)| width(from, tile.greatest));
        let mut plan = Self {
            options,
            len: values.len(),
            flip,
            stride,
            widths: widths.collect(),
            references,
            least_key: all.least,
            patch_width: width(all.least, all.greatest),
            patch_count: 0,
        };
        if options.patches {
            plan.narrow(keys);
        } else if options.width == Scope::Stream {
            let widest = plan.widths.iter().copied().max().unwrap_or(0);
            plan.widths.fill(widest);
        }
        plan
    }

    /// Chooses the widths that suit patches.
    fn narrow(&mut self, keys: &mut Keys<T>) {
        let tiles = self.widths.len();
        let together = if self.options.width == Scope::Tile { 1 } else { tiles.max(1) };
        for first in (0..tiles).step_by(together) {
            // Neighbours often need the same bits. Counting them apart avoids a chain of stores.
            let mut counts = [[0; 129]; 4];
            for tile in first..first + together {
                let reference = self.references[tile];
                let stride = self.stride;
                vectorized(
                    #[inline(always)]
                    || {
                        for (slot, key) in keys.of_tile(tile).iter().enumerate() {
                            let bits = stride.divide(key.wrapping_sub(reference)).bit_len();
                            counts[slot % 4][bits as usize] += 1;
                        }
                    },
                );
            }
            let histogram: Histogram =
                std::array::from_fn(|bits| counts.iter().map(|of| of[bits]).sum());
            let width = cheapest_width(&histogram, self.patch_width);
            self.widths[first..first + together].fill(width);
            self.patch_count += histogram[width + 1..].iter().sum::<u32>() as usize;
        }
    }

    /// The bytes of the packed numbers.
    pub(super) fn numbers_size(&self) -> usize {
        let tiles = self.widths.iter().enumerate();
        tiles
            .map(|(tile, &width)| tile_bytes(self.options.aligned, tile_len(self.len, tile), width))
            .sum()
    }

    /// The stored bytes, without padding.
    pub(crate) fn size(&self) -> usize {
        let options = self.options;
        let by_tile =
            usize::from(options.reference == Some(Scope::Tile)) + usize::from(options.delta);
        let scalars =
            usize::from(options.reference == Some(Scope::Stream)) + usize::from(options.stride);
        let words = scalars + by_tile * self.widths.len();
        let widths = match options.width {
            Scope::Stream => 1,
            Scope::Tile => 8 + 4 * self.widths.len(),
        };
        let patches = match options.patches {
            true => PatchList::<T>::size_of(self.patch_count, self.patch_width, self.len),
            false => 0,
        };
        1 + widths + words * size_of::<T>() + self.numbers_size() + patches
    }
}

fn extremes_by_tile<T: Word>(keys: &mut Keys<T>, options: Options) -> Vec<Extremes<T>> {
    let tiles = tile_count(keys.values.len());
    let fenced = options.reference.filter(|_| options.patches);
    let common = if fenced == Some(Scope::Stream) { keys.fence() } else { T::ZERO };
    let of_tile = |tile| {
        vectorized(
            #[inline(always)]
            || {
                let keys = keys.of_tile(tile);
                match fenced {
                    None => Extremes::of_keys(keys, T::ZERO),
                    Some(Scope::Stream) => Extremes::of_keys(keys, common),
                    Some(Scope::Tile) => {
                        Extremes::of_keys(keys, fence(sorted_sample(keys.len(), |slot| keys[slot])))
                    }
                }
            },
        )
    };
    (0..tiles).map(of_tile).collect()
}
