"""Optimizers with their learning-rate schedules."""

import keras

from gat.optimizers import Adan

WARM_UP = 0.05  # of all steps


def optimizer(name: str, learning_rate: float, schedule: str, steps: int, weight_decay: float = 0.0) -> keras.Optimizer:
    """ "adam" or "adan", at a "constant" rate or on a "cosine" schedule after a linear warm-up."""
    rate = learning_rate
    if schedule == "cosine":
        warm_up = max(1, round(WARM_UP * steps))
        rate = keras.optimizers.schedules.CosineDecay(
            learning_rate / warm_up, max(1, steps - warm_up), warmup_target=learning_rate, warmup_steps=warm_up
        )
    return {"adam": keras.optimizers.Adam, "adan": Adan}[name](rate, weight_decay=weight_decay or None)
