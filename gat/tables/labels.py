"""A table's label columns, as read and as a model learns them from the training rows."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np

from gat.errors import InputError
from gat.tables import targets as reading
from gat.tables.encoder import positions_among
from gat.tables.meaning import Interpreter
from gat.tables.table import Column
from gat.tables.targets import Target
from gat.tables.texts import listed, quoted


@dataclasses.dataclass(frozen=True)
class Labels:
    targets: list[Target]
    values: np.ndarray  # (rows, targets): class numbers or amounts, and NaN for none
    unseen: list[list[str]]  # for each target, the classes that no training row has. They are numbered after its own
    notes: list[str]

    @classmethod
    def read(cls, rows: Interpreter, columns: Sequence[Column], kind: str = "auto") -> Self:
        found = [reading.read(rows, column, kind) for column in columns]
        values = np.array([own for _, own, _ in found]).reshape(len(found), len(rows.table)).T
        notes = [note for _, _, own in found for note in own]
        return cls([target for target, _, _ in found], values, [[] for _ in found], notes)

    @property
    def labelled(self) -> np.ndarray:
        """A mask of the rows that have any label."""
        return np.isfinite(self.values).any(axis=1)

    @property
    def classes(self) -> np.ndarray:
        """What a random split spreads evenly: each row's class in the first column, if that has classes."""
        if self.targets and self.targets[0].classes:
            return np.nan_to_num(self.values[:, 0], nan=-1)
        return np.zeros(len(self.values))

    @property
    def learnable(self) -> np.ndarray:
        """The values, with NaN also for a class that the model has no output for."""
        limits = [target.width if target.classes else np.inf for target in self.targets]
        return np.where(self.values < limits, self.values, np.nan)

    def only(self, kept: np.ndarray) -> Self:
        """Returns these labels, less those of the rows outside a mask."""
        return dataclasses.replace(self, values=np.where(kept[:, None], self.values, np.nan))

    def to_screen(self, training: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
        """Returns the training rows' values, with NaN for the others, in which to look for a label's copies.

        Of a group that has one label throughout, only one row counts. Otherwise any column that tells the groups
        apart would seem to give the label away.
        """
        values = self.only(training).values
        if groups is None:
            return values
        for own in values.T:
            rows = np.flatnonzero(np.isfinite(own))
            _, firsts, members = np.unique(groups[rows], return_index=True, return_inverse=True)
            counts = np.bincount(members, own[rows] != own[rows[firsts]][members])[members] > 0
            counts[firsts] = True
            own[rows[~counts]] = np.nan
        return values

    def fitted(self, training: np.ndarray, positive: Sequence[str] = ()) -> Self:
        """Returns the labels with the classes and the scales of the rows in the mask `training`.

        Of two classes, the positive one is among those named, or else says yes, or else is the rarer.
        """
        for name in positive:
            if not any(
                each.width == 2 and positions_among(each.classes or [], [name])[0] >= 0 for each in self.targets
            ):
                classes = listed([name for each in self.targets for name in each.classes or ()]) or "none"
                raise InputError(
                    f"--positive names one of a label's two classes; got {name!r}. The classes: {classes}."
                )
        targets, values, unseen, notes = [], self.values.copy(), [], []
        for number, target in enumerate(self.targets):
            own = values[training, number]
            own, others = own[np.isfinite(own)], list[str]()
            if target.classes:
                target, order, others = _with_classes_of(target, own, positive)
                known = np.isfinite(values[:, number])
                values[known, number] = np.argsort(order)[values[known, number].astype(int)]
                notes += _notes_on_classes(target, others)
            elif len(own):
                target = dataclasses.replace(target, centre=float(own.mean()), scale=float(own.std()) or 1.0)
            targets.append(target)
            unseen.append(others)
        return type(self)(targets, values, unseen, [*self.notes, *notes])


def _with_classes_of(target: Target, own: np.ndarray, positive: Sequence[str]) -> tuple[Target, np.ndarray, list[str]]:
    """Returns the target with the classes that occur in `own`, the old numbers in their new order, and the others."""
    names = target.classes or []
    sizes = np.bincount(own.astype(int), minlength=len(names))
    is_kept = (sizes > 0) | target.is_yes_or_no
    if is_kept.sum() < 2:
        raise InputError(
            f"The training rows have fewer than two classes of {quoted(target.column)}. Label more rows, or split them "
            "otherwise."
        )
    order = np.argsort(~is_kept, kind="stable")
    ranked, count = [names[number] for number in order], int(is_kept.sum())
    target = dataclasses.replace(target, classes=ranked[:count])
    if count == 2:
        named = [number for number in positions_among(ranked[:2], positive) if number >= 0]
        usual = 1 if target.is_yes_or_no or sizes[order[1]] <= sizes[order[0]] else 0
        target = dataclasses.replace(target, positive=ranked[named[0] if named else usual])
    return target, order, ranked[count:]


def _notes_on_classes(target: Target, unseen: list[str]) -> list[str]:
    notes = []
    if unseen:
        notes.append(f"No training row has the classes {listed(unseen)}, so their rows count as wrongly predicted.")
    if target.positive and not target.is_yes_or_no:
        notes.append(
            f"Average precision is that of the class {quoted(target.positive)} of {quoted(target.column)}. "
            "--positive can name the other."
        )
    return notes
