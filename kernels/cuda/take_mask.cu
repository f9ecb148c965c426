// Gathers a mask into a bitmap, a thread for each output. A null index gives 0.
#include "indices.cuh"
#include "mask.cuh"

using namespace fletch;

struct TakeMask {
  Take<MaskChunk> take;
  u32* out;
};

FLETCH_KERNEL(TAKE_WARPS* LANES, 1) take_mask(const TakeMask args) {
  const u64 i = grid_thread();
  u64 row;
  bool member = false;
  if (const MaskChunk* chunk = args.take.find(i, row)) {
    Fault fault = NO_FAULT;
    member = is_member(chunk->mask, row, fault);
    report(args.take.status, chunk->rows.row_group, fault);
  }
  const u32 word = warp_ballot(member);
  if (lane() == 0 && i < args.take.count) args.out[i / 32] = word;
}
