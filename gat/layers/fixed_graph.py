"""Many signals on one graph."""

from typing import Any

import keras
import numpy as np
from keras import ops

from gat.data.graph import Graph, Tensor, to_host
from gat.errors import InputError
from gat.layers import inputs as checks
from gat.layers.graph_argument import as_graph
from gat.system import keras_hooks


@keras.saving.register_keras_serializable(package="gat")
class FixedGraph(keras.layers.Layer):
    """Applies a graph layer to each of B signals on one graph: (B, N, F) to (B, N, F′).

    The graph is part of the layer and is saved with it, so a model around it takes plain arrays, in
    batches of any size. The B copies of the graph run as one call of `layer`.

    Args:
        layer: A layer that maps `(x, graph)` to a row per node.
        graph: From `Graph.from_edges`.
        edge_arguments: Arrays with a row per edge, under the names that the layer takes, such as "edge_weights".

    Examples:
        >>> from gat.layers import MultiHeadGraphAttention
        >>> layer = FixedGraph(MultiHeadGraphAttention(4, 2), Graph.from_edges([[0, 1]], 3, self_loops=True))
        >>> tuple(layer(np.ones((5, 3, 2))).shape)
        (5, 3, 8)
    """

    def __init__(
        self, layer: keras.Layer, graph: Graph, edge_arguments: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs | {"autocast": False})
        if not isinstance(graph, Graph) or graph.num_nodes != graph.num_receivers:
            raise InputError("`graph` must come from `Graph.from_edges(edges, num_nodes)`, and not be bipartite.")
        self.layer, self.num_nodes, self.edges = layer, graph.num_nodes, to_host(graph.edges)
        self.edge_arguments = {name: to_host(array) for name, array in (edge_arguments or {}).items()}
        for name, array in self.edge_arguments.items():
            checks.check_rows(name, array, array.ndim, graph.num_edges, "edge")

    def build(self, input_shape: Any) -> None:
        self._check(input_shape)
        keras_hooks.traced_output(self.call, keras.KerasTensor((1, *input_shape[1:])))

    def call(self, x: Tensor, training: bool | None = None) -> Tensor:
        self._check(x.shape)
        signals = ops.shape(x)[0]
        offsets = ops.arange(signals, dtype="int32") * self.num_nodes
        edges = ops.reshape(ops.convert_to_tensor(self.edges) + offsets[:, None, None], (-1, 2))
        copies = {
            name: ops.tile(ops.convert_to_tensor(array, _dtype(array)), (signals, *[1] * (array.ndim - 1)))
            for name, array in self.edge_arguments.items()
        }
        x = ops.reshape(x, (-1, x.shape[2]))
        y = self.layer((x, as_graph(edges, x)), **copies)
        return ops.reshape(y, (signals, self.num_nodes, y.shape[1]))

    def _check(self, shape: Any) -> None:
        if len(shape) != 3 or shape[1] != self.num_nodes:
            raise InputError(f"The signals must have shape (batch, {self.num_nodes}, features); got {tuple(shape)}.")

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "layer": keras.saving.serialize_keras_object(self.layer),
            "graph": {"edges": self.edges.tolist(), "num_nodes": self.num_nodes},
            "edge_arguments": {name: array.tolist() for name, array in self.edge_arguments.items()},
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "FixedGraph":
        layer = keras.saving.deserialize_keras_object(config["layer"])
        config = config | {"layer": layer, "graph": Graph.from_edges(**config["graph"])}
        return cls(**config)


def _dtype(array: np.ndarray) -> str:
    return "int32" if array.dtype.kind in "iu" else "float32"
