//! One column of one row group, opened for decoding.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, make_array};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use bytes::Bytes;

use crate::column::ints::Ints;
use crate::column::leaf::Leaf;
use crate::column::mask::Mask;
use crate::column::node::{Body, Node, OpenTable, Parser};
use crate::column::table::Role;
use crate::column::types::{Number, word_table_type};
use crate::column::values::{Map, Values};
use crate::decode::{Part, decode};
use crate::error::ensure;
use crate::limits::row_weight;
use crate::rows::Rows;
use crate::segment::{Header, Segment, tiny};
use crate::tile::Sign;
use crate::{Error, Result};

/// The names that an error about a column carries.
#[derive(Debug, Default)]
pub(crate) struct Origin {
    pub(crate) file: Arc<str>,
    pub(crate) column: String,
}

impl Origin {
    pub(crate) fn name(&self, error: Error) -> Error {
        error.in_file(&self.file).in_column(&self.column)
    }
}

/// One column of one row group, still compressed. Its checksums and its header have been checked.
///
/// Cloning is cheap. Chunks come from [`ColumnReader::open`](crate::ColumnReader::open) and
/// [`CompressedColumn::chunks`](crate::CompressedColumn::chunks).
#[derive(Debug, Clone)]
pub struct Chunk(Arc<Opened>);

#[derive(Debug)]
struct Opened {
    origin: Arc<Origin>,
    place: Range<u64>,
    /// Expanded, if the chunk is tiny.
    segment: Segment,
    is_tiny: bool,
    base: Option<Chunk>,
    data_type: DataType,
    node: Node,
    decoded_bytes: u64,
}

impl Chunk {
    /// `base` is the chunk that it refers to, from [`open_base`](Self::open_base).
    pub(crate) fn open(
        origin: Arc<Origin>,
        (place, stored): (Range<u64>, Segment),
        data_type: &DataType,
        role: Role,
        open_table: &mut OpenTable,
        base: Option<Self>,
    ) -> Result<Self> {
        let expanded = tiny::expand(&stored)?;
        let is_tiny = expanded.is_some();
        let segment = expanded.unwrap_or(stored);
        let (node, decoded_bytes) = Header::parse(&segment, |header, rows| {
            let mut open_table =
                |number, data_type: &DataType, role| open_table(number, data_type, role);
            let mut parser = Parser::new(header, role, &mut open_table, base.clone());
            parser.charge(if is_tiny { segment.len() as u64 } else { 0 })?;
            let node = parser.node(data_type, rows)?;
            ensure!(parser.base.is_none(), "the footer names a column that a chunk does not use");
            Ok((node, parser.decoded_bytes()))
        })?;
        let data_type = data_type.clone();
        Ok(Self(Arc::new(Opened {
            origin,
            place,
            segment,
            is_tiny,
            base,
            data_type,
            node,
            decoded_bytes,
        })))
    }

    /// Opens the chunk that another refers to, as the unsigned integers that it stores.
    pub(crate) fn open_base(
        origin: Arc<Origin>,
        (place, stored): (Range<u64>, Segment),
        data_type: &DataType,
    ) -> Result<Self> {
        let expanded = tiny::expand(&stored)?;
        let is_tiny = expanded.is_some();
        let Leaf { segment, validity, ints, .. } =
            Leaf::open(expanded.unwrap_or(stored), data_type)?
                .ok_or_else(|| Error::corrupt("another column refers to integers that it lacks"))?;
        let (data_type, body) = as_unsigned(ints);
        let node = Node { len: validity.len, validity: Mask::all(validity.len), body };
        let decoded_bytes = node.len as u64 * row_weight(&data_type);
        Ok(Self(Arc::new(Opened {
            origin,
            place,
            segment,
            is_tiny,
            base: None,
            data_type,
            node,
            decoded_bytes,
        })))
    }

    /// One without rows or bytes.
    pub(crate) fn empty() -> Self {
        Self(Arc::new(Opened {
            origin: Arc::default(),
            place: 0..0,
            segment: Segment::Resident(Bytes::new()),
            is_tiny: false,
            base: None,
            data_type: DataType::Null,
            node: Node { len: 0, validity: Mask::all(0), body: Body::Null },
            decoded_bytes: 0,
        }))
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.0.node.len
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The type that it decodes to.
    pub fn data_type(&self) -> &DataType {
        &self.0.data_type
    }

    /// About how much memory decoding all of it takes, its tables included.
    pub fn decoded_bytes(&self) -> u64 {
        self.0.decoded_bytes
    }

    /// The name of every encoding used anywhere in it.
    pub fn encodings(&self) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        self.node().list_encodings(&mut names);
        names
    }

    /// Decodes every row.
    pub fn decode(&self) -> Result<ArrayRef> {
        self.slice(0, self.len())
    }

    /// Decodes `len` rows from `offset`. Whole tiles of 1,024 rows are the fastest.
    pub fn slice(&self, offset: usize, len: usize) -> Result<ArrayRef> {
        self.with_span(offset, len, |rows| self.read(rows.into()).map(make_array))
    }

    /// Decodes these rows, which must rise. It skips the tiles that have none of them.
    pub fn pick(&self, rows: &[u32]) -> Result<ArrayRef> {
        self.with_picks(rows, |rows| self.read(rows).map(make_array))
    }

    /// A struct with only these of its fields, which decodes no others.
    pub fn project(&self, fields: &[usize]) -> Result<Self> {
        let data_type = self.data_type();
        self.named(|| match (data_type, &self.node().body) {
            (DataType::Struct(all), Body::Children(children))
                if fields.iter().all(|&field| field < all.len()) =>
            {
                let kept = fields.iter().map(|&field| all[field].clone()).collect();
                let children = fields.iter().map(|&field| children[field].clone()).collect();
                Ok(self.retyped(DataType::Struct(kept), Body::Children(children)))
            }
            _ => Err(Error::invalid(format_args!("{data_type} has no fields {fields:?}"))),
        })
    }

    /// The same rows and nulls. `body` must be one that `data_type` calls for.
    pub(crate) fn retyped(&self, data_type: DataType, body: Body) -> Self {
        let Opened { origin, place, segment, is_tiny, base, node, decoded_bytes, .. } = &*self.0;
        Self(Arc::new(Opened {
            origin: origin.clone(),
            place: place.clone(),
            segment: segment.clone(),
            is_tiny: *is_tiny,
            base: base.clone(),
            data_type,
            node: Node { len: node.len, validity: node.validity.clone(), body },
            decoded_bytes: *decoded_bytes,
        }))
    }

    /// Its header, for other back ends.
    #[doc(hidden)]
    pub fn node(&self) -> &Node {
        &self.0.node
    }

    /// Where its segment stands in the file or compressed column.
    #[doc(hidden)]
    pub fn place(&self) -> Range<u64> {
        self.0.place.clone()
    }

    /// Whether its [`bytes`](Self::bytes) were expanded from those at its [`place`](Self::place).
    #[doc(hidden)]
    pub fn is_tiny(&self) -> bool {
        self.0.is_tiny
    }

    /// The chunk of another column that it refers to, as unsigned integers.
    #[doc(hidden)]
    pub fn base(&self) -> Option<&Self> {
        self.0.base.as_ref()
    }

    /// The name of its column.
    #[doc(hidden)]
    pub fn column_name(&self) -> &str {
        &self.0.origin.column
    }

    /// The integers of a chunk that another refers to.
    #[doc(hidden)]
    pub fn base_ints(&self) -> &Ints {
        match &self.node().body {
            Body::Fixed(limbs) => &limbs[0].ints,
            _ => unreachable!("a base is opened as integers"),
        }
    }

    /// Its segment, to which the areas of its header refer.
    #[doc(hidden)]
    pub fn bytes(&self) -> &Bytes {
        match &self.0.segment {
            Segment::Resident(bytes) => bytes,
            Segment::Paged(_) => unreachable!("paged chunks stay inside the reader"),
        }
    }

    /// Runs `job`, and names the file and the column in its error.
    pub(crate) fn named<T>(&self, job: impl FnOnce() -> Result<T>) -> Result<T> {
        job().map_err(|error| self.0.origin.name(error))
    }

    /// Runs `job` on a caller's span of rows, once that is checked.
    pub(crate) fn with_span<T>(
        &self,
        offset: usize,
        len: usize,
        job: impl FnOnce(Range<usize>) -> Result<T>,
    ) -> Result<T> {
        self.named(|| {
            check_span(offset as u64, len, self.len() as u64)
                .and_then(|_| job(offset..offset + len))
        })
    }

    /// Runs `job` on a caller's picks, once they are checked.
    pub(crate) fn with_picks<T>(
        &self,
        rows: &[u32],
        job: impl FnOnce(Rows) -> Result<T>,
    ) -> Result<T> {
        self.named(|| {
            // Without an early exit, the loop is vectorised.
            if !rows
                .iter()
                .zip(rows.iter().skip(1))
                .fold(true, |rising, (row, next)| rising & (row < next))
            {
                return Err(Error::invalid("the rows to pick do not rise"));
            }
            rows.last().map(|&last| check_span(last.into(), 1, self.len() as u64)).transpose()?;
            job(Rows::picks(rows))
        })
    }

    pub(crate) fn segment(&self) -> &Segment {
        &self.0.segment
    }

    pub(crate) fn part<'a>(&'a self, rows: Rows<'a>) -> Part<'a> {
        Part { segment: &self.0.segment, node: &self.0.node, rows }
    }

    pub(crate) fn read(&self, rows: Rows) -> Result<ArrayData> {
        decode(self.data_type(), &[self.part(rows)])
    }
}

/// The type and the body of a node that holds just these integers.
pub(crate) fn as_unsigned(ints: Ints) -> (DataType, Body) {
    let size = ints.stream.size;
    let data_type = word_table_type(size, Number::Integer(Sign::Unsigned));
    (data_type, Body::Fixed(vec![Values { size, ints, map: Map::None, patches: None }]))
}

/// The `len` rows from `offset`, if they are among `rows` rows.
pub(crate) fn check_span(offset: u64, len: usize, rows: u64) -> Result<Range<u64>> {
    match offset.checked_add(len as u64) {
        Some(end) if end <= rows => Ok(offset..end),
        _ if len == 1 => {
            Err(Error::invalid(format_args!("there is no row {offset} among {rows} rows")))
        }
        _ => Err(Error::invalid(format_args!(
            "{len} rows from row {offset} reach past the {rows} rows that there are"
        ))),
    }
}
