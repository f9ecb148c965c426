//! Brings the chunks of a row group from an object store.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::MemoryReservation;
use fletch_codec::limits::Budget;
use fletch_codec::{Chunk, ColumnReader, Source};
use futures::future::try_join_all;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::external;
use crate::metrics::Metrics;

/// Remote ranges this close share a request, which costs more than the bytes between them.
const REMOTE_GAP: u64 = 1 << 20;

/// The most row groups, and about the most bytes, that a partition fetches ahead from a remote store.
const REMOTE_REQUESTS: usize = 32;
const REMOTE_BYTES: usize = 64 << 20;

/// Some columns of one file.
pub(crate) struct Fetcher {
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) is_local: bool,
    pub(crate) path: Path,
    /// With their positions in the file.
    pub(crate) columns: Vec<(usize, ColumnReader)>,
    /// Empty. Each request takes its own from it.
    pub(crate) memory: MemoryReservation,
    pub(crate) metrics: Metrics,
    /// The row group of the latest request.
    pub(crate) latest: Option<usize>,
}

/// Each range that was read, rising, and its bytes.
type Parts = Vec<(Range<u64>, Bytes)>;

/// A request in flight. Dropping it, as a cancelled query does, aborts it.
pub(crate) struct Request {
    pub(crate) row_group: usize,
    task: SpawnedTask<Result<Parts>>,
    memory: MemoryReservation,
}

impl Fetcher {
    /// Whether to add to the requests that are ahead of the decoder, once it has opened `opened`.
    ///
    /// A remote store needs many, to hide its latency. They build up, so that a `LIMIT` wastes few.
    pub(crate) fn has_room(&self, ahead: &VecDeque<Request>, opened: usize) -> bool {
        let bytes: usize = ahead.iter().map(|request| request.memory.size()).sum();
        ahead.is_empty()
            || (!self.is_local
                && ahead.len() < (4 * opened).min(REMOTE_REQUESTS)
                && bytes < REMOTE_BYTES)
    }

    /// Starts to fetch a row group. Requests must be opened in the order in which they were made,
    /// since each leaves out the tables that the one before it brings.
    pub(crate) fn request(&mut self, row_group: usize) -> Result<Request> {
        let ranges = self.columns.iter().flat_map(|(_, column)| match self.latest {
            Some(latest) => column.ranges_after(latest, row_group),
            None => column.ranges(row_group),
        });
        let ranges = merge(ranges.collect(), if self.is_local { 0 } else { REMOTE_GAP });
        let memory = self.memory.new_empty();
        memory.try_grow(ranges.iter().map(|range| (range.end - range.start) as usize).sum())?;
        let (store, path, is_local) = (Arc::clone(&self.store), self.path.clone(), self.is_local);
        let bytes_scanned = self.metrics.bytes_scanned.clone();
        let task = SpawnedTask::spawn(async move {
            // For remote stores, `get_ranges` would merge ranges again, and panic on a short reply.
            let parts = match is_local && ranges.len() > 1 {
                true => store.get_ranges(&path, &ranges).await,
                false => {
                    try_join_all(ranges.iter().map(|range| store.get_range(&path, range.clone())))
                        .await
                }
            };
            let parts = parts
                .map_err(|error| DataFusionError::from(error).context(format!("reading {path}")))?;
            bytes_scanned.add(parts.iter().map(Bytes::len).sum());
            Ok(ranges.into_iter().zip(parts).collect())
        });
        self.latest = Some(row_group);
        Ok(Request { row_group, task, memory })
    }

    /// The chunks by column, and the reservation to hold for as long as them.
    pub(crate) async fn open(
        &mut self,
        request: Request,
    ) -> Result<(HashMap<usize, Chunk>, MemoryReservation)> {
        let fetched = request.task.join_unwind().await;
        let parts = fetched.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))??;
        let part = |range: Range<u64>| {
            let (read, bytes) =
                &parts[parts.partition_point(|(read, _)| read.start <= range.start) - 1];
            let cut_short =
                |error: io::Error| io::Error::new(error.kind(), "the store's reply was cut short");
            bytes.read(range.start - read.start..range.end - read.start).map_err(cut_short)
        };
        let (_timer, mut budget) = (self.metrics.decode_time.timer(), Budget::default());
        let chunks = self.columns.iter_mut().map(|(index, column)| {
            Ok((
                *index,
                column
                    .open(request.row_group, part)
                    .and_then(|chunk| budget.admit(chunk))
                    .map_err(external)?,
            ))
        });
        Ok((chunks.collect::<Result<_>>()?, request.memory))
    }
}

/// Sorts the ranges, and joins those no more than `gap` apart.
fn merge(mut ranges: Vec<Range<u64>>, gap: u64) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let is_near = next.start <= last.end + gap;
        if is_near {
            last.end = last.end.max(next.end);
        }
        is_near
    });
    ranges
}
