"""Fields and types."""

from dataclasses import dataclass

from .cursor import Cursor, signed
from .errors import Damaged, require

UNITS = ["s", "ms", "us", "ns"]

# In the order of their tags.
NAMES = [
    *["Null", "Boolean", "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64"],
    *["Float16", "Float32", "Float64", "Date32", "Date64"],
    *["Time32(s)", "Time32(ms)", "Time64(us)", "Time64(ns)"],
    *[f"Duration({unit})" for unit in UNITS],
    *["YearMonth", "DayTime", "MonthDayNano"],
    *["Binary", "LargeBinary", "BinaryView", "Utf8", "LargeUtf8", "Utf8View"],
    *["Timestamp", "Decimal32", "Decimal64", "Decimal128", "Decimal256", "FixedSizeBinary"],
    *["List", "LargeList", "ListView", "LargeListView", "FixedSizeList", "Map", "Struct"],
    *["Union", "Dictionary", "RunEndEncoded"],
]


@dataclass(frozen=True)
class Type:
    name: str
    # The scalar parameters, in the format's order. A union has `dense` and then its type ids.
    parameters: tuple[int | str | None, ...] = ()
    # A dictionary's key and value types are children without names.
    children: tuple["Field", ...] = ()


@dataclass(frozen=True)
class Field:
    name: str
    type: Type
    nullable: bool = True
    ordered: bool = False
    metadata: tuple[tuple[str, str], ...] = ()


def read_metadata(cursor: Cursor) -> tuple[tuple[str, str], ...]:
    pairs = tuple((cursor.string(), cursor.string()) for _ in range(cursor.u32()))
    keys = [key.encode() for key, _ in pairs]
    require(keys == sorted(set(keys)), "rising keys")
    return pairs


def read_field(cursor: Cursor, name: str) -> Field:
    flags = cursor.u8()
    require(flags < 4, "known field flags")
    metadata = read_metadata(cursor)
    return Field(name, _read_type(cursor), bool(flags & 1), bool(flags & 2), metadata)


def _read_child(cursor: Cursor) -> Field:
    return read_field(cursor, cursor.string())


def _read_type(cursor: Cursor) -> Type:
    tag = cursor.u8()
    if tag >= len(NAMES):
        raise Damaged(f"unknown type {tag}")
    match name := NAMES[tag]:
        case "Timestamp":
            unit = cursor.u8()
            require(unit < len(UNITS), "a time unit")
            return Type(name, (UNITS[unit], cursor.string() if cursor.flag() else None))
        case "Decimal32" | "Decimal64" | "Decimal128" | "Decimal256":
            return Type(name, (cursor.u8(), signed(cursor.u8(), 1)))
        case "FixedSizeBinary":
            return Type(name, (cursor.u32(),))
        case "List" | "LargeList" | "ListView" | "LargeListView":
            return Type(name, (), (_read_child(cursor),))
        case "FixedSizeList":
            return Type(name, (cursor.u32(),), (_read_child(cursor),))
        case "Map":
            return Type(name, (cursor.flag(),), (_read_child(cursor),))
        case "Struct":
            return Type(name, (), tuple(_read_child(cursor) for _ in range(cursor.u32())))
        case "Union":
            dense = cursor.flag()
            members = [(cursor.u8(), _read_child(cursor)) for _ in range(cursor.u32())]
            return Type(name, (dense, *(i for i, _ in members)), tuple(f for _, f in members))
        case "Dictionary":
            return Type(name, (), (Field("", _read_type(cursor)), Field("", _read_type(cursor))))
        case "RunEndEncoded":
            return Type(name, (), (_read_child(cursor), _read_child(cursor)))
        case _:
            return Type(name)
