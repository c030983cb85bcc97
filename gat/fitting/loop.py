"""The loop behind `GraphModel.fit` on JAX.

On a small graph, Keras's own spends a third of an epoch placing the batch and resetting the metrics, and a step is too
short to share among cores. This one calls the model's same steps and the same callbacks, and on one graph it validates
each epoch while the next one trains. The results are those of Keras's loop.
"""

import operator
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeAlias

import keras
import numpy as np

from gat.errors import interruptible
from gat.fitting import kinds
from gat.fitting.feed import Feed
from gat.system import keras_hooks

Values: TypeAlias = list[Any]  # of a group of variables
State: TypeAlias = list[Values]  # the trainable, the other and the optimizer's
Logs: TypeAlias = dict[str, Any]

STEP_HOOKS = [f"on_{kind}batch_{end}" for kind in ("", "train_", "test_") for end in ("begin", "end")]


def can_run(model: keras.Model) -> bool:
    """Keras's own loop serves the other backends, and the rarer ways of compiling."""
    usual = model.jit_compile and not model.run_eagerly and model.steps_per_execution == 1
    changed = keras.distribution.distribution() or keras.config.is_nnx_enabled() or keras.config.max_epochs()
    usual = usual and not kinds.is_users(type(model).evaluate)  # which Keras's loop validates through
    return keras.backend.backend() == "jax" and usual and not changed


class Steps:
    """A model's compiled steps on one device, as functions of its state, its metrics' values and a batch."""

    def __init__(self, model: keras.Model) -> None:
        import jax

        def train(state: State, metrics: Values, batch: Any) -> tuple[Logs, State, Values]:
            logs, (*state, metrics) = model.train_step((*state, metrics), batch)
            return logs, state, metrics

        def test(state: State, metrics: Values, batch: Any) -> tuple[Logs, Values]:
            logs, (*_, metrics) = model.test_step((*state[:2], metrics), batch)
            return logs, metrics

        self.train, self.test = jax.jit(train), jax.jit(test)

    def batches(self, feed: Feed, training: bool) -> Iterable[Any]:
        return (feed[index] for index in range(len(feed)))

    def placed(self, values: Any) -> Any:
        """The variables' values, as the steps take them."""
        return values

    def fetched(self, values: Any) -> Any:
        """What the steps give, as variables and callbacks take it."""
        return values


class Fit:
    """One call of `fit`. The state lives here, and is put in the model's variables whenever a callback may look."""

    def __init__(self, model: keras.Model, steps: Steps, train: Feed, validation: Feed | None) -> None:
        self.model, self.steps, self.train, self.validation = model, steps, train, validation
        self.variables = model.trainable_variables, model.non_trainable_variables, model.optimizer.variables
        self.metrics = model.metrics_variables
        model.reset_metrics()
        self.fresh_metrics = steps.placed([keras.ops.copy(variable.value) for variable in self.metrics])
        self.state: State = []
        self.shown: Values = []  # what the variables held when the callbacks last saw them
        self.ahead: Future | None = None  # the next epoch's step
        self.overlaps = False  # until both steps are compiled, since Keras cannot be traced on two threads at once

    def run(self, epochs: range, validates: Callable[[int], bool], callbacks: Any, verbose: Any) -> None:
        if not isinstance(callbacks, keras.callbacks.CallbackList):
            sizes = {"epochs": epochs.stop, "steps": len(self.train), "verbose": verbose}
            callbacks = keras.callbacks.CallbackList(callbacks, True, verbose != 0, self.model, **sizes)
        self.callbacks, self.model.stop_training, logs = callbacks, False, {}
        self.watchers = [each for each in callbacks.callbacks if _watches_steps(each)]
        self.shares_steps = any(type(each) is not keras.callbacks.ProgbarLogger for each in self.watchers)
        callbacks.on_train_begin()
        try:
            with ThreadPoolExecutor(1) as self.thread:
                for epoch in range(keras_hooks.restored_epoch(self.model) or epochs.start, epochs.stop):
                    logs = self._epoch(epoch, validates(epoch), is_last=epoch + 1 == epochs.stop)
                    if self.model.stop_training:
                        break
        finally:
            self.model.optimizer.finalize_variable_values(self.model.trainable_weights)
        callbacks.on_train_end(logs)

    def _epoch(self, epoch: int, validates: bool, is_last: bool) -> Logs:
        self.callbacks.on_epoch_begin(epoch)
        undisturbed = not self._take_changes()
        self.train.on_epoch_begin()
        logs = self._train()
        self.train.on_epoch_end()
        if validates and self.validation:
            self.callbacks.on_test_begin()
            undisturbed &= not self._take_changes()
            if undisturbed and self.overlaps and not is_last:
                self.ahead = self.thread.submit(self.steps.train, self.state, self.fresh_metrics, self.train[0])
            self.validation.on_epoch_begin()
            scores = self._validate(self.validation)
            self.validation.on_epoch_end()
            logs |= {f"val_{name}": value for name, value in scores.items()}
        self.callbacks.on_epoch_end(epoch, logs)
        return logs

    def _train(self) -> Logs:
        metrics, logs = self.fresh_metrics, {}
        for index, batch in enumerate(self.steps.batches(self.train, True)):
            if self.watchers:
                self.callbacks.on_train_batch_begin(index)
            if self.shares_steps:
                self._take_changes()
            if self.ahead:
                (logs, self.state, metrics), self.ahead = self.ahead.result(), None
            else:
                logs, self.state, metrics = self.steps.train(self.state, metrics, batch)
            if self.shares_steps:
                self._show(metrics)
            if self.watchers:
                self.callbacks.on_train_batch_end(index, self.steps.fetched(logs))
                if self.model.stop_training:
                    break
        if not self.shares_steps:
            self._show(metrics)
        return _as_floats(self.steps.fetched(logs))

    def _validate(self, feed: Feed) -> Logs:
        metrics, logs = self.fresh_metrics, {}
        for index, batch in enumerate(self.steps.batches(feed, False)):
            if self.shares_steps:
                self._wait()
                self.callbacks.on_test_batch_begin(index)
                self._take_changes()
            logs, metrics = self.steps.test(self.state, metrics, batch)
            if self.shares_steps:
                self.callbacks.on_test_batch_end(index, self.steps.fetched(logs))
        _assign(self.metrics, self.steps.fetched(metrics))
        logs = _as_floats(self.steps.fetched(logs))
        self._wait()
        self.callbacks.on_test_end(logs)
        self.overlaps = self.train.is_one_graph and feed.is_one_graph
        return logs

    def _wait(self) -> None:
        """Until the next step has taken its inputs, which a callback's `evaluate` would give away."""
        if self.ahead:
            self.ahead.result()

    def _show(self, metrics: Values) -> None:
        state, metrics = self.steps.fetched((self.state, metrics))
        for group, values in zip((*self.variables, self.metrics), (*state, metrics), strict=True):
            _assign(group, values)
        self.shown = self._held()

    def _take_changes(self) -> bool:
        """Whether a callback has set a weight or the learning rate. A step taken ahead is then taken again."""
        held = self._held()
        if self.shown and all(map(operator.is_, held, self.shown)):
            return False
        self._wait()
        self.state = self.steps.placed([[variable.value for variable in group] for group in self.variables])
        self.shown, self.ahead = held, None
        return True

    def _held(self) -> Values:
        return [variable.value for group in self.variables for variable in group]


def train_steps(model: Any, batch: Any, varying: Callable[[Any, Any], Any]) -> Callable[[Any, np.ndarray], None]:
    """For steps too short to be worth a call each: a function that takes `batch` and an array, and trains on
    `varying(batch, row)` for each row. On JAX that is one compiled loop.
    """
    if keras.backend.backend() != "jax":

        def one_by_one(batch: Any, rows: np.ndarray) -> None:
            for row in rows:
                model.train_on_batch(*varying(batch, row))

        return one_by_one
    import jax

    keras_hooks.build_for_training(model, batch)
    groups = model.trainable_variables, model.non_trainable_variables, model.optimizer.variables
    step, metrics = Steps(model).train, [np.zeros(each.shape, each.dtype) for each in model.metrics_variables]

    @jax.jit
    def steps(state: State, batch: Any, rows: np.ndarray) -> State:
        return jax.lax.scan(lambda state, row: (step(state, metrics, varying(batch, row))[1], None), state, rows)[0]

    def run(batch: Any, rows: np.ndarray) -> None:
        with interruptible():
            state = jax.block_until_ready(steps([[each.value for each in group] for group in groups], batch, rows))
        for group, values in zip(groups, state, strict=True):
            _assign(group, values)

    return run


def _assign(variables: Iterable[keras.Variable], values: Values) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def _as_floats(logs: Logs) -> Logs:
    return {name: float(value) if np.ndim(value) == 0 else value for name, value in logs.items()}


def _watches_steps(callback: keras.callbacks.Callback) -> bool:
    def is_own(name: str) -> bool:
        return getattr(getattr(callback, name), "__func__", None) is not getattr(keras.callbacks.Callback, name)

    return any(map(is_own, STEP_HOOKS))
