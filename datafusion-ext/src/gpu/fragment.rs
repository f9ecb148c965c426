//! The part of a plan that a GPU can take: a scan, filters and projections, and perhaps aggregates.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Statistics;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig, FileScanConfigBuilder};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{Partitioning, split_conjunction};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;

use crate::FletchSource;
use crate::aggregate::{fuse, partial};
use crate::optimizer::estimate::distinct_values;
use crate::scan::bind::{Expr, columns_of};
use crate::scan::exec::FletchScan;
use crate::scan::filter::is_dynamic;
use crate::translate::has_dictionary;

/// With more groups, merging those of each launch on the CPU costs more than fusing saves.
const FEW_GROUPS: usize = 4096;

/// Some operators, folded into the scan beneath them.
#[derive(Debug, Clone)]
pub(super) struct Fragment {
    pub(super) scan: FileScanConfig,
    /// Conjuncts, on the table's schema.
    pub(super) filters: Vec<Expr>,
    /// Whether a join or a sort would also have filtered the scan. It does not rely on that.
    pub(super) had_dynamic_filter: bool,
    /// From the table's schema.
    pub(super) projection: ProjectionExprs,
    /// Of the projection's results, in the mode `Partial`.
    pub(super) aggregate: Option<AggregateExec>,
}

impl Fragment {
    /// The rows of `plan`, if all that stands between it and a Fletch scan can be folded.
    pub(super) fn of_rows(plan: &dyn ExecutionPlan) -> Result<Option<Self>> {
        if let Some(scan) = FletchScan::config(plan) {
            let filter = scan.file_source.filter();
            let conjuncts = filter.iter().flat_map(split_conjunction).cloned();
            let (dynamic, filters): (Vec<_>, _) = conjuncts.partition(is_dynamic);
            let is_ours = scan.file_source.is::<FletchSource>();
            return Ok(scan.file_source.projection().filter(|_| is_ours).map(|projection| Self {
                scan: scan.clone(),
                filters,
                had_dynamic_filter: !dynamic.is_empty(),
                projection: projection.clone(),
                aggregate: None,
            }));
        }
        let is_shuffle = |shuffle: &RepartitionExec| {
            !matches!(shuffle.partitioning(), Partitioning::RoundRobinBatch(_))
        };
        let folds = plan.is::<ProjectionExec>()
            || plan.is::<FilterExec>() && plan.fetch().is_none()
            || plan.downcast_ref().is_some_and(|shuffle| !is_shuffle(shuffle));
        let input =
            plan.children().first().filter(|_| folds).map(|input| Self::of_rows(input.as_ref()));
        let Some(mut fragment) = input.transpose()?.flatten() else { return Ok(None) };
        if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            fragment.projection = fragment.projection.try_merge(projection.projection_expr())?;
        } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
            let predicate = fragment.projection.unproject_expr(filter.predicate())?;
            fragment.filters.extend(
                split_conjunction(&predicate).into_iter().filter(|term| !is_dynamic(term)).cloned(),
            );
            if let Some(kept) = filter.projection() {
                let kept = ProjectionExprs::from_indices(kept, &filter.input().schema());
                fragment.projection = fragment.projection.try_merge(&kept)?;
            }
        }
        Ok(Some(fragment))
    }

    /// Whether its aggregate should have few groups, by the bounds of its keys. A key that is made of
    /// strings has a group for each entry of their dictionaries, whatever it computes from them.
    pub(super) fn has_few_groups(&self) -> bool {
        let keys = self.aggregate.iter().flat_map(|aggregate| aggregate.group_expr().input_exprs());
        let statistics = self.scan.statistics();
        let values = |key: Expr| {
            let key = self.projection.unproject_expr(&key).ok()?;
            if key.data_type(self.table_schema()).ok()? == DataType::Boolean {
                return Some(1);
            }
            let of_columns = columns_of([&key]).into_iter().map(|index| self.groups_of(index));
            if let Some(groups) = of_columns.product::<Option<f64>>() {
                return Some(groups as usize);
            }
            let bounds = statistics.column_statistics.get(key.downcast_ref::<Column>()?.index())?;
            bounds.max_value.get_value()?.distance(bounds.min_value.get_value()?)?.checked_add(1)
        };
        keys.map(values)
            .try_fold(1, |groups: usize, values| groups.checked_mul(values?))
            .is_some_and(|groups| groups <= FEW_GROUPS)
    }

    /// About how many groups a column of strings makes. Booleans and partition columns count as one,
    /// and other columns give `None`.
    fn groups_of(&self, column: usize) -> Option<f64> {
        let data_type = self.table_schema().field(column).data_type();
        let is_partition = column >= self.scan.file_schema().fields().len();
        if is_partition || data_type == &DataType::Boolean {
            return Some(1.0);
        }
        has_dictionary(data_type).then(|| distinct_values(&self.scan, column))
    }

    pub(super) fn table_schema(&self) -> &SchemaRef {
        self.scan.file_source.table_schema().table_schema()
    }

    /// The same work on the CPU, for one file or some of its row groups.
    pub(super) fn on_cpu(&self, file: PartitionedFile) -> Result<Arc<dyn ExecutionPlan>> {
        self.to_plan(vec![FileGroup::new(vec![file])])
    }

    pub(super) fn to_plan(&self, files: Vec<FileGroup>) -> Result<Arc<dyn ExecutionPlan>> {
        let source = self.source().with_work(self.projection.clone(), self.filters.clone());
        let scan = FileScanConfigBuilder::from(self.scan.clone())
            .with_source(Arc::new(source))
            .with_file_groups(files)
            .with_statistics(Statistics::new_unknown(self.table_schema()))
            .with_output_ordering(Vec::new())
            .with_output_partitioning(None);
        let scan = FletchScan::exec(scan.build());
        match &self.aggregate {
            Some(aggregate) => fuse(Arc::new(partial(aggregate, scan)?)),
            None => Ok(scan),
        }
    }

    pub(super) fn source(&self) -> &FletchSource {
        self.scan.file_source.downcast_ref().expect("only Fletch's scans become fragments")
    }
}
