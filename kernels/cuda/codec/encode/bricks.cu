// Encodes floats within an error bound, as integers in bricks. VALUE is `u32` or `u64`.
//
// The floats that have no integer become holes, so in a chunk they must all be the same. A chunk with
// others, or with integers beyond 32 bits, gets a length of 0.
#include "codec/bricks/grid.cuh"
#include "codec/encode/pieces.cuh"
#include "codec/encode/quantize.cuh"

using namespace fletch;

constexpr u8 BRICKS_SPREAD = 7;

// Gives the 32 x 32 bits that the lanes hold, with rows and columns exchanged.
FLETCH_FN u32 transpose_bits(u32 word) {
  u32 kept = 0xffff;
#pragma unroll
  for (u32 by = LANES / 2; by > 0; kept ^= kept << (by /= 2)) {
    const u32 other = shuffle(word, lane() ^ by);
    word = lane() & by ? select_bits(kept, other >> by, word) : select_bits(kept, word, other << by);
  }
  return word;
}

// Reads this lane's cell of each group, as an integer. Returns a bit for each that is present.
FLETCH_FN u32 read_brick(const Pieces& args, const T* values, const Grid& grid, const Corner& corner,
                         u32 (&integers)[32], TilePlan& found) {
  const u32 inside = transpose_bits(corner.inside);
  const auto value_of = [&](u32 group) {
    return load(values + (corner.row_of(group) + lane() * grid.lag));
  };
  Lane x;
#pragma unroll
  for (u32 group = 0; group < 32; group++) x[group] = inside >> group & 1 ? value_of(group) : 0;
  const u32 holes = quantize_tile(args.quantizer, x) & inside, present = inside & ~holes;
  if (warp_any(holes != 0)) {
    for (u32 rest = holes; rest != 0; rest &= rest - 1)
      found.others.add(value_of(trailing_zeros(rest)));
    found.others = found.others.of_warp();
  }
  bool misfit = false;
#pragma unroll
  for (u32 group = 0; group < 32; group++) {
    integers[group] = x[group];
    misfit |= present >> group & 1 && T(i32(integers[group])) != x[group];
  }
  found.misfit = sizeof(T) == 8 && warp_any(misfit);
  return present;
}

// Takes the base from each integer, and differences across planes and lines. Returns the base.
FLETCH_FN u32 subtract_across_groups(u32 shape, u32 present, u32 (&integers)[32]) {
  u32 own_first = 0;
#pragma unroll
  for (int group = 31; group >= 0; group--)
    own_first = present >> group & 1 ? integers[group] : own_first;
  const u32 base = shuffle(own_first, warp_min(trailing_zeros(present) * LANES + lane()));

  u32 last_planes[8], last_line = 0;
#pragma unroll
  for (u32 group = 0; group < 32; group++) {
    if (group < 8) last_planes[group] = base;
    if (group % 8 == 0 && shape == BLOCK_SHAPE) last_line = 0;
    const bool is_present = present >> group & 1;
    const u32 across_planes = integers[group] - last_planes[group % 8];
    if (is_present && shape == BLOCK_SHAPE) last_planes[group % 8] = integers[group];
    integers[group] = across_planes - last_line;
    if (is_present && shape != SERIES_SHAPE) last_line = across_planes;
  }
  return base;
}

// Gives this lane's group as folded differences between its present cells, and 0 for the others.
FLETCH_FN void subtract_along_group(const u32* cells, u32 present, u32 (&numbers)[32]) {
  const u32 earlier = warp_ballot(present != 0) & low_bits(lane());
  const u32 own_last = cells[(31 - leading_zeros(present)) % 32];
  const u32 before = shuffle(own_last, 31 - leading_zeros(earlier));
  u32 last = earlier ? before : 0;
#pragma unroll
  for (u32 cell = 0; cell < 32; cell++) {
    const u32 own = present >> cell & 1 ? cells[cell] : last, difference = own - last;
    numbers[cell] = difference << 1 ^ u32(i32(difference) >> 31);
    last = own;
  }
}

// By the rule of the CPU's `tile/bricks/rice.rs`.
FLETCH_FN u32 choose_code(const u32 (&numbers)[32], u32 count) {
  u64 sum = 0;
  u32 most = 0;
#pragma unroll
  for (u32 cell = 0; cell < 32; cell++) {
    sum += numbers[cell];
    most = greatest(most, numbers[cell]);
  }
  if (most == 0) return 0;
  sum += count / 2;
  const u32 sum_bits = sum >> 32 ? 64 - leading_zeros(sum >> 32) : 32 - leading_zeros(sum);
  int bits = sum_bits - (32 - leading_zeros(count));
  if (bits < 0 || u64(count) << bits > sum) bits = greatest(bits - 1, 0);
  while (most >> bits > MAX_QUOTIENT) bits++;
  return bits + 1;
}

// The codes and the holes of all groups.
struct BrickHead {
  u32 least_code, planes, own_offset, changed, holes;

  FLETCH_FN BrickHead(const Grid& grid, u32 code, u32 present, u32 inside)
      : least_code(warp_min(present ? code : ~0u)), holes(inside & ~present) {
    own_offset = present ? code - least_code : 0;
    planes = 32 - leading_zeros(warp_or(own_offset));
    const u32 beside = shuffle_up(holes, holes_distance(grid));
    changed = warp_ballot(holes != (lane() < holes_distance(grid) ? 0 : beside));
  }

  FLETCH_FN u32 len() const { return 2 + planes + (changed ? 1 + count_ones(changed) : 0); }

  FLETCH_FN void write(u32 base, u32* words) const {
    for (u32 plane = 0; plane < planes; plane++) {
      const u32 bits = warp_ballot(own_offset >> plane & 1);
      if (lane() == 0) words[2 + plane] = bits;
    }
    if (changed >> lane() & 1) words[3 + planes + count_ones(changed & low_bits(lane()))] = holes;
    if (lane() != 0) return;
    words[0] = base;
    words[1] = least_code | planes << 8 | u32(changed != 0) << 16;
    if (changed) words[2 + planes] = changed;
  }
};

// Writes a brick of which this lane has one group. Returns its bytes.
FLETCH_FN u32 write_brick(const Grid& grid, u32 base, u32 inside, u32 present,
                          const u32 (&numbers)[32], u32* words) {
  const u32 count = count_ones(present), code = choose_code(numbers, count);
  const u32 bits = code ? code - 1 : 0, coded = code ? present : 0;
  u32 window[3] = {}, unary_bits = 0;
#pragma unroll
  for (int cell = 31; cell >= 0; cell--) {
    const u32 is_coded = coded >> cell & 1, quotient = numbers[cell] >> bits;
    const u32 used = quotient + is_coded;
    window[2] = funnel_left(window[1], window[2], used);
    window[1] = funnel_left(window[0], window[1], used);
    window[0] = window[0] << used | is_coded << quotient;
    unary_bits += used;
  }
  const u32 own = (count * bits + 7) / 8 << 16 | unary_bits, through = running_sum(own);
  const u32 total = shuffle(through, LANES - 1), before = through - own;
  const BrickHead head(grid, code, present, inside);
  const u32 first_unary = 32 * head.len() + 8 * (total >> 16);
  const u32 bytes = round_up(first_unary + (total & 0xffff), 32) / 8;
  clear_piece(words, bytes);
  head.write(base, words);
#pragma unroll
  for (u32 k = 0; k < 3; k++) {
    if (window[k]) or_word(words, first_unary + (before & 0xffff) + 32 * k, window[k]);
  }

  const u32 first_low = 32 * head.len() + 8 * (before >> 16), kept = low_bits(bits);
  u32 at = first_low / 32, held = first_low % 32, pending = 0;
#pragma unroll
  for (u32 cell = 0; cell < 32; cell++) {
    const u32 low = numbers[cell] & kept, shift = held;
    pending |= low << shift;
    held += present >> cell & 1 ? bits : 0;
    if (held >= 32) {
      atomic_or(words + at++, pending);
      pending = funnel_left(low, 0, shift);
      held -= 32;
    }
  }
  if (pending) atomic_or(words + at, pending);
  return bytes;
}

FLETCH_FN Grid grid_of(const Pieces& args, u32 chunk) {
  return args.rows_of(chunk) < args.chunk_rows ? args.grids[1] : args.grids[0];
}

// A warp for each brick.
FLETCH_KERNEL(FRAME_WARPS* LANES, BRICK_ENCODE_BLOCKS<sizeof(T)>) encode_pieces(const Pieces args) {
  FLETCH_SHARED u32 memory[FRAME_WARPS][PIECE_WORDS];
  u32* const words = memory[warp_index()];
  const u32 piece = own_piece();
  if (u64(piece) * args.step >= args.count) return;
  const u32 chunk = piece * args.step / args.chunk_pieces;
  const Grid grid = grid_of(args, chunk);
  const Corner corner(grid, piece * args.step - chunk * args.chunk_pieces);

  TilePlan found = {};
  u32 held[32];
  const T* const values = args.job.values[u64(chunk) * args.chunk_rows].at;
  const u32 present_by_cell = read_brick(args, values, grid, corner, held, found);
  if (warp_any(present_by_cell != 0)) {
    const u32 base = subtract_across_groups(grid.shape, present_by_cell, held);
#pragma unroll
    for (u32 group = 0; group < 32; group++) words[group * CELL_PITCH + lane()] = held[group];
    sync_warp();
    const u32 present = transpose_bits(present_by_cell);
    subtract_along_group(words + lane() * CELL_PITCH, present, held);
    sync_warp();
    found.bytes = write_brick(grid, base, corner.inside, present, held, words);
  }
  park(args, piece, words, found);
}

// A warp for each chunk.
FLETCH_KERNEL(LANES, 1) encode_plan(const Pieces args) {
  const u32 chunk = block_index();
  Extremes holes;
  ChunkPlan plan = plan_pieces(args, chunk, holes);
  if (holes.least < holes.greatest) plan.progress = SKIPPED;
  publish(args.job, chunk, plan, [&](Builder& out) {
    const Grid grid = grid_of(args, chunk);
    out.put(bit_cast<u64>(args.quantizer.step));
    out.put(holes.is_empty() ? T(0) : holes.least);
    out.put(BRICKS_SPREAD);
    out.put(u8(grid.shape));
    out.put(grid.height);
    out.put(grid.width);
    out.put(grid.lag);
    out.put(plan.packed_bytes);
    out.at.line_starts = out.index(4 * grid.bricks + 4);
    out.at.packed = out.bulk(plan.packed_bytes);
    out.put(0u);  // There are no patches.
  });
}
