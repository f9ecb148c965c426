"""Masks: sets of rows."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import xor

from .chunk import TILE, Chunk, check_starts
from .cursor import ceil_div, unpack
from .errors import require
from .stream import read_stream

FORMS = ["none", "all", "bitmap", "listed", "unlisted", "flips"]


@dataclass(frozen=True)
class Mask:
    form: str
    # For each row, 1 if it is in the set.
    bits: list[int]


def read_mask(chunk: Chunk, n: int) -> Mask:
    match form := chunk.choose("mask", FORMS):
        case "none" | "all":
            return Mask(form, [int(form == "all")] * n)
        case "bitmap":
            return Mask(form, unpack(chunk.bulk(ceil_div(n, 8)), 1, n))
        case "listed":
            return Mask(form, _read_gaps(chunk, n))
        case "unlisted":
            return Mask(form, [1 - bit for bit in _read_gaps(chunk, n)])
        case _:
            return Mask(form, list(accumulate(_read_gaps(chunk, n), xor)))


def read_ranks(chunk: Chunk, mask: Mask) -> int:
    """The number of rows in the mask."""
    if mask.form != "listed":
        count = chunk.header.u32()
        check_starts(chunk.starts(len(mask.bits)), count, mask.bits)
    return sum(mask.bits)


def _read_gaps(chunk: Chunk, n: int) -> list[int]:
    count, starts = chunk.header.u32(), chunk.starts(n)
    gaps = read_stream(chunk, 2, count)
    listed = [0] * n
    for tile, (start, end) in enumerate(pairwise(starts)):
        row = tile * TILE - 1
        for gap in gaps[start:end]:
            row += gap + 1
            require(row < min(n, (tile + 1) * TILE), "a row within its tile")
            listed[row] = 1
    check_starts(starts, count, listed)
    return listed
