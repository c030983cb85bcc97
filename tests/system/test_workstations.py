"""A first run on machines unlike this one: older cards and drivers, an installed TensorFlow, and Windows."""

import importlib.util
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from gat.batching import NeighbourLists
from gat.errors import InputError
from gat.layers import MultiHeadGraphAttention
from gat.models import GAT
from gat.system import cuda, gpus
from tests.helpers import BACKEND, python

ROOT = Path(__file__).parents[2]
CUDA_13 = 'pip install ".[gpu]"'
CUDA_12 = 'pip install ".[gpu-cuda12]"'
REPLACE = f"pip uninstall -y jax-cuda13-plugin jax-cuda13-pjrt && {CUDA_12}"


class StandInDriver:
    # ruff: noqa: N802
    def __init__(self, capability, version):
        self.capability, self.version = capability, version

    def cuInit(self, flags):
        return 0 if self.capability else 100

    def cuDriverGetVersion(self, answer):
        answer._obj.value = self.version

    def cuDeviceGetCount(self, answer):
        answer._obj.value = 1

    def cuDeviceGet(self, answer, number):
        answer._obj.value = number

    def cuDeviceGetName(self, text, size, device):
        text.value = b"Stand-in 100"

    def cuDeviceGetAttribute(self, answer, attribute, device):
        answer._obj.value = {75: self.capability // 10, 76: self.capability % 10}[attribute]

    def cuGetErrorString(self, status, answer):
        answer._obj.value = b"no CUDA-capable device is detected"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Gives a function that sets the card, the CUDA of its driver, and the builds of JAX that are installed."""

    def forget():
        gpus.visible.cache_clear()
        gpus.installed_cuda.cache_clear()

    def set_up(capability, driver, builds=()):
        stand_in = StandInDriver(capability, driver)
        monkeypatch.setattr(cuda, "_function", lambda name: getattr(stand_in, name))
        for version in builds:
            (tmp_path / f"jax_cuda{version}_plugin").mkdir()
        monkeypatch.syspath_prepend(tmp_path)
        forget()

    if gpus.installed_cuda():
        pytest.skip("a real CUDA build of JAX is installed")
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    yield set_up
    forget()


@pytest.mark.skipif(BACKEND != "jax", reason="the builds are JAX's")
@pytest.mark.parametrize(
    ("capability", "driver", "builds", "cause", "cure"),
    [
        (70, 13000, [13], "cannot run on this card", REPLACE),  # a V100
        (61, 12040, [13], "cannot run on this card", REPLACE),  # a GTX 1080
        (86, 12020, [13], "needs driver 580", REPLACE),
        (86, 12020, [12, 13], "needs driver 580", REPLACE),
        (120, 12080, [13], "needs driver 580", f'{REPLACE} "triton<3.7"'),
        (86, 11040, [12], "Update the driver to 525", CUDA_12),
        (37, 11040, [12], "cannot run on this card", "No build of JAX runs on a card this old."),  # a K80
    ],
)
def test_a_build_that_cannot_run_gets_one_line_everywhere(machine, gat, capability, driver, builds, cause, cure):
    machine(capability, driver, builds)
    with pytest.raises(InputError, match=cause) as refusal:
        MultiHeadGraphAttention(4)
    (line,) = str(refusal.value).splitlines()
    assert "Stand-in 100" in line and line.endswith(cure)
    with pytest.raises(InputError, match=cause):
        GAT(2)
    for command in ("ppi", "doctor"):
        with pytest.raises(SystemExit) as stop:
            gat(command)
        assert stop.value.code == f"error: {line}"
    with pytest.raises(SystemExit, match="0"):
        gat("ppi", "--help")


@pytest.mark.parametrize(
    ("capability", "driver", "builds"), [(75, 13000, [13]), (70, 13000, [12]), (90, 12000, [12]), (0, 13000, [13])]
)
def test_a_build_that_can_run_or_finds_no_gpu_is_let_through(machine, capability, driver, builds):
    machine(capability, driver, builds)
    assert gpus.wrong_build("jax") is None


def test_a_wrong_build_of_jax_does_not_stop_the_cpu_or_another_backend(machine, monkeypatch):
    machine(70, 13000, [13])
    assert gpus.wrong_build("torch") is None
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    assert gpus.wrong_build("jax") is None


@pytest.mark.parametrize(
    ("capability", "driver", "builds", "cure"),
    [
        (89, 13000, [], CUDA_13),
        (70, 13000, [], CUDA_12),
        (89, 12060, [], CUDA_12),
        (100, 12080, [], f'{CUDA_12} "triton<3.7"'),
        (89, 13000, [13], "JAX_PLATFORMS=cuda makes it say why."),
    ],
)
def test_an_unseen_gpu_gets_one_line(machine, capability, driver, builds, cure):
    machine(capability, driver, builds)
    (line,) = gpus.unused_gpu_hint("jax").splitlines()
    assert "Stand-in 100" in line and line.endswith(cure)


def test_no_gpu_gets_no_hint(machine):
    machine(0, 13000)
    assert gpus.unused_gpu_hint("jax") is None


def test_the_extra_for_cuda_12_holds_triton_to_what_an_older_driver_loads():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["optional-dependencies"]
    jax, triton = map(Requirement, extras["gpu-cuda12"])
    assert jax.extras == {"cuda12"}
    assert list(triton.specifier.filter(["3.6.0", "3.8.0", "3.9.0"])) == ["3.6.0", "3.8.0"]


@pytest.mark.skipif(not all(map(importlib.util.find_spec, ("tensorflow", "triton"))), reason="needs both libraries")
@pytest.mark.parametrize(
    "start", ["import gat, keras; keras.utils.set_random_seed(0)", "import keras; keras.utils.set_random_seed(0)"]
)
@pytest.mark.slow
def test_tensorflow_and_triton_share_a_process(start):
    """Only a TensorFlow before 2.22 can fail this, so CI repeats it with one."""
    compile_a_kernel = "from gat.kernels.gpu import compiler; compiler.check_triton()"
    done = python("-c", f"{start}; import sys; {compile_a_kernel}; print('tensorflow' in sys.modules)")
    assert (done.returncode, done.stdout) == (0, "True\n"), done.stderr


def test_output_to_a_file_is_utf_8_whatever_the_code_page():
    code = "import gat.cli; gat.cli._run = lambda *_: print('\\u03c4 \\u2265 1'); gat.cli.main(['closeness'])"
    done = python("-c", code, PYTHONIOENCODING="cp1252")
    assert done.stdout == "τ ≥ 1\n", done.stderr


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="Linux lists the mapped files there")
def test_no_file_is_renamed_while_it_is_mapped(tmp_path, monkeypatch):
    """Windows refuses that."""
    was_mapped, replace = {}, Path.replace

    def note_and_replace(path, target):
        was_mapped[target.name] = str(path) in Path("/proc/self/maps").read_text()
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", note_and_replace)
    NeighbourLists.from_edges([[0, 1], [2, 1]], 3, folder=tmp_path / "lists")
    assert was_mapped["pairs.npy"] is False
