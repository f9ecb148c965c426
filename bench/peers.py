"""Runs `fletch-bench floats`, and then Pcodec and zfp on the same signals.

pip install numpy pcodec zfpy
python bench/peers.py target/release/fletch-bench
"""

import argparse
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pcodec
import zfpy
from numpy.typing import NDArray

Floats = NDArray[np.float32]
RUNS = 5


def speed(values: Floats, job: Callable[[], object]) -> str:
    """GB/s of the best run."""
    return f"{values.nbytes / min(timeit.repeat(job, number=1, repeat=RUNS)) / 1e9:.2f}"


def lossless(values: Floats) -> list[str]:
    """Pcodec at its default level, given the values in row order."""
    flat, config = values.ravel(), pcodec.ChunkConfig()
    stored = pcodec.standalone.simple_compress(flat, config)
    if not np.array_equal(pcodec.standalone.simple_decompress(stored), flat):
        raise ValueError("Pcodec changed a value")
    return [
        f"{values.nbytes / len(stored):.2f}",
        speed(values, lambda: pcodec.standalone.simple_compress(flat, config)),
        speed(values, lambda: pcodec.standalone.simple_decompress(stored)),
    ]


def lossy(values: Floats, share: float) -> list[str]:
    """zfp at a fixed accuracy, on the array whole or a column at a time, whichever is smaller."""
    peak = float(values.max()) - float(values.min())
    layouts = [[values]]
    if values.ndim == 2:
        layouts.append([np.ascontiguousarray(column) for column in values.T])

    def compress(parts: list[Floats]) -> list[bytes]:
        return [zfpy.compress_numpy(part, tolerance=share * peak) for part in parts]

    parts = min(layouts, key=lambda parts: sum(map(len, compress(parts))))
    stored = compress(parts)
    decoded = np.array([zfpy.decompress_numpy(part) for part in stored], dtype=np.float64)
    errors = np.abs(decoded - np.array(parts))
    return [
        f"{values.nbytes / sum(map(len, stored)):.1f}",
        f"{errors.max() / (share * peak):.3f}",
        f"{10 * np.log10(peak**2 / np.mean(errors**2)):.1f}",
        speed(values, lambda: compress(parts)),
        speed(values, lambda: [zfpy.decompress_numpy(part) for part in stored]),
    ]


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"{title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(row)} |")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of fletch-bench")
    program = parser.parse_args().program
    signals: dict[str, Floats] = {}
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([program, "floats", "--runs", str(RUNS), "--save", folder], check=True)
        for path in sorted(Path(folder).iterdir()):
            name, shape = path.stem.split("-")
            signals[name] = np.fromfile(path, "<f4").reshape([int(n) for n in shape.split("x")])

    speeds = ["encode GB/s", "decode GB/s"]
    rows = [[name, *lossless(values)] for name, values in signals.items()]
    print_table("Pcodec", ["signal", "ratio", *speeds], rows)
    rows = [
        [name, f"{share:.0e}", *lossy(values, share)]
        for name, values in signals.items()
        for share in (1e-1, 1e-2, 1e-3, 1e-4)
    ]
    print_table("zfp", ["signal", "rel", "ratio", "error / bound", "PSNR", *speeds], rows)


if __name__ == "__main__":
    main()
