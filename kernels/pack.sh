#!/usr/bin/env bash
# Packs the GPU tests and the benchmark into dist/fletch-gpu.tar.xz, for a machine with a GPU and no
# cargo. There, unpack it and run `fletch-gpu/run.sh`.
set -euo pipefail
cd "$(dirname "$0")/.."
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$stage/fletch-gpu" dist

# Building the tests builds the benchmark too.
cargo test --release -p fletch-kernels --test gpu --no-run --message-format=json-render-diagnostics |
  sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' |
  while read -r program; do
    name=$(basename "$program")
    strip -o "$stage/fletch-gpu/${name/#gpu-*/fletch-gpu-tests}" "$program"
  done
cp kernels/build.sh kernels/run.sh "$stage/fletch-gpu"
XZ_OPT=-1 tar -C "$stage" -cJf dist/fletch-gpu.tar.xz fletch-gpu
ls -lh dist/fletch-gpu.tar.xz
