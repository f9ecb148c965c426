"""Values: the maps from integers to the bits of one limb."""

import math
import struct

from .chunk import Chunk
from .cursor import signed
from .errors import require
from .integers import read_integers
from .mask import Mask
from .stream import read_patches
from .tables import look_up, read_entries

MAPS = ["none", "ordered", "dictionary", "alp", "alp-rd", "quantized"]


def read_values(chunk: Chunk, size: int, type_name: str, valid: Mask) -> list[int]:
    is_float = type_name.startswith("Float")
    name = chunk.choose("map", MAPS)
    if name == "none":
        return read_integers(chunk, size, valid)
    if name == "dictionary":
        entries = read_entries(chunk, _table_type(size, is_float))
        keys = [sort_key(type_name, entry) for entry in entries]
        require(keys == sorted(set(keys)), "rising entries")
        codes = read_integers(chunk, 4, valid)
        return [int.from_bytes(look_up(entries, code), "little") for code in codes]
    require(is_float, f"floats under the map {name}")
    if name == "ordered":
        top = 1 << 8 * size - 1
        return [i ^ top - 1 if i & top else i for i in read_integers(chunk, size, valid)]
    require(size >= 4, f"32 or 64 bits under the map {name}")
    read = {"alp": _read_alp, "alp-rd": _read_alp_rd, "quantized": _read_quantized}[name]
    values = read(chunk, size, valid)
    patches = read_patches(chunk, size, len(values), 1)
    if patches:
        chunk.context.seen.add(f"patched {name}")
    return [patches.get(row, value) for row, value in enumerate(values)]


def sort_key(type_name: str, value: bytes) -> int:
    """An integer that sorts as a fixed-width value does."""
    number = int.from_bytes(value, "little", signed=not type_name.startswith("UInt"))
    if type_name.startswith("Float") and number < 0:
        return number ^ (1 << 8 * len(value) - 1) - 1
    return number


def _table_type(size: int, is_float: bool) -> str:
    if is_float and size >= 4:
        return f"Float{8 * size}"
    return "Decimal128" if size == 16 else f"UInt{8 * size}"


def _float_bits(value: float, size: int) -> int:
    code = "<f" if size == 4 else "<d"
    try:
        return int.from_bytes(struct.pack(code, value), "little")
    except OverflowError:
        return _float_bits(math.copysign(math.inf, value), size)


def _read_alp(chunk: Chunk, size: int, valid: Mask) -> list[int]:
    e, f = chunk.header.u8(), chunk.header.u8()
    require(f <= e <= 18, "f ≤ e ≤ 18")
    up, down = float(f"1e{f}"), float(f"1e-{e}")
    integers = read_integers(chunk, size, valid)
    return [_float_bits(signed(i, size) * up * down, size) for i in integers]


def _read_alp_rd(chunk: Chunk, size: int, valid: Mask) -> list[int]:
    r, count = chunk.header.u8(), chunk.header.u8()
    require(1 <= count <= 16 and 0 < 8 * size - r <= 16, "1 to 16 left parts of up to 16 bits")
    left = chunk.header.uints(2, count)
    return [look_up(left, i >> r) << r | i % 2**r for i in read_integers(chunk, size, valid)]


def _read_quantized(chunk: Chunk, size: int, valid: Mask) -> list[int]:
    (step,) = struct.unpack("<d", chunk.header.take(8))
    special, least = chunk.header.uint(size), 1 << 8 * size - 1
    integers = read_integers(chunk, size, valid)
    if least in integers:
        chunk.context.seen.add("quantized special")
    return [special if i == least else _float_bits(signed(i, size) * step, size) for i in integers]
