//! Compresses arrays that are on the device, to the bytes that the CPU would write.
//!
//! Each `cuda/codec/encode/*.cu` has the order of its kernels. The host waits for the chunks' lengths,
//! and then writes the footer while the device packs.

mod compress;
mod crc;
mod delegate;
mod job;
mod ladder;
mod pieces;
mod quantize;
mod range;
mod scheme;

use arrow_schema::{DataType, Field};
use fletch_codec::Encoding;
use fletch_codec::layout::{ChunkSummary, Quantizer, ROW_GROUP_ROWS, column_ending, file_header};

pub(crate) use crc::CrcTables;
use job::Job;
use pieces::Pieces;
pub use scheme::Scheme;
use scheme::Width;

use crate::device::kernel::TILE;
use crate::device::module::Word;
use crate::{DeviceArray, DeviceBuffer, Error, Gpu, Result};

fn unnamed(data_type: &DataType) -> Field {
    Field::new("", data_type.clone(), true)
}

/// More than the footer of a column of so many rows can take.
fn max_ending_size(field: &Field, rows: usize) -> Result<usize> {
    Ok(column_ending(field, &[], Some(0.0), Some("bricks"))?.len()
        + 32 * rows.div_ceil(ROW_GROUP_ROWS)
        + 256)
}

/// More than the segments of `rows` rows take, if a tile takes at most `tile_bytes`.
fn max_segments_size(rows: usize, tile_bytes: usize) -> usize {
    // A chunk's header and padding take under 1,024 bytes, and checksums a 1,024th of the rest.
    let payload = rows.div_ceil(TILE) * tile_bytes + 1024 * rows.div_ceil(ROW_GROUP_ROWS);
    payload + payload / 1000
}

/// The most bytes that encoding `rows` rows of a fixed-width type can give, with any [`Scheme`].
pub fn max_encoded_bytes(data_type: &DataType, rows: usize) -> Result<usize> {
    let word = Scheme::from(Encoding::Afl).word(data_type)?;
    let bits = 8 * (word.stored * word.widen).min(16);
    // A patched scheme never costs more than the full width. A float can cost that, a patch and
    // its position. Every row may have a bit of validity, and a tile 36 bytes of index.
    let row_bits = if data_type.is_floating() { 2 * bits + 11 } else { bits + 1 };
    let segments = max_segments_size(rows, row_bits * TILE / 8 + 36);
    Ok(file_header().len() + segments + max_ending_size(&unnamed(data_type), rows)?)
}

/// The field, which allows nulls if the array has a validity.
fn fit_field(field: &Field, array: &DeviceArray) -> Result<Field> {
    if field.data_type() != array.data_type() {
        let field = field.data_type();
        let array = array.data_type();
        return Err(Error::invalid(format!("a field of {field} does not fit {array}")));
    }
    Ok(field.clone().with_nullable(field.is_nullable() || array.validity().is_some()))
}

/// One way to encode an array.
#[derive(Debug, Clone)]
struct Recipe {
    scheme: Scheme,
    /// The absolute error bound, if there is any.
    bound: Option<f64>,
    /// Unless the bound is too small to have one.
    quantizer: Option<Quantizer>,
    /// These replace the scheme's stream.
    pieces: Option<Pieces>,
}

impl From<Scheme> for Recipe {
    fn from(scheme: Scheme) -> Self {
        Self { scheme, bound: None, quantizer: None, pieces: None }
    }
}

impl Recipe {
    /// Under `fl` and `afl`, a chunk's width is nearly always that of a few of its tiles. Packing at
    /// that width takes one pass in place of two, or three if the guess was wrong.
    fn with_guess(self) -> impl Iterator<Item = Self> {
        let options = self.scheme.encoding.options();
        let is_bare = options.is_some_and(|options| options.reference.is_none() && !options.delta);
        let guess = (is_bare && self.scheme.width == Width::Analysed)
            .then(|| Scheme { width: Width::Guessed, ..self.scheme }.into());
        guess.into_iter().chain([self])
    }
}

/// A column whose last kernels have been queued.
struct Written<'a> {
    bytes: &'a DeviceBuffer,
    first_segment: u64,
    chunks: &'a [ChunkSummary],
    job: &'a Job<'a>,
    /// It has waited for the plans, and not for those kernels.
    side: &'a Gpu,
}

/// An array whose chunks are being planned.
struct Planned<'a> {
    jobs: Vec<Job<'a>>,
    /// Once the host has waited for them.
    chunks: Option<Vec<ChunkSummary>>,
    /// No less than the segments take.
    room: usize,
}

fn total_size(chunks: &[ChunkSummary]) -> usize {
    chunks.iter().map(|chunk| chunk.bytes as usize).sum()
}

impl<'a> Planned<'a> {
    /// Waits for the plans, unless the scheme's width bounds their size. `None` if the recipe's pieces
    /// cannot hold the values.
    fn new(gpu: &'a Gpu, array: &DeviceArray, recipe: &Recipe) -> Result<Option<Self>> {
        let scheme = recipe.scheme;
        let word = scheme.word(array.data_type())?;
        // Rows that were decoded from damaged bytes must not get good checksums.
        array.status.as_ref().map(|status| status.check(gpu)).transpose()?;
        let mut jobs = vec![Job::new(gpu, array, recipe, word, None)?];
        jobs[0].plan()?;
        if let Width::Given(width) = scheme.width {
            let row_bits = width as usize + usize::from(array.validity().is_some());
            return Ok(Some(Self {
                jobs,
                chunks: None,
                room: max_segments_size(array.len(), row_bits * TILE / 8),
            }));
        }
        let mut chunks = jobs[0].measure(gpu)?;
        let misfits = |chunks: &[ChunkSummary]| chunks.iter().any(|chunk| chunk.bytes == 0);
        if misfits(&chunks) && recipe.pieces.is_some() {
            return Ok(None);
        }
        if misfits(&chunks) {
            let wider = Word { stored: 16, widen: word.widen / 2 };
            jobs.push(Job::new(gpu, array, recipe, wider, Some(&jobs[0]))?);
            jobs[1].plan()?;
            chunks = jobs[1].measure(gpu)?;
        }
        if misfits(&chunks) {
            return Err(Error::Unsupported(
                "the GPU cannot encode decimals of more than 128 bits".into(),
            ));
        }
        Ok(Some(Self { jobs, room: total_size(&chunks), chunks: Some(chunks) }))
    }

    /// Writes the segments end to end.
    fn write(&self, out: &DeviceBuffer) -> Result<()> {
        out.check_fits(self.room, 16)?;
        // SAFETY: `out` holds what the jobs have planned, and is aligned.
        self.jobs.iter().try_for_each(|job| unsafe { job.write(out) })
    }
}

impl Gpu {
    /// Compresses `array`, and returns the bytes of a compressed column: those of
    /// [`CompressedColumn::encode`](fletch_codec::CompressedColumn::encode) with the same encoding.
    /// [`open`](Self::open) makes them readable.
    ///
    /// This waits for the stream, to learn the size.
    pub fn encode(&self, array: &DeviceArray, scheme: impl Into<Scheme>) -> Result<DeviceBuffer> {
        self.encode_field(&unnamed(array.data_type()), array, scheme)
    }

    /// The same, together with a field of the array's type, which adds a name and metadata.
    pub fn encode_field(
        &self,
        field: &Field,
        array: &DeviceArray,
        scheme: impl Into<Scheme>,
    ) -> Result<DeviceBuffer> {
        self.encode_column(&fit_field(field, array)?, array, scheme.into(), |size| self.alloc(size))
    }

    /// Like [`encode`](Self::encode), into the start of `out`, and returns that part of it. `out` must start at a
    /// multiple of 128. It is enough if it has [`max_encoded_bytes`] bytes.
    pub fn encode_into(
        &self,
        array: &DeviceArray,
        scheme: impl Into<Scheme>,
        out: &DeviceBuffer,
    ) -> Result<DeviceBuffer> {
        out.check_fits(0, 128)?;
        self.encode_column(&unnamed(array.data_type()), array, scheme.into(), |_| Ok(out.clone()))
    }

    fn encode_column(
        &self,
        field: &Field,
        array: &DeviceArray,
        scheme: Scheme,
        buffer: impl Fn(usize) -> Result<DeviceBuffer>,
    ) -> Result<DeviceBuffer> {
        let recipe = self.settle_bound(array, scheme)?;
        self.write_first(field, array, vec![recipe], buffer, |written| Ok(written.bytes.clone()))
    }

    /// The scheme, with what follows from its error bound.
    fn settle_bound(&self, array: &DeviceArray, scheme: Scheme) -> Result<Recipe> {
        let Some(bound) = scheme.bound else { return Ok(scheme.into()) };
        let word = scheme.word(array.data_type())?;
        let in_force = range::bound_in_force(self, array, bound, None)?;
        let quantizer = Quantizer::new(in_force, bound.fill(), word.stored);
        Ok(Recipe { bound: Some(in_force), quantizer, ..scheme.into() })
    }

    /// Writes by the first of the recipes that can hold the values, which the last must, to what `buffer`
    /// gives for a size. `finish` runs on the host while the device packs.
    fn write_first<T>(
        &self,
        field: &Field,
        array: &DeviceArray,
        recipes: Vec<Recipe>,
        buffer: impl Fn(usize) -> Result<DeviceBuffer>,
        finish: impl Fn(&Written) -> Result<T>,
    ) -> Result<T> {
        let mut recipes = recipes.into_iter().flat_map(Recipe::with_guess);
        let attempt = |recipe| self.attempt(field, array, &recipe, &buffer, &finish).transpose();
        recipes.find_map(attempt).expect("the last recipe holds any values")
    }

    /// `None` if a guessed width was too small, or pieces could not hold the values.
    fn attempt<T>(
        &self,
        field: &Field,
        array: &DeviceArray,
        recipe: &Recipe,
        buffer: impl Fn(usize) -> Result<DeviceBuffer>,
        finish: impl Fn(&Written) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(planned) = Planned::new(self, array, recipe)? else { return Ok(None) };
        let header = file_header();
        let out = buffer(header.len() + planned.room + max_ending_size(field, array.len())?)?;
        out.check_fits(header.len() + planned.room, 1)?;
        out.address_to_write(self)?;

        // From here on the side stream does not wait for the kernels, so its copies cost no time.
        let side = self.side()?;
        let job = &planned.jobs[0];
        job.summaries.address_on(&side)?;
        planned.write(&out.slice(header.len()..out.len()))?;
        let chunks = planned.chunks.clone().map_or_else(|| job.measure(&side), Ok)?;
        let end = header.len() + total_size(&chunks);
        let ending = column_ending(
            field,
            &chunks,
            recipe.bound,
            recipe.pieces.as_ref().map(Pieces::feature),
        )?;
        out.check_fits(end + ending.len(), 1)?;
        // SAFETY: the kernels write only what lies between these two, and their stream waits below.
        let written = unsafe {
            side.write_beside(&header, &out)
                .and(side.write_beside(&ending, &out.slice(end..out.len())))
        };
        self.stream.join(&side.stream)?;
        written?;
        let bytes = &out.slice(0..end + ending.len());
        let first_segment = bytes.address() + header.len() as u64;
        let column = finish(&Written { bytes, first_segment, chunks: &chunks, job, side: &side })?;
        match recipe.scheme.width {
            Width::Analysed => Ok(Some(column)),
            Width::Guessed => Ok((job.status.read(self)? == 0).then_some(column)),
            Width::Given(_) => job.status.check(self).map(|()| Some(column)),
        }
    }
}
