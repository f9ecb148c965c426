//! Runs a pushed-down filter on one file: which of its terms, in which order.

mod conjunct;
mod floats;
mod join;
mod key_set;
mod probe;
mod prune;
mod shape;
mod window;

use std::sync::Arc;
use std::time::Instant;

use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::expressions::{CaseExpr, DynamicFilterPhysicalExpr};
use datafusion::physical_expr::{DynamicFilterTracking, split_conjunction};
use datafusion::physical_expr_common::physical_expr::{
    snapshot_generation, snapshot_physical_expr,
};

use conjunct::Conjunct;
pub(crate) use key_set::KeySets;
pub(crate) use prune::Pruner;
pub(crate) use shape::pattern as like_pattern;
pub(crate) use window::{Window, is_true};

use crate::scan::bind::{Binder, Expr};
use crate::scan::evaluate::RowGroup;

/// About what a row costs once it leaves the scan, in seconds: decoding, repartitioning, and a probe.
const DOWNSTREAM_COST: f64 = 40e-9;

/// A dynamic filter that does not pay is tried again after this many windows, as the data may change.
const REST: u32 = 32;

/// A join's or a TopK's filter. The operator applies it again, so the scan is free not to.
pub(crate) fn is_dynamic(expr: &Expr) -> bool {
    expr.is::<DynamicFilterPhysicalExpr>()
}

/// Whether `filter` may rule out more later, as a TopK's does.
pub(crate) fn may_tighten(filter: &Expr) -> bool {
    DynamicFilterTracking::classify(filter).watcher().is_some()
}

/// What a filter has in common with those of the scan's other files.
pub(crate) struct Shared {
    pub(crate) key_sets: KeySets,
    /// Empty. Each key set takes its own from it.
    pub(crate) memory: MemoryReservation,
}

pub(crate) struct Filter {
    binder: Binder,
    shared: Shared,
    /// The rows that were left when it last pruned.
    rows: usize,
    /// On the table's schema, as they were pushed down.
    exprs: Vec<Expr>,
    /// Changes when a dynamic filter does.
    generation: Option<u64>,
    terms: Vec<Term>,
    /// Bound conjuncts that the pruner has yet to see.
    unpruned: Vec<Expr>,
    /// Set once another order has failed.
    as_written: bool,
}

/// A conjunct, and how it has done. Older windows count for less.
struct Term {
    conjunct: Conjunct,
    position: usize,
    is_optional: bool,
    seconds: f64,
    tested: f64,
    dropped: f64,
    runs: u32,
    resting: u32,
}

impl Term {
    /// Terms that drop rows most cheaply run first. An untried one is assumed to be free.
    fn seconds_per_dropped_row(&self) -> f64 {
        self.seconds / (self.dropped + 1e-3)
    }

    fn pays(&self) -> bool {
        // Looking up a row that is dropped costs nothing, since the join would have done it.
        let extra = if self.conjunct.is_probe() { 1.0 - self.dropped / self.tested } else { 1.0 };
        extra * self.seconds_per_dropped_row() <= DOWNSTREAM_COST
    }

    fn apply(&mut self, group: &RowGroup, window: &mut Window, scan_rows: usize) -> Result<()> {
        if self.conjunct.speed_up() {
            (self.seconds, self.tested, self.dropped) = (0.0, 0.0, 0.0);
            (self.runs, self.resting) = (0, 0);
        }
        if self.resting > 0 {
            self.resting -= 1;
            return Ok(());
        }
        let start = Instant::now();
        let before = window.count;
        self.conjunct.apply(group, window, scan_rows)?;
        // The first run may build tables, which later ones don't repeat.
        let memory = if self.runs == 1 { 0.0 } else { 0.75 };
        self.seconds = memory * self.seconds + start.elapsed().as_secs_f64();
        self.tested = memory * self.tested + before as f64;
        self.dropped = memory * self.dropped + (before - window.count) as f64;
        self.runs += 1;
        if self.is_optional && self.runs > 2 && !self.pays() {
            self.resting = REST;
        }
        Ok(())
    }
}

impl Filter {
    pub(crate) fn new(binder: Binder, exprs: Vec<Expr>, shared: Shared) -> Self {
        Self {
            binder,
            shared,
            rows: 0,
            exprs,
            generation: None,
            terms: Vec::new(),
            unpruned: Vec::new(),
            as_written: false,
        }
    }

    /// Takes up what dynamic filters have become.
    fn refresh(&mut self) -> Result<()> {
        let generation = self.exprs.iter().map(snapshot_generation).fold(0, u64::wrapping_add);
        let Some(is_first) =
            (self.generation != Some(generation)).then_some(self.generation.is_none())
        else {
            return Ok(());
        };
        self.generation = Some(generation);
        let (dynamic, fixed): (Vec<_>, Vec<_>) = self.exprs.iter().cloned().partition(is_dynamic);
        let schema = Arc::clone(self.binder.schema());
        if is_first {
            let fixed = fixed.into_iter().map(|expr| self.bind(expr));
            let bound = fixed.collect::<Result<Vec<_>>>()?.concat();
            self.add(Conjunct::all(&bound, &schema)?, bound, false);
        } else {
            // A dynamic filter only tightens, so what it was before adds nothing.
            self.terms.retain(|term| !term.is_optional);
            self.unpruned.clear();
        }
        for expr in dynamic {
            let mut bound = self.bind(snapshot_physical_expr(expr)?)?;
            let bounds = bound.iter().flat_map(|expr| join::common_bounds(expr, &schema));
            bound.splice(..0, Vec::from_iter(bounds));
            self.add(Conjunct::dynamic(&bound, &schema, &self.shared)?, bound, true);
        }
        Ok(())
    }

    /// The conjuncts of `expr`, for this file.
    fn bind(&self, expr: Expr) -> Result<Vec<Expr>> {
        Ok(split_conjunction(&self.binder.bind(expr)?).into_iter().cloned().collect())
    }

    fn add(&mut self, conjuncts: Vec<Conjunct>, bound: Vec<Expr>, is_optional: bool) {
        for conjunct in conjuncts {
            self.terms.push(Term {
                conjunct,
                position: self.terms.len(),
                is_optional,
                seconds: 0.0,
                tested: 0.0,
                dropped: 0.0,
                runs: 0,
                resting: 0,
            });
        }
        // Statistics say nothing about a hash, and a `CASE` of many lists is slow to find that out.
        self.unpruned
            .extend(bound.into_iter().filter(|expr| !(is_optional && expr.is::<CaseExpr>())));
    }

    /// Lets `pruner` drop what the filter rules out by now. Call it before the first window.
    pub(crate) fn prune(&mut self, pruner: &mut Pruner) -> Result<()> {
        self.refresh()?;
        if !self.unpruned.is_empty() {
            pruner.apply(&std::mem::take(&mut self.unpruned), self.binder.schema())?;
            self.rows = pruner.kept_rows();
        }
        Ok(())
    }

    /// Drops the rows of `window` that fail.
    pub(crate) fn apply(&mut self, group: &RowGroup, window: &mut Window) -> Result<()> {
        self.refresh()?;
        if !self.as_written {
            self.terms.sort_by(|a, b| {
                a.seconds_per_dropped_row().total_cmp(&b.seconds_per_dropped_row())
            });
            if self.run(group, window).is_ok() {
                return Ok(());
            }
            // One term may guard another, as in `x <> 0 AND 1 / x > 2`. Only what also fails in the
            // order of the query is an error.
            self.as_written = true;
            self.exprs.retain(|expr| !is_dynamic(expr));
            self.terms.retain(|term| !term.is_optional);
            self.terms.sort_by_key(|term| term.position);
        }
        self.run(group, window)
    }

    fn run(&mut self, group: &RowGroup, window: &mut Window) -> Result<()> {
        for term in &mut self.terms {
            if window.count > 0 {
                term.apply(group, window, self.rows)?;
            }
        }
        Ok(())
    }
}
