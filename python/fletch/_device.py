"""Tables, arrays and tensors in the memory of a GPU."""

from typing import Any, Literal

import pyarrow as pa

from . import _arrow, _fletch
from ._tensor import Layout

_CUDA, _HOST = 2, (1, 0)
_LEGACY_STREAM, _NO_STREAM = 1, -1


class DeviceTensor:
    """Numbers on a GPU, with no nulls. `torch.from_dlpack` and `cupy.from_dlpack` share them."""

    def __init__(self, values: _fletch.DeviceArray, layout: Layout) -> None:
        self._native, self._layout = values, layout
        # Whether it was made for one consumer, as a copy of what that asked for.
        self._is_copy = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._layout.shape

    @property
    def dtype(self) -> str:
        """A name such as "float32"."""
        return self._layout.dtype

    @property
    def device(self) -> str:
        """Such as "cuda:0"."""
        return f"cuda:{self._native.device()}"

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._native.device()

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        handing = "made" if self._is_copy else "copy" if copy else "shared"
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if tuple(dl_device) != _HOST:
                raise BufferError(
                    f"the tensor is on {self.device}; DLPack moves it only to the CPU"
                )
            if copy is False:
                raise BufferError(f"the tensor is on {self.device}, so the CPU needs a copy")
            handing = "host"
        if stream is not None and stream < _NO_STREAM:
            raise ValueError(f"{stream} is not a CUDA stream")
        # DLPack forbids 0, but some libraries pass it for the default stream.
        waiting = None if stream == _NO_STREAM else stream or _LEGACY_STREAM
        is_versioned = max_version is not None and max_version[0] >= 1
        return self._native.to_dlpack(self._layout.to_dlpack(), waiting, is_versioned, handing)

    def __repr__(self) -> str:
        return f"<fletch.DeviceTensor on {self.device}: {self.dtype} {self.shape}>"


class DeviceArray:
    """An Arrow array on a GPU.

    Any type passes through `__arrow_c_device_array__`. DLPack gives its `to_tensor()`, so
    `torch.from_dlpack(array)` works if that needs no arguments.
    """

    def __init__(self, native: _fletch.DeviceArray) -> None:
        self._native, self._field = native, pa.field(native.field())

    @property
    def type(self) -> pa.DataType:
        """Arrow's type."""
        return self._field.type

    @property
    def device(self) -> str:
        """Such as "cuda:0"."""
        return f"cuda:{self._native.device()}"

    @property
    def null_count(self) -> int:
        """The number of rows that are null."""
        return self._native.null_counts()[0]

    def to_pyarrow(self) -> pa.Array:
        """Copies the array to the host."""
        return pa.array(self._native.download())

    def to_tensor(
        self,
        *,
        fill_null: object = None,
        decimals: Literal["float64", "unscaled"] | None = None,
    ) -> DeviceTensor:
        """The array as a tensor, with another axis for each level of fixed-size lists.

        Numbers are shared. So are dates, times and durations, as the integers that Arrow stores.

        Args:
            fill_null: The value for nulls, which are otherwise refused.
            decimals: What decimals become, which are otherwise refused: "unscaled" gives their
                digits exactly, so 1.50 is the int64 150, and "float64" rounds them.
        """
        item, shape = _items(self.type)
        dtype = self._dtype(item, decimals)
        fill = None
        if any(self._native.null_counts()):
            if fill_null is None:
                raise ValueError(
                    f"{self._origin} has nulls, which a tensor cannot hold: "
                    "use to_tensor(fill_null=VALUE), and is_valid() to find them"
                )
            fill = self._bits(fill_null, pa.type_for_alias(dtype) if _is_decimal(item) else item)
        values = self._native.values(fill, decimals == "unscaled")
        return DeviceTensor(values, Layout(dtype, (len(self), *shape)))

    def is_valid(self) -> DeviceTensor:
        """A boolean for each row, which is false where that is null."""
        kind = self.type
        if pa.types.is_null(kind) or pa.types.is_union(kind) or pa.types.is_run_end_encoded(kind):
            raise TypeError(f"{self._origin} is {kind}, which has no validity of its own")
        return DeviceTensor(self._native.is_valid(), Layout("bool", (len(self),)))

    def __len__(self) -> int:
        return len(self._native)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._native.device()

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        is_bits = pa.types.is_boolean(_items(self.type)[0])
        if copy is False and is_bits:
            raise BufferError(f"{self._origin} is bits, which become bytes only in a copy")
        try:
            tensor = self.to_tensor()
        except (TypeError, ValueError) as error:
            # A consumer takes a TypeError for an older protocol, and asks again.
            raise BufferError(str(error)) from None
        tensor._is_copy = is_bits
        return tensor.__dlpack__(
            stream=stream, max_version=max_version, dl_device=dl_device, copy=copy
        )

    def __arrow_c_schema__(self) -> object:
        return self._field.__arrow_c_schema__()

    def __arrow_c_device_array__(
        self, requested_schema: object = None, **options: object
    ) -> tuple[object, object]:
        _refuse(options)
        return self._native.to_arrow()

    def __repr__(self) -> str:
        return f"<fletch.DeviceArray on {self.device}: {len(self)} rows of {self.type}>"

    @property
    def _origin(self) -> str:
        return f"column {self._field.name!r}" if self._field.name else "the array"

    def _dtype(self, item: pa.DataType, decimals: str | None) -> str:
        types = pa.types
        if decimals not in (None, "float64", "unscaled"):
            raise ValueError(f"decimals must be 'float64' or 'unscaled', not {decimals!r}")
        if _is_decimal(item):
            if decimals is None:
                raise TypeError(
                    f"{self._origin} is {item}, which no tensor holds: use "
                    "to_tensor(decimals='unscaled') for its digits, or decimals='float64' to round"
                )
            return "int64" if decimals == "unscaled" else "float64"
        if types.is_boolean(item):
            return "bool"
        if types.is_floating(item):
            return f"float{item.bit_width}"
        if types.is_integer(item) or (types.is_temporal(item) and not types.is_interval(item)):
            return f"{'uint' if types.is_unsigned_integer(item) else 'int'}{item.bit_width}"
        raise TypeError(
            f"{self._origin} is {self.type}, which no tensor holds: "
            "use __arrow_c_device_array__ or to_pyarrow()"
        )

    def _bits(self, value: object, kind: pa.DataType) -> int:
        try:
            # pyarrow would cut a fraction off.
            if isinstance(value, float) and not pa.types.is_floating(kind):
                value = pa.scalar(value).cast(pa.int64()).as_py()
            array = pa.array([bool(value) if pa.types.is_boolean(kind) else value], kind)
        except (pa.ArrowException, OverflowError, TypeError) as error:
            raise ValueError(f"{self._origin}: fill_null={value!r} is no {kind}: {error}") from None
        if pa.types.is_boolean(kind):
            return int(bool(value))
        return int.from_bytes(array.buffers()[1].to_pybytes()[: kind.byte_width], "little")


class DeviceTable:
    """Columns of equal length on a GPU. `table["fare"]` and `table[0]` are `DeviceArray`s."""

    def __init__(
        self, schema: pa.Schema, columns: list[_fletch.DeviceArray], num_rows: int, device: int
    ) -> None:
        self._schema, self._columns = schema, columns
        self._num_rows, self._device = num_rows, device

    @property
    def schema(self) -> pa.Schema:
        """The columns' names and types, and the metadata."""
        return self._schema

    @property
    def num_rows(self) -> int:
        """The number of rows, which is also `len(table)`."""
        return self._num_rows

    @property
    def column_names(self) -> list[str]:
        """The names, in order."""
        return list(self._schema.names)

    @property
    def columns(self) -> list[DeviceArray]:
        """The columns, in order."""
        return [DeviceArray(column) for column in self._columns]

    @property
    def device(self) -> str:
        """Such as "cuda:0"."""
        return f"cuda:{self._device}"

    def to_pyarrow(self) -> pa.Table:
        """Copies the table to the host."""
        return pa.table(pa.record_batch(self._struct().download()))

    def __getitem__(self, column: str | int) -> DeviceArray:
        if isinstance(column, str):
            column = _arrow.position(self._schema, column, "the table")
        return DeviceArray(self._columns[column])

    def __len__(self) -> int:
        return self._num_rows

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_device_array__(
        self, requested_schema: object = None, **options: object
    ) -> tuple[object, object]:
        _refuse(options)
        return self._struct().to_arrow()

    def __repr__(self) -> str:
        return f"<fletch.DeviceTable on {self.device}: {self._num_rows} rows>\n{self._schema}"

    def _struct(self) -> _fletch.DeviceArray:
        arguments = (self._schema, self._columns, self._num_rows, self._device)
        return _fletch.DeviceArray.from_columns(*arguments)


def upload(table: pa.Table, device: int) -> DeviceTable:
    columns = _fletch.DeviceArray.upload_table(table.schema, table.to_batches(), device)
    return DeviceTable(table.schema, columns, table.num_rows, device)


def is_on_gpu(array: Any) -> bool:
    # pyarrow's arrays have both of the other protocols, but say no to DLPack for most types.
    if hasattr(array, "__arrow_c_array__"):
        return False
    if hasattr(array, "__dlpack_device__"):
        return bool(array.__dlpack_device__()[0] == _CUDA)
    return hasattr(array, "__arrow_c_device_array__")


def import_from_gpu(array: Any) -> tuple[_fletch.DeviceArray, Layout | None]:
    """Borrows another library's array, or its tensor, which comes with a layout."""
    if isinstance(array, DeviceArray):
        return array._native, None
    if hasattr(array, "__arrow_c_device_array__"):
        return _fletch.DeviceArray.from_arrow(*array.__arrow_c_device_array__()), None
    device = array.__dlpack_device__()[1]
    stream = _fletch.DeviceArray.stream(device)
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        capsule = array.__dlpack__(stream=stream)
    values, layout = _fletch.DeviceArray.from_dlpack(capsule, device)
    return values, Layout.from_dlpack(*layout)


def _items(kind: pa.DataType) -> tuple[pa.DataType, tuple[int, ...]]:
    """The innermost type of fixed-size lists, and the shape of a row."""
    if isinstance(kind, pa.FixedShapeTensorType):
        # With permuted axes, a row stays flat.
        order = kind.permutation or []
        if order == sorted(order):
            return kind.value_type, tuple(kind.shape)
    if isinstance(kind, pa.BaseExtensionType):
        return _items(kind.storage_type)
    if pa.types.is_fixed_size_list(kind):
        item, shape = _items(kind.value_type)
        return item, (kind.list_size, *shape)
    return kind, ()


def _is_decimal(kind: pa.DataType) -> bool:
    return bool(pa.types.is_decimal(kind) and kind.bit_width <= 128)


def _refuse(options: dict[str, object]) -> None:
    """As Arrow's interface asks of keywords that a producer does not know."""
    if unknown := [name for name, value in options.items() if value is not None]:
        raise NotImplementedError(f"unsupported keywords: {unknown}")
