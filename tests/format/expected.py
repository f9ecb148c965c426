"""What pyarrow holds, in the reader's terms."""

import pyarrow as pa
from reader.schema import Field, Type

NAMES = {
    **{
        f"{kind.lower()}{bits}": f"{kind}{bits}"
        for kind in ("Int", "UInt")
        for bits in (8, 16, 32, 64)
    },
    **{f"duration[{unit}]": f"Duration({unit})" for unit in ("s", "ms", "us", "ns")},
    "null": "Null",
    "bool": "Boolean",
    "date32[day]": "Date32",
    "date64[ms]": "Date64",
    "halffloat": "Float16",
    "float": "Float32",
    "double": "Float64",
    "time32[s]": "Time32(s)",
    "time32[ms]": "Time32(ms)",
    "time64[us]": "Time64(us)",
    "time64[ns]": "Time64(ns)",
    "month_interval": "YearMonth",
    "day_time_interval": "DayTime",
    "month_day_nano_interval": "MonthDayNano",
    "binary": "Binary",
    "large_binary": "LargeBinary",
    "binary_view": "BinaryView",
    "string": "Utf8",
    "large_string": "LargeUtf8",
    "string_view": "Utf8View",
}
LISTS = {
    pa.ListType: "List",
    pa.LargeListType: "LargeList",
    pa.ListViewType: "ListView",
    pa.LargeListViewType: "LargeListView",
}


def metadata_of(metadata):
    return tuple((key.decode(), value.decode()) for key, value in sorted((metadata or {}).items()))


def field_of(field):
    ordered = pa.types.is_dictionary(field.type) and field.type.ordered
    return Field(
        field.name, type_of(field.type), field.nullable, ordered, metadata_of(field.metadata)
    )


def type_of(t):
    children = tuple(field_of(t.field(k)) for k in range(t.num_fields))
    match t:
        case pa.TimestampType():
            return Type("Timestamp", (t.unit, t.tz))
        case _ if pa.types.is_decimal(t):
            return Type(f"Decimal{t.bit_width}", (t.precision, t.scale))
        case pa.FixedSizeBinaryType():
            return Type("FixedSizeBinary", (t.byte_width,))
        case pa.FixedSizeListType():
            return Type("FixedSizeList", (t.list_size,), children)
        case pa.MapType():
            return Type("Map", (t.keys_sorted,), children)
        case pa.StructType():
            return Type("Struct", (), children)
        case pa.UnionType():
            return Type("Union", (t.mode == "dense", *t.type_codes), children)
        case pa.DictionaryType():
            parts = (t.index_type, t.value_type)
            return Type("Dictionary", (), tuple(Field("", type_of(part)) for part in parts))
        case pa.RunEndEncodedType():
            return Type("RunEndEncoded", (), children)
        case _:
            return Type(LISTS.get(type(t)) or NAMES[str(t)], (), children)


def rows_of(array):
    t = array.type
    if isinstance(array, pa.ChunkedArray):
        return [row for chunk in array.chunks for row in rows_of(chunk)]
    if pa.types.is_null(t) or pa.types.is_boolean(t):
        return array.to_pylist()
    if pa.types.is_dictionary(t):
        entries = rows_of(array.dictionary)
        return [None if key is None else entries[key] for key in array.indices.to_pylist()]
    if pa.types.is_run_end_encoded(t):
        ends = array.run_ends.to_pylist()
        runs = zip(rows_of(array.values), [0, *ends], ends)
        return [value for value, start, end in runs for _ in range(start, end)]
    if pa.types.is_union(t):
        members = dict(zip(t.type_codes, (rows_of(array.field(k)) for k in range(t.num_fields))))
        places = array.offsets.to_pylist() if t.mode == "dense" else range(len(array))
        return [(i, members[i][at]) for i, at in zip(array.type_codes.to_pylist(), places)]
    if pa.types.is_struct(t):
        members = [rows_of(member) for member in array.flatten()]
        valid = enumerate(array.is_valid().to_pylist())
        return [[member[row] for member in members] if ok else None for row, ok in valid]
    if pa.types.is_nested(t):
        return [rows_of(row.values) if row.is_valid else None for row in array]
    if "binary" in str(t) or "string" in str(t):
        return [row.encode() if isinstance(row, str) else row for row in array.to_pylist()]
    return array.view(pa.binary(t.byte_width)).to_pylist()


def unzstd(frame, length):
    return pa.decompress(frame, length, "zstd", asbytes=True)
