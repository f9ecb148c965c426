//! Any predicate on a dictionary: the caller evaluates it once for each entry.

use arrow_array::{ArrayRef, make_array};
use arrow_buffer::BooleanBuffer;

use super::{by_tile, read_whole, test_each, with_nulls};
use crate::column::dictionary::check_codes;
use crate::column::ints::Ints;
use crate::column::node::Body;
use crate::column::strings::StringsForm;
use crate::column::table::Table;
use crate::column::values::{Map, Values};
use crate::decode::decode;
use crate::{Chunk, Error, Result};

impl Chunk {
    fn codes(&self) -> Option<(&Table, &Ints)> {
        match &self.node().body {
            Body::Strings(strings) => match &strings.form {
                StringsForm::Dictionary { table, codes } => Some((table, codes)),
                _ => None,
            },
            Body::Fixed(limbs) => match &limbs[..] {
                [Values { map: Map::Dictionary(table), ints, .. }] => Some((table, ints)),
                _ => None,
            },
            _ => None,
        }
    }

    /// If the chunk is encoded by dictionary: a number that it shares with just those chunks of its
    /// file that have the same one, and the number of entries.
    pub fn dictionary(&self) -> Option<(u64, usize)> {
        self.codes().map(|(table, _)| (table.chunk().place().start, table.chunk().len()))
    }

    /// The entries of the [`dictionary`](Self::dictionary), in the chunk's type. No row need have them.
    pub fn entries(&self) -> Result<ArrayRef> {
        self.named(|| {
            let table = self.codes().ok_or_else(no_dictionary)?.0.chunk();
            decode(self.data_type(), &[table.part((0..table.len()).into())]).map(make_array)
        })
    }

    /// The verdict on each of `len` rows from `offset`, given one for each of the
    /// [`entries`](Self::entries), and one for nulls.
    pub fn by_entry(
        &self,
        offset: usize,
        len: usize,
        verdicts: &[bool],
        null: bool,
    ) -> Result<BooleanBuffer> {
        self.with_span(offset, len, |rows| {
            let (_, ints) = self
                .codes()
                .filter(|(table, _)| table.chunk().len() == verdicts.len())
                .ok_or_else(no_dictionary)?;
            // A few verdicts fit a register, from which a shift picks them without a load.
            let packed = (verdicts.len() <= 32)
                .then(|| verdicts.iter().rfold(0, |bits, &verdict| bits << 1 | u32::from(verdict)));
            let bits = by_tile(self, rows.clone(), |rows| {
                let codes = read_whole::<u32>(ints, self.segment(), rows)?;
                check_codes(&codes.0, verdicts.len())?;
                Ok(match packed {
                    Some(bits) => test_each(&codes.0, |code| bits.wrapping_shr(code) & 1 == 1),
                    None => test_each(&codes.0, |code| {
                        verdicts[(code as usize).min(verdicts.len() - 1)]
                    }),
                })
            })?;
            with_nulls(self, rows, bits, null)
        })
    }
}

fn no_dictionary() -> Error {
    Error::invalid("the chunk has no such dictionary")
}
