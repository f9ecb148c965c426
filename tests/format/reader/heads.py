"""How joined strings begin."""

from .chunk import TILE, Chunk
from .errors import require
from .integers import read_integers
from .mask import Mask, read_mask

DIGITS = ["decimal", "lower hex", "upper hex"]


def read_template(chunk: Chunk, valid: Mask) -> list[bytes]:
    """The head of each row."""
    fits = read_mask(chunk, len(valid.bits))
    heads = [b""] * len(valid.bits)
    count = chunk.header.u8()
    require(count <= 8, "at most 8 fields")
    for _ in range(count):
        text = chunk.header.take(chunk.header.u8())
        digits = chunk.choose("digits", DIGITS)
        width, bits = chunk.header.u8(), chunk.header.u8()
        require(1 <= width <= 16 and bits <= (53 if digits == "decimal" else 64), "a sound field")
        numbers = [integer % 2**bits for integer in read_integers(chunk, 8, valid)]
        heads = [head + text + _spell(n, digits, width) for head, n in zip(heads, numbers)]
    ending = chunk.header.take(chunk.header.u8())
    return [head + ending if bit else b"" for head, bit in zip(heads, fits.bits)]


def _spell(number: int, digits: str, width: int) -> bytes:
    if digits == "decimal":
        return b"%0*d" % (width, number)
    spelled = b"%0*x" % (width, number % 16**width)
    return spelled.upper() if digits == "upper hex" else spelled


def join_prefixes(shared: list[int], rest: list[bytes]) -> list[bytes]:
    rows: list[bytes] = []
    for row, (length, own) in enumerate(zip(shared, rest)):
        before = rows[-1] if row % TILE else b""
        require(length <= len(before), "a prefix that the row before has")
        rows.append(before[:length] + own)
    return rows
