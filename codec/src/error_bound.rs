//! How far a float may move.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::{Error, Result};

/// The most by which a value of a column of floats may change when it is stored.
///
/// NaN, the infinities and the fill value are stored exactly, as is any value that cannot meet the
/// bound. As text it is `abs:X` or `rel:X`, and then perhaps `,fill:V`.
///
/// ```
/// use fletch_codec::{ErrorBound, WriteOptions};
///
/// let bound = ErrorBound::relative(1e-3)?.with_fill(-9999.0);
/// assert_eq!(bound, "rel:1e-3,fill:-9999".parse()?);
/// let options = WriteOptions::default().with_error_bound("temperature", bound);
/// # Ok::<(), fletch_codec::Error>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ErrorBound {
    relative: bool,
    amount: f64,
    fill: Option<f64>,
}

impl ErrorBound {
    /// No value moves by more than `amount`, which must be positive and finite.
    pub fn absolute(amount: f64) -> Result<Self> {
        if !(amount > 0.0 && amount.is_finite()) {
            return Err(Error::invalid(format_args!(
                "an error bound must be positive and finite, not {amount}"
            )));
        }
        Ok(Self { relative: false, amount, fill: None })
    }

    /// No value moves by more than `share` of the range of the column's finite values.
    ///
    /// A writer goes by the range of the rows so far, so early row groups may be held more tightly.
    pub fn relative(share: f64) -> Result<Self> {
        Ok(Self { relative: true, ..Self::absolute(share)? })
    }

    /// Names the value that marks missing data. It is stored exactly, no other value becomes it,
    /// and it does not count towards the range.
    #[must_use]
    pub fn with_fill(self, fill: f64) -> Self {
        Self { fill: Some(fill).filter(|fill| !fill.is_nan()), ..self }
    }

    /// Whether the bound depends on the column's range.
    pub fn is_relative(self) -> bool {
        self.relative
    }

    /// The value that marks missing data.
    pub fn fill(self) -> Option<f64> {
        self.fill
    }

    /// The absolute bound for a column with this range, which is empty if it has no finite value.
    pub fn for_range(self, range: RangeInclusive<f64>) -> f64 {
        match self.relative {
            false => self.amount,
            true => (range.end() - range.start()).clamp(0.0, f64::MAX) * self.amount,
        }
        .min(f64::MAX)
    }
}

impl fmt::Display for ErrorBound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:?}", if self.relative { "rel" } else { "abs" }, self.amount)?;
        self.fill.map_or(Ok(()), |fill| write!(f, ",fill:{fill:?}"))
    }
}

impl FromStr for ErrorBound {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed = || {
            Error::invalid(format_args!(
                "{text:?} is no error bound; write abs:X or rel:X, and then ,fill:V to name a fill value"
            ))
        };
        let lower = text.to_ascii_lowercase();
        let parts = lower.split(',').map(|part| {
            let (key, number) = part.split_once(':')?;
            Some((key.trim(), number.trim().parse::<f64>().ok()?))
        });
        let parts: Vec<_> = parts.collect::<Option<_>>().ok_or_else(malformed)?;
        let bound = match parts[0] {
            ("abs", amount) => Self::absolute(amount)?,
            ("rel", share) => Self::relative(share)?,
            _ => return Err(malformed()),
        };
        match parts[1..] {
            [] => Ok(bound),
            [("fill", fill)] => Ok(bound.with_fill(fill)),
            _ => Err(malformed()),
        }
    }
}
