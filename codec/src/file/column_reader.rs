//! Opens the chunks of one column, from bytes that the caller fetches.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef};
use bytes::Bytes;

use super::Footer;
use crate::chunk::Origin;
use crate::column::table::{Role, Table};
use crate::error::ensure;
use crate::segment::{ALIGNMENT, Cursor, Segment};
use crate::{Chunk, Error, Result};

/// Opens the chunks of one column of a file. It comes from [`Footer::column`]. For several columns,
/// use a [`RowGroupReader`](crate::RowGroupReader).
///
/// It holds the tables (dictionaries and tokens) of the last chunk that it opened, so reading row
/// groups in order fetches and decodes each table once. Cloning is cheap.
#[derive(Debug, Clone)]
pub struct ColumnReader {
    places: Arc<Places>,
    held: HashMap<u32, Arc<Table>>,
}

#[derive(Debug)]
struct Places {
    footer: Footer,
    field: FieldRef,
    error_bound: Option<f64>,
    /// Those of a later release that the chunks need.
    features: Vec<String>,
    origin: Arc<Origin>,
    tables: Vec<Range<u64>>,
    /// Each chunk's place, and which of `needs` are its own.
    chunks: Vec<(Range<u64>, Range<usize>)>,
    /// The numbers of the tables that the chunks need, rising for each.
    needs: Vec<u32>,
    /// For the row groups whose chunks refer to another column, rising.
    bases: Vec<Base>,
}

/// The chunk that a chunk refers to.
#[derive(Debug)]
pub(super) struct Base {
    pub(super) row_group: usize,
    pub(super) column: usize,
    pub(super) place: Range<u64>,
    /// The column's names and its type.
    identity: Arc<(Arc<Origin>, DataType)>,
}

fn get_bases(record: &[u8], footer: &Footer) -> Result<Vec<Base>> {
    let mut cursor = Cursor(record);
    let mut bases = Vec::<Base>::new();
    let mut identities = HashMap::new();
    while !cursor.0.is_empty() {
        let row_group = cursor.count()?;
        let column = cursor.count()?;
        ensure!(
            bases.last().is_none_or(|last| last.row_group < row_group)
                && row_group < footer.row_groups().len()
                && column < footer.num_columns(),
            "a chunk refers to one that is not there"
        );
        let identity = match identities.entry(column) {
            Entry::Occupied(known) => Arc::clone(known.get()),
            Entry::Vacant(new) => {
                let field = footer.field(column)?;
                let origin = Origin { file: footer.shared_name(), column: field.name().clone() };
                Arc::clone(new.insert(Arc::new((origin.into(), field.data_type().clone()))))
            }
        };
        let place = get_place(&mut cursor)?;
        bases.push(Base { row_group, column, place, identity });
    }
    check_places(bases.iter().map(|base| &base.place), footer)?;
    Ok(bases)
}

/// Turns a place into a checked segment.
pub(crate) type Load<'a> = dyn FnMut(Range<u64>) -> Result<Segment> + 'a;

/// Checks the bytes that were fetched for `place`.
pub(super) fn resident(bytes: Bytes, place: &Range<u64>) -> Result<Segment> {
    ensure!(bytes.len() as u64 == place.end - place.start, "the file was cut short");
    Segment::resident(bytes)
}

fn get_place(cursor: &mut Cursor) -> Result<Range<u64>> {
    let start = cursor.get::<u64>()?;
    let len = cursor.get::<u32>()?;
    Ok(start..start.saturating_add(len.into()))
}

/// Places must rise, so that no bytes can be made to count twice.
fn check_places<'a>(
    places: impl IntoIterator<Item = &'a Range<u64>>,
    footer: &Footer,
) -> Result<()> {
    let mut reached = ALIGNMENT as u64;
    for place in places {
        let is_sound = place.start >= reached && place.start.is_multiple_of(ALIGNMENT as u64);
        ensure!(
            is_sound && place.end <= footer.offset(),
            "a chunk lies outside its place in the file"
        );
        reached = place.end;
    }
    Ok(())
}

impl ColumnReader {
    pub(super) fn new(
        footer: &Footer,
        field: Field,
        record: &[u8],
        error_bound: Option<f64>,
        features: Vec<String>,
        references: &[u8],
    ) -> Result<Self> {
        let mut cursor = Cursor(record);
        let tables: Vec<_> = cursor.list(get_place)?;
        let mut chunks = Vec::new();
        let mut needs = Vec::new();
        for _ in footer.row_groups() {
            let place = get_place(&mut cursor)?;
            let first = needs.len();
            for _ in 0..cursor.count()? {
                let table = cursor.get::<u32>()?;
                ensure!(
                    (table as usize) < tables.len() && needs[first..].last() < Some(&table),
                    "a chunk needs a table that is not there"
                );
                needs.push(table);
            }
            chunks.push((place, first..needs.len()));
        }
        let mut sorted = tables.clone();
        sorted.sort_unstable_by_key(|place| place.start);
        check_places(&sorted, footer)?;
        check_places(chunks.iter().map(|(place, _)| place), footer)?;
        let origin = Arc::new(Origin { file: footer.shared_name(), column: field.name().clone() });
        let places = Places {
            footer: footer.clone(),
            field: field.into(),
            error_bound,
            features,
            origin,
            tables,
            chunks,
            needs,
            bases: get_bases(references, footer)?,
        };
        Ok(Self { places: Arc::new(places), held: HashMap::new() })
    }

    /// The column's name, type and metadata.
    pub fn field(&self) -> &FieldRef {
        &self.places.field
    }

    /// The most by which a value differs from the one that was written, if the column has an
    /// [`ErrorBound`](crate::ErrorBound).
    pub fn error_bound(&self) -> Option<f64> {
        self.places.error_bound
    }

    /// The bytes that the column's chunks and tables take in the file.
    pub fn stored_bytes(&self) -> u64 {
        self.all_places().map(|place| place.end - place.start).sum()
    }

    /// Where a chunk stands in the file.
    ///
    /// # Panics
    /// If there is no such row group.
    pub fn chunk_range(&self, row_group: usize) -> Range<u64> {
        self.places.chunks[row_group].0.clone()
    }

    /// The ranges that [`open`](Self::open) would fetch now: tables not yet held, another column's
    /// chunk if this one refers to it, and last the chunk.
    ///
    /// # Panics
    /// If there is no such row group.
    pub fn ranges(&self, row_group: usize) -> Vec<Range<u64>> {
        self.ranges_without(row_group, |table| self.held.contains_key(table))
    }

    /// The ranges that [`open`](Self::open) will fetch if it has just opened `previous`. With this,
    /// many row groups can be on their way at once.
    ///
    /// # Panics
    /// If there are no such row groups.
    pub fn ranges_after(&self, previous: usize, row_group: usize) -> Vec<Range<u64>> {
        self.ranges_without(row_group, |table| {
            self.places.needs(previous).binary_search(table).is_ok()
        })
    }

    fn ranges_without(&self, row_group: usize, is_held: impl Fn(&u32) -> bool) -> Vec<Range<u64>> {
        let missing = self.places.needs(row_group).iter().filter(|table| !is_held(table));
        let tables = missing.map(|&table| self.places.tables[table as usize].clone());
        let base = self.base(row_group).map(|base| base.place.clone());
        tables.chain(base).chain([self.chunk_range(row_group)]).collect()
    }

    /// Opens a chunk and checks its pages. `fetch` is called with some of [`ranges`](Self::ranges).
    ///
    /// # Errors
    /// If `fetch` fails, or a checksum or header is wrong. If the column needs a later release, the
    /// kind is [`Unsupported`](crate::ErrorKind::Unsupported).
    pub fn open(
        &mut self,
        row_group: usize,
        mut fetch: impl FnMut(Range<u64>) -> io::Result<Bytes>,
    ) -> Result<Chunk> {
        self.open_with(row_group, &mut |place| resident(fetch(place.clone())?, &place))
    }

    pub(crate) fn open_with(&mut self, row_group: usize, load: &mut Load) -> Result<Chunk> {
        let places = &*self.places;
        let mut open = || {
            if let Some(feature) = places.features.first() {
                return Err(Error::unsupported(format_args!(
                    "it needs {feature:?}, which only a later release of Fletch can read"
                )));
            }
            let rows = places.footer.row_groups().get(row_group);
            let rows = *rows
                .ok_or_else(|| Error::invalid(format_args!("there is no row group {row_group}")))?;
            let needs = places.needs(row_group);
            self.held.retain(|table, _| needs.binary_search(table).is_ok());
            let base = places.base(row_group).map(|Base { place, identity, .. }| {
                let (origin, data_type) = &**identity;
                load(place.clone())
                    .and_then(|stored| {
                        Chunk::open_base(origin.clone(), (place.clone(), stored), data_type)
                    })
                    .map_err(|error| origin.name(error))
            });
            let base = base.transpose()?;
            let mut opener = Opener { places, needs, held: &mut self.held, load };
            let chunk = opener.open(
                places.chunks[row_group].0.clone(),
                places.field.data_type(),
                Role::Rows,
                base,
            )?;
            ensure!(
                chunk.len() == rows as usize,
                "a chunk has {} rows, and its row group {rows}",
                chunk.len()
            );
            ensure!(
                self.held.len() == needs.len(),
                "the footer lists a table that the chunk does not use"
            );
            Ok(chunk)
        };
        open().map_err(|error| self.name(error))
    }

    pub(super) fn base(&self, row_group: usize) -> Option<&Base> {
        self.places.base(row_group)
    }

    /// About the memory that it takes, with its tables once those are decoded.
    pub(super) fn held_bytes(&self) -> usize {
        let table =
            |table: &Table| table.chunk().decoded_bytes() as usize + table.chunk().segment().len();
        size_of_val(&self.places.chunks[..]) + self.held_tables().map(table).sum::<usize>()
    }

    pub(super) fn find_chunk(&self, row_group: usize) -> Option<Range<u64>> {
        self.places.chunks.get(row_group).map(|(place, _)| place.clone())
    }

    pub(crate) fn name(&self, error: Error) -> Error {
        self.places.origin.name(error)
    }

    pub(super) fn all_places(&self) -> impl Iterator<Item = Range<u64>> {
        self.places.tables.iter().chain(self.places.chunks.iter().map(|(place, _)| place)).cloned()
    }

    pub(super) fn held_tables(&self) -> impl Iterator<Item = &Table> {
        self.held.values().map(AsRef::as_ref)
    }
}

impl Places {
    fn base(&self, row_group: usize) -> Option<&Base> {
        let found = self.bases.binary_search_by_key(&row_group, |base| base.row_group);
        found.ok().map(|index| &self.bases[index])
    }

    fn needs(&self, row_group: usize) -> &[u32] {
        &self.needs[self.chunks[row_group].1.clone()]
    }
}

/// Opens one chunk, and the tables that it turns out to need.
struct Opener<'a, 'l> {
    places: &'a Places,
    needs: &'a [u32],
    held: &'a mut HashMap<u32, Arc<Table>>,
    load: &'a mut Load<'l>,
}

impl Opener<'_, '_> {
    fn open(
        &mut self,
        place: Range<u64>,
        data_type: &DataType,
        role: Role,
        base: Option<Chunk>,
    ) -> Result<Chunk> {
        let origin = self.places.origin.clone();
        let segment = (self.load)(place.clone())?;
        Chunk::open(
            origin,
            (place, segment),
            data_type,
            role,
            &mut |number, data_type, role| self.table(number, data_type, role),
            base,
        )
    }

    fn table(&mut self, number: u32, data_type: &DataType, role: Role) -> Result<Arc<Table>> {
        ensure!(
            self.needs.binary_search(&number).is_ok(),
            "a chunk uses a table that the footer does not list for it"
        );
        if let Some(table) = self.held.get(&number) {
            ensure!(
                table.role() == role && table.chunk().data_type() == data_type,
                "one table is used as two different things"
            );
            return Ok(table.clone());
        }
        let chunk =
            self.open(self.places.tables[number as usize].clone(), data_type, role, None)?;
        let table = Arc::new(Table::new(chunk, role)?);
        self.held.insert(number, table.clone());
        Ok(table)
    }
}
