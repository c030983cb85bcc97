"""What our own layers share: noting their inputs' widths, making weights, and the Keras contract."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import keras

from gat.data.graph import Graph, Tensor
from gat.data.sparse import SparseFeatures
from gat.errors import InputError, check_choice, check_count
from gat.layers import inputs as checks
from gat.layers.graph_layer import GraphLayer
from gat.ops import choice
from gat.system import keras_hooks

Shape = tuple[int | None, ...]
Kinds = dict[str, tuple[Any, Any]]  # each kind of weight's initializer and regularizer


class BuiltInLayer(GraphLayer):
    """A layer that notes its inputs' widths when it builds, and refuses other widths afterwards."""

    _widths: dict[str, int]

    def __init__(self, **kwargs: Any) -> None:
        # Edge weights and positions stay float32 under mixed precision, so `call` does the casting.
        super().__init__(**kwargs | {"autocast": False})

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        was_built = self.built
        outputs = super().__call__(inputs, *args, **kwargs)
        if not was_built:
            freeze_parts(self)
        return outputs

    def _check(self, x: Tensor, graph: Graph | Tensor, given: dict[str, Any]) -> None:
        if self.built:
            further = {name: given.get(name) for name in ("edge_features", "positions")}
            self._check_widths({"x": x} | further, self._widths)

    def _note_widths(self, **shapes: Any) -> None:
        self._widths = {name: checks.width(shape) for name, shape in shapes.items() if shape is not None}

    def _check_widths(self, given: dict[str, Any], built: dict[str, int]) -> None:
        for name, array in given.items():
            actual = None if array is None else array.shape[-1]
            if actual != built.get(name):
                was, now = (
                    f"`{name}` of width {size}" if size is not None else f"no `{name}`"
                    for size in (built.get(name), actual)
                )
                raise InputError(
                    f"Layer {self.name!r} was built for {was}, but got {now}. Make a new layer for these inputs."
                )

    def get_build_config(self) -> dict[str, Any] | None:
        # Widths alone: a saved layer depends neither on a graph's size nor on how `Graph` stores it.
        return {"widths": dict(self._widths)} | frozen_parts(self) if self.built else None

    def build_from_config(self, config: dict[str, Any]) -> None:
        shapes = {f"{name}_shape": (None, width) for name, width in config["widths"].items()}
        self.build((shapes.pop("x_shape"), (None, 2)), **shapes)
        freeze_again(self, config)


class UnitsLayer(BuiltInLayer):
    """A layer with units, an activation and weights. A subclass lists its further arguments in `settings`."""

    takes_sparse = True
    settings: tuple[str, ...] = ()

    def __init__(
        self, units: int, activation: Any, use_bias: bool, implementation: str, kinds: Kinds, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        check_count("units", units)
        check_choice("implementation", implementation, choice.IMPLEMENTATIONS)
        self.units = self.output_dim = int(units)
        self.activation, self.use_bias, self.implementation = (
            keras.activations.get(activation),
            use_bias,
            implementation,
        )
        self._kinds = tuple(kinds)
        for kind, (initializer, regularizer) in kinds.items():
            setattr(self, f"{kind}_initializer", keras.initializers.get(initializer))
            setattr(self, f"{kind}_regularizer", keras.regularizers.get(regularizer))

    def _weight(self, name: str, kind: str, shape: tuple[int, ...], present: bool = True, stack: bool = False) -> Any:
        """Makes a weight, if it is `present`. The matrices of a `stack` are each initialised as if they stood alone."""
        if not present:
            return None
        initializer = getattr(self, f"{kind}_initializer")
        if isinstance(initializer, keras.Initializer):  # an instance repeats its values; a clone does not
            initializer = type(initializer).from_config(initializer.get_config())
        if stack:
            initializer = _stacked(initializer)
        regularizer = getattr(self, f"{kind}_regularizer")
        return self.add_weight(shape, initializer, regularizer=regularizer, autocast=False, name=name)

    def compute_output_shape(self, inputs_shape: Any, receiver_features_shape: Any = None) -> tuple[int | None, int]:
        x_shape = inputs_shape[0].width if isinstance(inputs_shape[0], SparseFeatures) else inputs_shape[0]
        return (receiver_features_shape or x_shape)[0], self.output_dim

    def compute_output_spec(
        self, inputs: Any, receiver_features: Any = None, return_attention_scores: bool = False, **_: Any
    ) -> Any:
        x, graph = inputs
        rows = (x if receiver_features is None else receiver_features).shape[0]
        y = keras.KerasTensor((rows, self.output_dim), self.compute_dtype)
        if not return_attention_scores:
            return y
        return y, keras.KerasTensor((checks.count_edges(graph), self.num_heads), self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        plain = "units", "use_bias", *self.settings
        config = super().get_config() | {name: getattr(self, name) for name in plain}
        config["implementation"] = choice.for_saving(self.implementation)
        config["activation"] = keras.activations.serialize(self.activation)
        for kind in self._kinds:
            config[f"{kind}_initializer"] = keras.initializers.serialize(getattr(self, f"{kind}_initializer"))
            config[f"{kind}_regularizer"] = keras.regularizers.serialize(getattr(self, f"{kind}_regularizer"))
        return config


def freeze_parts(layer: keras.Layer) -> None:
    """Freezes the layers inside a frozen one. Keras reaches only those that were there when `trainable` was set."""
    if not layer.trainable:
        for part in keras_hooks.all_layers(layer):  # TensorFlow would skip an assignment that changes nothing
            part.trainable = False


@contextlib.contextmanager
def keeping_trainable(layers: Sequence[keras.Layer]) -> Iterator[None]:
    """Afterwards these layers and their parts are frozen or not as before, whatever has been made around them."""
    before = [(part, part.trainable) for layer in layers for part in keras_hooks.all_layers(layer)]
    yield
    for part, trainable in before:
        if part.trainable != trainable:
            part.trainable = trainable


@contextlib.contextmanager
def thawed(layers: Sequence[keras.Layer]) -> Iterator[None]:
    """Thaws layers while a trace builds them. On TensorFlow, weights that it made frozen could never learn."""
    with keeping_trainable(layers):
        for layer in layers:
            if not layer.trainable:
                layer.trainable = True
        yield


def frozen_parts(layer: keras.Layer) -> dict[str, Any]:
    """Lists the frozen layers inside this one, for its build config. Keras saves only whether it is frozen itself."""
    frozen = [number for number, part in enumerate(keras_hooks.all_layers(layer)) if not part.trainable]
    return {"frozen": frozen} if frozen else {}


def freeze_again(layer: keras.Layer, config: dict[str, Any]) -> None:
    for number, part in enumerate(keras_hooks.all_layers(layer) if "frozen" in config else ()):
        part.trainable = number not in config["frozen"]


def _stacked(initializer: Any) -> Any:
    """Adapts an initializer to a stack of matrices. Keras would count the stack into the fans, and start too small."""
    if not isinstance(initializer, keras.initializers.VarianceScaling):
        return initializer

    def initialize(shape: tuple[int, ...], dtype: Any = None) -> Tensor:
        return initializer(shape, dtype) * math.prod(shape[:-2]) ** 0.5

    return initialize
