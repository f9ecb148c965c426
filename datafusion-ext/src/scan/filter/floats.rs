//! Comparisons of one float column with constants, as ranges that vector instructions test.
//!
//! SQL's floats are in IEEE 754's total order, except that the two zeros are equal. A float's *key* is
//! the integer that has its place in that order.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{DataType, Float32Type, Float64Type, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::BinaryExpr;
use fletch_codec::vectorized;

use super::shape;
use crate::scan::bind::Expr;

/// Each range costs a pass over the values.
const MOST_RANGES: usize = 4;

/// Passes the values whose keys lie in any of some ranges.
pub(super) struct FloatRanges {
    pub(super) column: usize,
    /// The first and last key of each. None is empty.
    ranges: Vec<(i64, i64)>,
}

#[inline(always)]
fn key_of_double(value: f64) -> i64 {
    let bits = value.to_bits() as i64;
    bits ^ (bits >> 63 & i64::MAX)
}

/// Widening the float itself could change a NaN.
#[inline(always)]
fn key_of_single(value: f32) -> i64 {
    let bits = value.to_bits() as i32;
    (bits ^ (bits >> 31 & i32::MAX)).into()
}

impl FloatRanges {
    /// For one comparison, or for an `OR` of two.
    pub(super) fn new(expr: &Expr, schema: &Schema) -> Option<Self> {
        let binary = expr.downcast_ref::<BinaryExpr>()?;
        if binary.op() != &Operator::Or {
            return Self::of_comparison(expr, schema);
        }
        let left = Self::of_comparison(binary.left(), schema)?;
        let right = Self::of_comparison(binary.right(), schema)?;
        (left.column == right.column)
            .then(|| Self { ranges: [left.ranges, right.ranges].concat(), ..left })
    }

    fn of_comparison(expr: &Expr, schema: &Schema) -> Option<Self> {
        let (column, operator, constant) = shape::comparison(expr, schema)?;
        let key = match *constant {
            ScalarValue::Float32(Some(value)) => key_of_single(value),
            ScalarValue::Float64(Some(value)) => key_of_double(value),
            _ => return None,
        };
        let (least_equal, greatest_equal) =
            if matches!(key, -1 | 0) { (-1, 0) } else { (key, key) };
        let range = match operator {
            Operator::Eq => (least_equal, greatest_equal),
            Operator::Lt => (i64::MIN, least_equal.checked_sub(1)?),
            Operator::LtEq => (i64::MIN, greatest_equal),
            Operator::Gt => (greatest_equal.checked_add(1)?, i64::MAX),
            Operator::GtEq => (least_equal, i64::MAX),
            _ => return None,
        };
        Some(Self { column, ranges: vec![range] })
    }

    /// Narrows this to what `other` passes too, if they can be one. Returns whether it did.
    pub(super) fn absorb(&mut self, other: &Self) -> bool {
        if self.column != other.column || self.ranges.len() * other.ranges.len() > MOST_RANGES {
            return false;
        }
        let pairs = self.ranges.iter().flat_map(|own| other.ranges.iter().map(move |to| (own, to)));
        let overlaps = pairs.map(|(a, b)| (a.0.max(b.0), a.1.min(b.1)));
        self.ranges = overlaps.filter(|(first, last)| first <= last).collect();
        true
    }

    /// Which of the column's `values` pass. No null does.
    pub(super) fn test(&self, values: &ArrayRef) -> BooleanBuffer {
        let passed = match values.data_type() {
            DataType::Float32 => {
                self.test_keys(values.as_primitive::<Float32Type>().values(), key_of_single)
            }
            _ => self.test_keys(values.as_primitive::<Float64Type>().values(), key_of_double),
        };
        values.nulls().map_or_else(|| passed.clone(), |valid| &passed & valid.inner())
    }

    fn test_keys<F: Copy>(&self, values: &[F], key: impl Fn(F) -> i64 + Copy) -> BooleanBuffer {
        let mut words = vec![0u64; values.len().div_ceil(64)];
        let (whole, rest) = values.as_chunks::<64>();
        for &(first, last) in &self.ranges {
            let words = &mut words;
            vectorized(
                #[inline(always)]
                move || {
                    let span = last.wrapping_sub(first) as u64;
                    let passes = |value| u64::from(key(value).wrapping_sub(first) as u64 <= span);
                    for (word, values) in words.iter_mut().zip(whole) {
                        *word |= (0..64).fold(0, |bits, at| bits | passes(values[at]) << at);
                    }
                    for (at, &value) in rest.iter().enumerate() {
                        words[whole.len()] |= passes(value) << at;
                    }
                },
            );
        }
        BooleanBuffer::new(words.into(), 0, values.len())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use datafusion::arrow::array::{Float32Array, Float64Array, RecordBatch};
    use datafusion::physical_expr::expressions::{Column, lit};
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use super::super::is_true;
    use super::*;

    fn join(left: Expr, operator: Operator, right: Expr) -> Expr {
        Arc::new(BinaryExpr::new(left, operator, right))
    }

    fn value() -> impl Strategy<Value = f64> {
        let edges = vec![0.0, f64::NAN, f64::INFINITY, 1.5, 5e-324, 1e-45];
        let magnitude = prop_oneof![3 => select(edges), 1 => any::<f64>()];
        (magnitude, any::<bool>()).prop_map(|(size, is_below)| if is_below { -size } else { size })
    }

    fn operator() -> impl Strategy<Value = Operator> {
        use Operator::*;
        select(vec![Eq, Lt, LtEq, Gt, GtEq])
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn ranges_pass_what_the_comparisons_do(
            values in prop::collection::vec(prop::option::weighted(0.9, value()), 1..200),
            skipped: Index,
            terms in prop::array::uniform3((operator(), value())),
            is_single: bool,
        ) {
            let array: ArrayRef = match is_single {
                true => Arc::new(Float32Array::from_iter(values.iter().map(|x| x.map(|x| x as f32)))),
                false => Arc::new(Float64Array::from(values)),
            };
            let skipped = skipped.index(array.len());
            let array = array.slice(skipped, array.len() - skipped);
            let batch = RecordBatch::try_from_iter([("x", Arc::clone(&array))]).unwrap();
            let [a, b, c] = terms.map(|(operator, value)| {
                let constant = if is_single { lit(value as f32) } else { lit(value) };
                join(Arc::new(Column::new("x", 0)), operator, constant)
            });
            let either = join(a, Operator::Or, b);

            let mut ranges = FloatRanges::new(&either, &batch.schema()).unwrap();
            prop_assert!(ranges.absorb(&FloatRanges::new(&c, &batch.schema()).unwrap()));
            let expected = join(either, Operator::And, c).evaluate(&batch).unwrap();
            let expected = is_true(&expected.into_array(array.len()).unwrap()).unwrap();
            prop_assert_eq!(ranges.test(&array), expected);
        }
    }
}
