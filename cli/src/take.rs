//! `fletch take`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use arrow::util::display::FormatOptions;
use arrow::util::pretty::pretty_format_batches_with_options;
use fletch_codec::{Reader, WriteOptions};

use crate::format::TableFile;
use crate::output;

/// Print or save chosen rows of a Fletch file, reading only the pages that hold them
#[derive(clap::Args)]
pub(crate) struct Take {
    /// The Fletch file
    file: PathBuf,
    /// Row numbers from 0, such as 3,17,900. They may repeat and come in any order
    #[arg(long, required = true, value_delimiter = ',')]
    rows: Vec<u64>,
    /// Write the rows to a .fletch, .parquet, .arrow or .arrows file instead of printing them
    #[arg(short, long, value_name = "OUT", value_parser = TableFile::parser())]
    output: Option<TableFile>,
}

impl Take {
    pub(crate) fn run(self, out: &mut impl Write) -> Result<()> {
        let rows = Reader::open(&self.file)?.take(&self.rows)?;
        if let Some(file) = &self.output {
            return output::write(file, rows.schema(), WriteOptions::default(), [Ok(rows)]);
        }
        let options = FormatOptions::new().with_null("NULL");
        Ok(writeln!(out, "{}", pretty_format_batches_with_options(&[rows], &options)?)?)
    }
}
