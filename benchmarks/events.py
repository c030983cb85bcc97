"""How the work on events grows with ten times as many, up to a million: `python -m benchmarks.events`."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import tyro

import gat
from benchmarks.harness import ENVIRONMENT, TUNED_ALLOCATOR
from benchmarks.pairs import peak_bytes

EVENTS_PER_NODE, REPEATS = 20, 0.6
WORKS = "An epoch", "All of training", "The top 10 of 100 sources"


def made_up_events(count: int) -> dict[str, np.ndarray]:
    """Both ends follow a power law, and most events go to one of their source's three usual targets."""
    random, nodes = np.random.default_rng(0), count // EVENTS_PER_NODE
    weights = random.permutation(np.arange(1, nodes + 1) ** (-2 / 3))
    sources, others = random.choice(nodes, (2, count), p=weights / weights.sum())
    usual = random.choice(nodes, (nodes, 3), p=weights / weights.sum())[sources, random.integers(3, size=count)]
    targets = np.where(random.random(count) < REPEATS, usual, others)
    return {"source": sources, "target": targets, "time": np.arange(count)}


def measure(count: int) -> tuple[list[float], int]:
    """Returns the seconds of each of the works with the default settings, and this process's peak memory."""
    events, start = made_up_events(count), time.perf_counter()
    predictor = gat.Predictor(events=True, progress=False).fit(events)
    trained = time.perf_counter()
    predictor.predict(events, top=10, ids=np.unique(events["source"])[:100])
    return [predictor.runs[0]["epoch_seconds"], trained - start, time.perf_counter() - trained], peak_bytes()


def main(events: int = 1_000_000) -> None:
    """Trains on a tenth of these events and on all, each in a process of its own. The nodes grow with the events."""
    os.environ.update(ENVIRONMENT | TUNED_ALLOCATOR)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        (small, small_peak), (large, large_peak) = pool.map(measure, (events // 10, events))
    print(f"{'Events':<28}{events // 10:>12,}{events:>12,}")
    for name, few, many in zip(WORKS, small, large, strict=True):
        print(f"{name:<28}{few:>10.1f} s{many:>10.1f} s{many / few:>8.1f}×")
    print(f"{'Peak memory':<28}{small_peak / 2**30:>8.1f} GiB{large_peak / 2**30:>8.1f} GiB")


if __name__ == "__main__":
    tyro.cli(main)
