//! What must be checked before DataFusion's own scan is given a Parquet file.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use datafusion::arrow::array::Array;
use datafusion::arrow::compute::kernels::cmp::{lt, lt_eq};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::stats::Precision;
use datafusion::common::{Statistics, exec_err};
use datafusion::error::Result;
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_expr::expressions::Column;
use fletch_codec::parquet::{ParquetFooter, doubtful_leaves, misreading};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore};

use crate::external;
use crate::optimizer::guards::pruning::values;
use crate::table::schema::is_in_conflict;
use crate::table::stored::{file_name, read_range};

/// The files of a table that are known to be plain.
///
/// Each plan asks about every file. The session's cache may be too small for all their footers, and
/// DataFusion would not fetch those again to plan a scan of plain files.
#[derive(Debug, Default)]
pub(super) struct PlainFiles(Mutex<HashMap<Path, PlainFile>>);

#[derive(Debug)]
struct PlainFile {
    version: ObjectMeta,
    /// The leaves that DataFusion may misread, with their columns, until their values are checked.
    doubtful: Vec<(usize, String)>,
}

impl PlainFiles {
    fn lock(&self) -> MutexGuard<'_, HashMap<Path, PlainFile>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn contains(&self, object: &ObjectMeta) -> bool {
        self.lock().get(&object.location).is_some_and(|known| known.version == *object)
    }

    pub(super) fn insert(&self, object: &ObjectMeta, footer: &ParquetFooter) {
        let leaves = footer.metadata().file_metadata().schema_descr();
        let doubtful = doubtful_leaves(footer.metadata(), footer.schema().fields()).into_iter();
        let doubtful = doubtful.map(|leaf| (leaf, leaves.get_column_root(leaf).name().to_owned()));
        let file = PlainFile { version: object.clone(), doubtful: doubtful.collect() };
        self.lock().insert(object.location.clone(), file);
    }

    /// The file's doubtful leaves within the columns that `is_used` accepts.
    pub(super) fn doubtful(
        &self,
        object: &ObjectMeta,
        is_used: impl Fn(&str) -> bool,
    ) -> Vec<usize> {
        let files = self.lock();
        let doubtful = files.get(&object.location).into_iter().flat_map(|file| &file.doubtful);
        doubtful.filter(|(_, column)| is_used(column)).map(|&(leaf, _)| leaf).collect()
    }

    /// Reads one of those leaves, and fails if DataFusion would change any of its values.
    pub(super) async fn check(
        &self,
        store: &dyn ObjectStore,
        object: &ObjectMeta,
        footer: &ParquetFooter,
        leaf: usize,
    ) -> Result<()> {
        let name = file_name(store, &object.location);
        let column = footer.metadata().file_metadata().schema_descr().get_column_root(leaf).name();
        for group in footer.metadata().row_groups().iter().filter(|group| group.num_rows() > 0) {
            let chunk = group.column(leaf);
            let (start, len) = chunk.byte_range();
            let bytes = read_range(store, object, start..start + len).await;
            let fault =
                bytes.and_then(|b| misreading(chunk, group.num_rows(), b).map_err(external));
            if let Some(fault) = fault.map_err(|error| error.context(format!("reading {name}")))? {
                let setting = match fault.contains("INT96") {
                    true => ", or first SET datafusion.execution.parquet.coerce_int96 = 'us'",
                    false => "",
                };
                return exec_err!(
                    "{name}: column {column:?}: {fault}, which SQL would change. Query the copy \
                     that `fletch convert` writes{setting}"
                );
            }
        }
        if let Some(file) = self.lock().get_mut(&object.location) {
            file.doubtful.retain(|&(other, _)| other != leaf);
        }
        Ok(())
    }
}

/// Parquet's bounds leave NaNs out, and those of an interval mean nothing. No checksum guards them,
/// and DataFusion fails to plan a filter if a minimum is above its maximum.
pub(super) fn drop_false_bounds(statistics: &mut Statistics, table: &Schema) {
    for (column, field) in statistics.column_statistics.iter_mut().zip(table.fields()) {
        let data_type = values(field.data_type());
        let bounds = column.min_value.get_value().zip(column.max_value.get_value());
        if data_type.is_floating()
            || matches!(data_type, DataType::Interval(_))
            || bounds.is_some_and(|(min, max)| min > max)
            || is_in_conflict(field)
        {
            column.min_value = Precision::Absent;
            column.max_value = Precision::Absent;
        }
    }
}

/// Parquet says that each row group is sorted, which DataFusion takes to mean the whole file. That
/// is known to be so if the bounds of the first key follow one another.
pub(super) fn is_sorted_throughout(footer: &ParquetFooter, order: &LexOrdering) -> bool {
    let groups = footer.metadata().row_groups();
    let follow = || {
        let key = order.first();
        let name = key.expr.downcast_ref::<Column>()?.name();
        let file = footer.ordinary();
        let bounds =
            StatisticsConverter::try_new(name, file.schema(), file.parquet_schema()).ok()?;
        let mins = bounds.row_group_mins(groups).ok()?;
        let maxes = bounds.row_group_maxes(groups).ok()?;
        let nulls = bounds.row_group_null_counts(groups).ok()?;
        let pairs = groups.len() - 1;
        let (lower, upper) = match key.options.descending {
            false => (maxes.slice(0, pairs), mins.slice(1, pairs)),
            true => (maxes.slice(1, pairs), mins.slice(0, pairs)),
        };
        // Rows that tie on the first key may be out of order on the next.
        let in_order = if order.len() == 1 { lt_eq(&lower, &upper) } else { lt(&lower, &upper) };
        Some(
            in_order.ok()?.true_count() == pairs
                && nulls.iter().all(|count| count == Some(0))
                && !mins.data_type().is_floating()
                && groups
                    .iter()
                    .all(|group| group.sorting_columns() == groups[0].sorting_columns()),
        )
    };
    groups.len() <= 1 || follow() == Some(true)
}
