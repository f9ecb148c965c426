//! Plans for fixed-width values whose integers are in bricks.

use super::{Blob, Chunks};
use crate::codec::descriptor::{BricksChunk, Rows};
use crate::device::module::Word;

/// The chunks of a limb, of which at least one is in bricks.
#[derive(Debug)]
pub(crate) struct Bricks {
    pub(crate) chunks: Chunks,
    pub(crate) rows: Vec<Rows>,
    /// Each gets a launch.
    pub(crate) words: Vec<Word>,
    /// Of the chunk that has the most.
    pub(crate) bricks: usize,
    pub(crate) has_patches: bool,
}

impl Bricks {
    /// `in_bricks` has those of the chunks, by their positions among `rows`. `None` if there are none.
    pub(super) fn new(
        blob: &mut Blob,
        rows: impl Iterator<Item = Rows>,
        in_bricks: &[(usize, BricksChunk)],
    ) -> Option<Self> {
        let bricks = in_bricks.iter().map(|(_, chunk)| chunk.grid.bricks as usize).max()?;
        let rows = Vec::from_iter(rows);
        let mut chunks = vec![BricksChunk::default(); rows.len()];
        chunks.iter_mut().zip(&rows).for_each(|(chunk, &rows)| chunk.values.rows = rows);
        let mut words = Vec::new();
        for &(position, chunk) in in_bricks {
            chunks[position] = chunk;
            let word = chunk.values.word();
            words.extend((!words.contains(&word)).then_some(word));
        }
        let has_patches = chunks.iter().any(|chunk| chunk.values.patches.count > 0);
        Some(Self { chunks: blob.add_chunks(chunks), rows, words, bricks, has_patches })
    }
}
