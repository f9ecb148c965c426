//! Tables: dictionaries and tokens, stored as chunks that many chunks can share.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow_data::ArrayData;

use super::dictionary::check_codes;
use super::mask::MaskForm;
use super::onpair::{MAX_TOKENS, Tokens};
use crate::error::ensure;
use crate::feature::Features;
use crate::rows::Rows;
use crate::segment::{Builder, TableId};
use crate::tile::TILE;
use crate::{Chunk, Result};

/// What a chunk is for, which limits what it may refer to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// OnPair's tokens. They use no table.
    Tokens,
    /// The dictionary of an encoding. It may use tokens.
    Entries,
    /// A column's rows, or the values of an Arrow dictionary. They may use any table.
    Rows,
}

/// A dictionary or a token table. It is decoded once, when first needed.
#[derive(Debug)]
pub struct Table {
    chunk: Chunk,
    role: Role,
    decoded: OnceLock<ArrayData>,
    tokens: OnceLock<Tokens>,
    /// How many codes have been looked up without decoding the whole table.
    lookups: AtomicUsize,
}

impl Table {
    pub(crate) fn new(chunk: Chunk, role: Role) -> Result<Self> {
        let no_nulls = matches!(chunk.node().validity.form, MaskForm::All);
        ensure!(role == Role::Rows || no_nulls, "a table has nulls");
        ensure!(role != Role::Tokens || chunk.len() <= MAX_TOKENS, "there are too many tokens");
        Ok(Self::unchecked(chunk, role))
    }

    /// Stands in for a table of a chunk that is wanted only for its codes.
    pub(super) fn unread() -> Self {
        Self::unchecked(Chunk::empty(), Role::Rows)
    }

    fn unchecked(chunk: Chunk, role: Role) -> Self {
        Self {
            chunk,
            role,
            decoded: OnceLock::new(),
            tokens: OnceLock::new(),
            lookups: AtomicUsize::new(0),
        }
    }

    /// The table's rows.
    pub fn chunk(&self) -> &Chunk {
        &self.chunk
    }

    pub(crate) fn role(&self) -> Role {
        self.role
    }

    pub(crate) fn list_encodings(&self, names: &mut BTreeSet<String>) {
        names.insert("dictionary".into());
        self.chunk.node().list_encodings(names);
    }

    pub(crate) fn decoded(&self) -> Result<&ArrayData> {
        get_or_try_init(&self.decoded, || self.chunk.read((0..self.chunk.len()).into()))
    }

    pub(crate) fn tokens(&self) -> Result<&Tokens> {
        get_or_try_init(&self.tokens, || Tokens::new(&self.decoded()?.clone().into()))
    }

    /// The entries for `codes`. For a few codes of a large table, those are just the ones in use,
    /// and the codes are changed to match.
    pub(crate) fn entries(&self, codes: &mut [u32]) -> Result<Cow<'_, ArrayData>> {
        let len = self.chunk.len();
        // Picking an entry out costs about as much as decoding sixteen in bulk.
        let whole = self.decoded.get().is_some()
            || len <= TILE
            || codes.len() >= TILE
            || 16 * (self.lookups.fetch_add(codes.len(), Ordering::Relaxed) + codes.len()) >= len;
        if whole {
            return self.decoded().map(Cow::Borrowed);
        }
        check_codes(codes, len)?;
        self.chunk.read(Rows::picks(&renumber(codes))).map(Cow::Owned)
    }
}

/// Returns the distinct codes, rising, and replaces each code by its position among them.
pub(crate) fn renumber(codes: &mut [u32]) -> Vec<u32> {
    let mut used = codes.to_vec();
    used.sort_unstable();
    used.dedup();
    for code in codes {
        *code = used.partition_point(|used| used < code) as u32;
    }
    used
}

pub(super) fn get_or_try_init<T>(
    cell: &OnceLock<T>,
    init: impl FnOnce() -> Result<T>,
) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => init().map(|value| cell.get_or_init(|| value)),
    }
}

/// The tables that a column has written.
#[derive(Debug, Default)]
pub(crate) struct Tables {
    count: u32,
    /// The segments that are not yet in the file.
    pub(crate) fresh: Vec<(TableId, Vec<u8>)>,
    /// Those that any of the tables uses.
    pub(crate) features: Features,
}

impl Tables {
    pub(crate) fn add(&mut self, table: Builder, rows: usize) -> TableId {
        let number = self.reserve().number;
        self.fill(number, table, rows)
    }

    /// A table that chunks can refer to before it is [filled](Self::fill).
    pub(crate) fn reserve(&mut self) -> TableId {
        self.count += 1;
        TableId { number: self.count - 1, needs: BTreeSet::new() }
    }

    pub(crate) fn fill(&mut self, number: u32, table: Builder, rows: usize) -> TableId {
        self.features.extend(&table.features);
        let (segment, needs) = table.finish(rows);
        let id = TableId { number, needs };
        self.fresh.push((id.clone(), segment));
        id
    }
}
