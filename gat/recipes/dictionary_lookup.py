"""The GATv2 paper's task. One GATv2 head solves it. One GAT head cannot: it ranks the keys alike for every query."""

from typing import Annotated

import keras
import numpy as np
from matplotlib.figure import Figure

from gat import plots
from gat.batching import GraphBatches
from gat.datasets import dictionaries
from gat.errors import InputError
from gat.models import GraphAttentionNetworkInductive
from gat.recipes.flags import Attention, DataPath
from gat.recipes.step_metrics import compile_for_classes, evaluate
from gat.runs.command_line import CommandLine
from gat.runs.experiment import run_experiment
from gat.runs.options import Runs, Saving, Training
from gat.runs.scores import ACCURACY, LOSS
from gat.runs.settings import Amount, Count, Range, group
from gat.runs.trainer import Experiment

MAX_EDGES = 50_000_000


@group
class Settings:
    attention: Attention = "gatv2"
    keys: Annotated[int, Range(at_least=3)] = 10
    """Entries in a dictionary, 3 or more."""
    dictionaries: Annotated[int, Range(at_least=3)] = 4000
    """How many different ones to draw, at most. A tenth are for validation and a tenth for the test."""
    heads: Count = 1
    """Attention heads."""
    units: Count = 128
    """The width of a head."""
    batch_size: Count = 100
    """Dictionaries in a step."""
    learning_rate: Amount = 0.003
    """Adam's learning rate."""
    data: DataPath = None
    training: Training = Training(epochs=20, patience=20)
    run: Runs = Runs()
    saving: Saving = Saving()


def run(command: CommandLine) -> None:
    run_experiment(command.task, command.parse_recipe({"default": Settings()}), prepare)


def prepare(task: str, settings: Settings) -> Experiment:
    keys = settings.keys
    if settings.data:
        raise InputError("The dictionaries are generated, so there is no --data to read.")
    if settings.dictionaries * keys**2 > MAX_EDGES:
        raise InputError(f"That makes more than {MAX_EDGES:,} edges. Lower --keys or --dictionaries.")
    values = dictionaries.permutations(keys, settings.dictionaries)
    tenth = max(1, len(values) // 10)

    def batches(part: np.ndarray, shuffle: bool = False) -> GraphBatches:
        starts = range(0, len(part), settings.batch_size)
        graphs = [dictionaries.joined(part[at : at + settings.batch_size]) for at in starts]
        return GraphBatches(graphs, shuffle=shuffle, max_shapes=1)

    def new_model() -> keras.Model:
        # An embedding, one attention layer and a linear output. With no skip, a query knows only what it attends to.
        return GraphAttentionNetworkInductive(
            keys,
            units_per_head=settings.units,
            num_heads=settings.heads,
            num_layers=1,
            attention=settings.attention,
            share_weights=False,
            activation="relu",
            use_layer_norm=False,
            use_dense=False,
            residual=False,
            implementation=settings.training.implementation,
        )

    def figure(model: keras.Model) -> Figure:
        (alpha,) = plots.trace(model, dictionaries.joined(values[:1])).attention
        return attention_table(f"{title}: a test dictionary", alpha.mean(axis=1).reshape(keys, keys))

    title = f"Dictionary lookup with {'GATv2' if settings.attention == 'gatv2' else 'GAT'}"
    scored = {"test": batches(values[:tenth]), "train": batches(values[2 * tenth :], shuffle=True)}
    return Experiment(
        title=title,
        new_model=new_model,
        compile=lambda model: compile_for_classes(model, keras.optimizers.Adam(settings.learning_rate)),
        train=scored["train"],
        validation=batches(values[tenth : 2 * tenth]),
        watch=[LOSS],
        score=lambda model: {name: evaluate(model, part, ACCURACY) for name, part in scored.items()},
        references={"test": {"chance": {ACCURACY: 1 / keys}}},
        figure=figure,
    )


def attention_table(title: str, attention: np.ndarray) -> Figure:
    """Draws a (queries, keys) matrix of attention, whose rows sum to 1."""
    figure = Figure(figsize=(5.6, 4.6), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(attention, cmap="Blues", vmin=0), label="attention")
    axes.set(xlabel="key", ylabel="query")
    axes.locator_params(integer=True)
    figure.suptitle(title)
    return figure
