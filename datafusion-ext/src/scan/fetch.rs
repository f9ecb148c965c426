//! Brings the chunks of some row groups from an object store.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use fletch_codec::{Chunk, RowGroupReader, Source};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectMeta, ObjectStore};

use crate::scan::metrics::Metrics;
use crate::table::stored::{file_name, read_local_ranges, read_range};
use crate::{external, join_error};

/// Remote ranges this close share a read. It is about what a cloud store sends in its first 30 ms.
const REMOTE_GAP: u64 = 4 << 20;

/// Ranges are not joined past this size, so that a large request uses several connections.
const READ_BYTES: u64 = 16 << 20;
const CONCURRENT_READS: usize = 32;

/// The most that one request asks of a remote store, unless a single row group is larger.
const REQUEST_BYTES: usize = 32 << 20;
const REQUEST_ROW_GROUPS: usize = 64;

/// Some columns of one file.
pub(crate) struct Fetcher {
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) is_local: bool,
    /// Whether the rest of the file may turn out not to be needed, as under a `LIMIT`.
    pub(crate) may_stop_early: bool,
    pub(crate) object: ObjectMeta,
    pub(crate) reader: RowGroupReader,
    /// Holds no bytes itself. Each request makes its own reservation from it, in the same pool.
    pub(crate) memory: MemoryReservation,
    pub(crate) metrics: Metrics,
    /// The row groups of the latest request.
    pub(crate) latest: Vec<usize>,
}

/// Each range that was read, rising, and its bytes.
type Parts = Vec<(Range<u64>, Bytes)>;

/// Some row groups on their way. Dropping it, as a cancelled query does, aborts its reads.
pub(crate) struct Request {
    pub(crate) row_groups: Vec<usize>,
    task: SpawnedTask<Result<Parts>>,
    memory: MemoryReservation,
}

/// The bytes of some row groups.
pub(crate) struct Reply {
    /// Those that have not been opened yet.
    pub(crate) row_groups: VecDeque<usize>,
    parts: Parts,
    _memory: MemoryReservation,
}

impl Request {
    pub(crate) async fn reply(self) -> Result<Reply> {
        let parts = self.task.join_unwind().await.map_err(join_error)??;
        Ok(Reply { row_groups: self.row_groups.into(), parts, _memory: self.memory })
    }
}

impl Fetcher {
    /// Starts to fetch the first of `wanted`: one row group of a local file, which then is still in
    /// cache when it is decoded, and as many as fit of a remote one.
    ///
    /// Row groups must be opened in order, since each leaves out the tables of the one before it.
    pub(crate) fn request(
        &mut self,
        wanted: impl Iterator<Item = usize>,
    ) -> Result<Option<Request>> {
        let most = match self.latest.len() {
            _ if self.is_local => 1,
            0 if self.may_stop_early => 1,
            0 => REQUEST_ROW_GROUPS,
            latest => REQUEST_ROW_GROUPS.min(2 * latest),
        };
        let mut row_groups = Vec::from_iter(wanted.take(most));
        let memory = self.memory.new_empty();
        let ranges = loop {
            let ranges = self.ranges(&row_groups);
            let bytes = ranges.iter().map(|range| (range.end - range.start) as usize).sum();
            match row_groups.len() {
                0 => return Ok(None),
                1 => break memory.try_grow(bytes).map(|()| ranges)?,
                _ if bytes <= REQUEST_BYTES && memory.try_grow(bytes).is_ok() => break ranges,
                len => row_groups.truncate(len * 3 / 4),
            }
        };
        self.latest.clone_from(&row_groups);
        Ok(Some(Request { row_groups, task: self.read(ranges), memory }))
    }

    pub(crate) fn ranges(&self, row_groups: &[usize]) -> Vec<Range<u64>> {
        let mut ranges = Vec::new();
        let mut previous = self.latest.last();
        for row_group in row_groups {
            ranges.extend(match previous {
                Some(&previous) => self.reader.ranges_after(previous, *row_group),
                None => self.reader.ranges(*row_group),
            });
            previous = Some(row_group);
        }
        merge(ranges, if self.is_local { 0 } else { REMOTE_GAP })
    }

    /// Some small ranges, each in a request of its own.
    pub(crate) async fn read_now(&self, ranges: Vec<Range<u64>>) -> Result<Parts> {
        self.read(ranges).join_unwind().await.map_err(join_error)?
    }

    fn read(&self, ranges: Vec<Range<u64>>) -> SpawnedTask<Result<Parts>> {
        let store = Arc::clone(&self.store);
        let object = self.object.clone();
        let is_local = self.is_local;
        let bytes_scanned = self.metrics.bytes_scanned.clone();
        SpawnedTask::spawn(async move {
            let parts = async {
                if is_local && let Some(all) = read_local_ranges(&*store, &object, &ranges).await? {
                    return Ok(all);
                }
                // `get_ranges` would merge ranges again, and panic on a short reply.
                let reads = stream::iter(ranges.clone());
                let reads = reads.map(|range| read_range(&*store, &object, range));
                reads.buffered(CONCURRENT_READS).try_collect().await
            };
            let parts: Vec<Bytes> = parts.await.map_err(|error| {
                error.context(format!("reading {}", file_name(&*store, &object.location)))
            })?;
            bytes_scanned.add(parts.iter().map(Bytes::len).sum());
            Ok(ranges.into_iter().zip(parts).collect())
        })
    }

    /// The chunks of one of the row groups of `reply`, by column. They share its bytes.
    pub(crate) fn open(
        &mut self,
        reply: &Reply,
        row_group: usize,
    ) -> Result<HashMap<usize, Chunk>> {
        let _timer = self.metrics.decode_time.timer();
        let chunks = self.reader.open(row_group, |range| reply.bytes(range)).map_err(external)?;
        Ok(self.reader.indices().iter().copied().zip(chunks).collect())
    }
}

impl Reply {
    fn bytes(&self, range: Range<u64>) -> io::Result<Bytes> {
        let after = self.parts.partition_point(|(read, _)| read.start <= range.start);
        let (read, bytes) = &self.parts[after - 1];
        let cut_short =
            |error: io::Error| io::Error::new(error.kind(), "the store's reply was cut short");
        bytes.read(range.start - read.start..range.end - read.start).map_err(cut_short)
    }
}

/// Sorts the ranges, and joins those that overlap or are no more than `gap` apart.
fn merge(mut ranges: Vec<Range<u64>>, gap: u64) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let joins = next.start < last.end
            || (next.start <= last.end + gap && next.end - last.start <= READ_BYTES);
        if joins {
            last.end = last.end.max(next.end);
        }
        joins
    });
    ranges
}
