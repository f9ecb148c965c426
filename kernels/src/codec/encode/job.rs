//! One run of the encoder's kernels, for one stored type.

use std::sync::Arc;

use arrow_schema::DataType;
use bytemuck::{Pod, Zeroable, pod_read_unaligned};
use fletch_codec::Encoding;
use fletch_codec::layout::{ChunkSummary, Node, ROW_GROUP_ROWS, parse_header};
use fletch_codec::lc::BLOCK;

use super::pieces::{PIECE_BYTES, Pieces, PiecesArguments};
use super::quantize::DeviceQuantizer;
use super::{Recipe, Width};
use crate::codec::descriptor::Map;
use crate::device::kernel::{
    ENCODE_WARPS, FRAME_WARPS, LC_WARPS, PIECE_SEAL_BLOCKS, RECOUNT_BLOCKS, SEAL_BLOCKS, TILE,
};
use crate::device::memory::Arena;
use crate::device::module::{Method, Module, Word};
use crate::device::status::Status;
use crate::{DeviceArray, DeviceBuffer, Gpu, Result};

const CHUNK_TILES: usize = ROW_GROUP_ROWS / TILE;
const _: () = assert!(CHUNK_TILES == 128, "the kernels assume it");

/// The blocks for a chunk, with a warp for each tile.
const BY_TILE: usize = CHUNK_TILES / ENCODE_WARPS;

/// The most that a `ChunkPlan` takes.
const CHUNK_PLAN_SIZE: usize = 256;

const NO_WIDTH: u32 = u32::MAX;
const GUESS_WIDTH: u32 = u32::MAX - 1;

/// `Encode` of `cuda/codec/encode/job.cuh`, which documents the fields.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
struct Encode {
    values: u64,
    validity: u64,
    validity_offset: u64,
    rows: u64,
    chunks: u64,
    tiles: u64,
    wider_or_exceptions: u64,
    fills: u64,
    parked: u64,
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
    /// Makes it a `Quantize` of `cuda/codec/encode/quantized.cu`. Other kernels do not get this part.
    quantizer: DeviceQuantizer,
    /// The same for the `Pieces` of `cuda/codec/encode/pieces.cuh`.
    pieces: PiecesArguments,
}

/// `Front` of `cuda/codec/encode/job.cuh`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Front {
    header_len: u32,
    index_len: u32,
    header: [[u8; 8]; 7],
}

/// The address of an array's validity, or 0, and the bit of its first row. Kernels read whole words.
pub(super) fn validity_words(gpu: &Gpu, array: &DeviceArray) -> Result<(u64, u64)> {
    let bitmap = array.validity().map_or(Ok(0), |bitmap| bitmap.address_on(gpu))?;
    Ok((bitmap - bitmap % 4, 8 * (bitmap % 4) + array.offset() as u64))
}

pub(super) struct Job<'a> {
    gpu: &'a Gpu,
    word: Word,
    method: Method,
    arguments: Encode,
    chunks: usize,
    chunk_rows: usize,
    patches: bool,
    pieces: Option<Pieces>,
    tile_plans: DeviceBuffer,
    /// Each chunk's front, from the last to the first, and then its summary. They are shared with the job
    /// that retries this one's misfits.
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
        recipe: &Recipe,
        word: Word,
        narrower: Option<&Self>,
    ) -> Result<Self> {
        let data_type = array.data_type();
        let Recipe { scheme, quantizer, ref pieces, .. } = *recipe;
        let (method, map) = match scheme.encoding {
            _ if let Some(pieces) = pieces => {
                (pieces.method, if quantizer.is_some() { Map::Quantized } else { Map::None })
            }
            _ if quantizer.is_some() => (Method::Quantized, Map::Quantized),
            Encoding::Lc(pipeline) => (Method::Lc(pipeline), Map::None),
            Encoding::Alp => (Method::Alp, Map::Alp),
            _ if data_type.is_floating() => (Method::Scheme, Map::Ordered),
            _ => (Method::Scheme, Map::None),
        };
        let options =
            scheme.encoding.options().or(Encoding::Afor.options()).expect("afor is a scheme");
        let pieces_arguments = pieces.as_ref().map(|pieces| pieces.arguments);
        let chunk_rows =
            pieces_arguments.map_or(ROW_GROUP_ROWS, |pieces| pieces.chunk_rows as usize);
        let chunks = array.len().div_ceil(chunk_rows);
        let tiles = pieces.as_ref().map_or(chunks * CHUNK_TILES, Pieces::len);

        let mut arena = Arena::default();
        let plans = arena.reserve(chunks * CHUNK_PLAN_SIZE);
        let tile_plans = arena.reserve(tiles * (5 * word.stored + 24));
        let wider_or_exceptions = arena.reserve(match method {
            Method::Quantized => tiles * TILE / 8,
            _ if options.patches => tiles * 8 * word.stored * 2,
            _ => 0,
        });
        let fills = arena.reserve(if array.validity().is_some() { tiles * 32 * 8 } else { 0 });
        let parked = arena.reserve(match method {
            Method::Scheme | Method::Alp => 0,
            Method::Quantized | Method::Lc(_) => array.len().next_multiple_of(TILE) * word.stored,
            Method::Bricks | Method::Tiers => tiles * PIECE_BYTES,
        });
        let summaries = arena.reserve(chunks * (size_of::<Front>() + 8));
        let status = arena.reserve(4);
        let scratch = gpu.alloc(arena.len)?;
        let summaries =
            narrower.map_or_else(|| scratch.slice(summaries), |job| job.summaries.clone());

        let status = Status { word: scratch.slice(status), origin: "".into() };
        // The first chunk's kernel clears it, if there is one.
        if chunks == 0 {
            gpu.zero(&status.word)?;
        }

        let (validity, validity_offset) = validity_words(gpu, array)?;
        let arguments = Encode {
            values: array.values_address(gpu, word.stored * word.widen)?,
            validity,
            validity_offset,
            rows: array.len() as u64,
            chunks: scratch.address() + plans.start as u64,
            tiles: scratch.address() + tile_plans.start as u64,
            wider_or_exceptions: scratch.address() + wider_or_exceptions.start as u64,
            fills: scratch.address() + fills.start as u64,
            parked: scratch.address() + parked.start as u64,
            quantizer: quantizer
                .map(|by| DeviceQuantizer::new(by, word.stored))
                .unwrap_or_default(),
            pieces: pieces_arguments.unwrap_or_default(),
            summaries: summaries.address() + (chunks * size_of::<Front>()) as u64,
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
        Ok(Self {
            gpu,
            word,
            method,
            arguments,
            chunks,
            chunk_rows,
            patches: options.patches,
            pieces: pieces.clone(),
            tile_plans: scratch.slice(tile_plans),
            summaries,
            status,
            _array: array.clone(),
        })
    }

    /// Launches each kernel with so many blocks for a chunk, of so many warps.
    ///
    /// # Safety
    ///
    /// If they write the output, `out` must be as [`write`](Self::write) asks.
    unsafe fn launch(&self, kernels: &[(&'static str, usize, usize)], out: u64) -> Result<()> {
        let module = Module::Encode(self.word, self.method);
        let arguments = Encode { out, ..self.arguments };
        kernels.iter().try_for_each(|&(name, blocks, warps)| {
            // SAFETY: the array and the scratch memory are sized for these chunks.
            unsafe { self.gpu.launch((module, name), (self.chunks * blocks, warps), arguments) }
        })
    }

    /// Launches a warp for each piece.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    unsafe fn launch_by_piece(&self, name: &'static str, out: u64) -> Result<()> {
        let kernel = (Module::Encode(self.word, self.method), name);
        let blocks = self.pieces.as_ref().map_or(0, Pieces::len).div_ceil(FRAME_WARPS);
        // SAFETY: the array and the scratch memory are sized for these pieces.
        unsafe { self.gpu.launch(kernel, (blocks, FRAME_WARPS), Encode { out, ..self.arguments }) }
    }

    /// Encodes a sample of pieces, and waits for their mean size.
    pub(super) fn mean_piece_bytes(&self) -> Result<f64> {
        // SAFETY: it does not touch the output.
        unsafe { self.launch_by_piece("encode_pieces", 0) }?;
        // In a `TilePlan`, that follows five values, and three more `u32` follow it.
        let at = 5 * self.word.stored;
        let count = self.pieces.as_ref().map_or(0, Pieces::len);
        let plans = self.gpu.download_bytes(&self.tile_plans)?;
        let sizes = plans
            .chunks(at + 16)
            .take(count)
            .map(|plan| pod_read_unaligned::<u32>(&plan[at..at + 4]));
        Ok(sizes.map(f64::from).sum::<f64>() / count as f64)
    }

    /// Queues the kernels that plan every chunk.
    pub(super) fn plan(&self) -> Result<()> {
        let prepare = ("encode_prepare", 1, 1);
        let plan = ("encode_plan", 1, 1);
        let analyse = ("encode_analyse", BY_TILE, ENCODE_WARPS);
        let quantize = ("encode_quantize", BY_TILE, ENCODE_WARPS);
        let kernels: &[_] = match self.method {
            Method::Bricks | Method::Tiers => {
                // SAFETY: it does not touch the output.
                unsafe { self.launch_by_piece("encode_pieces", 0) }?;
                &[plan]
            }
            Method::Quantized if self.arguments.validity == 0 => &[quantize, plan],
            Method::Quantized => &[prepare, quantize, plan],
            Method::Lc(_) => {
                let blocks = ROW_GROUP_ROWS * self.word.stored / BLOCK;
                &[prepare, ("encode_blocks", blocks, LC_WARPS), plan]
            }
            _ if self.arguments.width != NO_WIDTH => &[prepare],
            _ if !self.patches => &[prepare, analyse, plan],
            _ => &[prepare, analyse, plan, ("encode_recount", RECOUNT_BLOCKS, ENCODE_WARPS), plan],
        };
        // SAFETY: none of these touches the output.
        unsafe { self.launch(kernels, 0) }
    }

    /// Waits on `gpu`'s stream for the plans. A chunk that does not fit the word has 0 bytes.
    pub(super) fn measure(&self, gpu: &Gpu) -> Result<Vec<ChunkSummary>> {
        let mut summaries = vec![[0u32; 2]; self.chunks];
        let after_fronts = self.chunks * size_of::<Front>()..self.summaries.len();
        gpu.read(&self.summaries.slice(after_fronts), bytemuck::cast_slice_mut(&mut summaries))?;
        let starts = (0..self.arguments.rows).step_by(self.chunk_rows);
        let rows =
            starts.map(|start| (self.arguments.rows - start).min(self.chunk_rows as u64) as u32);
        Ok(rows
            .zip(summaries)
            .map(|(rows, [bytes, nulls])| ChunkSummary { rows, nulls, bytes })
            .collect())
    }

    /// The view of each of the chunks, which must have been planned before what is on `gpu`'s stream.
    pub(super) fn parse_headers(
        &self,
        gpu: &Gpu,
        data_type: &DataType,
        chunks: &[ChunkSummary],
    ) -> Result<Vec<Arc<Node>>> {
        let mut fronts = vec![Front::zeroed(); self.chunks];
        gpu.read(&self.summaries, bytemuck::cast_slice_mut(&mut fronts))?;
        // Neighbours mostly have the same header, and parsing takes longer than the kernels. But a chunk
        // that needs a copy to be read finds that by its node, and these methods never write one.
        let may_share = matches!(self.method, Method::Scheme | Method::Alp);
        let mut nodes: Vec<Arc<Node>> = Vec::with_capacity(chunks.len());
        let mut latest = None;
        for (&chunk, front) in chunks.iter().zip(fronts.iter().rev()) {
            let header = &front.header.as_flattened()[..front.header_len as usize];
            let index_len = front.index_len as usize;
            let source = Some((chunk.rows, chunk.bytes, header, index_len));
            nodes.push(match nodes.last().filter(|_| may_share && source == latest) {
                Some(same) => Arc::clone(same),
                None => Arc::new(parse_header(data_type, chunk, header, index_len)?),
            });
            latest = source;
        }
        Ok(nodes)
    }

    /// Writes this job's chunks, each at its place among all.
    ///
    /// # Safety
    ///
    /// Every chunk must have been planned. `out` must hold them all, and be 16-byte aligned.
    pub(super) unsafe fn write(&self, out: &DeviceBuffer) -> Result<()> {
        let frame = ("encode_frame", 1, FRAME_WARPS);
        let out = out.address_to_write(self.gpu)?;
        let kernels: &[_] = match self.method {
            Method::Bricks | Method::Tiers => {
                // SAFETY: the caller's promise.
                unsafe {
                    self.launch(&[frame], out)
                        .and_then(|()| self.launch_by_piece("encode_move", out))
                }?;
                &[("encode_seal", PIECE_SEAL_BLOCKS, FRAME_WARPS)]
            }
            Method::Quantized | Method::Lc(_) => {
                &[frame, ("encode_seal", SEAL_BLOCKS, FRAME_WARPS)]
            }
            Method::Scheme | Method::Alp => {
                &[frame, ("encode_pack", BY_TILE, ENCODE_WARPS), ("encode_seal", 1, FRAME_WARPS)]
            }
        };
        // SAFETY: the caller's promise.
        unsafe { self.launch(kernels, out) }
    }
}
