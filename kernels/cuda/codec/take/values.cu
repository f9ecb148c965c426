// Gathers one limb of a fixed-width column, a thread for each output.
//
// VALUE and WIDEN are as in `codec/decode/values.cu`. FLAT: every chunk is a bare stream of this width,
// without delta or tiers.
#include "codec/take/indices.cuh"
#include "codec/values.cuh"

using namespace fletch;

struct TakeValues {
  Take<ValuesChunk> take;
  u8* out;
  u64 pitch;
};

FLETCH_KERNEL(TAKE_WARPS* LANES, 1) take_values(const TakeValues args) {
  using T = VALUE;
  const u64 i = grid_thread();
  if (i >= args.take.count) return;
  u64 row;
  T value = 0;
  if (const ValuesChunk* chunk = args.take.find(i, row)) {
    if (!FLAT && (chunk->stored != sizeof(T) || chunk->widen != WIDEN)) return;
    Fault fault = NO_FAULT;
    value = FLAT ? flat_chunk_value<T>(*chunk, row, fault) : chunk_value<T>(*chunk, row, fault);
    if (fault != NO_FAULT) report(args.take.status, chunk->rows.row_group, fault);
  }
  *reinterpret_cast<Vec<T, WIDEN>*>(args.out + i * args.pitch) = sign_extend<WIDEN>(value);
}
