// Decodes strings whose chunks all have a dictionary. A row's `Text` points into that.
#include "codec/strings/rows.cuh"
#include "relational/pieces.cuh"

using namespace fletch;

FLETCH_FN Text entry_text(const StringsChunk& chunk, u32 code, Fault& fault) {
  if (code >= chunk.table_len) {
    fault = BAD_CODE;
    return {};
  }
  const Entry entry = load(static_cast<const Entry*>(chunk.entries) + code);
  return {static_cast<const u8*>(chunk.bytes) + 16 * u64(entry.piece), entry.len};
}

FLETCH_KERNEL(UNPACK_WARPS * LANES, 8) unpack_all(const Unpack work) {
  using S = Step<u32, 1>;
  FLETCH_SHARED Scratch<4, 1, true> scratch[UNPACK_WARPS];
  FLETCH_SHARED StringsChunk copies[UNPACK_WARPS];
  const TablePiece piece = work.piece();
  const u32 tile = work.tile(), len = tile_len(piece.rows, tile);
  if (len == 0) return;
  const StringsChunk& chunk =
      copy_to_warp(*static_cast<const StringsChunk*>(piece.chunk), copies[warp_index()]);
  Text* const out = static_cast<Text*>(work.out) + piece.first_row + tile * TILE;
  Fault fault = NO_FAULT;
  IntsCursor<u32, 1, ALL_FEATURES> cursor(chunk.ints, tile, len, scratch[warp_index()], fault);
#pragma unroll 1
  for (u32 base = 0; base < len; base += S::LEN) {
    S codes;
    cursor.read(base, codes, scratch[warp_index()], fault);
#pragma unroll
    for (int k = 0; k < S::HELD; k++) {
      const u32 row = base + S::place(k);
      if (row < len) out[row] = entry_text(chunk, codes.x[k], fault);
    }
  }
  work.note(fault);
}

FLETCH_KERNEL(ROW_THREADS, 4) unpack_listed(const Unpack work) {
  const u64 i = thread_row();
  if (i >= work.row_count) return;
  u32 row = load(work.rows + i);
  if (row == NO_ROW) return;
  const StringsChunk& chunk = work.find<StringsChunk>(row);
  Fault fault = NO_FAULT;
  static_cast<Text*>(work.out)[i] = entry_text(chunk, ints_value<u32>(chunk.ints, row, fault), fault);
  work.note(fault);
}
