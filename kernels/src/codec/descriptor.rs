//! What the host knows of a chunk, as kernels see it. The twin of `cuda/codec/layout.cuh`, which
//! documents the fields.

use std::collections::HashMap;
use std::ptr;

use bytemuck::{Pod, Zeroable};
use fletch_codec::layout::{self, Area, MaskForm, Reference, StreamForm, TILE, Width};

use crate::device::module::Word;

type Wide = [u64; 2];

#[repr(C)]
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
pub(crate) struct Patches {
    records: u64,
    starts: u64,
    pub(crate) count: u32,
    width: u32,
    reference: Wide,
}

const ALIGNED: u32 = 1;
const REFERENCE: u32 = 4;
pub(crate) const DELTA: u32 = 16;
const PATCHED: u32 = 32;
const STRIDED: u32 = 64;
pub(crate) const TIERED: u32 = 128;
const FOLDED: u32 = 256;
const TIER_COUNT_AT: u32 = 9;
const LISTED_TIERS_AT: u32 = 12;
const LIST_SHIFT_AT: u32 = 15;

#[repr(C)]
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
pub(crate) struct Stream {
    pub(crate) packed: u64,
    pub(crate) options: u32,
    width: u32,
    reference: Wide,
    stride: Wide,
    count: u32,
    pub(crate) packed_bytes: u32,
    starts: u64,
    references: u64,
    firsts: u64,
    patches: Patches,
}

impl Stream {
    /// `count` values of `size` bytes at `packed`, which is a multiple of 4.
    pub(crate) fn plain(packed: u64, count: usize, size: usize) -> Self {
        Self { packed, count: count as u32, width: 8 * size as u32, ..Self::default() }
    }

    /// `count` values from `reference`, in whole tiles of `width` lines at `packed`.
    pub(crate) fn aligned(packed: u64, count: usize, width: usize, reference: u64) -> Self {
        Self {
            packed,
            options: ALIGNED | REFERENCE,
            width: width as u32,
            reference: wide(reference.into()),
            count: count as u32,
            packed_bytes: (count.next_multiple_of(TILE) * width / 8) as u32,
            ..Self::default()
        }
    }
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
pub(crate) struct Mask {
    form: u64,
    words: u64,
    gaps: Stream,
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
pub(crate) struct Ints {
    pub(crate) stream: Stream,
    pub(crate) spread: u64,
    fill: Wide,
    ranks: u64,
    mask: Mask,
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
pub(crate) struct Rows {
    pub(crate) first: u64,
    pub(crate) count: u32,
    pub(crate) row_group: u32,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Map {
    None,
    Ordered,
    Dictionary,
    Alp,
    AlpRd,
    Quantized,
    Keys,
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
pub(crate) struct ValuesChunk {
    pub(crate) ints: Ints,
    pub(crate) rows: Rows,
    pub(crate) map: u32,
    pub(crate) stored: u16,
    pub(crate) widen: u16,
    pub(crate) table: u64,
    pub(crate) table_len: u32,
    pub(crate) shift: u32,
    pub(crate) factors: [f64; 2],
    pub(crate) patches: Patches,
    pub(crate) left: [u16; 16],
    pub(crate) bulk: u64,
    pub(crate) bulk_len: u64,
    pub(crate) special: u64,
    pub(crate) padding: u64,
}

impl ValuesChunk {
    pub(crate) fn word(&self) -> Word {
        Word { stored: self.stored.into(), widen: self.widen.into() }
    }
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
pub(crate) struct Grid {
    shape: u32,
    lag: u32,
    width: u32,
    height: u32,
    planes: u32,
    across: u32,
    down: u32,
    pub(crate) bricks: u32,
}

impl From<layout::Grid> for Grid {
    fn from(grid: layout::Grid) -> Self {
        let [across, down, _] = grid.counts();
        Self {
            shape: grid.shape as u32,
            lag: grid.lag as u32,
            width: grid.width as u32,
            height: grid.height as u32,
            planes: grid.planes as u32,
            across: across as u32,
            down: down as u32,
            bricks: grid.bricks() as u32,
        }
    }
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
pub(crate) struct BricksChunk {
    pub(crate) values: ValuesChunk,
    pub(crate) grid: Grid,
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
pub(crate) struct MaskChunk {
    pub(crate) rows: Rows,
    pub(crate) mask: Mask,
    pub(crate) ranks: u64,
    pub(crate) runs: u64,
    pub(crate) first_run: u64,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum StringForm {
    Plain,
    Entries,
    OnPair,
    List,
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
pub(crate) struct StringsChunk {
    pub(crate) rows: Rows,
    pub(crate) form: u32,
    pub(crate) total: u32,
    pub(crate) first: u64,
    pub(crate) buffer: u32,
    pub(crate) buffer_offset: u32,
    pub(crate) starts: u64,
    pub(crate) bytes: u64,
    pub(crate) entries: u64,
    pub(crate) table_len: u64,
    pub(crate) code_starts: u64,
    pub(crate) ints: Ints,
    pub(crate) codes: Stream,
    pub(crate) head: u64,
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
pub(crate) struct Field {
    pub(crate) numbers: Stream,
    pub(crate) kept_bits: u64,
    pub(crate) too_long: u64,
    pub(crate) text_len: u32,
    pub(crate) width: u16,
    pub(crate) ten: u16,
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
pub(crate) struct Head {
    pub(crate) rest_starts: u64,
    pub(crate) rest_total: u32,
    pub(crate) form: u32,
    pub(crate) shared: Ints,
    pub(crate) fits: Mask,
    pub(crate) field_count: u32,
    pub(crate) ending_len: u32,
    pub(crate) least_len: u32,
    pub(crate) varying: u32,
    pub(crate) fields: [Field; 8],
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
pub(crate) struct RepackChunk {
    pub(crate) rows: Rows,
    pub(crate) ints: Ints,
    pub(crate) base: Stream,
    pub(crate) entries: Stream,
    pub(crate) out: u64,
    pub(crate) least: u64,
    pub(crate) first: u64,
    pub(crate) base_bits: u64,
    pub(crate) size: u32,
    pub(crate) width: u32,
    pub(crate) rule: u32,
    pub(crate) period: u32,
    pub(crate) hop: u32,
    pub(crate) padding: u32,
}

#[repr(C)]
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
pub(crate) struct BlocksChunk {
    pub(crate) rows: Rows,
    pub(crate) packed: u64,
    pub(crate) ends: u64,
    pub(crate) skipped: u64,
    pub(crate) packed_bytes: u32,
    pub(crate) stored: u16,
    pub(crate) widen: u16,
    pub(crate) pipeline: u32,
    pub(crate) padding: [u32; 3],
}

const _: () = assert!(size_of::<Head>() == 1608 && size_of::<RepackChunk>() == 600);
const _: () = assert!(size_of::<BlocksChunk>() == 64 && size_of::<BricksChunk>() == 480);
const _: () = assert!(size_of::<Stream>() == 120 && size_of::<ValuesChunk>() == 448);
const _: () = assert!(size_of::<MaskChunk>() == 176 && size_of::<StringsChunk>() == 496);

/// A chunk's entry in the table of a launch.
pub(crate) trait Descriptor: Pod {
    fn rows(&self) -> Rows;

    /// The offsets of those of its fields that point to a table.
    fn table_fields(&self) -> &'static [usize] {
        &[]
    }
}

impl Descriptor for ValuesChunk {
    fn rows(&self) -> Rows {
        self.rows
    }

    fn table_fields(&self) -> &'static [usize] {
        if self.table == 0 { &[] } else { &[std::mem::offset_of!(Self, table)] }
    }
}

impl Descriptor for BricksChunk {
    fn rows(&self) -> Rows {
        self.values.rows
    }

    fn table_fields(&self) -> &'static [usize] {
        self.values.table_fields()
    }
}

impl Descriptor for MaskChunk {
    fn rows(&self) -> Rows {
        self.rows
    }
}

impl Descriptor for BlocksChunk {
    fn rows(&self) -> Rows {
        self.rows
    }
}

impl Descriptor for RepackChunk {
    fn rows(&self) -> Rows {
        self.rows
    }
}

impl Descriptor for StringsChunk {
    fn rows(&self) -> Rows {
        self.rows
    }

    fn table_fields(&self) -> &'static [usize] {
        use std::mem::offset_of;
        const ALL: &[usize] = &[
            offset_of!(StringsChunk, bytes),
            offset_of!(StringsChunk, entries),
            offset_of!(StringsChunk, head),
        ];
        &ALL[if self.entries == 0 { 2 } else { 0 }..if self.head == 0 { 2 } else { 3 }]
    }
}

fn wide(value: u128) -> Wide {
    [value as u64, (value >> 64) as u64]
}

/// What stands in for the streams and integers that kernels cannot read as they are stored. Those are
/// known by where their views lie in the host's memory.
#[derive(Debug, Default)]
pub(crate) struct Copies {
    inflated: HashMap<*const layout::Stream, u64>,
    repacked: HashMap<*const layout::Ints, Stream>,
}

impl Copies {
    pub(crate) fn add_inflated(&mut self, stream: &layout::Stream, address: u64) {
        self.inflated.insert(stream, address);
    }

    pub(crate) fn add_repacked(&mut self, ints: &layout::Ints, stream: Stream) {
        self.repacked.insert(ints, stream);
    }
}

/// A chunk's segment on the device. Counts within a chunk fit a `u32`, by the format's limits.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Segment<'a> {
    pub(crate) address: u64,
    pub(crate) len: usize,
    pub(crate) copies: &'a Copies,
}

impl Segment<'_> {
    pub(crate) fn at(self, area: Area) -> u64 {
        self.address + area.offset as u64
    }

    pub(crate) fn patches(self, patches: Option<&layout::Patches>) -> Patches {
        patches.map_or_else(Patches::default, |patches| Patches {
            records: self.at(patches.records),
            starts: self.at(patches.starts.area),
            count: patches.starts.total as u32,
            width: patches.width as u32,
            reference: wide(patches.reference),
        })
    }

    pub(crate) fn stream(self, stream: &layout::Stream) -> Stream {
        let bare = Stream { count: stream.len as u32, ..Stream::default() };
        let plain = |packed| Stream::plain(packed, stream.len, stream.size);
        let packed = match &stream.form {
            StreamForm::Plain(area) => return plain(self.at(*area)),
            StreamForm::Blocks(_) if stream.len == 0 => return bare,
            StreamForm::Blocks(_) => return plain(self.copies.inflated[&ptr::from_ref(stream)]),
            StreamForm::Tiers(tiers) => return self.tiers(tiers, bare),
            StreamForm::Bricks(bricks) => {
                return Stream {
                    packed: self.at(bricks.bytes),
                    packed_bytes: bricks.bytes.len as u32,
                    starts: self.at(bricks.starts.area),
                    ..bare
                };
            }
            StreamForm::Constant(value) => return Stream { reference: wide(*value), ..bare },
            StreamForm::Packed(packed) => packed,
        };
        let (width, starts) = match packed.width {
            Width::One(width) => (width as u32, 0),
            Width::ByTile(starts) => (0, self.at(starts.area)),
        };
        let (reference, references) = match packed.reference {
            Reference::One(reference) => (wide(reference), 0),
            Reference::ByTile(area) => (wide(0), self.at(area)),
        };
        // A stream may have the option and no patches, and then it has no index of them either.
        let unused = if packed.patches.is_some() { 0 } else { PATCHED };
        Stream {
            packed: self.at(packed.numbers),
            options: u32::from(packed.options.form() & 127) & !unused,
            width,
            reference,
            stride: wide(packed.stride),
            packed_bytes: packed.numbers.len as u32,
            starts,
            references,
            firsts: packed.firsts.map_or(0, |area| self.at(area)),
            patches: self.patches(packed.patches.as_ref()),
            ..bare
        }
    }

    fn tiers(self, tiers: &layout::Tiers, bare: Stream) -> Stream {
        let layout::Ladder { widths, listed, shift, .. } = &tiers.ladder;
        let flags = [
            (tiers.folded, FOLDED),
            (tiers.firsts.is_some(), DELTA),
            (tiers.patches.is_some(), PATCHED),
            (tiers.stride != 1, STRIDED),
        ];
        let flags = flags.iter().filter(|flag| flag.0).fold(TIERED, |all, flag| all | flag.1);
        let counts = (widths.len() as u32) << TIER_COUNT_AT | (*listed as u32) << LISTED_TIERS_AT;
        Stream {
            packed: self.at(tiers.tiles),
            options: flags | counts | u32::from(*shift) << LIST_SHIFT_AT,
            width: widths.iter().rfold(0, |all, &width| all << 5 | u32::from(width)),
            reference: wide(tiers.reference),
            stride: wide(tiers.stride),
            packed_bytes: tiers.tiles.len as u32,
            starts: self.at(tiers.starts.area),
            references: self.at(tiers.list),
            firsts: tiers.firsts.map_or(0, |area| self.at(area)),
            patches: self.patches(tiers.patches.as_ref()),
            ..bare
        }
    }

    pub(crate) fn mask(self, mask: &layout::Mask) -> Mask {
        let (form, words, gaps) = match &mask.form {
            MaskForm::None => (0, 0, Stream::default()),
            MaskForm::All => (1, 0, Stream::default()),
            MaskForm::Bitmap(area) => (2, self.at(*area), Stream::default()),
            MaskForm::Gaps(gaps) => {
                (gaps.listed as u64, self.at(gaps.starts.area), self.stream(&gaps.gaps))
            }
        };
        Mask { form, words, gaps }
    }

    /// The integers of a chunk that another refers to.
    pub(crate) fn base(self, node: &layout::Node) -> Stream {
        let layout::Body::Fixed(limbs) = &node.body else {
            unreachable!("a base is opened as integers")
        };
        self.ints(&limbs[0].ints).stream
    }

    pub(crate) fn ints(self, ints: &layout::Ints) -> Ints {
        match self.copies.repacked.get(&ptr::from_ref(ints)) {
            Some(&stream) => Ints { stream, ..Ints::default() },
            None => self.stored_ints(ints),
        }
    }

    /// With a guess, these are only its corrections.
    pub(crate) fn stored_ints(self, ints: &layout::Ints) -> Ints {
        let direct = Ints { stream: self.stream(&ints.stream), ..Ints::default() };
        ints.spread.as_ref().map_or(direct, |spread| Ints {
            spread: if spread.fill.is_some() { 2 } else { 1 },
            fill: wide(spread.fill.unwrap_or(0)),
            ranks: self.at(spread.ranks.area),
            mask: self.mask(&spread.mask),
            ..direct
        })
    }
}
