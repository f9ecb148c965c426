//! What the Parquet writer can be told, beyond Parquet's own properties.

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::str::FromStr;

use arrow_schema::Schema;

use crate::file::no_such_column;
use crate::{Error, Result, WriteOptions};

/// How a Parquet file holds Fletch chunks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub enum Mode {
    /// It has none.
    Plain,
    /// Beside the ordinary columns, which every other reader sees.
    #[default]
    Dual,
    /// In place of ordinary columns. Other readers see binary columns that are marked as Fletch's.
    Compact,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Plain => "plain",
            Self::Dual => "dual",
            Self::Compact => "compact",
        })
    }
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let mut modes = [Self::Plain, Self::Dual, Self::Compact].into_iter();
        modes.find(|mode| mode.to_string().eq_ignore_ascii_case(name)).ok_or_else(|| {
            Error::invalid(format_args!("there is no mode {name:?}; use plain, dual or compact"))
        })
    }
}

/// Which columns of a Parquet file become Fletch chunks, and how. By default all do, in
/// [`Mode::Dual`].
#[derive(Debug, Clone, Default)]
pub struct ParquetOptions {
    pub(super) mode: Mode,
    columns: Option<BTreeSet<String>>,
    pub(super) write: WriteOptions,
}

impl ParquetOptions {
    /// All columns, in this mode.
    pub fn new(mode: Mode) -> Self {
        Self { mode, ..Self::default() }
    }

    /// Embeds only the columns of these names. The others are ordinary Parquet columns.
    #[must_use]
    pub fn with_embedded(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { columns: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// The profile, encodings and error bounds of the embedded columns.
    #[must_use]
    pub fn with_write_options(self, write: WriteOptions) -> Self {
        Self { write, ..self }
    }

    /// The positions of the embedded columns, rising.
    pub(super) fn embedded(&self, schema: &Schema) -> Result<Vec<usize>> {
        let names = || schema.fields().iter().map(|field| field.name());
        let known: HashSet<_> = names().collect();
        let mut named = self.columns.iter().flatten().chain(self.write.named_columns());
        if let Some(name) = named.find(|name| !known.contains(name)) {
            return Err(no_such_column(name, names()));
        }
        let is_embedded = |name: &String| {
            self.mode != Mode::Plain && self.columns.as_ref().is_none_or(|set| set.contains(name))
        };
        let mut named = self.columns.iter().flatten().chain(self.write.named_columns());
        if let Some(name) = named.find(|name| !is_embedded(name)) {
            let cause = match self.mode {
                Mode::Plain => "Fletch's options need the Parquet mode dual or compact",
                _ => "it has a Fletch option, but is not among the embedded columns",
            };
            return Err(Error::invalid(cause).in_column(name));
        }
        let embedded: Vec<_> =
            names().enumerate().filter(|(_, name)| is_embedded(name)).map(|(i, _)| i).collect();
        if embedded.is_empty() && self.mode != Mode::Plain {
            return Err(Error::invalid(format_args!(
                "a {} file needs a column to embed",
                self.mode
            )));
        }
        Ok(embedded)
    }
}
