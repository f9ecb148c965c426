// Where a brick's cells stand among the rows. The twin of `codec/src/tile/bricks/grid.rs`.
#pragma once

#include "codec/layout.cuh"

namespace fletch {

// A brick passes through shared memory, to get from a thread for each group to one for each cell of a
// group. The extra word keeps both free of bank conflicts.
constexpr u32 CELL_PITCH = LANES + 1;

// A residual's code has at most so many zeros.
constexpr u32 MAX_QUOTIENT = 30;

// A group's holes are stored only if they differ from those of the group so many before it.
FLETCH_FN u32 holes_distance(const Grid& grid) { return grid.shape == BLOCK_SHAPE ? 8 : 1; }

// One brick's place. Its 32 groups are four *quarters* of eight.
struct Corner {
  u32 row, line_rows, quarter_rows;
  u32 inside;  // The cells of this lane's group that lie within the grid.

  FLETCH_FN Corner(const Grid& grid, u32 brick) {
    const bool is_series = grid.shape == SERIES_SHAPE, is_block = grid.shape == BLOCK_SHAPE;
    const u32 place = brick / grid.lag, strip = place / grid.across;
    const u32 x = (place - strip * grid.across) * (is_series ? TILE : LANES);
    const u32 y = strip % grid.down * (is_series ? 1 : is_block ? 8 : 32);
    const u32 z = strip / grid.down * (is_block ? 4 : 1);
    row = ((z * grid.height + y) * grid.width + x) * grid.lag + (brick - place * grid.lag);
    line_rows = (is_series ? LANES : grid.width) * grid.lag;
    quarter_rows = line_rows * (is_block ? grid.height : 8);
    const u32 own_x = x + (is_series ? LANES * lane() : 0);
    const u32 own_y = y + (is_series ? 0 : is_block ? lane() % 8 : lane());
    const u32 own_z = z + (is_block ? lane() / 8 : 0);
    const bool is_inside = own_x < grid.width && own_y < grid.height && own_z < grid.planes;
    inside = is_inside ? low_bits(grid.width - own_x) : 0;
  }

  // The row of a group's first cell.
  FLETCH_FN u32 row_of(u32 group) const {
    return row + group / 8 * quarter_rows + group % 8 * line_rows;
  }
};

// Returns the brick that has `row`, and gives its slot there.
FLETCH_FN u32 brick_of(const Grid& grid, u32 row, u32& slot) {
  const u32 wide = grid.shape == SERIES_SHAPE ? 10 : 5, deep = grid.shape == BLOCK_SHAPE ? 2 : 0;
  const u32 high = 10 - wide - deep;
  const u32 cell = row / grid.lag, line = cell / grid.width;
  const u32 x = cell % grid.width, y = line % grid.height, z = line / grid.height;
  slot = ((z & low_bits(deep)) << high | (y & low_bits(high))) << wide | (x & low_bits(wide));
  return (((z >> deep) * grid.down + (y >> high)) * grid.across + (x >> wide)) * grid.lag +
         row % grid.lag;
}

}  // namespace fletch
