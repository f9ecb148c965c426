//! Local files of every format, as streams of batches.

mod dictionaries;
mod draft;
mod folder;
mod format;
mod input;
mod memory;
mod output;
mod parquet_setup;
mod pipes;
mod setup;
mod sorting;
mod writing;

pub(crate) use dictionaries::Dictionaries;
pub use dictionaries::children;
pub use draft::Draft;
pub use folder::files_named_in;
pub(crate) use folder::is_hidden;
pub use format::{Format, TableFile};
pub use input::{BATCH_ROWS, Batches, Input};
pub use memory::arrow_bytes;
pub use output::Output;
pub use parquet_setup::parquet_properties;
pub use pipes::is_stream;
pub(crate) use pipes::spool;
use setup::Setup;
pub(crate) use sorting::SORTING_KEY;
use sorting::{CheckedSorting, Sorting};
pub use writing::{Encodings, Writing, for_column, row_group_rows};
