"""Each kind of benchmark, as parts to train, validate and test on."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gat.batching import GraphBatches
from gat.data.graph_data import GraphData
from gat.datasets import GraphCollection, drugood, good, motifs, sentiment, size_shift, superpixels, tu
from gat.errors import InputError
from gat.recipes.ciga.settings import kind_of
from gat.runs.scores import ACCURACY, MCC, ROC_AUC, Score


class Benchmark(NamedTuple):
    title: str
    parts: dict[str, Any]  # a `GraphCollection` for each of train, validation and test
    source: str | None = None


def load(settings: Any) -> Benchmark:
    hyper = settings.hyperparameters
    if kind_of(settings.dataset, settings.data) == "spmotif":
        whole = _generate(settings.dataset, settings.bias, hyper.per_class, hyper.symmetric, hyper.uneven_trees)
    else:
        whole = _read(settings.dataset, settings.data)
    if hyper.train_size is None:
        return whole
    samples = {name: _sample(whole.parts[name], hyper.train_size) for name in ("train", "validation")}
    return whole._replace(parts=whole.parts | samples)


def _sample(part: GraphCollection, size: int) -> GraphCollection:
    return part.only(np.sort(np.random.default_rng(0).permutation(len(part))[:size]))


def locate(dataset: str, folder: Path | None) -> Path | None:
    """Returns a dataset's file, or the first of its files. A generated dataset has none."""
    kind = kind_of(dataset, folder)
    if kind == "spmotif":
        return None
    if kind == "sentiment":
        return sentiment.SOURCE.published(sentiment.FILES[dataset.removeprefix("graph-")][0], folder)
    if kind == "cmnist":
        return superpixels.SOURCE.locate(folder)
    file = folder if folder and folder.is_file() else None
    if kind == "good":
        return good.SOURCE.locate(
            file or (dataset if dataset.lower().endswith(".pt") else dataset[len("good-") :]), folder
        )
    if kind == "drugood":
        name = dataset if dataset.lower().endswith(".json") else dataset[len("drugood-") :]
        return file or drugood.SOURCE.locate(name, folder)
    return file or tu.SOURCE.locate(dataset, folder)


def metric(dataset: str, folder: Path | None) -> Score:
    kind, path = kind_of(dataset, folder), locate(dataset, folder)
    if path and (path.suffix.lower() == ".json" or (kind == "good" and "GOODHIV" in path.resolve().parts[-4:-2])):
        return ROC_AUC
    return MCC if kind in ("tu", "drugood") else ACCURACY


@functools.lru_cache(maxsize=1)
def _generate(dataset: str, bias: float, per_class: int, symmetric: bool, uneven_trees: bool) -> Benchmark:
    shift = dataset.removeprefix("spmotif-")
    parts = motifs.spmotif(shift, bias, per_class=per_class, symmetric=symmetric, uneven_trees=uneven_trees)
    return Benchmark(f"SPMotif {shift.title()} at bias {bias:g}", parts)


@functools.lru_cache(maxsize=1)
def _read(dataset: str, folder: Path | None) -> Benchmark:
    kind, path = kind_of(dataset, folder), locate(dataset, folder)
    assert path is not None
    if kind == "cmnist":
        return Benchmark("CMNIST-sp (rebuilt)", superpixels.load_cmnist(path), str(path))
    if kind == "sentiment":
        parts = sentiment.load_sentiment(dataset.removeprefix("graph-"), folder)
        return Benchmark(f"{'Twitter' if dataset == 'twitter' else 'Graph-SST5'} (rebuilt)", parts, str(path))
    if kind == "good":
        folders = path.resolve().parts[-4:-2]  # the set's and the domain's
        title = " ".join([*folders, path.stem.removesuffix("_train")])
        return Benchmark(title, good.load_good(path), str(path))
    if path.suffix.lower() == ".json":
        parts = drugood.load_drugood(path)
        if lopsided := [name for name, part in parts.items() if len(np.unique(np.asarray(part.labels))) < 2]:
            raise InputError(f"{path} has one class in its {lopsided[0]} part. ROC-AUC needs both.")
        return Benchmark(f"DrugOOD {path.stem}", parts, str(path))

    graphs = tu.load_tu(path)
    if len(graphs.classes) < 2 or np.ndim(graphs[0].graph_labels) != 0:
        raise InputError(f"{path} does not give each graph one of several classes. Choose a set that does.")
    parts = size_shift(GraphCollection([_with_node_features(each) for each in graphs], graphs.classes))
    return Benchmark(f"{path.stem} by size", parts, str(path))


def environments(part: GraphCollection, count: int | None, seed: int) -> np.ndarray:
    """Returns each graph's environment, drawn from `count`. With no count they are the data's own, or else two."""
    own = [each.graph_data.get("domain") for each in part]
    if count is None and None not in own and len(set(map(str, own))) > 1:
        return np.unique(list(map(str, own)), return_inverse=True)[1]
    return np.random.default_rng(seed).permutation(len(own)) % (count or 2)


def _with_node_features(data: GraphData) -> GraphData:
    """Returns the graph with features: the nodes' labels, or else their attributes, or else ones."""
    if data.features is not None:
        return data
    return dataclasses.replace(data, features=data.node_data.get("attributes", np.ones((data.graph.num_nodes, 1))))


def batches(part: list[GraphData], batch_size: int, shuffle: bool = False) -> GraphBatches:
    sizes = 2 if shuffle else 1  # each costs a compilation, which takes as long as several epochs
    return GraphBatches(part, batch_size=batch_size, shuffle=shuffle, max_shapes=sizes)


def one_of_each(part: Any) -> dict[str, GraphData]:
    """Returns SPMotif's smallest graph with each motif on each base, by a title that names the two."""
    found: dict[tuple[int, str], GraphData] = {}
    for data, label in sorted(zip(part, part.labels, strict=True), key=lambda pair: pair[0].graph.num_nodes):
        found.setdefault((label, data.graph_data["base"]), data)
    return {f"{list(motifs.MOTIFS)[label]} on a {base}": found[label, base] for label, base in sorted(found)}
