"""Which columns are features, and how each is to be encoded. All of it is learned from the training rows."""

import collections
import dataclasses
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.errors import InputError
from gat.tables import ranks, words
from gat.tables.meaning import AmbiguousDatesError, Interpreter, Values
from gat.tables.splits import holds_parts
from gat.tables.table import Column
from gat.tables.texts import listed, quoted

MAX_CATEGORIES = 1000  # the commonest of a column; the others share zeros
MAX_WORDS = 8000  # of a column of a node table. Other tables' features are dense, and keep as many as categories
CONSTANT = "empty or constant"


class Limits(NamedTuple):
    """How many of its commonest categories or words a column keeps."""

    categories: int = MAX_CATEGORIES
    words: int = MAX_CATEGORIES


@dataclasses.dataclass(frozen=True)
class Feature:
    """A column of numbers or dates, standardised or by its `knots`; of categories, one-hot; or of text."""

    column: str
    categories: list[str] | None = None
    centre: float = 0.0
    scale: float = 1.0
    marks_blanks: bool = False  # with a second feature, 1 where the cell is empty
    decimal: str | None = None  # the mark that the numbers had
    dates: str | None = None  # their notation, if the numbers are seconds since 1970
    separator: str | None = None  # where a cell lists several categories, as `Comedy|Drama` does
    knots: list[list[float]] | None = None  # of skewed numbers, from `ranks.knots_of`
    words: list[str] | None = None  # of text, whose weighted counts are divided by the scale
    weights: list[float] | None = None  # of the words
    witness: list[float] | None = None  # of text that a sentence encoder reads, from `words.witness`
    # What the training rows were like, to tell a later column that means something else.
    shares: list[float] | None = None  # of the rows that have each category
    blank_share: float = 0.0
    rare_share: float = 0.0  # of the rows whose value is none of the categories
    quartiles: list[float] | None = None  # the lower and the upper one, of the sizes of the numbers that are not 0

    @property
    def is_text(self) -> bool:
        return bool(self.words or self.witness)

    @property
    def names(self) -> list[str]:
        if self.is_text:
            return [f"{self.column}:{each}" for each in self.words or range(len(self.witness or ()))]
        if self.categories is not None:
            return [f"{self.column}={category}" for category in self.categories]
        return [self.column, f"{self.column}="] if self.marks_blanks else [self.column]


def width_of(features: Sequence[Feature]) -> int:
    return sum(len(each.names) for each in features)


def usual_row(features: Sequence[Feature]) -> np.ndarray:
    """Returns an encoded row that says nothing: each category at its share, and 0 for all else."""
    return np.array([value for each in features for value in each.shares or [0] * len(each.names)], np.float32)


def columns_of(features: Sequence[Feature]) -> list[str]:
    """Returns, for each encoded feature, the name of the column that it comes from."""
    return [each.column for each in features for _ in each.names]


def choose(
    rows: Interpreter, columns: Sequence[Column], named: bool, training: np.ndarray, limits: Limits, plain: bool
) -> tuple[list[Feature], list[str]]:
    """Returns the features, and notes on the columns left out.

    `training` is a mask of the rows to learn from. Columns that the user `named` are used whatever they hold. A
    `plain` encoding has neither ranks nor text.
    """
    features: list[Feature] = []
    left_out: dict[str, list[str]] = {}
    rows.examine(columns)
    for column in columns:
        outcome: Feature | str = "without a name"
        if column.name:
            outcome = _plan(rows, column, column.codes[training], named, limits, plain)
        if isinstance(outcome, Feature):
            rows.table.column(column.name, "a feature")  # a later table is matched by name, so it must be unique
            features.append(outcome)
        else:
            left_out.setdefault(outcome, []).append(column.name)
    if len(marks := [*{feature.decimal for feature in features} - {None}]) == 1:  # whole numbers show no mark
        features = [each if each.decimal else dataclasses.replace(each, decimal=marks[0]) for each in features]
    return features, [f"Left out as {reason}: {listed(names)}." for reason, names in left_out.items()]


def describe(features: Sequence[Feature], whose: str = "") -> list[str]:
    kinds: dict[str, list[str]] = {"Numeric": [], "Time": [], "Categorical": [], "List": [], "Text": []}
    for feature in features:
        kind = "Time" if feature.dates else "Numeric" if feature.categories is None else "Categorical"
        kinds["List" if feature.separator else "Text" if feature.is_text else kind].append(feature.column)
    return [f"{kind} features{whose}: {listed(names)}." for kind, names in kinds.items() if names]


def parts_of(text: str, separator: str) -> set[str]:
    """Returns the categories that a cell such as `Comedy|Drama` lists."""
    return {part.strip() for part in text.split(separator)} - {""}


def root_mean_square(values: np.ndarray) -> float:
    return math.sqrt(np.square(values).sum() / len(values))


def _plan(
    rows: Interpreter, column: Column, codes: np.ndarray, named: bool, limits: Limits, plain: bool
) -> Feature | str:
    """Returns the column's encoding, or why it has none. `codes` are the training rows' values."""
    counts, blank = np.bincount(codes, minlength=len(column.values)), rows.values(column).blank
    if not counts[~blank].any() or (not named and np.count_nonzero(counts) == 1):
        return CONSTANT
    if rows.is_numeric(column) and (named or not _are_ids(column, rows.values(column))):
        values, mark = rows.numbers(column, ", or leave the column out with --ignore")
        return _scaled(column, values[codes], decimal=mark, may_rank=not plain)
    try:
        if found := rows.dates(column):
            return _scaled(column, found[0][codes], dates=found[1])
    except AmbiguousDatesError:
        if not named:
            return "dates that read two ways or none, for want of a --date-format"
        raise
    if not named and holds_parts(rows, column):
        return "the parts of a split, which --split can name"

    present = np.flatnonzero((counts > 0) & ~blank)
    texts, counts, blank_share = column.values.take(present), counts[present], float(blank[codes].mean())
    if feature := _as_lists(column.name, texts, counts, limits.categories):
        return dataclasses.replace(feature, blank_share=blank_share)
    if 2 * len(counts) > counts.sum() and len(counts) > 2:
        spaced = pc.match_substring(texts, " ").true_count > len(counts) / 4
        if spaced and not plain and (feature := _as_text(column.name, texts, limits.words, rows.text_encoder)):
            return dataclasses.replace(feature, blank_share=blank_share)
        if not named:
            return "text whose words seldom repeat" if spaced else "identifiers"
    ranked = sorted(zip((-counts).tolist(), texts.to_pylist(), strict=True))[: limits.categories]
    kept = {text: -count for count, text in ranked if named or count < -1}
    categories = [*sorted(kept), ""] if blank_share else sorted(kept)
    rare_share = 1 - sum(kept.values()) / int(counts.sum())
    shares = [round(kept[text] / len(codes) if text else blank_share, 4) for text in categories]
    return Feature(column.name, categories, shares=shares, blank_share=blank_share, rare_share=rare_share)


def _as_text(name: str, texts: pa.Array, most: int, encoder: str | None) -> Feature | None:
    """The scale makes a row's features about 1 in size, as those of other columns are."""
    if encoder:
        witness = words.witness(encoder)
        return Feature(name, witness=witness, scale=len(witness) ** -0.5)
    vocabulary, weights = words.vocabulary(cells := texts.to_pylist(), most)
    if not vocabulary:
        return None
    lengths = np.diff(words.weighted(cells, vocabulary, weights).indptr)
    scale, rare_share = float(lengths[lengths > 0].mean()) ** -0.5, float(np.mean(lengths == 0))
    return Feature(name, words=vocabulary, weights=weights, scale=scale, rare_share=rare_share)


def _as_lists(name: str, texts: pa.Array, counts: np.ndarray, most: int) -> Feature | None:
    """Cells are lists if some separator cuts them into fewer different parts than there are different cells."""
    for separator, share in (("|", 1.0), (";", 0.5), (",", 0.5)):  # the last two also occur in plain text
        if not pc.match_substring(texts, separator).true_count:
            continue
        uses: collections.Counter[str] = collections.Counter()
        for text, count in zip(texts.to_pylist(), counts.tolist(), strict=True):
            uses.update(dict.fromkeys(parts_of(text, separator), count))
        if 0 < len(uses) < share * len(texts):
            ranked = sorted(uses, key=lambda part: (-uses[part], part))[:most]
            return Feature(name, sorted(ranked), separator=separator)
    return None


def _scaled(
    column: Column, values: np.ndarray, decimal: str | None = None, dates: str | None = None, may_rank: bool = False
) -> Feature | str:
    if not len(present := values[np.isfinite(values)]):
        return CONSTANT
    if np.abs(present).max() > 1e150:
        raise InputError(f"Column {quoted(column.name)} has numbers past 1e150. Rescale it, or --ignore it.")
    sizes = np.sort(np.abs(present[present != 0]))
    if 0 < 2 * len(sizes) < len(present):  # counts of words, say: zeros stay zeros, and sparse
        centre, scale = 0.0, root_mean_square(present[present != 0])
    else:
        centre = present.sum() / len(present)
        scale = root_mean_square(present - centre) or 1.0
    return Feature(
        column.name,
        centre=float(centre),
        scale=scale,
        marks_blanks=len(present) < len(values),
        decimal=decimal,
        dates=dates,
        knots=ranks.knots_of(present) if may_rank else None,
        blank_share=1 - len(present) / len(values),
        quartiles=sizes[[len(sizes) // 4, 3 * len(sizes) // 4]].tolist() if len(sizes) else None,
    )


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
