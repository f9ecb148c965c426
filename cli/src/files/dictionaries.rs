//! Gives each dictionary column one dictionary that only grows, as the Arrow IPC file format
//! requires. In every other format, a batch may bring a dictionary of its own.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt64Array, make_array,
};
use arrow::compute::{CastOptions, cast_with_options, concat, take};
use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::row::{RowConverter, SortField};

/// The dictionaries written so far, by the place of their field in the schema.
#[derive(Default)]
pub(super) struct Dictionaries(HashMap<Vec<usize>, Dictionary>);

impl Dictionaries {
    /// Returns the same rows, with dictionaries that extend those of the earlier batches.
    pub(super) fn unify(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = batch.columns().to_vec();
        for (index, field) in batch.schema_ref().fields().iter().enumerate() {
            if has_dictionary(field) {
                let data = self.visit(vec![index], field, columns[index].to_data());
                columns[index] =
                    make_array(data.with_context(|| format!("column {:?}", field.name()))?);
            }
        }
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(batch.schema(), columns, &options)?)
    }

    fn visit(&mut self, place: Vec<usize>, field: &Field, data: ArrayData) -> Result<ArrayData> {
        if let Some(ordered) = field.dict_is_ordered() {
            let array = make_array(data);
            let values = array.as_any_dictionary().values();
            let dictionary = self.0.entry(place).or_insert_with(|| Dictionary::new(values));
            return dictionary.rekey(&array, ordered);
        }
        if !has_dictionary(field) {
            return Ok(data);
        }
        let mut child_data = data.child_data().to_vec();
        for (index, child) in children(field.data_type()).into_iter().enumerate() {
            let place = [place.as_slice(), &[index]].concat();
            child_data[index] = self.visit(place, child, child_data[index].clone())?;
        }
        Ok(data.into_builder().child_data(child_data).build()?)
    }
}

struct Dictionary {
    values: ArrayRef,
    /// Where each of `values` stands, by its row encoding. Built when a second dictionary comes.
    positions: HashMap<Box<[u8]>, u64>,
    /// The latest batch's dictionary, and the key in `values` of each of its entries. Batches
    /// mostly share their dictionary, so this is worked out once for many.
    latest: ArrayData,
    keys: Option<ArrayRef>,
}

impl Dictionary {
    fn new(values: &ArrayRef) -> Self {
        Self {
            values: Arc::clone(values),
            positions: HashMap::new(),
            latest: values.to_data(),
            keys: None,
        }
    }

    fn rekey(&mut self, array: &ArrayRef, ordered: bool) -> Result<ArrayData> {
        let dictionary = array.as_any_dictionary();
        let entries = dictionary.values().to_data();
        if !self.latest.ptr_eq(&entries) && self.latest != entries {
            let keys = self.extend(dictionary.values())?;
            ensure!(
                !ordered || keys.values().is_sorted(),
                "its ordered dictionary changes order, which an .arrow file cannot hold; write .arrows"
            );
            let strict = CastOptions { safe: false, ..CastOptions::default() };
            let keys = cast_with_options(&keys, dictionary.keys().data_type(), &strict).context(
                "its dictionaries together outgrow its key type, and an .arrow file holds only one; \
                 write .arrows",
            )?;
            self.keys = Some(keys);
        }
        self.latest = entries;
        let keys = match &self.keys {
            Some(keys) => take(keys, dictionary.keys(), None)?.to_data(),
            None => dictionary.keys().to_data(),
        };
        let builder = keys.into_builder().data_type(array.data_type().clone());
        Ok(builder.child_data(vec![self.values.to_data()]).build()?)
    }

    /// Appends the entries that are new, and returns the position of every entry.
    fn extend(&mut self, entries: &ArrayRef) -> Result<UInt64Array> {
        let converter = RowConverter::new(vec![SortField::new(entries.data_type().clone())])?;
        let encode = |values: &ArrayRef| converter.convert_columns(std::slice::from_ref(values));
        if self.positions.is_empty() {
            for (row, position) in encode(&self.values)?.iter().zip(0..) {
                self.positions.entry(row.data().into()).or_insert(position);
            }
        }
        let (mut keys, mut new) = (Vec::new(), Vec::new());
        for (row, index) in encode(entries)?.iter().zip(0_u64..) {
            keys.push(*self.positions.entry(row.data().into()).or_insert_with(|| {
                new.push(index);
                (self.values.len() + new.len() - 1) as u64
            }));
        }
        if !new.is_empty() {
            self.values = concat(&[&self.values, &take(entries, &UInt64Array::from(new), None)?])?;
        }
        Ok(keys.into())
    }
}

fn has_dictionary(field: &Field) -> bool {
    matches!(field.data_type(), DataType::Dictionary(..))
        || children(field.data_type()).into_iter().any(|child| has_dictionary(child))
}

/// The fields of a nested type, in the order of its child arrays.
pub(crate) fn children(data_type: &DataType) -> Vec<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => vec![item],
        FixedSizeList(item, _) | Map(item, _) => vec![item],
        Struct(fields) => fields.iter().collect(),
        Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
        RunEndEncoded(ends, values) => vec![ends, values],
        _ => Vec::new(),
    }
}
