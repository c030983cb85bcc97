"""DictionaryLookup (Brody et al., 2022): each query node has to copy the value of the one key node that matches it."""

import itertools
import math

import numpy as np

from gat.data.graph import Graph
from gat.data.graph_data import GraphData


def permutations(keys: int, count: int, seed: int = 0) -> np.ndarray:
    """Returns `count` different permutations in random order, or all of them if there are no more."""
    random = np.random.default_rng(seed)
    if math.factorial(keys) <= 2 * count:
        return random.permutation(list(itertools.permutations(range(keys))))[:count]
    found: dict[tuple[int, ...], None] = {}
    while len(found) < count:
        found[tuple(random.permutation(keys))] = None
    return np.array(list(found))


def joined(values: np.ndarray) -> GraphData:
    """Returns one graph with a component for each row of `values`, in which k key nodes send to k query nodes.

    A node's features are its key and its value, one-hot. A query has no value, and a key node's label is −1.
    """
    count, keys = values.shape
    one_hot = np.eye(keys, dtype=np.float32)
    features = np.zeros((count, 2, keys, 2 * keys), np.float32)
    features[..., :keys] = one_hot
    features[:, 0, :, keys:] = one_hot[values]
    labels = np.stack([np.full_like(values, -1), values], axis=1)
    pairs = np.array([(key, keys + query) for query in range(keys) for key in range(keys)], np.int32)
    edges = pairs + 2 * keys * np.arange(count, dtype=np.int32)[:, None, None]
    graph = Graph.from_edges(edges.reshape(-1, 2), labels.size)
    return GraphData(graph, features.reshape(-1, 2 * keys), labels.reshape(-1).astype(np.int32))
