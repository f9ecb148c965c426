"""The numbers of a stream in tiers."""

from dataclasses import dataclass

from .cursor import Cursor, ceil_div, unpack
from .errors import require


@dataclass(frozen=True)
class Ladder:
    widths: list[int]
    listed: int
    shift: int

    def list_length(self) -> int:
        return sum(1 << width - self.shift for width in self.widths[: self.listed])

    def read_tile(self, tile: Cursor, count: int, entries: list[int]) -> list[int]:
        numbers = [0] * count
        slots = list(range(count))
        for tier, width in enumerate(self.widths):
            goes_on = [0] * len(slots)
            if tier + 1 < len(self.widths):
                goes_on = _read_bits(tile, 1, len(slots))
            staying = [slot for slot, bit in zip(slots, goes_on) if not bit]
            is_listed = tier < self.listed
            earlier = self.widths[0 if is_listed else self.listed : tier]
            for slot, payload in zip(staying, _read_bits(tile, width, len(staying))):
                index = sum(1 << other for other in earlier) + payload
                if is_listed:
                    high, low = divmod(index, 1 << self.shift)
                    index = entries[high] << self.shift | low
                numbers[slot] = index % 2**32
            slots = [slot for slot, bit in zip(slots, goes_on) if bit]
        require(tile.done(), "a tile as long as its tiers")
        return numbers


def unfold(number: int) -> int:
    return -(number + 1) // 2 if number % 2 else number // 2


def _read_bits(tile: Cursor, width: int, count: int) -> list[int]:
    data = tile.take(ceil_div(width * count, 8))
    require(int.from_bytes(data, "little") >> width * count == 0, "zeros in unused bits")
    return unpack(data, width, count)
