"""A sampled epoch on a generated graph of ogbn-products' size, mapped from disk: `python -m benchmarks.sampling`."""

import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import tyro

from gat.system import hardware

FEATURES, CLASSES, TRAINING_SHARE, CHUNK = 100, 47, 0.08, 1 << 20
SIGNAL = 0.15  # of a class's centre, against noise of 1: one node's features say little
WITHIN_CLASS = 0.8  # the share of edges whose sender is drawn from the receiver's class


def generate(folder: Path, nodes: int, edges: int) -> None:
    """Node i has class i mod 47. Each edge goes both ways, and low numbers are hubs."""
    random, open_new = np.random.default_rng(0), np.lib.format.open_memmap
    centres = SIGNAL * random.standard_normal((CLASSES, FEATURES), np.float32)
    np.save(folder / "centres.npy", centres)
    x = open_new(folder / "x.npy", "w+", np.float32, (nodes, FEATURES))
    for rows in np.array_split(np.arange(nodes), 32):
        x[rows] = centres[rows % CLASSES] + random.standard_normal((len(rows), FEATURES), np.float32)
    pairs = open_new(folder / "edges.npy", "w+", np.int32, (edges // 2 * 2, 2))
    for first in range(0, len(pairs), 2 * CHUNK):
        count = min(CHUNK, (len(pairs) - first) // 2)
        ends = random.integers(nodes, size=count)
        classes = np.where(random.random(count) < WITHIN_CLASS, ends % CLASSES, random.integers(CLASSES, size=count))
        others = (random.random(count) ** 1.5 * (nodes // CLASSES)).astype(int) * CLASSES + classes
        pairs[first : first + 2 * count] = np.stack([ends, others, others, ends], axis=1).reshape(-1, 2)


def main(nodes: int = 2_400_000, edges: int = 120_000_000, batch_size: int = 512, scratch: Path | None = None) -> None:
    """Two GATv2 layers of 4 × 16 with a fan-out of 10 and 10. The files take 3 GB in `scratch`."""
    hardware.prepare()
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        maker = multiprocessing.get_context("spawn").Process(target=generate, args=(Path(name), nodes, edges))
        maker.start()  # in a process of its own, whose memory does not count
        maker.join()
        measure(Path(name), batch_size)


def measure(folder: Path, batch_size: int) -> None:
    import keras

    from gat.batching import NeighbourLists, SampledBatches
    from gat.models import GraphAttentionNetworkTransductive

    class Timed(SampledBatches):
        drawing = 0.0

        def _batch(self, *arguments):
            start, batch = time.thread_time(), super()._batch(*arguments)
            Timed.drawing += time.thread_time() - start
            return batch

    def report(what: str, start: float) -> float:
        seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(f"{what}: {seconds:.1f} s; peak so far {peak:.2f} GiB, mapped files included", flush=True)
        return seconds

    x, start = np.load(folder / "x.npy", mmap_mode="r"), time.perf_counter()
    lists = NeighbourLists.from_edges(np.load(folder / "edges.npy", mmap_mode="r"), len(x), True, folder=folder / "in")
    report(f"Made {lists}", start)

    labels, order = np.arange(len(x)) % CLASSES, np.random.default_rng(1).permutation(len(x))
    train, test = np.argsort(order) < TRAINING_SHARE * len(x), order[-len(x) // 200 :]
    batches = Timed((x, lists), labels, train, fanout=[10, 10], batch_size=batch_size, shuffle=True)
    keras.utils.set_random_seed(0)
    model = GraphAttentionNetworkTransductive(
        CLASSES, units_per_head=16, num_heads=4, attention="gatv2", share_weights=True, dropout_rate=0, weight_decay=0
    )
    model.compile(keras.optimizers.Adam(0.005), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.build((x.shape, (None, 2)))
    start, processor, Timed.drawing = time.perf_counter(), time.process_time(), 0.0
    model.fit(batches, verbose=0)
    seconds = report(f"An epoch of {train.sum():,} seeds, with compiling", start)
    print(f"{train.sum() / seconds:,.0f} seeds a second")
    print(f"The sampler: {Timed.drawing:.1f} s, {Timed.drawing / (time.process_time() - processor):.0%} of CPU time")

    start = time.perf_counter()
    accuracy = (model.predict_by_layer((x, lists), test).argmax(axis=1) == labels[test]).mean()
    report(f"Exact outputs for {len(test):,} other nodes", start)
    centres = np.load(folder / "centres.npy")
    nearest = (x[test] @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
    print(f"Accuracy {accuracy:.1%}; the best possible without the graph {(nearest == labels[test]).mean():.1%}")


if __name__ == "__main__":
    tyro.cli(main)
