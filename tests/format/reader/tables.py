"""References to tables."""

from typing import TypeVar

from .chunk import Chunk
from .errors import require
from .schema import Type

Item = TypeVar("Item")


def read_entries(chunk: Chunk, type_name: str) -> list[bytes]:
    """Reads the number of a table that has no nulls, and returns its rows."""
    rows = chunk.context.table(chunk.header.u32(), Type(type_name))
    entries = [row for row in rows if isinstance(row, bytes)]
    require(len(entries) == len(rows), "a table without nulls")
    return entries


def look_up(table: list[Item], code: int) -> Item:
    require(code < len(table), "a code within its table")
    return table[code]
