"""What a column's cells mean: which are blank, and whether the rest are numbers or dates."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.errors import InputError
from gat.tables import dates, numbers
from gat.tables.reading import Reading
from gat.tables.table import Column, Table
from gat.tables.texts import TEXT, flags, listed, matches, quoted
from gat.tables.typed_cells import is_number_type

BLANKS = ("", "\\N")
# These are blank only among numbers. Among words, NA may be North America.
NOT_NUMBERS = ("na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "?", "-", "–", "—", ".")
_BYTE = "(?:25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])"
IP_ADDRESS = rf"^{_BYTE}(?:\.{_BYTE}){{3}}$"


class AmbiguousDatesError(InputError):
    """A column of dates reads two ways, or only some of its cells read."""


class Values(NamedTuple):
    """What is known of each distinct value in a column."""

    blank: np.ndarray
    absent: np.ndarray  # blank, or one of NOT_NUMBERS
    point: np.ndarray  # as a number with a decimal point, or NaN
    comma: np.ndarray  # likewise with a decimal comma
    number: np.ndarray  # whether it is either
    fraction: np.ndarray  # whether either is not whole
    padded: np.ndarray  # whether it has leading zeros, as 007 does


@dataclasses.dataclass
class Interpreter:
    """Every array that it returns has an entry for each distinct value of the column."""

    table: Table
    missing: Sequence[str] = ()
    decimal: str | None = None
    rows: str = "nodes"  # what its rows are, for messages
    text_encoder: str | None = None
    _values: dict[Column, Values] = dataclasses.field(default_factory=dict)
    _numbers: dict[tuple[Column, str | None], tuple[np.ndarray, str | None]] = dataclasses.field(default_factory=dict)
    _guesses: dict[str, dict[str, None]] = dataclasses.field(default_factory=dict)  # the columns, by decimal mark

    @classmethod
    def of(cls, table: Table, reading: Reading, rows: str = "nodes") -> Self:
        return cls(table, reading.missing, reading.decimal, rows, reading.text_encoder)

    def examine(self, columns: Sequence[Column]) -> None:
        """Many columns at once, since each call to Arrow costs as much as a thousand cells."""
        if not (columns := [column for column in columns if column not in self._values]):
            return
        texts = pa.concat_arrays([column.values for column in columns])
        point, comma = numbers.readings(texts).values()
        typed = np.concatenate([_stored_as_numbers(column) for column in columns])
        comma[typed] = point[typed]  # a stored 1.001 is that under either decimal mark
        number = ~np.isnan(np.fmax(point, comma))
        words, blank, absent = texts.filter(~number), np.zeros_like(number), np.zeros_like(number)
        blank[~number] = flags(pc.is_in(words, pa.array(BLANKS, TEXT)))
        absent[~number] = flags(pc.is_in(pc.utf8_lower(words), pa.array(NOT_NUMBERS, TEXT)))
        for text, value in zip(self.missing, numbers.readings(pa.array(self.missing, TEXT))["."], strict=True):
            blank |= flags(pc.equal(texts, text)) | (point == value) | (comma == value)  # −1.0 is −1
        fraction = (np.floor(point) < point) | (np.floor(comma) < comma)
        point[blank] = comma[blank] = np.nan
        padded = flags(pc.starts_with(texts, "0"))
        padded[padded] = matches(texts.filter(padded), "^0[0-9]+$")
        every, start = (blank, absent | blank, point, comma, number & ~blank, fraction, padded), 0
        for column in columns:
            part = slice(start, start := start + len(column.values))
            self._values[column] = Values(*(each[part] for each in every))

    def values(self, column: Column) -> Values:
        if column not in self._values:
            self.examine([column])
        return self._values[column]

    def is_numeric(self, column: Column) -> bool:
        """Returns whether a column holds numbers. A stored type is believed.

        In a text file a few cells may be something else, since those are more likely slips than categories.
        """
        if column.type is not None:
            return is_number_type(column.type)
        values = self.values(column)
        count, fractions = np.count_nonzero(values.number), values.fraction.any()
        if not count:
            return False
        if not fractions and (padded := np.count_nonzero(values.padded & values.number)):
            one_length = np.ptp(pc.utf8_length(column.values).to_numpy()[values.number]) == 0
            if one_length or padded > count / 10:
                return False  # codes, such as 007
        dotted = not fractions and self.decimal != "," and np.isnan(values.point).all()
        if dotted and (matches(column.values, IP_ADDRESS) | ~values.number).all():
            return False
        if count + np.count_nonzero(values.absent) == len(values.absent):
            return True
        others = column.counts[~values.absent & ~values.number]
        share = 1 - others.sum() / column.counts[~values.absent].sum()
        if fractions or count > 5:
            return bool(share > (0.5 if fractions else 0.75))
        return bool(share > 0.9 and count > 2 and others.max() == 1)  # not 1, 2, 3 and "4+"

    def numbers(self, column: Column, cure: str = "", usual: str | None = None) -> tuple[np.ndarray, str | None]:
        """The numbers, with NaN for blanks, and their decimal mark if they show one. A stray word is an error.

        `usual` is the mark that the column had in training. It settles any doubt.
        """
        if (column, usual) in self._numbers:
            return self._numbers[column, usual]
        values = self.values(column)
        points, commas = (np.count_nonzero(np.isfinite(each)) for each in (values.point, values.comma))
        differ = np.abs(values.point - values.comma) > 0
        mark = None if column.typed else self.decimal
        if not (column.typed or mark) and (points != commas or differ.any()):
            mark = "." if points > commas else "," if commas > points else usual or self._settle(column, differ)
            if usual and differ.any() and (mark != usual or self._marks_in_use - {mark}):
                self._guesses.setdefault(mark, {})[column.name] = None
        found = values.comma if mark == "," else values.point
        if (wrong := np.isnan(found) & ~values.absent).any():
            place, text = self.table.first(column, wrong)
            raise InputError(
                f"{place}: {text} is not a number{f' with the decimal mark {mark!r}' * bool(self.decimal)}, but column "
                f"{quoted(column.name)} holds numbers. Correct it, or count it as empty with --missing{cure}."
            )
        self._numbers[column, usual] = found, mark
        return found, mark

    def dates(self, column: Column, usual: str | None = None) -> tuple[np.ndarray, str] | None:
        """Returns the seconds since 1970, with NaN for blanks, and their notation; or None if these are no dates.

        `usual` is the notation that the column had in training. It settles any doubt, and every cell must be a date.

        Raises:
            AmbiguousDatesError: The dates read two ways, or only some of the cells are dates.
        """
        present = ~self.values(column).absent
        if not present.any():
            return (np.full(len(present), np.nan), usual) if usual else None
        texts = column.values.filter(present)
        first = texts[0].as_py()
        readings: dict[str, np.ndarray] = {}

        def reads_all(notation: str) -> bool:
            if notation not in readings and not np.isnan(dates.parse(texts[:1], notation)[0]):
                readings[notation] = np.full(len(present), np.nan)
                readings[notation][present] = dates.parse(texts, notation)
            return notation in readings and not np.isnan(readings[notation][present]).any()

        flag = self.table.date_format
        named = dates.as_notation(flag) if flag and flag != dates.NUMBERS else None
        for notation in (named, usual):
            if notation and reads_all(notation):
                return readings[notation], notation
        fitting = [notation for notation in dates.notations(first) if reads_all(notation)]
        for other in fitting[1:]:
            if (differ := present & (readings[fitting[0]] != readings[other])).any():
                place, text = self.table.first(column, differ)
                raise AmbiguousDatesError(
                    f"{place}: {text} in {quoted(column.name)} reads two ways. Add `--date-format {fitting[0]}` or "
                    f"`--date-format {other}`."
                )
        if fitting:
            return readings[fitting[0]], fitting[0]

        if not usual:
            if self.values(column).number[present].all():
                return None
            starts_as_dates = readings or re.match(dates.START, first)
            if not starts_as_dates and not (re.match(dates.UNSETTLED, first) and matches(texts, dates.UNSETTLED).all()):
                return None
        unread = min((np.isnan(each) & present for each in readings.values()), key=np.count_nonzero, default=present)
        place, text = self.table.first(column, unread)
        if usual:
            fault = f"is not a date as the training had them ({usual})"
        else:
            fault = "is not a date like the others" if readings else "is not a date that reads one way"
        raise AmbiguousDatesError(
            f"{place}: {text} in {quoted(column.name)} {fault}. Write it as 2024-01-31, or name the format, as in "
            "`--date-format %d/%m/%y`."
        )

    def notes(self) -> list[str]:
        """On the decimal marks that have been guessed so far."""
        return [
            f"In {listed(list(names))} of {self.table.path}, the {mark!r} of a number such as 1{mark}250 is read as a "
            f"decimal mark. If it groups thousands, add `--decimal {'.,'.replace(mark, '')}`."
            for mark, names in self._guesses.items()
        ]

    def _settle(self, column: Column, differ: np.ndarray) -> str:
        """The decimal mark, where a column such as 1,250 and 3,000 reads both ways."""
        written = "," if matches(column.values, ",")[differ].any() else "."
        if written == "." and self.table.separator == ",":
            return "."
        if len(self._marks_in_use) == 1:
            return next(iter(self._marks_in_use))
        if not self._marks_in_use and written == ("," if self.table.separator == ";" else "."):
            self._guesses.setdefault(written, {})[column.name] = None
            return written
        place, text = self.table.first(column, differ)
        raise InputError(
            f"{place}: {text} in column {quoted(column.name)} could have decimals or thousands. "
            "Name the decimal mark with `--decimal .` or `--decimal ,`."
        )

    @functools.cached_property
    def _marks_in_use(self) -> set[str]:
        """The decimal marks of the table's numbers that read only one way."""
        self.examine(self.table.columns)
        return {
            mark
            for column, values in self._values.items()
            if not column.typed and self.is_numeric(column)
            for mark, other in ((".", values.comma), (",", values.point))
            if (values.number & np.isnan(other)).any()
        }


def _stored_as_numbers(column: Column) -> np.ndarray:
    """Returns which of a column's distinct values the source stored as numbers, and not as text."""
    if column.stored_numbers:
        return flags(pc.is_in(column.values, pa.array(list(column.stored_numbers), TEXT)))
    return np.full(len(column.values), column.typed)
