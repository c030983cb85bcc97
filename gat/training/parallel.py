"""Data-parallel steps on JAX: each device takes its own part of a batch, and the gradients are summed.

`keras.distribution.DataParallel` cuts every array along its first axis, which would tear a graph's edges from their
nodes. So each part is a padded batch of its own, the parts are stacked along Keras's device mesh, and `shard_map`
hands each device one of them.
"""

import functools
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import keras
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from gat.batching.epochs import Batches
from gat.training import processes

AXIS = "batch"
EVERYWHERE, BY_DEVICE = PartitionSpec(), PartitionSpec(AXIS)


def epochs(
    model: keras.Model, train: Batches, validation: Batches, numbers: range, state: list[Any]
) -> Generator[tuple[dict[str, Any], list[Any]], None, None]:
    """Each epoch's scores, and the state after it on this process's first device."""
    train_step, test_step = _steps(model)
    train.set_epoch(numbers.start)
    first_batches = [(len(each), each._padded(0)) for each in (train, validation)]
    processes.check_same_data(jax.tree.leaves(first_batches))
    train = train._divided(jax.device_count())
    zeros = [np.zeros(each.shape, each.dtype) for each in model.metrics_variables]
    state = _placed(state, EVERYWHERE)
    for epoch in numbers:
        train.set_epoch(epoch)
        metrics = _placed(zeros, EVERYWHERE)
        for batch in _shares(train):
            # Waiting keeps this step's exchange apart from the next one's, and the queue of batches short.
            logs, state, metrics = jax.block_until_ready(train_step(state, metrics, batch))
        metrics = _placed(zeros, EVERYWHERE)
        for batch in _shares(validation):
            scores, metrics = jax.block_until_ready(test_step(state, metrics, batch))
        logs = logs | {f"val_{name}": value for name, value in scores.items()}
        yield jax.tree.map(lambda array: np.array(array.addressable_data(0)), (logs, state))


@functools.cache
def _mesh() -> Any:
    devices = keras.distribution.list_devices()
    return keras.distribution.DeviceMesh((len(devices),), [AXIS], devices).backend_mesh


def _placed(arrays: Any, layout: PartitionSpec) -> Any:
    place = functools.partial(jax.make_array_from_process_local_data, NamedSharding(_mesh(), layout))
    return jax.tree.map(lambda array: place(np.asarray(array)), arrays)


def _shares(batches: Batches) -> Iterator[Any]:
    """Consecutive batches, one for each device, in the shape that the largest needs. A thread prepares the next."""
    devices = list(_mesh().devices.flat)
    ranks = [rank for rank, device in enumerate(devices) if device.process_index == jax.process_index()]

    def part(index: int, least: int = 0) -> tuple[int, Any]:
        rung, (inputs, labels, weights) = batches._padded(min(index, len(batches) - 1), least)
        return rung, (inputs, labels, weights * (index < len(batches)))  # a device left over repeats, to no effect

    def own_parts(first: int) -> list[tuple[int, Any]]:
        return [part(first + rank) for rank in ranks]

    with ThreadPoolExecutor(1) as ahead:
        following = ahead.submit(own_parts, 0)
        for first in range(0, len(batches), len(devices)):
            parts = following.result()
            if first + len(devices) < len(batches):
                following = ahead.submit(own_parts, first + len(devices))
            agreed = processes.largest(max(rung for rung, _ in parts))
            alike = [
                batch if rung == agreed else part(first + rank, agreed)[1]
                for rank, (rung, batch) in zip(ranks, parts, strict=True)
            ]
            yield _placed(jax.tree.map(lambda *arrays: np.stack(arrays), *alike), BY_DEVICE)


@functools.lru_cache(maxsize=1)  # the seeds of a task share one model
def _steps(model: keras.Model) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """For models with no batch statistics, whose metrics are sums, and whose loss has no penalty if it is a sum."""
    summed = getattr(model.loss, "reduction", None) == "sum"
    seeds = ["seed_generator" in variable.path for variable in model.non_trainable_variables]

    def forward(trainable: Any, state: Any, batch: Any, training: bool) -> tuple[Any, Any]:
        """This device's term of the whole batch's loss, with the other variables and its terms of the metrics."""
        x, y, weights = jax.tree.map(lambda array: array[0], batch)
        zeros = [jax.numpy.zeros(each.shape, each.dtype) for each in model.metrics_variables]
        _, (loss, y_pred, others, metrics) = model.compute_loss_and_updates(
            trainable, state[1], zeros, x, y, weights, training, state[2]
        )
        _, metrics = model._update_metrics_variables(metrics, loss, x, y, y_pred, weights)
        counted = (weights != 0).sum()
        total = jax.numpy.maximum(jax.lax.psum(counted, AXIS), 1)
        term = loss if summed else loss * counted / total
        return term, (others, [term * total, *metrics[1:]])  # the first is the running loss's numerator

    def accumulate(metrics: Any, terms: Any) -> tuple[dict[str, Any], Any]:
        metrics = jax.tree.map(jax.numpy.add, metrics, jax.lax.psum(terms, AXIS))
        with keras.StatelessScope(list(zip(model.metrics_variables, metrics, strict=True))):
            return model.get_metrics_result(), metrics

    def reseeded(others: Any, offset: Any) -> Any:
        """So that each device draws dropout masks of its own."""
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
