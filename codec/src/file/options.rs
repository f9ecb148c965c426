//! What a writer can be told.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::sync::Arc;

use arrow_array::ArrayRef;

use crate::limits::{MAX_ROW_GROUP_BYTES, MAX_ROW_GROUP_ROWS};
use crate::{Encoding, Error, Result};

/// The rows of a row group, unless [`WriteOptions`] or their size say otherwise.
pub const ROW_GROUP_ROWS: usize = 1 << 17;

/// How to write a file. The defaults suit most data.
#[derive(Debug, Clone)]
pub struct WriteOptions {
    pub(super) encodings: BTreeMap<String, Encoding>,
    pub(super) row_group_rows: usize,
    pub(super) row_group_bytes: u64,
    pub(super) delegate: Option<Arc<dyn Delegate>>,
    pub(crate) bounds: bool,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self {
            encodings: BTreeMap::new(),
            row_group_rows: ROW_GROUP_ROWS,
            row_group_bytes: 256 << 20,
            delegate: None,
            bounds: true,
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

    /// Offers each chunk to another back end first.
    #[must_use]
    pub fn with_delegate(self, delegate: Arc<dyn Delegate>) -> Self {
        Self { delegate: Some(delegate), ..self }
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
    fn encode(&self, pieces: &[ArrayRef], forced: Option<Encoding>) -> io::Result<Option<Vec<u8>>>;
}
