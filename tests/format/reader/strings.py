"""The forms of strings and binary."""

from .chunk import Chunk, check_starts
from .errors import require
from .heads import join_prefixes, read_template
from .integers import cut, read_integers, read_lengths
from .mask import Mask
from .stream import read_stream
from .tables import look_up, read_entries

FORMS = ["plain", "dictionary", "onpair", "template", "prefixes"]


def read_strings(chunk: Chunk, is_text: bool, valid: Mask, is_rest: bool = False) -> list[bytes]:
    total = chunk.header.u32()
    form = chunk.choose("strings", FORMS)
    require(not is_rest or form in ("plain", "onpair"), "a rest that is plain or by OnPair")
    if form == "plain":
        lengths = read_lengths(chunk, valid)
        require(sum(lengths) == total, "lengths that add up to the total")
        return [bytes(row) for row in cut(read_stream(chunk, 1, total), lengths)]
    if form == "dictionary":
        entries = read_entries(chunk, "Utf8View" if is_text else "BinaryView")
        require(entries == sorted(set(entries)), "rising entries")
        starts = chunk.starts(len(valid.bits))
        rows = [look_up(entries, code) for code in read_integers(chunk, 4, valid)]
    elif form == "template":
        starts = chunk.starts(len(valid.bits))
        heads = read_template(chunk, valid)
        rows = [head + own for head, own in zip(heads, read_strings(chunk, False, valid, True))]
    elif form == "prefixes":
        starts = chunk.starts(len(valid.bits))
        shared = read_integers(chunk, 1, valid)
        rows = join_prefixes(shared, read_strings(chunk, False, valid, True))
    else:
        tokens = read_entries(chunk, "Binary")
        require(all(1 <= len(token) <= 16 for token in tokens), "tokens of 1 to 16 bytes")
        starts = chunk.starts(len(valid.bits))
        lengths = read_lengths(chunk, valid)
        pieces = [look_up(tokens, code) for code in read_stream(chunk, 2, sum(lengths))]
        rows = [b"".join(row) for row in cut(pieces, lengths)]
    check_starts(starts, total, [len(row) for row in rows])
    return rows
