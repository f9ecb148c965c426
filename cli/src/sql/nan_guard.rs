//! Keeps DataFusion's Parquet scan from trusting the bounds of floats. Those leave NaNs out, so it
//! would skip rows that match, and a table would answer differently as Parquet and as Fletch.

use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::config::ConfigOptions;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::physical_plan::{
    FileScanConfig, FileScanConfigBuilder, FileSource, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::{case, lit};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{conjunction, split_conjunction};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// The first rule comes before any reads statistics, and the last after filters are pushed down.
pub(super) fn around(rules: &[Rule]) -> Vec<Rule> {
    [&[Arc::new(Guard(hide_bounds)) as Rule], rules, &[Arc::new(Guard(hide_terms))]].concat()
}

/// Changes each Parquet scan of a table with floats. It is told which columns they are.
#[derive(Debug)]
struct Guard(fn(FileScanConfig, &ParquetSource, &[bool]) -> Result<FileScanConfig>);

impl PhysicalOptimizerRule for Guard {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let guard = |node: Arc<dyn ExecutionPlan>| {
            let scan = node.downcast_ref::<DataSourceExec>();
            let Some((config, source)) = scan.and_then(|scan| scan.downcast_to_file_source())
            else {
                return Ok(Transformed::no(node));
            };
            let fields = config.file_source().table_schema().table_schema().fields().iter();
            let is_float = Vec::from_iter(fields.map(|field| field.data_type().is_floating()));
            if !is_float.contains(&true) {
                return Ok(Transformed::no(node));
            }
            let config = self.0(config.clone(), source, &is_float)?;
            Ok(Transformed::yes(DataSourceExec::from_data_source(config) as _))
        };
        plan.transform_up(guard).data()
    }

    fn name(&self) -> &str {
        "fletch_nan_guard"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn hide_bounds(
    mut config: FileScanConfig,
    _: &ParquetSource,
    is_float: &[bool],
) -> Result<FileScanConfig> {
    let clear = |statistics: &mut Statistics| {
        for (column, _) in statistics.column_statistics.iter_mut().zip(is_float).filter(|c| *c.1) {
            (column.min_value, column.max_value) = (Precision::Absent, Precision::Absent);
        }
    };
    for group in &mut config.file_groups {
        group.statistics_mut().map(clear);
        for file in 0..group.len() {
            group[file].statistics.as_mut().map(Arc::make_mut).map(clear);
        }
    }
    let mut statistics = config.statistics();
    clear(&mut statistics);
    Ok(FileScanConfigBuilder::from(config).with_statistics(statistics).build())
}

/// Pruning does not look into a `CASE`. The other terms still skip row groups and pages.
fn hide_terms(
    mut config: FileScanConfig,
    source: &ParquetSource,
    is_float: &[bool],
) -> Result<FileScanConfig> {
    let Some(filter) = source.filter() else { return Ok(config) };
    let terms =
        split_conjunction(&filter).into_iter().cloned().map(|term| {
            match collect_columns(&term)
                .iter()
                .any(|column| is_float.get(column.index()) == Some(&true))
            {
                true => case(None, vec![(term, lit(true))], Some(lit(false))),
                false => Ok(term),
            }
        });
    let filter = conjunction(terms.collect::<Result<Vec<_>>>()?);
    config.file_source = Arc::new(source.with_predicate(filter));
    Ok(config)
}
