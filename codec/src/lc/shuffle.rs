//! Shufflers: `TUPL` sorts words by their place in a tuple, and `BIT` bits by their place in a word.

use bytemuck::{cast_slice, cast_slice_mut};

use super::Family;
use super::buffer::Buffer;
use crate::simd::vectorized;
use crate::tile::Word;

/// Evaluates `$body` with `$tuple` as the word that holds one tuple.
#[rustfmt::skip]
macro_rules! with_tuple {
    ($size:expr, $tuple:ident => $body:expr) => {
        match $size {
            2 => { type $tuple = u16; $body }
            4 => { type $tuple = u32; $body }
            _ => { type $tuple = u64; $body }
        }
    };
}

/// The words in a tuple or, for `BIT`, a group.
fn group<T: Word>(family: Family) -> usize {
    match family {
        Family::Tupl2 => 2,
        Family::Tupl4 => 4,
        Family::Tupl8 => 8,
        _ => T::BITS.max(32) as usize,
    }
}

fn whole_groups<T: Word>(family: Family, input: &Buffer) -> &[T] {
    let words = input.words();
    &words[..words.len() - words.len() % group::<T>(family)]
}

/// Returns how many words it shuffled.
pub(super) fn encode<T: Word>(
    family: Family,
    input: &Buffer,
    out: &mut Buffer,
    spare: &mut Buffer,
) -> usize {
    let words = whole_groups::<T>(family, input);
    let count = words.len();
    if count > 0 && family == Family::Bit {
        let bytes = &mut spare.room_mut::<u8>()[..size_of_val(words)];
        split(words, bytes.rchunks_exact_mut(count));
        transpose(cast_slice_mut(bytes));
        for (bytes, out) in bytes.chunks_exact(count).zip(out.room_mut().chunks_exact_mut(count)) {
            split::<u64, u8>(cast_slice(bytes), out.rchunks_exact_mut(count / 8));
        }
    } else if count > 0 {
        let members = out.room_mut::<T>()[..count].chunks_exact_mut(count / group::<T>(family));
        with_tuple!(size_of::<T>() * group::<T>(family), Tuple => {
            split::<Tuple, T>(cast_slice(words), members);
        });
    }
    count
}

/// Returns how many words it put back.
pub(super) fn decode<T: Word>(
    family: Family,
    input: &Buffer,
    out: &mut Buffer,
    spare: &mut Buffer,
) -> usize {
    let words = whole_groups::<T>(family, input);
    let (count, out) = (words.len(), &mut out.room_mut::<T>()[..words.len()]);
    if count > 0 && family == Family::Bit {
        let bytes = &mut spare.room_mut::<u8>()[..size_of_val(words)];
        for (bits, bytes) in
            cast_slice(words).chunks_exact(count).zip(bytes.chunks_exact_mut(count))
        {
            join::<u64, u8>(bits.rchunks_exact(count / 8), cast_slice_mut(bytes));
        }
        transpose(cast_slice_mut(bytes));
        join(bytes.rchunks_exact(count), out);
    } else if count > 0 {
        let members = words.chunks_exact(count / group::<T>(family));
        with_tuple!(size_of::<T>() * group::<T>(family), Tuple => {
            join::<Tuple, T>(members, cast_slice_mut(out));
        });
    }
    count
}

/// Deals out each tuple's members, lowest first.
fn split<'a, Tuple: Word, T: Word>(tuples: &[Tuple], members: impl Iterator<Item = &'a mut [T]>) {
    for (shift, member) in (0..Tuple::BITS).step_by(T::BITS as usize).zip(members) {
        vectorized(
            #[inline(always)]
            || {
                for (word, &tuple) in member.iter_mut().zip(tuples) {
                    *word = T::truncate((tuple >> shift).widen());
                }
            },
        );
    }
}

fn join<'a, Tuple: Word, T: Word>(members: impl Iterator<Item = &'a [T]>, tuples: &mut [Tuple]) {
    let mut slices: [&[T]; 8] = [&[]; 8];
    slices.iter_mut().zip(members).for_each(|(slice, member)| *slice = &member[..tuples.len()]);
    vectorized(
        #[inline(always)]
        || {
            let members = &slices[..size_of::<Tuple>() / size_of::<T>()];
            assert!(members.iter().all(|member| member.len() == tuples.len()));
            for (index, tuple) in tuples.iter_mut().enumerate() {
                let mut joined = Tuple::ZERO;
                for (place, member) in (0..).zip(members) {
                    joined = joined | Tuple::truncate(member[index].widen()) << (place * T::BITS);
                }
                *tuple = joined;
            }
        },
    );
}

/// Transposes each word as a matrix of 8 by 8 bits, by swapping ever larger corners.
fn transpose(matrices: &mut [u64]) {
    const CORNERS: [(u32, u64); 3] =
        [(7, 0x00aa_00aa_00aa_00aa), (14, 0x0000_cccc_0000_cccc), (28, 0x0000_0000_f0f0_f0f0)];
    vectorized(
        #[inline(always)]
        || {
            for matrix in matrices {
                for (distance, corner) in CORNERS {
                    let change = (*matrix ^ *matrix >> distance) & corner;
                    *matrix ^= change | change << distance;
                }
            }
        },
    );
}
