//! Nodes to Arrow arrays.
//!
//! Each function takes rows of several chunks at once, and fills one array with them, so that
//! nothing is concatenated afterwards.

pub(crate) mod dictionary;
pub(crate) mod fixed;
mod nested;
mod strings;
mod views;

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer};
use arrow_data::{ArrayData, ArrayDataBuilder};
use arrow_schema::DataType;

use crate::column::mask::{Mask, MaskForm};
use crate::column::node::{Body, Node};
use crate::column::types::is_bytes;
use crate::rows::Rows;
use crate::segment::Segment;
use crate::{Error, Result};

/// Some rows of one node.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    pub(crate) segment: &'a Segment,
    pub(crate) node: &'a Node,
    pub(crate) rows: Rows<'a>,
}

/// Takes a part's body apart. Nodes are parsed for their type, so the pattern always matches.
macro_rules! body {
    ($part:expr, $pattern:pat) => {
        let $pattern = &$part.node.body else {
            unreachable!("a node has the body that its type calls for")
        };
    };
}
use body;

/// The rows of `parts`, one after the other. Their nodes must have been parsed as `data_type`.
pub(crate) fn decode(data_type: &DataType, parts: &[Part]) -> Result<ArrayData> {
    use DataType::*;
    let nulls = validity(parts)?;
    let array = ArrayData::builder(data_type.clone()).len(row_count(parts)).nulls(nulls.clone());
    let array = match data_type {
        Null => array,
        Boolean => {
            let values = bits(parts, |part| {
                body!(part, Body::Boolean(values));
                values
            });
            array.add_buffer(values?.into_inner())
        }
        List(item) | Map(item, _) => nested::list::<i32>(array, item, parts, false)?,
        LargeList(item) => nested::list::<i64>(array, item, parts, false)?,
        ListView(item) => nested::list::<i32>(array, item, parts, true)?,
        LargeListView(item) => nested::list::<i64>(array, item, parts, true)?,
        FixedSizeList(item, size) => nested::fixed_size_list(array, item, *size as usize, parts)?,
        Struct(fields) => nested::fields(array, fields, parts)?,
        Union(fields, mode) => nested::union(array, fields, *mode, parts)?,
        RunEndEncoded(ends, values) => nested::run_ends(array, ends, values, parts)?,
        Dictionary(key, value) => dictionary::decode(array, key, value, nulls.as_ref(), parts)?,
        _ if is_bytes(data_type) => return strings::decode(array, data_type, parts),
        _ => array.add_buffer(fixed::decode(data_type, parts)?),
    };
    validated(array)
}

/// `None` if no part has nulls.
pub(crate) fn validity(parts: &[Part]) -> Result<Option<NullBuffer>> {
    let has_nulls = parts.iter().any(|part| !matches!(part.node.validity.form, MaskForm::All));
    has_nulls.then(|| bits(parts, |part| &part.node.validity).map(NullBuffer::new)).transpose()
}

fn validated(array: ArrayDataBuilder) -> Result<ArrayData> {
    array.build().map_err(Error::corrupt)
}

fn row_count(parts: &[Part]) -> usize {
    parts.iter().map(|part| part.rows.len()).sum()
}

/// An empty vector with room for `len` values, or an error if memory is short.
fn room_for<T>(len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(len)?;
    Ok(values)
}

fn bits<'a>(parts: &[Part<'a>], mask: impl Fn(&Part<'a>) -> &'a Mask) -> Result<BooleanBuffer> {
    let room = room_for::<u64>(row_count(parts).div_ceil(64))?;
    let mut bits = BooleanBufferBuilder::new_from_buffer(room.into(), 0);
    parts.iter().try_for_each(|part| mask(part).read(part.segment, part.rows, &mut bits))?;
    Ok(bits.finish())
}

fn too_many(what: &str) -> Error {
    Error::too_large(format_args!(
        "these rows have more {what} than one array of their type can hold; read fewer at a time"
    ))
}

/// Arrow's offsets, joined from those of several parts.
struct Offsets<O>(Vec<O>);

impl<O: arrow_array::OffsetSizeTrait> Offsets<O> {
    fn new(parts: &[Part]) -> Result<Self> {
        let mut offsets = room_for(row_count(parts) + 1)?;
        offsets.push(O::zero());
        Ok(Self(offsets))
    }

    /// Appends a part's offsets, which rise from zero.
    fn extend(&mut self, offsets: &[u32]) -> Result<()> {
        let base = self.0[self.0.len() - 1].as_usize();
        O::from_usize(base + offsets[offsets.len() - 1] as usize)
            .ok_or_else(|| too_many("bytes or items"))?;
        self.0.extend(offsets[1..].iter().map(|&offset| O::usize_as(base + offset as usize)));
        Ok(())
    }
}
