//! A table's compressed columns, and how to decode all their rows or some.

use std::cell::OnceCell;
use std::sync::Arc;

use arrow_schema::DataType;
use bytemuck::{Pod, Zeroable};

use super::arguments;
use super::relation::Relation;
use super::run::{Run, check_rows};
use super::vector::{RowList, Storage, Vector};
use crate::device::kernel::TILE;
use crate::device::module::Module;
use crate::query::{Column, Kind, Layout, Reads};
use crate::{DeviceBuffer, Error, Gpu, Result};

/// As in `cuda/relational/pieces.cuh`.
pub(super) const UNPACK_WARPS: usize = 4;

/// What reading one row directly costs, in rows that are decoded with their tile. Where a row
/// depends on those before it, as with delta, runs or OnPair, a read goes through part of the tile.
const PLAIN_ACCESS: usize = 4;
const SERIAL_ACCESS: usize = 64;

/// Some row groups of some columns, on the device. They may come from many files.
#[derive(Debug, Default)]
pub struct PackedTable {
    /// Those of the columns.
    pub types: Vec<DataType>,
    /// The rows of each row group.
    pub row_groups: Vec<u32>,
    /// For each column and row group: what holds its chunk, and which chunk that is there.
    pub chunks: Vec<Vec<(Arc<Column>, usize)>>,
}

/// One column of such a table.
pub(super) struct Packed<'a> {
    pub(super) data_type: &'a DataType,
    pub(super) chunks: &'a [(Arc<Column>, usize)],
    pub(super) len: usize,
    /// Kept for the next step that reads it, once all rows have been decoded.
    whole: OnceCell<Vector>,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct TablePiece {
    chunk: u64,
    first_row: u32,
    rows: u32,
}

arguments!(Unpack {
    pieces,
    piece_count,
    blocks_per_piece,
    rows,
    row_count,
    out,
    out_size,
    inexact
});

impl PackedTable {
    pub(super) fn relation(&self, gpu: &Gpu) -> Result<Relation<'_>> {
        let len = check_rows(self.row_groups.iter().copied().map(u64::from).sum())?;
        let mut columns = Vec::new();
        for (data_type, chunks) in self.types.iter().zip(&self.chunks) {
            let rows = chunks
                .iter()
                .map(|(column, chunk)| column.chunks.get(*chunk).map(|chunk| chunk.rows));
            if !rows.eq(self.row_groups.iter().copied().map(Some)) || self.row_groups.contains(&0) {
                return Err(Error::invalid(
                    "a table's chunks do not have the rows of its row groups",
                ));
            }
            for span in chunks.chunk_by(|a, b| Arc::ptr_eq(&a.0, &b.0)) {
                if span[0].0.device.data_type() != data_type {
                    return Err(Error::invalid("a chunk does not have its column's type"));
                }
                span[0].0.device.prepare(gpu)?;
            }
            let packed = Packed { data_type, chunks, len, whole: OnceCell::new() };
            if !packed.is_text() && packed.layouts().any(|layout| layout.values.is_none()) {
                return Err(Error::Unsupported("a column is in LC blocks or bricks".into()));
            }
            columns.push(packed.into());
        }
        Ok(Relation { len, columns })
    }
}

impl Packed<'_> {
    pub(super) fn layouts(&self) -> impl Iterator<Item = &Layout> {
        self.chunks.iter().map(|(column, chunk)| &column.chunks[*chunk].layout)
    }

    fn is_text(&self) -> bool {
        Kind::of_vector(self.data_type) == Some(Kind::Text)
    }

    pub(super) fn is_nullable(&self) -> bool {
        self.layouts().any(|layout| layout.validity.nullable)
    }

    fn access_cost(&self) -> usize {
        match self.data_type {
            // No kernel here reads one row of Arrow's dictionary type.
            DataType::Dictionary(..) => usize::MAX,
            _ if self.layouts().any(|layout| layout.is_serial) => SERIAL_ACCESS,
            _ => PLAIN_ACCESS,
        }
    }
}

impl Run<'_> {
    /// The listed rows, or all. It reads them directly if they are few.
    pub(super) fn unpack(&self, column: &Packed, rows: Option<RowList>) -> Result<Vector> {
        if column.whole.get().is_none() {
            let is_short = |rows: &&RowList| {
                rows.len().max(1).saturating_mul(column.access_cost()) < column.len
            };
            if let Some(rows) = rows.as_ref().filter(is_short) {
                return self.decode(column, Some(rows));
            }
            let whole = self.decode(column, None)?;
            column.whole.get_or_init(|| whole);
        }
        Ok(Vector { rows, ..column.whole.get().expect("it has been decoded").clone() })
    }

    fn decode(&self, column: &Packed, rows: Option<&RowList>) -> Result<Vector> {
        let (storage, full_size) = Storage::of(column.data_type);
        let len = rows.map_or(column.len, RowList::len);
        let with = |module: Module, part: Reads, size: usize| {
            let out = self.gpu.alloc(len * size)?;
            self.unpack_into(module, column, part, rows, (&out, size))?;
            Result::<_>::Ok(Vector::new(out, storage, size))
        };
        let mut vector = match column.data_type {
            DataType::Boolean => with(Module::UnpackMask, Reads::Values, 1)?,
            _ if !column.is_text() => self.decode_values(column, rows, storage)?,
            plain if plain.is_string() && column.layouts().all(|layout| layout.codes.is_some()) => {
                with(Module::UnpackEntries, Reads::Strings, full_size)?
            }
            _ => match rows {
                Some(rows) => self.fetch_texts(column, rows)?,
                None => return self.decode_texts(column),
            },
        };
        if column.is_nullable() || rows.is_some_and(|rows| rows.has_gaps) {
            vector.valid = Some(with(Module::UnpackMask, Reads::Validity, 1)?.values);
        }
        Ok(vector)
    }

    /// A decimal column stays at 8 bytes if all its chunks do.
    fn decode_values(
        &self,
        column: &Packed,
        rows: Option<&RowList>,
        storage: Storage,
    ) -> Result<Vector> {
        let mut sizes =
            Vec::from_iter(column.layouts().filter_map(|layout| Some(layout.values?.size)));
        sizes.sort_unstable();
        sizes.dedup();
        let size = sizes.last().copied().unwrap_or(8).into();
        let out = self.gpu.alloc(size * rows.map_or(column.len, RowList::len))?;
        for stored in sizes {
            self.unpack_into(
                Module::UnpackValues(stored),
                column,
                Reads::Values,
                rows,
                (&out, size),
            )?;
        }
        Ok(Vector::new(out, storage, size))
    }

    fn unpack_into(
        &self,
        module: Module,
        column: &Packed,
        part: Reads,
        rows: Option<&RowList>,
        out: (&DeviceBuffer, usize),
    ) -> Result<()> {
        let (work, _pieces) = self.describe(column, part, rows, out)?;
        let blocks = (work.piece_count * work.blocks_per_piece) as usize;
        // SAFETY: the callers pair each module with the part that it reads, and with a buffer for
        // all the rows. The chunks are ordered for this stream, and a list holds rows of theirs.
        unsafe {
            match rows {
                None => self.gpu.launch((module, "unpack_all"), (blocks, UNPACK_WARPS), work),
                Some(rows) => self.launch((module, "unpack_listed"), rows.len(), work),
            }
        }
    }

    /// The argument of a kernel that unpacks, and the buffer that it points to.
    pub(super) fn describe(
        &self,
        column: &Packed,
        part: Reads,
        rows: Option<&RowList>,
        (out, size): (&DeviceBuffer, usize),
    ) -> Result<(Unpack, DeviceBuffer)> {
        let mut pieces = Vec::new();
        let mut first_row = 0;
        for (span, chunk) in column.chunks {
            let [body, validity] = span.descriptors(*chunk, part);
            let rows = span.chunks[*chunk].rows;
            let chunk = if part == Reads::Validity { validity } else { body };
            pieces.push(TablePiece { chunk, first_row, rows });
            first_row += rows;
        }
        let longest = pieces.iter().map(|piece| piece.rows as usize).max().unwrap_or(0);
        let uploaded = self.upload(&pieces)?;
        let work = Unpack {
            pieces: uploaded.address(),
            piece_count: pieces.len() as u64,
            blocks_per_piece: longest.div_ceil(TILE * UNPACK_WARPS) as u64,
            rows: rows.map_or(0, RowList::address),
            row_count: rows.map_or(0, RowList::len) as u64,
            out: out.address(),
            out_size: size as u64,
            inexact: self.inexact.address(),
        };
        Ok((work, uploaded))
    }
}
