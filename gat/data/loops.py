"""The rows that added self-loops get in a graph's per-edge arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from gat.data.rows import blank
from gat.errors import InputError, check_choice, check_count

# Each one's operation and starting value, under PyG's names.
REDUCTIONS: dict[str, tuple[np.ufunc, float]] = {
    "mean": (np.add, 0),
    "sum": (np.add, 0),
    "add": (np.add, 0),
    "mul": (np.multiply, 1),
    "min": (np.minimum, np.inf),
    "max": (np.maximum, -np.inf),
}


def loop_features(
    features: Any, receivers: np.ndarray, nodes: np.ndarray, fill_value: Any, gates: np.ndarray | None = None
) -> Any:
    """Returns the edges' features, and then those of a loop at each of `nodes`."""
    if isinstance(fill_value, int) and fill_value == 0:
        return blank(features, len(nodes))
    features = features.toarray() if scipy.sparse.issparse(features) else features
    features = features if features.dtype.kind == "f" else features.astype(np.float32)
    if isinstance(fill_value, str):
        return np.concatenate([features, _reduced(features, receivers, nodes, fill_value, gates)])
    try:
        return blank(features, len(nodes), np.asarray(fill_value, features.dtype))
    except (TypeError, ValueError):
        raise InputError(
            f'`fill_value` must be a number, a row of shape {features.shape[1:]} or "mean"; got {fill_value!r}.'
        ) from None


def _reduced(
    features: np.ndarray, receivers: np.ndarray, nodes: np.ndarray, kind: str, gates: np.ndarray | None
) -> np.ndarray:
    check_choice("fill_value", kind, REDUCTIONS)
    operation, start = REDUCTIONS[kind]
    if gates is not None:  # a closed edge is left out, and any other weighs as its gate in a sum or a mean
        features, receivers, gates = (each[gates > 0] for each in (features, receivers, gates))
        if operation is np.add:
            features = (features.T * gates).T.astype(features.dtype)
    degrees = np.bincount(receivers, gates, minlength=nodes.max(initial=-1) + 1)
    totals = np.full((len(degrees), *features.shape[1:]), start, np.float64)
    operation.at(totals, receivers, features)
    totals[degrees == 0] = kind == "mul"
    if kind == "mean":
        totals = (totals.T / np.where(degrees > 0, degrees, 1)).T
    return totals[nodes].astype(features.dtype)


def loop_relation(relations: np.ndarray, names: Sequence[Any] | None, num_relations: int | None) -> int:
    """Returns the number of the loops' relation, which is the same for every graph of a dataset."""
    least = int(relations.max()) + 1 if len(relations) else 0
    if not names:
        if num_relations is None:
            raise InputError(
                "The relations have no names, so the number that is free for the loops is unknown. Pass the dataset's "
                "count of relations, `with_self_loops(num_relations=…)`, or give `relation_names`."
            )
        check_count("num_relations", num_relations, least)
        return num_relations
    if num_relations not in (None, len(names)):
        raise InputError(f"`num_relations` is {num_relations}, but there are {len(names)} names. Leave it out.")
    if len(names) < least:
        raise InputError(f"There is a relation {least - 1}, but only {len(names)} `relation_names`. Name them all.")
    return names.index("self") if "self" in names else len(names)
