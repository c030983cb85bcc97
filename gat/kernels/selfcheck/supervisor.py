"""Running the check in a child process, which may crash or hang, and judging what it leaves behind."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import keras

from gat.kernels.selfcheck.devices import Device
from gat.kernels.selfcheck.verdict import Outcome, Verdict, agrees, loses

TIME_LIMIT = 300.0  # seconds, nearly all of them for compiling
GRACE = 5.0  # for the child to print where it hangs and end itself
CHILD = ("-P", "-m", "gat.kernels.selfcheck.child")
LOG_LINES = 40
FROM_OUTSIDE = (1, 2, 9, 15)  # the signals HUP, INT, KILL and TERM, which Windows does not all name
OUT_OF_MEMORY = ("out of memory", "resource_exhausted", "out_of_memory", "alloc_failed")


def run_check(device: Device) -> Verdict:
    try:
        with tempfile.TemporaryDirectory(prefix="gat-check-", ignore_cleanup_errors=True) as folder:
            findings, log = Path(folder, "findings.json"), Path(folder, "log")
            status = _run_child(device, findings, log)
            lines = log.read_text(encoding="utf-8", errors="replace").splitlines()
            found = json.loads(findings.read_bytes()) if findings.exists() else {}
    except OSError as error:
        return Verdict("unavailable", f"the check could not start: {error}")
    outcome, reason = _judge(found, status)
    measured = {name: found[name] for name in ("differences", "seconds", "timed_edges") if name in found}
    return Verdict(outcome, reason, log="" if "seconds" in found else "\n".join(lines[-LOG_LINES:]), **measured)


def _run_child(device: Device, findings: Path, log: Path) -> int | None:
    """Its exit status, or None if its time ran out."""
    deadline = time.time() + TIME_LIMIT
    command = [sys.executable, *CHILD, device.kind, str(findings), str(deadline)]
    with log.open("wb") as output:
        child = subprocess.Popen(
            command, env=child_environment(device), stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(TIME_LIMIT + GRACE)
        return child.returncode if time.time() < deadline else None
    finally:
        child.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):  # one that is stuck in the driver cannot even die
            child.wait(GRACE)


def child_environment(device: Device) -> dict[str, str]:
    environment = os.environ | {
        "KERAS_BACKEND": keras.backend.backend(),
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),  # the very modules that this process uses
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # this process may hold three quarters of the memory
        "JAX_DEFAULT_MATMUL_PRECISION": "highest",  # TF32 keeps three digits, too few to compare
        "NVIDIA_TF32_OVERRIDE": "0",
    }
    if device.kind == "cpu":
        environment |= {"CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu"}
    elif device.kind == "cuda":  # it sees that one GPU, as its first
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[device.number] if visible else str(device.number)
        for name in ("JAX_CUDA_VISIBLE_DEVICES", "JAX_DEFAULT_DEVICE", "JAX_PLATFORMS", "KERAS_TORCH_DEVICE"):
            environment.pop(name, None)
    return environment


def _judge(found: dict[str, Any], status: int | None) -> tuple[Outcome, str | None]:
    for case, difference in found.get("differences", {}).items():
        if not agrees(difference):
            return "wrong", f"the kernels' results differ from the portable path's for {case}"
    if "seconds" not in found:
        return _why_unfinished(found, status)
    if loses(seconds := found["seconds"]):
        ratio = seconds["fused"] / seconds["portable"]
        return "slower", f"the kernels took {ratio:.1f} times as long as the portable path"
    return "passed", None


def _why_unfinished(found: dict[str, Any], status: int | None) -> tuple[Outcome, str]:
    stage = found.get("stage", "starting")
    if status is None:
        return "hung", f"the check was still {stage} after {TIME_LIMIT:g} s"
    cause = found.get("error") or (signal.strsignal(-status) if status < 0 else f"exit status {status}")
    if "stage" not in found:
        return "unavailable", f"the check could not start: {cause}"
    if -status in FROM_OUTSIDE:
        return "unavailable", f"the check was stopped from outside: {cause}"
    if any(sign in str(cause).lower() for sign in OUT_OF_MEMORY):
        return "unavailable", "the device had too little free memory for the check"
    outcome: Outcome = "failed" if "error" in found else "crashed"
    return outcome, f"the check {outcome} while {stage}: {cause}"
