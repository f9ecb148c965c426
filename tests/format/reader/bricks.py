"""Integers in bricks."""

from itertools import pairwise, product

from .chunk import TILE, Chunk
from .cursor import Cursor, ceil_div, signed, unpack
from .errors import require
from .tiers import unfold

# A brick's planes, lines and cells of a line.
SHAPES = {"series": (1, 1, 1024), "sheet": (1, 32, 32), "block": (4, 8, 32)}
GROUP = 32


def read_bricks(chunk: Chunk, size: int, n: int) -> list[int]:
    shape = chunk.choose("brick", list(SHAPES))
    height, width, lag, length = chunk.header.uints(4, 4)
    require(size <= 8 and n > 0 and n % (height * width * lag) == 0, "a full grid")
    grid, extent = (n // (height * width * lag), height, width), SHAPES[shape]
    corners = list(product(*(range(0, axis, step) for axis, step in zip(grid, extent))))
    starts = chunk.starts(TILE * lag * len(corners))
    require(starts[-1] == length, "an area as long as its bricks")
    area = Cursor(chunk.bulk(length))
    chunk.context.seen.add(f"brick lag {lag > 1}")

    integers = [1 << 8 * size - 1] * n
    for (corner, channel), (start, end) in zip(product(corners, range(lag)), pairwise(starts)):
        cells = product(*(range(first, first + step) for first, step in zip(corner, extent)))
        rows = {
            slot: ((z * height + y) * width + x) * lag + channel
            for slot, (z, y, x) in enumerate(cells)
            if z < grid[0] and y < height and x < width
        }
        values = _read_brick(area.split(end - start), shape, list(rows)) if end > start else {}
        if len(values) < len(rows):
            chunk.context.seen.add("brick holes" if values else "brick empty")
        for slot, value in values.items():
            integers[rows[slot]] = signed(value % 2**32, 4) % 256**size
    return integers


def _read_brick(brick: Cursor, shape: str, inside: list[int]) -> dict[int, int]:
    """The value in each slot that is present."""
    base, least, planes, has_holes = brick.u32(), brick.u8(), brick.u8(), brick.flag()
    brick.pad(4)
    words = brick.uints(4, planes)
    codes = [
        least + sum((word >> group & 1) << k for k, word in enumerate(words)) for group in range(32)
    ]
    require(planes <= 6 and max(codes) <= 32, "codes of at most 32")
    holes = _read_holes(brick, 8 if shape == "block" else 1) if has_holes else [0] * 32
    present = [slot for slot in inside if not holes[slot // GROUP] >> slot % GROUP & 1]
    values = _read_residuals(brick, codes, present)

    # The slots of one sum have the same key.
    _sum_along(values, [0] * TILE)
    if shape != "series":
        _, lines, _ = SHAPES[shape]
        _sum_along(values, [slot // (GROUP * lines) * GROUP + slot % GROUP for slot in range(TILE)])
        _sum_along(values, [slot % (GROUP * lines) for slot in range(TILE)])
    return {slot: base + value for slot, value in values.items()}


def _read_holes(brick: Cursor, distance: int) -> list[int]:
    changed = brick.u32()
    holes = [0] * distance
    for group in range(32):
        holes.append(brick.u32() if changed >> group & 1 else holes[-distance])
    return holes[distance:]


def _read_residuals(brick: Cursor, codes: list[int], present: list[int]) -> dict[int, int]:
    groups = [[slot for slot in present if slot // GROUP == group] for group in range(32)]
    coded = [(slots, code - 1) for slots, code in zip(groups, codes) if code]
    lows = [
        unpack(brick.take(ceil_div(len(slots) * bits, 8)), bits, len(slots))
        for slots, bits in coded
    ]
    rest = brick.take(brick.end - brick.at)
    *runs, padding = "".join(map(str, unpack(rest, 1, 8 * len(rest)))).split("1")
    require(len(runs) == sum(map(len, lows)) and len(padding) < 32, "a quotient for each slot")
    residuals = dict.fromkeys(present, 0)
    quotients = map(len, runs)
    for (slots, bits), low in zip(coded, lows):
        high = [next(quotients) for _ in slots]
        require(max(high, default=0) <= 30 and sum(high) + len(high) <= 96, "short quotients")
        for slot, quotient, remainder in zip(slots, high, low):
            residuals[slot] = unfold((quotient << bits | remainder) % 2**32)
    return residuals


def _sum_along(values: dict[int, int], keys: list[int]) -> None:
    sums: dict[int, int] = {}
    for slot, value in values.items():
        values[slot] = sums[keys[slot]] = sums.get(keys[slot], 0) + value
