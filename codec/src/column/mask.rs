//! Sets of rows: validity, booleans, and the rows that runs and sparse values stand at.

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};

use crate::error::ensure;
use crate::rows::{Rows, TileRows};
use crate::segment::{Area, Builder, Header, Segment, Starts};
use crate::tile::{Scratch, Stream, StreamDraft, TILE, tile_count, tile_len};
use crate::{Error, Result};

const NONE: u8 = 0;
const ALL: u8 = 1;
const BITMAP: u8 = 2;

/// A set of rows.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Mask {
    /// The number of rows, in the set or not.
    pub len: usize,
    /// How the set is stored.
    pub form: MaskForm,
}

/// How a [`Mask`] is stored.
#[derive(Debug, Clone)]
pub enum MaskForm {
    /// The empty set.
    None,
    /// Every row.
    All,
    /// A bit for each row, as in Arrow.
    Bitmap(Area),
    /// A list of rows.
    Gaps(Box<Gaps>),
}

/// Some rows, each stored as the number of rows skipped since the one before it in its tile.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Gaps {
    /// What the rows say about the set.
    pub listed: Listed,
    /// Each tile's first gap.
    pub starts: Starts,
    /// The gaps, as `u16` and without delta.
    pub gaps: Stream,
}

/// Which rows [`Gaps`] list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Listed {
    /// Those in the set.
    Members = 3,
    /// Those outside it.
    Others = 4,
    /// Those that differ from the row before. Before row 0, the set has nothing.
    Flips = 5,
}

/// The rows of one tile that are in a mask.
#[derive(Debug, Clone, Copy)]
pub(crate) struct TileMask([u64; TILE / 64]);

impl TileMask {
    pub(crate) fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    #[inline(always)]
    pub(crate) fn contains(&self, slot: usize) -> bool {
        self.0[slot / 64] >> (slot % 64) & 1 == 1
    }

    pub(crate) fn words(&self) -> &[u64; TILE / 64] {
        &self.0
    }

    /// Calls `visit` with each slot in the mask, rising.
    #[inline(always)]
    pub(crate) fn for_each(&self, mut visit: impl FnMut(usize)) {
        for (index, mut word) in self.0.into_iter().enumerate() {
            while word != 0 {
                visit(64 * index + word.trailing_zeros() as usize);
                word &= word - 1;
            }
        }
    }
}

impl Mask {
    pub(crate) fn all(len: usize) -> Self {
        Self { len, form: MaskForm::All }
    }

    pub(crate) fn parse(header: &mut Header, len: usize) -> Result<Self> {
        let form = match header.get()? {
            NONE => MaskForm::None,
            ALL => MaskForm::All,
            BITMAP => MaskForm::Bitmap(header.bulk(len.div_ceil(8))?),
            form => MaskForm::Gaps(Box::new(Gaps::parse(header, form, len)?)),
        };
        Ok(Self { len, form })
    }

    /// Parses the count of the mask's rows before each tile.
    pub(crate) fn parse_ranks(&self, header: &mut Header) -> Result<Starts> {
        match &self.form {
            MaskForm::Gaps(gaps) if gaps.listed == Listed::Members => Ok(gaps.starts),
            _ => {
                let count = header.count()?;
                ensure!(count <= self.len, "a mask holds more rows than there are");
                header.starts(self.len, count)
            }
        }
    }

    pub(crate) fn read_tile(&self, segment: &Segment, tile: usize) -> Result<TileMask> {
        let len = tile_len(self.len, tile);
        let mut words = [0u64; TILE / 64];
        match &self.form {
            MaskForm::None => {}
            MaskForm::All => words.fill(u64::MAX),
            MaskForm::Bitmap(area) => {
                let start = tile * TILE / 8;
                let bytes = area.read(segment, start..start + len.div_ceil(8))?;
                bytemuck::bytes_of_mut(&mut words)[..bytes.len()].copy_from_slice(&bytes);
            }
            MaskForm::Gaps(gaps) => gaps.read_tile(segment, tile, len, &mut words)?,
        }
        if len < TILE {
            words[len / 64] &= (1 << (len % 64)) - 1;
            words[len / 64 + 1..].fill(0);
        }
        Ok(TileMask(words))
    }

    /// A tile of the mask, and how many of its rows come before that tile.
    pub(crate) fn read_ranked(
        &self,
        segment: &Segment,
        ranks: Starts,
        tile: usize,
    ) -> Result<(TileMask, usize)> {
        let mask = self.read_tile(segment, tile)?;
        let ranks = ranks.of_tile(segment, tile)?;
        ensure!(mask.count() == ranks.len(), "a mask and its index disagree");
        Ok((mask, ranks.start))
    }

    /// Appends a bit for each of `rows`.
    pub(crate) fn read(
        &self,
        segment: &Segment,
        rows: Rows,
        out: &mut BooleanBufferBuilder,
    ) -> Result<()> {
        if let MaskForm::None | MaskForm::All = self.form {
            out.append_n(rows.len(), matches!(self.form, MaskForm::All));
            return Ok(());
        }
        for rows @ TileRows { tile, .. } in rows.by_tile() {
            let mask = self.read_tile(segment, tile)?;
            match rows.rows {
                Rows::Span { start, end } => {
                    let slots = start - tile * TILE..end - tile * TILE;
                    out.append_packed_range(slots, bytemuck::bytes_of(&mask.0));
                }
                Rows::Picks(_) => rows.slots().for_each(|slot| out.append(mask.contains(slot))),
            }
        }
        Ok(())
    }
}

impl Gaps {
    fn parse(header: &mut Header, form: u8, len: usize) -> Result<Self> {
        let listed = [Listed::Members, Listed::Others, Listed::Flips]
            .into_iter()
            .find(|&listed| listed as u8 == form)
            .ok_or_else(|| Error::corrupt(format_args!("no mask has form {form}")))?;
        let count = header.count()?;
        ensure!(count <= len, "a mask lists more rows than there are");
        let starts = header.starts(len, count)?;
        let gaps = Stream::parse(header, count, 2)?;
        ensure!(gaps.is_flat(), "gaps cannot use delta, blocks or tiers");
        Ok(Self { listed, starts, gaps })
    }

    fn read_tile(
        &self,
        segment: &Segment,
        tile: usize,
        len: usize,
        words: &mut [u64; TILE / 64],
    ) -> Result<()> {
        let range = self.starts.of_tile(segment, tile)?;
        ensure!(range.len() <= len, "a tile lists more rows than it has");
        let gaps = &mut Scratch::<u16>::new().0[..range.len()];
        self.gaps.read(segment, range.clone().into(), gaps)?;
        let mut next = 0;
        for &gap in &*gaps {
            let slot = next + usize::from(gap);
            ensure!(slot < len, "a gap leads past the end of its tile");
            words[slot / 64] |= 1 << (slot % 64);
            next = slot + 1;
        }
        match self.listed {
            Listed::Members => {}
            Listed::Others => words.iter_mut().for_each(|word| *word = !*word),
            Listed::Flips => {
                let mut inside = range.start % 2 == 1;
                for word in words {
                    // Each bit becomes the parity of all up to it.
                    *word = (0..6)
                        .fold(*word ^ u64::from(inside), |word, step| word ^ word << (1 << step));
                    inside = *word >> 63 == 1;
                }
            }
        }
        Ok(())
    }
}

/// A mask that is ready to be written.
#[derive(Debug)]
pub(crate) struct MaskDraft {
    pub(crate) bits: BooleanBuffer,
    pub(crate) count: usize,
    /// What to write in place of a bitmap: which rows, how many in each tile, and their gaps.
    gaps: Option<(Listed, Vec<usize>, StreamDraft<'static, u16>)>,
}

impl MaskDraft {
    /// A bitmap, unless it would be all zeros or all ones.
    pub(crate) fn bitmap(bits: BooleanBuffer) -> Self {
        let count = bits.count_set_bits();
        Self { bits, count, gaps: None }
    }

    pub(crate) fn is_uniform(&self) -> bool {
        self.count == 0 || self.count == self.bits.len()
    }

    /// The rows that each way of listing them would list.
    pub(crate) fn rows(&self, listed: Listed) -> BooleanBuffer {
        match listed {
            Listed::Members => self.bits.clone(),
            Listed::Others => !&self.bits,
            Listed::Flips => {
                let mut before = BooleanBufferBuilder::new(self.bits.len() + 1);
                before.append(false);
                before.append_buffer(&self.bits);
                &self.bits ^ &before.finish().slice(0, self.bits.len())
            }
        }
    }

    /// The same mask as gaps, which `pack` makes into a stream.
    pub(crate) fn as_gaps(
        &self,
        listed: Listed,
        pack: impl FnOnce(Vec<u16>) -> StreamDraft<'static, u16>,
    ) -> Self {
        let mut counts = vec![0; tile_count(self.bits.len())];
        let mut next = 0;
        let gap = |row: usize| {
            counts[row / TILE] += 1;
            let gap = (row - next).min(row % TILE);
            next = row + 1;
            gap as u16
        };
        let gaps = pack(self.rows(listed).set_indices().map(gap).collect());
        Self { bits: self.bits.clone(), count: self.count, gaps: Some((listed, counts, gaps)) }
    }

    fn index_size(&self) -> usize {
        8 + 4 * tile_count(self.bits.len())
    }

    fn holds_its_ranks(&self) -> bool {
        matches!(self.gaps, Some((Listed::Members, ..)))
    }

    pub(crate) fn size(&self) -> usize {
        1 + match &self.gaps {
            Some((.., gaps)) => self.index_size() + gaps.size(),
            None if self.is_uniform() => 0,
            None => self.bits.len().div_ceil(8),
        }
    }

    pub(crate) fn ranks_size(&self) -> usize {
        if self.holds_its_ranks() { 0 } else { self.index_size() }
    }

    pub(crate) fn write(&self, out: &mut Builder) {
        match &self.gaps {
            Some((listed, counts, gaps)) => {
                out.put(*listed as u8);
                out.put_count(counts.iter().sum());
                out.starts(counts.iter().copied());
                gaps.write(out);
            }
            None if self.count == self.bits.len() => out.put(ALL),
            None if self.count == 0 => out.put(NONE),
            None => {
                out.put(BITMAP);
                // Whole words, so that bits outside a sliced buffer are left out.
                let words = self.bits.bit_chunks().iter_padded();
                out.bulk()
                    .extend(words.flat_map(u64::to_le_bytes).take(self.bits.len().div_ceil(8)));
            }
        }
    }

    /// Writes a mask of every row.
    pub(crate) fn write_all(out: &mut Builder) {
        out.put(ALL);
    }

    pub(crate) fn write_ranks(&self, out: &mut Builder) {
        if !self.holds_its_ranks() {
            let len = self.bits.len();
            let count = |tile| self.bits.slice(tile * TILE, tile_len(len, tile)).count_set_bits();
            out.put_count(self.count);
            out.starts((0..tile_count(len)).map(count));
        }
    }
}
