"""Bytes and bits, read from front to back."""

from .errors import require


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def unpack(data: bytes, width: int, count: int) -> list[int]:
    """The first `count` numbers of `width` bits in a bit string."""
    require(width * count <= 8 * len(data), "enough bits")
    return [
        int.from_bytes(data[bit // 8 : (bit + width + 7) // 8], "little") >> bit % 8
        & (1 << width) - 1
        for bit in (i * width for i in range(count))
    ]


def pack(numbers: list[int], size: int) -> bytes:
    return b"".join(number.to_bytes(size, "little") for number in numbers)


def signed(number: int, size: int) -> int:
    return number - (number >> 8 * size - 1 << 8 * size)


class Cursor:
    """A position in `data`, from whose start all alignment counts."""

    def __init__(self, data: bytes, start: int = 0, end: int | None = None) -> None:
        self.data = data
        self.at = start
        self.end = len(data) if end is None else end

    def done(self) -> bool:
        return self.at == self.end

    def take(self, length: int) -> bytes:
        require(0 <= length <= self.end - self.at, f"{length} more bytes")
        self.at += length
        return self.data[self.at - length : self.at]

    def split(self, length: int) -> "Cursor":
        """Takes the next bytes as a cursor of their own."""
        self.take(length)
        return Cursor(self.data, self.at - length, self.at)

    def pad(self, multiple: int) -> None:
        require(not any(self.take(-self.at % multiple)), "zero padding")

    def uint(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def uints(self, size: int, count: int) -> list[int]:
        return unpack(self.take(size * count), 8 * size, count)

    def u8(self) -> int:
        return self.uint(1)

    def u32(self) -> int:
        return self.uint(4)

    def flag(self) -> bool:
        byte = self.u8()
        require(byte <= 1, "0 or 1")
        return byte == 1

    def string(self) -> str:
        return self.take(self.u32()).decode()
