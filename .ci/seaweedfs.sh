#!/usr/bin/env bash
# Runs the tests that need an S3 server. Each starts SeaweedFS on loopback itself. The program is
# the one that SEAWEEDFS names, or else conda-forge's, which micromamba installs under target/.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ -z "${SEAWEEDFS:-}" ]; then
    prefix=$(realpath -m "${CARGO_TARGET_DIR:-target}/seaweedfs")
    export SEAWEEDFS=$prefix/bin/weed
    if [ ! -x "$SEAWEEDFS" ]; then
        if ! command -v micromamba >/dev/null; then
            echo "Skipping the S3 tests: they need micromamba, or SEAWEEDFS to name the weed program."
            exit
        fi
        micromamba create -y -q -p "$prefix" --override-channels -c conda-forge seaweedfs=4.18
    fi
fi
cargo test --locked --workspace --test cli -- --ignored seaweedfs
