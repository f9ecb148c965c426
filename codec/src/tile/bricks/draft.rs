//! Writes values as bricks.

use super::{BRICKS, Brick, GROUP, Grid};
use crate::feature::Feature;
use crate::segment::Builder;
use crate::simd::vectorized;
use crate::tile::{Sign, Word};

/// An estimate goes by so many bricks.
const SAMPLED_BRICKS: usize = 24;

/// [`Bricks`](super::Bricks) that are ready to be written.
#[derive(Debug)]
pub(crate) struct BricksDraft {
    grid: Grid,
    sizes: Vec<usize>,
    bytes: Vec<u8>,
}

impl BricksDraft {
    /// `None` if a value needs more than 32 bits.
    pub(crate) fn new<T: Word>(values: &[T], sign: Sign, grid: Grid) -> Option<Self> {
        Self::of_some(values, sign, grid, 0..grid.bricks())
    }

    /// About the size of that draft.
    pub(crate) fn estimate<T: Word>(values: &[T], sign: Sign, grid: Grid) -> Option<usize> {
        let count = grid.bricks().min(SAMPLED_BRICKS);
        let sampled = (0..count).map(|index| grid.sampled_brick(index));
        Some(Self::of_some(values, sign, grid, sampled)?.size() * grid.bricks() / count)
    }

    fn of_some<T: Word>(
        values: &[T],
        sign: Sign,
        grid: Grid,
        bricks: impl Iterator<Item = usize>,
    ) -> Option<Self> {
        let mut draft = Self { grid, sizes: Vec::new(), bytes: Vec::new() };
        let brick = &mut Brick::new();
        for index in bricks {
            brick.gather(values, sign, grid, index).then_some(())?;
            let base = brick.subtract(grid.shape);
            let start = draft.bytes.len();
            brick.write(grid.shape, base, &mut draft.bytes);
            draft.sizes.push(draft.bytes.len() - start);
        }
        Some(draft)
    }

    pub(crate) fn size(&self) -> usize {
        21 + 4 * self.sizes.len() + self.bytes.len()
    }

    /// With the byte that stands for the spread.
    pub(crate) fn write(&self, out: &mut Builder) {
        out.uses(Feature::Bricks);
        out.put(BRICKS);
        self.grid.write(out);
        out.put_count(self.bytes.len());
        out.starts(self.sizes.iter().copied());
        out.bulk().extend_from_slice(&self.bytes);
    }
}

impl Grid {
    /// A brick for a sample. Steps of the golden ratio fall in with no axis.
    fn sampled_brick(self, index: usize) -> usize {
        let fraction = (index as u32).wrapping_mul(0x9E37_79B9);
        ((u64::from(fraction) * self.bricks() as u64) >> 32) as usize
    }
}

impl Brick {
    /// Returns whether all of the brick's values fit.
    fn gather<T: Word>(&mut self, values: &[T], sign: Sign, grid: Grid, index: usize) -> bool {
        let flip = sign.flip::<T>();
        let mut fits = true;
        let own = &mut [T::ZERO; GROUP];
        for (group, place) in grid.groups(index).into_iter().enumerate() {
            let rows = values.iter().skip(place.first_row).step_by(grid.lag).take(place.count);
            own.iter_mut().zip(rows).for_each(|(to, &value)| *to = value);
            let cells = &mut self.cells[GROUP * group..][..GROUP];
            let (mut holes, mut misfits) = (0, 0);
            vectorized(
                #[inline(always)]
                || {
                    for (at, (cell, &value)) in cells.iter_mut().zip(&*own).enumerate() {
                        *cell = ((value ^ flip).widen() as u32).wrapping_sub(flip.widen() as u32);
                        let extended = T::truncate(i128::from(*cell as i32) as u128);
                        holes |= u32::from(sign == Sign::Signed && value == T::TOP_BIT) << at;
                        misfits |= u32::from(extended != value) << at;
                    }
                },
            );
            self.holes[group] = holes & place.mask();
            self.present[group] = !holes & place.mask();
            fits &= misfits & self.present[group] == 0;
        }
        fits
    }
}
