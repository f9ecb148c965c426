//! The rows of a nested array's children that its own rows use.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, OffsetSizeTrait, downcast_run_array};
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_schema::{DataType, FieldRef};

use crate::rows::push_range;

/// The fields that are stored as child nodes. A dictionary's values and run ends are not.
pub(crate) fn child_fields(data_type: &DataType) -> Vec<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => vec![item],
        FixedSizeList(item, _) | Map(item, _) | RunEndEncoded(_, item) => vec![item],
        Struct(fields) => fields.iter().collect(),
        Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
        _ => Vec::new(),
    }
}

/// For each of [`child_fields`], one or more slices that hold its rows in order. Whatever stands
/// under a null of `array` is left out or made null.
pub(crate) fn children(array: &dyn Array) -> Vec<Vec<ArrayRef>> {
    use DataType::*;
    match array.data_type() {
        List(_) | LargeList(_) | ListView(_) | LargeListView(_) | Map(..) => {
            let mut ranges = Vec::new();
            let items = for_each_list(array, |range| push_range(&mut ranges, range));
            vec![slices(&items, ranges)]
        }
        FixedSizeList(_, size) => {
            let (items, size) = (array.as_fixed_size_list().values(), *size as usize);
            let nulls = array.nulls().map(|nulls| nulls.expand(size));
            vec![vec![hide(&items.slice(0, array.len() * size), nulls.as_ref())]]
        }
        Struct(_) => array
            .as_struct()
            .columns()
            .iter()
            .map(|child| vec![hide(child, array.nulls())])
            .collect(),
        Union(fields, _) => {
            let union = array.as_union();
            let mut ranges = vec![Vec::new(); 128];
            for (row, &id) in union.type_ids().iter().enumerate() {
                let member = union.value_offset(row);
                push_range(&mut ranges[id as usize], member..member + 1);
            }
            let child = |id: i8| match union.offsets() {
                Some(_) => slices(union.child(id), std::mem::take(&mut ranges[id as usize])),
                None => vec![union.child(id).slice(0, array.len())],
            };
            fields.iter().map(|(id, _)| id).map(child).collect()
        }
        RunEndEncoded(..) => downcast_run_array!(
            array => {
                let runs = if array.is_empty() { 0 } else { array.get_end_physical_index() + 1 };
                let first = array.get_start_physical_index();
                vec![vec![array.values().slice(first, runs - first)]]
            },
            _ => unreachable!("run ends are signed integers")
        ),
        _ => Vec::new(),
    }
}

/// Visits the items of each row of a list or map, none for a null, and returns all the items.
pub(crate) fn for_each_list(array: &dyn Array, visit: impl FnMut(Range<usize>)) -> ArrayRef {
    fn walk<O: OffsetSizeTrait>(
        array: &dyn Array,
        starts: &[O],
        sizes: Option<&[O]>,
        visit: impl FnMut(Range<usize>),
    ) {
        let items = |row: usize| match sizes {
            _ if array.is_null(row) => 0..0,
            Some(sizes) => starts[row].as_usize()..(starts[row] + sizes[row]).as_usize(),
            None => starts[row].as_usize()..starts[row + 1].as_usize(),
        };
        (0..array.len()).map(items).for_each(visit);
    }
    if let Some(list) = array.as_list_opt::<i32>() {
        walk(array, list.offsets(), None, visit);
        list.values().clone()
    } else if let Some(list) = array.as_list_opt::<i64>() {
        walk(array, list.offsets(), None, visit);
        list.values().clone()
    } else if let Some(list) = array.as_list_view_opt::<i32>() {
        walk(array, list.offsets(), Some(list.sizes()), visit);
        list.values().clone()
    } else if let Some(list) = array.as_list_view_opt::<i64>() {
        walk(array, list.offsets(), Some(list.sizes()), visit);
        list.values().clone()
    } else {
        walk(array, array.as_map().offsets(), None, visit);
        Arc::new(array.as_map().entries().clone())
    }
}

/// Visits the first row of each run of a run-end encoded array.
pub(crate) fn for_each_run(array: &dyn Array, visit: impl FnMut(usize)) {
    downcast_run_array!(
        array => {
            let starts = std::iter::once(0).chain(array.run_ends().sliced_values().map(|end| end.as_usize()));
            starts.take_while(|&start| start < array.len()).for_each(visit);
        },
        _ => unreachable!("run ends are signed integers")
    );
}

/// An empty slice stands in for none, because it still carries its dictionaries.
fn slices(array: &ArrayRef, ranges: Vec<Range<usize>>) -> Vec<ArrayRef> {
    if ranges.is_empty() {
        return vec![array.slice(0, 0)];
    }
    ranges.into_iter().map(|range| array.slice(range.start, range.len())).collect()
}

/// Whether the type is, or holds, an Arrow dictionary.
pub(crate) fn has_dictionary(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Dictionary(..))
        || child_fields(data_type).iter().any(|field| has_dictionary(field.data_type()))
}

/// Whether Arrow keeps a validity bitmap for the type.
pub(crate) fn has_validity(data_type: &DataType) -> bool {
    !matches!(data_type, DataType::Null | DataType::Union(..) | DataType::RunEndEncoded(..))
}

/// `child`, made null wherever its parent is.
fn hide(child: &ArrayRef, parent: Option<&NullBuffer>) -> ArrayRef {
    match parent {
        Some(parent) if parent.null_count() > 0 && has_validity(child.data_type()) => {
            let hidden = BooleanArray::new(!parent.inner(), None);
            arrow_select::nullif::nullif(child, &hidden).expect("a child is as long as its parent")
        }
        _ => child.clone(),
    }
}
