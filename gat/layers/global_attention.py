"""Attention between all the nodes of each graph, whatever its edges."""

from typing import Any

import keras
from keras import ops

from gat.data.graph import Graph, Tensor
from gat.errors import InputError, check_count
from gat.layers import inputs as checks
from gat.layers.base import UnitsLayer
from gat.ops import choice
from gat.ops.activation import activate
from gat.ops.global_attention import linear_attention
from gat.ops.products import dense
from gat.ops.sums import summing_dtype


@keras.saving.register_keras_serializable(package="gat")
class GlobalAttention(UnitsLayer):
    """Linear attention (Katharopoulos et al., 2020) among the nodes of each graph. For each head,

        h_i = Σ_j (φ(Q·x_i) · φ(K·x_j)) V·x_j / Σ_j φ(Q·x_i) · φ(K·x_j),    φ = 1 + ELU,

    over all the nodes j of i's graph. Then y_i = activation(W·[h_i of each head] + b). The sums are taken once for each
    graph, so time and memory grow with the number of nodes, and not with its square. A graph gets the same output in a
    batch as alone. The edges play no part: put it beside a local layer, as `ResidualBlock` does.

    Args:
        units: The width of the output, which the heads share equally.
        num_heads: Heads of attention.
        key_units: The width of a head's queries and keys.
        activation, use_bias, implementation: See `MultiHeadGraphAttention`, as for the initializers and regularizers.

    Examples:
        >>> tuple(GlobalAttention(8, num_heads=2)(([[1.0], [2.0], [3.0]], [[0, 1]])).shape)
        (3, 8)
    """

    passes_messages = False
    takes_sparse = False
    settings = ("num_heads", "key_units")

    def __init__(
        self,
        units: int,
        num_heads: int = 4,
        *,
        key_units: int = 16,
        activation: Any = None,
        use_bias: bool = True,
        implementation: str = "auto",
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        kinds = {"kernel": (kernel_initializer, kernel_regularizer), "bias": (bias_initializer, bias_regularizer)}
        super().__init__(units, activation, use_bias, implementation, kinds, **kwargs)
        check_count("num_heads", num_heads)
        check_count("key_units", key_units)
        if units % num_heads:
            raise InputError(f"`num_heads` must divide `units`; got {num_heads} heads for {units} units.")
        self.num_heads, self.key_units = int(num_heads), int(key_units)

    def build(self, inputs_shape: Any) -> None:
        self._note_widths(x=inputs_shape[0])
        features, keys = self._widths["x"], self.num_heads * self.key_units
        self.query_kernel = self._weight("query_kernel", "kernel", (features, keys))
        self.key_kernel = self._weight("key_kernel", "kernel", (features, keys))
        self.value_kernel = self._weight("value_kernel", "kernel", (features, self.units))
        self.output_kernel = self._weight("output_kernel", "kernel", (self.units, self.units))
        self.bias = self._weight("bias", "bias", (self.units,), self.use_bias)

    def call(self, inputs: tuple[Tensor, Graph], training: bool | None = None) -> Tensor:
        x, graph = checks.dense(inputs[0], self.compute_dtype), inputs[1]
        count = ops.shape(x)[0]
        fused = choice.choose(self.implementation, dtype=self.compute_dtype, width=1) == "fused"

        def by_head(kernel: Any) -> Tensor:
            rows = ops.cast(dense(x, kernel, None, fused), summing_dtype(x.dtype))
            return ops.reshape(rows, (count, self.num_heads, kernel.shape[1] // self.num_heads))

        queries, keys, values = by_head(self.query_kernel), by_head(self.key_kernel), by_head(self.value_kernel)
        heads = linear_attention(queries, keys, values, graph, self.implementation)
        joined = ops.cast(ops.reshape(heads, (count, self.units)), x.dtype)
        return activate(self.activation, dense(joined, self.output_kernel, self.bias, fused))
