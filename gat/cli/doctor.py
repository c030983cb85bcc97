"""`gat doctor`: the kernels' self-check, run afresh and printed for a bug report."""

import dataclasses
import platform
import sys
from pathlib import Path

from gat.kernels import bridges, verdicts
from gat.kernels.verdicts import devices
from gat.kernels.verdicts.verdict import Verdict, agrees, loses
from gat.runs.command_line import CommandLine
from gat.runs.options import Backend
from gat.runs.outputs import check_outputs
from gat.runs.report import say
from gat.runs.settings import group
from gat.system import gpus
from gat.system.files import write_json


@group
class Flags:
    backend: Backend = None
    json: Path | None = None
    """Write the findings to this file."""


def run(command: CommandLine) -> None:
    flags = command.parse(Flags)
    check_outputs(flags.json)
    device = devices.current(bridges.active().device())
    setup = {"system": platform.platform(), "NVIDIA GPUs": ", ".join(gpu.name for gpu in gpus.visible()) or "none"}
    setup |= devices.describe(device)
    say("\n".join(f"{name + ':':<23}{value}" for name, value in setup.items()))
    if device.kind == "cpu" and (hint := gpus.unused_gpu_hint(setup["backend"])):
        say(hint)

    kind = "gpu" if device.kind == "cuda" else device.kind
    say(f"\nThe fused kernels against the portable path on the {kind.upper()}, with hubs and padding:")
    verdict = verdicts.check_afresh(device)
    say("\n".join(_findings(verdict)))
    if flags.json:
        record = {"task": "doctor", "backend": setup["backend"], "device": kind, "setup": setup}
        write_json(flags.json, record | dataclasses.asdict(verdict))
    if verdict.reason:
        sys.exit(1)


def _findings(verdict: Verdict) -> list[str]:
    lines = []
    for case, difference in verdict.differences.items():
        finding = "are not finite" if difference is None else f"differ by {difference:.0e}"
        lines.append(_line(agrees(difference), f"{case}: outputs and gradients {finding}"))
    if verdict.seconds:
        times = ", ".join(f"{1e3 * seconds:.2f} ms {name}" for name, seconds in verdict.seconds.items())
        lines.append(_line(not loses(verdict.seconds), f"a GATv2 step on {verdict.timed_edges:,} edges: {times}"))
    elif verdict.outcome == "passed":
        lines.append(_line(True, "not timed, because the portable path would not fit into the GPU's free memory"))
    if verdict.log:
        lines += ["\nThe check's last output:", *(f"    {line}" for line in verdict.log.splitlines())]
    return [*lines, f"\nNot passed, because {verdict.reason}." if verdict.reason else "\nPassed."]


def _line(passed: bool, finding: str) -> str:
    return f"  {'ok' if passed else 'FAILED':<8}{finding}"
