// What every encoder does for a chunk's segment: its header, its place, its padding and checksums.
#pragma once

#include "codec/encode/crc.cuh"
#include "codec/encode/source.cuh"
#include "device/tuning.cuh"

namespace fletch {

// Writes a chunk's header, and gives its areas their places.
class Builder {
 public:
  // Starts with all that comes before the map's parameters.
  FLETCH_FN Builder(const Encode& job, ChunkPlan& plan, Front& front) : plan_(plan), front_(front) {
    const u32 rows = plan.rows;
    const u8 validity = plan.valid == rows ? ALL_ROWS : plan.valid == 0 ? NO_ROWS : BITMAP;
    put(validity);
    if (validity == BITMAP) at.bitmap = bulk((rows + 7) / 8);
    if (job.is_decimal) put(u8(sizeof(T)));
    put(u8(job.map));
  }

  template <class U>
  FLETCH_FN void put(U value) {
#pragma unroll
    for (u32 k = 0; k < sizeof(U); k++) front_.header[header_len_++] = u8(value >> 8 * k);
  }

  FLETCH_FN u32 index(u32 len) { return claim(index_len_, len, 16); }
  FLETCH_FN u32 bulk(u32 len, u32 alignment = 16) { return claim(bulk_len_, len, alignment); }

  // Returns the length of the segment.
  FLETCH_FN u32 finish() {
    // The checksums take room, and so can call for one more page and checksum.
    u32 len = 0, head, index, bulk;
    for (u32 tried = ~0u; tried != len;) {
      tried = len;
      head = round_up((len + 4095) / 4096 * 4, 16);
      index = head + round_up(12 + header_len_, 16);
      bulk = round_up(index + index_len_, 128);
      len = bulk + round_up(bulk_len_, 128);
    }
    front_.header_len = header_len_;
    front_.index_len = index_len_;
    plan_.places = {head,
                    index + at.line_starts,
                    index + at.references,
                    index + at.firsts,
                    index + at.patch_starts,
                    index + at.ends,
                    index + at.skipped,
                    bulk + at.bitmap,
                    bulk + at.packed,
                    bulk + at.records};
    return len;
  }

  // Within the index or the bulk.
  Places at = {};

 private:
  static FLETCH_FN u32 claim(u32& end, u32 len, u32 alignment) {
    end = round_up(end, alignment) + len;
    return end - len;
  }

  ChunkPlan& plan_;
  Front& front_;
  u32 header_len_ = 0, index_len_ = 0, bulk_len_ = 0;
};

// Starts a chunk's plan, with one warp. Returns false if an earlier job has the chunk.
FLETCH_FN bool begin_plan(const Encode& job, u32 chunk, ChunkPlan& plan) {
  if (job.is_retry && job.summaries[chunk].len != 0) {
    if (lane() == 0) job.chunks[chunk].progress = SKIPPED;
    return false;
  }
  if (chunk == 0 && lane() == 0) *job.status = NO_FAULT;
  plan.progress = GUESSED;
  plan.rows = job.chunk_rows(chunk);
  plan.valid = job.validity ? plan_fills(job, chunk) : plan.rows;
  return true;
}

// Stores a warp's plan. Once that is complete, `describe(builder)` adds the rest of the header.
template <class F>
FLETCH_FN void publish(const Encode& job, u32 chunk, const ChunkPlan& plan, F describe) {
  sync_warp();
  if (lane() != 0) return;
  ChunkPlan& stored = job.chunks[chunk];
  stored = plan;
  u32 len = 0;
  if (plan.progress == PLANNED) {
    Builder out(job, stored, job.front_of(chunk));
    describe(out);
    len = out.finish();
  }
  job.summaries[chunk] = {len, plan.rows - plan.valid};
}

// Places a segment, zeroes all but its packed area, and writes its header and validity. A whole
// block calls this, and gets the segment.
FLETCH_FN u8* frame_segment(const Encode& job, u32 chunk) {
  constexpr u32 THREADS = FRAME_WARPS * LANES;
  FLETCH_SHARED u64 sums[FRAME_WARPS];
  const u32 self = thread_index();
  ChunkPlan& plan = job.chunks[chunk];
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
  const u32 len = job.summaries[chunk].len, rows = plan.rows;
  const Front& front = job.front_of(chunk);
  Vec<u32, 4>* const units = reinterpret_cast<Vec<u32, 4>*>(segment);
  for (u32 k = self; k < at.packed / 16; k += THREADS) units[k] = {};
  for (u32 k = (at.packed + plan.packed_bytes) / 16 + self; k < len / 16; k += THREADS)
    units[k] = {};
  sync_block();

  u32* const words = reinterpret_cast<u32*>(segment);
  const u32 pages = (len + 4095) / 4096;
  for (u32 page = self; page < pages; page += THREADS) {
    // The checksums do not cover themselves, and may fill several pages.
    const u32 start = greatest(page * PAGE_WORDS, pages);
    const u32 end = least(len / 4, (page + 1) * PAGE_WORDS);
    const u32 covered = end - least(start, end);
    words[page] = load(job.crc->blanks + covered);
  }
  if (self < 3)
    words[at.head / 4 + self] = self == 0 ? rows : self == 1 ? front.header_len : front.index_len;
  if (self < front.header_len) segment[at.head + 12 + self] = front.header[self];
  if (plan.valid == 0 || plan.valid == rows) return segment;
  const Fill* fills = job.fills + u64(chunk) * (CHUNK_ROWS / 32);
  for (u32 w = self; 32 * w < rows; w += THREADS) words[at.bitmap / 4 + w] = load(fills + w).valid;
  return segment;
}

// Adds lines of a framed segment to its checksums, with the warps of `BLOCKS` blocks in turn.
template <u32 BLOCKS>
class Sealer {
 public:
  using Unit = Vec<u32, 4>;

  FLETCH_FN Sealer(const Encode& job, u32 chunk)
      : lines(job.summaries[chunk].len / 128),
        segment_(job.out + job.chunks[chunk].offset),
        checksummer_(*job.crc, segment_, 128 * lines),
        warp_(block_index() % BLOCKS * FRAME_WARPS + uniform_warp_index()) {}

  FLETCH_FN void add(u32 from, u32 to) const {
    add_and_move(from, to, 0, 0, [](u32) { return nullptr; });
  }

  // Adds all lines, and on the way fills the packed area. `parked(i)` points to its unit `i`.
  template <class F>
  FLETCH_FN void move_in(const ChunkPlan& plan, F parked) const {
    add_and_move(0, lines, plan.places.packed / 16, (plan.packed_bytes + 15) / 16, parked);
  }

  const u32 lines;

 private:
  template <class F>
  FLETCH_FN void add_and_move(u32 from, u32 to, u32 area, u32 count, F parked) const {
    // The checksum takes a line at a time, which must not be a load at a time.
    constexpr u32 RUN = PAGE_LINES / 2, EACH = RUN / 4;
    FLETCH_SHARED Vec<u32, RUN * LANES> runs[FRAME_WARPS];
    u32* const held = runs[warp_index()].at;
    Unit* const units = reinterpret_cast<Unit*>(segment_);
    const u32 pages = (lines + PAGE_LINES - 1) / PAGE_LINES;
    for (u32 first = from + warp_ * RUN; first < to; first += BLOCKS * FRAME_WARPS * RUN) {
      Unit own[EACH] = {};
#pragma unroll
      for (u32 j = 0; j < EACH; j++) {
        const u32 k = 8 * first + j * LANES + lane();
        if (k < 8 * to) own[j] = load<Unit>(k - area < count ? parked(k - area) : units + k);
      }
#pragma unroll
      for (u32 j = 0; j < EACH; j++) {
        const u32 k = 8 * first + j * LANES + lane();
        reinterpret_cast<Unit*>(held)[j * LANES + lane()] = own[j];
        if (k - area < count) units[k] = own[j];
      }
      sync_warp();
      // The checksums do not cover themselves.
      for (u32 k = lane(); first * LANES + k < pages && k < RUN * LANES; k += LANES) held[k] = 0;
      checksummer_.add(first, least(first + RUN, to),
                       [&](u32 line) { return held[(line - first) * LANES + lane()]; });
      sync_warp();
    }
  }

  u8* const segment_;
  const Checksummer checksummer_;
  const u32 warp_;
};

}  // namespace fletch
