//! Moves words together and apart by a bitmap, eight at a time.

use crate::simd::{Level, level, vectorized};
use crate::tile::Word;

/// For each byte of a bitmap, where the eight words of a result come from.
type Table = [[u8; 8]; 256];

/// The places of the set bits.
static COMPACT: Table = {
    let (mut table, mut bit) = ([[0; 8]; 256], 0);
    while bit < 8 * 256 {
        let (flags, place) = (bit / 8, bit % 8);
        if flags >> place & 1 == 1 {
            table[flags][(flags & ((1 << place) - 1)).count_ones() as usize] = place as u8;
        }
        bit += 1;
    }
    table
};

/// The set bits after the first place, up to each place.
static SPREAD: Table = {
    let (mut table, mut bit) = ([[0; 8]; 256], 0);
    while bit < 8 * 256 {
        let (flags, place) = (bit / 8, bit % 8);
        table[flags][place] = (flags & ((2 << place) - 2)).count_ones() as u8;
        bit += 1;
    }
    table
};

/// Copies the words whose bit is `wanted` to the front of `out`, and returns how many there are.
/// There are eight words for each byte of `flags`, and `out` has eight to spare.
pub(super) fn compact<T: Word>(words: &[T], flags: &[u8], wanted: bool, out: &mut [T]) -> usize {
    let (avx2, flip) = (level() >= Level::Avx2, if wanted { 0 } else { u8::MAX });
    vectorized(
        #[inline(always)]
        || {
            let mut len = 0;
            for (words, flags) in words.as_chunks().0.iter().zip(flags) {
                let flags = flags ^ flip;
                out[len..len + 8].copy_from_slice(&permute(avx2, words, COMPACT[flags as usize]));
                len += flags.count_ones() as usize;
            }
            len
        },
    )
}

/// Gives each place whose bit is `wanted` the next word of `kept`, and each other place the word
/// before it, or else zero. `join` gets a byte of `flags`, those eight words, and their place in `out`.
#[inline(always)]
pub(super) fn spread<T: Word>(
    kept: &[T],
    flags: &[u8],
    wanted: bool,
    out: &mut [T],
    join: impl Fn(u8, [T; 8], &mut [T; 8]),
) {
    let (avx2, flip) = (level() >= Level::Avx2, if wanted { 0 } else { u8::MAX });
    vectorized(
        #[inline(always)]
        || {
            let mut used = 0usize;
            for (out, &flags) in out.as_chunks_mut().0.iter_mut().zip(flags) {
                let chosen = usize::from(flags ^ flip);
                let first = (used + (chosen & 1)).wrapping_sub(1);
                let window = match kept.get(first..).and_then(<[T]>::first_chunk) {
                    Some(&window) => window,
                    None => padded_window(kept, first),
                };
                join(flags, permute(avx2, &window, SPREAD[chosen]), out);
                used += chosen.count_ones() as usize;
            }
        },
    );
}

/// Eight words from `first`, which may have wrapped below zero. Those outside `kept` are zero.
#[cold]
fn padded_window<T: Word>(kept: &[T], first: usize) -> [T; 8] {
    std::array::from_fn(|lane| kept.get(first.wrapping_add(lane)).copied().unwrap_or(T::ZERO))
}

/// All ones in each word whose bit is set.
#[inline(always)]
pub(super) fn masks<T: Word>(flags: u8) -> [T; 8] {
    let mut masks = [T::truncate(flags.into()); 8];
    for (place, mask) in (0..).zip(&mut masks) {
        *mask = if *mask & T::ONE << place == T::ZERO { T::ZERO } else { T::MAX };
    }
    masks
}

/// `avx2` comes from [`level`].
#[inline(always)]
fn permute<T: Word>(avx2: bool, words: &[T; 8], places: [u8; 8]) -> [T; 8] {
    #[cfg(target_arch = "x86_64")]
    if avx2 && T::BITS <= 32 {
        // SAFETY: the level says that the processor has AVX2.
        return unsafe { permute_avx2(words, places) };
    }
    let (_, mut out) = (avx2, *words);
    out.iter_mut().zip(places).for_each(|(out, place)| *out = words[usize::from(place) % 8]);
    out
}

#[cfg(target_arch = "x86_64")]
#[inline]
#[target_feature(enable = "avx2")]
fn permute_avx2<T: Word>(words: &[T; 8], places: [u8; 8]) -> [T; 8] {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    let places = _mm_cvtsi64_si128(cast(places));
    match T::BITS {
        8 => cast(_mm_cvtsi128_si64(_mm_shuffle_epi8(_mm_cvtsi64_si128(cast(*words)), places))),
        16 => {
            let low = _mm_add_epi8(places, places);
            let bytes = _mm_unpacklo_epi8(low, _mm_add_epi8(low, _mm_set1_epi8(1)));
            cast(_mm_shuffle_epi8(cast(*words), bytes))
        }
        _ => cast(_mm256_permutevar8x32_epi32(cast(*words), _mm256_cvtepu8_epi32(places))),
    }
}
