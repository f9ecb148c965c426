// Turns integers in any form into an aligned stream, of which any row can be read at once. It adds
// the guess, if they have one. A warp takes a tile.
//
// VALUE: the type of the integers.
#include "codec/ints.cuh"
#include "device/tuning.cuh"

using namespace fletch;

using T = VALUE;

FLETCH_FN T guess(const RepackChunk& chunk, const Frame<u64>& base, u32 row, Fault& fault) {
  if (chunk.rule == NO_GUESS) return 0;
  if (chunk.rule == DIFFERENCE) return base.at(row % TILE);
  const u64 entry = chunk.rule == FUNCTION
                        ? (base.at(row % TILE) - chunk.first) & chunk.base_bits
                        : row / chunk.period * chunk.hop + row % chunk.period;
  if (entry < chunk.entries.count) return flat_value<T>(chunk.entries, entry, fault);
  fault = BAD_CODE;
  return 0;
}

// Packs one lane of one plane, row after row.
class LaneWriter {
 public:
  FLETCH_FN LaneWriter(u32* lines, u32 width) : at_(lines + lane()), width_(width) {}

  FLETCH_FN void put(u32 number) {
    bits_ |= u64(number & low_bits(width_)) << held_;
    held_ += width_;
    if (held_ < 32) return;
    *at_ = bits_;
    at_ += LANES;
    bits_ >>= 32;
    held_ -= 32;
  }

 private:
  u32* at_;
  u32 width_, held_ = 0;
  u64 bits_ = 0;
};

FLETCH_KERNEL(DECODE_WARPS* LANES, 4) repack(const Chunks<RepackChunk> work) {
  using S = Step<T, 1>;
  FLETCH_SHARED Scratch<sizeof(T), 1, true> scratch[DECODE_WARPS];
  const RepackChunk& chunk = work.chunks[work.index()];
  const u32 tile = work.tile(DECODE_WARPS), len = tile_len(chunk.rows.count, tile);
  if (len == 0) return;

  Fault fault = NO_FAULT;
  IntsCursor<T, 1, ALL_FEATURES> cursor(chunk.ints, tile, len, scratch[warp_index()], fault);
  Frame<u64> base;
  base.open(chunk.base, tile, fault);
  const T reference = chunk.least;
  const u32 low_width = least(chunk.width, 32u);
  u32* const lines = chunk.out + u64(tile) * chunk.width * LANES;
  LaneWriter low(lines, low_width), high(lines + TILE, chunk.width - low_width);
#pragma unroll 1
  for (u32 first = 0; first < TILE; first += S::LEN) {
    S step = {};
    if (first < len) cursor.read(first, step, scratch[warp_index()], fault);
#pragma unroll
    for (int k = 0; k < S::HELD; k++) {
      const u32 slot = first + S::place(k);
      if (slot < len) step.x[k] += guess(chunk, base, tile * TILE + slot, fault) - reference;
    }
#pragma unroll
    for (int k = 0; k < S::HELD; k++) {
      low.put(step.x[k]);
      if constexpr (sizeof(T) == 8) high.put(step.x[k] >> 32);
    }
  }
  report(work.status, chunk.rows.row_group, fault);
}
