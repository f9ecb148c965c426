#!/usr/bin/env bash
# Times the queries on 1, 2 and 4 workers of this machine, each pinned to its own quarter of the
# cores. Arguments go to fletch-tpch. BIN is the folder of the two programs.
set -euo pipefail
bin=${BIN:-$(dirname "$0")/../target/release}

mapfile -t cores < <(taskset -cp $$ | sed 's/.*: //' | tr , '\n' | while IFS=- read -r first last; do
    seq "$first" "${last:-$first}"
done)
each=$((${#cores[@]} / 4))
if ((each == 0)); then
    echo "This needs four cores." >&2
    exit 1
fi

pids=() urls=()
trap 'kill "${pids[@]}"' EXIT
IFS=,
for worker in 0 1 2 3; do
    exec {out}< <(exec taskset -c "${cores[*]:worker * each:each}" "$bin/fletch" worker --listen 0)
    pids+=($!)
    read -r line <&"$out"
    urls+=("${line#listening on }")
done
"$bin/fletch-tpch" --formats fletch --workers "${urls[*]}" --scaling "$@"
