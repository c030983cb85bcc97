"""The names that other libraries give to the fields of `GraphData`."""

import dataclasses
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gat.data.graph import Graph
from gat.data.graph_data import GraphData
from gat.errors import InputError, check_count
from gat.interop import batches, extra_fields
from gat.interop.arrays import Arrays, as_mask, as_numpy, dense, is_numeric
from gat.interop.extra_fields import MASKS, Groups

NODE_FIELDS = {"features": ("x", "feat", "features"), "labels": ("y", "label", "labels")}
EDGE_FIELDS = {
    "edge_features": ("edge_attr", "feat", "features"),
    "edge_weights": ("edge_weight", "weight", "w"),
    "edge_gates": ("edge_gates",),
    "relations": ("edge_type", "etype", "relation"),
}


class Naming(NamedTuple):
    """What a library's users call each field."""

    features: str
    labels: str
    edge_features: str
    edge_weights: str
    relations: str
    edge_gates: str = "edge_gates"  # no library has a name for them


def from_attributes(
    edges: Any,
    num_nodes: int,
    groups: Groups,
    chosen: Arrays,
    *,
    owners: batches.Owners | None = None,
    notes: extra_fields.Notes = (),
    **more: Any,
) -> GraphData:
    """Sorts a library's attributes into fields.

    Args:
        groups: The attributes of each "node", "edge" and "graph".
        chosen: The attributes that the caller named for some fields; under "not", those that fill no field; and under
            "split", the column to take from masks that have several.
        owners: In a batch, each node's graph.
        notes: What `to_attributes` noted, if the graph came from here.
        more: Fields that are known already.
    """
    nodes, links = ({name: as_numpy(array) for name, array in groups[level].items()} for level in ("node", "edge"))
    groups = {"node": nodes, "edge": links, "graph": dict(groups["graph"])}
    noted = extra_fields.take_noted(
        groups, notes, kept=[name for field in chosen for name in names_of(chosen[field], ())]
    )
    fields = _take_fields(nodes, NODE_FIELDS, chosen) | _take_fields(links, EDGE_FIELDS, chosen)
    for field in ("features", "edge_features"):
        if fields[field] is not None and fields[field].ndim == 1:
            fields[field] = fields[field][:, None]
    if fields["edge_weights"] is not None and fields["edge_weights"].shape[1:] == (1,):
        fields["edge_weights"] = fields["edge_weights"][:, 0]
    if fields["relations"] is not None and fields["relations"].dtype.kind not in "iu":
        fields["relations"], more["relation_names"] = _numbered(fields["relations"], more.get("relation_names"))

    present = {ours: name for ours, names in MASKS.items() for name in names if name in nodes}
    masks = {ours: as_mask(name, nodes.pop(name)) for ours, name in present.items()}
    masks |= noted.pop("masks", {}) | more.pop("masks", {})
    known = {name: value for name, value in more.items() if value is not None} | noted | {"masks": masks}
    fields |= extra_fields.take_usual(groups, owners.count if owners else 1, filled=known) | known
    if chosen.get("split") is not None:
        fields |= _one_split(chosen["split"], {name: fields[name] for name in ("masks", "edge_masks")})
    of_graphs = {name: fields.pop(name, None) for name in ("graph_features", "graph_labels")}
    rest: Arrays = {f"{level}_data": group for level, group in groups.items()}
    data = GraphData(Graph.from_edges(edges, num_nodes), **fields, **rest)
    return dataclasses.replace(batches.as_batch(data, owners) if owners else data, **of_graphs)


def names_of(given: Any, present: Iterable[Any]) -> list[Any]:
    """Returns an argument that is one name or several as a list. A tuple is one name if an attribute has it."""
    if given is None:
        return []
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    return [given] if is_one or (isinstance(given, Hashable) and given in present) else list(given)


def _take_fields(group: Arrays, usual: Mapping[str, tuple[str, ...]], chosen: Arrays) -> Arrays:
    named = {field: names_of(chosen[field], group) for field in usual if chosen.get(field) is not None}
    fields = {field: _take(group, field, names, isinstance(chosen[field], list)) for field, names in named.items()}
    for names in named.values():
        for name in names:
            group.pop(name, None)
    for field in (each for each in usual if each not in named):
        names = [name for name in usual[field] if name in group and name not in chosen.get("not", ())]
        fitting = [name for name in names if _fits(field, group[name])]
        fields[field] = group.pop(fitting[0]) if fitting else None
    return fields


def _fits(field: str, array: Any) -> bool:
    if field == "relations":
        return array.ndim == 1
    return field == "labels" or is_numeric(array)


def _take(arrays: Arrays, field: str, names: list[Any], as_columns: bool) -> Any:
    if not names:
        raise InputError(f"`{field}` names no attribute. Name one, or leave it out.")
    for name in names:
        if name not in arrays:
            raise InputError(
                f"`{field}` names {name!r}, but the attributes are {', '.join(map(repr, arrays)) or 'none'}."
            )
        if not _fits(field, arrays[name]):
            raise InputError(f"`{field}` needs numbers of one shape in every row, and {name!r} has others. Encode it.")
    return (
        np.column_stack([dense(arrays[name]) for name in names]) if len(names) > 1 or as_columns else arrays[names[0]]
    )


def _numbered(relations: np.ndarray, names: Any) -> tuple[np.ndarray, list[Any]]:
    """Returns each relation's place among `names`, and those names with any others appended in sorted order."""
    kinds = [None if kind != kind else kind for kind in relations.tolist()]  # NaN is not itself
    names = [] if names is None else list(names)
    if relations.dtype.kind == "f" and names and set(kinds) <= set(range(len(names))) - set(names):
        return relations.astype(np.int32), names  # numbers already
    names += sorted_names(set(kinds) - set(names))
    numbers = {kind: number for number, kind in enumerate(names)}
    return np.array([numbers[kind] for kind in kinds], np.int32), names


def sorted_names(names: Iterable[Any]) -> list[Any]:
    """Returns the distinct names in order. They may be of several types, such as numbers, text and None."""
    return sorted(set(names), key=lambda name: (type(name).__name__, name))


def _one_split(split: int, groups: Groups) -> Groups:
    check_count("split", split, least=0)
    count = min((mask.shape[1] for masks in groups.values() for mask in masks.values() if mask.ndim == 2), default=1)
    if split >= count:
        raise InputError(f"`split` must be less than {count}, the number of columns in the masks; got {split}.")
    return {
        field: {name: mask[:, split] if mask.ndim == 2 else mask for name, mask in masks.items()}
        for field, masks in groups.items()
    }


def to_attributes(data: GraphData, naming: Naming) -> tuple[Groups, list[extra_fields.Note]]:
    """Returns the attributes of each level under a library's names, and the notes by which they are read back."""
    nodes = {naming.features: data.features, naming.labels: None if isinstance(data.labels, dict) else data.labels}
    nodes |= {MASKS[name][0]: mask for name, mask in data.masks.items() if name in MASKS}
    links = {getattr(naming, field): getattr(data, field) for field in EDGE_FIELDS}
    groups: Groups = {"node": {}, "edge": {}, "graph": {}}
    for level, fields in (("node", nodes), ("edge", links)):
        groups[level] = {name: dense(array) for name, array in fields.items() if array is not None}
    notes = extra_fields.add(groups, data, naming.labels)
    for level, group in groups.items():
        for name, value in getattr(data, f"{level}_data").items():  # where a field has its name, it takes an underscore
            group[extra_fields.unused(name, group)] = value if level == "graph" else dense(value)
    return groups, notes


def as_data(source: GraphData | Graph) -> GraphData:
    """Returns a `GraphData` on the host, without padding."""
    if not isinstance(source, GraphData | Graph):
        raise InputError(f"Expected a `gat.GraphData` or a `gat.Graph`; got {type(source).__name__}.")
    return batches.without_padding(source if isinstance(source, GraphData) else GraphData(source))


def check_kind(value: Any, library: str, kinds: tuple[str, ...], expected: str) -> None:
    """Refuses a value that is of none of these classes, without importing their library."""
    if not any(each.__module__.startswith(library) and each.__name__ in kinds for each in type(value).__mro__):
        cure = " For a dataset, convert each graph: `dataset[0]`." if hasattr(value, "__getitem__") else ""
        raise InputError(f"Expected {expected}; got {type(value).__name__}.{cure}")
