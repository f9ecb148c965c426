#!/usr/bin/env bash
# Builds the Python wheel, installs it in a fresh environment, and checks it there. It is built in
# the dev profile and the workspace's target folder, so it shares the DataFusion of `cargo test`.
set -euo pipefail
cd "$(dirname "$0")/.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
work=$target/python
export PYTHONDONTWRITEBYTECODE=1

rm -rf "$work"
python3 -m venv "$work/venv"
export PATH=$work/venv/bin:$PATH
pip install -q maturin mypy
maturin build --locked --manifest-path python/Cargo.toml --profile dev --compression-method stored --out "$work"
wheels=("$work"/*.whl)
pip install -q "${wheels[0]}[cuda,test]"

# From here, `import fletch` finds the wheel's and not the sources.
config=python/pyproject.toml
export MYPY_CACHE_DIR=$work/mypy
mypy --strict --config-file $config python/fletch python/benchmarks
python -m mypy.stubtest --mypy-config-file $config fletch._fletch
pytest -q -p no:cacheprovider python

# The extra has brought NVRTC 12. `kernels/ci.sh` leaves 13, whose package has another layout.
if [ -d "$target/kernels/nvrtc" ]; then
    PYTHONPATH=$target/kernels/nvrtc pytest -q -p no:cacheprovider python -k nvrtc
fi
