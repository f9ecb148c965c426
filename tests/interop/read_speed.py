"""Times other engines on a plain Parquet file and on a dual file of the same table.

Usage: read_speed.py PLAIN DUAL COLUMN
"""

import statistics
import sys
import time
from collections.abc import Callable

import duckdb
import polars
import pyarrow.parquet as pq  # type: ignore[import-untyped, unused-ignore]

ROUNDS = 11

# Each reads these columns of a file, or else all of them.
READERS: dict[str, Callable[[str, list[str] | None], object]] = {
    "pyarrow": lambda path, columns: pq.read_table(path, columns=columns),
    "DuckDB": lambda path, columns: (
        duckdb.read_parquet(path).aggregate(f"bit_xor(hash(COLUMNS({columns or '*'})))").fetchall()
    ),
    "Polars": lambda path, columns: polars.read_parquet(path, columns=columns),
}


def main() -> None:
    plain, dual, column = sys.argv[1:]
    print("| Reader | Columns | Plain, ms | Dual, ms | Ratio |\n| --- | --- | --- | --- | --- |")
    for name, read in READERS.items():
        for columns in (None, [column]):
            times: dict[str, list[float]] = {plain: [], dual: []}
            # The files take turns to go first, so that neither gains from the order.
            for turn in range(ROUNDS if columns is None else 5 * ROUNDS):
                for path in (plain, dual) if turn % 2 else (dual, plain):
                    start = time.perf_counter()
                    read(path, columns)
                    times[path].append(1000 * (time.perf_counter() - start))
            before, after = statistics.median(times[plain]), statistics.median(times[dual])
            which = column if columns else "all"
            print(f"| {name} | {which} | {before:.1f} | {after:.1f} | {after / before:.2f} |")


if __name__ == "__main__":
    main()
