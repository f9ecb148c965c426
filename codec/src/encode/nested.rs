//! Lists, structs, unions, run ends and dictionaries.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_buffer::BooleanBufferBuilder;
use arrow_schema::{DataType, UnionMode};

use super::fixed::fill_nulls;
use super::{Input, Memory};
use crate::arrays::children::{child_fields, children, for_each_list, for_each_run};
use crate::arrays::flat::value_bytes;
use crate::arrays::merge::{Merger, same};
use crate::column::mask::MaskDraft;
use crate::column::table::Tables;
use crate::limits::row_weight;
use crate::segment::Builder;
use crate::select::ints::{self, Setting};
use crate::select::mask;
use crate::tile::{TILE, Word, with_word};
use crate::{Encoding, Error, Result};

/// Whether forcing the encoding on an Arrow dictionary concerns its keys rather than its values.
pub(super) fn is_for_keys(encoding: Encoding) -> bool {
    matches!(encoding, Encoding::Dictionary | Encoding::Runs | Encoding::Sparse)
}

impl Input<'_> {
    pub(super) fn nested(
        self,
        validity: Option<&MaskDraft>,
        memory: &mut Memory,
        tables: &mut Tables,
        out: &mut Builder,
    ) -> Result<()> {
        use DataType::*;
        let mut type_ids = Vec::<u8>::new();
        match self.data_type {
            Dictionary(key, value) => {
                return self.dictionary(key, value, validity, memory, tables, out);
            }
            List(_) | LargeList(_) | ListView(_) | LargeListView(_) | Map(..) => {
                let mut lengths = Vec::with_capacity(self.len());
                for piece in self.pieces {
                    for_each_list(piece, |items| lengths.push(items.len() as u32));
                }
                ints::lengths(lengths, validity, self.wish, &mut memory.habit).write(out);
            }
            Union(..) => {
                type_ids.extend(
                    self.pieces
                        .iter()
                        .flat_map(|piece| piece.as_union().type_ids())
                        .map(|&id| id as u8),
                );
                let setting = Setting::unsigned(None, self.wish.forcing(None));
                ints::choose(type_ids[..].into(), setting, &mut memory.habit).write(out);
            }
            RunEndEncoded(..) => self.run_starts(out),
            _ => {}
        }
        let fields = child_fields(self.data_type);
        let mut pieces = vec![Vec::new(); fields.len()];
        for piece in self.pieces {
            pieces.iter_mut().zip(children(piece)).for_each(|(all, more)| all.extend(more));
        }
        memory.children.resize_with(fields.len(), Memory::default);
        for (index, (field, pieces)) in fields.iter().zip(&pieces).enumerate() {
            let child = Input { data_type: field.data_type(), pieces, ..self };
            if let Union(fields, UnionMode::Dense) = self.data_type {
                let id = fields[index].0 as u8;
                out.put_count(child.len());
                out.starts(
                    type_ids
                        .chunks(TILE)
                        .map(|tile| tile.iter().filter(|&&other| other == id).count()),
                );
            }
            child.write(&mut memory.children[index], tables, out)?;
        }
        Ok(())
    }

    fn run_starts(self, out: &mut Builder) {
        let mut starts = BooleanBufferBuilder::new(self.len());
        for piece in self.pieces {
            let offset = starts.len();
            starts.advance(piece.len());
            for_each_run(piece, |row| starts.set_bit(offset + row, true));
        }
        let starts = mask::choose(starts.finish());
        starts.write(out);
        starts.write_ranks(out);
    }

    fn dictionary(
        self,
        key: &DataType,
        value: &DataType,
        validity: Option<&MaskDraft>,
        memory: &mut Memory,
        tables: &mut Tables,
        out: &mut Builder,
    ) -> Result<()> {
        let (for_keys, for_values) = match self.wish.forced {
            Some(forced) if is_for_keys(forced) => (Some(forced), None),
            forced => (None, forced),
        };
        // The writer ends a row group before a batch whose dictionaries would not join.
        let mut merger = Merger::new(key, false);
        let remaps = self.pieces.iter().map(|piece| merger.add(piece.as_any_dictionary().values()));
        let remaps: Vec<_> = remaps
            .collect::<Option<_>>()
            .ok_or_else(|| Error::invalid("dictionaries do not join"))?;
        let values = merger.pieces();
        let is_current = |known: &[ArrayRef]| {
            known.len() == values.len() && known.iter().zip(values).all(|(a, b)| same(a, b))
        };
        let id = match memory.dictionary.take() {
            Some((id, known)) if is_current(&known) => id,
            _ => {
                let (input, mut table) = (
                    Input {
                        data_type: value,
                        pieces: values,
                        wish: self.wish.forcing(for_values),
                        ..self
                    },
                    Builder::default(),
                );
                memory.children.resize_with(1, Memory::default);
                input.write(&mut memory.children[0], tables, &mut table)?;
                tables.add(table, input.len())
            }
        };
        out.put_table(&id);
        memory.dictionary = Some((id, values.to_vec()));
        with_word!(row_weight(key) as usize, K => {
            let mut keys = Vec::<K>::with_capacity(self.len());
            for (piece, remap) in self.pieces.iter().zip(remaps) {
                let start = keys.len();
                keys.extend_from_slice(bytemuck::cast_slice(&value_bytes(piece.as_any_dictionary().keys())));
                if remap.moves() {
                    keys[start..].iter_mut().for_each(|key| *key = K::truncate(remap.apply(key.widen() as usize) as u128));
                }
            }
            fill_nulls(&mut keys, validity);
            let setting = Setting::unsigned(validity, self.wish.forcing(for_keys));
            ints::choose(keys.into(), setting, &mut memory.habit).write(out);
        });
        Ok(())
    }
}
