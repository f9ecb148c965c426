//! What the fuzz targets share.
//!
//! An input is a whole Fletch file. The mutators change one segment and then make its checksums
//! match, so the parsers see the change, and `fletch verify` can be run on any finding.

mod mutate;
mod read;

pub use mutate::{mutate_chunk, mutate_footer};
pub use read::read_every_way;
