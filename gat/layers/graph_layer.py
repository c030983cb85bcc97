"""The base of every graph layer, ours and yours."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import keras

from gat.data.batch import FIELD_LEVELS, Batch, further_fields
from gat.data.conversion import is_plain_tuple
from gat.data.gated import gated, split_gates
from gat.data.graph import Graph, Tensor
from gat.errors import InputError
from gat.layers import graph_argument, signals
from gat.layers import inputs as checks
from gat.system import gpus, keras_hooks


class GraphLayer(keras.layers.Layer):
    """Derive a layer of your own from this, and its `call` always gets `(x, graph)` with dense x and a `Graph`.

    The layer can be called on `(x, graph)`, on `(x, edges)` or on a `Batch`, in a subclassed model or a Functional
    one. From a `Batch` it takes the fields that `call` has arguments for, such as `edge_features`. An argument other
    than None replaces the field of its name, except that gates multiply. Plain edges are checked against the number of
    nodes.

    x may have leading axes, as in (signals, N, F). `call` then gets the signals as the rows of one batch, in which each
    is a graph of its own, and the outputs get the leading axes back. A `Batch` has the nodes first, so its (N, T, F)
    features give (N, T, F′).

    Every graph layer takes `edge_gates`. If `call` has an argument of that name, it must apply them. Otherwise they
    reach the graph layers that it calls, and it is refused if it reads the edges itself.

    Attributes:
        takes_sparse: Set it to True if `call` can take `SparseFeatures` as x.

    Examples:
        >>> class Degrees(GraphLayer):
        ...     def call(self, inputs):
        ...         x, graph = inputs
        ...         return keras.ops.segment_sum(keras.ops.ones_like(graph.senders), graph.receivers, graph.num_nodes)
        >>> keras.ops.convert_to_numpy(Degrees()(([[1.0], [2.0]], [[0, 1]]))).tolist()
        [0, 1]
    """

    takes_sparse = False
    supports_float64 = True
    passes_messages = True  # if not, as in pooling, gates have nothing to act on
    _flattens_signals = True  # if not, `call` gets x with its leading axes

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        graph_argument.wrap_call(cls, _call_on_rows, "edge_gates")
        if "compute_output_spec" in vars(cls):
            cls.compute_output_spec = _with_leading_axes(cls.compute_output_spec)  # type: ignore[method-assign]

    def __init__(self, **kwargs: Any) -> None:
        gpus.check_build(keras.backend.backend())
        super().__init__(**kwargs)
        self._first_rows: dict[str, checks.Row] | None = None

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(inputs, Batch) and signals.has_signals(features := checks.as_array(inputs.features)):
            outputs = self((signals.nodes_last(features), inputs.graph), *args, **self._with_fields(inputs, kwargs))
            return signals.nodes_first(outputs, len(features.shape) - 2)
        inputs, kwargs = self._checked_call(inputs, *args, **kwargs)
        if self._first_rows is None:
            arrays = {name: each for name, each in {"x": inputs[0], **kwargs}.items() if hasattr(each, "shape")}
            ranks = signals.RANKS | {"x": 2}
            self._first_rows = {name: checks.row_of(array, ranks.get(name)) for name, array in arrays.items()}
        return super().__call__(inputs, **kwargs)

    def stateless_call(self, trainable_variables: Any, non_trainable_variables: Any, *args: Any, **kwargs: Any) -> Any:
        inputs, kwargs = checks.as_tensors(self._checked_call(*args, **kwargs))
        return super().stateless_call(trainable_variables, non_trainable_variables, inputs, **kwargs)

    def _checked_call(self, inputs: Any, *args: Any, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        """Returns the pair `(x, graph)` and the named arguments, checked before compiled code hides their values."""
        if isinstance(inputs, Batch):
            inputs, kwargs = inputs[:2], self._with_fields(inputs, kwargs)
        if args or not is_plain_tuple(inputs) or len(inputs) != 2:
            raise InputError("Pass the features and the graph as one pair, `layer((x, graph))`, and the rest by name.")
        if "return_attention_scores" in kwargs:
            self._check_gives_scores()
        x = checks.as_features("x", inputs[0], self.takes_sparse)
        checks.check_precision(self, x)
        if (receivers := kwargs.get("receiver_features")) is not None:
            receivers = kwargs["receiver_features"] = checks.as_features("receiver_features", receivers)
        graph, carried_gates = split_gates(graph_argument.recovered(inputs[1]))
        graph = checks.checked_graph(graph, x, receivers, node_axis=-2)
        rows = {"node": x.shape[-2], "edge": checks.count_edges(graph)}
        for name, rank in signals.RANKS.items():
            if kwargs.get(name) is not None and name not in ("node_types", "graph_features"):
                kwargs[name] = checks.as_array(kwargs[name])
                if name in FIELD_LEVELS:
                    level = FIELD_LEVELS[name]
                    checks.check_rows(name, kwargs[name], rank, rows[level], level, signals.has_signals(x))
                signals.check_leading_axes(name, kwargs[name], x)
        if (gates := checks.joined_gates(carried_gates, kwargs.pop("edge_gates", None))) is not None:
            kwargs["edge_gates"] = gates
        self._check(x, graph, kwargs)
        return (x, graph), kwargs

    def _with_fields(self, batch: Batch, arguments: dict[str, Any]) -> dict[str, Any]:
        """Returns the arguments of a call together with the fields that the layer takes from the batch."""
        taken = self.fields_taken()
        fields = {name: array for name, array in further_fields(batch).items() if name in taken}
        given = {name: each for name, each in arguments.items() if each is not None or name not in fields}
        if "edge_gates" in fields and "edge_gates" in given:
            given["edge_gates"] = checks.joined_gates(fields["edge_gates"], given["edge_gates"])
        return fields | given

    def _check_gives_scores(self) -> None:
        call = type(self).call
        if "return_attention_scores" in graph_argument.parameters_of(call):
            return
        if not any(each.kind is each.VAR_KEYWORD for each in inspect.signature(call).parameters.values()):
            raise InputError(
                f"{type(self).__name__} takes no `return_attention_scores`. Ask an attention layer that stands alone, "
                "and not in a list, or read those of all the layers with `gat.plots.trace`."
            )

    def fields_taken(self) -> set[str]:
        """Returns the names of the fields that the layer reads from a `Batch`."""
        return set(graph_argument.parameters_of(type(self).call))

    def _check(self, x: Tensor, graph: Graph | Tensor, given: dict[str, Any]) -> None:
        """Makes the checks that depend on the layer. It may convert the call's arguments in `given`."""

    def compute_output_spec(self, inputs: Any, **kwargs: Any) -> Any:
        return _with_leading_axes(keras.layers.Layer.compute_output_spec)(self, inputs, **kwargs)

    def get_build_config(self) -> dict[str, Any] | None:
        # Keras would save the shapes of the `Graph`'s private arrays.
        if not (self.built and self._first_rows):
            return None
        return {"rows": {name: [list(shape), dtype] for name, (shape, dtype) in self._first_rows.items()}}

    def build_from_config(self, config: dict[str, Any]) -> None:
        if "rows" not in config:  # it was saved as a plain Keras layer
            return super().build_from_config(config)
        *leading, count = config.get("signal_axes", [checks.SYMBOLIC_ROWS])
        arrays = {name: keras.KerasTensor((count, *shape), dtype) for name, (shape, dtype) in config["rows"].items()}
        x = arrays.pop("x")
        inputs = keras.KerasTensor((*leading, *x.shape), x.dtype), keras.KerasTensor((count, 2), "int32")
        keras_hooks.traced_output(lambda inputs, arrays: self(inputs, **arrays), inputs, arrays)


def call_directly(layer: GraphLayer, inputs: Any, training: bool, arguments: dict[str, Any]) -> Any:
    """Checks the inputs and runs `call`, without Keras's own `__call__`, which is a third of a step on a small graph.

    That suits a built layer that casts its own inputs and has no layers inside it.
    """
    inputs, arguments = layer._checked_call(inputs, **arguments)
    if "training" in graph_argument.parameters_of(type(layer).call):
        arguments["training"] = training
    return layer.call(inputs, **arguments)


def _call_on_rows(layer: GraphLayer, call: Callable[..., Any], inputs: Any, others: Any, kwargs: dict[str, Any]) -> Any:
    """Runs a layer's own `call`, on a `Graph` and on rows without leading axes."""
    x, graph = inputs
    graph = graph_argument.as_graph(graph, x, kwargs.get("receiver_features"), node_axis=-2)
    graph, gates = split_gates(graph, kwargs.pop("edge_gates", None))

    def on_rows(x: Tensor, graph: Graph, arguments: dict[str, Any]) -> Any:
        if "edge_gates" not in graph_argument.parameters_of(call):
            gates = arguments.pop("edge_gates", None)
            graph = gated(graph, gates) if layer.passes_messages else graph
        return call(layer, (x, graph), *others, **arguments)

    arguments = kwargs if gates is None else kwargs | {"edge_gates": gates}
    if not (signals.has_signals(x) and layer._flattens_signals):
        return on_rows(x, graph, arguments)
    outputs = signals.for_each_signal(on_rows, x, graph, arguments)
    if keras.backend.backend() == "tensorflow" and None in tuple(x.shape[:-2]) and not others:
        # With an open number of signals, TensorFlow has lost that of the rows, which a later layer may need.
        specs = layer.compute_output_spec((keras.KerasTensor(x.shape, x.dtype), graph), **arguments)
        for output, spec in zip(keras.tree.flatten(outputs), keras.tree.flatten(specs), strict=True):
            output.set_shape(spec.shape)
    return outputs


def _with_leading_axes(compute_output_spec: Callable[..., Any]) -> Callable[..., Any]:
    """Extends a layer's `compute_output_spec` to signals and to gates, neither of which it need know of."""

    @functools.wraps(compute_output_spec)
    def extended(layer: GraphLayer, inputs: Any, **kwargs: Any) -> Any:
        def spec_of(x: Any, graph: Any, arguments: dict[str, Any]) -> Any:
            return compute_output_spec(layer, (x, graph), **arguments)

        x, graph = inputs
        if "edge_gates" not in graph_argument.parameters_of(inspect.unwrap(type(layer).call)):
            kwargs.pop("edge_gates", None)
        return (
            signals.spec_for_each_signal(spec_of, x, graph, kwargs)
            if signals.has_signals(x) and layer._flattens_signals
            else spec_of(x, graph, kwargs)
        )

    return extended
