//! Holds encoded row groups, and writes them column by column.
//!
//! A column's chunks then stand side by side, and a reader of a few columns makes few requests.

use std::collections::BTreeSet;
use std::io::Write;

use bytes::Bytes;

use super::footer_builder::FooterBuilder;
use super::statistics::Summary;
use crate::Result;
use crate::encode::Encoded;
use crate::feature::Features;
use crate::segment::TableId;

/// A stripe ends with the row group that brings it to this size.
const STRIPE_BYTES: usize = 32 << 20;

/// Some consecutive row groups that are not in the file yet, and the footer of all so far.
#[derive(Debug)]
pub(crate) struct Stripe {
    pub(super) footer: FooterBuilder,
    /// Each column's segments.
    columns: Vec<Vec<(Held, Bytes)>>,
    pub(crate) bytes: usize,
}

#[derive(Debug)]
enum Held {
    Table(TableId),
    Chunk(BTreeSet<u32>, Summary),
    BloomFilter,
}

impl Stripe {
    pub(super) fn new(columns: usize) -> Self {
        let footer = FooterBuilder::new(columns);
        Self { footer, columns: (0..columns).map(|_| Vec::new()).collect(), bytes: 0 }
    }

    /// Adds a column's chunk of the next row group.
    pub(super) fn add(
        &mut self,
        column: usize,
        encoded: Encoded,
        summary: Summary,
        zones: &[Summary],
    ) {
        self.footer.columns[column].add_zones(self.footer.row_groups.len(), zones);
        let Encoded { tables, chunk, needs, features, base, .. } = encoded;
        let row_group = self.footer.row_groups.len();
        self.footer.columns[column].bases.extend(base.map(|base| (row_group, base)));
        self.add_tables(column, tables, features);
        self.hold(column, Held::Chunk(needs, summary), chunk);
    }

    pub(super) fn add_tables(
        &mut self,
        column: usize,
        tables: Vec<(TableId, Vec<u8>)>,
        features: Features,
    ) {
        self.footer.columns[column].features.extend(features.iter().map(|feature| feature.name()));
        tables.into_iter().for_each(|(id, segment)| self.hold(column, Held::Table(id), segment));
    }

    pub(super) fn add_bloom_filter(&mut self, column: usize, filter: Vec<u8>) {
        self.hold(column, Held::BloomFilter, filter);
    }

    fn hold(&mut self, column: usize, held: Held, segment: impl Into<Bytes>) {
        let segment = segment.into();
        self.bytes += segment.len();
        self.columns[column].push((held, segment));
    }

    pub(crate) fn is_full(&self) -> bool {
        self.bytes >= STRIPE_BYTES
    }

    pub(crate) fn column_bytes(&self, column: usize) -> usize {
        self.columns[column].iter().map(|(_, segment)| segment.len()).sum()
    }

    /// Writes every column to `out`, which stands at `offset` in the file. Returns where they end.
    pub(crate) fn write(&mut self, offset: u64, out: &mut dyn Write) -> Result<u64> {
        let mut columns = 0..self.columns.len();
        let end =
            columns.try_fold(offset, |offset, column| self.write_column(column, offset, out))?;
        self.check_footer().map(|()| end)
    }

    /// Like [`write`](Self::write), for one column.
    pub(crate) fn write_column(
        &mut self,
        column: usize,
        mut offset: u64,
        out: &mut dyn Write,
    ) -> Result<u64> {
        self.bytes -= self.column_bytes(column);
        let records = &mut self.footer.columns[column];
        // Filters come last, so that a scan's requests do not run across them.
        self.columns[column].sort_by_key(|(held, _)| matches!(held, Held::BloomFilter));
        for (held, segment) in self.columns[column].drain(..) {
            out.write_all(&segment)?;
            let place = offset..offset + segment.len() as u64;
            offset = place.end;
            match held {
                Held::Table(id) => records.add_table(place, id),
                Held::Chunk(needs, summary) => records.add_chunk(place, &needs, &summary),
                Held::BloomFilter => records.bloom_filters.push(place),
            }
        }
        Ok(offset)
    }

    /// Fails once the footer is past its limit.
    pub(crate) fn check_footer(&self) -> Result<()> {
        self.footer.check_size()
    }
}
