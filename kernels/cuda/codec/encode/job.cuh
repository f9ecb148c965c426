// The encoder's arguments, and what its kernels hand to each other.
#pragma once

#include "codec/layout.cuh"

namespace fletch {

// As the CPU's. `fill` is NaN if there is none.
struct Quantizer {
  double step, inverse, limit, fill;
  double safe;  // Every value of at most this magnitude keeps its integer.
};

using T = VALUE;

constexpr u32 BITS = 8 * sizeof(T);
constexpr T TOP_BIT = T(1) << (BITS - 1);
constexpr T ALL_BITS = T(~T(0));
constexpr u32 CHUNK_TILES = 128;
constexpr u32 CHUNK_ROWS = CHUNK_TILES * TILE;

// In place of a width that the caller gives: find it from all values, or guess it from a few.
constexpr u32 NO_WIDTH = ~0u, GUESS_WIDTH = ~1u;

FLETCH_FN u32 bit_len(T x) {
  u32 len = 0;
#pragma unroll
  for (int p = 0; p < PLANES<T>; p++) {
    const u32 word = u32(x >> 32 * p);
    if (word || p == 0) len = 32 * p + 32 - leading_zeros(word);
  }
  return len;
}

// The least and greatest of some keys. Of none, the least is the greater.
struct Extremes {
  T least = ALL_BITS, greatest = 0;

  FLETCH_FN void add(T key) { join({key, key}); }
  FLETCH_FN void join(Extremes other) {
    least = fletch::least(least, other.least);
    greatest = fletch::greatest(greatest, other.greatest);
  }
  FLETCH_FN bool is_empty() const { return least > greatest; }
  FLETCH_FN u32 width_from(T from) const { return greatest > from ? bit_len(greatest - from) : 0; }
  FLETCH_FN Extremes of_warp() const { return {warp_min(least), warp_max(greatest)}; }
};

struct TilePlan {
  Extremes keys;
  // With patches, the keys at or above the chunk's fence. Under a map, its exceptions' bits.
  Extremes others;
  union {
    T first;           // Of quantized values.
    u32 inexact_rows;  // Of ALP: a bit for each of the 32 rows that has an exception.
  };
  union {
    u32 exceptions;
    u32 bytes;  // Of a piece. Its `line` is then its first byte.
  };
  u32 line, first_patch;
  u32 misfit;  // A decimal needs more than `BITS`. With a `bool`, the plan is stored byte by byte.
};

enum Progress : u32 {
  SKIPPED,  // Another width's kernels encode this chunk.
  GUESSED,  // The reference is that of the first tile.
  RECOUNT,  // The guess was wrong, so the widths must be counted again.
  PLANNED,
};

// Where the areas of a chunk stand in its segment.
struct Places {
  u32 head, line_starts, references, firsts, patch_starts, ends, skipped, bitmap, packed, records;
};

// An integer is `x * scale * unscale`, and stands for itself times `up` times `down`.
struct AlpFactors {
  double scale, unscale, up, down;
};

struct ChunkPlan {
  T fence, reference, patch_reference;  // As keys.
  u64 offset;                           // Of the segment in the column.
  AlpFactors factors;
  Progress progress;
  u32 rows, valid, e, f, width, lines, packed_bytes, patch_width, patch_count;
  u32 started;  // LC blocks.
  Places places;
};

// The start of a chunk's payload. From it, the host knows the chunk without reading its segment.
struct Front {
  u32 header_len, index_len;
  u8 header[56];
};

static_assert(sizeof(T) % 4 != 0 || sizeof(TilePlan) == 5 * sizeof(T) + 16, "see job.rs");
static_assert(sizeof(TilePlan) <= 5 * sizeof(T) + 24 && sizeof(ChunkPlan) <= 256, "see job.rs");

// What the host needs for the footer. A length of 0 asks for a wider stored type.
struct Summary {
  u32 len, nulls;
};

// 32 rows of validity, and the row whose value the nulls at their start repeat.
struct alignas(8) Fill {
  u32 valid, before;
};

struct CrcTables;

struct Encode {
  const Vec<T, WIDEN>* values;
  const u32* validity;  // Or null.
  u64 validity_offset;
  u64 rows;
  ChunkPlan* chunks;
  TilePlan* tiles;
  union {
    u16* wider;       // For each tile and width below BITS, how many numbers need more.
    u32* exceptions;  // For each lane of a quantized tile, a bit for each row that has a patch.
  };
  Fill* fills;
  Vec<u32, 4>* parked;  // Room for the values, where packed bytes can wait for their place.
  Summary* summaries;  // Each chunk's front stands before these, the first chunk's last.
  const CrcTables* crc;
  u8* out;
  u32* status;
  u32 options, map, is_signed;
  u32 is_decimal;  // Decimal128 and Decimal256 state their stored size.
  u32 width;       // `pack` checks any width that has not come from `analyse`.
  u32 is_retry;    // Only chunks that did not fit a narrower type are to be encoded.

  FLETCH_FN u32 chunk_rows(u32 chunk) const {
    return least<u64>(rows - u64(chunk) * CHUNK_ROWS, CHUNK_ROWS);
  }

  FLETCH_FN Front& front_of(u32 chunk) const {
    return *(reinterpret_cast<Front*>(summaries) - 1 - chunk);
  }

  FLETCH_FN TilePlan* tiles_of(u32 chunk) const { return tiles + u64(chunk) * CHUNK_TILES; }

  FLETCH_FN Vec<u32, 4>* parked_of(u32 chunk) const {
    return parked + u64(chunk) * (CHUNK_ROWS * sizeof(T) / 16);
  }

  // Turns a value, or a difference, into a key, whose unsigned order is the order that counts.
  FLETCH_FN T flip() const {
    const bool has_reference = options & (REFERENCE | REFERENCE_BY_TILE);
    return has_reference && (options & DELTA || is_signed) ? TOP_BIT : T(0);
  }

  // The reference for keys whose least is `least`.
  FLETCH_FN T reference(Extremes keys, T least) const {
    if (!(options & (REFERENCE | REFERENCE_BY_TILE))) return 0;
    return keys.is_empty() ? flip() : least;
  }
};

static_assert(sizeof(Encode) <= 128, "NVCC makes slower code for a larger argument");

FLETCH_FN u32 tiles_in(u32 rows) { return (rows + TILE - 1) / TILE; }
FLETCH_FN u32 round_up(u32 x, u32 to) { return (x + to - 1) / to * to; }

}  // namespace fletch
