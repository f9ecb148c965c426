"""The three regions of a chunk."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import TypeVar

from .cursor import Cursor, ceil_div
from .errors import require
from .schema import Type
from .segment import close_segment

TILE = 1024
Item = TypeVar("Item")

# A row. Fixed-width values are Arrow's bytes, so that they compare bit for bit. Lists and structs
# are lists, and a union is its type id and value. Dictionaries and runs are spelled out.
Value = None | bool | bytes | list["Value"] | tuple[int, "Value"]

# Some integers, and the bytes of each.
Integers = tuple[list[int], int]

# Turns a Zstandard frame into the given number of bytes. The standard library has no such thing.
Unzstd = Callable[[bytes, int], bytes]


@dataclass(frozen=True)
class Context:
    """What a chunk needs from outside itself."""

    table: Callable[[int, Type], list[Value]]
    unzstd: Unzstd | None
    # Collects the name of each form that is met, such as "mask flips".
    seen: set[str]
    # Those of the chunk that this one refers to.
    base: Integers | None


class Chunk:
    def __init__(self, payload: Cursor, context: Context) -> None:
        self.context = context
        self.rows, header_length, index_length = payload.uints(4, 3)
        self.header = payload.split(header_length)
        payload.pad(16)
        self._index = payload.split(index_length)
        payload.pad(128)
        self._bulk = payload
        # Those that were read last, unless they have a guess.
        self.latest_integers: Integers | None = None

    def choose(self, what: str, names: list[str]) -> str:
        """Reads a `u8` that picks one of `names`."""
        number = self.header.u8()
        require(number < len(names), f"a known {what}, not {number}")
        self.context.seen.add(f"{what} {names[number]}")
        return names[number]

    def index(self, size: int, count: int) -> list[int]:
        self._index.pad(16)
        return self._index.uints(size, count)

    def bulk(self, length: int, multiple: int = 16) -> bytes:
        self._bulk.pad(multiple)
        return self._bulk.take(length)

    def starts(self, n: int) -> list[int]:
        starts = self.index(4, ceil_div(n, TILE) + 1)
        require(starts[0] == 0 and starts == sorted(starts), "starts that rise from 0")
        return starts

    def close(self) -> None:
        require(self.header.done() and self._index.done(), "the end of the header and index")
        close_segment(self._bulk)


def tiles(items: list[Item]) -> list[list[Item]]:
    return [items[at : at + TILE] for at in range(0, len(items), TILE)]


def check_starts(starts: list[int], total: int, amounts: list[int]) -> None:
    """Checks stored totals against each row's amount."""
    require(starts == [0, *accumulate(map(sum, tiles(amounts)))], "starts that match the rows")
    require(starts[-1] == total, "a total that matches the rows")
