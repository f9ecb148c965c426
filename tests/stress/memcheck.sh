#!/usr/bin/env bash
# Runs the tests that reach the codec's unsafe code under valgrind. It has no AVX-512, so the
# levels checked are AVX2 and the baseline. PROPTEST_CASES makes a longer run.
set -euo pipefail
cd "$(dirname "$0")/../.."
export PROPTEST_CASES=${PROPTEST_CASES:-12} RAYON_NUM_THREADS=1

# The whole workspace, so that nothing is built again with other features.
built=$(cargo test --locked --workspace --lib --test codec --no-run --message-format json)
program() {
    grep -o "\"executable\":\"[^\"]*/$1-[0-9a-f]*\"" <<<"$built" | cut -d '"' -f 4
}
memcheck() {
    valgrind --quiet --error-exitcode=1 --leak-check=no "$@" --test-threads 1
}

# These try each level themselves.
memcheck "$(program fletch_codec)" tile::tests lc::tests::every_component lc::tests::damaged
for level in avx2 baseline; do
    FLETCH_SIMD=$level memcheck "$(program codec)" round_trip::any_type blocks::any_type_in_any \
        encodings::other_forced damage::hostile predicates::
done
