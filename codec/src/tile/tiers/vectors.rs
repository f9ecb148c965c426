//! The loops of tiers that compilers do not vectorise, each written plainly and for x86.

use super::{Mask, TILE, horizontal};
#[cfg(target_arch = "x86_64")]
use crate::simd::{Level, level};

/// The numbers in the widest vector.
const GROUP: usize = 16;

/// How far past its last payload a load may reach. Nearer the end of the bytes, it copies them.
pub(in crate::tile) const SLACK_BYTES: usize = 4 * GROUP;

/// A tile of numbers, and room for a vector that starts at its end.
#[repr(align(64))]
pub(super) struct Numbers(pub(super) [u32; TILE + GROUP]);

impl Numbers {
    #[inline]
    pub(super) fn new() -> Self {
        Self([0; _])
    }
}

/// Calls the function of this name for the processor's level, or else goes on.
macro_rules! try_vectors {
    ($name:ident($($argument:expr),*)) => {
        #[cfg(target_arch = "x86_64")]
        match level() {
            // SAFETY: the level says that the processor has what the function enables.
            Level::Avx512 => return unsafe { avx512::$name($($argument),*) },
            // SAFETY: as above.
            Level::Avx2 => return unsafe { avx2::$name($($argument),*) },
            Level::Baseline => {}
        }
    };
}

/// Writes `base` plus each of `count` payloads of up to 31 bits, and anything in the group after them.
pub(in crate::tile) fn unpack(
    bytes: &[u8],
    width: usize,
    base: u32,
    count: usize,
    out: &mut [u32],
) {
    try_vectors!(unpack(bytes, width, base, count, out));
    horizontal::unpack(bytes, width, base, 1, &mut out[..count]);
}

/// Replaces the bits above `shift` of `count` payloads by the entries that they number.
pub(super) fn look_up(entries: &[[u8; 2]], shift: u32, count: usize, payloads: &mut [u32]) {
    if entries.len() <= GROUP {
        let mut table = [0; GROUP];
        for (high, &entry) in table.iter_mut().zip(entries) {
            *high = u32::from(u16::from_le_bytes(entry)) << shift;
        }
        try_vectors!(look_up(table, shift, count, payloads));
    }
    let entry = |index: u32| u32::from(u16::from_le_bytes(entries[index as usize]));
    let payloads = payloads[..count].iter_mut();
    match shift {
        0 => payloads.for_each(|payload| *payload = entry(*payload)),
        _ => payloads.for_each(|payload| {
            *payload = entry(*payload >> shift) << shift | *payload & ((1 << shift) - 1)
        }),
    }
}

/// Writes `count` numbers from `start`: the next of `own` for each 0 of the mask, and for each 1 the
/// next of those that stand `own_count` after `start`. None is overwritten before it is read.
pub(super) fn merge(
    mask: &Mask,
    count: usize,
    own: &Numbers,
    own_count: usize,
    numbers: &mut Numbers,
    start: usize,
) {
    try_vectors!(merge(mask, count, &own.0, own_count, &mut numbers.0[start..]));
    let numbers = &mut numbers.0[start..];
    let mut ones = 0;
    for slot in 0..count {
        let bit = (mask[slot / 64] >> (slot % 64) & 1) as usize;
        numbers[slot] = [own.0[slot - ones], numbers[own_count + ones]][bit];
        ones += bit;
    }
}

/// Sets the mask's bit for each of `count` indices that is at least `limit`, and moves those to the
/// front, less `limit`. The others go to `own`. Returns how many are at the front.
pub(super) fn split(
    indices: &mut Numbers,
    count: usize,
    limit: u32,
    own: &mut Numbers,
    mask: &mut Mask,
) -> usize {
    *mask = [0; _];
    #[cfg(target_arch = "x86_64")]
    if level() == Level::Avx512 {
        // SAFETY: the level says that the processor has what the function enables.
        return unsafe { avx512::split(indices, count, limit, own, mask) };
    }
    let mut ones = 0;
    for (first, word) in (0..count).step_by(64).zip(mask) {
        for slot in first..count.min(first + 64) {
            let index = indices.0[slot];
            own.0[slot - ones] = index;
            indices.0[ones] = index.wrapping_sub(limit);
            *word |= u64::from(index >= limit) << (slot % 64);
            ones += usize::from(index >= limit);
        }
    }
    ones
}

/// The `N` bytes from `at`. Those past the end are zeros.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn window<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    let rest = bytes.get(at..).unwrap_or_default();
    if let Some(&whole) = rest.first_chunk() {
        return whole;
    }
    let mut padded = [0; N];
    padded[..rest.len()].copy_from_slice(rest);
    padded
}

/// `load` and `store` for a type of vector.
#[cfg(target_arch = "x86_64")]
macro_rules! moves {
    ($vector:ty) => {
        #[inline(always)]
        fn load(numbers: &[u32], at: usize) -> $vector {
            let group: [u32; GROUP] = numbers[at..at + GROUP].try_into().expect("it is a group");
            // SAFETY: any bits are a valid vector.
            unsafe { std::mem::transmute::<[u32; GROUP], $vector>(group) }
        }

        #[inline(always)]
        fn store(numbers: &mut [u32], at: usize, vector: $vector) {
            // SAFETY: any bits are valid numbers.
            let group = unsafe { std::mem::transmute::<$vector, [u32; GROUP]>(vector) };
            numbers[at..at + GROUP].copy_from_slice(&group);
        }
    };
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;

    use bytemuck::{cast, cast_mut, cast_ref};

    use super::{GROUP, Mask, Numbers, TILE, window};

    moves!(__m512i);

    /// Sixteen payloads fill whole bytes, so the same shuffles and shifts suit every group.
    #[target_feature(enable = "avx512f")]
    pub(super) fn unpack(bytes: &[u8], width: usize, base: u32, count: usize, out: &mut [u32]) {
        let splat = _mm512_set1_epi32;
        let lanes = load(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15], 0);
        let bits = _mm512_mullo_epi32(lanes, splat(width as i32));
        let low_words = _mm512_srli_epi32::<5>(bits);
        let high_words = _mm512_add_epi32(low_words, splat(1));
        let right = _mm512_and_si512(bits, splat(31));
        let left = _mm512_sub_epi32(splat(32), right);
        let kept = splat(((1u32 << width) - 1) as i32);
        for group in 0..count.div_ceil(GROUP) {
            let words = load(&cast::<[u8; 64], [u32; GROUP]>(window(bytes, 2 * group * width)), 0);
            let low = _mm512_srlv_epi32(_mm512_permutexvar_epi32(low_words, words), right);
            let high = _mm512_sllv_epi32(_mm512_permutexvar_epi32(high_words, words), left);
            let payloads = _mm512_and_si512(_mm512_or_si512(low, high), kept);
            store(out, GROUP * group, _mm512_add_epi32(payloads, splat(base as i32)));
        }
    }

    #[target_feature(enable = "avx512f")]
    pub(super) fn look_up(table: [u32; GROUP], shift: u32, count: usize, payloads: &mut [u32]) {
        let own_bits = _mm512_set1_epi32(((1u32 << shift) - 1) as i32);
        for at in (0..count).step_by(GROUP) {
            let group = load(payloads, at);
            let indices = _mm512_srlv_epi32(group, _mm512_set1_epi32(shift as i32));
            let high = _mm512_permutexvar_epi32(indices, load(&table, 0));
            store(payloads, at, _mm512_or_si512(high, _mm512_and_si512(group, own_bits)));
        }
    }

    #[target_feature(enable = "avx512f,popcnt")]
    pub(super) fn merge(mask: &Mask, count: usize, own: &[u32], deeper: usize, out: &mut [u32]) {
        let mut ones = 0;
        let masks: &[u16; TILE / GROUP] = cast_ref(mask);
        for (at, &bits) in (0..count).step_by(GROUP).zip(masks) {
            let stayed = _mm512_maskz_expand_epi32(!bits, load(own, at - ones));
            store(out, at, _mm512_mask_expand_epi32(stayed, bits, load(out, deeper + ones)));
            ones += bits.count_ones() as usize;
        }
    }

    #[target_feature(enable = "avx512f,popcnt")]
    pub(super) fn split(
        indices: &mut Numbers,
        count: usize,
        limit: u32,
        own: &mut Numbers,
        mask: &mut Mask,
    ) -> usize {
        let limit = _mm512_set1_epi32(limit as i32);
        let mut ones = 0;
        // Zeros stay, whatever the limit.
        indices.0[count..count + GROUP].fill(0);
        let masks: &mut [u16; TILE / GROUP] = cast_mut(mask);
        for (at, bits) in (0..count).step_by(GROUP).zip(masks) {
            let group = load(&indices.0, at);
            *bits = _mm512_cmpge_epu32_mask(group, limit);
            store(&mut own.0, at - ones, _mm512_maskz_compress_epi32(!*bits, group));
            let rest = _mm512_sub_epi32(group, limit);
            store(&mut indices.0, ones, _mm512_maskz_compress_epi32(*bits, rest));
            ones += bits.count_ones() as usize;
        }
        ones
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::{cast, cast_ref};

    use super::{Mask, TILE, window};

    const GROUP: usize = 8;

    moves!(__m256i);

    /// Eight payloads fill whole bytes, so the same shuffles and shifts suit every group.
    #[target_feature(enable = "avx2")]
    pub(super) fn unpack(bytes: &[u8], width: usize, base: u32, count: usize, out: &mut [u32]) {
        let splat = _mm256_set1_epi32;
        let bits = _mm256_mullo_epi32(cast([0, 1, 2, 3, 4, 5, 6, 7]), splat(width as i32));
        let low_words = _mm256_srli_epi32::<5>(bits);
        let high_words = _mm256_add_epi32(low_words, splat(1));
        let right = _mm256_and_si256(bits, splat(31));
        let left = _mm256_sub_epi32(splat(32), right);
        let kept = splat(((1u32 << width) - 1) as i32);
        for group in 0..count.div_ceil(GROUP) {
            let words = cast::<[u8; 32], _>(window(bytes, group * width));
            let low = _mm256_srlv_epi32(_mm256_permutevar8x32_epi32(words, low_words), right);
            let high = _mm256_sllv_epi32(_mm256_permutevar8x32_epi32(words, high_words), left);
            let payloads = _mm256_and_si256(_mm256_or_si256(low, high), kept);
            store(out, GROUP * group, _mm256_add_epi32(payloads, splat(base as i32)));
        }
    }

    /// The lanes of `set` where the top bit of `choice` is, and those of `clear` elsewhere.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn choose(choice: __m256i, set: __m256i, clear: __m256i) -> __m256i {
        cast(_mm256_blendv_ps(cast(clear), cast(set), cast(choice)))
    }

    #[target_feature(enable = "avx2")]
    pub(super) fn look_up(table: [u32; 2 * GROUP], shift: u32, count: usize, payloads: &mut [u32]) {
        let own_bits = _mm256_set1_epi32(((1u32 << shift) - 1) as i32);
        let [lower, upper]: [__m256i; 2] = cast(table);
        for at in (0..count).step_by(GROUP) {
            let group = load(payloads, at);
            let indices = _mm256_srlv_epi32(group, _mm256_set1_epi32(shift as i32));
            let high = choose(
                _mm256_slli_epi32::<28>(indices),
                _mm256_permutevar8x32_epi32(upper, indices),
                _mm256_permutevar8x32_epi32(lower, indices),
            );
            store(payloads, at, _mm256_or_si256(high, _mm256_and_si256(group, own_bits)));
        }
    }

    /// For each lane, how many before it have the same bit of the mask. The top bit is its own.
    static PLACES: [[u32; GROUP]; 256] = {
        let mut places = [[0; GROUP]; 256];
        let mut at = 0;
        while at < 256 * GROUP {
            let bits = (at / GROUP) as u32;
            let lane = at % GROUP;
            let bit = bits >> lane & 1;
            let alike = if bit == 1 { bits } else { !bits };
            places[at / GROUP][lane] = bit << 31 | (alike & ((1 << lane) - 1)).count_ones();
            at += 1;
        }
        places
    };

    #[target_feature(enable = "avx2,popcnt")]
    pub(super) fn merge(mask: &Mask, count: usize, own: &[u32], deeper: usize, out: &mut [u32]) {
        let mut ones = 0;
        let masks: &[u8; TILE / GROUP] = cast_ref(mask);
        for (at, &bits) in (0..count).step_by(GROUP).zip(masks) {
            let places = cast(PLACES[usize::from(bits)]);
            let went = _mm256_permutevar8x32_epi32(load(out, deeper + ones), places);
            let stayed = _mm256_permutevar8x32_epi32(load(own, at - ones), places);
            store(out, at, choose(places, went, stayed));
            ones += bits.count_ones() as usize;
        }
    }
}
