"""Choosing between the fused and the portable implementation."""

import contextlib
import contextvars
import importlib.util
from collections.abc import Iterator

from gat.errors import InputError
from gat.kernels import bridges

IMPLEMENTATIONS = ("auto", "fused", "portable")
MAX_FUSED_WIDTH = 1024  # units in a head: beyond this a tile takes too long to compile

_exporting = contextvars.ContextVar("exporting", default=False)


@contextlib.contextmanager
def only_portable() -> Iterator[None]:
    """For exporting: the fused kernels are called from Python, which a served model does not have."""
    token = _exporting.set(True)
    try:
        yield
    finally:
        _exporting.reset(token)


def choose(implementation: str, *, dtype: str, width: int, edge_features: bool = False, cpu_only: bool = False) -> str:
    """ "fused" or "portable". Raises if "fused" was asked for and cannot run."""
    if implementation == "portable" or _exporting.get():
        return "portable"
    obstacle = _obstacle(dtype, width, edge_features, cpu_only)
    if obstacle and implementation == "fused":
        raise InputError(f'`implementation="fused"` cannot run: {obstacle}. Use "auto" or "portable".')
    # The GPU kernels have passed only part of their checks on hardware, so they run only when asked for.
    unproven = implementation == "auto" and bridges.active().device() != "cpu"
    return "portable" if obstacle or unproven else "fused"


def _obstacle(dtype: str, width: int, edge_features: bool, cpu_only: bool) -> str | None:
    bridge = bridges.active()
    if obstacle := bridge.obstacle():
        return obstacle
    if dtype == "float64":
        return "the fused kernels compute in float32, not float64"
    if width > MAX_FUSED_WIDTH:
        return f"the fused kernels take at most {MAX_FUSED_WIDTH} units a head"
    device = bridge.device()
    if device == "cpu":
        return None
    if device != "cuda" or cpu_only:
        return f"this layer has no fused kernels for a {device} device"
    if importlib.util.find_spec("triton") is None:
        return "the GPU kernels need Triton, from the `gpu` extra"
    return "the GPU kernels take no edge features" if edge_features else None


def for_saving(implementation: str) -> str:
    """ "fused" is a demand on this machine, which a saved model must not make of another."""
    return "auto" if implementation == "fused" else implementation
