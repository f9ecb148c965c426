//! A chunk that has one integer for each row, seen as just those. Only such chunks can refer to one
//! another.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::DataType;

use super::guess::MAX_GUESSED;
use super::ints::Ints;
use super::mask::Mask;
use super::node::{Body, Parser};
use super::strings::StringsForm;
use super::table::{Role, Table};
use super::types::{Number, is_bytes};
use super::values::{Map, Values};
use crate::Result;
use crate::segment::{Builder, Header, Position, Segment};
use crate::tile::Sign;

/// The integers of fixed-width values before their map, the codes of strings, or the keys of an
/// Arrow dictionary.
#[derive(Debug)]
pub(crate) struct Leaf {
    pub(crate) segment: Segment,
    pub(crate) validity: Mask,
    pub(crate) ints: Ints,
    pub(crate) sign: Sign,
    /// Whether a null may have any other row's integer. A null string must stay empty.
    pub(crate) has_free_nulls: bool,
    /// Where the node stands in the segment, and the integers within that.
    node_place: Range<Position>,
    ints_place: Range<Position>,
}

impl Leaf {
    /// `None` if the chunk has no such integers, or has them as guesses or bricks. It needs none of its tables.
    pub(crate) fn open(segment: Segment, data_type: &DataType) -> Result<Option<Self>> {
        let (node, node_place, ints_place) = Header::parse(&segment, |header, rows| {
            let start = header.position();
            let mut no_table = |_, _: &DataType, _| Ok(Arc::new(Table::unread()));
            let mut parser = Parser::new(header, Role::Rows, &mut no_table, None);
            let node = parser.node(data_type, rows)?;
            let ints_place = parser.latest_ints.clone();
            Ok((node, start..header.position(), ints_place))
        })?;
        let (ints, sign) = match node.body {
            Body::Fixed(limbs) => match <[Values; 1]>::try_from(limbs) {
                Ok([Values { ints, map, .. }]) => match (map, Number::of(data_type)) {
                    (Map::Dictionary(_) | Map::AlpRd(_), _) => (ints, Sign::Unsigned),
                    (_, Number::Integer(sign)) => (ints, sign),
                    (_, Number::Float) => (ints, Sign::Signed),
                },
                Err(_) => return Ok(None),
            },
            Body::Strings(strings) => match strings.form {
                StringsForm::Dictionary { codes, .. } => (codes, Sign::Unsigned),
                _ => return Ok(None),
            },
            Body::Dictionary(keys, _) => (*keys, Sign::Unsigned),
            _ => return Ok(None),
        };
        let serves =
            ints.guess.is_none() && ints.bricks().is_none() && ints.stream.size <= MAX_GUESSED;
        let validity = node.validity;
        Ok(serves.then(|| Self {
            segment,
            validity,
            ints,
            sign,
            has_free_nulls: !is_bytes(data_type),
            node_place,
            ints_place,
        }))
    }

    /// About the bytes that the integers take.
    pub(crate) fn ints_bytes(&self) -> usize {
        self.ints_place.end.total() - self.ints_place.start.total()
    }

    /// The same chunk, with the integers that `write` gives in place of its own.
    pub(crate) fn with_ints(&self, write: impl FnOnce(&mut Builder)) -> Result<Builder> {
        let mut out = Builder::default();
        out.copy(&self.segment, self.node_place.start..self.ints_place.start)?;
        write(&mut out);
        out.copy(&self.segment, self.ints_place.end..self.node_place.end)?;
        Ok(out)
    }
}
