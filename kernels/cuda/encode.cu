// Encodes a fixed-width array as the chunks of a compressed column, checksums included.
//
// VALUE: the stored type. WIDEN: how many times larger it is in Arrow. IS_ALP: 1 for ALP.
//
//   prepare -> analyse -> plan [-> recount -> plan]   the host learns each segment's length
//   frame -> pack -> seal                             while the host writes the footer
//
// Only `analyse` and `pack` read all values. The others do a little for each chunk.
#include "encode/analyse.cuh"
#include "encode/pack.cuh"
#include "tuning.cuh"

using namespace fletch;

constexpr u32 BLOCKS_PER_CHUNK = CHUNK_TILES / ENCODE_WARPS;

FLETCH_FN void publish(const Encode& job, u32 chunk, const ChunkPlan& plan) {
  if (lane() != 0) return;
  ChunkPlan& stored = job.chunks[chunk];
  stored = plan;
  const u32 rows = job.chunk_rows(chunk);
  job.summaries[chunk] = {plan.progress == PLANNED ? lay_out(job, stored, rows) : 0,
                          rows - plan.valid};
}

// A warp for each chunk: nulls, and whatever is judged from a sample.
FLETCH_KERNEL(LANES, 1) encode_prepare(const Encode job) {
  const u32 chunk = block_index(), rows = job.chunk_rows(chunk);
  if (job.is_retry && job.summaries[chunk].len != 0) {
    if (lane() == 0) job.chunks[chunk].progress = SKIPPED;
    return;
  }
  if (chunk == 0 && lane() == 0) *job.status = NO_FAULT;
  ChunkPlan plan = {};
  plan.progress = GUESSED;
  plan.valid = job.validity ? plan_fills(job, chunk) : rows;
  const Source source(job, chunk, plan.valid);
  if constexpr (IS_ALP) {
    FLETCH_SHARED T sample[ALP_SAMPLE];
    choose_exponents(source, sample, plan);
  } else if (job.options & PATCHED) {
    // Widths can only be counted against the reference. The first tile very often has it, and
    // then one pass finds the extremes and the widths together.
    Lane keys;
    bool misfit = false;
    plan.fence = find_fence(job, source);
    read_keys(job, source, 0, keys, misfit);
    plan.reference = least_from(keys, plan.fence);
  } else if (job.width != NO_WIDTH) {
    settle_at(job, rows, job.width == GUESS_WIDTH ? guess_width(source) : job.width, plan);
    plan.progress = PLANNED;
  }
  sync_warp();
  publish(job, chunk, plan);
}

// A warp for each tile.
FLETCH_KERNEL(ENCODE_WARPS* LANES, ENCODE_BLOCKS<sizeof(T)>) encode_analyse(const Encode job) {
  FLETCH_SHARED u32 bins[ENCODE_WARPS][BITS + 1];
  const u32 chunk = block_index() / BLOCKS_PER_CHUNK;
  const u32 tile = block_index() % BLOCKS_PER_CHUNK * ENCODE_WARPS + uniform_warp_index();
  if (tile * TILE >= job.chunk_rows(chunk)) return;
  if (job.is_retry && job.chunks[chunk].progress == SKIPPED) return;
  analyse_tile(job, chunk, tile, bins[warp_index()]);
}

// Most chunks need no recount, so there are fewer blocks, which take several tiles each.
FLETCH_KERNEL(ENCODE_WARPS* LANES, ENCODE_BLOCKS<sizeof(T)>) encode_recount(const Encode job) {
  FLETCH_SHARED u32 bins[ENCODE_WARPS][BITS + 1];
  const u32 chunk = block_index() / RECOUNT_BLOCKS;
  if (IS_ALP || job.chunks[chunk].progress != RECOUNT) return;
  u32 tile = block_index() % RECOUNT_BLOCKS * ENCODE_WARPS + uniform_warp_index();
  for (; tile * TILE < job.chunk_rows(chunk); tile += RECOUNT_BLOCKS * ENCODE_WARPS) {
    analyse_tile(job, chunk, tile, bins[warp_index()]);
  }
}

// A warp for each chunk.
FLETCH_KERNEL(LANES, 1) encode_plan(const Encode job) {
  const u32 chunk = block_index();
  ChunkPlan plan = job.chunks[chunk];
  if (plan.progress == SKIPPED || plan.progress == PLANNED) return;
  plan.progress = settle(job, chunk, plan);
  sync_warp();
  publish(job, chunk, plan);
}

// A block for each chunk: places the segment, and writes all that `pack` does not.
FLETCH_KERNEL(FRAME_WARPS* LANES, 1) encode_frame(const Encode job) {
  constexpr u32 THREADS = FRAME_WARPS * LANES;
  FLETCH_SHARED u64 sums[FRAME_WARPS];
  const u32 chunk = block_index(), self = thread_index();
  ChunkPlan& plan = job.chunks[chunk];
  if (plan.progress == SKIPPED) return;

  u64 offset = 0;
#pragma unroll 8
  for (u32 earlier = self; earlier < chunk; earlier += THREADS)
    offset += job.summaries[earlier].len;
  offset = warp_sum(offset);
  if (lane() == 0) sums[warp_index()] = offset;
  sync_block();
  offset = 0;
  for (u32 warp = 0; warp < FRAME_WARPS; warp++) offset += sums[warp];
  if (self == 0) plan.offset = offset;

  u8* const segment = job.out + offset;
  const Places at = plan.places;
  const u32 len = job.summaries[chunk].len, rows = job.chunk_rows(chunk);
  Vec<u32, 4>* const units = reinterpret_cast<Vec<u32, 4>*>(segment);
  for (u32 k = self; k < at.packed / 16; k += THREADS) units[k] = {};
  for (u32 k = (at.packed + plan.packed_bytes) / 16 + self; k < len / 16; k += THREADS)
    units[k] = {};
  sync_block();

  u32* const words = reinterpret_cast<u32*>(segment);
  const u32 pages = (len + 4095) / 4096;
  for (u32 page = self; page < pages; page += THREADS) {
    const u32 covered = least(len / 4 - page * PAGE_WORDS, PAGE_WORDS) - (page == 0 ? pages : 0);
    words[page] = load(job.crc->blanks + covered);
  }
  if (self < 3)
    words[at.head / 4 + self] = self == 0 ? rows : self == 1 ? plan.header_len : plan.index_len;
  if (self < plan.header_len) segment[at.head + 12 + self] = plan.header[self];
  if (plan.valid == 0 || plan.valid == rows) return;
  const Fill* fills = job.fills + u64(chunk) * (CHUNK_ROWS / 32);
  for (u32 w = self; 32 * w < rows; w += THREADS) words[at.bitmap / 4 + w] = load(fills + w).valid;
}

// A warp for each tile, last chunk first: those are the ones that `analyse` has left in L2.
FLETCH_KERNEL(ENCODE_WARPS* LANES, ENCODE_BLOCKS<sizeof(T)>) encode_pack(const Encode job) {
  FLETCH_SHARED Vec<u32, BITS * LANES> lines[ENCODE_WARPS];
  const u32 chunk = u32((job.rows - 1) / CHUNK_ROWS) - block_index() / BLOCKS_PER_CHUNK;
  const u32 tile = block_index() % BLOCKS_PER_CHUNK * ENCODE_WARPS + uniform_warp_index();
  if (tile * TILE >= job.chunk_rows(chunk)) return;
  if (job.is_decimal && job.chunks[chunk].progress == SKIPPED) return;
  pack_tile(job, chunk, tile, lines[warp_index()].at);
}

// A block for each chunk: adds to the checksums the lines that `pack` has not.
FLETCH_KERNEL(FRAME_WARPS* LANES, 1) encode_seal(const Encode job) {
  constexpr u32 RUN = PAGE_LINES / 2;
  FLETCH_SHARED u32 held[RUN][FRAME_WARPS * LANES];
  const u32 chunk = block_index();
  const ChunkPlan& plan = job.chunks[chunk];
  if (plan.progress == SKIPPED) return;
  u8* const segment = job.out + plan.offset;
  const u32 len = job.summaries[chunk].len, lines = len / 128, pages = (len + 4095) / 4096;
  const u32 done = job.options & ALIGNED ? plan.places.packed / 128 : lines;
  const u32 resume = job.options & ALIGNED ? done + plan.packed_bytes / 128 : lines;
  const Checksummer checksummer(*job.crc, segment, len);
  const auto add = [&](u32 from, u32 to) {
    for (u32 first = from + uniform_warp_index() * RUN; first < to; first += FRAME_WARPS * RUN) {
      // The checksum takes a line at a time, which must not be a load at a time.
      u32 words[RUN];
#pragma unroll
      for (u32 j = 0; j < RUN; j++) {
        const u32 k = (first + j) * LANES + lane();
        words[j] =
            k >= pages && first + j < to ? load(reinterpret_cast<const u32*>(segment) + k) : 0;
      }
#pragma unroll
      for (u32 j = 0; j < RUN; j++) held[j][thread_index()] = words[j];
      checksummer.add(first, least(first + RUN, to),
                      [&](u32 line) { return held[line - first][thread_index()]; });
    }
  };
  add(0, done);
  add(resume, lines);
}
