"""The bytes of both Parquet modes are as docs/parquet.md says."""

import re
import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import STORED
from expected import field_of, rows_of, unzstd
from reader import File
from reader.segment import crc32c

NAMES = sorted(path.name for path in STORED.glob("*.parquet"))
MARKER = b"FLETCH:compact"
PHYSICAL_TYPES = [
    "BOOLEAN",
    "INT32",
    "INT64",
    "INT96",
    "FLOAT",
    "DOUBLE",
    "BYTE_ARRAY",
    "FIXED_LEN_BYTE_ARRAY",
]


def fingerprint(mode, metadata):
    leaves = range(metadata.num_columns)
    data = struct.pack("<BI", mode == "compact", len(leaves))
    for leaf in map(metadata.schema.column, leaves):
        names = [name.encode() for name in leaf.path.split(".")]
        data += struct.pack("<I", len(names))
        data += b"".join(struct.pack("<I", len(name)) + name for name in names)
        data += bytes([PHYSICAL_TYPES.index(leaf.physical_type)])
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        data += struct.pack("<q", group.num_rows)
        for chunk in map(group.column, leaves):
            data += struct.pack("<qq", chunk.data_page_offset, chunk.total_compressed_size)
    return crc32c(data)


def embedded(path):
    """Finds Fletch's footer through the key-value entry."""
    metadata = pq.read_metadata(path)
    entry = metadata.metadata[b"fletch.footer"].decode()
    mode, offset, length, check = re.fullmatch(r"1 (\w+) (\d+) (\d+) ([0-9a-f]{8})", entry).groups()
    assert f".{mode}" in path.name
    assert int(check, 16) == fingerprint(mode, metadata)
    file = File(path.read_bytes(), end=int(offset) + int(length), unzstd=unzstd)
    assert file.footer.offset == int(offset)
    return file


@pytest.mark.parametrize("name", NAMES)
def test_embedded_columns(folder, name):
    file = embedded(folder / name)
    table = pa.ipc.open_stream(folder / f"{name.split('.')[0]}.arrows").read_all()
    if "some" in name:
        table = table.select(["city", "stop"])
    assert [column.field for column in file.footer.columns] == list(map(field_of, table.schema))
    assert list(map(file.read, file.footer.columns)) == list(map(rows_of, table.columns))


@pytest.mark.parametrize("name", ["trips.compact.parquet", "trips.compact-some.parquet"])
def test_carriers(folder, name):
    data, parquet = (folder / name).read_bytes(), pq.ParquetFile(folder / name)
    group = parquet.metadata.row_group(0)
    chunks = {chunk.path_in_schema: chunk for chunk in map(group.column, range(group.num_columns))}
    for column in embedded(folder / name).footer.columns:
        field, chunk = parquet.schema_arrow.field(column.field.name), chunks[column.field.name]
        assert (field.type, field.nullable) == (pa.binary(), False)
        assert field.metadata[b"ARROW:extension:name"] == b"fletch.compact"
        assert (chunk.compression, chunk.statistics) == ("UNCOMPRESSED", None)

        places = column.tables + column.chunks
        start, n = min(place.offset for place in places), sum(place.length for place in places)
        values = struct.pack("<I14sI14s", 14, MARKER, 142 + n, MARKER)
        first = data.index(values, chunk.dictionary_page_offset) + len(values)
        z = start - first
        assert 0 <= z < 128
        page = data[first : chunk.data_page_offset]
        assert page == bytes(z) + data[start : start + n] + bytes(128 - z)
        # 100 rows: the varint is 198.
        end = chunk.dictionary_page_offset + chunk.total_compressed_size
        assert data[:end].endswith(bytes([1, 0x02, 0x01, 0xC6, 0x01, 0x00]))
