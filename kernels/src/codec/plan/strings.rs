//! Plans for strings, binary and the lengths of lists.

use std::ops::Range;

use arrow_schema::DataType;
use fletch_codec::layout::{self, StringsForm};

use super::head::add_head;
use super::tables::{Prepared, Text, add_entries, add_tokens};
use super::{Chunks, Limb, Part, Planner, Slot, body, too_many};
use crate::codec::descriptor::{Map, StringForm, StringsChunk, TIERED, ValuesChunk};
use crate::device::module::Features;
use crate::{Error, Result};

/// How Arrow finds a row. The numbers are those of `cuda/codec/strings/rows.cuh`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RowLayout {
    FixedSize,
    Offsets,
    LargeOffsets,
    Views,
}

impl RowLayout {
    fn of(data_type: &DataType) -> Self {
        use DataType::*;
        match data_type {
            FixedSizeBinary(_) => Self::FixedSize,
            LargeUtf8 | LargeBinary | LargeList(_) | LargeListView(_) => Self::LargeOffsets,
            Utf8View | BinaryView => Self::Views,
            _ => Self::Offsets,
        }
    }

    /// Bytes in an offset or a view.
    pub(crate) fn entry_size(self) -> usize {
        match self {
            Self::FixedSize => 0,
            Self::Offsets => 4,
            Self::LargeOffsets => 8,
            Self::Views => 16,
        }
    }
}

/// What gives rows of varying length their places.
#[derive(Debug)]
pub(crate) struct Lengths {
    pub(crate) chunks: Chunks,
    pub(crate) features: Features,
    pub(crate) layout: RowLayout,
    /// The offsets or the views.
    pub(crate) index: Slot,
    /// Only for list views.
    pub(crate) sizes: Option<Slot>,
}

#[derive(Debug)]
pub(crate) struct Strings {
    pub(crate) lengths: Lengths,
    pub(crate) bytes: Slot,
    /// For views, the chunks that only look theirs up in a dictionary.
    pub(crate) lookups: Option<Limb>,
    /// Whether any other chunk is left.
    pub(crate) expands: bool,
    pub(crate) view_buffers: Vec<ViewBuffer>,
}

/// A data buffer of a view array.
#[derive(Debug)]
pub(crate) enum ViewBuffer {
    /// A part of the blob.
    Table(Range<usize>),
    /// A part of the decoded bytes.
    Decoded(Range<usize>),
}

impl Planner<'_> {
    fn lengths(
        &mut self,
        data_type: &DataType,
        len: usize,
        chunks: Vec<StringsChunk>,
    ) -> Result<Lengths> {
        let layout = RowLayout::of(data_type);
        let total = chunks.last().map_or(0, |last| last.first + u64::from(last.total));
        if layout == RowLayout::Offsets && total > i32::MAX as u64 {
            return Err(too_many("bytes or items", data_type));
        }
        // No warp looks at a chunk without rows, so none would notice.
        if chunks.iter().any(|chunk| chunk.rows.count == 0 && chunk.total != 0) {
            return Err(Error::Corrupt("damaged data: no rows have a length above 0".into()));
        }
        let is_list_view = matches!(data_type, DataType::ListView(_) | DataType::LargeListView(_));
        let entries = len + usize::from(!is_list_view && layout != RowLayout::Views);
        let needs_all = |chunk: &StringsChunk| chunk.head != 0 || chunk.codes.options & TIERED != 0;
        Ok(Lengths {
            features: if chunks.iter().any(needs_all) {
                Features::All
            } else {
                Features::MapsAndSpreads
            },
            chunks: self.blob.add_chunks(chunks),
            layout,
            index: self.output.reserve(entries * layout.entry_size()),
            sizes: is_list_view.then(|| self.output.reserve(len * layout.entry_size())),
        })
    }

    pub(super) fn list(
        &mut self,
        data_type: &DataType,
        len: usize,
        parts: &[Part],
    ) -> Result<Lengths> {
        let mut end = 0;
        let chunks = parts.iter().map(|part| {
            let lengths = body!(part, layout::Body::List(lengths, _) => lengths);
            let chunk = part.rows_of(StringForm::List, lengths.starts, &lengths.ints, end);
            end += u64::from(chunk.total);
            chunk
        });
        self.lengths(data_type, len, chunks.collect())
    }

    pub(super) fn strings(
        &mut self,
        data_type: &DataType,
        len: usize,
        parts: &[Part],
    ) -> Result<Strings> {
        let has_views = RowLayout::of(data_type) == RowLayout::Views;
        let mut tables = Prepared::new();
        let mut buffers = ViewBuffers::default();
        let mut chunks = Vec::new();
        let mut lookups = Vec::new();
        let mut end = 0;
        for part in parts {
            let strings = body!(part, layout::Body::Strings(strings) => strings);
            let rows_of = |form, ints| part.rows_of(form, strings.starts, ints, end);
            let with_table = |table: &layout::Table, text: &Text, chunk| StringsChunk {
                bytes: text.bytes.start as u64,
                entries: text.entries,
                table_len: table.chunk().len() as u64,
                ..chunk
            };
            let (form, head) = match &strings.form {
                StringsForm::Joined { head, rest } => {
                    (&rest.form, add_head(&mut self.blob, part.segment, head, rest))
                }
                form => (form, 0),
            };
            let mut chunk = match form {
                StringsForm::Joined { .. } => {
                    unreachable!("the rest of joined strings has no head")
                }
                StringsForm::Plain { lengths, bytes } => StringsChunk {
                    bytes: part.segment.stream(bytes).packed,
                    ..rows_of(StringForm::Plain, &lengths.ints)
                },
                StringsForm::OnPair { table, lengths, codes } => StringsChunk {
                    code_starts: part.segment.at(lengths.starts.area),
                    codes: part.segment.stream(codes),
                    ..with_table(
                        table,
                        &tables.get(table, |tokens| add_tokens(&mut self.blob, &tokens))?,
                        rows_of(StringForm::OnPair, &lengths.ints),
                    )
                },
                StringsForm::Dictionary { table, codes } => {
                    let text = tables.get(table, |entries| {
                        let text = add_entries(
                            &mut self.blob,
                            &entries,
                            has_views.then_some(buffers.all.len() as u32),
                        )?;
                        buffers.all.push(ViewBuffer::Table(text.bytes.clone()));
                        Ok(text)
                    })?;
                    let chunk = with_table(table, &text, rows_of(StringForm::Entries, codes));
                    if has_views {
                        let lookup = part.integers(codes, 16, Map::Dictionary);
                        lookups.push(ValuesChunk {
                            table: text.views,
                            table_len: chunk.table_len as u32,
                            ..lookup
                        });
                        chunks.push(chunk);
                        continue;
                    }
                    chunk
                }
            };
            chunk.head = head;
            (chunk.buffer, chunk.buffer_offset) = buffers.place(end as usize, chunk.total as usize);
            end += u64::from(chunk.total);
            chunks.push(chunk);
        }
        Ok(Strings {
            expands: lookups.len() < chunks.len(),
            lengths: self.lengths(data_type, len, chunks)?,
            bytes: self.output.reserve(end as usize),
            lookups: (!lookups.is_empty()).then(|| self.limb(0, lookups)),
            view_buffers: buffers.all,
        })
    }
}

#[derive(Default)]
struct ViewBuffers {
    all: Vec<ViewBuffer>,
    /// The one that decoded bytes are being added to.
    open: usize,
}

impl ViewBuffers {
    /// The buffer and the offset of `len` more decoded bytes. A view's offset is an `i32`.
    fn place(&mut self, start: usize, len: usize) -> (u32, u32) {
        if let Some(ViewBuffer::Decoded(open)) = self.all.get_mut(self.open)
            && open.len() + len <= i32::MAX as usize
        {
            open.end += len;
            return (self.open as u32, (start - open.start) as u32);
        }
        self.open = self.all.len();
        self.all.push(ViewBuffer::Decoded(start..start + len));
        (self.open as u32, 0)
    }
}

impl Part<'_> {
    fn rows_of(
        &self,
        form: StringForm,
        starts: layout::Starts,
        ints: &layout::Ints,
        first: u64,
    ) -> StringsChunk {
        StringsChunk {
            rows: self.rows,
            form: form as u32,
            total: starts.total as u32,
            first,
            starts: self.segment.at(starts.area),
            ints: self.segment.ints(ints),
            ..StringsChunk::default()
        }
    }
}
