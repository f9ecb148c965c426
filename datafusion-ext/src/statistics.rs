//! Turns a footer's statistics into the planner's: rows, nulls and sizes.
//!
//! Bounds are withheld, because DataFusion carries them through casts that do not keep order. From
//! exact bounds of 5 and 100, it answers that the least value as text is "5". From inexact ones, it
//! fails to plan a filter above that cast.

use std::collections::HashMap;

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, Statistics};
use datafusion::error::Result;
use fletch_codec::Footer;

use crate::external;
use crate::metadata::Metadata;

/// What a row of variable width costs besides its content: the size of a string view.
const ROW_OVERHEAD: usize = 16;

/// The statistics of one file, for each column of `table`.
pub(crate) fn file_statistics(metadata: &Metadata, table: &Schema) -> Result<Statistics> {
    let footer = &metadata.footer;
    let stored = metadata.schema.fields().iter().enumerate();
    let stored: HashMap<_, _> = stored.map(|(i, f)| (f.name(), (i, f.data_type()))).collect();
    let column_statistics = table
        .fields()
        .iter()
        .map(|field| match stored.get(field.name()) {
            Some(&(index, data_type)) if data_type == field.data_type() => {
                column_statistics(footer, index, data_type).map_err(external)
            }
            // What a missing or retyped column holds is up to the table's expression adapter.
            _ => Ok(ColumnStatistics::new_unknown()),
        })
        .collect::<Result<Vec<_>>>()?;
    let sizes = column_statistics.iter().filter_map(|c| c.byte_size.get_value());
    Ok(Statistics {
        num_rows: Precision::Exact(footer.num_rows() as usize),
        total_byte_size: Precision::Inexact(sizes.sum()),
        column_statistics,
    })
}

fn column_statistics(
    footer: &Footer,
    index: usize,
    data_type: &DataType,
) -> fletch_codec::Result<ColumnStatistics> {
    let rows = footer.num_rows() as usize;
    let stored = footer.statistics(index)?;
    let mut column = ColumnStatistics::new_unknown();
    column.byte_size = match data_type.primitive_width() {
        Some(width) => Precision::Exact(rows * width),
        None => {
            Precision::Inexact(rows * ROW_OVERHEAD + footer.column(index)?.stored_bytes() as usize)
        }
    };
    column.null_count = Precision::Exact(stored.null_counts.values().iter().sum::<u64>() as usize);
    Ok(column)
}
