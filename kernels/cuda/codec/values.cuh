// Fixed-width values: integers, through a map, under patches.
#pragma once

#include "codec/ints.cuh"
#include "codec/quantized.cuh"

namespace fletch {

// Turns `N` integers into values. `Code` is `u32` under a dictionary and `T` otherwise. Only the
// integers for which `present(k)` holds are checked, and no other is followed.
template <class T, class Code, int N, class F>
FLETCH_FN void apply_map(const ValuesChunk& chunk, u32 map, const Code (&codes)[N], T (&values)[N],
                         F present, Fault& fault) {
  constexpr bool IS_FLOAT = sizeof(T) == 4 || sizeof(T) == 8;
  if constexpr (sizeof(Code) == 4) {
    if (map == DICTIONARY) {
      const T* table = static_cast<const T*>(chunk.table);
      const u32 len = chunk.table_len;
#pragma unroll
      for (int k = 0; k < N; k++) {
        if (codes[k] >= len && present(k)) fault = BAD_CODE;
        values[k] = codes[k] < len ? load(table + codes[k]) : T(0);
      }
      return;
    }
  }
#pragma unroll
  for (int k = 0; k < N; k++) values[k] = codes[k];
  if constexpr (sizeof(Code) == sizeof(T) && sizeof(T) <= 8) {
    if (map == NO_MAP) return;
    const u32 len = chunk.table_len, shift = chunk.shift;
    if (map == ORDERED) {
#pragma unroll
      for (int k = 0; k < N; k++) values[k] = flip_ordered(values[k]);
    } else if (map == KEYS) {
#pragma unroll
      for (int k = 0; k < N; k++) {
        if (values[k] >= len && present(k)) fault = BAD_CODE;
        if (chunk.table && values[k] < len)
          values[k] = load(static_cast<const u32*>(chunk.table) + values[k]);
      }
    } else if constexpr (IS_FLOAT) {
      if (map == ALP) {
        const double up = chunk.up, down = chunk.down;
#pragma unroll
        for (int k = 0; k < N; k++) values[k] = alp_value(values[k], up, down);
      } else if (map == QUANTIZED) {
        const double step = chunk.up;
        const T special = chunk.special;
#pragma unroll
        for (int k = 0; k < N; k++) values[k] = quantized_value(values[k], step, special);
      } else {
#pragma unroll
        for (int k = 0; k < N; k++) {
          const T left = values[k] >> shift;
          if (left >= len && present(k)) fault = BAD_CODE;
          values[k] ^= (left ^ chunk.left[left % 16]) << shift;
        }
      }
    }
  }
}

// The value of `row < chunk.rows.count`, read by one thread.
template <class T>
FLETCH_FN T chunk_value(const ValuesChunk& chunk, u32 row, Fault& fault) {
  const auto present = [](int) { return true; };
  const u32 map = chunk.map;
  T value[1];
  if (sizeof(T) != 4 && map == DICTIONARY) {
    const u32 code[1] = {ints_value<u32>(chunk.ints, row, fault)};
    apply_map(chunk, DICTIONARY, code, value, present, fault);
  } else {
    const T integer[1] = {ints_value<T>(chunk.ints, row, fault)};
    apply_map(chunk, map, integer, value, present, fault);
    if (chunk.patches.count) patch_value(chunk.patches, T(1), row, value[0], fault);
  }
  return value[0];
}

// The same for a chunk that is a bare stream without delta or tiers. The threads of a warp read different
// descriptors, so each load of one costs as much as a load of the data: `afl` takes one.
template <class T>
FLETCH_FN T flat_chunk_value(const ValuesChunk& chunk, u32 row, Fault& fault) {
  struct alignas(16) Head {
    const u32* packed;
    u32 options, width;
  };
  const Stream& stream = chunk.ints.stream;
  const Head head = load(reinterpret_cast<const Head*>(&stream));
  if ((head.options & ~REFERENCE) != ALIGNED) return flat_value<T>(stream, row, fault);
  const T reference = head.options & REFERENCE ? stream.reference.as<T>() : T(0);
  const u32* lines = head.packed + u64(row / TILE * head.width) * LANES;
  return reference + read_aligned<T>(lines, row % TILE, head.width);
}

// Turns the steps of a tile's integers into values, in order, with a whole warp.
template <class T, class Code>
class Mapper {
 public:
  FLETCH_FN Mapper(const ValuesChunk& chunk, u32 map, u32 tile, u32 len, Fault& fault)
      : chunk_(chunk), map_(map), len_(len) {
    patched_ = sizeof(Code) == sizeof(T) && (sizeof(T) == 4 || sizeof(T) == 8) && map >= ALP &&
               chunk.patches.count;
    if (patched_) patches_.open(chunk.patches, T(1), tile, len, fault);
  }

  // `scratch` is shared memory for one step.
  template <int V>
  FLETCH_FN void apply(u32 base, const Step<Code, V>& codes, Step<T, V>& step, T* scratch,
                       Fault& fault) {
    const auto present = [&](int k) { return base + Step<T, V>::place(k) < len_; };
    apply_map(chunk_, map_, codes.x, step.x, present, fault);
    if (patched_) patches_.apply(base, step, scratch, fault);
  }

 private:
  const ValuesChunk& chunk_;
  const u32 map_, len_;
  bool patched_;
  PatchCursor<T> patches_;
};

template <class T, class Code, int V, u32 FEATURES, class Shared, class F>
FLETCH_FN void walk_tile(const ValuesChunk& chunk, u32 map, u32 tile, u32 len, Shared& scratch,
                         Fault& fault, F visit) {
  IntsCursor<Code, V, FEATURES> ints(chunk.ints, tile, len, scratch, fault);
  Mapper<T, Code> mapper(chunk, map, tile, len, fault);
#pragma unroll 1
  for (u32 base = 0; base < len; base += Step<T, V>::LEN) {
    Step<Code, V> codes;
    ints.read(base, codes, scratch, fault);
    Step<T, V> step;
    mapper.apply(base, codes, step, scratch.template step<T>(), fault);
    visit(base, step);
  }
}

// Decodes a tile of `len > 0` rows with a whole warp, and calls `visit(base, step)` for each step.
// Slots past the end hold any value.
template <class T, int V, u32 FEATURES, class Shared, class F>
FLETCH_FN void for_each_step(const ValuesChunk& chunk, u32 tile, u32 len, Shared& scratch,
                             Fault& fault, F visit) {
  const u32 map = FEATURES & MAPS ? chunk.map : u32(NO_MAP);
  if (sizeof(T) != 4 && map == DICTIONARY) {
    walk_tile<T, u32, V, FEATURES>(chunk, DICTIONARY, tile, len, scratch, fault, visit);
  } else {
    walk_tile<T, T, V, FEATURES>(chunk, map, tile, len, scratch, fault, visit);
  }
}

// `value`, sign-extended to `N` times its size.
template <int N, class T>
FLETCH_FN Vec<T, N> sign_extend(T value) {
  Vec<T, N> wide;
#pragma unroll
  for (int j = 0; j < N; j++) wide.at[j] = j == 0 ? value : T(0 - (value >> (8 * sizeof(T) - 1)));
  return wide;
}

}  // namespace fletch
