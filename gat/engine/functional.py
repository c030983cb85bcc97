"""Running a Functional model, which declares its graph as edges, so that our layers get the whole `Graph`."""

import re
from collections.abc import Mapping
from typing import Any

import keras

from gat.data.batch import Batch, as_dict
from gat.data.gated import GatedGraph, ignoring_gates, split_gates
from gat.data.sparse import SparseFeatures
from gat.engine.interface import Model
from gat.errors import InputError
from gat.layers import GraphLayer, graph_argument
from gat.layers.inputs import as_features
from gat.system import keras_hooks


def declared_fields(inputs: Any) -> Batch:
    """Returns a Functional model's symbolic inputs under the names of their fields."""
    if isinstance(inputs, Mapping) and {"features", "graph"} <= inputs.keys():
        further = {name: tensor for name, tensor in inputs.items() if name not in ("features", "graph")}
        first_two = inputs["features"], inputs["graph"]
    elif isinstance(inputs, tuple | list) and len(inputs) >= 2:
        first_two, further = (inputs[0], inputs[1]), {tensor.name: tensor for tensor in inputs[2:]}
    else:
        raise InputError(
            'Declare the inputs as `(x, edges, …)`, or in a dictionary with the keys "features" and "graph". '
            'The edges are `keras.Input((2,), dtype="int32")`.'
        )
    return Batch(*first_two, **{re.sub(r"\W", "_", name): tensor for name, tensor in further.items()})


def as_declared(model: Any, batch: Batch) -> Any:
    """Arranges a batch's fields as the model's inputs were declared."""
    arrays = {id(tensor): getattr(batch, name) for name, tensor in as_dict(declared_fields(model.input)).items()}
    return keras.tree.map_structure(lambda tensor: arrays[id(tensor)], model.input)


def run(model: Any, batch: Batch) -> Any:
    """Calls the layers in turn. Each gets the declared edges, by which a graph layer finds the `Graph`."""
    features, declared = batch.features, declared_fields(model.input)
    is_sparse = isinstance(features, SparseFeatures)
    stand_in = keras.ops.cast(features.width, "float32") if is_sparse else features  # which Keras can check
    plain = as_declared(model, batch._replace(features=stand_in, graph=split_gates(batch.graph)[0].edges))
    inputs = keras_hooks.flat_inputs(model, plain)
    converted = {id(symbolic): tensor for symbolic, tensor in zip(model.inputs, inputs, strict=True)}

    def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
        def with_features(value: Any) -> Any:
            if value is not converted[id(declared.features)]:
                return value
            return as_features("x", features, may_be_sparse=isinstance(operation, GraphLayer | Model))

        ignores_gates = isinstance(batch.graph, GatedGraph) and not isinstance(operation, GraphLayer | Model)
        if ignores_gates and any(each is converted[id(declared.graph)] for each in keras.tree.flatten((args, kwargs))):
            ignoring_gates()
        if is_sparse:
            args, kwargs = keras.tree.map_structure(with_features, (args, kwargs))
        return operation(*args, **kwargs)

    with graph_argument.standing_for(converted[id(declared.graph)], batch.graph):
        return keras_hooks.run_layers(model, inputs, call)
