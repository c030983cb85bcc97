"""Entity classification on AIFB, MUTAG or another RDF graph, with relational attention."""

import dataclasses
from typing import Literal

import keras
import numpy as np

from gat.batching import WholeGraph
from gat.data.graph_data import GraphData
from gat.datasets import rdf
from gat.errors import InputError
from gat.models import RelationalGraphAttentionNetwork
from gat.recipes.flags import DataPath, Size
from gat.recipes.step_metrics import compile_for_classes, evaluate
from gat.runs.command_line import CommandLine
from gat.runs.experiment import run_experiment
from gat.runs.options import Runs, Saving, Training
from gat.runs.scores import ACCURACY, LOSS
from gat.runs.settings import Amount, Count, Rate, Whole, flag, group
from gat.runs.trainer import Experiment

FOLDS = 5


@group
class Settings:
    data: DataPath = None
    logits: Literal["additive", "multiplicative"] = "additive"
    """How an edge is scored."""
    softmax: Literal["within", "across"] = "within"
    """Normalise within each relation (WIRGAT), or across them (ARGAT), which on AIFB has other defaults."""
    cardinality: Literal["none", "additive", "scaled", "f-additive", "f-scaled"] = "none"
    """How a node's number of neighbours enters its sum."""
    key_units: Count = 4
    """The width of queries and keys, for multiplicative logits."""
    embedding_dim: Count = 32
    """The width of a node's learned embedding."""
    embeddings_by_relation: bool = False
    """Learn a vector for each node and relation instead, as the method's authors do."""
    bases: Whole = 0
    """Mix each relation's matrix from this many shared ones; 0 for none."""
    blocks: Whole = 0
    """Make the hidden layers' matrices block-diagonal, with this many blocks; 0 for none."""
    min_degree: Whole = 0
    """Nodes with fewer triples than this share one embedding, and so do all labelled nodes unless it is 0."""
    dropout: Rate = 0.5
    """The rate of dropout on each layer's inputs."""
    attention_dropout: Rate = 0.3
    """The rate of dropout on the attention coefficients."""
    learning_rate: Amount = 0.01
    """Adam's learning rate."""
    weight_decay: Amount = 5e-4
    """λ in the penalty λ/2 · Σw², over the relations' matrices."""
    fold: Literal[0, 1, 2, 3, 4] | None = None
    """Hold this fifth of the training labels out, to stop on and to score. By default all are trained on."""
    entity_column: str | None = None
    """The split tables' column of IRIs. By default the first that names a node."""
    label_column: str | None = None
    """Their column of classes. By default the one whose name starts with `label`, else the last."""
    size: Size = Size(layers=2, heads=1, units=32)
    training: Training = Training(epochs=30, patience=30)
    run: Runs = Runs()
    saving: Saving = Saving()


# MUTAG's atoms and bonds occur once each, so what counts is how many a compound has of each kind.
MUTAG = Settings(
    cardinality="scaled",
    min_degree=20,
    embedding_dim=16,
    dropout=0.1,
    attention_dropout=0.0,
    weight_decay=5e-3,
    size=Size(layers=2, heads=1, units=16),
    training=Training(epochs=40, patience=40),
)


# One softmax over all of a node's edges dilutes each message, and the authors' first layer makes up for some of that.
AIFB_ACROSS = Settings(
    softmax="across",
    embeddings_by_relation=True,
    min_degree=2,
    attention_dropout=0.0,
    learning_rate=0.03,
    weight_decay=0.0,
    size=Size(layers=2, heads=4, units=16),
)
SHARED_EMBEDDING_FLAGS = {"embedding_dim", "blocks"}  # they mean nothing with an embedding for each relation


def run(command: CommandLine) -> None:
    recipes = {"within": MUTAG if command.task == "mutag" else Settings()}
    if shared := SHARED_EMBEDDING_FLAGS & command.given.keys():
        if "embeddings_by_relation" in command.given:
            raise InputError(f"{flag(min(shared))} does not go with --embeddings-by-relation. Drop one.")
    elif command.task == "aifb":
        recipes["across"] = AIFB_ACROSS
    run_experiment(command.task, command.parse_recipe(recipes, chosen_by="softmax"), prepare)


def prepare(task: str, settings: Settings) -> Experiment:
    if task == "rdf" and not settings.data:
        raise InputError("Name the set with --data: `bgs`, `am`, or a folder of your own.")
    path = rdf.unpacked(settings.data or task)
    path = next((each for each in (path / "rdf" / task, path / task) if each.is_dir()), path)
    if not path.is_dir():
        raise InputError(f"--data takes the folder that holds {path.name}, trainingSet.tsv and testSet.tsv.")
    data = rdf.load_rdf(path, entity_column=settings.entity_column, label_column=settings.label_column)
    masks = split(data.labels, data.masks, settings.fold)
    data = with_embedding_ids(dataclasses.replace(data, masks=masks), settings.min_degree)

    def new_model() -> keras.Model:
        return RelationalGraphAttentionNetwork(
            len(data.graph_data["classes"]),
            int(data.relations.max()) + 1,
            **settings.size.as_arguments(),
            num_embeddings=int(data.features.max()) + 1,
            embedding_dim=settings.embedding_dim,
            embeddings_by_relation=settings.embeddings_by_relation,
            logits=settings.logits,
            softmax=settings.softmax,
            cardinality=None if settings.cardinality == "none" else settings.cardinality,
            key_units=settings.key_units if settings.logits == "multiplicative" else 1,
            num_bases=settings.bases or None,
            num_blocks=settings.blocks or None,
            dropout_rate=settings.dropout,
            attention_dropout=settings.attention_dropout,
            weight_decay=settings.weight_decay,
            implementation=settings.training.implementation,
        )

    sets = {name: WholeGraph(data, mask=name, hops=settings.size.layers) for name in masks}
    return Experiment(
        title=path.resolve().name if task == "rdf" else task.upper(),
        data=str(path),
        new_model=new_model,
        compile=lambda model: compile_for_classes(model, keras.optimizers.Adam(settings.learning_rate, epsilon=1e-8)),
        train=sets["train"],
        validation=sets.get("validation", sets["train"]),
        watch=[LOSS],
        score=lambda model: {name: evaluate(model, part, ACCURACY) for name, part in sets.items()},
    )


def with_embedding_ids(data: GraphData, min_degree: int) -> GraphData:
    """Returns the data with self-loops, and with the number of each node's embedding as its features."""
    has_embedding = np.bincount(data.graph.receivers, minlength=data.graph.num_nodes) >= min_degree
    has_embedding &= (data.labels < 0) | (min_degree == 0)
    ids = np.where(has_embedding, np.cumsum(has_embedding, dtype=np.int32), 0)  # the other nodes share embedding 0
    return dataclasses.replace(data, features=ids).with_self_loops()


def split(labels: np.ndarray, masks: dict[str, np.ndarray], fold: int | None) -> dict[str, np.ndarray]:
    """Returns the masks with a fold held out. Folds are the same in every run, and have their share of each class."""
    if fold is None:
        return masks
    nodes = np.random.default_rng(0).permutation(np.flatnonzero(masks["train"]))
    if len(nodes) < FOLDS:
        raise InputError(f"--fold needs {FOLDS} training labels or more; there are {len(nodes)}.")
    held_out = np.isin(np.arange(len(labels)), nodes[np.argsort(labels[nodes], kind="stable")][fold::FOLDS])
    return {"train": masks["train"] & ~held_out, "validation": held_out, "test": masks["test"]}
