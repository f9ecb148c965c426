// Streams in tiers. `codec/src/tile/tiers/mod.rs` has a picture of a tile.
#pragma once

#include "codec/pack.cuh"

namespace fletch {

constexpr u32 MAX_TIERS = 6;

// A stream's tiers, and one of its tiles. Bits are counted from `words`.
struct Ladder {
  const u32* words;
  const u16* list;
  u32 options, widths;
  u32 first_bit, end_bit, len;

  FLETCH_FN void open(const Stream& stream, u32 tile, Fault& fault) {
    constexpr u32 LONGEST = TILE * (MAX_TIERS + 32) / 8;
    const Span span = span_at(stream.starts, tile, stream.packed_bytes, LONGEST, BAD_WIDTH, fault);
    words = stream.packed + span.start / 4;
    list = static_cast<const u16*>(stream.references);
    options = stream.options;
    widths = stream.width;
    first_bit = span.start % 4 * 8;
    end_bit = first_bit + 8 * span.len();
    len = tile_len(stream.count, tile);
  }

  FLETCH_FN u32 tiers() const { return options >> TIER_COUNT_AT & 7; }
  FLETCH_FN u32 listed() const { return options >> LISTED_TIERS_AT & 7; }
  FLETCH_FN u32 shift() const { return options >> LIST_SHIFT_AT & 31; }
  FLETCH_FN u32 width(u32 tier) const { return widths >> 5 * tier & 31; }

  // What the tier after this one adds to its payloads.
  FLETCH_FN u32 next_base(u32 tier, u32 base) const {
    return tier + 1 == listed() ? 0 : base + (1u << width(tier));
  }

  FLETCH_FN u32 bits_at(u32 bit, u32 count) const {
    return count ? read_word(words, 1, bit, count) : 0;
  }

  // Past the tile's end there are zeros.
  FLETCH_FN u32 word(u32 index) const { return 32 * index < end_bit ? load(words + index) : 0; }

  // The payloads of four neighbours, which start at `bit`. One whose bit is set in `absent` has none,
  // and is given any.
  FLETCH_FN Vec<u32, 4> four_payloads(u32 bit, u32 width, u32 absent) const {
    const u32 kept = low_bits(width);
    Vec<u32, 4> four;
    if (width <= 16) {
      const u32 middle = word(bit / 32 + 1);
      u32 low = funnel_right(word(bit / 32), middle, bit);
      u32 high = funnel_right(middle, word(bit / 32 + 2), bit);
#pragma unroll
      for (int j = 0; j < 4; j++) {
        const u32 used = absent >> j & 1 ? 0 : width;
        four.at[j] = low & kept;
        low = funnel_right(low, high, used);
        high >>= used;
      }
    } else {
#pragma unroll
      for (int j = 0; j < 4; j++) {
        four.at[j] = funnel_right(word(bit / 32), word(bit / 32 + 1), bit) & kept;
        bit += absent >> j & 1 ? 0 : width;
      }
    }
    return four;
  }

  FLETCH_FN u32 look_up(u32 index) const {
    return u32(load(list + (index >> shift()))) << shift() | (index & low_bits(shift()));
  }

  template <class T>
  FLETCH_FN T unfold(u32 number) const {
    return options & FOLDED ? T(i32(number >> 1 ^ (0 - (number & 1)))) : T(number);
  }
};

FLETCH_FN u32 whole_bytes(u32 bits) { return (bits + 7) & ~7u; }

FLETCH_FN u32 ones_between(const Ladder& ladder, u32 from, u32 to) {
  u32 ones = 0;
#pragma unroll 1
  for (; from < to; from += 32) ones += count_ones(ladder.bits_at(from, least(to - from, 32u)));
  return ones;
}

// The sum of the numbers in the slots from `from` up to `to`, found by one thread.
template <class T>
FLETCH_CALLED T sum_in_tiers(Ladder ladder, u32 from, u32 to, Fault& fault) {
  T sum = 0;
  u32 bit = ladder.first_bit, count = ladder.len, base = 0;
#pragma unroll 1
  for (u32 tier = 0; from < to; tier++) {
    const bool has_mask = tier + 1 < ladder.tiers();
    const u32 width = ladder.width(tier);
    const u32 payloads = bit + (has_mask ? whole_bytes(count) : 0);
    if (payloads > ladder.end_bit) break;
    const u32 before = has_mask ? ones_between(ladder, bit, bit + from) : 0;
    const u32 through = has_mask ? before + ones_between(ladder, bit + from, bit + to) : 0;
    if (payloads + (to - through) * width > ladder.end_bit) break;
#pragma unroll 1
    for (u32 k = from - before; k < to - through; k++) {
      const u32 index = base + ladder.bits_at(payloads + k * width, width);
      sum += ladder.unfold<T>(tier < ladder.listed() ? ladder.look_up(index) : index);
    }
    if (through == before) return sum;
    const u32 deeper = through + ones_between(ladder, bit + to, bit + count);
    bit = payloads + whole_bytes((count - deeper) * width);
    base = ladder.next_base(tier, base);
    count = deeper;
    from = before;
    to = through;
  }
  if (from < to) fault = BAD_WIDTH;
  return sum;
}

// Gives the numbers of one tile with a whole warp, a step at a time and in any order.
//
// A mask has at most one word for each lane, so the masks stay in registers. A value finds its bit
// and its rank in each by shuffles, and then reads one payload.
class TiersCursor {
 public:
  FLETCH_FN void open(const Stream& stream, u32 tile, Fault& fault) {
    ladder_.open(stream, tile, fault);
    u32 bit = ladder_.first_bit, count = ladder_.len, base = 0;
    const u32 last = ladder_.tiers() - 1;
    payloads_ = base_ = 0;
#pragma unroll
    for (u32 tier = 0; tier < MAX_TIERS; tier++) {
      if (tier > last) break;
      u32 deeper = 0;
      if (tier + 1 < MAX_TIERS && tier < last) {
        const bool is_inside = bit + whole_bytes(count) <= ladder_.end_bit && count > 32 * lane();
        const u32 bits = is_inside ? least(count - 32 * lane(), 32u) : 0;
        masks_[tier] = ladder_.bits_at(bit + 32 * lane(), bits);
        const u32 through = running_sum(count_ones(masks_[tier]));
        ones_before_[tier] = through - count_ones(masks_[tier]);
        deeper = shuffle(through, LANES - 1);
        bit += whole_bytes(count);
      }
      if (lane() == (tier == last ? 0 : tier + 1)) {
        payloads_ = bit << 8 | u32(tier < ladder_.listed()) << 5 | ladder_.width(tier);
        base_ = base;
      }
      bit += whole_bytes((count - deeper) * ladder_.width(tier));
      base = ladder_.next_base(tier, base);
      count = deeper;
    }
    if (bit != ladder_.end_bit) {
      // With no width and no list, nothing is read.
      fault = BAD_WIDTH;
      payloads_ = 0;
    }
  }

  // The step at `first`. Slots past the end repeat the last.
  template <class T, int V>
  FLETCH_FN void read(u32 first, Step<T, V>& step) const {
    constexpr int HELD = Step<T, V>::HELD;
    // A position among the values that reach a tier. Once a value stays in one, the bits above say
    // which lane knows that tier, and the position is among its payloads.
    u32 places[HELD];
#pragma unroll
    for (int k = 0; k < HELD; k++) places[k] = least(first + step.place(k), ladder_.len - 1);
#pragma unroll
    for (u32 tier = 0; tier + 1 < MAX_TIERS; tier++) {
      if (tier + 1 >= ladder_.tiers()) break;
#pragma unroll
      for (int k = 0; k < HELD; k++) {
        const u32 place = places[k];
        const u32 through = funnel_left(0, shuffle(masks_[tier], place / 32), ~place);
        const u32 ones = shuffle(ones_before_[tier], place / 32) + count_ones(through);
        const u32 next = i32(through) < 0 ? ones - 1 : (tier + 1) * TILE + place - ones;
        places[k] = place < TILE ? next : place;
      }
    }
#pragma unroll
    for (int k = 0; k < HELD; k++) {
      const u32 payloads = shuffle(payloads_, places[k] / TILE), width = payloads % 32;
      const u32 bit = (payloads >> 8) + places[k] % TILE * width;
      u32 number = shuffle(base_, places[k] / TILE) + ladder_.bits_at(bit, width);
      if (payloads & 32) number = ladder_.look_up(number);
      step.x[k] = ladder_.unfold<T>(number);
    }
  }

  // Writes the tile's folded numbers to shared memory, for `read_unpacked`. This goes from the last
  // tier to the first, so a value costs time only in the tiers that it reaches.
  FLETCH_FN void unpack(u32* numbers) const {
    const u32 last = ladder_.tiers() - 1;
#pragma unroll 1
    for (u32 tier = last + 1; tier-- > 0;) {
      u32 mask = 0, ones_before = 0, count = ladder_.len;
#pragma unroll
      for (u32 k = 0; k + 1 < MAX_TIERS; k++) {
        if (k + 1 == tier) count = shuffle(ones_before_[k] + count_ones(masks_[k]), LANES - 1);
        if (k == tier && k < last) {
          mask = masks_[k];
          ones_before = ones_before_[k];
        }
      }
      unpack_tier(tier == last ? 0 : tier + 1, mask, ones_before, count, numbers);
    }
  }

  // The step at `first`. Slots past the end hold any number.
  template <class T, int V>
  FLETCH_FN void read_unpacked(const u32* numbers, u32 first, Step<T, V>& step) const {
    Step<u32, V> folded;
    folded.read(numbers + first);
#pragma unroll
    for (int k = 0; k < Step<T, V>::HELD; k++) step.x[k] = ladder_.unfold<T>(folded.x[k]);
  }

 private:
  // Merges the payloads of the tier that lane `knower` knows with the deeper tiers' `numbers`. Those
  // only move up, so the merge starts at the end.
  FLETCH_FN void unpack_tier(u32 knower, u32 mask, u32 ones_before, u32 count, u32* numbers) const {
    constexpr u32 GROUP = 4 * LANES;
    const u32 payloads = shuffle(payloads_, knower), base = shuffle(base_, knower);
    const u32 width = payloads % 32;
#pragma unroll 1
    for (u32 group = (count + GROUP - 1) / GROUP; group-- > 0;) {
      const u32 place = GROUP * group + 4 * lane();
      const u32 word = shuffle(mask, place / 32), goes_on = word >> place % 32;
      const u32 ones = shuffle(ones_before, place / 32) + count_ones(word & low_bits(place % 32));
      const u32 bit = (payloads >> 8) + (place - ones) * width;
      Vec<u32, 4> four = ladder_.four_payloads(bit, width, goes_on);
#pragma unroll
      for (int j = 0; j < 4; j++) four.at[j] += base;
      if (payloads & 32) {
#pragma unroll
        for (int j = 0; j < 4; j++) four.at[j] = ladder_.look_up(four.at[j]);
      }
      const u32* deeper = numbers + ones;
#pragma unroll
      for (int j = 0; j < 4; j++) {
        load_if(goes_on >> j & 1, *deeper, four.at[j]);
        deeper += goes_on >> j & 1;
      }
      sync_warp();
      *reinterpret_cast<Vec<u32, 4>*>(numbers + place) = four;
    }
    sync_warp();
  }

  Ladder ladder_;
  // This lane's word of each mask, and the ones in the words before it.
  u32 masks_[MAX_TIERS - 1], ones_before_[MAX_TIERS - 1];
  // Lane 0 knows the last tier, and lane `t + 1` any other tier `t`: its first payload's bit, whether
  // it is listed and its width, and what it adds.
  u32 payloads_, base_;
};

}  // namespace fletch
