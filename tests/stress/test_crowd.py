"""Many programs read a file while others replace it. Each sees one version, or says it cannot."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from harness import SCALE, answer, assert_refused, run, succeed, write

# Three row groups.
ROWS = 270_000


@pytest.mark.parametrize(
    ("name", "flags"), [("t.fletch", []), ("t.parquet", ["--parquet", "compact"])]
)
def test_readers_never_mix_versions(name, flags, tmp_path):
    file = tmp_path / name

    def replace(version):
        succeed("convert", tmp_path / f"{version}.arrows", file, "--force", *flags)

    def query(_):
        result = run("sql", f"SELECT count(*), sum(n) FROM '{file}' WHERE n > 0", "-o", "-")
        if result.returncode != 0:
            assert_refused(result, file)
            assert "replaced" in result.stderr
        else:
            assert answer(result.stdout) in [[ROWS, ROWS], [ROWS, 2 * ROWS]]

    def take(_):
        text = succeed("take", file, "--rows", f"0,{ROWS - 1}", "-o", "-").stdout
        assert text.split() in [["n", "1", "1"], ["n", "2", "2"]]

    # The versions have their chunks in the same places, so no checksum tells them apart.
    for version in [1, 2]:
        write(tmp_path / f"{version}.arrows", [pa.table({"n": np.full(ROWS, version)})])
    replace(1)
    with ThreadPoolExecutor(12) as pool:
        jobs = [
            pool.submit(job, 1 + turn % 2)
            for turn in range(4 * SCALE)
            for job in [query, replace, take]
        ]
    for job in jobs:
        job.result()
    assert len(list(tmp_path.iterdir())) == 3
