"""The base of every graph layer, ours and yours."""

import inspect
from typing import Any

import keras

from gat.data.batch import FIELD_LEVELS, Batch, further_fields
from gat.data.conversion import is_plain_tuple
from gat.data.graph import Graph, Tensor
from gat.errors import InputError
from gat.layers import graph_argument
from gat.layers import inputs as checks
from gat.system import gpus, keras_hooks


class GraphLayer(keras.layers.Layer):
    """Derive a layer of your own from this, and its `call` always gets `(x, graph)` with dense x and a `Graph`.

    The layer can be called on `(x, graph)`, on `(x, edges)` or on a `Batch`, in a subclassed model or a Functional
    one. From a `Batch` it takes the fields that `call` has arguments for, such as `edge_features`. Plain edges are
    checked against the number of nodes.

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

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        graph_argument.convert_inputs_of_call(cls, _with_graph)

    def __init__(self, **kwargs: Any) -> None:
        gpus.check_build(keras.backend.backend())
        super().__init__(**kwargs)
        self._first_rows: dict[str, checks.Row] | None = None

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        inputs, kwargs = self._checked_call(inputs, *args, **kwargs)
        if self._first_rows is None:
            arrays = {name: each for name, each in {"x": inputs[0], **kwargs}.items() if hasattr(each, "shape")}
            self._first_rows = {name: checks.row_of(array) for name, array in arrays.items()}
        return super().__call__(inputs, **kwargs)

    def stateless_call(self, trainable_variables: Any, non_trainable_variables: Any, *args: Any, **kwargs: Any) -> Any:
        inputs, kwargs = checks.as_tensors(self._checked_call(*args, **kwargs))
        return super().stateless_call(trainable_variables, non_trainable_variables, inputs, **kwargs)

    def _checked_call(self, inputs: Any, *args: Any, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        """Returns the pair `(x, graph)` and the named arguments, checked before compiled code hides their values."""
        if isinstance(inputs, Batch):
            taken = self.fields_taken()
            kwargs = {name: array for name, array in further_fields(inputs).items() if name in taken} | kwargs
            inputs = inputs[:2]
        if args or not is_plain_tuple(inputs) or len(inputs) != 2:
            raise InputError("Pass the features and the graph as one pair, `layer((x, graph))`, and the rest by name.")
        x = checks.as_features("x", inputs[0], self.takes_sparse)
        checks.check_precision(self, x)
        if (receivers := kwargs.get("receiver_features")) is not None:
            receivers = kwargs["receiver_features"] = checks.as_features("receiver_features", receivers)
        graph = checks.checked_graph(graph_argument.recovered(inputs[1]), x, receivers)
        rows = {"node": x.shape[0], "edge": checks.count_edges(graph)}
        for name, rank in (("edge_features", 2), ("edge_weights", 1), ("positions", 2), ("coordinates", 2)):
            if kwargs.get(name) is not None:
                kwargs[name] = checks.as_array(kwargs[name])
                checks.check_rows(name, kwargs[name], rank, rows[FIELD_LEVELS[name]], FIELD_LEVELS[name])
        self._check(x, graph, kwargs)
        return (x, graph), kwargs

    def fields_taken(self) -> set[str]:
        """Returns the names of the fields that the layer reads from a `Batch`."""
        return set(inspect.signature(self.call).parameters)

    def _check(self, x: Tensor, graph: Graph | Tensor, given: dict[str, Any]) -> None:
        """Makes the checks that depend on the layer. It may convert the call's arguments in `given`."""

    def get_build_config(self) -> dict[str, Any] | None:
        # Keras would save the shapes of the `Graph`'s private arrays.
        if not (self.built and self._first_rows):
            return None
        return {"rows": {name: [list(shape), dtype] for name, (shape, dtype) in self._first_rows.items()}}

    def build_from_config(self, config: dict[str, Any]) -> None:
        if "rows" not in config:  # it was saved as a plain Keras layer
            return super().build_from_config(config)
        count = checks.SYMBOLIC_ROWS
        arrays = {name: keras.KerasTensor((count, *shape), dtype) for name, (shape, dtype) in config["rows"].items()}
        inputs = arrays.pop("x"), keras.KerasTensor((count, 2), "int32")
        keras_hooks.traced_output(lambda inputs, arrays: self(inputs, **arrays), inputs, arrays)


def _with_graph(layer: GraphLayer, inputs: Any, kwargs: dict[str, Any]) -> tuple[Tensor, Graph]:
    x, graph = inputs
    return x, graph_argument.as_graph(graph, x, kwargs.get("receiver_features"))
