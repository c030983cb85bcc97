"""Predictions and what they are for, as Arrow tables. A field's metadata says how a CSV file spells its numbers."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.special

from gat.predictor.objective import Prediction
from gat.predictor.serving import conformal
from gat.tables.frames import type_of_ids
from gat.tables.labels import Labels
from gat.tables.linked import Linked
from gat.tables.table import Column
from gat.tables.targets import Target

Named = tuple[pa.Field, pa.Array]


def of_predictions(prediction: Prediction, targets: Sequence[Target], probabilities: bool = False) -> pa.Table:
    """A row without a prediction is empty, and so is the confidence of an amount."""
    found = []
    for target, values, chances in zip(targets, prediction.values.T, prediction.probabilities, strict=True):
        prefix = _prefix(target, targets)
        if not target.classes:
            found.append(_numbers(f"{prefix}prediction", values, f"trimmed {_decimals(target)}"))
            found.append(_numbers(f"{prefix}confidence", np.full(len(values), np.nan), ".4f"))
            continue
        found.append(_classes(f"{prefix}prediction", values, target.classes, target))
        of_prediction = chances[np.arange(len(values)), np.nan_to_num(values).astype(int)]
        found.append(_numbers(f"{prefix}confidence", of_prediction, ".4f"))
        if probabilities:
            names = [f"{prefix}probability_{name}" for name in target.classes]
            found += [_numbers(name, own, ".7g") for name, own in zip(names, chances.T, strict=True)]
    return _table(found)


def of_ranges(prediction: Prediction, targets: Sequence[Target], limits: Sequence[float]) -> pa.Table:
    """Returns each amount's interval and each class's set, which are empty if the `conformal.limit` is infinite."""
    found = []
    for number, (target, limit) in enumerate(zip(targets, limits, strict=True)):
        prefix, values = _prefix(target, targets), prediction.values[:, number] + (0 if limit < math.inf else math.nan)
        if not target.classes:
            style = f"trimmed {_decimals(target)}"
            found += [
                _numbers(f"{prefix}lower", values - limit, style),
                _numbers(f"{prefix}upper", values + limit, style),
            ]
            continue
        is_member = conformal.sets(prediction, number, limit)
        packed = np.ascontiguousarray(np.packbits(is_member, axis=1))
        _, firsts, kinds = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
        texts = ["|".join(itertools.compress(target.classes, is_member[row])) for row in firsts]
        cells = pa.array(texts, pa.string()).take(pa.array(kinds, mask=np.isnan(values)))
        found.append((pa.field(f"{prefix}set", cells.type), cells))
    return _table(found)


def of_labels(labels: Labels, rows: np.ndarray) -> pa.Table:
    found = []
    for target, values, unseen in zip(labels.targets, labels.values[rows].T, labels.unseen, strict=True):
        name = f"{_prefix(target, labels.targets)}label"
        if target.classes:
            found.append(_classes(name, values, [*target.classes, *unseen], target))
        else:
            found.append(_numbers(name, values, ".15g"))
    return _table(found)


def of_scores(logits: np.ndarray) -> pa.Table:
    """Returns links' scores, with digits enough to keep the order of those near 1."""
    return _table([_numbers("score", scipy.special.expit(logits.astype(np.float64)), ".12g")])


def of_ranks(ranks: np.ndarray) -> pa.Table:
    """A pair that was not ranked, or whose target was not known, has an empty cell."""
    return _table([_numbers("rank", np.where(np.isinf(ranks), np.nan, ranks), ".12g")])


def of_vectors(vectors: np.ndarray) -> pa.Table:
    return _table([_numbers(f"embedding_{number}", own, ".6g") for number, own in enumerate(vectors.T)])


def of_nodes(linked: Linked) -> pa.Table:
    """Returns all nodes' ids, after their types if there are several."""
    ids = pa.table({"id": ids_of(linked, np.arange(linked.num_nodes))})
    return beside(pa.table({"type": types_of(linked, slice(None))}), ids) if linked.nodes[1:] else ids


def of_pairs(linked: Linked, pairs: np.ndarray) -> pa.Table:
    return pa.table({"source": ids_of(linked, pairs[:, 0]), "target": ids_of(linked, pairs[:, 1])})


def of_ends(ends: Sequence[Column]) -> pa.Table:
    """Returns the ends of a table's rows as it has them, also where they name no node."""
    return pa.table({name: typed(end.cells, [end]) for name, end in zip(("source", "target"), ends, strict=True)})


def ids_of(linked: Linked, nodes: np.ndarray) -> pa.Array:
    kinds = np.flatnonzero(np.bincount(linked.node_types[nodes], minlength=1))
    if len(kinds) == 1:  # the ids of all types need not be put together
        texts = linked.nodes[kinds[0]].ids.take(nodes - linked.span(kinds[0]).start)
    else:
        texts = pa.concat_arrays([each.ids for each in linked.nodes]).take(nodes)
    return typed(texts, [linked.nodes[kind].key for kind in kinds if linked.nodes[kind].key])


def types_of(linked: Linked, nodes: np.ndarray | slice) -> pa.Array:
    return pa.array(linked.layout.types, pa.string()).take(linked.node_types[nodes])


def typed(ids: pa.Array, sources: Sequence[Column | None]) -> pa.Array:
    """Returns ids in the type that their columns had, so that the user can join on them."""
    types = {type_of_ids(each) for each in sources if each}
    if len(types) != 1 or (wanted := types.pop()) == pa.string():
        return ids.cast(pa.string())
    present = pc.if_else(pc.equal(ids, ""), None, ids)
    try:
        return pc.replace_substring_regex(present, r"\.0+$", "").cast(wanted)
    except pa.ArrowInvalid:  # some came from another table, which had words
        return ids.cast(pa.string())


def beside(first: pa.Table, second: pa.Table) -> pa.Table:
    """Returns the columns of both. One of `first` that has the name of one of `second` gets an underscore."""
    fields = [each.with_name(f"{each.name}_") if each.name in second.column_names else each for each in first.schema]
    return pa.Table.from_arrays([*first.columns, *second.columns], schema=pa.schema([*fields, *second.schema]))


def as_text(value: float, target: Target) -> str:
    if math.isnan(value):
        return ""
    if target.classes:
        return target.classes[int(value)]
    return np.format_float_positional(value, _decimals(target), trim="-")


def _decimals(target: Target) -> int:
    return max(0, 4 - math.floor(math.log10(target.scale)))


def _prefix(target: Target, targets: Sequence[Target]) -> str:
    return f"{target.column}_" if len(targets) > 1 else ""


def _numbers(name: str, values: np.ndarray, style: str) -> Named:
    cells = pa.array(np.ascontiguousarray(values), from_pandas=True)  # which takes NaN for an empty cell
    return pa.field(name, cells.type, metadata={"format": style}), cells


def _classes(name: str, numbers: np.ndarray, classes: list[str], target: Target) -> Named:
    positions = pa.array(np.nan_to_num(numbers).astype(np.int32), mask=np.isnan(numbers))
    cells = pa.array(classes, pa.string()).cast(target.stored_as).take(positions)
    return pa.field(name, cells.type), cells


def _table(found: Sequence[Named]) -> pa.Table:
    return pa.Table.from_arrays([cells for _, cells in found], schema=pa.schema([field for field, _ in found]))
