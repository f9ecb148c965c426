"""The inverse of each LC component, from docs/lc.md."""

from dataclasses import dataclass
from itertools import accumulate

from .cursor import Cursor, ceil_div, pack, unpack
from .errors import require

_ANY = (1, 2, 4, 8)
# The word sizes of each family, in the order of their numbers.
FAMILIES = {
    **dict.fromkeys(["DBEFS", "DBESF"], (4, 8)),
    **dict.fromkeys(["TCMS", "TCNB", "BIT"], _ANY),
    "TUPL2": (1, 2, 4),
    "TUPL4": (1, 2),
    "TUPL8": (1,),
    **dict.fromkeys(["DIFF", "DIFFMS", "DIFFNB"], _ANY),
    **dict.fromkeys(["CLOG", "HCLOG", "RLE", "RRE", "RZE", "RARE", "RAZE"], _ANY),
}


class _Body:
    """A reducer's output, which is read from the end."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    def pop(self, length: int) -> bytes:
        cut = len(self.data) - length
        require(cut >= 0, "a longer LC block")
        self.data, end = self.data[:cut], self.data[cut:]
        return end

    def numbers(self, width: int, count: int) -> list[int]:
        return unpack(self.pop(ceil_div(width * count, 8)), width, count)

    def bitmap(self, n: int) -> list[int]:
        length = ceil_div(n, 8)
        if length <= 4:
            return self.numbers(1, n)
        changes = self.bitmap(length)
        stored = iter(self.pop(sum(changes)))
        data = [0]
        for changed in changes:
            data.append(next(stored) if changed else data[-1])
        return unpack(bytes(data[1:]), 1, n)


@dataclass(frozen=True)
class Component:
    family: str
    size: int

    def __str__(self) -> str:
        return f"{self.family}_{self.size}"

    @property
    def reduces(self) -> bool:
        return list(FAMILIES).index(self.family) >= 11

    def decode(self, data: bytes) -> bytes:
        bits = 8 * self.size
        if not self.reduces:
            words = self._restore(unpack(data, bits, len(data) // self.size), bits)
            return pack([w % 2**bits for w in words], self.size) + data[len(words) * self.size :]
        body = _Body(data)
        n, rest = divmod(body.numbers(16, 1)[0], self.size)
        tail = body.pop(rest)
        words = self._expand(body, bits, n)
        require(len(words) == n and not body.data, "a body that holds its words")
        return pack([w % 2**bits for w in words], self.size) + tail

    def _restore(self, words: list[int], bits: int) -> list[int]:
        """The words that a stage changed, which may be fewer than all."""
        match self.family:
            case "DBEFS" | "DBESF":
                return [_from_debiased(word, bits, self.family == "DBEFS") for word in words]
            case "BIT":
                n = len(words) - len(words) % max(32, bits)
                planes = unpack(pack(words, self.size), n, bits)
                return [
                    sum((plane >> i & 1) << bits - 1 - k for k, plane in enumerate(planes))
                    for i in range(n)
                ]
            case "TUPL2" | "TUPL4" | "TUPL8":
                members = int(self.family[-1])
                n = len(words) // members
                return [words[member * n + i] for i in range(n) for member in range(members)]
        if self.family.endswith("MS"):
            words = [_from_magnitude_sign(word) for word in words]
        if self.family.endswith("NB"):
            m = int.from_bytes(b"\xaa" * self.size, "little")
            words = [(word ^ m) - m for word in words]
        return list(accumulate(words)) if self.family.startswith("DIFF") else words

    def _expand(self, body: _Body, bits: int, n: int) -> list[int]:
        if self.family in ("CLOG", "HCLOG"):
            return _expand_parts(body, bits, n, self.family == "HCLOG")
        if self.family == "RLE":
            counts = body.pop(body.numbers(16, 1)[0])
            whole = [int(x < 128) for x in counts for _ in range(x % 128 + 1)]
            k = 0
        else:
            k = body.pop(1)[0] if self.family in ("RARE", "RAZE") else 0
            require(k < bits, "k below the word's width")
            whole = body.bitmap(n)
        lows = iter(body.numbers(k, whole.count(0)))
        stored = iter(body.numbers(bits, sum(whole)))
        words = [0]
        for is_whole in whole:
            high = 0 if self.family in ("RZE", "RAZE") else words[-1] >> k << k
            words.append(next(stored) if is_whole else high | next(lows))
        return words[1:]


def component(byte: int) -> Component:
    require(byte // 4 < len(FAMILIES), f"a known LC component, not {byte}")
    family, size = list(FAMILIES)[byte // 4], 1 << byte % 4
    require(size in FAMILIES[family], f"a known LC component, not {byte}")
    return Component(family, size)


def _from_magnitude_sign(word: int) -> int:
    return word >> 1 ^ -(word & 1)


def _from_debiased(word: int, bits: int, sign_last: bool) -> int:
    e = 8 if bits == 32 else 11
    f = bits - 1 - e
    exponent = ((word >> f + 1) + (1 << e - 1) - 1) % (1 << e)
    sign, fraction = (word & 1, word >> 1) if sign_last else (word >> f & 1, word)
    return sign << bits - 1 | exponent << f | fraction & (1 << f) - 1


def _expand_parts(body: _Body, bits: int, n: int, may_fold: bool) -> list[int]:
    widths, per_part = body.pop(32), 8 * ceil_div(n, 256)
    packed = Cursor(body.pop(len(body.data)))
    words: list[int] = []
    for width in widths:
        folded = may_fold and width >= 128
        width -= 128 * folded
        require(width <= bits, "a width within the word")
        count = min(per_part, n - len(words))
        part = unpack(packed.take(ceil_div(count * width, 8)), width, count)
        words += map(_from_magnitude_sign, part) if folded else part
    require(packed.done(), "the end of the parts")
    return words
