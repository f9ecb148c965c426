"""The compiler, the headers and the memory that the GPU back end uses."""

import sys
from pathlib import Path

from . import _fletch

_NVRTC_FOLDERS = (
    "nvidia/cu13/lib",
    "nvidia/cuda_nvrtc/lib",
    # On Windows, where PyTorch has its own copy.
    "nvidia/cu13/bin/x86_64",
    "nvidia/cuda_nvrtc/bin",
    "torch/lib",
)


def nvrtc_folders() -> list[Path]:
    """Where conda and NVIDIA's packages for CUDA 13 and 12, which PyTorch uses, put NVRTC."""
    # The working folder is no place to load a library from.
    roots = [Path(entry) for entry in sys.path if Path(entry).is_absolute()]
    return [root / folder for root in roots for folder in _NVRTC_FOLDERS] + [
        Path(sys.prefix, "lib")
    ]


def get_include() -> str:
    """The folder of `fletch.cuh`, with which your own kernel reads a `Column.view()`."""
    return str(Path(__file__).with_name("include"))


def release_gpu_memory() -> None:
    """Gives the driver back the memory that Fletch keeps for reuse, after waiting for its GPUs."""
    _fletch.release_gpu_memory()
