"""The inputs that a model was built for. They hold no sizes, so a saved model depends on no graph."""

import dataclasses
import itertools
from typing import Any, Self

import keras

from gat.data.batch import FIELD_LEVELS, Batch, as_dict
from gat.layers.inputs import Row, row_of


@dataclasses.dataclass(frozen=True)
class Signature:
    """What a row of each field looks like, with the graph as its edges."""

    rows: dict[str, Row]

    @classmethod
    def of(cls, batch: Batch) -> Self:
        return cls({name: row_of(array) for name, array in as_dict(batch).items()})

    @classmethod
    def from_json(cls, rows: list[dict[str, Any]]) -> Self:
        return cls({row["name"]: Row(tuple(row["shape"]), row["dtype"]) for row in rows})

    def to_json(self) -> list[dict[str, Any]]:
        return [{"name": name, "shape": list(row.shape), "dtype": row.dtype} for name, row in self.rows.items()]

    def symbolic(self) -> Batch:
        return Batch(**{name: keras.KerasTensor((None, *row.shape), row.dtype) for name, row in self.rows.items()})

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
