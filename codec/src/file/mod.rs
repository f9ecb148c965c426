//! The file: row groups of chunks, and a footer that says where they are.

mod atomic;
#[cfg(feature = "parquet")]
mod bloom;
mod bounds;
mod column_reader;
mod encoder;
mod footer;
mod footer_builder;
mod gather;
mod kept;
mod options;
mod order;
mod reader;
mod references;
mod release;
mod row_group;
mod row_group_reader;
mod schema;
mod sketch;
mod statistics;
mod stripe;
mod values;
mod verify;
mod writer;

pub use atomic::AtomicFile;
#[cfg(feature = "parquet")]
pub use bloom::BloomFilters;
pub use column_reader::ColumnReader;
pub(crate) use encoder::Encoder;
pub use footer::Footer;
pub(crate) use footer::no_such_column;
pub use footer_builder::{ChunkSummary, column_ending, file_header};
pub(crate) use gather::{Gather, row_numbers};
pub use options::{Delegate, ROW_GROUP_ROWS, WriteOptions};
pub use reader::Reader;
pub(crate) use reader::make_batch;
pub use release::Release;
pub use row_group_reader::RowGroupReader;
pub use sketch::Sketch;
pub use statistics::{ColumnStatistics, ZONE_ROWS, zone_lens};
pub(crate) use stripe::Stripe;
pub use writer::Writer;

/// The version of the format that this crate writes.
const VERSION: u32 = 1;

/// Starts and ends a file. The line ending shows if a transfer has treated the file as text.
pub(crate) const MAGIC: &[u8; 8] = b"FLETCH\r\n";

/// The footer's length, the version and the magic number.
const TRAILER: usize = 16;

/// The sections of a footer, by their tags.
#[derive(Debug, Clone, Copy)]
enum Section {
    Shape = 1,
    Metadata,
    Names,
    Fields,
    Places,
    Statistics,
    Zones,
    ErrorBounds,
    Features,
    Sketches,
    BloomFilters,
    Order,
    References,
}

const SECTIONS: usize = Section::References as usize;
