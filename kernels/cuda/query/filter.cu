// Marks the rows that pass a filter: for each tile, a word for each lane, and how many there are.

namespace fletch {

struct Marks {
  u32 rows = 0;

  FLETCH_FN void add(u32 row, const u64 (&)[Plan::KEY_WORDS], const States<Plan>&) {
    rows |= 1u << row;
  }
};

FLETCH_KERNEL(QUERY_WARPS * LANES, Plan::BLOCKS) query(const Arguments arguments) {
  FLETCH_SHARED Scratch<Plan::SIZE, 1, true> scratch[QUERY_WARPS];
  for_each_tile(arguments, [&](const Source* sources, Part part, Tile tile) {
    Marks marks;
    if (Plan::read(arguments, sources, tile, scratch[warp_index()], marks))
      arguments.outcome->inexact = 1;
    const u64 place = part.first_tile + tile.number;
    static_cast<u32*>(arguments.entries)[place * LANES + lane()] = marks.rows;
    const u32 count = warp_sum(count_ones(marks.rows));
    if (lane() == 0) arguments.index[place] = count;
  });
}

}  // namespace fletch
