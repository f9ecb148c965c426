//! Arrow arrays to chunks.
//!
//! A node's rows arrive as *pieces*: slices of the batches that make up the row group. What is
//! written depends on their values, and not on where one piece ends and the next begins.

mod fixed;
mod nested;

use std::collections::BTreeSet;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_schema::{DataType, Field};

pub use fixed::suggest_scheme;

use crate::arrays::children::{child_fields, has_validity};
use crate::arrays::flat::for_each_string;
use crate::column::mask::MaskDraft;
use crate::column::table::Tables;
use crate::column::types::is_bytes;
use crate::segment::{Builder, TableId};
use crate::select::ints::Habit;
use crate::select::{mask, strings, values};
use crate::{Encoding, Error, Result};

/// Encodes the chunks of one column, in order. Later ones build on earlier choices and tables.
#[derive(Debug)]
pub(crate) struct ColumnEncoder {
    forced: Option<Encoding>,
    memory: Memory,
    tables: Tables,
}

/// A chunk's segment, and what goes with it.
pub(crate) struct Encoded {
    pub(crate) chunk: Vec<u8>,
    /// The numbers of the tables that it needs.
    pub(crate) needs: BTreeSet<u32>,
    /// The segments of the tables that it is the first to need.
    pub(crate) tables: Vec<Vec<u8>>,
}

/// What earlier chunks chose for one node of the column's type.
#[derive(Debug, Default)]
struct Memory {
    /// For lengths, keys or type ids.
    habit: Habit,
    limbs: Vec<values::Memory>,
    strings: Option<Box<strings::Memory>>,
    /// The values of an Arrow dictionary.
    dictionary: Option<(TableId, Vec<ArrayRef>)>,
    children: Vec<Memory>,
}

/// The rows of one node.
#[derive(Clone, Copy)]
struct Input<'a> {
    data_type: &'a DataType,
    pieces: &'a [ArrayRef],
    forced: Option<Encoding>,
}

impl ColumnEncoder {
    pub(crate) fn new(field: &Field, forced: Option<Encoding>) -> Result<Self> {
        if let Some(encoding) =
            forced.filter(|&encoding| !fits_somewhere(encoding, field.data_type()))
        {
            let data_type = field.data_type();
            let fitting =
                Encoding::ALL.iter().filter(|&&encoding| fits_somewhere(encoding, data_type));
            let fitting: Vec<_> = fitting.map(|encoding| encoding.name()).collect();
            let advice = if fitting.is_empty() {
                "none does".into()
            } else {
                format!("these do: {}", fitting.join(", "))
            };
            return Err(Error::invalid(format_args!(
                "the encoding `{encoding}` does not fit the type {data_type}; {advice}"
            )));
        }
        Ok(Self { forced, memory: Memory::default(), tables: Tables::default() })
    }

    pub(crate) fn forced(&self) -> Option<Encoding> {
        self.forced
    }

    pub(crate) fn encode(&mut self, data_type: &DataType, pieces: &[ArrayRef]) -> Result<Encoded> {
        let (input, mut out) =
            (Input { data_type, pieces, forced: self.forced }, Builder::default());
        input.write(&mut self.memory, &mut self.tables, &mut out)?;
        let (chunk, needs) = out.finish(input.len());
        Ok(Encoded { chunk, needs, tables: std::mem::take(&mut self.tables.fresh) })
    }
}

/// Whether a type with no children can have the encoding.
fn fits(encoding: Encoding, data_type: &DataType) -> bool {
    use Encoding::*;
    let fixed = data_type.primitive_width().is_some();
    match encoding {
        Plain | Constant | Runs | Sparse => {
            fixed || is_bytes(data_type) || matches!(data_type, DataType::Boolean | DataType::Null)
        }
        Dictionary => fixed || is_bytes(data_type),
        Alp | AlpRd => matches!(data_type, DataType::Float32 | DataType::Float64),
        OnPair => is_bytes(data_type),
        _ => fixed,
    }
}

fn fits_somewhere(encoding: Encoding, data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => {
            nested::is_for_keys(encoding) || fits_somewhere(encoding, values)
        }
        _ => {
            fits(encoding, data_type)
                || child_fields(data_type)
                    .iter()
                    .any(|field| fits_somewhere(encoding, field.data_type()))
        }
    }
}

impl Input<'_> {
    fn len(self) -> usize {
        self.pieces.iter().map(|piece| piece.len()).sum()
    }

    fn write(self, memory: &mut Memory, tables: &mut Tables, out: &mut Builder) -> Result<()> {
        let validity = self.validity();
        match &validity {
            Some(validity) => validity.write(out),
            None if has_validity(self.data_type) => MaskDraft::write_all(out),
            None => {}
        }
        let validity = validity.as_ref();
        let leaf =
            Self { forced: self.forced.filter(|&forced| fits(forced, self.data_type)), ..self };
        match self.data_type {
            DataType::Null => Ok(()),
            DataType::Boolean => leaf.booleans(validity, out),
            data_type if is_bytes(data_type) => leaf.strings(validity, memory, tables, out),
            data_type if data_type.primitive_width().is_some() => {
                leaf.fixed(validity, memory, tables, out)
            }
            _ => self.nested(validity, memory, tables, out),
        }
    }

    /// `None` if no row is null.
    fn validity(self) -> Option<MaskDraft> {
        if self.pieces.iter().all(|piece| piece.null_count() == 0) {
            return None;
        }
        let mut bits = BooleanBufferBuilder::new(self.len());
        for piece in self.pieces {
            match piece.nulls() {
                Some(nulls) => bits.append_buffer(nulls.inner()),
                None => bits.append_n(piece.len(), true),
            }
        }
        // The encodings that a GPU can write keep Arrow's bitmap.
        let keeps_bitmap =
            self.forced.is_some_and(|forced| forced.options().is_some() || forced == Encoding::Alp);
        Some(if keeps_bitmap {
            MaskDraft::bitmap(bits.finish())
        } else {
            mask::choose(bits.finish())
        })
    }

    fn booleans(self, validity: Option<&MaskDraft>, out: &mut Builder) -> Result<()> {
        let mut bits = BooleanBufferBuilder::new(self.len());
        self.pieces.iter().for_each(|piece| bits.append_buffer(piece.as_boolean().values()));
        let mut bits: BooleanBuffer = bits.finish();
        if let Some(validity) = validity {
            // Nulls take the commoner value, which leaves the fewest rows to list.
            bits = &bits & &validity.bits;
            if 2 * bits.count_set_bits() > validity.count {
                bits = &bits | &!&validity.bits;
            }
        }
        mask::booleans(bits, self.forced)?.write(out);
        Ok(())
    }

    fn strings(
        self,
        validity: Option<&MaskDraft>,
        memory: &mut Memory,
        tables: &mut Tables,
        out: &mut Builder,
    ) -> Result<()> {
        let null = match self.data_type {
            DataType::FixedSizeBinary(size) if validity.is_some() => vec![0; *size as usize],
            _ => Vec::new(),
        };
        let mut rows = Vec::with_capacity(self.len());
        for piece in self.pieces {
            for_each_string(piece, |row| rows.push(row.unwrap_or(&null)));
        }
        let column = strings::Column { rows: &rows, validity, forced: self.forced };
        column.write(memory.strings.get_or_insert_default(), tables, out)
    }
}
