"""Operations for a layer of your own: functions of edges that compile into kernels, and the tools of a batch.

Only the names in `__all__` are public. The modules of this package also hold the maths of our own layers, as pure
functions with a portable and a fused form.
"""

# Never write `x += y` on a tensor: PyTorch does that in place, and its backward pass needs the old x.

from gat.ops.batches import from_dense, to_dense, to_nodes
from gat.ops.edge_functions import map_edges, reduce_edges
from gat.ops.neighbours import nearest_neighbours, radius_neighbours
from gat.ops.softmax import edge_softmax

__all__ = [
    "edge_softmax",
    "from_dense",
    "map_edges",
    "nearest_neighbours",
    "radius_neighbours",
    "reduce_edges",
    "to_dense",
    "to_nodes",
]


def __dir__() -> list[str]:
    return __all__
