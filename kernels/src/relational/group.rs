//! Aggregates: sorts rows into groups, and folds each column into a state for each group.

use super::relation::Relation;
use super::run::{Run, looping_threads};
use super::vector::{RowList, Storage, Vector, VectorView};
use super::{Fold, State, arguments};
use crate::Result;
use crate::device::module::Module;

/// As in `cuda/relational/fold.cu`.
pub(super) const SHARED_STATES: usize = 2048;

arguments!(Folding {
    vector: VectorView,
    groups,
    rows,
    threads,
    group_count,
    fold,
    states,
    sums,
    counts,
    least_values,
    greatest_values,
    inexact
});

/// Which group each of some rows is in.
struct Membership {
    rows: usize,
    groups: usize,
    /// `None` if there is just one.
    of_row: Option<RowList>,
}

impl<'a> Run<'a> {
    pub(super) fn aggregate(
        &self,
        input: &Relation<'a>,
        keys: &[usize],
        states: &[State],
    ) -> Result<Relation<'a>> {
        let mut all = Membership { rows: input.len, groups: 1, of_row: None };
        let mut output = Relation { len: 1, columns: Vec::new() };
        if !keys.is_empty() {
            let groups = self.group(&self.fetch_all(input, keys)?, input.len)?;
            output = input.select(keys).take(&groups.members);
            all = Membership { rows: input.len, groups: output.len, of_row: Some(groups.of_row) };
        }
        // The count of every column without nulls.
        let mut sizes = None;
        let mut latest: Option<(usize, Vector)> = None;
        for state in states {
            if let Some(column) = state.column
                && latest.as_ref().is_none_or(|(fetched, _)| *fetched != column)
            {
                latest = Some((column, self.fetch(&input.columns[column])?));
            }
            let values = state.column.and(latest.as_ref()).map(|(_, values)| values);
            let folded = match values {
                Some(values) if state.is_distinct => {
                    self.fold_distinct(state.fold, values, &all)?
                }
                Some(values) if state.fold != Fold::Count || values.is_nullable() => {
                    self.fold(state.fold, Some(values), &all)?
                }
                _ => match &sizes {
                    Some(sizes) => Vector::clone(sizes),
                    None => sizes.insert(self.fold(Fold::Count, None, &all)?).clone(),
                },
            };
            output.columns.push(folded.into());
        }
        Ok(output)
    }

    /// Folds one row of each pair of a group and a value.
    fn fold_distinct(&self, fold: Fold, values: &Vector, all: &Membership) -> Result<Vector> {
        let numbers =
            all.of_row.iter().map(|list| Vector::new(list.buffer.clone(), Storage::Unsigned, 4));
        let kept = self.group(&Vec::from_iter(numbers.chain([values.clone()])), all.rows)?.members;
        let of_row = all.of_row.as_ref().map(|list| self.compose(&kept, list)).transpose()?;
        let some = Membership { rows: kept.len(), groups: all.groups, of_row };
        let rows = match &values.rows {
            Some(rows) => self.compose(&kept, rows)?,
            None => kept,
        };
        self.fold(fold, Some(&Vector { rows: Some(rows), ..values.clone() }), &some)
    }

    fn fold(&self, fold: Fold, values: Option<&Vector>, rows: &Membership) -> Result<Vector> {
        let has_floats = values.is_some_and(|values| values.storage == Storage::Floats);
        let (storage, size) = match fold {
            Fold::Count => (Storage::Signed, 8),
            _ if has_floats => (Storage::Floats, 8),
            Fold::Sum => (Storage::Signed, 16),
            _ => (Storage::Signed, 8),
        };
        let needed: &[_] = match fold {
            Fold::Squares => &[Fold::Sum, Fold::Count, Fold::Least, Fold::Greatest],
            _ => &[],
        };
        let earlier = needed.iter().map(|&fold| self.fold(fold, values, rows));
        let earlier = earlier.collect::<Result<Vec<_>>>()?;
        let address = |at: usize| earlier.get(at).map_or(0, |states| states.values.address());
        let states = self.filled(size * rows.groups, 0)?;
        let kernel = if rows.groups <= SHARED_STATES { "fold_few" } else { "fold_many" };
        let threads = looping_threads(rows.rows);
        let work = Folding {
            vector: values.map(Vector::view).unwrap_or_default(),
            groups: rows.of_row.as_ref().map_or(0, RowList::address),
            rows: rows.rows as u64,
            threads: threads as u64,
            group_count: rows.groups as u64,
            fold: fold as u64,
            states: states.address(),
            sums: address(0),
            counts: address(1),
            least_values: address(2),
            greatest_values: address(3),
            inexact: self.inexact.address(),
        };
        // SAFETY: the values and the list have `rows` rows, and each group has a state of zeros.
        unsafe {
            self.launch((Module::Fold, kernel), threads, work)?;
            if matches!(fold, Fold::Least | Fold::Greatest) {
                self.launch((Module::Fold, "finish_extremes"), rows.groups, work)?;
            }
        }
        Ok(Vector::new(states, storage, size))
    }
}
