"""The CPU kernels alone: two threads against one, and their distance from the machine's limits."""

import os
import timeit
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import tyro

from benchmarks import workloads
from benchmarks.harness import Contender, Run, compare
from gat.data.graph import Graph, kernel_indices
from gat.kernels.cpu import drivers, threads, tiling
from gat.kernels.launch import Launch, only

# GATv2, for each float of an edge over the three passes: additions, products, comparisons, selections and
# fused multiply-adds; and the times that it is fetched from a row at the edge's other end.
INSTRUCTIONS, GATHERS = 15, 3
TITLES = {"ppi": "PPI, 4 × 256", "narrow": "PPI, 8 × 8", "large": "10 million random edges, 4 × 32"}
RECEIVING = "incoming incoming_starts queries keys vector alpha"
ARGUMENTS = {
    drivers.attention_forward: f"{RECEIVING} out",
    drivers.backward_to_receivers: f"{RECEIVING} d_out notes d_queries d_vector",
    drivers.backward_to_senders: "outgoing outgoing_starts queries keys vector d_out notes d_keys d_vector",
}


class Settings(NamedTuple):
    slope: float
    rate: float


def passes(device: str, size: str, data: str | None) -> Run:
    z, edges = workloads.attention_inputs(size, data)
    indices, (_, heads, units) = kernel_indices(Graph.from_edges(edges, len(z))), z.shape
    arrays = indices | {"queries": z, "keys": z, "d_out": z[::-1].copy()}
    arrays |= {"vector": z[:1] / 10, "d_vector": np.empty_like(z[:1])}
    arrays |= {name: np.empty_like(z) for name in ("out", "d_queries", "d_keys")}
    arrays["alpha"] = np.empty((len(edges), heads), np.float32)
    arrays["notes"] = np.empty((len(edges), tiling.note_columns(units, heads, units, additive=True)), np.float32)
    settings = Settings(slope=0.2, rate=0.0)

    def run(count: int) -> None:
        for _ in range(count):
            for driver, names in ARGUMENTS.items():
                threads.run(Launch(driver, settings), only(arrays, *names.split()))

    return run


def limits() -> tuple[float, float]:
    """On all cores: multiply-adds a second in a large matrix product, and bytes a second read in order."""
    matrix = np.ones((2048, 2048), np.float32)
    parts = np.ones((len(os.sched_getaffinity(0)), 2**27), np.int32)
    with ThreadPoolExecutor() as pool:
        reading = min(timeit.repeat(lambda: list(pool.map(np.max, parts)), number=1))
    return len(matrix) ** 3 / min(timeit.repeat(lambda: matrix @ matrix, number=1)), parts.nbytes / reading


def main(data: str | None = None) -> None:
    """`data` is the PPI archive."""
    arithmetic, bandwidth = limits()
    print(f"Limits: {arithmetic / 1e9:.1f} G multiply-adds and {bandwidth / 1e9:.1f} GB a second.")
    for size, title in TITLES.items():
        given = {"size": size, "data": data}
        contenders = [Contender(f"threads: {count}", "kernels:passes", given, threads=count) for count in (1, 2)]
        one, two = (result.median for result in compare(f"The kernels on {title}", contenders, "cpu", seconds=0.5))
        z, edges = workloads.attention_inputs(size, data)
        floats = len(edges) * z[0].size
        print(
            f"Two threads are {one / two:.2f}× as fast as one. They take "
            f"{two / (INSTRUCTIONS * floats / arithmetic):.1f}× the time of their arithmetic, and "
            f"{two / (GATHERS * 4 * floats / bandwidth):.1f}× that of reading their gathered rows from memory."
        )


if __name__ == "__main__":
    tyro.cli(main)
