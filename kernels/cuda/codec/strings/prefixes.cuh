// Strings that begin as the one before them does.
#pragma once

#include "codec/strings/rows.cuh"

namespace fletch {

// One row, for each lane to hold. `tail` and `start` are places in the tails and in the output.
struct PrefixedRow {
  u32 shared, len, tail, start;

  FLETCH_FN PrefixedRow of_lane(u32 from) const {
    return {shuffle(shared, from), shuffle(len, from), shuffle(tail, from), shuffle(start, from)};
  }
};

// Writes rows in order. Each needs the one before it, so each lane takes the same bytes of every row.
class PrefixJoiner {
 public:
  // So many bytes of the row before stay in registers. Reading them back would wait for their store.
  static constexpr u32 HELD = 2, SHORT_ROW = HELD * LANES;

  FLETCH_FN PrefixJoiner(const u8* tails, u8* out) : tails_(tails), out_(out) {}

  // The first `SHORT_ROW` bytes of the rows of `ROWS` lanes, whose loads are in flight together. With
  // more than one, none may be longer: its tail could be written over.
  template <u32 ROWS>
  FLETCH_FN void join_short(const PrefixedRow& own, u32 first_lane) {
    constexpr u32 AS_BEFORE = 256;
    u32 fresh[ROWS][HELD];
#pragma unroll
    for (u32 r = 0; r < ROWS; r++) {
      const PrefixedRow row = own.of_lane(first_lane + r);
#pragma unroll
      for (u32 k = 0; k < HELD; k++) {
        const u32 in_tail = k * LANES + lane() - row.shared;
        fresh[r][k] = in_tail < row.len - row.shared ? tails_[row.tail + in_tail] : AS_BEFORE;
      }
    }
    sync_warp();
#pragma unroll
    for (u32 r = 0; r < ROWS; r++) {
      const PrefixedRow row = own.of_lane(first_lane + r);
      u8* const to = out_ + row.start + lane();
#pragma unroll
      for (u32 k = 0; k < HELD; k++) {
        if (fresh[r][k] != AS_BEFORE) previous_[k] = fresh[r][k];
        if (k * LANES + lane() < row.len) to[k * LANES] = previous_[k];
        seen_ |= fresh[r][k];
      }
    }
  }

  // The other bytes of one row.
  FLETCH_FN void join_rest(const PrefixedRow& row, u32 previous_len) {
#pragma unroll 1
    for (u32 done = SHORT_ROW; done < row.len; done += LANES) {
      const u32 at = done + lane();
      u32 byte = 0;
      if (at < row.shared) byte = out_[row.start - previous_len + at];
      else if (at < row.len) byte = tails_[row.tail + at - row.shared];
      sync_warp();
      if (at < row.len) out_[row.start + at] = byte;
      seen_ |= byte;
    }
  }

  FLETCH_FN bool all_was_ascii() const { return !warp_any(seen_ & 0x80); }

 private:
  const u8* tails_;
  u8* out_;
  u32 previous_[HELD] = {}, seen_ = 0;
};

// Writes the `size` bytes of a tile's `rows`, and turns `starts[0..=rows]` from places in `tails` into
// places in `out`. The tails may be the last bytes of `out`: none is written over before it is read.
// Returns whether all is ASCII.
FLETCH_FN bool join_prefixes(const Head& head, u32 tile, u32 rows, const u8* tails, u32* starts,
                             u8* out, u32 size, RowScratch& scratch, Fault& fault) {
  using S = Step<u8, 1>;
  IntsCursor<u8, 1, ALL_FEATURES> cursor(head.shared, tile, rows, scratch, fault);
  PrefixJoiner joiner(tails, out);
  u32 written = 0, last_len = 0;
  S step;
#pragma unroll 1
  for (u32 first = 0; first < rows; first += LANES) {
    if (first % S::LEN == 0) cursor.read(first, step, scratch, fault);
    const u32 slot = first + lane();
    PrefixedRow own = {};
    if (slot < rows) {
#pragma unroll
      for (int k = 0; k < S::HELD; k++) {
        if (first % S::LEN == k * LANES) own.shared = step.x[k];
      }
      own.tail = starts[slot];
      own.len = own.shared + starts[slot + 1] - own.tail;
    }
    const u32 through = written + running_sum(own.len), len_below = shuffle_up(own.len, 1);
    const u32 previous_len = lane() == 0 ? last_len : len_below;
    if (warp_any(own.shared > previous_len || through > size)) {
      fault = BAD_LENGTH;
      return true;
    }
    own.start = through - own.len;
    written = shuffle(through, LANES - 1);
    last_len = shuffle(own.len, LANES - 1);
    sync_warp();
    if (slot < rows) starts[slot] = own.start;

    if (warp_any(own.len > PrefixJoiner::SHORT_ROW)) {
#pragma unroll 1
      for (u32 from = 0; from < LANES; from++) {
        joiner.join_short<1>(own, from);
        joiner.join_rest(own.of_lane(from), shuffle(previous_len, from));
      }
    } else {
#pragma unroll 1
      for (u32 from = 0; from < LANES; from += 8) joiner.join_short<8>(own, from);
    }
  }
  sync_warp();
  if (lane() == 0) starts[rows] = written;
  if (written != size && fault == NO_FAULT) fault = BAD_LENGTH;
  return joiner.all_was_ascii();
}

}  // namespace fletch
