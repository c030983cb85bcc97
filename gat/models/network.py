"""What our own models share: named inputs, their checks, and building from their widths."""

from collections.abc import Sequence
from typing import Any

import keras

from gat.batching import NeighbourLists
from gat.data.batch import FIELD_LEVELS, Batch, as_dict
from gat.data.conversion import to_batch
from gat.data.graph import Tensor
from gat.data.sparse import SparseFeatures
from gat.engine import entry
from gat.engine.interface import Stage
from gat.engine.model import GraphModel
from gat.engine.signature import Signature
from gat.errors import InputError
from gat.layers import inputs as checks
from gat.layers.inputs import Row
from gat.system.built_in import built_in, is_built_in, overrides

Widths = dict[str, int]  # of the features, and of each further field that has columns

ONE_NUMBER = {"relations": "int32", "node_types": "int32", "edge_weights": "float32"}  # the fields with no columns
ONE_NUMBER |= dict.fromkeys(("pair_sources", "pair_targets", "pair_relations"), "int32")


@built_in
class Network(GraphModel):
    """A subclass sets `input_fields` and `output_dim`, and defines `make_weights` and `call`."""

    input_fields: Sequence[str] = ()
    output_dim: int
    _required: Sequence[str] = ()  # the further fields that it cannot do without
    output_level: str = "node"
    takes_sparse = takes_signals = True
    _features_dtype = "float32"

    def make_weights(self, widths: Widths) -> None:
        raise NotImplementedError

    @property
    def gives_logits(self) -> bool | None:
        return None if overrides(self, "call") else True

    def build(self, input_shape: Any) -> None:
        shapes = as_dict(input_shape if isinstance(input_shape, Batch) else to_batch(tuple(input_shape)))
        present = [name for name in self._fields if name in shapes or (name in self._required and name in ONE_NUMBER)]
        self._check_required(present)
        widths = {name: checks.width(shapes[name]) for name in present if name not in ONE_NUMBER}
        widths["features"] = 1 if self._features_dtype == "int32" else checks.width(shapes["features"])
        signals = () if isinstance(shapes["features"], SparseFeatures) else tuple(shapes["features"][1:-1])
        rows = {"features": Row((*signals, widths["features"]), self._features_dtype), "graph": Row((2,), "int32")}
        for name in present:
            rows[name] = Row((), ONE_NUMBER[name]) if name in ONE_NUMBER else Row((widths[name],), "float32")
        if is_built_in(self) or self.engine.signature is None:  # a subclass may take more than it hands on
            self.engine.signature = Signature(rows)
        self.make_weights(widths)

    @property
    def _fields(self) -> list[str]:
        """The further fields that its weights may depend on."""
        return list(dict.fromkeys([*self.input_fields, *self._required]))

    def _check_required(self, present: Sequence[str]) -> None:
        if missing := [name for name in self._required if name not in present]:
            raise InputError(f"This model needs `{missing[0]}`. Give it a `GraphData` or a `Batch` that has them.")

    def check_inputs(self, batch: Batch) -> None:
        self._check_required(batch._fields)
        graph: Any = batch.graph  # a `Graph`, plain edges, or the `NeighbourLists` of a large graph
        edges = graph.num_edges if isinstance(graph, NeighbourLists) else checks.count_edges(graph)
        counts = {"node": batch.features.shape[0], "edge": edges, "graph": None}
        given = {"features": tuple(batch.features.shape[1:])[-1:] or (1,)}
        for name in (each for each in self._fields if each in batch._fields):
            array, level = getattr(batch, name), FIELD_LEVELS.get(name)
            if level:
                checks.check_rows(name, array, 1 if name in ONE_NUMBER else 2, counts[level], level)
            given[name] = tuple(array.shape[1:])
        if self.built and is_built_in(self) and self.engine.signature:
            built = {name: row.shape[-1:] for name, row in self.engine.signature.rows.items() if name != "graph"}
            if given != built:
                raise InputError(
                    f"The model was built for {_listed(built)}, but got {_listed(given)}. "
                    "Give it inputs like the first, or make a new one for these."
                )

    def compute_output_spec(self, inputs: Any, **kwargs: Any) -> keras.KerasTensor:
        if overrides(self, "call"):  # it has to run, to build any layers of its own
            return super().compute_output_spec(inputs, **kwargs)
        batch = entry.named(self, inputs)
        signals = tuple(batch.features.shape[1:-1])
        return keras.KerasTensor((self._count_outputs(batch), *signals, self.output_dim), self.variable_dtype)

    def _count_outputs(self, batch: Any) -> int | None:
        x, graph = batch[:2]
        rows = {"node": x.shape[0], "edge": checks.count_edges(graph), "graph": checks.count_graphs(graph)}
        return rows[self.output_level]


@built_in
class AttentionStack(Network):
    """Attention layers one after another."""

    input_fields: Sequence[str] = ("edge_weights",)
    attention_layers: list[Any]

    def make_weights(self, widths: Widths) -> None:
        features = widths["features"]
        for layer in self.attention_layers:
            layer.build(((None, features), (None, 2)))
            features = layer.output_dim

    def call(self, batch: Batch, training: bool | None = None) -> Tensor:
        for layer in self.attention_layers:
            batch = batch._replace(features=layer(batch, training=training))
        return keras.ops.cast(batch.features, self.variable_dtype)

    def stages(self) -> Sequence[Stage]:
        return list(self.attention_layers)

    @property
    def exact_hops(self) -> int | None:
        return len(self.attention_layers) if is_built_in(self) else None


def _listed(shapes: dict[str, tuple[int, ...]]) -> str:
    return " and ".join(f"`{name}`" + (f" of width {shape[0]}" if shape else "") for name, shape in shapes.items())
