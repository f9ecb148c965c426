"""Fields and weights: indexing, shapes, error bounds, Zarr and xarray."""

import json
import random
import subprocess
import sys
from importlib.metadata import entry_points

import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest
import xarray as xr
import zarr

import fletch
from fletch.zarr import FletchCodec


def waves(*shape):
    return sum(np.sin(axis / 7) for axis in np.indices(shape)).astype("f4")


def random_index(rng, shape):
    def part(length):
        ends = [rng.choice([None, rng.randint(-length - 2, length + 2)]) for _ in range(2)]
        picks = [slice(None), slice(*ends), slice(*ends, rng.choice([-3, -1, 2, 40]))]
        return rng.choice(picks + ([rng.randrange(-length, length)] if length else []))

    parts = [part(length) for length in shape]
    start = rng.randint(0, len(parts))
    if rng.random() < 0.4:
        parts[start : rng.randint(start, len(parts))] = [...]
    elif rng.random() < 0.4:
        del parts[start:]
    if rng.random() < 0.2:
        parts.insert(rng.randint(0, len(parts)), None)
    return tuple(parts)


@pytest.mark.parametrize(
    "array",
    [
        waves(9, 40, 70),
        waves(50, 33).astype("c8"),
        waves(4, 3, 20, 2).astype("U5"),
        waves(3, 0, 2),
        waves(70),
        np.array(2.5),
    ],
)
def test_an_index_means_what_it_does_in_numpy(array):
    column, rng = fletch.encode(array), random.Random(1)
    for index in (random_index(rng, array.shape) for _ in range(200)):
        found, expected = column[index], array[index]
        assert type(found) is type(expected) and found.shape == expected.shape, index
        assert np.array_equal(found, expected), index


def test_an_arrow_column_has_one_axis():
    column = fletch.encode(pa.array(["a", None, "c", "d"]))
    assert column[-1] == pa.scalar("d")
    assert column[::-2].to_pylist() == ["d", None]
    with pytest.raises(IndexError, match="one axis"):
        column[None]


@pytest.mark.parametrize("index", [9, (0, -41), (0, 0, 0), [1], True, 1.0, (..., ...)])
def test_a_bad_index_is_refused(index):
    with pytest.raises(IndexError):
        fletch.encode(waves(9, 40))[index]


def test_a_field_is_predicted_along_every_axis():
    field = waves(12, 50, 90)
    field[:, 10:30, 40:] = np.nan
    column = fletch.encode(field, error_bound="abs:1e-3")
    assert column.nbytes < fletch.encode(field.ravel(), error_bound="abs:1e-3").nbytes / 2
    part = column[3:9:2, 10, -60:]
    np.testing.assert_allclose(part, field[3:9:2, 10, -60:], rtol=0, atol=1e-3)


def test_a_column_of_tensors_is_too(tmp_path):
    field = waves(12, 50, 90)
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(field)
    for name, column in [("shaped", tensors), ("flat", pa.array(field.ravel()))]:
        fletch.write(
            pa.table({"x": column}), tmp_path / f"{name}.fletch", error_bound={"x": "abs:1e-3"}
        )
    shaped, flat = (tmp_path / f"{name}.fletch" for name in ("shaped", "flat"))
    assert shaped.stat().st_size < flat.stat().st_size / 2
    found = fletch.read(shaped)["x"].chunk(0).to_numpy_ndarray()
    np.testing.assert_allclose(found, field, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "ratio"), [("f2", 1.13), ("f4", 1.17), (ml_dtypes.bfloat16, 1.45)]
)
def test_weights_shrink_with_and_without_a_bound(dtype, ratio):
    weights = np.random.default_rng(1).normal(0, 0.02, (500, 384)).astype(dtype)
    exact = fletch.encode(weights)
    assert exact.decode().tobytes() == weights.tobytes()
    assert weights.nbytes / exact.nbytes > ratio
    near = fletch.encode(weights, error_bound="abs:2e-3")
    assert near.decode().dtype == weights.dtype
    assert abs(near.decode().astype("f8") - weights.astype("f8")).max() <= 2e-3
    assert near.nbytes < exact.nbytes / 2


@pytest.mark.parametrize("shape", [(6,), (3, 4), (2, 3, 4)])
def test_an_array_of_xarray_keeps_its_shape(shape):
    found = fletch.encode(xr.DataArray(waves(*shape), name="t")).decode()
    assert isinstance(found, np.ndarray) and np.array_equal(found, waves(*shape))


@pytest.mark.parametrize("dtype", ["f8", "i2", "bool", "c8", "M8[s]"])
@pytest.mark.parametrize("shards", [None, (64, 64)])
def test_zarr_keeps_every_value(tmp_path, dtype, shards):
    values = (100 * waves(50, 70)).astype("i8").astype(dtype)
    options = {"serializer": FletchCodec(), "compressors": None, "shards": shards}
    zarr.create_array(tmp_path, data=values, chunks=(32, 32), **options)
    assert np.array_equal(zarr.open_array(tmp_path)[3:, ::2], values[3:, ::2])


def test_zarr_pads_a_chunk_without_widening_its_range(tmp_path):
    values = 1000 + waves(50, 70)
    codec = FletchCodec("rel:1e-3")
    zarr.create_array(tmp_path, data=values, chunks=(32, 32), serializer=codec, compressors=None)
    assert 0 < abs(zarr.open_array(tmp_path)[:] - values).max() <= 1e-3 * np.ptp(values)
    stored = json.loads((tmp_path / "zarr.json").read_text())["codecs"]
    assert stored == [{"name": "fletch", "configuration": {"error_bound": "rel:1e-3"}}]


def test_zarr_refuses_a_bound_that_does_not_fit():
    with pytest.raises(ValueError, match="no error bound"):
        FletchCodec("0.1")
    with pytest.raises(ValueError, match="needs Float32.*not Int32"):
        zarr.create_array({}, shape=(4,), dtype="i4", serializer=FletchCodec("abs:1"))
    with pytest.raises(ValueError, match="another fill"):
        zarr.create_array({}, shape=(4,), dtype="f4", serializer=FletchCodec("abs:1,fill:-9"))


def test_xarray_opens_a_store_with_no_import(tmp_path):
    assert entry_points(group="zarr.codecs", name="fletch"), "install the wheel"
    data = xr.Dataset({"t": (("y", "x"), waves(40, 50))})
    encoding = {"t": {"serializer": FletchCodec("abs:0.01"), "compressors": None}}
    data.to_zarr(tmp_path / "store", encoding=encoding, zarr_format=3, consolidated=False)
    script = (
        "import sys, xarray\n"
        "print(float(xarray.open_zarr(sys.argv[1], consolidated=False).t[7, 9]))"
    )
    found = subprocess.check_output([sys.executable, "-c", script, tmp_path / "store"])
    assert float(found) == pytest.approx(float(data.t[7, 9]), abs=0.01)
