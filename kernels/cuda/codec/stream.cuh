// Streams: packed numbers, with reference, stride, patches and delta.
#pragma once

#include "codec/delta.cuh"
#include "codec/patch.cuh"
#include "codec/tiers.cuh"

namespace fletch {

// Where a tile's numbers are, and what they are relative to.
template <class T>
struct Frame {
  const u32* words;
  u32 options, width;
  T reference, stride;

  FLETCH_FN void open(const Stream& stream, u32 tile, Fault& fault) {
    options = stream.options;
    width = stream.width;
    u32 line = tile * width;
    if (options & WIDTH_BY_TILE) {
      const Span span = span_at(stream.starts, tile, ~0u, 8 * sizeof(T), BAD_WIDTH, fault);
      const u32 len = options & ALIGNED ? TILE : tile_len(stream.count, tile);
      line = span.start;
      width = span.len();
      if (u64(line) * 128 + (len * width + 7) / 8 > stream.packed_bytes) {
        fault = BAD_WIDTH;
        width = 0;
      }
    }
    words = stream.packed + u64(line) * LANES;
    reference = options & REFERENCE_BY_TILE ? load(static_cast<const T*>(stream.references) + tile)
                                            : stream.reference.as<T>();
    stride = options & STRIDED ? stream.stride.as<T>() : T(1);
  }

  FLETCH_FN T at(u32 i) const {
    return reference + stride * (options & ALIGNED ? read_aligned<T>(words, i, width)
                                                   : read_bits<T>(words, i * width, width));
  }
};

// Value `index < stream.count` of a stream without delta or tiers, read by one thread.
template <class T>
FLETCH_FN T flat_value(const Stream& stream, u32 index, Fault& fault) {
  Frame<T> frame;
  frame.open(stream, index / TILE, fault);
  T value = frame.at(index % TILE);
  if (frame.options & PATCHED) patch_value(stream.patches, frame.stride, index, value, fault);
  return value;
}

// The same for any stream. With delta it costs a walk through the tile, and with tiers through its masks.
template <class T>
FLETCH_FN T stream_value(const Stream& stream, u32 index, Fault& fault) {
  const u32 options = stream.options;
  if (!(options & (DELTA | TIERED))) return flat_value<T>(stream, index, fault);
  const u32 tile = index / TILE, last = index % TILE;
  Frame<T> frame;
  frame.open(stream, tile, fault);
  Ladder ladder;
  if (options & TIERED) ladder.open(stream, tile, fault);
  // The values of some slots, without their patches.
  const auto sum = [&](u32 from, u32 to) -> T {
    if (options & TIERED)
      return T(to - from) * frame.reference + frame.stride * sum_in_tiers<T>(ladder, from, to, fault);
    T total = 0;
#pragma unroll 2
    for (u32 i = from; i < to; i++) total += frame.at(i);
    return total;
  };
  T value = sum(options & DELTA ? 1 : last, last + 1);
  if (!(options & DELTA)) {
    if (options & PATCHED) patch_value(stream.patches, frame.stride, index, value, fault);
    return value;
  }
  if (options & PATCHED) {
    const Records<T> records(stream.patches, tile, fault);
    for (u32 k = 0; k < records.count; k++) {
      const u32 i = records.position(k);
      if (i == 0 || i > last) continue;
      value += stream.patches.reference.as<T>() + frame.stride * records.number(k) - sum(i, i + 1);
    }
  }
  return value + load(static_cast<const T*>(stream.firsts) + tile);
}

// A kernel without spreads has the shared memory to unpack a whole tile's tiers at once.
template <u32 FEATURES>
constexpr bool UNPACKS_TIERS = (FEATURES & (TIERS | SPREADS)) == TIERS;

// Decodes one tile of a stream with a whole warp.
template <class T, int V, u32 FEATURES>
class StreamCursor {
 public:
  // The tile must exist.
  FLETCH_FN void open(const Stream& stream, u32 tile, Fault& fault) {
    frame_.open(stream, tile, fault);
    len_ = tile_len(stream.count, tile);
    if (has_tiers()) tiers_.open(stream, tile, fault);
    if (has_delta()) carry_ = load(static_cast<const T*>(stream.firsts) + tile);
    if (frame_.options & PATCHED) patches_.open(stream.patches, frame_.stride, tile, len_, fault);
  }

  // Follows `open` if `UNPACKS_TIERS`. `numbers` is shared memory for a tile, in use until the last `read`.
  FLETCH_FN void unpack_tiers(u32* numbers) {
    if (has_tiers()) tiers_.unpack(numbers);
    numbers_ = numbers;
  }

  FLETCH_FN bool has_delta() const { return frame_.options & DELTA; }
  FLETCH_FN bool has_tiers() const { return FEATURES & TIERS && frame_.options & TIERED; }

  // The step at `base` of the tile. Steps come in order, and only those of a stream without delta
  // may be skipped. `scratch` is shared memory for one step.
  FLETCH_FN void read(u32 base, Step<T, V>& step, T* scratch, Fault& fault) {
    constexpr int HELD = Step<T, V>::HELD;
    if (has_tiers() && UNPACKS_TIERS<FEATURES>) tiers_.read_unpacked(numbers_, base, step);
    else if (has_tiers()) tiers_.read(base, step);
    else if (frame_.options & ALIGNED) unpack_aligned(frame_.words, frame_.width, base, step);
    else unpack_horizontal(frame_.words, frame_.width, len_, base, step);
    if (frame_.options & STRIDED) {
#pragma unroll
      for (int k = 0; k < HELD; k++) step.x[k] *= frame_.stride;
    }
#pragma unroll
    for (int k = 0; k < HELD; k++) step.x[k] += frame_.reference;
    if (frame_.options & PATCHED) patches_.apply(base, step, scratch, fault);
    if (has_delta()) {
      if (base == 0 && lane() == 0) step.x[0] = 0;
      accumulate(step, carry_);
    }
  }

 private:
  Frame<T> frame_;
  TiersCursor tiers_;
  const u32* numbers_;
  PatchCursor<T> patches_;
  T carry_;
  u32 len_;
};

}  // namespace fletch
