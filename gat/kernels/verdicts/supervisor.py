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

from gat.kernels.verdicts.devices import Device
from gat.kernels.verdicts.verdict import Outcome, Verdict, agrees, loses

STAGE_LIMIT = 300.0  # seconds for each stage of the check, nearly all of them for compiling
GRACE = 5.0  # seconds for the child to print where it hangs and end itself
CHILD = ("-P", "-m", "gat.selfcheck.child")
LOG_LINES = 40
OUTSIDE_SIGNALS = (1, 2, 9, 15)  # the signals HUP, INT, KILL and TERM, which Windows does not all name
# CUDA's libraries take memory of their own when they start, and do not say that they found none.
OUT_OF_MEMORY = (
    *("out of memory", "resource_exhausted", "out_of_memory", "alloc_failed", "memoryerror", "cannot allocate memory"),
    *("failed to initialize blas", "failed to create cublas", "cublas_status_not_initialized"),
    *("dnn library initialization failed", "could not create cudnn handle"),
)


def run_check(device: Device) -> Verdict:
    try:
        with tempfile.TemporaryDirectory(prefix="gat-check-", ignore_cleanup_errors=True) as folder:
            findings, log = Path(folder, "findings.json"), Path(folder, "log")
            status = _run_child(device, findings, log)
            last_output = "\n".join(log.read_text(encoding="utf-8", errors="replace").splitlines()[-LOG_LINES:])
            found = json.loads(findings.read_bytes()) if findings.exists() else {}
    except OSError as error:
        return Verdict("unavailable", f"the check could not start: {error}")
    outcome, reason = _judge(found, status, last_output)
    measured = {name: found[name] for name in ("differences", "seconds", "timed_edges") if name in found}
    return Verdict(outcome, reason, log="" if "seconds" in found else last_output, **measured)


def _run_child(device: Device, findings: Path, log: Path) -> int | None:
    """Runs the check's process. Returns its exit status, or None if a stage ran out of time."""
    started = time.time()
    command = [sys.executable, *CHILD, device.kind, str(findings), str(STAGE_LIMIT)]
    with log.open("wb") as output:
        child = subprocess.Popen(
            command, env=child_environment(device), stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )

    def time_left() -> float:
        last_news = findings.stat().st_mtime if findings.exists() else started
        return last_news + STAGE_LIMIT - time.time()

    try:
        while child.returncode is None and (patience := time_left() + GRACE) > 0:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(patience)
        return child.returncode if time_left() > 0 else None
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


def _judge(found: dict[str, Any], status: int | None, last_output: str) -> tuple[Outcome, str | None]:
    for case, difference in found.get("differences", {}).items():
        if not agrees(difference):
            return "wrong", f"the kernels' results differ from the portable path's for {case}"
    if "seconds" not in found:
        return _why_unfinished(found, status, last_output)
    if (seconds := found["seconds"]) and loses(seconds):
        ratio = seconds["fused"] / seconds["portable"]
        return "slower", f"the kernels took {ratio:.1f} times as long as the portable path"
    return "passed", None


def _why_unfinished(found: dict[str, Any], status: int | None, last_output: str) -> tuple[Outcome, str]:
    stage = found.get("stage", "starting")
    if status is None:
        return "hung", f"the check was still {stage} after {STAGE_LIMIT:g} s"
    cause = found.get("error") or (signal.strsignal(-status) if status < 0 else f"exit status {status}")
    if "stage" not in found:
        return "unavailable", f"the check could not start: {cause}"
    if -status in OUTSIDE_SIGNALS:
        return "unavailable", f"the check was stopped from outside: {cause}"
    if any(sign in f"{cause} {last_output}".lower() for sign in OUT_OF_MEMORY):
        return "unavailable", "the device had too little free memory for the check"
    outcome: Outcome = "failed" if "error" in found else "crashed"
    return outcome, f"the check {outcome} while {stage}: {cause}"
