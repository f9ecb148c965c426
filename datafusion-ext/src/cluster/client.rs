//! Calls to one worker. Its plans go with the session's options, and its errors get its address.

use std::error::Error;
use std::io;
use std::iter::successors;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::{
    CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest, GetWorkerInfoResponse,
    MaybeEncoded, SetPlanRequest, WorkerChannel, WorkerToCoordinatorMsg,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tonic::Status;
use tonic::codegen::http::HeaderMap;

use super::channel::PATIENCE;
use super::{WorkerUrl, options, travel};

/// Starts the context that [`blame`] gives an error.
const BLAME: &str = "worker ";

pub(super) struct Client {
    url: WorkerUrl,
    inner: Box<dyn WorkerChannel>,
}

impl Client {
    pub(super) fn new(url: WorkerUrl, inner: Box<dyn WorkerChannel>) -> Self {
        Self { url, inner }
    }

    fn blamed<T: 'static>(
        &self,
        stream: BoxStream<'static, Result<T>>,
    ) -> BoxStream<'static, Result<T>> {
        let url = self.url.clone();
        stream.map_err(move |error| blame(&url, error)).boxed()
    }
}

#[async_trait]
impl WorkerChannel for Client {
    async fn coordinator_channel(
        &mut self,
        mut headers: HeaderMap,
        mut request: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        ctx: &Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        options::write(ctx.session_config().options(), &mut headers)?;
        if let MaybeEncoded::Decoded(plan) = &request.plan {
            request.plan = MaybeEncoded::Encoded(travel::encode(plan, ctx.session_config())?);
        }
        let replies =
            self.inner.coordinator_channel(headers, request, messages, metrics, ctx).await;
        Ok(self.blamed(replies.map_err(|error| blame(&self.url, error))?))
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        ctx: &Arc<TaskContext>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        let partitions = self.inner.execute_task(headers, request, metrics, ctx).await;
        let partitions = partitions.map_err(|error| blame(&self.url, error))?;
        Ok(partitions.into_iter().map(|batches| self.blamed(batches)).collect())
    }

    async fn get_worker_info(
        &mut self,
        request: GetWorkerInfoRequest,
    ) -> Result<GetWorkerInfoResponse> {
        let info = tokio::time::timeout(PATIENCE, self.inner.get_worker_info(request)).await;
        let info = info.unwrap_or_else(|_| Err(exec_datafusion_err!("no answer in {PATIENCE:?}")));
        info.map_err(|error| blame(&self.url, error))
    }
}

/// Names the worker at `url` as the source of `error`, unless it only passes on another's.
pub(super) fn blame(url: &WorkerUrl, error: DataFusionError) -> DataFusionError {
    let is_blamed = causes(&error).any(|cause| {
        let cause =
            cause.downcast_ref().or_else(|| cause.downcast_ref::<Box<_>>().map(Box::as_ref));
        matches!(cause, Some(DataFusionError::Context(context, _)) if context.starts_with(BLAME))
    });
    if is_blamed {
        return error;
    }
    in_plain_words(&error).unwrap_or(error).context(format!("{BLAME}{url}"))
}

/// `None` unless the error is the transport's, which says little until the end of its chain.
fn in_plain_words(error: &DataFusionError) -> Option<DataFusionError> {
    let DataFusionError::External(error) = error else { return None };
    let root = causes(error.as_ref()).last()?;
    if let Some(status) = root.downcast_ref::<Status>() {
        let text = Some(status.message()).filter(|text| !text.is_empty());
        return Some(exec_datafusion_err!("{}", text.unwrap_or(status.code().description())));
    }
    let lost =
        io::Error::new(io::ErrorKind::ConnectionAborted, format!("the connection failed: {root}"));
    let is_transport = error.is::<Status>() || error.is::<tonic::transport::Error>();
    is_transport.then(|| DataFusionError::External(lost.into()))
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    successors(Some(error), |error| (*error).source())
}
