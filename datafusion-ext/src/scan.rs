//! Turns row groups into batches: prune, fetch ahead, filter, and decode what is left.

use std::collections::VecDeque;
use std::ops::Range;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryReservation;
use fletch_codec::{Footer, ZONE_ROWS};
use futures::{Stream, stream};

use crate::evaluate::{Evaluator, RowGroup, Rows, batch};
use crate::fetch::{Fetcher, Request};
use crate::filter::{Filter, Pruner, Window};
use crate::metrics::Metrics;

/// Some consecutive row groups of one file.
pub(crate) struct Scan {
    pub(crate) fetcher: Fetcher,
    /// Those that have not been requested yet.
    pub(crate) row_groups: Range<usize>,
    pub(crate) footer: Footer,
    pub(crate) filter: Option<(Filter, Pruner)>,
    /// A bit for each row of the file.
    pub(crate) selection: Option<BooleanBuffer>,
    pub(crate) projection: Evaluator,
    pub(crate) schema: SchemaRef,
    pub(crate) batch_rows: usize,
    pub(crate) metrics: Metrics,
}

/// The row group being read.
struct Current {
    number: usize,
    group: RowGroup,
    /// The rows that have not been filtered yet.
    rest: Range<usize>,
    /// The rows that have passed, and have not been decoded yet.
    passed: Vec<u32>,
    _memory: MemoryReservation,
}

impl Scan {
    /// Each batch is decoded when it is asked for, so it is still in cache for the next operator.
    pub(crate) fn into_stream(self) -> impl Stream<Item = Result<RecordBatch>> + Send {
        let state = (self, None::<Current>, VecDeque::<Request>::new(), 0);
        stream::try_unfold(state, |(mut scan, mut current, mut ahead, mut opened)| async move {
            loop {
                if let Some(batch) =
                    current.as_mut().map(|current| scan.next_batch(current)).transpose()?.flatten()
                {
                    return Ok(Some((batch, (scan, current, ahead, opened))));
                }
                drop(current);
                let Some(request) = ahead
                    .pop_front()
                    .map_or_else(|| scan.request_next(), |ahead| Ok(Some(ahead)))?
                else {
                    return Ok(None);
                };
                opened += 1;
                // With too little memory to read ahead, the request is made again when it is due.
                while scan.fetcher.has_room(&ahead, opened) {
                    match scan.request_next() {
                        Ok(Some(request)) => ahead.push_back(request),
                        Err(error) if !matches!(error, DataFusionError::ResourcesExhausted(_)) => {
                            return Err(error);
                        }
                        _ => break,
                    }
                }
                current = Some(scan.open(request).await?);
            }
        })
    }

    fn rows_of(&self, row_group: usize) -> Range<usize> {
        let first_rows = self.footer.first_rows();
        first_rows[row_group] as usize..first_rows[row_group + 1] as usize
    }

    /// Requests the next row group that may have a row to return.
    fn request_next(&mut self) -> Result<Option<Request>> {
        if let Some((filter, pruner)) = &mut self.filter {
            let _timer = self.metrics.filter_time.timer();
            filter.prune(pruner)?;
        }
        for number in self.row_groups.clone() {
            let rows = self.rows_of(number);
            let is_needed = !rows.is_empty()
                && self
                    .filter
                    .as_ref()
                    .is_none_or(|(_, pruner)| pruner.kept(number).contains(&true))
                && self
                    .selection
                    .as_ref()
                    .is_none_or(|all| all.slice(rows.start, rows.len()).count_set_bits() > 0);
            let request = is_needed.then(|| self.fetcher.request(number)).transpose()?;
            self.row_groups.start = number + 1;
            if request.is_some() {
                return Ok(request);
            }
            self.metrics.rows_pruned.add(rows.len());
        }
        Ok(None)
    }

    async fn open(&mut self, request: Request) -> Result<Current> {
        let number = request.row_group;
        let (chunks, _memory) = self.fetcher.open(request).await?;
        let group = RowGroup { first_row: self.footer.first_rows()[number], chunks };
        Ok(Current {
            number,
            group,
            rest: 0..self.rows_of(number).len(),
            passed: Vec::new(),
            _memory,
        })
    }

    /// Gathers the rows that pass until they fill a batch, so that each is decoded once and never copied.
    fn next_batch(&mut self, current: &mut Current) -> Result<Option<RecordBatch>> {
        if self.filter.is_none() && self.selection.is_none() {
            let rows = take_front(&mut current.rest, self.batch_rows);
            return (!rows.is_empty())
                .then(|| self.decode(&current.group, Rows::Span(rows)))
                .transpose();
        }
        while current.passed.len() < self.batch_rows && !current.rest.is_empty() {
            let rows = take_front(&mut current.rest, ZONE_ROWS);
            let Some(window) = self.filter_zone(current, rows)? else { continue };
            if window.is_whole() && window.count == self.batch_rows && current.passed.is_empty() {
                return self.decode(&current.group, Rows::Span(window.rows)).map(Some);
            }
            window.list(&mut current.passed);
        }
        let count = current.passed.len().min(self.batch_rows);
        let batch =
            (count > 0).then(|| self.decode(&current.group, Rows::Picks(&current.passed[..count])));
        current.passed.drain(..count);
        batch.transpose()
    }

    /// `None` if the zone is pruned.
    fn filter_zone(&mut self, current: &Current, rows: Range<usize>) -> Result<Option<Window>> {
        let _timer = self.metrics.filter_time.timer();
        if self
            .filter
            .as_ref()
            .is_some_and(|(_, pruner)| !pruner.kept(current.number)[rows.start / ZONE_ROWS])
        {
            self.metrics.rows_pruned.add(rows.len());
            return Ok(None);
        }
        let selected = match &self.selection {
            Some(all) => all.slice(current.group.first_row as usize + rows.start, rows.len()),
            None => BooleanBuffer::new_set(rows.len()),
        };
        let mut window = Window::new(rows, selected);
        if let Some((filter, _)) = &mut self.filter {
            filter.apply(&current.group, &mut window)?;
        }
        self.metrics.rows_filtered.add(window.rows.len() - window.count);
        Ok(Some(window))
    }

    fn decode(&self, group: &RowGroup, rows: Rows) -> Result<RecordBatch> {
        let _timer = self.metrics.decode_time.timer();
        batch(&self.schema, self.projection.evaluate(group, &rows)?, rows.len())
    }
}

fn take_front(rows: &mut Range<usize>, most: usize) -> Range<usize> {
    let front = rows.start..rows.start + rows.len().min(most);
    rows.start = front.end;
    front
}
