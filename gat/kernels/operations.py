"""The fused operations: what each pass reads, writes and keeps, on any backend and device."""

import importlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import keras
from keras import ops

from gat.graph import Tensor
from gat.kernels import bridges
from gat.kernels.launch import Blank, Launch, Tensors

# On a GPU, this many programs each sum their own share of the attention vector's gradient.
GPU_PARTIAL_SUMS = 8192


def _run(device: str, driver: str, settings: Any, inputs: Tensors, blanks: dict[str, Blank]) -> Tensors:
    drivers = importlib.import_module("gat.kernels.cpu.drivers" if device == "cpu" else "gat.kernels.gpu")
    return bridges.active().run(Launch(getattr(drivers, driver), settings), inputs, blanks)


def _like(tensor: Tensor) -> Blank:
    return Blank(tuple(ops.shape(tensor)), keras.backend.standardize_dtype(tensor.dtype))


def _only(tensors: Tensors, *names: str) -> Tensors:
    return {name: tensors[name] for name in names if name in tensors}


def index_edges(edges: Tensor, num_senders: Tensor, num_receivers: Tensor) -> Tensors:
    """`kernel_indices` for raw edges on a CPU, inside compiled code too."""
    blanks = {
        "incoming": _like(edges),
        "incoming_starts": Blank((num_receivers + 1,), "int32"),
        "outgoing": _like(edges),
        "outgoing_starts": Blank((num_senders + 1,), "int32"),
    }
    return _run("cpu", "index_edges", None, {"edges": edges}, blanks)


def first_of_relation(relations: Tensor, nodes: Tensor, num_relations: int, num_nodes: Tensor) -> Tensor:
    """(E,): the first edge that has each edge's relation and node."""
    groups = index_edges(ops.stack([relations, nodes], axis=1), num_relations, num_nodes)
    inputs = _only(groups, "incoming", "incoming_starts")
    return _run("cpu", "first_of_relation", num_relations, inputs, {"firsts": _like(nodes)})["firsts"]


@dataclass(frozen=True)
class Attention:
    """See `cpu.attention` for the equations and the inputs' names."""

    device: str
    slope: float
    rate: float
    return_alpha: bool

    def forward(self, inputs: Tensors) -> tuple[Tensors, Tensors]:
        messages = _like(inputs.get("values", inputs["keys"]))
        _, heads, width = messages.shape
        blanks = {
            "out": Blank((ops.shape(inputs["queries"])[0], heads, width), messages.dtype),
            "alpha": Blank((ops.shape(inputs["incoming"])[0], heads)),
        }
        needed = {name: tensor for name, tensor in inputs.items() if not name.startswith("outgoing")}
        results = _run(self.device, "attention_forward", self, needed, blanks)
        return results if self.return_alpha else _only(results, "out"), _only(results, "alpha")

    def backward(self, saved: Tensors, output_gradients: Tensors, wanted: Collection[str]) -> Tensors:
        inputs = saved | {f"d_{name}": gradient for name, gradient in output_gradients.items()}
        sources = _only(saved, "queries", "keys", "values", "vector", "edge_features", "edge_kernel", "weights")
        blanks = {f"d_{name}": _like(tensor) for name, tensor in sources.items()}
        blanks["d_scores"] = _like(saved["alpha"])
        if self.device != "cpu":  # sums across programs are left to the backend, which keeps them repeatable
            programs = min(saved["queries"].shape[0], GPU_PARTIAL_SUMS)
            blanks["d_vector"] = Blank((programs, *saved["vector"].shape[1:]))
            if "weights" in saved:
                blanks["d_weights"] = blanks["d_scores"]

        results = _run(self.device, "attention_backward", self, inputs, blanks)
        gradients = {name: results[f"d_{name}"] for name in sources}
        if self.device != "cpu":
            gradients["vector"] = ops.sum(gradients["vector"], axis=0, keepdims=True)
            if "weights" in saved:
                gradients["weights"] = ops.sum(gradients["weights"], axis=1)
        return gradients | {"score_bias": results["d_scores"]}


@dataclass(frozen=True)
class WeightedSum:
    """out[i] = Σ dropout · weights[e] · values[j] over the edges e = j → i, with a mask per head."""

    rate: float

    def forward(self, inputs: Tensors) -> tuple[Tensors, Tensors]:
        return {"out": self._sum(inputs, "incoming", inputs["values"])}, {}

    def backward(self, saved: Tensors, output_gradients: Tensors, wanted: Collection[str]) -> Tensors:
        d_out = output_gradients["out"]
        gradients = {"values": self._sum(saved, "outgoing", d_out)}
        for name in {"weights", "head_weights"}.intersection(wanted):
            inputs = self._walk(saved, "incoming") | {"values": saved["values"], "d_out": d_out}
            gradients[name] = _run("cpu", "weight_gradients", self, inputs, {f"d_{name}": _like(saved[name])})[
                f"d_{name}"
            ]
        return gradients

    def _sum(self, tensors: Tensors, direction: str, values: Tensor) -> Tensor:
        inputs = self._walk(tensors, direction) | {"values": values}
        blank = Blank((ops.shape(inputs["starts"])[0] - 1, *ops.shape(values)[1:]))
        return _run("cpu", "weighted_sum", self, inputs, {"out": blank})["out"]

    @staticmethod
    def _walk(tensors: Tensors, direction: str) -> Tensors:
        groups = {"pairs": tensors[direction], "starts": tensors[f"{direction}_starts"]}
        return groups | _only(tensors, "weights", "head_weights", "dropout_key")


@dataclass(frozen=True)
class RelationProducts:
    """See `cpu.relations`. It takes (N, F) `x`, (R, F, width) `matrices`, and the edges' indices."""

    def forward(self, inputs: Tensors) -> tuple[Tensors, Tensors]:
        blank = Blank((ops.shape(inputs["incoming"])[0], inputs["matrices"].shape[2]))
        given = _only(inputs, "incoming", "incoming_starts", "matrices") | {"rows": inputs["x"]}
        return _run("cpu", "edge_products", None, given, {"out": blank}), {}

    def backward(self, saved: Tensors, output_gradients: Tensors, wanted: Collection[str]) -> Tensors:
        d_out = output_gradients["out"]
        given = _only(saved, "incoming", "incoming_starts") | {"rows": saved["x"], "d_out": d_out}
        gradients = {"matrices": _run("cpu", "matrix_gradients", None, given, {"out": _like(saved["matrices"])})["out"]}
        if "x" in wanted:
            given = _only(saved, "outgoing", "outgoing_starts")
            given |= {"rows": d_out, "matrices": ops.transpose(saved["matrices"], (0, 2, 1))}
            gradients["x"] = _run("cpu", "node_gradients", None, given, {"out": _like(saved["x"])})["out"]
        return gradients
