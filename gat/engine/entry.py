"""From one graph, in whatever form a caller has it, to the checked `Batch` that a model takes."""

from collections.abc import Callable, Mapping
from typing import Any

from gat.batching.device import in_floatx
from gat.data.batch import FIELD_LEVELS, Batch, further_fields, with_field
from gat.data.conversion import is_list_of_graphs, is_plain_tuple, to_batch
from gat.data.gated import gated, split_gates
from gat.data.graph_data import GraphData
from gat.data.schema import Schema, TypeNames, renumbered, schema_of, type_names_of
from gat.engine.interface import Model
from gat.errors import InputError
from gat.layers import graph_argument, signals
from gat.layers import inputs as checks
from gat.ops import choice
from gat.system import keras_hooks
from gat.system.built_in import is_built_in


def prepared(model: Model, inputs: Any, type_names: TypeNames | None = None) -> Batch:
    """Returns the fields that the model reads, checked before compiled code hides their values.

    `type_names` say what the numbers of a `Batch`'s types stand for. A `GraphData` says so itself.
    """
    batch = named(model, inputs)
    graph, carried_gates = split_gates(graph_argument.recovered(batch.graph))
    if (gates := checks.joined_gates(carried_gates, batch.edge_gates)) is not None:
        batch = with_field(batch._replace(graph=graph), "edge_gates", gates)
    if not model.built and type_names is None:
        note_schema(model, schema_of([inputs if isinstance(inputs, GraphData) else batch]))
    batch = as_learned(model, batch, type_names or type_names_of(inputs))
    features = checks.as_features("x", batch.features, model.takes_sparse)
    checks.check_precision(model, features)
    graph = checks.checked_graph(graph_argument.recovered(batch.graph), features)
    further = (in_floatx(checks.as_array(array)) for array in batch[2:])
    batch = type(batch)(in_floatx(features), graph, *further)
    if gates is not None:
        checks.check_rows("edge_gates", batch.edge_gates, 1, checks.count_edges(graph), "edge")
    model.check_inputs(batch)
    return batch


def with_gates(model: Model, inputs: Any, gates: Any) -> Any:
    """Returns the inputs with these gates, times any that they have."""
    if gates is None:
        return inputs
    batch = named(model, inputs)
    if not model.built:
        note_schema(model, schema_of([inputs if isinstance(inputs, GraphData) else batch]))
    batch = as_learned(model, batch, type_names_of(inputs))
    return with_field(batch, "edge_gates", checks.joined_gates(batch.edge_gates, gates))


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
        batch = Batch(
            *batch[:2], **{name: given.get(name) for name in (*model.input_fields, *model.carried_fields, "edge_gates")}
        )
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


def with_graph(model: Model, inputs: Any) -> Batch:
    """Returns what `call` gets: a `Batch` whose graph is a `Graph`.

    Any gates ride on that graph, unless the model lists them among its fields.
    """
    batch = named(model, inputs)
    graph = graph_argument.as_graph(batch.graph, batch.features)
    if "edge_gates" not in (model.input_fields or ()):
        graph, batch = gated(*split_gates(graph, batch.edge_gates)), with_field(batch, "edge_gates", None)
    return batch._replace(graph=graph)


def call_on_batch(owner: type, model: Model, call: Callable[..., Any], inputs: Any, others: Any, kwargs: Any) -> Any:
    """Runs the `call` that `owner` defines. Our own networks see signals as rows."""
    batch = with_graph(model, inputs)
    is_network = is_built_in(owner) and not isinstance(model, keras_hooks.Functional)
    if not (is_network and signals.has_signals(batch.features)):
        return call(model, batch, *others, **kwargs)
    if not model.takes_signals:
        raise InputError(
            f"{type(model).__name__} takes (N, F) features; got {tuple(batch.features.shape)}. Flatten them."
        )
    return on_each_signal(lambda rows: call(model, rows, *others, **kwargs), batch)


def on_each_signal(function: Callable[[Batch], Any], batch: Batch) -> Any:
    """Applies a function of a batch with (N, F) features to a batch that may have (N, …, F) signals."""
    if not signals.has_signals(batch.features):
        return function(batch)

    def on_rows(x: Any, graph: Any, fields: dict[str, Any]) -> Any:
        graph = gated(graph, fields.pop("edge_gates"))
        return function(Batch(x, graph, **fields))

    graph, gates = split_gates(batch.graph, batch.edge_gates)
    x, fields = signals.nodes_last(batch.features), further_fields(batch) | {"edge_gates": gates}
    return signals.nodes_first(signals.for_each_signal(on_rows, x, graph, fields), len(x.shape) - 2)


def _lists_every_input(inputs: Any, count: int) -> bool:
    return is_plain_tuple(inputs) and len(inputs) == count and not is_list_of_graphs(inputs)


def _has_inputs_in_order(model: Model) -> bool:
    """Whether the order of the model's further inputs is on record, so that a tuple of them is not in doubt.

    A Functional model declares it and an export fixes it. A file of format 1 may hold calls that rely on it.
    """
    return isinstance(model, keras_hooks.Functional) or model.engine.from_format_1 or choice.is_exporting()
