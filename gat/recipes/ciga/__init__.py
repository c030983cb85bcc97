"""`gat ciga`: graph classification under a shift of distribution, with CIGA or one of its baselines."""

import dataclasses
from typing import Any

import keras
import numpy as np
from matplotlib.figure import Figure

from gat import plots
from gat.batching import GraphBatches
from gat.models import CIGA, baselines
from gat.models.classifier import GraphClassifier
from gat.ops import invariance
from gat.recipes.ciga import data, scores
from gat.recipes.ciga.settings import METHODS_WITH, Settings
from gat.runs.command_line import CommandLine
from gat.runs.experiment import run_experiment
from gat.runs.scores import Scores
from gat.runs.settings import changed, values
from gat.runs.trainer import Experiment, Trainer

SCORING_BATCH = 128


def run(command: CommandLine) -> None:
    run_experiment(command.task, command.parse_recipe({"default": Settings()}).resolved(), prepare)


def prepare(task: str, settings: Any) -> Experiment:
    """Returns the experiment for `Settings` that have been resolved."""
    benchmark, hyper = data.load(settings), settings.hyperparameters
    parts, metric = benchmark.parts, data.metric(settings.dataset, settings.data)
    labels = parts["train"].labels
    train = data.batches(parts["train"], hyper.batch_size, shuffle=True)
    sets = {name: data.batches(parts[name], SCORING_BATCH) for name in ("validation", "test")}
    has_motifs = "motif" in parts["test"][0].edge_data and settings.method in ("cigav1", "cigav2", "dir")

    def compile_model(model: keras.Model) -> None:
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        optimizer = keras.optimizers.Adam(hyper.learning_rate, epsilon=1e-8)
        model.compile(optimizer, loss, metrics=[scores.new_metric(metric, model.output_dim)])

    def score(model: keras.Model) -> dict[str, Scores]:
        found = {name: {metric: scores.exact(metric, parts[name].labels, model.predict(sets[name]))} for name in sets}
        if has_motifs:
            found["test"] |= scores.motif_match(parts["test"], model.subgraph(sets["test"]))
        return found

    def grouped(seed: int) -> GraphBatches:
        """Returns the training graphs, each labelled with its class and its group."""
        if settings.method in ("cnc", "eiil"):
            reference.run(seed)
            logits = reference.model.predict(train)
            groups = logits.argmax(axis=1) != labels if settings.method == "cnc" else environments(labels, logits)
        else:
            groups = data.environments(parts["train"], hyper.environments, seed)
        both = np.stack([labels, groups], axis=1).astype(np.int32)
        graphs = [dataclasses.replace(each, graph_labels=row) for each, row in zip(parts["train"], both, strict=True)]
        return data.batches(graphs, hyper.batch_size, shuffle=True)

    def figure(model: keras.Model) -> Figure:
        examples = data.one_of_each(parts["test"])
        chosen = model.subgraph(list(examples.values()))
        panels = {
            name: (each.graph, own.chosen, each.edge_data["motif"])
            for (name, each), own in zip(examples.items(), chosen, strict=True)
        }
        return plots.subgraphs(panels)

    if settings.method in ("cnc", "eiil"):
        plain = changed(settings, method="erm", epochs=min(hyper.reference_epochs, settings.training.epochs))
        reference = Trainer(dataclasses.replace(prepare(task, plain), score=lambda model: {}), plain.training)
    return Experiment(
        title=f"{benchmark.title}, {settings.method}",
        data=benchmark.source,
        new_model=lambda: untrained(settings, len(parts["train"].classes), len(train)),
        compile=compile_model,
        train=train,
        train_for=grouped if settings.method in ("irm", "vrex", "ib-irm", "eiil", "cnc") else None,
        validation=sets["validation"],
        watch=[metric],
        grace=hyper.grace,
        ties_count=hyper.ties == "latest",
        score=score,
        figure=figure if has_motifs else None,
        figure_name="subgraphs.png",
    )


def untrained(settings: Any, classes: int, steps_per_epoch: int) -> GraphClassifier:
    method, own = settings.method, {name for name, methods in METHODS_WITH.items() if settings.method in methods}
    names = {"backbone", "units", "pooling", "implementation", *own} - {"reference_epochs", "environments"}
    options = {name: value for name, value in values(settings).items() if name in names and value is not None}
    options |= {"num_layers": settings.hyperparameters.layers, "dropout_rate": settings.hyperparameters.dropout}
    if method in ("cigav1", "cigav2"):
        return CIGA(classes, version=int(method[-1]), **options)
    if method == "dir":
        return baselines.DIR(classes, steps_per_epoch=steps_per_epoch, **options)
    if method in ("asap", "gib"):
        return (baselines.ASAP if method == "asap" else baselines.GIB)(classes, **options)
    return baselines.Penalised(classes, method="irm" if method == "eiil" else method, **options)


def environments(labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Returns EIIL's split (Creager et al., 2021), under which a reference model is least invariant.

    With soft shares q, the penalty is (Σ q g)² + (Σ (1 − q) g)², for each graph's gradient g. It is convex in q, so
    nothing need be learned: it is greatest with the positive g on one side and the rest on the other.
    """
    return keras.ops.convert_to_numpy(invariance.scale_gradients(labels, keras.ops.convert_to_tensor(logits))) > 0
