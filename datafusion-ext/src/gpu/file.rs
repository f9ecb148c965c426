//! Takes a partition's files through the GPU, and gives the CPU the row groups that it cannot do.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::datasource::listing::{FileRange, PartitionedFile};
use datafusion::datasource::physical_plan::FileSource;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr_adapter::DefaultPhysicalExprAdapterFactory;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder, Time};
use futures::TryStreamExt;
use tokio::sync::mpsc::Sender;

use super::GpuRuntime;
use super::cache::SPAN;
use super::fragment::Fragment;
use super::load::{Loader, budget};
use super::program::{Program, Work};
use crate::bind::{Binder, columns_of};
use crate::evaluate::batch;
use crate::filter::Pruner;
use crate::metrics::Metrics;
use crate::opener::{RowGroups, owned_row_groups};

/// The rows that one launch of aggregates should have, which bounds its table of groups.
const LAUNCH_ROWS: usize = 16 << 20;

pub(super) struct Partition {
    fragment: Arc<Fragment>,
    runtime: Arc<GpuRuntime>,
    context: Arc<TaskContext>,
    schema: SchemaRef,
    out: Sender<Result<RecordBatch>>,
    scan: Metrics,
    output_rows: Count,
    gpu_row_groups: Count,
    cpu_row_groups: Count,
    gpu_time: Time,
}

impl Partition {
    pub(super) fn new(
        fragment: Arc<Fragment>,
        runtime: Arc<GpuRuntime>,
        context: Arc<TaskContext>,
        (metrics, partition): (&ExecutionPlanMetricsSet, usize),
        (schema, out): (SchemaRef, Sender<Result<RecordBatch>>),
    ) -> Self {
        let metric = || MetricBuilder::new(metrics);
        Self {
            fragment,
            runtime,
            context,
            schema,
            out,
            scan: Metrics::new(metrics, partition),
            output_rows: metric().output_rows(partition),
            gpu_row_groups: metric().counter("gpu_row_groups", partition),
            cpu_row_groups: metric().counter("cpu_row_groups", partition),
            gpu_time: metric().subset_time("gpu_time", partition),
        }
    }

    /// The fragment may end in more partitions than its scan had, or in fewer.
    pub(super) async fn run(self, partition: usize, partitions: usize) -> Result<()> {
        // Fails if there is no GPU, even if no row would have gone there.
        if !self.runtime.stands_in {
            self.runtime.run(|_| Ok(())).await?;
        }
        let files = self.fragment.scan.file_groups.iter().flat_map(|group| group.files());
        let table_bytes = files.clone().map(PartitionedFile::effective_size).sum();
        // The bytes of each file that all partitions read between them. On a worker, that is a part.
        let mut shares = HashMap::new();
        for file in files {
            let (start, end) = (file.range().0 as i64, file.range().1 as i64);
            let share = shares.entry(file.path()).or_insert(FileRange { start, end });
            *share = FileRange { start: share.start.min(start), end: share.end.max(end) };
        }
        for group in (partition..self.fragment.scan.file_groups.len()).step_by(partitions) {
            for file in self.fragment.scan.file_groups[group].iter() {
                self.file(file, shares[file.path()].clone(), table_bytes).await?;
            }
        }
        Ok(())
    }

    async fn file(&self, file: &PartitionedFile, share: FileRange, table_bytes: u64) -> Result<()> {
        let (scan, object) = (&self.fragment.scan, &file.object_meta);
        let loader = Loader::open(&self.runtime, &self.context, scan, object, &self.scan).await?;
        let footer = &loader.metadata.footer;
        let owned = owned_row_groups(footer.first_rows(), object.size, file.range.clone());
        let Some(program) = self.program(file, &loader)?.filter(|_| !self.runtime.stands_in) else {
            return self.on_cpu(file, Vec::from_iter(owned)).await;
        };
        let mut pruner = Pruner::new(footer.clone(), owned.clone());
        pruner.apply(&program.filters, &program.schema)?;
        let rows = |row_group: &usize| footer.row_groups()[*row_group] as usize;
        let (wanted, pruned): (Vec<_>, Vec<_>) =
            owned.partition(|&row_group| pruner.kept(row_group).contains(&true));
        self.scan.rows_pruned.add(pruned.iter().map(rows).sum());

        let readers = loader.readers(&program.columns)?;
        // A table that cannot stay would only push out itself and others.
        let stored: u64 = readers.iter().map(|(_, reader)| reader.stored_bytes()).sum();
        let may_stay =
            stored as f64 / object.size as f64 * table_bytes as f64 <= budget(&self.context) as f64;

        let share = owned_row_groups(footer.first_rows(), object.size, Some(share));
        let (mut work, mut work_rows, mut left) = (Vec::new(), 0, Vec::new());
        for row_groups in wanted.chunk_by(|a, b| a / SPAN == b / SPAN) {
            let start = row_groups[0] / SPAN * SPAN;
            let span = share.start.max(start)..share.end.min(start + SPAN);
            let is_again = self.runtime.cache.is_scanned_again(&loader.id, row_groups);
            let (columns, chunks) =
                match loader.resident(&readers, span.clone(), is_again && may_stay).await? {
                    Some(columns) => {
                        (Some(columns), row_groups.iter().map(|own| own - span.start).collect())
                    }
                    None => (
                        loader.streamed(&readers, row_groups).await?,
                        Vec::from_iter(0..row_groups.len()),
                    ),
                };
            let Some(columns) = columns else {
                left.extend(row_groups);
                continue;
            };
            let (own, others): (Vec<_>, Vec<_>) = (row_groups.iter().copied().zip(chunks))
                .partition(|&(_, chunk)| program.can_read(&columns, chunk));
            left.extend(others.iter().map(|(row_group, _)| row_group));
            work_rows += own.iter().map(|(row_group, _)| rows(row_group)).sum::<usize>();
            work.extend((!own.is_empty()).then_some(Work { columns, chunks: own }));
            if self.fragment.aggregate.is_none() || work_rows >= LAUNCH_ROWS {
                left.extend(self.on_gpu(&program, &loader, std::mem::take(&mut work)).await?);
                work_rows = 0;
            }
        }
        left.extend(self.on_gpu(&program, &loader, work).await?);
        self.on_cpu(file, left).await
    }

    /// `None` if the file differs from its table in a way that the GPU cannot follow.
    fn program(&self, file: &PartitionedFile, loader: &Loader) -> Result<Option<Arc<Program>>> {
        let (fragment, metadata) = (&*self.fragment, &loader.metadata);
        let exprs: Vec<_> =
            fragment.projection.expr_iter().chain(fragment.filters.clone()).collect();
        let mut used =
            columns_of(&exprs).into_iter().map(|index| fragment.table_schema().field(index));
        if metadata
            .host
            .as_ref()
            .is_some_and(|host| used.any(|field| host.is_ordinary(field.name())))
        {
            return Ok(None);
        }
        let adapters = fragment
            .scan
            .expr_adapter_factory
            .as_deref()
            .unwrap_or(&DefaultPhysicalExprAdapterFactory);
        let binder =
            Binder::for_file(fragment.source().table_schema(), adapters, file, &metadata.schema)?;
        Ok(Program::for_file(fragment, &binder, file.path().as_ref())?.ok().map(Arc::new))
    }

    /// Returns the row groups that it has no exact answer for.
    async fn on_gpu(
        &self,
        program: &Arc<Program>,
        loader: &Loader,
        work: Vec<Work>,
    ) -> Result<Vec<usize>> {
        let chunks = work.iter().flat_map(|work| &work.chunks);
        let row_groups: Vec<_> = chunks.map(|&(row_group, _)| row_group).collect();
        if row_groups.is_empty() {
            return Ok(row_groups);
        }
        let (timer, job) = (self.gpu_time.timer(), Arc::clone(program));
        let results = self.runtime.run(move |gpu| job.run(gpu, &work)).await?.flatten();
        timer.done();
        let memory = loader.memory.new_empty();
        // The CPU can spill, or hand on its rows a batch at a time.
        let Some(results) =
            results.filter(|all| memory.try_grow(all.get_array_memory_size()).is_ok())
        else {
            return Ok(row_groups);
        };
        self.gpu_row_groups.add(row_groups.len());
        let batch_rows = self.context.session_config().batch_size();
        for start in (0..results.num_rows()).step_by(batch_rows) {
            let rows = results.slice(start, batch_rows.min(results.num_rows() - start));
            self.send(program.finish(&rows)?, rows.num_rows()).await?;
        }
        Ok(Vec::new())
    }

    async fn on_cpu(&self, file: &PartitionedFile, mut row_groups: Vec<usize>) -> Result<()> {
        self.cpu_row_groups.add(row_groups.len());
        row_groups.sort_unstable();
        for run in row_groups.chunk_by(|a, b| a + 1 == *b) {
            let file = file.clone().with_extension(RowGroups(run[0]..run[0] + run.len()));
            let mut batches = self.fragment.on_cpu(file)?.execute(0, Arc::clone(&self.context))?;
            while let Some(rows) = batches.try_next().await? {
                self.send(rows.columns().to_vec(), rows.num_rows()).await?;
            }
        }
        Ok(())
    }

    async fn send(&self, columns: Vec<ArrayRef>, len: usize) -> Result<()> {
        self.output_rows.add(len);
        let rows = batch(&self.schema, columns, len)?;
        // Sending fails only if the stream has been dropped, which also aborts this task.
        drop(self.out.send(Ok(rows)).await);
        Ok(())
    }
}
