"""Segments and their checksums."""

from .cursor import Cursor, ceil_div
from .errors import require

PAGE = 4096


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ _CRC_TABLE[crc & 0xFF ^ byte]
    return crc ^ 0xFFFFFFFF


def open_segment(file: bytes, offset: int, length: int) -> Cursor:
    """Checks every page, and returns a cursor at the payload."""
    require(offset % 128 == 0 and length % 128 == 0, "a segment at multiples of 128")
    require(0 <= offset and offset + length <= len(file), "a segment within the file")
    segment = Cursor(file[offset : offset + length])
    checksums = segment.uints(4, ceil_div(length, PAGE))
    for k, checksum in enumerate(checksums):
        page = segment.data[max(k * PAGE, segment.at) : (k + 1) * PAGE]
        require(crc32c(page) == checksum, f"the checksum of page {k} at offset {offset}")
    segment.pad(16)
    return segment


def close_segment(segment: Cursor) -> None:
    segment.pad(128)
    require(segment.done(), "the end of the segment")
