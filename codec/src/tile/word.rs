//! The unsigned integers that streams hold.

use std::fmt::Debug;
use std::hash::Hash;
use std::ops::{BitAnd, BitOr, BitXor, Div, Not, Rem, Shl, Shr};

use arrow_buffer::ArrowNativeType;
use bytemuck::Pod;

mod sealed {
    pub trait Sealed {}
}
use sealed::Sealed;

/// `u8`, `u16`, `u32`, `u64` or `u128`. Signed types and floats are stored as their bits.
#[expect(missing_docs, reason = "the methods are those of the integers")]
pub trait Word:
    Sealed
    + Pod
    + ArrowNativeType
    + Ord
    + Hash
    + Debug
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Not<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
    const BITS: u32;
    const ZERO: Self;
    const ONE: Self;
    const MAX: Self;
    const TOP_BIT: Self;

    /// The low bits of `value`.
    fn truncate(value: u128) -> Self;
    fn widen(self) -> u128;
    fn wrapping_add(self, other: Self) -> Self;
    fn wrapping_sub(self, other: Self) -> Self;
    fn wrapping_mul(self, other: Self) -> Self;
    fn rotate_left(self, bits: u32) -> Self;
    fn trailing_zeros(self) -> u32;
    /// The bits needed to write the value.
    fn bit_len(self) -> u32;
    /// All ones if the top bit is set, else zero.
    fn sign_fill(self) -> Self;
}

macro_rules! words {
    ($($word:ty: $signed:ty),*) => {$(
        impl Sealed for $word {}

        impl Word for $word {
            const BITS: u32 = <$word>::BITS;
            const ZERO: Self = 0;
            const ONE: Self = 1;
            const MAX: Self = <$word>::MAX;
            const TOP_BIT: Self = 1 << (<$word>::BITS - 1);

            #[inline(always)]
            fn truncate(value: u128) -> Self { value as Self }
            #[inline(always)]
            fn widen(self) -> u128 { self as u128 }
            #[inline(always)]
            fn wrapping_add(self, other: Self) -> Self { self.wrapping_add(other) }
            #[inline(always)]
            fn wrapping_sub(self, other: Self) -> Self { self.wrapping_sub(other) }
            #[inline(always)]
            fn wrapping_mul(self, other: Self) -> Self { self.wrapping_mul(other) }
            #[inline(always)]
            fn rotate_left(self, bits: u32) -> Self { self.rotate_left(bits) }
            #[inline(always)]
            fn trailing_zeros(self) -> u32 { self.trailing_zeros() }
            #[inline(always)]
            fn bit_len(self) -> u32 { Self::BITS - self.leading_zeros() }
            #[inline(always)]
            fn sign_fill(self) -> Self { (self as $signed >> (Self::BITS - 1)) as Self }
        }
    )*};
}
words!(u8: i8, u16: i16, u32: i32, u64: i64, u128: i128);

/// How words compare. Only encoders care, since decoding wraps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sign {
    Unsigned,
    Signed,
}

impl Sign {
    /// XOR with this turns a value into a *key*, which compares rightly as an unsigned word, and
    /// back. Keys have the same differences as their values.
    pub(crate) fn flip<T: Word>(self) -> T {
        match self {
            Self::Unsigned => T::ZERO,
            Self::Signed => T::TOP_BIT,
        }
    }
}

/// Evaluates `$body` with `$word` as the [`Word`] of `$size` bytes.
#[rustfmt::skip]
macro_rules! with_word {
    ($size:expr, $word:ident => $body:expr) => {
        match $size {
            1 => { type $word = u8; $body }
            2 => { type $word = u16; $body }
            4 => { type $word = u32; $body }
            8 => { type $word = u64; $body }
            16 => { type $word = u128; $body }
            size => unreachable!("no word has {size} bytes"),
        }
    };
}
pub(crate) use with_word;
