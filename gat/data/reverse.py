"""The relations that reversed edges get."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gat.data.by_type import check_known
from gat.errors import InputError


def new_relations(relations: np.ndarray, names: Sequence[Any], chosen: Sequence[Any]) -> tuple[list[Any], np.ndarray]:
    """Returns the names with the reverses appended, and the relation of each edge's reverse, or −1 if it gets none.

    The names alone decide, so all graphs of one schema get the same numbers.
    """
    if len(relations) and not 0 <= relations.min() <= relations.max() < len(names):
        raise InputError(
            f"`relations` must lie from 0 to {len(names) - 1}, as there are {len(names)} `relation_names`."
        )
    check_known("relation", chosen, names)
    taken, reverses = set(names), {_reversed(name) for name in names}
    wanted = set(chosen) or taken - reverses - {"self"}
    sources = [number for number, name in enumerate(names) if name in wanted and _reversed(name) not in taken]
    numbers = np.full(len(names), -1, np.int32)
    numbers[sources] = len(names) + np.arange(len(sources))
    return [*names, *(_reversed(names[number]) for number in sources)], numbers[relations]


def _reversed(name: Any) -> Any:
    """Returns the name of a relation's reverse, as PyG's `ToUndirected` gives it."""
    return (name[2], f"rev_{name[1]}", name[0]) if isinstance(name, tuple) and len(name) == 3 else f"rev_{name}"
