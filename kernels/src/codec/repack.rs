//! Describes the work of `cuda/codec/repack.cu`.

use arrow_schema::DataType;
use fletch_codec::layout::{Ints, Reference, Rule, StreamForm};

use crate::codec::descriptor::{RepackChunk, Rows, Segment, Stream};
use crate::device::kernel::TILE;
use crate::device::module::Module;

/// Whether a thread reads any row with a load or two, and in words of any size.
pub(super) fn is_simple(ints: &Ints) -> bool {
    ints.bare_stream().is_some_and(|stream| match &stream.form {
        StreamForm::Packed(packed) => {
            stream.is_flat()
                && packed.patches.is_none()
                && matches!(packed.reference, Reference::One(_))
        }
        StreamForm::Tiers(_) | StreamForm::Bricks(_) => false,
        // Blocks are inflated.
        StreamForm::Plain(_) | StreamForm::Constant(_) | StreamForm::Blocks(_) => true,
    })
}

/// The modules that loading columns of these types is likely to need.
pub(crate) fn repack_modules(types: &[DataType]) -> impl Iterator<Item = Module> {
    // Codes have four bytes. Decimals and a template's numbers have eight.
    let sizes =
        types.iter().flat_map(|data_type| [4, data_type.primitive_width().unwrap_or(8).min(8)]);
    sizes.map(|size| Module::Repack(size as u8))
}

/// `len` integers that are to become an aligned stream.
#[derive(Debug, Clone, Copy)]
pub(super) struct Repack<'a> {
    pub(super) ints: &'a Ints,
    pub(super) len: usize,
    pub(super) width: usize,
}

impl Repack<'_> {
    pub(super) fn bytes(self) -> usize {
        self.len.next_multiple_of(TILE) * self.width / 8
    }

    fn least(self) -> u64 {
        self.ints.guess.as_ref().map_or(0, |guess| guess.least as u64)
    }

    /// The stream that the kernel leaves at `out`.
    pub(super) fn result(self, out: u64) -> Stream {
        Stream::aligned(out, self.len, self.width, self.least())
    }

    /// `base` has the integers of the chunk that these refer to, if they do.
    pub(super) fn describe(
        self,
        segment: Segment,
        row_group: u32,
        base: Option<Stream>,
        out: u64,
    ) -> RepackChunk {
        let mut chunk = RepackChunk {
            rows: Rows { first: 0, count: self.len as u32, row_group },
            ints: segment.stored_ints(self.ints),
            out,
            least: self.least(),
            size: self.ints.stream.size as u32,
            width: self.width as u32,
            ..RepackChunk::default()
        };
        let Some(guess) = &self.ints.guess else { return chunk };
        if let Some((opened, stream)) = guess.rule.base().zip(base) {
            chunk.base = stream;
            chunk.base_bits = u64::MAX >> (64 - 8 * opened.base_ints().stream.size);
        }
        chunk.rule = match &guess.rule {
            Rule::Difference { .. } => 1,
            Rule::Function { first, entries, .. } => {
                chunk.first = *first;
                chunk.entries = segment.stream(entries);
                2
            }
            Rule::Repeat { period, hop, entries } => {
                chunk.period = *period as u32;
                chunk.hop = *hop as u32;
                chunk.entries = segment.stream(entries);
                3
            }
        };
        chunk
    }
}
