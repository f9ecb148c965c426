// Turns the marks of `filter.cu` into rising row numbers.
#include "query/arguments.cuh"

namespace fletch {

struct ListRows {
  // For each tile: where its rows start in `out`, and the number of its first row.
  const Vec<u32, 2>* tiles;
  const u32* marks;
  u32* out;
  u64 tile_count;
};

FLETCH_KERNEL(QUERY_WARPS * LANES, 8) list_rows(const ListRows list) {
  const u64 tile = u64(block_index()) * QUERY_WARPS + uniform_warp_index();
  if (tile >= list.tile_count) return;
  const Vec<u32, 2> start = load(list.tiles + tile);
  const u32 marks = load(list.marks + tile * LANES + lane());
  u32 next = start.at[0];
#pragma unroll 4
  for (u32 row = 0; row < LANES; row++) {
    const u32 lanes = warp_ballot(marks >> row & 1);
    if (marks >> row & 1)
      list.out[next + count_ones(lanes & low_bits(lane()))] = start.at[1] + row * LANES + lane();
    next += count_ones(lanes);
  }
}

}  // namespace fletch
