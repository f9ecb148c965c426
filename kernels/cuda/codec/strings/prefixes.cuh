// Strings that begin as the one before them does.
#pragma once

#include "codec/strings/rows.cuh"

namespace fletch {

// Writes the `size` bytes of a tile's `rows`, and turns `starts[0..=rows]` from places in `tails` into
// places in `out`. The tails may be the last bytes of `out`: none is written over before it is read.
// Returns whether all is ASCII.
//
// Each row needs the one before it, so the warp takes one at a time, and each lane a byte of it.
FLETCH_FN bool join_prefixes(const Head& head, u32 tile, u32 rows, const u8* tails, u32* starts,
                             u8* out, u32 size, RowScratch& scratch, Fault& fault) {
  using S = Step<u8, 1>;
  IntsCursor<u8, 1, ALL_FEATURES> cursor(head.shared, tile, rows, scratch, fault);
  u32 written = 0, previous_len = 0, seen = 0;
  // This lane's byte of the row before. Reading it back would wait for its store.
  u32 previous = 0;
  S step;
#pragma unroll 1
  for (u32 first = 0; first < rows; first += LANES) {
    if (first % S::LEN == 0) cursor.read(first, step, scratch, fault);
    const u32 slot = first + lane();
    u32 own_shared = 0;
#pragma unroll
    for (int k = 0; k < S::HELD; k++) {
      if (slot < rows && first % S::LEN == k * LANES) own_shared = step.x[k];
    }
    const u32 own_len = slot < rows ? own_shared + starts[slot + 1] - starts[slot] : 0;
    const u32 through = written + running_sum(own_len);
    const u32 len_below = shuffle_up(own_len, 1);
    const bool is_long = own_shared > (lane() == 0 ? previous_len : len_below);
    if (warp_any(is_long || through > size)) {
      fault = BAD_LENGTH;
      return true;
    }
    sync_warp();
    if (slot < rows) starts[slot] = through - own_len;

    const u32 count = least(rows - first, LANES);
#pragma unroll 4
    for (u32 row = 0; row < count; row++) {
      const u32 shared = shuffle(own_shared, row), len = shuffle(own_len, row);
      if (lane() >= shared && lane() < len) seen |= previous = tails[lane() - shared];
      sync_warp();
      if (lane() < len) out[written + lane()] = previous;
#pragma unroll 1
      for (u32 done = LANES; done < len; done += LANES) {
        const u32 at = done + lane();
        u32 byte = 0;
        if (at < len) byte = at < shared ? out[written - previous_len + at] : tails[at - shared];
        sync_warp();
        if (at < len) out[written + at] = byte;
        seen |= byte;
      }
      tails += len - shared;
      written += len;
      previous_len = len;
    }
  }
  sync_warp();
  if (lane() == 0) starts[rows] = written;
  if (written != size && fault == NO_FAULT) fault = BAD_LENGTH;
  return !warp_any(seen & 0x80);
}

}  // namespace fletch
