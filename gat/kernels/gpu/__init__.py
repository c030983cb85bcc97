"""The GPU kernels, in Triton."""

from gat.kernels.gpu.drivers import attention_backward, attention_forward

__all__ = ["attention_backward", "attention_forward"]
