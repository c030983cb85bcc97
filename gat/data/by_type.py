"""Arrays that come type by type, as the fields of one graph."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse

from gat.data.blocks import block_diagonal
from gat.data.graph import MAX_SIZE, Graph, check_edge_range, host_edges, to_host
from gat.errors import InputError, check_count

Sizes = dict[Any, int]  # each type's number of rows, in the order of the types
MOST_LISTED = 12


def joined_fields(nodes: Any, edges: Any, labels: Any, masks: Any, features: Any, weights: Any) -> dict[str, Any]:
    """Returns the fields of the graph that `GraphData.from_types` makes."""
    if not isinstance(nodes, Mapping) or not nodes or not all(isinstance(name, str) for name in nodes):
        raise InputError('`nodes` must map each type\'s name to its features or its count, as in {"author": 40}.')
    if not isinstance(edges, Mapping) or not all(_is_edge_type(kind) for kind in edges):
        raise InputError("`edges` must map each (sender's type, relation, receiver's type) to its (E, 2) pairs.")
    if not isinstance(masks, Mapping | None):
        raise InputError('`masks` must be given by name and then by type, as in {"train": {"author": mask}}.')
    blocks = {name: _features(name, nodes[name]) for name in sorted(nodes)}
    counts = {name: block.shape[0] for name, block in blocks.items()}
    if sum(counts.values()) > MAX_SIZE:
        raise InputError(f"A graph holds at most {MAX_SIZE:,} nodes; split it.")
    pairs = {kind: _pairs(kind, edges[kind], counts) for kind in sorted(edges)}
    sizes = {kind: len(each) for kind, each in pairs.items()}
    return {
        "graph": Graph.from_edges(np.concatenate([np.zeros((0, 2), int), *pairs.values()]), sum(counts.values())),
        "features": block_diagonal(list(blocks.values())),
        "labels": _labels(_parts("labels", labels, counts), counts),
        "masks": {name: _mask(f"masks[{name!r}]", each, counts) for name, each in (masks or {}).items()},
        "edge_features": _edge_features(_parts("edge_features", features, sizes), sizes),
        "edge_weights": _weights(_parts("edge_weights", weights, sizes), sizes),
        "relations": _numbers(sizes) if sizes else None,
        "relation_names": list(sizes) or None,
        "node_types": _numbers(counts),
        "node_type_names": list(counts),
    }


def checked_types(types: Any, names: Sequence[Any] | None) -> np.ndarray | None:
    if types is None:
        return None
    if not isinstance(types, np.ndarray) or types.ndim != 1 or (len(types) and types.dtype.kind not in "iu"):
        raise InputError("`node_types` must hold an integer for each node. Put their names in `node_type_names`.")
    if names is not None and len(set(names)) < len(names):
        raise InputError("Two of the `node_type_names` are the same. Give each type a name of its own.")
    count = MAX_SIZE if names is None else len(names)
    if (wrong := (types < 0) | (types >= count)).any():
        cure = "Number the types from 0" + ("" if names is None else f" to {count - 1}, as in `node_type_names`")
        raise InputError(f"Node {wrong.argmax()} has the type {types[wrong.argmax()]}. {cure}.")
    return types.astype(np.int32, copy=False)


def check_known(what: str, given: Iterable[Any], names: Collection[Any]) -> None:
    for name in given:
        if name not in names:
            listed = ", ".join(map(repr, list(names)[:MOST_LISTED]))
            if len(names) > MOST_LISTED:
                listed += ", …"
            raise InputError(f"There is no {what} {name!r}. The graph has {listed or 'none'}.")


def _is_edge_type(kind: Any) -> bool:
    return isinstance(kind, tuple) and len(kind) == 3 and all(isinstance(part, str) for part in kind)


def _numeric(title: str, given: Any) -> Any:
    try:
        array = given if scipy.sparse.issparse(given) else to_host(given)
    except ValueError:
        raise InputError(f"`{title}` has rows of several lengths. Give them one width.") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"`{title}` must hold numbers; got {array.dtype}. Encode it.")
    return array


def _features(name: str, given: Any) -> Any:
    title = f"nodes[{name!r}]"
    if isinstance(given, Integral):
        check_count(title, given, least=0)
        return np.zeros((int(given), 0), np.float32)
    if (array := _numeric(title, given)).ndim != 2:
        raise InputError(f"`{title}` must be a count, or features of shape (nodes, width); got shape {array.shape}.")
    return array


def _pairs(kind: tuple[str, str, str], given: Any, counts: Sizes) -> np.ndarray:
    ends = kind[0], kind[2]
    try:
        check_known("type of node", ends, counts)
        check_edge_range(pairs := host_edges(given), counts[ends[0]], counts[ends[1]])
    except InputError as error:
        raise InputError(f"In `edges[{kind}]`: {error}") from None
    firsts = dict(zip(counts, np.cumsum([0, *counts.values()]), strict=False))
    return pairs.astype(np.int64) + [firsts[end] for end in ends]


def _numbers(sizes: Sizes) -> np.ndarray:
    return np.repeat(np.arange(len(sizes), dtype=np.int32), list(sizes.values()))


def _parts(title: str, given: Any, sizes: Sizes) -> dict[Any, np.ndarray]:
    """Returns an argument's arrays, checked, dense and in the order of the types."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise InputError(f"`{title}` must be a dictionary by type, with keys such as {next(iter(sizes), '')!r}.")
    check_known(f"type, for `{title}`, named", given, sizes)
    parts = {kind: _numeric(f"{title}[{kind!r}]", given[kind]) for kind in sizes if kind in given}
    for kind, part in parts.items():
        if part.shape[:1] != (sizes[kind],):
            raise InputError(f"`{title}[{kind!r}]` must have {sizes[kind]} rows; got shape {part.shape}.")
    return {kind: part.toarray() if scipy.sparse.issparse(part) else part for kind, part in parts.items()}  # type: ignore[attr-defined]


def _filled(title: str, parts: dict[Any, np.ndarray], sizes: Sizes, blank: np.generic) -> np.ndarray | None:
    """Joins the parts end to end, with rows of `blank` for the types that have none."""
    if not parts:
        return None
    parts = {kind: part for kind, part in parts.items() if len(part)} or parts  # `[]` has no width
    shapes = {part.shape[1:] for part in parts.values()}
    if len(shapes) > 1:
        found = ", ".join(f"{part.shape} for {kind!r}" for kind, part in parts.items())
        raise InputError(f"`{title}` must have rows of one shape in all types; got {found}.")
    shape = shapes.pop()
    rows = [parts[kind] if kind in parts else np.full((size, *shape), blank) for kind, size in sizes.items()]
    return np.concatenate(rows, dtype=blank.dtype, casting="unsafe")


def _labels(parts: dict[Any, np.ndarray], sizes: Sizes) -> np.ndarray | None:
    """Joins the labels, with NaN for the types that have none. Class numbers stay integers if no node lacks one."""
    given = [part for part in parts.values() if len(part)] or list(parts.values())
    are_complete = sum(map(len, given)) == sum(sizes.values())
    if are_complete and all(part.dtype.kind in "iu" and part.ndim == 1 for part in given):
        return _filled("labels", parts, sizes, np.int64(0))
    labels = _filled("labels", parts, sizes, np.float64(np.nan))
    return labels if labels is None or (abs(labels) > 2**24).any() else labels.astype(np.float32)


def _mask(title: str, given: Any, sizes: Sizes) -> np.ndarray:
    parts = _parts(title, given, sizes)
    if not all(np.isin(part, (0, 1)).all() for part in parts.values()):
        raise InputError(f"`{title}` must hold True or False for each node of a type, not the nodes' numbers.")
    mask = _filled(title, parts, sizes, np.False_)
    return np.zeros(sum(sizes.values()), bool) if mask is None else mask


def _weights(parts: dict[Any, np.ndarray], sizes: Sizes) -> np.ndarray | None:
    for kind, part in parts.items():
        if part.size != len(part):
            raise InputError(f"`edge_weights[{kind}]` must have one number for each edge; got shape {part.shape}.")
    return _filled("edge_weights", {kind: part.ravel() for kind, part in parts.items()}, sizes, np.float32(1))


def _edge_features(parts: dict[Any, np.ndarray], sizes: Sizes) -> np.ndarray | None:
    parts = {kind: part.reshape(len(part), int(np.prod(part.shape[1:]))) for kind, part in parts.items()}
    if len({part.shape[1] for part in parts.values()}) > 1:
        return block_diagonal([parts.get(kind, np.zeros((size, 0))) for kind, size in sizes.items()])
    return _filled("edge_features", parts, sizes, np.float32(0))
