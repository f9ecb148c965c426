//! All that the host works out before a column can be decoded: a table of descriptors for each
//! launch, the decoded dictionaries, and where each Arrow buffer goes in the output.
//!
//! It is made once, so that a call only allocates and launches.

mod blob;
mod blocks;
mod bricks;
mod head;
mod strings;
mod tables;
mod values;

use std::ops::Range;

use arrow_schema::DataType;
use fletch_codec::layout::{self, MaskForm, Node};

pub(crate) use blob::{Blob, Chunks};
pub(crate) use blocks::{Blocks, LcStream, is_bare_lc};
pub(crate) use bricks::Bricks;
pub(crate) use strings::{Lengths, RowLayout, Strings, ViewBuffer};
pub(crate) use values::Limb;

use crate::codec::descriptor::{MaskChunk, Rows, Segment};
use crate::device::memory::Arena;
use crate::{DeviceArray, Error, Gpu, Result};

/// A part of the output buffer.
pub(crate) type Slot = Range<usize>;

/// How to decode the rows of one Arrow type, from all chunks.
#[derive(Debug)]
pub(crate) struct DecodePlan {
    pub(crate) data_type: DataType,
    pub(crate) len: usize,
    pub(crate) validity: Chunks,
    /// Unless every chunk says that it has no nulls.
    pub(crate) bitmap: Option<Slot>,
    pub(crate) body: Body,
}

#[derive(Debug)]
pub(crate) enum Body {
    Null,
    Boolean(Chunks, Slot),
    Fixed(Vec<Limb>, Slot),
    Strings(Box<Strings>),
    List(Lengths, Box<DecodePlan>),
    Children(Vec<DecodePlan>),
    Dictionary(Limb, Slot, Box<DeviceArray>),
    RunEnds(Chunks, Slot, Box<DecodePlan>),
}

/// One chunk's node for the type at hand.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Part<'a> {
    node: &'a Node,
    segment: Segment<'a>,
    rows: Rows,
    /// Whether the segment holds no other node.
    is_alone: bool,
}

/// Numbers the rows of nodes, each given with its segment and its row group.
pub(crate) fn parts<'a>(
    nodes: impl IntoIterator<Item = (&'a Node, Segment<'a>, u32)>,
) -> Vec<Part<'a>> {
    let mut end = 0;
    let part = |(node, segment, row_group): (&'a Node, _, _)| {
        let rows = Rows { first: end, count: node.len as u32, row_group };
        end += node.len as u64;
        Part { node, segment, rows, is_alone: true }
    };
    nodes.into_iter().map(part).collect()
}

fn child_parts<'a>(parents: &[Part<'a>], child: impl Fn(&Part<'a>) -> &'a Node) -> Vec<Part<'a>> {
    let children =
        parts(parents.iter().map(|part| (child(part), part.segment, part.rows.row_group)));
    children.into_iter().map(|child| Part { is_alone: false, ..child }).collect()
}

/// Takes a part's body apart. The codec has parsed it by the same type that we follow.
macro_rules! body {
    ($part:expr, $pattern:pat => $result:expr) => {
        match &$part.node.body {
            $pattern => $result,
            _ => unreachable!("a node has the body of its type"),
        }
    };
}
use body;

/// Whether there is no kernel for the type.
pub(crate) fn needs_host(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Union(..) => true,
        Struct(fields) => fields.iter().any(|field| needs_host(field.data_type())),
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | Map(item, _)
        | FixedSizeList(item, _)
        | RunEndEncoded(_, item) => needs_host(item.data_type()),
        _ => false,
    }
}

pub(crate) struct Planner<'a> {
    gpu: &'a Gpu,
    pub(crate) blob: Blob,
    pub(crate) output: Arena,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(gpu: &'a Gpu) -> Self {
        Self { gpu, blob: Blob::new(), output: Arena::default() }
    }

    /// The type must not be one that [`needs_host`].
    pub(crate) fn plan(&mut self, data_type: &DataType, parts: &[Part]) -> Result<DecodePlan> {
        let len = parts.iter().map(|part| part.node.len).sum();
        let has_nulls = parts.iter().any(|part| !matches!(part.node.validity.form, MaskForm::All));
        Ok(DecodePlan {
            data_type: data_type.clone(),
            len,
            validity: self.masks(parts, |part| &part.node.validity),
            bitmap: has_nulls.then(|| self.output.reserve(bitmap_size(len))),
            body: self.body(data_type, len, parts)?,
        })
    }

    fn body(&mut self, data_type: &DataType, len: usize, parts: &[Part]) -> Result<Body> {
        use DataType::*;
        let mut child = |field: &arrow_schema::Field, index: usize| {
            let nodes = child_parts(
                parts,
                |part| body!(part, layout::Body::Children(nodes) => &nodes[index]),
            );
            self.plan(field.data_type(), &nodes)
        };
        Ok(match data_type {
            Null => Body::Null,
            FixedSizeList(item, _) => Body::Children(vec![child(item, 0)?]),
            Struct(fields) => Body::Children(
                fields
                    .iter()
                    .zip(0..)
                    .map(|(field, index)| child(field, index))
                    .collect::<Result<_>>()?,
            ),
            Boolean => Body::Boolean(
                self.masks(parts, |part| body!(part, layout::Body::Boolean(mask) => mask)),
                self.output.reserve(bitmap_size(len)),
            ),
            List(item) | LargeList(item) | ListView(item) | LargeListView(item) | Map(item, _) => {
                let items = child_parts(
                    parts,
                    |part| body!(part, layout::Body::List(_, items) => &**items),
                );
                Body::List(
                    self.list(data_type, len, parts)?,
                    Box::new(self.plan(item.data_type(), &items)?),
                )
            }
            Dictionary(key, value) => self.dictionary(key, value, len, parts)?,
            RunEndEncoded(ends, values) => {
                self.run_ends(ends.data_type(), values.data_type(), len, parts)?
            }
            _ => match data_type.primitive_width() {
                Some(width) => {
                    Body::Fixed(self.limbs(width, parts)?, self.output.reserve(len * width))
                }
                None => Body::Strings(Box::new(self.strings(data_type, len, parts)?)),
            },
        })
    }

    fn masks<'p>(
        &mut self,
        parts: &[Part<'p>],
        mask: impl Fn(&Part<'p>) -> &'p layout::Mask,
    ) -> Chunks {
        let describe = |part: &Part<'p>| MaskChunk {
            rows: part.rows,
            mask: part.segment.mask(mask(part)),
            ..MaskChunk::default()
        };
        self.blob.add_chunks(parts.iter().map(describe))
    }

    fn run_ends(
        &mut self,
        end: &DataType,
        value: &DataType,
        len: usize,
        parts: &[Part],
    ) -> Result<Body> {
        let size = end.primitive_width().unwrap_or(8);
        if len as u64 >> (8 * size - 1) != 0 {
            return Err(too_many("rows", end));
        }
        let values =
            child_parts(parts, |part| body!(part, layout::Body::RunEnds(.., values) => &**values));
        let chunks = parts.iter().zip(&values).map(|(part, values)| {
            let (mask, ranks) = body!(part, layout::Body::RunEnds(mask, ranks, _) => (mask, ranks));
            MaskChunk {
                rows: part.rows,
                mask: part.segment.mask(mask),
                ranks: part.segment.at(ranks.area),
                runs: values.rows.count.into(),
                first_run: values.rows.first,
            }
        });
        let chunks = self.blob.add_chunks(chunks);
        let values = self.plan(value, &values)?;
        Ok(Body::RunEnds(chunks, self.output.reserve(values.len * size), Box::new(values)))
    }
}

/// Kernels write bitmaps a word at a time.
pub(crate) fn bitmap_size(len: usize) -> usize {
    4 * len.div_ceil(32)
}

pub(crate) fn too_many(what: &str, data_type: &DataType) -> Error {
    Error::invalid(format!(
        "there are too many {what} for one array of {data_type}; use fewer rows at a time"
    ))
}
