// Decodes the chunks of one limb whose integers are in bricks. VALUE and WIDEN are as in `values.cu`.
#include "codec/bricks/cursor.cuh"
#include "device/tuning.cuh"

using namespace fletch;

struct DecodeBricks {
  Chunks<BricksChunk> work;
  u8* out;    // The limb of row 0.
  u64 pitch;  // Bytes from one row to the next.
};

using T = VALUE;
using Limb = Vec<T, WIDEN>;

FLETCH_FN bool is_ours(const ValuesChunk& chunk) {
  return chunk.stored == sizeof(T) && chunk.widen == WIDEN;
}

// A warp for each brick.
FLETCH_KERNEL(DECODE_WARPS* LANES, BRICK_BLOCKS) decode_bricks(const DecodeBricks args) {
  FLETCH_SHARED Cells cells[DECODE_WARPS];
  FLETCH_SHARED BricksChunk copies[DECODE_WARPS];
  const u32 brick = args.work.tile(DECODE_WARPS);
  const BricksChunk& chunk = args.work.fetch(copies[uniform_warp_index()]);
  if (!is_ours(chunk.values) || brick >= chunk.grid.bricks) return;

  Fault fault = NO_FAULT;
  BrickCursor cursor(chunk, brick, cells[warp_index()], fault);
  const u32 pitch = args.pitch, line_bytes = cursor.corner.line_rows * pitch;
  u8* const out = args.out + (chunk.values.rows.first + lane() * chunk.grid.lag) * pitch;
  const auto store = [&](u32 quarter, const T(&values)[8], u32 inside) {
    u8* to = out + cursor.corner.row_of(8 * quarter) * pitch;
#pragma unroll
    for (u32 k = 0; k < 8; k++, to += line_bytes) {
      if (inside >> k & 1) *reinterpret_cast<Limb*>(to) = sign_extend<WIDEN>(values[k]);
    }
  };
  if (cursor.is_full()) for_each_quarter<T, true>(chunk.values, cursor, fault, store);
  else for_each_quarter<T, false>(chunk.values, cursor, fault, store);
  report(args.work.status, chunk.values.rows.row_group, fault);
}

// A warp for each tile, afterwards. Patches are in the order of the rows, not of the bricks.
FLETCH_KERNEL(DECODE_WARPS* LANES, 1) patch_bricks(const DecodeBricks args) {
  const ValuesChunk& chunk = args.work.chunks[args.work.index()].values;
  const u32 tile = args.work.tile(DECODE_WARPS), len = tile_len(chunk.rows.count, tile);
  if (len == 0 || !is_ours(chunk) || chunk.patches.count == 0) return;
  Fault fault = NO_FAULT;
  const Records<T> records(chunk.patches, tile, fault);
  for (u32 k = lane(); k < records.count; k += LANES) {
    const u32 slot = records.position(k);
    if (slot >= len || (k > 0 && records.position(k - 1) >= slot)) {
      fault = BAD_PATCH;
      break;
    }
    u8* const to = args.out + (chunk.rows.first + tile * TILE + slot) * args.pitch;
    *reinterpret_cast<T*>(to) = chunk.patches.reference.as<T>() + records.number(k);
  }
  report(args.work.status, chunk.rows.row_group, fault);
}
