"""Whether the kernels may run on a GPU. They must pass the self-check there, once for each device and set of versions.

The check is the program in `gat.selfcheck`. This package starts it, judges its findings, and keeps the verdict.
"""

import sys

from gat.kernels.launch import Operation
from gat.kernels.verdicts import devices, store, supervisor
from gat.kernels.verdicts.devices import Device
from gat.kernels.verdicts.verdict import Verdict

__all__ = ["check_afresh", "gpu_obstacle", "has_kernels"]

_obstacles: dict[Device, str | None] = {}  # not `functools.cache`, which `torch.compile` looks through


def has_kernels(operation: Operation, device: str, expected: str) -> bool:
    """Returns whether an operation may take its kernels on the `device` where its step really runs.

    Its layer chose "fused" for the `expected` device, so only a GPU that was not expected still needs a verdict.
    """
    if device not in operation.devices:
        return False
    return device in ("cpu", expected) or gpu_obstacle() is None


def gpu_obstacle() -> str | None:
    """Returns why `"auto"` must not take the kernels on the current GPU, or None. It runs no backend operation."""
    try:
        device = devices.current_gpu()
    except RuntimeError:  # a step is being compiled for another machine
        return "there is no GPU here on which to check the kernels"
    if device not in _obstacles:
        _obstacles[device] = reason = _recall_or_check(device).reason
        if reason:
            _tell(f"taking the portable path on {device.name}, because {reason}. `gat doctor` checks again.")
    return _obstacles[device]


def check_afresh(device: Device) -> Verdict:
    """Runs the check, whose verdict replaces any earlier one."""
    setup = devices.describe(device)
    with store.locked(setup):
        verdict = supervisor.run_check(device)
        store.keep(setup, verdict)
    _obstacles.clear()
    return verdict


def _recall_or_check(device: Device) -> Verdict:
    """Returns the stored verdict, or runs the check if there is none."""
    setup = devices.describe(device)
    if verdict := store.recall(setup):
        return verdict
    if "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty()):  # someone is waiting
        _tell(f"checking the fused kernels on {device.name}. This happens once.")
    with store.locked(setup):
        if not (verdict := store.recall(setup)):  # another process may have held the lock
            verdict = supervisor.run_check(device)
            store.keep(setup, verdict)
    return verdict


def _tell(message: str) -> None:
    print(f"gat: {message}", file=sys.stderr)
