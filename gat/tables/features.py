"""Node columns as features: which to use, and their encoding, which a run folder keeps."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from gat.errors import InputError
from gat.tables.meaning import Interpreter
from gat.tables.rows import TEXT
from gat.tables.table import Column, listed, quoted

MAX_CATEGORIES = 1000  # the commonest of a column; the others share zeros
MAX_SPARSE_DENSITY = 0.1
MAX_DEVIATIONS = 20


@dataclasses.dataclass(frozen=True)
class Feature:
    """A column of numbers, as (value − centre) / scale, or of categories, one-hot."""

    column: str
    categories: list[str] | None = None
    centre: float = 0.0
    scale: float = 1.0
    marks_blanks: bool = False  # with a second feature, 1 where the cell is empty

    @property
    def names(self) -> list[str]:
        if self.categories is not None:
            return [f"{self.column}={category}" for category in self.categories]
        return [self.column, f"{self.column}="][: 1 + self.marks_blanks]


def choose(nodes: Interpreter, columns: Sequence[Column], named: bool) -> tuple[list[Feature], list[str]]:
    """The features, and notes on the columns left out. Those that the user `named` are used whatever they hold."""
    features: list[Feature] = []
    left_out: dict[str, list[str]] = {}
    for column in columns:
        outcome = _plan(nodes, column, named) if column.name else "without a name"
        if isinstance(outcome, Feature):
            nodes.table.column(column.name, "a feature")  # a later table is matched by name, so it must be unique
            features.append(outcome)
        else:
            left_out.setdefault(outcome, []).append(column.name)
    return features, [f"Left out as {reason}: {listed(names)}." for reason, names in left_out.items()]


def describe(features: Sequence[Feature]) -> list[str]:
    kinds: dict[str, list[str]] = {"Numeric": [], "Categorical": []}
    for feature in features:
        kinds["Numeric" if feature.categories is None else "Categorical"].append(feature.column)
    return [f"{kind} features: {listed(names)}." for kind, names in kinds.items() if names]


def _plan(nodes: Interpreter, column: Column, named: bool) -> Feature | str:
    """The column's encoding, or why it has none."""
    blank = nodes.blank(column)
    if not named and (blank.all() or len(column.values) == 1):
        return "empty or constant"
    if nodes.is_numeric(column) and (named or not _numbers_things(column, blank)):
        values = nodes.numbers(column, ", or leave the column out with --ignore")[column.codes]
        present = values[np.isfinite(values)]
        if np.abs(present).max() > 1e150:
            raise InputError(f"Column {quoted(column.name)} has numbers past 1e150. Rescale it, or --ignore it.")
        if (present == 0).mean() > 0.5 and present.any():  # counts of words, say: zeros stay zeros, and sparse
            centre, scale = 0.0, np.sqrt(np.square(present[present != 0]).mean())
        else:
            centre, scale = present.mean(), present.std() or 1.0
        return Feature(column.name, None, float(centre), float(scale), len(present) < len(values))

    counts = column.counts[~blank]
    if not named and 2 * len(counts) > counts.sum() and len(counts) > 2:
        spaced = pc.match_substring(column.values, " ").true_count > len(counts) / 4
        return "free text" if spaced else "identifiers"
    texts = column.values.filter(~blank).to_pylist()
    ranked = sorted(zip(-counts, texts, strict=True))[:MAX_CATEGORIES]
    return Feature(column.name, sorted(text for count, text in ranked if named or count < -1) + [""] * int(blank.any()))


def _numbers_things(column: Column, blank: np.ndarray) -> bool:
    """Whether whole numbers are names and not amounts: called ids, or all different and either serial or very long."""
    values = np.fmax(*column.readings.values())[~blank]
    values = values[np.isfinite(values)]
    if (values % 1).any() or len(values) <= 2:
        return False
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", column.name).lower())
    if (words and words[-1] in ("id", "uid", "key", "code", "zip", "phone")) or words[:1] == ["id"]:
        return True
    distinct = column.counts[~blank].max() == 1
    serial = np.ptp(values) == len(values) - 1 and values.min() in (0, 1)
    return bool(distinct and (serial or np.median(values) >= 1e11))


def encode(nodes: Interpreter, features: Sequence[Feature]) -> tuple[Any, list[str]]:
    """An (N, F) float32 matrix, sparse if it is mostly zeros, and notes on categories that it does not know."""
    rows, slots, entries, notes, width = [], [], [], [], 0
    for feature in features:
        column = nodes.table.column(feature.column, "a feature of the model")
        if feature.categories is None:
            values = nodes.numbers(column, "")[column.codes]
            scaled = np.clip((values - feature.centre) / feature.scale, -MAX_DEVIATIONS, MAX_DEVIATIONS)
            slot, entry = np.isnan(values).astype(np.int32), np.nan_to_num(scaled, nan=float(feature.marks_blanks))
        else:
            texts = pc.if_else(nodes.blank(column), pa.scalar("", TEXT), column.values)
            slot = pc.index_in(texts, pa.array(feature.categories, TEXT)).fill_null(-1).to_numpy()
            if (slot[column.codes] < 0).mean() > 0.5:
                place, text = nodes.table.first(column, slot < 0)
                notes.append(f"Most of column {quoted(column.name)} is new to the model, such as {text} ({place}).")
            slot = slot[column.codes]
            entry = (slot >= 0).astype(np.float32)
        stored = np.flatnonzero(entry)
        rows.append(stored.astype(np.int32))
        slots.append(slot[stored] + width)
        entries.append(entry[stored].astype(np.float32))
        width += len(feature.names)
    if not features:
        return np.zeros((len(nodes.table), 0), np.float32), []
    positions = np.concatenate(rows), np.concatenate(slots)
    matrix = scipy.sparse.csr_array((np.concatenate(entries), positions), (len(nodes.table), width))
    return matrix if matrix.nnz < MAX_SPARSE_DENSITY * np.prod(matrix.shape) else matrix.toarray(), notes
