//! Reads a packed stream.

use std::ops::Range;

use super::{
    LINE, Options, Patches, Scope, Scratch, TILE, Word, aligned, horizontal, prefix_sum,
    tile_count, tile_len,
};
use crate::Result;
use crate::error::ensure;
use crate::rows::{Rows, TileRows};
use crate::segment::{Area, Header, Segment, Span, Starts};
use crate::simd::extend;

/// Up to this many rows are picked out one by one. For more, unpacking the tile is faster.
pub(crate) const FEW_ROWS: usize = 24;

/// The bits in each number of a stream.
#[derive(Debug, Clone, Copy)]
pub enum Width {
    /// One width, which is no more than the type's.
    One(usize),
    /// The running total of the tiles' widths, which is also each tile's first line.
    ByTile(Starts),
}

/// What the numbers of a stream count from.
#[derive(Debug, Clone, Copy)]
pub enum Reference {
    /// One value, which is zero if the stream has no reference.
    One(u128),
    /// A value for each tile.
    ByTile(Area),
}

/// A stream of `reference + stride * number`, then patched, then summed if it has `firsts`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Packed {
    /// The options that it was written with.
    pub options: Options,
    /// The bits in each number.
    pub width: Width,
    /// What the numbers count from.
    pub reference: Reference,
    /// The step that the numbers count in; 1 if none is stored.
    pub stride: u128,
    /// With delta, each tile's first value.
    pub firsts: Option<Area>,
    /// The numbers. If aligned, they start at a multiple of 128.
    pub numbers: Area,
    /// The outliers, if there are any.
    pub patches: Option<Patches>,
}

/// An aligned tile of 1 to 32 bits whose values are just `reference + stride * number`.
pub(crate) struct NarrowTile<'a, T> {
    pub(crate) reference: T,
    pub(crate) stride: T,
    /// The greatest number that the width can hold.
    pub(crate) greatest: u32,
    lines: Span<'a>,
}

impl<T: Word> NarrowTile<'_, T> {
    /// Appends `map` of the value in each of `rows`. Only those are widened, and nothing is zeroed first.
    #[inline]
    pub(crate) fn append<O>(&self, rows: TileRows, out: &mut Vec<O>, map: impl Fn(T) -> O) {
        let Self { reference, stride, greatest, .. } = *self;
        let wide = |number: u32| T::truncate(number.into());
        let Rows::Span { start, .. } = rows.rows else {
            let value = |number| map(reference.wrapping_add(stride.wrapping_mul(wide(number))));
            return self.with_numbers(0, |numbers| {
                out.extend(rows.slots().map(|slot| value(numbers[slot])))
            });
        };
        let slots = start % TILE..start % TILE + rows.len();
        // Values that fit 32 bits are computed in as many, and have no sign to extend.
        let [low, step] = [reference, stride].map(|word| u32::try_from(word.widen()).ok());
        let narrow = low.zip(step).filter(|&(low, step)| {
            step.checked_mul(greatest).is_some_and(|span| span.checked_add(low).is_some())
        });
        let add = if let Some((low, 1)) = narrow { low } else { 0 };
        self.with_numbers(add, |numbers| match (narrow, &numbers[slots]) {
            (Some((_, 1)), values) => extend(out, values, |value| map(wide(value))),
            (Some((low, step)), numbers) => {
                extend(out, numbers, move |number| map(wide(low + step * number)))
            }
            (None, numbers) if stride == T::ONE => {
                extend(out, numbers, move |number| map(reference.wrapping_add(wide(number))))
            }
            (None, numbers) => extend(out, numbers, move |number| {
                map(reference.wrapping_add(stride.wrapping_mul(wide(number))))
            }),
        })
    }

    /// Calls `visit` with the numbers, each plus `add`.
    pub(crate) fn with_numbers<R>(&self, add: u32, visit: impl FnOnce(&[u32; TILE]) -> R) -> R {
        visit(
            aligned::Plane::new().unpack(&self.lines, add).as_array().expect("a plane has a tile"),
        )
    }
}

/// The bytes that a tile of `len` numbers takes.
pub(super) fn tile_bytes(aligned: bool, len: usize, width: usize) -> usize {
    (if aligned { TILE } else { len } * width).div_ceil(8)
}

impl Packed {
    pub(super) fn parse(
        header: &mut Header,
        options: Options,
        len: usize,
        size: usize,
    ) -> Result<Self> {
        let (width, bytes) = match options.width {
            Scope::Stream => {
                let width = usize::from(header.get::<u8>()?);
                ensure!(width <= 8 * size, "a stream is wider than its type");
                let slots = if options.aligned { tile_count(len) * TILE } else { len };
                (Width::One(width), (slots * width).div_ceil(8))
            }
            Scope::Tile => {
                let bytes = header.count()?;
                let starts = header.starts(len, tile_count(len) * 8 * size)?;
                (Width::ByTile(starts), bytes)
            }
        };
        let reference = match options.reference {
            None => Reference::One(0),
            Some(Scope::Stream) => Reference::One(header.word(size)?),
            Some(Scope::Tile) => Reference::ByTile(header.by_tile(len, size)?),
        };
        Ok(Self {
            options,
            width,
            reference,
            stride: if options.stride { header.word(size)? } else { 1 },
            firsts: options.delta.then(|| header.by_tile(len, size)).transpose()?,
            numbers: if options.aligned { header.lines(bytes)? } else { header.bulk(bytes)? },
            patches: if options.patches { Patches::parse(header, len, size)? } else { None },
        })
    }

    /// The tile's offset in the numbers, its width and its reference.
    #[inline(always)]
    fn frame<T: Word>(&self, segment: &Segment, tile: usize) -> Result<(usize, usize, T)> {
        let lines = match self.width {
            Width::One(width) => tile * width..(tile + 1) * width,
            Width::ByTile(starts) => starts.of_tile(segment, tile)?,
        };
        ensure!(lines.len() <= T::BITS as usize, "a tile is wider than its type");
        let reference = match self.reference {
            Reference::One(reference) => T::truncate(reference),
            Reference::ByTile(area) => area.get(segment, tile)?,
        };
        Ok((lines.start * LINE, lines.len(), reference))
    }

    /// Whether its values are just `reference + stride * number`, in the aligned order.
    #[inline]
    fn is_simple(&self) -> bool {
        self.options.aligned && self.firsts.is_none() && self.patches.is_none()
    }

    /// Appends whole tiles with one check and one dispatch for them all. That takes 32-bit values
    /// with one width and one reference. Returns whether it has.
    #[inline]
    pub(super) fn append_tiles<T: Word>(
        &self,
        segment: &Segment,
        tiles: Range<usize>,
        out: &mut Vec<T>,
    ) -> Result<bool> {
        let (32, Width::One(width @ 1..), Reference::One(reference), 1, true) =
            (T::BITS, self.width, self.reference, self.stride, self.is_simple())
        else {
            return Ok(false);
        };
        let lines = tiles.start * width * LINE..tiles.end * width * LINE;
        let lines = self.numbers.read(segment, lines)?;
        aligned::append(&lines, tiles.len(), width, T::truncate(reference), out);
        Ok(true)
    }

    /// `None` if the tile is not that simple.
    pub(crate) fn narrow_tile<'a, T: Word>(
        &self,
        segment: &'a Segment,
        tile: usize,
    ) -> Result<Option<NarrowTile<'a, T>>> {
        if !self.is_simple() {
            return Ok(None);
        }
        let (offset, width, reference) = self.frame(segment, tile)?;
        if !(1..=32).contains(&width) {
            return Ok(None);
        }
        let lines = self.numbers.read(segment, offset..offset + width * LINE)?;
        Ok(Some(NarrowTile {
            reference,
            stride: T::truncate(self.stride),
            greatest: u32::MAX >> (32 - width),
            lines,
        }))
    }

    /// Reads `rows` of a stream of `len` values.
    #[inline]
    pub(super) fn read<T: Word>(
        &self,
        segment: &Segment,
        len: usize,
        rows: TileRows,
        out: &mut [T],
    ) -> Result<()> {
        match out.as_mut_array() {
            Some(out) => self.unpack(segment, len, rows.tile, out),
            None if rows.len() <= FEW_ROWS && self.firsts.is_none() => {
                self.pick(segment, rows, out)
            }
            None => self.unpack_some(segment, len, rows, out),
        }
    }

    #[inline]
    fn unpack<T: Word>(
        &self,
        segment: &Segment,
        len: usize,
        tile: usize,
        out: &mut [T; TILE],
    ) -> Result<()> {
        let (offset, width, reference) = self.frame(segment, tile)?;
        let stride = T::truncate(self.stride);
        let count = tile_len(len, tile);
        let bytes = offset..offset + tile_bytes(self.options.aligned, count, width);
        let bytes = self.numbers.read(segment, bytes)?;
        if self.options.aligned {
            aligned::unpack(&bytes, reference, stride, out);
        } else {
            horizontal::unpack(&bytes, width, reference, stride, &mut out[..count]);
        }
        if let Some(patches) = &self.patches {
            patches.apply(segment, TileRows::whole(tile, len), stride, out)?;
        }
        if let Some(firsts) = self.firsts {
            out[0] = firsts.get(segment, tile)?;
            prefix_sum(out);
        }
        Ok(())
    }

    /// Not inlined, so that the other paths don't pay for the scratch tile.
    #[inline(never)]
    fn unpack_some<T: Word>(
        &self,
        segment: &Segment,
        len: usize,
        rows: TileRows,
        out: &mut [T],
    ) -> Result<()> {
        let mut tile = Scratch::new();
        self.unpack(segment, len, rows.tile, &mut tile.0)?;
        rows.extract(&tile.0, out);
        Ok(())
    }

    #[inline(never)]
    fn pick<T: Word>(&self, segment: &Segment, rows: TileRows, out: &mut [T]) -> Result<()> {
        let (offset, width, reference) = self.frame::<T>(segment, rows.tile)?;
        let stride = T::truncate(self.stride);
        let read = |bytes: Range<usize>| {
            self.numbers.read(segment, offset + bytes.start..offset + bytes.end)
        };
        for (value, slot) in out.iter_mut().zip(rows.slots()) {
            let number = if self.options.aligned {
                aligned::get(width, slot, read)?
            } else {
                let bit = slot * width;
                horizontal::get(&read(bit / 8..(bit + width).div_ceil(8))?, bit % 8, width)
            };
            *value = reference.wrapping_add(stride.wrapping_mul(number));
        }
        match &self.patches {
            Some(patches) => patches.apply(segment, rows, stride, out),
            None => Ok(()),
        }
    }
}
