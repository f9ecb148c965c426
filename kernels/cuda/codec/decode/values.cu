// Decodes one limb of a fixed-width column.
//
// VALUE: the stored type. WIDEN: how many times larger the limb is in Arrow. FEATURE_SET: see
// `Feature`.
#include "device/tuning.cuh"
#include "codec/values.cuh"

using namespace fletch;

struct DecodeValues {
  Chunks<ValuesChunk> work;
  u8* out;    // The limb of row 0.
  u64 pitch;  // Bytes from one row to the next.
};

using T = VALUE;
using Limb = Vec<T, WIDEN>;

// As many values as make a 16-byte store. More than four would not be one load.
constexpr int V = sizeof(Limb) >= 16 ? 1 : sizeof(Limb) == 8 ? 2 : 4;

struct WarpScratch : Scratch<sizeof(T), V, (FEATURE_SET & SPREADS) != 0> {
  alignas(16) u32 numbers[UNPACKS_TIERS<FEATURE_SET> ? TILE : 1];
};

// A tile waits for its descriptor, then for its index entries, and then for its lines. So each warp
// has L2 fetch its share of a chunk whose turn comes soon, and the descriptor of a later one.
// This gives the address and length of that chunk's bulk.
FLETCH_FN Vec<u64, 2> look_ahead(const Chunks<ValuesChunk>& work, u32 tile) {
  const u32 distance = greatest(PREFETCH_BLOCKS >> work.block_shift, 1u);
  const u32 soon = work.index() + distance, later = soon + distance;
  if (soon >= work.count) return {};
  if (tile == 0 && later < work.count) prefetch(work.chunks + later, sizeof(ValuesChunk));
  return load(reinterpret_cast<const Vec<u64, 2>*>(&work.chunks[soon].bulk));
}

FLETCH_FN void prefetch_share(const Chunks<ValuesChunk>& work, Vec<u64, 2> bulk, u32 tile) {
  const u32 len = bulk.at[1], share = ((len / DECODE_WARPS >> work.block_shift) + 127) / 128 * 128;
  const u32 start = tile * share;
  if (start < len && share <= PREFETCH_TILE_BYTES)
    prefetch(reinterpret_cast<const u8*>(bulk.at[0]) + start, least(share, len - start));
}

FLETCH_KERNEL(DECODE_WARPS* LANES, (VALUE_BLOCKS<sizeof(T), FEATURE_SET>))
decode_values(const DecodeValues args) {
  using S = Step<T, V>;
  FLETCH_SHARED WarpScratch scratch[DECODE_WARPS];
  FLETCH_SHARED ValuesChunk copies[DECODE_WARPS];
  const u32 tile = args.work.tile(DECODE_WARPS);
  const Vec<u64, 2> ahead = look_ahead(args.work, tile);
  const ValuesChunk& chunk = args.work.fetch(copies[uniform_warp_index()]);
  prefetch_share(args.work, ahead, tile);
  const u32 len = tile_len(chunk.rows.count, tile);
  if (len == 0 || chunk.stored != sizeof(T) || chunk.widen != WIDEN) return;

  u8* const out = args.out + (chunk.rows.first + u64(tile) * TILE) * args.pitch;
  const bool whole = len == TILE && args.pitch == sizeof(Limb) && u64(out) % 16 == 0;
  Fault fault = NO_FAULT;
  const auto store = [&](u32 base, const S& step) {
    if (whole) {
      Limb* to = reinterpret_cast<Limb*>(out) + base;
      if constexpr (WIDEN == 1) {
        step.write(reinterpret_cast<T*>(to));
      } else {
#pragma unroll
        for (int k = 0; k < S::HELD; k++) to[S::place(k)] = sign_extend<WIDEN>(step.x[k]);
      }
      return;
    }
#pragma unroll
    for (int k = 0; k < S::HELD; k++) {
      const u32 row = base + S::place(k);
      if (row < len) {
        *reinterpret_cast<Limb*>(out + row * u32(args.pitch)) = sign_extend<WIDEN>(step.x[k]);
      }
    }
  };
  for_each_step<T, V, FEATURE_SET>(chunk, tile, len, scratch[warp_index()], fault, store);
  report(args.work.status, chunk.rows.row_group, fault);
}
