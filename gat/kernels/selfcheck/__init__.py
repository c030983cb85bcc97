"""The kernels prove themselves on the user's machine, once for each device and set of versions."""

import sys

from gat.kernels.selfcheck import devices, store, supervisor
from gat.kernels.selfcheck.devices import Device
from gat.kernels.selfcheck.verdict import Verdict

__all__ = ["check_afresh", "gpu_obstacle"]

_obstacles: dict[Device, str | None] = {}  # not `functools.cache`, which `torch.compile` looks through


def gpu_obstacle() -> str | None:
    """Why `"auto"` must not take the kernels on the current GPU, or None. It runs no operation of the backend's."""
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
