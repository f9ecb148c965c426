"""Writes the files of samples.py that a folder lacks. It never replaces one: see ../README.md."""

import argparse
import math
import random
import subprocess
import tempfile
from pathlib import Path

import pyarrow as pa
from future import with_feature
from reader import File
from samples import SAMPLES, Sample


def write_arrow(table: pa.Table, path: Path) -> None:
    # A table without rows has no batches, and only a batch can carry its dictionaries.
    batches = table.to_batches() or [
        pa.record_batch([column.chunk(0) for column in table.columns], table.schema)
    ]
    options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 19))
    with pa.ipc.new_stream(path, table.schema, options=options) as writer:
        for batch in batches:
            writer.write_batch(batch)


def convert(fletch: Path, source: Path, target: Path, flags: list[str]) -> None:
    subprocess.run([fletch, "convert", source, target, *flags], check=True)


def with_rounded_values(sample: Sample, fletch: Path, file: Path, scratch: Path) -> pa.Table:
    """Replaces each lossy column by its stored values, after checking them against the bound."""
    convert(fletch, file, scratch, [])
    stored, table = pa.ipc.open_stream(scratch).read_all(), sample.table
    for k, column in enumerate(File(file.read_bytes()).footer.columns):
        if column.error_bound is None:
            continue
        for before, after in zip(table[k].to_pylist(), stored[k].to_pylist(), strict=True):
            same = before == after or (math.isnan(before) and math.isnan(after))
            if not (same or abs(before - after) <= column.error_bound):
                raise ValueError(f"{column.field.name}: {before} came back as {after}")
        table = table.set_column(k, table.field(k), stored[k])
    return table


def make(name: str, sample: Sample, fletch: Path, folder: Path, scratch: Path) -> None:
    source = scratch / f"{name}.arrows"
    write_arrow(sample.table, source)
    flags = [f"--encoding={column}={spec}" for column, spec in sample.encodings.items()]
    flags += [f"--error-bound={column}={spec}" for column, spec in sample.error_bounds.items()]
    for extension, more in sample.outputs.items():
        convert(fletch, source, folder / f"{name}.{extension}", flags + more)
    table = sample.table
    if sample.error_bounds:
        file = folder / f"{name}.fletch"
        table = with_rounded_values(sample, fletch, file, scratch / f"{name}.rounded.arrows")
    write_arrow(table, folder / f"{name}.arrows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fletch", type=Path, help="the program")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    folder = arguments.folder
    with tempfile.TemporaryDirectory() as scratch:
        for build in SAMPLES:
            name = build.__name__
            if not (folder / f"{name}.arrows").exists():
                make(name, build(random.Random(name)), arguments.fletch, folder, Path(scratch))
    future = folder / "trips.future.fletch"
    if not future.exists():
        future.write_bytes(with_feature((folder / "trips.fletch").read_bytes(), "fare"))


if __name__ == "__main__":
    main()
