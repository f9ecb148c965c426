//! Estimates for tables, from what their files record.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{ColumnStatistics, ScalarValue};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::physical_expr::{conjunction_opt, split_conjunction};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use fletch_codec::Sketch;

use super::{ColumnEstimate, Estimate};
use crate::FletchSource;
use crate::optimizer::statistics::{Facts, ROW_OVERHEAD};
use crate::scan::bind::{Expr, columns_of};
use crate::scan::exec::FletchScan;
use crate::scan::filter::is_dynamic;
use crate::table::metadata::Metadata;

/// A sketch that comes this near to a column's rows is taken for that of a key.
const KEY_SHARE: f64 = 0.85;

/// A number that orders values, and does not change when they are cast. Moments count in days.
pub(crate) fn number(value: &ScalarValue) -> Option<f64> {
    use ScalarValue::*;
    const DAY_SECONDS: f64 = 86_400.0;
    let number = match value {
        Date32(days) => f64::from((*days)?),
        TimestampSecond(ticks, _) => (*ticks)? as f64 / DAY_SECONDS,
        Date64(ticks) | TimestampMillisecond(ticks, _) => (*ticks)? as f64 / DAY_SECONDS / 1e3,
        TimestampMicrosecond(ticks, _) => (*ticks)? as f64 / DAY_SECONDS / 1e6,
        TimestampNanosecond(ticks, _) => (*ticks)? as f64 / DAY_SECONDS / 1e9,
        _ if value.data_type().is_numeric() => {
            value.cast_to(&DataType::Float64).ok()?.try_into().ok()?
        }
        _ => return None,
    };
    number.is_finite().then_some(number)
}

pub(super) fn of_leaf(plan: &dyn ExecutionPlan) -> Option<Estimate> {
    if let Some(scan) = FletchScan::config(plan) {
        let exprs = Vec::from_iter(scan.file_source.projection()?.expr_iter());
        let schema = scan.file_source.table_schema().table_schema();
        // A join's own filter is left to the estimate of that join.
        let filter = scan.file_source.filter();
        let terms = filter.iter().flat_map(split_conjunction).filter(|term| !is_dynamic(term));
        let filter = conjunction_opt(terms.cloned());
        let mut table = of_table(scan, columns_of(exprs.iter().chain(&filter)))?;
        if let Some(filter) = &filter {
            table = table.filtered(filter);
        }
        return Some(table.projected(exprs, schema));
    }
    let statistics = StatisticsContext::new().compute(plan, &StatisticsArgs::new()).ok()?;
    let rows = (*statistics.num_rows.get_value()? as f64).max(1.0);
    let schema = plan.schema();
    let columns = statistics.column_statistics.iter().zip(schema.fields());
    let columns = columns.map(|(column, field)| of_statistics(column, field.data_type(), rows));
    Some(Estimate { rows, columns: columns.collect() })
}

/// The share of a scan's table that is expected to pass `filter`, which is on the table's schema.
#[cfg(feature = "gpu")]
pub(crate) fn share_of_table(scan: &FileScanConfig, filter: &Expr) -> f64 {
    of_table(scan, columns_of([filter])).map_or(1.0, |mut table| table.narrow(filter))
}

/// About how many values a column of a scan's table has.
#[cfg(feature = "gpu")]
pub(crate) fn distinct_values(scan: &FileScanConfig, column: usize) -> f64 {
    of_table(scan, [column]).map_or(1.0, |table| table.columns[column].distinct)
}

/// For all columns of the table. Those that are `read` get what the footers know.
fn of_table(scan: &FileScanConfig, read: impl IntoIterator<Item = usize>) -> Option<Estimate> {
    let statistics = scan.statistics();
    let rows = (*statistics.num_rows.get_value()? as f64).max(1.0);
    let fields = scan.file_source.table_schema().table_schema().fields();
    let known = statistics.column_statistics.iter().zip(fields);
    let known = known.map(|(column, field)| of_statistics(column, field.data_type(), rows));
    let mut columns = Vec::from_iter(known);

    let files = || scan.file_groups.iter().flat_map(|group| group.iter());
    let cache = scan.file_source.downcast_ref::<FletchSource>()?.cache.as_deref();
    let footers = files().map(|file| Metadata::cached(cache?, &file.object_meta));
    let footers = footers.collect::<Option<Vec<_>>>().unwrap_or_default();
    let stored = scan.file_schema().fields().len();
    for index in read {
        let field = &fields[index];
        if let Some(key) = index.checked_sub(stored) {
            let values = files().filter_map(|file| file.partition_values.get(key));
            let distinct = std::collections::HashSet::<_>::from_iter(values).len().max(1) as f64;
            columns[index] =
                ColumnEstimate { distinct, stored_distinct: distinct, ..columns[index] };
            continue;
        }
        let facts =
            footers.iter().map(|file| file.facts(file.schema.index_of(field.name()).ok()?).ok());
        if let Some(facts) = facts.collect::<Option<Vec<_>>>().filter(|facts| !facts.is_empty()) {
            columns[index] = of_facts(&facts, field.data_type(), columns[index]);
        }
    }
    Some(Estimate { rows, columns })
}

fn of_statistics(column: &ColumnStatistics, data_type: &DataType, rows: f64) -> ColumnEstimate {
    let ends = [&column.min_value, &column.max_value].map(|end| number(end.get_value()?));
    let nulls = column.null_count.get_value().map_or(0.0, |&nulls| nulls as f64);
    let unknown = ColumnEstimate::unknown(data_type, rows);
    let estimate =
        ColumnEstimate { null_share: nulls / rows, bounds: ends[0].zip(ends[1]), ..unknown };
    let distinct =
        column.distinct_count.get_value().map_or(unknown.distinct, |&count| count as f64);
    with_distinct(estimate, data_type, distinct)
}

/// Improves `estimate` by the facts about the column in each file.
fn of_facts(
    files: &[&Facts],
    data_type: &DataType,
    mut estimate: ColumnEstimate,
) -> ColumnEstimate {
    let rows = estimate.stored_rows;
    let bounds = files.iter().filter_map(|facts| facts.bounds);
    estimate.bounds = bounds.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    let merged = files.iter().try_fold(Sketch::default(), |mut all, facts| {
        all.merge(facts.sketch.as_ref()?);
        Some(all)
    });
    let bytes = files.iter().filter_map(|facts| facts.statistics.byte_size.get_value());
    let stored_bytes = bytes.sum::<usize>() as f64 / rows - ROW_OVERHEAD as f64;
    if data_type.is_string() {
        // Text is stored in about half of its bytes.
        estimate.bytes = ROW_OVERHEAD as f64 + 2.0 * stored_bytes.max(0.0);
    }
    let distinct = match merged {
        Some(sketch) => sketch.estimate(),
        // Strings have about as many common values as their bits can tell apart. But a column of less
        // than one bit may be sorted, and not short of values.
        None if data_type.is_string() => (8.0 * stored_bytes).max(1.0).exp2(),
        None => estimate.distinct,
    };
    with_distinct(estimate, data_type, distinct)
}

fn with_distinct(estimate: ColumnEstimate, data_type: &DataType, distinct: f64) -> ColumnEstimate {
    let valid = estimate.stored_rows * (1.0 - estimate.null_share);
    let is_whole = data_type.is_integer() || data_type == &DataType::Date32;
    let room = estimate.bounds.filter(|_| is_whole).map(|(least, greatest)| greatest - least + 1.0);
    let most = room.map_or(valid, |room| room.min(valid));
    let distinct = if distinct > KEY_SHARE * most { most } else { distinct }.max(1.0);
    ColumnEstimate { distinct, stored_distinct: distinct, ..estimate }
}
