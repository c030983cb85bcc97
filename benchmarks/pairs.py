"""How the work on pairs grows from 100,000 to a million edges with power-law degrees: `python -m benchmarks.pairs`."""

import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import tyro

from benchmarks.harness import ENVIRONMENT, TUNED_ALLOCATOR
from gat import Graph, GraphData
from gat.batching import EdgeLabelBatches, LinkBatches
from gat.models import PairGAT
from gat.models.pair_scoring import PairScorer
from gat.pairs.candidates import Candidates
from gat.pairs.negatives import codes_of
from gat.recipes.step_metrics import compile_for_classes, compile_for_links

EDGES_PER_NODE, EXPONENT = 5, 2.5  # the share of nodes with degree d falls as d ** -EXPONENT
BATCH_SIZE = 1 << 20  # a step takes a whole fold, or the steps and the cost of each would both grow with the graph
ROUNDS = 3


class Cost(NamedTuple):
    wall: float  # seconds
    processor: float
    peak_bytes: int


def power_law_graph(num_edges: int) -> Graph:
    random, num_nodes = np.random.default_rng(0), num_edges // EDGES_PER_NODE
    weights = random.permutation(np.arange(1, num_nodes + 1) ** (-1 / (EXPONENT - 1)))
    return Graph.from_edges(random.choice(num_nodes, (num_edges, 2), p=weights / weights.sum()), num_nodes)


def random_masks(graph: Graph, train: float, validation: float) -> dict[str, np.ndarray]:
    """Returns a random split that keeps the rows of one pair together."""
    twins = np.unique(codes_of(graph.edges, graph.num_nodes), return_inverse=True)[1]
    parts = np.digitize(np.random.default_rng(1).random(len(twins))[twins], [train, train + validation])
    return {name: parts == number for number, name in enumerate(("train", "validation", "test"))}


def new_model(output_dim: int) -> PairGAT:
    return PairGAT(output_dim, units=32, num_layers=1, num_heads=2, dropout_rate=0.1)


def epochs(model: PairGAT, batches: LinkBatches | EdgeLabelBatches, tick: Callable[[], None]) -> None:
    """Trains and validates. Every epoch draws its folds anew, and computes their features."""
    ticking = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: tick())
    model.fit(batches, epochs=1 + ROUNDS, callbacks=[ticking], verbose=0)


def links(graph: Graph, tick: Callable[[], None]) -> None:
    data, model = GraphData(graph, edge_masks=random_masks(graph, 0.85, 0.05)), new_model(1)
    compile_for_links(model, keras.optimizers.Adam(0.01))
    epochs(model, LinkBatches(data, batch_size=BATCH_SIZE), tick)


def edge_labels(graph: Graph, tick: Callable[[], None]) -> None:
    labels = np.random.default_rng(2).integers(2, size=graph.num_edges)
    data, model = GraphData(graph, edge_labels=labels, edge_masks=random_masks(graph, 0.6, 0.2)), new_model(2)
    compile_for_classes(model, keras.optimizers.Adam(0.01))
    epochs(model, EdgeLabelBatches(data, batch_size=BATCH_SIZE), tick)


def top_ten(graph: Graph, tick: Callable[[], None]) -> None:
    """Goes from the edges to each node's ten likeliest new links. The first round compiles, on a few nodes."""
    model = new_model(1)

    def search(sources: np.ndarray | None) -> None:
        batches = LinkBatches(GraphData(graph))
        model.build_for(batches.of_pairs([[0, 0]]))
        scorer, types = PairScorer(model, batches), np.zeros(graph.num_nodes, int)
        candidates = Candidates(graph.edges, batches.visible_view().paths, types, directed=False, directions=None)
        candidates.best(10, lambda pairs: scorer.of_pairs(pairs)[:, 0], sources)
        tick()

    search(np.arange(min(graph.num_nodes, 1_000)))
    search(None)
    search(None)


def measure(work: Callable[[Graph, Callable[[], None]], None], num_edges: int) -> Cost:
    """Returns the least time between two of the work's ticks, and this process's peak memory."""
    ticks = []
    work(power_law_graph(num_edges), lambda: ticks.append((time.perf_counter(), time.process_time())))
    return Cost(*np.diff(ticks, axis=0).min(axis=0), peak_bytes())


def peak_bytes() -> int:
    status = Path("/proc/self/status").read_text()  # `getrusage` would count the parent's peak too
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


def main(edges: int = 1_000_000) -> None:
    """Times each kind of work on a tenth of these edges and on all, each in a process of its own, once compiled."""
    os.environ.update(ENVIRONMENT | TUNED_ALLOCATOR)  # the processes then keep their freed memory, as the commands do
    works = {"An epoch of links": links, "An epoch of edge labels": edge_labels, "Each node's top 10": top_ten}
    print(f"{'':<26}{'edges':>10}{'wall':>10}{'processor':>11}{'peak':>10}")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name, work in works.items():
            costs = {count: pool.submit(measure, work, count).result() for count in (edges // 10, edges)}
            for count, (wall, processor, peak) in costs.items():
                print(f"{name:<26}{count:>10,}{wall:>8.2f} s{processor:>9.2f} s{peak / 2**30:>6.1f} GiB")
            small, large = costs.values()
            print(f"{'':<36}{large.wall / small.wall:>9.1f}×{large.processor / small.processor:>10.1f}×", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
