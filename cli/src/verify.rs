//! `fletch verify`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use fletch_codec::Reader;

/// Check every checksum of a Fletch file, and that every value decodes
#[derive(clap::Args)]
pub(crate) struct Verify {
    /// The Fletch file
    file: PathBuf,
}

impl Verify {
    pub(crate) fn run(self, out: &mut impl Write) -> Result<()> {
        let reader = Reader::open(&self.file)?;
        reader.verify()?;
        let (rows, columns) = (reader.num_rows(), reader.footer().num_columns());
        Ok(writeln!(out, "{}: ok, {rows} rows, {columns} columns", self.file.display())?)
    }
}
