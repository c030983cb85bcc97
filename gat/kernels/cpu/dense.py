"""A dense layer's three matrix products under JAX, each in the form that XLA runs fastest on a CPU.

XLA has a fast library of products and a slow one. It takes the fast one only for a left factor that is stored by rows,
and uses the processor's bfloat16 instructions only if the result is float32. Its own transposition is slow too.
"""

from collections.abc import Collection

import jax
from jax import numpy as jnp

from gat.data.graph import Tensor
from gat.kernels.cpu import passes
from gat.kernels.launch import Tensors


def forward(inputs: Tensors) -> Tensor:
    x, kernel = inputs["x"], inputs["kernel"]
    y = _product("nf,fc->nc", x, _as_matrix(kernel).astype(x.dtype))
    if "bias" in inputs:
        y += inputs["bias"].ravel()
    return y.astype(x.dtype).reshape(len(x), *kernel.shape[1:])


def backward(inputs: Tensors, d_out: Tensor, wanted: Collection[str]) -> Tensors:
    x, kernel, gradients = inputs["x"], _as_matrix(inputs["kernel"]), {}
    d_out = _as_matrix(d_out)
    if "x" in wanted:
        gradients["x"] = _product("nc,fc->nf", d_out, kernel.astype(x.dtype))
    if "kernel" in wanted and x.shape[1] <= 2 * d_out.shape[1]:
        gradients["kernel"] = _product("fn,nc->fc", passes.transposed(x), d_out)
    elif "kernel" in wanted:  # it is cheaper to transpose the few columns, and then the result
        gradients["kernel"] = passes.transposed(_product("cn,nf->cf", passes.transposed(d_out), x))
    if "bias" in wanted:
        gradients["bias"] = d_out.astype(jnp.float32).sum(axis=0)
    return {name: each.reshape(inputs[name].shape).astype(inputs[name].dtype) for name, each in gradients.items()}


def _product(axes: str, left: Tensor, right: Tensor) -> Tensor:
    return jnp.einsum(axes, left, right, preferred_element_type=jnp.float32)


def _as_matrix(tensor: Tensor) -> Tensor:
    return jax.lax.collapse(tensor, 1)
