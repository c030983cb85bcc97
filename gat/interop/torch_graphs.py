"""From PyG's `edge_index` to a `Graph`'s arrays. The last few are remembered, so that a loop sorts only once."""

import collections
import threading
from typing import NamedTuple

import numpy as np
import torch

from gat.data.graph import Graph, to_host
from gat.errors import InputError

REMEMBERED = 4  # graphs: enough for training and validation, in a few layers


class _Indexed(NamedTuple):
    edge_index: torch.Tensor  # a copy, since the caller's may change in place
    sizes: tuple[int, int]
    arrays: list[torch.Tensor]


_recent = collections.deque[_Indexed](maxlen=REMEMBERED)
_lock = threading.Lock()


def indexed(edge_index: torch.Tensor, senders: int, receivers: int, batch: torch.Tensor | None) -> list[torch.Tensor]:
    """Returns the fields of the `Graph`. `batch` gives each node's graph, as in PyG."""
    find = _as_operator if torch.compiler.is_compiling() else _remembered
    arrays = find(edge_index, senders, receivers)
    if batch is None:
        return arrays
    return [*arrays[:-2], _graph_starts(batch, receivers), arrays[-1]]


def _remembered(edge_index: torch.Tensor, senders: int, receivers: int) -> list[torch.Tensor]:
    with _lock:
        for known in _recent:
            is_alike = (known.sizes, known.edge_index.device) == ((senders, receivers), edge_index.device)
            if is_alike and torch.equal(known.edge_index, edge_index):
                return known.arrays
    graph = Graph.from_edges(to_host(edge_index).T, senders, num_receivers=receivers)
    with torch.inference_mode(False):  # or a later step of training could not use them
        arrays = [torch.from_numpy(each).to(edge_index.device) for each in graph]
        with _lock:
            _recent.appendleft(_Indexed(edge_index.clone(), (senders, receivers), arrays))
    return arrays


@torch.library.custom_op("gat::index_edges", mutates_args=())
def _as_operator(edge_index: torch.Tensor, senders: int, receivers: int) -> list[torch.Tensor]:
    return [each.clone() for each in _remembered(edge_index, senders, receivers)]  # compiled code reuses its buffers


@_as_operator.register_fake
def _shapes(edge_index: torch.Tensor, senders: int, receivers: int) -> list[torch.Tensor]:
    pairs = edge_index.shape[1], 2
    shapes = pairs, pairs, (receivers + 1,), pairs, (senders + 1,), (2,), (1,)
    return [edge_index.new_empty(shape, dtype=torch.int32) for shape in shapes]


@torch.compiler.disable(reason="The number of graphs depends on the values of `batch`.")
def _graph_starts(batch: torch.Tensor, nodes: int) -> torch.Tensor:
    ids = to_host(batch)
    if ids.shape != (nodes,) or ids.dtype.kind != "i" or (np.diff(ids, prepend=0) < 0).any():
        raise InputError(f"`batch` must give the graph of each of the {nodes} nodes, in rising order, as in PyG.")
    return torch.from_numpy(np.cumsum([0, *np.bincount(ids, minlength=1)], dtype=np.int32)).to(batch.device)
