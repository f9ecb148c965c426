// Decodes one brick with a whole warp. The twin of `codec/src/tile/bricks/`.
//
// First each lane reads the codes of one group, and sums its residuals. Then each lane takes one cell
// of every group, and sums along the other axes in its own registers.
#pragma once

#include "codec/bricks/grid.cuh"
#include "codec/values.cuh"

namespace fletch {

// One warp's shared memory. A group's last word is the sum of the groups before it.
using Cells = u32[LANES][CELL_PITCH];

// The position of the `n`th one of a word, from 1.
FLETCH_FN u32 select_one(u32 word, u32 n) {
  u32 at = 0;
#pragma unroll
  for (u32 half = 16; half > 0; half /= 2) {
    const u32 below = count_ones(word >> at & low_bits(half));
    at += below < n ? half : 0;
    n -= below < n ? below : 0;
  }
  return at;
}

class BrickCursor {
 public:
  // The brick must exist. `cells` is in use until the last `read`.
  FLETCH_FN BrickCursor(const BricksChunk& chunk, u32 brick, Cells& cells, Fault& fault)
      : corner(chunk.grid, brick), cells_(cells), shape_(chunk.grid.shape) {
    const Stream& stream = chunk.values.ints.stream;
    const Span span = span_at(stream.starts, brick, stream.packed_bytes, ~0u, BAD_BRICK, fault);
    if ((span.start | span.end) % 4 != 0) fault = BAD_BRICK;
    words_ = stream.packed + span.start / 4;
    len_ = least(span.len() / 4, 1u << 16);
    base_ = word(0);

    u32 code;
    const u32 head_len = read_head(chunk.grid, code, fault);
    const u32 count = code ? count_ones(present_) : 0, bits = code ? code - 1 : 0;
    // The low bytes and the counts of the groups, added up at once.
    const u32 own = (count * bits + 7) / 8 << 16 | count, through = running_sum(own);
    const u32 total = shuffle(through, LANES - 1), before = through - own;
    const u32 low_bit = 32 * head_len + 8 * (before >> 16);
    const u32 unary_bit = find_codes(32 * head_len + 8 * (total >> 16), before & 0xffff,
                                     total & 0xffff, fault);
    is_full_ = !warp_any(present_ != ~0u);
    if (is_full_) sum_group<true>(code, low_bit, unary_bit, fault);
    else sum_group<false>(code, low_bit, unary_bit, fault);
  }

  // Whether every cell lies within the grid, and is no hole.
  FLETCH_FN bool is_full() const { return is_full_; }

  // Gives this lane's cell of each group of a quarter. Quarters come in order. Returns a bit for each
  // that lies within the grid. `FULL` may be true only if `is_full`.
  template <bool FULL, class Code>
  FLETCH_FN u32 read(u32 quarter, Code (&integers)[8]) {
    // Multiplying by these stands in for a branch on the shape.
    const u32 sums_lines = shape_ != SERIES_SHAPE, sums_planes = shape_ == BLOCK_SHAPE;
    if (sums_planes) line_sum_ = 0;
    u32 inside = 0;
#pragma unroll
    for (u32 k = 0; k < 8; k++) {
      const u32 group = 8 * quarter + k;
      const bool is_present = FULL || shuffle(present_, group) >> lane() & 1;
      const u32 own = cells_[group][lane()] + cells_[group][LANES];
      line_sum_ = line_sum_ * sums_lines + (is_present ? own : 0);
      plane_sums_[k] = plane_sums_[k] * sums_planes + (is_present ? line_sum_ : 0);
      const Code hole = Code(1) << (8 * sizeof(Code) - 1);
      integers[k] = is_present ? Code(i32(base_ + plane_sums_[k])) : hole;
      inside |= (FULL ? 1 : shuffle(corner.inside, group) >> lane() & 1) << k;
    }
    return inside;
  }

  const Corner corner;

 private:
  // Past the brick's end there are zeros.
  FLETCH_FN u32 word(u32 index) const { return index < len_ ? load(words_ + index) : 0; }

  // Finds the code and the present cells of this lane's group. Returns the words that it has read.
  FLETCH_FN u32 read_head(const Grid& grid, u32& code, Fault& fault) {
    const u32 head = word(1), planes = least(head >> 8 & 255, 7u);
    u32 at = 2, holes = len_ == 0 ? ~0u : 0;
    code = head & 255;
    for (u32 plane = 0; plane < planes; plane++) code += (word(at++) >> lane() & 1) << plane;
    if (head >> 16 & 1) {
      const u32 changed = word(at++);
      const u32 beside = holes_distance(grid) == 1 ? ~0u : 0x01010101u << lane() % 8;
      const u32 sources = changed & beside & low_bits(lane() + 1);
      if (sources) holes = word(at + count_ones(changed & low_bits(31 - leading_zeros(sources))));
      at += count_ones(changed);
    }
    if (planes > 6 || (head >> 16 & 255) > 1 || code > 32 || (len_ > 0 && at > len_)) {
      fault = BAD_BRICK;
      code = 0;
    }
    present_ = corner.inside & ~holes;
    return at;
  }

  // The bit that follows the first `before` of the `total` unary codes from `first_bit` on.
  FLETCH_FN u32 find_codes(u32 first_bit, u32 before, u32 total, Fault& fault) const {
    constexpr u32 EACH = 4;
    const u32 first = first_bit / 32;
    const auto unary = [&](u32 index) {
      return word(first + index) & (index == 0 ? ~low_bits(first_bit % 32) : ~0u);
    };
    u32 ones = 0;
#pragma unroll
    for (u32 k = 0; k < EACH; k++) ones += count_ones(unary(EACH * lane() + k));
    const u32 through = running_sum(ones);
    const bool fits = len_ == 0 || (first_bit <= 32 * len_ && len_ - first <= EACH * LANES);
    if (shuffle(through, LANES - 1) != total || !fits) fault = BAD_BRICK;

    u32 owner = 0;
#pragma unroll
    for (u32 by = LANES / 2; by > 0; by /= 2)
      owner += shuffle(through, owner + by - 1) < before ? by : 0;
    u32 rest = before - shuffle(through - ones, owner), index = EACH * owner;
    u32 found = unary(index);
#pragma unroll
    for (u32 k = 1; k < EACH; k++) {
      if (count_ones(found) < rest) {
        rest -= count_ones(found);
        found = unary(++index);
      }
    }
    return before == 0 ? first_bit : 32 * (first + index) + select_one(found, rest) + 1;
  }

  // Writes the running sum of this lane's residuals.
  template <bool FULL>
  FLETCH_FN void sum_group(u32 code, u32 low_bit, u32 unary_bit, Fault& fault) {
    // A group of zeros reads like one whose codes are all a single 1.
    u32 held[4], window[3];
#pragma unroll
    for (u32 k = 0; k < 4; k++) held[k] = code ? word(unary_bit / 32 + k) : ~0u;
#pragma unroll
    for (u32 k = 0; k < 3; k++) window[k] = funnel_right(held[k], held[k + 1], unary_bit);

    const u32 bits = code ? code - 1 : 0, kept = low_bits(bits), scale = 1u << bits;
    u32 next = low_bit / 32 + 2, low = word(next - 2), high = word(next - 1), bit = low_bit % 32;
    u32 sum = 0, longest = 0;
    constexpr int UNROLLED = FULL ? 32 : 4;
#pragma unroll UNROLLED
    for (u32 cell = 0; cell < LANES; cell++) {
      if (FULL || present_ >> cell & 1) {
        const u32 used = count_ones(window[0] ^ (window[0] - 1));
        longest = greatest(longest, used);
        window[0] = funnel_right(window[0], window[1], used);
        window[1] = funnel_right(window[1], window[2], used);
        window[2] = funnel_right(window[2], 0, used);
        const u32 number = (used - 1) * scale + (funnel_right(low, high, bit) & kept);
        sum += number >> 1 ^ (0 - (number & 1));
        bit += bits;
        if (bit >= 32) {
          bit -= 32;
          low = high;
          high = word(next++);
        }
      }
      cells_[lane()][cell] = sum;
    }
    if (longest > MAX_QUOTIENT + 1) fault = BAD_BRICK;
    cells_[lane()][LANES] = running_sum(sum) - sum;
    sync_warp();
  }

  Cells& cells_;
  const u32 shape_;
  const u32* words_;
  u32 len_, base_;
  u32 present_;  // Of this lane's group.
  bool is_full_;
  u32 line_sum_ = 0, plane_sums_[8] = {};
};

// Calls `visit(quarter, values, inside)` with this lane's values of each quarter, but for their
// patches. `inside` has a bit for each that lies within the grid.
template <class T, bool FULL, class F>
FLETCH_FN void for_each_quarter(const ValuesChunk& chunk, BrickCursor& cursor, Fault& fault,
                                F visit) {
  const u32 map = chunk.map;
#pragma unroll 1
  for (u32 quarter = 0; quarter < 4; quarter++) {
    T values[8];
    u32 inside;
    const auto is_inside = [&](int k) { return inside >> k & 1; };
    if (sizeof(T) != 4 && map == DICTIONARY) {
      u32 codes[8];
      inside = cursor.read<FULL>(quarter, codes);
      apply_map(chunk, DICTIONARY, codes, values, is_inside, fault);
    } else {
      T integers[8];
      inside = cursor.read<FULL>(quarter, integers);
      apply_map(chunk, map, integers, values, is_inside, fault);
    }
    visit(quarter, values, inside);
  }
}

}  // namespace fletch
