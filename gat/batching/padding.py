"""Joining graphs into a batch, and padding it to a fixed shape."""

import itertools

import numpy as np

from gat.data.graph import Graph, to_host

Size = tuple[int, int]  # nodes, edges


def least_padding(sizes: np.ndarray, count: int) -> list[Size]:
    """Up to `count` growing (nodes, edges) sizes to pad to that hold every size, with about the fewest padded nodes."""
    sizes = sizes[np.argsort(sizes[:, 0], kind="stable")]
    ceilings = np.maximum.accumulate(sizes, axis=0)
    last = len(sizes) - 1

    def rows(cuts: list[int]) -> int:
        return sum((end - start) * ceilings[end, 0] for start, end in itertools.pairwise([-1, *sorted(cuts)]))

    cuts, candidates = [last], np.unique(np.linspace(0, last, 64).astype(int)).tolist()
    for _ in range(min(count, len(sizes)) - 1):
        cuts.append(min(candidates, key=lambda cut: rows([*cuts, cut])))
    return sorted({(int(nodes), int(edges)) for nodes, edges in ceilings[cuts]})


def padded_union(graphs: list[Graph], sizes: np.ndarray, shape: Size, batch_size: int) -> Graph:
    """Shifts and joins the graphs' indices, which spares each batch a sort."""
    ends = np.cumsum(sizes, axis=0, dtype=np.int32)
    firsts = (ends - sizes).astype(np.int32)  # each graph's first node and first edge
    by_edge, by_node = np.repeat(firsts, sizes[:, 1], axis=0), np.repeat(firsts[:, 1], sizes[:, 0])
    fields = {"edges": pad(np.concatenate([graph.edges for graph in graphs]) + by_edge[:, :1], shape[1])}
    for name in ("incoming", "outgoing"):
        fields[name] = pad(np.concatenate([getattr(graph, name) for graph in graphs]) + by_edge, shape[1])
        starts = np.concatenate([getattr(graph, f"{name}_starts")[:-1] for graph in graphs]) + by_node
        fields[f"{name}_starts"] = pad(starts, shape[0] + 1, ends[-1, 1])
    return Graph(**fields, graph_starts=pad(firsts[:, 0], batch_size + 1, ends[-1, 0]))


def split_by_edges(rows: np.ndarray, batch: Graph) -> list[np.ndarray]:
    """A row for each edge of a batch, as an array for each of its graphs."""
    return np.split(rows, to_host(batch.incoming_starts)[to_host(batch.graph_starts)])[1:-1]


def pad(array: np.ndarray, rows: int, value: int = 0) -> np.ndarray:
    padded = np.full((rows, *array.shape[1:]), value, array.dtype)  # `np.pad` costs ten times as much a call
    padded[: len(array)] = array
    return padded
