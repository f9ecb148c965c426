"""Streams: sequences of `n` unsigned integers of `size` bytes."""

from itertools import accumulate, pairwise

from . import lc
from .chunk import TILE, Chunk, tiles
from .cursor import Cursor, ceil_div, unpack
from .errors import Damaged, Unsupported, require
from .tiers import Ladder, unfold

ALIGNED, WIDTH_BY_TILE, ONE_REFERENCE, REFERENCE_BY_TILE = 1, 2, 4, 8
DELTA, PATCHES, STRIDE, PACKED = 16, 32, 64, 128
FORMS = ["plain", "constant", "lc", "zstd", "tiers"]
LINE = 128
LC_BLOCK = 16384


def read_stream(chunk: Chunk, size: int, n: int) -> list[int]:
    form = chunk.header.u8()
    if form & PACKED:
        chunk.context.seen.add(f"packed {8 * size} bits")
        chunk.context.seen.update(f"option {1 << k} {bool(form >> k & 1)}" for k in range(7))
        return _read_packed(chunk, size, n, form)
    if form >= len(FORMS):
        raise Damaged(f"unknown stream form {form}")
    chunk.context.seen.add(f"stream {FORMS[form]}")
    match FORMS[form]:
        case "plain":
            return unpack(chunk.bulk(size * n), 8 * size, n)
        case "constant":
            return [chunk.header.uint(size)] * n
        case "lc":
            return _read_lc(chunk, size, n)
        case "tiers":
            return _read_tiers(chunk, size, n)
        case _:
            return _read_zstd(chunk, size, n)


def read_patches(chunk: Chunk, size: int, n: int, stride: int) -> dict[int, int]:
    """What stands at each patched position."""
    count = chunk.header.u32()
    if count == 0:
        return {}
    width, reference = chunk.header.u8(), chunk.header.uint(size)
    starts = chunk.starts(n)
    require(width <= 8 * size and starts[-1] == count, "patches that fit")
    records = unpack(chunk.bulk(ceil_div(count * (10 + width), 8)), 10 + width, count)
    patches = [
        (tile * TILE + record % TILE, (reference + stride * (record >> 10)) % 256**size)
        for tile, (start, end) in enumerate(pairwise(starts))
        for record in records[start:end]
    ]
    positions = [position for position, _ in patches]
    require(positions == sorted(set(positions)) and positions[-1] < n, "rising patches")
    return dict(patches)


def _read_packed(chunk: Chunk, size: int, n: int, options: int) -> list[int]:
    header, count = chunk.header, ceil_div(n, TILE)
    stored_length = None
    if options & WIDTH_BY_TILE:
        stored_length, starts = header.u32(), chunk.starts(n)
        widths = [end - start for start, end in pairwise(starts)]
    else:
        widths = [header.u8()] * count
    require(all(width <= 8 * size for width in widths), "widths within the type")
    references = [header.uint(size) if options & ONE_REFERENCE else 0] * count
    if options & REFERENCE_BY_TILE:
        require(not options & ONE_REFERENCE, "one kind of reference")
        references = chunk.index(size, count)
    stride = header.uint(size) if options & STRIDE else 1
    firsts = chunk.index(size, count) if options & DELTA else None

    slots = [TILE if options & ALIGNED else min(TILE, n - k * TILE) for k in range(count)]
    lengths = [ceil_div(width * used, 8) for width, used in zip(widths, slots)]
    require(stored_length in (None, sum(lengths)), "a packed area as long as its tiles")
    area = Cursor(chunk.bulk(sum(lengths), LINE if options & ALIGNED else 16))
    numbers: list[int] = []
    for width, used, length in zip(widths, slots, lengths):
        tile = area.take(length)
        numbers += _unpack_lanes(tile, width) if options & ALIGNED else unpack(tile, width, used)
    patches = read_patches(chunk, size, n, stride) if options & PATCHES else {}

    unused = [*patches, *range(n, len(numbers)), *(range(0, n, TILE) if firsts else [])]
    require(not any(numbers[i] for i in unused), "0 in unused slots")
    x = [patches.get(i, references[i // TILE] + stride * numbers[i]) for i in range(n)]
    return _finish(x, firsts, size)


def _read_tiers(chunk: Chunk, size: int, n: int) -> list[int]:
    header = chunk.header
    folded, delta = header.flag(), header.flag()
    count, listed, shift = header.uints(1, 3)
    ladder = Ladder(header.uints(1, count), listed, shift)
    require(1 <= count <= 6 and listed <= count and max(ladder.widths) <= 31, "sound tiers")
    traits = {"folded": folded, "delta": delta, "listed": listed > 0, "shift": shift > 0}
    chunk.context.seen.update(f"tiers {name} {has}" for name, has in traits.items())
    reference, stride, length = header.uint(size), header.uint(size), header.u32()
    firsts = chunk.index(size, ceil_div(n, TILE)) if delta else None
    starts, entries = chunk.starts(n), chunk.index(2, ladder.list_length())
    require(starts[-1] == length, "an area as long as its tiles")
    area = Cursor(chunk.bulk(length))
    numbers: list[int] = []
    for start, end in pairwise(starts):
        numbers += ladder.read_tile(area.split(end - start), min(TILE, n - len(numbers)), entries)
    patches = read_patches(chunk, size, n, stride)
    x = [reference + stride * (unfold(number) if folded else number) for number in numbers]
    return _finish([patches.get(i, own) for i, own in enumerate(x)], firsts, size)


def _unpack_lanes(tile: bytes, width: int) -> list[int]:
    numbers = [0] * TILE
    for low in range(0, width, 32):
        bits = min(32, width - low)
        for lane in range(32):
            starts = ((low + line) * LINE + 4 * lane for line in range(bits))
            words = b"".join(tile[at : at + 4] for at in starts)
            for row, number in enumerate(unpack(words, bits, 32)):
                numbers[32 * row + lane] |= number << low
    return numbers


def _finish(x: list[int], firsts: list[int] | None, size: int) -> list[int]:
    if firsts is not None:
        sums = (accumulate(tile[1:], initial=first) for first, tile in zip(firsts, tiles(x)))
        x = [value for tile in sums for value in tile]
    return [value % 256**size for value in x]


def _read_blocks(chunk: Chunk, count: int) -> list[bytes]:
    length, ends = chunk.header.u32(), chunk.index(4, count)
    area = Cursor(chunk.bulk(length))
    blocks = []
    for end in ends:
        area.pad(16)
        blocks.append(area.take(end - area.at))
    require(area.done(), "the end of the blocks")
    return blocks


def _read_lc(chunk: Chunk, size: int, n: int) -> list[int]:
    stages = [lc.component(byte) for byte in chunk.header.take(chunk.header.u8())]
    require(1 <= len(stages) <= 8, "1 to 8 stages")
    count = ceil_div(n * size, LC_BLOCK)
    skipped = chunk.index(1, count)
    data = b""
    for skips, block in zip(skipped, _read_blocks(chunk, count)):
        require(skips >> len(stages) == 0, "skips of stages that exist")
        for k, stage in reversed(list(enumerate(stages))):
            if skips >> k & 1:
                require(stage.reduces, "skips of reducers")
                chunk.context.seen.add("lc skip")
            else:
                chunk.context.seen.add(f"lc {stage}")
                block = stage.decode(block)
        require(len(block) == min(LC_BLOCK, n * size - len(data)), "a whole block")
        data += block
    return unpack(data, 8 * size, n)


def _read_zstd(chunk: Chunk, size: int, n: int) -> list[int]:
    if chunk.context.unzstd is None:
        raise Unsupported("zstd")
    header = chunk.header
    per_block, width, delta = 1 << header.u8(), header.u8(), header.flag()
    require(TILE <= per_block <= 131072 // size and width <= 8 * size, "zstd blocks that fit")
    reference, stride = header.uint(size), header.uint(size)
    firsts = chunk.index(size, ceil_div(n, TILE)) if delta else None
    chunk.context.seen.add(f"zstd delta {delta}")
    planes = [8] * (width // 8) + [[], [1], [2], [4], [4], [8], [8], [8]][width % 8]
    chunk.context.seen.update(f"zstd plane {bits}" for bits in planes)
    x: list[int] = []
    for block in _read_blocks(chunk, ceil_div(n, per_block)):
        count = min(per_block, n - len(x))
        lengths = [ceil_div(count * bits, 8) for bits in planes]
        data = Cursor(chunk.context.unzstd(block, sum(lengths)))
        numbers = [0] * count
        for k, (bits, length) in enumerate(zip(planes, lengths)):
            for i, part in enumerate(unpack(data.take(length), bits, count)):
                numbers[i] |= part << 8 * k
        x += [reference + stride * number for number in numbers]
    return _finish(x, firsts, size)
