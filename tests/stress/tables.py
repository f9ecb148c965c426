"""The rows that the tests use."""

import decimal

import numpy as np
import pyarrow as pa

WORDS = ["north", "south", "harbour", "station", "old", "market", "bridge", "über", "lane"]


def trips(rows, first=0):
    """A batch of four common columns. Its values depend only on the arguments."""
    rng = np.random.default_rng(first)
    return pa.record_batch(
        {
            "id": np.arange(first, first + rows),
            "metres": rng.integers(0, 1 << 20, rows, dtype=np.int32),
            "fare": rng.integers(0, 10_000, rows) / 100,
            "stop": pa.array(WORDS).take(rng.integers(0, len(WORDS), rows)),
        }
    )


def many_types(rows, for_parquet):
    """Columns that call for most encodings. Parquet cannot hold the last few."""
    rng = np.random.default_rng(1)

    def ints(end):
        return rng.integers(0, end, rows)

    def some_null(values, type=None):
        return pa.array(values, type, mask=rng.random(rows) < 0.1)

    text = [" ".join(rng.choice(WORDS, 4)) + str(row) for row in range(rows)]
    lists = [list(range(length)) for length in ints(4)]
    columns = dict(zip(trips(0).schema.names, trips(rows).columns)) | {
        "flag": some_null(ints(2) == 0),
        "runs": np.arange(rows, dtype=np.int16) // 100,
        "sparse": np.where(ints(50) == 0, ints(1 << 40), 0),
        "wave": np.sin(np.arange(rows, dtype=np.float32) / 50),
        "noise": some_null(rng.random(rows)),
        "time": pa.array(np.cumsum(ints(1000)), pa.timestamp("us", "UTC")),
        "price": pa.array([decimal.Decimal(int(n)) / 100 for n in ints(9999)], pa.decimal128(9, 2)),
        "text": some_null(text),
        "key": pa.array([rng.bytes(3) for _ in range(rows)], pa.binary(3)),
        "label": pa.array(WORDS).take(ints(5)).dictionary_encode(),
        "list": some_null(lists, pa.list_(pa.int32())),
        "struct": some_null([{"a": int(n), "b": WORDS[n]} for n in ints(9)]),
        "map": pa.array([[(WORDS[n], n)] for n in ints(9)], pa.map_(pa.string(), pa.int8())),
    }
    if not for_parquet:
        members = [pa.array(ints(99)), pa.array(WORDS).take(ints(9))]
        columns |= {
            "view": pa.array(text, pa.string_view()),
            "list_view": pa.array(lists, pa.list_view(pa.int8())),
            "union": pa.UnionArray.from_sparse(pa.array(ints(2), pa.int8()), members),
            "run_ends": pa.RunEndEncodedArray.from_arrays([7, rows], ["few", "many"]),
        }
    return pa.table(columns)
