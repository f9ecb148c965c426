// What the encoders of bricks and of tiers share. A warp encodes a *piece*: a brick, or a tile.
//
//   pieces -> plan          the host learns each segment's length
//   frame -> move -> seal   while the host writes the footer
//
// `pieces` is the one pass over the values. It parks each piece, since its place depends on all
// before it. The array has no nulls.
#pragma once

#include "codec/encode/segment.cuh"

namespace fletch {

// More than a piece takes.
constexpr u32 PIECE_WORDS = 1200;

struct Pieces {
  Encode job;
  Quantizer quantizer;
  u32 chunk_rows, chunk_pieces;  // The last chunk may have fewer.
  u32 count;
  u32 step;  // Only one piece in so many is encoded. With more than 1, that is just to measure them.
  Grid grids[2];  // For bricks: that of a whole chunk, and that of the last.
  // For tiers: by a value's bits above `shift`, its tier above the same 16 bits of its payload.
  const u32* rungs;
  const u16* list;
  u32 list_len, tiers, listed, shift;
  u8 widths[8];

  FLETCH_FN u32 rows_of(u32 chunk) const {
    return least<u64>(job.rows - u64(chunk) * chunk_rows, chunk_rows);
  }
  FLETCH_FN u32 pieces_of(u32 chunk) const {
    return least(count - chunk * chunk_pieces, chunk_pieces);
  }
  FLETCH_FN TilePlan* plans_of(u32 chunk) const { return job.tiles + u64(chunk) * chunk_pieces; }
  FLETCH_FN u32* parked(u64 piece) const { return job.parked->at + piece * PIECE_WORDS; }
};

// The number of this warp among those of a launch that has one for each piece.
FLETCH_FN u32 own_piece() { return block_index() * FRAME_WARPS + uniform_warp_index(); }

// ORs a number of up to 32 bits into a string of bits in shared memory.
FLETCH_FN void or_word(u32* words, u32 bit, u32 number) {
  const u32 spilled = funnel_left(number, 0, bit);
  atomic_or(words + bit / 32, number << bit % 32);
  if (spilled) atomic_or(words + bit / 32 + 1, spilled);
}

FLETCH_FN void clear_piece(u32* words, u32 bytes) {
  for (u32 k = lane(); 4 * k < bytes; k += LANES) words[k] = 0;
  sync_warp();
}

// `found` has all that the chunk's plan needs to know of the piece.
FLETCH_FN void park(const Pieces& args, u32 piece, const u32* words, const TilePlan& found) {
  sync_warp();
  if (lane() == 0) args.job.tiles[piece] = found;
  if (args.step > 1) return;
  u32* const parked = args.parked(piece);
  for (u32 k = lane(); 4 * k < found.bytes; k += LANES) parked[k] = words[k];
}

// Gives each piece of a chunk its start, with one warp. `exceptions` gets those of them all.
FLETCH_FN ChunkPlan plan_pieces(const Pieces& args, u32 chunk, Extremes& exceptions) {
  TilePlan* const pieces = args.plans_of(chunk);
  const u32 count = args.pieces_of(chunk);
  ChunkPlan plan = {};
  plan.rows = plan.valid = args.rows_of(chunk);
  bool misfit = false;
#pragma unroll 4
  for (u32 base = 0; base < count; base += LANES) {
    const u32 piece = base + lane();
    const TilePlan own = piece < count ? pieces[piece] : TilePlan{};
    const u32 end = plan.packed_bytes + running_sum(own.bytes);
    if (piece < count) pieces[piece].line = end - own.bytes;
    plan.packed_bytes = shuffle(end, LANES - 1);
    exceptions.join(own.others);
    misfit |= own.misfit;
  }
  exceptions = exceptions.of_warp();
  plan.progress = warp_any(misfit) ? SKIPPED : PLANNED;
  return plan;
}

}  // namespace fletch

// A block for each chunk, which also writes the index.
FLETCH_KERNEL(fletch::FRAME_WARPS* fletch::LANES, 1) encode_frame(const fletch::Pieces args) {
  using namespace fletch;
  constexpr u32 THREADS = FRAME_WARPS * LANES;
  const u32 chunk = block_index();
  u8* const segment = frame_segment(args.job, chunk);
  const Places at = args.job.chunks[chunk].places;
  for (u32 k = thread_index(); k < args.pieces_of(chunk); k += THREADS) {
    const TilePlan& piece = args.plans_of(chunk)[k];
    reinterpret_cast<u32*>(segment + at.line_starts)[k + 1] = piece.line + piece.bytes;
  }
  for (u32 k = thread_index(); k < args.list_len; k += THREADS)
    reinterpret_cast<u16*>(segment + at.references)[k] = load(args.list + k);
}

// A warp for each piece. Its place may start at any byte.
FLETCH_KERNEL(fletch::FRAME_WARPS* fletch::LANES, 1) encode_move(const fletch::Pieces args) {
  using namespace fletch;
  const u32 piece = own_piece();
  if (piece >= args.count) return;
  const ChunkPlan& plan = args.job.chunks[piece / args.chunk_pieces];
  const u32 len = args.job.tiles[piece].bytes;
  u8* const to = args.job.out + plan.offset + plan.places.packed + args.job.tiles[piece].line;
  const u32* const from = args.parked(piece);
  const u32 head = least(u32(0 - u64(to)) % 4, len), words = (len - head) / 4;
#pragma unroll 4
  for (u32 k = lane(); k < words; k += LANES) {
    const u32 high = head ? load(from + k + 1) : 0;
    reinterpret_cast<u32*>(to + head)[k] = funnel_right(load(from + k), high, 8 * head);
  }
  const u32 odd = lane() < head ? lane() : lane() + 4 * words;
  if (odd < len) to[odd] = load(reinterpret_cast<const u8*>(from) + odd);
}

FLETCH_KERNEL(fletch::FRAME_WARPS* fletch::LANES, fletch::MOVE_BLOCKS)
encode_seal(const fletch::Encode job) {
  using namespace fletch;
  const Sealer<PIECE_SEAL_BLOCKS> sealer(job, block_index() / PIECE_SEAL_BLOCKS);
  sealer.add(0, sealer.lines);
}
