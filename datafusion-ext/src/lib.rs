//! Fletch files as a DataFusion file format.
//!
//! [`FletchFormat`] plugs into a `ListingTable`, so a table can be a file, a folder or a glob on
//! any object store:
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use datafusion::datasource::listing::ListingOptions;
//! use datafusion::prelude::SessionContext;
//! use fletch_datafusion::FletchFormat;
//!
//! # async fn example() -> datafusion::error::Result<()> {
//! let ctx = SessionContext::new();
//! let options = ListingOptions::new(Arc::new(FletchFormat::new()));
//! ctx.register_listing_table("trips", "trips/", options, None, None).await?;
//! ctx.sql("SELECT city, avg(fare) FROM trips GROUP BY city").await?.show().await?;
//! # Ok(())
//! # }
//! ```

mod format;
mod metadata;
mod opener;
mod scan;
mod source;
mod statistics;

use datafusion::error::DataFusionError;

pub use format::FletchFormat;
pub use source::FletchSource;

/// Keeps the codec's error whole, so that callers can downcast to it.
fn external(error: fletch_codec::Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
