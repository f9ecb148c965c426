//! Fixed-width types.

use arrow_buffer::Buffer;
use arrow_schema::DataType;
use bytemuck::{Pod, Zeroable};

use super::{Part, body, room_for, row_count};
use crate::Result;
use crate::column::ints::grow;
use crate::column::node::Body;
use crate::column::values::{Map, Values};
use crate::limits::row_weight;
use crate::rows::TileRows;
use crate::simd::extend;
use crate::tile::{FEW_ROWS, NarrowTile, Scratch, Word, with_word};

pub(super) fn decode(data_type: &DataType, parts: &[Part]) -> Result<Buffer> {
    let size = row_weight(data_type) as usize;
    if let DataType::Decimal128(..) = data_type {
        return decimals(parts);
    }
    with_word!(size.min(16), T => {
        let mut out = room_for::<T>(row_count(parts) * (size / size_of::<T>()))?;
        for part in parts {
            body!(part, Body::Fixed(limbs));
            match &limbs[..] {
                [whole] if whole.size == size => append(whole, part, &mut out)?,
                limbs => join(limbs, size, part, &mut out)?,
            }
        }
        Ok(Buffer::from_vec(out))
    })
}

#[inline]
pub(crate) fn append<T: Word>(values: &Values, part: &Part, out: &mut Vec<T>) -> Result<()> {
    if values.ints.bricks().is_some() {
        return values.read_bricks(part.segment, part.rows, grow(out, part.rows.len()));
    }
    let rest = match (&values.map, values.ints.bare_stream()) {
        (Map::None, Some(stream)) => stream.append_tiles(part.segment, part.rows, out)?,
        _ => part.rows,
    };
    for rows in rest.by_tile() {
        match narrow_tile(values, part, rows)? {
            Some(tile) => tile.append(rows, out, |value| value),
            None => values.read_tile(part.segment, rows, grow(out, rows.len()))?,
        }
    }
    Ok(())
}

/// The tile, if it is just bit-packed and so many of its rows are wanted that unpacking it pays.
#[inline]
fn narrow_tile<'a, T: Word>(
    values: &Values,
    part: &Part<'a>,
    rows: TileRows,
) -> Result<Option<NarrowTile<'a, T>>> {
    if rows.len() <= FEW_ROWS { Ok(None) } else { values.narrow_tile(part.segment, rows.tile) }
}

/// Most 128-bit decimals are stored in 64 bits, and sign-extended here.
fn decimals(parts: &[Part]) -> Result<Buffer> {
    /// As pairs of halves the loop is vectorised. As 128-bit integers it is not.
    #[derive(Clone, Copy, Pod, Zeroable)]
    #[repr(C, align(16))]
    struct Halves(u64, u64);

    let widen = |low: u64| Halves(low, low.sign_fill());
    let mut out = room_for::<Halves>(row_count(parts))?;
    let mut scratch = None;
    for part in parts {
        body!(part, Body::Fixed(limbs));
        for rows in part.rows.by_tile() {
            if limbs[0].size == size_of::<u128>() {
                let start = out.len();
                out.resize(start + rows.len(), Halves(0, 0));
                limbs[0].read_tile::<u128>(
                    part.segment,
                    rows,
                    bytemuck::cast_slice_mut(&mut out[start..]),
                )?;
            } else if let Some(tile) = narrow_tile(&limbs[0], part, rows)? {
                tile.append(rows, &mut out, widen);
            } else {
                let narrow = &mut scratch.get_or_insert_with(Scratch::new).0[..rows.len()];
                limbs[0].read_tile(part.segment, rows, narrow)?;
                extend(&mut out, narrow, widen);
            }
        }
    }
    Ok(Buffer::from_vec(bytemuck::cast_vec::<_, u128>(out)))
}

/// Interleaves limbs into values of `size` bytes, and sign-extends what they leave.
fn join<T: Word>(limbs: &[Values], size: usize, part: &Part, out: &mut Vec<T>) -> Result<()> {
    for rows in part.rows.by_tile() {
        let bytes: &mut [u8] =
            bytemuck::cast_slice_mut(grow(out, rows.len() * size / size_of::<T>()));
        let mut offset = 0;
        for limb in limbs {
            with_word!(limb.size, Limb => {
                let words = &mut Scratch::<Limb>::new().0[..rows.len()];
                limb.read_tile(part.segment, rows, words)?;
                for (value, word) in bytes.chunks_exact_mut(size).zip(words) {
                    let (low, high) = value[offset..].split_at_mut(size_of::<Limb>());
                    low.copy_from_slice(&word.to_le_bytes());
                    high.fill(word.sign_fill().widen() as u8);
                }
            });
            offset += limb.size;
        }
    }
    Ok(())
}
