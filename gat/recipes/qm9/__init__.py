"""`gat qm9`: a property of small molecules, with or without geometry and positional encodings."""

import functools
from typing import Any

import keras
import numpy as np

from gat.batching import GraphBatches
from gat.data.graph_data import GraphData
from gat.datasets import qm9
from gat.datasets.atoms import ELEMENTS
from gat.errors import InputError
from gat.models import GeometricNetwork
from gat.recipes.qm9.predict import predict
from gat.recipes.qm9.settings import RECIPES, SPLITS, VARIANTS, Budget, Settings
from gat.runs import schedules
from gat.runs.command_line import CommandLine
from gat.runs.experiment import run_experiment
from gat.runs.scores import MAE
from gat.runs.trainer import Experiment

SCORING_BATCH = 128

_load = functools.lru_cache(maxsize=1)(qm9.load_qm9)  # the runs of a sweep share it


def run(command: CommandLine) -> None:
    settings = command.parse_recipe(RECIPES, reopens="predict" in command.given)
    if settings.predict:
        predict(command.task, settings)
    else:
        run_experiment(command.task, settings, prepare, always_save=True)


def prepare(task: str, settings: Settings) -> Experiment:
    variant = VARIANTS[settings.variant]
    # `--recipe paper --variant geom` has to work, and that recipe sets the flag.
    positions_in_update = settings.positions_in_update and variant["encoding"] == "lspe"
    if settings.positions_in_update and not positions_in_update and settings.recipe != "paper":
        raise InputError("--positions-in-update is only for --variant lspe and lspe-geom. Drop it.")
    if settings.radial_bases and not variant["geometry"]:
        raise InputError(f"--variant {settings.variant} sees no distances. Add --radial-bases 0, or choose another.")
    budget = settings.budget
    options = settings.graph_options | {"train_size": budget.train_size, "path": settings.data}
    parts: Any = _load(budget.target, budget.split, **options)
    train = batches(parts["train"], budget.batch_size, shuffle=True)
    sets = {name: batches(parts[name], SCORING_BATCH) for name in ("validation", "test")}
    mean = float(parts["train"].labels.mean(dtype=float))
    values, remainder = linear_fit(parts["train"]) if budget.linear_fit else (None, parts["train"].labels)
    centre = float(remainder.mean(dtype=float))
    scale = float(np.abs(remainder - centre).mean()) or 1.0

    def new_model() -> keras.Model:
        return GeometricNetwork(
            units=budget.units,
            num_layers=settings.layers,
            isotropic=settings.messages == "isotropic",
            positions_in_update=positions_in_update,
            target_mean=centre,
            target_scale=scale,
            feature_values=values,
            update_coordinates=settings.move_coordinates,
            num_radial_bases=settings.radial_bases,
            implementation=settings.training.implementation,
            **variant,
        )

    def compile_model(model: keras.Model) -> None:
        model.compile(
            new_optimizer(budget, settings.training.epochs, len(train)),
            keras.losses.MeanAbsoluteError(reduction="sum"),
            loss_weights=1 / scale,  # which makes it the loss on standardised targets
            metrics=[keras.metrics.MeanAbsoluteError("mae")],
        )

    return Experiment(
        title=f"{title(budget)}, {settings.messages} {settings.variant}",
        data=str(qm9.table_files(settings.data)[0].parent if settings.data is None else settings.data),
        new_model=new_model,
        compile=compile_model,
        train=train,
        validation=sets["validation"],
        watch=[MAE],
        score=lambda model: {
            name: {MAE: float(np.abs(model.predict(each) - parts[name].labels).mean(dtype=float))}
            for name, each in sets.items()
        },
        references={"test": {"the training mean": {MAE: float(np.abs(parts["test"].labels - mean).mean())}}},
    )


def new_optimizer(budget: Budget, epochs: int, steps_per_epoch: int) -> keras.Optimizer:
    if budget.optimizer == "muon":
        return schedules.optimizer("muon", budget.learning_rate, "cosine", epochs * steps_per_epoch)
    rate = schedules.CosineByEpoch(budget.learning_rate, epochs, steps_per_epoch)
    return keras.optimizers.Adam(rate, epsilon=1e-8, global_clipnorm=1.0)


def linear_fit(part: Any) -> tuple[list[list[float]], np.ndarray]:
    """Fits the labels to the counts of each element. Returns a value for each feature, and the residuals."""
    counts = np.stack([each.features.sum(axis=0) for each in part]).astype(float)
    counts[:, len(ELEMENTS) :] = 0
    values = np.linalg.lstsq(counts, part.labels)[0]
    return values.tolist(), part.labels - counts @ values


def title(budget: Budget) -> str:
    return f"QM9 {budget.target} in {qm9.TARGETS[budget.target][1]}, {SPLITS[budget.split]}"


def batches(graphs: list[GraphData], size: int, shuffle: bool = False) -> GraphBatches:
    return GraphBatches(graphs, batch_size=size, shuffle=shuffle, max_shapes=2)
