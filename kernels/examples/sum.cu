// Sums the rows of a compressed Int32 column that are not null, without decoding it to memory.
#include "fletch.cuh"

using namespace fletch;

constexpr int WARPS = 4;

// By tile, the fast way to read everything: a block for each chunk, and a sum from each warp.
FLETCH_KERNEL(WARPS* LANES, 1) sum_tiles(const ColumnView column, i64* sums) {
  FLETCH_SHARED TileScratch<u32> scratch[WARPS];
  const u32 chunk = block_index();
  u64 sum = 0;
  for (u32 tile = warp_index(); tile < tile_count(column, chunk); tile += WARPS) {
    for_each_in_tile<u32>(column, chunk, tile, scratch[warp_index()], [&](u64, u32 x, bool valid) {
      if (valid) sum += i32(x);
    });
  }
  sum = warp_sum(sum);
  if (lane() == 0) sums[chunk * WARPS + warp_index()] = sum;
}

// By value, for rows here and there: one block reads every `step`th row, and each thread sums its
// own.
FLETCH_KERNEL(WARPS* LANES, 1) sum_values(const ColumnView column, u64 step, i64* sums) {
  i64 sum = 0;
  for (u64 row = thread_index() * step; row < column.rows; row += WARPS * LANES * step) {
    if (is_valid(column, row)) sum += i32(value<u32>(column, row));
  }
  sums[thread_index()] = sum;
}
