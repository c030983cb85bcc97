"""The processed files of GOOD's sets for classifying graphs (Gui et al., 2022)."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.datasets import pickles
from gat.datasets.collection import GraphCollection
from gat.datasets.locations import Source
from gat.errors import InputError

FOLDERS = {"motif": "GOODMotif", "cmnist": "GOODCMNIST", "hiv": "GOODHIV", "sst2": "GOODSST2", "twitter": "GOODTwitter"}
DOMAINS: dict[str, tuple[str, ...]] = {
    "motif": ("basis", "size"),
    "cmnist": ("color", "background"),
    "hiv": ("scaffold", "size"),
}
DOMAINS |= {"sst2": ("length",), "twitter": ("length",)}
TRAINING_FILES = {
    f"{dataset}-{domain}-{shift}": f"{FOLDERS[dataset]}/{domain}/processed/{shift}_train.pt"
    for shift in ("covariate", "concept", "no_shift")
    for dataset, domains in DOMAINS.items()
    for domain in domains
}
SOURCE = Source(
    "good",
    lambda name: [TRAINING_FILES[name]],
    list(TRAINING_FILES),
    advice="Download the set as GOOD's README says, and unpack it there.",
)
PARTS = {"train": "train", "validation": "val", "test": "test"}
MAX_BYTES, MAX_CATEGORIES = 2**33, 1000

Arrays = dict[str, np.ndarray]


def load_good(name: str | Path, folder: str | Path | None = None) -> dict[str, GraphCollection]:
    """Reads "train", and the out-of-distribution "validation" and "test" graphs.

    Whole-number features, as GOOD-HIV's atoms and bonds have, become one-hot. A training graph's `graph_data["domain"]`
    is its environment. The files are pickles, of which only tensors and plain containers are loaded.
    It has been tested only on files of this shape, and not on GOOD's own.

    Args:
        name: A file such as `GOODMotif/basis/processed/covariate_train.pt`, or its name, "motif-basis-covariate".
        folder: Where a name is looked for. By default `good/` in `GAT_DATA` or the data folder.
    """
    train = SOURCE.locate(name, folder)
    if not train.name.endswith("_train.pt"):
        raise InputError(f"{train} is no training file of GOOD's. Name one such as processed/covariate_train.pt.")
    files = {part: train.with_name(f"{train.name.removesuffix('train.pt')}{end}.pt") for part, end in PARTS.items()}
    stored = {part: _read(file) for part, file in files.items()}
    try:
        features = stored["train"][0].keys() & {"x", "edge_attr"}
        categories = {key: _categories([arrays[key] for arrays, _ in stored.values()]) for key in features}
        classes = np.unique(np.concatenate([_labels(*each) for each in stored.values()]))
        return {
            part: GraphCollection(_graphs(*each, categories, classes), classes.tolist())
            for part, each in stored.items()
        }
    except (KeyError, IndexError, ValueError) as error:
        cause = f"one lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(
            f"{train} and the files beside it are not a GOOD set with a class for each graph: {cause}. "
            f"Use one of {', '.join(FOLDERS.values())}."
        ) from None


def _read(path: Path) -> tuple[Arrays, Arrays]:
    """Returns all graphs' arrays end to end, and where each graph's rows start in them."""
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is missing, or is over {MAX_BYTES >> 30} GiB. Unpack GOOD's archive again.")
    try:
        data, starts = pickles.load_torch(path)[:2]
        fields = data if isinstance(data, dict) else vars(data)
        fields = vars(fields["_store"])["_mapping"] if "_store" in fields else fields
        wanted = [key for key in ("x", "edge_index", "edge_attr", "y", "env_id") if fields.get(key) is not None]
        return {key: np.asarray(fields[key]) for key in wanted}, {key: np.asarray(starts[key]) for key in wanted}
    except (pickle.UnpicklingError, zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{path} is damaged, or holds more than the tensors of many PyG graphs. Unpack GOOD's archive again."
        ) from None


def _categories(arrays: list[np.ndarray]) -> np.ndarray | None:
    """Returns how many values each column takes, or None if the features are not whole numbers."""
    if arrays[0].ndim != 2 or arrays[0].dtype.kind != "i":
        return None
    return np.max([each.max(axis=0, initial=0) for each in arrays], axis=0) + 1


def _labels(arrays: Arrays, starts: Arrays) -> np.ndarray:
    labels = arrays["y"].ravel()
    if len(labels) != len(starts["x"]) - 1 or (labels != labels.round()).any():
        raise ValueError("the labels are not one whole number for each graph")
    return labels.astype(int)


def _graphs(arrays: Arrays, starts: Arrays, categories: dict[str, Any], classes: np.ndarray) -> list[GraphData]:
    def split(key: str) -> list[np.ndarray]:
        rows, counts = arrays[key], categories[key]
        if counts is not None:
            if counts.max() > MAX_CATEGORIES or rows.min(initial=0) < 0:
                raise ValueError(f"the whole numbers of {key} are not from 0 to {MAX_CATEGORIES - 1}")
            rows = np.hstack(
                [column[:, None] == np.arange(count) for column, count in zip(rows.T, counts, strict=True)]
            )
        return np.split((rows[:, None] if rows.ndim == 1 else rows).astype(np.float32), starts[key][1:-1])

    nodes, edges = split("x"), np.split(arrays["edge_index"].T, starts["edge_index"][1:-1])
    by_edge: list[Any] = split("edge_attr") if "edge_attr" in arrays else [None] * len(nodes)
    domains = arrays["env_id"].ravel().tolist() if "env_id" in arrays else [None] * len(nodes)
    labels = np.searchsorted(classes, _labels(arrays, starts)).astype(np.int32)
    graphs = []
    for x, pairs, features, domain, label in zip(nodes, edges, by_edge, domains, labels, strict=True):
        graph = Graph.from_edges(pairs, len(x))
        graphs.append(GraphData(graph, x, edge_features=features, graph_data={"domain": domain}, graph_labels=label))
    return graphs
