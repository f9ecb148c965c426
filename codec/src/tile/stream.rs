//! A stream in any of its forms.

use std::borrow::Cow;
use std::ops::Range;

use super::blocks::{LC, ZSTD};
use super::tiers::TIERS;
use super::{
    Blocks, BlocksDraft, Bricks, BricksDraft, Options, Packed, Sign, StreamPlan, TILE, Tiers,
    TiersPlan, Word,
};
use crate::Result;
use crate::rows::{Rows, TileRows};
use crate::segment::{Area, Builder, Header, Segment};

const PLAIN: u8 = 0;
const CONSTANT: u8 = 1;

/// A sequence of integers.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Stream {
    /// The number of values.
    pub len: usize,
    /// The bytes in a value: 1, 2, 4, 8 or 16.
    pub size: usize,
    /// How they are stored.
    pub form: StreamForm,
}

/// How a [`Stream`] is stored.
#[derive(Debug, Clone)]
pub enum StreamForm {
    /// As an array.
    Plain(Area),
    /// As the one value that they all have.
    Constant(u128),
    /// In as few bits as they need.
    Packed(Packed),
    /// Compressed a block at a time.
    Blocks(Blocks),
    /// The common ones in fewer bits than the rare ones.
    Tiers(Box<Tiers>),
    /// As a field, a brick at a time. Only the integers of fixed-width values have this form, and then
    /// no spread or guess.
    Bricks(Box<Bricks>),
}

impl Stream {
    pub(crate) fn parse(header: &mut Header, len: usize, size: usize) -> Result<Self> {
        let form = match header.get()? {
            PLAIN => StreamForm::Plain(header.bulk(len * size)?),
            CONSTANT => StreamForm::Constant(header.word(size)?),
            TIERS => StreamForm::Tiers(Box::new(Tiers::parse(header, len, size)?)),
            form @ (LC | ZSTD) => StreamForm::Blocks(Blocks::parse(header, form, len, size)?),
            form => {
                StreamForm::Packed(Packed::parse(header, Options::from_form(form)?, len, size)?)
            }
        };
        Ok(Self { len, size, form })
    }

    /// Whether a value depends on the one before it.
    pub fn has_delta(&self) -> bool {
        match &self.form {
            StreamForm::Packed(packed) => packed.options.delta,
            StreamForm::Tiers(tiers) => tiers.firsts.is_some(),
            _ => false,
        }
    }

    /// Whether any one value can be read in a few steps.
    pub fn is_flat(&self) -> bool {
        use StreamForm::*;
        !self.has_delta() && matches!(self.form, Plain(_) | Constant(_) | Packed(_))
    }

    /// The name of its encoding, such as `delta-aafl` or `zstd`.
    pub fn name(&self) -> String {
        match &self.form {
            StreamForm::Plain(_) => "plain".into(),
            StreamForm::Constant(_) => "constant".into(),
            StreamForm::Packed(packed) => packed.options.name(),
            StreamForm::Blocks(blocks) => blocks.name(),
            StreamForm::Tiers(tiers) => tiers.name().into(),
            StreamForm::Bricks(_) => "bricks".into(),
        }
    }

    /// Fills `out` with `rows`, which must lie within the stream.
    #[inline]
    pub(crate) fn read_tile<T: Word>(
        &self,
        segment: &Segment,
        rows: TileRows,
        out: &mut [T],
    ) -> Result<()> {
        debug_assert_eq!((size_of::<T>(), out.len()), (self.size, rows.len()));
        match &self.form {
            StreamForm::Constant(value) => out.fill(T::truncate(*value)),
            StreamForm::Packed(packed) => packed.read(segment, self.len, rows, out)?,
            StreamForm::Tiers(tiers) => tiers.read(segment, self.len, rows, out)?,
            StreamForm::Bricks(bricks) => bricks.read(segment, rows.rows, out)?,
            StreamForm::Blocks(blocks) => {
                blocks.with_tile(segment, self.len, rows.tile, |tile| rows.extract(tile, out))?;
            }
            StreamForm::Plain(area) => {
                let extent = rows.rows.extent();
                let size = size_of::<T>();
                let bytes = area.read(segment, extent.start * size..extent.end * size)?;
                match rows.rows {
                    Rows::Span { .. } => bytemuck::cast_slice_mut(out).copy_from_slice(&bytes),
                    Rows::Picks(picks) => {
                        for (value, &row) in out.iter_mut().zip(picks) {
                            let bytes = &bytes[(row as usize - extent.start) * size..][..size];
                            *value = bytemuck::pod_read_unaligned(bytes);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Appends the whole tiles that `rows` begin with, if there is a faster way than one by one.
    /// Returns the rows that are left.
    #[inline]
    pub(crate) fn append_tiles<'a, T: Word>(
        &self,
        segment: &Segment,
        rows: Rows<'a>,
        out: &mut Vec<T>,
    ) -> Result<Rows<'a>> {
        if let (StreamForm::Packed(packed), Rows::Span { start, end }) = (&self.form, rows)
            && start.is_multiple_of(TILE)
            && packed.append_tiles(segment, start / TILE..end / TILE, out)?
        {
            return Ok((end / TILE * TILE..end).into());
        }
        Ok(rows)
    }

    /// Appends a range of a stream of bytes.
    #[inline]
    pub(crate) fn append(
        &self,
        segment: &Segment,
        range: Range<usize>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        out.try_reserve(range.len())?;
        if let StreamForm::Plain(area) = self.form {
            out.extend_from_slice(&area.read(segment, range)?);
            return Ok(());
        }
        let start = out.len();
        out.resize(start + range.len(), 0);
        self.read(segment, range.into(), &mut out[start..])
    }

    /// Like [`read_tile`](Self::read_tile), for rows of any tiles.
    pub(crate) fn read<T: Word>(
        &self,
        segment: &Segment,
        rows: Rows,
        mut out: &mut [T],
    ) -> Result<()> {
        if let StreamForm::Bricks(bricks) = &self.form {
            return bricks.read(segment, rows, out);
        }
        for rows in rows.by_tile() {
            let piece;
            (piece, out) = out.split_at_mut(rows.len());
            self.read_tile(segment, rows, piece)?;
        }
        Ok(())
    }
}

/// A stream that is ready to be written, and knows its size.
#[derive(Debug)]
pub(crate) enum StreamDraft<'a, T: Word> {
    Plain(Cow<'a, [T]>),
    Constant(T),
    Packed(Cow<'a, [T]>, StreamPlan<T>),
    Blocks(BlocksDraft<T>),
    Tiers(Cow<'a, [T]>, Box<TiersPlan<T>>),
    Bricks(Box<BricksDraft>),
}

impl<'a, T: Word> StreamDraft<'a, T> {
    pub(crate) fn packed(values: Cow<'a, [T]>, sign: Sign, options: Options) -> Self {
        let plan = StreamPlan::new(&values, sign, options);
        Self::Packed(values, plan)
    }

    /// `None` unless all values are the same.
    pub(crate) fn constant(values: &[T]) -> Option<Self> {
        let first = values.first().copied().unwrap_or(T::ZERO);
        (values.is_empty() || values[1..] == values[..values.len() - 1])
            .then_some(Self::Constant(first))
    }

    pub(crate) fn options(&self) -> Option<Options> {
        match self {
            Self::Packed(_, plan) => Some(plan.options),
            _ => None,
        }
    }

    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Plain(values) => 1 + size_of_val(&**values),
            Self::Constant(_) => 1 + size_of::<T>(),
            Self::Packed(_, plan) => plan.size(),
            Self::Blocks(blocks) => blocks.size(),
            Self::Tiers(_, plan) => plan.size(),
            Self::Bricks(bricks) => bricks.size(),
        }
    }

    /// Starts a plain stream, to which the caller appends the values.
    pub(crate) fn start_plain(out: &mut Builder) -> &mut Vec<u8> {
        out.put(PLAIN);
        out.bulk()
    }

    pub(crate) fn write(&self, out: &mut Builder) {
        match self {
            Self::Plain(values) => {
                Self::start_plain(out).extend_from_slice(bytemuck::cast_slice(values))
            }
            Self::Constant(value) => {
                out.put(CONSTANT);
                out.put(*value);
            }
            Self::Packed(values, plan) => plan.write(values, out),
            Self::Blocks(blocks) => blocks.write(out),
            Self::Tiers(values, plan) => plan.write(values, out),
            Self::Bricks(bricks) => bricks.write(out),
        }
    }
}
