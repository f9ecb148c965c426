//! Streams: sequences of integers, stored as tiles.
//!
//! The options of a stream are the schemes of FeatherGPU (Kaczmarski and Przymus, 2017).

mod aligned;
mod blocks;
mod bricks;
mod delta;
mod horizontal;
mod options;
mod pack;
mod packed;
mod patch;
mod plan;
mod stream;
#[cfg(test)]
mod tests;
mod tiers;
mod word;
mod zstd;

pub(crate) use blocks::BlocksDraft;
pub use blocks::{Blocks, Codec};
pub(crate) use bricks::{BRICKS, BricksDraft, MAX_BRICKED};
pub use bricks::{BrickShape, Bricks, Grid};
pub(crate) use delta::prefix_sum;
pub use options::{Options, Scope};
pub(crate) use packed::{FEW_ROWS, NarrowTile};
pub use packed::{Packed, Reference, Width};
pub(crate) use patch::PatchList;
pub use patch::Patches;
pub(crate) use plan::{StreamPlan, Survey, delta_gain};
pub(crate) use stream::StreamDraft;
pub use stream::{Stream, StreamForm};
pub use tiers::{Ladder, Tiers};
pub(crate) use tiers::{Numbering, TiersPlan};
pub use word::Word;
pub(crate) use word::{Sign, with_word};

pub(crate) use self::zstd::Settings as ZstdSettings;
pub use self::zstd::Zstd;

/// The values in a tile: 32 lanes of 32 rows.
pub const TILE: usize = 1024;

/// The lanes of a tile, and so the values in one of its rows.
const LANES: usize = 32;

/// The bytes in a line: one 32-bit word from each lane.
const LINE: usize = 128;

pub(crate) fn tile_count(values: usize) -> usize {
    values.div_ceil(TILE)
}

/// The values in `tile`, which is short if it is the last.
pub(crate) fn tile_len(values: usize, tile: usize) -> usize {
    (values - tile * TILE).min(TILE)
}

/// Room for one tile, aligned so that no vector straddles two cache lines.
#[repr(align(64))]
pub(crate) struct Scratch<T>(pub(crate) [T; TILE]);

impl<T: Word> Scratch<T> {
    #[inline]
    pub(crate) fn new() -> Self {
        Self([T::ZERO; TILE])
    }
}
