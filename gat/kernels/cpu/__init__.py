"""The CPU kernels, in Numba."""

from gat.kernels.cpu.drivers import (
    attention_backward,
    attention_forward,
    index_edges,
    weight_gradients,
    weighted_sum,
)

__all__ = ["attention_backward", "attention_forward", "index_edges", "weight_gradients", "weighted_sum"]
