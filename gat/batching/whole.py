"""One graph as a dataset of one batch."""

from typing import Any

import keras
import numpy as np

from gat.errors import InputError
from gat.graph import Graph, Tensor, to_host
from gat.layers.inputs import as_array, check_rows, standardize


class WholeGraph(keras.utils.PyDataset):
    """Gives Keras a graph in one piece. Handed plain arrays, Keras would slice it into rows of 32.

    The models in `gat.models` do this for you; a model of your own needs it.

    Args:
        inputs: The model's inputs: `(x, graph)` or `(x, edges)`, and any further arrays after those.
        labels: A row per node.
        sample_weight: (N,) weights, or a boolean mask of the nodes to learn from or to score.
    """

    def __init__(self, inputs: Any, labels: Any = None, sample_weight: Any = None) -> None:
        super().__init__()
        if isinstance(inputs, Graph) or not isinstance(inputs, tuple | list):
            raise InputError("Pass the node features and the graph as one pair: `(x, graph)` or `(x, edges)`.")
        x, graph = standardize(inputs[:2])
        batch: list[Any] = [(x, graph, *map(as_array, inputs[2:]))]
        if labels is not None:
            labels = to_host(labels)
            check_rows("labels", labels, labels.ndim, x.shape[0], "node")
            batch += [labels, node_weights(sample_weight, len(labels))]
        self.batch = on_device(tuple(batch))

    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        if index != 0:
            raise IndexError(index)
        return self.batch


def node_weights(sample_weight: Any, num_nodes: int) -> np.ndarray:
    weights = np.ones(num_nodes, np.float32) if sample_weight is None else to_host(sample_weight).astype(np.float32)
    check_rows("sample_weight", weights, 1, num_nodes, "node")
    return weights


def on_device(batch: Any) -> Any:
    """Moves a batch to the device once, so that it stays there between epochs."""

    def move(array: Tensor) -> Tensor:
        if isinstance(array, np.ndarray) and array.dtype == np.float64:
            array = array.astype(keras.config.floatx())
        # TensorFlow's input pipeline starts from the host in any case.
        return array if keras.backend.backend() == "tensorflow" else keras.ops.convert_to_tensor(array)

    return keras.tree.map_structure(move, batch)
