"""Tables to test with, and a comparison that sees every bit."""

import datetime
import subprocess
import sys
import textwrap
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ROW_GROUP = 131_072


def assert_same(actual, expected):
    """pyarrow's own equality takes -0.0 for 0.0, and no NaN for itself."""
    assert actual.schema.equals(expected.schema, check_metadata=True), actual.schema
    assert actual.num_rows == expected.num_rows
    actual.validate(full=True)
    for name, ours, theirs in zip(
        actual.column_names, actual.columns, expected.columns, strict=True
    ):
        assert values(ours) == values(theirs), name


def values(column):
    if pa.types.is_floating(column.type):
        bits = pa.type_for_alias(f"uint{column.type.bit_width}")
        column = pa.chunked_array([chunk.view(bits) for chunk in column.chunks], bits)
    return column.to_pylist() if len(column) < 10_000 else column


def every_type():
    """Six rows."""
    ids = pa.array([0, 1, 1, 0, 1, 0], pa.int8())
    numbers, words = pa.array([1, None, 3, 4, 5, 6]), ["a", "", None, "é" * 20, "b", "a"]
    odd = np.array([0x7FF8_0000_0000_0123, 0xFFF0_0000_0000_0001, 1 << 63, 0, 1, 2], np.uint64)
    lists = [[1, 2], None, [], [None], [3], [4, 5, 6]]
    day = datetime.datetime(2024, 2, 29, 1, 2, 3)
    columns = {
        "null": pa.nulls(6),
        "bool": pa.array([True, None, False, True, True, False]),
        "int8": pa.array([-128, 127, None, 0, 1, 2], pa.int8()),
        "uint64": pa.array([2**64 - 1, 0, 1, 2, None, 4], pa.uint64()),
        "half": pa.array(np.arange(6, dtype=np.float16)),
        "double": pa.array(odd.view(np.float64)),
        "decimal": pa.array([Decimal("-1.50"), None, 1, 2, 3, 4], pa.decimal128(15, 2)),
        "wide": pa.array([10**70, None, 1, 2, 3, 4], pa.decimal256(76, 0)),
        "date": pa.array([day.date(), None] * 3),
        "zoned": pa.array([day, None] * 3, pa.timestamp("ms", "+05:30")),
        "duration": numbers.cast(pa.duration("s")),
        "string": pa.array(words),
        "large": pa.array(words, pa.large_string()),
        "view": pa.array(words, pa.string_view()),
        "fixed": pa.array([b"ab", None] * 3, pa.binary(2)),
        "list": pa.array(lists),
        "list_view": pa.array(lists, pa.list_view(pa.int64())),
        "vector": pa.array([[1, 2], None, [3, None]] * 2, pa.list_(pa.int16(), 2)),
        "struct": pa.array([{"a": {"b": 1}}, None, {"a": None}, {"a": {"b": 4}}, None, {"a": {}}]),
        "map": pa.array([[("a", 1)], None, []] * 2, pa.map_(pa.string(), pa.int8(), True)),
        "ordered": pa.DictionaryArray.from_arrays(ids, ["low", "high", "unused"], ordered=True),
        "runs": pc.run_end_encode(pa.array([7, 7, None, 8, 8, 9])),
        "sparse": pa.UnionArray.from_sparse(ids, [numbers, pa.array(words)]),
        "dense": pa.UnionArray.from_dense(
            ids, pa.array([0, 0, 1, 1, 2, 2], pa.int32()), [numbers, pa.array(words)]
        ),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(36.0).reshape(6, 2, 3)),
    }
    columns["nested_union"] = pa.StructArray.from_arrays([columns["sparse"]], ["u"])
    fields = [pa.field(name, array.type) for name, array in columns.items()]
    fields[5] = fields[5].with_nullable(False).with_metadata({"unit": "m"})
    return pa.table(list(columns.values()), pa.schema(fields, {"source": "tests"}))


def trips(rows):
    random, ids = np.random.default_rng(1), np.arange(rows)
    fares = random.integers(0, 10_000, rows) / 100
    fares[::97] = np.nan
    columns = {
        "id": ids,
        "city": pa.array(["Oslo", "Lima", "it's", None]).take(random.integers(0, 4, rows)),
        "fare": fares,
        "stops": pa.array(random.integers(0, 9, rows, np.int32), mask=ids % 11 == 0),
        "day": pa.array((19_000 + ids // 1000).astype(np.int32)).cast(pa.date32()),
    }
    return pa.table(columns, metadata={"source": "tests"})


def python(code, *arguments, **options):
    """Starts another interpreter."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def finish(process):
    """Its exit code and its output. One that hangs is killed."""
    try:
        output = process.communicate(timeout=120)[0]
    finally:
        process.kill()
    return process.returncode, output
