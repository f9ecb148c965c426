//! Refuses to write a null as a partition, which DataFusion would turn into 0 or an empty string.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{DFSchema, ScalarValue, exec_err};
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, LogicalPlan, Volatility, create_udf};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::prelude::{SessionContext, ident};

use super::table::FileTable;

/// The columns by which a statement partitions the files that it writes.
pub(super) fn keys(plan: &LogicalPlan) -> Vec<String> {
    let table = match plan {
        LogicalPlan::Copy(copy) => return copy.partition_by.clone(),
        LogicalPlan::Dml(insert) => source_as_provider(&insert.target).ok(),
        _ => None,
    };
    let Some(table) = table else { return Vec::new() };
    match (table.downcast_ref::<FileTable>(), table.downcast_ref::<ListingTable>()) {
        (Some(table), _) => table.partition_keys().map(String::from).collect(),
        (_, Some(table)) => {
            table.options().table_partition_cols.iter().map(|(key, _)| key.clone()).collect()
        }
        _ => Vec::new(),
    }
}

/// Checks the rows just before they reach `sink`, where no optimizer can move the check.
pub(super) fn guard(
    context: &SessionContext,
    sink: Arc<dyn ExecutionPlan>,
    key: String,
) -> Result<Arc<dyn ExecutionPlan>> {
    let [rows] = sink.children()[..] else { return Ok(sink) };
    let is_null = ident(&key).is_null();
    let refuse = move |is_null: &[ColumnarValue]| {
        if as_boolean_array(&is_null[0].to_array(1)?)?.true_count() > 0 {
            return exec_err!(
                "column {key:?}: a partition cannot be written for NULL. Give those rows a value \
                 with coalesce, or leave them out"
            );
        }
        Ok(ScalarValue::from(true).into())
    };
    let (flag, volatile) = (DataType::Boolean, Volatility::Volatile);
    let check = create_udf("refuse_null", vec![flag.clone()], flag, volatile, Arc::new(refuse));
    let schema = DFSchema::try_from(rows.schema())?;
    let check = context.create_physical_expr(check.call(vec![is_null]), &schema)?;
    let checked = Arc::new(FilterExec::try_new(check, rows.clone())?);
    replace_children_if_necessary(sink, vec![checked])
}
