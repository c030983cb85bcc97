"""Label columns as classes or numbers."""

import collections
import dataclasses
import re
import unicodedata

import numpy as np
import pyarrow as pa

from gat.errors import InputError
from gat.tables.encoder import positions_among
from gat.tables.features import Feature
from gat.tables.meaning import Interpreter
from gat.tables.shifts import Shifts
from gat.tables.table import Column
from gat.tables.texts import listed, matches, quoted

MAX_CLASSES = 1000
MAX_NUMBERED_CLASSES = 20  # whole numbers with more values than this are amounts, unless they count from 0 or 1
YES_AND_NO = (("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"))
BOUND = r"^(?:[<>≤≥~]=?\s*[-+]?[0-9.,]+|[0-9.,]+\s*\+)$"  # as in >10, or 10+
MOST_NUMBERS_AMONG_CLASSES = 5
STAND_INS = -1, -9, -99, -999, -9999  # what people write for a missing number


@dataclasses.dataclass(frozen=True)
class Target:
    """A column to predict: one of some classes, or a number, which the model sees as (value − centre) / scale."""

    column: str
    classes: list[str] | None = None
    centre: float = 0.0
    scale: float = 1.0
    positive: str | None = None  # of two classes, the one that average precision is about
    stored_as: str = "string"  # the Arrow type that predicted classes are given back in
    decimal: str | None = None  # the mark that the amounts had

    @property
    def width(self) -> int:
        return len(self.classes) if self.classes else 1

    @property
    def is_yes_or_no(self) -> bool:
        return tuple(name.lower() for name in self.classes or ()) in YES_AND_NO


def read(rows: Interpreter, column: Column, kind: str) -> tuple[Target, np.ndarray, list[str]]:
    """Returns the target with all its classes, each row's class number or amount with NaN for none, and notes.

    `kind` is --label-kind. An amount's scale is left to be learned from the training rows.
    """
    name, known = quoted(column.name), rows.values(column)
    if (blank := known.blank).all():
        raise InputError(f"Column {name} of {rows.table.path} is empty, so there is nothing to learn from.")
    numeric = rows.is_numeric(column)
    if numeric and kind == "classes":
        whole = np.fmax(known.point, known.comma) % 1 == 0  # 3.1 and 3.10 are two classes
        numeric = bool((whole | known.absent).all())
    if kind == "numbers" or numeric:
        values, mark = rows.numbers(column, ", or give --label-kind classes")
        labels, blank = values[column.codes], np.isnan(values)
        present = labels[np.isfinite(labels)]
        are_amounts = kind == "numbers" or (kind == "auto" and not _numbers_classes(present))
        if kind == "auto":
            _check_no_stand_in(column, present, are_amounts)
        if are_amounts:
            if not len(present) or not 0 < np.ptp(present) < 1e150:
                raise InputError(f"Column {name} needs at least two different numbers, and none past 1e150.")
            span = f"numbers from {present.min():g} to {present.max():g}"
            return Target(column.name, decimal=mark), labels, [f"Label {name}: {span} on {len(present):,} {rows.rows}."]
        distinct, numbering = np.unique(values[~blank], return_inverse=True)  # 1 and 1.0 are one class
        classes = [np.format_float_positional(value, trim="-") for value in distinct]
    else:
        if kind == "auto":
            _check_words(rows, column)
        distinct, numbering = np.unique(np.array(column.values.to_pylist(), object)[~blank], return_inverse=True)
        classes = distinct.tolist()

    values = np.full(len(blank), np.nan)
    values[~blank] = numbering
    sizes = np.bincount(numbering, column.counts[~blank]).astype(int)
    target = Target(column.name, classes, stored_as=_type_of_classes(column, classes, numeric))
    return target, values[column.codes], _check_classes(rows, column, classes, sizes, numeric)


def read_again(rows: Interpreter, target: Target, shifts: Shifts) -> np.ndarray:
    """Returns a later table's labels as in training, with NaN for none and for a class that the model lacks."""
    if not rows.table.has(target.column):
        return np.full(len(rows.table), np.nan)
    column = rows.table.column(target.column, "the labels")
    if (absent := rows.values(column).absent).all():
        return np.full(len(rows.table), np.nan)
    as_feature = Feature(target.column, target.classes, target.centre, target.scale)
    if not target.classes:
        labels = rows.numbers(column, usual=target.decimal)[0][column.codes]
        shifts.check_numbers(rows, as_feature, labels)
        return labels
    found = positions_among(target.classes, column.values.to_pylist())
    shifts.check_categories(rows, as_feature, column, is_new := (found < 0) & ~absent)
    if new := column.values.filter(is_new).to_pylist():
        shifts.notes.append(
            f"The model lacks the classes {listed(new)} of {quoted(target.column)}: they count as empty."
        )
    return np.where(rows.values(column).blank | (found < 0), np.nan, found)[column.codes]


def _type_of_classes(column: Column, classes: list[str], numeric: bool) -> str:
    stored = column.type.value_type if column.type and pa.types.is_dictionary(column.type) else column.type
    if stored and pa.types.is_boolean(stored):
        return "bool"
    is_stored_number = stored and (pa.types.is_integer(stored) or pa.types.is_floating(stored))
    if (numeric or is_stored_number) and all(re.fullmatch("-?[0-9]{1,18}", each) for each in classes):
        return "int64"
    return "double" if is_stored_number else "string"


def _check_no_stand_in(column: Column, present: np.ndarray, are_amounts: bool) -> None:
    """Refuses the only negative value if it may stand for a missing label. −1 beside 1 alone is a class."""
    lowest, others = present.min(initial=0), np.unique(present[present >= 0])
    is_alone = lowest in STAND_INS and (present[present < 0] == lowest).all()
    if is_alone and len(others) > 1 and (not are_amounts or lowest < -others[-1] or (present == lowest).sum() > 2):
        raise InputError(
            f"Column {quoted(column.name)} has {lowest:g}, and no other negative label. If that means no label, add "
            f"--missing={lowest:g}. If it is one, give --label-kind {'numbers' if are_amounts else 'classes'}."
        )


def _check_words(rows: Interpreter, column: Column) -> None:
    """Refuses classes that may be missing labels, other spellings of one class, or amounts among bounds."""
    known = rows.values(column)
    if (doubtful := known.absent & ~known.blank).any():
        place, text = rows.table.first(column, doubtful)
        raise InputError(
            f"{place}: {text} in column {quoted(column.name)} may be a class or a missing label. If it means no label, "
            f"add --missing={text}. If it is a class, give --label-kind classes."
        )
    spellings: dict[str, list[str]] = {}
    for text in column.values.filter(~known.blank).to_pylist():
        spellings.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip("."), []).append(text)
    for alike in (each for each in spellings.values() if each[1:]):
        raise InputError(
            f"Column {quoted(column.name)} has {listed(alike)}, which may be one class. Spell them alike, or keep them "
            "apart with --label-kind classes."
        )
    words, count = ~known.number & ~known.blank, np.count_nonzero(known.number)
    has_bounds = matches(column.values, BOUND)[words].any()
    if words.any() and (count > MOST_NUMBERS_AMONG_CLASSES or (has_bounds and known.fraction.any())):
        place, text = rows.table.first(column, words)
        raise InputError(
            f"{place}: {text} is not a number, but column {quoted(column.name)} holds {count:,} different numbers. "
            "Correct it, or count it as empty with --missing, or give --label-kind classes."
        )


def _numbers_classes(values: np.ndarray) -> bool:
    distinct = np.unique(values)
    if (distinct % 1).any() or 2 * len(distinct) > len(values):
        return False
    counted = distinct[0] in (0, 1) and np.ptp(distinct) == len(distinct) - 1 and len(values) >= 50 * len(distinct)
    return len(distinct) <= MAX_NUMBERED_CLASSES or bool(counted and len(distinct) <= 100)


def _check_classes(
    rows: Interpreter, column: Column, classes: list[str], sizes: np.ndarray, numeric: bool
) -> list[str]:
    name = quoted(column.name)
    if len(classes) == 1:
        raise InputError(
            f"Column {name} has only the class {quoted(classes[0])}. An empty cell is one to predict, "
            f"so label some {rows.rows} of another class."
        )
    several = _several_labels(classes)
    lonely = [classes[index] for index in np.flatnonzero(sizes == 1)]
    if len(classes) > MAX_CLASSES or 2 * len(lonely) > sizes.sum():
        cure = several or [f"Choose a label with at most {MAX_CLASSES:,} classes that {rows.rows} share."]
        raise InputError(
            f"Column {name} has {len(classes):,} classes on {sizes.sum():,} {rows.rows}, {len(lonely):,} with one "
            f"example. {cure[0]}"
        )
    ranked = np.argsort(-sizes, kind="stable")
    shown = ", ".join(f"{quoted(classes[index])} {sizes[index]:,}" for index in ranked[:8]) + ", …" * (len(sizes) > 8)
    notes = [f"Label {name}: {len(classes)} classes on {sizes.sum():,} {rows.rows} ({shown}).", *several]
    if numeric and len(classes) > 2:
        notes.append("Its numbers are read as classes. If they are amounts, give --label-kind numbers.")
    if lonely:
        notes.append(f"A class with one example cannot be both learned and scored: {listed(lonely)}.")
    return notes


def _several_labels(classes: list[str]) -> list[str]:
    """A hint, if classes such as `Comedy|Drama` are lists of shared parts."""
    lists = {text: re.split(r"\s*[|;,]\s*", text) for text in classes}
    uses = collections.Counter(part for parts in lists.values() for part in parts)
    shared = [text for text, parts in lists.items() if len(parts) > 1 and all(uses[part] > 1 for part in parts)]
    return [
        f"{quoted(text)} is read as one class. If it lists several labels, give each a yes-or-no column, and name them "
        "all with --label."
        for text in shared[:1]
    ]
