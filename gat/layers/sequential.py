"""Several layers on one graph, one after another."""

from collections.abc import Sequence
from typing import Any

import keras

from gat.data.graph import Graph, Tensor
from gat.errors import InputError
from gat.layers import signals
from gat.layers.base import freeze_parts, keeping_trainable, thawed
from gat.layers.graph_layer import GraphLayer


@keras.saving.register_keras_serializable(package="gat")
class Sequential(GraphLayer):
    """Applies layers in turn. A graph layer gets `(x, graph)`, and any other layer gets x alone.

    Keras's own `Sequential` would not hand the graph on. Each further array of the call, such as `edge_features`, goes
    to the layers that take it. Every layer gets signals with their axes, as (..., N, F).

    Args:
        layers: Layers that each return one tensor.

    Examples:
        >>> from gat.layers import GCN
        >>> network = Sequential([GCN(8, activation="relu"), keras.layers.Dropout(0.5), GCN(2)])
        >>> tuple(network(([[1.0], [2.0]], [[0, 1], [1, 0]])).shape)
        (2, 2)
    """

    _flattens_signals = False

    def __init__(self, layers: Sequence[keras.Layer], **kwargs: Any) -> None:
        super().__init__(**kwargs | {"autocast": False})
        if not layers or not all(isinstance(each, keras.Layer) for each in layers):
            raise InputError("`layers` must be a list of one or more Keras layers.")
        self.steps = list(layers)
        self.takes_sparse = getattr(self.steps[0], "takes_sparse", False)
        self._signal_axes: tuple[int, ...] = ()  # all but the last axis of the signals that it was built for
        freeze_parts(self)

    def fields_taken(self) -> set[str]:
        inner = (layer.fields_taken() for layer in self.steps if isinstance(layer, GraphLayer))
        return super().fields_taken() & set().union(*inner) | {"edge_gates"}

    def _check(self, x: Tensor, graph: Graph | Tensor, given: dict[str, Any]) -> None:
        if not (self.built or self.trainable) and keras.backend.backend() == "tensorflow":
            with thawed(self.steps):  # this makes their weights
                self.compute_output_spec((x, graph), **given)

    def call(
        self,
        inputs: tuple[Tensor, Graph],
        edge_features: Tensor | None = None,
        edge_weights: Tensor | None = None,
        positions: Tensor | None = None,
        coordinates: Tensor | None = None,
        relations: Tensor | None = None,
        training: bool | None = None,
    ) -> Tensor:
        x, graph = inputs
        arrays = {"edge_features": edge_features, "edge_weights": edge_weights, "relations": relations}
        arrays |= {"positions": positions, "coordinates": coordinates}
        given = {name: array for name, array in arrays.items() if array is not None}
        if unused := given.keys() - self.fields_taken():
            raise InputError(f"None of these layers takes `{min(unused)}`.")
        if signals.has_signals(x) and not self._signal_axes:
            self._signal_axes = tuple(size if isinstance(size, int) else 2 for size in x.shape[:-1])
        for layer in self.steps:
            if isinstance(layer, GraphLayer):
                x = layer((x, graph), **{name: given[name] for name in given.keys() & layer.fields_taken()})
            else:
                x = layer(x)
            if isinstance(x, tuple | list):
                raise InputError(
                    f"{type(layer).__name__} returns several tensors, so it cannot stand in a `Sequential`."
                )
        return x

    def compute_output_spec(self, inputs: Any, **kwargs: Any) -> Any:
        x, graph = inputs
        if not signals.has_signals(x):
            return super().compute_output_spec(inputs, **kwargs)
        arrays = {name: each for name, each in {"graph": graph, **kwargs}.items() if hasattr(each, "shape")}

        def apply(x: Tensor, arrays: dict[str, Any]) -> Tensor:
            given = {"graph": graph, **kwargs} | arrays
            return self.call((x, given.pop("graph")), **given)

        return signals.traced_spec(apply, x, arrays)

    def get_build_config(self) -> dict[str, Any] | None:
        config = super().get_build_config()
        return config | {"signal_axes": list(self._signal_axes)} if config and self._signal_axes else config

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"layers": [keras.saving.serialize_keras_object(each) for each in self.steps]}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Sequential":
        layers = [keras.saving.deserialize_keras_object(each) for each in config["layers"]]
        with keeping_trainable(layers):
            return cls(**config | {"layers": layers})
