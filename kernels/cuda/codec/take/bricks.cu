// Gathers values from bricks. A warp has 32 outputs, and decodes each brick among them once.
// VALUE and WIDEN are as in `codec/decode/values.cu`.
#include "codec/bricks/cursor.cuh"
#include "codec/take/indices.cuh"

using namespace fletch;

struct TakeBricks {
  Take<BricksChunk> take;
  u8* out;
  u64 pitch;
};

FLETCH_KERNEL(TAKE_WARPS* LANES, 1) take_bricks(const TakeBricks args) {
  using T = VALUE;
  FLETCH_SHARED Cells cells[TAKE_WARPS];
  const u64 i = grid_thread();
  u64 row = 0;
  const BricksChunk* const own = args.take.find(i, row);
  const bool is_ours = own && own->values.stored == sizeof(T) && own->values.widen == WIDEN;
  u32 slot = 0;
  const u32 own_brick = is_ours ? brick_of(own->grid, row, slot) : 0;

  T value = 0;
  for (u32 waiting = warp_ballot(is_ours); waiting != 0;) {
    const u32 leader = trailing_zeros(waiting), brick = shuffle(own_brick, leader);
    const BricksChunk& chunk = *reinterpret_cast<const BricksChunk*>(shuffle(u64(own), leader));
    const bool is_here = own == &chunk && own_brick == brick;
    Fault fault = NO_FAULT;
    BrickCursor cursor(chunk, brick, cells[warp_index()], fault);
    const auto pick = [&](u32 quarter, const T(&values)[8], u32) {
#pragma unroll
      for (u32 k = 0; k < 8; k++) {
        const T found = shuffle(values[k], slot % LANES);
        if (is_here && slot / LANES == 8 * quarter + k) value = found;
      }
    };
    for_each_quarter<T, false>(chunk.values, cursor, fault, pick);
    if (is_here && chunk.values.patches.count)
      patch_value(chunk.values.patches, T(1), row, value, fault);
    report(args.take.status, chunk.values.rows.row_group, fault);
    waiting &= ~warp_ballot(is_here);
    sync_warp();
  }
  if (!is_ours) return;
  *reinterpret_cast<Vec<T, WIDEN>*>(args.out + i * args.pitch) = sign_extend<WIDEN>(value);
}
