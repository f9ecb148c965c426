// Turning floats into multiples of a step, by the rules of the CPU's `column/quantized.rs`.
#pragma once

#include "codec/encode/alp.cuh"

namespace fletch {

// Finds the nearest integer, and returns whether it may stand for `bits`.
FLETCH_FN bool quantize(const Quantizer& by, T bits, T& integer) {
  const Float<T> value = bit_cast<Float<T>>(bits), fill = by.fill;
  const Nearest nearest(multiply_unfused(value, by.inverse));
  const Float<T> decoded = multiply_unfused(nearest.whole(), by.step);
  const Nearest again(multiply_unfused(decoded, by.inverse));
  integer = nearest.integer();
  const bool is_same = again.integer() == integer;
  const bool is_near = magnitude(double(decoded) - double(value)) <= by.limit;
  return nearest.in_range & again.in_range & is_same & is_near & (value != fill) &
         (decoded != fill);
}

// Turns a tile of floats into integers. Returns a bit for each of this lane's rows that has none.
FLETCH_FN u32 quantize_tile(const Quantizer& by, Lane& x) {
  const Float<T> safe = by.safe;
  bool is_safe = true;
#pragma unroll
  for (u32 r = 0; r < 32; r++) is_safe &= magnitude(bit_cast<Float<T>>(x[r])) <= safe;
  if (!warp_any(!is_safe)) {
#pragma unroll
    for (u32 r = 0; r < 32; r++) {
      x[r] = Nearest(multiply_unfused(bit_cast<Float<T>>(x[r]), by.inverse)).integer();
    }
    return 0;
  }
  u32 exceptions = 0;
#pragma unroll
  for (u32 r = 0; r < 32; r++) {
    if (!quantize(by, x[r], x[r])) exceptions |= 1u << r;
  }
  return exceptions;
}

// Gives each exception the integer before it in the tile, or else the first, so that it adds no
// difference.
FLETCH_FN void bridge_exceptions(Lane& x, u32 exceptions) {
  T own_first = 0;
#pragma unroll
  for (int r = 31; r >= 0; r--) own_first = exceptions >> r & 1 ? own_first : x[r];
  const u32 first = warp_min(trailing_zeros(~exceptions) * LANES + lane());
  T last = shuffle(own_first, first);
#pragma unroll
  for (u32 r = 0; r < 32; r++) {
    const u32 kept = warp_ballot(!(exceptions >> r & 1)) & low_bits(lane() + 1);
    const T nearest = shuffle(x[r], 31 - leading_zeros(kept));
    x[r] = kept ? nearest : last;
    last = shuffle(x[r], LANES - 1);
  }
}

}  // namespace fletch
