//! Bricks: a stream of a field in one to three dimensions, predicted along every axis.
//!
//! A brick is a box of 1,024 cells, in 32 *groups* of 32 neighbours in a line. It decodes without any
//! other. A *hole* is a cell with the least signed integer, which is how quantized floats mark a NaN.

mod draft;
mod grid;
mod predict;
mod rice;
#[cfg(test)]
mod tests;

pub(crate) use draft::BricksDraft;
pub use grid::{BrickShape, Grid};

use std::ops::Range;

use super::tiers::SLACK_BYTES;
use super::{TILE, Word};
use crate::Result;
use crate::error::ensure;
use crate::rows::Rows;
use crate::segment::{Area, Header, Segment, Starts};
use crate::simd::vectorized;
use grid::Cells;

/// The byte that starts such integers. It stands where a spread would.
pub(crate) const BRICKS: u8 = 7;

/// The bytes of the widest integers. Those of 8 must be extended from 4.
pub(crate) const MAX_BRICKED: usize = 8;

const GROUP: usize = 32;
const GROUPS: usize = TILE / GROUP;

/// A stream in bricks.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Bricks {
    /// Which values each brick has.
    pub grid: Grid,
    /// Each brick's first byte.
    pub starts: Starts,
    /// The bricks, end to end.
    pub bytes: Area,
}

/// One brick's values or residuals. The masks have a word for each group.
#[repr(align(64))]
struct Brick {
    cells: [u32; TILE],
    holes: [u32; GROUPS],
    /// Within the grid, and no hole.
    present: [u32; GROUPS],
}

impl Brick {
    fn new() -> Self {
        Self { cells: [0; _], holes: [0; _], present: [0; _] }
    }

    /// The values of one group. A hole's cell holds 0.
    #[inline(always)]
    fn values<T: Word>(&self, group: usize) -> [T; GROUP] {
        let holes = self.holes[group];
        let mut values = [T::ZERO; GROUP];
        let cells = &self.cells.as_chunks::<GROUP>().0[group];
        for (at, (value, &cell)) in (0..).zip(values.iter_mut().zip(cells)) {
            let is_hole = T::truncate(u128::from(holes >> at & 1u32));
            *value = T::truncate(i128::from(cell as i32) as u128) | is_hole << (T::BITS - 1);
        }
        values
    }
}

impl Cells {
    fn mask(self) -> u32 {
        u32::MAX.unbounded_shr((GROUP - self.count) as u32)
    }

    /// Those of them that are among `rows`.
    fn among(self, rows: &Range<usize>, lag: usize) -> Range<usize> {
        let before = |row: usize| match lag {
            1 => row.saturating_sub(self.first_row).min(self.count),
            _ => row.saturating_sub(self.first_row).div_ceil(lag).min(self.count),
        };
        before(rows.start)..before(rows.end)
    }
}

/// Neighbouring picks that have neighbouring slots in a group.
struct Run {
    brick: usize,
    slot: usize,
    /// Among the picks.
    place: Range<usize>,
}

impl Bricks {
    pub(crate) fn parse(header: &mut Header, len: usize, size: usize) -> Result<Self> {
        ensure!(size <= MAX_BRICKED, "integers of {size} bytes cannot be in bricks");
        let grid = Grid::parse(header, len)?;
        let bytes = header.count()?;
        let starts = header.starts(grid.bricks() * TILE, bytes)?;
        Ok(Self { grid, starts, bytes: header.bulk(bytes)? })
    }

    /// Fills `out` with `rows`, and decodes each brick that has any of them once.
    #[inline(never)]
    pub(super) fn read<T: Word>(&self, segment: &Segment, rows: Rows, out: &mut [T]) -> Result<()> {
        match rows {
            Rows::Span { start, end } if end - start > TILE => {
                self.read_span(segment, start..end, out)
            }
            _ => self.read_runs(segment, rows, out),
        }
    }

    fn read_span<T: Word>(
        &self,
        segment: &Segment,
        rows: Range<usize>,
        out: &mut [T],
    ) -> Result<()> {
        let lag = self.grid.lag;
        let brick = &mut Brick::new();
        for index in self.grid.bricks_around(rows.clone()) {
            let groups = self.grid.groups(index);
            if groups.iter().all(|cells| cells.among(&rows, lag).is_empty()) {
                continue;
            }
            self.decode(segment, index, &groups, brick)?;
            vectorized(
                #[inline(always)]
                || {
                    for (group, cells) in groups.iter().enumerate() {
                        let wanted = cells.among(&rows, lag);
                        if wanted.is_empty() {
                            continue;
                        }
                        let values = brick.values(group);
                        let out = &mut out[cells.first_row + wanted.start * lag - rows.start..];
                        if lag == 1 && wanted.len() == GROUP {
                            out[..GROUP].copy_from_slice(&values);
                        } else {
                            let places = out.iter_mut().step_by(lag);
                            places.zip(&values[wanted]).for_each(|(to, &value)| *to = value);
                        }
                    }
                },
            );
        }
        Ok(())
    }

    fn read_runs<T: Word>(&self, segment: &Segment, rows: Rows, out: &mut [T]) -> Result<()> {
        let mut runs: Vec<Run> = Vec::new();
        let mut continuing = 0..0;
        for (place, row) in rows.iter().enumerate() {
            match runs.last_mut() {
                Some(run) if continuing.next() == Some(row) => run.place.end += 1,
                _ => {
                    let (brick, slot, neighbours) = self.grid.locate(row);
                    continuing = row + 1..row + neighbours.min(GROUP - slot % GROUP);
                    runs.push(Run { brick, slot, place: place..place + 1 });
                }
            }
        }
        runs.sort_unstable_by_key(|run| run.brick);
        let brick = &mut Brick::new();
        for runs in runs.chunk_by(|a, b| a.brick == b.brick) {
            let index = runs[0].brick;
            self.decode(segment, index, &self.grid.groups(index), brick)?;
            for Run { slot, place, .. } in runs {
                let values = brick.values(slot / GROUP);
                out[place.clone()].copy_from_slice(&values[slot % GROUP..][..place.len()]);
            }
        }
        Ok(())
    }

    fn decode(
        &self,
        segment: &Segment,
        index: usize,
        groups: &[Cells; GROUPS],
        brick: &mut Brick,
    ) -> Result<()> {
        let place = self.starts.of_tile(segment, index)?;
        ensure!((place.start | place.end) % 4 == 0, "a brick is not whole words");
        // Vector loads are fastest where they may reach past the brick.
        let reach = (place.end + SLACK_BYTES).min(self.bytes.len);
        let bytes = self.bytes.read(segment, place.start..reach)?;
        let base = brick.read(self.grid.shape, groups.map(Cells::mask), &bytes, place.len())?;
        brick.restore(self.grid.shape, base);
        Ok(())
    }
}
