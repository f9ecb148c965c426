//! Mutators, which change each word on its own, and predictors, which first subtract the word
//! before it.

use super::Family::{self, *};
use super::buffer::Buffer;
use crate::simd::vectorized;
use crate::tile::{TILE, Word, prefix_sum};

pub(super) fn encode<T: Word>(family: Family, words: &[T], out: &mut Buffer) {
    let out = &mut out.room_mut()[..words.len()];
    match family {
        Dbefs => map(words, out, |word| debias(word.rotate_left(1), T::wrapping_sub)),
        Dbesf => map(words, out, |word| debias(sign_down(word), T::wrapping_sub)),
        Tcms => map(words, out, zigzag),
        Tcnb => map(words, out, negabinary),
        Diff => map_differences(words, out, |word| word),
        Diffms => map_differences(words, out, zigzag),
        _ => map_differences(words, out, negabinary),
    }
}

pub(super) fn decode<T: Word>(family: Family, words: &[T], out: &mut Buffer) {
    let out = &mut out.room_mut()[..words.len().next_multiple_of(TILE)];
    match family {
        Dbefs => map(words, out, |word| debias(word, T::wrapping_add).rotate_left(T::BITS - 1)),
        Dbesf => map(words, out, |word| sign_up(debias(word, T::wrapping_add))),
        Tcms | Diffms => map(words, out, unzigzag),
        Tcnb | Diffnb => map(words, out, |word| (word ^ alternate()).wrapping_sub(alternate())),
        _ => out[..words.len()].copy_from_slice(words),
    }
    if matches!(family, Diff | Diffms | Diffnb) {
        let mut sum = T::ZERO;
        for tile in out.as_chunks_mut::<TILE>().0 {
            tile[0] = tile[0].wrapping_add(sum);
            prefix_sum(tile);
            sum = tile[TILE - 1];
        }
    }
}

#[inline(always)]
pub(super) fn map<T: Word>(words: &[T], out: &mut [T], change: impl Fn(T) -> T) {
    vectorized(
        #[inline(always)]
        || out.iter_mut().zip(words).for_each(|(out, &word)| *out = change(word)),
    );
}

#[inline(always)]
fn map_differences<T: Word>(words: &[T], out: &mut [T], change: impl Fn(T) -> T) {
    let (Some(&first), Some((head, out))) = (words.first(), out.split_first_mut()) else { return };
    *head = change(first);
    vectorized(
        #[inline(always)]
        || {
            for ((out, word), before) in out.iter_mut().zip(&words[1..]).zip(words) {
                *out = change(word.wrapping_sub(*before));
            }
        },
    );
}

#[inline(always)]
pub(super) fn zigzag<T: Word>(word: T) -> T {
    (word << 1) ^ word.sign_fill()
}

#[inline(always)]
pub(super) fn unzigzag<T: Word>(word: T) -> T {
    (word >> 1) ^ T::ZERO.wrapping_sub(word & T::ONE)
}

/// The bits that count negatively in base -2.
#[inline(always)]
fn alternate<T: Word>() -> T {
    T::truncate(u128::MAX / 3 * 2)
}

#[inline(always)]
fn negabinary<T: Word>(word: T) -> T {
    word.wrapping_add(alternate()) ^ alternate()
}

/// The bits of a float's exponent. Narrower words never come here.
#[inline(always)]
fn exponent_bits<T: Word>() -> u32 {
    if T::BITS == 64 { 11 } else { T::BITS / 4 }
}

/// Applies the bias to an exponent that stands in the top bits.
#[inline(always)]
fn debias<T: Word>(word: T, apply: impl Fn(T, T) -> T) -> T {
    apply(word, (T::MAX >> 1) & !(T::MAX >> exponent_bits::<T>()))
}

/// Moves a float's sign below its exponent.
#[inline(always)]
fn sign_down<T: Word>(word: T) -> T {
    let below = T::MAX >> exponent_bits::<T>();
    (word << 1) & !below | (word & T::TOP_BIT) >> exponent_bits::<T>() | word & (below >> 1)
}

#[inline(always)]
fn sign_up<T: Word>(word: T) -> T {
    let below = T::MAX >> exponent_bits::<T>();
    (word << exponent_bits::<T>()) & T::TOP_BIT | (word & !below) >> 1 | word & (below >> 1)
}
