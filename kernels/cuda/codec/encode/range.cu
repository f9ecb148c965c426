// The range that a relative error bound refers to: that of the finite floats which are neither null
// nor the fill. VALUE is `u32` or `u64`, or `u16` if HALF is 1 for `Float16` or 2 for `bfloat16`. A
// warp takes a tile, and each block gives its own range.
#include "codec/alp.cuh"
#include "codec/layout.cuh"
#include "device/tuning.cuh"

using namespace fletch;

// Floats of 16 bits are compared as those of 32.
using Bits = decltype(VALUE() + 0u);
using F = Float<Bits>;

FLETCH_FN F float_of(VALUE bits) {
  if constexpr (HALF == 0) return bit_cast<F>(Bits(bits));
  if constexpr (HALF == 2) return bit_cast<float>(u32(bits) << 16);
  // The factor makes up for the exponent's smaller bias, for subnormal values too.
  const u32 sign = u32(bits & 0x8000) << 16, rest = u32(bits & 0x7fff) << 13;
  return bit_cast<float>(sign | rest) * (rest >> 23 == 31 ? bit_cast<float>(0x7f800000) : 0x1p112f);
}

struct Range {
  const VALUE* values;
  const u32* validity;  // Or null.
  u64 validity_offset;
  u64 rows;
  double fill;     // Or NaN.
  Vec<F, 2>* out;  // The least and the greatest, or infinities if there are none.
};

FLETCH_KERNEL(RANGE_WARPS* LANES, 5) range(const Range args) {
  FLETCH_SHARED F by_warp[RANGE_WARPS][2];
  const F infinity = bit_cast<float>(0x7f800000), fill = args.fill;
  F low = infinity, high = -infinity;
  const auto add = [&](VALUE bits) {
    const F value = float_of(bits);
    const bool counts = magnitude(value) < infinity && value != fill;
    low = counts && value < low ? value : low;
    high = counts && value > high ? value : high;
  };
  const u64 first = (u64(block_index()) * RANGE_WARPS + warp_index()) * TILE;
  const u32 len = least<u64>(args.rows - least(args.rows, first), TILE);
  const VALUE* values = args.values + first;
  if (len == TILE && !args.validity && u64(values) % 16 == 0) {
    constexpr u32 V = 16 / sizeof(VALUE), HELD = HALF ? 4 : 8;
    const Vec<VALUE, V>* units = reinterpret_cast<const Vec<VALUE, V>*>(values) + lane();
#pragma unroll 1
    for (u32 base = 0; base < TILE / V; base += HELD * LANES) {
      Vec<VALUE, V> held[HELD];
#pragma unroll
      for (u32 k = 0; k < HELD; k++) held[k] = load(units + base + k * LANES);
#pragma unroll
      for (u32 k = 0; k < HELD * V; k++) add(held[k / V].at[k % V]);
    }
  } else {
#pragma unroll 8
    for (u32 i = lane(); i < len; i += LANES) {
      const u64 bit = args.validity_offset + first + i;
      const VALUE value = load(values + i);
      if (!args.validity || load(args.validity + bit / 32) >> bit % 32 & 1) add(value);
    }
  }
  const auto across = [](F x, u32 by) {
    return bit_cast<F>(shuffle(bit_cast<Bits>(x), lane() ^ by));
  };
#pragma unroll
  for (u32 by = 1; by < LANES; by *= 2) {
    low = least(low, across(low, by));
    high = greatest(high, across(high, by));
  }
  if (lane() < 2) by_warp[warp_index()][lane()] = lane() == 0 ? low : high;
  sync_block();
  if (thread_index() != 0) return;
  for (const auto& other : by_warp) {
    low = least(low, other[0]);
    high = greatest(high, other[1]);
  }
  args.out[block_index()] = {{low, high}};
}
