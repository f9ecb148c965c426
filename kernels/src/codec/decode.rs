//! Runs a [`DecodePlan`]: one launch for each Arrow buffer, over all chunks.

use arrow_schema::DataType;
use bytemuck::{Pod, Zeroable};

use crate::codec::plan::{
    Blob, Blocks, Body, Bricks, Chunks, DecodePlan, Lengths, Limb, RowLayout, Slot, Strings,
    ViewBuffer,
};
use crate::device::kernel::{DECODE_WARPS, LC_WARPS};
use crate::device::module::Module;
use crate::{DeviceArray, DeviceBuffer, Gpu, Result};

/// `Chunks` of `cuda/codec/layout.cuh`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Work {
    chunks: u64,
    status: u64,
    count: u32,
    block_shift: u32,
}

/// `DecodeValues`, `DecodeBricks` and `DecodeMask`: where to write, and the bytes from one entry to the next.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct DecodeEntries {
    work: Work,
    out: u64,
    pitch: u64,
}

/// `Target` of `cuda/codec/lc/chunk.cuh`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(crate) struct Target {
    pub(crate) out: u64,
    pub(crate) pitch: u32,
    pub(crate) pipeline: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct DecodeLc {
    work: Work,
    target: Target,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct DecodeStrings {
    work: Work,
    bytes: u64,
    index: u64,
    sizes: u64,
    rows: u64,
    layout: u32,
    fixed_size: u32,
    is_text: u64,
}

pub(crate) struct Decoder<'a> {
    gpu: &'a Gpu,
    blob: &'a DeviceBuffer,
    out: &'a DeviceBuffer,
}

impl<'a> Decoder<'a> {
    /// # Safety
    ///
    /// Only the plan that `blob` belongs to may be decoded. Its chunks and the blob must be ready
    /// to be read on this stream. `out` must be as long as the plan's output, 16-byte aligned, and
    /// ready to be written.
    pub(crate) unsafe fn new(gpu: &'a Gpu, blob: &'a DeviceBuffer, out: &'a DeviceBuffer) -> Self {
        Self { gpu, blob, out }
    }

    pub(crate) fn decode(&self, plan: &DecodePlan) -> Result<DeviceArray> {
        let mut array = DeviceArray::bare(&plan.data_type, plan.len);
        array.validity =
            plan.bitmap.as_ref().map(|slot| self.mask(plan.validity, slot, 0)).transpose()?;
        match &plan.body {
            Body::Null => {}
            Body::Boolean(chunks, slot) => array.buffers.push(self.mask(*chunks, slot, 0)?),
            Body::Fixed(limbs, slot) => array.buffers.push(self.values(limbs, slot, plan.len)?),
            Body::Strings(strings) => array.buffers = self.strings(plan, strings)?,
            Body::List(lengths, items) => {
                array.buffers = self.rows(plan, lengths, &(0..0))?;
                array.children.push(self.decode(items)?);
            }
            Body::Children(children) => {
                array.children =
                    children.iter().map(|child| self.decode(child)).collect::<Result<_>>()?;
            }
            Body::Dictionary(keys, slot, values) => {
                array.buffers.push(self.values(std::slice::from_ref(keys), slot, plan.len)?);
                array.children.push(DeviceArray::clone(values));
            }
            Body::RunEnds(chunks, slot, values) => {
                let DataType::RunEndEncoded(field, _) = &plan.data_type else {
                    unreachable!("a plan has the body of its type");
                };
                let mut ends = DeviceArray::bare(field.data_type(), values.len);
                ends.buffers.push(self.mask(
                    *chunks,
                    slot,
                    field.data_type().primitive_width().unwrap_or(8),
                )?);
                array.children = vec![ends, self.decode(values)?];
            }
        }
        Ok(array)
    }

    /// Launches a warp for each tile.
    fn launch<A: Pod>(
        &self,
        kernel: (Module, &'static str),
        chunks: Chunks,
        arguments: impl FnOnce(Work) -> A,
    ) -> Result<()> {
        let shape = (chunks.tiles.div_ceil(DECODE_WARPS), DECODE_WARPS);
        self.launch_blocks(kernel, chunks, shape, arguments)
    }

    fn launch_blocks<A: Pod>(
        &self,
        kernel: (Module, &'static str),
        chunks: Chunks,
        (blocks_per_chunk, warps): (usize, usize),
        arguments: impl FnOnce(Work) -> A,
    ) -> Result<()> {
        let blocks_per_chunk = blocks_per_chunk.next_power_of_two();
        let work = Work {
            chunks: self.blob.address() + chunks.offset as u64,
            status: self.blob.address() + Blob::DECODE_STATUS.start as u64,
            count: chunks.count as u32,
            block_shift: blocks_per_chunk.ilog2(),
        };
        // SAFETY: each caller below pairs a kernel with its struct. The plan sized every slot for
        // its chunks, and `new` was promised the rest.
        unsafe {
            self.gpu.launch(kernel, (chunks.count * blocks_per_chunk, warps), arguments(work))
        }
    }

    /// A bitmap if `end_size` is 0, and else run ends of that size.
    fn mask(&self, chunks: Chunks, slot: &Slot, end_size: usize) -> Result<DeviceBuffer> {
        let buffer = self.out.slice(slot.clone());
        self.gpu.zero(&buffer)?;
        let out = buffer.address();
        let pitch = end_size as u64;
        self.launch((Module::DecodeMask, "decode_mask"), chunks, |work| DecodeEntries {
            work,
            out,
            pitch,
        })?;
        Ok(buffer)
    }

    fn values(&self, limbs: &[Limb], slot: &Slot, len: usize) -> Result<DeviceBuffer> {
        let buffer = self.out.slice(slot.clone());
        for limb in limbs {
            let out = buffer.address() + limb.offset as u64;
            let pitch = (slot.len() / len.max(1)) as u64;
            for &(word, features) in &limb.launches {
                let kernel = (Module::DecodeValues(word, features), "decode_values");
                self.launch(kernel, limb.chunks, |work| DecodeEntries { work, out, pitch })?;
            }
            if let Some(blocks) = &limb.blocks {
                self.blocks(blocks, slot.start + limb.offset, pitch as u32)?;
            }
            limb.bricks.iter().try_for_each(|bricks| self.bricks(bricks, out, pitch))?;
        }
        Ok(buffer)
    }

    fn bricks(&self, bricks: &Bricks, out: u64, pitch: u64) -> Result<()> {
        let arguments = |work| DecodeEntries { work, out, pitch };
        let shape = (bricks.bricks.div_ceil(DECODE_WARPS), DECODE_WARPS);
        for module in bricks.words.iter().copied().map(Module::DecodeBricks) {
            self.launch_blocks((module, "decode_bricks"), bricks.chunks, shape, arguments)?;
            if bricks.has_patches {
                self.launch((module, "patch_bricks"), bricks.chunks, arguments)?;
            }
        }
        Ok(())
    }

    /// Decodes row 0 to `offset` of the output, and each next one `pitch` bytes further.
    pub(crate) fn blocks(&self, blocks: &Blocks, offset: usize, pitch: u32) -> Result<()> {
        let out = self.out.address() + offset as u64;
        let shape = (blocks.blocks, LC_WARPS);
        for (&stages, pipeline) in blocks.pipelines.iter().zip(1..) {
            let kernel = (Module::DecodeLc(stages), "decode_lc");
            let target = Target { out, pitch, pipeline };
            self.launch_blocks(kernel, blocks.chunks, shape, |work| DecodeLc { work, target })?;
        }
        Ok(())
    }

    /// Runs `RepackChunk`s whose integers have `size` bytes.
    pub(crate) fn repack(&self, size: u8, chunks: Chunks) -> Result<()> {
        self.launch((Module::Repack(size), "repack"), chunks, |work| work)
    }

    /// Decodes `bytes`, if any, and returns the offsets or views, and the sizes of a list view.
    fn rows(
        &self,
        plan: &DecodePlan,
        lengths: &Lengths,
        bytes: &Slot,
    ) -> Result<Vec<DeviceBuffer>> {
        let slots = std::iter::once(&lengths.index).chain(&lengths.sizes);
        let buffers: Vec<_> = slots.map(|slot| self.out.slice(slot.clone())).collect();
        if plan.len == 0 {
            self.gpu.zero(&buffers[0])?;
        }
        self.launch(
            (Module::DecodeStrings(lengths.features), "decode_strings"),
            lengths.chunks,
            |work| DecodeStrings {
                work,
                bytes: self.out.address() + bytes.start as u64,
                index: buffers[0].address(),
                sizes: buffers.get(1).map_or(0, DeviceBuffer::address),
                rows: plan.len as u64,
                layout: lengths.layout as u32,
                fixed_size: match plan.data_type {
                    DataType::FixedSizeBinary(size) => size as u32,
                    _ => 0,
                },
                is_text: plan.data_type.is_string().into(),
            },
        )?;
        Ok(buffers)
    }

    fn strings(&self, plan: &DecodePlan, strings: &Strings) -> Result<Vec<DeviceBuffer>> {
        let lengths = &strings.lengths;
        let bytes = self.out.slice(strings.bytes.clone());
        let index = self.values(strings.lookups.as_slice(), &lengths.index, plan.len)?;
        if strings.expands || plan.len == 0 {
            self.rows(plan, lengths, &strings.bytes)?;
        }
        Ok(match lengths.layout {
            RowLayout::FixedSize => vec![bytes],
            RowLayout::Offsets | RowLayout::LargeOffsets => vec![index, bytes],
            RowLayout::Views => {
                let data = strings.view_buffers.iter().map(|buffer| match buffer {
                    ViewBuffer::Table(range) => self.blob.slice(range.clone()),
                    ViewBuffer::Decoded(range) => bytes.slice(range.clone()),
                });
                std::iter::once(index).chain(data).collect()
            }
        })
    }
}
