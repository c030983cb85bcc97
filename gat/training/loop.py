"""Running a task's epochs.

On a small graph, Keras's `fit` spends a third of an epoch placing the batch and resetting the metrics, and a step
is too short to share among cores. So on JAX we call the model's own steps, and validate each epoch while the next
one trains. On batches of small graphs, `fit` likewise costs as much as the steps. The results are those of `fit`.
"""

import contextlib
import functools
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import keras
import numpy as np

from gat.batching import GraphBatches, SampledBatches, WholeGraph
from gat.batching.epochs import Batches
from gat.errors import interruptible

Data: TypeAlias = keras.utils.PyDataset
State: TypeAlias = list[Any]  # the values of the trainable, the other and the optimizer's variables
Epochs: TypeAlias = Generator[tuple[dict[str, Any], State], None, None]


def fit(
    model: keras.Model,
    train: Data,
    validation: Any,
    epochs: range,
    callbacks: list[keras.callbacks.Callback],
    distributed: bool = False,
) -> None:
    """`model.fit`, for callbacks that act between epochs and change nothing but `stop_training`."""
    whole = isinstance(train, WholeGraph) and isinstance(validation, WholeGraph)
    many = isinstance(train, GraphBatches) and train.level == "graph"
    if keras.backend.backend() != "jax" or not (whole or many or distributed or isinstance(train, SampledBatches)):
        span = {"initial_epoch": epochs.start, "epochs": epochs.stop}
        model.fit(train, validation_data=validation, callbacks=callbacks, verbose=0, **span)
        return

    model._symbolic_build(data_batch=train[0])  # makes the variables of the metrics and the optimizer
    groups = model.trainable_variables, model.non_trainable_variables, model.optimizer.variables
    listeners = keras.callbacks.CallbackList(callbacks, model=model)
    model.stop_training = False
    listeners.on_train_begin()
    state = [[variable.value for variable in group] for group in groups]
    run: Callable[..., Epochs] = _on_one_graph if whole else _on_batches
    if distributed:
        from gat.training.parallel import epochs as run
    with interruptible(), contextlib.closing(run(model, train, validation, epochs, state)) as results:
        for epoch, (logs, state) in zip(epochs, results, strict=True):
            _assign(groups, state)
            listeners.on_epoch_end(epoch, logs)
            if model.stop_training:
                break
    listeners.on_train_end()


def _on_one_graph(model: keras.Model, train: Data, validation: Data, epochs: range, state: State) -> Epochs:
    train_step, test_step = _compiled_steps(model)
    test_step.trace(state, validation.batch)  # now, since Keras cannot be traced on two threads at once
    with ThreadPoolExecutor(1) as ahead:
        trained = train_step(state, train.batch)
        for epoch in epochs:
            logs, state = trained
            following = ahead.submit(train_step, state, train.batch) if epoch != epochs[-1] else None
            yield logs | test_step(state, validation.batch), state
            if following:
                trained = following.result()


def _on_batches(model: keras.Model, train: Batches, validation: Any, epochs: range, state: State) -> Epochs:
    import jax

    train_step, test_step = _accumulating_steps(model)
    for epoch in epochs:
        train.set_epoch(epoch)
        # A step writes over the arrays that it is given, and the model still holds these.
        running = jax.tree.map(jax.numpy.array, (*state, _fresh_metrics(model)))
        for index in range(len(train)):
            logs, running = train_step(running, train[index])
        state, metrics, scores = list(running[:3]), _fresh_metrics(model), {}
        for index in range(len(validation or ())):
            scores, metrics = test_step(state, metrics, validation[index])
        yield logs | {f"val_{name}": value for name, value in scores.items()}, state


def train_steps(
    model: keras.Model, batch: Any, varying: Callable[[Any, Any], Any]
) -> Callable[[Any, np.ndarray], None]:
    """For steps too short to be worth a call each: a function that takes `batch` and an array, and trains on
    `varying(batch, row)` for each row. On JAX that is one compiled loop.
    """
    if keras.backend.backend() != "jax":

        def one_by_one(batch: Any, rows: np.ndarray) -> None:
            for row in rows:
                model.train_on_batch(*varying(batch, row))

        return one_by_one
    import jax

    model._symbolic_build(data_batch=batch)
    groups = model.trainable_variables, model.non_trainable_variables, model.optimizer.variables
    step = _compiled_steps(model)[0]

    @jax.jit
    def steps(state: list[Any], batch: Any, rows: np.ndarray) -> list[Any]:
        return jax.lax.scan(lambda state, row: (step(state, varying(batch, row))[1], None), state, rows)[0]

    def run(batch: Any, rows: np.ndarray) -> None:
        with interruptible():
            _assign(
                groups, jax.block_until_ready(steps([[each.value for each in group] for group in groups], batch, rows))
            )

    return run


def _assign(groups: Any, state: list[Any]) -> None:
    for group, values in zip(groups, state, strict=True):
        for variable, value in zip(group, values, strict=True):
            variable.assign(value)


@functools.lru_cache(maxsize=1)  # the seeds of a task share one model
def _compiled_steps(model: keras.Model) -> tuple[Any, Any]:
    import jax

    fresh = _fresh_metrics(model)

    def train_step(state: list[Any], batch: Any) -> tuple[dict[str, Any], list[Any]]:
        logs, (*state, _) = model.train_step((*state, fresh), batch)
        return logs, state

    def test_step(state: list[Any], batch: Any) -> dict[str, Any]:
        logs, _ = model.test_step((*state[:2], fresh), batch)
        return {f"val_{name}": value for name, value in logs.items()}

    return jax.jit(train_step), jax.jit(test_step)


@functools.lru_cache(maxsize=2)  # a model, and its reference model
def _accumulating_steps(model: keras.Model) -> tuple[Any, Any]:
    import jax

    def test_step(state: State, metrics: list[Any], batch: Any) -> tuple[dict[str, Any], list[Any]]:
        logs, (*_, metrics) = model.test_step((*state[:2], metrics), batch)
        return logs, metrics

    return jax.jit(model.train_step, donate_argnums=0), jax.jit(test_step)


def _fresh_metrics(model: keras.Model) -> list[np.ndarray]:
    model.reset_metrics()
    return [keras.ops.convert_to_numpy(variable).copy() for variable in model.metrics_variables]
