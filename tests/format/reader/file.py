"""A whole file, a column at a time."""

from itertools import accumulate

from .chunk import Chunk, Context, Integers, Unzstd, Value
from .cursor import Cursor, pack, unpack
from .errors import Unsupported, require
from .footer import MAGIC, Column, Footer, Place
from .node import read_node
from .schema import Type
from .segment import close_segment, open_segment

FEATURES = ["bricks", "prefixes", "references", "repeats", "templates", "tiers", "tiny"]


class File:
    """A `.fletch` file, or the columns in a Parquet file whose Fletch trailer ends at `end`."""

    def __init__(self, data: bytes, end: int | None = None, unzstd: Unzstd | None = None) -> None:
        if end is None:
            require(data[:128] == MAGIC.ljust(128, b"\0"), "the header")
        self.footer = Footer(data, len(data) if end is None else end)
        self.seen: set[str] = set()
        self._data = data
        self._unzstd = unzstd

    def read(self, column: Column) -> list[Value]:
        name = column.field.name
        if unknown := [feature for feature in column.features if feature not in FEATURES]:
            raise Unsupported(f"column {name} needs {', '.join(unknown)}")
        rows: list[Value] = []
        for group, count in enumerate(self.footer.rows):
            try:
                chunk, _ = self._read_group(column, group, self._base(column, group))
            except Unsupported as error:
                raise Unsupported(f"column {name} needs {error}") from None
            require(len(chunk) == count, "as many rows as the row group has")
            rows += chunk
        return rows

    def _base(self, column: Column, group: int) -> Integers | None:
        if group not in column.bases:
            return None
        index, place = column.bases[group]
        require(index < len(self.footer.columns), "a base that is a column")
        base = self.footer.columns[index]
        require(place == base.chunks[group], "the base's own place")
        return self._read_group(base, group, None)[1].latest_integers

    def _read_group(
        self, column: Column, group: int, base: Integers | None
    ) -> tuple[list[Value], Chunk]:
        needs, place = column.needs[group], column.chunks[group]
        return self._read_chunk(column, needs, place, column.field.type, base)

    def _read_chunk(
        self, column: Column, needs: list[int], place: Place, type: Type, base: Integers | None
    ) -> tuple[list[Value], Chunk]:
        def table(number: int, type: Type) -> list[Value]:
            require(needs == sorted(set(needs)), "rising tables")
            require(number in needs and number < len(column.tables), "a table that is listed")
            others = [other for other in needs if other != number]
            return self._read_chunk(column, others, column.tables[number], type, None)[0]

        require(place.offset + place.length <= self.footer.offset, "a segment before the footer")
        payload = self._expand(open_segment(self._data, place.offset, place.length))
        chunk = Chunk(payload, Context(table, self._unzstd, self.seen, base))
        rows = read_node(chunk, type, chunk.rows)
        chunk.close()
        return rows, chunk

    def _expand(self, payload: Cursor) -> Cursor:
        """The payload of the segment that a tiny chunk stands for, or else its own."""
        if payload.data[payload.at : payload.at + 4] != b"\xff" * 4:
            return payload
        if self._unzstd is None:
            raise Unsupported("zstd")
        self.seen.add("chunk tiny")
        _, length, frame_length = payload.uints(4, 3)
        require(length <= 65536, "a tiny chunk of at most 64 KiB")
        differences = unpack(self._unzstd(payload.take(frame_length), length), 32, length // 4)
        close_segment(payload)
        return open_segment(pack([word % 2**32 for word in accumulate(differences)], 4), 0, length)
