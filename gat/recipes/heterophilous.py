"""Node classification where neighbours often differ, on the published splits of Platonov et al. (2023)."""

import dataclasses

import keras
import numpy as np

from gat.datasets import heterophilous
from gat.encodings import laplacian
from gat.encodings.structure import local_counts
from gat.errors import InputError
from gat.recipes import deep
from gat.recipes.step_metrics import WholeGraphAUC
from gat.runs import scores
from gat.runs.command_line import CommandLine
from gat.runs.options import Runs, Saving
from gat.runs.settings import Whole, changed, group
from gat.runs.trainer import Experiment

ROC_AUC = dataclasses.replace(scores.ROC_AUC, percent=True)


@group
class Recipe(deep.Recipe):
    structure: bool = True
    """Append standardised logs of each node's degree, walks and triangles, which a weighted mean cannot count."""
    eigenvectors: Whole = 0
    """Append so many eigenvectors of the graph's Laplacian, which say in which part of the graph a node lies."""
    standardize: bool = False
    """Give each of the file's features mean 0 and variance 1."""


@group
class Settings(Recipe):
    run: Runs = Runs()
    saving: Saving = Saving()


DEFAULT = changed(Recipe(), layers=4, separate_self=True, input_dropout=None, learning_rate=0.01, weight_decay=0.3)
RECIPES = {
    "default": DEFAULT,
    "minesweeper": changed(
        DEFAULT,
        layers=15,
        heads=1,
        units=16,
        attention="gat",
        normalization="batch",
        activation="relu",
        structure=False,
        self_loops=True,
        input_dropout=0.0,
        learning_rate=0.03,
        weight_decay=0.6,
        epochs=600,
        patience=600,
    ),
    "tolokers": changed(
        DEFAULT,
        layers=3,
        heads=2,
        input_dropout=0.3,
        standardize=True,
        eigenvectors=64,
        self_loops=True,
        optimizer="muon",
        learning_rate=0.02,
        weight_decay=0.0,
        epochs=200,
    ),
}
# The values that `gat search` steps through.
SPACE = {
    "layers": (1, 2, 3, 4, 6, 8, 10, 12, 15, 20),
    "units": (8, 16, 32, 64),
    "attention": ("gat", "gatv2", "dot"),
    "separate_self": (False, True),
    "normalization": ("layer", "batch"),
    "feed_forward": ("none", "mlp"),
    "dropout": (0.0, 0.1, 0.2, 0.3, 0.4, 0.5),
    "input_dropout": (0.0, 0.1, 0.2, 0.3, 0.5),
    "attention_dropout": (0.0, 0.1, 0.3),
    "learning_rate": (0.002, 0.005, 0.01, 0.02, 0.03, 0.05),
    "weight_decay": (0.0, 0.03, 0.1, 0.3, 0.6, 1.0),
    "self_loops": (False, True),
    "structure": (False, True),
    "eigenvectors": (0, 16, 32, 64, 128),
}
PUBLISHED = {
    "minesweeper": {"GAT": {ROC_AUC: 0.9201}, "tuned GAT": {ROC_AUC: 0.9773}},
    "tolokers": {"GAT": {ROC_AUC: 0.8370}, "Polynormer": {ROC_AUC: 0.8591}},
}


def run(command: CommandLine) -> None:
    deep.run(command, Settings, RECIPES, prepare)


def prepare(recipe: Recipe, seeds: range) -> Experiment:
    path = heterophilous.SOURCE.locate(str(recipe.data))
    data = heterophilous.load_heterophilous(path)
    features = standardized(data.features) if recipe.standardize else data.features
    if recipe.structure:
        counts = local_counts(data.graph.edges, data.graph.num_nodes, directed=False)
        features = np.hstack([features, standardized(counts)])
    if recipe.eigenvectors:
        features = np.hstack([features, standardized(laplacian(data.graph, recipe.eigenvectors))])
    labels = deep.one_hot(data.labels, path)
    score = ROC_AUC if labels.shape[1] == 2 else scores.ACCURACY
    splits = data.node_data["train_masks"].shape[1]

    def masks_for(seed: int) -> dict[str, np.ndarray]:
        return {part: data.node_data[array][:, seed % splits] for part, array in heterophilous.MASKS.items()}

    for seed in seeds[:splits]:
        for part in deep.SCORED:
            if score == ROC_AUC and not labels[masks_for(seed)[part]].any(axis=0).all():
                array = heterophilous.MASKS[part]
                raise InputError(f"{path}: split {seed % splits} of `{array}` has one class, and ROC-AUC needs both.")

    return deep.experiment(
        recipe,
        path,
        dataclasses.replace(data, features=features, labels=labels),
        masks_for,
        seeds[0],
        loss=keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=recipe.label_smoothing),
        new_metrics=lambda: [WholeGraphAUC() if score == ROC_AUC else keras.metrics.CategoricalAccuracy(score.name)],
        scores=[score],
        watch=score,
        references=PUBLISHED,
    )


def standardized(features: np.ndarray) -> np.ndarray:
    """Returns each column with mean 0 and variance 1. A constant column becomes 0."""
    deviations = features.std(axis=0, dtype=np.float64)
    centred = features - features.mean(axis=0, dtype=np.float64)
    return (centred / np.where(np.ptp(features, axis=0) > 0, deviations, 1)).astype(np.float32)
