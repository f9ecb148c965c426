//! Where a brick's cells stand among the values of a stream.

use std::ops::Range;

use super::{GROUP, GROUPS};
use crate::error::ensure;
use crate::segment::{Builder, Header};
use crate::tile::TILE;
use crate::{Error, Result};

/// The extent of a brick, and so the axes along which it predicts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BrickShape {
    /// 1,024 cells of one line.
    Series,
    /// 32 cells of 32 lines.
    Sheet,
    /// 32 cells of 8 lines, in 4 planes.
    Block,
}

impl BrickShape {
    /// Its cells in a line, its lines in a plane, and its planes.
    pub(super) fn extent(self) -> [usize; 3] {
        match self {
            Self::Series => [TILE, 1, 1],
            Self::Sheet => [GROUP, 32, 1],
            Self::Block => [GROUP, 8, 4],
        }
    }
}

/// Values as an array of `[planes][height][width][lag]`, in row-major order, and cut into bricks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Grid {
    /// That of each brick.
    pub shape: BrickShape,
    /// So many channels are interleaved. Each has bricks of its own.
    pub lag: usize,
    /// The cells in a line.
    pub width: usize,
    /// The lines in a plane.
    pub height: usize,
    /// As many as the values fill.
    pub planes: usize,
}

/// The cells of one group that lie within the grid. They stand `lag` rows apart.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Cells {
    pub(super) first_row: usize,
    pub(super) count: usize,
}

impl Grid {
    /// `len` must be a multiple of a plane's values.
    pub(crate) fn new(shape: BrickShape, [height, width, lag]: [usize; 3], len: usize) -> Self {
        Self { shape, lag, width, height, planes: len / (lag * width * height) }
    }

    pub(super) fn parse(header: &mut Header, len: usize) -> Result<Self> {
        let shape = *[BrickShape::Series, BrickShape::Sheet, BrickShape::Block]
            .get(usize::from(header.get::<u8>()?))
            .ok_or_else(|| Error::corrupt("no brick has this shape"))?;
        let axes = header.get::<[u32; 3]>()?.map(|axis| axis as usize);
        let plane = axes.iter().fold(1, |plane: usize, &axis| plane.saturating_mul(axis));
        ensure!(plane > 0 && len > 0 && len.is_multiple_of(plane), "values do not fill their grid");
        Ok(Self::new(shape, axes, len))
    }

    pub(super) fn write(self, out: &mut Builder) {
        out.put(self.shape as u8);
        out.put([self.height, self.width, self.lag].map(|axis| axis as u32));
    }

    /// The same with `len` values, for which its outermost axis grows or shrinks.
    pub fn with_len(self, len: usize) -> Self {
        let Self { shape, lag, width, height, planes } = self;
        match (planes, shape) {
            (1, BrickShape::Series) => Self::new(shape, [1, len / lag, lag], len),
            (1, _) => Self::new(shape, [len / (width * lag), width, lag], len),
            _ => Self::new(shape, [height, width, lag], len),
        }
    }

    /// The bricks along a line, down a plane, and through the planes.
    pub fn counts(self) -> [usize; 3] {
        let [across, down, deep] = self.shape.extent();
        [self.width.div_ceil(across), self.height.div_ceil(down), self.planes.div_ceil(deep)]
    }

    /// How many there are. They stand in the order of their first cells.
    pub fn bricks(self) -> usize {
        self.lag * self.counts().iter().product::<usize>()
    }

    /// Each group of a brick.
    pub(super) fn groups(self, brick: usize) -> [Cells; GROUPS] {
        let [across, down, _] = self.counts();
        let [wide, high, deep] = self.shape.extent();
        let place = brick / self.lag;
        let corner =
            [place % across * wide, place / across % down * high, place / across / down * deep];
        let channel = brick % self.lag;
        std::array::from_fn(|group| {
            let offset = match self.shape {
                BrickShape::Series => [GROUP * group, 0, 0],
                BrickShape::Sheet => [0, group, 0],
                BrickShape::Block => [0, group % 8, group / 8],
            };
            let [x, y, z] = [0, 1, 2].map(|axis| corner[axis] + offset[axis]);
            let is_inside = y < self.height && z < self.planes;
            Cells {
                first_row: ((z * self.height + y) * self.width + x) * self.lag + channel,
                count: if is_inside { self.width.saturating_sub(x).min(GROUP) } else { 0 },
            }
        })
    }

    /// The brick that has `row`, its slot there, and how many rows from it on have the next slots.
    pub(super) fn locate(self, row: usize) -> (usize, usize, usize) {
        let [across, down, _] = self.counts();
        let [wide, high, deep] = self.shape.extent();
        let cell = row / self.lag;
        let line = cell / self.width;
        let [x, y, z] = [cell % self.width, line % self.height, line / self.height];
        let place = (z / deep * down + y / high) * across + x / wide;
        let slot = (z % deep * high + y % high) * wide + x % wide;
        let neighbours = if self.lag == 1 { (wide - x % wide).min(self.width - x) } else { 1 };
        (place * self.lag + row % self.lag, slot, neighbours)
    }

    /// Bricks among which are all that have any of `rows`.
    pub(super) fn bricks_around(self, rows: Range<usize>) -> Range<usize> {
        let [across, down, _] = self.counts();
        let [wide, high, deep] = self.shape.extent();
        // A slab is one layer of bricks along the outermost axis.
        let (cells, bricks) = match (self.planes, self.height) {
            (1, 1) => (wide, 1),
            (1, _) => (high * self.width, across),
            _ => (deep * self.height * self.width, down * across),
        };
        let slab_rows = cells * self.lag;
        let slab_bricks = bricks * self.lag;
        rows.start / slab_rows * slab_bricks..rows.end.div_ceil(slab_rows) * slab_bricks
    }
}
