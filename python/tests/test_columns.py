import pickle

import numpy as np
import pyarrow as pa
import pytest
from support import assert_same, every_type

import fletch

RANDOM = np.random.default_rng(1)
DTYPES = "? i1 u2 >i4 u8 f2 f4 >f8 g c8 >c16 M8[D] >m8[ns] S3 U2 V5".split()


@pytest.mark.parametrize("name", every_type().column_names)
def test_arrow_arrays(name):
    array = every_type()[name].chunk(0).slice(1)
    column = fletch.encode(array)
    assert (len(column), column.type, column.device) == (5, array.type, "cpu")
    for decoded in (column.decode(), fletch.decode(bytes(column))):
        assert_same(pa.table({name: decoded}), pa.table({name: array}))
    assert_same(pa.table({name: column.take([3])}), pa.table({name: array.slice(3, 1)}))


def test_chunks_and_lists():
    assert fletch.encode(pa.chunked_array([[1, 2], [], [None]])).decode() == pa.array([1, 2, None])
    assert fletch.encode(pa.chunked_array([], pa.string())).decode() == pa.array([], pa.string())
    assert fletch.encode(["a", None]).decode() == pa.array(["a", None])


@pytest.mark.parametrize("dtype", [*DTYPES, [("a", "i1"), ("b", ">f4", (2,))]], ids=str)
@pytest.mark.parametrize("shape", [(), (0,), (7,), (0, 3), (3, 0), (5, 2), (6, 4, 9)], ids=str)
def test_numpy_keeps_shape_dtype_and_bits(dtype, shape):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    array = np.frombuffer(RANDOM.bytes(size), dtype).reshape(shape)
    column = pickle.loads(pickle.dumps(fletch.encode(array)))
    decoded = fletch.decode(column)
    assert (decoded.dtype, decoded.shape, column.shape) == (array.dtype, shape, shape)
    assert decoded.tobytes() == array.tobytes()
    assert decoded.flags.writeable
    if shape and shape[0]:
        for rows in ([2, 0, 2], slice(1, 3), []):
            assert column.take(rows).shape == array[rows].shape
            assert column.take(rows).tobytes() == array[rows].tobytes()


def test_numpy_of_any_strides():
    array = np.arange(60).reshape(3, 4, 5)
    for view in (array.T, array[::-1, ::2], np.broadcast_to(array[0, 0], (2, 5))):
        assert np.array_equal(fletch.decode(fletch.encode(view)), view)


def test_writing_to_a_result_leaves_the_column_alone():
    noise = RANDOM.random(1000)
    column = fletch.encode(noise, encoding="plain")
    column.decode()[:] = 0
    assert np.array_equal(column.decode(), noise)


def test_options():
    ramp = np.arange(100_000)
    assert fletch.encode(ramp).nbytes < 2000 < fletch.encode(ramp, encoding="afl").nbytes
    field = np.sin(ramp / 300).reshape(100, -1)
    lossy = fletch.encode(field, error_bound="abs:0.01")
    assert lossy.nbytes == len(bytes(lossy)) < field.nbytes / 20
    assert abs(lossy.decode() - field).max() <= 0.01
    assert fletch.encode(field, profile="small").nbytes < fletch.encode(field).nbytes


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: fletch.encode(np.array([{}])), TypeError, "object"),
        (lambda: fletch.encode(np.ma.array([1], mask=[True])), TypeError, "mask"),
        (lambda: fletch.encode("text"), TypeError, "not str"),
        (lambda: fletch.encode([1], encoding="nope"), ValueError, "nope"),
        (lambda: fletch.encode([1], error_bound="abs:1"), ValueError, "Float32"),
        (lambda: fletch.encode(np.zeros((2, 3))).take([2]), IndexError, "no row 2 among 2"),
        (lambda: fletch.encode([1]).view(), ValueError, "not on a GPU"),
        (lambda: fletch.decode(bytes(fletch.encode([1]))[:-1]), ValueError, "damaged"),
        (lambda: fletch.decode(3), TypeError, "bytes-like"),
    ],
)
def test_mistakes(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
