//! Any predicate on a dictionary: the caller evaluates it once for each entry.

use arrow_array::{ArrayRef, make_array};
use arrow_buffer::{BooleanBuffer, Buffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use super::tiles::{TileBits, by_tile, read_whole, test_each, with_nulls};
use crate::arrays::merge::key_capacity;
use crate::column::dictionary::check_codes;
use crate::column::ints::Ints;
use crate::column::node::Body;
use crate::column::strings::StringsForm;
use crate::column::table::Table;
use crate::column::values::{Map, Values};
use crate::decode::decode;
use crate::limits::row_weight;
use crate::rows::TileRows;
use crate::segment::Segment;
use crate::tile::{Scratch, TILE, Word, with_word};
use crate::{Chunk, Error, Result};

/// The codes of a chunk that has a dictionary.
pub(crate) struct Codes<'a> {
    pub(crate) ints: &'a Ints,
    /// The bytes of each.
    pub(crate) size: usize,
    table: &'a Table,
    /// The entries that a code can name. An Arrow dictionary may have more.
    entries: usize,
}

impl Chunk {
    pub(crate) fn codes(&self) -> Option<Codes<'_>> {
        let (table, ints) = match &self.node().body {
            Body::Strings(strings) => match &strings.form {
                StringsForm::Dictionary { table, codes } => (table, codes),
                _ => return None,
            },
            Body::Fixed(limbs) => match &limbs[..] {
                [Values { map: Map::Dictionary(table), ints, .. }] => (table, ints),
                _ => return None,
            },
            Body::Dictionary(keys, table) => (table, &**keys),
            _ => return None,
        };
        let key = match self.data_type() {
            DataType::Dictionary(key, _) => key,
            _ => &DataType::UInt32,
        };
        let size = row_weight(key) as usize;
        let entries = table.chunk().len().min(key_capacity(key));
        (entries > 0).then_some(Codes { ints, size, table, entries })
    }

    /// If the chunk is encoded by dictionary, or is an Arrow dictionary: a number that it shares with
    /// just those chunks of its file that have the same one, and the number of entries.
    #[doc(hidden)]
    pub fn dictionary(&self) -> Option<(u64, usize)> {
        self.codes().map(|codes| (codes.table.chunk().place().start, codes.entries))
    }

    /// The entries of the [`dictionary`](Self::dictionary), in the chunk's type. No row need have them.
    #[doc(hidden)]
    pub fn entries(&self) -> Result<ArrayRef> {
        self.named(|| {
            let Codes { size, table, entries, .. } = self.codes().ok_or_else(no_dictionary)?;
            let data_type = self.data_type();
            if !matches!(data_type, DataType::Dictionary(..)) {
                let all = table.chunk().part((0..entries).into());
                return decode(data_type, &[all]).map(make_array);
            }
            let values = table.decoded()?.clone();
            let keys = with_word!(size, K => {
                Buffer::from_vec(Vec::from_iter((0..entries).map(|key| K::truncate(key as u128))))
            });
            let array = ArrayData::builder(data_type.clone()).len(entries).add_buffer(keys);
            array.add_child_data(values).build().map(make_array).map_err(Error::corrupt)
        })
    }

    /// The verdict on each of `len` rows from `offset`, given one for each of the
    /// [`entries`](Self::entries), and one for nulls.
    #[doc(hidden)]
    pub fn by_entry(
        &self,
        offset: usize,
        len: usize,
        verdicts: &[bool],
        null: bool,
    ) -> Result<BooleanBuffer> {
        self.with_span(offset, len, |rows| {
            let Codes { ints, size, .. } = self
                .codes()
                .filter(|codes| codes.entries == verdicts.len())
                .ok_or_else(no_dictionary)?;
            let lookup = Lookup::new(verdicts, len);
            let bits = by_tile(self, rows.clone(), |rows| {
                let codes = read_codes(ints, size, self.segment(), rows)?;
                check_codes(&codes.0, verdicts.len())?;
                Ok(lookup.test(&codes.0))
            })?;
            with_nulls(self, rows, bits, null)
        })
    }
}

/// The verdicts on a dictionary's entries, in the form that is fastest to test.
enum Lookup<'a> {
    /// A few fit a register, from which a shift picks them without a load.
    Register(u32),
    /// Entries are sorted, so those that pass a comparison are neighbours.
    Neighbours {
        first: u32,
        count: u32,
    },
    Table(&'a [bool]),
}

impl<'a> Lookup<'a> {
    fn new(verdicts: &'a [bool], rows: usize) -> Self {
        if verdicts.len() <= 32 {
            let bits = verdicts.iter().rfold(0, |bits, &verdict| bits << 1 | u32::from(verdict));
            return Self::Register(bits);
        }
        // The search reads every entry, so it needs several rows for each to pay.
        if 4 * verdicts.len() <= rows {
            let first = verdicts.iter().take_while(|&&verdict| !verdict).count();
            let count = verdicts[first..].iter().take_while(|&&verdict| verdict).count();
            if !verdicts[first + count..].contains(&true) {
                return Self::Neighbours { first: first as u32, count: count as u32 };
            }
        }
        Self::Table(verdicts)
    }

    fn test(&self, codes: &[u32; TILE]) -> TileBits {
        match *self {
            Self::Register(bits) => test_each(codes, |code| bits.wrapping_shr(code) & 1 == 1),
            Self::Neighbours { first, count } => {
                test_each(codes, |code| code.wrapping_sub(first) < count)
            }
            Self::Table(verdicts) => {
                // Loads are scalar. In a loop of their own, they leave the packing to vectors.
                let found = codes.map(|code| verdicts[(code as usize).min(verdicts.len() - 1)]);
                test_each(&found, |verdict| verdict)
            }
        }
    }
}

/// A whole tile of codes of `size` bytes.
fn read_codes(ints: &Ints, size: usize, segment: &Segment, rows: TileRows) -> Result<Scratch<u32>> {
    if size == size_of::<u32>() {
        return read_whole(ints, segment, rows);
    }
    let mut codes = Scratch::new();
    with_word!(size, K => {
        let keys = read_whole::<K>(ints, segment, rows)?;
        for (code, key) in codes.0.iter_mut().zip(&keys.0) {
            *code = u32::try_from(key.widen()).unwrap_or(u32::MAX);
        }
    });
    Ok(codes)
}

fn no_dictionary() -> Error {
    Error::invalid("the chunk has no such dictionary")
}
