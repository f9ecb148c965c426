//! Plans for streams in LC blocks.

use fletch_codec::layout::{self, Codec, StreamForm};
use fletch_codec::lc::{BLOCK, Pipeline};

use super::{Blob, Chunks};
use crate::codec::descriptor::{BlocksChunk, Rows, Segment};

/// The chunks of a limb, or some streams, of which at least one is in LC blocks.
#[derive(Debug)]
pub(crate) struct Blocks {
    pub(crate) chunks: Chunks,
    pub(crate) rows: Vec<Rows>,
    /// Each gets a launch.
    pub(crate) pipelines: Vec<Pipeline>,
    /// Of the longest chunk.
    pub(crate) blocks: usize,
}

/// A stream in LC blocks.
#[derive(Debug, Clone, Copy)]
pub(crate) struct LcStream {
    pipeline: Pipeline,
    chunk: BlocksChunk,
}

impl LcStream {
    /// `None` if the stream has another form. It is to be decoded as values of `stored` bytes, each
    /// `widen` times larger in the output.
    pub(crate) fn new(
        segment: Segment,
        stream: &layout::Stream,
        (stored, widen): (usize, usize),
    ) -> Option<Self> {
        let StreamForm::Blocks(blocks) = &stream.form else { return None };
        let Codec::Lc { pipeline, skipped } = blocks.codec else { return None };
        let chunk = BlocksChunk {
            packed: segment.at(blocks.bytes),
            ends: segment.at(blocks.ends),
            skipped: segment.at(skipped),
            packed_bytes: blocks.bytes.len as u32,
            stored: stored as u16,
            widen: widen as u16,
            ..BlocksChunk::default()
        };
        Some(Self { pipeline, chunk })
    }
}

/// Whether the values' LC blocks hold just what Arrow wants, and so decode straight into the output.
pub(crate) fn is_bare_lc(values: &layout::Values) -> bool {
    let Some(StreamForm::Blocks(blocks)) = values.ints.bare_stream().map(|stream| &stream.form)
    else {
        return false;
    };
    matches!((&blocks.codec, &values.map), (Codec::Lc { .. }, layout::Map::None))
}

impl Blocks {
    /// `None` if no chunk is in blocks.
    pub(crate) fn new(blob: &mut Blob, chunks: &[(Rows, Option<LcStream>)]) -> Option<Self> {
        if chunks.iter().all(|(_, stream)| stream.is_none()) {
            return None;
        }
        let mut pipelines = Vec::new();
        let mut blocks = 0;
        let describe = |&(rows, stream): &(Rows, Option<LcStream>)| {
            let Some(LcStream { pipeline, chunk }) = stream else {
                return BlocksChunk { rows, ..BlocksChunk::default() };
            };
            let known = pipelines.iter().position(|&known| known == pipeline);
            let index = known.unwrap_or(pipelines.len());
            pipelines.extend(known.is_none().then_some(pipeline));
            blocks = blocks.max((rows.count as usize * usize::from(chunk.stored)).div_ceil(BLOCK));
            BlocksChunk { rows, pipeline: index as u32 + 1, ..chunk }
        };
        let rows = chunks.iter().map(|&(rows, _)| rows).collect();
        let chunks = blob.add_chunks(chunks.iter().map(describe));
        Some(Self { chunks, rows, pipelines, blocks })
    }
}
