"""`GraphModel(inputs, outputs)`. Its graph is declared as edges, and at run time our layers get the whole `Graph`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from gat.batching.inputs import Inputs
from gat.data.batch import Batch, as_dict
from gat.data.graph import Graph
from gat.data.sparse import SparseFeatures
from gat.engine.model import GraphModel
from gat.engine.signature import Signature
from gat.errors import InputError
from gat.system import keras_hooks


@keras.saving.register_keras_serializable(package="gat")
class FunctionalGraphModel(GraphModel, keras_hooks.Functional):
    def __init__(self, inputs: Any, outputs: Any, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(inputs, outputs, name=name, **kwargs)

    def _finish_functional(self) -> None:
        declared = self.input
        if not isinstance(declared, Mapping | tuple | list) or len(declared) < 2:
            raise InputError(
                'Declare the inputs as `(x, edges, …)` or by name, with `edges = keras.Input((2,), dtype="int32")`.'
            )
        self.input_spec = None  # Keras would take a `Graph` for several inputs
        self._signature = Signature.of(declared)
        further = Inputs.read(declared).further
        names = [key if isinstance(key, str) else tensor.name for key, tensor in further.items()]
        self.input_fields = None if any(name.startswith("input_layer") for name in names) else tuple(names)

    def _named(self, inputs: Inputs) -> Any:
        """In the structure that the model was declared with."""
        declared, given = Inputs.read(self.input), inputs.given_form()
        if isinstance(given, Batch) and self.input_fields is not None:
            given = inputs.as_batch(self.input_fields)
            if missing := [name for name in self.input_fields if name not in as_dict(given)]:
                raise InputError(f"The model takes `{missing[0]}`, which the data lacks.")
        if isinstance(given, Mapping):
            return given
        if isinstance(self.input, Mapping):
            declared.check_complete()
        if len(given) != len(declared.arrays):
            raise InputError(
                f"The model has {len(declared.arrays)} inputs, but got {len(given)}. Name each further `keras.Input` "
                'after its field, as in `name="edge_features"`.'
            )
        values = declared.form(dict(zip(["features", "graph", *declared.further], given, strict=True)))
        return list(values) if isinstance(self.input, list) else values

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        return _run(self, inputs)

    def compute_output_spec(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if any(isinstance(each, Graph | SparseFeatures) for each in _values(inputs)):
            inputs = _each(inputs, lambda each: Signature.of([each]).symbolic()[0])
        return super().compute_output_spec(inputs)

    def get_build_config(self) -> None:
        return None  # its layers save their own


def is_functional(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return len(args) == 2 or "outputs" in kwargs


def make_functional(cls: type) -> None:
    """For a subclass that calls `super().__init__(inputs, outputs)`. Keras would do this to `GraphModel` itself."""
    if not issubclass(cls, FunctionalGraphModel):
        cls.__bases__ = (*(base for base in cls.__bases__ if base is not GraphModel), FunctionalGraphModel)


@dataclasses.dataclass(frozen=True)
class _Whole:
    """Keeps Keras from taking a graph or sparse features apart."""

    value: Graph | SparseFeatures


def _run(model: Any, inputs: Any) -> Any:
    wholes = {}

    def stand_in(value: Any) -> Any:
        if not isinstance(value, Graph | SparseFeatures):
            return value
        tensor = ops.convert_to_tensor(value.edges) if isinstance(value, Graph) else ops.cast(value.width, "float32")
        wholes[id(tensor)] = _Whole(value)
        return tensor

    stand_ins = _each(inputs, stand_in)
    return keras_hooks.run_layers(
        model, [wholes.get(id(t), t) for t in keras_hooks.flat_inputs(model, stand_ins)], _call
    )


def _call(operation: Any, *args: Any, **kwargs: Any) -> Any:
    """Keras's own layers and operations get edges and dense features. All others get what the model was given."""
    is_model = isinstance(operation, keras_hooks.Functional) and not isinstance(operation, GraphModel)
    is_keras = type(operation).__module__.startswith("keras.") and not is_model

    def opened(value: Any) -> Any:
        if not isinstance(value, _Whole):
            return value
        return _plain(value.value) if is_keras else value.value

    has_wholes = any(isinstance(each, _Whole) for each in keras.tree.flatten((args, kwargs)))
    args, kwargs = keras.tree.map_structure(opened, (args, kwargs))
    return _run(operation, args[0]) if is_model and has_wholes else operation(*args, **kwargs)


def _plain(value: Graph | SparseFeatures) -> Any:
    if isinstance(value, Graph):
        return value.edges
    rows = ops.shape(value.pattern.incoming_starts)[0] - 1
    return ops.scatter(ops.flip(value.pattern.edges, axis=1), value.values, (rows, value.shape[1]))


def _values(inputs: Any) -> list[Any]:
    return list(inputs.values() if isinstance(inputs, Mapping) else inputs)


def _each(inputs: Any, change: Any) -> Any:
    if isinstance(inputs, Mapping):
        return {key: change(value) for key, value in inputs.items()}
    if isinstance(inputs, Graph | SparseFeatures) or not isinstance(inputs, tuple | list):
        return change(inputs)
    return (list if isinstance(inputs, list) else tuple)(map(change, inputs))
