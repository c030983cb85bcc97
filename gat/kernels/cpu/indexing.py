"""Grouping raw edges by node, and finding the edges that share a relation."""

# mypy: disable-error-code="no-untyped-def, call-arg"
from gat.kernels.cpu import jobs
from gat.kernels.cpu.jit import helper


@helper
def _group(edges, end, pairs, starts):
    """Groups the edges by one end, as `Graph` does, with a stable counting sort. `starts` arrives as zeros."""
    for edge in range(len(edges)):
        starts[edges[edge, end]] += 1
    for node in range(1, len(starts)):
        starts[node] += starts[node - 1]
    for edge in range(len(edges) - 1, -1, -1):
        node = edges[edge, end]
        starts[node] -= 1
        pairs[starts[node], 0] = edges[edge, 1 - end]
        pairs[starts[node], 1] = edge


def index_edges(edges, incoming, incoming_starts, outgoing, outgoing_starts):
    """Fills a `Graph`'s indices. Returns the first edge that is out of range, counted from 1, or 0."""
    for edge in range(len(edges)):
        if not (0 <= edges[edge, 0] < len(outgoing_starts) - 1 and 0 <= edges[edge, 1] < len(incoming_starts) - 1):
            return edge + 1
    _group(edges, 1, incoming, incoming_starts)
    _group(edges, 0, outgoing, outgoing_starts)
    return 0


def is_sound(pairs, starts, others):
    return starts[0] == 0 and jobs.is_sound(pairs, starts, others)


def first_of_relation(incoming, incoming_starts, seen, firsts):
    """Fills `firsts` with the first edge that has each edge's relation and node. The groups are `index_edges`'s.

    `seen` arrives as zeros, and holds each relation's latest node, counted from 1, and its first edge there.
    """
    for node in range(len(incoming_starts) - 1):
        for slot in range(incoming_starts[node], incoming_starts[node + 1]):
            relation, edge = incoming[slot, 0], incoming[slot, 1]
            if seen[relation, 0] != node + 1:
                seen[relation, 0], seen[relation, 1] = node + 1, edge
            firsts[edge] = seen[relation, 1]
