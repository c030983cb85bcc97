"""Optimizers with their learning-rate schedules."""

import math
from typing import Any

import keras
from keras import ops

from gat.optimizers import Adan
from gat.runs.muon import Muon

WARM_UP = 0.05  # the share of all steps over which the rate rises


def optimizer(name: str, learning_rate: float, schedule: str, steps: int, weight_decay: float = 0.0) -> keras.Optimizer:
    """Returns "adam", "adan" or "muon", at a "constant" rate or on a "cosine" schedule after a linear warm-up."""
    rate = learning_rate
    if schedule == "cosine":
        warm_up = max(1, round(WARM_UP * steps))
        rate = keras.optimizers.schedules.CosineDecay(
            learning_rate / warm_up, max(1, steps - warm_up), warmup_target=learning_rate, warmup_steps=warm_up
        )
    if name == "muon":  # for the matrices, with Adam for the vectors
        kind = Muon if keras.backend.backend() == "jax" else keras.optimizers.Muon
        return kind(rate, momentum=0.9, weight_decay=weight_decay, adam_weight_decay=None)
    return {"adam": keras.optimizers.Adam, "adan": Adan}[name](rate, weight_decay=weight_decay or None)


class CosineByEpoch(keras.optimizers.schedules.LearningRateSchedule):
    """A rate that falls towards 0 along a cosine, and is constant within an epoch."""

    def __init__(self, start: float, epochs: int, steps_per_epoch: int) -> None:
        self.start, self.epochs, self.steps_per_epoch = start, epochs, steps_per_epoch

    def __call__(self, step: Any) -> Any:
        epoch = ops.cast(ops.floor_divide(step, self.steps_per_epoch), "float32")
        return self.start / 2 * (1 + ops.cos(math.pi / self.epochs * epoch))

    def get_config(self) -> dict[str, Any]:
        return {"start": self.start, "epochs": self.epochs, "steps_per_epoch": self.steps_per_epoch}
