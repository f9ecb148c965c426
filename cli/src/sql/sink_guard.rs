//! Keeps DataFusion's Parquet sink from finishing its files after the query has failed. Its writers
//! cannot tell a failure from the end of their rows, and would leave sound files with some of them.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::file_format::parquet::ParquetSink;
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use futures::TryStreamExt;
use futures::future::pending;
use tokio::sync::mpsc;

pub(super) fn guard(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let guard = |node: Arc<dyn ExecutionPlan>| {
        let exec =
            node.downcast_ref::<DataSinkExec>().filter(|exec| exec.sink().is::<ParquetSink>());
        let Some(exec) = exec else { return Ok(Transformed::no(node)) };
        let sink = Arc::new(StopOnFailure(exec.clone()));
        let exec = DataSinkExec::new(exec.input().clone(), sink, exec.sort_order().clone());
        Ok(Transformed::yes(Arc::new(exec) as _))
    };
    plan.transform_down(guard).data()
}

#[derive(Debug)]
struct StopOnFailure(DataSinkExec);

#[async_trait]
impl DataSink for StopOnFailure {
    fn schema(&self) -> &SchemaRef {
        self.0.sink().schema()
    }

    /// After a failure, the sink's input never ends, and its writers are dropped as they wait.
    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        context: &Arc<TaskContext>,
    ) -> Result<u64> {
        let (schema, (failed, mut failure)) = (rows.schema(), mpsc::unbounded_channel());
        let rows = rows.or_else(move |error| {
            let _ = failed.send(error);
            pending()
        });
        let rows = Box::pin(RecordBatchStreamAdapter::new(schema, rows));
        tokio::select! {
            Some(error) = failure.recv() => Err(error),
            written = self.0.sink().write_all(rows, context) => written,
        }
    }
}

impl DisplayAs for StopOnFailure {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.sink().fmt_as(format, f)
    }
}
