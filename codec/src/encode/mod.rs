//! Arrow arrays to chunks.
//!
//! A node's rows arrive as *pieces*: slices of the batches that make up the row group. What is
//! written depends on their values, and not on where one piece ends and the next begins.

mod dictionary;
mod fixed;
mod halves;
mod lossy;
mod nested;
mod trial;

use std::collections::BTreeSet;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_schema::{DataType, Field};
use bytes::Bytes;

use dictionary::Entries;
pub(crate) use fixed::stream_bytes;
pub use fixed::suggest_scheme;
pub use halves::Half;
use lossy::Lossy;
use trial::Trial;

use crate::arrays::children::{child_fields, has_validity};
use crate::arrays::flat::for_each_string;
use crate::column::guess::MAX_GUESSED;
use crate::column::mask::MaskDraft;
use crate::column::quantized::Quantizer;
use crate::column::table::Tables;
use crate::column::types::is_bytes;
use crate::feature::{Feature, Features};
use crate::layout::Delegate;
use crate::segment::{Builder, TableId, tiny};
use crate::select::ints::Habit;
use crate::select::{Wish, mask, strings, values};
use crate::tile::MAX_BRICKED;
use crate::{Encoding, Error, ErrorBound, Profile, Result};

/// Encodes the chunks of one column, in order. Later ones build on earlier choices and tables.
#[derive(Debug)]
pub(crate) struct ColumnEncoder {
    wish: Wish,
    lossy: Option<Lossy>,
    memory: Memory,
    tables: Tables,
    trial: Trial,
}

/// A chunk's segment, and what goes with it.
pub(crate) struct Encoded {
    pub(crate) chunk: Bytes,
    /// The column that it refers to.
    pub(crate) base: Option<usize>,
    /// The numbers of the tables that it needs.
    pub(crate) needs: BTreeSet<u32>,
    /// Those that it uses, and the column's tables so far.
    pub(crate) features: Features,
    /// The tables that were written along with it.
    pub(crate) tables: Vec<(TableId, Vec<u8>)>,
    /// The pieces as they decode, if an error bound has changed them.
    pub(crate) rounded: Option<Vec<ArrayRef>>,
}

impl Encoded {
    /// Stores the chunk and its tables as tiny ones, where that pays.
    pub(crate) fn shrink(&mut self) {
        if let Some(shrunk) = tiny::shrink(&self.chunk) {
            self.chunk = shrunk.into();
            self.features.insert(Feature::Tiny);
        }
        for (_, table) in &mut self.tables {
            if let Some(shrunk) = tiny::shrink(table) {
                *table = shrunk;
                self.features.insert(Feature::Tiny);
            }
        }
    }
}

/// What earlier chunks chose for one node of the column's type.
#[derive(Debug, Default)]
struct Memory {
    /// For lengths, keys or type ids.
    habit: Habit,
    limbs: Vec<values::Memory>,
    strings: Option<Box<strings::Memory>>,
    /// The values of an Arrow dictionary.
    entries: Option<Entries>,
    children: Vec<Memory>,
}

impl Memory {
    fn rounded(&self) -> bool {
        self.limbs.iter().any(|limb| limb.rounded) || self.children.iter().any(Self::rounded)
    }
}

/// The rows of one node.
#[derive(Clone, Copy)]
struct Input<'a> {
    data_type: &'a DataType,
    pieces: &'a [ArrayRef],
    wish: Wish,
    quantizer: Option<Quantizer>,
}

impl ColumnEncoder {
    pub(crate) fn new(field: &Field, wish: Wish, bound: Option<ErrorBound>) -> Result<Self> {
        if let Some(encoding) =
            wish.forced.filter(|&encoding| !fits_somewhere(encoding, field.data_type()))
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
        let lossy = bound.map(|bound| Lossy::new(bound, field, wish.forced));
        Ok(Self {
            wish,
            lossy: lossy.transpose()?,
            memory: Memory::default(),
            tables: Tables::default(),
            trial: Trial::default(),
        })
    }

    /// Counts rows towards the range of a relative error bound before they are encoded.
    pub(crate) fn foresee(&mut self, array: &dyn Array) {
        self.lossy.iter_mut().for_each(|lossy| lossy.observe(array));
    }

    /// Whether its chunks may be stored in another way than it has written them.
    pub(crate) fn is_free(&self) -> bool {
        self.wish.features && self.wish.forced.is_none()
    }

    /// The absolute error bound that the chunks so far keep.
    pub(crate) fn error_bound(&self) -> Option<f64> {
        self.lossy.as_ref().map(Lossy::in_force)
    }

    pub(crate) fn encode(
        &mut self,
        data_type: &DataType,
        pieces: &[ArrayRef],
        delegate: Option<&dyn Delegate>,
    ) -> Result<Encoded> {
        pieces.iter().for_each(|piece| self.foresee(piece));
        let halves =
            self.lossy.as_ref().and_then(|lossy| lossy.round_halves(pieces)).transpose()?;
        let pieces = halves.as_deref().unwrap_or(pieces);
        let quantizer = self.lossy.as_ref().and_then(Lossy::quantizer);
        let input = Input { data_type, pieces, wish: self.wish, quantizer };
        let mut features = Features::new();
        let ((chunk, needs), used) = match self.offer(input, delegate)? {
            Some(chunk) => ((chunk, BTreeSet::new()), quantizer),
            None => {
                let mut out = Builder::default();
                input.write(&mut self.memory, &mut self.tables, &mut out)?;
                features.extend(&out.features);
                let (chunk, needs) = out.finish(input.len());
                self.try_out(input, delegate.filter(|_| needs.is_empty()), chunk.len())?;
                ((chunk, needs), quantizer.filter(|_| self.memory.rounded()))
            }
        };
        let rounded = used.map(|used| lossy::quantize(used, pieces)).transpose()?.or(halves);
        let tables = std::mem::take(&mut self.tables.fresh);
        features.extend(&self.tables.features);
        Ok(Encoded { chunk: chunk.into(), base: None, needs, features, tables, rounded })
    }

    /// The delegate's chunk, if it is to have this one.
    fn offer(&mut self, input: Input, delegate: Option<&dyn Delegate>) -> Result<Option<Vec<u8>>> {
        let forced = self.wish.forced;
        let Some(delegate) = delegate.filter(|_| forced.is_some() || self.trial.is_trusted())
        else {
            return Ok(None);
        };
        let chunk = delegate.encode(input.pieces, forced, input.quantizer)?;
        Ok(chunk.filter(|chunk| forced.is_some() || self.trial.accepts(chunk.len(), input.len())))
    }

    /// Compares the delegate with a chunk of the writer's own, of `bytes`, if that is due.
    fn try_out(
        &mut self,
        input: Input,
        delegate: Option<&dyn Delegate>,
        bytes: usize,
    ) -> Result<()> {
        // A delegate does not search for the smallest encoding.
        if self.wish.forced.is_none() && self.wish.profile == Profile::Fast && self.trial.is_due() {
            let chunk =
                delegate.map(|delegate| delegate.encode(input.pieces, None, input.quantizer));
            self.trial.judge(
                bytes,
                chunk.transpose()?.flatten().map(|chunk| chunk.len()),
                input.len(),
            );
        }
        Ok(())
    }

    /// The entries of the latest chunk's dictionary, if the column is of strings and it has one.
    pub(crate) fn latest_dictionary(&self) -> Option<&[Vec<u8>]> {
        self.memory.strings.as_ref()?.latest_dictionary()
    }

    /// The tables that chunks refer to, and that have waited for more entries. No rows may follow.
    pub(crate) fn last_tables(&mut self) -> Result<Tables> {
        self.memory.close_tables(&mut self.tables)?;
        Ok(std::mem::take(&mut self.tables))
    }
}

/// The type itself or, for lists, that of their innermost items.
fn leaf_type(data_type: &DataType) -> &DataType {
    use DataType::*;
    match data_type {
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _) => leaf_type(item.data_type()),
        leaf => leaf,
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
        Dictionary | Lc(_) | Zstd | Tiers => fixed || is_bytes(data_type),
        Alp | AlpRd => matches!(data_type, DataType::Float32 | DataType::Float64),
        OnPair | Template | Prefixes => is_bytes(data_type),
        Repeats => data_type.primitive_width().is_some_and(|size| size <= MAX_GUESSED),
        Bricks => data_type.primitive_width().is_some_and(|size| size <= MAX_BRICKED),
        _ => fixed,
    }
}

fn fits_somewhere(encoding: Encoding, data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => {
            dictionary::is_for_keys(encoding) || fits_somewhere(encoding, values)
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
        let forced = self.wish.forced.filter(|&forced| fits(forced, self.data_type));
        let leaf = Self { wish: self.wish.forcing(forced), ..self };
        match self.data_type {
            DataType::Null => Ok(()),
            DataType::Boolean => leaf.booleans(validity, out),
            data_type if is_bytes(data_type) => leaf.strings(validity, memory, tables, out),
            data_type if data_type.primitive_width().is_some() => {
                leaf.fixed(validity, memory, tables, out)
            }
            DataType::Dictionary(key, value) => {
                self.dictionary(key, value, validity, memory, tables, out)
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
        let keeps_bitmap = self.wish.forced.is_some_and(|forced| {
            forced.options().is_some() || matches!(forced, Encoding::Alp | Encoding::Lc(_))
        });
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
        mask::booleans(bits, self.wish.forced)?.write(out);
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
        let column = strings::Column { rows: &rows, validity, wish: self.wish };
        column.write(memory.strings.get_or_insert_default(), tables, out)
    }
}
