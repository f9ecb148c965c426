"""A whole file, a column at a time."""

from .chunk import Chunk, Context, Unzstd, Value
from .errors import Unsupported, require
from .footer import MAGIC, Column, Footer, Place
from .node import read_node
from .schema import Type
from .segment import open_segment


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
        if column.features:
            raise Unsupported(f"column {name} needs {', '.join(column.features)}")
        rows: list[Value] = []
        for count, place, needs in zip(self.footer.rows, column.chunks, column.needs):
            try:
                chunk = self._read_chunk(column, needs, place, column.field.type)
            except Unsupported as error:
                raise Unsupported(f"column {name} needs {error}") from None
            require(len(chunk) == count, "as many rows as the row group has")
            rows += chunk
        return rows

    def _read_chunk(
        self, column: Column, needs: list[int], place: Place, type: Type
    ) -> list[Value]:
        def table(number: int, type: Type) -> list[Value]:
            require(needs == sorted(set(needs)), "rising tables")
            require(number in needs and number < len(column.tables), "a table that is listed")
            others = [other for other in needs if other != number]
            return self._read_chunk(column, others, column.tables[number], type)

        require(place.offset + place.length <= self.footer.offset, "a segment before the footer")
        payload = open_segment(self._data, place.offset, place.length)
        chunk = Chunk(payload, Context(table, self._unzstd, self.seen))
        rows = read_node(chunk, type, chunk.rows)
        chunk.close()
        return rows
