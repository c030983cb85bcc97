"""A large graph as the list of each node's incoming edges, in memory or on disk."""

import json
from collections.abc import Iterator, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from gat.data.graph import MAX_SIZE, check_edge_range, host_edges
from gat.errors import InputError, check_count
from gat.kernels.cpu import native
from gat.system.files import atomic, check_format, write_json

FORMAT = 1
MANIFEST, STARTS, PAIRS = "neighbours.json", "starts.npy", "pairs.npy"
EDGES_AT_ONCE = 1 << 22
ALL = -1  # as a fan-out


class Sample(NamedTuple):
    nodes: np.ndarray  # the seeds come first
    edges: np.ndarray  # (E, 2): rows of `nodes`
    edge_numbers: np.ndarray  # (E,): rows of the whole graph's edges


class NeighbourLists:
    """What `SampledBatches` and `predict_by_layer` take in place of a `Graph`, in a third of its memory or on disk.

    Make one with `from_edges`, or `open` one that was written to a folder.

    Examples:
        >>> NeighbourLists.from_edges([[0, 1], [1, 1]], num_nodes=2, self_loops=True)
        NeighbourLists(num_nodes=2, num_edges=3)
    """

    def __init__(self, _starts: np.ndarray, _pairs: np.ndarray) -> None:
        # (sender, edge number) pairs, grouped by receiver. A node's self-loop comes first in its group.
        self._starts, self._pairs = _starts, _pairs

    @classmethod
    def from_edges(
        cls, edges: Any, num_nodes: int, self_loops: bool = False, *, folder: str | Path | None = None
    ) -> Self:
        """Indexes an edge list, a few million rows at a time.

        Args:
            edges: (E, 2) integers, as for `Graph.from_edges`. They may be memory-mapped.
            num_nodes: The number of nodes.
            self_loops: Add the loops that are missing. They are numbered after the caller's edges.
            folder: Write the lists to this new folder, and map them from there.
        """
        check_count("num_nodes", num_nodes, least=0)
        edges = host_edges(edges)
        if max(num_nodes, len(edges) + self_loops * num_nodes) > MAX_SIZE:
            raise InputError(f"A graph holds at most {MAX_SIZE:,} nodes and as many edges; split it.")
        place = None if folder is None else Path(folder)
        if place and any((place / name).exists() for name in (MANIFEST, STARTS, PAIRS)):
            raise InputError(f"{place} already holds lists. Use `NeighbourLists.open`, or name a new folder.")
        check_edge_range(edges, num_nodes, num_nodes)

        degrees, loops = np.zeros(num_nodes, np.int32), np.full(num_nodes, -1, np.int32)
        for first, run in _runs(edges):
            native.call("sampling.count", edges=run, first=first, degrees=degrees, loops=loops)
        if self_loops:
            missing = np.flatnonzero(loops < 0)
            loops[missing], degrees[missing] = len(edges) + np.arange(len(missing)), degrees[missing] + 1
        starts = np.concatenate([[0], np.cumsum(degrees)]).astype(np.int32)

        def fill(pairs: np.ndarray) -> None:
            looped = np.flatnonzero(loops >= 0)
            pairs[starts[looped]] = np.stack([looped, loops[looped]], axis=1)
            cursors = starts[:-1] + (loops >= 0)
            for first, run in _runs(edges):
                native.call("sampling.fill", edges=run, first=first, loops=loops, cursors=cursors, pairs=pairs)

        shape = int(starts[-1]), 2
        if place is None:
            pairs = np.empty(shape, np.int32)
            fill(pairs)
            return cls(starts, pairs)
        with atomic(place / PAIRS) as scratch:
            mapped = np.lib.format.open_memmap(scratch, "w+", np.int32, shape)
            fill(np.asarray(mapped))
            mapped.flush()
            del mapped  # Windows cannot rename a file that is mapped
        with atomic(place / STARTS) as scratch:
            np.save(scratch, starts)
        write_json(place / MANIFEST, {"format": FORMAT})  # last: it marks whole lists
        return cls(starts, np.asarray(np.load(place / PAIRS, mmap_mode="r")))

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        """Maps the lists in a folder, and reads them once to check them."""
        place = Path(folder)
        try:
            version = int(json.loads((place / MANIFEST).read_bytes())["format"])
            if version <= FORMAT:
                starts, pairs = np.load(place / STARTS), np.asarray(np.load(place / PAIRS, mmap_mode="r"))
                if _is_sound(starts, pairs):
                    return cls(starts, pairs)
        except (OSError, EOFError, KeyError, TypeError, ValueError):
            version = FORMAT
        check_format(place, version, FORMAT)
        raise InputError(f"{place} holds no whole lists. Write them to a new folder with `NeighbourLists.from_edges`.")

    @property
    def num_nodes(self) -> int:
        return len(self._starts) - 1

    @property
    def num_edges(self) -> int:
        return len(self._pairs)

    def __repr__(self) -> str:
        return f"NeighbourLists(num_nodes={self.num_nodes}, num_edges={self.num_edges})"

    def degrees(self, nodes: np.ndarray) -> np.ndarray:
        return (self._starts[nodes + 1] - self._starts[nodes]).astype(np.int64)

    def sample(self, seeds: np.ndarray, fanout: Sequence[int], key: int = 0) -> Sample:
        """Goes upstream from distinct seeds. A node's edges are drawn once, at the hop that first reaches it."""
        nodes, done, edges, numbers = seeds.astype(np.int32), 0, [], []
        for limit in (MAX_SIZE if each == ALL else min(each, MAX_SIZE) for each in fanout):
            frontier = nodes[done:]
            firsts, degrees = self._starts[frontier].astype(np.int64), self.degrees(frontier)
            looped = (degrees > 0).astype(np.int64)
            looped[degrees > 0] = self._pairs[firsts[degrees > 0], 0] == frontier[degrees > 0]
            counts = np.minimum(degrees - looped, limit) + looped
            slots, taken_by = np.empty(counts.sum(), np.int64), np.zeros(degrees.max(initial=0), np.int32)
            lists = {"receivers": frontier, "firsts": firsts, "degrees": degrees, "looped": looped}
            signed_key = np.uint64(key).view(np.int64)
            native.call("sampling.draw", **lists, fanout=limit, key=signed_key, taken_by=taken_by, slots=slots)
            drawn = self._pairs.take(slots, axis=0)
            receivers, done = np.repeat(np.arange(done, len(nodes), dtype=np.int32), counts), len(nodes)
            nodes, senders = _renumbered(nodes, drawn[:, 0].copy())
            edges.append(np.stack([senders, receivers], axis=1))
            numbers.append(drawn[:, 1])
        return Sample(nodes, np.concatenate(edges), np.concatenate(numbers))


def checked_fanout(fanout: Sequence[int]) -> tuple[int, ...]:
    counts = list(fanout) if np.ndim(fanout) == 1 else []
    if not counts or not all(isinstance(each, Integral) and (each > 0 or each == ALL) for each in counts):
        raise InputError(f"`fanout` must list a count above 0, or -1, for each hop, as in [10, 10]; got {fanout}.")
    return tuple(map(int, counts))


def _renumbered(known: np.ndarray, senders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct `known` nodes followed by the new senders, and each sender's row among those."""
    nodes, places = np.empty(len(known) + len(senders), np.int32), np.empty(len(senders), np.int32)
    table = np.full(2 << len(nodes).bit_length(), -1, np.int32)
    total = native.call("sampling.renumber", known=known, senders=senders, table=table, nodes=nodes, places=places)
    return nodes[:total], places


def _runs(edges: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    for first in range(0, len(edges), EDGES_AT_ONCE):
        yield first, np.array(edges[first : first + EDGES_AT_ONCE], np.int32, order="C")


def _is_sound(starts: np.ndarray, pairs: np.ndarray) -> bool:
    shaped = starts.ndim == 1 and len(starts) > 0 and pairs.shape == (starts[-1], 2) and pairs.flags.c_contiguous
    if not (shaped and starts.dtype == pairs.dtype == np.int32):
        return False
    lists = {"pairs": pairs.reshape(-1).view(np.uint32), "starts": starts.view(np.uint32)}
    return bool(native.call("indexing.is_sound", **lists, others=len(starts) - 1))
