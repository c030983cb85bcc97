"""Running a task's epochs.

On a small graph, Keras's `fit` spends longer placing the batch and resetting the metrics than computing. So on JAX an
epoch on one graph is one compiled call of the model's own training and test steps. The results are the same.
"""

import functools
from collections.abc import Callable
from typing import Any

import keras

from gat.batching import WholeGraph
from gat.errors import interruptible

Data = keras.utils.PyDataset


def fit(
    model: keras.Model, train: Data, validation: Data, epochs: range, callbacks: list[keras.callbacks.Callback]
) -> None:
    """`model.fit`, for callbacks that act between epochs."""
    if keras.backend.backend() != "jax" or not (isinstance(train, WholeGraph) and isinstance(validation, WholeGraph)):
        span = {"initial_epoch": epochs.start, "epochs": epochs.stop}
        model.fit(train, validation_data=validation, callbacks=callbacks, verbose=0, **span)
        return

    model._symbolic_build(data_batch=train.batch)  # makes the variables of the metrics and the optimizer
    run_epoch, groups = _compiled_epoch(model), _state(model)
    listeners = keras.callbacks.CallbackList(callbacks, model=model)
    model.stop_training = False
    listeners.on_train_begin()
    for epoch in epochs:
        with interruptible():
            state, logs = run_epoch([[each.value for each in group] for group in groups], train.batch, validation.batch)
            logs = {name: float(value) for name, value in logs.items()}
        for group, values in zip(groups, state, strict=True):
            for variable, value in zip(group, values, strict=True):
                variable.assign(value)
        listeners.on_epoch_end(epoch, logs)
        if model.stop_training:
            break
    listeners.on_train_end()


def _state(model: keras.Model) -> list[list[keras.Variable]]:
    return [model.trainable_variables, model.non_trainable_variables, model.optimizer.variables]


@functools.lru_cache(maxsize=1)  # the seeds of a task share one model
def _compiled_epoch(model: keras.Model) -> Callable[..., Any]:
    import jax

    model.reset_metrics()
    fresh = [keras.ops.convert_to_numpy(variable).copy() for variable in model.metrics_variables]

    def epoch(state: list[Any], train: Any, validation: Any) -> tuple[list[Any], dict[str, Any]]:
        logs, (*state, _) = model.train_step((*state, fresh), train)
        scores, _ = model.test_step((*state[:2], fresh), validation)
        return state, logs | {f"val_{name}": value for name, value in scores.items()}

    return jax.jit(epoch)
