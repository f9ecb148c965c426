//! Streams a file through a budget of device memory.

use std::ops::Range;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;

use arrow_schema::SchemaRef;

use super::DeviceFile;
use super::load::Column;
use super::transfer::io_error;
use crate::{DeviceBatch, DeviceColumn, Error, Gpu, Result};

/// Larger fetches would only delay the first batch.
const MAX_FETCH_BYTES: usize = 256 << 20;

/// What to read, and in how much device memory.
#[derive(Debug, Clone)]
pub struct ReadOptions {
    columns: Option<Vec<usize>>,
    rows: Option<Range<u64>>,
    budget: usize,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self { columns: None, rows: None, budget: 4 << 30 }
    }
}

impl ReadOptions {
    /// Only these columns, in this order.
    #[must_use]
    pub fn with_columns(self, columns: impl Into<Vec<usize>>) -> Self {
        Self { columns: Some(columns.into()), ..self }
    }

    /// Only these rows. Row groups without any of them are not read.
    #[must_use]
    pub fn with_rows(self, rows: Range<u64>) -> Self {
        Self { rows: Some(rows), ..self }
    }

    /// The bytes of device memory in use at any time, 4 GiB by default. That includes the batch
    /// being returned and the one before it. A row group must decode to at most a quarter of it.
    #[must_use]
    pub fn with_budget(self, budget: usize) -> Self {
        Self { budget, ..self }
    }
}

/// Whole row groups, compressed, and which of their rows are wanted.
struct Loaded {
    columns: Vec<DeviceColumn>,
    rows: Range<usize>,
}

/// The batches of a [`DeviceFile`], in order. While one is decoded and used, a thread with a
/// stream of its own loads the next. It ends after an error.
#[derive(Debug)]
pub struct DeviceBatches {
    gpu: Gpu,
    schema: SchemaRef,
    loader: Option<(Receiver<Result<Loaded>>, JoinHandle<()>)>,
}

impl DeviceFile {
    /// Decodes the file batch by batch, so it may be larger than device memory.
    pub fn batches(&self, options: ReadOptions) -> Result<DeviceBatches> {
        let name = self.reader.footer().name();
        let total = self.num_rows();
        let rows = options.rows.unwrap_or(0..total);
        if rows.start > rows.end || rows.end > total {
            return Err(Error::invalid(format!("{name}: rows {rows:?} are not among its {total}")));
        }
        let indices =
            options.columns.unwrap_or_else(|| (0..self.reader.footer().num_columns()).collect());
        let columns = self.column_readers(&indices)?;
        let schema = self.reader.project(&indices)?.schema()?;

        let file = Self { gpu: self.gpu.fork()?, ..self.clone() };
        let loader = Loader { file, columns, rows, budget: options.budget };
        let (sender, receiver) = sync_channel(0);
        let thread = std::thread::Builder::new().name("fletch-gpu-load".into()).spawn(move || {
            if let Err(error) = loader.run(&sender) {
                // If nobody listens, nobody needs to know.
                let _ = sender.send(Err(error));
            }
        });
        let loader = Some((receiver, thread.map_err(|cause| io_error(name, cause))?));
        Ok(DeviceBatches { gpu: self.gpu.clone(), schema, loader })
    }
}

struct Loader {
    file: DeviceFile,
    columns: Vec<Column>,
    rows: Range<u64>,
    budget: usize,
}

impl Loader {
    /// Half of the budget is for two decoded batches, and half for two fetches and their plans.
    fn run(&self, sender: &SyncSender<Result<Loaded>>) -> Result<()> {
        let starts = self.file.reader.footer().first_rows();
        let first = starts.partition_point(|&start| start <= self.rows.start) - 1;
        let end = if self.rows.is_empty() {
            first
        } else {
            starts.partition_point(|&start| start < self.rows.end)
        };

        let stored = |group| self.columns.iter().map(|column| column.chunk_size(group)).sum();
        for window in self.split(first..end, MAX_FETCH_BYTES.min(self.budget / 8), stored)? {
            let fetched = self.file.fetch(&self.columns, window.clone())?;
            for groups in
                self.split(window, self.budget / 4, |group| fetched.decoded_bytes(group))?
            {
                let start = starts[groups.start];
                let end = starts[groups.end];
                let rows = self.rows.start.saturating_sub(start) as usize
                    ..(self.rows.end.min(end) - start) as usize;
                if sender
                    .send(Ok(Loaded { columns: fetched.columns(&self.file, groups)?, rows }))
                    .is_err()
                {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Cuts `groups` into runs of one row group, or of several that come to at most `limit`.
    fn split(
        &self,
        groups: Range<usize>,
        limit: usize,
        size: impl Fn(usize) -> usize,
    ) -> Result<Vec<Range<usize>>> {
        let mut runs = Vec::<Range<usize>>::new();
        let mut filled = 0;
        for group in groups {
            let size = size(group);
            if size > self.budget / 4 {
                let name = self.file.reader.footer().name();
                let budget = self.budget;
                return Err(Error::invalid(format!(
                    "{name}: row group {group} needs a budget of {} bytes, not {budget}",
                    4 * size
                )));
            }
            filled += size;
            match runs.last_mut() {
                Some(run) if filled <= limit => run.end += 1,
                _ => {
                    runs.push(group..group + 1);
                    filled = size;
                }
            }
        }
        Ok(runs)
    }
}

impl DeviceBatches {
    /// The schema of the batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn decode(&self, Loaded { columns, rows }: Loaded) -> Result<DeviceBatch> {
        let decode = |column| Ok(self.gpu.decode(column)?.slice(rows.start, rows.len()));
        let inflated_on_host =
            (0..columns.len()).filter(|&index| columns[index].inflated_on_host()).collect();
        let columns = columns.iter().map(decode).collect::<Result<_>>()?;
        Ok(DeviceBatch { schema: self.schema.clone(), columns, rows: rows.len(), inflated_on_host })
    }

    /// Waits for the loader, whose panic must not look like the end of the file.
    fn stop(&mut self) {
        let Some((receiver, thread)) = self.loader.take() else { return };
        drop(receiver);
        if let (Err(panic), false) = (thread.join(), std::thread::panicking()) {
            std::panic::resume_unwind(panic);
        }
    }
}

impl Iterator for DeviceBatches {
    type Item = Result<DeviceBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let loaded = self.loader.as_ref()?.0.recv().ok();
        let batch = loaded.map(|loaded| self.decode(loaded?));
        if !matches!(batch, Some(Ok(_))) {
            self.stop();
        }
        batch
    }
}

impl Drop for DeviceBatches {
    fn drop(&mut self) {
        self.stop();
    }
}
