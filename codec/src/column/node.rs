//! The tree that a chunk's header describes. This is where bytes become a validated view.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, UnionMode};

use super::ints::Ints;
use super::lengths::Lengths;
use super::mask::{Mask, MaskForm};
use super::strings::Strings;
use super::table::{Role, Table};
use super::types::{Number, can_narrow, is_bytes, limb_sizes};
use super::values::Values;
use crate::arrays::children::has_validity;
use crate::error::ensure;
use crate::limits::{Budget, MAX_ROW_GROUP_BYTES, row_weight};
use crate::segment::{Header, Position, Starts};
use crate::{Chunk, Error, Result};

/// The rows of one Arrow type within a chunk.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Node {
    /// The number of rows.
    pub len: usize,
    /// The rows that are not null. It has all rows for the types that have no validity in Arrow.
    pub validity: Mask,
    /// What the type calls for.
    pub body: Body,
}

/// The part of a [`Node`] that depends on its type.
#[derive(Debug, Clone)]
pub enum Body {
    /// `Null`.
    Null,
    /// `Boolean`: the true rows.
    Boolean(Mask),
    /// A fixed-width type: its limbs, low bytes first. One limb that is narrower than the type is
    /// sign-extended.
    Fixed(Vec<Values>),
    /// The string and binary types, `FixedSizeBinary` included.
    Strings(Box<Strings>),
    /// The lists of varying length, and `Map`.
    List(Box<Lengths>, Box<Node>),
    /// The fields of a `Struct`, or the one child of a `FixedSizeList`.
    Children(Vec<Node>),
    /// `Dictionary`: its keys and its values.
    Dictionary(Box<Ints>, Arc<Table>),
    /// `Union`: its type ids, and each child with, if dense, its first row in each tile.
    Union(Box<Ints>, Vec<(Option<Starts>, Node)>),
    /// `RunEndEncoded`: the rows that start a run, the runs before each tile, and the values.
    RunEnds(Mask, Starts, Box<Node>),
}

/// Opens a table of the column, given its number, type and role.
pub(crate) type OpenTable<'a> = dyn FnMut(u32, &DataType, Role) -> Result<Arc<Table>> + 'a;

/// Parses the nodes of one chunk.
pub(crate) struct Parser<'a, 'h> {
    pub(crate) header: &'a mut Header<'h>,
    role: Role,
    open_table: &'a mut OpenTable<'a>,
    own_bytes: u64,
    table_bytes: u64,
    /// The chunk that this one refers to, until its integers have taken it.
    pub(crate) base: Option<Chunk>,
    /// Where the integers stand that [`ints`](Self::ints) parsed last.
    pub(super) latest_ints: Range<Position>,
}

impl<'a, 'h> Parser<'a, 'h> {
    pub(crate) fn new(
        header: &'a mut Header<'h>,
        role: Role,
        open_table: &'a mut OpenTable<'a>,
        base: Option<Chunk>,
    ) -> Self {
        let latest_ints = header.position()..header.position();
        Self { header, role, open_table, own_bytes: 0, table_bytes: 0, base, latest_ints }
    }

    /// Integers that stand for the values of a node's rows, and so may refer to the base.
    pub(super) fn ints(&mut self, validity: &Mask, size: usize) -> Result<Ints> {
        let start = self.header.position();
        let ints = Ints::parse_with_base(self.header, validity, size, &mut self.base)?;
        self.latest_ints = start..self.header.position();
        Ok(ints)
    }

    /// What the nodes parsed so far decode to, with their tables.
    pub(crate) fn decoded_bytes(&self) -> u64 {
        self.own_bytes + self.table_bytes
    }

    /// Counts decoded bytes, before anything is allocated for them.
    pub(crate) fn charge(&mut self, bytes: u64) -> Result<()> {
        self.own_bytes = self.own_bytes.saturating_add(bytes);
        if self.own_bytes > MAX_ROW_GROUP_BYTES {
            return Err(Error::too_large(format_args!(
                "a chunk claims to decode to more than the limit of {MAX_ROW_GROUP_BYTES} bytes"
            )));
        }
        Ok(())
    }

    pub(crate) fn table(&mut self, data_type: &DataType, role: Role) -> Result<Arc<Table>> {
        ensure!(self.role == Role::Rows || role < self.role, "tables are nested too deeply");
        let table = (self.open_table)(self.header.get()?, data_type, role)?;
        self.table_bytes = self.table_bytes.saturating_add(table.chunk().decoded_bytes());
        Budget::default().charge(self.decoded_bytes())?;
        Ok(table)
    }

    pub(crate) fn node(&mut self, data_type: &DataType, len: usize) -> Result<Node> {
        self.charge((len as u64).saturating_mul(row_weight(data_type)))?;
        let validity =
            if has_validity(data_type) { Mask::parse(self.header, len)? } else { Mask::all(len) };
        Ok(Node { len, body: self.body(data_type, &validity)?, validity })
    }

    fn body(&mut self, data_type: &DataType, validity: &Mask) -> Result<Body> {
        use DataType::*;
        let len = validity.len;
        Ok(match data_type {
            Null => Body::Null,
            Boolean => Body::Boolean(Mask::parse(self.header, len)?),
            List(item) | LargeList(item) | ListView(item) | LargeListView(item) | Map(item, _) => {
                let lengths = Lengths::parse(self.header, validity)?;
                let items = self.node(item.data_type(), lengths.starts.total)?;
                Body::List(Box::new(lengths), Box::new(items))
            }
            FixedSizeList(item, size) => Body::Children(vec![
                self.node(item.data_type(), len.saturating_mul(*size as usize))?,
            ]),
            Struct(fields) => {
                let children = fields.iter().map(|field| self.node(field.data_type(), len));
                Body::Children(children.collect::<Result<_>>()?)
            }
            Dictionary(key, value) => {
                let table = self.table(value, Role::Rows)?;
                let keys = self.ints(validity, row_weight(key) as usize)?;
                Body::Dictionary(Box::new(keys), table)
            }
            Union(fields, mode) => {
                let ids = Ints::parse(self.header, validity, 1)?;
                let children = fields.iter().map(|(_, field)| match mode {
                    UnionMode::Sparse => Ok((None, self.node(field.data_type(), len)?)),
                    UnionMode::Dense => {
                        let count = self.header.count()?;
                        Ok((
                            Some(self.header.starts(len, count)?),
                            self.node(field.data_type(), count)?,
                        ))
                    }
                });
                Body::Union(Box::new(ids), children.collect::<Result<_>>()?)
            }
            RunEndEncoded(_, values) => {
                let starts = Mask::parse(self.header, len)?;
                let ranks = starts.parse_ranks(self.header)?;
                Body::RunEnds(starts, ranks, Box::new(self.node(values.data_type(), ranks.total)?))
            }
            _ if is_bytes(data_type) => {
                Body::Strings(Box::new(Strings::parse(self, validity, data_type)?))
            }
            _ => {
                let mut stored = row_weight(data_type) as usize;
                if can_narrow(data_type) {
                    let narrowed = usize::from(self.header.get::<u8>()?);
                    ensure!(
                        [8, 16, 32].contains(&narrowed) && narrowed <= stored,
                        "a decimal cannot be stored in {narrowed} bytes"
                    );
                    stored = narrowed;
                }
                let sizes = limb_sizes(data_type, stored);
                // Collecting would make room for four, and a limb's view is large.
                let mut limbs = Vec::with_capacity(sizes.len());
                for &size in sizes {
                    limbs.push(Values::parse(self, validity, size, Number::of(data_type))?);
                }
                Body::Fixed(limbs)
            }
        })
    }
}

impl Node {
    pub(crate) fn list_encodings(&self, names: &mut BTreeSet<String>) {
        match &self.body {
            Body::Null => names.extend(["constant".into()]),
            Body::Boolean(mask) => names.extend([mask_name(mask).into()]),
            Body::Fixed(limbs) => limbs.iter().for_each(|limb| limb.list_encodings(names)),
            Body::Strings(strings) => strings.list_encodings(names),
            Body::List(lengths, items) => {
                lengths.ints.list_encodings(names);
                items.list_encodings(names);
            }
            Body::Children(children) => {
                children.iter().for_each(|child| child.list_encodings(names))
            }
            Body::Dictionary(keys, table) => {
                keys.list_encodings(names);
                table.list_encodings(names);
            }
            Body::Union(ids, children) => {
                ids.list_encodings(names);
                children.iter().for_each(|(_, child)| child.list_encodings(names));
            }
            Body::RunEnds(.., values) => {
                names.insert("runs".into());
                values.list_encodings(names);
            }
        }
    }
}

fn mask_name(mask: &Mask) -> &'static str {
    match &mask.form {
        MaskForm::None | MaskForm::All => "constant",
        MaskForm::Bitmap(_) => "plain",
        MaskForm::Gaps(gaps) if gaps.listed == super::mask::Listed::Flips => "runs",
        MaskForm::Gaps(_) => "sparse",
    }
}
