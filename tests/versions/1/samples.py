"""The tables behind the stored files, and the options that each is written with."""

import ctypes
import math
import random
import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import accumulate, product
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from reader.lc import FAMILIES

SCHEMES = ["fl", "afl", "for", "afor", "pfl", "pafl", "adaptive-fl", "aafl"]
SCHEMES += ["delta-afl", "delta-pafl", "delta-aafl"]
# One tile and a short one.
ROWS = 1100
NAN_WITH_PAYLOAD = struct.unpack("<d", struct.pack("<Q", 0xFFF8_1234_6000_0000))[0]
SPECIAL_FLOATS = [NAN_WITH_PAYLOAD, math.nan, math.inf, -math.inf, -0.0]

# A name, the values, and an encoding if one is to be forced.
Column = tuple[str, pa.Array, str | None]


@dataclass
class Sample:
    table: pa.Table
    encodings: dict[str, str] = field(default_factory=dict)
    error_bounds: dict[str, str] = field(default_factory=dict)
    # The extension of each file to make of it, and its further flags.
    outputs: dict[str, list[str]] = field(default_factory=lambda: {"fletch": []})


def forced(columns: Iterable[Column]) -> Sample:
    columns = list(columns)
    table = pa.table({name: array for name, array, _ in columns})
    return Sample(table, {name: encoding for name, _, encoding in columns if encoding})


def from_bits(numbers: list[int], type: pa.DataType) -> pa.Array:
    size = type.byte_width
    data = b"".join((number % 256**size).to_bytes(size, "little") for number in numbers)
    return pa.Array.from_buffers(type, len(numbers), [None, pa.py_buffer(data)])


def with_nulls(array: pa.Array, every: int = 7) -> pa.Array:
    rows = [None if row % every == 3 else row for row in range(len(array))]
    return array.take(pa.array(rows, pa.int32()))


def sentences(rng: random.Random, n: int) -> list[str]:
    words = [
        "the",
        "quick",
        "brown",
        "fox",
        "jumps",
        "over",
        "près de",
        "東京",
        "a/longer/path/name",
    ]
    return [" ".join(rng.choices(words, k=rng.randrange(5))) for _ in range(n)]


def schemes(rng: random.Random) -> Sample:
    """Each of the eleven schemes at each size, on narrow values with a few outliers."""
    columns = []
    for type in [pa.uint8(), pa.int16(), pa.int32(), pa.int64(), pa.decimal128(38, 0)]:
        steps = [rng.randrange(4) + (20 if row % 333 == 50 else 0) for row in range(ROWS)]
        base = {8: 3, 16: 300, 32: 70_000, 64: 2**33, 128: 2**64}[type.bit_width]
        for scheme in SCHEMES:
            numbers = accumulate(steps) if scheme.startswith("delta") else steps
            array = from_bits([base + number for number in numbers], type)
            columns.append((f"{scheme}_{type.bit_width}", array, scheme))
    return forced(columns)


def options(rng: random.Random) -> Sample:
    """The stream options, spreads and masks that the schemes do not reach, over three tiles."""
    rows = range(2100)
    small = [rng.randrange(8) for _ in rows]
    runs = pa.array([row // 300 * 7919 % 1000 - 500 for row in rows])
    wide = from_bits([(x - 3) * 10**30 for x in small], pa.decimal128(38, 0))
    ids = pa.array([row % 3 // 2 for row in rows], pa.int8())
    offsets = pa.array([row // 3 if row % 3 == 2 else row - row // 3 for row in rows], pa.int32())
    union = pa.UnionArray.from_dense(ids, offsets, [runs[:1400], pa.array(small[:700], pa.int8())])
    return forced(
        [
            ("plain", pa.array(small, pa.int8()), "plain"),
            ("constant", pa.array([-7] * len(rows)), "constant"),
            ("stride", pa.array([3600 * x - 7200 for x in small], pa.timestamp("s")), None),
            ("falling", pa.array([10**9 - 1000 * row - small[row] for row in rows]), None),
            ("stride_patches", pa.array([60 * (small[r] + (r == 9) * 10**7) for r in rows]), None),
            ("runs", runs, "runs"),
            ("sparse", pa.array([row if row % 97 == 0 else -1 for row in rows]), "sparse"),
            ("rare", pa.array([row if row % 97 == 0 else None for row in rows]), "sparse"),
            ("half", pa.array([x if x < 4 else None for x in small]), "sparse"),
            ("dictionary", pa.array([(x - 3) * 999_983 * x for x in small]), "dictionary"),
            ("wide_dictionary", wide, "dictionary"),
            ("lists", pa.array([[x] * (x // 4) for x in small], pa.list_(pa.int8())), None),
            ("dense_union", union, None),
            ("run_ends", pc.run_end_encode(runs), None),
            ("all_null", pa.nulls(len(rows), pa.int32()), None),
            ("all_false", pa.array([False] * len(rows)), None),
            ("bitmap", pa.array([x < 4 for x in small]), None),
            ("listed", pa.array([row % 211 == 5 for row in rows]), None),
            ("unlisted", pa.array([row % 211 != 5 for row in rows]), None),
            ("flips", pa.array([row // 300 % 2 == 1 for row in rows]), None),
        ]
    )


def floats(rng: random.Random) -> Sample:
    prices = [rng.randrange(-200, 900) / 100 for _ in range(300)]
    reals = [rng.uniform(1, 9) for _ in prices]
    waves = [50 * math.sin(row / 40) for row in range(len(prices))]
    for values in (prices, reals, waves):
        values[10:60:10] = SPECIAL_FLOATS
    waves[100:200] = [-9999.0] * 100
    halves = from_bits(list(range(0, 65400, 218)), pa.float16())
    columns: list[Column] = [
        ("ordered_16", halves, "afor"),
        ("dictionary_16", halves, "dictionary"),
    ]
    for type in (pa.float32(), pa.float64()):
        bits = type.bit_width
        columns += [
            (f"alp_{bits}", with_nulls(pa.array(prices, type)), "alp"),
            (f"alp_rd_{bits}", pa.array(reals, type), "alp-rd"),
            (f"ordered_{bits}", pa.array(prices, type), "for"),
            (f"dictionary_{bits}", pa.array(prices[:60] * 5, type), "dictionary"),
            (f"lossy_{bits}", pa.array(waves, type), None),
        ]
    sample = forced(columns)
    sample.error_bounds = {"lossy_32": "abs:0.25,fill:-9999", "lossy_64": "rel:1e-3,fill:-9999"}
    return sample


def strings(rng: random.Random) -> Sample:
    text = with_nulls(pa.array(sentences(rng, 50) * (ROWS // 50)))
    letters = with_nulls(pa.array(["ab"[: rng.randrange(3)] for _ in range(ROWS)]))
    return forced(
        [
            ("plain", letters, "plain"),
            ("dictionary", text, "dictionary"),
            ("onpair", text, "onpair"),
            ("table_of_onpair", text.dictionary_encode(), "onpair"),
            ("zstd", text, "zstd"),
            ("lc", letters, "lc:RRE_1"),
            ("runs", text.sort(), "runs"),
            ("sparse", pa.array(["x" if row % 99 == 0 else None for row in range(ROWS)]), "sparse"),
            ("constant", pa.array(["long " * 20] * ROWS), "constant"),
            ("binary", pa.array([b"\xff" * 70, b"\0"] * (ROWS // 2)), "dictionary"),
        ]
    )


def lc_components(rng: random.Random) -> Sample:
    """Each component alone, on words that it can shorten and a tail."""
    columns = []
    for size in (1, 2, 4, 8):
        words: list[int] = []
        while len(words) < 555:
            top = rng.getrandbits(8 * size) if len(words) < 20 else rng.randrange(8)
            words += [rng.choice([0, top, top, -top if len(words) < 40 else 1])] * rng.randint(1, 4)
        data = b"".join((word % 256**size).to_bytes(size, "little") for word in words)
        array = pa.array(data[:555], pa.uint8())
        for family in FAMILIES:
            if size in FAMILIES[family]:
                columns.append((f"{family}_{size}".lower(), array, f"lc:{family}_{size}"))
    return forced(columns)


def blocks(rng: random.Random) -> Sample:
    """Streams of several blocks, and a row group of several zones."""
    rows = range(8300)
    cycle = [rng.getrandbits(32) for _ in range(50)]
    ramp = pa.array([row // 16 for row in rows], pa.int32())
    noisy_end = pa.array([0] * 8192 + [rng.getrandbits(32) for _ in range(108)], pa.uint32())
    eight = "lc:DIFFMS_4 TCNB_2 TUPL4_1 BIT_4 RZE_4 RRE_2 RLE_1 RAZE_1"
    columns = [
        ("zones", ramp, None),
        ("null_zone", pa.array([None if row < 8192 else "z" for row in rows]), None),
        ("skipped", noisy_end, "lc:RZE_4 RRE_1"),
        ("long_runs", pa.array([row // 700 for row in rows], pa.int16()), "lc:RLE_2"),
        ("eight_stages", ramp, eight),
        ("zstd_delta", pa.array([10**12 - 60 * (row + row // 9) for row in rows]), "zstd"),
    ]
    for width in (1, 2, 3, 8, 10, 13, 28):
        array = pa.array([cycle[row % 50] % 2**width - 5 for row in rows], pa.int32())
        columns.append((f"zstd_{width}", array, "zstd"))
    return forced(columns)


def types(rng: random.Random) -> Sample:
    """Every Arrow type, with nulls, and metadata at every level."""
    n = 20
    units = ["s", "ms", "us", "ns"]
    any_bits = [
        *[pa.int8(), pa.int16(), pa.int32(), pa.int64()],
        *[pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()],
        *[pa.float16(), pa.float32(), pa.float64(), pa.month_day_nano_interval(), pa.binary(3)],
        *[pa.duration(unit) for unit in units],
    ]
    small = [
        *[pa.date32(), pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns")],
        *[pa.timestamp(unit) for unit in units],
        *[pa.timestamp("us", "Europe/Warsaw"), pa.decimal32(9, 2), pa.decimal64(18, -3)],
    ]
    arrays = [from_bits([rng.getrandbits(128) for _ in range(n)], type) for type in any_bits]
    arrays += [from_bits([rng.randrange(86_400) for _ in range(n)], type) for type in small]
    arrays.append(from_bits([86_400_000 * (row - 5) for row in range(n)], pa.date64()))
    arrays += [from_bits([rng.getrandbits(64) for _ in range(n)], type) for type in intervals()]
    for decimal, digits in [(pa.decimal128, (9, 38)), (pa.decimal256, (9, 30, 76))]:
        for precision in digits:
            numbers = [rng.randrange(1 - 10**precision, 10**precision) for _ in range(n)]
            arrays.append(from_bits(numbers, decimal(precision, 4)))
    arrays += [pa.nulls(n), pa.array([row % 3 == 0 for row in range(n)])]
    arrays = [with_nulls(array) for array in arrays]

    def some(values: list[Any], type: pa.DataType) -> pa.Array:
        return pa.array([None if row % 7 == 3 else values[row] for row in range(n)], type)

    text = sentences(rng, n)
    arrays += [some(text, type) for type in (pa.string(), pa.large_string(), pa.string_view())]
    arrays += [some(text, type) for type in (pa.binary(), pa.large_binary(), pa.binary_view())]
    item = pa.field("element", pa.int16(), metadata={"unit": "m"})
    lists = [[None if k == 2 else row * k for k in range(row % 5)] for row in range(n)]
    for kind in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view):
        arrays.append(some(lists, kind(item)))
    arrays.append(some([[row, -row] for row in range(n)], pa.list_(item, 2)))
    pairs = [[("a", row), ("b", None)][: row % 3] for row in range(n)]
    arrays += [some(pairs, pa.map_(pa.string(), pa.int32(), sort)) for sort in (False, True)]
    record = pa.struct([("price", pa.decimal128(9, 2)), ("tags", pa.list_(pa.string()))])
    arrays.append(some([(Decimal(row), text[row].split()) for row in range(n)], record))
    arrays.append(some([{}] * n, pa.struct([])))

    numbers, words = some(list(range(n)), pa.int32()), some(text, pa.string())
    ids = pa.array([2, 9] * (n // 2), pa.int8())
    offsets = pa.array([row // 2 for row in range(n)], pa.int32())
    halves = [numbers[: n // 2], words[: n // 2]]
    arrays.append(pa.UnionArray.from_sparse(ids, [numbers, words], ["n", "s"], [2, 9]))
    arrays.append(pa.UnionArray.from_dense(ids, offsets, halves, ["n", "s"], [2, 9]))
    keys = [row * 3 % 5 for row in range(n)]
    arrays.append(pa.DictionaryArray.from_arrays(some(keys, pa.int8()), words, ordered=True))
    arrays.append(pa.DictionaryArray.from_arrays(some(keys, pa.uint64()), numbers))
    for ends in (pa.int16(), pa.int32(), pa.int64()):
        arrays.append(pa.RunEndEncodedArray.from_arrays(pa.array([1, 4, 5, 9, n], ends), words[:5]))

    fields = [pa.field(f"c{k}", array.type) for k, array in enumerate(arrays)]
    fields.append(pa.field("Größe (m)", pa.int32(), False, {"z": "last", "é": "", "a": "first"}))
    schema = pa.schema(fields, {"purpose": "every type", "": "empty key"})
    return Sample(pa.table([*arrays, pa.array(range(n), pa.int32())], schema=schema))


def intervals() -> list[pa.DataType]:
    """YearMonth and DayTime, which pyarrow has no constructors for."""

    def patched(code: bytes) -> pa.DataType:
        # An `ArrowSchema` of the C data interface, whose first member is the type's code.
        storage = ctypes.create_string_buffer(72)
        pa.int32()._export_to_c(ctypes.addressof(storage))
        ctypes.c_char_p.from_buffer(storage).value = code
        return pa.DataType._import_from_c(ctypes.addressof(storage))

    return [patched(b"tiM"), patched(b"tiD")]


def no_rows(rng: random.Random) -> Sample:
    city = pa.DictionaryArray.from_arrays(pa.array([], pa.int32()), sentences(rng, 3))
    sample = Sample(pa.table({"id": pa.array([], pa.int64()), "city": city}))
    sample.outputs["compact.parquet"] = ["--parquet", "compact"]
    return sample


def row_groups(rng: random.Random) -> Sample:
    """Three row groups, which share tables, and an Arrow dictionary that grows in each."""
    entries = pa.array([f"city {k}" for k in range(14)])
    text = sentences(rng, 20) * 5
    batches = []
    for rows, known in [(131_072, 10), (131_072, 12), (4096, 14)]:
        keys = pa.array([row * known // rows for row in range(rows)], pa.int16())
        columns = {
            "growing": pa.DictionaryArray.from_arrays(keys, entries[:known]),
            "dictionary": pa.array([row * 3 // rows * 11 for row in range(rows)], pa.int8()),
            "onpair": pa.array(text + ["ab"] * (rows - len(text)), pa.string_view()),
        }
        batches.append(pa.record_batch(columns))
    return Sample(pa.Table.from_batches(batches), {"dictionary": "dictionary", "onpair": "onpair"})


def trips(rng: random.Random) -> Sample:
    """An ordinary table, in both Parquet modes with all columns and with some."""
    n = 100
    columns = {
        "id": pa.array(range(n), pa.int64()),
        "city": with_nulls(pa.array(rng.choices(["Kraków", "Lyon", "Porto"], k=n))),
        "fare": pa.array([rng.randrange(5000) / 100 for _ in range(n)]),
        "stop": pa.array([{"x": row % 9, "y": row % 4} for row in range(n)]),
    }
    sample = Sample(pa.table(columns, metadata={"source": "meter"}))
    for mode in ("dual", "compact"):
        flags = ["--parquet", mode]
        sample.outputs[f"{mode}.parquet"] = flags
        sample.outputs[f"{mode}-some.parquet"] = [*flags, "--embed", "city", "--embed", "stop"]
    return sample


def tiers(rng: random.Random) -> Sample:
    """Each numbering, with delta, a stride, patches, and under other encodings."""

    def skewed(bits: int) -> list[int]:
        return [rng.getrandbits(rng.randrange(bits) + 1) for _ in range(ROWS)]

    amounts = [1 << 50 if row % 400 == 9 else 25 * n for row, n in enumerate(skewed(20))]
    walk = accumulate(step * rng.choice([-1, 1]) for step in skewed(14))
    weights = [rng.gauss(0, 0.02) for _ in range(ROWS)]
    return forced(
        [
            ("rising", pa.array(amounts), "tiers"),
            ("folded", pa.array(walk, pa.int32()), "tiers"),
            ("listed", with_nulls(pa.array([n * 37 % 64 for n in skewed(6)], pa.uint8())), "tiers"),
            ("ranges", pa.array(weights, pa.float32()), "tiers"),
            (
                "decimals",
                from_bits([(1 << 100) + n for n in skewed(9)], pa.decimal128(38)),
                "tiers",
            ),
            ("codes", pa.array([f"label {n}" for n in skewed(5)]), "tiers"),
        ]
    )


def joined(rng: random.Random) -> Sample:
    """Templates with each kind of digits and with odd rows, and shared prefixes."""
    counters = ["n/a" if row % 90 == 4 else f"n°{7 * row}" for row in range(ROWS)]
    times = [f"2026-03-01 {row // 60:02}:{row % 60:02}:00" for row in range(ROWS)]
    digests = [f"{rng.getrandbits(80):020x}-{rng.getrandbits(12):03X}" for _ in range(ROWS)]
    return forced(
        [
            ("counters", with_nulls(pa.array(counters)), "template"),
            ("times", pa.array(times, pa.string_view()), "template"),
            ("digests", pa.array(digests, pa.large_string()), "template"),
            ("sorted", pa.array(sorted(sentences(rng, ROWS))), "prefixes"),
            ("unsorted", with_nulls(pa.array(sentences(rng, ROWS), pa.binary())), "prefixes"),
        ]
    )


def guesses(rng: random.Random) -> Sample:
    """Columns that follow from another, repeats, and a tiny chunk."""
    n = 4000
    days = [rng.randrange(20_000, 20_500) for _ in range(n)]
    fares = [rng.randrange(5000) / 100 for _ in range(500)]
    sequence = [rng.randrange(1000) for _ in range(n + 4)]
    columns = {
        "day": pa.array(days, pa.date32()),
        "due": with_nulls(pa.array([day + rng.randrange(4) for day in days], pa.date32())),
        "fare": pa.array([-0.0 if day == 20_001 else fares[day - 20_000] for day in days]),
        "week": pa.array([f"week {day // 7}" for day in days]),
        "cycle": pa.array([sequence[row % 300] for row in range(n)], pa.int16()),
        "windows": pa.array([sequence[row : row + 4] for row in range(n)], pa.list_(pa.int16())),
        "steady": pa.array(["before" if row < 2500 else "after" for row in range(n)]),
    }
    sample = Sample(pa.table(columns))
    for mode in ("dual", "compact"):
        sample.outputs[f"{mode}.parquet"] = ["--parquet", mode]
    return sample


def bricks(rng: random.Random) -> Sample:
    """Each shape of brick, cut by the edges of its grid, with channels, and with holes."""
    n = 40

    def wave(z: int, y: int, x: int) -> int:
        return round(900 * math.sin(y / 7 + z / 9) * math.cos(x / 5)) + rng.randrange(2)

    def tensors(numbers: list[int], type: pa.DataType, *axes: int) -> pa.Array:
        array = pa.array(numbers, type)
        for axis in reversed(axes):
            array = pa.FixedSizeListArray.from_arrays(array, axis)
        return array

    def sea(y: int, x: int) -> int:
        return -(2**15) if x < y // 2 or min(x, y) >= 32 else wave(0, y, x)

    cube = [
        -(2**31) if x == y < z else wave(z, y, x)
        for z, y, x in product(range(n), range(9), range(24))
    ]
    pixels = [wave(0, y, x) + 500 * c for y, x, c in product(range(n), range(32), range(2))]
    columns = {
        "series": tensors([wave(0, 9, x) for x in range(n)], pa.int64()),
        "sheet": tensors([sea(y, x) for y, x in product(range(n), range(40))], pa.int16(), 40),
        "block": tensors(cube, pa.int32(), 9, 24),
        "channels": tensors(pixels, pa.int32(), 32, 2),
    }
    return forced((name, array, "bricks") for name, array in columns.items())


SAMPLES = [
    *[schemes, options, floats, strings, lc_components, blocks],
    *[types, no_rows, row_groups, trips],
    *[tiers, joined, guesses, bricks],
]
