"""The GPU, seen through Arrow and through DLPack's own structs. The CPU is the reference."""

import ctypes
import gc
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from support import ROW_GROUP, assert_same, every_type, trips

import fletch

pytestmark = pytest.mark.gpu


def on_host(tensor):
    """Goes through DLPack, and the GPU's encoder."""
    return fletch.encode(tensor).to("cpu").decode()


def on_gpu(array, path, rows=None):
    fletch.write(pa.table({"x": array}), path)
    return fletch.read(path, rows=rows, device="cuda")["x"]


class OnlyArrow:
    def __init__(self, array):
        self.__arrow_c_device_array__ = array.__arrow_c_device_array__


@pytest.mark.parametrize("rows", [None, slice(1, 5), slice(2, 2), [4]], ids=str)
def test_every_type(out, rows):
    fletch.write(every_type(), out)
    table = fletch.read(out, rows=rows, device="cuda")
    assert table.device == "cuda:0"
    assert_same(table.to_pyarrow(), fletch.read(out, rows=rows))


@pytest.mark.parametrize(
    "options",
    [
        {"rows": slice(ROW_GROUP + 5, 2 * ROW_GROUP + 9)},
        {"columns": ["fare", "id"], "rows": slice(-9, None)},
        {"filter": "id % 1000 = 1"},
        {"columns": []},
    ],
    ids=str,
)
def test_read(path, options):
    table = fletch.read(path, device="cuda", **options)
    assert_same(table.to_pyarrow(), fletch.read(path, **options))


def test_batches(path, table):
    batches = list(fletch.open(path).batches(100_000, ["id", "stops"], device="cuda"))
    assert max(map(len, batches)) == 100_000
    joined = pa.concat_tables(batch.to_pyarrow() for batch in batches)
    assert_same(joined, table.select(["id", "stops"]))


def test_write_and_sql(out):
    table = trips(3000)
    fletch.write(table, out, device="cuda")
    fletch.write(fletch.read(out, device="cuda"), out)
    assert_same(fletch.read(out), table)
    query = "SELECT sum(stops) FROM t WHERE id > 5"
    assert fletch.sql(query, {"t": out}, device="cuda") == fletch.sql(query, {"t": out})

    joined = "SELECT a.city, count(*) FROM t a JOIN t b USING (id) GROUP BY 1 ORDER BY 1"
    with fletch.Session("cuda") as session:
        session.register("t", out)
        for _ in range(2):
            assert session.sql(joined) == fletch.sql(joined, {"t": out})
        metrics = session.sql(f"EXPLAIN ANALYZE {joined}")["plan"][0].as_py().splitlines()[0]
    assert "gpu_row_groups" in metrics and "bytes_scanned=0" in metrics


def test_the_device_interface(out):
    array = on_gpu(pa.array([5, None, 7, 8]), out, slice(1, 4))
    capsule = array.__arrow_c_device_array__()[1]
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    words = (ctypes.c_int64 * 13).from_address(get(capsule, b"arrow_device_array"))
    length, offset, device_id, device_type, event = (words[i] for i in (0, 2, 10, 11, 12))
    assert (length, offset, device_id, device_type & 0xFFFF_FFFF) == (3, 1, 0, 2)
    assert event
    assert fletch.encode(OnlyArrow(array)).decode().to_pyarrow() == pa.array([None, 7, 8])
    with pytest.raises(NotImplementedError):
        array.__arrow_c_device_array__(unknown=1)

    table = fletch.read(out, device="cuda")
    schema = table.__arrow_c_device_array__()[0]
    assert pa.Schema._import_from_c_capsule(schema) == table.schema


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.array([1, None, 3], pa.int8()), np.array([1, 9, 3], np.int8)),
        (pa.array([0.5, None], pa.float32()), np.array([0.5, 9], np.float32)),
        (pa.array([False, None, True]), np.array([False, True, True])),
        (pa.array([1, None], pa.date32()), np.array([1, 9], np.int32)),
        (pa.array([[1, 2], None], pa.list_(pa.int64(), 2)), np.array([[1, 2], [9, 9]])),
        (pa.array([[1, 2], [None, 4]], pa.list_(pa.int64(), 2)), np.array([[1, 2], [9, 4]])),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_nulls_are_refused_until_they_are_filled(out, array, expected):
    column = on_gpu(array, out)
    with pytest.raises(BufferError, match=r"column 'x' has nulls.*to_tensor\(fill_null="):
        column.__dlpack__()
    filled = on_host(column.to_tensor(fill_null=9))
    assert filled.dtype == expected.dtype
    assert np.array_equal(filled, expected)
    assert on_host(column.is_valid()).tolist() == array.is_valid().to_pylist()
    assert column.null_count == array.null_count
    assert np.array_equal(on_host(on_gpu(array, out, slice(0, 1)).to_tensor()), expected[:1])
    sliced = on_gpu(array, out, slice(1, None))
    assert np.array_equal(on_host(sliced.to_tensor(fill_null=9)), expected[1:])


@pytest.mark.parametrize("fill", [0.5, 300, "a", float("nan")])
def test_a_fill_must_fit(out, fill):
    with pytest.raises(ValueError, match="is no int8"):
        on_gpu(pa.array([None], pa.int8()), out).to_tensor(fill_null=fill)


def test_decimals_need_a_choice(out):
    values = [Decimal("0.07"), None, Decimal("-104949.50")]
    column = on_gpu(pa.array(values, pa.decimal128(15, 2)), out)
    with pytest.raises(BufferError, match="decimals="):
        column.__dlpack__()
    assert on_host(column.to_tensor(decimals="unscaled", fill_null=0)).tolist() == [7, 0, -10494950]
    assert on_host(column.to_tensor(decimals="float64", fill_null=1)).tolist() == [
        0.07,
        1,
        -104949.5,
    ]

    wide = on_gpu(pa.array([-(2**70), 2**63], pa.decimal128(38, 0)), out)
    assert on_host(wide.to_tensor(decimals="float64")).tolist() == [-(2.0**70), 2.0**63]
    with pytest.raises(OverflowError):
        wide.to_tensor(decimals="unscaled")


def test_shapes(out):
    cubes = np.arange(36.0).reshape(6, 2, 3)
    column = on_gpu(pa.FixedShapeTensorArray.from_numpy_ndarray(cubes), out, slice(2, 5))
    assert np.array_equal(on_host(column.to_tensor()), cubes[2:5])
    with pytest.raises(BufferError, match="string"):
        on_gpu(pa.array(["a"]), out).__dlpack__()


def test_both_generations_of_capsule(out):
    class Legacy:
        def __init__(self, tensor):
            self.__dlpack_device__ = tensor.__dlpack_device__
            self.__dlpack__ = lambda stream: tensor.__dlpack__(stream=stream)

    column = on_gpu(pa.array([1, 2, 3]), out)
    assert '"dltensor"' in repr(column.__dlpack__())
    assert '"dltensor_versioned"' in repr(column.__dlpack__(max_version=(1, 2), copy=True))
    with pytest.raises(BufferError):
        column.__dlpack__(dl_device=(1, 0), copy=False)
    legacy = Legacy(column)
    del column
    gc.collect()
    fletch.release_gpu_memory()
    assert on_host(legacy).tolist() == [1, 2, 3]


@pytest.mark.parametrize("shape", [(3000,), (50, 3), (40, 8, 5), (4, 0)], ids=str)
def test_take(shape):
    array = np.random.default_rng(1).integers(0, 999, shape, np.int32)
    column = fletch.encode(array).to("cuda")
    rows = np.array([3, 0, 3])
    for given in (rows, rows.tolist(), fletch.encode(rows).to("cuda").decode()):
        assert np.array_equal(on_host(column.take(given)), array[rows])
    assert np.array_equal(on_host(column.take(slice(1, 3))), array[1:3])
    assert column.take([]).shape == (0, *shape[1:])
    for row in (-1, len(array)):
        with pytest.raises(IndexError):
            column.take(fletch.encode(np.array([row])).to("cuda").decode())
    assert np.array_equal(on_host(column.decode()), array)


def test_a_column_of_a_file_stays_packed(stored, table):
    column = fletch.open(stored["dual"]).load("city")
    assert column.nbytes < len(table) / 2
    assert column.take([200_000, 1]).to_pyarrow() == table["city"].take([200_000, 1]).chunk(0)


def test_the_gpu_writes_the_cpus_bytes():
    array = np.arange(6000).reshape(2000, 3)
    host = fletch.encode(array, encoding="delta-aafl")
    assert bytes(fletch.encode(host.to("cuda").decode(), encoding="delta-aafl")) == bytes(host)


def test_damage_is_an_error(out):
    fletch.write(pa.table({"noise": np.random.default_rng(1).random(10_000)}), out)
    data = bytearray(out.read_bytes())
    data[len(data) // 2] ^= 1
    out.write_bytes(data)
    with pytest.raises(ValueError, match='out.fletch: column "noise": damaged data'):
        fletch.read(out, device="cuda")


def flags(capsule):
    pointer = ctypes.pythonapi.PyCapsule_GetPointer
    pointer.argtypes, pointer.restype = [ctypes.py_object, ctypes.c_char_p], ctypes.c_void_p
    return ctypes.c_uint64.from_address(pointer(capsule, b"dltensor_versioned") + 24).value


def test_dlpack_says_when_it_has_copied(out):
    is_copied = 2
    numbers, bits = on_gpu(pa.array([3, 1, 4]), out), on_gpu(pa.array([True, False]), out)
    assert flags(numbers.__dlpack__(max_version=(1, 0))) == 0
    assert flags(numbers.__dlpack__(max_version=(1, 0), copy=True)) == is_copied
    assert flags(numbers.__dlpack__(max_version=(1, 0), dl_device=(1, 0))) == is_copied
    assert flags(bits.__dlpack__(max_version=(1, 0))) == is_copied
    assert np.from_dlpack(numbers, device="cpu").tolist() == [3, 1, 4]
    assert np.from_dlpack(bits, device="cpu").tolist() == [True, False]


def test_memory_that_a_consumer_releases_is_not_reused_at_once():
    def address(capsule):
        pointer = ctypes.pythonapi.PyCapsule_GetPointer
        pointer.argtypes, pointer.restype = [ctypes.py_object, ctypes.c_char_p], ctypes.c_void_p
        buffers = ctypes.c_uint64.from_address(pointer(capsule, b"arrow_device_array") + 40).value
        return ctypes.c_uint64.from_address(buffers + 8).value

    column = fletch.encode(pa.array(range(1000))).to("cuda")
    fletch.release_gpu_memory()
    assert len({address(column.decode().__arrow_c_device_array__()[1]) for _ in range(20)}) == 20
