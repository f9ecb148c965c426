"""Times reading a table into pyarrow, or its numeric columns into tensors on a GPU.

    python read.py lineitem.parquet [--gpu]

Each library writes the table its own way, and reads it from the page cache with all cores. Every
result is checked. Each setting gets a line, and a peer's fastest is the one that counts.
"""

import argparse
import itertools
import os
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import fletch

# A library, its setting, and a call.
Case = tuple[str, str, Callable[[], Any]]

STRINGS = (pa.string(), pa.string_view())
PARQUET_ROW_GROUPS = (1 << 17, 1 << 20)


def with_strings(table: pa.Table, kind: pa.DataType) -> pa.Table:
    fields = [f.with_type(kind) if f.type in STRINGS else f for f in table.schema]
    return table.cast(pa.schema(fields))


def write_parquet(table: pa.Table, folder: Path) -> Iterator[tuple[str, Path]]:
    for rows, as_integers in itertools.product(PARQUET_ROW_GROUPS, (False, True)):
        path = folder / f"{rows}-{as_integers}.parquet"
        if not path.exists():
            options = {"row_group_size": rows, "store_decimal_as_integer": as_integers}
            pq.write_table(with_strings(table, pa.string()), path, compression="snappy", **options)
        yield f"{rows}-row groups, {'integer' if as_integers else 'binary'} decimals", path


def host_cases(table: pa.Table, folder: Path) -> Iterator[Case]:
    import vortex

    for kind in STRINGS:
        path = folder / f"{kind}.fletch"
        fletch.write(with_strings(table, kind), path)
        yield "fletch", f"{kind}", partial(fletch.read, path)

    def read_file(path: Path, **options: object) -> pa.Table:
        return pq.ParquetFile(path, **options).read()

    for setting, path in write_parquet(table, folder):
        yield "parquet", f"{setting}, read_table", partial(pq.read_table, path)
        yield "parquet", f"{setting}, mapped", partial(pq.read_table, path, memory_map=True)
        yield "parquet", f"{setting}, ParquetFile", partial(read_file, path, memory_map=True)

    def read_vortex(path: Path, is_mapped: bool, is_scan: bool) -> pa.Table:
        file = vortex.open(str(path), memory_map=is_mapped, without_segment_cache=True)
        return file.scan().read_all().to_arrow_table() if is_scan else file.to_arrow().read_all()

    path = folder / "table.vortex"
    vortex.set_worker_threads(len(os.sched_getaffinity(0)))
    vortex.io.write(table, str(path))
    for is_mapped, is_scan in itertools.product((False, True), repeat=2):
        setting = ("scan" if is_scan else "to_arrow") + (", mapped" if is_mapped else "")
        yield "vortex", setting, partial(read_vortex, path, is_mapped, is_scan)


def integers(array: pa.Array) -> Any:
    """Decimals as the low halves of their digits, and dates as days. Nothing is copied."""
    if pa.types.is_decimal128(array.type):
        words = np.frombuffer(array.buffers()[1], np.int64)
        return words[2 * array.offset : 2 * (array.offset + len(array)) : 2]
    return (array.view(pa.int32()) if pa.types.is_date32(array.type) else array).to_numpy()


def gpu_cases(table: pa.Table, names: list[str], folder: Path) -> Iterator[Case]:
    import torch

    def through_fletch() -> list[Any]:
        columns = fletch.read(folder / "gpu.fletch", names, device="cuda").columns
        tensors = [torch.from_dlpack(column.to_tensor(decimals="unscaled")) for column in columns]
        torch.cuda.synchronize()
        return tensors

    def plainly(columns: pa.Table) -> list[Any]:
        return [torch.from_numpy(integers(column.combine_chunks())).cuda() for column in columns]

    def pinned(columns: pa.Table) -> list[Any]:
        """All cores copy chunks into pinned memory, from which each column leaves at once."""
        staged = []
        for column in columns:
            pieces = [integers(chunk) for chunk in column.chunks]
            dtype = torch.from_numpy(pieces[0]).dtype
            host = torch.empty(len(column), dtype=dtype, pin_memory=True)
            places = np.split(host.numpy(), np.cumsum([len(piece) for piece in pieces[:-1]]))
            staged.append((host, pool.map(np.copyto, places, pieces)))
        return [host.cuda(non_blocking=True) for host, copies in staged if list(copies)]

    def through_parquet(path: Path, upload: Callable[[pa.Table], list[Any]]) -> list[Any]:
        tensors = upload(pq.read_table(path, columns=names, memory_map=True))
        torch.cuda.synchronize()
        return tensors

    warnings.filterwarnings("ignore", "The given NumPy array is not writable")
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    fletch.write(table, folder / "gpu.fletch")
    yield "fletch", "", through_fletch
    for (setting, path), upload in itertools.product(
        write_parquet(table, folder), (plainly, pinned)
    ):
        yield "parquet", f"{setting}, {upload.__name__}", partial(through_parquet, path, upload)


def compare(cases: Iterator[Case], is_right: Callable[[Any], bool], runs: int) -> None:
    medians: dict[str, list[float]] = {}
    for library, setting, call in cases:
        if not is_right(call()):
            raise SystemExit(f"{library} ({setting}) gave other values")
        times = []
        for _ in range(runs):
            start = time.perf_counter()
            result = call()
            times.append(1000 * (time.perf_counter() - start))
            del result
        median = statistics.median(times)
        medians.setdefault(library, []).append(median)
        print(f"{library:8} {setting:52} median {median:7.1f} ms, best {min(times):7.1f}")
    ours = medians.pop("fletch")
    for library, theirs in medians.items():
        ratios = " and ".join(f"{min(theirs) / own:.2f}" for own in ours)
        print(f"Fletch is {ratios} times as fast as {library} at its best")


def time_tables(table: pa.Table, folder: Path, runs: int) -> None:
    def is_right(result: pa.Table) -> bool:
        return bool(with_strings(result, pa.string()).columns == table.columns)

    compare(host_cases(table, folder), is_right, runs)


def time_tensors(table: pa.Table, folder: Path, runs: int) -> None:
    names = [field.name for field in table.schema if field.type != pa.string()]
    expected = [integers(table[name].combine_chunks()) for name in names]

    def is_right(tensors: list[Any]) -> bool:
        pairs = zip(tensors, expected, strict=True)
        return all(np.array_equal(tensor.cpu(), array) for tensor, array in pairs)

    print(f"{len(names)} columns into tensors")
    compare(gpu_cases(table, names, folder), is_right, runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="a Parquet file without nulls")
    parser.add_argument("--gpu", action="store_true", help="time tensors instead, with PyTorch")
    parser.add_argument("--runs", type=int, default=7)
    args = parser.parse_args()

    table = with_strings(pq.read_table(args.file), pa.string())
    print(f"{len(table):,} rows, {len(os.sched_getaffinity(0))} cores, pyarrow {pa.__version__}")

    with tempfile.TemporaryDirectory() as folder:
        (time_tensors if args.gpu else time_tables)(table, Path(folder), args.runs)


if __name__ == "__main__":
    main()
