//! Writes a query's rows as Fletch files, for `COPY TO` and `INSERT INTO`.

use std::sync::Arc;
use std::{fmt, io, mem};

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::runtime::{JoinSet, SpawnedTask};
use datafusion::datasource::file_format::write::demux::DemuxedStreamReceiver;
use datafusion::datasource::file_format::write::{SharedBuffer, get_writer_schema};
use datafusion::datasource::physical_plan::{FileSink, FileSinkConfig};
use datafusion::datasource::sink::DataSink;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType};
use fletch_codec::{WriteOptions, Writer};
use futures::future::join_all;
use object_store::ObjectStore;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::Receiver;
use tokio::task::JoinError;

use crate::external;
use crate::options::Options;

#[derive(Debug)]
pub(crate) struct FletchSink {
    config: FileSinkConfig,
    /// The schema of the files, which leaves out partition columns.
    schema: SchemaRef,
    options: WriteOptions,
}

impl FletchSink {
    pub(crate) fn try_new(config: FileSinkConfig, options: &Options) -> Result<Self> {
        let schema = get_writer_schema(&config);
        let options = options.for_writing(&schema)?;
        // Options that don't fit should fail before the query runs.
        Writer::try_new(io::sink(), Arc::clone(&schema), options.clone())
            .map_err(|error| external(error).context(format!("writing {}", config.original_url)))?;
        Ok(Self { config, schema, options })
    }
}

#[async_trait]
impl FileSink for FletchSink {
    fn config(&self) -> &FileSinkConfig {
        &self.config
    }

    async fn spawn_writer_tasks_and_join(
        &self,
        context: &Arc<TaskContext>,
        demux: SpawnedTask<Result<()>>,
        mut files: DemuxedStreamReceiver,
        store: Arc<dyn ObjectStore>,
    ) -> Result<u64> {
        let capacity = context.session_config().options().execution.objectstore_writer_buffer_size;
        let mut tasks = JoinSet::new();
        while let Some((path, batches)) = files.recv().await {
            let out = BufWriter::with_capacity(Arc::clone(&store), path.clone(), capacity);
            let (schema, options) = (Arc::clone(&self.schema), self.options.clone());
            tasks.spawn(async move {
                let mut upload = Upload { path, out };
                let rows = upload.encode(schema, options, batches).await;
                (rows.map_err(|error| upload.name(error)), upload)
            });
        }

        // A failed query closes the channels just as a finished one does. So no file appears until
        // every one is encoded, and the query is known to have ended well.
        let (mut total, mut uploads) = (Ok(0), Vec::new());
        while let Some(task) = tasks.join_next().await {
            let (rows, upload) = task.map_err(join_error)?;
            total = total.and_then(|total| Ok(total + rows?));
            uploads.push(upload);
        }
        let query = demux.join_unwind().await.map_err(join_error).flatten();
        let total = total.and_then(|total| query.map(|()| total));
        let closed = join_all(uploads.into_iter().map(|upload| upload.close(total.is_ok()))).await;
        total.and_then(|total| closed.into_iter().collect::<Result<()>>().map(|()| total))
    }
}

#[async_trait]
impl DataSink for FletchSink {
    fn schema(&self) -> &SchemaRef {
        self.config.output_schema()
    }

    async fn write_all(
        &self,
        data: SendableRecordBatchStream,
        context: &Arc<TaskContext>,
    ) -> Result<u64> {
        FileSink::write_all(self, data, context).await
    }
}

impl DisplayAs for FletchSink {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "FletchSink({})", self.config.original_url)
    }
}

/// One file on its way to the store.
struct Upload {
    path: Path,
    out: BufWriter,
}

impl Upload {
    /// Sends each row group on as it is finished, and returns the number of rows.
    async fn encode(
        &mut self,
        schema: SchemaRef,
        options: WriteOptions,
        mut batches: Receiver<RecordBatch>,
    ) -> Result<u64> {
        let encoded = SharedBuffer::new(0);
        let mut writer = Writer::try_new(encoded.clone(), schema, options).map_err(external)?;
        let mut rows = 0;
        while let Some(batch) = batches.recv().await {
            rows += batch.num_rows() as u64;
            writer = off_runtime(move || writer.write(&batch).map(|()| writer)).await?;
            self.send(&encoded).await?;
        }
        off_runtime(move || writer.finish()).await?;
        self.send(&encoded).await?;
        Ok(rows)
    }

    async fn send(&mut self, encoded: &SharedBuffer) -> Result<()> {
        let bytes = mem::take(&mut *encoded.buffer.lock().await);
        if !bytes.is_empty() {
            self.out.put(bytes.into()).await?;
        }
        Ok(())
    }

    async fn close(mut self, keep: bool) -> Result<()> {
        let closed = match keep {
            true => self.out.shutdown().await.map_err(DataFusionError::from),
            false => self.out.abort().await.map_err(DataFusionError::from),
        };
        closed.map_err(|error| self.name(error))
    }

    fn name(&self, error: DataFusionError) -> DataFusionError {
        error.context(format!("writing {}", self.path))
    }
}

/// The writer waits for rayon's threads, which a thread of the runtime must not do.
async fn off_runtime<T: Send + 'static>(
    work: impl FnOnce() -> fletch_codec::Result<T> + Send + 'static,
) -> Result<T> {
    SpawnedTask::spawn_blocking(work).join_unwind().await.map_err(join_error)?.map_err(external)
}

fn join_error(error: JoinError) -> DataFusionError {
    DataFusionError::ExecutionJoin(Box::new(error))
}
