"""The indices of an undirected graph, from its links: each edge once, as (lower end, higher end), sorted by the higher.

The graph has both directions, sorted by receiver and then sender. It is its own reverse, so a node's incoming and
outgoing edges have the same other ends and start at the same slot.
"""

# mypy: disable-error-code="no-untyped-def, call-arg"
from gat.kernels.cpu.simd import prefetch_row

AHEAD = 16  # links between the prefetch of a slot and its use


def count(links, degrees):
    """Adds each node's edges to its entry in `degrees`. A loop is one edge."""
    for link in range(len(links)):
        low, high = links[link, 0], links[link, 1]
        degrees[high] += 1
        degrees[low] += low != high


def fill_outgoing(links, cursors, outgoing):
    """Fills the index by sender. `cursors` arrives as the slot at which each node's edges start."""
    for link in range(len(links)):
        if link + 2 * AHEAD < len(links):
            prefetch_row(cursors, links[link + 2 * AHEAD, 0])
            prefetch_row(outgoing, cursors[links[link + AHEAD, 0]])
        low, high = links[link, 0], links[link, 1]
        upward, downward = cursors[high], cursors[low]  # the numbers of the edges low → high and high → low
        outgoing[upward, 0], outgoing[upward, 1] = low, downward
        outgoing[downward, 0], outgoing[downward, 1] = high, upward
        cursors[high], cursors[low] = upward + 1, downward + 1


def fill_rest(first, last, starts, outgoing, edges, incoming):
    """Fills the edges and the index by receiver, for the receivers from `first` to before `last`."""
    for receiver in range(first, last):
        for edge in range(starts[receiver], starts[receiver + 1]):
            sender = outgoing[edge, 0]
            edges[edge, 0], edges[edge, 1] = sender, receiver
            incoming[edge, 0], incoming[edge, 1] = sender, edge
