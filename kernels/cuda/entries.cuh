// Dictionary strings, copied out to give each row its own bytes.
#pragma once

#include "layout.cuh"
#include "stage.cuh"

namespace fletch {

// A row of the table. Its bytes fill whole pieces of `chunk.bytes`.
struct alignas(8) Entry {
  u32 piece, len;
};

// Writes the `size` bytes that the codes in `starts[0..rows]` stand for, and replaces those by
// `starts[0..=rows]` of the bytes.
FLETCH_FN void expand_entries(const StringsChunk& chunk, u32* starts, u32 rows, u8* out, u32 size,
                              Stage::Memory& memory, Fault& fault) {
  constexpr int HELD = 4;
  const Piece* pieces = static_cast<const Piece*>(chunk.bytes);
  Stage stage(memory, out);
  u32 written = 0;
  for (u32 base = 0; base < rows; base += HELD * LANES) {
    const u32 row = base + HELD * lane();
    Entry entries[HELD] = {};
    u64 own = 0;
#pragma unroll
    for (int j = 0; j < HELD; j++) {
      if (row + j < rows)
        entries[j] = load(static_cast<const Entry*>(chunk.entries) + starts[row + j]);
      own += entries[j].len;
    }
    const u64 through = written + running_sum(own);
    const u64 end = shuffle(through, LANES - 1);
    if (end > size) {
      fault = BAD_LENGTH;
      return;
    }
    u32 at[HELD], position = through - own;
#pragma unroll
    for (int j = 0; j < HELD; j++) {
      if (row + j < rows) starts[row + j] = position;
      at[j] = position;
      position += entries[j].len;
    }
    while (written < end) {
      written = least(u32(end), written + Stage::ROOM);
#pragma unroll
      for (int j = 0; j < HELD; j++) {
        for (; entries[j].len > 0 && at[j] < written; at[j] += 16) {
          stage.put(at[j], load(pieces + entries[j].piece++));
          entries[j].len -= least(entries[j].len, 16u);
        }
      }
      stage.flush(written);
    }
  }
  if (lane() == 0) starts[rows] = written;
  if (written != size && fault == NO_FAULT) fault = BAD_LENGTH;
  stage.finish(written);
}

}  // namespace fletch
