"""What the graph layers share: checking their inputs, making weights, and the Keras contract."""

import inspect
import math
from typing import Any

import keras

from gat.data.batch import Batch, as_dict
from gat.data.graph import Graph, Tensor
from gat.data.sparse import SparseFeatures
from gat.errors import InputError, check_choice, check_count
from gat.layers import inputs as checks
from gat.ops import choice
from gat.system import gpus, keras_hooks

Shape = tuple[int | None, ...]
Kinds = dict[str, tuple[Any, Any]]  # each kind of weight's initializer and regularizer


class PlainGraphLayer(keras.layers.Layer):
    """A layer that takes `(x, graph)`, or a `Batch` and those of its fields that `call` has arguments for.

    A subclass notes its inputs' widths when it builds.
    """

    _widths: dict[str, int]

    def __init__(self, **kwargs: Any) -> None:
        gpus.check_build(keras.backend.backend())
        # Edge weights and positions stay float32 under mixed precision, so `call` does the casting.
        super().__init__(**kwargs | {"autocast": False})

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        inputs, kwargs = self._checked_call(inputs, *args, **kwargs)
        return super().__call__(inputs, **kwargs)

    def stateless_call(self, trainable_variables: Any, non_trainable_variables: Any, *args: Any, **kwargs: Any) -> Any:
        inputs, kwargs = checks.as_tensors(self._checked_call(*args, **kwargs))
        return super().stateless_call(trainable_variables, non_trainable_variables, inputs, **kwargs)

    def _checked_call(self, inputs: Any, *args: Any, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        if args:
            raise InputError("Pass the features and the graph as one pair, `layer((x, graph))`, and the rest by name.")
        if isinstance(inputs, Batch):
            takes = self._fields_taken()
            inputs, kwargs = (
                inputs[:2],
                {name: each for name, each in as_dict(inputs).items() if name in takes} | kwargs,
            )
        if kwargs.get("receiver_features") is not None:
            kwargs["receiver_features"] = checks.as_features("receiver_features", kwargs["receiver_features"])
        x, graph = checks.standardize(inputs, kwargs.get("receiver_features"))
        for name, rank, rows, row in (
            ("edge_features", 2, checks.count_edges(graph), "edge"),
            ("edge_weights", 1, checks.count_edges(graph), "edge"),
            ("positions", 2, x.shape[0], "node"),
            ("coordinates", 2, x.shape[0], "node"),
        ):
            if kwargs.get(name) is not None:
                kwargs[name] = checks.as_array(kwargs[name])
                checks.check_rows(name, kwargs[name], rank, rows, row)
        self._check(x, graph, kwargs)
        return (x, graph), kwargs

    def _fields_taken(self) -> set[str]:
        """Those that it reads from a `Batch`."""
        return set(inspect.signature(self.call).parameters)

    def _check(self, x: Tensor, graph: Graph | Tensor, given: dict[str, Any]) -> None:
        """The checks that depend on the layer, which may convert the call's arguments in `given`."""
        if isinstance(x, SparseFeatures):
            raise InputError(
                f"{type(self).__name__} takes dense features. Put an attention layer before it, or use `toarray()`."
            )
        if self.built:
            self._check_widths(
                {"x": x} | {name: given.get(name) for name in ("edge_features", "positions")}, self._widths
            )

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


class GraphLayer(PlainGraphLayer):
    """One with units, an activation and weights of its own. A subclass lists its further arguments in `settings`."""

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
        """The matrices of a `stack` are each initialised as if they stood alone."""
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


def frozen_parts(layer: keras.Layer) -> dict[str, Any]:
    """For a build config. Keras saves whether a layer is frozen, but not which of the layers inside it are."""
    frozen = [number for number, part in enumerate(keras_hooks.all_layers(layer)) if not part.trainable]
    return {"frozen": frozen} if frozen else {}


def freeze_again(layer: keras.Layer, config: dict[str, Any]) -> None:
    for number, part in enumerate(keras_hooks.all_layers(layer) if "frozen" in config else ()):
        part.trainable = number not in config["frozen"]


def _stacked(initializer: Any) -> Any:
    """Keras would count a stack's leading axes into its fans, and make every matrix too small."""
    if not isinstance(initializer, keras.initializers.VarianceScaling):
        return initializer

    def initialize(shape: tuple[int, ...], dtype: Any = None) -> Tensor:
        return initializer(shape, dtype) * math.prod(shape[:-2]) ** 0.5

    return initialize
