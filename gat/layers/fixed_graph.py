"""A graph layer together with its graph, for models that take plain arrays."""

import dataclasses
import weakref
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from gat.data.batch import FIELD_LEVELS
from gat.data.gated import check_gates
from gat.data.graph import Graph, Tensor, to_host
from gat.errors import InputError
from gat.layers import inputs as checks
from gat.layers import signals
from gat.layers.base import freeze_parts, keeping_trainable, thawed
from gat.layers.graph_layer import GraphLayer
from gat.layers.sequential import Sequential


@keras.saving.register_keras_serializable(package="gat")
class FixedGraph(keras.layers.Layer):
    """Applies a graph layer to signals on one graph: (..., N, F) to (..., N, F′).

    The graph is part of the layer and is saved with it, so a model around it takes plain arrays, in batches of any
    size. Each signal is a graph of its own, so pooling gives (..., 1, F). The arguments of a call, such as `edge_gates`
    or `return_attention_scores`, are passed on to the layer.

    Args:
        layer: A layer that takes `(x, graph)`, or a list of layers for a `gat.layers.Sequential`.
        graph: From `Graph.from_edges`.
        edge_arguments: Arrays with a row for each edge, under the names that the layer takes, such as "edge_weights".
            One that is a `keras.Variable` is learned, and is saved with the weights. A variable of gates that has no
            constraint gets one that keeps it from 0 to 1.

    Examples:
        >>> from gat.layers import MultiHeadGraphAttention
        >>> layer = FixedGraph(MultiHeadGraphAttention(4, 2), Graph.from_edges([[0, 1]], 3, self_loops=True))
        >>> tuple(layer(np.ones((5, 12, 3, 2))).shape)
        (5, 12, 3, 8)
    """

    def __init__(
        self,
        layer: keras.Layer | Sequence[keras.Layer],
        graph: Graph,
        edge_arguments: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs | {"autocast": False})
        if not isinstance(graph, Graph) or graph.num_nodes != graph.num_receivers:
            raise InputError("`graph` must come from `Graph.from_edges(edges, num_nodes)`, and not be bipartite.")
        if graph.num_graphs != 1:
            raise InputError("`graph` must be one graph, and not a batch. Make it with `Graph.from_edges`.")
        steps = layer.layers if isinstance(layer, keras.Sequential) else layer
        self.layer = steps if isinstance(steps, keras.Layer) else Sequential(steps, dtype=self.dtype_policy)
        self.num_nodes, self._indexed, self._rows = graph.num_nodes, _Untracked(graph), _Untracked({})
        self.edge_arguments, learned = {}, {}
        for name, array in (edge_arguments or {}).items():
            if isinstance(array, keras.Variable | LearnedArray):
                learned[name] = array if isinstance(array, LearnedArray) else LearnedArray.holding(array)
                array = learned[name].values
            elif getattr(array, "requires_grad", False) or getattr(array, "trainable", False):
                raise InputError(f"`{name}` would be copied and never learn. Give it as a `keras.Variable`.")
            else:
                array = self.edge_arguments[name] = to_host(array)
            checks.check_rows(name, array, max(len(array.shape), 1), graph.num_edges, "edge")
        check_gates(self.edge_arguments.get("edge_gates"))
        if isinstance(gates := (edge_arguments or {}).get("edge_gates"), keras.Variable):
            check_gates(ops.convert_to_numpy(gates))
        if "edge_gates" in learned and learned["edge_gates"].values.constraint is None:
            learned["edge_gates"].values.constraint = _GateRange()
        if learned:
            self.learned = learned
        freeze_parts(self)

    def __call__(self, x: Any, **arguments: Any) -> Any:
        arrays = {
            name: checks.as_array(each)
            for name, each in arguments.items()
            if name in signals.RANKS and each is not None
        }
        check_gates(arrays.get("edge_gates"))
        if not self.built:  # the layer's weights may depend on them
            self._rows.value.update({name: checks.row_of(each, signals.RANKS[name]) for name, each in arrays.items()})
        return super().__call__(x, **arguments | checks.as_tensors(arrays))

    def build(self, input_shape: Any) -> None:
        self._check(input_shape)
        self._rows.value["x"] = checks.Row((input_shape[-1],), "float32")
        self._leading_axes = tuple(size if isinstance(size, int) else 2 for size in input_shape[:-2])
        with thawed([self.layer]):
            self._traced((*self._leading_axes, *input_shape[-2:]))

    def _traced(self, input_shape: Any) -> Any:
        """Returns the symbolic output for signals of this shape, and so builds the layer."""
        counts = {"node": self.num_nodes, "edge": self._indexed.value.num_edges, "graph": 1}
        arrays = {
            name: keras.KerasTensor((counts[FIELD_LEVELS.get(name, "node")], *row.shape), row.dtype)
            for name, row in self._rows.value.items()
        }
        return signals.traced_spec(lambda arrays: self.call(**arrays), arrays | {"x": keras.KerasTensor(input_shape)})

    def get_build_config(self) -> dict[str, Any] | None:
        if not self.built:
            return None
        rows = {name: [list(shape), dtype] for name, (shape, dtype) in self._rows.value.items()}
        return {"input_shape": [*self._leading_axes, self.num_nodes, *rows.pop("x")[0]], "rows": rows}

    def build_from_config(self, config: dict[str, Any]) -> None:
        self._rows.value.update(
            {name: checks.Row(tuple(shape), dtype) for name, (shape, dtype) in config.get("rows", {}).items()}
        )
        self.build(config["input_shape"])

    def compute_output_shape(self, input_shape: Any) -> Any:
        return self._traced(input_shape).shape

    def compute_output_spec(self, x: Any, **arguments: Any) -> Any:
        tensors = {name: each for name, each in arguments.items() if hasattr(each, "shape")}
        return signals.traced_spec(lambda x, tensors: self.call(x, **arguments | tensors), x, tensors)

    def call(
        self, x: Tensor, training: bool | None = None, return_attention_scores: bool = False, **arguments: Any
    ) -> Any:
        self._check(x.shape)
        arguments = {name: each for name, each in arguments.items() if each is not None}
        if return_attention_scores:
            arguments["return_attention_scores"] = True
        own = {name: ops.convert_to_tensor(array, _dtype(array)) for name, array in self.edge_arguments.items()}
        own |= {name: ops.convert_to_tensor(each.values) for name, each in getattr(self, "learned", {}).items()}
        if twice := own.keys() & arguments.keys():
            raise InputError(f"`{min(twice)}` is among this layer's `edge_arguments`, so a call cannot give it too.")
        graph = checks.as_tensors(self._indexed.value)

        def apply(x: Tensor, graph: Graph, arguments: dict[str, Any]) -> Any:
            return self.layer((x, graph), **arguments)

        if isinstance(self.layer, GraphLayer) or not signals.has_signals(x):
            return apply(x, graph, own | arguments)
        return signals.for_each_signal(apply, x, graph, own | arguments)

    def _check(self, shape: Any) -> None:
        if len(shape) < 2 or shape[-2] != self.num_nodes:
            raise InputError(f"The signals must have shape (…, {self.num_nodes}, features); got {tuple(shape)}.")

    def get_config(self) -> dict[str, Any]:
        learned = {  # Keras loads the configs that have one id as one object
            name: keras.saving.serialize_keras_object(each) | {"shared_object_id": id(each)}
            for name, each in getattr(self, "learned", {}).items()
        }
        return super().get_config() | {
            "layer": keras.saving.serialize_keras_object(self.layer),
            "graph": {"edges": to_host(self._indexed.value.edges).tolist(), "num_nodes": self.num_nodes},
            "edge_arguments": {name: array.tolist() for name, array in self.edge_arguments.items()} | learned,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "FixedGraph":
        arguments = {
            name: keras.saving.deserialize_keras_object(each) if isinstance(each, dict) else each
            for name, each in config["edge_arguments"].items()
        }
        layer = keras.saving.deserialize_keras_object(config["layer"])
        others = {name: value for name, value in config.items() if name not in ("layer", "graph", "edge_arguments")}
        with keeping_trainable([layer, *(each for each in arguments.values() if isinstance(each, LearnedArray))]):
            return cls(layer, Graph.from_edges(**config["graph"]), arguments, **others)


@dataclasses.dataclass(frozen=True)
class _Untracked:
    """Keeps a value from Keras, which would wrap it and search it for weights."""

    value: Any


class _GateRange(keras.constraints.Constraint):
    """Keeps learned gates from 0 to 1, where they have a gradient. It is not saved, since `FixedGraph` adds it."""

    def __call__(self, gates: Tensor) -> Tensor:
        return ops.clip(gates, 0, 1)


@keras.saving.register_keras_serializable(package="gat")
class LearnedArray(keras.layers.Layer):
    """A variable as a layer, so that layers which share it still do once they are saved and loaded."""

    def __init__(self, values: keras.Variable, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"trainable": values.trainable})
        self.values, self.built = values, True
        self._can_learn = values.trainable  # if so, it learns whenever this layer is not frozen

    @classmethod
    def holding(cls, variable: keras.Variable) -> "LearnedArray":
        return _holders.setdefault(id(variable), cls(variable))

    def get_config(self) -> dict[str, Any]:
        variable = {"shape": list(self.values.shape), "dtype": self.values.dtype, "trainable": self._can_learn}
        constraint = None if isinstance(self.values.constraint, _GateRange) else self.values.constraint
        rules = {
            "trainable": self.values.trainable,
            "constraint": constraint and keras.constraints.serialize(constraint),
            "regularizer": self.values.regularizer and keras.regularizers.serialize(self.values.regularizer),
        }
        return {"name": self.name, "start": ops.convert_to_numpy(self.values).tolist(), "variable": variable} | rules

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "LearnedArray":
        variable = keras.Variable(np.reshape(config["start"], config["variable"]["shape"]), **config["variable"])
        variable.constraint = keras.constraints.get(config["constraint"])
        variable.regularizer = keras.regularizers.get(config["regularizer"])
        layer = cls(variable, name=config["name"])
        layer.trainable = config.get("trainable", variable.trainable)
        return layer


_holders = weakref.WeakValueDictionary[int, LearnedArray]()  # by the id of the variable that each holds


def _dtype(array: np.ndarray) -> str:
    return "int32" if array.dtype.kind in "iu" else "float32"
