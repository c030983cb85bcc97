"""What a column's cells mean: which are blank, and whether the rest are numbers."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.errors import InputError
from gat.tables import numbers
from gat.tables.rows import TEXT, flags
from gat.tables.table import Column, Table, quoted

BLANKS = ("", "\\N")
# These are blank only among numbers. Among words, NA may be North America.
NOT_NUMBERS = ("na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "–", "—", ".")


@dataclasses.dataclass
class Interpreter:
    table: Table
    missing: Sequence[str] = ()
    decimal: str | None = None

    def blank(self, column: Column) -> np.ndarray:
        """For each distinct value, like all that this class returns."""
        blank = column.among([*BLANKS, *self.missing])
        for number in filter(np.isfinite, numbers.parse(pa.array(self.missing, TEXT), ".")):
            blank = blank | (column.readings["."] == number) | (column.readings[","] == number)  # −1.0 is −1
        return blank

    def placeholders(self, column: Column) -> np.ndarray:
        return flags(pc.is_in(pc.utf8_lower(column.values), pa.array(NOT_NUMBERS, TEXT))) & ~self.blank(column)

    def numbers(self, column: Column, cure: str) -> np.ndarray:
        """With NaN for blanks. Any other cell that is not a number is an error."""
        absent = self.blank(column) | self.placeholders(column)
        point, comma = (np.where(absent, np.nan, column.readings[mark]) for mark in ".,")
        found = {".": np.isfinite(point).sum(), ",": np.isfinite(comma).sum()}
        mark = "." if column.typed else self.decimal or max(found, key=found.__getitem__)
        differ = np.isfinite(point + comma) & (point != comma)
        if not (self.decimal or column.typed) and found["."] == found[","] and differ.any():
            mark = self._settle(column, differ)
        values = point if mark == "." else comma
        if (wrong := np.isnan(values) & ~absent).any():
            place, text = self.table.first(column, wrong)
            raise InputError(
                f"{place}: {text} is not a number{f' with the decimal mark {mark!r}' * bool(self.decimal)}, but column "
                f"{quoted(column.name)} holds numbers. Correct it, or count it as empty with --missing{cure}."
            )
        return values

    def is_numeric(self, column: Column) -> bool:
        """Also where a few cells are not numbers, since those are more likely slips than categories."""
        present = ~(self.blank(column) | self.placeholders(column))
        numeric = present & (np.isfinite(column.readings["."]) | np.isfinite(column.readings[","]))
        if not numeric.any():
            return False
        fractions = (np.nan_to_num(column.readings["."]) % 1).any() or (np.nan_to_num(column.readings[","]) % 1).any()
        padded = numeric & flags(pc.match_substring_regex(column.values, "^0[0-9]+$"))
        one_length = np.ptp(pc.utf8_length(column.values).to_numpy()[numeric]) == 0
        if not fractions and padded.any() and (one_length or padded.sum() > numeric.sum() / 10):
            return False  # codes, such as 007
        others = column.counts[present & ~numeric]
        share = 1 - others.sum() / column.counts[present].sum()
        if fractions or numeric.sum() > 5:
            return share > (0.5 if fractions else 0.75)
        return not len(others) or (share > 0.9 and numeric.sum() > 2 and others.max() == 1)  # not 1, 2, 3 and "4+"

    def _settle(self, column: Column, differ: np.ndarray) -> str:
        """The decimal mark, where a column such as 1,250 and 3,000 reads both ways."""
        written = "," if flags(pc.match_substring(column.values, ","))[differ].any() else "."
        if written == "." and self.table.separator == ",":
            return "."
        if len(self._marks_in_use) == 1:
            return next(iter(self._marks_in_use))
        if not self._marks_in_use and written == ("," if self.table.separator == ";" else "."):
            return written
        place, text = self.table.first(column, differ)
        raise InputError(
            f"{place}: {text} in column {quoted(column.name)} could have decimals or thousands. "
            "Name the decimal mark with `--decimal .` or `--decimal ,`."
        )

    @functools.cached_property
    def _marks_in_use(self) -> set[str]:
        marks = set()
        for column in self.table.columns:
            point, comma = (np.isfinite(column.readings[mark]) for mark in ".,")
            if not column.typed and self.is_numeric(column):
                marks |= {mark for mark, alone in ((".", point & ~comma), (",", comma & ~point)) if alone.any()}
        return marks
