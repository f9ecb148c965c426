// Aggregates without groups. Each thread keeps its states in registers.
//
// Like the other two kernels of queries, this follows a generated `Plan`: see `src/query/source.rs`.

namespace fletch {

struct Total {
  States<Plan> states = {};

  FLETCH_FN void add(u32, const u64 (&)[Plan::KEY_WORDS], const States<Plan>& row) {
    states.add(row);
  }
};

FLETCH_KERNEL(QUERY_WARPS * LANES, Plan::BLOCKS) query(const Arguments arguments) {
  FLETCH_SHARED Scratch<Plan::SIZE, 1, true> scratch[QUERY_WARPS];
  Total total;
  bool bad = false;
  for_each_tile(arguments, [&](const Source* sources, Part, Tile tile) {
    bad |= Plan::read(arguments, sources, tile, scratch[warp_index()], total);
  });
  if (bad) arguments.outcome->inexact = 1;
  total.states.add_across_warp();
  if (lane() == 0) total.states.add_to(static_cast<u64*>(arguments.entries) + Plan::KEY_WORDS, 1);
}

}  // namespace fletch
