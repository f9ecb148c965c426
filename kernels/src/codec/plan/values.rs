//! Plans for fixed-width values, and for the keys of Arrow dictionaries.

use arrow_array::new_empty_array;
use arrow_schema::DataType;
use fletch_codec::layout::{self, MaskForm, merge_dictionaries};

use super::tables::{Prepared, add_words};
use super::{Blocks, Body, Bricks, Chunks, LcStream, Part, Planner, body, is_bare_lc, too_many};
use crate::Result;
use crate::codec::descriptor::{BricksChunk, DELTA, Map, Rows, TIERED, ValuesChunk};
use crate::device::module::{Features, Word};

/// The same word of every value. Most types have one.
#[derive(Debug)]
pub(crate) struct Limb {
    pub(crate) chunks: Chunks,
    /// Of the limb in a value.
    pub(crate) offset: usize,
    /// A launch for each way in which chunks store it. Only decimals have more than one.
    pub(crate) launches: Vec<(Word, Features)>,
    /// Every chunk is a bare stream of the same word, without delta or tiers.
    pub(crate) flat: bool,
    /// The chunks whose LC blocks decode straight into the output. `chunks` lacks those.
    pub(crate) blocks: Option<Blocks>,
    /// The same for those in bricks.
    pub(crate) bricks: Option<Bricks>,
}

impl Limb {
    /// The rows of each chunk, if any cannot be read a tile at a time.
    pub(crate) fn rows_unless_in_tiles(&self) -> Option<&[Rows]> {
        let of_blocks = self.blocks.as_ref().map(|blocks| &blocks.rows[..]);
        of_blocks.or(self.bricks.as_ref().map(|bricks| &bricks.rows[..]))
    }
}

/// A limb's chunks, by the kernel that decodes them. The first two lists have an entry for every chunk.
struct Sorted {
    offset: usize,
    in_tiles: Vec<ValuesChunk>,
    in_blocks: Vec<(Rows, Option<LcStream>)>,
    in_bricks: Vec<(usize, BricksChunk)>,
}

impl Planner<'_> {
    /// Chunks whose `stored` is 0 lack the limb.
    pub(super) fn limb(&mut self, offset: usize, chunks: Vec<ValuesChunk>) -> Limb {
        let mut launches: Vec<(Word, Features)> = Vec::new();
        for chunk in chunks.iter().filter(|chunk| chunk.stored != 0) {
            let word = chunk.word();
            let needs = match (chunk.ints.spread, chunk.map, chunk.ints.stream.options & TIERED) {
                (0, 0, 0) => Features::Streams,
                (0, _, 0) => Features::Maps,
                (_, _, 0) => Features::MapsAndSpreads,
                (0, _, _) => Features::MapsAndTiers,
                _ => Features::All,
            };
            match launches.iter_mut().find(|launch| launch.0 == word) {
                Some((_, features)) => *features = needs.and(*features),
                None => launches.push((word, needs)),
            }
        }
        let is_flat =
            |chunk: &ValuesChunk| chunk.stored != 0 && chunk.ints.stream.options & DELTA == 0;
        let flat = matches!(launches[..], [(_, Features::Streams)]) && chunks.iter().all(is_flat);
        Limb {
            chunks: self.blob.add_chunks(chunks),
            offset,
            launches,
            flat,
            blocks: None,
            bricks: None,
        }
    }

    pub(super) fn limbs(&mut self, width: usize, parts: &[Part]) -> Result<Vec<Limb>> {
        let mut tables = Prepared::new();
        let mut limbs: Vec<Sorted> = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            let stored = body!(part, layout::Body::Fixed(limbs) => limbs);
            let mut offset = 0;
            for (limb, values) in stored.iter().enumerate() {
                if limb == limbs.len() {
                    let absent = |part: &Part| {
                        (
                            ValuesChunk { rows: part.rows, ..ValuesChunk::default() },
                            (part.rows, None),
                        )
                    };
                    let (in_tiles, in_blocks) = parts.iter().map(absent).unzip();
                    limbs.push(Sorted { offset, in_tiles, in_blocks, in_bricks: Vec::new() });
                }
                let sorted = &mut limbs[limb];
                let widen = if stored.len() == 1 { width / values.size } else { 1 };
                if is_bare_lc(values) {
                    let word = (values.size, widen);
                    sorted.in_blocks[index].1 =
                        LcStream::new(part.segment, &values.ints.stream, word);
                } else {
                    let chunk = self.values(part, values, &mut tables)?;
                    let chunk = ValuesChunk { widen: widen as u16, ..chunk };
                    match values.ints.bricks().map(|bricks| bricks.grid.into()) {
                        Some(grid) => {
                            sorted.in_bricks.push((index, BricksChunk { values: chunk, grid }))
                        }
                        None => sorted.in_tiles[index] = chunk,
                    }
                }
                offset += values.size;
            }
        }
        let limbs = limbs.into_iter().map(|sorted| Limb {
            blocks: Blocks::new(&mut self.blob, &sorted.in_blocks),
            bricks: Bricks::new(
                &mut self.blob,
                parts.iter().map(|part| part.rows),
                &sorted.in_bricks,
            ),
            ..self.limb(sorted.offset, sorted.in_tiles)
        });
        Ok(limbs.collect())
    }

    fn values(
        &mut self,
        part: &Part,
        values: &layout::Values,
        tables: &mut Prepared<u64>,
    ) -> Result<ValuesChunk> {
        let mut chunk = ValuesChunk {
            patches: part.segment.patches(values.patches.as_ref()),
            ..part.integers(&values.ints, values.size, Map::None)
        };
        chunk.map = match &values.map {
            layout::Map::None => Map::None,
            layout::Map::Ordered => Map::Ordered,
            layout::Map::Quantized(map) => {
                (chunk.factors[0], chunk.special) = (map.step, map.special as u64);
                Map::Quantized
            }
            layout::Map::Dictionary(table) => {
                chunk.table = tables.get(table, |words| Ok(add_words(&mut self.blob, &words)))?;
                chunk.table_len = table.chunk().len() as u32;
                Map::Dictionary
            }
            layout::Map::Alp(alp) => {
                chunk.factors = alp.factors();
                Map::Alp
            }
            layout::Map::AlpRd(map) => {
                chunk.left[..map.left.len()].copy_from_slice(&map.left);
                (chunk.table_len, chunk.shift) = (map.left.len() as u32, map.right_bits);
                Map::AlpRd
            }
        } as u32;
        Ok(chunk)
    }

    /// Row groups may have different dictionaries. The array gets their union.
    pub(super) fn dictionary(
        &mut self,
        key: &DataType,
        value: &DataType,
        len: usize,
        parts: &[Part],
    ) -> Result<Body> {
        let size = key.primitive_width().unwrap_or(8);
        let mut numbers = Prepared::new();
        let mut dictionaries = Vec::new();
        let number = |part: &Part| {
            numbers.get(body!(part, layout::Body::Dictionary(_, table) => table), |values| {
                dictionaries.push(values);
                Ok(dictionaries.len() - 1)
            })
        };
        let numbers = parts.iter().map(number).collect::<Result<Vec<_>>>()?;
        let (values, renumberings) = match &dictionaries[..] {
            [] => (new_empty_array(value), Vec::new()),
            [only] => (only.clone(), vec![0]),
            several => {
                let (values, places) = merge_dictionaries(key, several)?
                    .ok_or_else(|| too_many("distinct values", key))?;
                (
                    values,
                    places
                        .iter()
                        .map(|places| self.blob.add(bytemuck::cast_slice(places)))
                        .collect(),
                )
            }
        };
        let capacity = 1u128 << (8 * size - usize::from(key.is_signed_integer()));
        let chunks = parts.iter().zip(numbers).map(|(part, number)| {
            let keys = body!(part, layout::Body::Dictionary(keys, _) => keys);
            let chunk = part.integers(keys, size, Map::Keys);
            match part.node.validity.form {
                // Its dictionary may be empty, and its keys mean nothing.
                MaskForm::None => ValuesChunk { map: Map::None as u32, ..chunk },
                _ => ValuesChunk {
                    table: renumberings[number],
                    table_len: capacity.min(dictionaries[number].len() as u128) as u32,
                    ..chunk
                },
            }
        });
        let keys = self.limb(0, chunks.collect());
        Ok(Body::Dictionary(
            keys,
            self.output.reserve(len * size),
            Box::new(self.gpu.upload(&values)?),
        ))
    }
}

impl Part<'_> {
    /// Describes integers that `map` turns into words of `size` bytes.
    pub(super) fn integers(&self, ints: &layout::Ints, size: usize, map: Map) -> ValuesChunk {
        let is_in_segment = ints.guess.is_none();
        let ints = self.segment.ints(ints);
        let (bulk, bulk_len) = match self.is_alone && is_in_segment {
            true => (self.segment.address, self.segment.len as u64),
            false => (ints.stream.packed, ints.stream.packed_bytes.into()),
        };
        ValuesChunk {
            ints,
            bulk,
            bulk_len,
            rows: self.rows,
            map: map as u32,
            stored: size as u16,
            widen: 1,
            ..ValuesChunk::default()
        }
    }
}
