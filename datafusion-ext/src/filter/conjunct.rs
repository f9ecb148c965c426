//! One term of a filter, and the cheapest way to run it on a chunk.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanBufferBuilder, new_null_array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::cast::as_boolean_array;
use datafusion::error::Result;
use fletch_codec::{Chunk, Substrings};

use super::shape;
use crate::bind::Expr;
use crate::evaluate::{Evaluator, RowGroup, Rows, batch};
use crate::external;

/// Some consecutive rows of a row group, and those of them that have passed so far.
#[derive(Clone)]
pub(crate) struct Window {
    pub(crate) rows: Range<usize>,
    pub(crate) kept: BooleanBuffer,
    pub(crate) count: usize,
}

impl Window {
    pub(crate) fn new(rows: Range<usize>, kept: BooleanBuffer) -> Self {
        Self { count: kept.count_set_bits(), rows, kept }
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.count == self.rows.len()
    }

    /// Appends the rows that are kept.
    pub(crate) fn list(&self, out: &mut Vec<u32>) {
        out.reserve(self.count);
        for (first, mut word) in
            (self.rows.start as u32..).step_by(64).zip(self.kept.bit_chunks().iter_padded())
        {
            // A known count lets `extend` skip its checks.
            out.extend((0..word.count_ones()).map(|_| {
                let row = first + word.trailing_zeros();
                word &= word - 1;
                row
            }));
        }
    }

    /// Keeps the rows that pass, given a verdict on every row of the window.
    fn and(&mut self, verdicts: &BooleanBuffer) {
        *self = Self::new(self.rows.clone(), &self.kept & verdicts);
    }

    /// Keeps the rows that pass, given a verdict on each of those kept so far, which are `picks`.
    fn narrow(&mut self, picks: &[u32], verdicts: &BooleanBuffer) {
        if self.is_whole() {
            return self.and(verdicts);
        }
        let mut kept = BooleanBufferBuilder::new(self.rows.len());
        kept.advance(self.rows.len());
        verdicts
            .set_indices()
            .for_each(|pick| kept.set_bit(picks[pick] as usize - self.rows.start, true));
        *self = Self::new(self.rows.clone(), kept.finish());
    }
}

pub(super) struct Conjunct {
    evaluator: Evaluator,
    /// The integers of its one column that pass, if it is that simple.
    range: Option<(usize, RangeInclusive<i128>)>,
    substrings: Option<(Substrings, bool)>,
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
            let range = shape::range(expr, schema);
            let mut earlier = all.iter_mut().filter_map(|conjunct| conjunct.range.as_mut());
            if let Some((column, range)) = &range
                && let Some((_, joined)) = earlier.find(|(other, _)| other == column)
            {
                *joined = *joined.start().max(range.start())..=*joined.end().min(range.end());
                continue;
            }
            let evaluator = Evaluator::new(vec![Arc::clone(expr)], schema)?;
            all.push(Self {
                evaluator,
                range,
                substrings: shape::substrings(expr),
                dictionary: None,
            });
        }
        Ok(all)
    }

    pub(super) fn apply(&mut self, group: &RowGroup, window: &mut Window) -> Result<()> {
        let (offset, len) = (window.rows.start, window.rows.len());
        if let Some((column, range)) = &self.range {
            let verdicts =
                group.chunk(*column)?.in_range(offset, len, range.clone()).map_err(external)?;
            window.and(&verdicts.expect("the column has the type of a stored integer"));
            return Ok(());
        }
        let chunk = self.evaluator.only_column().map(|column| group.chunk(column)).transpose()?;
        if let Some(chunk) = chunk
            && let Some(Verdicts(entries, null)) = self.verdicts(chunk, window.count)
        {
            window.and(&chunk.by_entry(offset, len, entries, *null).map_err(external)?);
            return Ok(());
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
        let verdicts = is_true(&self.evaluator.evaluate(group, &rows)?[0])?;
        window.narrow(&picks, &verdicts);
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

/// As `WHERE` reads them: null is not true.
fn is_true(verdicts: &ArrayRef) -> Result<BooleanBuffer> {
    if verdicts.data_type().is_null() {
        return Ok(BooleanBuffer::new_unset(verdicts.len()));
    }
    let verdicts = as_boolean_array(verdicts)?;
    Ok(verdicts
        .nulls()
        .map_or_else(|| verdicts.values().clone(), |valid| verdicts.values() & valid.inner()))
}
