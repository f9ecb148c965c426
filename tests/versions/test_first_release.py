"""Release 0.1 and this one read each other's files. `.ci/compatibility.sh` builds both programs."""

import os
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest
from expected import rows_of
from reader import File

SAMPLES = sorted((Path(__file__).parent / "1").glob("*.arrows"))
KINDS = {"fletch": [], "dual.parquet": ["--parquet=dual"], "compact.parquet": ["--parquet=compact"]}
# Parquet's ordinary columns cannot hold all types.
CASES = [(sample, "fletch") for sample in SAMPLES]
CASES += [(sample, kind) for sample in SAMPLES for kind in KINDS if sample.stem == "guesses"]


def run(program, *args):
    return subprocess.run([os.environ[program], *args], check=False, capture_output=True, text=True)


def convert(program, *args):
    done = run(program, "convert", "--force", *args)
    assert done.returncode == 0, done.stderr


def load(path):
    return pa.ipc.open_stream(path.read_bytes()).read_all()


def assert_same(found, expected):
    assert found.schema.equals(expected.schema, check_metadata=True)
    assert list(map(rows_of, found.columns)) == list(map(rows_of, expected.columns))


@pytest.mark.parametrize(("sample", "kind"), CASES, ids=lambda part: Path(part).stem)
@pytest.mark.parametrize("writer", ["FLETCH_0_1", "FLETCH"])
def test_one_reads_what_the_other_writes(tmp_path, writer, sample, kind):
    is_new = writer == "FLETCH"
    file, back = tmp_path / f"t.{kind}", tmp_path / "back.arrows"
    convert(writer, sample, file, *KINDS[kind], *["--readable-by=0.1"] * is_new)
    convert("FLETCH_0_1" if is_new else "FLETCH", file, back)
    assert_same(load(back), load(sample))


def test_the_old_one_passes_over_bloom_filters_and_an_order(tmp_path):
    sample, file, back = (
        SAMPLES[0].with_stem("guesses"),
        tmp_path / "t.fletch",
        tmp_path / "t.arrows",
    )
    convert("FLETCH", sample, file, "--readable-by=0.1", "--bloom=week", "--sort-by=day")
    assert run("FLETCH_0_1", "verify", file).returncode == 0
    convert("FLETCH_0_1", file, back)
    assert load(back)["day"].to_pylist() == sorted(load(sample)["day"].to_pylist())


@pytest.mark.parametrize("name", ["tiers", "joined", "guesses", "bricks"])
def test_the_old_one_refuses_only_the_columns_with_features(tmp_path, name):
    file, back = SAMPLES[0].with_name(f"{name}.fletch"), tmp_path / "back.arrows"
    columns = File(file.read_bytes()).footer.columns
    assert any(column.features for column in columns)
    for column in columns:
        own = column.field.name
        done = run("FLETCH_0_1", "take", file, "--rows=3", f"--columns={own}", "-o", back)
        if column.features:
            assert done.returncode == 1 and own in done.stderr
            assert any(feature in done.stderr for feature in column.features)
        else:
            assert_same(load(back), load(file.with_suffix(".arrows")).select([own]).slice(3, 1))
