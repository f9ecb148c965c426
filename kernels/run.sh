#!/usr/bin/env bash
# Runs what `pack.sh` has packed.
#
#   run.sh test [FILTER]...       the GPU tests
#   run.sh sanitize [FILTER]...   most of them under compute-sanitizer's memcheck and racecheck
#   run.sh bench [OPTION]...      fletch-gpu-bench
set -euo pipefail
here=$(dirname "$(realpath "$0")")
export FLETCH_GPU_BENCH=$here/fletch-gpu-bench

case ${1:-} in
test) "$here/fletch-gpu-tests" --include-ignored "${@:2}" ;;
sanitize)
  # racecheck is slow and uses one core, so each test gets a process. The test that takes all memory
  # cannot run beside others, and its failed calls are no errors.
  export PROPTEST_CASES=${PROPTEST_CASES:-20}
  tests=("$here/fletch-gpu-tests" --ignored --quiet --skip large:: "${@:2}")
  sanitizer=(compute-sanitizer --error-exitcode 1 --report-api-errors no --tool)
  PROPTEST_CASES=$((10 * PROPTEST_CASES)) "${sanitizer[@]}" memcheck "${tests[@]}"
  "${tests[@]}" --list --skip out_of_memory | sed -n 's/: test$//p' |
    xargs -t -n 1 -P "$(nproc)" "${sanitizer[@]}" racecheck "$here/fletch-gpu-tests" --ignored --quiet --exact
  ;;
bench) "$FLETCH_GPU_BENCH" "${@:2}" ;;
*) sed -n '2,6s/^# \?//p' "$0" >&2; exit 2 ;;
esac
