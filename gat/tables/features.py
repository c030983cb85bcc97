"""Columns as features: which to use, and their encoding, which a run folder keeps."""

import collections
import dataclasses
import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc
import scipy.sparse

from gat.errors import InputError
from gat.tables import dates
from gat.tables.meaning import Interpreter, Values
from gat.tables.table import Column
from gat.tables.texts import listed, quoted

MAX_CATEGORIES = 1000  # the commonest of a column; the others share zeros
MAX_SPARSE_DENSITY = 0.1
MAX_DEVIATIONS = 20
FAR_DEVIATIONS, FAR_SMALLER = 5, 30  # a later table's column is reported past these
MAX_WARNINGS = 10
EMPTY = "is empty in every row, so the model has to do without it."


@dataclasses.dataclass(frozen=True)
class Feature:
    """A column of numbers or dates, as (value − centre) / scale, or of categories, one-hot."""

    column: str
    categories: list[str] | None = None
    centre: float = 0.0
    scale: float = 1.0
    marks_blanks: bool = False  # with a second feature, 1 where the cell is empty
    decimal: str | None = None  # the mark that the numbers had
    dates: str | None = None  # their format, such as %d-%m-%Y, if the numbers are seconds since 1970
    separator: str | None = None  # where a cell lists several categories, as `Comedy|Drama` does

    @property
    def names(self) -> list[str]:
        if self.categories is not None:
            return [f"{self.column}={category}" for category in self.categories]
        return [self.column, f"{self.column}="][: 1 + self.marks_blanks]


def choose(
    nodes: Interpreter, columns: Sequence[Column], named: bool, lists: bool = False, most: int = MAX_CATEGORIES
) -> tuple[list[Feature], list[str]]:
    """The features, and notes on the columns left out. Those that the user `named` are used whatever they hold.

    With `lists`, a cell may list several categories. A column keeps its `most` commonest.
    """
    features: list[Feature] = []
    left_out: dict[str, list[str]] = {}
    nodes.examine(columns)
    for column in columns:
        outcome = _plan(nodes, column, named, lists, most) if column.name else "without a name"
        if isinstance(outcome, Feature):
            nodes.table.column(column.name, "a feature")  # a later table is matched by name, so it must be unique
            features.append(outcome)
        else:
            left_out.setdefault(outcome, []).append(column.name)
    if len(marks := [*{feature.decimal for feature in features} - {None}]) == 1:  # whole numbers show no mark
        features = [each if each.decimal else dataclasses.replace(each, decimal=marks[0]) for each in features]
    return features, [f"Left out as {reason}: {listed(names)}." for reason, names in left_out.items()]


def describe(features: Sequence[Feature], whose: str = "") -> list[str]:
    kinds: dict[str, list[str]] = {"Numeric": [], "Time": [], "Categorical": [], "List": []}
    for feature in features:
        kind = "Time" if feature.dates else "Numeric" if feature.categories is None else "Categorical"
        kinds["List" if feature.separator else kind].append(feature.column)
    return [f"{kind} features{whose}: {listed(names)}." for kind, names in kinds.items() if names]


def _plan(nodes: Interpreter, column: Column, named: bool, lists: bool, most: int) -> Feature | str:
    """The column's encoding, or why it has none."""
    blank = nodes.values(column).blank
    if not named and (blank.all() or len(blank) == 1):
        return "empty or constant"
    if nodes.is_numeric(column) and (named or not _are_ids(column, nodes.values(column))):
        values, mark = nodes.numbers(column, ", or leave the column out with --ignore")
        return _scaled(column, values, decimal=mark)
    if len(orders := nodes.dates(column) or {}) == 1:
        [(order, seconds)] = orders.items()
        return _scaled(column, seconds, dates=order)

    counts = column.counts[~blank]
    if lists and (feature := _as_lists(column, blank, most)):
        return feature
    if not named and 2 * len(counts) > counts.sum() and len(counts) > 2:
        if nodes.dates(column) is not None:
            return "dates that read two ways or none, unlike 2024-01-31"
        spaced = pc.match_substring(column.values, " ").true_count > len(counts) / 4
        return "free text" if spaced else "identifiers"
    texts = itertools.compress(column.values.to_pylist(), ~blank)
    ranked = sorted(zip((-counts).tolist(), texts, strict=True))[:most]
    return Feature(column.name, sorted(text for count, text in ranked if named or count < -1) + [""] * int(blank.any()))


def _as_lists(column: Column, blank: np.ndarray, most: int) -> Feature | None:
    """Cells are lists if some separator cuts them into fewer different parts than there are different cells."""
    for separator, share in (("|", 1.0), (";", 0.5), (",", 0.5)):  # the last two also occur in plain text
        if not pc.match_substring(column.values, separator).true_count:
            continue
        uses: collections.Counter[str] = collections.Counter()
        for text, count in zip(column.values.filter(~blank).to_pylist(), column.counts[~blank].tolist(), strict=True):
            uses.update(dict.fromkeys(_parts(text, separator), count))
        if 0 < len(uses) < share * np.count_nonzero(~blank):
            ranked = sorted(uses, key=lambda part: (-uses[part], part))[:most]
            return Feature(column.name, sorted(ranked), separator=separator)
    return None


def _parts(text: str, separator: str) -> set[str]:
    return {part.strip() for part in text.split(separator)} - {""}


def _scaled(column: Column, values: np.ndarray, decimal: str | None = None, dates: str | None = None) -> Feature:
    values = values[column.codes]
    present = values[np.isfinite(values)]
    if np.abs(present).max() > 1e150:
        raise InputError(f"Column {quoted(column.name)} has numbers past 1e150. Rescale it, or --ignore it.")
    if 0 < 2 * np.count_nonzero(present) < len(present):  # counts of words, say: zeros stay zeros, and sparse
        centre, scale = 0.0, _size(present[present != 0])
    else:
        centre = present.sum() / len(present)
        scale = _size(present - centre) or 1.0
    return Feature(column.name, None, float(centre), scale, len(present) < len(values), decimal, dates)


def _size(values: np.ndarray) -> float:
    """The root mean square."""
    return math.sqrt(np.square(values).sum() / len(values))


def _are_ids(column: Column, values: Values) -> bool:
    """Whether whole numbers are names and not amounts: called ids, or all different and either serial or very long."""
    numbers = np.fmax(values.point, values.comma)[values.number]
    if len(numbers) <= 2 or numbers[0] % 1 or (numbers % 1).any():
        return False
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", column.name).lower())
    if (words and words[-1] in ("id", "uid", "key", "code", "zip", "phone")) or words[:1] == ["id"]:
        return True
    if column.counts[~values.blank].max() > 1:
        return False
    serial = np.ptp(numbers) == len(numbers) - 1 and numbers.min() in (0, 1)
    return bool(serial or 1e15 <= numbers.min() > numbers.max() / 100)  # more digits than anyone measures


def encode(nodes: Interpreter, features: Sequence[Feature], later: bool = False) -> tuple[Any, list[str]]:
    """An (N, F) float32 matrix, sparse if mostly zeros. A `later` table also gets warnings."""
    if not features:
        return np.zeros((len(nodes.table), 0), np.float32), []
    columns = [nodes.table.column(feature.column, "a feature of the model") for feature in features]
    nodes.examine(columns)
    rows, slots, entries, warnings, width = [], [], [], [], 0
    for feature, column in zip(features, columns, strict=True):
        if feature.separator:
            ticks = _ticks(column, feature)
            stored, slot = ticks[column.codes].nonzero()
            entry, warning = np.ones(len(slot)), later and _unlike_categories(nodes, column, ticks.sum(axis=1) == 0)
        elif feature.categories is None:
            values = _amounts(nodes, column, feature, later)[column.codes]
            slot = np.isnan(values)
            entry = np.minimum(np.maximum((values - feature.centre) / feature.scale, -MAX_DEVIATIONS), MAX_DEVIATIONS)
            entry[slot] = feature.marks_blanks
            warning = later and _unlike_numbers(values[~slot], feature)
        else:
            known = {text: position for position, text in enumerate(feature.categories)}
            slot = np.array([known.get(text, -1) for text in column.values.to_pylist()], np.int32)
            slot[nodes.values(column).blank] = known.get("", -1)
            warning = later and _unlike_categories(nodes, column, slot < 0)
            slot = slot[column.codes]
            entry = slot >= 0
        if warning:
            warnings.append(f"Warning: column {quoted(column.name)} {warning}")
        if not feature.separator:
            stored = entry.nonzero()[0]
            slot, entry = slot[stored], entry[stored]
        rows.append(stored.astype(np.int32))
        slots.append(slot + np.int32(width))
        entries.append(entry.astype(np.float32))
        width += len(feature.names)
    positions = np.concatenate(rows), np.concatenate(slots)
    matrix = scipy.sparse.coo_array((np.concatenate(entries), positions), (len(nodes.table), width))
    if len(warnings) > MAX_WARNINGS:
        warnings[MAX_WARNINGS:] = [f"Warning: {len(warnings) - MAX_WARNINGS:,} more columns are empty or unusual."]
    return matrix.tocsr() if matrix.nnz < MAX_SPARSE_DENSITY * np.prod(matrix.shape) else matrix.toarray(), warnings


def _ticks(column: Column, feature: Feature) -> scipy.sparse.csr_array:
    """(distinct values, categories): 1 for each category that a value lists."""
    known = {text: position for position, text in enumerate(feature.categories or ())}
    listed = (_parts(text, str(feature.separator)) & known.keys() for text in column.values.to_pylist())
    places = np.array([(row, known[part]) for row, parts in enumerate(listed) for part in parts], np.int32)
    return scipy.sparse.csr_array((np.ones(len(places)), places.reshape(-1, 2).T), (len(column.values), len(known)))


def _amounts(nodes: Interpreter, column: Column, feature: Feature, later: bool) -> np.ndarray:
    """Each distinct value as a number, read as in training wherever it reads two ways."""
    if not feature.dates:
        return nodes.numbers(column, usual=feature.decimal if later else None)[0]
    orders, absent = nodes.dates(column) or {}, nodes.values(column).absent
    if len(orders) == 1:
        return next(iter(orders.values()))
    seconds = np.where(absent, np.nan, dates.parse(column.values, feature.dates))
    if (wrong := np.isnan(seconds) & ~absent).any():
        place, text = nodes.table.first(column, wrong)
        raise InputError(f"{place}: {text} is not a date as {quoted(column.name)} had them. Write it as 2024-01-31.")
    return seconds


def _unlike_numbers(present: np.ndarray, feature: Feature) -> str:
    if not len(present):
        return EMPTY
    amounts = np.clip(present[present != 0], -1e150, 1e150)  # a sparse column is scaled by its other values
    if len(amounts) and (
        _size(amounts - feature.centre) > FAR_DEVIATIONS * feature.scale
        or (len(amounts) >= 20 and FAR_SMALLER * _size(amounts) < math.hypot(feature.centre, feature.scale))
    ):
        if feature.dates:
            return f"has dates far from the training's, which lay around {np.datetime64(int(feature.centre), 's')}."
        return (
            f"runs from {present.min():.4g} to {present.max():.4g}, far from the {feature.centre:.4g} ± "
            f"{feature.scale:.4g} of the training. Check its unit and its decimal mark."
        )
    return ""


def _unlike_categories(nodes: Interpreter, column: Column, new: np.ndarray) -> str:
    if nodes.values(column).blank.all():
        return EMPTY
    if new[column.codes].mean() > 0.5:
        place, text = nodes.table.first(column, new)
        return f"is mostly new to the model, such as {text} ({place})."
    return ""
