"""The fused operations: what each pass reads and keeps, on any backend. A device's `passes` module runs them.

An operation takes a graph as `edges`, with a `Graph`'s indices or without. It makes those that are missing.
"""

import importlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import keras
from keras import ops

from gat.data.graph import INDICES, Tensor
from gat.errors import InputError
from gat.kernels.launch import Tensors, only, rows_of_one_copy


def passes_on(device: str) -> ModuleType:
    return importlib.import_module("gat.kernels.cpu.passes" if device == "cpu" else "gat.kernels.gpu.passes")


def missing_indices(device: str, inputs: Tensors, senders: Tensor, receivers: Tensor) -> tuple[Tensors, Tensor | None]:
    """Returns the indices that `inputs` lacks, and the fault for `add_fault`.

    `senders` and `receivers` are any arrays with a row for each of those nodes.
    """
    if "signals" in inputs and device != "cpu":
        raise InputError("These signals are on a GPU, but the default device is the CPU. Make the GPU the default.")
    if "incoming" in inputs:
        return {}, None
    sizes = rows_of_one_copy(inputs, senders), rows_of_one_copy(inputs, receivers)
    return passes_on(device).index_edges(inputs["edges"], *sizes)


def _dtype(tensor: Tensor) -> str:
    return keras.backend.standardize_dtype(tensor.dtype)


def _cast(tensor: Tensor, dtype: str) -> Tensor:
    return tensor if _dtype(tensor) == dtype else ops.cast(tensor, dtype)


def add_fault(outputs: Tensors, fault: Tensor | None) -> Tensors:
    """Adds `fault` to each output. A GPU cannot raise, so its fault is NaN for an edge out of range, and else 0."""
    return outputs if fault is None else {name: x + ops.cast(fault, x.dtype) for name, x in outputs.items()}


@dataclass(frozen=True)
class _WithTwin:
    twin: Callable[[Any, Tensors], Tensors]

    def portable(self, inputs: Tensors) -> Tensors:
        return self.twin(self, inputs)


@dataclass(frozen=True)
class Attention(_WithTwin):
    """See `ops.attention.Terms` for the equations and the inputs' names."""

    slope: float
    rate: float
    return_alpha: bool
    edge_sums: bool = False
    devices = ("cpu", "cuda")

    def forward(self, device: str, inputs: Tensors) -> tuple[Tensors, Tensors]:
        indices, fault = missing_indices(device, inputs, inputs["keys"], inputs["queries"])
        results = passes_on(device).attention_forward(self, self._readable(device, inputs | indices))
        outputs = {"out": _cast(results["out"], _dtype(inputs.get("values", inputs["keys"])))}
        outputs |= only(results, "edge_sums")
        if self.return_alpha:
            outputs["alpha"] = results["alpha"]
            if "gates" in inputs:  # the kernels keep it without the gates: see `gates`
                outputs["alpha"] = results["alpha"] * _cast(inputs["gates"], "float32")[:, None]
        return add_fault(outputs, fault), indices | {"saved_alpha": results["alpha"]}

    def backward(self, device: str, saved: Tensors, output_gradients: Tensors, wanted: Collection[str]) -> Tensors:
        tensors = saved | {f"d_{name}": gradient for name, gradient in output_gradients.items()}
        tensors["alpha"] = tensors.pop("saved_alpha")
        gradients = passes_on(device).attention_backward(self, self._readable(device, tensors), wanted)
        return {name: _cast(gradients[name], _dtype(saved[name])) for name in wanted}

    @staticmethod
    def _readable(device: str, tensors: Tensors) -> Tensors:
        """Returns the tensors in dtypes that the kernels read: float32, but for integers and the nodes' rows.

        A GPU reads those rows in any precision, and a CPU in float32 or bfloat16.
        """
        rows = only(tensors, "queries", "keys", "values", "d_out")
        readable_rows = [name for name in rows if device != "cpu" or _dtype(rows[name]) == "bfloat16"]
        return {
            name: tensor if name in (*INDICES, "signals", "dropout_key", *readable_rows) else _cast(tensor, "float32")
            for name, tensor in tensors.items()
            if name not in ("edges", "receiver_rows")
        }


@dataclass(frozen=True)
class WeightedSum(_WithTwin):
    """out[i] = Σ dropout · weights[e] · values[j] over the edges e = j → i, with a mask per head.

    Beside raw edges, `receiver_rows` is an array with a row for each receiver, whose values do not matter.
    """

    rate: float
    devices = ("cpu", "cuda")

    def forward(self, device: str, inputs: Tensors) -> tuple[Tensors, Tensors]:
        indices, fault = missing_indices(device, inputs, inputs["values"], inputs.get("receiver_rows"))
        walk = self._walk(inputs | indices, "incoming") | only(inputs, "values")
        return add_fault({"out": passes_on(device).weighted_sum(self, walk)}, fault), indices

    def backward(self, device: str, saved: Tensors, output_gradients: Tensors, wanted: Collection[str]) -> Tensors:
        d_out, gradients = output_gradients["out"], {}
        for name in wanted:
            if name == "values":  # the same sum, over the reversed edges
                gradients[name] = passes_on(device).weighted_sum(
                    self, self._walk(saved, "outgoing") | {"values": d_out}
                )
            else:
                walk = self._walk(saved, "incoming") | only(saved, "values") | {"d_out": d_out}
                gradients[name] = passes_on(device).weight_gradients(self, walk)
        return gradients

    @staticmethod
    def _walk(tensors: Tensors, direction: str) -> Tensors:
        groups = {"pairs": tensors[direction], "starts": tensors[f"{direction}_starts"]}
        return groups | only(tensors, "weights", "head_weights", "dropout_key", "signals")


@dataclass(frozen=True)
class DroppedProducts(_WithTwin):
    """See `cpu.projection`. It takes (N, F) `x`, an (F, H, U) `kernel` and a `dropout_key`, and no graph."""

    rate: float
    features: int
    devices = ("cpu",)

    def forward(self, device: str, inputs: Tensors) -> tuple[Tensors, Tensors]:
        return {"out": passes_on(device).dropped_products(self, inputs)}, {}

    def backward(self, device: str, saved: Tensors, output_gradients: Tensors, wanted: Collection[str]) -> Tensors:
        return only(passes_on(device).dropped_gradients(self, saved, output_gradients["out"], "x" in wanted), *wanted)


@dataclass(frozen=True)
class Dense(_WithTwin):
    """See `cpu.dense`, which needs JAX. It takes (N, F) `x`, an (F, …) `kernel`, and maybe a (…) `bias`."""

    devices = ("cpu",)

    def forward(self, device: str, inputs: Tensors) -> tuple[Tensors, Tensors]:
        from gat.kernels.cpu import dense

        return {"out": dense.forward(inputs)}, {}

    def backward(self, device: str, saved: Tensors, output_gradients: Tensors, wanted: Collection[str]) -> Tensors:
        from gat.kernels.cpu import dense

        return dense.backward(saved, output_gradients["out"], wanted)


@dataclass(frozen=True)
class LayerNorm(_WithTwin):
    """See `cpu.rows`. It takes (N, F) `x`, and an (F,) `scale` and `shift`."""

    epsilon: float
    devices = ("cpu",)

    def forward(self, device: str, inputs: Tensors) -> tuple[Tensors, Tensors]:
        return {"out": passes_on(device).normalize(self, inputs)}, {}

    def backward(self, device: str, saved: Tensors, output_gradients: Tensors, wanted: Collection[str]) -> Tensors:
        return only(passes_on(device).normalize_backward(self, saved, output_gradients["out"]), *wanted)


@dataclass(frozen=True)
class RelationProducts(_WithTwin):
    """See `cpu.relations`. It takes (N, F) `x`, (R, F, width) `matrices`, and (node, relation) `edges`."""

    devices = ("cpu",)

    def forward(self, device: str, inputs: Tensors) -> tuple[Tensors, Tensors]:
        indices, _ = missing_indices(device, inputs, inputs["x"], inputs["matrices"])
        return {"out": passes_on(device).edge_products(inputs | indices)}, indices

    def backward(self, device: str, saved: Tensors, output_gradients: Tensors, wanted: Collection[str]) -> Tensors:
        passes = {"matrices": passes_on(device).matrix_gradients, "x": passes_on(device).node_gradients}
        return {name: passes[name](saved, output_gradients["out"]) for name in wanted}


@dataclass(frozen=True)
class RelationGroups(_WithTwin):
    """Gives each (relation, node) row of `edges` a number below E, which equal rows share.

    `receiver_rows` is any array with a row for each node.
    """

    num_relations: int
    devices = ("cpu",)

    def forward(self, device: str, inputs: Tensors) -> tuple[Tensors, Tensors]:
        num_nodes = ops.shape(inputs["receiver_rows"])[0]
        indices, _ = passes_on(device).index_edges(inputs["edges"], self.num_relations, num_nodes)
        return {"out": passes_on(device).first_of_relation(indices, self.num_relations)}, {}

    def backward(self, device: str, saved: Tensors, output_gradients: Tensors, wanted: Collection[str]) -> Tensors:
        return {}  # it takes and gives integers


@dataclass(frozen=True)
class MessageNetwork(_WithTwin):
    """See `ops.message_networks.Terms` for the equations and the inputs' names. It may also take (E,) `weights`."""

    activation: str
    devices = ("cpu",)

    def forward(self, device: str, inputs: Tensors) -> tuple[Tensors, Tensors]:
        indices, _ = missing_indices(device, inputs, inputs["senders"], inputs["senders"])
        results = passes_on(device).message_forward(self, inputs | indices)
        return only(results, "out"), indices | only(results, "mapped")

    def backward(self, device: str, saved: Tensors, output_gradients: Tensors, wanted: Collection[str]) -> Tensors:
        gradients = passes_on(device).message_backward(self, saved | {"d_out": output_gradients["out"]}, wanted)
        if "senders" in wanted:  # sum each sender's edges' rows, so the edge's number stands in for the other end
            walk = {"pairs": ops.repeat(saved["outgoing"][:, 1:], 2, axis=1), "starts": saved["outgoing_starts"]}
            walk["values"] = gradients["first_layer"][:, None]
            gradients["senders"] = passes_on(device).weighted_sum(WeightedSum(self.twin, 0.0), walk)[:, 0]
        return only(gradients, *wanted)
