"""Turns a file into one that a later release might write, by the rules of docs/format.md."""

import struct
from itertools import accumulate

from reader.footer import FEATURES, MAGIC, Footer
from reader.segment import PAGE, crc32c

FEATURE = b"from-the-future"
NEW_SECTION = 1000


def seal(segment: bytes) -> bytes:
    """Fills in a segment's checksums."""
    starts = range(0, len(segment), PAGE)
    body = 4 * len(starts)
    checksums = [crc32c(segment[max(start, body) : start + PAGE]) for start in starts]
    return struct.pack(f"<{len(starts)}I", *checksums) + segment[body:]


def with_feature(file: bytes, name: str) -> bytes:
    """The column gets a feature, and chunks that mean nothing in version 1."""
    footer = Footer(file, len(file))
    patched = bytearray(file[: footer.offset])
    records = []
    for column in footer.columns:
        chosen = column.field.name == name
        records.append(struct.pack("<II", 1, len(FEATURE)) + FEATURE if chosen else b"")
        for place in column.chunks if chosen else []:
            patched[place.offset : place.offset + place.length] = seal(b"\xee" * place.length)
    ends = struct.pack(f"<{len(records)}I", *accumulate(map(len, records)))
    sections = footer.sections | {FEATURES: ends + b"".join(records), NEW_SECTION: b"anything"}

    payload = struct.pack("<I", len(sections))
    payload += b"".join(struct.pack("<II", tag, len(body)) for tag, body in sections.items())
    payload += b"".join(sections.values())
    segment = bytes(16) + payload
    segment += bytes(-len(segment) % 128)
    if len(segment) > 4 * PAGE:
        raise ValueError("the footer needs more than 16 bytes of checksums")
    return bytes(patched) + seal(segment) + struct.pack("<II", len(segment), 1) + MAGIC
