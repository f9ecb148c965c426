//! Compresses arrays that are on the device, to the bytes that the CPU would write.
//!
//! `cuda/encode.cu` has the order of the kernels. The host waits once, for the chunks' lengths, and
//! then writes the footer while the device packs.

mod crc;
mod delegate;
mod job;

use arrow_schema::{DataType, Field, IntervalUnit};
use fletch_codec::Encoding;
use fletch_codec::layout::{ChunkSummary, ROW_GROUP_ROWS, column_ending, file_header};

pub(crate) use crc::CrcTables;
use job::Job;

use crate::kernel::{TILE, Word};
use crate::status::Status;
use crate::{DeviceArray, DeviceBuffer, Error, Gpu, Result};

/// How the GPU is to encode: an [`Encoding`], or `fl` or `afl` at a known width.
///
/// The eleven schemes fit the integer, float, date, time and decimal types, and `alp` fits
/// `Float32` and `Float64`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Scheme {
    encoding: Encoding,
    width: Option<u32>,
}

impl Scheme {
    /// `afl` with `width` bits for each value, which saves a pass over the values. Encoding fails if
    /// one needs more.
    pub fn afl(width: u32) -> Self {
        Self { encoding: Encoding::Afl, width: Some(width) }
    }

    /// The same for `fl`.
    pub fn fl(width: u32) -> Self {
        Self { encoding: Encoding::Fl, width: Some(width) }
    }

    /// The narrowest word in which a value of the type can be stored.
    fn word(self, data_type: &DataType) -> Result<Word> {
        let fits = match (self.encoding, data_type) {
            (Encoding::Alp, _) => matches!(data_type, DataType::Float32 | DataType::Float64),
            (_, DataType::Interval(unit)) if *unit != IntervalUnit::YearMonth => false,
            (encoding, _) => encoding.options().is_some(),
        };
        let Some(size) = data_type.primitive_width().filter(|_| fits) else {
            return Err(Error::Unsupported(format!(
                "the GPU cannot encode {data_type} as {}",
                self.encoding
            )));
        };
        let stored =
            if size > 8 && self.width.is_some_and(|width| width > 64) { 16 } else { size.min(8) };
        match self.width {
            Some(width) if width as usize > 8 * stored => {
                Err(Error::invalid(format!("{data_type} cannot be packed at {width} bits")))
            }
            _ => Ok(Word { stored, widen: size / stored }),
        }
    }
}

impl From<Encoding> for Scheme {
    fn from(encoding: Encoding) -> Self {
        Self { encoding, width: None }
    }
}

fn field(data_type: &DataType) -> Field {
    Field::new("", data_type.clone(), true)
}

/// More than the footer of a column of so many chunks can take.
fn max_ending_size(data_type: &DataType, chunks: usize) -> Result<usize> {
    Ok(column_ending(&field(data_type), &[])?.len() + 32 * chunks + 256)
}

/// The most bytes that encoding `rows` rows of a fixed-width type can give, with any [`Scheme`].
pub fn max_encoded_size(data_type: &DataType, rows: usize) -> Result<usize> {
    let word = Scheme::from(Encoding::Afl).word(data_type)?;
    let bits = 8 * (word.stored * word.widen).min(16);
    // A patched scheme never costs more than the full width. ALP's rows can cost that, a patch and
    // its position. Every row may have a bit of validity.
    let row_bits = if data_type.is_floating() { 2 * bits + 11 } else { bits + 1 };
    let chunks = rows.div_ceil(ROW_GROUP_ROWS);
    // The index takes up to 36 bytes for a tile, and a chunk's header and padding under 1,024.
    let payload = rows.div_ceil(TILE) * (row_bits * TILE / 8 + 36) + 1024 * chunks;
    Ok(file_header().len() + payload + payload / 1000 + max_ending_size(data_type, chunks)?)
}

/// An array whose chunks have been measured, and can be written.
struct Measured<'a> {
    jobs: Vec<Job<'a>>,
    chunks: Vec<ChunkSummary>,
}

impl Measured<'_> {
    fn size(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.bytes as usize).sum()
    }

    /// Writes the segments end to end.
    fn write(&self, out: &DeviceBuffer, status: Option<&Status>) -> Result<()> {
        out.check_fits(self.size(), 16)?;
        // SAFETY: `out` holds what the jobs have measured, and is aligned.
        self.jobs.iter().try_for_each(|job| unsafe { job.write(out, status) })
    }
}

impl Gpu {
    /// Compresses `array`, and returns the bytes of a compressed column: those of
    /// [`CompressedColumn::encode`](fletch_codec::CompressedColumn::encode) with the same encoding.
    /// [`open`](Self::open) makes them readable.
    ///
    /// This waits for the stream once, to learn the size.
    pub fn encode(&self, array: &DeviceArray, scheme: impl Into<Scheme>) -> Result<DeviceBuffer> {
        self.encode_column(array, scheme.into(), |size| self.alloc(size))
    }

    /// The same, into the start of `out`, and returns that part of it. `out` must start at a
    /// multiple of 128. It is enough if it has [`max_encoded_size`] bytes.
    pub fn encode_into(
        &self,
        array: &DeviceArray,
        scheme: impl Into<Scheme>,
        out: &DeviceBuffer,
    ) -> Result<DeviceBuffer> {
        out.check_fits(0, 128)?;
        self.encode_column(array, scheme.into(), |_| Ok(out.clone()))
    }

    fn encode_column(
        &self,
        array: &DeviceArray,
        scheme: Scheme,
        buffer: impl FnOnce(usize) -> Result<DeviceBuffer>,
    ) -> Result<DeviceBuffer> {
        // Only a given width can turn out wrong.
        let status = scheme.width.map(|_| Status::new(self, "".into())).transpose()?;
        let measured = self.measure(array, scheme)?;
        let header = file_header();
        let end = header.len() + measured.size();
        let out = buffer(end + max_ending_size(array.data_type(), measured.chunks.len())?)?;
        out.check_fits(end, 1)?;
        measured.write(&out.slice(header.len()..end), status.as_ref())?;

        let ending = column_ending(&field(array.data_type()), &measured.chunks)?;
        out.check_fits(end + ending.len(), 1)?;
        self.write(&header, &out)?;
        self.write(&ending, &out.slice(end..out.len()))?;
        status.map(|status| status.check(self)).transpose()?;
        Ok(out.slice(0..end + ending.len()))
    }

    fn measure(&self, array: &DeviceArray, scheme: Scheme) -> Result<Measured<'_>> {
        let word = scheme.word(array.data_type())?;
        // Rows that were decoded from damaged bytes must not get good checksums.
        array.status.as_ref().map(|status| status.check(self)).transpose()?;
        let mut jobs = vec![Job::new(self, array, scheme, word, None)?];
        let mut chunks = jobs[0].measure()?;
        let misfits = |chunks: &[ChunkSummary]| chunks.iter().any(|chunk| chunk.bytes == 0);
        if misfits(&chunks) {
            let wider = Word { stored: 16, widen: word.widen / 2 };
            jobs.push(Job::new(self, array, scheme, wider, Some(&jobs[0]))?);
            chunks = jobs[1].measure()?;
        }
        if misfits(&chunks) {
            return Err(Error::Unsupported(
                "the GPU cannot encode decimals of more than 128 bits".into(),
            ));
        }
        Ok(Measured { jobs, chunks })
    }
}
