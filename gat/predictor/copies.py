"""Telling which of many graphs are copies of one another, whatever their nodes are called or their order is."""

import numpy as np

from gat.predictor.hashing import mixed, of_rows, sums
from gat.predictor.inputs.graphs import Union

ROUNDS = 4  # of Weisfeiler and Leman's test. Graphs that it cannot tell apart count as copies
LEAST_SHAPES = 20


def copies_among(union: Union) -> np.ndarray:
    """Returns a number for each graph, which its copies share.

    Copies have the same nodes and edges, with the same features. Where a table has only a few such shapes, they are
    kinds of graph rather than copies, and the graphs' own features must be the same too.
    """
    data, owners = union.whole.data, union.many.owners
    senders, receivers = data.graph.edges.T
    of_nodes = of_rows(data.features) + of_rows(union.whole.counts[:, -2:])  # the test alone is blind to triangles
    of_edges = np.zeros(len(senders), np.uint64) if data.edge_features is None else of_rows(data.edge_features)
    if data.relations is not None:
        of_edges = mixed(of_edges + data.relations.astype(np.uint64))
    for _ in range(ROUNDS):
        of_nodes = mixed(mixed(of_nodes) + sums(mixed(of_nodes[senders] ^ of_edges), receivers, len(owners)))
    shapes = sums(of_nodes, owners, len(union.own_x))
    return shapes if len(np.unique(shapes)) >= LEAST_SHAPES else shapes + of_rows(union.own_x)
