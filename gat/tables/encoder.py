"""A table's feature columns as a matrix. The same code encodes the training's table and every later one."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from gat.errors import InputError
from gat.tables import ranks, words
from gat.tables.features import Feature, parts_of, width_of
from gat.tables.meaning import Interpreter
from gat.tables.shifts import Shifts
from gat.tables.table import Column
from gat.tables.texts import quoted

MAX_SPARSE_DENSITY = 0.1
MAX_DEVIATIONS = 20

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # the rows, the columns and the values that are not 0


def encode(rows: Interpreter, features: Sequence[Feature], shifts: Shifts | None = None) -> Any:
    """Returns a (rows, F) float32 matrix, which is sparse if it is mostly zeros.

    A later table, which the features were not learned from, comes with `shifts` to check its columns.
    """
    if not features:
        return np.zeros((len(rows.table), 0), np.float32)
    columns = [rows.table.column(feature.column, "a feature of the model") for feature in features]
    rows.examine(columns)
    found, start = [], 0
    for feature, column in zip(features, columns, strict=True):
        if feature.categories is None:
            kind = _text if feature.is_text else _amounts
        else:
            kind = _listed if feature.separator else _one_hot
        stored, slots, values = kind(rows, column, feature, shifts)
        found.append((stored.astype(np.int32), (slots + start).astype(np.int32), values.astype(np.float32)))
        start += len(feature.names)
    stored, slots, values = map(np.concatenate, zip(*found, strict=True))
    matrix = scipy.sparse.coo_array((values, (stored, slots)), (len(rows.table), width_of(features)))
    return in_form(matrix, is_mostly_zeros(matrix))


def is_mostly_zeros(x: Any) -> bool:
    stored = x.nnz if scipy.sparse.issparse(x) else np.count_nonzero(x)
    return bool(stored < MAX_SPARSE_DENSITY * np.prod(x.shape))


def in_form(x: Any, sparse: bool) -> Any:
    return scipy.sparse.csr_array(x) if sparse else as_dense(x)


def as_dense(x: Any) -> np.ndarray:
    return x.toarray() if scipy.sparse.issparse(x) else x


def with_columns(x: Any, more: np.ndarray) -> Any:
    more = more.astype(np.float32)
    return scipy.sparse.hstack([x, more], "csr") if scipy.sparse.issparse(x) else np.hstack([x, more])


def with_rows(x: Any, more: Any) -> Any:
    if scipy.sparse.issparse(x):
        return scipy.sparse.vstack([x, scipy.sparse.csr_array(more)], "csr")
    return np.vstack([x, as_dense(more)])


def positions_among(categories: Sequence[str], texts: Sequence[str]) -> np.ndarray:
    """Returns each text's position among the categories, or −1.

    A text that is none of them takes the only one that differs by letter case alone, or as 3.0 does from 3.
    """
    exact = {text: position for position, text in enumerate(categories)}
    alike: dict[str, int] = {}
    for text, position in exact.items():
        alike[_folded(text)] = -1 if _folded(text) in alike else position
    return np.array([exact[text] if text in exact else alike.get(_folded(text), -1) for text in texts], np.int32)


def _folded(text: str) -> str:
    if whole := re.fullmatch(r"(-?)0*([0-9]+)(?:\.0*)?", text):
        return whole[1] + whole[2]
    return unicodedata.normalize("NFKC", text).casefold()


def _amounts(rows: Interpreter, column: Column, feature: Feature, shifts: Shifts | None) -> Entries:
    """Cells that read two ways are read as in training."""
    if not feature.dates:
        values = rows.numbers(column, usual=feature.decimal if shifts else None)[0]
    elif rows.values(column).absent.all():
        values = np.full(len(column.values), np.nan)
    elif found := rows.dates(column, feature.dates):
        values = found[0]
    else:
        place, text = rows.table.first(column, ~rows.values(column).absent)
        raise InputError(f"{place}: {text} is not a date as {quoted(column.name)} had them. Write it as 2024-01-31.")
    values = values[column.codes]
    if shifts:
        shifts.check_numbers(rows, feature, values)
    is_blank = np.isnan(values)
    scaled = ranks.scores_of(values, feature.knots) if feature.knots else (values - feature.centre) / feature.scale
    entries = np.minimum(np.maximum(scaled, -MAX_DEVIATIONS), MAX_DEVIATIONS)
    entries[is_blank] = feature.marks_blanks
    stored = entries.nonzero()[0]
    return stored, is_blank[stored], entries[stored]


def _text(rows: Interpreter, column: Column, feature: Feature, shifts: Shifts | None) -> Entries:
    is_filled = ~rows.values(column).blank
    if feature.witness:
        found = words.vectors(column, rows.text_encoder or "", feature.witness)
    else:
        found = words.weighted(column.values.to_pylist(), feature.words or [], feature.weights or [])
    by_value = scipy.sparse.csr_array(scipy.sparse.diags_array(is_filled / feature.scale) @ found)
    if shifts:
        shifts.check_categories(rows, feature, column, np.diff(by_value.indptr) == 0)
    entries = by_value[column.codes].tocoo()
    return entries.row, entries.col, entries.data


def _one_hot(rows: Interpreter, column: Column, feature: Feature, shifts: Shifts | None) -> Entries:
    categories, blank = feature.categories or [], rows.values(column).blank
    slots = positions_among(categories, column.values.to_pylist())
    slots[blank] = categories.index("") if "" in categories else -1
    if shifts:
        shifts.check_categories(rows, feature, column, slots < 0)
    slots = slots[column.codes]
    stored = np.flatnonzero(slots >= 0)
    return stored, slots[stored], np.ones(len(stored))


def _listed(rows: Interpreter, column: Column, feature: Feature, shifts: Shifts | None) -> Entries:
    categories, lists = (
        feature.categories or [],
        [parts_of(t, str(feature.separator)) for t in column.values.to_pylist()],
    )
    owners = np.repeat(np.arange(len(lists)), [len(parts) for parts in lists])
    slots = positions_among(categories, [part for parts in lists for part in parts])
    places = owners[slots >= 0], slots[slots >= 0]
    ticks = scipy.sparse.csr_array((np.ones(len(places[0])), places), (len(lists), len(categories)))
    if shifts:
        shifts.check_categories(rows, feature, column, ticks.sum(axis=1) == 0)
    stored, slots = ticks[column.codes].nonzero()
    return stored, slots, np.ones(len(slots))
