//! Tables in files, folders and object stores, as Fletch, Parquet, CSV or Arrow, and SQL over them.
//! The `fletch` program and the Python module are two front ends on this crate.
//!
//! - [`Input`] reads a local file of any [`Format`], and [`Output`] writes one.
//! - [`Session`] runs SQL on files, folders, globs and URLs.
//! - [`TableWriter`] writes sorted and partitioned tables to any store, and [`Compaction`] merges
//!   their small files.
//!
//! ```
//! use fletch_tables::{CsvOptions, Input, Output, TableFile, Writing};
//! use indicatif::ProgressBar;
//!
//! let folder = tempfile::tempdir()?;
//! let csv = TableFile::new(folder.path().join("trips.csv"))?;
//! std::fs::write(&csv.path, "city;fare\nOslo;12.5\nLima;7\n")?;
//!
//! let input = Input::open(&csv, &CsvOptions::default())?;
//! let target = TableFile::new(folder.path().join("trips.fletch"))?;
//! let mut output = Output::create(&target, input.schema.clone(), &Writing::default())?;
//! for batch in input.batches(None, &ProgressBar::hidden())? {
//!     output.write(&batch?)?;
//! }
//! output.commit()?;
//! assert_eq!(fletch_codec::Reader::open(&target.path)?.num_rows(), 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[doc(hidden)]
pub mod columns;
mod csv;
mod error;
mod files;
mod lake;
#[doc(hidden)]
pub mod messages;
#[doc(hidden)]
pub mod panics;
mod sql;

pub use csv::{CsvOptions, DateFormat, DecimalMark};
pub use error::{Error, ErrorKind, Result, Spelling};
pub use files::{Batches, Encodings, Format, Input, Output, TableFile, Writing};
pub use lake::{Compacted, Compaction, Destination, Layout, TableWriter};
pub use messages::send_warnings_to;
pub use sql::{BatchStream, Placement, Resources, Session, SessionOptions};
// What the front ends share besides.
#[doc(hidden)]
pub use {
    csv::CsvWriter,
    error::describe,
    files::{
        BATCH_ROWS, Draft, arrow_bytes, children, files_named_in, is_stream, parquet_properties,
    },
    sql::{RemoteFile, Staged, token},
};

/// Options from the text that people write for them. An error says what was expected.
pub mod parse {
    pub use crate::csv::{
        parse_column_type as column_type, parse_encoding as text_encoding,
        parse_separator as separator,
    };
    pub use crate::files::{for_column, row_group_rows};
    pub use crate::sql::{parse_limit as memory_limit, parse_url as worker_url};
}
