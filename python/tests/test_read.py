import pickle
import re
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import ROW_GROUP, assert_same, every_type, trips

import fletch
from fletch._options import READING_CSV, WRITING_CSV


@pytest.mark.parametrize(("offset", "rows"), [(0, 6), (1, 4), (3, 0), (5, 1)])
def test_every_type_comes_back_bit_for_bit(out, offset, rows):
    table = every_type().slice(offset, rows)
    fletch.write(table, out)
    assert_same(fletch.read(out), table)
    assert_same(fletch.open(out).batches(2).read_all(), table)


def test_a_sliced_batch_keeps_its_rows(out):
    batch = every_type().to_batches()[0].slice(2, 3)
    fletch.write(batch, out)
    assert_same(fletch.read(out), pa.table(batch))


def test_whole_files_and_columns(path, table):
    assert_same(fletch.read(path), table)
    for columns in (["stops", "id"], ["id", "id"], []):
        assert_same(fletch.read(path, columns), table.select(columns))


@pytest.mark.parametrize(
    "rows",
    [
        slice(5, 9),
        slice(ROW_GROUP - 3, 2 * ROW_GROUP + 3),
        slice(-4, None),
        slice(10, 0, -3),
        slice(7, 7),
        range(3, 2000, 500),
        [2 * ROW_GROUP, 3, 3, 0],
        [],
        np.array([9, 1], np.uint8),
        pa.chunked_array([[4], [2]]),
    ],
    ids=lambda rows: type(rows).__name__,
)
def test_rows(path, table, rows):
    numbers = range(len(table))[rows] if isinstance(rows, slice) else rows
    expected = table.take(pa.array(np.array(numbers, np.int64)))
    assert_same(fletch.read(path, rows=rows), expected)
    assert_same(fletch.open(path).take(rows, ["city"]), expected.select(["city"]))


def test_a_mask(stored, table):
    mask = np.arange(len(table)) % 1000 == 1
    assert_same(fletch.read(stored["fletch"], rows=mask), table.filter(mask))


def test_open(path, table):
    with fletch.open(path) as file:
        assert file.schema.equals(table.schema, check_metadata=True)
        assert file.num_rows == len(file) == len(table)
        batches = file.batches(50_000, ["id"])
        assert_same(pickle.loads(pickle.dumps(file)).take([1]), table.slice(1, 1))
    batches = list(batches)
    assert max(map(len, batches)) == 50_000
    assert_same(pa.Table.from_batches(batches), table.select(["id"]))
    with pytest.raises(ValueError, match="closed"):
        file.take([0])


def test_an_open_file_outlives_its_name(out):
    old = trips(100)
    fletch.write(old, out)
    file = fletch.open(out)
    fletch.write(pa.table({"other": [1]}), out)
    assert_same(file.read(), old)
    assert_same(file.read(filter="id < 3"), old.slice(0, 3))


def test_folders_globs_and_other_formats(tmp_path):
    for year in (2023, 2024):
        (tmp_path / f"year={year}").mkdir()
        fletch.write(pa.table({"n": [year, year + 10]}), tmp_path / f"year={year}" / "part.fletch")
    expected = {"n": [2023, 2033, 2024, 2034], "year": [2023, 2023, 2024, 2024]}
    assert fletch.read(tmp_path).to_pydict() == expected
    assert fletch.read(tmp_path / "*4", ["n"]).to_pydict() == {"n": [2024, 2034]}

    (tmp_path / "a.csv").write_text("Title\nday;n\n01/02/2024;1\n")
    options = {"skip_rows": 1, "date_format": "%d/%m/%Y"}
    assert str(fletch.read(tmp_path / "a.csv", csv=options)["day"][0]) == "2024-02-01"


def test_a_wrong_csv_option_is_refused_whatever_its_value(tmp_path):
    (tmp_path / "a.csv").write_text("1\n2\n")
    with pytest.raises(ValueError, match="no option 'header'.*no_header"):
        fletch.read(tmp_path / "a.csv", csv={"header": False})
    with pytest.raises(ValueError, match="no option 'has_header'"):
        fletch.sql("SELECT 1", csv={"has_header": None})


@pytest.mark.parametrize(("job", "known"), [("Reading", READING_CSV), ("Writing", WRITING_CSV)])
def test_csv_options_are_the_command_lines(job, known):
    text = subprocess.check_output([sys.executable, "-m", "fletch", "convert", "-h"], text=True)
    section = re.split(r"\n(?=\S)", text.split(f"{job} CSV:")[1])[0]
    assert set(re.findall(r"--([a-z-]+)", section)) == {name.replace("_", "-") for name in known}


def test_a_url(tmp_path):
    (tmp_path / "a.csv").write_text("n\n1\n2\n")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            table = fletch.read(f"http://127.0.0.1:{server.server_port}/a.csv", filter="n > 1")
        finally:
            server.shutdown()
    assert table.to_pydict() == {"n": [2]}


def test_pyarrows_own_parquet(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(trips(1000), path, row_group_size=300)
    assert_same(fletch.read(path), pq.read_table(path))
    assert_same(fletch.read(path, filter="id >= 0"), pq.read_table(path))


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"columns": ["Fare"]}, KeyError, "no column 'Fare'; the columns are 'id'"),
        ({"rows": [0, 10**7]}, IndexError, "no row 10000000"),
        ({"rows": [-1]}, IndexError, "no row -1"),
        ({"rows": [2**70]}, IndexError, "out of range"),
        ({"rows": range(10**7)}, IndexError, "no row 9999999"),
        ({"rows": [True]}, IndexError, "a mask of 1 rows"),
        ({"rows": [1.0]}, TypeError, "integers"),
        ({"rows": 3}, TypeError, "a slice"),
        ({"rows": [1, None]}, ValueError, "nulls"),
        ({"rows": np.ma.array([1], mask=[True])}, ValueError, "nulls"),
        ({"rows": np.zeros((1, 1), int)}, ValueError, "one axis"),
    ],
)
def test_wrong_arguments_name_the_file(stored, options, kind, message):
    with pytest.raises(kind, match=f"trips.fletch: .*{message}"):
        fletch.read(stored["fletch"], **options)


def test_missing_files(out):
    for call in (fletch.read, fletch.open, lambda path: fletch.sql("SELECT 1", {"t": path})):
        with pytest.raises(FileNotFoundError, match="out.fletch"):
            call(out)
    with pytest.raises(FileNotFoundError, match="no .* files are there"):
        fletch.read(out.parent / "*.fletch")
    with pytest.raises(FileNotFoundError, match="missing"):
        fletch.write(trips(1), out.parent / "missing" / "a.fletch")


@pytest.mark.parametrize("name", ["a.fletch", "a.parquet"])
def test_a_file_that_is_cut_short(tmp_path, name, capfd):
    path = tmp_path / name
    fletch.write(trips(1000), path)
    whole = path.read_bytes()
    for size in (0, 3, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=name):
            fletch.read(path)
    assert capfd.readouterr().err == ""


def test_damage_names_the_file_and_the_column(out):
    fletch.write(pa.table({"noise": np.random.default_rng(1).random(10_000)}), out)
    data = bytearray(out.read_bytes())
    data[len(data) // 2] ^= 1
    out.write_bytes(data)
    for call in (
        lambda: fletch.read(out),
        lambda: fletch.read(out, filter="noise > 0.5"),
        lambda: fletch.open(out).batches().read_all(),
    ):
        with pytest.raises(ValueError, match='out.fletch: column "noise": damaged data'):
            call()
