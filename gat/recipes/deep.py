"""What `heterophilous` and `hgb` share: a deep `GAT` on one whole graph, with a split for each seed."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import keras
import numpy as np
import tyro

from gat.batching import WholeGraph
from gat.data.graph_data import GraphData
from gat.errors import InputError
from gat.models import GAT
from gat.recipes.blocks import Optimizer
from gat.recipes.flags import Size
from gat.recipes.step_metrics import evaluate
from gat.runs import folder
from gat.runs.command_line import CommandLine
from gat.runs.experiment import run_experiment
from gat.runs.options import Training
from gat.runs.scores import Score, Scores
from gat.runs.settings import Adjustable, Count, Rate, changed, group, values
from gat.runs.trainer import Experiment

SCORED = ("validation", "test")
MAX_LABEL_ENTRIES = 2**28  # nodes × classes


@group
class Network:
    """What a block of the network holds. It is --heads times --units wide."""

    attention: Literal["gat", "gatv2", "dot"] = "gatv2"
    """How an edge is scored."""
    separate_self: bool = False
    """Keep a node's own vector apart from its neighbours' sum."""
    normalization: Literal["layer", "batch", "none"] = "layer"
    """The normalisation before each part of a block."""
    balance_relations: bool = True
    """Where edges have relations, start each one with the same share of a node's attention."""
    feed_forward: Literal["none", "mlp", "boom"] = "none"
    """A second part of each block, after the attention."""
    activation: Literal["gelu", "relu", "elu", "silu"] = "gelu"
    """The activation after the attention."""
    dropout: Rate = 0.2
    """The rate of dropout on the inputs of each part of a block."""
    input_dropout: Rate | None = 0.0
    """The rate of dropout on the features. None is 0.7 for 256 features or more, and else 0."""
    attention_dropout: Rate = 0.0
    """The rate of dropout on the attention coefficients."""

    def model(self, output_dim: int, size: Size, implementation: str, kind: type[GAT] = GAT) -> GAT:
        return kind(
            output_dim,
            size.heads * size.units,
            size.layers,
            size.heads,
            attention=self.attention,
            separate_self=self.separate_self,
            balance_relations=self.balance_relations,
            normalization=None if self.normalization == "none" else self.normalization,
            feed_forward=None if self.feed_forward == "none" else self.feed_forward,
            activation=self.activation,
            dropout_rate=self.dropout,
            input_dropout=self.input_dropout,
            attention_dropout=self.attention_dropout,
            implementation=implementation,
        )


@group
class Recipe:
    """All that decides a run but its seed."""

    data: Annotated[Adjustable[str | None], tyro.conf.arg(metavar="NAME|PATH")] = None
    """A dataset's name, or any file of its format. The name chooses the defaults of the other flags."""
    self_loops: bool = False
    """Let each node attend to itself too."""
    label_smoothing: Rate = 0.0
    """How far the labels are smoothed in the cross-entropy."""
    validate_every: Adjustable[Count] = 1
    """Epochs from one validation to the next. The first and the last are validated too."""
    size: Size = Size(layers=3, heads=4, units=16)
    network: Network = Network()
    optimization: Optimizer = Optimizer(optimizer="adam", learning_rate=0.005)
    training: Training = Training(epochs=500, patience=200)


def dataset_name(data: str) -> str:
    """Returns a name that is the same whether a dataset is given by its name or by its path."""
    return Path(data).stem.lower().replace("-", "_")


def recipe_name(data: str | None, recipes: Collection[str]) -> str:
    """Returns the recipe's name for a dataset, or for a file or folder that is named after one."""
    return next((each for each in recipes if each.lower() == dataset_name(data or "")), "default")


def run(command: CommandLine, kind: type, recipes: Mapping[str, Any], prepare: Callable[..., Experiment]) -> None:
    """Trains the data's recipe as the flags change it. `kind` is the recipe's class with the runs' flags added."""
    defaults = {name: kind(**vars(recipe)) for name, recipe in recipes.items()}
    settings = located(command.parse_recipe(defaults, "data", name_of=lambda data: recipe_name(data, recipes)), recipes)
    if settings.saving.resume or settings.saving.evaluate:
        out = settings.run.out or folder.latest(command.task)
        check_same_dataset(out, folder.saved_settings(out, command.task), settings.data)
    run_experiment(command.task, settings, lambda *_: prepare(settings, settings.run.seeds), always_save=True)


def check_same_dataset(out: Path, stored: dict[str, Any], data: str) -> None:
    """Refuses to continue on other data. The file may have moved, but must keep its name."""
    if dataset_name(stored.get("data", data)) != dataset_name(data):
        folder.check_same_settings(out, stored, {"data": data})


def located(settings: Any, names: Collection[str]) -> Any:
    """Returns the settings with `data` as one of the `names`, or as a path that holds in any working directory."""
    data = values(settings)["data"]
    if not data:
        examples = ", ".join(name for name in names if name != "default")
        raise InputError(f"Name the data with --data: {examples}, or a file of their format.")
    if name := next((each for each in names if each.lower() == data.lower() != "default"), None):
        return changed(settings, data=name)
    path = Path(data).expanduser()
    return changed(settings, data=str(path.resolve())) if path.exists() else settings


def experiment(
    recipe: Recipe,
    path: Path,
    data: GraphData,
    masks_for: Callable[[int], dict[str, np.ndarray]],
    first_seed: int,
    *,
    loss: Any,
    new_metrics: Callable[[], list[keras.Metric]],
    scores: Sequence[Score],
    watch: Score,
    references: Mapping[str, Mapping[str, Scores]],
) -> Experiment:
    """Returns the first seed's experiment. `data` has rows of 0 and 1 as labels, and `references` are by dataset."""
    data = data.with_self_loops() if recipe.self_loops else data
    rivals = references.get(recipe_name(str(path), references))

    def compile_model(model: keras.Model) -> None:
        model.compile(recipe.optimization.new_optimizer(recipe.training.epochs), loss, metrics=new_metrics())

    def for_seed(seed: int) -> Experiment:
        graph = WholeGraph(dataclasses.replace(data, masks=masks_for(seed)))
        return Experiment(
            title=path.stem,
            data=str(path),
            new_model=lambda: recipe.network.model(data.labels.shape[1], recipe.size, recipe.training.implementation),
            compile=compile_model,
            train=graph,
            watch=[watch],
            validate_every=recipe.validate_every,
            score=lambda model: {part: evaluate(model, graph, *scores, mask=part) for part in SCORED},
            references={"test": dict(rivals)} if rivals else {},
            for_seed=for_seed,
        )

    return for_seed(first_seed)


def one_hot(labels: np.ndarray, path: Path) -> np.ndarray:
    """Returns a column for each class that a node has, in the order of their numbers."""
    classes = np.unique(labels[labels >= 0])
    if len(classes) < 2:
        raise InputError(f"All the labelled nodes of {path} are of one class, so there is nothing to learn.")
    if len(classes) * len(labels) > MAX_LABEL_ENTRIES:
        raise InputError(f"{path}: {len(classes):,} classes are too many for {len(labels):,} nodes.")
    return (labels[:, None] == classes).astype(np.float32)
