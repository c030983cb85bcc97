"""Reading attention out of a model, and the numbers behind the pictures."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.special

from gat.data.graph import Graph, host_edges, to_host
from gat.errors import InputError, check_count


class Trace(NamedTuple):
    """What a model's attention layers computed. Each list has an entry for each call of a layer, in order.

    A layer that was given signals has one more axis in front, in which all their leading axes are joined.

    Attributes:
        attention: Each layer's (E, heads) attention. It is exactly 0 only for a closed or padded edge.
        embeddings: Each layer's (N, width) output.
    """

    attention: list[np.ndarray]
    embeddings: list[np.ndarray]


def trace(model: Any, inputs: Any, **kwargs: Any) -> Trace:
    """Calls `model(inputs)`, and returns what the attention layers in it computed. Any Keras model will do.

    Examples:
        >>> import gat
        >>> data = gat.GraphData(gat.Graph.from_edges([[0, 1], [2, 1]], 3), np.eye(3))
        >>> found: Trace = trace(gat.models.GAT(2, units=8, num_layers=1, num_heads=2), data)
        >>> found.attention[0].sum(axis=0).round(4).tolist()  # in each head, the edges into node 1 share the attention
        [1.0, 1.0]
    """
    from gat.layers import recording

    if not model.built:
        model(inputs, **kwargs)
    with recording.listening(model) as recorded:
        model(inputs, **kwargs)
    if not recorded:
        raise InputError("This model called no attention layer of ours, so there is nothing to trace.")
    arrays = [_on_host(*each) for each in recorded]
    return Trace([attention for attention, _ in arrays], [output for _, output in arrays])


def _on_host(attention: Any, output: Any, graph: Graph, gates: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns the attention and the output of one call, with an axis for any signals."""
    from keras import ops

    from gat.data.repeated import RepeatedGraph

    attention, output = (ops.convert_to_numpy(ops.cast(each, "float32")) for each in (attention, output))
    is_open = to_host(graph.real_edges)
    if gates is not None:
        is_open = is_open & to_host(gates > 0)
    # An open edge whose share has been rounded to 0 would pass for a closed one.
    attention = np.where(is_open[:, None] & (attention == 0), np.finfo(np.float32).tiny, attention)
    if isinstance(graph, RepeatedGraph):
        attention, output = (np.stack(np.split(each, int(graph.copies))) for each in (attention, output))
    return attention, output


def strongest_edges(
    graph: Any, attention: Any, node: Any, count: int = 10, *, names: Sequence[Any] | None = None
) -> list[tuple[Any, Any, float]]:
    """Returns (sender, receiver, attention) for the edges that enter a node, strongest first.

    An edge that has no attention at all, as when its gate is closed, is left out.

    Args:
        graph: The `Graph` or the edges that the model was given.
        attention: (E,) or (E, heads), or a list of those by layer. Heads and layers are averaged.
        node: The node's number, or its name if there are `names`.
        count: The most edges to return.
        names: Each node's name.

    Examples:
        >>> strongest_edges([[0, 2], [1, 2]], [0.25, 0.75], "c", names="abc")
        [('b', 'c', 0.75), ('a', 'c', 0.25)]
    """
    check_count("count", count)
    edges, weights = mean_attention(graph, attention)
    rows = entering(edges, weights, node_number(graph, node, names))[:count]
    name = int if names is None else names.__getitem__
    return [(name(edges[row, 0]), name(edges[row, 1]), float(weights[row])) for row in rows]


def entropy(graph: Any, attention: Any) -> np.ndarray:
    """Returns (N, heads): each node's entropy of attention over that of even attention, or NaN under two edges.

    An edge that has no attention from any head, as when its gate is closed, does not count.

    Examples:
        >>> entropy([[0, 1], [1, 1]], [[0.5, 1.0], [0.5, 0.0]])[1].round(6).tolist()
        [1.0, 0.0]
    """
    edges, (weights, *others) = by_layer(graph, attention)
    if others:
        raise InputError("`entropy` takes one layer's attention, such as `trace.attention[0]`.")
    degrees = np.bincount(edges[weights.any(axis=1), 1], minlength=count_nodes(graph))
    sums = np.stack([np.bincount(edges[:, 1], head, len(degrees)) for head in scipy.special.entr(weights).T], axis=1)
    return sums / np.log(np.where(degrees > 1, degrees, np.nan))[:, None]


def by_layer(graph: Any, attention: Any) -> tuple[np.ndarray, list[np.ndarray]]:
    """Returns the edges and each layer's (E, heads) attention, without any padding."""
    edges = host_edges(graph.edges if isinstance(graph, Graph) else graph)
    attention = attention.attention if isinstance(attention, Trace) else attention
    several = isinstance(attention, list | tuple) and len(attention) > 0 and len(getattr(attention[0], "shape", ())) > 0
    layers = [to_host(each).astype(np.float64) for each in (attention if several else [attention])]
    for each in layers:
        if each.ndim > 2:
            raise InputError(
                f"`attention` has shape {each.shape}, with an axis for signals. Pick one signal, as in "
                "`[layer[0] for layer in trace.attention]`, or take their mean."
            )
        if each.ndim not in (1, 2) or len(each) != len(edges):
            raise InputError(
                f"`attention` must have a row for each of the {len(edges)} edges; got shape {each.shape}. "
                "Pass the graph that the model was given, with its self-loops."
            )
    real = int(graph.incoming_starts[-1]) if isinstance(graph, Graph) else len(edges)
    return edges[:real], [each[:real] if each.ndim == 2 else each[:real, None] for each in layers]


def mean_attention(graph: Any, attention: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns the edges and their (E,) attention, averaged over heads and layers."""
    edges, layers = by_layer(graph, attention)
    return edges, np.mean([each.mean(axis=1) for each in layers], axis=0)


def entering(edges: np.ndarray, weights: np.ndarray, node: int) -> np.ndarray:
    """Returns the rows of the edges that enter a node and have some attention, strongest first."""
    rows = np.flatnonzero((edges[:, 1] == node) & (weights != 0))
    return rows[np.argsort(-weights[rows], kind="stable")]


def is_nearly_uniform(weights: np.ndarray) -> bool:
    """Returns whether each of several edges into one node gets within a quarter of an even share."""
    return len(weights) > 1 and bool(np.abs(weights - weights.mean()).max() <= weights.mean() / 4)


def count_nodes(graph: Any) -> int:
    return graph.num_receivers if isinstance(graph, Graph) else int(host_edges(graph).max(initial=-1)) + 1


def node_number(graph: Any, node: Any, names: Sequence[Any] | None) -> int:
    if names is not None:
        if len(names) < count_nodes(graph):
            raise InputError(f"`names` must name all {count_nodes(graph)} nodes; got {len(names)}.")
        if node not in list(names):
            raise InputError(f"No node is named {node!r}. The names start with {', '.join(map(repr, names[:3]))}.")
        return list(names).index(node)
    if not isinstance(node, Integral) or not 0 <= int(node) < count_nodes(graph):
        raise InputError(f"`node` must be from 0 to {count_nodes(graph) - 1}, or come with `names`; got {node!r}.")
    return int(node)
