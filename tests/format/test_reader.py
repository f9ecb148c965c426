"""The reader that follows docs/format.md agrees with pyarrow."""

import functools
import os
import random
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import STORED
from expected import field_of, metadata_of, rows_of, unzstd
from reader import (
    Damaged,
    File,
    Unsupported,
    bricks,
    heads,
    integers,
    lc,
    mask,
    schema,
    stream,
    strings,
    values,
)
from reader.footer import ZONE
from reader.segment import crc32c, open_segment

NAMES = sorted(path.stem for path in STORED.glob("*.arrows"))
SCHEMES = ["fl", "afl", "for", "afor", "pfl", "pafl", "adaptive-fl", "aafl"]
SCHEMES += ["delta-afl", "delta-pafl", "delta-aafl"]


@functools.cache
def load(path):
    """A file, and the rows of each of its columns."""
    file = File(path.read_bytes(), unzstd=unzstd)
    return file, [file.read(column) for column in file.footer.columns]


def expected(folder, name):
    return pa.ipc.open_stream(folder / f"{name}.arrows").read_all()


def assert_holds(path, table):
    file, columns = load(path)
    assert file.footer.metadata == metadata_of(table.schema.metadata)
    assert [column.field for column in file.footer.columns] == list(map(field_of, table.schema))
    for name, rows, array in zip(table.column_names, columns, table.columns):
        assert rows == rows_of(array), name


@pytest.mark.parametrize("name", NAMES)
def test_schemas_and_values(folder, name):
    assert_holds(folder / f"{name}.fletch", expected(folder, name))


@pytest.mark.parametrize(
    "scheme", [*SCHEMES, "tiers", "bricks", "zstd", "lc:DIFFMS_4 BIT_4 RZE_1", None]
)
def test_integers_of_any_width_and_sign(tmp_path, scheme):
    rng = random.Random(scheme)
    columns = {}
    for type in [pa.int8(), pa.uint16(), pa.int32(), pa.uint64(), pa.int64(), pa.decimal128(38)]:
        if scheme == "bricks" and type.bit_width > 64:
            continue
        bits = min(type.bit_width, 126)
        for width in {1, bits // 2 + 1, bits - 1, bits}:
            # Each tile is narrower than the one before, and has a few outliers.
            widths = (bits if row % 401 == 7 else width >> row // 1024 for row in range(2077))
            numbers = (rng.getrandbits(w) - 2 ** (width - 1) for w in widths)
            size = type.byte_width
            data = b"".join((number % 256**size).to_bytes(size, "little") for number in numbers)
            columns[f"c{len(columns)}"] = pa.Array.from_buffers(
                type, 2077, [None, pa.py_buffer(data)]
            )
    table, source, target = pa.table(columns), tmp_path / "in.arrows", tmp_path / "out.fletch"
    with pa.ipc.new_stream(source, table.schema) as writer:
        writer.write_table(table)
    flags = [f"--encoding={name}={scheme}" for name in columns if scheme]
    subprocess.run([os.environ["FLETCH"], "convert", source, target, *flags], check=True)
    assert_holds(target, table)


def test_the_stored_files_have_every_form():
    seen = set().union(*(load(STORED / f"{name}.fletch")[0].seen for name in NAMES))
    forms = {
        "type": schema.NAMES,
        "stream": stream.FORMS,
        "packed": [f"{bits} bits" for bits in (8, 16, 32, 64, 128)],
        "option": [f"{1 << k} {present}" for k in range(7) for present in (False, True)],
        "zstd": ["delta False", "delta True", "plane 1", "plane 2", "plane 4", "plane 8"],
        "lc": ["skip", *(f"{name}_{size}" for name in lc.FAMILIES for size in lc.FAMILIES[name])],
        "mask": mask.FORMS,
        "spread": integers.SPREADS,
        "map": values.MAPS,
        "patched": ["alp", "alp-rd", "quantized"],
        "quantized": ["special"],
        "strings": strings.FORMS,
        "tiers": [
            f"{name} {has}"
            for name in ("folded", "delta", "listed", "shift")
            for has in (False, True)
        ],
        "brick": [*bricks.SHAPES, "lag False", "lag True", "holes", "empty"],
        "digits": heads.DIGITS,
        "chunk": ["tiny"],
        "decimal of": ["16 in 8", "16 in 16", "32 in 8", "32 in 16", "32 in 32"],
        "union": ["sparse", "dense"],
    }
    assert seen == {f"{kind} {name}" for kind, names in forms.items() for name in names}


def order_of(type):
    """The key by which bounds compare."""
    if "Utf8" in type.name or "Binary" in type.name:
        return bytes
    return functools.partial(values.sort_key, type.name)


def assert_describes(statistics, type, rows):
    rows = [row[1] if type.name == "Union" else row for row in rows]
    present = [bytes([row]) if isinstance(row, bool) else row for row in rows if row is not None]
    assert statistics.nulls == len(rows) - len(present)
    if statistics.bounds:
        key = order_of(type)
        lower, upper = map(key, statistics.bounds)
        least, greatest = min(map(key, present)), max(map(key, present))
        assert lower <= least and greatest <= upper
        assert statistics.exact == ((lower, upper) == (least, greatest))


@pytest.mark.parametrize("name", NAMES)
def test_statistics_and_zones(folder, name):
    file, columns = load(folder / f"{name}.fletch")
    for column, rows in zip(file.footer.columns, columns):
        for group, part in enumerate(integers.cut(rows, file.footer.rows)):
            assert_describes(column.statistics[group], column.field.type, part)
            for k, zone in enumerate(column.zones.get(group, [])):
                assert_describes(zone, column.field.type, part[k * ZONE : (k + 1) * ZONE])


def sketch_of(rows):
    registers = bytearray(256)
    for row in set(rows) - {None}:
        state = len(row)
        for at in range(0, len(row), 8):
            state ^= int.from_bytes(row[at : at + 8], "little")
            for _ in range(2):
                state = (state ^ state >> 32) * 0x9E3779B97F4A7C15 % 2**64
            state ^= state >> 32
        rank = next((bit for bit in range(56) if state >> bit & 1), 56) + 1
        registers[state >> 56] = max(registers[state >> 56], rank)
    return bytes(registers)


@pytest.mark.parametrize("name", ["trips", "strings", "floats", "row_groups"])
def test_sketches(folder, name):
    file, columns = load(folder / f"{name}.fletch")
    for column, rows in zip(file.footer.columns, columns):
        if all(isinstance(row, bytes | None) for row in rows):
            counted = [] if folder == STORED else rows
            with_empty = [row or b"" for row in counted]
            assert column.sketch in (sketch_of(counted), sketch_of(with_empty)), column.field.name


def test_bloom_filters_and_order(tmp_path):
    table = pa.table({"a": [7, 1, 7, None], "b": ["x", "z", "y", ""]})
    source, target = tmp_path / "in.parquet", tmp_path / "out.fletch"
    pq.write_table(table, source)
    flags = ["--bloom=b", "--sort-by=a:desc", "--sort-by=b"]
    subprocess.run([os.environ["FLETCH"], "convert", source, target, *flags], check=True)
    assert_holds(target, table.take([3, 0, 2, 1]))
    footer = load(target)[0].footer
    assert footer.order == [(0, 3), (1, 0)]
    [], [bucket] = (column.bloom_filters for column in footer.columns)
    bitset = open_segment(target.read_bytes(), bucket.offset, bucket.length).take(2048)
    # Each of the four values sets a bit in each of eight words.
    assert bucket.length == 2176 and int.from_bytes(bitset, "little").bit_count() == 32


def test_the_stored_files_have_every_kind_of_footer_record():
    def column(file, name):
        columns = load(STORED / f"{file}.fletch")[0].footer.columns
        return next(column for column in columns if column.field.name == name)

    assert len(column("blocks", "zones").zones[0]) == 2
    assert column("floats", "lossy_32").error_bound == 0.25
    assert not column("strings", "constant").statistics[0].exact
    assert column("no_rows", "city").tables
    assert column("strings", "table_of_onpair").needs == [[0, 1]]
    for name in ("dictionary", "onpair", "growing"):
        needs = [table for tables in column("row_groups", name).needs for table in tables]
        assert len(set(needs)) < len(needs), f"row groups share a table of {name}"
    assert len(column("row_groups", "growing").tables) > 1


def test_a_column_that_needs_a_feature_is_refused_by_name(folder):
    file = File((folder / "trips.future.fletch").read_bytes(), unzstd=unzstd)
    table = expected(folder, "trips")
    assert [column.field.name for column in file.footer.columns] == table.column_names
    for column, array in zip(file.footer.columns, table.columns):
        if column.field.name == "fare":
            with pytest.raises(Unsupported, match="column fare needs from-the-future"):
                file.read(column)
        else:
            assert file.read(column) == rows_of(array)


def test_zstd_is_refused_by_name_without_a_decompressor():
    file = File((STORED / "blocks.fletch").read_bytes())
    with pytest.raises(Unsupported, match="column zstd_28 needs zstd"):
        file.read(file.footer.columns[-1])


def test_the_checksum_has_the_standard_check_value():
    assert crc32c(b"123456789") == 0xE3069283


def test_every_changed_byte_is_noticed():
    sound = (STORED / "trips.fletch").read_bytes()
    for at in range(len(sound)):
        with pytest.raises((Damaged, Unsupported)):
            file = File(sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :])
            for column in file.footer.columns:
                file.read(column)
