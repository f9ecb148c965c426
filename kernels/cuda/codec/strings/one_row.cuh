// Reads one row of strings or lists, with a whole warp.
#pragma once

#include "codec/strings/onpair.cuh"
#include "codec/strings/rows.cuh"
#include "codec/strings/template.cuh"
#include "codec/strings/text.cuh"

namespace fletch {

// A row's first child row or byte in the whole column, and how many it has.
struct Extent {
  u64 first, len;
};

struct WarpMemory {
  alignas(16) u32 starts[TILE + 4];
  RowScratch rows;
  // What each row shares with the one before it.
  alignas(16) u8 shared[TILE];
};

// The bytes that `codes` stand for. They are counted, and the first `room` of them written.
FLETCH_FN u64 join_tokens(const StringsChunk& chunk, Span codes, u8* out, u32 room, Fault& fault) {
  u64 written = 0;
  for (u32 base = 0; base < codes.len(); base += LANES) {
    Piece piece = {};
    u32 len = 0;
    if (base + lane() < codes.len()) {
      const u32 code = stream_value<u16>(chunk.codes, codes.start + base + lane(), fault);
      if (code < chunk.table_len) {
        piece = load(static_cast<const Piece*>(chunk.bytes) + code);
        len = unwrap_token(chunk, code, piece);
      } else {
        fault = BAD_CODE;
      }
    }
    const u32 through = running_sum(len);
#pragma unroll
    for (u32 k = 0; k < 16; k++) {
      const u64 at = written + through - len + k;
      if (k < len && at < room) out[at] = piece.at[k / 4] >> k % 4 * 8;
    }
    written += shuffle(through, LANES - 1);
  }
  return written;
}

// The same for the bytes or codes of a row, without any head.
FLETCH_CALLED u64 copy_units(const StringsChunk& chunk, Span units, u8* out, u32 room,
                             Fault& fault) {
  if (chunk.form == ONPAIR) return join_tokens(chunk, units, out, room, fault);
  const u8* bytes = static_cast<const u8*>(chunk.bytes) + units.start;
  if (room) copy_bytes(bytes, out, least(units.len(), room));
  return units.len();
}

FLETCH_FN void read_shared(const Head& head, u32 tile, u32 len, WarpMemory& memory, Fault& fault) {
  IntsCursor<u8, 1, ALL_FEATURES> cursor(head.shared, tile, len, memory.rows, fault);
#pragma unroll 1
  for (u32 base = 0; base < len; base += Step<u8, 1>::LEN) {
    Step<u8, 1> step;
    cursor.read(base, step, memory.rows, fault);
    step.write(memory.shared + base);
  }
  sync_warp();
}

// Measures `row`, and writes its bytes unless `out` is null. Both launches measure alike, so the
// second never writes more than the first has found.
FLETCH_FN Extent take_row(const StringsChunk& chunk, u32 row, u8* out, WarpMemory& memory,
                          Fault& fault) {
  if (chunk.form == ENTRIES) {
    const u32 code = ints_value<u32>(chunk.ints, row, fault);
    if (code >= chunk.table_len) {
      fault = BAD_CODE;
      return {0, 0};
    }
    const Entry entry = load(static_cast<const Entry*>(chunk.entries) + code);
    if (out) copy_bytes(static_cast<const u8*>(chunk.bytes) + 16 * u64(entry.piece), out, entry.len);
    return {0, entry.len};
  }
  const u32 tile = row / TILE, len = tile_len(chunk.rows.count, tile);
  const Span span = tile_units(chunk, tile, fault);
  read_starts(chunk.ints, tile, len, span.len(), memory.starts, memory.rows, fault);
  sync_warp();
  const Head* head = chunk.head;
  const bool shares = head && head->form == PREFIXES;
  if (shares) read_shared(*head, tile, len, memory, fault);
  if (warp_any(fault != NO_FAULT)) return {0, 0};
  const auto units = [&](u32 slot) {
    return Span{span.start + memory.starts[slot], span.start + memory.starts[slot + 1]};
  };

  u32 slot = row % TILE, head_len = 0;
  if (shares) {
    head_len = memory.shared[slot];
  } else if (head && is_member(head->fits, row, fault)) {
    head_len = spelled_len(*head, row, fault);
    if (out && lane() == 0) spell(*head, row, 0, fault, [&](u32 at, u8 byte) { out[at] = byte; });
  }
  const Extent extent = {chunk.first + units(slot).start,
                         head_len + copy_units(chunk, units(slot), out + head_len, out ? ~0u : 0, fault)};
  // Each byte of a prefix comes from the latest row that has it as its own.
  for (u32 missing = shares && out ? head_len : 0; missing > 0;) {
    if (slot == 0) {
      fault = BAD_LENGTH;
      break;
    }
    const u32 shared = memory.shared[--slot];
    if (shared >= missing) continue;
    const u32 wanted = missing - shared;
    if (copy_units(chunk, units(slot), out + shared, wanted, fault) < wanted) fault = BAD_LENGTH;
    missing = shared;
  }
  return extent;
}

}  // namespace fletch
