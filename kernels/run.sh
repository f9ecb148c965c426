#!/usr/bin/env bash
# Runs what `pack.sh` has packed.
#
#   run.sh test [FILTER]        the GPU tests
#   run.sh sanitize             most of them under compute-sanitizer's memcheck and racecheck
#   run.sh bench [OPTION]...    fletch-gpu-bench
set -euo pipefail
here=$(dirname "$(realpath "$0")")
export FLETCH_GPU_BENCH=$here/fletch-gpu-bench

case ${1:-} in
test) "$here/fletch-gpu-tests" --include-ignored "${@:2}" ;;
sanitize)
  # One test runs out of memory on purpose, so failed calls are not the sanitizer's errors.
  for tool in memcheck racecheck; do
    PROPTEST_CASES=${PROPTEST_CASES:-100} compute-sanitizer --tool "$tool" --error-exitcode 1 \
      --report-api-errors no "$here/fletch-gpu-tests" --ignored --quiet --skip large:: "${@:2}"
  done
  ;;
bench) "$FLETCH_GPU_BENCH" "${@:2}" ;;
*) sed -n '2,6s/^# \?//p' "$0" >&2; exit 2 ;;
esac
