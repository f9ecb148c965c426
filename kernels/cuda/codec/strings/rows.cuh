// Where the rows of a tile of strings or lists start.
#pragma once

#include "codec/strings/entries.cuh"
#include "codec/ints.cuh"

namespace fletch {

// How Arrow finds a row.
enum RowLayout : u32 { FIXED_SIZE, OFFSETS, LARGE_OFFSETS, VIEWS };

using RowScratch = Scratch<4, 2, true>;
using RowStep = Step<u32, 2>;

// A tile's part of a running total, which must be whole once the last tile is added.
FLETCH_FN Span whole_span(const u32* starts, u32 tile, u32 rows, u32 total, Fault& fault) {
  const Span span = span_at(starts, tile, total, total, BAD_LENGTH, fault);
  if (tile_len(rows, tile + 1) == 0 && span.end != total) fault = BAD_LENGTH;
  return span;
}

// A tile's bytes in a chunk, without the heads of its rows.
FLETCH_FN Span tile_tails(const StringsChunk& chunk, u32 tile, Fault& fault) {
  const Head* head = chunk.head;
  return whole_span(head ? head->rest_starts : chunk.starts, tile, chunk.rows.count,
                    head ? head->rest_total : chunk.total, fault);
}

// A tile's part of what the lengths count: codes, bytes or child rows.
FLETCH_FN Span tile_units(const StringsChunk& chunk, u32 tile, Fault& fault) {
  if (chunk.form != ONPAIR) return tile_tails(chunk, tile, fault);
  return whole_span(chunk.code_starts, tile, chunk.rows.count, chunk.codes.count, fault);
}

// Fills `starts[0..=len]` with the running total of a tile's lengths, which must come to `total`.
FLETCH_FN void read_starts(const Ints& lengths, u32 tile, u32 len, u32 total, u32* starts,
                           RowScratch& scratch, Fault& fault) {
  IntsCursor<u32, 2, ALL_FEATURES> cursor(lengths, tile, len, scratch, fault);
  u32 sum = 0;
#pragma unroll 1
  for (u32 base = 0; base < len; base += RowStep::LEN) {
    RowStep own, through;
    cursor.read(base, own, scratch, fault);
#pragma unroll
    for (int k = 0; k < RowStep::HELD; k++) {
      if (base + RowStep::place(k) >= len) own.x[k] = 0;
    }
    through = own;
    accumulate(through, sum);
#pragma unroll
    for (int k = 0; k < RowStep::HELD; k++) {
      // A sum that has wrapped is below its last term.
      if (through.x[k] < own.x[k]) fault = BAD_LENGTH;
      through.x[k] -= own.x[k];
    }
    through.write(starts + base);
  }
  sync_warp();
  if (lane() == 0) starts[len] = sum;
  if (sum != total) fault = BAD_LENGTH;
}

// Fills `codes[0..len]` with a tile's dictionary codes.
FLETCH_FN void read_codes(const StringsChunk& chunk, u32 tile, u32 len, u32* codes,
                          RowScratch& scratch, Fault& fault) {
  const u32 table_len = chunk.table_len;
  IntsCursor<u32, 2, ALL_FEATURES> cursor(chunk.ints, tile, len, scratch, fault);
#pragma unroll 1
  for (u32 base = 0; base < len; base += RowStep::LEN) {
    RowStep step;
    cursor.read(base, step, scratch, fault);
#pragma unroll
    for (int k = 0; k < RowStep::HELD; k++) {
      if (step.x[k] >= table_len && base + RowStep::place(k) < len) fault = BAD_CODE;
    }
    step.write(codes + base);
  }
}

}  // namespace fletch
