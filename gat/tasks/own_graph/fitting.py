"""Fitting one network to one split."""

import dataclasses
import math
import random
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import keras
import numpy as np

from gat.batching import SampledBatches, WholeGraph
from gat.models.tabular import TableNetwork
from gat.tables.targets import SHARES, Target
from gat.tasks.own_graph import objective
from gat.training.options import Sampling
from gat.training.progress import ProgressBar
from gat.training.stopping import EarlyStopping

WATCHED = ("val_label_loss",)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fitting(Sampling):
    epochs: int | None = None
    """The most epochs for each model. By default 400, or down to 20 where --fanout makes many steps of each."""
    patience: int | None = None
    """Stop after this many epochs with no lower validation loss. By default 40, or likewise down to 3."""
    layers: int = 2
    """Attention layers: how many hops a prediction looks."""
    heads: int = 4
    """Heads in a layer."""
    units: int = 16
    """The width of a head."""
    dropout: float | None = None
    """After each layer. By default 0.5 for sparse features such as words, and else 0.2."""
    input_dropout: float | None = None
    """On the features and on attention. By default 0.5 for such features, and else 0."""
    learning_rate: float = 0.01
    """Adam's."""
    weight_decay: float | None = None
    """λ in the penalty λ/2 · Σw². By default 0.005 for such features, and else 0.0001."""
    implementation: Literal["auto", "fused", "portable"] = "auto"
    """Fused kernels or portable Keras operations."""

    def defaults_for(self, x: Any, num_labelled: int) -> dict[str, Any]:
        """Many weak features, as in a bag of words, overfit fast. A few strong ones cannot spare any to dropout."""
        words = not isinstance(x, np.ndarray) and x.nnz >= 10 * x.shape[0]
        usual = {"dropout": (0.2, 0.5), "input_dropout": (0.0, 0.5), "weight_decay": (1e-4, 5e-3)}
        steps = math.ceil(SHARES["train"] * num_labelled / self.seeds_per_step) if self.fanout else 1
        defaults = {name: values[words] for name, values in usual.items()}
        defaults |= {"epochs": max(400 // steps, 20), "patience": max(40 // steps, 3)}
        return {name: value for name, value in defaults.items() if getattr(self, name) is None}


class Fitted(NamedTuple):
    model: keras.Model  # not compiled
    prediction: objective.Prediction
    stopping: EarlyStopping

    @property
    def validation_loss(self) -> float:
        return self.stopping.history[self.stopping.best_epoch - 1][WATCHED[0]]


def fit(
    title: str,
    inputs: tuple[Any, ...],
    num_relations: int | None,
    labels: np.ndarray,
    targets: Sequence[Target],
    masks: dict[str, np.ndarray],
    settings: Any,
    seed: int,
) -> Fitted:
    def new_model() -> keras.Model:
        model = TableNetwork(
            sum(target.width for target in targets),
            units_per_head=settings.units,
            num_heads=settings.heads,
            num_layers=settings.layers,
            input_dropout=settings.input_dropout,
            dropout_rate=settings.dropout,
            weight_decay=settings.weight_decay,
            num_relations=num_relations,
            implementation=settings.implementation,
        )
        model.build((inputs[0].shape, (None, 2)))
        return model

    random.seed(seed)
    model, loss = new_model(), objective.loss(targets)
    without_penalty = keras.metrics.MeanMetricWrapper(loss, "label_loss")
    model.compile(keras.optimizers.Adam(settings.learning_rate), loss, metrics=[without_penalty])
    goals = objective.as_goals(labels, targets)
    if settings.fanout:
        sampling = {"fanout": settings.fanout, "batch_size": settings.seeds_per_step, "seed": seed}
        sampling["edge_inputs"] = range(2, len(inputs))
        train = SampledBatches(inputs, goals, masks["train"], shuffle=True, **sampling)
        validation = SampledBatches(inputs, goals, masks["validation"], **sampling)
    else:
        train = WholeGraph(inputs, goals, masks["train"])
        validation = WholeGraph(train.batch[0], train.batch[1], masks["validation"])

    stopping, progress = EarlyStopping(WATCHED, settings.patience), ProgressBar(title, settings.epochs, WATCHED)
    with progress.bar:
        model.fit(
            train,
            validation_data=validation,
            epochs=settings.epochs,
            callbacks=[stopping, progress],
            verbose=0,
            distribute=settings.distributed,
        )
    best = new_model()  # the loss is ours alone, and would keep a compiled model from opening
    best.set_weights(stopping.best_weights)
    outputs = best.predict_by_layer(inputs) if settings.fanout else best.predict_on_batch(train.batch[0])
    return Fitted(best, objective.decode(outputs, targets), stopping)
