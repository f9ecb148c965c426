"""The trailer, and the footer's sections."""

import struct
from dataclasses import dataclass

from .cursor import Cursor, ceil_div
from .errors import Unsupported, require
from .schema import Field, read_field, read_metadata
from .segment import close_segment, open_segment

MAGIC = b"FLETCH\r\n"
TRAILER = 16
ZONE = 8192
SHAPE, METADATA, NAMES, FIELDS, PLACES, STATISTICS, ZONES, ERROR_BOUNDS, FEATURES = range(1, 10)
SKETCHES, BLOOM_FILTERS, ORDER, REFERENCES = range(10, 14)
REGISTERS = 256


@dataclass(frozen=True)
class Place:
    offset: int
    length: int


@dataclass(frozen=True)
class Statistics:
    nulls: int
    bounds: tuple[bytes, bytes] | None
    exact: bool


@dataclass(frozen=True)
class Column:
    field: Field
    tables: list[Place]
    # For each row group: its chunk, the tables that this needs, and its statistics.
    chunks: list[Place]
    needs: list[list[int]]
    statistics: list[Statistics]
    zones: dict[int, list[Statistics]]
    error_bound: float | None
    features: list[str]
    sketch: bytes
    bloom_filters: list[Place]
    # By row group: the column that its chunk refers to, and the place of that one's chunk.
    bases: dict[int, tuple[int, Place]]


class Footer:
    """The footer whose trailer ends at `end`."""

    def __init__(self, file: bytes, end: int) -> None:
        require(TRAILER <= end <= len(file), "room for a trailer")
        trailer = Cursor(file, end - TRAILER, end)
        length, version = trailer.u32(), trailer.u32()
        require(trailer.take(8) == MAGIC, "the magic number")
        if version != 1:
            raise Unsupported(f"version {version}")
        self.offset = end - TRAILER - length
        segment = open_segment(file, self.offset, length)
        directory = [(segment.u32(), segment.u32()) for _ in range(segment.u32())]
        self.sections = {tag: segment.take(size) for tag, size in directory}
        require(len(self.sections) == len(directory), "each tag once")
        close_segment(segment)

        shape = self._section(SHAPE)
        require(shape.uint(8) == self.offset, "the footer's own offset")
        self._count = shape.u32()
        self.rows = shape.uints(4, shape.u32())
        metadata = self._section(METADATA)
        self.metadata = read_metadata(metadata)
        require(shape.done() and metadata.done(), "the end of a section")
        lists = [self._records(tag) for tag in [*range(NAMES, BLOOM_FILTERS + 1), REFERENCES]]
        self.columns = [self._column(*records) for records in zip(*lists)]
        order = self._section(ORDER)
        # Each key's column and flags.
        self.order: list[tuple[int, int]] = []
        while not order.done():
            self.order.append((order.u32(), order.u8()))

    def _section(self, tag: int) -> Cursor:
        return Cursor(self.sections.get(tag, b""))

    def _records(self, tag: int) -> list[Cursor]:
        section = self._section(tag)
        left_out = section.done() and tag >= ERROR_BOUNDS
        ends = [0] * self._count if left_out else section.uints(4, self._count)
        records = [section.split(end - start) for start, end in zip([0, *ends], ends)]
        require(section.done(), "the end of a list")
        return records

    def _column(self, *records: Cursor) -> Column:
        name, field, places, statistics, zones, bound, features, sketch, bloom, bases = records
        tables = [_read_place(places) for _ in range(places.u32())]
        chunks = [(_read_place(places), places.uints(4, places.u32())) for _ in self.rows]
        column = Column(
            field=read_field(field, name.take(name.end - name.at).decode()),
            tables=tables,
            chunks=[place for place, _ in chunks],
            needs=[needs for _, needs in chunks],
            statistics=[_read_statistics(statistics) for _ in self.rows],
            zones=self._zones(zones),
            error_bound=None if bound.done() else struct.unpack("<d", bound.take(8))[0],
            features=[] if features.done() else [features.string() for _ in range(features.u32())],
            sketch=_read_sketch(sketch),
            bloom_filters=[] if bloom.done() else [_read_place(bloom) for _ in self.rows],
            bases=_read_bases(bases),
        )
        require(all(record.done() for record in records), "the end of a record")
        return column

    def _zones(self, record: Cursor) -> dict[int, list[Statistics]]:
        zones: dict[int, list[Statistics]] = {}
        while not record.done():
            group = record.u32()
            require(max(zones, default=-1) < group < len(self.rows), "rising row groups")
            body = record.split(record.u32())
            zones[group] = [_read_statistics(body) for _ in range(ceil_div(self.rows[group], ZONE))]
            require(body.done(), "the end of the zones")
        return zones


def _read_place(cursor: Cursor) -> Place:
    return Place(cursor.uint(8), cursor.u32())


def _read_bases(cursor: Cursor) -> dict[int, tuple[int, Place]]:
    bases: dict[int, tuple[int, Place]] = {}
    while not cursor.done():
        group = cursor.u32()
        require(max(bases, default=-1) < group, "rising row groups")
        bases[group] = cursor.u32(), _read_place(cursor)
    return bases


def _read_statistics(cursor: Cursor) -> Statistics:
    nulls, kind = cursor.u32(), cursor.u8()
    require(kind <= 2, "a known kind of bounds")
    bounds = (cursor.take(cursor.u8()), cursor.take(cursor.u8())) if kind else None
    return Statistics(nulls, bounds, kind == 1)


def _read_sketch(cursor: Cursor) -> bytes:
    if cursor.end - cursor.at == REGISTERS:
        return cursor.take(REGISTERS)
    registers = bytearray(REGISTERS)
    while not cursor.done():
        number = cursor.u8()
        registers[number] = cursor.u8()
    return bytes(registers)
