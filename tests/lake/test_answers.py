"""Valid queries on which DataFusion or Arrow, left alone, fail or give a wrong answer."""

import datetime as dt
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from program import failure, fletch, result, rows, store

N = 400_000
ROW = np.arange(N)
B = np.random.default_rng(1).integers(0, 10**9, N)
RARE = ROW % 50_000 == 40_000


@pytest.fixture(params=["fletch", "parquet"])
def table(request):
    """Writes a table in one format, and returns how a query names it."""

    def write(name, **columns):
        path = f"{name}.{request.param}"
        if request.param == "parquet":
            pq.write_table(pa.table(columns), path, row_group_size=10_000)
        else:
            store(path, **columns)
        return f"'{path}'"

    return write


def test_several_extremes(table):
    t = table("t", id=ROW, a=ROW * 7 % 100, b=B, rare=pa.array(B, mask=~RARE))
    for aggregates, right in [
        ("min(rare), max(rare)", (B[RARE].min(), B[RARE].max())),
        ("min(a), max(b + 1)", (0, B.max() + 1)),
        ("min(a), max(rare)", (0, B[RARE].max())),
        ("min(a), max(b) FILTER (WHERE id % 50000 = 40000)", (0, B[RARE].max())),
    ]:
        assert rows(f"SELECT {aggregates} FROM {t}") == [right]


def test_joined_tables_share_a_column_name(table):
    keys = np.random.default_rng(2).integers(100, 5000, 200_000)
    t, s = table("t", id=ROW), table("s", a=[1, 2, 3])
    u, w = table("u", id=np.arange(5000)), table("w", id=np.arange(200_000), k=keys)
    joins = f"{u} u JOIN {w} w ON u.id = w.k JOIN {t} t ON t.id = w.id JOIN {s} s ON s.a = w.id"
    query = f"SELECT count(*), sum(w.id), sum(t.id), min(u.id) > 3 FROM {joins}"
    assert rows(query) == [(3, 6, 6, True)]


def test_a_join_above_a_limit(table):
    t, s = table("t", id=ROW), table("s", id=[5, 200_000, 300_000])
    query = f"SELECT count(*) FROM {s} s JOIN (SELECT id FROM {t} LIMIT 10) x USING (id)"
    # With several partitions, any ten rows would do.
    assert rows(f"SET datafusion.execution.target_partitions = 1; {query}") == [(1,)]


@pytest.mark.parametrize("order", ["", "ORDER BY id"])
def test_a_sort_above_an_offset(table, order):
    t = table("t", id=ROW[:500], b=B[:500])
    query = f"SELECT b FROM (SELECT * FROM {t} {order} LIMIT 200 OFFSET 7) ORDER BY b"
    assert rows(query) == [(b,) for b in sorted(B[7:207])]


def test_an_extreme_in_each_round_of_a_recursion(table):
    t = table("t", a=ROW % 100, b=B)
    step = f"SELECT r.n + 1, x.m FROM r, (SELECT min(a) m FROM {t} WHERE b > 5) x WHERE r.n < 3"
    query = f"WITH RECURSIVE r AS (SELECT 0 n, 0 m UNION ALL {step}) SELECT m FROM r"
    assert rows(query) == [(0,)] * 4


def test_a_join_on_a_dictionary_of_integers(table):
    d = table("d", k=pa.array([1, 2, 3]).dictionary_encode())
    assert rows(f"SELECT count(*) FROM {d} a JOIN {d} b ON a.k = b.k") == [(3,)]


def test_the_time_of_day(table):
    t = table("t", t=[dt.datetime(2024, 1, day, hour) for day, hour in [(1, 20), (2, 8), (3, 21)]])
    assert rows(f"SELECT count(*) FROM {t} WHERE CAST(t AS TIME) <= TIME '12:00:00'") == [(1,)]
    assert rows(f"SELECT min(x) FROM (SELECT CAST(t AS TIME) x FROM {t})") == [(dt.time(8),)]


@pytest.mark.parametrize("mode", ["plain", "dual", "compact"])
def test_binary_keeps_its_type(mode):
    store("t.fletch", b=pa.array([b"a", None]))
    fletch("convert", "t.fletch", "t.parquet", "--parquet", mode)
    assert rows("SELECT coalesce(b, X'00') FROM 't.parquet'") == [(b"a",), (b"\0",)]
    assert result("SELECT b FROM 't.parquet'").schema.types == [pa.binary()]


@pytest.mark.parametrize(
    "query",
    [
        "FROM t",
        "FROM t SELECT a",
        "FROM (FROM t) WHERE a > 0 ORDER BY a",
        "WITH x AS (FROM t) FROM x LIMIT 5",
        "from t where a = 1 union all from t where (a) is distinct from 1 order by a",
        "SELECT * EXCEPT (b) FROM (SELECT a, trim(BOTH 'y' FROM 'x'), 1 b FROM t) x(a, c, b) LIMIT 0; FROM t",
        "SELECT a FROM t, (SELECT 'xy' AS name) WHERE substring(name FROM 2) = 'y'",
        "SELECT a FROM t WHERE extract(year FROM now()) > 0 AND ((a) IS DISTINCT FROM 7)",
        "COPY (FROM t) TO 'x.csv'; FROM 'x.csv'",
        "CREATE VIEW x AS FROM t; FROM x",
    ],
)
def test_a_query_that_starts_with_from(query):
    store("t.fletch", a=[1, 2])
    assert rows(query) == [(1,), (2,)]


@pytest.mark.parametrize(
    "entries", [np.arange(100), np.arange(100).astype(str)], ids=["int", "str"]
)
def test_narrow_dictionaries_in_many_partitions(entries):
    rng = np.random.default_rng(3)
    for file in range(8):
        keys = pa.array(np.arange(20_000) % 100, pa.int8())
        d = pa.DictionaryArray.from_arrays(keys, rng.permutation(entries))
        store(f"lake/{file}.fletch", d=d, r=rng.permutation(20_000))
    start = "SET datafusion.execution.target_partitions = 8; SELECT"
    ordered = result(f"{start} d FROM 'lake/' ORDER BY r")["d"]
    assert ordered.type == d.type
    assert sorted(ordered.to_pylist()) == sorted(entries.tolist() * 1600)
    grouped = rows(f"{start} d, count(*) FROM 'lake/' GROUP BY d")
    assert sorted(grouped) == [(entry, 1600) for entry in sorted(entries.tolist())]
    joined = rows(f"{start} count(DISTINCT a.d), max(b.d) FROM 'lake/' a JOIN 'lake/' b USING (r)")
    assert joined == [(100, max(entries.tolist()))]


def test_a_sort_keeps_the_entries_of_one_dictionary():
    d = pa.DictionaryArray.from_arrays(pa.array([2, 0], pa.int8()), ["z", "y", "x"], ordered=True)
    store("t.fletch", d=d, r=[1, 0])
    ordered = result("SELECT d FROM t ORDER BY r")["d"].chunk(0)
    assert (ordered.dictionary, ordered.to_pylist()) == (d.dictionary, ["z", "x"])


def test_a_result_that_outgrows_its_keys_says_so():
    for file in range(2):
        entries = np.arange(100) + 100 * file
        d = pa.DictionaryArray.from_arrays(pa.array(range(100), pa.int8()), entries)
        store(f"lake/{file}.fletch", d=d)
    assert 'column "d"' in failure("sql", "SELECT d FROM 'lake/' ORDER BY d")
    assert rows("SELECT CAST(d AS BIGINT) n FROM 'lake/' ORDER BY n") == [(n,) for n in range(200)]


def test_a_parquet_minimum_above_its_maximum():
    pq.write_table(pa.table({"id": range(1_000_000, 1_002_000)}), "t.parquet")
    sound = Path("t.parquet").read_bytes()
    footer = len(sound) - 8 - int.from_bytes(sound[-8:-4], "little")
    least, flipped = (n.to_bytes(8, "little") for n in (1_000_000, 1_000_000 | 1 << 28))
    assert least in sound[footer:]
    Path("t.parquet").write_bytes(sound[:footer] + sound[footer:].replace(least, flipped))
    assert rows("SELECT id FROM 't.parquet' WHERE id >= 1001998 ORDER BY id") == [
        (1_001_998,),
        (1_001_999,),
    ]
    assert rows("SELECT min(id) FROM 't.parquet'") == [(1_000_000,)]
