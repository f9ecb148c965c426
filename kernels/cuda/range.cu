// The range that a relative error bound refers to: that of the finite floats which are neither null
// nor the fill. VALUE is `u32` or `u64`. Each block gives the range of its share of the tiles.
#include "alp.cuh"
#include "pack.cuh"
#include "tuning.cuh"

using namespace fletch;

struct Range {
  const VALUE* values;
  const u32* validity;  // Or null.
  u64 validity_offset;
  u64 rows;
  double fill;          // Or NaN.
  Vec<double, 2>* out;  // The least and the greatest. Of no values, the least is the greater.
  u64 blocks;
};

FLETCH_KERNEL(RANGE_WARPS* LANES, 4) range(const Range args) {
  using T = VALUE;
  FLETCH_SHARED Float<T> by_warp[RANGE_WARPS][2];
  const Float<T> infinity = bit_cast<float>(0x7f800000), fill = args.fill;
  Float<T> low = infinity, high = -infinity;
  const auto add = [&](T bits) {
    const Float<T> value = bit_cast<Float<T>>(bits);
    const bool counts = magnitude(value) < infinity && value != fill;
    low = counts && value < low ? value : low;
    high = counts && value > high ? value : high;
  };
  u64 first = (u64(block_index()) * RANGE_WARPS + warp_index()) * TILE;
  for (; first < args.rows; first += args.blocks * RANGE_WARPS * TILE) {
    const u32 len = least<u64>(args.rows - first, TILE);
    const T* values = args.values + first;
    if (len == TILE && !args.validity) {
      constexpr u32 HELD = 128 / sizeof(T);
#pragma unroll 1
      for (u32 base = 0; base < TILE; base += HELD * LANES) {
        T x[HELD];
#pragma unroll
        for (u32 r = 0; r < HELD; r++) x[r] = load(values + base + lane() + r * LANES);
#pragma unroll
        for (u32 r = 0; r < HELD; r++) add(x[r]);
      }
      continue;
    }
#pragma unroll 8
    for (u32 i = lane(); i < len; i += LANES) {
      const u64 bit = args.validity_offset + first + i;
      const T bits = load(values + i);
      if (!args.validity || load(args.validity + bit / 32) >> bit % 32 & 1) add(bits);
    }
  }
  const auto across = [](Float<T> x, u32 by) {
    return bit_cast<Float<T>>(shuffle(bit_cast<T>(x), lane() ^ by));
  };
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
