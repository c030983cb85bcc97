"""Choosing between the fused and the portable implementation."""

import contextlib
import contextvars
import functools
import importlib.util
from collections.abc import Iterator

import keras

from gat.data.graph import Graph, Tensor
from gat.data.repeated import known_sizes
from gat.errors import InputError
from gat.kernels import bridges

IMPLEMENTATIONS = ("auto", "fused", "portable")
MAX_FUSED_WIDTH = 1024  # units in a head: beyond this a tile takes too long to compile
MIN_FUSED_FLOATS = {"tensorflow": 1 << 16}  # it reaches a kernel through Python, which takes up to a millisecond

_exporting = contextvars.ContextVar("exporting", default=False)


@contextlib.contextmanager
def only_portable() -> Iterator[None]:
    """Makes every layer take the portable path, since an exported model has no copy of the fused kernels."""
    token = _exporting.set(True)
    try:
        yield
    finally:
        _exporting.reset(token)


def is_exporting() -> bool:
    return _exporting.get() or bridges.active().is_exporting()


def choose(
    implementation: str,
    *,
    dtype: str,
    width: int,
    graph: Graph | Tensor = None,
    row: int = 1,
    cpu_only: bool = False,
    obstacle: str | None = None,
) -> str:
    """Returns "fused" or "portable". It raises if "fused" was asked for and cannot run.

    "auto" means fused wherever the kernels can run, and on a GPU once they have proved themselves there.
    The exception is a `graph` whose messages, of `row` floats each, are too few to repay a call into the kernels.
    A model that is being exported takes the portable path, whatever was asked for. The caller may know of
    an `obstacle` itself.
    """
    if implementation == "portable" or is_exporting():
        return "portable"
    if implementation == "auto" and graph is not None and _is_tiny(graph, row):
        return "portable"
    obstacle = _obstacle(dtype, width, cpu_only) or obstacle
    if obstacle and implementation == "fused":
        raise InputError(f'`implementation="fused"` cannot run: {obstacle}. Use "auto" or "portable".')
    if not obstacle and implementation == "auto" and bridges.active().device() == "cuda":
        from gat.kernels.verdicts import gpu_obstacle

        obstacle = gpu_obstacle()
    return "portable" if obstacle else "fused"


def choose_early(implementation: str) -> None:
    """Runs any self-check that a GPU needs now, before JAX's first array reserves most of its memory."""
    if implementation == "auto":
        choose(implementation, dtype="float32", width=1)


def is_xla_on_cpu() -> bool:
    """Whether steps are compiled by JAX for a CPU. Only there do dense layers need our help."""
    return keras.backend.backend() == "jax" and bridges.active().device() == "cpu"


def normalizes_slowly() -> bool:
    """Whether the backend's own layer normalisation takes several passes, as on a CPU under JAX or TensorFlow."""
    return keras.backend.backend() in ("jax", "tensorflow") and bridges.active().device() == "cpu"


def _is_tiny(graph: Graph | Tensor, row: int) -> bool:
    edges = known_sizes(graph)[2] if isinstance(graph, Graph) else graph.shape[0]
    return isinstance(edges, int) and edges * row < MIN_FUSED_FLOATS.get(keras.backend.backend(), 0)


def _obstacle(dtype: str, width: int, cpu_only: bool) -> str | None:
    bridge = bridges.active()
    if obstacle := bridge.obstacle():
        return obstacle
    if dtype == "float64":
        return "the fused kernels compute in float32, not float64"
    if width > MAX_FUSED_WIDTH:
        return f"the fused kernels take at most {MAX_FUSED_WIDTH} units a head"
    device = bridge.device()
    if cpu_only and device != "cpu":
        return "this layer has fused kernels only for a CPU"
    if device not in ("cpu", "cuda"):
        return f"there are no fused kernels for a {device} device"
    return "the GPU kernels need Triton, from the `gpu` extra" if device == "cuda" and not _has_triton() else None


@functools.cache
def _has_triton() -> bool:
    return importlib.util.find_spec("triton") is not None


def for_saving(implementation: str) -> str:
    """Turns "fused" into "auto". It is a demand on this machine, which a saved model must not make of another."""
    return "auto" if implementation == "fused" else implementation
