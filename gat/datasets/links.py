"""The published splits of links by Li et al. (2023), known as HeaRT."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.datasets import planetoid
from gat.datasets.locations import Source
from gat.errors import InputError

PARTS = {"train": "train", "validation": "valid", "test": "test"}  # our names, and those in the files'
FEATURES = "features.npy"
MAX_NODES = 2**27
SOURCE = Source(
    "links",
    lambda name: [name.lower()],
    marker="train_pos.txt",
    advice="Get the splits as the README of github.com/Juanhui28/HeaRT says, and put train_pos.txt and the other "
    "files into that folder, or name their folder with --data.",
)


class LinkSplit(NamedTuple):
    data: GraphData  # all links, with their `edge_masks`
    negatives: dict[str, np.ndarray]  # (Q, 2) for each held-out part
    hard_negatives: dict[str, np.ndarray]  # (P, Q, 2) for each part that has them


def load_links(folder: Path) -> LinkSplit:
    """Reads a split. Its features are `features.npy`, or those of the citation graph that names the folder."""
    links = {part: _pairs(folder / f"{name}_pos.txt") for part, name in PARTS.items()}
    negatives = {part: _pairs(folder / f"{PARTS[part]}_neg.txt") for part in list(PARTS)[1:]}
    hard = {}
    for part in negatives:
        if (path := folder / f"heart_{PARTS[part]}_samples.npy").is_file():
            hard[part] = pairs = _array(path)
            if (
                pairs.dtype.kind not in "iu"
                or pairs.shape[::2] != (len(links[part]), 2)
                or pairs.ndim != 3
                or not pairs.size
            ):
                raise InputError(f"{path} must hold integers of shape ({len(links[part])}, negatives, 2).")
    features = None
    if (folder / FEATURES).is_file():
        features = _array(folder / FEATURES)
        if features.ndim != 2 or features.dtype.kind not in "biuf" or not np.isfinite(features).all():
            raise InputError(f"{folder / FEATURES} must hold finite numbers, with a row for each node.")
    elif folder.name.lower() in planetoid.NAMES:
        features = planetoid.load_planetoid(folder.name).features
    every = [*links.values(), *negatives.values(), *hard.values()]
    highest, limit = max(int(each.max()) for each in every), MAX_NODES if features is None else features.shape[0]
    if highest >= limit or min(each.min() for each in every) < 0:
        raise InputError(f"The nodes in {folder} must be numbered from 0 to at most {limit - 1:,}.")
    part_of = np.repeat(list(links), [len(each) for each in links.values()])
    graph = Graph.from_edges(np.concatenate(list(links.values())), highest + 1 if features is None else limit)
    return LinkSplit(GraphData(graph, features, edge_masks={part: part_of == part for part in links}), negatives, hard)


def _pairs(path: Path) -> np.ndarray:
    if not path.is_file():
        raise InputError(
            f"There is no {path}. The folder needs train_pos.txt, and valid_ and test_ pos.txt and neg.txt."
        )
    try:
        with warnings.catch_warnings(action="ignore"):  # of an empty file
            pairs = np.loadtxt(path, np.int64, ndmin=2, encoding="utf-8-sig")
    except (ValueError, OverflowError):
        pairs = np.zeros((0, 0), np.int64)
    if pairs.shape[1] != 2:
        raise InputError(f"{path} must have the numbers of two nodes on each line, and at least one line.")
    return pairs


def _array(path: Path) -> np.ndarray:
    try:
        return np.array(np.lib.format.open_memmap(path, "r"))
    except (ValueError, EOFError):
        raise InputError(f"{path} is truncated, or is not an array that NumPy saved. Replace it.") from None
