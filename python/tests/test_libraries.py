import duckdb
import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
from support import trips

import fletch


def test_polars(out):
    frame = pl.DataFrame(
        {
            "n": [1, None, 3],
            "text": ["a", None, "longer than twelve bytes"],
            "size": pl.Series(["s", "l", None], dtype=pl.Enum(["s", "m", "l"])),
            "items": [[1], [], None],
            "nothing": [None] * 3,
        }
    )
    fletch.write(frame, out)
    polars.testing.assert_frame_equal(pl.DataFrame(fletch.read(out)), frame)
    polars.testing.assert_frame_equal(pl.DataFrame(fletch.open(out)), frame)
    assert fletch.read(out, filter=[("text", "=", "a")])["n"].to_pylist() == [1]
    assert fletch.sql("SELECT sum(n) FROM t", {"t": frame})[0].to_pylist() == [4]
    assert pl.Series(fletch.decode(fletch.encode(frame["text"]))).equals(frame["text"])


def test_pandas_keeps_its_index_and_dtypes(out):
    frame = pd.DataFrame(
        {
            "n": pd.array([1, None, 3], "Int16"),
            "size": pd.Categorical(["s", "l", "s"], ["s", "m", "l"], ordered=True),
            "when": pd.date_range("2024-01-01", periods=3, tz="UTC"),
        },
        pd.Index(["a", "b", "c"], name="key"),
    )
    fletch.write(frame, out)
    pd.testing.assert_frame_equal(fletch.read(out).to_pandas(), frame)
    pd.testing.assert_frame_equal(fletch.read(out, filter="n = 3").to_pandas(), frame[2:])
    assert fletch.sql("SELECT max(key) FROM t", {"t": frame})[0].to_pylist() == ["c"]


def test_duckdb(out):
    connection = duckdb.connect()
    fletch.write(connection.sql("SELECT range AS n, 'x' || n % 3 AS s FROM range(300000)"), out)
    for source in (fletch.read(out), fletch.open(out), fletch.open(out).batches()):
        connection.register("t", source)
        answer = connection.sql("SELECT sum(n), count(DISTINCT s) FROM t").fetchall()
        assert answer == [(sum(range(300_000)), 3)]
    relation = connection.sql("SELECT 21 AS n")
    assert fletch.sql("SELECT 2 * n FROM t", {"t": relation})[0].to_pylist() == [42]


def test_objects_with_only_a_capsule_method(out):
    class Stream:
        def __arrow_c_stream__(self, requested_schema=None):
            return trips(5).__arrow_c_stream__()

    class Batch:
        def __arrow_c_array__(self, requested_schema=None):
            return trips(5).to_batches()[0].__arrow_c_array__()

    for data in (Stream(), Batch()):
        fletch.write(data, out)
        assert fletch.open(out).schema.metadata == {b"source": b"tests"}
        assert fletch.read(out)["id"].to_pylist() == [0, 1, 2, 3, 4]


def test_buffers_go_in_and_out_without_a_copy():
    numbers = np.arange(1000)
    result = fletch.sql("SELECT n FROM t", {"t": pa.table({"n": numbers})})
    assert result["n"].chunk(0).buffers()[1].address == numbers.ctypes.data
