"""The first use of a GPU, and `gat doctor`. The CPU stands in for the GPU, and faults are planted in the child."""

import json
import os
import shutil
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import ops

from gat.kernels import bridges, cache, operations, verdicts
from gat.kernels.verdicts import devices, store, supervisor
from gat.kernels.verdicts.devices import Device
from gat.kernels.verdicts.verdict import agrees
from gat.ops import choice
from gat.selfcheck import cases, child, measuring
from tests.helpers import BACKEND, assert_close, column, scalar_layer

DEVICE = Device("cpu", 0, "Stand-in 100")

# The real check on one small case. The portable twin plays the kernels, and `fault` spoils it.
REAL_CHILD = """
import ctypes, sys, time
from gat.kernels import bridges
from gat.selfcheck import cases, child, measuring
cases.COMPARED, cases.CPU_EDGES = {{"the sum": cases.COMPARED["the weighted sum"]}}, 50
bridge, step = bridges.active(), measuring._step
bridge.apply = lambda operation, inputs: operation.portable(inputs)
def slowed(case, implementation):
    run = step(case, implementation)
    return lambda: time.sleep(0.05 * (implementation == "fused")) or run()
{fault}
child.main(*sys.argv[1:])
"""
# A child that only reports, and counts its runs.
QUICK_CHILD = """
import pathlib, sys, time
with open({runs!r}, "a") as runs:
    runs.write("run\\n")
pathlib.Path(sys.argv[2]).write_text({findings!r})
{then}
"""
GOOD = {"stage": "timing", "differences": {"GAT": 1e-6}, "seconds": {"fused": 1.0, "portable": 4.0}}


@pytest.fixture(autouse=True)
def _no_verdicts(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "cache", types.SimpleNamespace(folder=lambda: tmp_path / "kernels", locked=cache.locked))
    monkeypatch.setattr(verdicts, "_obstacles", {})


@pytest.fixture
def on_gpu(monkeypatch):
    monkeypatch.setattr(devices, "current_gpu", lambda: DEVICE)
    monkeypatch.setattr(bridges.active(), "device", lambda: "cuda")
    monkeypatch.setattr(bridges.active(), "obstacle", lambda: None)
    monkeypatch.setattr(bridges.active(), "apply", lambda *_: pytest.fail("a kernel was called"))
    monkeypatch.setattr(choice, "_has_triton", lambda: True)


@pytest.fixture
def quick_child(tmp_path, monkeypatch):
    """Installs a child with these findings, and gives a function that counts its runs."""
    runs = tmp_path / "runs"
    runs.touch()

    def install(findings, then=""):
        script = QUICK_CHILD.format(runs=str(runs), findings=json.dumps(findings), then=then)
        monkeypatch.setattr(supervisor, "CHILD", ("-c", script))
        return lambda: runs.read_text().count("run")

    return install


def in_a_new_process():
    verdicts._obstacles.clear()
    return verdicts.gpu_obstacle()


def assert_goes_on_portably(capfd, outcome, words):
    """A default layer gives its value, and says once why it took the portable path. On JAX it is asked mid-trace."""
    layer = scalar_layer("auto")

    def call(x):
        return layer((x, np.int32([[0, 2], [1, 2]])))

    if BACKEND == "jax":
        import jax

        call = jax.jit(call)
    assert_close(call(column(1, 2, 4)), column(0, 0, 1.5))
    assert layer.choose_implementation() == "portable"
    (line,) = capfd.readouterr().err.splitlines()
    assert line.startswith("gat: taking the portable path on Stand-in 100, because")
    assert words in line
    verdict = store.recall(devices.describe(DEVICE))
    assert verdict.outcome == outcome
    return verdict


@pytest.mark.skipif(sys.platform == "win32", reason="no GPU build runs there, and the faults are planted by signals")
@pytest.mark.usefixtures("on_gpu")
class TestFirstUse:
    @pytest.mark.parametrize(
        ("outcome", "fault", "words"),
        [
            ("wrong", "bridge.apply = lambda op, x: {'out': 1.01 * op.portable(x)['out']}", "differ from"),
            ("failed", "bridge.apply = lambda *_: 1 / 0", "while comparing the sum: ZeroDivisionError"),
            ("crashed", "bridge.apply = lambda *_: ctypes.string_at(0)", "the sum: Segmentation fault"),
            ("slower", "measuring._step = slowed", "times as long as the portable path"),
        ],
        ids=["wrong", "failed", "crashed", "slower"],
    )
    @pytest.mark.slow
    def test_bad_kernels_lead_to_the_portable_path(self, monkeypatch, capfd, outcome, fault, words):
        monkeypatch.setattr(supervisor, "CHILD", ("-c", REAL_CHILD.format(fault=fault)))
        assert_goes_on_portably(capfd, outcome, words)

    @pytest.mark.slow
    def test_a_check_that_hangs_ends_itself_and_shows_where(self, monkeypatch, capfd):
        fault = "bridge.apply = lambda *_: time.sleep(600)"
        monkeypatch.setattr(supervisor, "CHILD", ("-c", REAL_CHILD.format(fault=fault)))
        monkeypatch.setattr(supervisor, "STAGE_LIMIT", 1.0)
        monkeypatch.setattr(supervisor, "GRACE", 120.0)
        monkeypatch.setattr(supervisor, "LOG_LINES", 1000)  # the word stands above stacks of any depth
        assert "Timeout" in assert_goes_on_portably(capfd, "hung", "after 1 s").log

    def test_a_check_that_cannot_end_itself_is_killed(self, quick_child, monkeypatch, capfd):
        quick_child({"stage": "comparing GAT"}, "import os; print(os.getpid(), flush=True); time.sleep(600)")
        monkeypatch.setattr(supervisor, "STAGE_LIMIT", 1.0)
        monkeypatch.setattr(supervisor, "GRACE", 1.0)
        verdict = assert_goes_on_portably(capfd, "hung", "still comparing GAT after 1 s")
        with pytest.raises(ProcessLookupError):
            os.kill(int(verdict.log), 0)

    @pytest.mark.slow
    def test_a_busy_host_finishes_as_long_as_each_stage_does(self, quick_child, monkeypatch):
        stages = "for _ in range(8): time.sleep(0.5); pathlib.Path(sys.argv[2]).touch()"
        quick_child({"stage": "comparing GAT"}, f"{stages}\npathlib.Path(sys.argv[2]).write_text({json.dumps(GOOD)!r})")
        monkeypatch.setattr(supervisor, "STAGE_LIMIT", 3.0)
        monkeypatch.setattr(supervisor, "GRACE", 0.1)
        assert in_a_new_process() is None

    @pytest.mark.slow
    def test_right_kernels_pass_where_the_portable_path_has_no_room_to_be_timed(self, monkeypatch):
        fault = "measuring._step = slowed; cases.edges_to_time = lambda kind: None"
        monkeypatch.setattr(supervisor, "CHILD", ("-c", REAL_CHILD.format(fault=fault)))
        assert in_a_new_process() is None
        assert store.recall(devices.describe(DEVICE)).seconds == {}

    def test_a_script_checks_before_it_reads_its_data_or_makes_a_weight(self, gat, quick_child, monkeypatch):
        runs = quick_child(GOOD)
        monkeypatch.setattr("gat.recipes.ppi.prepare", lambda *_: pytest.exit(f"{runs()} checks so far"))
        with pytest.raises(pytest.exit.Exception, match="0 checks"):
            gat("ppi", "--implementation", "fused", "--out", "run")
        with pytest.raises(pytest.exit.Exception, match="1 checks"):
            gat("ppi", "--out", "run")

    def test_good_kernels_are_taken_in_silence_and_checked_once(self, quick_child, capfd):
        runs = quick_child(GOOD)
        assert scalar_layer("auto").choose_implementation() == "fused"
        assert in_a_new_process() is None
        assert (runs(), capfd.readouterr().err) == (1, "")

    def test_a_bad_verdict_is_kept_and_told_to_each_process(self, quick_child, capfd):
        runs = quick_child(GOOD | {"differences": {"GAT": None}})
        assert "differ" in in_a_new_process()
        assert "differ" in in_a_new_process()
        assert (runs(), len(capfd.readouterr().err.splitlines())) == (1, 2)

    @pytest.mark.parametrize("implementation", ["fused", "portable"])
    def test_a_named_implementation_is_not_checked(self, quick_child, implementation):
        runs = quick_child({})
        assert (scalar_layer(implementation).choose_implementation(), runs()) == (implementation, 0)

    def test_another_device_or_version_is_checked_anew(self, quick_child, monkeypatch):
        runs = quick_child(GOOD)
        in_a_new_process()
        monkeypatch.setattr(devices, "current_gpu", lambda: DEVICE._replace(name="Stand-in 200"))
        in_a_new_process()
        monkeypatch.setattr(devices.importlib.metadata, "version", lambda package: "99")
        in_a_new_process()
        assert runs() == 3

    @pytest.mark.parametrize(
        "source", ["kernels/gpu/attention.py", "kernels/verdicts/verdict.py", "selfcheck/cases.py"]
    )
    def test_a_verdict_does_not_outlive_its_kernels_or_its_cases(self, quick_child, monkeypatch, tmp_path, source):
        copy = shutil.copytree(devices._GAT, tmp_path / "sources")
        monkeypatch.setattr(devices, "_GAT", copy)
        runs = quick_child(GOOD)
        assert (in_a_new_process(), in_a_new_process(), runs()) == (None, None, 1)
        assert (copy / source).is_file()
        (copy / source).write_text("changed = True")
        assert (in_a_new_process(), runs()) == (None, 2)

    @pytest.mark.parametrize("contents", ['{"format": 1, "set', "", "[]", '{"verdict": {"outcome": "passed"}}'])
    def test_a_damaged_verdict_is_made_again(self, quick_child, contents):
        runs = quick_child(GOOD)
        in_a_new_process()
        store.path_of(devices.describe(DEVICE)).write_text(contents)
        assert (in_a_new_process(), in_a_new_process(), runs()) == (None, None, 2)

    def test_a_cache_that_cannot_be_written_is_no_error(self, quick_child, tmp_path):
        runs = quick_child(GOOD)
        (tmp_path / "kernels").touch()
        assert (verdicts.gpu_obstacle(), verdicts.gpu_obstacle(), runs()) == (None, None, 1)

    @pytest.mark.parametrize(
        ("findings", "then", "words"),
        [
            ({"stage": "timing", "error": "RESOURCE_EXHAUSTED: 4 GiB"}, "", "too little free memory"),
            ({"stage": "timing", "error": "INTERNAL: Failed to initialize BLAS support"}, "", "too little free memory"),
            ({"stage": "timing", "error": "DNN library initialization failed"}, "", "too little free memory"),
            ({"stage": "timing"}, "sys.exit('F0000 failed to create cublas handle')", "too little free memory"),
            ({"error": "the device is busy"}, "", "could not start: the device is busy"),
            ({"stage": "timing"}, "import signal; signal.raise_signal(signal.SIGTERM)", "stopped from outside"),
        ],
    )
    def test_bad_luck_is_not_held_against_the_kernels(self, quick_child, findings, then, words):
        quick_child(findings, then)
        assert words in in_a_new_process()
        quick_child(GOOD)
        assert in_a_new_process() is None

    @pytest.mark.floors
    def test_runs_that_start_together_share_one_check(self, quick_child):
        runs = quick_child(GOOD, "time.sleep(0.5)")
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(verdicts._recall_or_check, [DEVICE] * 4))
        assert ([each.outcome for each in found], runs()) == (["passed"] * 4, 1)


def test_the_child_sees_only_the_gpu_in_question_and_reserves_no_memory(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "true")
    environment = supervisor.child_environment(Device("cuda", 1, "H100"))
    assert (environment["CUDA_VISIBLE_DEVICES"], environment["XLA_PYTHON_CLIENT_PREALLOCATE"]) == ("5", "false")


@pytest.mark.parametrize(("free_gib", "edges"), [(80, 524_288), (24 / 4, 524_288), (8 / 4, 524_288), (1, None)])
def test_a_gpu_is_timed_at_the_documented_size_or_not_at_all(monkeypatch, free_gib, edges):
    """A quarter of a card is what is left once JAX has reserved its share."""
    monkeypatch.setattr(cases.cuda, "free_bytes", lambda gpu: free_gib * 2**30)
    assert cases.edges_to_time("cuda") == edges


def test_an_error_inside_a_callback_is_told_by_its_cause():
    quoted = "INTERNAL: Traceback (most recent call last):\n  File 'x'\nRuntimeError: cuLaunchKernel failed.\n [[node]]"
    assert child.summary(ValueError(quoted)) == "RuntimeError: cuLaunchKernel failed"


def _right_values_with_a_wrong_gradient(inputs):
    return inputs | {"weights": 2 * inputs["weights"] - ops.stop_gradient(inputs["weights"])}


def _another_dropout_mask(inputs):
    return inputs | {"dropout_key": inputs["dropout_key"] + 1}


def _padding_counted(inputs):
    starts = inputs["incoming_starts"]
    return inputs | {"incoming_starts": ops.concatenate([starts[:-1], starts[-1:] + cases.PADDING])}


def _one_hub_edge_lost(inputs):
    return inputs | {"weights": inputs["weights"] * ops.cast(ops.arange(inputs["weights"].shape[0]) != 0, "float32")}


@pytest.mark.parametrize(
    "fault", [dict, _right_values_with_a_wrong_gradient, _another_dropout_mask, _padding_counted, _one_hub_edge_lost]
)
def test_the_comparison_notices_a_fault_and_only_a_fault(monkeypatch, fault):
    def spoiled(operation, inputs):
        return operation.portable(fault(inputs) if isinstance(operation, operations.Attention) else inputs)

    monkeypatch.setattr(bridges.active(), "apply", spoiled)
    case = cases.COMPARED["GATv2 with dropout, edge features, weights, gates and positions"]()
    assert agrees(measuring.compare(case)) == (fault is dict)


@pytest.mark.parametrize("name", ["edge_queries", "edge_sums"])
def test_the_comparison_notices_a_fault_in_the_edge_terms_of_a_dot_product(monkeypatch, name):
    def spoiled(tensors):
        return tensors | {name: 1.02 * tensors[name]} if name in tensors else tensors

    monkeypatch.setattr(bridges.active(), "apply", lambda step, inputs: spoiled(step.portable(spoiled(inputs))))
    assert not agrees(measuring.compare(cases.COMPARED["dot products with dropout, edge messages and weights"]()))


@pytest.mark.backend
@pytest.mark.slow
def test_the_doctor_passes_this_machine(gat, capsys):
    record = gat("doctor")
    report = capsys.readouterr().out
    assert (record["outcome"], record["backend"]) == ("passed", BACKEND)
    assert record["differences"].keys() == cases.COMPARED.keys()
    assert report.count("\n  ok ") == len(cases.COMPARED) + 1
    assert f"keras:                 {keras.__version__}\n" in report
    assert report.isascii()
    assert "\x1b" not in report


def test_the_doctor_exits_1_on_a_failure_and_replaces_the_verdict(gat, quick_child, capsys):
    quick_child(GOOD)
    gat("doctor")
    quick_child({"stage": "timing", "differences": {"GAT": 1e-6, "GCN": 0.5}}, "print('last words')")
    with pytest.raises(SystemExit) as stopped:
        gat("doctor")
    assert stopped.value.code == 1
    report = capsys.readouterr().out
    assert "ok      GAT: outputs and gradients differ by 1e-06\n  FAILED  GCN" in report
    assert "last words" in report
    assert json.loads(Path("result.json").read_bytes())["outcome"] == "wrong"
    assert store.recall(devices.describe(devices.current(bridges.active().device()))).outcome == "wrong"
