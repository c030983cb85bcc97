"""The types of node and of edge that some data has, and renumbering them to match those that a model has learned."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gat.data.batch import Batch
from gat.data.graph import to_host
from gat.data.graph_data import NAMED_BY, GraphData
from gat.errors import InputError

MAX_UNNAMED = 2**24
# By field, "relations" or "node_types": what each of its numbers stands for. They are kept as text, which JSON holds.
TypeNames = dict[str, list[str]]


@dataclasses.dataclass(frozen=True)
class Schema:
    """What a model may need to know of all the data before it makes its weights, which no single batch shows."""

    type_counts: dict[str, int]  # by field: the number of names, or else one more than the highest number
    type_names: TypeNames
    ordered_pairs: bool | None = None  # in batches of pairs: whether (u, v) differs from (v, u)
    usual_logit: float = 0.0  # of a pair's being true, where few are. A model that starts there learns much sooner


def schema_of(sources: Iterable[GraphData | Batch], fields: Sequence[str] | None = None) -> Schema:
    """Counts the types of these graphs, and joins their names. Only arrays on the host and among `fields` count."""
    typed = [field for field in NAMED_BY if fields is None or field in fields]
    counts: dict[str, int] = {}
    names: TypeNames = {}
    for source in sources:
        for field, own in type_names_of(source).items():
            if field in typed and own != names.setdefault(field, own):
                names[field] = list(dict.fromkeys(names[field] + own))
        for field in typed:
            if isinstance(numbers := getattr(source, field), np.ndarray | list):
                count = len(names[field]) if field in names else _highest(field, np.asarray(numbers)) + 1
                counts[field] = max(count, counts.get(field, 1))
    return Schema(counts, names)


def type_names_of(source: Any) -> TypeNames:
    if not isinstance(source, GraphData):
        return {}
    named = [
        field for field, names in NAMED_BY.items() if getattr(source, names) and getattr(source, field) is not None
    ]
    return {field: list(map(str, getattr(source, NAMED_BY[field]))) for field in named}


def renumbered(batch: Batch, names: TypeNames, wanted: Mapping[str, Sequence[str]]) -> Batch:
    """Returns the batch with its types, which are numbered as in `names`, numbered as in `wanted`."""
    for field in names.keys() & wanted.keys() & set(batch._fields):
        if names[field] == list(wanted[field]):
            continue
        places = {name: number for number, name in enumerate(wanted[field])}
        if unknown := [name for name in names[field] if name not in places]:
            raise InputError(
                f"The model has not learned {unknown[0]}, which is among the `{NAMED_BY[field]}`. "
                "Remove it or name it as in training, or train a new model on data that has it."
            )
        table = np.array([places[name] for name in names[field]], np.int32)
        for name in {field, f"pair_{field}"} & set(batch._fields):
            numbers = to_host(getattr(batch, name))
            if numbers.size and (numbers.min() < 0 or numbers.max() >= len(table)):
                raise InputError(f"`{field}` must lie from 0 to {len(table) - 1}, as in `{NAMED_BY[field]}`.")
            batch = batch._replace(**{name: table[numbers.astype(np.intp)]})
    return batch


def _highest(field: str, numbers: np.ndarray) -> int:
    if numbers.size and numbers.dtype.kind not in "iu":
        raise InputError(f"`{field}` must be integers; got {numbers.dtype}. Put any names in `{NAMED_BY[field]}`.")
    if (highest := int(numbers.max(initial=0))) >= MAX_UNNAMED:
        raise InputError(f"`{field}` has {highest:,}, but must stay below {MAX_UNNAMED:,}. Number the types from 0.")
    return highest
