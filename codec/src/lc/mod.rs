//! LC pipelines: lossless compressors chained from simple transformations.
//!
//! The components are those of the LC framework (Burtscher et al., Texas State University).
//! `docs/lc.md` gives their bytes. Force a [`Pipeline`] on a column with
//! [`Encoding::Lc`](crate::Encoding::Lc), or find the best one for some data with [`search`].

mod bitmap;
mod bits;
mod buffer;
mod clog;
mod component;
mod eliminate;
mod front;
mod lanes;
mod mutate;
mod pipeline;
mod rle;
mod search;
mod shuffle;
#[cfg(test)]
mod tests;

pub use component::{Component, Family};
#[doc(hidden)]
pub use front::front;
pub use pipeline::Pipeline;
pub(crate) use pipeline::Workspace;
pub(crate) use search::short_search;
pub use search::{SEARCH_PIPELINES, Trial, sample, search};

/// The bytes on which a pipeline works at a time.
pub const BLOCK: usize = 16 << 10;
