//! Compressed columns that stay in device memory.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field, FieldRef};
use fletch_codec::layout::Node;
use fletch_codec::{Chunk, CompressedColumn};

use crate::codec::decode::Decoder;
use crate::codec::inflate::{Inflated, has_zstd};
use crate::codec::plan::{Blob, DecodePlan, Planner, needs_host, parts};
use crate::codec::view::PlainCopy;
use crate::device::status::Status;
use crate::{DeviceArray, DeviceBuffer, Gpu, Result};

#[derive(Debug)]
pub(crate) enum Form {
    Planned(Box<DecodePlan>),
    /// There is no kernel for the type.
    Decoded(DeviceArray),
}

/// A chunk on the device, with its checked header.
pub(crate) struct Resident {
    /// Chunks that need no copy may share it.
    pub(crate) node: Arc<Node>,
    pub(crate) row_group: u32,
    pub(crate) decoded_bytes: u64,
    /// Kept if it is not on the device yet, or if the CPU must inflate some of its streams.
    pub(crate) on_host: Option<Chunk>,
    /// The chunk of another column that it refers to.
    pub(crate) base: Option<Box<Resident>>,
    pub(crate) address: Option<u64>,
    pub(crate) len: usize,
}

impl Resident {
    /// What the file has at the chunk's place has been uploaded to `address`.
    pub(crate) fn from_stored(chunk: &Chunk, row_group: usize, address: u64) -> Self {
        Self::new(chunk, row_group, (!chunk.is_tiny()).then_some(address))
    }

    /// One that this GPU has written at `place`, of a fixed-width type.
    pub(crate) fn trusted(node: Arc<Node>, row_group: u32, place: Range<u64>) -> Self {
        let len = (place.end - place.start) as usize;
        let address = Some(place.start);
        Self { node, row_group, decoded_bytes: 0, on_host: None, base: None, address, len }
    }

    /// `address` is where the chunk's [`bytes`](Chunk::bytes) have been uploaded, if they have.
    pub(crate) fn new(chunk: &Chunk, row_group: usize, address: Option<u64>) -> Self {
        Self {
            node: Arc::new(chunk.node().clone()),
            row_group: row_group as u32,
            decoded_bytes: chunk.decoded_bytes(),
            on_host: (address.is_none() || has_zstd(chunk.node())).then(|| chunk.clone()),
            base: chunk.base().map(|base| Box::new(Self::new(base, row_group, None))),
            address,
            len: chunk.bytes().len(),
        }
    }
}

/// A compressed column on a GPU, ready for [`Gpu::decode`], [`Gpu::take`] and [`Gpu::view`].
///
/// It comes from [`Gpu::compress`], [`Gpu::load`], [`Gpu::open`] or [`DeviceFile::load`](crate::DeviceFile::load). Its
/// checksums and headers have been checked. Cloning is cheap.
#[derive(Debug, Clone)]
pub struct DeviceColumn {
    field: FieldRef,
    len: usize,
    output_bytes: usize,
    bytes: DeviceBuffer,
    /// Whether `bytes` has the tables and a footer too, and not just the chunks.
    is_whole: bool,
    inflated: DeviceBuffer,
    inflated_on_host: bool,
    /// Made for the first view, if the column has LC blocks or bricks.
    pub(crate) plain_copy: Arc<Mutex<Option<PlainCopy>>>,
    pub(crate) blob: DeviceBuffer,
    pub(crate) form: Arc<Form>,
    pub(crate) status: Status,
}

/// The start of a message about a column.
pub(crate) fn origin(file: &str, field: &Field) -> String {
    let file = Some(file).filter(|file| !file.is_empty()).map(|file| format!("{file}: "));
    let column =
        Some(field.name()).filter(|name| !name.is_empty()).map(|name| format!("column {name:?}: "));
    file.into_iter().chain(column).collect()
}

impl DeviceColumn {
    /// The chunks must lie in `bytes`. `decode` gives the rows if the type has no kernel.
    pub(crate) fn new(
        gpu: &Gpu,
        (file, field): (&str, &FieldRef),
        bytes: DeviceBuffer,
        chunks: &[Resident],
        decode: impl FnOnce() -> fletch_codec::Result<ArrayRef>,
    ) -> Result<Self> {
        let mut planner = Planner::new(gpu);
        let origin = Arc::from(origin(file, field));
        let on_host = needs_host(field.data_type());
        let chunks = if on_host { &[] } else { chunks };
        bytes.address_on(gpu)?;
        let inflated = Inflated::new(gpu, chunks, &origin)?;
        let nodes = (0..)
            .zip(chunks)
            .map(|(index, chunk)| (&*chunk.node, inflated.segment(index), chunk.row_group));
        let form = match on_host {
            true => Form::Decoded(gpu.upload(&decode()?)?),
            false => {
                let plan = planner.plan(field.data_type(), &parts(nodes));
                Form::Planned(Box::new(plan.map_err(|error| error.within(&origin))?))
            }
        };
        let blob = planner.blob.upload(gpu)?;
        let status = Status { word: blob.slice(Blob::DECODE_STATUS), origin };
        Ok(Self {
            field: field.clone(),
            len: match &form {
                Form::Planned(plan) => plan.len,
                Form::Decoded(array) => array.len,
            },
            output_bytes: planner.output.len,
            bytes,
            is_whole: false,
            inflated: inflated.buffer,
            inflated_on_host: chunks
                .iter()
                .flat_map(|chunk| [Some(chunk), chunk.base.as_deref()])
                .flatten()
                .any(|chunk| chunk.on_host.is_some() && has_zstd(&chunk.node)),
            plain_copy: Arc::default(),
            status,
            blob,
            form: Arc::new(form),
        })
    }

    /// `bytes` are a whole compressed column of a fixed-width type.
    pub(crate) fn of_own_bytes(
        gpu: &Gpu,
        field: &FieldRef,
        bytes: DeviceBuffer,
        chunks: &[Resident],
    ) -> Result<Self> {
        let no_host = || unreachable!("a kernel reads the type");
        Ok(Self { is_whole: true, ..Self::new(gpu, ("", field), bytes, chunks, no_host)? })
    }

    /// The column's name, type and metadata.
    pub fn field(&self) -> &FieldRef {
        &self.field
    }

    /// The type that it decodes to.
    pub fn data_type(&self) -> &DataType {
        self.field.data_type()
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The bytes of a [`CompressedColumn`], which can be copied anywhere and opened again. `None`
    /// for a column of a file, of which only the chunks are here.
    pub fn as_bytes(&self) -> Option<&DeviceBuffer> {
        self.is_whole.then_some(&self.bytes)
    }

    /// The device memory that the compressed data takes.
    pub fn stored_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The device memory that copies take which were made when the column was opened: of streams in
    /// zstd, of LC blocks that do not hold the column's values as they are, and of integers that follow
    /// from others.
    pub fn inflated_bytes(&self) -> usize {
        self.inflated.len()
    }

    /// Whether the CPU inflated some of them. That happens for zstd, which has no kernel.
    pub fn inflated_on_host(&self) -> bool {
        self.inflated_on_host
    }

    /// The size of the buffer that [`Gpu::decode_into`] needs.
    pub fn output_bytes(&self) -> usize {
        self.output_bytes
    }

    /// Whether the CPU decoded the column when it was opened. That happens if its type holds a
    /// union. [`Gpu::decode`] then returns that array, which lies in no output buffer.
    pub fn decoded_on_host(&self) -> bool {
        matches!(*self.form, Form::Decoded(_))
    }

    /// Makes the column ready to be read on `gpu`'s stream, and returns the address of its blob.
    pub(crate) fn prepare(&self, gpu: &Gpu) -> Result<u64> {
        self.bytes.address_on(gpu)?;
        self.inflated.address_on(gpu)?;
        self.blob.address_on(gpu)
    }
}

impl Gpu {
    /// Copies a compressed column to the device.
    pub fn load(&self, column: &CompressedColumn) -> Result<DeviceColumn> {
        self.resident(column, self.upload_bytes(column.as_bytes())?)
    }

    /// Opens the bytes of a compressed column where they are, at a multiple of 128. They must not
    /// change afterwards.
    ///
    /// The host checks the checksums and headers in a copy of them, so this waits for the stream.
    pub fn open(&self, bytes: DeviceBuffer) -> Result<DeviceColumn> {
        bytes.check_fits(0, 128)?;
        self.resident(&CompressedColumn::from_bytes(self.download_bytes(&bytes)?.into())?, bytes)
    }

    fn resident(&self, column: &CompressedColumn, bytes: DeviceBuffer) -> Result<DeviceColumn> {
        let resident = |(row_group, chunk): (usize, &Chunk)| {
            Resident::from_stored(chunk, row_group, bytes.address() + chunk.place().start)
        };
        let chunks: Vec<_> = column.chunks().iter().enumerate().map(resident).collect();
        let column =
            DeviceColumn::new(self, ("", column.field()), bytes, &chunks, || column.decode())?;
        Ok(DeviceColumn { is_whole: true, ..column })
    }

    /// Decodes every row. This never waits for the device: see [`check`](Self::check).
    ///
    /// The values of an Arrow dictionary, and the dictionary's bytes in an array of views, are
    /// shared with the column.
    pub fn decode(&self, column: &DeviceColumn) -> Result<DeviceArray> {
        self.decode_into(column, &self.alloc(column.output_bytes)?)
    }

    /// The same, with the array's buffers in `out`. That must have
    /// [`output_bytes`](DeviceColumn::output_bytes) bytes, and start at a multiple of 16.
    pub fn decode_into(&self, column: &DeviceColumn, out: &DeviceBuffer) -> Result<DeviceArray> {
        let plan = match &*column.form {
            Form::Planned(plan) => plan,
            Form::Decoded(array) => return Ok(array.clone()),
        };
        out.check_fits(column.output_bytes, 16)?;
        out.address_to_write(self)?;
        column.prepare(self)?;
        // SAFETY: the three calls above are what it asks for, and the plan is the blob's.
        let array = unsafe { Decoder::new(self, &column.blob, out) }.decode(plan)?;
        Ok(DeviceArray { status: Some(column.status.clone()), ..array })
    }
}
