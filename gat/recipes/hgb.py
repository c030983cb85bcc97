"""Node classification on graphs with several types of node, as in the Heterogeneous Graph Benchmark."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, Literal

import keras
import numpy as np
from keras import ops

from gat.data.graph import Tensor
from gat.datasets import hgb
from gat.errors import InputError
from gat.metrics import MicroF1
from gat.recipes import deep
from gat.recipes.step_metrics import MacroF1
from gat.runs.command_line import CommandLine
from gat.runs.options import Runs, Saving
from gat.runs.scores import MACRO_F1, MICRO_F1
from gat.runs.settings import Range, changed, group
from gat.runs.trainer import Experiment

VALIDATION_SHARE = 0.2
POSITIVE_WEIGHT = 2.0  # where nodes have several labels, and the recipe has no weight of its own


@group
class Recipe(deep.Recipe):
    features: Literal["all", "labelled", "none"] = "all"
    """Which types of node keep their features."""
    identities: bool = True
    """Learn a vector for each node of a type without features."""
    positive_weight: Annotated[float, Range(above=0)] | None = None
    """Where nodes have several labels, how much more a label that is present counts in the loss. None is 2."""
    stop_on: Literal["macro_f1", "micro_f1"] = "macro_f1"
    """The validation score that chooses the epoch."""


@group
class Settings(Recipe):
    run: Runs = Runs()
    saving: Saving = Saving()


DEFAULT = changed(
    Recipe(),
    features="labelled",
    layers=4,
    heads=4,
    units=16,
    attention="gat",
    dropout=0.4,
    input_dropout=0.8,
    attention_dropout=0.5,
    label_smoothing=0.2,
    learning_rate=0.01,
    weight_decay=1.0,
    epochs=150,
    patience=150,
)
RECIPES = dict.fromkeys(("default", "DBLP", "IMDB", "ACM"), DEFAULT)
# The values that `gat search` steps through.
SPACE = {
    "layers": (2, 3, 4, 5, 6, 8),
    "units": (4, 8, 16, 32, 64),
    "attention": ("gat", "gatv2", "dot"),
    "dropout": (0.1, 0.3, 0.5, 0.6, 0.7),
    "input_dropout": (0.0, 0.3, 0.5, 0.7, 0.8, 0.9),
    "attention_dropout": (0.0, 0.2, 0.5),
    "learning_rate": (0.002, 0.005, 0.01, 0.02, 0.03),
    "weight_decay": (0.0, 0.1, 0.5, 1.0, 2.0, 4.0),
    "label_smoothing": (0.0, 0.1, 0.2, 0.4),
    "self_loops": (False, True),
    "features": ("all", "labelled", "none"),
    "identities": (False, True),
    "positive_weight": (1.0, 1.5, 2.0, 3.0),
}
PUBLISHED = {
    "DBLP": {"Simple-HGN": {MACRO_F1: 0.9401, MICRO_F1: 0.9446}},
    "IMDB": {"Simple-HGN": {MACRO_F1: 0.6353, MICRO_F1: 0.6736}},
    "ACM": {"Simple-HGN": {MACRO_F1: 0.934}},
}


def run(command: CommandLine) -> None:
    deep.run(command, Settings, RECIPES, prepare)


def prepare(recipe: Recipe, seeds: range) -> Experiment:
    path = hgb.SOURCE.locate(str(recipe.data))
    data = hgb.load_hgb(path, features=recipe.features)
    data = data.with_identities() if recipe.identities else data
    features = np.ones((data.graph.num_nodes, 1), np.float32) if data.features is None else data.features
    known = np.flatnonzero(data.masks["train"])
    if len(known) < 2:
        raise InputError(f"{path}: label.dat must label two nodes or more, to train on and to validate on.")

    if several := data.labels.ndim > 1:
        labels = np.nan_to_num(data.labels)
        loss = weighted_cross_entropy(recipe.positive_weight or POSITIVE_WEIGHT, recipe.label_smoothing)
    elif recipe.positive_weight is None:
        labels = deep.one_hot(data.labels, path)
        loss = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=recipe.label_smoothing)
    else:
        raise InputError(f"No node of {path} has several labels, so none is weighted. Give --positive-weight None.")

    def masks_for(seed: int) -> dict[str, np.ndarray]:
        held_out = np.random.default_rng(seed).permutation(known)[: max(1, round(VALIDATION_SHARE * len(known)))]
        validation = np.isin(np.arange(len(labels)), held_out)
        return {"train": data.masks["train"] & ~validation, "validation": validation, "test": data.masks["test"]}

    return deep.experiment(
        recipe,
        path,
        dataclasses.replace(data, features=features, labels=labels),
        masks_for,
        seeds[0],
        loss=loss,
        new_metrics=lambda: f1_metrics(labels.shape[1], several),
        scores=[MACRO_F1, MICRO_F1],
        watch=MACRO_F1 if recipe.stop_on == MACRO_F1.name else MICRO_F1,
        references=PUBLISHED,
    )


def f1_metrics(classes: int, several_labels: bool) -> list[keras.Metric]:
    """Returns macro-F1 and micro-F1. With one label to a node, the second is the accuracy."""
    micro = MicroF1() if several_labels else keras.metrics.CategoricalAccuracy(MICRO_F1.name)
    return [MacroF1(classes, several_labels), micro]


def weighted_cross_entropy(positive_weight: float, smoothing: float) -> Callable[[Tensor, Tensor], Tensor]:
    """Returns a loss that is each node's mean over its labels, which are smoothed towards one half."""

    def loss(labels: Tensor, logits: Tensor) -> Tensor:
        goals = labels * (1 - smoothing) + smoothing / 2
        return ops.mean(positive_weight * goals * ops.softplus(-logits) + (1 - goals) * ops.softplus(logits), axis=1)

    return loss
