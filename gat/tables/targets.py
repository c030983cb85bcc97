"""Label columns as classes or numbers."""

import collections
import dataclasses
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from gat.errors import InputError
from gat.tables.meaning import Interpreter
from gat.tables.table import Column
from gat.tables.texts import listed, quoted

MAX_CLASSES = 1000
MAX_NUMBERED_CLASSES = 20  # whole numbers with more values than this are amounts, unless they count from 0 or 1
YES_AND_NO = (("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"))


@dataclasses.dataclass(frozen=True)
class Target:
    """A column to predict: one of some classes, or a number, which the model sees as (value − centre) / scale."""

    column: str
    classes: list[str] | None = None
    centre: float = 0.0
    scale: float = 1.0

    @property
    def width(self) -> int:
        return len(self.classes) if self.classes else 1

    @property
    def is_yes_or_no(self) -> bool:
        return tuple(name.lower() for name in self.classes or ()) in YES_AND_NO


def read(nodes: Interpreter, column: Column, kind: str) -> tuple[Target, np.ndarray, list[str]]:
    """The target, each node's class number or value with NaN for none, and notes. `kind` is --label-kind."""
    name, known = quoted(column.name), nodes.values(column)
    if (blank := known.blank).all():
        raise InputError(f"Column {name} of {nodes.table.path} is empty, so there is nothing to learn from.")
    texts = np.array(column.values.to_pylist(), object)
    numeric = nodes.is_numeric(column)
    if numeric and kind == "classes":
        whole = np.fmax(known.point, known.comma) % 1 == 0  # 3.1 and 3.10 are two classes
        numeric = bool((whole | known.absent).all())
    if kind == "numbers" or numeric:
        values = nodes.numbers(column, ", or give --label-kind classes")[0]
        labels, blank = values[column.codes], np.isnan(values)
        present = labels[np.isfinite(labels)]
        if kind == "numbers" or (kind == "auto" and not _numbers_classes(present)):
            if not len(present) or not 0 < np.ptp(present) < 1e150:
                raise InputError(f"Column {name} needs at least two different numbers, and none past 1e150.")
            centre, scale = float(present.mean()), float(present.std())
            span = f"numbers from {present.min():g} to {present.max():g}"
            return (
                Target(column.name, None, centre, scale),
                labels,
                [f"Label {name}: {span} on {len(present):,} {nodes.rows}."],
            )
        distinct, numbering = np.unique(values[~blank], return_inverse=True)  # 1 and 1.0 are one class
        classes = [np.format_float_positional(value, trim="-") for value in distinct]
    else:
        distinct, numbering = np.unique(texts[~blank], return_inverse=True)
        classes = distinct.tolist()

    values = np.full(len(blank), np.nan)
    values[~blank] = numbering
    sizes = np.bincount(numbering, column.counts[~blank]).astype(int)
    return Target(column.name, classes), values[column.codes], _check_classes(nodes, column, classes, sizes, numeric)


def _numbers_classes(values: np.ndarray) -> bool:
    distinct = np.unique(values)
    if (distinct % 1).any() or 2 * len(distinct) > len(values):
        return False
    counted = distinct[0] in (0, 1) and np.ptp(distinct) == len(distinct) - 1 and len(values) >= 50 * len(distinct)
    return len(distinct) <= MAX_NUMBERED_CLASSES or bool(counted and len(distinct) <= 100)


def _check_classes(
    nodes: Interpreter, column: Column, classes: list[str], sizes: np.ndarray, numeric: bool
) -> list[str]:
    name = quoted(column.name)
    if len(classes) == 1:
        raise InputError(
            f"Column {name} has only the class {quoted(classes[0])}. An empty cell is one to predict, "
            f"so label some {nodes.rows} of another class."
        )
    several = _several_labels(classes)
    lonely = [classes[index] for index in np.flatnonzero(sizes == 1)]
    if len(classes) > MAX_CLASSES or 2 * len(lonely) > sizes.sum():
        cure = several or [f"Choose a label with at most {MAX_CLASSES:,} classes that {nodes.rows} share."]
        raise InputError(
            f"Column {name} has {len(classes):,} classes on {sizes.sum():,} {nodes.rows}, {len(lonely):,} with one "
            f"example. {cure[0]}"
        )
    ranked = np.argsort(-sizes, kind="stable")
    shown = ", ".join(f"{quoted(classes[index])} {sizes[index]:,}" for index in ranked[:8]) + ", …" * (len(sizes) > 8)
    notes = [f"Label {name}: {len(classes)} classes on {sizes.sum():,} {nodes.rows} ({shown}).", *several]
    if numeric and len(classes) > 2:
        notes.append("Its numbers are read as classes. If they are amounts, give --label-kind numbers.")
    if lonely:
        notes.append(f"A class with one example is trained on but cannot be scored: {listed(lonely)}.")
    known = nodes.values(column)
    unlabelled = [*column.values.filter(known.absent & ~known.blank).to_pylist(), "-1"]
    notes += [
        f"{quoted(text)} is read as a class. If it means no label, add --missing={text}."
        for text in unlabelled
        if text in classes
    ]
    spellings: dict[str, list[str]] = {}
    for text in classes:
        spellings.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip("."), []).append(text)
    notes += [f"These classes are kept apart: {listed(alike)}." for alike in spellings.values() if len(alike) > 1][:5]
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


def read_all(rows: Interpreter, columns: Sequence[Column], kind: str) -> tuple[list[Target], np.ndarray, list[str]]:
    """As `read`, with the labels as (rows, columns)."""
    found = [read(rows, column, kind) for column in columns]
    labels = np.array([values for _, values, _ in found]).reshape(len(found), len(rows.table)).T
    return [target for target, _, _ in found], labels, [note for _, _, notes in found for note in notes]
