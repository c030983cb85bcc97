"""The names that other libraries give to the fields of `GraphData`."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gat.errors import InputError
from gat.graph import Graph, to_host
from gat.graph_data import GraphData

Arrays = dict[str, Any]

MASKS = {"train": ("train_mask",), "validation": ("val_mask", "valid_mask"), "test": ("test_mask",)}
NODE_FIELDS = {"features": ("x", "feat", "features"), "labels": ("y", "label", "labels")}
EDGE_FIELDS = {
    "edge_features": ("edge_attr", "feat", "features"),
    "edge_weights": ("edge_weight", "weight", "w"),
    "relations": ("edge_type", "etype", "relation"),
}


class Naming(NamedTuple):
    """What a library's users call each field."""

    features: str
    labels: str
    edge_features: str
    edge_weights: str
    relations: str


def gather(edges: Any, num_nodes: int, nodes: Arrays, links: Arrays, chosen: Arrays, **more: Any) -> GraphData:
    """Sorts a library's node and edge attributes into fields.

    `chosen` has the attributes that the caller named for some fields, and under "not" those that fill no field.
    """
    nodes, links = ({name: as_numpy(array) for name, array in each.items()} for each in (nodes, links))
    fields: Arrays = dict.fromkeys([*NODE_FIELDS, *EDGE_FIELDS])
    for group, usual in ((nodes, NODE_FIELDS), (links, EDGE_FIELDS)):
        named = {field: chosen[field] for field in usual if chosen.get(field) is not None}
        fields |= {field: _take(group, field, names) for field, names in named.items()}
        for names in named.values():
            for name in [names] if isinstance(names, str) else names:
                group.pop(name, None)
        for field in usual.keys() - named.keys():
            names = [name for name in usual[field] if name in group and name not in chosen.get("not", ())]
            fitting = (name for name in names if _fits(field, group[name]))
            fields[field] = group.pop(next(fitting, ""), None)

    for field in ("features", "edge_features"):
        if fields[field] is not None and fields[field].ndim == 1:
            fields[field] = fields[field][:, None]
    if fields["edge_weights"] is not None and fields["edge_weights"].shape[1:] == (1,):
        fields["edge_weights"] = fields["edge_weights"][:, 0]
    if fields["relations"] is not None and fields["relations"].dtype.kind not in "iu":
        kinds = [None if kind != kind else kind for kind in fields["relations"].tolist()]  # NaN is not itself
        more["relation_names"] = sorted(set(kinds), key=lambda kind: (type(kind).__name__, kind))
        numbers = {kind: number for number, kind in enumerate(more["relation_names"])}
        fields["relations"] = np.array([numbers[kind] for kind in kinds], np.int32)
    masks = {ours: nodes.pop(name).astype(bool) for ours, names in MASKS.items() for name in names if name in nodes}
    return GraphData(
        Graph.from_edges(edges, num_nodes), **fields, masks=masks, node_data=nodes, edge_data=links, **more
    )


def _fits(field: str, array: Any) -> bool:
    if field == "relations":
        return array.ndim == 1
    return field == "labels" or is_numeric(array)


def _take(arrays: Arrays, field: str, names: Any) -> Any:
    parts = []
    for name in [names] if isinstance(names, str) else names:
        if name not in arrays:
            raise InputError(
                f"`{field}` names {name!r}, but the attributes are {', '.join(map(repr, arrays)) or 'none'}."
            )
        if not _fits(field, arrays[name]):
            raise InputError(f"`{field}` needs numbers of one shape in every row, and {name!r} has others. Encode it.")
        parts.append(arrays[name])
    return parts[0] if isinstance(names, str) else np.column_stack(parts)


def spread(data: GraphData, naming: Naming) -> tuple[Arrays, Arrays]:
    """The node and edge attributes under a library's names."""
    nodes = {naming.features: data.features, naming.labels: data.labels}
    nodes |= {MASKS[name][0] if name in MASKS else f"{name}_mask": mask for name, mask in data.masks.items()}
    links = {getattr(naming, field): getattr(data, field) for field in EDGE_FIELDS}
    return _merged(nodes, data.node_data), _merged(links, data.edge_data)


def _merged(fields: Arrays, others: Arrays) -> Arrays:
    """A further attribute makes way for a field of the same name, by taking an underscore."""
    merged = {name: array for name, array in fields.items() if array is not None}
    for name, array in others.items():
        while name in merged:
            name += "_"
        merged[name] = array
    return {name: array.toarray() if scipy.sparse.issparse(array) else array for name, array in merged.items()}


def as_data(source: GraphData | Graph) -> GraphData:
    if not isinstance(source, GraphData | Graph):
        raise InputError(f"Expected a `gat.GraphData` or a `gat.Graph`; got {type(source).__name__}.")
    return source if isinstance(source, GraphData) else GraphData(source)


def as_numpy(array: Any) -> Any:
    """A copy on the host, which later changes to the source do not reach."""
    if hasattr(array, "layout"):  # PyTorch
        array = array.detach().cpu()
        array = array.float() if "bfloat16" in str(array.dtype) else array
        if "sparse" in str(array.layout):
            entries = array.to_sparse_coo().coalesce()
            return scipy.sparse.csr_array((to_host(entries.values()), to_host(entries.indices())), array.shape)
    if isinstance(array, list | tuple):
        return stacked(array)
    return array.copy() if scipy.sparse.issparse(array) else np.array(to_host(array))


def for_torch(array: np.ndarray, for_a_model: bool) -> np.ndarray:
    """A copy, with the integers that PyTorch's losses expect, and if it is `for_a_model` the floats of its layers."""
    narrowed = np.float32 if for_a_model and array.dtype == np.float64 else None
    return np.array(array, np.int64 if array.dtype == np.int32 else narrowed)


def stacked(values: Any) -> np.ndarray:
    """Numbers of one shape as an array, with NaN for None. All else stays as it is, in an array of objects."""
    try:
        present = np.array(
            [to_host(value) if hasattr(value, "shape") else value for value in values if value is not None]
        )
    except ValueError:
        present = np.array([], object)
    if not is_numeric(present) or (len(values) and not len(present)):
        return np.fromiter(values, object, len(values))
    if len(present) == len(values):
        return present
    if present.dtype.kind in "iu" and np.abs(present).max() > 2**53:  # which a float would round
        return np.fromiter(values, object, len(values))
    filled = np.full((len(values), *present.shape[1:]), np.nan)
    filled[[value is not None for value in values]] = present
    return filled


def is_numeric(array: Any) -> bool:
    return array.dtype.kind in "biuf"


def check_kind(value: Any, library: str, kinds: tuple[str, ...], expected: str) -> None:
    """Without importing the library."""
    if not any(each.__module__.startswith(library) and each.__name__ in kinds for each in type(value).__mro__):
        cure = " For a dataset, convert each graph: `dataset[0]`." * hasattr(value, "__getitem__")
        raise InputError(f"Expected {expected}; got {type(value).__name__}.{cure}")
