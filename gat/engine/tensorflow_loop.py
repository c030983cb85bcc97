"""The loop behind `GraphModel.fit` on TensorFlow.

Keras's own starts a `tf.data` pipeline for each epoch and for each validation, which on a small graph takes many times
as long as the steps. This one calls the model's same steps and the same callbacks, on the batches as they are.
"""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from gat.engine.feed import Feed
from gat.engine.loop import Logs, Loop, as_floats
from gat.layers.inputs import as_tensors


class Steps:
    """A model's traced steps, which update its variables in place."""

    def __init__(self, model: keras.Model) -> None:
        def traced(step: Callable[..., Any]) -> Callable[..., Any]:
            return tf.function(step, jit_compile=model.jit_compile, reduce_retracing=True, autograph=False)

        self.train, self.test = traced(model.train_step), traced(model.test_step)
        self.reset_metrics = tf.function(model.reset_metrics, autograph=False)


class Fit(Loop):
    def __init__(self, model: keras.Model, steps: Steps, train: Feed, validation: Feed | None) -> None:
        super().__init__(model, steps, train, validation)
        whole = [feed for feed in (train, validation) if feed and feed.is_one_graph]
        self.tensors = {id(feed): as_tensors(feed[0]) for feed in whole}  # converted once for all the epochs

    def _epoch(self, epoch: int, validates: bool, is_last: bool) -> Logs:
        self.steps.reset_metrics()
        self.callbacks.on_epoch_begin(epoch)
        logs = self._pass(self.train, self.steps.train, "train")
        if validates and self.validation:
            self.callbacks.on_test_begin()
            self.steps.reset_metrics()
            scores = self._pass(self.validation, self.steps.test, "test")
            self.callbacks.on_test_end(scores)
            logs |= {f"val_{name}": value for name, value in scores.items()}
        self.callbacks.on_epoch_end(epoch, logs)
        return logs

    def _pass(self, feed: Feed, step: Callable[..., Logs], kind: str) -> Logs:
        logs: Logs = {}
        feed.on_epoch_begin()
        for index in range(len(feed)):
            if self.watchers:
                getattr(self.callbacks, f"on_{kind}_batch_begin")(index)
            logs = step(self.tensors.get(id(feed)) or feed[index])
            if self.watchers:
                getattr(self.callbacks, f"on_{kind}_batch_end")(index, logs)
                if kind == "train" and self.model.stop_training:
                    break
        feed.on_epoch_end()
        return as_floats({name: value.numpy() for name, value in logs.items()})
