#!/usr/bin/env bash
# Checks that the files and programs of release 0.1 work with this checkout. It is for before a
# release, after `.ci/run`, whose program and wheel it uses. It needs `cargo-semver-checks`.
set -euo pipefail
cd "$(dirname "$0")/.."
release=b830150
repo=$PWD
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR
old=$CARGO_TARGET_DIR/release-0.1
pytest=("$CARGO_TARGET_DIR/python/venv/bin/python" -B -m pytest -q -p no:cacheprovider)

echo '==> each release reads the files of the other'
if [ ! -x "$old/fletch" ]; then
    mkdir -p "$old"
    git archive $release | tar -x -C "$old"
    cargo build --locked --manifest-path "$old/Cargo.toml" --bin fletch
    # It has taken the place of this checkout's program.
    cp "$CARGO_TARGET_DIR/debug/fletch" "$old/fletch"
fi
cargo build --locked --bin fletch
FLETCH=$CARGO_TARGET_DIR/debug/fletch FLETCH_0_1=$old/fletch PYTHONPATH=tests/format \
    "${pytest[@]}" tests/versions

echo '==> its examples, on this code'
for example in "$old"/codec/examples/*.rs; do
    copy=$repo/codec/examples/first_release.rs
    trap 'rm -f "$copy"' EXIT
    cp "$example" "$copy"
    cargo run -q --locked --example first_release
done

echo '==> its Python tests, on this wheel'
# These call the private native module, or name CUDA headers other than `fletch.cuh`.
internal='the_gil_is_released or the_headers_are_installed or nvrtc_is_found_in_nvidias_package'
"${pytest[@]}" "$old/python" -k "not ($internal)"

echo '==> the Rust API'
# As a minor release, which may break nothing. Cargo would allow a break from 0.1 to 0.2.
cargo semver-checks --baseline-root "$old" --release-type minor \
    -p fletch-codec -p fletch-kernels -p fletch-datafusion -p fletch-cli
