// Read a compressed Fletch column inside your own kernel, without decoding it first.
//
// On the host, `Gpu::view` gives a `ColumnView` to pass to the kernel by value, and
// `fletch_kernels::HEADERS` has this file and those that it includes. Compile as C++17; 16-byte
// values also need `__int128` (NVRTC: `--device-int128`). `examples/sum.cu` shows both kinds of
// access.
//
// `T` is the unsigned integer of the column's width: `u32` for Int32, Date32 and Float32, `u128`
// for Decimal128, and so on. `bit_cast<float>(x)` gives a float.
//
// Nothing here reads out of bounds. A damaged chunk, a row past the end, or a view of the wrong
// version or width gives unspecified values, and makes `Gpu::check_views` fail on the host.
//
// Only what this file declares is stable. The view's version changes with anything beneath it.
#pragma once

#include "codec/values.cuh"

namespace fletch {

constexpr u32 VIEW_VERSION = 3;

// A fixed-width column. The first four fields are for you to read.
struct ColumnView {
  u32 version;
  u32 value_size;  // Bytes in a value.
  u64 rows;
  u32 chunk_count;
  u32 chunk_shift;  // If not 0, every chunk but the last has 2^chunk_shift rows.
  const ValuesChunk* chunks;
  const MaskChunk* validity;  // Null if the column has no nulls.
  u32* status;
  u64 flat;  // Every chunk is a bare stream of the full width, without delta or tiers.
};

namespace detail {

template <class T>
FLETCH_FN bool accepts(const ColumnView& view, bool in_range) {
  if (view.version != VIEW_VERSION || view.value_size != sizeof(T))
    report(view.status, 0, BAD_VIEW);
  else if (!in_range) report(view.status, 0, BAD_INDEX);
  else return true;
  return false;
}

// Decimal128 is the one type of a view that may be stored narrower.
template <class T>
FLETCH_CALLED T widened_value(const ValuesChunk& chunk, u32 row, Fault& fault) {
  if constexpr (sizeof(T) == 16) {
    if (chunk.stored == 8) return i64(chunk_value<u64>(chunk, row, fault));
  }
  return chunk_value<T>(chunk, row, fault);
}

template <class T, int V, class F>
FLETCH_FN void for_each_widened_step(const ValuesChunk& chunk, u32 tile, u32 len,
                                     Scratch<sizeof(T), V, true>& scratch, Fault& fault, F visit) {
  if constexpr (sizeof(T) == 16) {
    if (chunk.stored == 8) {
      const auto widen = [&](u32 base, const Step<u64, V>& narrow) {
        Step<T, V> step;
#pragma unroll
        for (int k = 0; k < Step<T, V>::HELD; k++) step.x[k] = i64(narrow.x[k]);
        visit(base, step);
      };
      return for_each_step<u64, V, ALL_FEATURES>(chunk, tile, len, scratch, fault, widen);
    }
  }
  for_each_step<T, V, ALL_FEATURES>(chunk, tile, len, scratch, fault, visit);
}

}  // namespace detail

// The value at `row`, for one thread. It takes one or two word reads for the aligned schemes and a
// short search for patches, but a walk through the tile for delta, tiers, runs and sparse rows.
template <class T>
FLETCH_FN T value(const ColumnView& view, u64 row) {
  if (!detail::accepts<T>(view, row < view.rows)) return 0;
  const ValuesChunk& chunk = locate(view.chunks, view.chunk_count, view.chunk_shift, row);
  Fault fault = NO_FAULT;
  const T found = view.flat ? flat_chunk_value<T>(chunk, row, fault)
                            : detail::widened_value<T>(chunk, row, fault);
  if (fault != NO_FAULT) report(view.status, chunk.rows.row_group, fault);
  return found;
}

// Whether `row` is not null, for one thread.
FLETCH_FN bool is_valid(const ColumnView& view, u64 row) {
  if (view.version != VIEW_VERSION || row >= view.rows) return false;
  if (!view.validity) return true;
  const MaskChunk& chunk = locate(view.validity, view.chunk_count, view.chunk_shift, row);
  Fault fault = NO_FAULT;
  const bool valid = is_member(chunk.mask, row, fault);
  report(view.status, chunk.rows.row_group, fault);
  return valid;
}

// The number of tiles in chunk `chunk < view.chunk_count`.
FLETCH_FN u32 tile_count(const ColumnView& view, u32 chunk) {
  return (view.chunks[chunk].rows.count + TILE - 1) / TILE;
}

// Shared memory that a warp needs for `for_each_in_tile`.
template <class T>
using TileScratch = Scratch<sizeof(T), (sizeof(T) <= 4 ? 4 : 16 / sizeof(T)), true>;

// Decodes a tile at full speed. All 32 threads of a warp call this together, and between them call
// `visit(u64 row, T value, bool valid)` once for each of the tile's rows.
template <class T, class F>
FLETCH_FN void for_each_in_tile(const ColumnView& view, u32 chunk, u32 tile,
                                TileScratch<T>& scratch, F visit) {
  constexpr int V = sizeof(T) <= 4 ? 4 : 16 / sizeof(T);
  if (!detail::accepts<T>(view, chunk < view.chunk_count && tile < tile_count(view, chunk))) return;
  const ValuesChunk& values = view.chunks[chunk];
  const u32 len = tile_len(values.rows.count, tile);
  const u64 first = values.rows.first + u64(tile) * TILE;
  Fault fault = NO_FAULT;
  u32 valid = ~0u;
  if (view.validity) {
    valid = mask_word(view.validity[chunk].mask, tile, len, scratch.template step<u32>(), fault);
  }
  const auto each = [&](u32 base, const Step<T, V>& step) {
#pragma unroll
    for (int k = 0; k < Step<T, V>::HELD; k++) {
      const u32 i = base + step.place(k);
      const u32 word = shuffle(valid, i / 32);
      if (i < len) visit(first + i, step.x[k], bool(word >> i % 32 & 1));
    }
  };
  detail::for_each_widened_step<T, V>(values, tile, len, scratch, fault, each);
  report(view.status, values.rows.row_group, fault);
}

}  // namespace fletch
