"""One large graph as batches of seed nodes, each with a sample of its neighbourhood."""

import copy
import functools
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

import numpy as np

from gat.batching.epochs import Batches
from gat.batching.inputs import Inputs, Key
from gat.batching.large import LargeInputs, rows_of
from gat.batching.neighbours import Sample, checked_fanout
from gat.batching.padding import pad
from gat.batching.targets import Targets
from gat.data.graph import to_host
from gat.errors import InputError, check_count
from gat.layers.inputs import check_rows

TRIALS = 4  # batches that are drawn to learn the usual size


class SampledBatches(Batches):
    """Neighbour sampling (Hamilton et al., 2017), for a graph that is too large to train on whole.

    A batch is a small graph: the seed nodes, then the nodes that were drawn upstream of them. Only the seeds
    have a sample weight, so any `GraphModel` trains on it, and `predict` returns a row for each seed. A thread
    draws the next batch while one trains. Batches share one padded size; the rare one that outgrows it takes
    a larger size, and is never cut short.

    With a fan-out of −1 for each layer, the seeds' outputs are exactly those on the whole graph. `GCN` divides
    by its senders' degrees, so for that it needs one hop more.

    Args:
        inputs: A `GraphData`; or `(x, graph)`, and any further arrays after those. x may be memory-mapped, or a SciPy
            matrix. The graph is a `NeighbourLists`, or a `Graph` or edges from which those are made.
        labels: A row per node. By default those of the `GraphData`.
        sample_weight: (N,) weights, or a boolean mask. The nodes where it is not 0 are the seeds; by default, all.
        fanout: The most edges to draw into each node, for each hop from the seeds; −1 takes all. A node's
            self-loop is always kept, and does not count.
        batch_size: Seeds in a batch.
        shuffle: Draw another order and other neighbours for each epoch. Otherwise all epochs are alike.
        edge_inputs: Which items of a tuple have a row per edge: `[2]` for `(x, graph, relations)`.
        seed: An epoch is a function of this and of the epoch's number.
        mask, fields: As for `WholeGraph`. If no mask is named, `predict` takes every node as a seed.

    Examples:
        >>> star = [[leaf, 0] for leaf in range(1, 100)]
        >>> len(SampledBatches((np.ones((100, 4)), star), fanout=[10, 10], batch_size=64))
        2
    """

    def __init__(
        self,
        inputs: Any,
        labels: Any = None,
        sample_weight: Any = None,
        *,
        fanout: Sequence[int],
        batch_size: int = 512,
        shuffle: bool = False,
        edge_inputs: Sequence[Key] = (),
        seed: int = 0,
        mask: str | None = None,
        fields: Sequence[str] | None = None,
    ) -> None:
        check_count("seed", seed, least=0)
        self.fanout, self._inputs = checked_fanout(fanout), LargeInputs(inputs, fields, edge_inputs)
        targets = Targets.read(inputs, labels, sample_weight, "node", self._inputs.sizes)
        if any(each.level != "node" for each in targets.columns.values()):
            raise InputError("Sampling starts from nodes, so it takes only labels of nodes.")
        self._chosen = None  # the seeds of a graph without labels
        if not targets.columns and sample_weight is not None:
            check_rows("sample_weight", to_host(sample_weight), 1, self._inputs.sizes["node"], "node")
            self._chosen = np.flatnonzero(to_host(sample_weight))
        self._parts, self._epoch = 1, 0
        super().__init__(targets, mask, batch_size, shuffle, seed)

    def _use_mask(self, mask: str | None) -> None:
        super()._use_mask(mask)
        self._use_seeds(np.flatnonzero(self._counted_rows()) if self._weights else self._chosen)

    def _use_seeds(self, seeds: np.ndarray | None) -> None:
        self._seeds = np.arange(self._inputs.sizes["node"]) if seeds is None else seeds
        if not len(self._seeds):
            raise InputError("There are no seed nodes: `sample_weight` or the mask must pick a node with a label.")
        self._count = len(self._seeds)
        self._usual = self._usual_size()
        self._ahead: dict[tuple[int, ...], Future] = {}
        self.set_epoch(self._epoch)

    def _for_prediction(self) -> Self:
        """The seeds are all the nodes that the caller's weights and mask pick, whether or not they have a label."""
        picks = [
            each.reshape(len(each), -1).any(axis=1)
            for column in self._targets.columns.values()
            for each in (column.weights, None if self._mask_is_open else column.masks[self._mask or ""])
            if each is not None
        ]
        unlabelled = copy.copy(self)
        unlabelled._targets = Targets({})
        unlabelled._use_seeds(np.flatnonzero(np.all(picks, axis=0)) if picks else self._chosen)
        return unlabelled

    def _is_padded(self) -> bool:
        return True

    def _whole_inputs(self) -> Any:
        return self._inputs.whole()

    def _inputs_by_graph(self) -> list[Inputs]:
        return [self._inputs.given]

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        index = range(len(self))[index]
        ready = self._ahead.pop((os.getpid(), self.seed, self._epoch, index), None)
        self._ahead = {}
        if index + 1 < len(self):
            following = _worker(os.getpid()).submit(self._batch, self._groups[index + 1], self._key(index + 1))
            self._ahead[os.getpid(), self.seed, self._epoch, index + 1] = following
        return (ready.result() if ready else self._padded(index))[1]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_ahead": {}}

    def in_order(self) -> Iterator[tuple[Any, np.ndarray]]:
        for index, group in enumerate(self._grouped(np.arange(self._count))):
            yield self._batch(group, self._key(index))[1][0], np.array([len(group)])

    def _padded(self, index: int, least_size: int = 0) -> tuple[int, tuple[Any, ...]]:
        return self._batch(self._groups[index], self._key(index), least_size)

    def _divided(self, parts: int) -> Self:
        divided = super()._divided(parts)
        divided._parts, divided._usual = parts, divided._usual_size()
        return divided

    def _key(self, index: int) -> int:
        """The parts of a divided batch share a key, so each node draws what it would have drawn in the whole."""
        entropy = self.seed, self._epoch * self.shuffle, index // self._parts
        return int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0])

    def _draw(self, group: np.ndarray, key: int) -> Sample:
        return self._inputs.lists._sample(self._seeds[group], self.fanout, key)

    def _usual_size(self) -> np.ndarray:
        random = np.random.default_rng(0)
        groups = self._grouped(random.permutation(self._count) if self.shuffle else np.arange(self._count))
        trials = [self._draw(groups[trial * len(groups) // TRIALS], trial) for trial in range(TRIALS)]
        return np.max([self._inputs.size(sample) for sample in trials], axis=0)

    def _batch(self, group: np.ndarray, key: int, least_size: int = 0) -> tuple[int, tuple[Any, ...]]:
        sample, seeds = self._draw(group, key), self._seeds[group]
        number = max(least_size, self._inputs.size_number(self._usual, sample))
        size = self._inputs.padded_size(self._usual, number)
        labels = {name: each.labels for name, each in self._targets.columns.items()}
        targets = [
            self._targets.packed({name: pad(rows_of(array, seeds), size[0]) for name, array in each.items()})
            for each in (labels, self._weights)
            if labels
        ]
        return number, (self._inputs.cut(sample, size), *targets)


@functools.cache
def _worker(process: int) -> ThreadPoolExecutor:
    """One for each process, since a thread does not survive a fork."""
    return ThreadPoolExecutor(1, thread_name_prefix="gat-sampler")
