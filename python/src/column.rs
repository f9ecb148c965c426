//! One array, compressed in host memory.

use anyhow::{Context, Result};
use arrow::array::ArrayRef;
use arrow::compute::concat;
use arrow::datatypes::Schema;
use bytes::Bytes;
use fletch_codec::layout::Body;
use fletch_codec::{Chunk, CompressedColumn, WriteOptions, Writer};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::capsules::{Exported, import_batch, import_rows};
use crate::error::{attempt, detached};
use crate::imported::check_text;
use crate::threads::in_pool;

/// From this many neighbouring values on, a slice of them is faster than picking each.
const LONG_SPAN: usize = 16;

#[pyclass(frozen, module = "fletch._fletch")]
pub(crate) struct Column(pub(crate) CompressedColumn);

#[pymethods]
impl Column {
    #[new]
    fn new(py: Python<'_>, bytes: PyBackedBytes) -> PyResult<Self> {
        detached(py, || Ok(Self(CompressedColumn::from_bytes(Bytes::from_owner(bytes))?)))
    }

    /// `pieces` are one or more batches of one column.
    #[staticmethod]
    fn encode(
        py: Python<'_>,
        pieces: Vec<Bound<'_, PyAny>>,
        encoding: Option<&str>,
        error_bound: Option<&str>,
        profile: Option<&str>,
    ) -> PyResult<Self> {
        let pieces: Vec<_> = attempt(py, || pieces.iter().map(import_batch).collect())?;
        in_pool(py, || {
            let field = pieces.first().context("no array")?.schema_ref().fields()[0].clone();
            let mut options = WriteOptions::default();
            if let Some(encoding) = encoding {
                options = options.with_encoding(field.name(), encoding.parse()?);
            }
            if let Some(bound) = error_bound {
                options = options.with_error_bound(field.name(), bound.parse()?);
            }
            if let Some(profile) = profile {
                options = options.with_profile(profile.parse()?);
            }
            pieces.iter().try_for_each(|piece| check_text(piece.column(0)))?;
            if let [whole] = &pieces[..] {
                return Ok(Self(CompressedColumn::encode_field(field, whole.column(0), options)?));
            }
            let mut writer = Writer::try_new(Vec::new(), Schema::new([field]).into(), options)?;
            pieces.iter().try_for_each(|piece| writer.write(piece))?;
            Ok(Self(CompressedColumn::from_bytes(writer.finish()?.into())?))
        })
    }

    fn field(&self) -> Exported {
        Exported::field(self.0.field())
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn nbytes(&self) -> usize {
        self.0.as_bytes().len()
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, self.0.as_bytes())
    }

    fn decode(&self, py: Python<'_>, start: usize, stop: usize) -> PyResult<Exported> {
        detached(py, || Ok(Exported::array(self.0.field(), self.0.slice(start, stop - start)?)))
    }

    /// Row `i` stands for the `span` values from `i * span`.
    fn take(&self, py: Python<'_>, rows: &Bound<'_, PyAny>, span: usize) -> PyResult<Exported> {
        let rows = attempt(py, || import_rows(rows))?;
        detached(py, || Ok(Exported::array(self.0.field(), self.spans(rows.values(), span)?)))
    }
}

impl Column {
    /// Whether spans of this length are likely to lie in the same bricks, which each slice would decode
    /// again.
    fn shares_bricks(&self, span: usize) -> bool {
        let has_bricks = |chunk: &Chunk| match &chunk.node().body {
            Body::Fixed(limbs) => limbs[0].ints.bricks().is_some() && span < chunk.len(),
            _ => false,
        };
        self.0.chunks().first().is_some_and(has_bricks)
    }

    fn spans(&self, rows: &[u64], span: usize) -> Result<ArrayRef> {
        if span < LONG_SPAN || rows.is_empty() || self.shares_bricks(span) {
            let values = rows.iter().flat_map(|row| row * span as u64..(row + 1) * span as u64);
            return Ok(self.0.take(&values.collect::<Vec<_>>())?);
        }
        let slices = rows.iter().map(|&row| self.0.slice(row as usize * span, span));
        let slices = slices.collect::<Result<Vec<_>, _>>()?;
        Ok(concat(&slices.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    }
}
