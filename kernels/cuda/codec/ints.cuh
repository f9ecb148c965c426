// Integers: a stream, spread over the rows directly, as runs, or sparsely.
#pragma once

#include "codec/mask.cuh"

namespace fletch {

// The integer of `row`, read by one thread.
template <class T>
FLETCH_FN T ints_value(const Ints& ints, u32 row, Fault& fault) {
  u32 index = row;
  if (ints.spread != DIRECT) {
    const Membership found = membership(ints.mask, row, fault);
    if (ints.spread == SPARSE && !found.member) return ints.fill.as<T>();
    index = load(ints.ranks + row / TILE) + found.through - 1;
    if (index >= ints.stream.count) {
      fault = BAD_RANK;
      return 0;
    }
  }
  return stream_value<T>(ints.stream, index, fault);
}

// One warp's shared memory, for values of up to `SIZE` bytes. Code that is compiled without
// `SPREAD` reads only direct integers, and needs a third as much.
template <int SIZE, int V, bool SPREAD>
struct alignas(16) Scratch {
  static constexpr u32 STEP_BYTES = Step<u8, V>::LEN * (SIZE < 4 ? 4 : SIZE);

  u8 bytes[(SPREAD ? 3 : 1) * STEP_BYTES];

  template <class T>
  FLETCH_FN T* step() {
    return reinterpret_cast<T*>(bytes);
  }

  template <class T>
  FLETCH_FN T* ring() {
    return reinterpret_cast<T*>(bytes + STEP_BYTES);
  }
};

// Decodes the integers of one tile of rows with a whole warp.
//
// Under a spread, a step of rows needs at most a step's worth of neighbouring values. Those lie in
// the last two steps that the stream has given, which are kept in a ring in shared memory.
template <class T, int V, u32 FEATURES>
class IntsCursor {
  using S = Step<T, V>;
  static constexpr u32 RING = 2 * S::LEN, FEW = 4 * LANES;

 public:
  // The tile must exist, and have `len` rows.
  template <class Shared>
  FLETCH_FN IntsCursor(const Ints& ints, u32 tile, u32 len, Shared& scratch, Fault& fault)
      : ints_(ints), spread_(FEATURES & SPREADS ? u32(ints.spread) : u32(DIRECT)) {
    if (spread_ == DIRECT) {
      stream_.open(ints.stream, tile, fault);
      if constexpr (UNPACKS_TIERS<FEATURES>) stream_.unpack_tiers(scratch.numbers);
      return;
    }
    const Span span = span_at(ints.ranks, tile, ints.stream.count, len, BAD_RANK, fault);
    // A few values are read singly, and early, so that their loads overlap those of the mask.
    const bool has_few = span.len() < FEW && !(ints.stream.options & (DELTA | TIERED | PATCHED));
    if (has_few) {
      for (u32 index = greatest(span.start, 1u) - 1 + lane(); index < span.end; index += LANES)
        scratch.template ring<T>()[index % RING] = flat_value<T>(ints.stream, index, fault);
    }
    word_ = mask_word(ints.mask, tile, len, scratch.template step<u32>(), fault);
    const u32 through = running_sum(count_ones(word_));
    // A run that began in an earlier tile is the value before the span.
    const bool continues = spread_ == RUNS && !(shuffle(word_, 0) & 1);
    rank_ = span.start + through - count_ones(word_);
    decoded_ = span.start - continues;
    decoded_ -= decoded_ % (ints.stream.options & DELTA ? TILE : S::LEN);
    if (has_few) decoded_ = span.end;
    opened_ = has_few && span.end > 0;
    if (shuffle(through, LANES - 1) != span.len() || (continues && span.start == 0)) {
      fault = BAD_RANK;
      word_ = rank_ = decoded_ = 0;
      opened_ = false;
    }
  }

  // The step at `base` of the tile. Steps come in order, and none is skipped.
  template <class Shared>
  FLETCH_FN void read(u32 base, S& step, Shared& scratch, Fault& fault) {
    if (spread_ == DIRECT) {
      stream_.read(base, step, scratch.template step<T>(), fault);
      return;
    }
    T* ring = scratch.template ring<T>();
    const u32 needed = shuffle(rank_ + count_ones(word_), (base + S::LEN) / 32 - 1);
    for (; decoded_ < needed; decoded_ += S::LEN) {
      if (!opened_ || decoded_ % TILE == 0) stream_.open(ints_.stream, decoded_ / TILE, fault);
      opened_ = true;
      stream_.read(decoded_ % TILE, step, scratch.template step<T>(), fault);
      step.write(ring + decoded_ % RING);
    }
    sync_warp();
    const T fill = ints_.fill.as<T>();
    const bool runs = spread_ == RUNS && opened_;
#pragma unroll
    for (int k = 0; k < S::HELD; k += V) {
      const u32 row = base + S::place(k);
      const u32 word = shuffle(word_, row / 32);
      u32 index = shuffle(rank_, row / 32) + count_ones(word & low_bits(row % 32)) - 1;
#pragma unroll
      for (int j = 0; j < V; j++) {
        const u32 member = word >> (row % 32 + j) & 1;
        index += member;
        step.x[k + j] = member || runs ? ring[index % RING] : fill;
      }
    }
    sync_warp();
  }

 private:
  const Ints& ints_;
  const u32 spread_;
  StreamCursor<T, V, FEATURES> stream_;
  u32 word_;     // This lane's 32 rows of the mask.
  u32 rank_;     // The mask's rows before those.
  u32 decoded_;  // Where the stream's next step begins.
  bool opened_;
};

}  // namespace fletch
