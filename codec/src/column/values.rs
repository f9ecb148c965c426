//! Fixed-width values: integers, and the map that turns them into the column's bits.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::alp::Alp;
use super::alp_rd::AlpRd;
use super::dictionary::look_up;
use super::ints::{Ints, IntsDraft, grow};
use super::mask::Mask;
use super::node::Parser;
use super::quantized::Quantized;
use super::table::{Role, Table};
use super::types::{Number, ordered, word_table_type};
use crate::rows::{Rows, TileRows};
use crate::segment::{Builder, Segment, TableId};
use crate::simd::vectorized;
use crate::tile::{BRICKS, NarrowTile, PatchList, Patches, Scratch, Word};
use crate::{Error, Result};

const NONE: u8 = 0;
const ORDERED: u8 = 1;
const DICTIONARY: u8 = 2;
const ALP: u8 = 3;
const ALP_RD: u8 = 4;
const QUANTIZED: u8 = 5;

/// A word for each row. A tile decodes in one pass: integers, then the map, then the patches.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Values {
    /// The bytes in a word: 1, 2, 4, 8 or 16.
    pub size: usize,
    /// Of that size, except that a dictionary's codes are `u32`.
    pub ints: Ints,
    /// Turns an integer into a word.
    pub map: Map,
    /// The words that the map cannot give. Only ALP, ALP-RD and quantized values have any.
    pub patches: Option<Patches>,
}

/// How an integer becomes a word of [`Values`].
#[derive(Debug, Clone)]
pub enum Map {
    /// It is one already.
    None,
    /// If its top bit is set, the others are flipped. That gives floats the order of integers.
    Ordered,
    /// It is a row of this table.
    Dictionary(Arc<Table>),
    /// It is a decimal's digits.
    Alp(Alp),
    /// Its high bits are a code.
    AlpRd(AlpRd),
    /// It is a multiple of a step.
    Quantized(Quantized),
}

impl Values {
    pub(crate) fn parse(
        parser: &mut Parser,
        validity: &Mask,
        size: usize,
        number: Number,
    ) -> Result<Self> {
        let float = number == Number::Float;
        let map = match parser.header.get()? {
            NONE => Map::None,
            ORDERED if float => Map::Ordered,
            DICTIONARY => {
                Map::Dictionary(parser.table(&word_table_type(size, number), Role::Entries)?)
            }
            ALP if float && size >= 4 => Map::Alp(Alp::parse(parser.header)?),
            ALP_RD if float && size >= 4 => Map::AlpRd(AlpRd::parse(parser.header, size)?),
            QUANTIZED if float && size >= 4 => {
                Map::Quantized(Quantized::parse(parser.header, size)?)
            }
            map => return Err(Error::corrupt(format_args!("the type has no map {map}"))),
        };
        let int_size = if let Map::Dictionary(_) = map { 4 } else { size };
        let ints = match parser.header.0.first() {
            Some(&BRICKS) => {
                parser.header.bytes(1)?;
                Ints::parse_bricks(parser.header, validity.len, int_size)?
            }
            _ => parser.ints(validity, int_size)?,
        };
        let patches = match map {
            Map::Alp(_) | Map::AlpRd(_) | Map::Quantized(_) => {
                Patches::parse(parser.header, validity.len, size)?
            }
            _ => None,
        };
        Ok(Self { size, ints, map, patches })
    }

    pub(crate) fn list_encodings(&self, names: &mut BTreeSet<String>) {
        match &self.map {
            Map::None | Map::Ordered => {}
            Map::Dictionary(table) => table.list_encodings(names),
            Map::Alp(_) => names.extend(["alp".into()]),
            Map::AlpRd(_) => names.extend(["alp-rd".into()]),
            Map::Quantized(_) => names.extend(["quantized".into()]),
        }
        self.ints.list_encodings(names);
    }

    /// `None` unless the tile is just bit-packed.
    #[inline]
    pub(crate) fn narrow_tile<'a, T: Word>(
        &self,
        segment: &'a Segment,
        tile: usize,
    ) -> Result<Option<NarrowTile<'a, T>>> {
        match self.map {
            Map::None => self.ints.narrow_tile(segment, tile),
            _ => Ok(None),
        }
    }

    pub(crate) fn read_tile<T: Word>(
        &self,
        segment: &Segment,
        rows: TileRows,
        out: &mut [T],
    ) -> Result<()> {
        if let Map::Dictionary(table) = &self.map {
            return self.look_up(table, segment, rows, out);
        }
        self.ints.read_tile(segment, rows, out)?;
        self.map_and_patch(segment, rows, out)
    }

    /// Reads rows of integers in bricks. A tile at a time, each brick would be decoded many times.
    pub(crate) fn read_bricks<T: Word>(
        &self,
        segment: &Segment,
        rows: Rows,
        mut out: &mut [T],
    ) -> Result<()> {
        if let Map::Dictionary(table) = &self.map {
            let mut codes = Vec::new();
            codes.try_reserve_exact(rows.len())?;
            self.ints.stream.read(segment, rows, grow(&mut codes, rows.len()))?;
            return copy_entries(table, &mut codes, out);
        }
        self.ints.stream.read(segment, rows, out)?;
        for rows in rows.by_tile() {
            let tile;
            (tile, out) = out.split_at_mut(rows.len());
            self.map_and_patch(segment, rows, tile)?;
        }
        Ok(())
    }

    /// Turns the integers of `rows` into their words, unless those are a dictionary's.
    #[inline]
    fn map_and_patch<T: Word>(
        &self,
        segment: &Segment,
        rows: TileRows,
        out: &mut [T],
    ) -> Result<()> {
        match &self.map {
            Map::None | Map::Dictionary(_) => {}
            Map::Ordered => vectorized(
                #[inline(always)]
                || out.iter_mut().for_each(|value| *value = ordered(*value)),
            ),
            Map::Alp(alp) => alp.decode(out),
            Map::AlpRd(alp_rd) => alp_rd.decode(out)?,
            Map::Quantized(quantized) => quantized.decode(out),
        }
        match &self.patches {
            Some(patches) => patches.apply(segment, rows, T::ONE, out),
            None => Ok(()),
        }
    }

    #[inline(never)]
    fn look_up<T: Word>(
        &self,
        table: &Table,
        segment: &Segment,
        rows: TileRows,
        out: &mut [T],
    ) -> Result<()> {
        let codes = &mut Scratch::<u32>::new().0[..rows.len()];
        self.ints.read_tile(segment, rows, codes)?;
        copy_entries(table, codes, out)
    }
}

fn copy_entries<T: Word>(table: &Table, codes: &mut [u32], out: &mut [T]) -> Result<()> {
    let entries = table.entries(codes)?;
    for (out, entry) in out.iter_mut().zip(look_up(entries.buffer::<T>(0), codes)?) {
        *out = entry;
    }
    Ok(())
}

/// [`Values`] that are ready to be written.
#[derive(Debug)]
pub(crate) enum ValuesDraft<'a, T: Word> {
    Integers(IntsDraft<'a, T>),
    Ordered(IntsDraft<'a, T>),
    Dictionary(IntsDraft<'a, u32>),
    Alp(Alp, IntsDraft<'a, T>, PatchList<T>),
    AlpRd(AlpRd, IntsDraft<'a, T>, PatchList<T>),
    Quantized(Quantized, IntsDraft<'a, T>, PatchList<T>),
}

impl<T: Word> ValuesDraft<'_, T> {
    /// The stored bytes of `len` values, without their table.
    pub(crate) fn size(&self, len: usize) -> usize {
        1 + match self {
            Self::Integers(ints) | Self::Ordered(ints) => ints.size(),
            Self::Dictionary(codes) => 4 + codes.size(),
            Self::Alp(_, ints, patches) => 2 + ints.size() + patches.size(len),
            Self::Quantized(_, ints, patches) => {
                8 + size_of::<T>() + ints.size() + patches.size(len)
            }
            Self::AlpRd(map, ints, patches) => {
                2 + 2 * map.left.len() + ints.size() + patches.size(len)
            }
        }
    }

    /// `table` must be given for a dictionary.
    pub(crate) fn write(&self, len: usize, table: Option<&TableId>, out: &mut Builder) {
        match self {
            Self::Integers(ints) => {
                out.put(NONE);
                ints.write(out);
            }
            Self::Ordered(ints) => {
                out.put(ORDERED);
                ints.write(out);
            }
            Self::Dictionary(codes) => {
                out.put(DICTIONARY);
                out.put_table(table.expect("a dictionary has a table"));
                codes.write(out);
            }
            Self::Alp(alp, ints, patches) => {
                out.put(ALP);
                alp.write(out);
                ints.write(out);
                patches.write(len, out);
            }
            Self::Quantized(map, ints, patches) => {
                out.put(QUANTIZED);
                map.write::<T>(out);
                ints.write(out);
                patches.write(len, out);
            }
            Self::AlpRd(alp_rd, ints, patches) => {
                out.put(ALP_RD);
                alp_rd.write(out);
                ints.write(out);
                patches.write(len, out);
            }
        }
    }
}
