//! Writes a Parquet file, for the tables that Parquet can hold.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, IntervalUnit, Schema, SchemaRef};
use fletch_codec::AtomicFile;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;

use crate::dictionaries::children;
use crate::parquet_types::without_unfit_dictionaries;

/// Bounds the memory that the writer holds when rows are wide.
const ROW_GROUP_BYTES: usize = 128 << 20;

pub(crate) struct ParquetWriter {
    writer: ArrowWriter<AtomicFile>,
    schema: SchemaRef,
}

impl ParquetWriter {
    pub(crate) fn try_new(file: AtomicFile, schema: &Schema) -> Result<Self> {
        ensure!(!schema.fields().is_empty(), "Parquet cannot hold a table with no columns");
        let mut fields = Vec::new();
        for (old, field) in schema.fields().iter().zip(without_unfit_dictionaries(schema).fields())
        {
            let (name, data_type) = (field.name(), field.data_type());
            if data_type != old.data_type() {
                eprintln!("warning: column {name:?}: it is written as {data_type}");
            } else if field.dict_is_ordered() == Some(true) {
                // The library rebuilds dictionaries in the order of first use.
                eprintln!("warning: column {name:?}: its dictionary is written as unordered");
            }
            let field = field.as_ref().clone().with_dict_is_ordered(false);
            check(&field).with_context(|| format!("column {name:?}"))?;
            fields.push(field);
        }
        let schema = Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(3)?))
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
        let writer = ArrowWriter::try_new(file, Arc::clone(&schema), Some(properties.build()))?;
        Ok(Self { writer, schema })
    }

    pub(crate) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = batch.columns().iter().zip(self.schema.fields()).map(|(column, field)| {
            cast(column, field.data_type()).with_context(|| format!("column {:?}", field.name()))
        });
        let batch =
            RecordBatch::try_new(Arc::clone(&self.schema), columns.collect::<Result<_>>()?)?;
        Ok(self.writer.write(&batch)?)
    }

    pub(crate) fn commit(self) -> Result<()> {
        Ok(self.writer.into_inner()?.commit()?)
    }
}

/// Refuses at once, and by name, what the library would refuse late or would change.
fn check(field: &Field) -> Result<()> {
    let unfit = match field.data_type() {
        DataType::Union(..) => "a union",
        DataType::Interval(IntervalUnit::MonthDayNano) => "an interval in nanoseconds",
        DataType::FixedSizeBinary(0) => "binary of size 0",
        DataType::Struct(fields) if fields.is_empty() => "a struct with no fields",
        _ if field.dict_is_ordered() == Some(true) => "a nested ordered dictionary",
        other => return children(other).into_iter().try_for_each(|child| check(child)),
    };
    bail!("Parquet cannot hold {unfit}; write .arrow or .arrows instead")
}
