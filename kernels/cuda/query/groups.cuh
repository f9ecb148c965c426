// A hash table that numbers groups in the order in which they turn up. The same code serves a block,
// in shared memory, and the whole launch.
#pragma once

#include "query/atomic.cuh"

namespace fletch {

constexpr u32 NO_GROUP = ~0u;

template <int N>
FLETCH_FN u32 hash(const u64 (&key)[N]) {
  u64 state = 0;
#pragma unroll
  for (int k = 0; k < N; k++) state = (state ^ state >> 29 ^ key[k]) * 0x9e3779b97f4a7c15ull;
  return (state ^ state >> 32) * 0x9e3779b97f4a7c15ull >> 32;
}

struct Groups {
  // Each slot is empty, being filled, or `FIRST` more than a group's number.
  static constexpr u32 EMPTY = 0, BUSY = 1, FIRST = 2;

  u32* index;
  u32 index_mask;
  // It may pass `capacity`.
  u32* count;
  u32 capacity;
  // A group's key starts at `pitch` times its number.
  u64* keys;
  u32 pitch;

  // The group's number. `NO_GROUP` if there is no room for it, or none within so many slots.
  template <int N>
  FLETCH_FN u32 find(const u64 (&key)[N], u32 slot, u32 probes) const {
    u32 found = NO_GROUP;
    // A thread that takes a slot fills it within the same round, so a warp cannot wait for itself.
    while (probes > 0) {
      u32& entry = index[slot & index_mask];
      u32 seen = shared_word(entry);
      if (seen == EMPTY) {
        if (shared_word(*count) >= capacity) break;
        seen = compare_exchange(&entry, EMPTY, BUSY);
      }
      if (seen == EMPTY) {
        const u32 group = fetch_add(count, 1);
        if (group < capacity) {
          found = group;
#pragma unroll
          for (int k = 0; k < N; k++) atomic_store(keys + u64(group) * pitch + k, key[k]);
          publish_writes();
        }
        atomic_store(&entry, group < capacity ? FIRST + group : u32(EMPTY));
        probes = 0;
      } else if (seen != BUSY) {
        bool is_same = true;
#pragma unroll
        for (int k = 0; k < N; k++)
          is_same &= shared_word(keys[u64(seen - FIRST) * pitch + k]) == key[k];
        if (is_same) found = seen - FIRST;
        probes = is_same ? 0 : probes - 1;
        slot++;
      }
    }
    return found;
  }
};

}  // namespace fletch
