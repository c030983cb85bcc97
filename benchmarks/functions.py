"""Compiled functions, forward and backward on two PPI graphs at 4 × 64: against the built-in kernels, and against PyG.

A layer's walk is its work on the edges. Both sides get the nodes' rows already projected, and take every gradient.
"""

import json
import os
import subprocess
import sys
import tempfile
from typing import Literal

import tyro

from benchmarks import workloads
from benchmarks.harness import Contender, compare

Part = Literal["scores", "walks", "compiling"]
LIBRARIES = {"PyG": "pyg", "PyG, compiled": "compiled"}

# Large arrays go back to the system when they are freed, so that the peak of one step can be seen.
EXTRA_MEMORY = """
import gc, importlib, json, pathlib, sys
def resident(field):
    return int(pathlib.Path("/proc/self/status").read_text().split(field)[1].split()[0]) * 1024
module, name = sys.argv[1].split(":")
run = getattr(importlib.import_module(f"benchmarks.{module}"), name)("cpu", **json.loads(sys.argv[2]))
run(2), gc.collect()
pathlib.Path("/proc/self/clear_refs").write_text("5")  # resets this process's peak
before = resident("VmRSS:")
run(1)
print(resident("VmHWM:") - before)
"""
FIRST_STEP = """
import sys, time
from benchmarks import our_functions
run, start = our_functions.walk_step("cpu", sys.argv[1], sys.argv[2] or None), time.perf_counter()
run(1)
print(time.perf_counter() - start)
"""


def _measured(program: str, *arguments: str, **environment: str) -> float:
    command = [sys.executable, "-W", "ignore", "-c", program, *arguments]
    return float(subprocess.check_output(command, env=os.environ | {"KERAS_BACKEND": "jax"} | environment).split()[-1])


def extra_bytes(contender: Contender, results: int) -> float:
    """The peak of a step beyond its inputs, and beyond the output and the gradients, which take `results` bytes."""
    arguments = contender.function, json.dumps(contender.arguments)
    return max(0, _measured(EXTRA_MEMORY, *arguments, MALLOC_MMAP_THRESHOLD_="65536") - results)


def main(
    data: str | None = None,
    parts: tuple[Part, ...] = ("scores", "walks", "compiling"),
    walks: tuple[str, ...] = tuple(workloads.WALKS),
) -> None:
    """On the CPU.

    Args:
        data: The PPI archive.
        parts: A user's scores against the built-in ones, the layers' walks against PyG, and the time to compile.
        walks: The layers to take.
    """
    for kind in ("gatv2", "dot") if "scores" in parts else ():
        contenders = [
            Contender(f"{by}, {backend}", "our_functions:score_step", {"kind": kind, "by": by, "data": data}, backend)
            for backend in ("jax", "torch")
            for by in ("built in", "a user")
        ]
        times = [each.median for each in compare(f"Attention by {kind}", contenders, "cpu", seconds=0.5, rounds=9)]
        print(f"A user's takes {times[1] / times[0]:.2f}× the time on JAX, and {times[3] / times[2]:.2f}× on PyTorch.")

    for walk in walks if "walks" in parts else ():
        given = {"walk": walk, "data": data}
        contenders = [Contender("ours", "our_functions:walk_step", given)]
        contenders += [
            Contender(label, "peers_on_walks:walk_step", given | {"library": name}) for label, name in LIBRARIES.items()
        ]
        compare(f"The walk of {walk}", contenders, "cpu", seconds=0.7)
        _, arrays, upstream = workloads.walk_inputs(walk, data)
        results = upstream.nbytes + sum(array.nbytes for name, array in arrays.items() if name != "features")
        print("Extra MiB:", ", ".join(f"{each.label} {extra_bytes(each, results) / 2**20:.1f}" for each in contenders))

    for walk in walks if "compiling" in parts else ():
        with tempfile.TemporaryDirectory() as empty:
            seconds = _measured(FIRST_STEP, walk, data or "", NUMBA_CACHE_DIR=empty)
        print(f"The first step of {walk}, with nothing in the cache: {seconds:.1f} s")


if __name__ == "__main__":
    tyro.cli(main)
