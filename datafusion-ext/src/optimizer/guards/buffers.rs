//! Keeps the buffers of string views from multiplying through joins.
//!
//! A join concatenates its build side, which lists the buffers of every batch, and each batch that
//! it gives lists them all again. If those batches are another join's build side, the list grows by
//! a factor of their number, and every operator above walks it for each batch.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;

use super::watched::Watched;

type Plan = Arc<dyn ExecutionPlan>;

/// A scan gives one or two. A column with more than this has its text copied into one.
const FEW_BUFFERS: usize = 4;

/// Runs once the plan has its shape.
#[derive(Debug)]
pub(crate) struct CompactBuildSides;

impl PhysicalOptimizerRule for CompactBuildSides {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let plan = plan.transform_up(|node| {
            // The shuffle beneath a partitioned join makes new batches, which list few buffers.
            let shared = node
                .downcast_ref::<HashJoinExec>()
                .filter(|join| *join.partition_mode() == PartitionMode::CollectLeft);
            let Some(join) = shared else { return Ok(Transformed::no(node)) };
            let build = join.left();
            let has_views = build.schema().fields().iter().any(|field| {
                matches!(field.data_type(), DataType::Utf8View | DataType::BinaryView)
            });
            if !has_views || !build.exists(|below| Ok(may_list_many(below)))? {
                return Ok(Transformed::no(node));
            }
            let build = Watched::plan(Arc::clone(build), |rows| rows.map(compacted));
            let inputs = vec![build, Arc::clone(join.right())];
            replace_children_if_necessary(node, inputs).map(Transformed::yes)
        });
        Ok(plan?.data)
    }

    fn name(&self) -> &str {
        "fletch_compact_build_sides"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Whether it is a join, or gives the rows of another stage. Those skip the network, and its copying,
/// if the same worker has made them.
fn may_list_many(plan: &Plan) -> bool {
    plan.is::<HashJoinExec>() || (plan.children().is_empty() && !plan.is::<DataSourceExec>())
}

fn compacted(input: SendableRecordBatchStream) -> SendableRecordBatchStream {
    let schema = input.schema();
    let batches = input.map(|batch| {
        let (schema, columns, rows) = batch?.into_parts();
        let columns = columns.into_iter().map(with_few_buffers).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(schema, columns, &options)?)
    });
    Box::pin(RecordBatchStreamAdapter::new(schema, batches))
}

fn with_few_buffers(column: ArrayRef) -> ArrayRef {
    match (column.as_string_view_opt(), column.as_binary_view_opt()) {
        (Some(text), _) if text.data_buffers().len() > FEW_BUFFERS => Arc::new(text.gc()),
        (_, Some(bytes)) if bytes.data_buffers().len() > FEW_BUFFERS => Arc::new(bytes.gc()),
        _ => column,
    }
}
