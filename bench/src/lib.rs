//! What Fletch's benchmarks share: tables in memory, and writers that use every thread.

mod store;
mod table;
mod write;

pub use store::intercept_reads;
pub use table::{BATCH_ROWS, TPCH_TABLES, Table, parse_scale};
pub use write::{parquet_snappy, parquet_zstd, write_fletch, write_parquet};
