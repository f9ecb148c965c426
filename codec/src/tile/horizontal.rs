//! The horizontal order: numbers end to end, low bits first.

use super::Word;

/// The most bits that one unaligned 64-bit load is sure to hold.
const PIECE: usize = 56;

/// Up to [`PIECE`] bits from position `bit`. Bits past the end read as zero.
#[inline(always)]
fn piece(bytes: &[u8], bit: usize, width: usize) -> u64 {
    let rest = bytes.get(bit / 8..).unwrap_or_default();
    let word = match rest.first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    word >> (bit % 8) & ((1 << width) - 1)
}

/// The number of `width` bits at position `bit`.
#[inline(always)]
pub(super) fn get<T: Word>(bytes: &[u8], bit: usize, width: usize) -> T {
    if T::BITS <= 32 || width <= PIECE {
        return T::truncate(piece(bytes, bit, width).into());
    }
    (0..width).step_by(PIECE).fold(T::ZERO, |number, low| {
        let bits = piece(bytes, bit + low, (width - low).min(PIECE));
        number | T::truncate(bits.into()) << low as u32
    })
}

/// Sets each value to `reference + stride * number`.
pub(super) fn unpack<T: Word>(bytes: &[u8], width: usize, reference: T, stride: T, out: &mut [T]) {
    crate::simd::vectorized(
        #[inline(always)]
        || {
            for (slot, value) in out.iter_mut().enumerate() {
                *value =
                    reference.wrapping_add(stride.wrapping_mul(get(bytes, slot * width, width)));
            }
        },
    );
}

/// Appends numbers to a buffer.
pub(super) struct BitWriter<'a> {
    out: &'a mut Vec<u8>,
    /// Fewer than 64 bits that are not yet in `out`.
    pending: u128,
    len: usize,
}

impl<'a> BitWriter<'a> {
    pub(super) fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, pending: 0, len: 0 }
    }

    /// `number` must fit `width` bits.
    #[inline(always)]
    pub(super) fn push<T: Word>(&mut self, number: T, width: usize) {
        self.push_half(number.widen() as u64, width.min(64));
        if T::BITS > 64 && width > 64 {
            self.push_half((number.widen() >> 64) as u64, width - 64);
        }
    }

    #[inline(always)]
    fn push_half(&mut self, number: u64, width: usize) {
        self.pending |= u128::from(number) << (self.len % 64);
        self.len += width;
        if self.len >= 64 {
            self.out.extend_from_slice(&(self.pending as u64).to_le_bytes());
            self.pending >>= 64;
            self.len -= 64;
        }
    }

    pub(super) fn finish(self) {
        self.out.extend_from_slice(&self.pending.to_le_bytes()[..self.len.div_ceil(8)]);
    }
}
