// What a query's kernel is given. The twin of `src/query/launch.rs`.
#pragma once

#include "fletch.cuh"

namespace fletch {

using i8 = signed char;
using i16 = short;
using i128 = __int128;

constexpr int QUERY_WARPS = 4;
constexpr int MAX_LITERALS = 128;

// One input of one row group.
struct Source {
  // A `ValuesChunk`, the `Ints` of some codes, or a `MaskChunk`. The first two start with a `Stream`.
  const void* chunk;
  const MaskChunk* validity;
  // For a lookup: what each of `table_len` codes stands for, and then what a null does.
  const u32* table;
  u64 table_len;
};

struct Part {
  u32 rows;
  u32 first_tile;    // Among those of all parts.
  u32 first_source;  // It has one for each input.
  u32 first_row;     // In its columns.
};

// What the host reads first. Zeroed before a launch.
struct Outcome {
  u32 inexact;  // Some row needs the CPU: a result overflowed, say, or a chunk is damaged.
  u32 full;     // The table has too little room.
  u32 groups;
  u32 padding;
};

struct Arguments {
  const Part* parts;
  const Source* sources;
  const Wide* lists;
  Outcome* outcome;
  // For aggregates, the table of groups. For a filter, a count and 32 words for each tile.
  u32* index;
  void* entries;
  u32 capacity, index_mask;
  u32 blocks_per_part, tiles_per_warp;
  Wide literals[MAX_LITERALS];
};

// The tile that a warp is reading. A thread has its lane: the 32 values `32 row + lane()`.
struct Tile {
  u32 number, len;

  FLETCH_FN bool has(u32 row) const { return row * LANES + lane() < len; }
};

// Calls `visit(sources, part, tile)` for each of this warp's tiles.
template <class F>
FLETCH_FN void for_each_tile(const Arguments& arguments, F visit) {
  const Part part = arguments.parts[block_index() / arguments.blocks_per_part];
  const u32 per_block = QUERY_WARPS * arguments.tiles_per_warp;
  const u32 first = block_index() % arguments.blocks_per_part * per_block;
#pragma unroll 1
  for (u32 number = first + uniform_warp_index(); number < first + per_block;
       number += QUERY_WARPS) {
    const Tile tile = {number, tile_len(part.rows, number)};
    if (tile.len == 0) break;
    visit(arguments.sources + part.first_source, part, tile);
  }
}

}  // namespace fletch
