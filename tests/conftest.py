import gc
import importlib.metadata
import json
import os
from pathlib import Path

os.environ.setdefault("KERAS_BACKEND", "jax")
os.environ.setdefault("DGLBACKEND", "pytorch")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # on tiny graphs, compiling is all the cost
# On a GPU: true float32 products, and room for several test processes.
os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import hypothesis
import keras
import pytest

from gat import cli
from gat.system import hardware

# The older code generator compiles a third faster. XLA aborts on a flag that it lacks, as TensorFlow's copy does this
# one, so only this JAX sees it: it reads its flags once.
if keras.backend.backend() == "jax" and importlib.metadata.version("jaxlib").startswith("0.10."):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false " + os.environ.get("XLA_FLAGS", ""))
        keras.ops.add(keras.ops.ones(2), 1)

hypothesis.settings.register_profile("quick", max_examples=15, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")

MOST_COMPILATIONS_KEPT = 700  # each holds over a megabyte
_compilations = []

if keras.backend.backend() == "jax":
    import jax

    @jax.monitoring.register_event_duration_secs_listener
    def _note_compilation(event, *_, **__):
        if event.endswith("backend_compile_duration"):
            _compilations.append(event)


@pytest.fixture(autouse=True)
def _bounded_memory():
    """JAX keeps each operation that it compiles, for each shape. Over the whole suite that is more than 20 GiB."""
    yield
    if len(_compilations) > MOST_COMPILATIONS_KEPT:
        _compilations.clear()
        jax.clear_caches()
        gc.collect()


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("GAT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("gat.ops.choice.MIN_FUSED_FLOATS", {})  # so that our tiny graphs go the way of users' graphs
    monkeypatch.setattr("gat.kernels.cpu.background.allow", lambda: None)  # the other cores have tests of their own
    keras.utils.set_random_seed(0)
    yield
    keras.config.set_dtype_policy("float32")


@pytest.fixture(params=["fused", "portable"])
def implementation(request):
    return request.param


@pytest.fixture
def gat(tmp_path, monkeypatch):
    """Runs a command in this process, and returns its JSON."""
    monkeypatch.setattr(hardware, "prepare", lambda: None)
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        cli.main([*map(str, arguments), "--json", "result.json"])
        return json.loads(Path("result.json").read_bytes())

    return run
