"""Runs the program that $FLETCH names. $FLETCH_STRESS sizes the tests, from 1 to the full 100."""

import os
import subprocess

import pyarrow as pa

PROGRAM = os.path.abspath(os.environ["FLETCH"])
SCALE = int(os.environ.get("FLETCH_STRESS", "1"))

# A run that takes this many seconds has hung.
PATIENCE = 600


def run(*arguments, under=(), cwd=None):
    """`under` is a command that is given the program and its arguments to run."""
    command = [*map(str, under), PROGRAM, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, errors="replace", check=False, cwd=cwd, timeout=PATIENCE
    )


def succeed(*arguments, **options):
    result = run(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result


def assert_refused(result, name):
    """It failed as it should: with code 1, and a message that names the file."""
    assert result.returncode == 1, result
    assert str(name) in result.stderr, result
    assert "panicked" not in result.stderr, result


def write(path, batches):
    """Writes an Arrow stream, a batch at a time."""
    batches = iter(batches)
    first = next(batches)
    with pa.ipc.new_stream(str(path), first.schema) as writer:
        writer.write(first)
        for batch in batches:
            writer.write(batch)
    return path


def read(path):
    return pa.ipc.open_stream(path.read_bytes()).read_all()


def answer(text):
    """The one row of integers that `sql -o -` printed."""
    _, row = text.splitlines()
    return [int(value) for value in row.split(",")]
