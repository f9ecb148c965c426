// Folds one vector into a state for each group. The twin of `src/relational/group.rs`.
#include "query/states.cuh"
#include "relational/vector.cuh"

using namespace fletch;

enum Fold : u32 { FOLD_COUNT, FOLD_SUM, FOLD_LEAST, FOLD_GREATEST, FOLD_SQUARES };

// A block keeps this many states in shared memory, which is 32 KiB.
constexpr u32 SHARED_STATES = 2048;

struct Folding {
  Vector vector;       // Without values, every row counts.
  const u32* groups;   // Null if there is just one.
  u64 rows, threads, group_count, fold;
  u64* states;  // Zeros. A sum of integers has two words, and the others one.
  // For `FOLD_SQUARES`, which adds up the squared distances from each group's mean.
  const double* sums;
  const u64* counts;
  const double* least_values;
  const double* greatest_values;
  u32* inexact;

  FLETCH_FN bool is_float_sum() const {
    return fold == FOLD_SQUARES || (fold == FOLD_SUM && vector.storage == FLOATS);
  }
  FLETCH_FN u32 words() const { return fold == FOLD_SUM && !is_float_sum() ? 2 : 1; }

  // What the value at `at` adds to its group. A least value is the greatest of the complements.
  FLETCH_FN u128 term(u32 at, u32 group) const {
    if (fold == FOLD_COUNT) return 1;
    if (vector.storage == FLOATS) {
      const double x = vector.real(at);
      // Processors differ in which NaN a sum gives, and DataFusion's extremes start from finite ones.
      if (!(x - x == 0)) *inexact = 1;
      if (fold == FOLD_SUM) return bit_cast<u64>(x);
      if (fold == FOLD_SQUARES) {
        // The mean of equal values may be rounded to another.
        const bool are_equal = least_values[group] == greatest_values[group];
        const double distance = are_equal ? 0 : x - sums[group] / counts[group];
        return bit_cast<u64>(distance * distance);
      }
    }
    const i128 x = vector.rank(at);
    if (fold == FOLD_SUM) return x;
    if (x != i64(x)) *inexact = 1;
    const u64 key = u64(x) ^ 1ull << 63;
    return fold == FOLD_LEAST ? ~key : key;
  }

  // The second word of the state stands `pitch` after the first.
  FLETCH_FN void add(u64* state, u32 pitch, u128 x) const {
    if (is_float_sum()) atomic_add(reinterpret_cast<double*>(state), bit_cast<double>(u64(x)));
    else if (fold == FOLD_SUM) add_limbs<4>(state, pitch, x);
    // Rows are numbered in 32 bits, so a count needs no more.
    else if (fold == FOLD_COUNT) fetch_add(reinterpret_cast<u32*>(state), u32(x));
    else atomic_max(state, u64(x));
  }

  template <class F>
  FLETCH_FN void for_each_term(F visit) const {
#pragma unroll 2
    for (u64 row = thread_row(); row < rows; row += threads) {
      const u32 at = vector.values ? vector.place(row) : 0;
      const u32 group = groups ? load(groups + row) : 0;
      if (at != NO_ROW) visit(group, term(at, group));
    }
  }
};

FLETCH_KERNEL(ROW_THREADS, 4) fold_many(const Folding work) {
  work.for_each_term([&](u32 group, u128 x) { work.add(work.states + u64(group) * work.words(), 1, x); });
}

// For up to `SHARED_STATES` groups. Where there is room, lanes have their own copies of a state.
FLETCH_KERNEL(ROW_THREADS, 4) fold_few(const Folding work) {
  FLETCH_SHARED u64 states[2 * SHARED_STATES];
  u32 copies = LANES;
  while (copies * work.group_count > SHARED_STATES) copies /= 2;
  const u32 used = copies * work.group_count;
  for (u32 i = thread_index(); i < used; i += ROW_THREADS) states[i] = states[SHARED_STATES + i] = 0;
  sync_block();
  work.for_each_term([&](u32 group, u128 x) {
    work.add(states + group * copies + lane() % copies, SHARED_STATES, x);
  });
  sync_block();
  for (u32 i = thread_index(); i < used; i += ROW_THREADS) {
    const u128 x = u128(states[SHARED_STATES + i]) << 64 | states[i];
    if (x != 0) work.add(work.states + i / copies * work.words(), 1, x);
  }
}

// Turns the states of least or greatest values into an `i64` or a `double` each.
FLETCH_KERNEL(ROW_THREADS, 4) finish_extremes(const Folding work) {
  const u64 group = thread_row();
  if (group >= work.group_count) return;
  const u64 key = work.states[group], rank = (work.fold == FOLD_LEAST ? ~key : key) ^ 1ull << 63;
  work.states[group] = work.vector.storage == FLOATS ? flip_ordered(rank) : rank;
}
