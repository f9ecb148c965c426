//! What a writer can be told.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::io;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::SortOptions;

use crate::axes::Axes;
use crate::column::quantized::Quantizer;
use crate::feature::Features;
use crate::limits::{MAX_ROW_GROUP_BYTES, MAX_ROW_GROUP_ROWS};
use crate::select::Wish;
use crate::{Encoding, Error, ErrorBound, Profile, Release, Result};

/// The rows of a row group, unless [`WriteOptions`] or their size say otherwise.
pub const ROW_GROUP_ROWS: usize = 1 << 17;

/// How to write a file. The defaults suit most data.
///
/// ```
/// use fletch_codec::{ErrorBound, Release, WriteOptions};
///
/// let options = WriteOptions::default()
///     .with_error_bound("temperature", ErrorBound::absolute(0.01)?)
///     .with_readable_by(Release::V0_1);
/// # Ok::<(), fletch_codec::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct WriteOptions {
    pub(super) encodings: BTreeMap<String, Encoding>,
    pub(crate) error_bounds: BTreeMap<String, ErrorBound>,
    pub(super) bloom_filters: BTreeSet<String>,
    pub(super) order: Vec<(String, SortOptions)>,
    pub(super) profile: Profile,
    pub(super) row_group_rows: usize,
    pub(super) row_group_bytes: u64,
    pub(super) delegate: Option<Arc<dyn Delegate>>,
    pub(crate) bounds: bool,
    /// Those of the one column, if it is a flat tensor.
    pub(super) axes: Option<Axes>,
    pub(super) readable_by: Option<Release>,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self {
            encodings: BTreeMap::new(),
            error_bounds: BTreeMap::new(),
            bloom_filters: BTreeSet::new(),
            order: Vec::new(),
            profile: Profile::default(),
            row_group_rows: ROW_GROUP_ROWS,
            row_group_bytes: 256 << 20,
            delegate: None,
            bounds: true,
            axes: None,
            readable_by: None,
        }
    }
}

impl WriteOptions {
    /// Forces an encoding on the column of this name.
    #[must_use]
    pub fn with_encoding(mut self, column: impl Into<String>, encoding: Encoding) -> Self {
        self.encodings.insert(column.into(), encoding);
        self
    }

    /// Lets the floats in the column of this name change by up to `bound`, to save space. An
    /// encoding that is forced on the column then applies to the integers that they become.
    #[must_use]
    pub fn with_error_bound(mut self, column: impl Into<String>, bound: ErrorBound) -> Self {
        self.error_bounds.insert(column.into(), bound);
        self
    }

    /// Gives the column of this name a Bloom filter for each row group, at about two bytes for each
    /// distinct value. Queries for single values then skip most row groups of an unsorted column.
    #[cfg(feature = "parquet")]
    #[must_use]
    pub fn with_bloom_filter(mut self, column: impl Into<String>) -> Self {
        self.bloom_filters.insert(column.into());
        self
    }

    /// Says that the rows will come sorted by these columns. The writer sorts nothing. It checks each
    /// row, and if all are in order, [`Footer::order`](crate::Footer::order) gives that to readers.
    #[must_use]
    pub fn with_order(self, keys: impl IntoIterator<Item = (String, SortOptions)>) -> Self {
        Self { order: keys.into_iter().collect(), ..self }
    }

    /// The encodings to choose among; [`Profile::Fast`] by default.
    #[must_use]
    pub fn with_profile(self, profile: Profile) -> Self {
        Self { profile, ..self }
    }

    /// Writes only what `release` can read. By default, a file may need the release that wrote it.
    #[must_use]
    pub fn with_readable_by(self, release: Release) -> Self {
        Self { readable_by: Some(release), ..self }
    }

    /// The most rows in a row group; 131,072 by default.
    #[must_use]
    pub fn with_row_group_rows(self, row_group_rows: usize) -> Self {
        Self { row_group_rows, ..self }
    }

    /// The most decoded bytes in a row group, unless one row has more; 256 MiB by default. This
    /// bounds the writer's memory.
    #[must_use]
    pub fn with_row_group_bytes(self, row_group_bytes: u64) -> Self {
        Self { row_group_bytes, ..self }
    }

    /// Lets a GPU encode the chunks whose encoding is forced, and those that it makes about as small as
    /// the writer would. The argument comes from `Gpu::delegate` in `fletch-kernels`,
    /// and its trait is not for others to implement.
    #[must_use]
    pub fn with_delegate(self, delegate: Arc<dyn Delegate>) -> Self {
        Self { delegate: Some(delegate), ..self }
    }

    /// For one flat column with these axes. Its row groups then hold whole bricks, if it may have any.
    pub(crate) fn for_tensor(mut self, axes: Option<Axes>) -> Self {
        let may_have_bricks = self.allows_features()
            && self.encodings.values().all(|&encoding| encoding == Encoding::Bricks);
        if let Some(axes) =
            axes.filter(|_| may_have_bricks && self.row_group_rows == ROW_GROUP_ROWS)
        {
            self.row_group_rows = axes.chunk_rows();
        }
        Self { axes, ..self }
    }

    /// The columns that have an encoding, an error bound or a Bloom filter.
    pub(crate) fn named_columns(&self) -> impl Iterator<Item = &String> {
        self.encodings.keys().chain(self.error_bounds.keys()).chain(&self.bloom_filters)
    }

    /// What is asked of a column that has no options of its own.
    pub(super) fn wish(&self) -> Wish {
        Wish { profile: self.profile, features: self.allows_features(), ..Wish::default() }
    }

    /// Release 0.2 reads them all, and the one before it none.
    fn allows_features(&self) -> bool {
        self.readable_by.is_none_or(|release| release >= Release::V0_2)
    }

    /// Fails if a forced encoding has used a feature that the release to be read by lacks.
    pub(super) fn check_features(&self, used: &Features) -> Result<()> {
        self.readable_by.iter().try_for_each(|release| release.check(used))
    }

    pub(super) fn check(&self) -> Result<()> {
        if !(1..=MAX_ROW_GROUP_ROWS).contains(&self.row_group_rows) {
            return Err(Error::invalid(format_args!(
                "a row group must have 1 to {MAX_ROW_GROUP_ROWS} rows"
            )));
        }
        if !(1..=MAX_ROW_GROUP_BYTES).contains(&self.row_group_bytes) {
            return Err(Error::invalid(format_args!(
                "a row group must have 1 to {MAX_ROW_GROUP_BYTES} bytes"
            )));
        }
        Ok(())
    }
}

/// Another back end that encodes some of a writer's chunks. It is called from several threads.
pub trait Delegate: Debug + Send + Sync {
    /// The sealed segment of a chunk that holds the rows of `pieces` and uses no table, or `None`
    /// to leave the chunk to the writer. `forced` is the encoding that the options give the column.
    /// With a `quantizer`, the chunk must hold the values that it gives.
    fn encode(
        &self,
        pieces: &[ArrayRef],
        forced: Option<Encoding>,
        quantizer: Option<Quantizer>,
    ) -> io::Result<Option<Vec<u8>>>;
}
