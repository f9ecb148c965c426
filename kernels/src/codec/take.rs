//! Gathers rows of a compressed column, by indices that are on the device.

use std::num::NonZeroUsize;

use arrow_schema::DataType;
use bytemuck::{Pod, Zeroable};

use crate::codec::column::Form;
use crate::codec::decode::Target;
use crate::codec::plan::{
    Body, Chunks, DecodePlan, Lengths, Limb, RowLayout, bitmap_size, too_many,
};
use crate::device::kernel::{LANES, LC_WARPS, TAKE_WARPS};
use crate::device::module::Module;
use crate::device::status::Status;
use crate::{DeviceArray, DeviceBuffer, DeviceColumn, Error, Gpu, Result};

/// `Take` of `cuda/codec/take/indices.cuh`, which documents the fields.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
struct Take {
    chunks: u64,
    chunk_count: u32,
    chunk_shift: u32,
    rows: u64,
    status: u64,
    indices: u64,
    validity: u64,
    validity_offset: u64,
    count: u64,
    repeat: u64,
    index_size: u32,
    is_signed: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct TakeMask {
    take: Take,
    bitmap: u64,
    runs: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct TakeValues {
    take: Take,
    out: u64,
    pitch: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct TakeLc {
    take: Take,
    target: Target,
}

#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
struct TakeStrings {
    take: Take,
    extents: u64,
    offsets: u64,
    bytes: u64,
    views: u64,
    is_text: u64,
}

impl Gpu {
    /// The rows of `column` at `indices`, read from the packed data. A null index gives a null.
    ///
    /// Indices are 32- or 64-bit integers, in any order. One that is out of range is reported by
    /// [`check`](Self::check) or [`download`](Self::download). For strings and lists of varying
    /// length this waits for the stream, to learn the size of the result. Unions are not
    /// supported.
    pub fn take(&self, column: &DeviceColumn, indices: &DeviceArray) -> Result<DeviceArray> {
        self.take_spans(column, indices, NonZeroUsize::MIN)
    }

    /// The same for a column that holds a matrix, row after row: index `i` stands for the `span`
    /// values from `i * span`.
    #[doc(hidden)]
    pub fn take_spans(
        &self,
        column: &DeviceColumn,
        indices: &DeviceArray,
        span: NonZeroUsize,
    ) -> Result<DeviceArray> {
        let origin = &column.status.origin;
        self.take_rows(column, indices, span.get() as u64).map_err(|error| error.within(origin))
    }

    fn take_rows(
        &self,
        column: &DeviceColumn,
        indices: &DeviceArray,
        span: u64,
    ) -> Result<DeviceArray> {
        let Form::Planned(plan) = &*column.form else {
            return Err(Error::Unsupported("the GPU cannot take rows of a union".into()));
        };
        let index_type = indices.data_type();
        let (true, Some(size @ (4 | 8))) = (index_type.is_integer(), index_type.primitive_width())
        else {
            return Err(Error::invalid(format!(
                "indices must be 32- or 64-bit integers, not {index_type}"
            )));
        };
        let status = Status::new(self, column.status.origin.clone())?;
        let count = span.checked_mul(indices.len as u64);
        let take = Take {
            rows: plan.len as u64 / span,
            status: status.word.address(),
            indices: indices.values_address(self, size)?,
            validity: indices.validity.as_ref().map_or(Ok(0), |bitmap| bitmap.address_on(self))?,
            validity_offset: indices.offset as u64,
            count: count.ok_or_else(|| too_many("rows", &plan.data_type))?,
            repeat: span,
            index_size: size as u32,
            is_signed: index_type.is_signed_integer().into(),
            ..Take::default()
        };
        let taker = Taker { gpu: self, blob: column.prepare(self)?, status: &status, take };
        let array = taker.take(plan)?;
        Ok(DeviceArray { status: Some(status), ..array })
    }
}

#[derive(Clone, Copy)]
struct Taker<'a> {
    gpu: &'a Gpu,
    /// The address of the column's descriptors.
    blob: u64,
    status: &'a Status,
    take: Take,
}

impl Taker<'_> {
    fn len(&self) -> usize {
        self.take.count as usize
    }

    fn take(&self, plan: &DecodePlan) -> Result<DeviceArray> {
        let mut array = DeviceArray::bare(&plan.data_type, self.len());
        let has_validity = !matches!(plan.body, Body::Null | Body::RunEnds(..));
        if has_validity && (plan.bitmap.is_some() || self.take.validity != 0) {
            array.validity = Some(self.mask(plan.validity)?);
        }
        match &plan.body {
            Body::Null => {}
            Body::Boolean(chunks, _) => array.buffers.push(self.mask(*chunks)?),
            Body::Fixed(limbs, _) => array.buffers.push(self.values(limbs, &plan.data_type)?),
            Body::Strings(strings) => {
                array.buffers = self.strings(&plan.data_type, &strings.lengths)?
            }
            Body::List(lengths, items) => self.list(lengths, items, &mut array)?,
            Body::Children(children) => {
                let mut take = self.take;
                if let DataType::FixedSizeList(_, size) = plan.data_type {
                    let times = |n: u64| {
                        n.checked_mul(size as u64).ok_or_else(|| too_many("rows", &plan.data_type))
                    };
                    (take.repeat, take.count) = (times(take.repeat)?, times(take.count)?);
                }
                let taker = Taker { take, ..*self };
                array.children =
                    children.iter().map(|child| taker.take(child)).collect::<Result<_>>()?;
            }
            Body::Dictionary(keys, _, values) => {
                array.buffers.push(self.values(std::slice::from_ref(keys), &plan.data_type)?);
                array.children.push(DeviceArray::clone(values));
            }
            Body::RunEnds(chunks, _, values) => {
                array.children = self.runs(&plan.data_type, *chunks, values)?
            }
        }
        Ok(array)
    }

    /// Launches `threads` for each output.
    fn launch<A: Pod>(
        &self,
        kernel: (Module, &'static str),
        chunks: Chunks,
        threads: usize,
        arguments: impl FnOnce(Take) -> A,
    ) -> Result<()> {
        let take = Take {
            chunks: self.blob + chunks.offset as u64,
            chunk_count: chunks.count as u32,
            chunk_shift: chunks.shift,
            ..self.take
        };
        let warps = TAKE_WARPS.max(threads / LANES);
        let blocks = self.len().div_ceil(warps * LANES / threads);
        // SAFETY: each caller pairs a kernel with its struct, and with fresh buffers for `count`
        // outputs. The kernels check each index against `rows`, which the chunks cover.
        unsafe { self.gpu.launch(kernel, (blocks, warps), arguments(take)) }
    }

    fn alloc(&self, entry_size: usize) -> Result<DeviceBuffer> {
        self.gpu.alloc(self.len().saturating_mul(entry_size))
    }

    fn mask(&self, chunks: Chunks) -> Result<DeviceBuffer> {
        self.mask_and_runs(chunks, 0)
    }

    fn mask_and_runs(&self, chunks: Chunks, runs: u64) -> Result<DeviceBuffer> {
        let buffer = self.gpu.alloc(bitmap_size(self.len()))?;
        let bitmap = buffer.address();
        self.launch((Module::TakeMask, "take_mask"), chunks, 1, |take| TakeMask {
            take,
            bitmap,
            runs,
        })?;
        Ok(buffer)
    }

    /// A taker of `count` rows of `child`, by `u64` indices.
    fn of_child(
        &self,
        child: &DecodePlan,
        indices: &DeviceBuffer,
        count: u64,
        validity: u64,
    ) -> Self {
        let rows = child.len as u64;
        let status = self.take.status;
        let indices = indices.address();
        let take = Take {
            rows,
            status,
            indices,
            validity,
            count,
            repeat: 1,
            index_size: 8,
            ..Take::default()
        };
        Self { take, ..*self }
    }

    /// The children of a run-end encoded array in which each row is a run.
    fn runs(
        &self,
        data_type: &DataType,
        chunks: Chunks,
        values: &DecodePlan,
    ) -> Result<Vec<DeviceArray>> {
        let DataType::RunEndEncoded(end, _) = data_type else {
            unreachable!("a plan has the body of its type")
        };
        let count = self.take.count;
        let size = end.data_type().primitive_width().unwrap_or(8);
        if count >> (8 * size - 1) != 0 {
            return Err(too_many("rows", data_type));
        }
        let runs = self.alloc(8)?;
        let found = self.mask_and_runs(chunks, runs.address())?;
        let validity = if self.take.validity == 0 { 0 } else { found.address() };
        let ends: Vec<u8> =
            (1..=count).flat_map(|end| end.to_le_bytes().into_iter().take(size)).collect();
        Ok(vec![
            DeviceArray::from_values(end.data_type().clone(), self.gpu.upload_bytes(&ends)?, None)?,
            self.of_child(values, &runs, count, validity).take(values)?,
        ])
    }

    fn values(&self, limbs: &[Limb], data_type: &DataType) -> Result<DeviceBuffer> {
        let width = match data_type {
            DataType::Dictionary(key, _) => key.primitive_width(),
            _ => data_type.primitive_width(),
        };
        let pitch = width.expect("limbs are of fixed width") as u64;
        let values = self.alloc(pitch as usize)?;
        // Only `take_values` writes something for a null index.
        if limbs.is_empty() || limbs.iter().any(|limb| limb.launches.is_empty()) {
            self.gpu.zero(&values)?;
        }
        if limbs.iter().all(|limb| limb.chunks.count == 0) {
            // The column has no chunks, so only null indices are in range. This checks them.
            self.mask(Chunks { offset: 0, count: 0, tiles: 0, shift: 0 })?;
        }
        for limb in limbs {
            let out = values.address() + limb.offset as u64;
            for &(word, _) in &limb.launches {
                let kernel = (Module::TakeValues { word, flat: limb.flat }, "take_values");
                self.launch(kernel, limb.chunks, 1, |take| TakeValues { take, out, pitch })?;
            }
            if let Some(bricks) = &limb.bricks {
                for &word in &bricks.words {
                    let kernel = (Module::TakeBricks(word), "take_bricks");
                    self.launch(kernel, bricks.chunks, 1, |take| TakeValues { take, out, pitch })?;
                }
            }
            let Some(blocks) = &limb.blocks else { continue };
            for (&stages, pipeline) in blocks.pipelines.iter().zip(1..) {
                let kernel = (Module::TakeLc(stages), "take_lc");
                let target = Target { out, pitch: pitch as u32, pipeline };
                self.launch(kernel, blocks.chunks, LC_WARPS * LANES, |take| TakeLc {
                    take,
                    target,
                })?;
            }
        }
        Ok(values)
    }

    /// Each row's first item in the column, and its number of items. Waits for the stream.
    fn measure(&self, chunks: Chunks) -> Result<Vec<[u64; 2]>> {
        let buffer = self.alloc(size_of::<[u64; 2]>())?;
        let extents = buffer.address();
        self.launch((Module::TakeStrings, "take_strings"), chunks, LANES, |take| TakeStrings {
            take,
            extents,
            ..TakeStrings::default()
        })?;
        // The caller names the column.
        Status { origin: "".into(), ..self.status.clone() }.check(self.gpu)?;
        let mut extents = vec![[0; 2]; self.len()];
        self.gpu.read(&buffer, bytemuck::cast_slice_mut(&mut extents))?;
        Ok(extents)
    }

    fn upload_offsets(&self, offsets: &[u64], layout: RowLayout) -> Result<DeviceBuffer> {
        if layout == RowLayout::LargeOffsets {
            return self.gpu.upload_bytes(bytemuck::cast_slice(offsets));
        }
        let narrow: Vec<_> = offsets.iter().map(|&offset| offset as i32).collect();
        self.gpu.upload_bytes(bytemuck::cast_slice(&narrow))
    }

    fn strings(&self, data_type: &DataType, lengths: &Lengths) -> Result<Vec<DeviceBuffer>> {
        let layout = lengths.layout;
        let mut extents = self.measure(lengths.chunks)?;
        if let DataType::FixedSizeBinary(size) = *data_type {
            // A null index has no bytes of its own.
            if extents.iter().any(|&[_, len]| len != 0 && len != size as u64) {
                return Err(Error::Corrupt(format!(
                    "damaged data: a value does not have its type's {size} bytes"
                )));
            }
            extents.fill([0, size as u64]);
        }
        let offsets = running_total(&extents, layout, data_type)?;
        let bytes = self.gpu.alloc(offsets[self.len()] as usize)?;
        if layout == RowLayout::FixedSize {
            self.gpu.zero(&bytes)?;
        }
        let places = self.upload_offsets(&offsets, RowLayout::LargeOffsets)?;
        let index = match layout {
            RowLayout::FixedSize => None,
            RowLayout::Offsets => Some(self.upload_offsets(&offsets, layout)?),
            RowLayout::LargeOffsets => Some(places.clone()),
            RowLayout::Views => Some(self.alloc(layout.entry_size())?),
        };
        self.launch((Module::TakeStrings, "take_strings"), lengths.chunks, LANES, |take| {
            TakeStrings {
                take,
                extents: 0,
                offsets: places.address(),
                bytes: bytes.address(),
                views: index
                    .as_ref()
                    .filter(|_| layout == RowLayout::Views)
                    .map_or(0, DeviceBuffer::address),
                is_text: data_type.is_string().into(),
            }
        })?;
        Ok(index.into_iter().chain([bytes]).collect())
    }

    fn list(&self, lengths: &Lengths, items: &DecodePlan, array: &mut DeviceArray) -> Result<()> {
        let extents = self.measure(lengths.chunks)?;
        let offsets = running_total(&extents, lengths.layout, &array.data_type)?;
        let count = offsets[self.len()];
        let columns = match lengths.sizes {
            None => vec![offsets],
            Some(_) => vec![
                offsets[..self.len()].to_vec(),
                extents.iter().map(|extent| extent[1]).collect(),
            ],
        };
        array.buffers = columns
            .iter()
            .map(|column| self.upload_offsets(column, lengths.layout))
            .collect::<Result<_>>()?;

        // Allocating on the device first turns an absurd count into an error.
        let indices = self.gpu.alloc((count as usize).saturating_mul(8))?;
        let rows: Vec<u64> = extents.iter().flat_map(|&[first, len]| first..first + len).collect();
        self.gpu.write(bytemuck::cast_slice(&rows), &indices)?;
        array.children.push(self.of_child(items, &indices, count, 0).take(items)?);
        Ok(())
    }
}

fn running_total(
    extents: &[[u64; 2]],
    layout: RowLayout,
    data_type: &DataType,
) -> Result<Vec<u64>> {
    let mut offsets = vec![0];
    extents.iter().for_each(|[_, len]| offsets.push(offsets[offsets.len() - 1] + len));
    if matches!(layout, RowLayout::Offsets | RowLayout::Views)
        && offsets[extents.len()] > i32::MAX as u64
    {
        return Err(too_many("bytes or items", data_type));
    }
    Ok(offsets)
}
