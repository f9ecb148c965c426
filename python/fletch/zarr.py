"""Fletch as the serializer of an array in Zarr format 3.

Zarr finds it through an entry point, so reading such an array needs no import.
"""

import asyncio
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from zarr.abc.codec import ArrayBytesCodec
from zarr.core.array_spec import ArraySpec
from zarr.core.buffer import Buffer, NDBuffer

from ._column import Column, encode

__all__ = ["FletchCodec"]


@dataclass(frozen=True)
class FletchCodec(ArrayBytesCodec):
    """Stores each chunk as the bytes of `fletch.encode`. Give Zarr `compressors=None` beside it.

    Args:
        error_bound: Stores floats lossily, within "abs:X", or "rel:X" times the range of each
            chunk. The array's fill value is stored exactly, and does not count towards that range.
    """

    error_bound: str | None = None

    is_fixed_size = False

    def __post_init__(self) -> None:
        # This refuses a malformed bound before an array is made with it.
        encode(np.zeros(0), error_bound=self.error_bound)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "FletchCodec":
        return cls(**data.get("configuration", {}))

    def to_dict(self) -> dict[str, Any]:
        bound = {} if self.error_bound is None else {"error_bound": self.error_bound}
        return {"name": "fletch", "configuration": bound}

    def evolve_from_array_spec(self, array_spec: ArraySpec) -> "FletchCodec":
        """Refuses a type that cannot be stored, or not within a bound."""
        self._encode(np.zeros(0, array_spec.dtype.to_native_dtype()), array_spec)
        return self

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError("the size of a chunk depends on its values")

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        stored = await asyncio.to_thread(self._encode, chunk_data.as_numpy_array(), chunk_spec)
        return chunk_spec.prototype.buffer.from_bytes(stored)

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        values = await asyncio.to_thread(_decode, chunk_data.to_bytes(), chunk_spec)
        return chunk_spec.prototype.nd_buffer.from_numpy_array(values)

    def _encode(self, values: Any, spec: ArraySpec) -> bytes:
        bound = self.error_bound
        # Zarr pads a chunk at the array's edge with the fill value.
        if bound is not None and values.dtype.kind == "f" and math.isfinite(spec.fill_value):
            fill = float(spec.fill_value)
            bound, _, named = bound.lower().partition(",")
            if named and values.dtype.type(named.partition(":")[2]) != fill:
                raise ValueError(f"{self.error_bound!r} names another fill than the array's {fill}")
            bound += f",fill:{fill!r}"
        return bytes(encode(values, error_bound=bound))


def _decode(stored: bytes, spec: ArraySpec) -> Any:
    column = Column(stored)
    if column.shape != spec.shape:
        raise ValueError(f"a chunk has the shape {column.shape}, and the array's are {spec.shape}")
    return column.decode().astype(spec.dtype.to_native_dtype(), casting="equiv", copy=False)
