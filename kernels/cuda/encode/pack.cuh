// The second pass over the values: packs a tile, and writes its patches and index entries.
#pragma once

#include "encode/alp.cuh"
#include "encode/crc.cuh"
#include "encode/plan.cuh"
#include "encode/source.cuh"

namespace fletch {

// ORs `number` into a string of bits.
template <class U>
FLETCH_FN void or_bits(u32* words, u32 bit, U number) {
  u32 below = 0;
#pragma unroll
  for (int p = 0; p <= PLANES<U>; p++) {
    const u32 own = p < PLANES<U> ? u32(number >> 32 * (p % PLANES<U>)) : 0;
    const u32 word = funnel_left(below, own, bit);
    if (word) atomic_or(words + bit / 32 + p, word);
    below = own;
  }
}

// Collects a tile's patches row by row, and then writes them with a lane for each row.
class PatchWriter {
 public:
  // `held` is shared memory for a tile.
  FLETCH_FN explicit PatchWriter(T* held) : held_(held) {}

  // All lanes call this for each row.
  FLETCH_FN void add(u32 row, bool patched, T value) {
    const u32 lanes = warp_ballot(patched);
    if (lane() == row) lanes_ = lanes;
    if (patched) held_[row * LANES + lane()] = value;
  }

  // ORs records of each value less `origin` into zeroed `records`. Returns the one after the last.
  FLETCH_FN u32 write(u32* records, u32 first, u32 width, T origin) {
    sync_warp();
    const u32 end = first + running_sum(count_ones(lanes_));
    for (u32 record = end; lanes_ != 0;) {
      const u32 last = 31 - leading_zeros(lanes_), position = lane() * LANES + last;
      const u32 bit = --record * (POSITION_BITS + width);
      const T number = held_[position] - origin;
      lanes_ ^= 1u << last;
      if constexpr (sizeof(T) <= 4) {
        or_bits(records, bit, u64(number) << POSITION_BITS | position);
      } else {
        or_bits(records, bit, position);
        or_bits(records, bit + POSITION_BITS, number);
      }
    }
    sync_warp();
    return shuffle(end, LANES - 1);
  }

 private:
  T* held_;
  u32 lanes_ = 0;
};

// With the width as a constant, a number costs about one instruction.
template <u32 WIDTH>
FLETCH_FN void pack_plane(const Lane& x, u32* column) {
  u32 word = 0;
#pragma unroll
  for (u32 r = 0; r < 32; r++) {
    const u32 shift = r * WIDTH % 32;
    word += u32(x[r]) << shift;
    if (shift + WIDTH >= 32) {
      column[r * WIDTH / 32 * LANES] = word;
      word = shift + WIDTH > 32 ? u32(x[r]) >> (32 - shift) % 32 : 0;
    }
  }
}

// Finds the constant for a `width` from LOW to HIGH by halving.
template <u32 LOW, u32 HIGH>
FLETCH_FN void pack_plane_at(u32 width, const Lane& x, u32* column) {
  constexpr u32 MIDDLE = (LOW + HIGH) / 2;
  if constexpr (LOW == HIGH) pack_plane<LOW>(x, column);
  else if (width <= MIDDLE) pack_plane_at<LOW, MIDDLE>(width, x, column);
  else pack_plane_at<MIDDLE + 1, HIGH>(width, x, column);
}

// Packs numbers that fit `width` into shared `words`. Each lane writes only its own words.
FLETCH_FN void pack_aligned(Lane& x, u32 width, u32* words) {
#pragma unroll 1
  for (u32 done = 0; done < width; done += 32) {
    pack_plane_at<1, (BITS < 32 ? BITS : 32)>(width - done, x, words + done * LANES + lane());
    if constexpr (BITS > 32) {
#pragma unroll
      for (u32 r = 0; r < 32; r++) x[r] >>= BITS > 32 ? 32 : 0;
    } else {
      break;
    }
  }
}

FLETCH_FN void pack_horizontal(const Lane& x, u32 width, u32* words) {
  for (u32 line = 0; line < width; line++) words[line * LANES + lane()] = 0;
  sync_warp();
#pragma unroll
  for (u32 r = 0; r < 32; r++) or_bits(words + r * width, lane() * width, x[r]);
  sync_warp();
}

// Turns a tile's values into their distances from `reference`, with 0 in unused slots.
FLETCH_FN void to_numbers(const Encode& job, Lane& x, u32 len, T reference) {
  const bool delta = job.options & DELTA;
  if (delta) take_differences(x);
  // Flipping the top bit is the same as adding it.
  const T origin = reference ^ job.flip();
  if (origin != 0) {
#pragma unroll
    for (u32 r = 0; r < 32; r++) x[r] -= origin;
  }
  fill_unused(x, len, delta, 0);
}

// `words` is shared memory for `BITS` lines.
FLETCH_FN void pack_tile(const Encode& job, u32 chunk, u32 tile, u32* words) {
  const ChunkPlan& plan = job.chunks[chunk];
  const Source source(job, chunk, job.validity ? plan.valid : job.chunk_rows(chunk));
  Lane x;
  bool misfit = false;
  source.read_tile(tile, x, misfit);

  const u32 options = job.options, len = tile_len(source.rows(), tile);
  const TilePlan& own = job.tiles_of(chunk)[tile];
  const Places at = plan.places;
  u8* const segment = job.out + plan.offset;
  const u32 width = tile_width(job, plan.width, own);
  const u32 line = options & WIDTH_BY_TILE ? own.line : tile * width;
  const T reference =
      options & REFERENCE_BY_TILE ? job.reference(own.keys, own.keys.least) : plan.reference;
  const T limit = width < BITS ? T((T(1) << width) - 1) : ALL_BITS;
  const bool patched = plan.patch_count > 0;
  const u32 first_patch = patched ? own.first_patch : 0;
  PatchWriter patches(reinterpret_cast<T*>(words));
  const T patch_reference = plan.patch_reference;
  const Checksummer checksummer(*job.crc, segment, job.summaries[chunk].len);
  if (options & DELTA && lane() == 0) reinterpret_cast<T*>(segment + at.firsts)[tile] = x[0];

  if constexpr (IS_ALP) {
    const AlpFactors factors = plan.factors;
#pragma unroll
    for (u32 r = 0; r < 32; r++) {
      T key;
      const bool exact = alp_key(factors, x[r], key), used = r * LANES + lane() < len;
      patches.add(r, used && !exact, x[r]);
      x[r] = used && exact ? T(key - reference) : T(0);
    }
  } else {
    to_numbers(job, x, len, reference);
    if (patched) {
#pragma unroll
      for (u32 r = 0; r < 32; r++) {
        patches.add(r, x[r] > limit, x[r]);
        if (x[r] > limit) x[r] = 0;
      }
    } else if (job.width != NO_WIDTH) {
      T all = 0;
#pragma unroll
      for (u32 r = 0; r < 32; r++) all |= x[r];
      if (all > limit || misfit) report(job.status, chunk, TOO_WIDE);
    }
  }
  if (patched) {
    const T origin = IS_ALP ? patch_reference : T(patch_reference - reference);
    const u32 end = patches.write(reinterpret_cast<u32*>(segment + at.records), first_patch,
                                  plan.patch_width, origin);
    if (lane() == 0) reinterpret_cast<u32*>(segment + at.patch_starts)[tile + 1] = end;
  }
  if (lane() == 0) {
    if (options & WIDTH_BY_TILE)
      reinterpret_cast<u32*>(segment + at.line_starts)[tile + 1] = line + width;
    if (options & REFERENCE_BY_TILE)
      reinterpret_cast<T*>(segment + at.references)[tile] = reference ^ job.flip();
  }

  u32* const out = reinterpret_cast<u32*>(segment + at.packed) + line * LANES;
  if (options & ALIGNED) {
    pack_aligned(x, width, words);
    const u32 first = at.packed / 128 + line;
    checksummer.add(first, first + width, [&](u32 next) {
      const u32 k = (next - first) * LANES + lane();
      return out[k] = words[k];
    });
  } else {
    pack_horizontal(x, width, words);
    for (u32 k = lane(); 32 * k < len * width; k += LANES) out[k] = words[k];
  }
}

}  // namespace fletch
