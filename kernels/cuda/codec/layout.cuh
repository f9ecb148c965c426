// What the host knows of a chunk, as kernels see it. The twin of `src/codec/descriptor.rs`.
//
// The host has checked every scalar here, and that every pointer leads to an area of the right
// length. What lies *in* the areas is unchecked: starts, widths, positions and codes are tested
// where they are used, and a bad one sets a `Fault` in place of being followed.
#pragma once

#include "device/warp.cuh"

namespace fletch {

enum Fault : u32 {
  NO_FAULT,
  BAD_WIDTH,
  BAD_PATCH,
  BAD_MASK,
  BAD_RANK,
  BAD_CODE,
  BAD_LENGTH,
  BAD_UTF8,
  BAD_INDEX,
  BAD_VIEW,
  BAD_BLOCK,
  BAD_BRICK,
  TOO_WIDE,
};

// Leaves a fault, and the row group that it was met in, for the host to find.
FLETCH_FN void report(u32* status, u32 row_group, Fault fault) {
  if (fault != NO_FAULT) atomic_max(status, row_group << 8 | fault);
}

// A scalar of up to 128 bits.
struct Wide {
  u64 low, high;

  template <class T>
  FLETCH_FN T as() const {
    if constexpr (sizeof(T) == 16) return T(high) << 64 | low;
    else return T(low);
  }
};

struct Patches {
  const u32* records;
  const u32* starts;
  u32 count, width;
  Wide reference;
};

enum StreamOption : u32 {
  ALIGNED = 1,
  WIDTH_BY_TILE = 2,
  REFERENCE = 4,
  REFERENCE_BY_TILE = 8,
  DELTA = 16,
  PATCHED = 32,
  STRIDED = 64,
  TIERED = 128,
  FOLDED = 256,
};

// Where the options of a stream in tiers hold how many it has, how many are listed, and the shift.
constexpr u32 TIER_COUNT_AT = 9, LISTED_TIERS_AT = 12, LIST_SHIFT_AT = 15;

// What a kernel is compiled to handle. Leaving out what a column does not use saves registers.
enum Feature : u32 { SPREADS = 1, MAPS = 2, TIERS = 4, HEADS = 8, ALL_FEATURES = 15 };

// A plain stream is described as a horizontal one at full width, and a constant one as a
// reference with width 0. The first 32 bytes are all that direct access to `afor` reads.
// With tiers, `width` has five bits for each, `references` is the list, and `starts` count bytes.
struct Stream {
  const u32* packed;
  u32 options, width;
  Wide reference, stride;
  u32 count, packed_bytes;
  const u32* starts;
  const void* references;
  const void* firsts;
  Patches patches;
};

enum MaskForm : u32 { NO_ROWS, ALL_ROWS, BITMAP, LISTED, UNLISTED, FLIPS };

struct Mask {
  u64 form;
  const u32* words;  // The bitmap, or the starts of the gaps.
  Stream gaps;
};

enum Spread : u32 { DIRECT, RUNS, SPARSE };

struct Ints {
  Stream stream;
  u64 spread;
  Wide fill;
  const u32* ranks;
  Mask mask;
};

// Where a chunk's rows belong in the decoded array.
struct Rows {
  u64 first;
  u32 count, row_group;
};

// `KEYS` are those of an Arrow dictionary: checked against `table_len`, and renumbered by `table`
// if there is one.
enum Map : u32 { NO_MAP, ORDERED, DICTIONARY, ALP, ALP_RD, QUANTIZED, KEYS };

struct alignas(32) ValuesChunk {
  Ints ints;
  Rows rows;
  u32 map;
  // Bytes in a stored value, and how many times larger it is in Arrow. Both can differ between the
  // chunks of a decimal column.
  u16 stored, widen;
  const void* table;
  u32 table_len, shift;
  double up, down;  // ALP's 10^f and 10^-e. `up` is also the step of quantized values.
  Patches patches;
  u16 left[16];
  // Most of what decoding reads, for prefetching.
  const u8* bulk;
  u64 bulk_len;
  u64 special, padding;
};

enum BrickShape : u32 { SERIES_SHAPE, SHEET_SHAPE, BLOCK_SHAPE };

// Rows as an array of [planes][height][width][lag], with so many bricks along a line, down a plane and
// in all.
struct Grid {
  u32 shape, lag, width, height, planes, across, down, bricks;
};

// The values' stream has only the bricks' bytes and their starts.
struct alignas(32) BricksChunk {
  ValuesChunk values;
  Grid grid;
};

struct alignas(16) MaskChunk {
  Rows rows;
  Mask mask;
  // Only for run ends: the mask's ranks, its number of rows, and the runs in earlier chunks.
  const u32* ranks;
  u64 runs, first_run;
};

// `ENTRIES` are a dictionary's. `LIST` has lengths and no bytes.
enum StringForm : u32 { PLAIN, ENTRIES, ONPAIR, LIST };

// A number of a template.
struct Field {
  Stream numbers;  // Without delta, patches or tiers.
  u64 kept_bits;
  u64 too_long;  // The least number with more digits than `width`, or 0 if there is none.
  u32 text_len;  // Of the text before it.
  u16 width;
  u16 ten;  // The letter for that digit, or 0 in a decimal number.
};

enum HeadForm : u32 { TEMPLATE, PREFIXES };

// How joined strings begin. A template's texts follow it in memory.
struct Head {
  const u32* rest_starts;  // Of the bytes that the rows have besides.
  u32 rest_total, form;
  Ints shared;
  Mask fits;
  u32 field_count, ending_len;
  u32 least_len;  // Of a row that fits.
  u32 varying;    // A bit for each field that can be too long.
  Field fields[8];
};

// With a `head`, all but `rows`, `total` and `starts` describe the rest of the rows.
struct alignas(16) StringsChunk {
  Rows rows;
  u32 form, total;            // `total` counts decoded bytes, or a list's child rows.
  u64 first;                  // The same, in earlier chunks.
  u32 buffer, buffer_offset;  // What a view of the chunk's first byte holds.
  const u32* starts;          // Of the decoded bytes.
  const void* bytes;          // The plain bytes, or the table's 16-byte pieces.
  const void* entries;        // See `codec/strings/entries.cuh` and `codec/strings/onpair.cuh`.
  u64 table_len;
  const u32* code_starts;
  Ints ints;  // Lengths, or a dictionary's codes.
  Stream codes;
  const Head* head;
};

enum Rule : u32 { NO_GUESS, DIFFERENCE, FUNCTION, REPEAT };

// Integers that become an aligned stream at `out`, of `width` bits from `least`.
struct RepackChunk {
  Rows rows;
  Ints ints;
  Stream base;  // Without delta, patches, tiers or a reference for each tile.
  Stream entries;
  u32* out;
  u64 least, first;
  u64 base_bits;  // A bit for each that the base's integers have.
  u32 size, width, rule, period, hop, padding;
};

// A stream in LC blocks, of `rows.count` values.
struct alignas(16) BlocksChunk {
  Rows rows;
  const u8* packed;
  const u32* ends;
  const u8* skipped;
  u32 packed_bytes;
  u16 stored, widen;  // As in `ValuesChunk`.
  // Its number among the pipelines of the chunks, from 1. A chunk that is not in blocks has 0.
  u32 pipeline, padding[3];
};

static_assert(sizeof(Head) == 1608 && sizeof(RepackChunk) == 600, "see descriptor.rs");
static_assert(sizeof(BlocksChunk) == 64 && sizeof(BricksChunk) == 480, "see descriptor.rs");
static_assert(sizeof(Stream) == 120 && sizeof(ValuesChunk) == 448, "see descriptor.rs");
static_assert(sizeof(MaskChunk) == 176 && sizeof(StringsChunk) == 496, "see descriptor.rs");

// Copies a chunk to a warp's shared memory. A multiprocessor sees a chunk about once, so reading its
// fields as they are needed would be one cache miss after another.
template <class Chunk>
FLETCH_FN const Chunk& copy_to_warp(const Chunk& chunk, Chunk& copy) {
  using Unit = Vec<u32, 4>;
  static_assert(sizeof(Chunk) % 16 == 0 && sizeof(Chunk) <= 16 * LANES, "one load must do");
  if (lane() < sizeof(Chunk) / 16)
    reinterpret_cast<Unit*>(&copy)[lane()] = load(reinterpret_cast<const Unit*>(&chunk) + lane());
  sync_warp();
  return copy;
}

// One launch covers many chunks, with 2^block_shift blocks for each and a warp for a tile.
template <class Chunk>
struct Chunks {
  const Chunk* chunks;
  u32* status;
  u32 count, block_shift;

  FLETCH_FN u32 index() const { return block_index() >> block_shift; }
  FLETCH_FN u32 tile(u32 warps) const {
    return (block_index() & low_bits(block_shift)) * warps + uniform_warp_index();
  }

  FLETCH_FN const Chunk& fetch(Chunk& copy) const { return copy_to_warp(chunks[index()], copy); }
};

template <class Chunk>
FLETCH_FN u64 first_row(const Chunk& chunk) {
  return chunk.rows.first;
}

FLETCH_FN u64 first_row(const BricksChunk& chunk) { return chunk.values.rows.first; }

// The chunk that holds `row`, which becomes a row of that chunk. Unless `shift` is 0, every chunk
// but the last has 2^shift rows.
template <class Chunk>
FLETCH_FN const Chunk& locate(const Chunk* chunks, u32 count, u32 shift, u64& row) {
  u32 low = 0;
  if (shift) {
    low = row >> shift;
    row &= (1u << shift) - 1;
    return chunks[low];
  }
  for (u32 high = count; high - low > 1;) {
    const u32 middle = (low + high) / 2;
    if (first_row(chunks[middle]) <= row) low = middle;
    else high = middle;
  }
  row -= first_row(chunks[low]);
  return chunks[low];
}

// How many of `count` values fall in `tile`: 0 past the end.
FLETCH_FN u32 tile_len(u32 count, u32 tile) {
  return count / TILE > tile ? TILE : count / TILE == tile ? count % TILE : 0;
}

// A tile's part of a running total.
struct Span {
  u32 start, end;

  FLETCH_FN u32 len() const { return end - start; }
};

// Reads `starts` at `tile`. A span that runs backwards, beyond `total`, or is longer than
// `longest` is the fault `cause`, and is returned empty.
FLETCH_FN Span span_at(const u32* starts, u32 tile, u32 total, u32 longest, Fault cause,
                       Fault& fault) {
  const Span span = {load(starts + tile), load(starts + tile + 1)};
  if (span.start <= span.end && span.end <= total && span.len() <= longest &&
      (tile > 0 || span.start == 0)) {
    return span;
  }
  fault = cause;
  return {0, 0};
}

}  // namespace fletch
