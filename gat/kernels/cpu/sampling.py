"""Listing each node's incoming edges, and drawing from those lists. The callers check every index."""

import numpy as np

from gat.kernels.cpu.jit import helper


def count(edges: np.ndarray, first: int, degrees: np.ndarray, loops: np.ndarray) -> None:
    """Adds a run of edges, numbered from `first`, to the in-degrees. `loops` is each node's first self-loop, or −1."""
    for row in range(len(edges)):
        sender, receiver = edges[row, 0], edges[row, 1]
        degrees[receiver] += 1
        if sender == receiver and loops[receiver] < 0:
            loops[receiver] = first + row


def fill(edges: np.ndarray, first: int, loops: np.ndarray, cursors: np.ndarray, pairs: np.ndarray) -> None:
    """Appends a run of edges to their receivers' lists, leaving out those that are in `loops`."""
    for row in range(len(edges)):
        sender, receiver = edges[row, 0], edges[row, 1]
        if sender != receiver or loops[receiver] != first + row:
            pairs[cursors[receiver], 0], pairs[cursors[receiver], 1] = sender, first + row
            cursors[receiver] += 1


@helper
def _mix(x: np.uint64) -> np.uint64:
    """Returns a hash of x, by one step of SplitMix64."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def draw(
    receivers: np.ndarray, firsts: np.ndarray, degrees: np.ndarray, looped: np.ndarray, fanout: int, key: int,
    taken_by: np.ndarray, slots: np.ndarray,
) -> None:  # fmt: skip
    """Fills `slots` with each receiver's loop, then `fanout` of its others, uniformly and without replacement.

    A node's draw depends on the key and on that node alone. Floyd's algorithm makes a hub cost no more than a leaf.
    `taken_by` arrives as zeros, one for each edge of the largest list.
    """
    end = 0
    for row in range(len(receivers)):
        first, others = firsts[row] + looped[row], degrees[row] - looped[row]
        if others <= fanout:
            for slot in range(firsts[row], first + others):
                slots[end] = slot
                end += 1
            continue
        if looped[row]:
            slots[end] = firsts[row]
            end += 1
        state = _mix(np.uint64(key) + np.uint64(receivers[row]))
        for last in range(others - fanout, others):
            state = _mix(state)
            choice = np.int64(((state >> np.uint64(32)) * np.uint64(last + 1)) >> np.uint64(32))
            if taken_by[choice] == row + 1:
                choice = np.int64(last)
            taken_by[choice], slots[end] = row + 1, first + choice
            end += 1


def renumber(known: np.ndarray, senders: np.ndarray, table: np.ndarray, nodes: np.ndarray, places: np.ndarray) -> int:
    """Fills `nodes` with the `known` ones and then the new senders, and `places` with each sender's row there.

    Returns how many nodes there are. `table` is a hash table of −1s, whose length is a power of two, so nothing
    here grows with the graph.
    """
    size, total = len(table), 0
    for row in range(len(nodes)):
        node = known[row] if row < len(known) else senders[row - len(known)]
        cell = np.int64(_mix(np.uint64(node)) & np.uint64(size - 1))
        while table[cell] >= 0 and nodes[table[cell]] != node:
            cell = (cell + 1) & (size - 1)
        if table[cell] < 0:
            table[cell], nodes[total] = total, node
            total += 1
        if row >= len(known):
            places[row - len(known)] = table[cell]
    return total
