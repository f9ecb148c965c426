// Decodes strings, binary, and the offsets of lists. A warp takes the rows of one tile.
//
// FEATURE_SET: see `Feature`. It applies to heads and token codes, which set the need for registers.
#include "codec/strings/onpair.cuh"
#include "codec/strings/prefixes.cuh"
#include "codec/strings/template.cuh"
#include "codec/strings/text.cuh"
#include "device/tuning.cuh"

using namespace fletch;

struct DecodeStrings {
  Chunks<StringsChunk> work;
  u8* bytes;
  void* index;  // Offsets or views.
  void* sizes;  // Only for list views.
  u64 rows;     // In the whole array.
  u32 layout, fixed_size;
  u64 is_text;
};

struct WarpMemory {
  StringsChunk chunk;
  alignas(16) u32 starts[TILE + 4];
  union {
    RowScratch rows;
    Stage::Memory stage;
    OnPairMemory onpair;
  };
};

template <class Offset>
FLETCH_FN void write_offsets(const DecodeStrings& args, u64 row, u32 len, u64 first,
                             const u32* starts) {
  Offset* offsets = static_cast<Offset*>(args.index) + row;
  const u32 count = len + (row + len == args.rows && !args.sizes);
#pragma unroll 4
  for (u32 i = lane(); i < count; i += LANES) offsets[i] = Offset(first) + starts[i];
  if (!args.sizes) return;
  Offset* sizes = static_cast<Offset*>(args.sizes) + row;
  for (u32 i = lane(); i < len; i += LANES) sizes[i] = starts[i + 1] - starts[i];
}

FLETCH_FN void decode_tile(const DecodeStrings& args, const StringsChunk& chunk, u32 tile, u32 len,
                           WarpMemory& memory, Fault& fault) {
  u32* const starts = memory.starts;
  const u32 form = chunk.form;
  const Span span = whole_span(chunk.starts, tile, chunk.rows.count, chunk.total, fault);
  const Head* head = FEATURE_SET & HEADS ? chunk.head : nullptr;
  const Span tails = head ? tile_tails(chunk, tile, fault) : span;
  if (tails.len() > span.len()) fault = BAD_LENGTH;
  const Span units = form == ONPAIR ? tile_units(chunk, tile, fault) : tails;
  if (form == ENTRIES) read_codes(chunk, tile, len, starts, memory.rows, fault);
  else read_starts(chunk.ints, tile, len, units.len(), starts, memory.rows, fault);
  sync_warp();
  if (warp_any(fault != NO_FAULT)) return;

  u8* const out = args.bytes + chunk.first + span.start;
  // Tokens are expanded at the end of the tile's bytes, which leaves room for the heads.
  u8* const expanded = out + span.len() - tails.len();
  const u8* const plain = static_cast<const u8*>(chunk.bytes) + tails.start;
  // The host has checked the text of a dictionary.
  bool checked = true;
  if (form == PLAIN && !head) {
    checked = copy_bytes(plain, out, span.len());
  } else if (form == ENTRIES) {
    expand_entries(chunk, starts, len, out, span.len(), memory.stage, fault);
  } else if (form == ONPAIR) {
    checked = expand_tokens<FEATURE_SET>(chunk, units, starts, len, expanded, tails.len(),
                                         memory.onpair, fault);
  }
  sync_warp();
  if (warp_any(fault != NO_FAULT)) return;

  if (head) {
    const u8* const from = form == PLAIN ? plain : expanded;
    if (head->form == PREFIXES) {
      checked = join_prefixes(*head, tile, len, from, starts, out, span.len(), memory.rows, fault);
    } else {
      const u32 fits = mask_word(head->fits, tile, len, memory.rows.step<u32>(), fault);
      checked =
          join_template(*head, tile, len, fits, from, starts, out, span.len(), memory.stage, fault);
    }
    sync_warp();
    if (warp_any(fault != NO_FAULT)) return;
  }

  if (args.is_text && !checked) {
    for (u32 i = lane(); i < len; i += LANES) {
      if (!is_utf8(out + starts[i], starts[i + 1] - starts[i])) fault = BAD_UTF8;
    }
  }
  const u64 row = chunk.rows.first + u64(tile) * TILE;
  if (args.layout == OFFSETS) {
    write_offsets<u32>(args, row, len, chunk.first + span.start, starts);
  } else if (args.layout == LARGE_OFFSETS) {
    write_offsets<u64>(args, row, len, chunk.first + span.start, starts);
  } else if (args.layout == VIEWS) {
    Vec<u32, 4>* views = static_cast<Vec<u32, 4>*>(args.index) + row;
    const u32 buffer = chunk.buffer, offset = chunk.buffer_offset + span.start;
    // Several at once, since a store would otherwise hold back the next row's loads.
    for (u32 base = lane(); base < len; base += 4 * LANES) {
      Vec<u32, 4> made[4];
#pragma unroll
      for (u32 k = 0; k < 4; k++) {
        const u32 i = least(base + k * LANES, len - 1);
        made[k] = make_view(out + starts[i], starts[i + 1] - starts[i], buffer, offset + starts[i]);
      }
#pragma unroll
      for (u32 k = 0; k < 4; k++) {
        if (base + k * LANES < len) views[base + k * LANES] = made[k];
      }
    }
  } else {
    for (u32 i = lane(); i <= len; i += LANES) {
      if (span.start + starts[i] != (u64(tile) * TILE + i) * args.fixed_size) fault = BAD_LENGTH;
    }
  }
}

FLETCH_KERNEL(DECODE_WARPS* LANES, STRING_BLOCKS<FEATURE_SET>) decode_strings(const DecodeStrings args) {
  FLETCH_SHARED WarpMemory memory[DECODE_WARPS];
  const StringsChunk& chunk = args.work.fetch(memory[uniform_warp_index()].chunk);
  const u32 tile = args.work.tile(DECODE_WARPS);
  const u32 len = tile_len(chunk.rows.count, tile);
  // Views of a dictionary are values, and `decode_values` looks them up.
  if (len == 0 || (args.layout == VIEWS && chunk.form == ENTRIES)) return;
  Fault fault = NO_FAULT;
  decode_tile(args, chunk, tile, len, memory[uniform_warp_index()], fault);
  report(args.work.status, chunk.rows.row_group, fault);
}
