//! One term of a filter, and the cheapest way to run it on a chunk.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, new_null_array};
use datafusion::arrow::datatypes::Schema;
use datafusion::error::Result;
use fletch_codec::{Chunk, Predicate, Substrings};

use super::floats::FloatRanges;
use super::probe::Probe;
use super::window::is_true;
use super::{Shared, Window, shape};
use crate::external;
use crate::scan::bind::Expr;
use crate::scan::evaluate::{Evaluator, RowGroup, Rows, batch};
use crate::scan::memo::Remembered;

/// If one row in so many is left, decoding all of a window's floats is faster than picking those.
const DENSE: usize = 8;

pub(super) struct Conjunct {
    evaluator: Evaluator,
    /// Its one column and the codec's test of it, if it is that simple.
    packed: Option<(usize, Predicate)>,
    /// Like `packed`, these may stand for later terms as well, which `evaluator` lacks.
    floats: Option<FloatRanges>,
    substrings: Option<(Substrings, bool)>,
    probe: Option<Probe>,
    remembered: Option<Remembered>,
    /// The last dictionary that it ran on, and the outcome.
    dictionary: Option<(u64, Option<Verdicts>)>,
}

/// On each entry of a dictionary, and on null.
struct Verdicts(Vec<bool>, bool);

impl Conjunct {
    /// The conjuncts of bound expressions. Comparisons of one column join into one range.
    pub(super) fn all(exprs: &[Expr], schema: &Schema) -> Result<Vec<Self>> {
        let mut all = Vec::<Self>::new();
        for expr in exprs {
            let packed = shape::packed(expr, schema);
            let mut earlier = all.iter_mut().filter_map(|conjunct| conjunct.packed.as_mut());
            if let Some((column, predicate)) = &packed
                && let Some((_, joined)) = earlier.find(|(other, _)| other == column)
            {
                *joined = std::mem::take(joined).and(predicate.clone());
                continue;
            }
            let floats = FloatRanges::new(expr, schema);
            let mut earlier = all.iter_mut().filter_map(|conjunct| conjunct.floats.as_mut());
            if floats.as_ref().is_some_and(|floats| earlier.any(|joined| joined.absorb(floats))) {
                continue;
            }
            let evaluator = Evaluator::new(vec![Arc::clone(expr)], schema)?;
            all.push(Self {
                evaluator,
                packed,
                floats,
                substrings: shape::substrings(expr),
                probe: None,
                remembered: Remembered::new(expr, schema)?,
                dictionary: None,
            });
        }
        Ok(all)
    }

    /// The same for one dynamic filter. They may pass more rows than it does.
    pub(super) fn dynamic(exprs: &[Expr], schema: &Schema, shared: &Shared) -> Result<Vec<Self>> {
        let mut all = Self::all(exprs, schema)?;
        let packed = all.iter().filter_map(|conjunct| conjunct.packed.as_ref());
        let ranges: HashMap<_, _> = packed
            .filter_map(|(column, predicate)| Some((*column, predicate.integers()?)))
            .collect();
        for Self { evaluator, probe, .. } in &mut all {
            let bounds = evaluator.only_column().and_then(|column| ranges.get(&column));
            *probe = Probe::new(evaluator, bounds, shared);
        }
        Ok(all)
    }

    pub(super) fn is_probe(&self) -> bool {
        self.probe.is_some()
    }

    /// Prepares a faster way to run, if that has become worthwhile, and returns whether it did.
    pub(super) fn speed_up(&mut self) -> bool {
        self.probe.as_mut().is_some_and(Probe::speed_up)
    }

    /// `scan_rows` is about how many rows the scan has in all its windows.
    pub(super) fn apply(
        &mut self,
        group: &RowGroup,
        window: &mut Window,
        scan_rows: usize,
    ) -> Result<()> {
        let offset = window.rows.start;
        let len = window.rows.len();
        if let Some((column, predicate)) = &self.packed {
            window.and(&predicate.evaluate(group.chunk(*column)?, offset, len).map_err(external)?);
            return Ok(());
        }
        if let Some(floats) = &self.floats {
            let chunk = group.chunk(floats.column)?;
            if DENSE * window.count >= len {
                window.and(&floats.test(&Rows::Span(window.rows.clone()).decode(chunk)?));
            } else {
                let mut picks = Vec::new();
                window.list(&mut picks);
                window.narrow(&picks, &floats.test(&Rows::Picks(&picks).decode(chunk)?));
            }
            return Ok(());
        }
        let chunk = self.evaluator.only_column().map(|column| group.chunk(column)).transpose()?;
        if let Some(chunk) = chunk
            && let Some(Verdicts(entries, null)) = self.verdicts(chunk, window.count)
        {
            window.and(&chunk.by_entry(offset, len, entries, *null).map_err(external)?);
            return Ok(());
        }
        if let Some(probe) = &mut self.probe {
            return probe.apply(&self.evaluator, group, window, scan_rows);
        }
        let mut picks = Vec::new();
        if !window.is_whole() || self.substrings.is_some() {
            window.list(&mut picks);
        }
        if let (Some(chunk), Some((substrings, negated))) = (chunk, &mut self.substrings)
            && let Some(verdicts) = substrings.test(chunk, &picks, *negated).map_err(external)?
        {
            window.narrow(&picks, &verdicts);
            return Ok(());
        }
        let rows =
            if window.is_whole() { Rows::Span(window.rows.clone()) } else { Rows::Picks(&picks) };
        let verdicts = match &mut self.remembered {
            Some(remembered) => remembered.evaluate(group, &rows)?,
            None => self.evaluator.evaluate(group, &rows)?.remove(0),
        };
        window.narrow(&picks, &is_true(&verdicts)?);
        Ok(())
    }

    /// The verdicts on the chunk's dictionary, if it has one that is worth it for windows of `rows`.
    fn verdicts(&mut self, chunk: &Chunk, rows: usize) -> Option<&Verdicts> {
        let (id, entries) = chunk.dictionary()?;
        if self.dictionary.as_ref().is_none_or(|(known, _)| *known != id) {
            if entries > 8 * rows {
                return None;
            }
            // An entry that no row has, or no row that passed, may make the expression fail. Then
            // the rows themselves decide.
            self.dictionary = Some((id, self.judge(chunk).ok()));
        }
        self.dictionary.as_ref()?.1.as_ref()
    }

    fn judge(&self, chunk: &Chunk) -> Result<Verdicts> {
        let field = self.evaluator.schema.field(0);
        let judge = |values: ArrayRef| {
            let len = values.len();
            is_true(
                &self.evaluator.evaluate_on(&batch(&self.evaluator.schema, vec![values], len)?)?[0],
            )
        };
        let null = field.is_nullable() && judge(new_null_array(field.data_type(), 1))?.value(0);
        Ok(Verdicts(judge(chunk.entries().map_err(external)?)?.iter().collect(), null))
    }
}
