"""The three kinds of benchmark, as parts to train, validate and test on."""

import dataclasses
import functools
import sys
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gat.batching import GraphBatches
from gat.datasets import GraphCollection, drugood, motifs, size_shift, tu
from gat.errors import InputError
from gat.graph_data import GraphData
from gat.tasks.ciga.settings import SPMOTIF_WEIGHTS, is_drugood
from gat.tasks.scores import ACCURACY, MCC, ROC_AUC
from gat.training.scores import Score


class Benchmark(NamedTuple):
    title: str
    parts: dict[str, Any]  # of `GraphCollection`
    metric: Score
    source: str | None = None


def load(settings: Any) -> Benchmark:
    hyper = settings.hyperparameters
    return _load(settings.dataset, settings.data, settings.bias, hyper.per_class, hyper.symmetric)


def locate(dataset: str, folder: Path | None) -> Path | None:
    """A dataset's file. A generated one has none."""
    if dataset in SPMOTIF_WEIGHTS:
        return None
    if folder and folder.is_file():
        return folder
    if not is_drugood(dataset):
        return tu.locate(dataset, folder)
    return drugood.locate(dataset if dataset.lower().endswith(".json") else dataset[len("drugood-") :], folder)


@functools.lru_cache(maxsize=1)
def _load(dataset: str, folder: Path | None, bias: float, per_class: int, symmetric: bool) -> Benchmark:
    if (path := locate(dataset, folder)) is None:
        shift = dataset.removeprefix("spmotif-")
        parts = motifs.spmotif(shift, bias, per_class=per_class, symmetric=symmetric)
        return Benchmark(f"SPMotif {shift.title()} at bias {bias:g}", parts, ACCURACY)
    if path.suffix.lower() == ".json":
        with warnings.catch_warnings(record=True, action="always", category=drugood.UnparsedSmilesWarning) as notes:
            parts = drugood.load_drugood(path)
        for note in notes:
            print(note.message, file=sys.stderr)
        if lopsided := [name for name, part in parts.items() if len(np.unique(np.asarray(part.labels))) < 2]:
            raise InputError(f"{path} has one class in its {lopsided[0]} part. ROC-AUC needs both.")
        return Benchmark(f"DrugOOD {path.stem}", parts, ROC_AUC, str(path))

    graphs, labels, classes = tu.load_tu(path)
    if len(classes) < 2 or labels is None or labels.ndim != 1:
        raise InputError(f"{path} does not give each graph one of several classes. Choose a set that does.")
    parts = size_shift(GraphCollection([_with_node_features(each) for each in graphs], labels, classes))
    return Benchmark(f"{path.stem} by size", parts, MCC, str(path))


def _with_node_features(data: GraphData) -> GraphData:
    """The nodes' labels, or else their attributes, or else ones."""
    if data.features is not None:
        return data
    return dataclasses.replace(data, features=data.node_data.get("attributes", np.ones((data.graph.num_nodes, 1))))


def batches(part: GraphCollection, batch_size: int, shuffle: bool = False) -> GraphBatches:
    sizes = 2 if shuffle else 1  # each costs a compilation, which takes as long as several epochs
    return GraphBatches(part.to_data(), batch_size=batch_size, shuffle=shuffle, max_shapes=sizes)


def one_of_each(part: Any) -> dict[str, GraphData]:
    """Of SPMotif: the smallest graph with each motif on each base."""
    found: dict[tuple[int, str], GraphData] = {}
    for data, label in sorted(zip(part.graphs, part.labels, strict=True), key=lambda pair: pair[0].graph.num_nodes):
        found.setdefault((label, data.graph_data["base"]), data)
    return {f"{list(motifs.MOTIFS)[label]} on a {base}": found[label, base] for label, base in sorted(found)}
