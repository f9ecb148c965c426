//! The formats under test, and how a table gets from memory into each.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::ValueEnum;
use datafusion::arrow::array::RecordBatch;
use datafusion::datasource::MemTable;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTableUrl};
use datafusion::prelude::{SessionConfig, SessionContext};
use fletch_bench::{BATCH_ROWS, Table, parquet_snappy, parquet_zstd, write_fletch, write_parquet};
use fletch_datafusion::FletchFormat;
use serde::Serialize;

/// The URL of the local file system.
pub(crate) const LOCAL: &str = "file://";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Format {
    Fletch,
    ParquetZstd,
    ParquetSnappy,
    Memory,
}

impl Format {
    pub(crate) fn path(self, dir: &Path, table: &str) -> PathBuf {
        dir.join(match self {
            Self::Fletch => format!("{table}.fletch"),
            Self::ParquetZstd => format!("{table}.zstd.parquet"),
            Self::ParquetSnappy => format!("{table}.snappy.parquet"),
            Self::Memory => unreachable!("a table in memory has no file"),
        })
    }

    /// A session for each way of running queries. Each query counts at its best.
    pub(crate) fn sessions(self) -> Result<Vec<SessionContext>> {
        match self {
            Self::ParquetZstd | Self::ParquetSnappy => Ok(vec![session(false)?, session(true)?]),
            Self::Fletch | Self::Memory => Ok(vec![session(false)?]),
        }
    }

    /// Stores `table`, and returns the bytes that it takes.
    pub(crate) fn write(self, table: &Table, dir: &Path) -> Result<u64> {
        let path = || self.path(dir, &table.name);
        match self {
            Self::Fletch => write_fletch(table, &path()),
            Self::ParquetZstd => write_parquet(table, &path(), parquet_zstd()),
            Self::ParquetSnappy => write_parquet(table, &path(), parquet_snappy()),
            Self::Memory => {
                Ok(table.batches().map(RecordBatch::get_array_memory_size).sum::<usize>() as u64)
            }
        }
    }

    /// How DataFusion reads the files, with the options of `ctx`.
    pub(crate) fn file_format(self, ctx: &SessionContext) -> Option<Arc<dyn FileFormat>> {
        let parquet =
            || ParquetFormat::new().with_options(ctx.state().default_table_options().parquet);
        match self {
            Self::Fletch => Some(Arc::new(FletchFormat::new())),
            Self::ParquetZstd | Self::ParquetSnappy => Some(Arc::new(parquet())),
            Self::Memory => None,
        }
    }

    /// Makes what [`Self::write`] stored a table of `ctx`. `store` is the URL that serves the files.
    pub(crate) async fn register(
        self,
        ctx: &SessionContext,
        table: &Table,
        store: &str,
        dir: &Path,
    ) -> Result<()> {
        let Some(format) = self.file_format(ctx) else {
            let memory = MemTable::try_new(table.schema.clone(), table.partitions.clone())?;
            ctx.register_table(&table.name, Arc::new(memory))?;
            return Ok(());
        };
        let path = self.path(dir, &table.name);
        let local =
            ListingTableUrl::parse(path.to_str().context("the folder's name is not UTF-8")?)?;
        let url = local.as_str().replacen(LOCAL, store, 1);
        // The generator's schema, so that every format gives the same Arrow types.
        let (options, schema) = (ListingOptions::new(format), Some(table.schema.clone()));
        Ok(ctx.register_listing_table(&table.name, url, options, schema, None).await?)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// A session with the settings that all formats share.
pub(crate) fn session(parquet_pushdown: bool) -> Result<SessionContext> {
    let mut config = SessionConfig::new()
        .with_target_partitions(rayon::current_num_threads())
        .with_batch_size(BATCH_ROWS)
        .with_collect_statistics(true);
    let options = config.options_mut();
    // As in standard SQL. In floats, query 6's `0.06 + 0.01` is below 0.07 and its answer wrong.
    options.sql_parser.parse_float_as_decimal = true;
    options.execution.parquet.pushdown_filters = parquet_pushdown;
    options.execution.parquet.reorder_filters = parquet_pushdown;
    let ctx = SessionContext::new_with_config(config);
    fletch_datafusion::register(&ctx)?;
    Ok(ctx)
}
