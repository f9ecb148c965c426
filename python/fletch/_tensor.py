"""A tensor as a column: its values in row-major order, with its dtype and shape as metadata."""

import ast
import json
import math
from typing import Any, NamedTuple

import pyarrow as pa

_DTYPE, _SHAPE = "fletch.dtype", "fletch.shape"

# DLPack's code for the kind of number, and its bits.
_NUMBERS = {
    f"{kind}{bits}": (code, bits)
    for kind, code, sizes in [
        ("int", 0, (8, 16, 32, 64)),
        ("uint", 1, (8, 16, 32, 64)),
        ("float", 2, (16, 32, 64)),
        ("bfloat", 4, (16,)),
        ("complex", 5, (64, 128)),
    ]
    for bits in sizes
} | {"bool": (6, 8)}
_NAMES = {number: name for name, number in _NUMBERS.items()}


class Layout(NamedTuple):
    """`dtype` is a name that DLPack has a type for, or else a description as in a `.npy` file."""

    dtype: str
    shape: tuple[int, ...]

    @staticmethod
    def from_dlpack(code: int, bits: int, shape: list[int]) -> "Layout":
        return Layout(_NAMES[code, bits], tuple(shape))

    def to_dlpack(self) -> tuple[int, int, list[int]]:
        if self.dtype not in _NUMBERS:
            raise BufferError(f"DLPack has no type for NumPy's {self.dtype}")
        code, bits = _NUMBERS[self.dtype]
        return code, bits, list(self.shape)

    @staticmethod
    def of(field: pa.Field) -> "Layout | None":
        metadata = field.metadata or {}
        dtype, shape = metadata.get(_DTYPE.encode()), metadata.get(_SHAPE.encode())
        return Layout(dtype.decode(), tuple(json.loads(shape))) if dtype and shape else None

    def metadata(self) -> dict[str, str]:
        return {_DTYPE: self.dtype, _SHAPE: json.dumps(self.shape)}

    def with_rows(self, count: int) -> "Layout":
        return Layout(self.dtype, (count, *self.shape[1:]))


def from_numpy(array: Any) -> pa.RecordBatch:
    """Shares the array's memory if that is contiguous and in this machine's byte order."""
    import numpy as np

    if np.ma.isMaskedArray(array):
        raise TypeError("a masked array would lose its mask; pass pyarrow.array(array)")
    array = np.asarray(array)
    if array.dtype.hasobject or not array.dtype.itemsize:
        raise TypeError(f"NumPy's {array.dtype} has no fixed layout; pass pyarrow.array(array)")
    is_named = array.dtype.isnative and array.dtype.name in _NUMBERS
    dtype = array.dtype.name if is_named else repr(np.lib.format.dtype_to_descr(array.dtype))
    native, storage = _storage(array.dtype)
    values = pa.array(np.require(array, native, ["C", "A"]).reshape(-1).view(storage))
    field = pa.field("", values.type, metadata=Layout(dtype, array.shape).metadata())
    return pa.record_batch([values], pa.schema([field]))


class _Writable:
    """Lends a buffer's bytes to NumPy, which would copy them since pyarrow calls them read-only."""

    def __init__(self, buffer: pa.Buffer) -> None:
        self._buffer = buffer
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (buffer.size,),
            "data": (buffer.address, False),
        }


def to_numpy(values: pa.Array, layout: Layout) -> Any:
    """A writable array. It shares the memory of `values`, which nothing else may use."""
    import numpy as np

    if layout.dtype in _NUMBERS:
        # NumPy knows bfloat16 only once ml_dtypes is imported, and otherwise says so.
        dtype = np.dtype(layout.dtype)
    else:
        dtype = np.lib.format.descr_to_dtype(ast.literal_eval(layout.dtype))
    native, storage = _storage(dtype)
    start = values.offset * storage.itemsize
    buffer = values.buffers()[1]
    memory = np.asarray(_Writable(buffer)).data if buffer else b""
    stored = np.frombuffer(memory, storage, len(values), start)
    return np.require(stored.view(native).reshape(layout.shape), dtype, "W")


def _storage(dtype: Any) -> tuple[Any, Any]:
    """The dtype in this machine's byte order, and the numbers that hold it bit for bit."""
    import numpy as np

    size = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
    if dtype.kind in "mM" or (dtype.kind in "iufc" and dtype.name in _NUMBERS):
        kind = {"c": "f", "m": "i", "M": "i"}.get(dtype.kind, dtype.kind)
        return dtype.newbyteorder("="), np.dtype(f"{kind}{size}")
    return dtype, np.dtype(f"u{math.gcd(dtype.itemsize, 4)}")
