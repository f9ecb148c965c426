//! Unites the schemas of a table's files.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::catalog::Session;
use datafusion::common::plan_datafusion_err;
use datafusion::error::Result;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectMeta, ObjectStore};

use crate::stored::file_name;

/// A table's files in the order of their paths, and the schema that `load` gives for each.
pub(crate) async fn load_schemas<'a>(
    state: &dyn Session,
    objects: &'a [ObjectMeta],
    load: impl Fn(&'a ObjectMeta) -> BoxFuture<'a, Result<SchemaRef>>,
) -> Result<(Vec<&'a ObjectMeta>, Vec<SchemaRef>)> {
    // Stores list in any order, and the order of the columns must not depend on it.
    let mut objects = Vec::from_iter(objects);
    objects.sort_by_key(|object| &object.location);
    let loads: Vec<_> = objects.iter().copied().map(load).collect();
    let concurrency = state.config_options().execution.meta_fetch_concurrency;
    let schemas = stream::iter(loads).buffered(concurrency.into()).try_collect().await?;
    Ok((objects, schemas))
}

/// The schema of a table of these files, given each one's own.
///
/// Matches columns by name, and widens types where no value changes. A column that some file lacks
/// is null there, so it is nullable.
///
/// Schema metadata describes a file and not the table, so it is left out, as for Parquet.
pub fn merge_schemas(
    store: &dyn ObjectStore,
    objects: &[&ObjectMeta],
    schemas: &[SchemaRef],
) -> Result<Schema> {
    let mut columns: Vec<(Field, usize)> = Vec::new();
    let mut positions = HashMap::new();
    for (object, schema) in objects.iter().zip(schemas) {
        let mut names = HashSet::new();
        for field in schema.fields() {
            let conflict = |cause: &dyn Display| {
                let name = file_name(store, &object.location);
                plan_datafusion_err!("{name}: column {:?}: {cause}", field.name())
            };
            if !names.insert(field.name()) {
                return Err(conflict(&"SQL cannot tell two columns of this name apart"));
            }
            let position = *positions.entry(field.name()).or_insert_with(|| {
                columns.push((field.as_ref().clone(), 0));
                columns.len() - 1
            });
            let (merged, files) = &mut columns[position];
            merge_field(merged, field).map_err(|error| conflict(&error))?;
            *files += 1;
        }
    }
    let fields = columns.into_iter().map(|(field, files)| {
        let nullable = field.is_nullable() || files < schemas.len();
        field.with_nullable(nullable)
    });
    Ok(Schema::new(fields.collect::<Vec<_>>()))
}

fn merge_field(merged: &mut Field, field: &Field) -> Result<(), ArrowError> {
    if merged == field {
        return Ok(());
    }
    let (a, b) = (merged.data_type(), field.data_type());
    match widen(a, b).or_else(|| widen(b, a)) {
        Some(wide) => {
            merged.set_data_type(wide.clone());
            merged.try_merge(&field.clone().with_data_type(wide))
        }
        None => merged.try_merge(field),
    }
}

/// A type that holds every value of `narrow` and of `wide` exactly.
fn widen(narrow: &DataType, wide: &DataType) -> Option<DataType> {
    use DataType::*;
    let (from, to) = (narrow.primitive_width(), wide.primitive_width());
    let both = |kind: fn(&DataType) -> bool| kind(narrow) && kind(wide);
    let same_kind = both(DataType::is_signed_integer)
        || both(DataType::is_unsigned_integer)
        || both(DataType::is_floating);
    match (narrow, wide) {
        _ if same_kind && from < to => Some(wide.clone()),
        _ if narrow.is_unsigned_integer() && wide.is_signed_integer() => {
            let holds = |signed: &DataType| {
                signed.primitive_width() > from && signed.primitive_width() >= to
            };
            [Int16, Int32, Int64].into_iter().find(holds)
        }
        _ if narrow.is_integer() && from <= Some(4) && wide.is_floating() => Some(Float64),
        (Utf8, LargeUtf8 | Utf8View) | (LargeUtf8, Utf8View) => Some(wide.clone()),
        (Binary, LargeBinary | BinaryView) | (LargeBinary, BinaryView) => Some(wide.clone()),
        (&Decimal128(p, s), &Decimal128(q, t)) if s <= t => {
            let whole_digits = (i16::from(p) - i16::from(s)).max(i16::from(q) - i16::from(t));
            let precision = u8::try_from(whole_digits + i16::from(t)).ok()?;
            (precision <= 38).then_some(Decimal128(precision, t))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use DataType::*;

    use super::*;

    #[test]
    fn types_widen_only_without_loss() {
        for (a, b, expected) in [
            (Int8, Int64, Some(Int64)),
            (UInt16, Int8, Some(Int32)),
            (UInt8, Int64, Some(Int64)),
            (Int32, Float32, Some(Float64)),
            (Utf8, Utf8View, Some(Utf8View)),
            (Null, Date32, Some(Date32)),
            (Decimal128(9, 2), Decimal128(5, 4), Some(Decimal128(11, 4))),
            (UInt64, Int8, None),
            (Int64, Float64, None),
            (Int32, Utf8, None),
            (Decimal128(38, 0), Decimal128(2, 1), None),
        ] {
            for (a, b) in [(&a, &b), (&b, &a)] {
                let mut merged = Field::new("x", a.clone(), true);
                let outcome = merge_field(&mut merged, &Field::new("x", b.clone(), true));
                assert_eq!(
                    outcome.ok().map(|()| merged.data_type()),
                    expected.as_ref(),
                    "{a}, {b}"
                );
            }
        }
    }
}
