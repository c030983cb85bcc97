"""The whole check on an NVIDIA GPU: parity on two backends, a short run of each script, then speed and memory."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import tyro

from benchmarks import workloads
from benchmarks.harness import compare
from benchmarks.ppi import contenders
from gat.datasets import load_planetoid, ppi
from gat.errors import InputError
from gat.training.hardware import nvidia_gpus

Part = Literal["parity", "scripts", "speed"]

SCRIPTS = ("cora", "citeseer", "pubmed", "ppi", "closeness", "betweenness")
PARITY_TESTS = [f"tests/test_{name}.py" for name in ("attention_parity", "attention_values", "pyg")]
WORKERS = max(2, min(12, (os.cpu_count() or 2) - 2))

COPY_BANDWIDTH = """
import torch, torch.utils.benchmark as benchmark
x = torch.empty(2**28, device="cuda")
print(2 * x.nbytes / benchmark.Timer("y.copy_(x)", globals={"x": x, "y": x.clone()}).timeit(50).median)
"""


def main(data: str | None = None, parts: tuple[Part, ...] = ("parity", "scripts", "speed")) -> None:
    """`data` is the PPI archive. With that and the Planetoid files at hand, it needs no network."""
    if not (gpus := nvidia_gpus()):
        raise InputError("nvidia-smi finds no GPU. The other benchmarks run on a CPU.")
    if not all(map(importlib.util.find_spec, ("torch_geometric", "triton", "xdist"))):
        raise InputError('It needs more packages: pip install ".[gpu,test,peers]"')
    for name in ("cora", "citeseer", "pubmed") if "scripts" in parts else ():
        load_planetoid(name)  # fails now rather than minutes in
    print(gpus[0], flush=True)
    archive, start = str(ppi.locate(data)), time.monotonic()
    for part in parts:
        {"parity": parity, "scripts": scripts, "speed": speed}[part](archive)
        print(f"{part}: done after {time.monotonic() - start:.0f} s", flush=True)


def parity(archive: str) -> None:
    def test(backend: str) -> str:
        _python("-c", "from gat.kernels import bridges; assert bridges.active().device() == 'cuda'", backend=backend)
        output = _python("-m", "pytest", "-q", f"-n{WORKERS // 2}", *PARITY_TESTS, backend=backend)
        return f"{backend}: {output.splitlines()[-1]}"

    with ThreadPoolExecutor() as pool:
        print(*pool.map(test, ("jax", "torch")), sep="\n")


def scripts(archive: str) -> None:
    more = {"ppi": ["--data", archive], "closeness": ["--train-graphs", "24"], "betweenness": ["--train-graphs", "24"]}
    runs = [[task] for task in SCRIPTS] + [["ppi", "--precision", "mixed_bfloat16"], ["ppi", "--backend", "torch"]]

    def train(run: list[str]) -> str:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "result.json")
            flags = ["--implementation", "fused", "--epochs", "5", "--out", folder, "--json", str(path)]
            _python(f"{run[0]}.py", *run[1:], *flags, *more.get(run[0], []))
            record = json.loads(path.read_bytes())
        if (record["device"], record["implementation"]) != ("gpu", "fused"):
            raise InputError(f"{' '.join(run)} took {record['implementation']} attention on the {record['device']}.")
        return f"{' '.join(run)}, 5 epochs, fused on the GPU: {record['mean']}"

    with ThreadPoolExecutor(WORKERS) as pool:
        print(*pool.map(train, runs), sep="\n")


def speed(archive: str) -> None:
    bandwidth = float(_python("-c", COPY_BANDWIDTH))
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


def _python(*arguments: str, backend: str = "jax") -> str:
    environment = os.environ | {"KERAS_BACKEND": backend, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"`python {' '.join(arguments)}` failed on {backend}:\n{(done.stdout + done.stderr)[-4000:]}")
    return done.stdout


if __name__ == "__main__":
    try:
        tyro.cli(main)
    except InputError as error:
        sys.exit(f"error: {error}")
