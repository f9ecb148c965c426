//! The Lorenzo predictor (Ibarria et al., 2003), as a difference along each axis in turn.
//!
//! A difference reaches over the cells that are not present, to the nearest one that is. So land in an
//! ocean adds no large residuals. Such cells hold 0 before and after each step.

use super::{Brick, BrickShape, GROUP, GROUPS};
use crate::simd::vectorized;
use crate::tile::prefix_sum;

/// All ones if the cell is present.
#[inline(always)]
fn kept(present: u32, cell: usize) -> u32 {
    (present >> cell & 1).wrapping_neg()
}

/// An axis across groups: how far apart its neighbours are, and how many there are in a row.
#[derive(Clone, Copy)]
struct Axis {
    step: usize,
    len: usize,
}

impl BrickShape {
    /// From the outermost.
    fn axes(self) -> &'static [Axis] {
        match self {
            Self::Series => &[],
            Self::Sheet => &[Axis { step: 1, len: 32 }],
            Self::Block => &[Axis { step: 8, len: 4 }, Axis { step: 1, len: 8 }],
        }
    }
}

impl Brick {
    /// Calls `visit` for each cell along `axis`, with a value that its line carries from 0.
    #[inline(always)]
    fn walk(&mut self, Axis { step, len }: Axis, visit: impl Fn(&mut u32, &mut u32, u32)) {
        let groups = self.cells.as_chunks_mut::<GROUP>().0;
        for first in (0..GROUPS).step_by(step * len).flat_map(|first| first..first + step) {
            let mut carried = [0; GROUP];
            for group in (0..len).map(|along| first + along * step) {
                let present = self.present[group];
                for (at, (cell, carried)) in groups[group].iter_mut().zip(&mut carried).enumerate()
                {
                    visit(cell, carried, kept(present, at));
                }
            }
        }
    }

    /// Turns values into residuals, and returns the base: the first that is present.
    pub(super) fn subtract(&mut self, shape: BrickShape) -> u32 {
        let first = self.present.iter().position(|&present| present != 0);
        let base = first.map_or(0, |group| {
            self.cells[GROUP * group + self.present[group].trailing_zeros() as usize]
        });
        vectorized(
            #[inline(always)]
            || {
                self.add(base.wrapping_neg());
                for &axis in shape.axes() {
                    self.walk(axis, |cell, last, kept| {
                        let difference = cell.wrapping_sub(*last) & kept;
                        *last = last.wrapping_add(difference);
                        *cell = difference;
                    });
                }
            },
        );
        let mut last = 0u32;
        for (slot, cell) in self.cells.iter_mut().enumerate() {
            *cell = cell.wrapping_sub(last) & kept(self.present[slot / GROUP], slot % GROUP);
            last = last.wrapping_add(*cell);
        }
        base
    }

    /// Turns residuals back into values.
    pub(super) fn restore(&mut self, shape: BrickShape, base: u32) {
        prefix_sum(&mut self.cells);
        vectorized(
            #[inline(always)]
            || {
                for &axis in shape.axes().iter().rev() {
                    self.walk(axis, |cell, sum, kept| {
                        *sum = sum.wrapping_add(*cell & kept);
                        *cell = *sum;
                    });
                }
                self.add(base);
            },
        );
    }

    #[inline(always)]
    fn add(&mut self, amount: u32) {
        for (cells, &present) in self.cells.as_chunks_mut::<GROUP>().0.iter_mut().zip(&self.present)
        {
            for (at, cell) in cells.iter_mut().enumerate() {
                *cell = cell.wrapping_add(amount) & kept(present, at);
            }
        }
    }
}
