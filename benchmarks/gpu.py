"""The whole check on an NVIDIA GPU: `gat doctor`, the tests, a short run of each script, then speed and memory."""

import contextlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, NamedTuple

import tyro

from benchmarks import workloads
from benchmarks.harness import compare
from benchmarks.ppi import contenders
from gat.datasets import load_planetoid, ppi
from gat.errors import InputError
from gat.system.gpus import default_gpu

Part = Literal["doctor", "tests", "ppi", "scripts", "speed", "crowd"]

BACKENDS = ("jax", "torch")
CITATION_GRAPHS = ("cora", "citeseer", "pubmed")
TESTS = [f"tests/layers/test_{name}.py" for name in ("attention_parity", "attention_values", "convolutions", "pyg")]
TESTS += ["tests/layers/test_edge_convolutions.py", "tests/ops/test_edge_functions.py"]
WORKERS = max(1, min(12, (os.cpu_count() or 1) // 2))
SHARED_OUT = f"--numprocesses={WORKERS}", f"--maxprocesses={WORKERS}"
CROWD = 16

COPY_BANDWIDTH = """
import torch, torch.utils.benchmark as benchmark
x = torch.empty(2**28, device="cuda")
print(2 * x.nbytes / benchmark.Timer("y.copy_(x)", globals={"x": x, "y": x.clone()}).timeit(50).median)
"""


class Finding(NamedTuple):
    passed: bool
    text: str


def main(
    data: str | None = None,
    parts: tuple[Part, ...] = ("doctor", "tests", "ppi", "scripts", "speed"),
    limit: float = 330,
) -> None:
    """It goes on after a failure, and then exits with status 1.

    Args:
        data: The PPI archive. With that and the Planetoid files at hand, it needs no network.
        parts: What to run. `crowd` starts 16 runs of `ppi.py` at once, on each implementation in turn.
        limit: Seconds for each command. One that runs past them is ended, and prints where it was.
    """
    if not (gpu := default_gpu()):
        raise InputError("NVIDIA's driver finds no GPU. The other benchmarks run on a CPU.")
    if not all(map(importlib.util.find_spec, ("torch_geometric", "triton", "xdist"))):
        raise InputError('It needs more packages: pip install ".[gpu,test,peers]"')
    for name in CITATION_GRAPHS if "scripts" in parts else ():
        load_planetoid(name)  # fails now rather than minutes in
    print(gpu.name, flush=True)
    checks, failed = Checks(str(ppi.SOURCE.locate(data)), limit), []
    for part in parts:
        start, findings = time.monotonic(), getattr(checks, part)()
        print(*(finding.text for finding in findings), sep="\n")
        print(f"{part}: done after {time.monotonic() - start:.0f} s", flush=True)
        failed += [] if all(finding.passed for finding in findings) else [part]
    if failed:
        raise InputError(f"These parts failed: {', '.join(failed)}.")


class Checks(NamedTuple):
    """A method for each part."""

    archive: str
    limit: float

    def doctor(self) -> list[Finding]:
        return [self._python("-m", "gat", "doctor", backend=backend) for backend in BACKENDS]

    def tests(self) -> list[Finding]:
        def test(backend: str) -> Finding:
            on_gpu = "from gat.kernels import bridges; assert bridges.active().device() == 'cuda'"
            passed, text = self._python("-c", on_gpu, backend=backend)
            if passed:
                passed, text = self._python("-m", "pytest", "-q", "-m", "", *SHARED_OUT, *TESTS, backend=backend)
            return Finding(passed, f"{backend}: {text.splitlines()[-1]}" if passed else text)

        with ThreadPoolExecutor() as pool:
            return list(pool.map(test, BACKENDS))

    def ppi(self) -> list[Finding]:
        """The whole default run, with the GPU to itself."""
        return [self._train(["ppi"])]

    def scripts(self) -> list[Finding]:
        runs = [[name] for name in CITATION_GRAPHS]
        runs += [[name, "--train-graphs", "24"] for name in ("closeness", "betweenness")]
        runs += [["ppi", "--recipe", "paper"], ["ppi", "--precision", "mixed_bfloat16"], ["ppi", "--backend", "torch"]]
        with ThreadPoolExecutor(WORKERS) as pool:
            return list(pool.map(self._train, [[*run, "--epochs", "5"] for run in runs]))

    def speed(self) -> list[Finding]:
        return [self._python("-c", f"from benchmarks.gpu import compare_speeds; compare_speeds({self.archive!r})")]

    def crowd(self) -> list[Finding]:
        findings: list[Finding] = []
        for implementation in ("fused", "portable"):
            run = ["ppi", "--epochs", "2", "--implementation", implementation]
            with ThreadPoolExecutor(CROWD) as pool:
                findings += pool.map(self._train, [run] * CROWD, [implementation] * CROWD)
        return findings

    def _train(self, run: list[str], expected: str = "fused") -> Finding:
        start = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "result.json")
            flags = ["--out", str(Path(folder, "run")), "--json", str(path)] + ["--data", self.archive] * ("ppi" in run)
            if not (finding := self._python(f"{run[0]}.py", *run[1:], *flags)).passed:
                return finding
            record = json.loads(path.read_bytes())
        times = f"{time.monotonic() - start:.0f} s in all, {record['runs'][0]['epoch_seconds']:.3f} s an epoch"
        text = f"{' '.join(run)}: {record['implementation']} on the {record['device']}, {times}, {record['mean']}"
        passed = (record["device"], record["implementation"]) == ("gpu", expected)
        return Finding(passed, text if passed else f"FAILED, as it should be {expected} on the gpu: {text}")

    def _python(self, *arguments: str, backend: str = "jax") -> Finding:
        changes = {"KERAS_BACKEND": backend, "XLA_PYTHON_CLIENT_PREALLOCATE": "false", "PYTHONUNBUFFERED": "1"}
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            process = subprocess.Popen(
                [sys.executable, "-X", "faulthandler", *arguments],
                env=os.environ | changes,
                stdout=log,
                stderr=log,
                process_group=0,
            )
            ending = _wait_or_end(process, self.limit)
            log.seek(0)
            output = log.read().rstrip()
        if ending:
            return Finding(False, f"FAILED: `python {' '.join(arguments)}` on {backend} {ending}:\n{output[-6000:]}")
        return Finding(True, output)


def _wait_or_end(process: subprocess.Popen[bytes], limit: float) -> str | None:
    """What went wrong, if anything. None of the process's workers is left to hold the GPU."""
    try:
        return f"ended with status {status}" if (status := process.wait(limit)) else None
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGABRT)  # on which it prints each thread's stack
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(5)
        return f"ran past {limit:g} s"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def compare_speeds(archive: str) -> None:
    bandwidth = float(subprocess.check_output([sys.executable, "-c", COPY_BANDWIDTH]))
    print(f"A copy moves {bandwidth / 1e9:,.0f} GB/s. The floor is attention's least traffic at that rate.")
    for size, title in (("ppi", "two PPI graphs, 4 × 256"), ("large", "10 million edges, 4 × 32")):
        z, edges = workloads.attention_inputs(size, archive)
        floor = workloads.least_bytes(len(z), len(edges), *z.shape[1:]) / bandwidth
        step = contenders("attention_step", "cuda", size=size, attention="gatv2", data=archive)
        compare(f"GATv2 attention on {title}", step, "cuda", seconds=0.2, together=size == "ppi", floor=floor)

    sizes = [(len(x), len(edges)) for x, edges, _ in workloads.ppi_batches(archive)]
    floor = sum(workloads.least_bytes(*size, *layer) for size in sizes for layer in workloads.PPI_LAYERS) / bandwidth
    epoch = contenders("ppi_epoch", "cuda", attention="gatv2", data=archive)
    compare("A training epoch of the paper's PPI model with GATv2", epoch, "cuda", seconds=0.5, floor=floor)


if __name__ == "__main__":
    try:
        tyro.cli(main)
    except InputError as error:
        sys.exit(f"error: {error}")
