"""The inputs that a model was built for, from which a saved model is built again."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, Self

import keras

from gat.data.batch import FIELD_LEVELS, Batch, as_dict, with_field
from gat.data.graph import Graph
from gat.layers.inputs import SYMBOLIC_ROWS, Row, row_of

MOST_ROWS = 100_000  # since PyTorch may have to compute on the stand-ins


@dataclasses.dataclass(frozen=True)
class Signature:
    """What a row of each field looks like, with the graph as its edges."""

    rows: dict[str, Row]
    # The first batch's rows in each field, and its number of graphs. A user's model may rely on how these compare.
    counts: dict[str, int] = dataclasses.field(default_factory=dict)
    num_graphs: int = 1

    @classmethod
    def of(cls, batch: Batch, fields: Sequence[str] | None = None) -> Self:
        """Gates may come and go, so they count only if they are among the model's own `fields`."""
        if "edge_gates" not in (fields or ()):
            batch = with_field(batch, "edge_gates", None)
        rows, graph = {name: row_of(array) for name, array in as_dict(batch).items()}, batch.graph
        arrays = as_dict(batch) | {"graph": graph.edges if isinstance(graph, Graph) else graph}
        counts = {name: array.shape[0] for name, array in arrays.items() if len(array.shape)}
        num_graphs = graph.num_graphs if isinstance(graph, Graph) else 1
        if not all(isinstance(count, int) for count in (*counts.values(), num_graphs)):
            return cls(rows)
        return cls(rows, {name: min(count, MOST_ROWS) for name, count in counts.items()}, min(num_graphs, MOST_ROWS))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        rows = {row["name"]: Row(tuple(row["shape"]), row["dtype"]) for row in config["rows"]}
        return cls(rows, config.get("counts", {}), config.get("num_graphs", 1))

    def get_config(self) -> dict[str, Any]:
        rows = [{"name": name, "shape": list(row.shape), "dtype": row.dtype} for name, row in self.rows.items()]
        return {"rows": rows, "counts": self.counts, "num_graphs": self.num_graphs}

    def symbolic(self) -> Batch:
        """Returns stand-ins of known sizes, since not every operation can be traced with open ones."""

        def count(name: str) -> int:
            return self.counts.get(name, 1 if FIELD_LEVELS.get(name) == "graph" else SYMBOLIC_ROWS)

        arrays = {name: keras.KerasTensor((count(name), *row.shape), row.dtype) for name, row in self.rows.items()}
        pairs, starts = (count("graph"), 2), (count("features") + 1,)
        shapes = pairs, pairs, starts, pairs, starts, (self.num_graphs + 1,), (1,)
        return Batch(**arrays | {"graph": Graph(*(keras.KerasTensor(shape, "int32") for shape in shapes))})

    def for_export(self) -> tuple[keras.InputSpec, ...]:
        """Returns the inputs of a served model, which are `(x, edges, …)` of one graph of any size."""
        titles = ["x", "edges", *(f"input_{number}" for number in range(2, len(self.rows)))]
        return tuple(
            keras.InputSpec(row.dtype, (1 if FIELD_LEVELS.get(name) == "graph" else None, *row.shape), name=title)
            for title, (name, row) in zip(titles, self.rows.items(), strict=True)
        )

    def open_sizes(self, model: keras.Model) -> tuple[str, ...]:
        """Tells JAX's exporter which inputs have as many rows as each other. Where no name says, it tries the model."""
        import jax

        known = FIELD_LEVELS | {"graph": "edge"}
        choices = [[known[name]] if name in known else [f"own_{name}", "node", "edge"] for name in self.rows]
        for levels in itertools.product(*choices):
            sizes = [1 if level == "graph" else 5 + 2 * levels.index(level) for level in levels]
            rows = zip(sizes, self.rows.values(), strict=True)
            try:
                jax.eval_shape(model, tuple(jax.ShapeDtypeStruct((size, *row.shape), row.dtype) for size, row in rows))
                break
            except (TypeError, ValueError):
                continue
        return tuple("(1, ...)" if level == "graph" else f"({level}s, ...)" for level in levels)
