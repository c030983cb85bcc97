"""Workers, as a user's script meets them: with no guard on its main code, and ended in each way."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from gat.system import workers

SCRIPT = """
import signal, sys, time
from gat.system import workers

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with workers.mapped(time.sleep, [0, 0, *map(int, sys.argv[2:])], 2) as results:
        if sys.argv[1] == "working":
            next(results)
        print("started", flush=True)
        list(results)
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.fixture
def start(tmp_path):
    """Returns a function that starts the script. Its pipes stay open for as long as any of its workers lives."""

    def started(*arguments):
        (tmp_path / "script.py").write_text(SCRIPT)
        process = subprocess.Popen(
            [sys.executable, tmp_path / "script.py", *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
            env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
        )
        assert process.stdout.readline() == b"started\n"
        return process

    return started


def test_a_script_runs_once_and_leaves_nothing(start):
    process = start("working")
    assert (*process.communicate(timeout=120), process.returncode) == (b"", b"", 0)


@pytest.mark.parametrize("moment", ["starting", "working"])
def test_ctrl_c_ends_the_workers_quietly(start, moment):
    process = start(moment, *["300"] * 20)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    assert process.communicate(timeout=120) == (b"interrupted\n", b"")


def test_workers_do_not_outlive_a_killed_parent(start):
    process = start("working", "300")
    process.kill()
    process.communicate(timeout=120)


def test_a_workers_error_reaches_the_caller():
    with workers.mapped(int, ["1", "2", "x"], 2) as results:
        assert [next(results), next(results)] == [1, 2]
        with pytest.raises(ValueError, match="'x'"):
            next(results)
