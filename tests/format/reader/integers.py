"""Integers, which spread a stream over rows, and lengths."""

from itertools import accumulate
from typing import TypeVar

from .chunk import Chunk, check_starts
from .errors import require
from .mask import Mask, read_mask, read_ranks
from .stream import read_stream

SPREADS = ["direct", "runs", "sparse", "sparse on nulls"]
Item = TypeVar("Item")


def read_integers(chunk: Chunk, size: int, valid: Mask) -> list[int]:
    """One for each row of the node whose validity is `valid`."""
    n = len(valid.bits)
    spread = chunk.choose("spread", SPREADS)
    if spread == "direct":
        return read_stream(chunk, size, n)
    if spread == "runs":
        mask = read_mask(chunk, n)
        return repeat_runs(mask, read_stream(chunk, size, read_ranks(chunk, mask)))
    fill = chunk.header.uint(size)
    mask = read_mask(chunk, n) if spread == "sparse" else valid
    stored = iter(read_stream(chunk, size, read_ranks(chunk, mask)))
    return [next(stored) if bit else fill for bit in mask.bits]


def read_lengths(chunk: Chunk, valid: Mask) -> list[int]:
    total, starts = chunk.header.u32(), chunk.starts(len(valid.bits))
    lengths = read_integers(chunk, 4, valid)
    check_starts(starts, total, lengths)
    return lengths


def repeat_runs(starts: Mask, runs: list[Item]) -> list[Item]:
    require(starts.bits[:1] != [0], "a run at row 0")
    return [runs[count - 1] for count in accumulate(starts.bits)]


def cut(items: list[Item], lengths: list[int]) -> list[list[Item]]:
    return [items[end - length : end] for end, length in zip(accumulate(lengths), lengths)]
