"""The training's labelled edges, which a folder keeps so that later edges are predicted beside them."""

import dataclasses
import json
from collections.abc import Mapping, Sequence

import numpy as np

from gat.data.graph import Graph
from gat.errors import InputError
from gat.predictor import hashing
from gat.predictor.inputs.edge_labels import LabelledEdges
from gat.tables.encoder import positions_among, with_rows
from gat.tables.texts import listed, quoted

OF_EDGES = "edge_features", "relations"
MANY_IDS = 20  # if so many are all new, the table is of another graph or spells its ids otherwise

Arrays = Mapping[str, np.ndarray]


def as_arrays(edges: LabelledEdges) -> dict[str, np.ndarray]:
    names = np.frombuffer(json.dumps(edges.names).encode(), np.uint8)
    arrays = {name: getattr(edges.data, name) for name in (*OF_EDGES, "node_types")}
    arrays |= {"edges": edges.data.graph.edges, "labels": edges.labels, "times": edges.times, "names": names}
    return {name: each for name, each in arrays.items() if each is not None}


def beside_history(
    new: LabelledEdges, old: Arrays, has_features: Sequence[bool], may_drop: bool
) -> tuple[LabelledEdges, list[str]]:
    """Returns the new edges followed by the training's others, and notes. An edge of both keeps any new label.

    `has_features` is by type of node. A node that needs features cannot be added. Its edges are refused, unless
    we `may_drop` them. Rows are the same edge if their ends, time, relation and features are.
    """
    data, names, types = new.data, json.loads(old["names"].tobytes()), old.get("node_types")
    numbers = {name: number for number, name in enumerate(new.names)}
    nodes = np.array([numbers.get(name, -1) for name in names])
    if (nodes < 0).all():
        _check_new_ids(new.names, names)
    strangers = len(numbers) - np.count_nonzero(nodes >= 0)
    added = np.flatnonzero((nodes < 0) & ~np.array(has_features)[0 if types is None else types])
    nodes[added] = len(numbers) + np.arange(len(added))

    edges, count = np.concatenate([data.graph.edges, nodes[old["edges"]]]), data.graph.num_edges
    times = None if new.times is None else np.concatenate([new.times, old["times"]])
    of_edges = {name: np.concatenate([getattr(data, name), old[name]]) for name in OF_EDGES if name in old}
    described = hashing.of_rows(of_edges["edge_features"]) if "edge_features" in of_edges else None
    own, theirs = same_rows([*edges.T, times, of_edges.get("relations"), described], count)
    labels = np.concatenate([new.labels, old["labels"]])
    labels[own] = np.where(np.isnan(labels[own]), old["labels"][theirs], labels[own])
    kept = edges.min(axis=1) >= 0
    lost = np.count_nonzero(~kept)
    if lost and not may_drop:
        raise InputError(
            f"The node tables lack nodes such as {quoted(names[int(nodes.argmin())])}, so {lost:,} of the training's "
            "edges would be lost. Give all the nodes, or leave those edges out with --drop-unknown."
        )
    kept[count + theirs] = False

    joined = dataclasses.replace(
        data,
        graph=Graph.from_edges(edges[kept], len(numbers) + len(added)),
        features=with_rows(data.features, np.zeros((len(added), data.features.shape[1]), np.float32)),
        node_types=None if types is None else np.concatenate([data.node_types, types[added]]),
        **{name: each[kept] for name, each in of_edges.items()},
    )
    counts = {
        "The table is read beside {:,} more edges of the training.": np.count_nonzero(kept[count:]),
        "Left out {:,} of the training's edges, since the node tables lack an end of each.": lost,
        "Ids that the training did not have: {:,}.": strangers,
    }
    names = new.names + [names[node] for node in added]
    found = LabelledEdges(joined, labels[kept], None if times is None else times[kept], names, new.directed)
    return found, [note.format(count) for note, count in counts.items() if count]


def _check_new_ids(new: list[str], old: list[str]) -> None:
    """Refuses a table that shares no id with the training, unless it is so short that this may be chance."""
    cure = "If it is another graph, add --no-history."
    alike = positions_among(old, new)
    if (alike >= 0).any():
        row = int(alike.argmax())
        raise InputError(
            f"No id is one of the training's, though {quoted(new[row])} is much like {quoted(old[alike[row]])}. Spell "
            f"them alike. {cure}"
        )
    if len(new) >= MANY_IDS:
        raise InputError(f"No id, such as {listed(new[:2])}, is one of the training's: {listed(old, 2)}. {cure}")


def same_rows(keys: list[np.ndarray | None], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Matches the first `count` rows with the others by these keys. Rows that repeat an edge are matched in order."""
    columns = [each for each in keys if each is not None]
    order = np.lexsort(columns)
    is_first = np.any([each[order][1:] != each[order][:-1] for each in columns], axis=0)
    same = np.empty(len(order), np.int64)
    same[order] = np.cumsum(np.append(False, is_first))
    codes = same * len(same) + np.concatenate([_turns(same[:count]), _turns(same[count:])])
    _, own, theirs = np.intersect1d(codes[:count], codes[count:], return_indices=True)
    return own, theirs


def _turns(keys: np.ndarray) -> np.ndarray:
    """Returns how many earlier rows have each row's key."""
    order, turns = np.argsort(keys, kind="stable"), np.zeros(len(keys), np.int64)
    turns[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return turns
