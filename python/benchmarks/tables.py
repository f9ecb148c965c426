"""Writes and reads real tables as Fletch, as Parquet with zstd, and in both modes of Vortex.

pip install vortex-data
python python/benchmarks/tables.py TABLES

TABLES is a folder of Parquet files. Each figure is a ratio to pyarrow's with zstd at level 3.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import vortex
from timing import best_of

import fletch

Write = Callable[[pa.Table, str], object]
Read = Callable[[str], pa.Table]


def read_vortex(path: str) -> pa.Table:
    return vortex.open(path).to_arrow().read_all()


FORMATS: dict[str, tuple[Write, Read]] = {
    "Parquet": (partial(pq.write_table, compression="zstd", compression_level=3), pq.read_table),
    "fast": (fletch.write, fletch.read),
    "small": (partial(fletch.write, profile="small"), fletch.read),
    "Vortex": (vortex.io.VortexWriteOptions.default().write, read_vortex),
    "compact": (vortex.io.VortexWriteOptions.compact().write, read_vortex),
}


def measure(table: pa.Table, folder: Path, runs: int) -> dict[str, list[float]]:
    """For each measure, a ratio for each format but the first."""
    paths = [str(folder / f"table.{name}") for name in FORMATS]
    writes = [
        partial(write, table, path)
        for (write, _), path in zip(FORMATS.values(), paths, strict=True)
    ]
    reads = [partial(read, path) for (_, read), path in zip(FORMATS.values(), paths, strict=True)]
    write_ms, read_ms = best_of(runs, writes), best_of(runs, reads)
    for name, read in zip(FORMATS, reads, strict=True):
        if not read().cast(table.schema).equals(table):
            raise SystemExit(f"{name} changed the table")
    sizes = [Path(path).stat().st_size for path in paths]
    return {
        "size": [size / sizes[0] for size in sizes[1:]],
        "write speed": [write_ms[0] / ms for ms in write_ms[1:]],
        "read speed": [read_ms[0] / ms for ms in read_ms[1:]],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()

    measures: dict[str, dict[str, list[float]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for path in sorted(args.tables.glob("*.parquet")):
            for title, ratios in measure(pq.read_table(path), Path(folder), args.runs).items():
                measures.setdefault(title, {})[path.stem] = ratios
    for title, rows in measures.items():
        by_format = zip(*rows.values(), strict=True)
        rows["geometric mean"] = [statistics.geometric_mean(one) for one in by_format]
        print(f"\n{title:16}" + "".join(f"{name:>9}" for name in list(FORMATS)[1:]))
        for name, ratios in rows.items():
            print(f"{name:16}" + "".join(f"{ratio:9.2f}" for ratio in ratios))


if __name__ == "__main__":
    main()
