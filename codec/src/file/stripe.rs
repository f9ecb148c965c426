//! Holds encoded row groups, and writes them column by column.
//!
//! A column's chunks then stand side by side, and a reader of a few columns makes few requests.

use std::collections::BTreeSet;
use std::io::Write;

use super::footer_builder::FooterBuilder;
use super::statistics::Summary;
use crate::Result;
use crate::encode::Encoded;

/// A stripe ends with the row group that brings it to this size.
const STRIPE_BYTES: usize = 32 << 20;

/// Some consecutive row groups that are not in the file yet, and the footer of all so far.
#[derive(Debug)]
pub(crate) struct Stripe {
    pub(super) footer: FooterBuilder,
    columns: Vec<Vec<Held>>,
    pub(crate) bytes: usize,
}

#[derive(Debug)]
struct Held {
    tables: Vec<Vec<u8>>,
    chunk: Vec<u8>,
    needs: BTreeSet<u32>,
    summary: Summary,
}

impl Held {
    fn len(&self) -> usize {
        self.chunk.len() + self.tables.iter().map(Vec::len).sum::<usize>()
    }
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
        let Encoded { tables, chunk, needs, .. } = encoded;
        let held = Held { tables, chunk, needs, summary };
        self.bytes += held.len();
        self.columns[column].push(held);
    }

    pub(crate) fn is_full(&self) -> bool {
        self.bytes >= STRIPE_BYTES
    }

    pub(crate) fn column_bytes(&self, column: usize) -> usize {
        self.columns[column].iter().map(Held::len).sum()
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
        let mut append = |bytes: &[u8]| {
            offset += bytes.len() as u64;
            out.write_all(bytes).map(|()| offset - bytes.len() as u64..offset)
        };
        let records = &mut self.footer.columns[column];
        for held in self.columns[column].drain(..) {
            for table in &held.tables {
                records.add_table(append(table)?);
            }
            records.add_chunk(append(&held.chunk)?, &held.needs, &held.summary);
        }
        Ok(offset)
    }

    /// Fails once the footer is past its limit.
    pub(crate) fn check_footer(&self) -> Result<()> {
        self.footer.check_size()
    }
}
