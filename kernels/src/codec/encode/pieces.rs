//! The arguments of the encoders of bricks and of tiers.

use bytemuck::{Pod, Zeroable};
use fletch_codec::layout::Grid;

use super::ladder::Ladder;
use crate::codec::descriptor;
use crate::device::kernel::TILE;
use crate::device::module::Method;
use crate::{DeviceBuffer, Gpu, Result};

/// The room in which a piece is parked.
pub(super) const PIECE_BYTES: usize = 4 * 1200;

/// The rows of a chunk in tiers. Each has a copy of the list.
const TIERS_CHUNK_ROWS: usize = 1 << 20;

/// The rest of `Pieces` in `cuda/codec/encode/pieces.cuh`, which documents the fields.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, Pod, Zeroable)]
pub(super) struct PiecesArguments {
    pub(super) chunk_rows: u32,
    chunk_pieces: u32,
    pub(super) count: u32,
    pub(super) step: u32,
    grids: [descriptor::Grid; 2],
    rungs: u64,
    list: u64,
    list_len: u32,
    tiers: u32,
    listed: u32,
    shift: u32,
    widths: [u8; 8],
}

/// How an array without nulls is cut into bricks, or into tiles of tiers.
#[derive(Debug, Clone)]
pub(super) struct Pieces {
    pub(super) method: Method,
    pub(super) arguments: PiecesArguments,
    /// What the arguments point to.
    _tables: Option<DeviceBuffer>,
}

impl Pieces {
    /// `grid` is that of a whole chunk of `chunk_rows`, among `rows`.
    pub(super) fn bricks(grid: Grid, chunk_rows: usize, rows: usize) -> Self {
        let last = grid.with_len((rows - 1) % chunk_rows + 1);
        let arguments = PiecesArguments {
            chunk_rows: chunk_rows as u32,
            chunk_pieces: grid.bricks() as u32,
            count: ((rows - 1) / chunk_rows * grid.bricks() + last.bricks()) as u32,
            step: 1,
            grids: [grid, last].map(Into::into),
            ..PiecesArguments::default()
        };
        Self { method: Method::Bricks, arguments, _tables: None }
    }

    pub(super) fn tiers(gpu: &Gpu, ladder: &Ladder, rows: usize) -> Result<Self> {
        let rungs: &[u8] = bytemuck::cast_slice(&ladder.rungs);
        let tables = gpu.upload_bytes(&[rungs, bytemuck::cast_slice(&ladder.list)].concat())?;
        let arguments = PiecesArguments {
            chunk_rows: TIERS_CHUNK_ROWS as u32,
            chunk_pieces: (TIERS_CHUNK_ROWS / TILE) as u32,
            count: rows.div_ceil(TILE) as u32,
            step: 1,
            rungs: tables.address(),
            list: tables.address() + rungs.len() as u64,
            list_len: ladder.list.len() as u32,
            tiers: ladder.widths.len() as u32,
            listed: Ladder::LISTED as u32,
            shift: ladder.shift,
            widths: std::array::from_fn(|tier| ladder.widths.get(tier).copied().unwrap_or(0)),
            ..PiecesArguments::default()
        };
        Ok(Self { method: Method::Tiers, arguments, _tables: Some(tables) })
    }

    /// About `count` of them, which are only to be measured.
    pub(super) fn sample(&self, count: u32) -> Self {
        // An odd step does not fall in with rows of bricks that are a power of two long.
        let step = (self.arguments.count / count).max(2) | 1;
        Self { arguments: PiecesArguments { step, ..self.arguments }, ..self.clone() }
    }

    /// Those that are encoded.
    pub(super) fn len(&self) -> usize {
        self.arguments.count.div_ceil(self.arguments.step) as usize
    }

    /// That of the format which the chunks then need.
    pub(super) fn feature(&self) -> &'static str {
        if self.method == Method::Bricks { "bricks" } else { "tiers" }
    }
}
