"""The files under test. $FLETCH is the `fletch` program."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
STORED = HERE.parent / "versions" / "1"


@pytest.fixture(scope="session", params=["stored", "fresh"])
def folder(request, tmp_path_factory):
    """The stored files of version 1, and the same tables as today's program writes them."""
    if request.param == "stored":
        return STORED
    fresh = tmp_path_factory.mktemp("fresh")
    command = [sys.executable, "-B", STORED / "make.py", os.environ["FLETCH"], fresh]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(HERE)})
    return fresh
