"""Conversions between `gat.GraphData` and other graph libraries. DGL and PyG are imported only on use."""

from gat.interop.dgl_graphs import from_dgl, to_dgl
from gat.interop.networkx_graphs import from_networkx, to_networkx
from gat.interop.pyg_export import to_pyg
from gat.interop.pyg_graphs import from_pyg
from gat.interop.pyg_layer import from_pyg_layer
from gat.interop.scipy_graphs import from_scipy, to_scipy
from gat.interop.torch_layers import to_torch

__all__ = [
    "from_dgl",
    "from_networkx",
    "from_pyg",
    "from_pyg_layer",
    "from_scipy",
    "to_dgl",
    "to_networkx",
    "to_pyg",
    "to_scipy",
    "to_torch",
]
