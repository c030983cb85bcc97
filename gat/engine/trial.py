"""Running a user's model on made-up variants of a batch, without dropout and without changing any variable."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from gat.data.batch import Batch
from gat.engine.interface import Model
from gat.ops import dropout
from gat.system import keras_hooks


class Results(NamedTuple):
    outputs: list[np.ndarray]  # in the order of `keras.tree.flatten`
    totals: list[np.ndarray]  # the penalties, and the running statistics after the pass
    drew_noise: bool
    moved_statistics: bool


class Trial:
    def __init__(self, model: Model, batch: Batch) -> None:
        keras_hooks.build_on(model, batch)
        self.model = model
        weights = [ops.convert_to_numpy(each) for each in model.trainable_variables]
        self.were_zero = [not each.any() for each in weights]
        self.weights = [_not_all_zero(each) for each in weights]
        self._state = [ops.convert_to_numpy(each) for each in model.non_trainable_variables]
        self._kinds = ["seed" if "seed_generator" in v.path else "statistic" for v in model.non_trainable_variables]
        self._run: Any = self._pass
        if keras.backend.backend() == "jax" and model.jit_compile:
            import jax

            self._run = jax.jit(self._pass, static_argnums=3)

    def results(self, batch: Batch, training: bool = False) -> Results:
        groups = self._run(self.weights, self._state, batch, training)
        outputs, state, penalties = ([_in_float64(each) for each in keras.tree.flatten(group)] for group in groups)
        moved = [not np.array_equal(before, after) for before, after in zip(self._state, state, strict=True)]
        statistics = [value for value, kind in zip(state, self._kinds, strict=True) if kind == "statistic"]
        kinds_moved = set(itertools.compress(self._kinds, moved))
        return Results(outputs, penalties + statistics, "seed" in kinds_moved, "statistic" in kinds_moved)

    def _pass(self, weights: list[Any], state: list[Any], batch: Batch, training: bool) -> Any:
        with _without_dropout(self.model):
            return self.model.stateless_call(weights, state, batch, training=training, return_losses=True)


@contextlib.contextmanager
def _without_dropout(model: Model) -> Iterator[None]:
    """Turns dropout off, since a batch of another shape would draw another mask."""
    layers = [layer for layer in keras_hooks.all_layers(model) if isinstance(layer, keras.layers.Dropout)]
    with dropout.disabled(), contextlib.ExitStack() as restoring:
        for layer in layers:
            restoring.callback(setattr, layer, "rate", layer.rate)
            layer.rate = 0.0
        yield


def _not_all_zero(weights: np.ndarray) -> np.ndarray:
    """Gives values to weights that start at zero, which would hide whatever they multiply."""
    return weights if weights.any() else np.random.default_rng(0).normal(0, 0.1, weights.shape).astype(weights.dtype)


def _in_float64(tensor: Any) -> np.ndarray:
    return np.asarray(ops.convert_to_numpy(tensor), np.float64)
