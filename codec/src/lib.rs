//! A column codec and file format for Apache Arrow. The same bytes decode on a CPU and on a GPU,
//! any row can be read without its neighbours, and every value comes back bit for bit.
//!
//! - [`Writer`] and [`Reader`] write and read files.
//! - [`Reader::scan`] pushes down a [`Predicate`] and a selection of rows. `AsyncReader`, with the
//!   feature `async`, does the same as a stream.
//! - [`CompressedColumn`] compresses one array in memory.
//! - [`Footer`] and [`RowGroupReader`] read a file from bytes that the caller fetches.
//! - The module `parquet`, with the feature of that name, embeds chunks in Parquet files.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
//! use fletch_codec::{Reader, WriteOptions, Writer};
//!
//! let batch = RecordBatch::try_from_iter([
//!     ("id", Arc::new(Int64Array::from(vec![1, 2, 3])) as ArrayRef),
//!     ("city", Arc::new(StringArray::from(vec!["Oslo", "Lima", "Oslo"]))),
//! ])?;
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("cities.fletch");
//!
//! let mut writer = Writer::create(&path, batch.schema(), WriteOptions::default())?;
//! writer.write(&batch)?;
//! writer.close()?;
//!
//! let reader = Reader::open(&path)?;
//! assert_eq!(reader.slice(0, 3)?, batch);
//! let cities = reader.project_names(&["city"])?.take(&[2, 1])?;
//! assert_eq!(**cities.column(0), StringArray::from(vec!["Oslo", "Lima"]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("Fletch needs a 64-bit little-endian processor");

mod arrays;
mod axes;
mod chunk;
mod column;
mod compressed;
mod decode;
mod encode;
mod encoding;
mod error;
mod error_bound;
#[doc(hidden)]
pub mod expr;
mod feature;
mod file;
#[doc(hidden)]
pub mod layout;
pub mod lc;
pub mod limits;
#[cfg(feature = "parquet")]
pub mod parquet;
mod predicate;
mod rows;
mod scan;
mod segment;
mod select;
mod simd;
mod stored;
mod tile;

pub use chunk::Chunk;
pub use compressed::CompressedColumn;
pub use encoding::{Encoding, Profile};
pub use error::{Error, ErrorKind, Result};
pub use error_bound::ErrorBound;
#[cfg(feature = "parquet")]
#[doc(hidden)]
pub use file::BloomFilters;
#[doc(hidden)]
pub use file::Sketch;
pub use file::{
    AtomicFile, ColumnReader, ColumnStatistics, Footer, Reader, Release, RowGroupReader,
    WriteOptions, Writer, ZONE_ROWS, zone_lens,
};
#[doc(hidden)]
pub use predicate::Substrings;
pub use predicate::{Comparison, Predicate};
#[cfg(feature = "async")]
pub use scan::{AsyncReader, AsyncSource, BatchStream};
pub use scan::{Batches, ScanOptions};
pub use segment::Source;
#[doc(hidden)]
pub use simd::vectorized;
