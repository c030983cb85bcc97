"""Several devices and several processes, on the CPU and on loopback."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import keras
import numpy as np
import pytest

from gat.errors import InputError
from gat.runs.options import Devices
from gat.runs.processes import _initialize
from tests.archives import write_ppi, write_qm9
from tests.helpers import BACKEND, assert_close, python

pytestmark = pytest.mark.skipif(BACKEND != "jax", reason="distributed training needs JAX")

SAVED = Path(__file__).parents[1] / "saved" / "train"
# Seven graphs in fours: in the last step one device has a graph fewer. Of the two to validate on, one device has none.
PPI = "ppi --data ppi.zip --layers 1 --heads 2 --units 4 --batch-size 4 --optimizer adam --schedule constant"
QM9 = "qm9 --data qm9.csv --units 4 --layers 1 --epochs 2 --walk-steps 3 --batch-size 8"
SAMPLED = f"train --edges {SAVED}/edges.csv --nodes {SAVED}/nodes.csv --label team --fanout 2 2 --batch-size 10"
SAMPLED += " --heads 1 --units 4 --dropout 0 --epochs 2"
ON_THE_CPU = {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture(autouse=True)
def _data(tmp_path):
    write_ppi(tmp_path / "ppi.zip", training_graphs=7)
    write_qm9(tmp_path / "qm9.csv")


@pytest.fixture
def pair(tmp_path):
    """Starts two processes. The second has another --out, as on a machine with another disk."""
    started = []

    def start(command, out, *own_flags):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        environment = os.environ | ON_THE_CPU
        for number, own in enumerate([["--out", out], ["--out", "elsewhere", *own_flags]]):
            flags = ["--coordinator", address, "--processes", "2", "--process-id", str(number), *own]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            arguments = [sys.executable, "-m", "gat", *command.split(), *flags]
            started.append(subprocess.Popen(arguments, cwd=tmp_path, env=environment, **pipes))
        return started[-2:]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def assert_same_run(actual, expected):
    """Adam divides by a gradient's size, so it magnifies the rounding of one that should be 0."""
    for path in expected.rglob("*.keras"):
        weights = (keras.saving.load_model(each).get_weights() for each in (actual / path.relative_to(expected), path))
        for pair in zip(*weights, strict=True):
            assert_close(*pair, 1e-4, str(path), scale=0.1)  # at least a thousandth of a step of 0.01
    for path in expected.rglob("log.csv"):
        logs = (np.loadtxt(each, delimiter=",", skiprows=1) for each in (actual / path.relative_to(expected), path))
        assert_close(*(log[:, :-1] for log in logs), 1e-5)  # all but the seconds
    assert list(expected.rglob("*.keras"))


@pytest.mark.slow
def test_two_virtual_devices_train_as_one_does(gat, tmp_path):
    commands = {"ppi": f"{PPI} --epochs 2", "qm9": QM9, "sampled": SAMPLED}
    runs = [f"{command} --distribute --out two/{name}".split() for name, command in commands.items()]
    runs.append(f"{PPI} --distribute --batch-size 3".split())
    code = f"import gat.cli\nfor arguments in {runs}: gat.cli.main(arguments)"
    done = python("-c", code, cwd=tmp_path, JAX_NUM_CPU_DEVICES=2, **ON_THE_CPU)
    assert done.stdout.count("shared among 2 devices") == 3, done.stderr
    assert done.stderr.endswith("equally among 2 devices. Pass --batch-size 4.\n")
    for name, command in commands.items():
        gat(*command.split(), "--out", f"one/{name}")
    assert_same_run(tmp_path / "two", tmp_path / "one")


def kill(processes, victim, once_there_is):
    deadline = time.monotonic() + 300
    while not once_there_is.exists():
        assert time.monotonic() < deadline
        assert [each.poll() for each in processes] == [None, None], [each.communicate() for each in processes]
        time.sleep(0.01)
    processes[victim].kill()
    _, errors = processes[1 - victim].communicate(timeout=60)
    assert processes[1 - victim].returncode == 1, errors
    assert errors.endswith("its own output may say why. Start them all again with --resume.\n")
    assert "Traceback" not in errors


@pytest.mark.slow
def test_the_loss_of_process_0_is_reported_between_steps_too(pair, tmp_path):
    kill(pair(PPI, "two"), 0, once_there_is=tmp_path / "two" / "run.json")


@pytest.mark.slow
def test_two_processes_train_as_one_does_though_one_is_killed(gat, pair, tmp_path):
    command = f"{PPI} --checkpoint-seconds 0 --patience 100000 --learning-rate 0.001"
    log = tmp_path / "two" / "seed-0" / "log.csv"
    kill(pair(f"{command} --epochs 100000", "two"), 1, once_there_is=log)

    epochs = len(log.read_text().splitlines()) + 3
    processes = pair(f"{command} --epochs {epochs} --resume", "two")
    (first, errors), (second, _) = (each.communicate(timeout=300) for each in processes)
    assert [each.returncode for each in processes] == [0, 0], errors
    assert "Resuming" in first
    assert "micro-F1" not in second
    assert not (tmp_path / "elsewhere").exists()
    gat(*command.split(), "--epochs", epochs, "--out", "one")
    assert_same_run(tmp_path / "two", tmp_path / "one")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--learning-rate 0.5", "Process 0 has --learning-rate 0.01, and this one has 0.5"),
        ("--data other.zip", "have loaded different data"),
    ],
)
@pytest.mark.slow
def test_processes_that_disagree_do_not_train(pair, tmp_path, flags, words):
    write_ppi(tmp_path / "other.zip", training_graphs=8)
    processes = pair(PPI, "two", *flags.split())
    first, second = (each.communicate(timeout=300)[1] for each in processes)
    assert words in first + second
    assert [each.returncode for each in processes] == [1, 1]
    assert not list(tmp_path.rglob("*.keras"))


SLURM = {
    "SLURM_JOB_ID": "1",
    "SLURM_STEP_NODELIST": "a",
    "SLURM_NTASKS": "2",
    "SLURM_PROCID": "0",
    "SLURM_LOCALID": "0",
}
OPEN_MPI = {"OMPI_MCA_orte_hnp_uri": "1.0;tcp://127.0.0.1:1", "OMPI_COMM_WORLD_LOCAL_RANK": "0"}


@pytest.mark.parametrize(
    ("environment", "gpus"),
    [
        (SLURM | {"SLURM_STEP_NUM_NODES": "2"}, "all"),
        (SLURM | {"SLURM_STEP_NUM_NODES": "2", "JAX_LOCAL_DEVICE_IDS": "2,3"}, "2,3"),
        (SLURM | {"SLURM_STEP_NUM_NODES": "1"}, "0"),
        (OPEN_MPI | {"OMPI_COMM_WORLD_LOCAL_SIZE": "1"}, "all"),
        (OPEN_MPI | {"OMPI_COMM_WORLD_LOCAL_SIZE": "2"}, "0"),
    ],
)
def test_a_process_alone_on_its_machine_takes_all_its_gpus(monkeypatch, environment, gpus):
    """JAX's own start-up, as far as the point where it would open a port."""
    from jax._src import distributed, xla_bridge

    def no_service(*_, **__):
        raise InterruptedError

    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    config = {}
    monkeypatch.setattr(distributed.config, "update", config.__setitem__)
    monkeypatch.setattr("jax.config.update", lambda *_: None)
    monkeypatch.setattr(distributed, "global_state", distributed.State())
    monkeypatch.setattr(distributed._jax, "get_distributed_runtime_service", no_service)
    monkeypatch.setattr(xla_bridge, "backends_are_initialized", lambda: False)
    with pytest.raises(InterruptedError):
        _initialize(Devices(coordinator="127.0.0.1:1", processes=2))
    assert config.get("jax_cuda_visible_devices", "all") == gpus


@pytest.mark.parametrize(
    ("coordinator", "means", "expected"),
    [
        ("localhost:7700", "127.0.0.1", "listens at localhost:7700"),
        ("[::1]:7700", "::1", r"listens at \[::1\]:7700"),
        ("node1:7700", "192.0.2.1", "listens at node1:7700"),
        ("node1:7700", "127.0.1.1", "node1 means 127.0.1.1, which no other machine can reach"),
    ],
)
def test_process_0_listens_only_on_the_host_that_was_named(monkeypatch, coordinator, means, expected):
    """No name is looked up, and no port is opened."""
    from jax._src import distributed, xla_bridge

    def no_service(address, *_, **__):
        raise InputError(f"listens at {address}")

    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", (means, 0))])
    monkeypatch.setattr("jax.config.update", lambda *_: None)
    monkeypatch.setattr(distributed, "global_state", distributed.State())
    monkeypatch.setattr(distributed._jax, "get_distributed_runtime_service", no_service)
    monkeypatch.setattr(xla_bridge, "backends_are_initialized", lambda: False)
    with pytest.raises(InputError, match=expected):
        _initialize(Devices(coordinator=coordinator, processes=2))


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (f"{PPI} --processes 2", "together"),
        (f"{PPI} --processes 2 --coordinator localhost", "HOST:PORT"),
        (f"{PPI} --process-id 1", "counts from 0"),
        (f"{PPI} --distribute --evaluate", "A saved run"),
        ("qm9 --predict m.xyz --distribute", "A saved run"),
        ("pubmed --distribute", "as in --fanout 10 10"),
        ("pubmed --batch-size 8", "as in --fanout 10 10"),
        ("pubmed --fanout 5", "each of the 2 --layers"),
        ("pubmed --fanout 5 0", "above 0"),
    ],
)
def test_bad_flags(gat, command, words, capsys):
    with pytest.raises(SystemExit) as stop:
        gat(*command.split())
    assert words in f"{stop.value} {capsys.readouterr().err}"
