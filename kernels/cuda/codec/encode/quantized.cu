// Encodes floats within an error bound, as integers in `delta-aafl`. VALUE is `u32` or `u64`.
//
//   [prepare ->] quantize -> plan   the host learns each segment's length
//   frame -> seal                   while the host writes the footer
//
// `quantize` is the one pass over the values: it rounds them, takes differences and packs those. It
// parks each tile's lines, since their place depends on the whole chunk. `seal` moves them in.
#include "codec/encode/pack.cuh"
#include "codec/encode/plan.cuh"
#include "codec/encode/quantize.cuh"

using namespace fletch;

constexpr u32 BLOCKS_PER_CHUNK = CHUNK_TILES / ENCODE_WARPS;
constexpr u32 TILE_UNITS = TILE * sizeof(T) / 16;

// The kernels that need no quantizer take only the first part.
struct Quantize {
  Encode job;
  Quantizer quantizer;
};

FLETCH_FN u32& exceptions_of(const Encode& job, u32 chunk, u32 tile) {
  return job.exceptions[(u64(chunk) * CHUNK_TILES + tile) * LANES + lane()];
}

// A warp for each chunk, if the array has a validity.
FLETCH_KERNEL(LANES, 1) encode_prepare(const Encode job) {
  ChunkPlan plan = {};
  if (begin_plan(job, block_index(), plan) && lane() == 0) job.chunks[block_index()] = plan;
}

// A warp for each tile, last chunk first: those are the ones that a pass for the range has left in
// L2.
FLETCH_KERNEL(ENCODE_WARPS* LANES, ENCODE_BLOCKS<sizeof(T)>) encode_quantize(const Quantize args) {
  const Encode& job = args.job;
  const u32 chunk = u32((job.rows - 1) / CHUNK_ROWS) - block_index() / BLOCKS_PER_CHUNK;
  const u32 tile = block_index() % BLOCKS_PER_CHUNK * ENCODE_WARPS + uniform_warp_index();
  const u32 rows = job.chunk_rows(chunk), len = tile_len(rows, tile);
  if (len == 0) return;
  const Source source(job, chunk, job.validity ? job.chunks[chunk].valid : rows);
  TilePlan found = {};
  bool misfit = false;
  Lane x;
  source.read_tile(tile, x, misfit);
  u32 exceptions = quantize_tile(args.quantizer, x);
  if (warp_any(exceptions != 0)) {
    bridge_exceptions(x, exceptions);
    exceptions &= low_bits((len + LANES - 1 - lane()) / LANES);
    exceptions_of(job, chunk, tile) = exceptions;
    found.exceptions = warp_sum(count_ones(exceptions));
    for (; exceptions != 0; exceptions &= exceptions - 1) {
      const u32 r = trailing_zeros(exceptions);
      found.others.add(source.value(tile * TILE + r * LANES + lane(), misfit));
    }
    found.others = found.others.of_warp();
  }
  found.first = x[0];

  take_differences(x);
  fill_unused(x, len, true, shuffle(x[0], 1));
  if (len > 1) {
#pragma unroll
    for (u32 r = 0; r < 32; r++) found.keys.add(x[r] ^ TOP_BIT);
    found.keys = found.keys.of_warp();
  }
  if (lane() == 0) job.tiles_of(chunk)[tile] = found;
#pragma unroll
  for (u32 r = 0; r < 32; r++) x[r] -= found.keys.least ^ TOP_BIT;
  fill_unused(x, len, true, 0);
  u32* const lines = job.parked_of(chunk)[tile * TILE_UNITS].at;
  pack_aligned(x, found.keys.width_from(found.keys.least), lines);
}

// A warp for each chunk.
FLETCH_KERNEL(LANES, 1) encode_plan(const Quantize args) {
  const Encode& job = args.job;
  const u32 chunk = block_index(), tiles = tiles_in(job.chunk_rows(chunk));
  ChunkPlan plan = {};
  plan.rows = job.chunk_rows(chunk);
  plan.valid = job.validity ? job.chunks[chunk].valid : plan.rows;
  plan.progress = settle(job, chunk, plan);
  publish(job, chunk, plan, [&](Builder& out) {
    out.put(bit_cast<u64>(args.quantizer.step));
    out.put(T(0));  // No integer stands for the special value.
    describe_stream(job, plan, tiles, out);
    describe_patches(plan, plan.patch_reference, tiles, out);
  });
}

// A block for each chunk, which also writes the index and the patches.
FLETCH_KERNEL(FRAME_WARPS* LANES, 4) encode_frame(const Encode job) {
  static_assert(CHUNK_TILES == FRAME_WARPS * LANES, "a thread for each tile");
  FLETCH_SHARED T held[FRAME_WARPS][TILE];
  const u32 chunk = block_index(), self = thread_index();
  const ChunkPlan& plan = job.chunks[chunk];
  const bool has_tile = self < tiles_in(job.chunk_rows(chunk));
  const TilePlan own = has_tile ? job.tiles_of(chunk)[self] : TilePlan{};
  u8* const segment = frame_segment(job, chunk);
  const Places at = plan.places;
  if (has_tile) {
    reinterpret_cast<u32*>(segment + at.line_starts)[self + 1] = own.line + tile_width(job, 0, own);
    reinterpret_cast<T*>(segment + at.references)[self] =
        job.reference(own.keys, own.keys.least) ^ TOP_BIT;
    reinterpret_cast<T*>(segment + at.firsts)[self] = own.first;
    if (plan.patch_count > 0) {
      reinterpret_cast<u32*>(segment + at.patch_starts)[self + 1] =
          own.first_patch + own.exceptions;
    }
  }

  const Source source(job, chunk, plan.valid);
  for (u32 patched = warp_ballot(own.exceptions > 0); patched != 0; patched &= patched - 1) {
    const u32 owner = trailing_zeros(patched), tile = warp_index() * LANES + owner;
    const u32 exceptions = exceptions_of(job, chunk, tile);
    Lane x;
    bool misfit = false;
    source.read_tile(tile, x, misfit);
    PatchWriter patches(held[warp_index()]);
#pragma unroll
    for (u32 r = 0; r < 32; r++) patches.add(r, exceptions >> r & 1, x[r]);
    patches.write(reinterpret_cast<u32*>(segment + at.records), shuffle(own.first_patch, owner),
                  plan.patch_width, plan.patch_reference);
  }
}

FLETCH_KERNEL(FRAME_WARPS* LANES, MOVE_BLOCKS) encode_seal(const Encode job) {
  FLETCH_SHARED u32 starts[CHUNK_TILES];
  const u32 chunk = block_index() / SEAL_BLOCKS, self = thread_index();
  starts[self] = self < tiles_in(job.chunk_rows(chunk)) ? job.tiles_of(chunk)[self].line : ~0u;
  const Sealer<SEAL_BLOCKS> sealer(job, chunk);
  sync_block();
  sealer.move_in(job.chunks[chunk], [&](u32 unit) {
    u32 tile = 0;
#pragma unroll
    for (u32 by = CHUNK_TILES / 2; by > 0; by /= 2) tile += starts[tile + by] <= unit / 8 ? by : 0;
    return job.parked_of(chunk) + (tile * TILE_UNITS + unit - 8 * starts[tile]);
  });
}
