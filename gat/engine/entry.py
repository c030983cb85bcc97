"""From one graph, in whatever form a caller has it, to the checked `Batch` that a model takes."""

from collections.abc import Mapping
from typing import Any

from gat.batching.device import in_floatx
from gat.data.batch import FIELD_LEVELS, Batch, further_fields
from gat.data.conversion import is_list_of_graphs, is_plain_tuple, to_batch
from gat.data.graph_data import GraphData
from gat.data.schema import Schema, TypeNames, renumbered, schema_of, type_names_of
from gat.engine.interface import Model
from gat.errors import InputError
from gat.layers import graph_argument
from gat.layers import inputs as checks
from gat.ops import choice
from gat.system import keras_hooks


def prepared(model: Model, inputs: Any, type_names: TypeNames | None = None) -> Batch:
    """Returns the fields that the model reads, checked before compiled code hides their values.

    `type_names` say what the numbers of a `Batch`'s types stand for. A `GraphData` says so itself.
    """
    batch = named(model, inputs)
    if not model.built and type_names is None:
        note_schema(model, schema_of([inputs if isinstance(inputs, GraphData) else batch]))
    batch = as_learned(model, batch, type_names or type_names_of(inputs))
    features = checks.as_features("x", batch.features, model.takes_sparse)
    checks.check_precision(model, features)
    graph = checks.checked_graph(graph_argument.recovered(batch.graph), features)
    further = (in_floatx(checks.as_array(array)) for array in batch[2:])
    batch = type(batch)(in_floatx(features), graph, *further)
    model.check_inputs(batch)
    return batch


def named(model: Model, inputs: Any) -> Batch:
    """Returns any form of one graph as a `Batch`."""
    signature = model.engine.signature
    if signature and isinstance(inputs, Mapping) and inputs.keys() == signature.rows.keys():
        return Batch(**{name: inputs[name] for name in signature.rows})  # Keras may have sorted the keys
    if signature and _lists_every_input(inputs, len(signature.rows)) and _has_inputs_in_order(model):
        return Batch(**dict(zip(signature.rows, inputs, strict=True)))
    return to_batch(inputs, model.input_fields)


def as_learned(model: Model, batch: Batch, type_names: TypeNames) -> Batch:
    """Returns the batch with only the fields that the model reads, and its types numbered as the model learned them."""
    if model.input_fields is not None:
        given = further_fields(batch)
        if missing := [name for name in model.input_fields if name not in given and name not in FIELD_LEVELS]:
            raise InputError(
                f"The model reads a field {missing[0]!r}, which these inputs lack. Put it in the `Batch`, or in the "
                "`node_data`, `edge_data` or `graph_data` of a `GraphData`."
            )
        batch = Batch(*batch[:2], **{name: given.get(name) for name in (*model.input_fields, *model.carried_fields)})
    return renumbered(batch, type_names, _learned_names(model)) if type_names else batch


def _learned_names(model: Model) -> TypeNames:
    """Returns the names that the model has learned. Those of a trained model inside it come first."""
    names: TypeNames = {}
    for layer in keras_hooks.all_layers(model):
        if isinstance(layer, Model):
            names |= layer.engine.type_names
    return names


def note_schema(model: Model, schema: Schema) -> None:
    """Shows a model the data that it will be built for or trained on. It keeps the first names that it sees."""
    if not model.built:
        model.note_schema(schema)
    for field, names in (schema.type_names | _learned_names(model)).items():
        if model.input_fields is None or field in model.input_fields:
            model.engine.type_names.setdefault(field, names)


def with_graph(model: Model, inputs: Any, kwargs: dict[str, Any]) -> Batch:
    """Returns what `call` gets: a `Batch` whose graph is a `Graph`."""
    batch = named(model, inputs)
    return batch._replace(graph=graph_argument.as_graph(batch.graph, batch.features))


def _lists_every_input(inputs: Any, count: int) -> bool:
    return is_plain_tuple(inputs) and len(inputs) == count and not is_list_of_graphs(inputs)


def _has_inputs_in_order(model: Model) -> bool:
    """Whether the order of the model's further inputs is on record, so that a tuple of them is not in doubt.

    A Functional model declares it and an export fixes it. A file of format 1 may hold calls that rely on it.
    """
    return isinstance(model, keras_hooks.Functional) or model.engine.from_format_1 or choice.is_exporting()
