//! Compresses an array to a column that is ready to be read, in the encoding that suits it.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field};
use fletch_codec::layout::{Axes, Half, suggest_scheme};
use fletch_codec::{Encoding, ErrorBound};

use super::job::Job;
use super::ladder::Ladder;
use super::pieces::Pieces;
use super::{Recipe, Scheme, Written, fit_field, range};
use crate::codec::column::Resident;
use crate::device::kernel::TILE;
use crate::{DeviceArray, DeviceColumn, Error, Gpu, Result};

/// An encoding is chosen from so many tiles, and the shape of bricks from so many of those.
const SAMPLED_TILES: usize = 8;
const SAMPLED_BRICKS: u32 = 128;

/// Tiers count as this much of their size, since they decode more slowly.
const TIERS_HANDICAP: f64 = 1.04;

impl Gpu {
    /// Compresses an array of numbers to a column that can be read at once. Only a sample and the
    /// chunks' headers cross to the host. This waits for the stream.
    ///
    /// | Given | The column has |
    /// | --- | --- |
    /// | An `encoding` | That, as a [`Scheme`] |
    /// | Neither | The scheme that suits a sample, or `tiers` for values of 16 or 32 bits such as weights |
    /// | A `bound` | `bricks` if the field has [a shape](fletch_codec::CompressedColumn::encode_field), `tiers` for floats of 16 bits, and else `delta-aafl` |
    ///
    /// Arrays with nulls get neither bricks nor tiers. Nor do chunks get bricks if two different floats
    /// in one must be stored exactly, such as NaN and an infinity.
    ///
    /// # Errors
    /// If the field has another type, or the GPU has no such encoding for it.
    pub fn compress(
        &self,
        field: &Field,
        array: &DeviceArray,
        encoding: Option<Encoding>,
        bound: Option<ErrorBound>,
    ) -> Result<DeviceColumn> {
        let field = &fit_field(field, array)?;
        let recipes = match (encoding, bound, Half::of(field)) {
            (Some(encoding), None, _) => vec![Scheme::from(encoding).into()],
            (None, None, _) => vec![self.lossless_recipe(array)?],
            (None | Some(Encoding::Tiers), Some(bound), Some(half)) => {
                vec![self.recipe_for_halves(array, half, bound)?]
            }
            (None | Some(Encoding::Bricks | Encoding::DeltaAafl), Some(bound), None) => {
                let in_rows = self.settle_bound(array, Scheme::quantized(bound))?;
                let axes = Axes::of_flat(field, array.len())
                    .filter(|_| encoding != Some(Encoding::DeltaAafl));
                let in_bricks = self.recipe_for_bricks(array, axes, &in_rows)?;
                in_bricks.into_iter().chain([in_rows]).collect()
            }
            (Some(encoding), Some(_), _) => {
                return Err(Error::invalid(format!(
                    "under an error bound, the GPU writes only delta-aafl, bricks or tiers, not {encoding}"
                )));
            }
        };
        let open = |written: &Written| self.open_written(field, written);
        self.write_first(field, array, recipes, |size| self.alloc(size), open)
    }

    /// The column's kernels may still be running.
    fn open_written(&self, field: &Field, written: &Written) -> Result<DeviceColumn> {
        let mut address = written.first_segment;
        let nodes = written.job.parse_headers(written.side, field.data_type(), written.chunks)?;
        let resident = |(row_group, (node, chunk)): (u32, (_, &super::ChunkSummary))| {
            address += u64::from(chunk.bytes);
            Resident::trusted(node, row_group, address - u64::from(chunk.bytes)..address)
        };
        let chunks = Vec::from_iter((0..).zip(nodes.into_iter().zip(written.chunks)).map(resident));
        DeviceColumn::of_own_bytes(self, &Arc::new(field.clone()), written.bytes.clone(), &chunks)
    }

    /// Whole tiles from all over the array, without their validity.
    fn sample(&self, array: &DeviceArray) -> Result<ArrayRef> {
        let data_type = array.data_type();
        let Some(size) = data_type.primitive_width() else {
            return Err(Error::Unsupported(format!("the GPU cannot encode {data_type}")));
        };
        let step = array.len().div_ceil(SAMPLED_TILES).max(1).next_multiple_of(TILE);
        let tiles =
            (0..array.len()).step_by(step).map(|start| start..array.len().min(start + TILE));
        let sample = self.alloc(size * tiles.clone().map(|rows| rows.len()).sum::<usize>())?;
        for (index, rows) in tiles.enumerate() {
            let bytes = (array.offset + rows.start) * size..(array.offset + rows.end) * size;
            let to = sample.slice(index * TILE * size..sample.len());
            self.copy(&array.buffers[0].slice(bytes), &to)?;
        }
        self.download(&DeviceArray::from_values(data_type.clone(), sample, None)?)
    }

    fn lossless_recipe(&self, array: &DeviceArray) -> Result<Recipe> {
        let sample = [self.sample(array)?];
        let (encoding, bits) = suggest_scheme(&sample).unwrap_or((Encoding::Aafl, 0.0));
        let value_bits = match array.data_type() {
            _ if array.validity().is_some() || array.is_empty() => None,
            DataType::Float16 | DataType::UInt16 => Some(16),
            DataType::Float32 => Some(32),
            _ => None,
        };
        let ladder =
            value_bits.map(|value_bits| Ladder::lossless(&bits_of(&sample[0]), value_bits));
        match ladder.filter(|ladder| TIERS_HANDICAP * ladder.bits < bits) {
            Some(ladder) => self.recipe_for_tiers(array, &ladder, None),
            None => Ok(Scheme::from(encoding).into()),
        }
    }

    fn recipe_for_halves(
        &self,
        array: &DeviceArray,
        half: Half,
        bound: ErrorBound,
    ) -> Result<Recipe> {
        if array.validity().is_some() || !array.data_type().is_primitive() {
            return Err(Error::Unsupported(
                "the GPU applies an error bound to floats of 16 bits only without nulls and lists"
                    .into(),
            ));
        }
        let in_force = range::bound_in_force(self, array, bound, Some(half))?;
        let sample = bits_of(&self.sample(array)?);
        let exact = Ladder::lossless(&sample, 16);
        let rounding = Ladder::rounding(&sample, half.rounder(in_force, bound.fill()));
        let ladder = if rounding.bits < exact.bits { rounding } else { exact };
        self.recipe_for_tiers(array, &ladder, Some(in_force))
    }

    fn recipe_for_tiers(
        &self,
        array: &DeviceArray,
        ladder: &Ladder,
        bound: Option<f64>,
    ) -> Result<Recipe> {
        let pieces = Some(Pieces::tiers(self, ladder, array.len())?);
        Ok(Recipe { bound, pieces, ..Scheme::from(Encoding::Afor).into() })
    }

    /// `in_rows` with the bricks that are smallest on a sample, if the array can have any.
    fn recipe_for_bricks(
        &self,
        array: &DeviceArray,
        axes: Option<Axes>,
        in_rows: &Recipe,
    ) -> Result<Option<Recipe>> {
        let (Some(axes), Some(_), None) = (axes, in_rows.quantizer, array.validity()) else {
            return Ok(None);
        };
        let chunk_rows = axes.chunk_rows().min(array.len());
        let with = |pieces| Recipe { pieces: Some(pieces), ..in_rows.clone() };
        let grids = axes.grids(chunk_rows).into_iter();
        let mut all =
            Vec::from_iter(grids.map(|grid| Pieces::bricks(grid, chunk_rows, array.len())));
        if all.len() < 2 {
            return Ok(all.pop().map(with));
        }
        let word = in_rows.scheme.word(array.data_type())?;
        let mut sized = Vec::new();
        for pieces in all {
            let job = Job::new(self, array, &with(pieces.sample(SAMPLED_BRICKS)), word, None)?;
            sized.push((job.mean_piece_bytes()? * pieces.len() as f64, pieces));
        }
        Ok(sized.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, pieces)| with(pieces)))
    }
}

/// Those of an array of values of 16 or 32 bits.
fn bits_of(array: &ArrayRef) -> Vec<u32> {
    let data = array.to_data();
    match data.data_type().primitive_width() {
        Some(2) => data.buffer::<u16>(0)[..data.len()].iter().map(|&bits| bits.into()).collect(),
        _ => data.buffer::<u32>(0)[..data.len()].to_vec(),
    }
}
