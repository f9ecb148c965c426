// Settles a chunk's reference, widths and patches from its tiles, and lays out its segment.
//
// The rules are those of the CPU's `tile/plan.rs`, so that both write the same bytes.
#pragma once

#include "encode/job.cuh"
#include "patch.cuh"

namespace fletch {

// The width at which numbers and patches take the fewest bits; of equals, the widest.
FLETCH_FN u32 cheapest_width(const u16* wider, u32 tiles, u32 count, u32 patch_width) {
  if (count == 0) return 0;
  const auto rank = [&](u32 width, u32 patches) {
    return u64(count * width + patches * (POSITION_BITS + patch_width)) << 8 | (255 - width);
  };
  u64 best = rank(BITS, 0);
  for (u32 width = lane(); width < BITS; width += LANES) {
    u32 patches = 0;
#pragma unroll 32
    for (u32 tile = 0; tile < tiles; tile++) patches += wider[tile * BITS + width];
    best = least(best, rank(width, patches));
  }
  return 255 - u8(warp_min(best));
}

// Writes a chunk's header, and gives its areas their places.
class Builder {
 public:
  FLETCH_FN explicit Builder(u8* header) : header_(header) {}

  template <class U>
  FLETCH_FN void put(U value) {
#pragma unroll
    for (u32 k = 0; k < sizeof(U); k++) header_[header_len++] = u8(value >> 8 * k);
  }

  FLETCH_FN u32 index(u32 len) { return claim(index_len, len, 16); }
  FLETCH_FN u32 bulk(u32 len, u32 alignment = 16) { return claim(bulk_len, len, alignment); }

  u32 header_len = 0, index_len = 0, bulk_len = 0;

 private:
  static FLETCH_FN u32 claim(u32& end, u32 len, u32 alignment) {
    end = round_up(end, alignment) + len;
    return end - len;
  }

  u8* header_;
};

// Returns the length of the segment.
FLETCH_FN u32 lay_out(const Encode& job, ChunkPlan& plan, u32 rows) {
  const u32 options = job.options, tiles = tiles_in(rows);
  const T flip = job.flip();
  Builder out(plan.header);
  Places at = {};
  const u8 validity = plan.valid == rows ? ALL_ROWS : plan.valid == 0 ? NO_ROWS : BITMAP;
  out.put(validity);
  if (validity == BITMAP) at.bitmap = out.bulk((rows + 7) / 8);
  if (job.is_decimal) out.put(u8(sizeof(T)));
  out.put(u8(job.map));
  if (IS_ALP) out.put(u16(plan.e | plan.f << 8));
  out.put(u8(DIRECT));
  out.put(u8(128 | options));
  if (options & WIDTH_BY_TILE) {
    out.put(plan.packed_bytes);
    at.line_starts = out.index(4 * tiles + 4);
  } else {
    out.put(u8(plan.width));
  }
  if (options & REFERENCE) out.put(T(plan.reference ^ flip));
  if (options & REFERENCE_BY_TILE) at.references = out.index(tiles * sizeof(T));
  if (options & DELTA) at.firsts = out.index(tiles * sizeof(T));
  at.packed = out.bulk(plan.packed_bytes, options & ALIGNED ? 128 : 16);
  if (IS_ALP || options & PATCHED) out.put(plan.patch_count);
  if (plan.patch_count > 0) {
    out.put(u8(plan.patch_width));
    out.put(IS_ALP ? plan.patch_reference : T(plan.patch_reference ^ flip));
    at.patch_starts = out.index(4 * tiles + 4);
    at.records = out.bulk((plan.patch_count * (POSITION_BITS + plan.patch_width) + 7) / 8);
  }

  // The checksums take room, and so can call for one more page and checksum.
  u32 len = 0, head, index, bulk;
  for (u32 tried = ~0u; tried != len;) {
    tried = len;
    head = round_up((len + 4095) / 4096 * 4, 16);
    index = head + round_up(12 + out.header_len, 16);
    bulk = round_up(index + out.index_len, 128);
    len = bulk + round_up(out.bulk_len, 128);
  }
  plan.header_len = out.header_len;
  plan.index_len = out.index_len;
  plan.places = {head,
                 index + at.line_starts,
                 index + at.references,
                 index + at.firsts,
                 index + at.patch_starts,
                 bulk + at.bitmap,
                 bulk + at.packed,
                 bulk + at.records};
  return len;
}

FLETCH_FN u32 tile_width(const Encode& job, u32 chunk_width, const TilePlan& tile) {
  return job.options & WIDTH_BY_TILE ? tile.keys.width_from(tile.keys.least) : chunk_width;
}

// Fills in all of `plan` but its layout, with one warp. Returns how far that got.
FLETCH_FN Progress settle(const Encode& job, u32 chunk, ChunkPlan& plan) {
  const u32 rows = job.chunk_rows(chunk), count = tiles_in(rows);
  TilePlan* tiles = job.tiles_of(chunk);
  const u16* wider = job.wider + u64(chunk) * CHUNK_TILES * BITS;
  const bool patched = job.options & PATCHED;

  Extremes keys, others;
  bool misfit = false;
#pragma unroll 4
  for (u32 tile = lane(); tile < count; tile += LANES) {
    keys.join(tiles[tile].keys);
    others.join(tiles[tile].others);
    misfit |= tiles[tile].misfit;
  }
  if (warp_any(misfit)) return SKIPPED;
  keys = keys.of_warp();
  others = others.of_warp();

  const T guess = plan.reference;
  plan.reference = job.reference(keys, patched ? others.least : keys.least);
  if (patched && plan.reference != guess) return RECOUNT;
  const Extremes& patches = IS_ALP ? others : keys;
  plan.patch_reference = patches.least;
  plan.patch_width = patches.width_from(patches.least);
  plan.width = patched ? cheapest_width(wider, count, rows - (job.options & DELTA ? count : 0),
                                        plan.patch_width)
                       : keys.width_from(plan.reference);

  u32 bytes = 0;
  plan.lines = plan.patch_count = 0;
  for (u32 base = 0; base < count; base += LANES) {
    const u32 tile = base + lane();
    u32 width = 0, own = 0;
    if (tile < count) {
      width = tile_width(job, plan.width, tiles[tile]);
      own = patched && width < BITS ? wider[tile * BITS + width] : tiles[tile].exceptions;
      bytes += ((job.options & ALIGNED ? TILE : tile_len(rows, tile)) * width + 7) / 8;
    }
    const u32 lines = plan.lines + running_sum(width),
              patches = plan.patch_count + running_sum(own);
    if (tile < count) {
      tiles[tile].line = lines - width;
      tiles[tile].first_patch = patches - own;
    }
    plan.lines = shuffle(lines, LANES - 1);
    plan.patch_count = shuffle(patches, LANES - 1);
  }
  plan.packed_bytes = warp_sum(bytes);
  return PLANNED;
}

// The same for `fl` or `afl` at a width that is already known.
FLETCH_FN void settle_at(const Encode& job, u32 rows, u32 width, ChunkPlan& plan) {
  plan.width = width;
  plan.packed_bytes = ((job.options & ALIGNED ? round_up(rows, TILE) : rows) * width + 7) / 8;
}

}  // namespace fletch
