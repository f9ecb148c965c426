// Makes and combines lists of rows. The twin of `src/relational/lists.rs`.
#include "relational/vector.cuh"

using namespace fletch;

constexpr u32 WARPS = ROW_THREADS / LANES;

// With more, the single block that adds up the blocks' totals has less to do.
constexpr u32 ROWS_PER_THREAD = 8;

constexpr u64 MAX_ROWS = 2147483647;

// One thread takes about a second to follow so many links. A longer chain counts as too many rows.
constexpr u32 LONGEST_CHAIN = 1 << 21;

// Lists each row once for each of its matches, in order. A row has one match if `flags` has the
// `wanted` value for it, where a null is false. With `heads`, it has those of a chain instead.
struct Expand {
  Vector flags;
  u64 wanted;
  const u32* heads;
  const u32* next;  // Null if no chain has a second link.
  u64 rows;
  u64* totals;  // For each block: its matches, and then those of the blocks before it.
  u64* so_far;  // The matches of the warps that have ended.
  u32* out_rows;
  u32* out_matches;  // Or null.

  FLETCH_FN u64 row(u32 k) const {
    return (u64(block_index()) * WARPS + warp_index()) * (ROWS_PER_THREAD * LANES) + k * LANES + lane();
  }

  FLETCH_FN u32 first(u64 row) const {
    if (row >= rows) return NO_ROW;
    if (heads) return load(heads + row);
    const u32 at = flags.place(row);
    return (at != NO_ROW && flags.get<u8>(at)) == bool(wanted) ? 0 : NO_ROW;
  }

  FLETCH_FN u32 after(u32 match) const { return next ? load(next + match) : NO_ROW; }

  FLETCH_FN u32 count(u32 match) const {
    u32 count = 0;
    for (; match != NO_ROW && count <= LONGEST_CHAIN; match = after(match)) count++;
    return count <= LONGEST_CHAIN ? count : MAX_ROWS + 1;
  }
};

FLETCH_KERNEL(ROW_THREADS, 4) count_matches(const Expand work) {
  // Counting all pairs of a large cross join would take hours, and the host refuses it anyway.
  if (work.next && warp_any(shared_word(*work.so_far) > MAX_ROWS)) {
    if (lane() == 0) fetch_add(work.totals + block_index(), MAX_ROWS);
    return;
  }
  u32 firsts[ROWS_PER_THREAD];
#pragma unroll
  for (u32 k = 0; k < ROWS_PER_THREAD; k++) firsts[k] = work.first(work.row(k));
  u64 total = 0;
#pragma unroll
  for (u32 k = 0; k < ROWS_PER_THREAD; k++) total += total <= MAX_ROWS ? work.count(firsts[k]) : 0;
  total = warp_sum(total);
  if (lane() != 0 || total == 0) return;
  fetch_add(work.totals + block_index(), total);
  if (work.next) fetch_add(work.so_far, total);
}

struct RunningTotal {
  u64* totals;  // It has one more, for the sum of all.
  u64 count;
};

constexpr u32 TOTAL_THREADS = 1024;

// Replaces each total by the sum of those before it, with one block.
FLETCH_KERNEL(TOTAL_THREADS, 1) running_total(const RunningTotal work) {
  FLETCH_SHARED u64 of_warps[TOTAL_THREADS / LANES];
  u64 carry = 0;
  for (u64 base = 0; base <= work.count; base += TOTAL_THREADS) {
    const u64 i = base + thread_index(), total = i < work.count ? work.totals[i] : 0;
    const u64 through = running_sum(total);
    if (lane() == LANES - 1) of_warps[warp_index()] = through;
    sync_block();
    const u64 of_warp = of_warps[lane()], warps_through = running_sum(of_warp);
    const u64 before = shuffle(warps_through - of_warp, warp_index());
    if (i <= work.count) work.totals[i] = carry + before + through - total;
    carry += shuffle(warps_through, LANES - 1);
    sync_block();
  }
}

// The host has seen that all matches together fit a `u32`.
FLETCH_KERNEL(ROW_THREADS, 4) list_matches(const Expand work) {
  FLETCH_SHARED u32 of_warps[WARPS];
  u32 start = work.totals[block_index()];
  if (start == work.totals[block_index() + 1]) return;
  u32 firsts[ROWS_PER_THREAD], counts[ROWS_PER_THREAD], total = 0;
#pragma unroll
  for (u32 k = 0; k < ROWS_PER_THREAD; k++) firsts[k] = work.first(work.row(k));
#pragma unroll
  for (u32 k = 0; k < ROWS_PER_THREAD; k++) total += counts[k] = work.count(firsts[k]);
  total = warp_sum(total);
  if (lane() == 0) of_warps[warp_index()] = total;
  sync_block();
  for (u32 warp = 0; warp < warp_index(); warp++) start += of_warps[warp];
#pragma unroll
  for (u32 k = 0; k < ROWS_PER_THREAD; k++) {
    const u32 through = running_sum(counts[k]);
    u32 at = start + through - counts[k];
    for (u32 match = firsts[k]; match != NO_ROW; match = work.after(match), at++) {
      work.out_rows[at] = work.row(k);
      if (work.out_matches) work.out_matches[at] = match;
    }
    start += shuffle(through, LANES - 1);
  }
}

struct Listed {
  const u32* list;
  u64 len;
  const u32* from;
  void* out;
};

// `out[i] = from[list[i]]`. `out` may be `list`.
FLETCH_KERNEL(ROW_THREADS, 4) compose(const Listed work) {
  const u64 i = thread_row();
  if (i >= work.len) return;
  const u32 row = work.list[i];
  static_cast<u32*>(work.out)[i] = row == NO_ROW ? NO_ROW : load(work.from + row);
}

// `out[list[i]] = i`.
FLETCH_KERNEL(ROW_THREADS, 4) invert(const Listed work) {
  const u64 i = thread_row();
  if (i < work.len) static_cast<u32*>(work.out)[load(work.list + i)] = i;
}

// Sets the byte of each row that is listed.
FLETCH_KERNEL(ROW_THREADS, 4) mark(const Listed work) {
  const u64 i = thread_row();
  const u32 row = i < work.len ? load(work.list + i) : NO_ROW;
  u8* const flags = static_cast<u8*>(work.out);
  // Many stores to one address would queue.
  if (row != NO_ROW && !flags[row]) flags[row] = 1;
}

struct Sequence {
  u32* out;
  u64 first, len;
};

FLETCH_KERNEL(ROW_THREADS, 4) sequence(const Sequence work) {
  const u64 i = thread_row();
  if (i < work.len) work.out[i] = work.first + i;
}

// Copies a vector's rows in their order, at another width if need be. A null gives zeros.
struct Flatten {
  Vector vector;
  u64 rows;
  void* out;
  u64 out_size;
  u8* valid;  // Or null.
};

FLETCH_KERNEL(ROW_THREADS, 4) flatten(const Flatten work) {
  const u64 row = thread_row();
  if (row >= work.rows) return;
  const u32 at = work.vector.place(row);
  store_integer(work.out, work.out_size, row, at == NO_ROW ? 0 : work.vector.integer(at));
  if (work.valid) work.valid[row] = at != NO_ROW;
}

struct CopyTexts {
  const Text* texts;
  const u64* offsets;
  u64 rows;
  u8* out;
};

FLETCH_KERNEL(ROW_THREADS, 4) copy_texts(const CopyTexts work) {
  const u64 row = thread_row();
  if (row >= work.rows) return;
  const Text text = load(work.texts + row);
  u8* const out = work.out + load(work.offsets + row);
  for (u64 i = 0; i < text.len; i++) out[i] = load(text.bytes + i);
}
