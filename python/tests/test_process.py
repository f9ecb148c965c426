"""Threads, forks, signals, and what the wheel installs."""

import os
import re
import signal
import subprocess
import sys
import sysconfig
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import pytest
from support import assert_same, finish, python

import fletch

ROOT = Path(__file__).parents[2]
PROGRAM = Path(sysconfig.get_path("scripts"), "fletch")
ENDLESS = "SELECT max(value % 7) FROM generate_series(1, 1000000000000000)"


@pytest.mark.parametrize("job", ["read", "filter", "write", "encode", "sql"])
def test_the_gil_is_released(stored, table, out, job):
    path, array = stored["fletch"], table["fare"].combine_chunks()
    native = fletch._fletch
    # pyarrow lets go of the GIL too, so these are the native calls alone.
    session, batch = native.Session([]), table.to_batches()[0]
    session.add_path("t", str(path))
    file, writer = native.File(path), native.Writer(out, table.schema, [], None)
    pieces = [batch.from_arrays([array], [""])]
    call = {
        "read": lambda: file.read([0, 1, 2], 0, len(table)),
        "filter": lambda: list(session.scan("t", [0], fletch._filter.Filter("fare > 1"), None)),
        "write": lambda: writer.write(batch),
        "encode": lambda: native.Column.encode(pieces, None, None, None),
        "sql": lambda: list(session.sql("SELECT sum(fare) FROM t")),
    }[job]
    turns, done = [], threading.Event()

    def count():
        while not done.wait(0.0001):
            turns.append(None)

    interval, counter = sys.getswitchinterval(), threading.Thread(target=count)
    # Now no thread is made to give way.
    sys.setswitchinterval(1000)
    try:
        counter.start()
        for _ in range(100):
            call()
            if len(turns) > 20:
                break
        seen = len(turns)
    finally:
        done.set()
        counter.join()
        sys.setswitchinterval(interval)
    assert seen > 20


def test_threads_share_a_file(stored, table):
    file = fletch.open(stored["fletch"])
    with ThreadPoolExecutor(4) as pool:
        for row, taken in enumerate(pool.map(lambda row: file.take([row]), range(40))):
            assert_same(taken, table.slice(row, 1))


def test_a_forked_child_can_do_all_that_its_parent_has(stored, tmp_path):
    code = """
        import multiprocessing, sys, fletch
        file = fletch.open(sys.argv[1])

        def work(name):
            path = f"{sys.argv[2]}/{name}"
            fletch.write(file.read().slice(0, 100), path + ".csv")
            fletch.sql(f"COPY '{path}.csv' TO '{path}.fletch'")
            return fletch.read(path + ".fletch", filter="id < 7").num_rows

        query = fletch.sql("SELECT * FROM t", {"t": sys.argv[1]}, stream=True)

        def carry_on(_):
            try:
                query.read_all()
            except RuntimeError as error:
                return str(error)

        print(work("parent"))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map_async(work, "ab").get(60), pool.map_async(carry_on, "a").get(60))
    """
    expected = "7\n[7, 7] ['a query cannot be read across a fork']\n"
    assert finish(python(code, stored["fletch"], tmp_path)) == (0, expected)


def test_ctrl_c_stops_a_query():
    code = """
        import signal, sys, time, fletch
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            print(flush=True)
            fletch.sql(sys.argv[1])
        except KeyboardInterrupt:
            print(fletch.sql("SELECT 'alive'")[0][0])
    """
    process = python(code, ENDLESS)
    process.stdout.readline()
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    assert finish(process) == (0, "alive\n")


def test_ctrl_c_stops_the_program():
    process = subprocess.Popen(
        [PROGRAM, "sql", f"SELECT 1; {ENDLESS}"],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert finish(process)[0] == -signal.SIGINT


def test_the_programs_exit_codes(stored):
    def run(*arguments):
        return subprocess.run([PROGRAM, *arguments], capture_output=True, text=True)

    assert run("--version").stdout == f"fletch {fletch.__version__}\n"
    assert run("verify", stored["fletch"]).returncode == 0
    assert run("verify", "missing.fletch").returncode == 1
    assert run("--nope").returncode == 2


@pytest.mark.skipif(sys.platform != "linux", reason="reads ELF")
def test_the_library_needs_no_static_tls():
    """There is little of that, and a library that needs it may fail to load after others."""
    dynamic = subprocess.check_output(["readelf", "-d", fletch._fletch.__file__], text=True)
    assert "NEEDED" in dynamic
    assert "STATIC_TLS" not in dynamic


def test_the_headers_are_installed():
    headers = {path.name: path.read_bytes() for path in (ROOT / "kernels/cuda").glob("*.cuh")}
    assert "fletch.cuh" in headers
    assert {name: Path(fletch.get_include(), name).read_bytes() for name in headers} == headers


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_nvrtc_is_found_in_nvidias_package(tmp_path):
    """It needs the extra `cuda`, or PyTorch. The newest is taken."""
    packages = [p for p in metadata.distributions() if re.match("nvidia.cuda.nvrtc", p.name)]
    newest = max(packages, key=lambda package: package.version)
    (library,) = [f for f in newest.files if re.fullmatch(r"libnvrtc\.so\.\d+", f.name)]
    code = """
        import sys, fletch
        assert fletch._fletch.compile(open(sys.argv[1]).read(), "sm_90").startswith(b"\\x7fELF")
        print(open("/proc/self/maps").read())
    """
    environment = {name: value for name, value in os.environ.items() if name != "FLETCH_NVRTC"}
    environment["FLETCH_CACHE_DIR"] = str(tmp_path)
    status, maps = finish(python(code, ROOT / "python/src/cuda/tensor.cu", env=environment))
    assert status == 0
    assert str(Path(library.locate()).resolve()) in maps


def test_without_a_gpu_the_error_says_so(stored):
    code = """
        import sys, fletch
        try:
            fletch.read(sys.argv[1], device="cuda")
        except RuntimeError as error:
            print(error)
    """
    process = python(code, stored["fletch"], env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert re.match("no NVIDIA driver|there is no GPU 0", finish(process)[1])
