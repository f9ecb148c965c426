//! A chunk's header as a typed view, for Fletch's other crates. It is not part of the public API:
//! they depend on this crate's exact version, and any release may change it.
//!
//! Start from [`Chunk::node`]. Opening a chunk has checked every scalar, and that every [`Area`]
//! lies within [`Chunk::bytes`] and is long enough for the counts in the header. It has not looked
//! inside the areas: a decoder must check [`Starts`], widths by tile, slots and codes as it goes.
//!
//! The types mirror `docs/format.md`. Their enums are exhaustive, so that when the format gains a
//! variant, the compiler points at every back end that must learn it.

pub use crate::axes::Axes;
pub use crate::column::alp::Alp;
pub use crate::column::alp_rd::AlpRd;
pub use crate::column::guess::{Guess, Rule};
pub use crate::column::ints::{Ints, Spread};
pub use crate::column::lengths::Lengths;
pub use crate::column::mask::{Gaps, Listed, Mask, MaskForm};
pub use crate::column::node::{Body, Node};
pub use crate::column::quantized::{Quantized, Quantizer};
pub use crate::column::strings::{Head, Strings, StringsForm};
pub use crate::column::table::Table;
pub use crate::column::template::{Digits, Field, Spelling, Template};
pub use crate::column::values::{Map, Values};
pub use crate::encode::{Half, suggest_scheme};
pub use crate::file::{ChunkSummary, Delegate, ROW_GROUP_ROWS, column_ending, file_header};
pub use crate::segment::{Area, Starts, seal};
pub use crate::tile::{
    Blocks, BrickShape, Bricks, Codec, Grid, Ladder, Options, Packed, Patches, Reference, Scope,
    Stream, StreamForm, TILE, Tiers, Width, Word, Zstd,
};

use std::ops::Range;

use arrow_array::{ArrayRef, make_array};
use arrow_schema::DataType;

use crate::column::node::Parser;
use crate::column::table::Role;
use crate::decode::fixed;
use crate::segment::Header;
use crate::tile::with_word;
use crate::{Chunk, Error, Result};

/// Appends some rows of a chunk of `T`, as decoding does once it has made room for an array.
#[inline]
pub fn append_rows<T: Word>(chunk: &Chunk, rows: Range<usize>, out: &mut Vec<T>) -> Result<()> {
    match &chunk.node().body {
        Body::Fixed(limbs) if limbs[0].size == size_of::<T>() && rows.end <= chunk.len() => {
            fixed::append(&limbs[0], &chunk.part(rows.into()), out)
        }
        _ => Err(Error::invalid(format_args!("the chunk has no such {}-bit rows", T::BITS))),
    }
}

/// The view of a chunk that another back end has just written, from its header and the length of its
/// index. No checksum is looked at.
pub fn parse_header(
    data_type: &DataType,
    chunk: ChunkSummary,
    header: &[u8],
    index_len: usize,
) -> Result<Node> {
    Header::parse_alone(header, index_len, chunk.bytes as usize, |header| {
        let mut no_table = |_, _: &DataType, _| Err(Error::corrupt("a chunk needs a table"));
        Parser::new(header, Role::Rows, &mut no_table, None).node(data_type, chunk.rows as usize)
    })
}

/// All values of a stream of `chunk`, as the bytes of a plain one.
pub fn inflate(chunk: &Chunk, stream: &Stream) -> Result<Vec<u8>> {
    chunk.named(|| {
        with_word!(stream.size, T => {
            let mut values = Vec::<T>::new();
            values.try_reserve_exact(stream.len)?;
            values.resize(stream.len, T::ZERO);
            stream.read(chunk.segment(), (0..stream.len).into(), &mut values)?;
            Ok(bytemuck::cast_slice(&values).to_vec())
        })
    })
}

/// Joins the dictionaries of several chunks of an Arrow dictionary column, as the CPU does when it
/// decodes them into one array. Also gives, for each, where its entries went. `None` if `key`
/// cannot count that far, or if differing dictionaries have nested values.
pub fn merge_dictionaries(
    key: &DataType,
    dictionaries: &[ArrayRef],
) -> Result<Option<(ArrayRef, Vec<Vec<u32>>)>> {
    let mut places: Vec<_> =
        dictionaries.iter().map(|values| (0..values.len() as u32).collect()).collect();
    let merged = crate::decode::dictionary::merge(key, dictionaries, &mut places)?;
    Ok(merged.map(|values| (make_array(values), places)))
}
