//! Fields and types as bytes. Each column's field stands alone, so that it can be read alone.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, FieldRef, IntervalUnit, TimeUnit, UnionFields, UnionMode};

use crate::arrays::children::child_fields;
use crate::error::ensure;
use crate::limits::MAX_NESTING;
use crate::segment::{Cursor, Put};
use crate::{Error, Result};

const UNITS: [TimeUnit; 4] =
    [TimeUnit::Second, TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond];

/// The types without parameters. Each one's tag is its position.
#[rustfmt::skip]
static SIMPLE: [DataType; 32] = {
    use DataType::*;
    use IntervalUnit::*;
    use TimeUnit::*;
    [
        Null, Boolean, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64,
        Float16, Float32, Float64, Date32, Date64,
        Time32(Second), Time32(Millisecond), Time64(Microsecond), Time64(Nanosecond),
        Duration(Second), Duration(Millisecond), Duration(Microsecond), Duration(Nanosecond),
        Interval(YearMonth), Interval(DayTime), Interval(MonthDayNano),
        Binary, LargeBinary, BinaryView, Utf8, LargeUtf8, Utf8View,
    ]
};

const TIMESTAMP: u8 = 32;
const DECIMAL32: u8 = 33;
const DECIMAL64: u8 = 34;
const DECIMAL128: u8 = 35;
const DECIMAL256: u8 = 36;
const FIXED_SIZE_BINARY: u8 = 37;
const LIST: u8 = 38;
const LARGE_LIST: u8 = 39;
const LIST_VIEW: u8 = 40;
const LARGE_LIST_VIEW: u8 = 41;
const FIXED_SIZE_LIST: u8 = 42;
const MAP: u8 = 43;
const STRUCT: u8 = 44;
const UNION: u8 = 45;
const DICTIONARY: u8 = 46;
const RUN_END_ENCODED: u8 = 47;

fn too_deep() -> Error {
    Error::too_large(format_args!(
        "the type is nested more deeply than the limit of {MAX_NESTING} levels"
    ))
}

/// Refuses a type that is too deep, or that `DataType` can spell but Arrow does not allow.
pub(super) fn check_type(data_type: &DataType) -> Result<()> {
    check_level(data_type, 0)?;
    ArrayData::new_empty(data_type).validate_full().map_err(Error::invalid)
}

fn check_level(data_type: &DataType, depth: usize) -> Result<()> {
    use DataType::*;
    if depth > MAX_NESTING {
        return Err(too_deep());
    }
    let is_sound = match data_type {
        Time32(_) | Time64(_) => SIMPLE.contains(data_type),
        Decimal32(precision, _) => (1..=9).contains(precision),
        Decimal64(precision, _) => (1..=18).contains(precision),
        Decimal128(precision, _) => (1..=38).contains(precision),
        Decimal256(precision, _) => (1..=76).contains(precision),
        FixedSizeBinary(size) | FixedSizeList(_, size) => *size >= 0,
        Map(entries, _) => matches!(entries.data_type(), Struct(fields) if fields.len() == 2),
        Union(fields, _) => {
            let (ids, fields): (Vec<_>, Vec<_>) =
                fields.iter().map(|(id, field)| (id, field.clone())).unzip();
            !ids.is_empty() && UnionFields::try_new(ids, fields).is_ok()
        }
        Dictionary(key, value) => {
            check_level(value, depth + 1)?;
            key.is_dictionary_key_type()
        }
        RunEndEncoded(ends, _) => ends.data_type().is_run_ends_type(),
        _ => true,
    };
    child_fields(data_type)
        .iter()
        .try_for_each(|field| check_level(field.data_type(), depth + 1))?;
    if is_sound {
        Ok(())
    } else {
        Err(Error::invalid(format_args!("{data_type} is not a valid Arrow type")))
    }
}

pub(super) fn put_metadata(metadata: &HashMap<String, String>, out: &mut Vec<u8>) {
    let mut pairs: Vec<_> = metadata.iter().collect();
    pairs.sort_unstable();
    out.put_count(pairs.len());
    for (key, value) in pairs {
        out.put_string(key);
        out.put_string(value);
    }
}

pub(super) fn get_metadata(cursor: &mut Cursor) -> Result<HashMap<String, String>> {
    cursor.list(|cursor| Ok((cursor.string()?.into(), cursor.string()?.into())))
}

/// Writes all of a field but its name. Its type must have passed [`check_type`].
pub(super) fn put_field(field: &Field, out: &mut Vec<u8>) {
    out.put(u8::from(field.is_nullable()) | u8::from(field.dict_is_ordered() == Some(true)) << 1);
    put_metadata(field.metadata(), out);
    put_type(field.data_type(), out);
}

fn put_child(field: &Field, out: &mut Vec<u8>) {
    out.put_string(field.name());
    put_field(field, out);
}

fn put_type(data_type: &DataType, out: &mut Vec<u8>) {
    use DataType::*;
    match data_type {
        Timestamp(unit, zone) => {
            let unit = UNITS.iter().position(|known| known == unit).expect("Arrow has four units");
            out.put([TIMESTAMP, unit as u8, zone.is_some().into()]);
            zone.iter().for_each(|zone| out.put_string(zone));
        }
        Decimal32(precision, scale) => out.put([DECIMAL32, *precision, *scale as u8]),
        Decimal64(precision, scale) => out.put([DECIMAL64, *precision, *scale as u8]),
        Decimal128(precision, scale) => out.put([DECIMAL128, *precision, *scale as u8]),
        Decimal256(precision, scale) => out.put([DECIMAL256, *precision, *scale as u8]),
        FixedSizeBinary(size) => {
            out.put(FIXED_SIZE_BINARY);
            out.put(*size);
        }
        List(_) => out.put(LIST),
        LargeList(_) => out.put(LARGE_LIST),
        ListView(_) => out.put(LIST_VIEW),
        LargeListView(_) => out.put(LARGE_LIST_VIEW),
        FixedSizeList(_, size) => {
            out.put(FIXED_SIZE_LIST);
            out.put(*size);
        }
        Map(_, sorted) => out.put([MAP, u8::from(*sorted)]),
        Struct(fields) => {
            out.put(STRUCT);
            out.put_count(fields.len());
        }
        Union(fields, mode) => {
            out.put([UNION, u8::from(*mode == UnionMode::Dense)]);
            out.put_count(fields.len());
            for (id, field) in fields.iter() {
                out.put(id);
                put_child(field, out);
            }
            return;
        }
        Dictionary(key, value) => {
            out.put(DICTIONARY);
            put_type(key, out);
            put_type(value, out);
        }
        RunEndEncoded(ends, _) => {
            out.put(RUN_END_ENCODED);
            put_child(ends, out);
        }
        simple => out
            .put(SIMPLE.iter().position(|other| other == simple).expect("the type was checked")
                as u8),
    }
    child_fields(data_type).iter().for_each(|field| put_child(field, out));
}

/// Reads and checks the field of a column.
pub(super) fn get_column(name: &str, cursor: &mut Cursor) -> Result<Field> {
    let field = get_field(name, cursor, 0)?;
    if !SIMPLE.contains(field.data_type()) {
        check_type(field.data_type()).map_err(Error::corrupt)?;
    }
    Ok(field)
}

fn get_field(name: &str, cursor: &mut Cursor, depth: usize) -> Result<Field> {
    let flags: u8 = cursor.get()?;
    ensure!(flags < 4, "a field has unknown flags");
    let metadata = get_metadata(cursor)?;
    let field = Field::new(name, get_type(cursor, depth)?, flags & 1 != 0);
    Ok(field.with_dict_is_ordered(flags & 2 != 0).with_metadata(metadata))
}

fn get_type(cursor: &mut Cursor, depth: usize) -> Result<DataType> {
    use DataType::*;
    if depth > MAX_NESTING {
        return Err(too_deep());
    }
    let child = |cursor: &mut Cursor| -> Result<FieldRef> {
        get_field(cursor.string()?, cursor, depth + 1).map(Arc::new)
    };
    let flag = |cursor: &mut Cursor| cursor.get::<u8>().map(|flag| flag != 0);
    Ok(match cursor.get()? {
        TIMESTAMP => {
            let unit = UNITS
                .get(usize::from(cursor.get::<u8>()?))
                .ok_or_else(|| Error::corrupt("unknown time unit"))?;
            Timestamp(*unit, flag(cursor)?.then(|| cursor.string()).transpose()?.map(Arc::from))
        }
        DECIMAL32 => Decimal32(cursor.get()?, cursor.get()?),
        DECIMAL64 => Decimal64(cursor.get()?, cursor.get()?),
        DECIMAL128 => Decimal128(cursor.get()?, cursor.get()?),
        DECIMAL256 => Decimal256(cursor.get()?, cursor.get()?),
        FIXED_SIZE_BINARY => FixedSizeBinary(cursor.get()?),
        LIST => List(child(cursor)?),
        LARGE_LIST => LargeList(child(cursor)?),
        LIST_VIEW => ListView(child(cursor)?),
        LARGE_LIST_VIEW => LargeListView(child(cursor)?),
        FIXED_SIZE_LIST => {
            let size = cursor.get()?;
            FixedSizeList(child(cursor)?, size)
        }
        MAP => {
            let sorted = flag(cursor)?;
            Map(child(cursor)?, sorted)
        }
        STRUCT => Struct(cursor.list(child)?),
        UNION => {
            let mode = if flag(cursor)? { UnionMode::Dense } else { UnionMode::Sparse };
            let (ids, fields): (Vec<i8>, Vec<_>) =
                cursor.list(|cursor| Ok((cursor.get::<i8>()?, child(cursor)?)))?;
            Union(UnionFields::try_new(ids, fields).map_err(Error::corrupt)?, mode)
        }
        DICTIONARY => {
            Dictionary(get_type(cursor, depth + 1)?.into(), get_type(cursor, depth + 1)?.into())
        }
        RUN_END_ENCODED => RunEndEncoded(child(cursor)?, child(cursor)?),
        tag => SIMPLE
            .get(usize::from(tag))
            .cloned()
            .ok_or_else(|| Error::corrupt(format_args!("there is no type {tag}")))?,
    })
}
