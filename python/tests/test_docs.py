"""Runs the manual's examples. A block that mentions "cuda" needs a GPU."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("page", "has_gpu"),
    [
        ("README.md", False),
        ("docs/python.md", False),
        pytest.param("docs/python.md", True, marks=pytest.mark.gpu),
    ],
)
def test_examples(page, has_gpu, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    blocks, names = [block for block in blocks if has_gpu or "cuda" not in block], {}
    for block in blocks:
        exec(block, names)
    assert (tmp_path / "trips.fletch").exists()
