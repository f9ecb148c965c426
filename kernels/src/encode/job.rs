//! One run of the encoder's kernels, for one stored type.

use arrow_schema::DataType;
use bytemuck::{Pod, Zeroable};
use fletch_codec::Encoding;
use fletch_codec::layout::{ChunkSummary, ROW_GROUP_ROWS};

use super::{Scheme, Width};
use crate::descriptor::Map;
use crate::kernel::{ENCODE_WARPS, FRAME_WARPS, Module, RECOUNT_BLOCKS, TILE, Word};
use crate::memory::Arena;
use crate::status::Status;
use crate::{DeviceArray, DeviceBuffer, Gpu, Result};

const CHUNK_TILES: usize = ROW_GROUP_ROWS / TILE;
const _: () = assert!(CHUNK_TILES == 128, "the kernels assume it");

/// The most that a `ChunkPlan` takes.
const CHUNK_PLAN_SIZE: usize = 224;

const NO_WIDTH: u32 = u32::MAX;
const GUESS_WIDTH: u32 = u32::MAX - 1;

/// `Encode` of `cuda/encode/job.cuh`, which documents the fields.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
struct Encode {
    values: u64,
    validity: u64,
    validity_offset: u64,
    rows: u64,
    chunks: u64,
    tiles: u64,
    wider: u64,
    fills: u64,
    summaries: u64,
    crc: u64,
    out: u64,
    status: u64,
    options: u32,
    map: u32,
    is_signed: u32,
    is_decimal: u32,
    width: u32,
    is_retry: u32,
}

pub(super) struct Job<'a> {
    gpu: &'a Gpu,
    module: Module,
    arguments: Encode,
    chunks: usize,
    patches: bool,
    /// Shared with the job that retries this one's misfits.
    pub(super) summaries: DeviceBuffer,
    /// A given or guessed width can fail. The word lies in the scratch memory, and keeps that alive.
    pub(super) status: Status,
    _array: DeviceArray,
}

impl<'a> Job<'a> {
    /// With `narrower`, only the chunks that did not fit that job's word are encoded.
    pub(super) fn new(
        gpu: &'a Gpu,
        array: &DeviceArray,
        scheme: Scheme,
        word: Word,
        narrower: Option<&Self>,
    ) -> Result<Self> {
        let (data_type, alp) = (array.data_type(), scheme.encoding == Encoding::Alp);
        let options =
            scheme.encoding.options().or(Encoding::Afor.options()).expect("afor is a scheme");
        let chunks = array.len().div_ceil(ROW_GROUP_ROWS);
        let tiles = chunks * CHUNK_TILES;

        let mut arena = Arena::default();
        let plans = arena.reserve(chunks * CHUNK_PLAN_SIZE);
        let tile_plans = arena.reserve(tiles * (4 * word.stored + 16));
        let wider = arena.reserve(if options.patches { tiles * 8 * word.stored * 2 } else { 0 });
        let fills = arena.reserve(if array.validity().is_some() { tiles * 32 * 8 } else { 0 });
        let summaries = arena.reserve(chunks * 8);
        let status = arena.reserve(4);
        let scratch = gpu.alloc(arena.len)?;
        let summaries =
            narrower.map_or_else(|| scratch.slice(summaries), |job| job.summaries.clone());

        let status = Status { word: scratch.slice(status), origin: "".into() };

        // The kernels read the bitmap in aligned words.
        let bitmap = array.validity().map_or(Ok(0), |bitmap| bitmap.address_on(gpu))?;
        let map = match (alp, data_type.is_floating()) {
            (true, _) => Map::Alp,
            (false, true) => Map::Ordered,
            (false, false) => Map::None,
        };
        let arguments = Encode {
            values: array.values_address(gpu, word.stored * word.widen)?,
            validity: bitmap - bitmap % 4,
            validity_offset: 8 * (bitmap % 4) + array.offset() as u64,
            rows: array.len() as u64,
            chunks: scratch.address() + plans.start as u64,
            tiles: scratch.address() + tile_plans.start as u64,
            wider: scratch.address() + wider.start as u64,
            fills: scratch.address() + fills.start as u64,
            summaries: summaries.address(),
            status: status.word.address(),
            crc: gpu.crc.address_on(gpu)?,
            options: (options.form() & 127).into(),
            map: map as u32,
            is_signed: (!data_type.is_unsigned_integer()).into(),
            is_decimal: matches!(data_type, DataType::Decimal128(..) | DataType::Decimal256(..))
                .into(),
            width: match scheme.width {
                Width::Analysed => NO_WIDTH,
                Width::Guessed => GUESS_WIDTH,
                Width::Given(width) => width,
            },
            is_retry: narrower.is_some().into(),
            ..Encode::default()
        };
        let (module, patches) = (Module::Encode { word, alp }, options.patches);
        Ok(Self {
            gpu,
            module,
            arguments,
            chunks,
            patches,
            summaries,
            status,
            _array: array.clone(),
        })
    }

    /// Queues the kernels that plan every chunk.
    pub(super) fn plan(&self) -> Result<()> {
        let launch = |name, blocks_per_chunk: usize, warps| {
            // SAFETY: the array and the scratch memory are sized for these chunks, and none of these
            // kernels touches the output.
            unsafe {
                self.gpu.launch(
                    (self.module, name),
                    (self.chunks * blocks_per_chunk, warps),
                    self.arguments,
                )
            }
        };
        launch("encode_prepare", 1, 1)?;
        if self.arguments.width == NO_WIDTH {
            launch("encode_analyse", CHUNK_TILES / ENCODE_WARPS, ENCODE_WARPS)?;
            launch("encode_plan", 1, 1)?;
        }
        if self.patches {
            launch("encode_recount", RECOUNT_BLOCKS, ENCODE_WARPS)?;
            launch("encode_plan", 1, 1)?;
        }
        Ok(())
    }

    /// Waits on `gpu`'s stream for the plans. A chunk that does not fit the word has 0 bytes.
    pub(super) fn measure(&self, gpu: &Gpu) -> Result<Vec<ChunkSummary>> {
        let mut summaries = vec![[0u32; 2]; self.chunks];
        gpu.read(&self.summaries, bytemuck::cast_slice_mut(&mut summaries))?;
        let starts = (0..self.arguments.rows).step_by(ROW_GROUP_ROWS);
        let rows =
            starts.map(|start| (self.arguments.rows - start).min(ROW_GROUP_ROWS as u64) as u32);
        Ok(rows
            .zip(summaries)
            .map(|(rows, [bytes, nulls])| ChunkSummary { rows, nulls, bytes })
            .collect())
    }

    /// Writes this job's chunks, each at its place among all.
    ///
    /// # Safety
    ///
    /// Every chunk must have been planned. `out` must hold them all, and be 16-byte aligned.
    pub(super) unsafe fn write(&self, out: &DeviceBuffer) -> Result<()> {
        let out = out.address_to_write(self.gpu)?;
        let launch = |name, blocks_per_chunk: usize, warps| {
            let arguments = Encode { out, ..self.arguments };
            // SAFETY: as in `plan`, and the caller's promise.
            unsafe {
                self.gpu.launch(
                    (self.module, name),
                    (self.chunks * blocks_per_chunk, warps),
                    arguments,
                )
            }
        };
        launch("encode_frame", 1, FRAME_WARPS)?;
        launch("encode_pack", CHUNK_TILES / ENCODE_WARPS, ENCODE_WARPS)?;
        launch("encode_seal", 1, FRAME_WARPS)
    }
}
