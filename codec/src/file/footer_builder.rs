//! Writes the footer.

use std::collections::BTreeSet;
use std::ops::Range;

use arrow_schema::{Field, Schema};

use super::order::{self, Key};
use super::schema::{check_type, put_field, put_metadata};
use super::statistics::Summary;
use super::{MAGIC, SECTIONS, Section, Sketch, VERSION};
use crate::limits::MAX_FOOTER_BYTES;
use crate::segment::{ALIGNMENT, Put, TableId, assemble};
use crate::{Error, Result};

/// The bytes with which a file, or a compressed column, starts.
pub fn file_header() -> [u8; ALIGNMENT] {
    let mut header = [0; ALIGNMENT];
    header[..MAGIC.len()].copy_from_slice(MAGIC);
    header
}

/// The footer of the row groups written so far.
#[derive(Debug)]
pub(super) struct FooterBuilder {
    pub(super) row_groups: Vec<u32>,
    pub(super) columns: Vec<ColumnRecords>,
    pub(super) order: Vec<Key>,
}

#[derive(Debug, Default, Clone)]
pub(super) struct ColumnRecords {
    /// In the order in which they were written.
    tables: Vec<(Range<u64>, TableId)>,
    /// Each with the tables that it was known to need when it was written.
    chunks: Vec<(Range<u64>, Box<[u32]>)>,
    /// What those two take in the footer, at least.
    places_bytes: usize,
    statistics: Vec<u8>,
    zones: Vec<u8>,
    pub(super) error_bound: Option<f64>,
    pub(super) features: BTreeSet<&'static str>,
    pub(super) sketch: Option<Sketch>,
    /// One for each row group, or none.
    pub(super) bloom_filters: Vec<Range<u64>>,
    /// The row groups in which it refers to another column, rising, and that column.
    pub(super) bases: Vec<(usize, usize)>,
}

const PLACE_BYTES: usize = 12;

fn put_place(place: &Range<u64>, out: &mut Vec<u8>) {
    out.put(place.start);
    out.put((place.end - place.start) as u32);
}

impl ColumnRecords {
    pub(super) fn add_table(&mut self, place: Range<u64>, id: TableId) {
        self.places_bytes += PLACE_BYTES;
        self.tables.push((place, id));
    }

    pub(super) fn add_chunk(
        &mut self,
        place: Range<u64>,
        needs: &BTreeSet<u32>,
        summary: &Summary,
    ) {
        self.places_bytes += PLACE_BYTES + 4 + 4 * needs.len();
        self.chunks.push((place, needs.iter().copied().collect()));
        summary.write(&mut self.statistics);
    }

    fn put_places(&self, out: &mut Vec<u8>) {
        let mut tables = Vec::from_iter(&self.tables);
        tables.sort_unstable_by_key(|(_, id)| id.number);
        out.put_count(tables.len());
        tables.iter().for_each(|(place, _)| put_place(place, out));
        for (place, known) in &self.chunks {
            // A table that was written after the chunk may need others in turn.
            let further = known.iter().flat_map(|&table| &tables[table as usize].1.needs);
            let needs = BTreeSet::from_iter(known.iter().chain(further));
            put_place(place, out);
            out.put_count(needs.len());
            needs.into_iter().for_each(|&table| out.put(table));
        }
    }

    fn put_features(&self, out: &mut Vec<u8>) {
        if !self.features.is_empty() {
            out.put_count(self.features.len());
            self.features.iter().for_each(|name| out.put_string(name));
        }
    }

    /// Row groups must be added in order. Those without zones take no room.
    pub(super) fn add_zones(&mut self, row_group: usize, zones: &[Summary]) {
        if !zones.is_empty() {
            let mut record = Vec::new();
            zones.iter().for_each(|zone| zone.write(&mut record));
            self.zones.put_count(row_group);
            self.zones.put_count(record.len());
            self.zones.extend(record);
        }
    }
}

impl FooterBuilder {
    pub(super) fn new(columns: usize) -> Self {
        let columns = vec![ColumnRecords::default(); columns];
        Self { row_groups: Vec::new(), columns, order: Vec::new() }
    }

    /// Fails as soon as the row groups' records alone are past the limit.
    pub(super) fn check_size(&self) -> Result<()> {
        let size = |column: &ColumnRecords| {
            column.places_bytes + column.statistics.len() + column.zones.len()
        };
        check_size(self.columns.iter().map(size).sum())
    }

    /// The footer and the trailer, for a file of `offset` bytes so far.
    pub(super) fn finish(&self, schema: &Schema, offset: u64) -> Result<Vec<u8>> {
        let mut sections: [Vec<u8>; SECTIONS] = Default::default();
        let [
            shape,
            metadata,
            names,
            fields,
            places,
            statistics,
            zones,
            error_bounds,
            features,
            sketches,
            bloom_filters,
            sort_keys,
            references,
        ] = &mut sections;
        shape.put(offset);
        shape.put_count(self.columns.len());
        shape.put_count(self.row_groups.len());
        shape.extend(bytemuck::cast_slice(&self.row_groups));
        put_metadata(schema.metadata(), metadata);
        *names = list(schema.fields(), |field, out| out.extend(field.name().as_bytes()));
        *fields = list(schema.fields(), |field, out| put_field(field, out));
        *places = list(&self.columns, ColumnRecords::put_places);
        *statistics = list(&self.columns, |column, out| out.extend(&column.statistics));
        *zones = list(&self.columns, |column, out| out.extend(&column.zones));

        if self.columns.iter().any(|column| column.error_bound.is_some()) {
            *error_bounds = list(&self.columns, |column, out| {
                out.extend(column.error_bound.iter().flat_map(|bound| bound.to_le_bytes()))
            });
        }
        if self.columns.iter().any(|column| !column.features.is_empty()) {
            *features = list(&self.columns, ColumnRecords::put_features);
        }
        if self.columns.iter().any(|column| column.sketch.is_some()) {
            *sketches = list(&self.columns, |column, out| {
                column.sketch.iter().for_each(|sketch| sketch.write(out))
            });
        }
        if self.columns.iter().any(|column| !column.bloom_filters.is_empty()) {
            *bloom_filters = list(&self.columns, |column, out| {
                column.bloom_filters.iter().for_each(|place| put_place(place, out))
            });
        }
        order::write(&self.order, sort_keys);
        if self.columns.iter().any(|column| !column.bases.is_empty()) {
            *references = list(&self.columns, |column, out| {
                for &(row_group, base) in &column.bases {
                    out.put_count(row_group);
                    out.put_count(base);
                    put_place(&self.columns[base].chunks[row_group].0, out);
                }
            });
        }

        let mut payload = Vec::new();
        let tagged =
            (Section::Shape as u32..).zip(&sections).filter(|(_, bytes)| !bytes.is_empty());
        payload.put_count(tagged.clone().count());
        for (tag, section) in tagged {
            payload.put(tag);
            payload.put_count(section.len());
        }
        sections.iter().for_each(|section| payload.extend_from_slice(section));
        let mut footer = assemble(&payload, &[]);
        check_size(footer.len())?;
        footer.put_count(footer.len());
        footer.put(VERSION);
        footer.extend(MAGIC);
        Ok(footer)
    }
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes as u64 > MAX_FOOTER_BYTES {
        return Err(Error::too_large(format_args!(
            "the footer is past the limit of {MAX_FOOTER_BYTES} bytes; use larger row groups, or several files"
        )));
    }
    Ok(())
}

/// Where each item's record ends, and then the records.
fn list<T>(items: &[T], put: impl Fn(&T, &mut Vec<u8>)) -> Vec<u8> {
    let mut ends = Vec::new();
    let mut records = Vec::new();
    for item in items {
        put(item, &mut records);
        ends.put_count(records.len());
    }
    ends.extend(records);
    ends
}

/// A chunk that another back end wrote, and that uses no table.
#[derive(Debug, Clone, Copy)]
pub struct ChunkSummary {
    /// The number of rows.
    pub rows: u32,
    /// How many of them are null.
    pub nulls: u32,
    /// The length of its segment.
    pub bytes: u32,
}

/// The bytes that make a compressed column of [`file_header`] and these chunks, end to end.
/// `feature` is the one that they use, if any.
pub fn column_ending(
    field: &Field,
    chunks: &[ChunkSummary],
    error_bound: Option<f64>,
    feature: Option<&'static str>,
) -> Result<Vec<u8>> {
    check_type(field.data_type())?;
    let mut footer = FooterBuilder::new(1);
    let mut offset = ALIGNMENT as u64;
    footer.columns[0].error_bound = error_bound;
    footer.columns[0].features.extend(feature);
    for chunk in chunks {
        let place = offset..offset + u64::from(chunk.bytes);
        offset = place.end;
        footer.row_groups.push(chunk.rows);
        footer.columns[0].add_chunk(
            place,
            &BTreeSet::new(),
            &Summary { nulls: Some(chunk.nulls as usize), bounds: None },
        );
    }
    footer.finish(&Schema::new(vec![field.clone()]), offset)
}
