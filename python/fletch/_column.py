"""One array, compressed in memory."""

import math
from typing import Any, TypeAlias

import pyarrow as pa

from . import _fletch, _rows, _tensor
from ._device import DeviceArray, DeviceTensor, import_from_gpu, is_on_gpu
from ._index import Box, Index
from ._options import Profile, gpu_number
from ._rows import Rows
from ._tensor import Layout

Bytes: TypeAlias = bytes | bytearray | memoryview

_ORIGIN = "the column"


def encode(
    array: object,
    *,
    encoding: str | None = None,
    error_bound: str | None = None,
    profile: Profile | None = None,
) -> "Column":
    """Compresses one array where it lies: on the host, or on its GPU.

    Args:
        array: An Arrow array of any library, a list, a NumPy array, or a tensor with DLPack. The
            last two keep their shape and dtype, and their rows are along the first axis.
        encoding: Forces an encoding, such as "alp" or "lc:DIFFMS_4 BIT_4 RZE_1".
        error_bound: Stores floats lossily, within "abs:X", or "rel:X" times their range.
        profile: "small" adds LC pipelines and zstd to the encodings of "fast", on the host.
    """
    if not is_on_gpu(array):
        return Column._wrap(_fletch.Column.encode(_pieces(array), encoding, error_bound, profile))
    if profile not in (None, "fast"):
        raise ValueError(f"a GPU has no profile {profile!r}; name an encoding, such as an lc: one")
    values, layout = import_from_gpu(array)
    metadata = layout.metadata() if layout else {}
    return Column._wrap(_fletch.DeviceColumn.encode(values, metadata, encoding, error_bound))


def decode(column: "Column | Bytes", *, device: str | None = None) -> Any:
    """Decodes a column or its bytes, where it lies or on `device`. See `Column.decode`."""
    column = column if isinstance(column, Column) else Column(column)
    return (column if device is None else column.to(device)).decode()


class Column:
    """A compressed array, on the host or on a GPU, with direct access to any row.

    It comes from `fletch.encode` or `File.load`. `bytes(column)` is a Fletch file of one column,
    the same on every device, and `Column(data)` opens that. It pickles as those bytes.
    """

    def __init__(self, data: Bytes) -> None:
        data = data if isinstance(data, bytes) else bytes(memoryview(data))
        self._set(_fletch.Column(data))

    @classmethod
    def _wrap(cls, native: _fletch.Column | _fletch.DeviceColumn) -> "Column":
        column = cls.__new__(cls)
        column._set(native)
        return column

    def _set(self, native: _fletch.Column | _fletch.DeviceColumn) -> None:
        self._native, self._field = native, pa.field(native.field())
        self._layout = Layout.of(self._field)

    @property
    def type(self) -> pa.DataType:
        """Arrow's type. For a tensor, it is that of the values as they are stored."""
        return self._field.type

    @property
    def shape(self) -> tuple[int, ...]:
        """A tensor's shape, or just the number of rows."""
        return self._layout.shape if self._layout else (len(self._native),)

    @property
    def nbytes(self) -> int:
        """The compressed size."""
        return self._native.nbytes()

    @property
    def device(self) -> str:
        """Either "cpu", or a name such as "cuda:0"."""
        native = self._native
        return "cpu" if isinstance(native, _fletch.Column) else f"cuda:{native.device()}"

    def to(self, device: str) -> "Column":
        """The column on that device. Only compressed bytes move."""
        number = gpu_number(device)
        if number == gpu_number(self.device):
            return self
        host = self._on_host()
        return Column._wrap(host if number is None else _fletch.DeviceColumn.upload(host, number))

    def decode(self) -> Any:
        """Every row, on the column's device.

        Returns:
            For Arrow data, a `pyarrow.Array` or a `DeviceArray`. For a NumPy array or a tensor, a
            `numpy.ndarray` or a `DeviceTensor`.
        """
        native = self._native
        if isinstance(native, _fletch.Column):
            return self._from_host(native.decode(0, len(native)), self._layout)
        return self._from_gpu(native.decode(), self._layout)

    def take(self, rows: Rows) -> Any:
        """Like `decode`, for a slice, row numbers in any order, or a boolean mask.

        On a GPU, a tensor of int32 or int64 row numbers is used where it lies.
        """
        native, count = self._native, len(self)
        span = len(native) // count if count else 0
        if isinstance(native, _fletch.DeviceColumn):
            numbers = self._numbers_on_gpu(rows, native.device(), is_hollow=not span)
            layout = self._layout and self._layout.with_rows(len(numbers))
            return self._from_gpu(native.take(numbers, span) if span else native.decode(), layout)
        chosen = _rows.resolve(rows, count, _ORIGIN)
        layout = self._layout and self._layout.with_rows(len(chosen))
        if isinstance(chosen, range):
            return self._from_host(native.decode(chosen.start * span, chosen.stop * span), layout)
        return self._from_host(native.take(chosen, span), layout)

    def __getitem__(self, index: Index) -> Any:
        """NumPy's basic indexing, as in `column[3:90:2, 10, -20:]`. It decodes only that part."""
        native, box = self._native, Box.of(index, self.shape)
        if not self._layout and len(box.result_shape) > 1:
            raise IndexError("an Arrow array has one axis")
        layout = self._layout and Layout(self._layout.dtype, box.result_shape)
        # A complex number, for one, is several values.
        each = len(native) // max(math.prod(self.shape), 1)
        if isinstance(native, _fletch.DeviceColumn):
            numbers, span = box.spans()
            if not each:
                return self._from_gpu(native.decode(), layout)
            return self._from_gpu(
                native.take(_upload(numbers, native.device()), span * each), layout
            )
        if (run := box.neighbours()) is not None:
            found = self._from_host(native.decode(run.start * each, run.stop * each), layout)
        else:
            numbers, span = box.spans()
            found = self._from_host(
                native.take(pa.array(numbers, pa.uint64()), span * each), layout
            )
        if box.result_shape or ... in (index if isinstance(index, tuple) else [index]):
            return found
        return found[()] if layout else found[0]

    def view(self) -> Any:
        """The `ColumnView` of `fletch.cuh`, as a NumPy scalar that CuPy passes by value.

        Keep the column until the kernel has been launched. A tensor's values are in row-major
        order. `view["rows"]` and `view["chunk_count"]` help to size a grid.
        """
        import numpy as np

        data = self._on_gpu().view()
        fields = [("version", "u4"), ("value_size", "u4"), ("rows", "u8"), ("chunk_count", "u4")]
        private = [("private", f"V{len(data) - np.dtype(fields).itemsize}")]
        return np.frombuffer(data, fields + private)[0]

    def check_views(self) -> None:
        """Waits for the GPU, and raises `ValueError` if a kernel met damage or misused a view."""
        self._on_gpu().check_views()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor without axes has no rows")
        return self.shape[0]

    def __bytes__(self) -> bytes:
        return self._on_host().to_bytes()

    def __reduce__(self) -> tuple[Any, tuple[bytes]]:
        return Column, (bytes(self),)

    def __repr__(self) -> str:
        kind = self._layout.dtype if self._layout else self.type
        return f"<fletch.Column on {self.device}: {kind} {self.shape}, {self.nbytes} bytes>"

    def _on_host(self) -> _fletch.Column:
        native = self._native
        return native if isinstance(native, _fletch.Column) else native.download()

    def _on_gpu(self) -> _fletch.DeviceColumn:
        if isinstance(self._native, _fletch.Column):
            raise ValueError("the column is not on a GPU; use column.to('cuda')")
        return self._native

    def _numbers_on_gpu(self, rows: Rows, device: int, is_hollow: bool) -> _fletch.DeviceArray:
        """The host checks whatever the kernels cannot, as when the column has no values."""
        if is_on_gpu(rows) and not is_hollow:
            numbers, layout = import_from_gpu(rows)
            kind = pa.field(numbers.field()).type
            is_flat = len(layout.shape) == 1 if layout else not any(numbers.null_counts())
            is_wide = pa.types.is_integer(kind) and kind.bit_width >= 32
            if is_flat and is_wide and numbers.device() == device:
                return numbers
        return _upload(_rows.resolve(rows, len(self), _ORIGIN), device)

    @staticmethod
    def _from_host(values: _fletch.Exported, layout: Layout | None) -> Any:
        return _tensor.to_numpy(pa.array(values), layout) if layout else pa.array(values)

    @staticmethod
    def _from_gpu(values: _fletch.DeviceArray, layout: Layout | None) -> DeviceArray | DeviceTensor:
        return DeviceTensor(values, layout) if layout else DeviceArray(values)


def _upload(numbers: Any, device: int) -> _fletch.DeviceArray:
    batch = pa.record_batch([pa.array(numbers, pa.uint64())], ["rows"])
    return _fletch.DeviceArray.upload_table(batch.schema, [batch], device)[0]


def _loses_shape_as_arrow(array: Any) -> bool:
    """Whether it is a NumPy array at heart, which speaks Arrow as a table, as xarray's do."""
    dtype = type(getattr(array, "dtype", None))
    if not (hasattr(array, "__array__") and dtype.__module__.startswith("numpy")):
        return False
    if array.dtype.hasobject or not hasattr(array, "__arrow_c_stream__"):
        return False
    return bool(array.ndim != 1 or pa.types.is_struct(pa.chunked_array(array).type))


def _pieces(array: Any) -> list[pa.RecordBatch]:
    """One or more batches of one column."""
    if _loses_shape_as_arrow(array):
        return [_tensor.from_numpy(array)]
    if hasattr(array, "__arrow_c_array__") or isinstance(array, list | tuple | range):
        chunks = [pa.array(array)]
    elif hasattr(array, "__arrow_c_stream__"):
        chunked = pa.chunked_array(array)
        chunks = chunked.chunks or [pa.nulls(0, chunked.type)]
    elif hasattr(array, "__array__"):
        return [_tensor.from_numpy(array)]
    else:
        raise TypeError(
            f"expected an Arrow array, a NumPy array or a tensor, not {type(array).__name__}"
        )
    return [pa.record_batch([chunk], [""]) for chunk in chunks]
