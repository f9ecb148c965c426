//! `convert --partition-by`, which deals the rows of IN out anew.

use std::io::Write;
use std::time::Instant;

use anyhow::Result;
use fletch_tables::messages::{self, count};
use fletch_tables::{Destination, Input, Session, TableFile};

use super::Convert;
use crate::session::read_table;

impl Convert {
    pub(super) fn write_partitions(&self, session: &Session, out: &mut impl Write) -> Result<()> {
        let started = Instant::now();
        let target = TableFile::with_format(self.output.clone(), self.folder_format());
        self.writing.check(Some(target.format))?;
        let destination = match (self.force, self.skip_existing) {
            (true, _) => Destination::OverwritePartitions,
            (_, true) => Destination::MissingPartitions,
            _ => Destination::NewPartitions,
        };
        let name = self.input.to_string_lossy();
        let rows = if self.input.is_file() {
            let input = Input::open(&self.from.file(&self.input)?, &self.csv)?;
            let progress = messages::bytes_bar("Converting", input.file.size());
            let batches = input.batches(None, &progress)?;
            let rows = self.arrange(session, &target, destination, input.schema.clone(), batches);
            progress.finish_and_clear();
            rows?
        } else {
            let (schema, batches) = read_table(session, &name, None)?;
            self.arrange(session, &target, destination, schema, batches)?
        };
        let seconds = started.elapsed().as_secs_f64();
        Ok(writeln!(out, "{name} -> {target}: {}, {seconds:.1} s", count(rows, "row"))?)
    }
}
