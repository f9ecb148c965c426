// Encodes values as a stream in tiers, which the host has chosen. VALUE is `u16` or `u32`.
//
// A lane has 32 neighbouring values. In each tier, its mask bits and its payloads then follow those
// of the lanes below it.
#include "codec/encode/pieces.cuh"
#include "codec/tiers.cuh"

using namespace fletch;

constexpr u8 TIERS_FORM = 4;
constexpr u32 TIERS_WRITTEN = 5;

// A count for each tier, up to a tile's.
struct Counts {
  static constexpr u32 BITS = 12;

  u64 all = 0;

  FLETCH_FN void add(u32 tier) { all += 1ull << BITS * tier; }
  FLETCH_FN u32 of(u32 tier) const { return u32(all >> BITS * tier) & low_bits(BITS); }
};

// Reads `count` values. A lane's are too far from the next one's for single loads to be fast.
FLETCH_FN void read_neighbours(const T* values, u32 count, Lane& x) {
  constexpr u32 V = 16 / sizeof(T);
  if (count == 32 && u64(values) % 16 == 0) {
#pragma unroll
    for (u32 k = 0; k < 32; k += V) {
      const Vec<T, V> unit = load(reinterpret_cast<const Vec<T, V>*>(values + k));
#pragma unroll
      for (u32 j = 0; j < V; j++) x[k + j] = unit.at[j];
    }
    return;
  }
#pragma unroll
  for (u32 k = 0; k < 32; k++) x[k] = k < count ? load(values + k) : T(0);
}

// A warp for each tile.
FLETCH_KERNEL(FRAME_WARPS* LANES, 4) encode_pieces(const Pieces args) {
  FLETCH_SHARED u32 memory[FRAME_WARPS][PIECE_WORDS];
  // For each tier and lane, its width above the bit of its next payload.
  FLETCH_SHARED u32 cursors[FRAME_WARPS][TIERS_WRITTEN][LANES];
  u32* const words = memory[warp_index()];
  auto& cursor = cursors[warp_index()];
  const u32 piece = own_piece();
  if (piece >= args.count) return;
  const u64 first = u64(piece) * TILE + 32 * lane();
  const u32 count = least<u64>(args.job.rows - least(args.job.rows, first), 32);

  Lane x;
  read_neighbours(args.job.values[first].at, count, x);
  u32 rungs[32], masks[TIERS_WRITTEN - 1] = {};
  Counts own;
#pragma unroll
  for (int k = 31; k >= 0; k--) {
    rungs[k] = load(args.rungs + (x[k] >> args.shift));
    if (u32(k) >= count) continue;
    const u32 tier = rungs[k] >> 16;
    own.add(tier);
#pragma unroll
    for (u32 passed = 0; passed + 1 < TIERS_WRITTEN; passed++) {
      if (tier >= passed) masks[passed] = 2 * masks[passed] + (tier > passed);
    }
  }
  const Counts through = {running_sum(own.all)}, total = {shuffle(through.all, LANES - 1)};
  const Counts before = {through.all - own.all};

  u32 bit = 0, mask_bits[TIERS_WRITTEN];
  u32 reaching = warp_sum(count), reaching_before = least(32 * lane(), reaching);
#pragma unroll
  for (u32 tier = 0; tier < TIERS_WRITTEN; tier++) {
    const u32 width = args.widths[tier];
    mask_bits[tier] = bit + reaching_before;
    if (tier + 1 < args.tiers) bit += whole_bytes(reaching);
    cursor[tier][lane()] = width << 16 | (bit + before.of(tier) * width);
    bit += whole_bytes(total.of(tier) * width);
    reaching -= total.of(tier);
    reaching_before -= before.of(tier);
  }
  TilePlan found = {};
  found.bytes = bit / 8;
  clear_piece(words, found.bytes);
#pragma unroll
  for (u32 tier = 0; tier + 1 < TIERS_WRITTEN; tier++) {
    if (masks[tier]) or_word(words, mask_bits[tier], masks[tier]);
  }
#pragma unroll
  for (u32 k = 0; k < 32; k++) {
    if (k >= count) break;
    u32& next = cursor[rungs[k] >> 16][lane()];
    const u32 at = next;
    next = at + (at >> 16);
    or_word(words, at & 0xffff, (rungs[k] & 0xffff) << args.shift | (x[k] & low_bits(args.shift)));
  }
  park(args, piece, words, found);
}

// A warp for each chunk.
FLETCH_KERNEL(LANES, 1) encode_plan(const Pieces args) {
  const u32 chunk = block_index();
  Extremes unused;
  const ChunkPlan plan = plan_pieces(args, chunk, unused);
  publish(args.job, chunk, plan, [&](Builder& out) {
    out.put(u8(DIRECT));
    out.put(TIERS_FORM);
    out.put(u16(0));  // It is not folded, and has no delta.
    out.put(u8(args.tiers));
    out.put(u8(args.listed));
    out.put(u8(args.shift));
    for (u32 tier = 0; tier < args.tiers; tier++) out.put(args.widths[tier]);
    out.put(T(0));
    out.put(T(1));
    out.put(plan.packed_bytes);
    out.at.line_starts = out.index(4 * args.pieces_of(chunk) + 4);
    out.at.references = out.index(2 * args.list_len);
    out.at.packed = out.bulk(plan.packed_bytes);
    out.put(0u);  // There are no patches.
  });
}
