// OnPair strings (arXiv:2508.02280): each row is a run of codes for tokens of 1 to 16 bytes.
#pragma once

#include "codec/strings/stage.cuh"
#include "codec/stream.cuh"

namespace fletch {

// The host stores a token so that one load gives both its bytes and its length. A shorter token
// has its length in byte 15. A token of 16 bytes keeps its own last byte there, unless that could
// be taken for a length: then byte 15 is 0, and `chunk.entries` has the real one.
FLETCH_FN u32 unwrap_token(const StringsChunk& chunk, u32 code, Piece& piece) {
  const u32 last = piece.at[3] >> 24;
  if (last >= 16) return 16;
  piece.at[3] &= 0xffffff;
  if (last > 0) return last;
  piece.at[3] |= u32(load(static_cast<const u8*>(chunk.entries) + code)) << 24;
  return 16;
}

using CodeStep = Step<u16, 4>;

struct OnPairMemory {
  Stage::Memory stage;
  // First the scratch of a step of codes, then the position of each code of a group.
  alignas(16) u16 scratch[CodeStep::LEN];
};

// Writes the `size` bytes that `codes` stand for, and turns `starts[0..=rows]` from counts of
// codes into counts of bytes. Returns whether the bytes are all ASCII.
template <u32 FEATURES>
FLETCH_FN bool expand_tokens(const StringsChunk& chunk, Span codes, u32* starts, u32 rows, u8* out,
                             u32 size, OnPairMemory& memory, Fault& fault) {
  static_assert(16 * CodeStep::GROUP <= Stage::ROOM, "a group of tokens must fit");
  const Piece* tokens = static_cast<const Piece*>(chunk.bytes);
  const u32 token_count = chunk.table_len;
  u32* positions = reinterpret_cast<u32*>(memory.scratch);
  Stage stage(memory.stage, out);
  StreamCursor<u16, 4, FEATURES> cursor;
  u32 written = 0, row = 0;

  const u32 first_step = codes.start - codes.start % CodeStep::LEN;
  for (u32 base = first_step; base < codes.end; base += CodeStep::LEN) {
    if (base == first_step || base % TILE == 0) cursor.open(chunk.codes, base / TILE, fault);
    CodeStep step;
    cursor.read(base % TILE, step, memory.scratch, fault);
#pragma unroll
    for (int k = 0; k < CodeStep::HELD; k += 4) {
      const u32 group = base + k / 4 * CodeStep::GROUP;
      if (group + CodeStep::GROUP <= codes.start || group >= codes.end) continue;
      Piece pieces[4] = {};
      bool used[4];
#pragma unroll
      for (int j = 0; j < 4; j++) {
        const bool ours = base + CodeStep::place(k + j) - codes.start < codes.len();
        used[j] = ours && step.x[k + j] < token_count;
        if (used[j]) pieces[j] = load(tokens + step.x[k + j]);
        else if (ours) fault = BAD_CODE;
      }
      Vec<u32, 4> at;
      u32 own = 0, lens[4];
#pragma unroll
      for (int j = 0; j < 4; j++) {
        at.at[j] = own;
        lens[j] = used[j] ? unwrap_token(chunk, step.x[k + j], pieces[j]) : 0;
        own += lens[j];
      }
      const u32 through = written + running_sum(own);
      written = shuffle(through, LANES - 1);
      if (written > size) {
        fault = BAD_LENGTH;
        return true;
      }
      Stage::Run run(stage, through - own);
#pragma unroll
      for (int j = 0; j < 4; j++) {
        at.at[j] += through - own;
        run.put(pieces[j], lens[j]);
      }
      run.end();
      reinterpret_cast<Vec<u32, 4>*>(positions)[lane()] = at;
      stage.flush(written);

      // The rows whose first code is in this group now know their first byte.
      for (u32 found = LANES; found == LANES; row += found) {
        const u32 slot = row + lane() <= rows ? codes.start + starts[row + lane()] - group : ~0u;
        if (slot < CodeStep::GROUP) starts[row + lane()] = positions[slot];
        found = count_ones(warp_ballot(slot < CodeStep::GROUP));
      }
      sync_warp();
    }
  }
  for (row += lane(); row <= rows; row += LANES) starts[row] = written;
  if (written != size && fault == NO_FAULT) fault = BAD_LENGTH;
  return stage.finish(written);
}

}  // namespace fletch
