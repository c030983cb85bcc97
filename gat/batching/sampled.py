"""One large graph as batches of seed nodes, each with a sample of its neighbourhood."""

import functools
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

import numpy as np

from gat.batching.batcher import Part, ShuffledBatcher
from gat.batching.large import LargeInputs, rows_of
from gat.batching.neighbours import Sample, checked_fanout
from gat.batching.padding import pad
from gat.batching.targets import Targets
from gat.data.batch import Batch
from gat.data.conversion import more_fields
from gat.data.graph import to_host
from gat.data.graph_data import GraphData
from gat.data.schema import Schema, schema_of
from gat.errors import InputError
from gat.layers.inputs import check_rows

TRIALS = 4  # batches that are drawn to learn the usual size


class SampledBatches(ShuffledBatcher):
    """Neighbour sampling (Hamilton et al., 2017), for a graph that is too large to train on whole.

    A batch is a small graph: the seed nodes, then the nodes that were drawn upstream of them. Only the seeds
    have a sample weight, so any `GraphModel` trains on it, and `predict` returns a row for each seed. A thread
    draws the next batch while one trains. Batches share one padded size; the rare one that outgrows it takes
    a larger size, and is never cut short.

    With a fan-out of −1 for each layer, the seeds' outputs are exactly those on the whole graph. `GCN` divides
    by its senders' degrees, so for that it needs one hop more.

    Args:
        inputs: A `GraphData`, a `Batch` or `(x, graph)`. x may be memory-mapped, or a SciPy matrix.
            The graph is a `NeighbourLists`, or a `Graph` or edges from which those are made.
        labels: A row per node. By default those of the `GraphData`.
        sample_weight: (N,) weights, or a boolean mask. The nodes where it is not 0 are the seeds; by default, all.
        fanout: The most edges to draw into each node, for each hop from the seeds; −1 takes all. A node's
            self-loop is always kept, and does not count.
        batch_size: Seeds in a batch.
        shuffle: Draw another order and other neighbours for each epoch. By default `fit` decides, and shuffles.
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
        shuffle: bool | None = None,
        seed: int = 0,
        mask: str | None = None,
        fields: Sequence[str] | None = None,
    ) -> None:
        super().__init__(mask, batch_size, shuffle, seed)
        self.fanout, self._source, self._given = checked_fanout(fanout), inputs, (labels, sample_weight)
        self._fields, self._inputs = fields, LargeInputs(inputs, fields)
        self.levels, self.label_levels = self._inputs.levels, ["node"]
        self._parts = 1  # of each batch, where several devices share it

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        index = range(len(self))[index]
        ready = self._ahead.pop((os.getpid(), self.seed, self.epoch, index), None)
        self._ahead.clear()
        if index + 1 < len(self):
            following = _worker(os.getpid()).submit(self._batch, self._groups[index + 1], self._key(index + 1))
            self._ahead[os.getpid(), self.seed, self.epoch, index + 1] = following
        return (ready.result() if ready else self.padded(index))[1]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_ahead": {}}

    def with_fields(self, fields: Sequence[str] | None) -> Self:
        wanted = more_fields(self._fields, fields) if isinstance(self._source, GraphData) else None
        if wanted is None:
            return self
        inputs = LargeInputs(self._source, wanted)
        return self._changed(_fields=wanted, _inputs=inputs, levels=inputs.levels)

    def to_predict(self) -> Iterator[tuple[Batch, Any]]:
        """Yields samples around all the nodes that the caller's weights and mask pick, labelled or not."""
        picks = [
            each.reshape(len(each), -1).any(axis=1)
            for column in self.targets.columns.values()
            for each in (column.weights, column.masks[self.mask or ""] if self.named_mask and self.weights else None)
            if each is not None
        ]
        picked = {"_seeds": np.flatnonzero(np.all(picks, axis=0))} if picks else {}
        return self._changed(targets=Targets({}), mask=None, shuffle=False, **picked)._inputs_in_order()

    def assembled(self, parts: list[Part]) -> np.ndarray:
        return np.concatenate([rows[:count] for rows, count in parts])

    def padded(self, index: int, least_size: int = 0) -> tuple[int, tuple[Any, ...]]:
        return self._batch(self._groups[index], self._key(index), least_size)

    def divided(self, parts: int) -> Self:
        return self._changed(batch_size=self.batch_size // parts, _parts=parts)

    @property
    def takes_samples(self) -> bool:
        return True

    def whole_inputs(self) -> Batch:
        return self._inputs.whole()

    @property
    def schema(self) -> Schema:
        return schema_of(
            [self._source if isinstance(self._source, GraphData) else self._inputs.whole()], list(self.levels)
        )

    def _read_labels(self, level: str | None) -> Targets:
        targets = Targets.read(self._source, *self._given, "node", self._inputs.shape)
        if any(each.level != "node" for each in targets.columns.values()):
            raise InputError("Sampling starts from nodes, so it takes only labels of nodes.")
        return targets

    @functools.cached_property
    def _seeds(self) -> np.ndarray:
        if self.weights:
            return np.flatnonzero(self._counted_rows())
        if (chosen := self._given[1]) is None:
            return np.arange(self._inputs.shape.node)
        check_rows("sample_weight", to_host(chosen), 1, self._inputs.shape.node, "node")
        return np.flatnonzero(to_host(chosen))

    @property
    def _count(self) -> int:
        if not len(self._seeds):
            raise InputError("There are no seed nodes: `sample_weight` or the mask must pick a node with a label.")
        return len(self._seeds)

    @functools.cached_property
    def _ahead(self) -> dict[tuple[int, ...], Future]:
        """The batch that a thread is drawing, under the process, seed, epoch and index that it is for."""
        return {}

    @functools.cached_property
    def _usual_size(self) -> np.ndarray:
        random = np.random.default_rng(0)
        groups = self._grouped(random.permutation(self._count) if self.shuffle else np.arange(self._count))
        trials = [self._draw(groups[trial * len(groups) // TRIALS], trial) for trial in range(TRIALS)]
        return np.max([self._inputs.size(sample) for sample in trials], axis=0)

    def _inputs_in_order(self) -> Iterator[tuple[Batch, int]]:
        return ((self[index][0], len(group)) for index, group in enumerate(self._groups))

    def _key(self, index: int) -> int:
        """Returns the key of a batch's draws. A divided batch's parts share one, and draw as the whole would."""
        entropy = self.seed, self.epoch if self.shuffle else 0, index // self._parts
        return int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0])

    def _draw(self, group: np.ndarray, key: int) -> Sample:
        return self._inputs.lists.sample(self._seeds[group], self.fanout, key)

    def _batch(self, group: np.ndarray, key: int, least_size: int = 0) -> tuple[int, tuple[Any, ...]]:
        sample, seeds = self._draw(group, key), self._seeds[group]
        number = max(least_size, self._inputs.size_number(self._usual_size, sample))
        size = self._inputs.padded_size(self._usual_size, number)
        labels = {name: pad(rows_of(each.labels, seeds), size[0]) for name, each in self.targets.columns.items()}
        weights = {name: pad(rows_of(each, seeds), size[0]) for name, each in self.weights.items()}
        targets = [self.targets.packed(labels), self.targets.packed(weights)] if labels else []
        return number, (self._inputs.cut(sample, size), *targets)


@functools.cache
def _worker(process: int) -> ThreadPoolExecutor:
    """Returns the drawing thread of this process, since a thread does not survive a fork."""
    return ThreadPoolExecutor(1, thread_name_prefix="gat-sampler")
