"""The loop behind `GraphModel.fit` on JAX.

On a small graph, Keras's own spends a third of an epoch placing the batch and resetting the metrics, and a step is too
short to share among cores. This one calls the model's same steps and the same callbacks, and on one graph it validates
each epoch while the next one trains. The results are those of Keras's loop.
"""

import functools
import operator
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeAlias

import keras
import numpy as np

from gat.engine.feed import Feed
from gat.errors import interruptible
from gat.ops import choice
from gat.system import keras_hooks
from gat.system.built_in import overrides

Values: TypeAlias = list[Any]  # of a group of variables
State: TypeAlias = list[Values]  # the trainable, the other and the optimizer's
Logs: TypeAlias = dict[str, Any]

STEP_HOOKS = [f"on_{kind}batch_{end}" for kind in ("", "train_", "test_") for end in ("begin", "end")]
CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,  # XLA would use half of AVX-512, and an activation would take twice as long
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # it is as fast, and holds a fifth less
}


def can_run(model: keras.Model) -> bool:
    """Whether this loop can train the model. Keras's own serves PyTorch, and the rarer ways of compiling."""
    usual = not model.run_eagerly and model.steps_per_execution == 1
    changed = keras.distribution.distribution() or keras.config.is_nnx_enabled() or keras.config.max_epochs()
    usual = usual and not overrides(model, "evaluate")  # which Keras's loop validates through
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        is_on_one_device = (
            not tf.distribute.has_strategy() and model.distribute_strategy is tf.distribute.get_strategy()
        )
        has_usual_steps = type(model).make_train_function is keras.Model.make_train_function
        return usual and not changed and is_on_one_device and has_usual_steps
    return keras.backend.backend() == "jax" and model.jit_compile and usual and not changed


@functools.cache
def _known_cpu_options() -> dict[str, Any] | None:
    """Returns `CPU_OPTIONS` if this XLA has them. It refuses an unknown option, and promises to keep none."""
    import jax

    try:
        jax.jit(lambda: 0, compiler_options=CPU_OPTIONS).lower().compile()
    except jax.errors.JaxRuntimeError:
        return None
    return CPU_OPTIONS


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

        self.uncompiled_train = train
        options = _known_cpu_options() if choice.is_xla_on_cpu() else None
        self.train, self.test = (jax.jit(step, compiler_options=options) for step in (train, test))

    def batches(self, feed: Feed, training: bool) -> Iterable[Any]:
        return (feed[index] for index in range(len(feed)))

    def placed(self, values: Any) -> Any:
        """Returns the variables' values, as the steps take them."""
        return values

    def fetched(self, values: Any) -> Any:
        """Returns what the steps give, as variables and callbacks take it."""
        return values


class Loop:
    """One call of `fit`: the epochs and their callbacks. A backend's subclass runs an epoch."""

    def __init__(self, model: keras.Model, steps: Any, train: Feed, validation: Feed | None) -> None:
        self.model, self.steps, self.train, self.validation = model, steps, train, validation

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
        raise NotImplementedError


class Fit(Loop):
    """The loop on JAX. The state lives here, and is put in the model's variables whenever a callback may look."""

    def __init__(self, model: keras.Model, steps: Steps, train: Feed, validation: Feed | None) -> None:
        super().__init__(model, steps, train, validation)
        self.variables = model.trainable_variables, model.non_trainable_variables, model.optimizer.variables
        self.metrics = model.metrics_variables
        model.reset_metrics()
        self.fresh_metrics = steps.placed([keras.ops.copy(variable.value) for variable in self.metrics])
        self.state: State = []
        self.shown: Values = []  # what the variables held when the callbacks last saw them
        self.ahead: Future | None = None  # the next epoch's step
        self.scored_ahead: tuple[Logs, Values] | None = None  # this epoch's validation
        self.overlaps = False  # until both steps are compiled, since Keras cannot be traced on two threads at once

    def _epoch(self, epoch: int, validates: bool, is_last: bool) -> Logs:
        self.callbacks.on_epoch_begin(epoch)
        undisturbed = not self._take_changes()
        self.train.on_epoch_begin()
        logs, metrics = self._train()
        if undisturbed and self.overlaps and self.validation:  # both run while the host sees to the callbacks
            start = self.state, self.fresh_metrics
            self.ahead = None if is_last else self.thread.submit(self.steps.train, *start, self.train[0])
            self.scored_ahead = self.steps.test(*start, self.validation[0]) if validates else None
        self.train.on_epoch_end()
        if not self.shares_steps:
            self._show([] if validates and self.validation else metrics)
        scores = self._validate(self.validation) if validates and self.validation else {}
        logs = as_floats(self.steps.fetched(logs)) | {f"val_{name}": value for name, value in scores.items()}
        self.callbacks.on_epoch_end(epoch, logs)
        return logs

    def _train(self) -> tuple[Logs, Values]:
        metrics, logs = self.fresh_metrics, dict[str, Any]()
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
        return logs, metrics

    def _validate(self, feed: Feed) -> Logs:
        metrics, logs = self.fresh_metrics, dict[str, Any]()
        self.callbacks.on_test_begin()
        self._take_changes()
        feed.on_epoch_begin()
        for index, batch in enumerate(self.steps.batches(feed, False)):
            if self.shares_steps:
                self.callbacks.on_test_batch_begin(index)
                self._take_changes()
            logs, metrics = self.scored_ahead or self.steps.test(self.state, metrics, batch)
            self.scored_ahead = None
            if self.shares_steps:
                self.callbacks.on_test_batch_end(index, self.steps.fetched(logs))
        feed.on_epoch_end()
        keras_hooks.hold_values(self.metrics, self.steps.fetched(metrics))
        logs = as_floats(self.steps.fetched(logs))
        self.callbacks.on_test_end(logs)
        self.overlaps = self.train.is_one_graph and feed.is_one_graph
        return logs

    def _show(self, metrics: Values) -> None:
        state, metrics = self.steps.fetched((self.state, metrics))
        for group, values in zip((*self.variables, self.metrics if metrics else []), (*state, metrics), strict=True):
            keras_hooks.hold_values(group, values)
        self.shown = keras_hooks.held_values(self.variables)

    def _take_changes(self) -> bool:
        """Whether a callback has set a weight or the learning rate. Steps taken ahead are then dropped.

        So they are after a callback's `evaluate` or `predict`, which replace the arrays that such steps were given.
        """
        held = keras_hooks.held_values(self.variables)
        if self.shown and all(map(operator.is_, held, self.shown)):
            return False
        self.state = self.steps.placed([[variable.value for variable in group] for group in self.variables])
        self.shown, self.ahead, self.scored_ahead = held, None, None
        return True


def train_steps(model: Any, batch: Any, varying: Callable[[Any, Any], Any]) -> Callable[[Any, np.ndarray], None]:
    """Returns a function that takes a batch and an array, and trains on `varying(batch, row)` for each row.

    It is for steps too short to be worth a call each. On JAX they run as one compiled loop.
    """
    if keras.backend.backend() != "jax":

        def one_by_one(batch: Any, rows: np.ndarray) -> None:
            for row in rows:
                model.train_on_batch(*varying(batch, row))

        return one_by_one
    import jax

    keras_hooks.build_for_training(model, batch)
    groups = model.trainable_variables, model.non_trainable_variables, model.optimizer.variables
    step = Steps(model).uncompiled_train
    metrics = [np.zeros(each.shape, each.dtype) for each in model.metrics_variables]

    @jax.jit
    def steps(state: State, batch: Any, rows: np.ndarray) -> State:
        return jax.lax.scan(lambda state, row: (step(state, metrics, varying(batch, row))[1], None), state, rows)[0]

    def run(batch: Any, rows: np.ndarray) -> None:
        with interruptible():
            state = jax.block_until_ready(steps([[each.value for each in group] for group in groups], batch, rows))
        for group, values in zip(groups, state, strict=True):
            keras_hooks.hold_values(group, values)

    return run


def as_floats(logs: Logs) -> Logs:
    return {name: float(value) if np.ndim(value) == 0 else value for name, value in logs.items()}


def _watches_steps(callback: keras.callbacks.Callback) -> bool:
    def is_own(name: str) -> bool:
        return getattr(getattr(callback, name), "__func__", None) is not getattr(keras.callbacks.Callback, name)

    return any(map(is_own, STEP_HOOKS))
