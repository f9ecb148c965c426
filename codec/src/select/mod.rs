//! Chooses encodings.
//!
//! Samples settle what has many variants: stream options, ALP's exponents, tokens, and whether a
//! dictionary is worth counting. The few candidates that remain are sized exactly.

mod blocks;
mod bricks;
mod distinct;
pub(crate) mod guess;
pub(crate) mod ints;
pub(crate) mod mask;
pub(crate) mod stream;
pub(crate) mod strings;
mod template;
mod tokens;
pub(crate) mod values;

use crate::axes::Axes;
use crate::{Encoding, Error, Profile};

/// What the caller asked for.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Wish {
    pub(crate) forced: Option<Encoding>,
    pub(crate) profile: Profile,
    /// Whether to try the forms that release 0.1 lacks.
    pub(crate) features: bool,
    /// For the items of lists that all have one length, that length. Else 0.
    pub(crate) list_len: usize,
    /// For the values of tensors.
    pub(crate) axes: Option<Axes>,
}

impl Wish {
    pub(crate) fn forcing(self, forced: Option<Encoding>) -> Self {
        Self { forced, ..self }
    }

    fn is_small(self) -> bool {
        self.profile == Profile::Small
    }
}

/// What the previous chunk chose counts as this much of its size. So a column changes its encoding
/// only for a clear gain, and a file needs few GPU kernels.
const HABIT: f64 = 0.96;

/// Keeps the cheapest of the candidates that it is offered; of equals, the first.
struct Contest<K, D> {
    previous: Option<K>,
    cost: f64,
    kind: K,
    draft: D,
}

impl<K: PartialEq + Copy, D> Contest<K, D> {
    /// Starts with the candidate that decodes fastest.
    fn new(previous: Option<K>, kind: K, size: usize, draft: D) -> Self {
        let cost = size as f64 * if previous == Some(kind) { HABIT } else { 1.0 };
        Self { previous, cost, kind, draft }
    }

    /// `handicap` multiplies the size, to stand for slower decoding.
    fn offer(&mut self, kind: K, size: usize, handicap: f64, draft: D) {
        let mut rival = Self::new(self.previous, kind, size, draft);
        rival.cost *= handicap;
        if rival.cost < self.cost {
            *self = rival;
        }
    }

    /// The size that a candidate must beat to have a chance.
    fn to_beat(&self) -> f64 {
        self.cost / HABIT
    }
}

fn not_constant() -> Error {
    Error::invalid("the encoding `constant` does not fit: a row group has more than one value")
}
