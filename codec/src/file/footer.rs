//! Reads the footer, one column at a time.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef, SortOptions};
use bytes::Bytes;

use super::schema::{get_column, get_metadata};
use super::statistics::{ColumnStatistics, Summary, zone_lens};
use super::{ColumnReader, MAGIC, SECTIONS, Section, Sketch, TRAILER, VERSION, file_header, order};
use crate::error::ensure;
use crate::feature::Feature;
use crate::limits::{MAX_COLUMNS, MAX_FOOTER_BYTES, MAX_ROW_GROUP_ROWS};
use crate::segment::{ALIGNMENT, Cursor, Segment, Source, Span};
use crate::{Error, Result};

/// A longer footer is left in storage, and read as columns are asked for.
const EAGER_BYTES: u64 = 64 << 10;

/// A file's schema, row groups and statistics. Cloning is cheap.
///
/// With [`RowGroupReader`](crate::RowGroupReader), this reads a file without doing any I/O: it names byte ranges, and is
/// handed their bytes. [`Reader`](crate::Reader) does that for local files.
#[derive(Debug, Clone)]
pub struct Footer(Arc<Parsed>, Strings);

/// The types in which columns of strings and of binary are read.
#[derive(Debug, Clone, Copy)]
enum Strings {
    AsWritten,
    Views,
}

#[derive(Debug)]
struct Parsed {
    name: Arc<str>,
    segment: Segment,
    /// By tag, from the first.
    sections: [Range<usize>; SECTIONS],
    has_unknown_sections: bool,
    offset: u64,
    columns: usize,
    row_groups: Vec<u32>,
    /// Each row group's first row, and then the number of rows.
    first_rows: Vec<u64>,
}

fn not_fletch() -> Error {
    Error::corrupt("this is not a Fletch file, or it was cut short")
}

impl Footer {
    /// How many bytes from the end of the file [`from_tail`](Self::from_tail) needs, given at least
    /// the last 16. `name` is for errors.
    pub fn tail_len(name: &str, tail: &[u8]) -> Result<usize> {
        let parse = || {
            let mut trailer = Cursor(tail.last_chunk::<TRAILER>().ok_or_else(not_fletch)?);
            let len = trailer.count()?;
            let version = trailer.get::<u32>()?;
            if trailer.0 != MAGIC {
                return Err(not_fletch());
            }
            if version != VERSION {
                return Err(Error::unsupported(format_args!(
                    "the file has format version {version}, and this release reads version {VERSION}"
                )));
            }
            ensure!(len as u64 <= MAX_FOOTER_BYTES, "the footer claims to have {len} bytes");
            Ok(len + TRAILER)
        };
        parse().map_err(|error| error.in_file(name))
    }

    /// Parses the end of a file of `file_size` bytes. `tail` may start before the footer.
    ///
    /// # Errors
    /// If `tail` is shorter than [`tail_len`](Self::tail_len) says, is damaged or not Fletch's, or
    /// has a later version of the format.
    pub fn from_tail(name: &str, tail: Bytes, file_size: u64) -> Result<Self> {
        let len = Self::tail_len(name, &tail)?;
        let parse = || {
            let start = tail.len().checked_sub(len).ok_or_else(not_fletch)?;
            let offset = file_size.checked_sub(len as u64).ok_or_else(not_fletch)?;
            Self::parse(name, Segment::resident(tail.slice(start..tail.len() - TRAILER))?, offset)
        };
        parse().map_err(|error| error.in_file(name))
    }

    pub(crate) fn read(name: &str, source: &Arc<dyn Source>) -> Result<Self> {
        let read = || {
            let size = source.size()?;
            let end = size.checked_sub(TRAILER as u64).ok_or_else(not_fletch)?;
            let len = (Self::tail_len(name, &source.read(end..size)?)? - TRAILER) as u64;
            let start = end
                .checked_sub(len)
                .filter(|&start| start >= ALIGNMENT as u64)
                .ok_or_else(not_fletch)?;
            ensure!(
                source.read(0..ALIGNMENT as u64)? == file_header()[..],
                "the file does not start as Fletch's do"
            );
            let segment = match len <= EAGER_BYTES {
                true => Segment::resident(source.read(start..end)?),
                false => Segment::paged(source.clone(), start..end),
            };
            Self::parse(name, segment?, start)
        };
        read().map_err(|error| error.in_file(name))
    }

    fn parse(name: &str, segment: Segment, offset: u64) -> Result<Self> {
        let (sections, has_unknown_sections) = find_sections(&segment)?;
        let shape = segment.read(sections[0].clone())?;
        let mut cursor = Cursor(&shape);
        ensure!(
            cursor.get::<u64>()? == offset,
            "the file has lost or gained bytes before its footer"
        );
        let (columns, row_groups): (_, Vec<u32>) = (cursor.count()?, cursor.list(Cursor::get)?);
        ensure!(columns <= MAX_COLUMNS, "the file claims to have {columns} columns");
        ensure!(
            4 * columns <= sections[Section::Names as usize - 1].len(),
            "columns have no names"
        );
        let mut first_rows = vec![0];
        for (group, &rows) in row_groups.iter().enumerate() {
            ensure!(rows as usize <= MAX_ROW_GROUP_ROWS, "a row group claims to have {rows} rows");
            first_rows.push(first_rows[group] + u64::from(rows));
        }
        drop(shape);
        Ok(Self(
            Arc::new(Parsed {
                name: name.into(),
                segment,
                sections,
                has_unknown_sections,
                offset,
                columns,
                row_groups,
                first_rows,
            }),
            Strings::AsWritten,
        ))
    }

    /// The same file, with its columns of strings as `Utf8View`.
    /// Chunks are the same for all such types, so this saves a cast. Nested columns keep theirs.
    #[must_use]
    #[doc(hidden)]
    pub fn with_view_types(&self) -> Self {
        Self(self.0.clone(), Strings::Views)
    }

    /// The name that errors give the file.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The footer's own length in the file.
    pub fn stored_bytes(&self) -> u64 {
        self.0.segment.len() as u64
    }

    /// The number of rows in the file.
    pub fn num_rows(&self) -> u64 {
        self.0.first_rows[self.0.row_groups.len()]
    }

    /// The number of columns in the file.
    pub fn num_columns(&self) -> usize {
        self.0.columns
    }

    /// The number of rows in each row group.
    pub fn row_groups(&self) -> &[u32] {
        &self.0.row_groups
    }

    /// Every column's field, and the file's metadata.
    pub fn schema(&self) -> Result<SchemaRef> {
        self.project(0..self.num_columns())
    }

    /// The position of the first column with this name.
    pub fn column_index(&self, name: &str) -> Result<usize> {
        Ok(self.column_indices(&[name])?[0])
    }

    /// Prepares to read the chunks of a column.
    pub fn column(&self, index: usize) -> Result<ColumnReader> {
        let field = self.field(index)?;
        let name = field.name().clone();
        let reader = self.record(Section::Places, index).and_then(|places| {
            ColumnReader::new(
                self,
                field,
                &places,
                self.error_bound(index)?,
                self.unknown_features(index)?,
                self.optional_record(Section::References, index)?.as_deref().unwrap_or_default(),
            )
        });
        reader.map_err(|error| error.in_file(self.name()).in_column(&name))
    }

    fn error_bound(&self, index: usize) -> Result<Option<f64>> {
        let record = self.optional_record(Section::ErrorBounds, index)?;
        record.map(|record| Cursor(&record).get()).transpose()
    }

    /// The features that a column's chunks need, and that this release cannot read.
    pub(crate) fn unknown_features(&self, index: usize) -> Result<Vec<String>> {
        let Some(record) = self.optional_record(Section::Features, index)? else {
            return Ok(Vec::new());
        };
        let mut names: Vec<_> = Cursor(&record).list(|cursor| cursor.string().map(String::from))?;
        names.retain(|name| Feature::ALL.iter().all(|known| known.name() != name));
        Ok(names)
    }

    /// A column's null counts and bounds.
    pub fn statistics(&self, index: usize) -> Result<ColumnStatistics> {
        let field = self.field(index)?;
        let statistics = self
            .summaries(index)
            .and_then(|summaries| ColumnStatistics::new(field.data_type(), &summaries));
        statistics.map_err(|error| error.in_file(self.name()).in_column(field.name()))
    }

    /// A summary of a column's distinct values, if the file has one.
    #[doc(hidden)]
    pub fn sketch(&self, index: usize) -> Result<Option<Sketch>> {
        let field = self.field(index)?;
        let record = self.optional_record(Section::Sketches, index);
        let sketch = record.and_then(|record| record.as_deref().map(Sketch::parse).transpose());
        sketch.map_err(|error| error.in_file(self.name()).in_column(field.name()))
    }

    /// The columns by which all rows are sorted, by position, the first one first. It is empty unless
    /// the writer was [told of an order](crate::WriteOptions::with_order), and found it to hold.
    pub fn order(&self) -> Result<Vec<(usize, SortOptions)>> {
        let section = self.section(Section::Order);
        let keys = section.and_then(|section| order::parse(&section, self.num_columns()));
        keys.map_err(|error| error.in_file(self.name()))
    }

    /// Where a column's Bloom filter lies for each row group. Empty if it has none.
    pub(super) fn bloom_places(&self, index: usize) -> Result<Vec<Range<u64>>> {
        let Some(record) = self.optional_record(Section::BloomFilters, index)? else {
            return Ok(Vec::new());
        };
        let mut cursor = Cursor(&record);
        let place = |_| {
            let start = cursor.get::<u64>()?;
            let end = start.saturating_add(cursor.count()? as u64);
            ensure!(end <= self.offset(), "a Bloom filter lies outside the file");
            Ok(start..end)
        };
        self.row_groups().iter().map(place).collect()
    }

    /// Like [`statistics`](Self::statistics), with an entry for each zone of these row groups: each
    /// [`ZONE_ROWS`](crate::ZONE_ROWS) rows, and a row group's rest. Where the file has no statistics
    /// for a zone, because they would tell little, it gets its row group's.
    pub fn zone_statistics(
        &self,
        index: usize,
        row_groups: Range<usize>,
    ) -> Result<ColumnStatistics> {
        let field = self.field(index)?;
        let read = || {
            let chunks = self.summaries(index)?;
            let mut stored = self.zones(index, row_groups.clone())?;
            let mut zones = Vec::new();
            for (group, chunk) in
                chunks.iter().enumerate().filter(|(group, _)| row_groups.contains(group))
            {
                let rows = self.row_groups()[group] as usize;
                let inherited = || zone_lens(rows).map(|len| chunk.inherited(rows, len)).collect();
                zones.extend(stored.remove(&group).unwrap_or_else(inherited));
            }
            ColumnStatistics::new(field.data_type(), &zones)
        };
        read().map_err(|error| error.in_file(self.name()).in_column(field.name()))
    }

    /// The zones of those of these row groups that have their own.
    pub(super) fn zones(
        &self,
        index: usize,
        row_groups: Range<usize>,
    ) -> Result<HashMap<usize, Vec<Summary>>> {
        let record = self.record(Section::Zones, index)?;
        let mut cursor = Cursor(&record);
        let mut zones = HashMap::new();
        while !cursor.0.is_empty() {
            let group = cursor.count()?;
            let len = cursor.count()?;
            let mut summaries = Cursor(cursor.bytes(len)?);
            ensure!(group < self.row_groups().len(), "zones belong to no row group");
            if row_groups.contains(&group) {
                let parsed = zone_lens(self.row_groups()[group] as usize)
                    .map(|rows| Summary::parse(&mut summaries, rows));
                zones.insert(group, parsed.collect::<Result<_>>()?);
            }
        }
        Ok(zones)
    }

    pub(super) fn summaries(&self, index: usize) -> Result<Vec<Summary>> {
        let record = self.record(Section::Statistics, index)?;
        let mut cursor = Cursor(&record);
        self.row_groups().iter().map(|&rows| Summary::parse(&mut cursor, rows as usize)).collect()
    }

    pub(super) fn shared_name(&self) -> Arc<str> {
        self.0.name.clone()
    }

    pub(super) fn has_unknown_sections(&self) -> bool {
        self.0.has_unknown_sections
    }

    /// Where the chunks end.
    pub(super) fn offset(&self) -> u64 {
        self.0.offset
    }

    /// Each row group's first row, and then the number of rows.
    pub fn first_rows(&self) -> &[u64] {
        &self.0.first_rows
    }

    /// Reads whatever pages have not been checked yet.
    pub(super) fn verify(&self) -> Result<()> {
        self.0.segment.read(0..self.0.segment.len()).map(drop)
    }

    pub(crate) fn project(&self, columns: impl Iterator<Item = usize>) -> Result<SchemaRef> {
        let fields = columns.map(|index| self.field(index)).collect::<Result<Vec<_>>>()?;
        let metadata =
            self.section(Section::Metadata).and_then(|bytes| get_metadata(&mut Cursor(&bytes)));
        Ok(Arc::new(Schema::new_with_metadata(
            fields,
            metadata.map_err(|error| error.in_file(self.name()))?,
        )))
    }

    pub(crate) fn column_indices(&self, names: &[&str]) -> Result<Vec<usize>> {
        let find = || {
            let section = self.section(Section::Names)?;
            let (ends, bytes) = section.split_at(4 * self.num_columns());
            let mut start = 0;
            let all = ends.as_chunks().0.iter().map(|&end| {
                let end = u32::from_le_bytes(end) as usize;
                bytes
                    .get(std::mem::replace(&mut start, end)..end)
                    .ok_or_else(|| Error::corrupt("names are out of order"))
            });
            let all = all.collect::<Result<Vec<_>>>()?;
            let mut found: HashMap<_, _, foldhash::fast::RandomState> =
                names.iter().map(|name| (name.as_bytes(), None)).collect();
            for (index, name) in all.iter().enumerate() {
                if let Some(found) = found.get_mut(name) {
                    found.get_or_insert(index);
                }
            }
            let known = || all.iter().map(|name| String::from_utf8_lossy(name));
            names
                .iter()
                .map(|name| found[name.as_bytes()].ok_or_else(|| no_such_column(name, known())))
                .collect::<Result<_>>()
        };
        find().map_err(|error| error.in_file(self.name()))
    }

    pub(super) fn field(&self, index: usize) -> Result<Field> {
        let parse = || {
            if index >= self.num_columns() {
                return Err(Error::invalid(format_args!(
                    "there is no column {index} among {} columns",
                    self.num_columns()
                )));
            }
            let name = self.record(Section::Names, index)?;
            let name = str::from_utf8(&name).map_err(Error::corrupt)?;
            get_column(name, &mut Cursor(&self.record(Section::Fields, index)?))
                .map_err(|error| error.in_column(name))
        };
        let field = parse().map_err(|error| error.in_file(self.name()))?;
        Ok(match (self.1, field.data_type()) {
            (Strings::Views, DataType::Utf8 | DataType::LargeUtf8) => {
                field.with_data_type(DataType::Utf8View)
            }
            _ => field,
        })
    }

    fn section(&self, section: Section) -> Result<Span<'_>> {
        self.0.segment.read(self.0.sections[section as usize - 1].clone())
    }

    /// `None` if the record is empty, or the whole section.
    fn optional_record(&self, section: Section, index: usize) -> Result<Option<Span<'_>>> {
        if self.0.sections[section as usize - 1].is_empty() {
            return Ok(None);
        }
        Ok(Some(self.record(section, index)?).filter(|record| !record.is_empty()))
    }

    /// One column's part of a section.
    fn record(&self, section: Section, index: usize) -> Result<Span<'_>> {
        let Range { start, end } = self.0.sections[section as usize - 1];
        let records = start + 4 * self.num_columns();
        let end_of = |index: usize| -> Result<usize> {
            Ok(records
                + Cursor(&self.0.segment.read(start + 4 * index..start + 4 * index + 4)?)
                    .count()?)
        };
        let record = index.checked_sub(1).map_or(Ok(records), end_of)?..end_of(index)?;
        ensure!(record.end <= end, "a column's record lies outside its section");
        self.0.segment.read(record)
    }
}

/// Also says whether there are others, which later releases add.
fn find_sections(segment: &Segment) -> Result<([Range<usize>; SECTIONS], bool)> {
    let start = segment.payload_start() + 4;
    let count = Cursor(&segment.read(start - 4..start)?).count()?;
    let directory = segment.read(start..start + 8 * count)?;
    let mut cursor = Cursor(&directory);
    let mut offset = start + directory.len();
    let mut sections: [Range<usize>; SECTIONS] = Default::default();
    let mut has_others = false;
    for _ in 0..count {
        let tag = cursor.count()?;
        let len = cursor.count()?;
        match sections.get_mut(tag.wrapping_sub(1)) {
            Some(section) => {
                ensure!(section.end == 0, "the footer has section {tag} twice");
                *section = offset..offset + len;
            }
            None => has_others = true,
        }
        offset += len;
    }
    ensure!(offset <= segment.len(), "the footer is shorter than its sections");
    Ok((sections, has_others))
}

/// The error for a name that no column has. It lists the first few that exist.
pub(crate) fn no_such_column<S: std::fmt::Debug>(
    name: &str,
    known: impl ExactSizeIterator<Item = S>,
) -> Error {
    const LISTED: usize = 40;
    let more = if known.len() > LISTED {
        format!(" and {} more", known.len() - LISTED)
    } else {
        String::new()
    };
    let known: Vec<_> = known.take(LISTED).collect();
    Error::invalid(format_args!("there is no column {name:?}; the columns are {known:?}{more}"))
}
