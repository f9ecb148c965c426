//! Tiers: a stream in which common numbers take fewer bits than rare ones.
//!
//! ```text
//! a tile:   | mask 0 | payloads 0 | mask 1 | payloads 1 | payloads 2 |
//!
//! mask 0      0 1 0 0 1 0 1 0    a bit for each value: 1 sends it on to the next tier
//! payloads 0  a   b c   d   e
//! mask 1        0     1   0      a bit for each of those
//! payloads 1    f         g
//! payloads 2          h          the last tier keeps all that reach it
//! ```
//!
//! No value depends on the one before it, so a tile decodes with vector instructions, and one row
//! by counting bits. The idea is that of directly addressable codes (Brisaboa, Ladra and Navarro,
//! 2013).

mod draft;
mod search;
#[cfg(test)]
mod tests;
mod vectors;

pub(crate) use draft::{Numbering, TiersPlan};

use super::{FEW_ROWS, Patches, Scratch, TILE, Word, horizontal, prefix_sum, tile_len};
use crate::Result;
use crate::error::ensure;
use crate::rows::TileRows;
use crate::segment::{Area, Header, Segment, Starts};
use crate::simd::vectorized;
use vectors::Numbers;
pub(super) use vectors::{SLACK_BYTES, unpack};

/// The byte that starts such a stream.
pub(super) const TIERS: u8 = 4;

/// A GPU takes every value through every tier, so they are few.
const MAX_TIERS: usize = 6;
const MAX_WIDTH: u8 = 31;

/// A bit for each value that reaches a tier.
type Mask = [u64; TILE / 64];

/// How the payloads of each tier become numbers.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Ladder {
    /// The bits of each tier's payloads. There are 1 to 6, of at most 31.
    pub widths: Vec<u8>,
    /// So many tiers, from the first, look their numbers up in the list.
    pub listed: usize,
    /// The low bits of such a payload, which are the number's own.
    pub shift: u8,
}

impl Ladder {
    /// What each tier adds to its payloads. The listed tiers count from 0, and the others do again.
    pub fn bases(&self) -> impl Iterator<Item = u32> {
        self.widths.iter().enumerate().scan(0u32, |next, (tier, &width)| {
            let base = if tier == self.listed { 0 } else { *next };
            *next = base.wrapping_add(1 << width);
            Some(base)
        })
    }

    fn list_len(&self) -> usize {
        self.widths[..self.listed].iter().map(|width| 1 << (width - self.shift)).sum()
    }
}

/// A stream of `reference + stride * number`, then patched, then summed if it has `firsts`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Tiers {
    /// The tiers.
    pub ladder: Ladder,
    /// Whether the numbers 0, 1, 2, 3 stand for 0, -1, 1, -2.
    pub folded: bool,
    /// What the numbers count from.
    pub reference: u128,
    /// The step that they count in.
    pub stride: u128,
    /// With delta, each tile's first value.
    pub firsts: Option<Area>,
    /// Each tile's first byte.
    pub starts: Starts,
    /// The high bits of the numbers of the listed tiers, as `u16`.
    pub list: Area,
    /// The tiles, end to end.
    pub tiles: Area,
    /// The values that no tier holds, if there are any.
    pub patches: Option<Patches>,
}

/// One tier of one tile.
#[derive(Clone, Copy, Default)]
struct Level<'a> {
    /// The values that reach it.
    count: usize,
    /// Those that go on.
    mask: Mask,
    /// From the first payload to the end of the tile, or further.
    payloads: &'a [u8],
    width: usize,
    base: u32,
    is_listed: bool,
}

impl Tiers {
    pub(super) fn parse(header: &mut Header, len: usize, size: usize) -> Result<Self> {
        let [folded, delta, count, listed, shift] = header.get::<[u8; 5]>()?;
        let widths = header.bytes(count.into())?.to_vec();
        ensure!(
            (folded | delta) <= 1
                && (1..=MAX_TIERS).contains(&widths.len())
                && listed <= count
                && widths.iter().chain([&shift]).all(|&width| width <= MAX_WIDTH)
                && widths[..listed.into()].iter().all(|&width| width >= shift),
            "no stream has these tiers"
        );
        let ladder = Ladder { widths, listed: listed.into(), shift };
        let capacity = (ladder.list_len() as u64) << shift;
        ensure!(ladder.list_len() <= 1 << 16 && capacity <= 1 << 32, "a list is too long");
        let reference = header.word(size)?;
        let stride = header.word(size)?;
        let bytes = header.count()?;
        Ok(Self {
            folded: folded == 1,
            reference,
            stride,
            firsts: (delta == 1).then(|| header.by_tile(len, size)).transpose()?,
            starts: header.starts(len, bytes)?,
            list: header.index(2 * ladder.list_len())?,
            tiles: header.bulk(bytes)?,
            patches: Patches::parse(header, len, size)?,
            ladder,
        })
    }

    pub(super) fn name(&self) -> &'static str {
        if self.firsts.is_some() { "delta-tiers" } else { "tiers" }
    }

    /// Reads `rows` of a stream of `len` values.
    #[inline(never)]
    pub(super) fn read<T: Word>(
        &self,
        segment: &Segment,
        len: usize,
        rows: TileRows,
        out: &mut [T],
    ) -> Result<()> {
        let place = self.starts.of_tile(segment, rows.tile)?;
        // Vector loads are fastest where they may reach past the tile.
        let reach = (place.end + SLACK_BYTES).min(self.tiles.len);
        let bytes = self.tiles.read(segment, place.start..reach)?;
        let mut levels = [Level::default(); MAX_TIERS];
        let levels = &mut levels[..self.ladder.widths.len()];
        self.find_levels(&bytes, place.len(), tile_len(len, rows.tile), levels)?;

        let stride = T::truncate(self.stride);
        if rows.len() <= FEW_ROWS && self.firsts.is_none() {
            for (value, slot) in out.iter_mut().zip(rows.slots()) {
                self.values(&[self.pick(segment, levels, slot)?], std::slice::from_mut(value));
            }
            return self.patches.iter().try_for_each(|all| all.apply(segment, rows, stride, out));
        }

        let numbers = &mut Numbers::new();
        self.unpack(segment, levels, numbers)?;
        let finish = |tile: &mut [T; TILE]| {
            self.values(&numbers.0[..TILE], tile);
            if let Some(patches) = &self.patches {
                patches.apply(segment, TileRows::whole(rows.tile, len), stride, tile)?;
            }
            if let Some(firsts) = self.firsts {
                tile[0] = firsts.get(segment, rows.tile)?;
                prefix_sum(tile);
            }
            Ok(())
        };
        match out.as_mut_array() {
            Some(out) => finish(out),
            None => {
                let tile = &mut Scratch::new().0;
                finish(tile).map(|()| rows.extract(tile, out))
            }
        }
    }

    /// Finds the tiers in the first `size` of `bytes`, which are a tile of `count` values.
    fn find_levels<'a>(
        &self,
        bytes: &'a [u8],
        size: usize,
        mut count: usize,
        levels: &mut [Level<'a>],
    ) -> Result<()> {
        let last = levels.len() - 1;
        let mut at = 0;
        for ((tier, level), base) in levels.iter_mut().enumerate().zip(self.ladder.bases()) {
            let mask_bytes = if tier < last { count.div_ceil(8) } else { 0 };
            ensure!(at + mask_bytes <= size, "a tile is shorter than its tiers");
            bytemuck::bytes_of_mut(&mut level.mask)[..mask_bytes]
                .copy_from_slice(&bytes[at..at + mask_bytes]);
            if count < TILE {
                level.mask[count / 64] &= (1 << (count % 64)) - 1;
            }
            level.count = count;
            level.payloads = &bytes[at + mask_bytes..];
            level.width = self.ladder.widths[tier].into();
            level.base = base;
            level.is_listed = tier < self.ladder.listed;
            count = ones_before(&level.mask, TILE);
            at += mask_bytes + ((level.count - count) * level.width).div_ceil(8);
        }
        ensure!(at == size, "a tile and its tiers differ in length");
        Ok(())
    }

    /// The number in one slot.
    fn pick(&self, segment: &Segment, levels: &[Level], mut position: usize) -> Result<u32> {
        let mut tier = 0;
        while levels[tier].mask[position / 64] >> (position % 64) & 1 == 1 {
            position = ones_before(&levels[tier].mask, position);
            tier += 1;
        }
        let Level { mask, payloads, width, base, is_listed, .. } = &levels[tier];
        let bit = (position - ones_before(mask, position)) * width;
        let number = base.wrapping_add(horizontal::get(payloads, bit, *width));
        if !is_listed {
            return Ok(number);
        }
        let shift = self.ladder.shift;
        let high: u16 = self.list.get(segment, (number >> shift) as usize)?;
        Ok(u32::from(high) << shift | number & ((1 << shift) - 1))
    }

    /// The numbers of a whole tile, from the last tier up. Each tier's end where the tile does, so
    /// the next can be merged in place.
    fn unpack(&self, segment: &Segment, levels: &[Level], numbers: &mut Numbers) -> Result<()> {
        let len = levels[0].count;
        let shift = self.ladder.shift;
        let own = &mut Numbers::new();
        let mut deeper = 0;
        for level in levels.iter().rev().filter(|level| level.count > 0) {
            let count = level.count - deeper;
            let into = if deeper == 0 { &mut numbers.0[len - count..] } else { &mut own.0[..] };
            if level.is_listed {
                let first = 2 * (level.base >> shift) as usize;
                let entries = first..first + (2 << (level.width - usize::from(shift)));
                let entries = self.list.read(segment, entries)?;
                vectors::unpack(level.payloads, level.width, 0, count, into);
                vectors::look_up(entries.as_chunks().0, shift.into(), count, into);
            } else {
                vectors::unpack(level.payloads, level.width, level.base, count, into);
            }
            if deeper > 0 {
                vectors::merge(&level.mask, level.count, own, count, numbers, len - level.count);
            }
            deeper = level.count;
        }
        Ok(())
    }

    fn values<T: Word>(&self, numbers: &[u32], out: &mut [T]) {
        let reference = T::truncate(self.reference);
        let stride = T::truncate(self.stride);
        let plain = |number: u32| T::truncate(number.into());
        let unfold = |number: u32| {
            let signed = (number >> 1) as i32 ^ -((number & 1) as i32);
            T::truncate(i128::from(signed) as u128)
        };
        let pairs = out.iter_mut().zip(numbers);
        vectorized(
            #[inline(always)]
            || match (self.folded, stride == T::ONE) {
                (false, true) => pairs
                    .for_each(|(value, &number)| *value = reference.wrapping_add(plain(number))),
                (false, false) => pairs.for_each(|(value, &number)| {
                    *value = reference.wrapping_add(stride.wrapping_mul(plain(number)))
                }),
                (true, _) => pairs.for_each(|(value, &number)| {
                    *value = reference.wrapping_add(stride.wrapping_mul(unfold(number)))
                }),
            },
        );
    }
}

fn ones_before(mask: &Mask, position: usize) -> usize {
    let (whole, rest) = mask.split_at(position / 64);
    let part = rest.first().map_or(0, |word| word & ((1 << (position % 64)) - 1));
    vectorized(
        #[inline(always)]
        || whole.iter().fold(part.count_ones(), |ones, word| ones + word.count_ones()) as usize,
    )
}
