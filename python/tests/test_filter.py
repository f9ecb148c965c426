import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support import assert_same, every_type, trips

import fletch

DAY = datetime.date(2022, 3, 1)
TUPLES = [
    [("stops", ">=", 7), ("city", "=", "it's")],
    [[("id", "<", 5)], [("day", "==", DAY), ("stops", "!=", 3)]],
    [("city", "in", {"Oslo", "Lima"}), ("id", ">", 260_000)],
    [("city", "not in", ["Oslo", "Lima"]), ("id", "<", 900)],
    [("city", "in", ["Oslo", None]), ("id", "<", 900)],
    [("fare", ">", 99.5)],
    [("fare", "!=", 1.0), ("id", "<=", 900)],
    [[("stops", "<", 0.5), ("id", "<", 900)], [("id", "=", 200_000)]],
    [("stops", ">", 2**40)],
]


def test_sql_keeps_order_types_and_metadata(path, table):
    expected = table.filter((pc.field("stops") == 3) & (pc.field("city") == "it's"))
    predicate = "stops = 3 AND city = 'it''s'"
    assert_same(fletch.read(path, filter=predicate), expected)
    assert_same(fletch.read(path, ["day", "id"], filter=predicate), expected.select(["day", "id"]))
    assert_same(fletch.read(path, [], filter=predicate), expected.select([]))
    assert_same(fletch.open(path).batches(1000, filter=predicate).read_all(), expected)


@pytest.mark.parametrize("name", ["a.fletch", "a.parquet"])
def test_order_holds_when_a_file_is_shared_among_threads(tmp_path, name):
    noise = np.random.default_rng(1).integers(0, 2**62, 2_000_000)
    fletch.write(pa.table({"n": noise}), tmp_path / name)
    kept = fletch.read(tmp_path / name, filter="n % 5 = 0")["n"]
    assert np.array_equal(kept, noise[noise % 5 == 0])


@pytest.mark.parametrize("terms", TUPLES)
def test_tuples_mean_what_they_do_to_pyarrow(stored, table, terms):
    expected = table.filter(pq.filters_to_expression(terms))
    assert_same(fletch.read(stored["fletch"], filter=terms), expected)
    assert_same(fletch.read(stored["fletch"], ["id"], filter=terms), expected.select(["id"]))


@pytest.mark.parametrize(
    "expression",
    [pc.field("fare") > 99, pc.field(3) == 8, pc.utf8_length(pc.field("city")).is_null()],
    ids=str,
)
def test_expressions(stored, table, expression):
    expected = table.filter(expression).select(["id"])
    assert_same(fletch.read(stored["fletch"], ["id"], filter=expression), expected)


@pytest.mark.parametrize("predicate", ["stops > 4", [("stops", ">", 4)], pc.field("stops") > 4])
def test_rows_come_before_the_filter(stored, table, predicate):
    rows = list(range(200_000, 0, -997))
    expected = table.take(rows).filter(pc.field("stops") > 4).select(["id"])
    assert_same(fletch.read(stored["fletch"], ["id"], rows=rows, filter=predicate), expected)


@pytest.mark.parametrize("predicate", ["view = 'b'", pc.field("view").isin(["b"])], ids=str)
def test_every_type_passes_through(out, predicate):
    fletch.write(every_type(), out)
    assert_same(fletch.read(out, filter=predicate), every_type().slice(4, 1))


@pytest.mark.parametrize("predicate", ["id >= 266000", [("id", ">=", 266_000)]], ids=str)
def test_row_groups_that_cannot_match_are_not_read(stored, table, out, predicate):
    data = bytearray(stored["fletch"].read_bytes())
    data[200] ^= 1
    out.write_bytes(data)
    with pytest.raises(ValueError, match="damaged"):
        fletch.read(out)
    assert_same(fletch.read(out, filter=predicate), table.slice(266_000))


def test_thousands_of_alternatives(out):
    fletch.write(trips(100), out)
    alternatives = [[("id", ">=", 7 * n), ("id", "<", 7 * n + 1)] for n in range(2000)]
    assert fletch.read(out, filter=alternatives)["id"].to_pylist() == list(range(0, 100, 7))


def test_names_and_values_stay_text(out):
    name, value = 'a" OR "b', "x' OR '1'='1"
    fletch.write(pa.table({name: [value, "y"], "A.b": [1, 2]}), out)
    assert fletch.read(out, filter=[(name, "=", value)])["A.b"].to_pylist() == [1]
    assert fletch.read(out, ["A.b"], rows=[1, 0], filter='"a"" OR ""b" = \'y\'').num_rows == 1


@pytest.mark.parametrize(
    ("predicate", "kind"),
    [
        ("id > 1; DROP TABLE t", ValueError),
        ("id > 1) UNION (SELECT 1", ValueError),
        ("id > 1 LIMIT 1", ValueError),
        ("id > 1 stops", ValueError),
        ("id + 1", ValueError),
        ("missing = 1", ValueError),
        ("1 / id > 0", ValueError),
        ("", ValueError),
        (pc.field("missing") == 1, ValueError),
        (pc.field("id") + 1, TypeError),
        ([("missing", "=", 1)], KeyError),
        ([("id", "=", "one")], ValueError),
    ],
    ids=str,
)
def test_wrong_filters_name_the_file(out, predicate, kind):
    fletch.write(trips(10), out)
    with pytest.raises(kind, match="out.fletch"):
        fletch.read(out, filter=predicate)
