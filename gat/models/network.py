"""What our own models share: named inputs, their checks, and building from their widths."""

from collections.abc import Sequence
from typing import Any

import keras

from gat.batching.inputs import Inputs
from gat.data.batch import FIELD_LEVELS, Batch, as_dict
from gat.data.graph import Tensor
from gat.data.sparse import SparseFeatures
from gat.engine import kinds
from gat.engine.layerwise import Stage
from gat.engine.model import GraphModel
from gat.engine.signature import EDGE, Row, Signature
from gat.errors import InputError
from gat.layers import inputs as checks

Widths = dict[str, int]  # of the features, and of each further field that has columns

ONE_NUMBER = {"relations": "int32", "node_types": "int32", "edge_weights": "float32"}  # the fields with no columns
ONE_NUMBER |= dict.fromkeys(("pair_sources", "pair_targets", "pair_relations"), "int32")


class Network(GraphModel):
    """A subclass sets `input_fields` and `output_dim`, and defines `make_weights` and `call`."""

    input_fields: Sequence[str] = ()
    output_dim: int
    _required: Sequence[str] = ()  # of the `input_fields`
    output_level: str = "node"
    _takes_sparse = True
    _features_dtype = "float32"

    def make_weights(self, widths: Widths) -> None:
        raise NotImplementedError

    def build(self, input_shape: Any) -> None:
        shapes = as_dict(self._as_batch(input_shape))
        present = [
            name for name in self.input_fields if name in shapes or (name in self._required and name in ONE_NUMBER)
        ]
        self._check_required(present)
        widths = {name: checks.width(shapes[name]) for name in present if name not in ONE_NUMBER}
        widths["features"] = 1 if self._features_dtype == "int32" else checks.width(shapes["features"])
        rows = {"features": Row((widths["features"],), self._features_dtype), "graph": EDGE}
        for name in present:
            rows[name] = Row((), ONE_NUMBER[name]) if name in ONE_NUMBER else Row((widths[name],), "float32")
        if self._is_as_written or self._signature is None:  # a subclass may take more than it hands on
            self._signature = Signature(rows, Batch)
        self.make_weights(widths)

    def _as_batch(self, inputs: Any) -> Batch:
        """For `call` and the stages, which a subclass may give a tuple."""
        return inputs if isinstance(inputs, Batch) else GraphModel._named(self, Inputs.read(inputs))

    def _named(self, inputs: Inputs) -> Any:
        """A subclass that was given a tuple may mean something else by its items, so it gets them as they are."""
        is_tuple = not isinstance(given := inputs.given_form(), Batch | dict)
        return given if is_tuple and not self._is_as_written else super()._named(inputs)

    @property
    def _is_as_written(self) -> bool:
        return not kinds.is_users(type(self))

    def _check_required(self, present: Sequence[str]) -> None:
        if missing := [name for name in self._required if name not in present]:
            raise InputError(
                f"This model takes `({', '.join(('x', 'graph', *self._required))})`, but got no `{missing[0]}`."
            )

    def _check_inputs(self, inputs: Any) -> None:
        if not isinstance(inputs, Batch):
            return
        self._check_required(inputs._fields)
        if isinstance(inputs.features, SparseFeatures) and not self._takes_sparse:
            raise InputError("This model takes dense features. Convert a SciPy matrix with `toarray()`.")
        graph: Any = inputs.graph
        edges = graph.shape[0] if hasattr(graph, "shape") else graph.num_edges
        counts = {"node": inputs.features.shape[0], "edge": edges, "graph": None}
        given = {"features": tuple(inputs.features.shape[1:]) or (1,)}
        for name in (each for each in self.input_fields if each in inputs._fields):
            array, level = getattr(inputs, name), FIELD_LEVELS.get(name)
            if level:
                checks.check_rows(name, array, 1 if name in ONE_NUMBER else 2, counts[level], level)
            given[name] = tuple(array.shape[1:])
        if self.built and self._is_as_written and self._signature:
            built = {name: row.shape for name, row in self._signature.rows.items() if name != "graph"}
            if given != built:
                raise InputError(
                    f"The model was built for {_listed(built)}, but got {_listed(given)}. Make a new one for these."
                )

    def compute_output_spec(self, inputs: Any, **kwargs: Any) -> keras.KerasTensor:
        if kinds.is_users(type(self).call):  # it has to run, to build any layers of its own
            return super().compute_output_spec(inputs, **kwargs)
        x, graph = inputs[:2]
        rows = {"node": x.shape[0], "edge": checks.count_edges(graph), "graph": checks.count_graphs(graph)}
        return keras.KerasTensor((rows[self.output_level], self.output_dim), self.variable_dtype)


class AttentionStack(Network):
    """Attention layers one after another."""

    attention_layers: list[Any]

    def make_weights(self, widths: Widths) -> None:
        features = widths["features"]
        for layer in self.attention_layers:
            layer.build(((None, features), (None, 2)))
            features = layer.output_dim

    def call(self, inputs: Any, training: bool | None = None) -> Tensor:
        batch = self._as_batch(inputs)
        for layer in self.attention_layers:
            batch = batch._replace(features=layer(batch, training=training))
        return keras.ops.cast(batch.features, self.variable_dtype)

    def stages(self) -> Sequence[Stage]:
        return [lambda inputs, layer=layer: layer(self._as_batch(inputs)) for layer in self.attention_layers]

    @property
    def _exact_hops(self) -> int | None:  # type: ignore[override]
        return len(self.attention_layers) if self._is_as_written else None


def _listed(shapes: dict[str, tuple[int, ...]]) -> str:
    return " and ".join(f"`{name}`" + (f" of width {shape[0]}" if shape else "") for name, shape in shapes.items())
