"""Runs the commands of the guides, and checks the output that they show."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from program import FLETCH

DOCS = Path(__file__).parents[2] / "docs"
ENV = {**os.environ, "PATH": f"{FLETCH.parent}{os.pathsep}{os.environ['PATH']}"}


def blocks(page):
    text = (DOCS / f"{page}.md").read_text().partition("\n## Layout")[0]
    return re.findall(r"```(sh|sql|text)\n(.*?)```", text, re.DOTALL)


def follow(steps):
    printed = ""
    for language, text in steps:
        if language == "text":
            assert printed.endswith(text)
        else:
            command = ["bash", "-euc", text] if language == "sh" else ["fletch", "sql", text]
            printed = subprocess.check_output(command, env=ENV, text=True)


@pytest.mark.parametrize("page", ["start", "lake"])
def test_a_walk(page):
    steps = blocks(page)
    assert len(steps) > 8
    follow(steps)


@pytest.mark.parametrize("page", ["cli", "datafusion", "encodings", "floats", "parquet"])
def test_a_page_on_the_files_of_the_first_walk(page):
    follow(blocks("start")[:2] + [("sh", "mkdir trips; cp trips.fletch trips/")])
    before = set(Path().iterdir())
    follow(blocks(page))
    assert set(Path().iterdir()) > before
