// The ways in which a thread gets its lane of a column. All 32 threads of a warp make one together,
// and then each calls `at` as it likes.
#pragma once

#include "query/arguments.cuh"

namespace fletch {

// A warp's shared memory, for inputs of up to `SIZE` bytes.
template <int SIZE>
struct Reader {
  Scratch<SIZE, 1, true>& scratch;
  Fault fault;
};

// An aligned stream whose width the kernel was compiled for, with one reference, and no patches or
// delta. With `HELD`, its words are loaded at once, and `at` must be given constants.
template <class T, u32 WIDTH, bool STRIDED, bool HELD>
class PackedInput {
 public:
  template <class R>
  FLETCH_FN PackedInput(const Source& source, Tile tile, R&) {
    const Stream& stream = *static_cast<const Stream*>(source.chunk);
    reference_ = stream.reference.as<T>();
    stride_ = STRIDED ? stream.stride.as<T>() : T(1);
    lane_ = stream.packed + u64(tile.number) * WIDTH * LANES + lane();
    if constexpr (HELD) {
#pragma unroll
      for (u32 word = 0; word < WIDTH; word++) words_[word] = load(lane_ + word * LANES);
      words_[WIDTH] = 0;
    } else {
      prefetch(lane_ - lane(), WIDTH * 4 * LANES);
    }
  }

  FLETCH_FN T at(u32 row) const {
    if constexpr (WIDTH == 0) return reference_;
    const u32 bit = row * WIDTH;
    if constexpr (HELD) {
      const u32 high = bit % 32 + WIDTH > 32 ? words_[bit / 32 + 1] : 0;
      return reference_ + stride_ * T(funnel_right(words_[bit / 32], high, bit) & low_bits(WIDTH));
    }
    return reference_ + stride_ * T(read_word(lane_, LANES, bit, WIDTH));
  }

 private:
  T reference_, stride_;
  const u32* lane_;
  u32 words_[HELD ? WIDTH + 1 : 1];
};

// A thread's lane of integers in any encoding. This is most of a general kernel's code, and of the
// time that it takes to compile, so all inputs share one copy for each size.
template <class T>
FLETCH_CALLED Fault decode_lane(const Ints& ints, Tile tile, void* shared, T* lane) {
  auto& scratch = *static_cast<Scratch<sizeof(T), 1, true>*>(shared);
  Fault fault = NO_FAULT;
  IntsCursor<T, 1, ALL_FEATURES> cursor(ints, tile.number, tile.len, scratch, fault);
#pragma unroll 1
  for (u32 base = 0; base < tile.len; base += Step<T, 1>::LEN) {
    Step<T, 1> step;
    cursor.read(base, step, scratch, fault);
#pragma unroll
    for (int k = 0; k < Step<T, 1>::HELD; k++) lane[base / LANES + k] = step.x[k];
  }
  return fault;
}

// Takes a lane of integers through the chunk's map and its patches. `codes` may be `lane` itself.
template <class T, class Code>
FLETCH_FN void map_lane(const ValuesChunk& chunk, u32 map, Tile tile, T* scratch, const Code* codes,
                        T* lane, Fault& fault) {
  Mapper<T, Code> mapper(chunk, map, tile.number, tile.len, fault);
#pragma unroll 1
  for (u32 base = 0; base < tile.len; base += Step<T, 1>::LEN) {
    Step<Code, 1> from;
    Step<T, 1> to;
#pragma unroll
    for (int k = 0; k < Step<T, 1>::HELD; k++) from.x[k] = codes[base / LANES + k];
    mapper.apply(base, from, to, scratch, fault);
#pragma unroll
    for (int k = 0; k < Step<T, 1>::HELD; k++) lane[base / LANES + k] = to.x[k];
  }
}

// A lane of values in any encoding.
template <class T>
FLETCH_CALLED Fault decode_lane(const ValuesChunk& chunk, Tile tile, void* shared, T* lane) {
  if constexpr (sizeof(T) == 16) {
    if (chunk.stored == 8) {
      u64 narrow[LANES];
      const Fault fault = decode_lane(chunk, tile, shared, narrow);
#pragma unroll 4
      for (u32 row = 0; row < LANES; row++) lane[row] = i64(narrow[row]);
      return fault;
    }
  }
  const u32 map = chunk.map;
  T* scratch = static_cast<T*>(shared);
  if (sizeof(T) != 4 && map == DICTIONARY) {
    u32 codes[LANES];
    Fault fault = decode_lane(chunk.ints, tile, shared, codes);
    map_lane(chunk, DICTIONARY, tile, scratch, codes, lane, fault);
    return fault;
  }
  Fault fault = decode_lane(chunk.ints, tile, shared, lane);
  if (map != NO_MAP) map_lane(chunk, map, tile, scratch, lane, lane, fault);
  return fault;
}

// A `ValuesChunk`, or the `Ints` of a dictionary's codes, in any encoding. The lane is kept in the
// thread's local memory.
template <class T, class Chunk>
class AnyInput {
 public:
  template <class R>
  FLETCH_FN AnyInput(const Source& source, Tile tile, R& reader) {
    const Chunk& chunk = *static_cast<const Chunk*>(source.chunk);
    if (const Fault fault = decode_lane(chunk, tile, &reader.scratch, lane_)) reader.fault = fault;
  }

  FLETCH_FN T at(u32 row) const { return lane_[row]; }

 private:
  T lane_[LANES];
};

// Bit `row` of the low half says whether the mask has that row of this lane. The high half is a fault.
FLETCH_CALLED u64 decode_bits(const Mask& mask, Tile tile, void* scratch) {
  if (mask.form == ALL_ROWS) return ~0u;
  Fault fault = NO_FAULT;
  const u32 word = mask_word(mask, tile.number, tile.len, static_cast<u32*>(scratch), fault);
  u32 bits = 0;
#pragma unroll 8
  for (u32 row = 0; row < LANES; row++) bits |= (shuffle(word, row) >> lane() & 1) << row;
  return u64(fault) << 32 | bits;
}

// Validity, or booleans.
class MaskInput {
 public:
  template <class R>
  FLETCH_FN MaskInput(const void* chunk, Tile tile, R& reader) {
    const u64 both = decode_bits(static_cast<const MaskChunk*>(chunk)->mask, tile, &reader.scratch);
    if (both >> 32) reader.fault = Fault(both >> 32);
    bits_ = both;
  }

  FLETCH_FN bool at(u32 row) const { return bits_ >> row & 1; }

 private:
  u32 bits_;
};

// The validity of chunks that have no nulls.
struct AllValid {
  template <class R>
  FLETCH_FN AllValid(const void*, Tile, R&) {}

  FLETCH_FN bool at(u32) const { return true; }
};

}  // namespace fletch
