"""Data-parallel steps on JAX: each device takes its own part of a batch, and the gradients are summed.

`keras.distribution.DataParallel` cuts every array along its first axis, which would tear a graph's edges from their
nodes. So each part is a padded batch of its own, the parts are stacked along Keras's device mesh, and `shard_map`
hands each device one of them.
"""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import keras
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from gat.engine import collectives, loop
from gat.engine.feed import Feed
from gat.system import keras_hooks

AXIS = "batch"
EVERYWHERE, BY_DEVICE = PartitionSpec(), PartitionSpec(AXIS)


class ParallelSteps(loop.Steps):
    """A training batch is divided among the devices. In validation each device takes a whole batch."""

    def __init__(self, model: keras.Model) -> None:
        # Waiting keeps one step's exchange apart from the next one's, and the queue of batches short.
        self.train, self.test = (_awaited(step) for step in _steps(model))

    def batches(self, feed: Feed, training: bool) -> Iterator[Any]:
        batcher: Any = feed.batcher
        if feed.divided is None:
            first = len(feed), batcher.padded(0)
            collectives.check_same_data(jax.tree.leaves(first))
            feed.divided = batcher.divided(jax.device_count() if training else 1)
        feed.divided.set_epoch(batcher.epoch)
        return _shares(feed.divided, feed.adapted)

    def placed(self, values: Any) -> Any:
        return _placed(values, EVERYWHERE)

    def fetched(self, values: Any) -> Any:
        return jax.tree.map(lambda array: jax.numpy.asarray(np.array(array.addressable_data(0))), values)


def _awaited(step: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *given: jax.block_until_ready(step(*given))


@functools.cache
def _mesh() -> Any:
    devices = keras.distribution.list_devices()
    return keras.distribution.DeviceMesh((len(devices),), [AXIS], devices).backend_mesh


def _placed(arrays: Any, layout: PartitionSpec) -> Any:
    place = functools.partial(jax.make_array_from_process_local_data, NamedSharding(_mesh(), layout))
    return jax.tree.map(lambda array: place(np.asarray(array)), arrays)


def _shares(batches: Any, adapted: Callable[[Any], Any]) -> Iterator[Any]:
    """Yields consecutive batches, one for each device, padded alike. A thread prepares the next ones."""
    devices = list(_mesh().devices.flat)
    ranks = [rank for rank, device in enumerate(devices) if device.process_index == jax.process_index()]

    def part(index: int, least_size: int = 0) -> tuple[int, Any]:
        size, batch = batches.padded(min(index, len(batches) - 1), least_size)
        inputs, labels, weights = adapted(batch)
        is_real = index < len(batches)  # a device that is left over repeats the last batch, to no effect
        return size, (inputs, labels, jax.tree.map(lambda each: each * is_real, weights))

    def own_parts(first: int) -> list[tuple[int, Any]]:
        return [part(first + rank) for rank in ranks]

    with ThreadPoolExecutor(1) as ahead:
        following = ahead.submit(own_parts, 0)
        for first in range(0, len(batches), len(devices)):
            parts = following.result()
            if first + len(devices) < len(batches):
                following = ahead.submit(own_parts, first + len(devices))
            agreed = collectives.largest(max(size for size, _ in parts))
            alike = [
                batch if size == agreed else part(first + rank, agreed)[1]
                for rank, (size, batch) in zip(ranks, parts, strict=True)
            ]
            yield _placed(jax.tree.map(lambda *arrays: np.stack(arrays), *alike), BY_DEVICE)


def _steps(model: keras.Model) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Returns the training and the test step.

    The model must have no batch statistics, its metrics must be sums, and a loss that is a sum must have no penalty.
    """
    summed = getattr(model.loss, "reduction", None) == "sum"
    seeds = ["seed_generator" in variable.path for variable in model.non_trainable_variables]

    def forward(trainable: Any, state: Any, batch: Any, training: bool) -> tuple[Any, Any]:
        """Returns this device's term of the loss, with the other variables and its terms of the metrics."""
        x, y, weights = jax.tree.map(lambda array: array[0], batch)
        zeros = [jax.numpy.zeros(each.shape, each.dtype) for each in model.metrics_variables]
        _, (loss, y_pred, others, metrics) = model.compute_loss_and_updates(
            trainable, state[1], zeros, x, y, weights, training, state[2]
        )
        metrics = keras_hooks.updated_metrics(model, metrics, loss, x, y, y_pred, weights)
        counted = metrics[1]  # the running loss comes first: its numerator, then its count of rows
        total = jax.numpy.maximum(jax.lax.psum(counted, AXIS), 1)
        term = loss if summed else loss * counted / total
        return term, (others, [term * total, *metrics[1:]])

    def accumulate(metrics: Any, terms: Any) -> tuple[dict[str, Any], Any]:
        metrics = jax.tree.map(jax.numpy.add, metrics, jax.lax.psum(terms, AXIS))
        with keras.StatelessScope(list(zip(model.metrics_variables, metrics, strict=True))):
            return model.get_metrics_result(), metrics

    def reseeded(others: Any, offset: Any) -> Any:
        """Shifts the seeds, so that each device draws dropout masks of its own."""
        return [
            each.at[0].add(offset.astype(each.dtype)) if seed else each
            for each, seed in zip(others, seeds, strict=True)
        ]

    def train_step(state: Any, metrics: Any, batch: Any) -> tuple[Any, Any, Any]:
        trainable, others, optimizer = state
        rank = jax.lax.axis_index(AXIS)
        own = trainable, reseeded(others, rank), optimizer
        gradients, (others, terms) = jax.grad(forward, has_aux=True)(trainable, own, batch, True)
        trainable, optimizer = model.optimizer.stateless_apply(optimizer, jax.lax.psum(gradients, AXIS), trainable)
        logs, metrics = accumulate(metrics, terms)
        return logs, [trainable, reseeded(others, -rank), optimizer], metrics

    def test_step(state: Any, metrics: Any, batch: Any) -> tuple[Any, Any]:
        return accumulate(metrics, forward(state[0], state, batch, False)[1][1])

    layouts = {"in_specs": (EVERYWHERE, EVERYWHERE, BY_DEVICE), "out_specs": EVERYWHERE}
    share = functools.partial(jax.shard_map, mesh=_mesh(), check_vma=False, **layouts)
    return jax.jit(share(train_step)), jax.jit(share(test_step))
