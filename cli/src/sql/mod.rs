//! DataFusion, set up for the command line.
//!
//! Fletch and Parquet files are scanned by `fletch_datafusion`. CSV and Arrow files go through the
//! readers and writers that `convert` uses, so that both commands see the same values.

mod depth;
mod discarding;
mod errors;
mod location;
mod nan_guard;
mod partition_guard;
mod partitions;
mod placement;
mod plans;
mod session;
mod sink_guard;
mod stores;
mod stream_format;
mod stream_sink;
mod stream_source;
mod table;

pub(crate) use errors::unwrap;
pub(crate) use placement::{Placement, token};
pub(crate) use session::Session;
pub(crate) use stores::environment;
