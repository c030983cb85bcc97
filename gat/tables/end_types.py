"""Which type of node is at each end of the edges."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from gat.errors import InputError
from gat.tables.headers import thing_of
from gat.tables.ids import joined, positions, respelled
from gat.tables.linked import NodeSet
from gat.tables.table import Column, Table
from gat.tables.texts import listed

EndTypes = list[int | None]  # of the senders and of the receivers. None is a column whose ids are of any type


def choose_types(
    with_tables: Sequence[NodeSet], tables: Sequence[Table], ends: Sequence[list[Column]], bipartite: bool
) -> tuple[list[EndTypes], list[str]]:
    """Returns the types at the ends of each edge table, and the names of all types. `bipartite` is about the first."""
    if len(with_tables) < 2 and not bipartite:
        name = with_tables[0].name if with_tables and len(tables) > 1 else "nodes"
        return [[0, 0] for _ in tables], [name]

    nodes, types = list(with_tables), list[EndTypes]()
    every_id = joined([respelled(each.ids, "").unique() for each in nodes])
    are_distinct = len(every_id.unique()) == len(every_id)
    for table, pair in zip(tables, ends, strict=True):
        fits = [[_fit(end, each) for each in nodes] for end in pair]
        chosen: EndTypes = []
        if len(nodes) < 2:  # so an end that has no table makes a new type
            if nodes and fits[0] == fits[1]:
                raise _either_way(table, pair, nodes)
            side_with_table = max((0, 1), key=fits.__getitem__) if nodes else None
            for side, end in enumerate(pair):
                if side == side_with_table:
                    chosen.append(0)
                else:
                    chosen.append(len(nodes))
                    nodes.append(NodeSet(thing_of(end.name) or end.name, end.values, key=end))
        elif len(nodes) == 2 and len(tables) == 1 and (bipartite or not are_distinct):  # both types must have edges
            in_order, reverse = tuple(np.add(fits[0][0], fits[1][1])), tuple(np.add(fits[0][1], fits[1][0]))
            chosen = [0, 1] if in_order >= reverse else [1, 0]
            if in_order == reverse:
                table.notes.append(f"Both node tables fit both ends of {table.path}, so they are taken in their order.")
        else:
            may_mix = are_distinct and len(nodes) == len(with_tables)
            for by_type in fits:
                best = max(by_type)
                if may_mix and best[1] < 1:  # the best type lacks some of this end's ids
                    chosen.append(None)
                elif not may_mix and by_type.count(best) > 1:
                    raise _either_way(table, pair, nodes)
                else:
                    chosen.append(by_type.index(best))
        types.append(chosen)
    return types, distinct_names(each.name for each in nodes)


def distinct_names(names: Iterable[str]) -> list[str]:
    """Returns the names, with its position after each that occurs twice."""
    names = list(names)
    return [f"{name}-{number + 1}" if names.count(name) > 1 else name for number, name in enumerate(names)]


def _fit(end: Column, nodes: NodeSet) -> tuple[bool, float, float]:
    """Rates a type for an end: by its name, by the share of the end's ids that it has, and by the reverse share."""
    assert nodes.key is not None
    is_named_so = thing_of(end.name) in {thing_of(nodes.name), thing_of(nodes.key.name)} - {""}
    values: pa.Array = respelled(end.values, "").unique()
    shared = int((positions(values, nodes.ids) >= 0).sum())
    return is_named_so, shared / max(len(values), 1), shared / max(len(nodes.ids), 1)


def _either_way(table: Table, ends: list[Column], nodes: list[NodeSet]) -> InputError:
    return InputError(
        f"The ids do not show which of {listed([each.name for each in nodes])} the columns "
        f"{listed([end.name for end in ends])} of {table.path} refer to. Name each such column as its node table's ids "
        "are named, such as user_id."
    )
