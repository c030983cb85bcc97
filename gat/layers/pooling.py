"""From a row for each node to a row for each graph."""

from typing import Any

import keras
from keras import ops

from gat.data.graph import Graph, Tensor
from gat.layers import inputs as checks
from gat.layers.base import BuiltInLayer
from gat.ops.attention import segment_softmax
from gat.ops.pooling import owners, pool
from gat.ops.sums import summing_dtype


class _Pooling(BuiltInLayer):
    """Takes `(x, graph)`, and gives a row for each graph of a `GraphBatches` batch, or one row for a lone graph.

    Padded nodes count for nothing. A padding graph gives zeros, and so does a graph without nodes.
    """

    passes_messages = False

    def call(self, inputs: tuple[Tensor, Graph]) -> Tensor:
        x, graph = inputs
        owner, count = owners(graph), graph.num_graphs
        x = ops.where((owner < count)[:, None], ops.cast(x, summing_dtype(x.dtype)), 0.0)
        return ops.cast(self.pool(x, owner, count + 1)[:-1], self.compute_dtype)

    def pool(self, x: Tensor, owner: Tensor, count: Tensor) -> Tensor:
        raise NotImplementedError

    def compute_output_spec(self, inputs: Any, **_: Any) -> keras.KerasTensor:
        x, graph = inputs
        return keras.KerasTensor((checks.count_graphs(graph), x.shape[1]), self.compute_dtype)

    def build(self, inputs_shape: Any) -> None:
        self._note_widths(x=inputs_shape[0])

    def _check_widths(self, given: dict[str, Any], built: dict[str, int]) -> None:
        """Checks the widths only if the layer has weights. Otherwise it may pool rows of any width."""
        if self.weights:
            super()._check_widths(given, built)

    def get_build_config(self) -> dict[str, Any] | None:
        return {"width": self._widths["x"]} if self.built else None

    def build_from_config(self, config: dict[str, Any]) -> None:
        self.build(((None, config["width"]), (None, 2)))


@keras.saving.register_keras_serializable(package="gat")
class SumPooling(_Pooling):
    """The sum of each graph's nodes: `(x, graph)` to (graphs, F).

    Examples:
        >>> keras.ops.convert_to_numpy(SumPooling()(([[1.0], [2.0]], [[0, 1]]))).tolist()
        [[3.0]]
    """

    def pool(self, x: Tensor, owner: Tensor, count: Tensor) -> Tensor:
        return pool("sum", x, owner, count)


@keras.saving.register_keras_serializable(package="gat")
class MeanPooling(_Pooling):
    """The mean of each graph's nodes: `(x, graph)` to (graphs, F)."""

    def pool(self, x: Tensor, owner: Tensor, count: Tensor) -> Tensor:
        return pool("mean", x, owner, count)


@keras.saving.register_keras_serializable(package="gat")
class MaxPooling(_Pooling):
    """Each feature's largest value in each graph: `(x, graph)` to (graphs, F).

    Examples:
        >>> keras.ops.convert_to_numpy(MaxPooling()(([[1.0, 5.0], [2.0, 3.0]], [[0, 1]]))).tolist()
        [[2.0, 5.0]]
    """

    def pool(self, x: Tensor, owner: Tensor, count: Tensor) -> Tensor:
        return pool("max", x, owner, count)


@keras.saving.register_keras_serializable(package="gat")
class AttentionPooling(_Pooling):
    """Σ_i softmax(a · x_i) x_i over each graph's nodes, with a learned a: `(x, graph)` to (graphs, F).

    It is the soft attention of Li et al. (2016), with a linear gate and a softmax.
    """

    def build(self, inputs_shape: Any) -> None:
        super().build(inputs_shape)
        self.gate = self.add_weight((self._widths["x"], 1), "glorot_uniform", autocast=False, name="gate")

    def pool(self, x: Tensor, owner: Tensor, count: Tensor) -> Tensor:
        shares = segment_softmax(ops.matmul(x, ops.cast(self.gate, x.dtype)), owner, count)
        return ops.segment_sum(shares * x, owner, count)
