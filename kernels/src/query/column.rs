//! Chunks on the device, as queries read them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::mem::offset_of;

use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, FieldRef};
use fletch_codec::{Chunk, RowGroupReader};

use super::shape::{Layout, Reads};
use crate::codec::column::{Form, Resident};
use crate::codec::descriptor::{MaskChunk, StringsChunk, ValuesChunk};
use crate::codec::plan::{Body, Chunks, needs_host};
use crate::file::transfer::Transfer;
use crate::{DeviceBuffer, DeviceColumn, Error, Gpu, Result};

/// Some chunks of one column of a file, compressed, on the device.
#[derive(Debug)]
pub struct Column {
    pub(crate) device: DeviceColumn,
    pub(crate) chunks: Vec<Summary>,
    /// By their numbers.
    dictionaries: HashMap<u64, ArrayRef>,
}

#[derive(Debug)]
pub(crate) struct Summary {
    pub(crate) rows: u32,
    pub(crate) first_row: u32,
    pub(crate) layout: Layout,
    dictionary: Option<u64>,
}

/// The chunks of a [`Column`] that have been uploaded so far.
#[derive(Default)]
struct Uploaded {
    resident: Vec<Resident>,
    summaries: Vec<Summary>,
    dictionaries: HashMap<u64, ArrayRef>,
    rows: u32,
}

impl Uploaded {
    fn new(data_type: &DataType) -> Result<Self> {
        match needs_host(data_type) {
            true => Err(Error::Unsupported(format!("no kernel reads {data_type}"))),
            false => Ok(Self::default()),
        }
    }

    fn add(&mut self, chunk: &Chunk, resident: Resident) -> Result<()> {
        let dictionary = chunk.dictionary().filter(|_| !chunk.data_type().is_primitive());
        let dictionary = dictionary.map(|(number, _)| number);
        if let Some(Entry::Vacant(entry)) = dictionary.map(|number| self.dictionaries.entry(number))
        {
            entry.insert(chunk.entries()?);
        }
        let rows = chunk.len() as u32;
        let layout = Layout::of(chunk);
        self.summaries.push(Summary { rows, first_row: self.rows, layout, dictionary });
        self.resident.push(resident);
        let too_many = || Error::Unsupported("there are too many rows for one column".into());
        self.rows = self.rows.checked_add(rows).ok_or_else(too_many)?;
        Ok(())
    }

    fn finish(self, gpu: &Gpu, name: (&str, &FieldRef), bytes: DeviceBuffer) -> Result<Column> {
        let no_host = || unreachable!("a kernel reads the type");
        let device = DeviceColumn::new(gpu, name, bytes, &self.resident, no_host);
        let device = device.map_err(|error| match error {
            // The chunks have more bytes or entries than one array of the type can.
            Error::InvalidArgument(cause) => Error::Unsupported(cause),
            other => other,
        })?;
        Ok(Column { device, chunks: self.summaries, dictionaries: self.dictionaries })
    }
}

impl Column {
    /// Copies chunks of `field` to the device, each with the number of its row group. They may have
    /// up to 2³² - 1 rows between them. `file` is for errors.
    pub fn load(
        gpu: &Gpu,
        file: &str,
        field: &FieldRef,
        chunks: &[(usize, Chunk)],
    ) -> Result<Self> {
        if chunks.iter().any(|(_, chunk)| chunk.data_type() != field.data_type()) {
            return Err(Error::invalid("a chunk does not have its column's type"));
        }
        let mut uploaded = Uploaded::new(field.data_type())?;
        let parts = Vec::from_iter(chunks.iter().map(|(_, chunk)| &chunk.bytes()[..]));
        let bytes = gpu.alloc(parts.iter().map(|part| part.len()).sum())?;
        gpu.write_joined(&parts, &bytes)?;
        let mut address = bytes.address();
        for (row_group, chunk) in chunks {
            uploaded.add(chunk, Resident::new(chunk, *row_group, Some(address)))?;
            address += chunk.bytes().len() as u64;
        }
        uploaded.finish(gpu, (file, field), bytes)
    }

    /// The same for some row groups of the reader's one column, straight from a local file. That spares
    /// the host a copy of them.
    pub fn read(
        gpu: &Gpu,
        (name, file): (&str, &File),
        mut reader: RowGroupReader,
        row_groups: &[usize],
    ) -> Result<Self> {
        let mut uploaded = Uploaded::new(reader.columns()[0].field().data_type())?;
        let (bytes, transfers) = Transfer::plan(gpu, &reader, row_groups)?;
        for transfer in transfers {
            transfer.run(gpu, (name, file), &mut reader, |chunk, resident| {
                uploaded.add(chunk, resident)
            })?;
        }
        uploaded.finish(gpu, (name, reader.columns()[0].field()), bytes)
    }

    /// For [`Gpu::take`], with the rows that [`Gpu::filter`] gives.
    pub fn as_device(&self) -> &DeviceColumn {
        &self.device
    }

    /// The memory that it takes on the device, and for dictionaries on the host.
    pub fn size(&self) -> usize {
        let dictionaries = self.dictionaries.values().map(Array::get_array_memory_size);
        self.device.stored_bytes()
            + self.device.inflated_bytes()
            + self.device.blob.len()
            + dictionaries.sum::<usize>()
    }

    /// If a chunk of strings or of Arrow's dictionary type has a dictionary: a number that it shares
    /// with just those chunks of its file that have the same one, and the entries.
    pub fn dictionary(&self, chunk: usize) -> Option<(u64, &ArrayRef)> {
        let number = self.chunks.get(chunk)?.dictionary?;
        Some((number, &self.dictionaries[&number]))
    }

    /// The addresses of `chunk` and `validity` for a `Source`. The chunk must have that part.
    pub(crate) fn descriptors(&self, chunk: usize, part: Reads) -> [u64; 2] {
        let Form::Planned(plan) = &*self.device.form else {
            unreachable!("a kernel reads the type")
        };
        let at = |chunks: &Chunks, size: usize| {
            self.device.blob.address() + (chunks.offset + chunk * size) as u64
        };
        let body = match (&plan.body, part) {
            (_, Reads::Validity) => 0,
            (Body::Boolean(chunks, _), _) => at(chunks, size_of::<MaskChunk>()),
            (Body::Fixed(limbs, _), _) => at(&limbs[0].chunks, size_of::<ValuesChunk>()),
            (Body::Dictionary(keys, ..), _) => at(&keys.chunks, size_of::<ValuesChunk>()),
            (Body::Strings(strings), Reads::Strings) => {
                at(&strings.lengths.chunks, size_of::<StringsChunk>())
            }
            (Body::Strings(strings), _) => {
                at(&strings.lengths.chunks, size_of::<StringsChunk>())
                    + offset_of!(StringsChunk, ints) as u64
            }
            _ => unreachable!("other types have neither values nor codes"),
        };
        [body, at(&plan.validity, size_of::<MaskChunk>())]
    }
}
