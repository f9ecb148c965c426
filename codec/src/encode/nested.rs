//! Lists, structs, unions and run ends.

use arrow_array::cast::AsArray;
use arrow_buffer::BooleanBufferBuilder;
use arrow_schema::{DataType, UnionMode};

use super::{Input, Memory};
use crate::Result;
use crate::arrays::children::{child_fields, children, for_each_list, for_each_run};
use crate::column::mask::MaskDraft;
use crate::column::table::Tables;
use crate::segment::Builder;
use crate::select::ints::{self, Setting};
use crate::select::{Wish, mask};
use crate::tile::TILE;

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
        let mut list_len = 0;
        match self.data_type {
            FixedSizeList(_, len) => list_len = *len as usize,
            List(_) | LargeList(_) | ListView(_) | LargeListView(_) | Map(..) => {
                let mut lengths = Vec::with_capacity(self.len());
                for piece in self.pieces {
                    for_each_list(piece, |items| lengths.push(items.len() as u32));
                }
                if let [first, .., _] = lengths[..]
                    && lengths.iter().all(|&len| len == first)
                {
                    list_len = first as usize;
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
            let wish = Wish { list_len, ..self.wish };
            let child = Input { data_type: field.data_type(), pieces, wish, ..self };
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
}
