"""`gat qm9`: a property of small molecules, with or without geometry and positional encodings."""

import functools
from typing import Any

import keras
import numpy as np

from gat.batching import GraphBatches
from gat.datasets import qm9
from gat.errors import InputError
from gat.graph_data import GraphData
from gat.models import GeometricNetwork
from gat.tasks.qm9.settings import RECIPES, SPLITS, VARIANTS, Budget, Settings
from gat.tasks.scores import MAE
from gat.training.command_line import CommandLine
from gat.training.experiment import conduct
from gat.training.schedules import CosineByEpoch
from gat.training.trainer import Experiment

SCORING_BATCH = 128

_load = functools.lru_cache(maxsize=1)(qm9.load_qm9)  # the runs of a sweep share it


def run(command: CommandLine) -> None:
    settings = command.parse_recipe(RECIPES, reopens="predict" in command.given)
    if settings.predict:
        from gat.tasks.qm9.predict import predict  # which imports this module

        predict(command.task, settings)
    else:
        conduct(command.task, settings, prepare, always_save=True)


def prepare(task: str, settings: Settings) -> Experiment:
    if settings.training.implementation == "fused":
        raise InputError("Message networks have no fused kernels. Drop --implementation.")
    if settings.positions_in_update and VARIANTS[settings.variant]["encoding"] != "lspe":
        raise InputError("--positions-in-update is only for --variant lspe and lspe-geom. Drop it.")
    budget = settings.budget
    options = graph_options(settings) | {"train_size": budget.train_size, "path": settings.data}
    parts: Any = _load(budget.target, budget.split, **options)
    train = batches(parts["train"].to_data(), budget.batch_size, shuffle=True)
    sets = {name: batches(parts[name].to_data(), SCORING_BATCH) for name in ("validation", "test")}
    mean = float(parts["train"].labels.mean(dtype=float))
    scale = float(np.abs(parts["train"].labels - mean).mean()) or 1.0

    def new_model() -> keras.Model:
        return GeometricNetwork(
            units=budget.units,
            num_layers=settings.layers,
            isotropic=settings.messages == "isotropic",
            positions_in_update=settings.positions_in_update,
            target_mean=mean,
            target_scale=scale,
            **VARIANTS[settings.variant],
        )

    def compile_model(model: keras.Model) -> None:
        rate = CosineByEpoch(budget.learning_rate, settings.training.epochs, len(train))
        model.compile(
            keras.optimizers.Adam(rate, epsilon=1e-8, global_clipnorm=1.0),
            keras.losses.MeanAbsoluteError(reduction="sum"),
            loss_weights=1 / scale,  # which makes it the loss on standardised targets
            metrics=[keras.metrics.MeanAbsoluteError("mae")],
        )

    return Experiment(
        title=f"{title(budget)}, {settings.messages} {settings.variant}",
        data=str(qm9.locate(settings.data)[0].parent if settings.data is None else settings.data),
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


def title(budget: Budget) -> str:
    return f"QM9 {budget.target} in {qm9.TARGETS[budget.target][1]}, {SPLITS[budget.split]}"


def graph_options(settings: Settings) -> dict[str, Any]:
    steps = settings.budget.walk_steps if VARIANTS[settings.variant]["encoding"] else 0
    return {"connectivity": settings.connectivity, "walk_steps": steps}


def batches(graphs: list[GraphData], size: int, shuffle: bool = False) -> GraphBatches:
    return GraphBatches(graphs, batch_size=size, shuffle=shuffle, max_shapes=2)
