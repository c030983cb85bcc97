"""One graph as a dataset of one batch."""

import warnings
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from gat.batching.epochs import GraphDataset
from gat.batching.inputs import Inputs, as_data, in_floatx
from gat.batching.receptive_field import upstream
from gat.batching.targets import Level, Targets
from gat.data.graph import Graph, Tensor, num_graphs, real_sizes
from gat.data.graph_data import GraphData, rows_at
from gat.errors import InputError, check_count
from gat.layers.inputs import count_edges, count_graphs


class WholeGraph(GraphDataset):
    """Gives Keras a graph in one piece. Handed plain arrays, Keras would slice it into rows of 32.

    A `GraphModel` does this for you; any other Keras model needs it.

    Args:
        inputs: A `GraphData`, or the model's inputs: `(x, graph)` or `(x, edges)`, and any further arrays after those.
        labels: A row per node. By default those of the `GraphData`.
        sample_weight: (N,) weights, or a boolean mask of the nodes to learn from or to score. With the labels' own
            shape, it weighs each label apart.
        mask: The name of the data's mask to use. By default "train" in `fit`, and "test" in `evaluate`.
        level: "node", "edge" or "graph": what the labels have a row for, where the inputs do not say.
        fields: The arrays of a `GraphData` to pass on beside its features and graph. By default all standard ones.
        hops: Keep only the nodes within this many steps upstream of those that count. A network with that many
            attention layers and no batch statistics gives them the same outputs, in less time.
    """

    def __init__(
        self,
        inputs: Any,
        labels: Any = None,
        sample_weight: Any = None,
        *,
        mask: str | None = None,
        level: Level = None,
        fields: Sequence[str] | None = None,
        hops: int | None = None,
    ) -> None:
        source = as_data(inputs)
        self._inputs, self._hops = Inputs.read(source, fields), hops
        if hops is not None:
            check_count("hops", hops)
            if not isinstance(source, GraphData):
                raise InputError("`hops` needs a `GraphData`, which says which arrays have a row for each edge.")
        checked = self._inputs if hops else self._inputs.checked()
        self._sent = None if hops else on_device(checked.given_form())
        features, graph = (checked.arrays.get(name) for name in ("features", "graph"))
        sizes = {"node": None if features is None else features.shape[0], "graph": count_graphs(graph)}
        sizes["edge"] = None if graph is None else count_edges(graph)
        super().__init__(Targets.read(source, labels, sample_weight, level, sizes), mask)

    def _use_mask(self, mask: str | None) -> None:
        super()._use_mask(mask)
        inputs, labels = self._inputs, {key: each.labels for key, each in self._targets.columns.items()}
        if self._hops and labels and all(each.level == "node" for each in self._targets.columns.values()):
            counted = self._counted_rows()
            nodes, inputs = _upstream_part(inputs, counted, self._hops)
            labels, self._weights = ({key: each[nodes] for key, each in d.items()} for d in (labels, self._weights))
        targets = [self._targets.packed(each) for each in (labels, self._weights) if labels]
        self.batch = (self._sent or on_device(inputs.checked().given_form()), *on_device(targets))

    def _for_prediction(self) -> "WholeGraph":
        return WholeGraph(self._inputs.given_form()) if self._hops else self

    def _inputs_by_graph(self) -> list[Inputs]:
        return [self._inputs]

    def on_epoch_begin(self) -> None:
        # A `GraphModel` reads the batch by another way, so this is some other Keras model.
        if self._hides_rows():
            warnings.warn(
                "In a plain `keras.Model`, `metrics` count every node, masked or not, and the loss is divided by all "
                "nodes. Make the model with `gat.models.GraphModel(inputs, outputs)`, or use `weighted_metrics`.",
                stacklevel=2,
            )

    def __len__(self) -> int:
        return 1

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        if index != 0:
            raise IndexError(index)
        return self.batch


def _upstream_part(inputs: Inputs, counted: np.ndarray, hops: int) -> tuple[np.ndarray, Inputs]:
    graph = inputs.arrays["graph"]
    edges = graph.edges[: real_sizes(graph)[1]]
    if num_graphs(graph) > 1:  # several graphs, whose bounds would move
        return np.arange(graph.num_nodes), inputs
    reached, used = upstream(edges, counted, hops)
    rows = {"node": np.flatnonzero(reached), "edge": np.flatnonzero(used), "graph": slice(None)}
    arrays = {key: rows_at(inputs.arrays[key], rows[level]) for key, level in inputs.levels.items()}
    arrays["graph"] = Graph.from_edges((np.cumsum(reached) - 1)[edges[used]], int(reached.sum()))
    return np.flatnonzero(reached), inputs.changed(arrays)


def on_device(batch: Any) -> Any:
    """Moves a batch to the device once, so that it stays there between epochs."""

    def move(array: Tensor) -> Tensor:
        # TensorFlow's input pipeline starts from the host in any case.
        array = in_floatx(array)
        return array if keras.backend.backend() == "tensorflow" else keras.ops.convert_to_tensor(array)

    return keras.tree.map_structure(move, batch)
