"""Other engines read and rewrite Fletch's Parquet files. $FLETCH is the `fletch` program."""

import datetime
import decimal
import math
import os
import subprocess

import duckdb
import polars
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

# More than one of Fletch's row groups.
ROWS = 140_000
MARKER = b"FLETCH:compact"

READERS = {
    "pyarrow": pq.read_table,
    "duckdb": lambda path: duckdb.read_parquet(str(path)).to_arrow_table(),
    "polars": lambda path: polars.read_parquet(path).to_arrow(),
}


def copy_with_duckdb(source, target, clause):
    duckdb.sql(f"COPY (FROM '{source}' {clause}) TO '{target}'")


def with_pyarrow(change):
    return lambda source, target: pq.write_table(change(pq.read_table(source)), target)


def with_polars(change):
    return lambda source, target: change(polars.read_parquet(source)).write_parquet(target)


def keeping_the_entry(source, target):
    """The same rows in another order, under a footer that still has Fletch's entry."""
    table = pq.read_table(source).sort_by([("id", "descending")])
    with pq.ParquetWriter(target, table.schema) as writer:
        writer.write_table(table)
        entry = pq.read_metadata(source).metadata[b"fletch.footer"]
        writer.add_key_value_metadata({"fletch.footer": entry})


REWRITES = {
    "pyarrow-copy": with_pyarrow(lambda table: table),
    "pyarrow-sort": keeping_the_entry,
    "pyarrow-filter": with_pyarrow(lambda table: table.filter(pc.field("id") > 70)),
    "pyarrow-update": with_pyarrow(lambda table: table.set_column(0, "id", pc.negate(table["id"]))),
    "pyarrow-rename": with_pyarrow(lambda table: table.rename_columns({"city": "town"})),
    "pyarrow-drop": with_pyarrow(lambda table: table.drop_columns("level")),
    "duckdb-sort": lambda source, target: copy_with_duckdb(source, target, "ORDER BY id DESC"),
    "duckdb-filter": lambda source, target: copy_with_duckdb(source, target, "WHERE id > 70"),
    "polars-sort": with_polars(lambda frame: frame.sort("id", descending=True)),
    "polars-filter": with_polars(lambda frame: frame.filter(polars.col("id") > 70)),
}


def fletch(*arguments):
    command = [os.environ["FLETCH"], *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def succeed(*arguments):
    result = fletch(*arguments)
    assert result.returncode == 0, result.stderr


def read_with_fletch(path, folder):
    """The table from the file reader and from SQL."""
    converted, queried = folder / "converted.arrow", folder / "queried.arrow"
    succeed("convert", path, converted)
    succeed("sql", "SELECT * FROM t", "--table", f"t={path}", "-o", queried)
    return [pa.ipc.open_file(output).read_all() for output in (converted, queried)]


def assert_same(found, expected):
    """Engines differ in their types for strings and lists, and SQL in the order of rows."""
    assert found.column_names == expected.column_names
    assert found.cast(expected.schema).sort_by("id").equals(expected.sort_by("id"))


@pytest.fixture(scope="module")
def table():
    ids = range(ROWS)
    start = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
    prices = [decimal.Decimal(n * 37 % 9973 - 500) / 100 for n in ids]
    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "city": [None if n % 11 == 0 else ["Oslo", "Lima", "Pūne"][n % 3] for n in ids],
            "level": [math.sin(n / 50) for n in ids],
            "price": pa.array(prices, pa.decimal128(9, 2)),
            "seen": [start + datetime.timedelta(minutes=n) for n in ids],
            "open": [n % 5 == 0 for n in ids],
            "tags": [None if n % 7 == 0 else [n] * (n % 3) for n in ids],
            "point": [{"x": n % 100, "label": f"p{n % 13}"} for n in ids],
        }
    )


@pytest.fixture(scope="module")
def files(table, tmp_path_factory):
    """Dual and compact files of `table`, and two that leave `id` an ordinary column."""
    folder = tmp_path_factory.mktemp("files")
    source = folder / "source.parquet"
    pq.write_table(table, source)
    paths = {"source": source}
    for mode in ("dual", "compact"):
        whole, part = folder / f"{mode}.parquet", folder / f"{mode}-part.parquet"
        succeed("convert", source, whole, "--parquet", mode)
        options = f"'fletch.mode' '{mode}', 'fletch.embed' 'city,level,tags'"
        copy = f"COPY (SELECT * FROM t ORDER BY id) TO '{part}' OPTIONS ({options})"
        succeed("sql", copy, "--table", f"t={source}")
        paths |= {mode: whole, f"{mode}-part": part}
    return paths


@pytest.mark.parametrize("name", ["dual", "dual-part"])
@pytest.mark.parametrize("reader", READERS)
def test_a_dual_file_is_the_ordinary_table(files, table, name, reader):
    assert_same(READERS[reader](files[name]), table)


@pytest.mark.parametrize("reader", READERS)
def test_a_compact_file_cannot_pass_for_values(files, table, reader):
    whole, part = (READERS[reader](files[name]) for name in ("compact", "compact-part"))
    assert whole.shape == part.shape == table.shape
    for column in [*whole.columns, part["city"], part["level"], part["tags"]]:
        values = column.cast(pa.binary())
        assert pc.all(pc.starts_with(values, MARKER), skip_nulls=False).as_py()
    left_out = ["id", "price", "seen", "open", "point"]
    assert_same(part.select(left_out), table.select(left_out))


def test_a_compact_file_has_extension_types_and_statistics(files):
    file = pq.ParquetFile(files["compact-part"])
    assert file.schema_arrow.field("level").metadata[b"ARROW:extension:name"] == b"fletch.compact"
    statistics = file.metadata.row_group(0).column(0).statistics
    assert (statistics.min, statistics.max) == (0, ROWS - 1)


@pytest.mark.parametrize("name", ["dual", "dual-part", "compact", "compact-part"])
def test_fletch_reads_the_table(files, table, name, tmp_path):
    for found in read_with_fletch(files[name], tmp_path):
        assert_same(found, table)


def test_all_readers_see_the_same_bounded_values(files, table, tmp_path):
    path = tmp_path / "bounded.parquet"
    succeed("convert", files["source"], path, "--parquet=dual", "--error-bound=level=abs:0.01")
    embedded, _ = read_with_fletch(path, tmp_path)
    assert 0.001 < pc.max(pc.abs(pc.subtract(embedded["level"], table["level"]))).as_py() <= 0.01
    for read in READERS.values():
        assert read(path)["level"].equals(embedded["level"])


@pytest.mark.parametrize("mode", ["dual", "compact"])
def test_a_file_with_no_rows_opens(table, mode, tmp_path):
    source, path = tmp_path / "source.parquet", tmp_path / "empty.parquet"
    pq.write_table(table.slice(0, 0), source)
    succeed("convert", source, path, "--parquet", mode)
    for read in READERS.values():
        assert read(path).shape == (0, table.num_columns)


@pytest.mark.parametrize("rewrite", REWRITES)
def test_a_rewritten_dual_file_gives_its_new_rows(files, rewrite, tmp_path):
    path = tmp_path / "rewritten.parquet"
    REWRITES[rewrite](files["dual"], path)
    converted, queried = read_with_fletch(path, tmp_path)
    expected = pq.read_table(path)
    assert converted["id"].equals(expected["id"])
    assert_same(converted, expected)
    assert_same(queried, expected)
    assert b"fletch.footer" not in (converted.schema.metadata or {})


@pytest.mark.parametrize("rewrite", REWRITES)
def test_a_rewritten_compact_file_is_refused(files, rewrite, tmp_path):
    path = tmp_path / "rewritten.parquet"
    REWRITES[rewrite](files["compact-part"], path)
    for result in (
        fletch("convert", path, tmp_path / "out.arrow"),
        fletch("sql", "SELECT id, tags FROM t", "--table", f"t={path}"),
    ):
        assert result.returncode == 1
        assert "another tool has rewritten this compact" in result.stderr
