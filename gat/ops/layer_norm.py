"""Layer normalisation in one pass over the nodes. XLA on a CPU makes about twenty of it and its gradient."""

from keras import ops

from gat.data.graph import Tensor
from gat.kernels import bridges, operations
from gat.kernels.launch import Tensors


def fused(x: Tensor, scale: Tensor, shift: Tensor, epsilon: float) -> Tensor:
    """Normalises each row of (N, F) x, and returns float32."""
    inputs = {"x": x, "scale": scale, "shift": shift}
    inputs = {name: ops.cast(tensor, "float32") for name, tensor in inputs.items()}
    return bridges.active().apply(operations.LayerNorm(_twin, epsilon), inputs)["out"]


def _twin(operation: operations.LayerNorm, inputs: Tensors) -> Tensors:
    return {"out": ops.layer_normalization(inputs["x"], inputs["scale"], inputs["shift"], epsilon=operation.epsilon)}
