"""SPMotif (Wu et al., 2022; Chen et al., 2022): the class is a small motif, and in training the base goes with it."""

import functools
import math

import networkx as nx
import numpy as np

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.datasets.collection import GraphCollection
from gat.errors import InputError, check_choice, check_count

MOTIFS = {
    "cycle": [(0, 1), (1, 2), (2, 3), (3, 4), (0, 4)],
    "house": [(1, 2), (2, 3), (3, 4), (1, 4), (0, 1), (0, 4)],
    "crane": [(1, 2), (2, 3), (3, 4), (1, 4), (0, 1), (0, 3)],
}
BASES = ("tree", "ladder", "wheel")  # each is favoured by the motif in its place
SMALL = {"tree": (3, 3), "ladder": (8, 11), "wheel": (15, 19)}  # height, rungs and nodes: the least and the most
LARGE = {"tree": (3, 5), "ladder": (30, 49), "wheel": (60, 79)}
LOW_TREES = SMALL | {"tree": (0, 2)}
MOTIF_NODES, FEATURES, NOISE = 5, 4, 0.05
MAX_PER_CLASS = 300_000


def spmotif(
    shift: str = "struc",
    bias: float = 0.9,
    *,
    per_class: int = 3000,
    symmetric: bool = False,
    seed: int = 0,
    uneven_trees: bool = False,
) -> dict[str, GraphCollection]:
    """Generates the "train", "validation" and "test" graphs. Only the first are biased, and the last are larger.

    Each graph's `edge_data["motif"]` marks the edges of its motif, and `graph_data["base"]` names its base.

    Args:
        shift: "struc" has random features. In "mixed" all are 0, 1 or 2, which in training goes with the class too.
        bias: The chance that a training graph has its class's base; in "mixed", also that it has its value.
        per_class: The number of training graphs in each class. Each other part has a third as many.
        symmetric: List each edge both ways. The benchmark lists it once, from the lower number to the higher,
            with the base numbered first, so direction carries information.
        seed: The seed of the random draws.
        uneven_trees: Generate as CIGA's authors do. Their training trees have height 3 in class 0 and at most 2 in
            the others, which gives class 0 away.

    Examples:
        >>> len(spmotif("mixed", 0.6, per_class=3)["train"])
        9
    """
    check_choice("shift", shift, ("struc", "mixed"))
    check_count("per_class", per_class)
    check_count("seed", seed, least=0)
    if not 0 <= bias <= 1:
        raise InputError(f"`bias` must be from 0 to 1; got {bias!r}.")
    if per_class > MAX_PER_CLASS:
        raise InputError(f"`per_class` must be at most {MAX_PER_CLASS:,}; got {per_class:,}.")

    fewer, parts = math.ceil(per_class / 3), {}
    plans = {"train": (per_class, bias, SMALL), "validation": (fewer, 1 / 3, SMALL), "test": (fewer, 1 / 3, LARGE)}
    for number, (name, (count, chance, sizes)) in enumerate(plans.items()):
        random = np.random.default_rng([seed, number])
        labels = random.permutation(3 * count).astype(np.int32) % 3
        bases, values = _biased(random, labels, chance), _biased(random, labels, chance)
        others = LOW_TREES if uneven_trees and name == "train" else sizes
        by_class = [sizes, others, others]
        graphs = [
            _graph(random, label, BASES[base], by_class[label], value if shift == "mixed" else None, symmetric)
            for label, base, value in zip(labels, bases, values, strict=True)
        ]
        parts[name] = GraphCollection(graphs, [0, 1, 2])
    return parts


def _biased(random: np.random.Generator, labels: np.ndarray, chance: float) -> np.ndarray:
    """Returns 0, 1 or 2 for each label: the label itself with this chance, and else either of the others."""
    other = (1 - chance) / 2
    return (labels + random.choice(3, len(labels), p=[chance, other, other])) % 3


def _graph(
    random: np.random.Generator,
    label: int,
    base: str,
    sizes: dict[str, tuple[int, int]],
    value: int | None,
    symmetric: bool,
) -> GraphData:
    first, base_edges = _base(base, int(random.integers(*sizes[base], endpoint=True)), int(random.integers(2, 4)))
    size = first + MOTIF_NODES
    pairs = [*base_edges, *((first + a, first + b) for a, b in list(MOTIFS.values())[label])]
    pairs.append((int(random.integers(first)), first))

    for _ in range(int(NOISE * len(pairs))):
        pair = pairs[0]
        while pair[0] == pair[1] or pair in pairs:
            a, b = sorted(random.integers(size, size=2).tolist())
            pair = a, b
        if pair[0] < first:
            pairs.append(pair)

    edges = np.array(sorted(pairs + [(b, a) for a, b in pairs if symmetric]))
    x = random.random((size, FEATURES), np.float32) if value is None else np.full((size, FEATURES), value, np.float32)
    marks = {"motif": edges.min(axis=1) >= first}
    return GraphData(Graph.from_edges(edges, size), x, edge_data=marks, graph_data={"base": base}, graph_labels=label)


@functools.cache
def _base(kind: str, size: int, branching: int) -> tuple[int, list[tuple[int, int]]]:
    makers = {
        "tree": functools.partial(nx.balanced_tree, branching),
        "ladder": nx.ladder_graph,
        "wheel": nx.wheel_graph,
    }
    graph = makers[kind](size)
    return len(graph), [(min(edge), max(edge)) for edge in graph.edges]
