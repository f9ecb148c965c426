//! Steers around the dictionaries that the Parquet library cannot read or write correctly.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema};

/// Replaces each such dictionary, at any depth, by its value type.
pub(crate) fn without_unfit_dictionaries(schema: &Schema) -> Schema {
    let fields: Vec<_> = schema.fields().iter().map(field).collect();
    Schema::new_with_metadata(fields, schema.metadata().clone())
}

fn field(field: &FieldRef) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(data_type(field.data_type())))
}

fn data_type(original: &DataType) -> DataType {
    use DataType::*;
    match original {
        Dictionary(_, values) => match values.as_ref() {
            Utf8 | LargeUtf8 | Binary | LargeBinary | Float32 | Float64 => original.clone(),
            values if values.is_integer() => original.clone(),
            values => data_type(values),
        },
        List(item) => List(field(item)),
        LargeList(item) => LargeList(field(item)),
        ListView(item) => ListView(field(item)),
        LargeListView(item) => LargeListView(field(item)),
        FixedSizeList(item, size) => FixedSizeList(field(item), *size),
        Map(entries, sorted) => Map(field(entries), *sorted),
        Struct(fields) => Struct(fields.iter().map(field).collect()),
        RunEndEncoded(ends, values) => RunEndEncoded(Arc::clone(ends), field(values)),
        _ => original.clone(),
    }
}
