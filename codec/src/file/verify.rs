//! Checks every byte of a file.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::order::OrderCheck;
use super::{Reader, RowGroupReader, ZONE_ROWS, zone_lens};
use crate::error::ensure;
use crate::limits::Budget;
use crate::segment::ALIGNMENT;
use crate::{Chunk, Result};

impl Reader {
    /// Checks the whole file, whatever the projection: every checksum, that every chunk decodes,
    /// that the statistics, filters and order are true, and that no bytes lie outside the chunks.
    ///
    /// # Errors
    /// The first fault, in the order of the columns.
    pub fn verify(&self) -> Result<()> {
        let footer = self.footer();
        let verify = || {
            footer.verify()?;
            footer.schema()?;
            let budgets = Mutex::new(vec![Budget::default(); footer.row_groups().len()]);
            let columns = (0..footer.num_columns())
                .into_par_iter()
                .map(|index| self.verify_column(index, &budgets));
            // Collected in order, so that the error does not depend on the threads.
            let mut places =
                columns.collect::<Vec<_>>().into_iter().collect::<Result<Vec<_>>>()?.concat();
            places.sort_unstable_by_key(|place| place.start);
            places.push(footer.offset()..footer.offset());
            // A later release may add segments that only a section of its own leads to.
            let allows_gaps = self.is_embedded || footer.has_unknown_sections();
            let end = places.iter().try_fold(ALIGNMENT as u64, |end, place| {
                (place.start == end || (allows_gaps && place.start > end)).then_some(place.end)
            });
            ensure!(end.is_some(), "the chunks overlap, or leave a gap");
            self.verify_order()
        };
        verify().map_err(|error| error.in_file(footer.name()))
    }

    fn verify_order(&self) -> Result<()> {
        let keys = self.footer().order()?;
        if keys.is_empty() {
            return Ok(());
        }
        let columns = Vec::from_iter(keys.iter().map(|key| key.0));
        let mut check = OrderCheck::new(keys.iter().map(|key| key.1).enumerate().collect());
        let mut reader = RowGroupReader::try_new(self.footer(), &columns)?;
        for group in 0..self.footer().row_groups().len() {
            let chunks = reader.open(group, |place| self.source.read(place))?;
            let rows = chunks.iter().map(Chunk::decode).collect::<Result<Vec<_>>>()?;
            check.add(|key| rows[key].clone());
            ensure!(!check.keys.is_empty(), "row group {group} is not in the file's order");
        }
        Ok(())
    }

    /// Returns the places that were checked.
    fn verify_column(&self, index: usize, budgets: &Mutex<Vec<Budget>>) -> Result<Vec<Range<u64>>> {
        let mut reader = RowGroupReader::try_new(self.footer(), &[index])?;
        let field = reader.columns()[0].field().clone();
        let mut places = Vec::new();
        let mut verify = || {
            self.footer().sketch(index)?;
            let filters = self.footer().bloom_places(index)?;
            places.extend_from_slice(&filters);
            let mut bases = HashMap::new();
            let mut zones = self.footer().zones(index, 0..usize::MAX)?;
            for (group, stored) in self.footer().summaries(index)?.into_iter().enumerate() {
                let base =
                    reader.columns()[0].base(group).map(|base| (base.column, base.place.clone()));
                if let Some((column, place)) = &base {
                    let column = match bases.entry(*column) {
                        Entry::Occupied(known) => known.into_mut(),
                        Entry::Vacant(new) => new.insert(self.footer().column(*column)?),
                    };
                    ensure!(
                        column.chunk_range(group) == *place,
                        "a chunk refers to the wrong place"
                    );
                }
                let fetch = |place: Range<u64>| {
                    // A base is counted with its own column.
                    if base.as_ref().is_none_or(|(_, base)| *base != place) {
                        places.push(place.clone());
                    }
                    self.source.read(place)
                };
                let chunk = reader.open(group, fetch)?.remove(0);
                let chunk =
                    budgets.lock().unwrap_or_else(PoisonError::into_inner)[group].admit(chunk)?;
                let array = chunk.decode()?;
                reader.columns()[0]
                    .held_tables()
                    .try_for_each(|table| table.decoded().map(drop))?;
                ensure!(
                    field.is_nullable() || array.null_count() == 0,
                    "row group {group} has nulls, though the column cannot"
                );
                #[cfg(feature = "parquet")]
                if let Some(place) = filters.get(group) {
                    super::bloom::verify(self.source.read(place.clone())?, &array)?;
                }
                let rows = zone_lens(array.len())
                    .enumerate()
                    .map(|(zone, len)| array.slice(zone * ZONE_ROWS, len));
                let mut zones = zones.remove(&group).into_iter().flatten().zip(rows);
                ensure!(
                    stored.is_true_of(array.clone())
                        && zones.all(|(zone, rows)| zone.is_true_of(rows)),
                    "the statistics of row group {group} are wrong"
                );
            }
            Ok(())
        };
        verify().map_err(|error| reader.columns()[0].name(error))?;
        // A table is fetched again if chunks in between did not use it.
        places.sort_unstable_by_key(|place| place.start);
        places.dedup();
        Ok(places)
    }
}
