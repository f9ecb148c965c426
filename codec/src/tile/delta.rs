//! Turns differences to the previous row back into values.

use super::{TILE, Word};

/// Replaces each value with the wrapping sum of all up to it.
pub(crate) fn prefix_sum<T: Word>(values: &mut [T; TILE]) {
    #[cfg(target_arch = "x86_64")]
    if T::BITS <= 64 && crate::simd::level() >= crate::simd::Level::Avx2 {
        // SAFETY: the level says that the processor has AVX2.
        return unsafe { avx2::prefix_sum(values) };
    }
    let mut sum = T::ZERO;
    for value in values {
        sum = sum.wrapping_add(*value);
        *value = sum;
    }
}

/// Compilers do not vectorise a running sum, so this one is written out.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{TILE, Word};

    #[inline]
    #[target_feature(enable = "avx2")]
    fn add<T: Word>(a: __m256i, b: __m256i) -> __m256i {
        match T::BITS {
            8 => _mm256_add_epi8(a, b),
            16 => _mm256_add_epi16(a, b),
            32 => _mm256_add_epi32(a, b),
            _ => _mm256_add_epi64(a, b),
        }
    }

    #[target_feature(enable = "avx2")]
    pub(super) fn prefix_sum<T: Word>(values: &mut [T; TILE]) {
        let size = size_of::<T>();
        // Fills each 16-byte half of a vector with its last value.
        let last: [u8; 32] = std::array::from_fn(|byte| (16 - size + byte % size) as u8);
        let mut carry = _mm256_setzero_si256();
        for bytes in bytemuck::cast_slice_mut::<T, [u8; 32]>(values) {
            let mut sums: __m256i = cast(*bytes);
            if size <= 1 {
                sums = add::<T>(sums, _mm256_slli_si256::<1>(sums));
            }
            if size <= 2 {
                sums = add::<T>(sums, _mm256_slli_si256::<2>(sums));
            }
            if size <= 4 {
                sums = add::<T>(sums, _mm256_slli_si256::<4>(sums));
            }
            sums = add::<T>(sums, _mm256_slli_si256::<8>(sums));
            let totals = _mm256_shuffle_epi8(sums, cast(last));
            let swapped = _mm256_permute2x128_si256::<0x01>(totals, totals);
            let from_low_half = _mm256_blend_epi32::<0x0f>(swapped, _mm256_setzero_si256());
            *bytes = cast(add::<T>(add::<T>(sums, from_low_half), carry));
            // One addition is all that a vector waits for from the one before it.
            carry = add::<T>(carry, add::<T>(totals, swapped));
        }
    }
}
