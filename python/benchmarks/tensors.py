"""Compresses fields beside SZ3 on one core, and tensors on a GPU from PyTorch.

pip install pysz
python python/benchmarks/tensors.py FIELDS [--weights WEIGHTS.npy] [--gpu]

FIELDS is a folder of `.npy` files. WEIGHTS is a matrix of a model's `float32` weights.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from timing import best_of

import fletch

SHARE = 1e-3
BOUND = f"rel:{SHARE}"
GPU_BYTES = 1 << 30


def check_bound(found: Any, given: Any) -> None:
    most = SHARE * (float(np.nanmax(given)) - float(np.nanmin(given)))
    np.testing.assert_allclose(found.astype("f8"), given.astype("f8"), rtol=0, atol=most)


def beside_sz3(fields: dict[str, Any]) -> None:
    from pysz import sz, szConfig, szErrorBoundMode

    print(f"{'field':16}{'ratio':>8}{'SZ3':>8}{'decode GB/s':>13}{'SZ3':>8}")
    shares = []
    for name, field in fields.items():
        column = fletch.encode(field, error_bound=BOUND)
        check_bound(column.decode(), field)
        config = szConfig()
        config.errorBoundMode, config.relErrorBound = szErrorBoundMode.REL, SHARE
        # SZ3 cannot hold NaN, so it is spared saying where they are.
        packed, theirs = sz.compress(np.nan_to_num(field, nan=np.nanmean(field)), config)
        unpack = partial(sz.decompress, packed, field.dtype, field.shape)
        speeds = [field.nbytes / ms / 1e6 for ms in best_of(5, [column.decode, unpack])]
        ours = field.nbytes / column.nbytes
        shares.append(ours / theirs)
        print(f"{name:16}{ours:8.2f}{theirs:8.2f}{speeds[0]:13.2f}{speeds[1]:8.2f}")
    print(f"ratio over SZ3's, geometric mean: {statistics.geometric_mean(shares):.2f}")


def on_gpu(fields: dict[str, Any], weights: Any) -> None:
    import torch

    def milliseconds(call: Callable[[], object]) -> float:
        return best_of(9, [lambda: (call(), torch.cuda.synchronize())])[0]

    def filled(tensor: Any) -> Any:
        copies = -(-GPU_BYTES // tensor.nbytes)
        return tensor.cuda().repeat(copies, *[1] * (tensor.ndim - 1))

    def measure(name: str, tensor: Any, bound: str | None = None) -> fletch.Column:
        encode = partial(fletch.encode, tensor, error_bound=bound)
        column = encode()
        found = torch.from_dlpack(column.decode())
        if bound:
            check_bound(*(one[: len(one) // 20].float().cpu().numpy() for one in (found, tensor)))
        elif not torch.equal(found, tensor):
            raise SystemExit(f"{name} came back changed")
        speeds = [tensor.nbytes / milliseconds(call) / 1e6 for call in (encode, column.decode)]
        print(f"{name:28}{tensor.nbytes / column.nbytes:8.2f}{speeds[0]:9.0f}{speeds[1]:9.0f}")
        return column

    print(f"{torch.cuda.get_device_name():28}{'ratio':>8}{'encode':>9}{'decode':>9}")
    measure("12-bit int32", torch.randint(4096, (GPU_BYTES // 4,), dtype=torch.int32).cuda())
    measure("normal bfloat16", (0.02 * torch.randn(GPU_BYTES // 2, device="cuda")).bfloat16())
    for name, field in fields.items():
        measure(name, filled(torch.from_numpy(field)), BOUND)
    for dtype in [] if weights is None else [torch.bfloat16, torch.float16, torch.float32]:
        tensor = filled(torch.from_numpy(weights).to(dtype))
        column = measure(f"weights {dtype}", tensor)
        rows = torch.randint(len(tensor), (8192,), device="cuda")
        ours, raw = (milliseconds(partial(of, rows)) for of in (column.take, tensor.__getitem__))
        print(f"  {len(rows)} rows take {ours:.3f} ms, and {raw:.3f} from the tensor")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fields", type=Path)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--gpu", action="store_true")
    args = parser.parse_args()
    fields = {path.stem: np.load(path) for path in sorted(args.fields.glob("*.npy"))}
    if args.gpu:
        on_gpu(fields, args.weights and np.load(args.weights))
    else:
        beside_sz3(fields)


if __name__ == "__main__":
    main()
