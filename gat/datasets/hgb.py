"""Graphs with several types of node, in the format of the Heterogeneous Graph Benchmark (Lv et al., 2021)."""

import contextlib
import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np

from gat.data.blocks import block_diagonal
from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.datasets import hgb_files
from gat.datasets.hgb_files import Labels, Nodes
from gat.datasets.locations import Source
from gat.errors import InputError, check_choice

SOURCE = Source(
    "hgb",
    lambda name: [stem + suffix for stem in (name, name.lower(), name.upper()) for suffix in (".zip", "")],
    ("DBLP", "IMDB", "ACM", "Freebase"),
    marker="**/node.dat",
    advice="Get it by the link at https://github.com/THUDM/HGB, and put it there.",
)
SPLITS = {"train": "label.dat", "test": "label.dat.test"}
MAX_LABEL_ENTRIES = 2**30  # nodes × classes, where a node has several labels


def load_hgb(name: str | Path, *, features: str = "all") -> GraphData:
    """Reads `node.dat`, `link.dat`, `label.dat` and `label.dat.test`. Node i is the one with id i.

    Types and relations are numbered in the files' order of numbers, and named from `info.dat` where it can be
    understood, else by those numbers, as text. If some link of a relation is not listed in the other direction too,
    that relation gets a reverse, as in `GraphData.with_reverse_edges`.

    Args:
        name: "DBLP", "IMDB", "ACM" or "Freebase", which is looked for as `hgb/NAME.zip`; or a zip file or a folder.
        features: Which types keep their features: "all", those that are "labelled", or "none". The rest have no
            columns, and `with_identities()` gives them some.

    Returns:
        `labels` are class numbers with −1 for none; or, if any node has several, rows of 0 and 1 with NaN for none.
        `masks` are "train" and "test". There are `edge_weights` unless all are 1.
    """
    check_choice("features", features, ("all", "labelled", "none"))
    with hgb_files.opened(SOURCE.locate(name)) as files:
        nodes = hgb_files.read_nodes(files)
        splits = {split: hgb_files.read_labels(files, member, nodes) for split, member in SPLITS.items()}
        edges, kinds, weights = hgb_files.read_links(files, len(nodes.types))
        labels, masks = _labels_and_masks(splits, len(nodes.types))
        labelled = nodes.types[masks["train"] | masks["test"]]
        kept = {"all": nodes.types, "labelled": labelled, "none": labelled[:0]}[features]
        x = _features(files, nodes, set(kept.tolist()))
        info = _info(files)

    numbers, node_types = np.unique(nodes.types, return_inverse=True)
    type_names = _names([_entry(info, "node.dat", "node type", str(number)) for number in numbers], numbers)
    numbers, relations = np.unique(kinds, return_inverse=True)
    meanings = _names([_entry(info, "link.dat", "link type", str(number), "meaning") for number in numbers], numbers)
    data = GraphData(
        Graph.from_edges(edges, len(node_types)),
        x,
        labels,
        masks=masks,
        edge_weights=None if (weights == 1).all() else weights,
        relations=relations.astype(np.int32),
        relation_names=_relation_names(meanings, relations, node_types[edges], type_names),
        node_names=nodes.names,
        node_types=node_types,
        node_type_names=type_names,
    )
    lacks_reverse = ~np.isin(edges @ [1, len(node_types)], edges @ [len(node_types), 1])
    one_way = [(data.relation_names or [])[number] for number in np.unique(relations[lacks_reverse])]
    return data.with_reverse_edges(*one_way) if one_way else data


def _features(files: hgb_files.Files, nodes: Nodes, kept: set[int]) -> Any:
    blocks = hgb_files.read_features(files, nodes, kept)
    matrix = block_diagonal(blocks)
    order = nodes.ids[np.argsort(nodes.types[nodes.ids], kind="stable")]  # the id of each row of the blocks
    return None if matrix is None else matrix[np.argsort(order)]


def _labels_and_masks(splits: dict[str, Labels], num_nodes: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    train, test = splits.values()
    if shared := train.classes.keys() & test.classes.keys():
        raise InputError(f"{test.file} labels node {min(shared)}, as {SPLITS['train']} does. Keep one of them.")
    masks = {split: np.isin(np.arange(num_nodes), list(each.classes)) for split, each in splits.items()}
    classes = train.classes | test.classes
    nodes, flat = list(classes), list(itertools.chain(*classes.values()))
    if len(flat) == len(nodes):
        labels = np.full(num_nodes, -1, np.int32)
        labels[nodes] = flat
        return labels, masks
    if num_nodes * (max(flat) + 1) > MAX_LABEL_ENTRIES:
        raise InputError(f"{train.file}: {max(flat) + 1:,} classes are too many for {num_nodes:,} nodes.")
    rows = np.full((num_nodes, max(flat) + 1), np.nan, np.float32)
    rows[nodes] = 0
    rows[np.repeat(nodes, [len(each) for each in classes.values()]), flat] = 1
    return rows, masks


def _info(files: hgb_files.Files) -> Any:
    """Returns the JSON of `info.dat`, or None. Only names depend on it, so a fault in it is no error."""
    if "info.dat" in files.members:
        with files.open("info.dat") as stream, contextlib.suppress(ValueError, RecursionError):
            return json.load(stream)
    return None


def _entry(info: Any, *keys: str) -> Any:
    for key in keys:
        info = info.get(key) if isinstance(info, dict) else None
    return info


def _names(found: list[Any], numbers: np.ndarray) -> list[str]:
    usable = all(isinstance(name, str) for name in found) and len(set(found)) == len(found)
    return found if usable else [str(number) for number in numbers]


def _relation_names(meanings: list[str], relations: np.ndarray, ends: np.ndarray, type_names: list[str]) -> list[Any]:
    """Names each relation (sender's type, meaning, receiver's type), or by its meaning if its types vary."""
    usual = np.zeros((len(meanings), 2), int)
    usual[relations] = ends
    mixed = set(relations[(usual[relations] != ends).any(axis=1)].tolist())
    return [
        meaning if number in mixed else (type_names[sender], meaning, type_names[receiver])
        for number, (meaning, (sender, receiver)) in enumerate(zip(meanings, usual, strict=True))
    ]
