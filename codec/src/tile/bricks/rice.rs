//! A brick's bytes: its holes, and its residuals in Rice codes (Rice and Plaunt, 1971).
//!
//! Each group has its own parameter, which follows the roughness of the field. The low bits of all
//! residuals stand before their quotients, so a warp finds each group's bits by counting.

use super::{Brick, BrickShape, GROUP, GROUPS};
use crate::Result;
use crate::error::ensure;
use crate::segment::{Cursor, Put};
use crate::simd::vectorized;
use crate::tile::TILE;
use crate::tile::horizontal::BitWriter;
use crate::tile::tiers::unpack;

/// With these two limits, a GPU thread keeps a group's quotients in three registers.
const MAX_QUOTIENT: u32 = 30;
const MAX_UNARY_BITS: usize = 96;

/// For each byte of unary codes, the zeros before each of its ones.
static ZEROS_BEFORE: [u64; 256] = {
    let mut table = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        let (mut rest, mut ones) = (byte as u64, 0);
        while rest != 0 {
            table[byte] |= (rest.trailing_zeros() as u64) << (8 * ones);
            rest >>= rest.trailing_zeros() + 1;
            ones += 1;
        }
        byte += 1;
    }
    table
};

/// The slots of a mask's ones.
fn ones(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let slot = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        slot
    })
}

/// A group's holes are stored only if they differ from those of the group beside it on the outermost
/// axis.
fn expected_holes(holes: &[u32; GROUPS], shape: BrickShape, group: usize) -> u32 {
    let distance = if shape == BrickShape::Block { 8 } else { 1 };
    group.checked_sub(distance).map_or(0, |beside| holes[beside])
}

/// 0 if all `count` numbers are 0, and else one more than the low bits that each keeps.
#[inline(always)]
fn choose_code(numbers: &[u32; GROUP], count: u32) -> u8 {
    let sum: u64 = numbers.iter().map(|&number| u64::from(number)).sum();
    let greatest = numbers.iter().fold(0, |greatest, &number| number.max(greatest));
    if sum == 0 {
        return 0;
    }
    // Quotients then average under two.
    let mut bits = ((sum + u64::from(count / 2)) / u64::from(count)).max(1).ilog2();
    while greatest >> bits > MAX_QUOTIENT {
        bits += 1;
    }
    bits as u8 + 1
}

impl Brick {
    /// Appends a brick of residuals, which it folds.
    pub(super) fn write(&mut self, shape: BrickShape, base: u32, out: &mut Vec<u8>) {
        if self.present == [0; GROUPS] {
            return;
        }
        let counts = self.present.map(u32::count_ones);
        let mut codes = [0; GROUPS];
        vectorized(
            #[inline(always)]
            || {
                for cell in &mut self.cells {
                    *cell = *cell << 1 ^ (*cell as i32 >> 31) as u32;
                }
                for (group, numbers) in self.cells.as_chunks().0.iter().enumerate() {
                    codes[group] = choose_code(numbers, counts[group]);
                }
            },
        );
        out.put(base);
        self.write_head(shape, &codes, out);

        let coded = || (0..GROUPS).filter(|&group| codes[group] > 0);
        let numbers = |group: usize| ones(self.present[group]).map(move |at| GROUP * group + at);
        for group in coded().filter(|&group| codes[group] > 1) {
            let bits = usize::from(codes[group] - 1);
            let mut low = BitWriter::new(out);
            numbers(group).for_each(|slot| low.push(self.cells[slot] & ((1 << bits) - 1), bits));
            low.finish();
        }
        let mut unary = BitWriter::new(out);
        for group in coded() {
            for quotient in numbers(group).map(|slot| self.cells[slot] >> (codes[group] - 1)) {
                unary.push(1u32 << quotient, quotient as usize + 1);
            }
        }
        unary.finish();
        out.pad_to(4);
    }

    fn write_head(&self, shape: BrickShape, codes: &[u8; GROUPS], out: &mut Vec<u8>) {
        let used = || (0..GROUPS).filter(|&group| self.present[group] != 0);
        let least = used().map(|group| codes[group]).min().unwrap_or(0);
        let range = used().map(|group| codes[group] - least).max().unwrap_or(0);
        let planes = (u8::BITS - range.leading_zeros()) as u8;
        let has_holes = self.holes != [0; GROUPS];
        out.put([least, planes, has_holes.into(), 0]);
        for plane in 0..planes {
            let bit = |group: usize| u32::from((codes[group] - least) >> plane & 1) << group;
            out.put(used().map(bit).sum::<u32>());
        }
        if has_holes {
            let differs = |group| self.holes[group] != expected_holes(&self.holes, shape, group);
            let changed: u32 = (0..GROUPS).map(|group| u32::from(differs(group)) << group).sum();
            out.put(changed);
            ones(changed).for_each(|group| out.put(self.holes[group]));
        }
    }

    /// Reads the residuals in the first `len` of `bytes`, and returns the base. `inside` has the cells
    /// that lie within the grid.
    pub(super) fn read(
        &mut self,
        shape: BrickShape,
        inside: [u32; GROUPS],
        bytes: &[u8],
        len: usize,
    ) -> Result<u32> {
        if len == 0 {
            self.holes = inside;
            self.present = [0; GROUPS];
            return Ok(0);
        }
        let mut head = Cursor(&bytes[..len]);
        let base = head.get()?;
        let codes = self.read_head(shape, inside, &mut head)?;
        let counts = self.present.map(|present| present.count_ones() as usize);
        let low_bytes = |group: usize| (counts[group] * codes[group].saturating_sub(1)).div_ceil(8);
        let mut low_at = len - head.0.len();
        head.bytes((0..GROUPS).map(low_bytes).sum())?;

        let quotients = &mut [0; TILE + 2 * GROUP];
        let coded = (0..GROUPS).filter(|&group| codes[group] > 0).map(|group| counts[group]);
        ensure!(
            read_unary(head.0, quotients) == coded.sum::<usize>(),
            "a brick has other codes than cells"
        );
        let mut next = 0;
        let mut is_sound = true;
        for (group, cells) in self.cells.as_chunks_mut::<GROUP>().0.iter_mut().enumerate() {
            let (Some(bits), count @ 1..) = (codes[group].checked_sub(1), counts[group]) else {
                *cells = [0; GROUP];
                continue;
            };
            unpack(&bytes[low_at..], bits, 0, GROUP, cells);
            let own = quotients[next..].first_chunk().expect("there is room after the last");
            is_sound &= join(own, count, bits, cells);
            if count < GROUP {
                let packed = std::mem::take(cells);
                ones(self.present[group]).zip(packed).for_each(|(at, cell)| cells[at] = cell);
            }
            low_at += low_bytes(group);
            next += count;
        }
        ensure!(is_sound, "a brick's codes are too long");
        Ok(base)
    }

    /// Finds which cells are present, and returns each group's code.
    fn read_head(
        &mut self,
        shape: BrickShape,
        inside: [u32; GROUPS],
        head: &mut Cursor,
    ) -> Result<[usize; GROUPS]> {
        let [least, planes, has_holes, _] = head.get::<[u8; 4]>()?;
        ensure!(planes <= 6 && has_holes <= 1, "no brick has this head");
        let mut codes = [usize::from(least); GROUPS];
        for plane in 0..planes {
            let bits: u32 = head.get()?;
            for (group, code) in codes.iter_mut().enumerate() {
                *code += (bits as usize >> group & 1) << plane;
            }
        }
        ensure!(codes.iter().all(|&code| code <= 32), "a brick's codes are too wide");
        self.holes = [0; GROUPS];
        if has_holes == 1 {
            let changed: u32 = head.get()?;
            for group in 0..GROUPS {
                self.holes[group] = match changed >> group & 1 {
                    1 => head.get()?,
                    _ => expected_holes(&self.holes, shape, group),
                };
            }
        }
        self.present = std::array::from_fn(|group| inside[group] & !self.holes[group]);
        Ok(codes)
    }
}

/// Writes the quotients of unary codes, and returns how many there are, or else more than a tile.
fn read_unary(bytes: &[u8], quotients: &mut [u8; TILE + 2 * GROUP]) -> usize {
    vectorized(
        #[inline(always)]
        || {
            let mut count = 0;
            let mut carried = 0;
            for &byte in bytes {
                if count > TILE {
                    break;
                }
                let eight = ZEROS_BEFORE[usize::from(byte)] + carried;
                quotients[count..count + 8].copy_from_slice(&eight.to_le_bytes());
                count += byte.count_ones() as usize;
                // Past the limit, one long run is as bad as another.
                carried =
                    u64::from(byte.leading_zeros()) + if byte == 0 { carried.min(64) } else { 0 };
            }
            count
        },
    )
}

/// Puts quotients above the low `bits` in `cells`, and unfolds the results. Returns whether the first
/// `count` keep the limits.
fn join(quotients: &[u8; GROUP], count: usize, bits: usize, cells: &mut [u32; GROUP]) -> bool {
    vectorized(
        #[inline(always)]
        || {
            let (mut zeros, mut greatest) = (0, 0);
            for (at, (cell, &quotient)) in (0..).zip(cells.iter_mut().zip(quotients)) {
                let quotient = if at < count as u32 { u32::from(quotient) } else { 0 };
                zeros += quotient;
                greatest = quotient.max(greatest);
                let number = quotient << bits | *cell;
                *cell = number >> 1 ^ (number & 1).wrapping_neg();
            }
            greatest <= MAX_QUOTIENT && zeros as usize + count <= MAX_UNARY_BITS
        },
    )
}
