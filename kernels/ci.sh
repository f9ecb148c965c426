#!/usr/bin/env bash
# Compiles every kernel with NVRTC, with Clang for NVIDIA, and with Clang as HIP for AMD with 64-
# and 32-wide wavefronts. Needs no GPU, and installs the compilers if they are missing.
set -euo pipefail
cd "$(dirname "$0")/.."
work=${CARGO_TARGET_DIR:-$PWD/target}/kernels

if ! command -v "${CLANG:-clang++-19}" >/dev/null; then
  apt-get update -qq
  apt-get install -y -qq --no-install-recommends clang-19
fi
if [ -z "${FLETCH_NVRTC:-}" ]; then
  export FLETCH_NVRTC=$work/nvrtc/nvidia/cu13/lib/libnvrtc.so.13
  [ -e "$FLETCH_NVRTC" ] || python3 -m pip install -q --target "$work/nvrtc" 'nvidia-cuda-nvrtc==13.0.*'
fi

# `cargo test --workspace` has usually built it already.
bench() { cargo run -q --bin fletch-gpu-bench -- "$@"; }
rm -rf "$work/sources" "$work/built"
bench --write-sources "$work/sources"
FLETCH_CACHE_DIR=$work/cache bench --compile sm_90
kernels/build.sh clang sm_90 "$work/sources" "$work/built/clang"
kernels/build.sh hip gfx90a "$work/sources" "$work/built/wave64"
# The wavefront's width matters only to `warp.cuh`, so one size of value and the query kernels suffice.
kernels/build.sh hip gfx1100 "$work/sources" "$work/built/wave32" '_u32x1|^[a-z_]+$'
