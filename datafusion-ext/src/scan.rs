//! Reads row groups from an object store, one ahead of the decoder.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::{DataFusionError, Result};
use datafusion::physical_plan::metrics::Count;
use fletch_codec::{Chunk, ColumnReader};
use futures::{Stream, TryStreamExt, stream};
use object_store::ObjectStore;
use object_store::path::Path;

use crate::external;

/// A request in flight. Dropping it, as a cancelled query does, aborts it.
type Fetch = SpawnedTask<Result<HashMap<Range<u64>, Bytes>>>;

/// Some columns of one file.
pub(crate) struct Scan {
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) path: Path,
    pub(crate) columns: Vec<ColumnReader>,
    /// The fields of `columns`.
    pub(crate) schema: SchemaRef,
    pub(crate) batch_rows: usize,
    pub(crate) bytes_scanned: Count,
}

impl Scan {
    /// Decodes the given row groups, each a number and a row count, a batch at a time.
    pub(crate) fn into_stream(
        self,
        row_groups: Vec<(usize, usize)>,
    ) -> impl Stream<Item = Result<RecordBatch>> + Send {
        let state = (self, row_groups.into_iter().peekable(), None);
        stream::try_unfold(state, |(mut scan, mut rest, ahead)| async move {
            let Some((row_group, rows)) = rest.next() else {
                return Result::<_>::Ok(None);
            };
            let fetch = ahead.unwrap_or_else(|| scan.fetch(row_group));
            let chunks = scan.open(row_group, fetch).await?;
            // Only now do the readers know which of the next chunks' tables they already hold.
            let ahead = rest.peek().map(|&(next, _)| scan.fetch(next));
            let batches = stream::iter(scan.decode(chunks, rows));
            Ok(Some((batches, (scan, rest, ahead))))
        })
        .try_flatten()
    }

    fn fetch(&self, row_group: usize) -> Fetch {
        let columns = self.columns.iter();
        let mut ranges: Vec<_> = columns.flat_map(|c| c.ranges(row_group)).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        let (store, path) = (Arc::clone(&self.store), self.path.clone());
        let bytes_scanned = self.bytes_scanned.clone();
        SpawnedTask::spawn(async move {
            if ranges.is_empty() {
                return Ok(HashMap::new());
            }
            let parts = store
                .get_ranges(&path, &ranges)
                .await
                .map_err(|error| DataFusionError::from(error).context(format!("reading {path}")))?;
            bytes_scanned.add(parts.iter().map(Bytes::len).sum());
            Ok(ranges.into_iter().zip(parts).collect())
        })
    }

    async fn open(&mut self, row_group: usize, fetch: Fetch) -> Result<Vec<Chunk>> {
        let fetched = fetch.join_unwind().await;
        let parts = fetched.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))??;
        let part = |range: Range<u64>| {
            let missing = || io::Error::other(format!("bytes {range:?} were not fetched"));
            parts.get(&range).cloned().ok_or_else(missing)
        };
        self.columns
            .iter_mut()
            .map(|column| column.open(row_group, part).map_err(external))
            .collect()
    }

    /// Each batch is decoded when it is asked for, so it is still in cache for the next operator.
    fn decode(
        &self,
        chunks: Vec<Chunk>,
        rows: usize,
    ) -> impl Iterator<Item = Result<RecordBatch>> + use<> {
        let (schema, batch_rows) = (Arc::clone(&self.schema), self.batch_rows);
        (0..rows).step_by(batch_rows).map(move |offset| {
            let len = batch_rows.min(rows - offset);
            let arrays = chunks.iter().map(|chunk| chunk.slice(offset, len));
            let arrays = arrays.collect::<Result<_, _>>().map_err(external)?;
            let options = RecordBatchOptions::new().with_row_count(Some(len));
            Ok(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)
        })
    }
}
