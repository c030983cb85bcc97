"""Refusing a later column that cannot mean what it meant in training: one that is empty, rescaled or renamed."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from gat.errors import InputError
from gat.tables import dates
from gat.tables.features import Feature, root_mean_square
from gat.tables.headers import plain_name
from gat.tables.meaning import Interpreter
from gat.tables.table import Column
from gat.tables.texts import quoted

# A few odd rows are no shift. A column is refused where chance would give its rows less often than this.
UNLIKELY = 1e-3
LEAST_SHARE = 0.1  # a cell is taken to be empty or new at least so often, however rare that was in training
FEW_ROWS, MANY_ROWS = 4, 20
FAR_DEVIATIONS, VERY_FAR_DEVIATIONS = 5, 20
FAR_SMALLER = 30  # times, than the training's root mean square
QUARTILE_GAP = 2  # times, between the middle half of the training's sizes and that of the later ones


@dataclasses.dataclass
class Shifts:
    """Checks later columns. What is odd but may be chance, or is in a `trusted` column, goes into the `notes`."""

    trusted: Sequence[str] = ()
    notes: list[str] = dataclasses.field(default_factory=list)

    def check_numbers(self, rows: Interpreter, feature: Feature, values: np.ndarray) -> None:
        """`values` has a number for each row, or NaN."""
        present = np.clip(values[~np.isnan(values)], -1e150, 1e150)
        if not len(present):
            return self._report_empty(rows, feature)
        amounts = present[present != 0]
        if feature.dates and dates.are_misread(present, feature.centre):
            return self._report(rows, feature, dates.MISREAD, True)
        if feature.centre and not len(amounts):  # a column of mostly zeros has no centre, and is scaled by the rest
            return self._report_zeros(rows, feature, len(present))
        deviations = np.abs(amounts - feature.centre) / feature.scale
        is_far = len(amounts) > 0 and np.median(deviations) > FAR_DEVIATIONS
        if feature.dates:
            if is_far:  # time moves on, and a date still means what it did
                usual = np.datetime64(int(feature.centre), "s")
                self._report(rows, feature, f"has dates far from the training's, which lay around {usual}.", False)
        elif is_far or _has_another_size(amounts, feature):
            finding = (
                f"runs from {present.min():.4g} to {present.max():.4g}, far from the {feature.centre:.4g} ± "
                f"{feature.scale:.4g} of the training. Check its unit and its decimal mark."
            )
            self._report(rows, feature, finding, len(amounts) >= FEW_ROWS or deviations.min() > VERY_FAR_DEVIATIONS)

    def check_categories(self, rows: Interpreter, feature: Feature, column: Column, is_new: np.ndarray) -> None:
        """`is_new` says of each distinct value whether the model has no feature for it."""
        blank = rows.values(column).blank
        if blank.all():
            return self._report_empty(rows, feature)
        count, new = int(column.counts[~blank].sum()), int(column.counts[is_new & ~blank].sum())
        if new > count * (1 + feature.rare_share) / 2:
            place, text = rows.table.first(column, is_new & ~blank)
            finding = f"is mostly new to the model, such as {text} ({place}). Spell its values as in training."
            self._report(rows, feature, finding, _is_unlikely(feature.rare_share, new))

    def _report_empty(self, rows: Interpreter, feature: Feature) -> None:
        is_certain = _is_unlikely(feature.blank_share, len(rows.table))
        self._report(rows, feature, "is empty in every row. Fill it.", is_certain)

    def _report_zeros(self, rows: Interpreter, feature: Feature, count: int) -> None:
        """Zeros are a common stand-in for a column that is missing. Of a yes-or-no column they may be a choice."""
        is_far = abs(feature.centre) > FAR_DEVIATIONS * feature.scale
        if is_far or (feature.quartiles and feature.quartiles[0] < feature.quartiles[1]):
            self._report(rows, feature, "is 0 in every row. Fill it.", count >= (FEW_ROWS if is_far else MANY_ROWS))

    def _report(self, rows: Interpreter, feature: Feature, finding: str, is_certain: bool) -> None:
        line = f"Column {quoted(feature.column)} of {rows.table.path} {finding}"
        if is_certain and plain_name(feature.column) not in map(plain_name, self.trusted):
            raise InputError(f"{line} If it is right as it is, name it with --trust.")
        self.notes.append(line)


def _is_unlikely(usual_share: float, count: int) -> bool:
    """Whether so many rows in a row would hardly be of a kind that this share of the training rows were."""
    return count >= FEW_ROWS and max(usual_share, LEAST_SHARE) ** count < UNLIKELY


def _has_another_size(amounts: np.ndarray, feature: Feature) -> bool:
    """Finds a change of unit that deviations miss: towards smaller numbers, or in a skewed column."""
    if len(amounts) < MANY_ROWS:
        return False
    if feature.quartiles is None:
        return FAR_SMALLER * root_mean_square(amounts) < math.hypot(feature.centre, feature.scale)
    (lower, upper), (usual_lower, usual_upper) = np.quantile(np.abs(amounts), [0.25, 0.75]), feature.quartiles
    if upper < QUARTILE_GAP * lower and usual_lower / 5 < lower and upper < 5 * usual_upper:
        return False  # rows that are much alike may be a narrow choice, such as only the children
    return bool(lower > QUARTILE_GAP * usual_upper or QUARTILE_GAP * upper < usual_lower)
