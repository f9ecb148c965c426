#!/usr/bin/env bash
# Compiles kernels ahead of time, for `Gpu::with_prebuilt_kernels` and `fletch-gpu-bench --kernels`.
#
#   build.sh nvcc|clang|hip ARCHITECTURE SOURCES OUT [PATTERN]
#
# SOURCES comes from `fletch-gpu-bench --write-sources`. PATTERN picks some of the modules. Clang
# needs no CUDA or ROCm; set CLANG to choose one.
set -euo pipefail
[ $# -ge 4 ] || { sed -n '2,7s/^# \?//p' "$0" >&2; exit 2; }
compiler=$1 architecture=$2 sources=$3 out=$4 pattern=${5:-.}

# Clang does not partly unroll a loop that has shuffles, and would warn of each. Queries join booleans
# with `&` and `|` on purpose, since that needs no branch.
clang=("${CLANG:-clang++-19}" -std=c++17 -O3 -Wall -Werror -Wno-pass-failed -Wno-bitwise-instead-of-logical)
case $compiler in
nvcc) extension=cubin command=(nvcc -std=c++17 -cubin -arch="$architecture") ;;
clang)
  extension=ptx
  command=("${clang[@]}" -x cuda -S --cuda-device-only -nocudainc -nocudalib
    --cuda-gpu-arch="$architecture" -Xclang -target-feature -Xclang +ptx80)
  ;;
hip)
  extension=s
  command=("${clang[@]}" -x hip -S --offload-device-only -nogpuinc -nogpulib
    --offload-arch="$architecture")
  ;;
*) echo "unknown compiler $compiler" >&2; exit 2 ;;
esac

mkdir -p "$out"
basename -s .module.cu "$sources"/*.module.cu | grep -E "$pattern" |
  xargs -P "$(nproc)" -I NAME "${command[@]}" -I "$sources/include" "$sources/NAME.module.cu" -o "$out/NAME.$extension"
echo "$compiler compiled $(basename -a "$out"/*."$extension" | wc -l) modules for $architecture"
