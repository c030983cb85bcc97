"""The inputs that a model was built for. They hold no sizes, so a saved model depends on no graph."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import keras

from gat.data.batch import FIELD_LEVELS, Batch, as_dict
from gat.data.graph import Graph
from gat.data.sparse import SparseFeatures


class Row(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


EDGE = Row((2,), "int32")


@dataclasses.dataclass(frozen=True)
class Signature:
    """What a row of each input looks like, with the graph as its edges."""

    rows: dict[Any, Row]  # by name, or in a tuple by index
    form: type  # Batch, dict or tuple

    @classmethod
    def of(cls, inputs: Any) -> Self:
        form = Batch if isinstance(inputs, Batch) else dict if isinstance(inputs, Mapping) else tuple
        named = as_dict(inputs) if form is Batch else inputs if form is dict else dict(enumerate(inputs))
        return cls({key: _row(array) for key, array in named.items()}, form)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        rows = [Row(tuple(each["shape"]), each["dtype"]) for each in config["rows"]]
        if "keys" in config:
            return cls(dict(zip(config["keys"], rows, strict=True)), dict)
        rows.insert(1, EDGE)
        if "fields" in config:
            return cls(dict(zip(config["fields"], rows, strict=True)), Batch)
        return cls(dict(enumerate(rows)), tuple)

    def get_config(self) -> dict[str, Any]:
        rows = [{"shape": list(row.shape), "dtype": row.dtype} for row in self.rows.values()]
        if self.form is dict:
            return {"rows": rows, "keys": list(self.rows)}
        del rows[1]
        return {"rows": rows} | ({"fields": list(self.rows)} if self.form is Batch else {})

    @property
    def further_fields(self) -> tuple[str, ...] | None:
        return tuple(self.rows)[2:] if self.form is Batch else None

    def symbolic(self) -> Any:
        tensors = {key: keras.KerasTensor((None, *row.shape), row.dtype) for key, row in self.rows.items()}
        return Batch(**tensors) if self.form is Batch else self._plain(list(tensors.values()))

    def for_export(self) -> Any:
        names = self.rows if self.form is dict else ["x", "edges", *(f"input_{i}" for i in range(2, len(self.rows)))]
        specs = [
            keras.InputSpec(row.dtype, (1 if FIELD_LEVELS.get(key) == "graph" else None, *row.shape), name=name)
            for name, (key, row) in zip(names, self.rows.items(), strict=True)
        ]
        return self._plain(specs)

    def open_sizes(self, model: keras.Model) -> Any:
        """For JAX's exporter: which inputs have as many rows as each other. Where no name says, the model is tried."""
        import jax

        known = {"x": "node", "graph": "edge", "edges": "edge", 0: "node", 1: "edge"} | FIELD_LEVELS
        choices = [
            [known[key]] if key in known else [f"own{number}", "node", "edge"] for number, key in enumerate(self.rows)
        ]
        for levels in itertools.product(*choices):
            sizes = [1 if level == "graph" else 5 + 2 * levels.index(level) for level in levels]
            trial = [jax.ShapeDtypeStruct((n, *row.shape), row.dtype) for n, row in zip(sizes, self.rows.values())]  # noqa: B905
            try:
                jax.eval_shape(model, self._plain(trial))
                break
            except (TypeError, ValueError):
                continue
        return self._plain(["(1, ...)" if level == "graph" else f"({level}s, ...)" for level in levels])

    def _plain(self, values: list[Any]) -> Any:
        return dict(zip(self.rows, values, strict=True)) if self.form is dict else tuple(values)


def _row(array: Any) -> Row:
    if isinstance(array, Graph):
        return EDGE
    dtype = "float32" if isinstance(array, SparseFeatures) else keras.backend.standardize_dtype(array.dtype)
    return Row(tuple(array.shape[1:]), "float32" if "float" in dtype else dtype)
