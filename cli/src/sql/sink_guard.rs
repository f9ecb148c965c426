//! Keeps DataFusion's Parquet sink from finishing its files after the query has failed. Its writers
//! cannot tell a failure from the end of their rows, and would leave sound files with some of them.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::file_format::parquet::ParquetSink;
use datafusion::datasource::file_format::write::demux::DemuxedStreamReceiver;
use datafusion::datasource::physical_plan::{FileSink, FileSinkConfig};
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use futures::TryStreamExt;
use object_store::ObjectStore;

use super::discarding::Discarding;

pub(super) fn guard(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let guard = |node: Arc<dyn ExecutionPlan>| {
        let exec =
            node.downcast_ref::<DataSinkExec>().filter(|exec| exec.sink().is::<ParquetSink>());
        let Some(exec) = exec else { return Ok(Transformed::no(node)) };
        let sink = Arc::new(Guarded { exec: exec.clone(), has_failed: Arc::default() });
        let exec = DataSinkExec::new(exec.input().clone(), sink, exec.sort_order().clone());
        Ok(Transformed::yes(Arc::new(exec) as _))
    };
    plan.transform_down(guard).data()
}

#[derive(Debug)]
struct Guarded {
    exec: DataSinkExec,
    has_failed: Arc<AtomicBool>,
}

impl Guarded {
    fn sink(&self) -> &ParquetSink {
        self.exec.sink().downcast_ref().expect("only Parquet's sink is guarded")
    }
}

#[async_trait]
impl DataSink for Guarded {
    fn schema(&self) -> &SchemaRef {
        self.sink().schema()
    }

    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        context: &Arc<TaskContext>,
    ) -> Result<u64> {
        let (schema, has_failed) = (rows.schema(), self.has_failed.clone());
        let rows = rows.inspect_err(move |_| has_failed.store(true, Ordering::SeqCst));
        FileSink::write_all(self, Box::pin(RecordBatchStreamAdapter::new(schema, rows)), context)
            .await
    }
}

#[async_trait]
impl FileSink for Guarded {
    fn config(&self) -> &FileSinkConfig {
        self.sink().config()
    }

    async fn spawn_writer_tasks_and_join(
        &self,
        context: &Arc<TaskContext>,
        query: SpawnedTask<Result<()>>,
        files: DemuxedStreamReceiver,
        store: Arc<dyn ObjectStore>,
    ) -> Result<u64> {
        let store = Arc::new(Discarding { inner: store, when: self.has_failed.clone() });
        self.sink().spawn_writer_tasks_and_join(context, query, files, store).await
    }
}

impl DisplayAs for Guarded {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.sink().fmt_as(format, f)
    }
}
