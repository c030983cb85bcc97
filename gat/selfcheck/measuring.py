"""A case's outputs, gradients and time, on both paths and any backend."""

import math
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from gat.data.graph import Tensor
from gat.kernels.launch import Tensors
from gat.selfcheck.cases import Case, random_eighths

IMPLEMENTATIONS = ("fused", "portable")
ROUNDS, STEPS = 3, 5

# It takes the tensors that get gradients and those that do not, and returns the loss and the layer's output.
Loss = Callable[[Tensors, Any], tuple[Tensor, Tensor]]


def compare(case: Case) -> float | None:
    """Returns the worst `difference` among the output and the gradients, or None if a number is not finite."""
    fused, portable = (_step(case, implementation)() for implementation in IMPLEMENTATIONS)
    worst = float(np.max([difference(_host(fused[name]), _host(portable[name])) for name in portable]))
    return worst if math.isfinite(worst) else None


def difference(actual: np.ndarray, expected: np.ndarray) -> float:
    """Returns the largest error relative to its entry plus the mean entry, so that a hub's large row hides none."""
    sizes = np.abs(expected)
    return float(np.max(np.abs(actual - expected) / (sizes + sizes.mean() + np.finfo(np.float32).tiny)))


def time_steps(case: Case) -> dict[str, float]:
    """Returns each path's best seconds for a training step. The paths take turns, so that other load hits both."""
    steps = {implementation: _step(case, implementation) for implementation in IMPLEMENTATIONS}
    rounds = [{name: _time(step) for name, step in steps.items()} for _ in range(1 + ROUNDS)]
    return {name: min(each[name] for each in rounds[1:]) for name in steps}  # the first round compiles


def _time(step: Callable[[], Tensors]) -> float:
    start = time.perf_counter()
    for _ in range(STEPS - 1):
        step()  # as in training, the host runs ahead of the device
    _host(step()["kernel"])  # which waits for it
    return (time.perf_counter() - start) / STEPS


def _host(tensor: Tensor) -> np.ndarray:
    return ops.convert_to_numpy(tensor).astype(np.float64)


def _step(case: Case, implementation: str) -> Callable[[], Tensors]:
    """Returns a function that computes the layer's output and all its gradients, by name."""
    layer = case.new_layer(implementation=implementation, dtype="float32")
    shapes = {f"{name}_shape": array.shape for name, array in case.arrays.items() if len(array.shape) > 1}
    x_shape = case.sparse_x.shape if case.sparse_x else shapes.pop("x_shape")
    layer.build((x_shape, (None, 2)), **shapes)
    weights = {
        each.name: random_eighths(*each.shape, seed=seed) for seed, each in enumerate(layer.trainable_variables, 1)
    }
    state = [ops.convert_to_numpy(variable) for variable in layer.non_trainable_variables]

    def loss(tensors: Tensors, fixed: Any) -> tuple[Tensor, Tensor]:
        graph, sparse_x, state, upstream = fixed
        y, _ = layer.stateless_call(
            [tensors[name] for name in weights],
            state,
            (tensors.get("x", sparse_x), graph),
            training=True,
            **{name: tensors[name] for name in case.arrays if name != "x"},
        )
        return ops.sum(y * upstream), y

    fixed = case.graph, case.sparse_x, state, random_eighths(case.graph.num_nodes, layer.output_dim)
    arguments = keras.tree.map_structure(
        lambda array: None if array is None else ops.convert_to_tensor(array), (weights | case.arrays, fixed)
    )
    differentiate = {"jax": _on_jax, "torch": _on_torch, "tensorflow": _on_tensorflow}[keras.backend.backend()](loss)

    def step() -> Tensors:
        gradients, y = differentiate(*arguments)
        return gradients | {"output": y}

    return step


def _on_jax(loss: Loss) -> Callable[..., tuple[Tensors, Tensor]]:
    import jax

    return jax.jit(jax.grad(loss, has_aux=True))


def _on_torch(loss: Loss) -> Callable[..., tuple[Tensors, Tensor]]:
    import torch

    def differentiate(tensors: Tensors, fixed: Any) -> tuple[Tensors, Tensor]:
        value, y = loss({name: tensor.requires_grad_() for name, tensor in tensors.items()}, fixed)
        return dict(zip(tensors, torch.autograd.grad(value, list(tensors.values())), strict=True)), y

    return differentiate


def _on_tensorflow(loss: Loss) -> Callable[..., tuple[Tensors, Tensor]]:
    import tensorflow as tf

    @tf.function(autograph=False)
    def differentiate(tensors: Tensors, fixed: Any) -> tuple[Tensors, Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            value, y = loss(tensors, fixed)
        return {name: tf.convert_to_tensor(each) for name, each in tape.gradient(value, tensors).items()}, y

    return differentiate
