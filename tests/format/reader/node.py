"""Nodes: the rows of each type."""

from collections.abc import Sequence

from .chunk import Chunk, Value, check_starts
from .cursor import signed
from .errors import require
from .integers import cut, read_integers, read_lengths, repeat_runs
from .mask import Mask, read_mask, read_ranks
from .schema import UNITS, Type
from .strings import read_strings
from .tables import look_up
from .values import read_values

# The bytes in each limb.
LIMBS = {
    **{f"{kind}{8 * size}": [size] for kind in ("Int", "UInt") for size in (1, 2, 4, 8)},
    **{f"Float{8 * size}": [size] for size in (2, 4, 8)},
    **{name: [4] for name in ("Date32", "Time32(s)", "Time32(ms)", "YearMonth", "Decimal32")},
    **{name: [8] for name in ("Date64", "Time64(us)", "Time64(ns)", "Timestamp", "Decimal64")},
    **{f"Duration({unit})": [8] for unit in UNITS},
    "DayTime": [4, 4],
    "MonthDayNano": [4, 4, 8],
}


def read_node(chunk: Chunk, type: Type, n: int) -> list[Value]:
    chunk.context.seen.add(f"type {type.name}")
    match type.name:
        case "Null":
            return [None] * n
        case "Union":
            return _read_union(chunk, type, n)
        case "RunEndEncoded":
            starts = read_mask(chunk, n)
            runs = read_node(chunk, type.children[1].type, read_ranks(chunk, starts))
            return repeat_runs(starts, runs)
    valid = read_mask(chunk, n)
    return [row if bit else None for row, bit in zip(_read_rows(chunk, type, valid), valid.bits)]


def _read_rows(chunk: Chunk, type: Type, valid: Mask) -> Sequence[Value]:
    n, children = len(valid.bits), [child.type for child in type.children]
    match type.name:
        case "Boolean":
            return [bool(bit) for bit in read_mask(chunk, n).bits]
        case name if "Utf8" in name or "Binary" in name:
            rows = read_strings(chunk, "Utf8" in name, valid)
            (size,) = type.parameters or (0,)
            assert isinstance(size, int)
            nulls = (row for row, bit in zip(rows, valid.bits) if not bit)
            require(
                all(row == bytes(size) for row in nulls), "null strings that are empty or zeros"
            )
            return rows
        case "Decimal128" | "Decimal256":
            return _read_wide_decimals(chunk, 16 if type.name == "Decimal128" else 32, valid)
        case "List" | "LargeList" | "ListView" | "LargeListView" | "Map":
            lengths = read_lengths(chunk, valid)
            require(all(bit or not n for bit, n in zip(valid.bits, lengths)), "empty null lists")
            return cut(read_node(chunk, children[0], sum(lengths)), lengths)
        case "FixedSizeList":
            (size,) = type.parameters
            assert isinstance(size, int)
            return cut(read_node(chunk, children[0], n * size), [size] * n)
        case "Struct":
            members = [read_node(chunk, child, n) for child in children]
            return [[member[row] for member in members] for row in range(n)]
        case "Dictionary":
            table = chunk.context.table(chunk.header.u32(), children[1])
            keys = read_integers(chunk, LIMBS[children[0].name][0], valid)
            return [look_up(table, key) if bit else None for key, bit in zip(keys, valid.bits)]
        case name:
            return _read_limbs(chunk, LIMBS[name], name, valid)


def _read_limbs(chunk: Chunk, sizes: list[int], name: str, valid: Mask) -> list[bytes]:
    limbs = [
        [value.to_bytes(size, "little") for value in read_values(chunk, size, name, valid)]
        for size in sizes
    ]
    return [b"".join(row) for row in zip(*limbs)]


def _read_wide_decimals(chunk: Chunk, size: int, valid: Mask) -> list[bytes]:
    stored = chunk.header.u8()
    require(stored in (8, 16, 32) and stored <= size, "8, 16 or 32 stored bytes")
    chunk.context.seen.add(f"decimal of {size} in {stored}")
    rows = _read_limbs(chunk, [16, 16] if stored == 32 else [stored], "Decimal", valid)
    numbers = (signed(int.from_bytes(row, "little"), stored) for row in rows)
    return [number.to_bytes(size, "little", signed=True) for number in numbers]


def _read_union(chunk: Chunk, type: Type, n: int) -> list[Value]:
    dense, *type_ids = type.parameters
    chunk.context.seen.add("union dense" if dense else "union sparse")
    ids = read_integers(chunk, 1, Mask("all", [1] * n))
    require(set(ids) <= set(type_ids), "known type ids")
    rows: list[Value] = [None] * n
    for type_id, child in zip(type_ids, type.children):
        own = [row for row in range(n) if ids[row] == type_id]
        if dense:
            count = chunk.header.u32()
            check_starts(chunk.starts(n), count, [int(i == type_id) for i in ids])
        values = read_node(chunk, child.type, len(own) if dense else n)
        for k, row in enumerate(own):
            rows[row] = (ids[row], values[k if dense else row])
    return rows
