"""What the attention layers share: merging their heads, the skip connection and the bias."""

from collections.abc import Callable
from typing import Any

from keras import ops

from gat.data.graph import Graph, Tensor
from gat.data.sparse import SparseFeatures
from gat.errors import InputError, check_choice, check_count
from gat.layers import inputs as checks
from gat.layers.base import UnitsLayer
from gat.ops.products import dense
from gat.ops.projection import project

Heard = tuple[Tensor, Tensor, Graph, Tensor | None]  # a call's attention, output, graph and gates


class AttentionLayer(UnitsLayer):
    settings: tuple[str, ...] = ("num_heads", "merge_type", "residual", "project_residual")
    listener: Callable[[Heard], None] | None = None

    def __init__(
        self, num_heads: int, merge_type: str, residual: bool, project_residual: bool, *args: Any, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        check_count("num_heads", num_heads)
        check_choice("merge_type", merge_type, ("concat", "avg"))
        if project_residual and not residual:
            raise InputError("`project_residual` needs `residual=True`.")
        self.num_heads, self.merge_type = int(num_heads), merge_type
        self.residual, self.project_residual = residual, project_residual
        self.output_dim = self.units * (self.num_heads if merge_type == "concat" else 1)

    def _build_output(self, features: int) -> None:
        mapped = self.residual and (self.project_residual or features != self.output_dim)
        self.residual_kernel = self._weight("residual_kernel", "kernel", (features, self.output_dim), mapped)
        self.bias = self._weight("bias", "bias", (self.output_dim,), self.use_bias)

    def _merged(self, messages: Tensor) -> Tensor:
        """Sets the heads of (N, H, U) messages side by side, or averages them."""
        if self.merge_type == "concat":
            return ops.reshape(messages, (ops.shape(messages)[0], self.num_heads * self.units))
        return ops.squeeze(sum(ops.split(messages, self.num_heads, axis=1)), 1) / self.num_heads  # `mean` is slower

    def _with_skip(self, y: Tensor, x: Tensor, fused: bool) -> Tensor:
        """Adds the skip connection and the bias, where the layer has them."""
        if self.residual:
            y = y + ops.cast(self._mapped(x, self.residual_kernel, fused), y.dtype)
        return y if self.bias is None else y + ops.cast(self.bias, y.dtype)

    def _mapped(self, x: Tensor, kernel: Tensor | None, fused: bool) -> Tensor:
        """Returns x times the kernel, or with no kernel x itself, as a dense tensor."""
        if isinstance(x, SparseFeatures):
            kernel = ops.eye(self.output_dim) if kernel is None else kernel
            return project(x, ops.cast(kernel, self.compute_dtype), 1, None, False, fused)[:, 0]
        x = checks.dense(x, self.compute_dtype)
        return x if kernel is None else dense(x, kernel, None, fused)
