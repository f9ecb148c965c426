"""PyTorch and CuPy. Without them, or without a GPU, these fail."""

import gc
import importlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support import finish, python

import fletch

pytestmark = pytest.mark.gpu

# About a fifth of a second.
SLEEP_CYCLES = 400_000_000


@pytest.fixture
def torch():
    return importlib.import_module("torch")


@pytest.fixture
def cupy():
    return importlib.import_module("cupy")


def bits(torch, tensor):
    return tensor.contiguous().reshape(-1).view(torch.uint8)


def test_columns_are_shared_with_both(torch, cupy, stored, table):
    columns = fletch.read(stored["fletch"], device="cuda")
    for name in ("id", "fare"):
        tensor, array = torch.from_dlpack(columns[name]), cupy.from_dlpack(columns[name])
        assert tensor.data_ptr() == array.data.ptr
        assert tensor.cpu().numpy().tobytes() == table[name].to_numpy().tobytes()
    for library in (torch, cupy):
        with pytest.raises(BufferError, match="column 'stops' has nulls"):
            library.from_dlpack(columns["stops"])
    assert (
        cupy.from_dlpack(columns["id"], copy=True).data.ptr
        != torch.from_dlpack(columns["id"]).data_ptr()
    )


def test_fixed_size_lists_are_matrices(torch, out):
    matrix = np.random.default_rng(1).random((200_000, 6), np.float32)
    fletch.write(pa.table({"x": pa.FixedSizeListArray.from_arrays(matrix.ravel(), 6)}), out)
    whole = torch.from_dlpack(fletch.read(out, device=torch.device("cuda"))["x"])
    assert np.array_equal(whole.cpu(), matrix)
    rows = torch.randint(len(matrix), (1000,), device="cuda")
    assert torch.equal(torch.from_dlpack(fletch.open(out).load("x").take(rows)), whole[rows])
    assert torch.equal(
        torch.from_dlpack(fletch.open(out).take(rows, device="cuda")["x"]), whole[rows]
    )


@pytest.mark.parametrize(
    "dtype", "bool uint8 int16 int32 int64 float16 bfloat16 float32 float64 complex64".split()
)
def test_a_tensor_is_compressed_where_it_lies(torch, dtype):
    dtype = getattr(torch, dtype)
    noise = torch.randint(
        2 if dtype == torch.bool else 256, (3000, 64 * dtype.itemsize), device="cuda"
    )
    tensor = noise.to(torch.uint8).view(dtype).reshape(3000, 16, 4)
    rows = torch.randint(3000, (500,), device="cuda")
    column = fletch.encode(tensor)
    assert (column.device, column.shape) == ("cuda:0", (3000, 16, 4))
    for ours, expected in [
        (column.decode(), tensor),
        (column.take(rows), tensor[rows]),
        (column.take(rows.int()[::2]), tensor[rows[::2]]),
        (column.take(tensor[:, 0, 0] != 0), tensor[tensor[:, 0, 0] != 0]),
        (fletch.decode(bytes(column), device="cuda"), tensor),
        (fletch.encode(tensor.permute(2, 0, 1)[1:]).decode(), tensor.permute(2, 0, 1)[1:]),
        (fletch.encode(tensor[7, 1, 1]).decode(), tensor[7, 1, 1]),
        (fletch.encode(tensor[:0]).decode(), tensor[:0]),
    ]:
        ours = torch.from_dlpack(ours)
        assert (ours.dtype, ours.shape) == (dtype, expected.shape)
        assert not ours.numel() or torch.equal(bits(torch, ours), bits(torch, expected))


def test_ratios_and_error_bounds(cupy):
    ramp = cupy.arange(1_000_000)[::-1]
    column = fletch.encode(ramp)
    assert column.nbytes < ramp.nbytes / 100
    assert np.array_equal(column.to("cpu").decode(), ramp.get())
    field = cupy.sin(ramp / 300)
    lossy = fletch.encode(field, error_bound="abs:0.001")
    assert lossy.nbytes < field.nbytes / 10
    assert abs(cupy.from_dlpack(lossy.decode()) - field).max() <= 0.001


def test_a_field_has_bricks_and_is_indexed_there(torch):
    axes = torch.meshgrid(*(torch.arange(n, device="cuda") for n in (12, 50, 90)), indexing="ij")
    field = sum(torch.sin(axis / 7) for axis in axes)
    field[:, 10:30, 40:] = torch.nan
    column = fletch.encode(field, error_bound="abs:1e-3")
    assert column.nbytes < fletch.encode(field.ravel(), error_bound="abs:1e-3").nbytes / 2
    for index in [np.s_[3:9:2, 10, -60:], np.s_[...], np.s_[4], np.s_[:0], np.s_[1, 2, 3]]:
        found = torch.from_dlpack(column[index])
        torch.testing.assert_close(found, field[index], rtol=0, atol=1e-3, equal_nan=True)


def test_weights_shrink_with_and_without_a_bound(torch):
    weights = (0.02 * torch.randn(3000, 384, device="cuda")).bfloat16()
    exact, near = fletch.encode(weights), fletch.encode(weights, error_bound="abs:2e-3")
    assert torch.equal(torch.from_dlpack(exact.decode()), weights)
    assert (torch.from_dlpack(near.decode()).double() - weights.double()).abs().max() <= 2e-3
    assert 2 * near.nbytes < exact.nbytes < weights.nbytes / 1.4


def test_a_host_tensor_is_a_numpy_array(torch):
    tensor = torch.arange(12).reshape(3, 4)
    assert np.array_equal(fletch.encode(tensor).take(torch.tensor([2, 0])), tensor[[2, 0]])


def test_a_producers_queued_work_comes_first(torch):
    tensor = torch.zeros(1_000_000, dtype=torch.int32, device="cuda")
    # Loading a kernel would wait for everything.
    fletch.encode(tensor.add_(0), encoding="afor").decode()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(SLEEP_CYCLES)
        column = fletch.encode(tensor.add_(7), encoding="afor")
    assert (column.to("cpu").decode() == 7).all()


def test_a_consumers_stream_waits_for_ours(torch):
    tensor = fletch.encode(np.arange(1_000_000)).to("cuda").decode()
    ours, theirs = (
        torch.cuda.ExternalStream(fletch._fletch.DeviceArray.stream(0)),
        torch.cuda.Stream(),
    )
    torch.from_dlpack(tensor.__dlpack__(copy=True))
    with torch.cuda.stream(ours):
        torch.cuda._sleep(SLEEP_CYCLES)
    capsule = tensor.__dlpack__(stream=theirs.cuda_stream, copy=True)
    assert not theirs.query()
    with torch.cuda.stream(theirs):
        assert torch.from_dlpack(capsule).sum().item() == sum(range(1_000_000))


@pytest.mark.parametrize("rows", [100_000, 10_000_000])
def test_memory_outlives_the_consumers_queued_work(torch, rows):
    ones, twos = (fletch.encode(np.full(rows, value)).to("cuda") for value in (1, 2))
    torch.from_dlpack(twos.decode()).sum().item()
    fletch.release_gpu_memory()
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.from_dlpack(ones.decode())
        torch.cuda._sleep(SLEEP_CYCLES)
        total = tensor.sum()
        del tensor
        gc.collect()
        others = [twos.decode() for _ in range(4)]
        assert total.item() == rows
    assert len(others) == 4


def test_memory_is_given_back(torch):
    column = fletch.encode(torch.zeros(1 << 25, dtype=torch.int64, device="cuda"))
    fletch.release_gpu_memory()
    free, held = torch.cuda.mem_get_info()[0], torch.cuda.memory_allocated()
    for _ in range(50):
        torch.from_dlpack(column.decode())
        column.decode().__dlpack__()
    assert free - torch.cuda.mem_get_info()[0] < 1 << 30
    fletch.release_gpu_memory()
    assert free - torch.cuda.mem_get_info()[0] < 1 << 27
    fletch.encode(torch.zeros(1000, device="cuda"))
    assert torch.cuda.memory_allocated() == held


def test_a_cupy_kernel_reads_packed_columns(cupy, stored, table):
    source = (Path(__file__).parents[2] / "kernels/examples/sum.cu").read_text()
    module = cupy.RawModule(code=source, options=("--std=c++17", f"-I{fletch.get_include()}"))
    file = fletch.open(stored["fletch"])
    column = file.load("stops")
    view = column.view()
    sums = cupy.zeros(4 * int(view["chunk_count"]), cupy.int64)
    module.get_function("sum_tiles")((int(view["chunk_count"]),), (128,), (view, sums))
    column.check_views()
    assert sums.sum() == table["stops"].fill_null(0).to_numpy().sum()

    wider = file.load("id")
    module.get_function("sum_tiles")((1,), (128,), (wider.view(), sums))
    with pytest.raises(ValueError, match="value size"):
        wider.check_views()


def test_the_interpreter_exits_with_tensors_alive(stored):
    code = """
        import sys, cupy, torch, fletch
        table = fletch.read(sys.argv[1], device="cuda")
        ids = table["id"]
        kept = torch.from_dlpack(ids), cupy.from_dlpack(ids), ids.__dlpack__()
        column, batches = fletch.encode(kept[0]), fletch.open(sys.argv[1]).batches(device="cuda")
        print(len(next(batches)))
    """
    assert finish(python(code, stored["fletch"])) == (0, "65536\n")
