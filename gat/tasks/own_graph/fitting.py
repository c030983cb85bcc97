"""One seed of `gat train`: a random split, and the networks that are compared on it."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from gat.batching import SampledBatches, WholeGraph
from gat.graph import Graph
from gat.graph_data import GraphData
from gat.models.tabular import TableNetwork
from gat.tables import targets
from gat.tables.dataset import Columns
from gat.tables.joining import Joined
from gat.tasks.own_graph import objective
from gat.tasks.own_graph.objective import LABEL_LOSS
from gat.tasks.own_graph.predictor import LOCAL_MODEL, MODEL
from gat.training import report
from gat.training.options import Training
from gat.training.report import Run, say
from gat.training.scores import Scores
from gat.training.trainer import Experiment, Trainer

# The rivals in the table and in the JSON.
BLIND, GUESS, ANY_GRAPH = "without the graph", "commonest class or median", "without places, as on a new graph"


class Fitted(NamedTuple):
    run: Run
    prediction: objective.Prediction  # for every node
    out: Path | None  # the folder of its checkpoint and its best model
    implementation: str

    @property
    def validation_loss(self) -> float:
        return self.run.history[self.run.best_epoch - 1][LABEL_LOSS.on_validation]


class Trial(NamedTuple):
    models: dict[str, Fitted]  # those to keep, by file name
    best: Fitted  # the one of them for this graph
    rivals: dict[str, Scores]  # on the test nodes
    counts: dict[str, int]  # of the nodes in each part of the split


def trial(
    settings: Any, joined: Joined, columns: Columns, features: dict[str, Any], seed: int, out: Path | None
) -> Trial:
    """`features` are those of each model to try, by its file name."""
    labels, goals = columns.labels, objective.as_goals(columns.labels, columns.targets)
    masks = targets.split(labels, columns.targets, seed)
    counts = {name: int(mask.sum()) for name, mask in masks.items()}
    if seed == settings.run.seed:
        parts = ", ".join(f"{count:,} {name}" for name, count in counts.items())
        say(f"Split at random: {parts}; {len(labels) - sum(counts.values()):,} without a label.")

    def fitted(title: str, x: Any, edges: Any) -> Fitted:
        data = GraphData(Graph.from_edges(edges, len(labels)), x, goals, masks=masks)
        if joined.relation_names and len(edges):
            data = dataclasses.replace(data, relations=joined.relations, relation_names=joined.relation_names)
        return fit(title, settings, data.with_self_loops(), columns, seed, out and out / title.replace(" ", "-"))

    best = fitted("with the graph", features[MODEL], joined.edges)
    models, rivals = {MODEL: best}, {}
    if LOCAL_MODEL in features:
        local = fitted("with positions", features[LOCAL_MODEL], joined.edges)
        if local.validation_loss < best.validation_loss:
            models[LOCAL_MODEL], rivals[ANY_GRAPH], best = local, best.run.scores["test"], local

    tested, usual = labels[masks["test"]], objective.usual_values(labels[masks["train"]], columns.targets)
    guess = objective.scores(np.broadcast_to(usual, tested.shape), tested, columns.targets)
    blind = fitted(BLIND, columns.x, []).run.scores["test"] if columns.x.shape[1] else guess
    return Trial(models, best, rivals | {BLIND: blind, GUESS: guess}, counts)


def fit(title: str, settings: Any, data: GraphData, columns: Columns, seed: int, out: Path | None) -> Fitted:
    fitting, sampling = settings.fitting, settings.sampling

    def new_model() -> keras.Model:
        return TableNetwork(
            sum(target.width for target in columns.targets),
            **settings.size.as_arguments(),
            input_dropout=fitting.input_dropout,
            dropout_rate=fitting.dropout,
            weight_decay=fitting.weight_decay,
            num_relations=len(data.relation_names) if data.relation_names else None,
            implementation=fitting.implementation,
        )

    def compile_model(model: keras.Model) -> None:
        loss = objective.loss(columns.targets)
        without_penalty = keras.metrics.MeanMetricWrapper(loss, LABEL_LOSS.name)
        model.compile(keras.optimizers.Adam(fitting.learning_rate), loss, metrics=[without_penalty])

    @functools.cache
    def predict(model: keras.Model) -> objective.Prediction:
        outputs = model.predict_by_layer(data) if sampling.fanout else model.predict_on_batch(data)
        return objective.decode(outputs, columns.targets)

    def score(model: keras.Model) -> dict[str, Scores]:
        tested = predict(model).values[data.masks["test"]], columns.labels[data.masks["test"]], columns.targets
        return {"test": objective.scores(*tested), **objective.scores_apart(*tested)}

    train = (
        SampledBatches(data, fanout=sampling.fanout, batch_size=sampling.seeds_per_step, shuffle=True, seed=seed)
        if sampling.fanout
        else WholeGraph(data)
    )
    experiment = Experiment(
        title=title, new_model=new_model, compile=compile_model, train=train, watch=[LABEL_LOSS], score=score
    )
    training = Training(epochs=fitting.epochs, patience=fitting.patience)
    trainer = Trainer(experiment, training, settings.saving, settings.devices.distributed)
    run = trainer.run(seed, out, label=f"seed {seed}, {title}")
    return Fitted(run, predict(trainer.model), out, report.implementation(trainer.model))
