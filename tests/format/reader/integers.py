"""Integers, which spread a stream over rows, and lengths."""

from itertools import accumulate
from typing import TypeVar

from .bricks import read_bricks
from .chunk import Chunk, check_starts
from .errors import Damaged, require
from .mask import Mask, read_mask, read_ranks
from .stream import read_stream
from .tables import look_up

SPREADS = ["direct", "runs", "sparse", "sparse on nulls", "difference", "function", "repeat"]
SPREADS += ["bricks"]
Item = TypeVar("Item")


def read_integers(chunk: Chunk, size: int, valid: Mask) -> list[int]:
    """One for each row of the node whose validity is `valid`."""
    spread = chunk.choose("spread", SPREADS)
    if spread in SPREADS[:4]:
        integers = _read_spread(chunk, spread, size, valid)
        chunk.latest_integers = integers, size
        return integers
    chunk.latest_integers = None
    if spread == "bricks":
        return read_bricks(chunk, size, len(valid.bits))
    least, width = chunk.header.uint(size), chunk.header.u8()
    require(size <= 8 and width <= 8 * size, "a guess of at most 64 bits")
    guesses = _read_guesses(chunk, spread, size, len(valid.bits))
    corrections = _read_spread(chunk, chunk.choose("spread", SPREADS[:4]), size, valid)
    offsets = (guess + own - least for guess, own in zip(guesses, corrections, strict=True))
    return [(least + offset % 2**width) % 256**size for offset in offsets]


def _read_guesses(chunk: Chunk, rule: str, size: int, n: int) -> list[int]:
    if rule == "repeat":
        period, hop = chunk.header.u32(), chunk.header.u32()
        require(hop < period <= n, "a hop below the period")
        entries = read_stream(chunk, size, (n - 1) // period * hop + period)
        return [entries[row // period * hop + row % period] for row in range(n)]
    if chunk.context.base is None:
        raise Damaged("expected a base")
    base, base_size = chunk.context.base
    if rule == "difference":
        require(base_size == size, "a base of the same size")
        return base
    first = chunk.header.uint(8)
    entries = read_stream(chunk, size, chunk.header.u32())
    return [look_up(entries, (integer - first) % 256**base_size) for integer in base]


def _read_spread(chunk: Chunk, spread: str, size: int, valid: Mask) -> list[int]:
    n = len(valid.bits)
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
