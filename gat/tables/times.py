"""The times of a table's rows, which are dates or numbers, and which columns hold them."""

import dataclasses
import re
from typing import Any

import numpy as np

from gat.errors import InputError
from gat.tables import dates
from gat.tables.meaning import AmbiguousDatesError, Interpreter
from gat.tables.reading import Reading
from gat.tables.sources import Frame
from gat.tables.table import Column, read_table
from gat.tables.texts import matches, quoted

_DAY, _MONTH, _YEAR = "(0[1-9]|[12][0-9]|3[01])", "(0[1-9]|1[0-2])", "(19|20)[0-9][0-9]"
_FIRST_DAY, _FIRST_MONTH = "(0?[1-9]|[12][0-9]|3[01])", "(0?[1-9]|1[0-2])"  # a number loses its leading zero
_WEEK = "([1-9]|[1-4][0-9]|5[0-3])"
# Dates that pass for numbers, but as numbers are out of order.
_DISGUISED_DATES = {
    "%m.%Y": f"{_FIRST_MONTH}[.,](19|20)[0-9][0-9]?",
    "%Y.%m": f"{_YEAR}[.,]([1-9]|1[0-2])",
    "%Y%m": f"{_YEAR}([1-9]|1[0-2])",
    "%Y%d%m": f"{_YEAR}{_DAY}{_MONTH}",
    "%d%m%Y": f"{_FIRST_DAY}{_MONTH}{_YEAR}([0-9]{{4}}|[0-9]{{6}})?",
    "%m%d%Y": f"{_FIRST_MONTH}{_DAY}{_YEAR}([0-9]{{4}}|[0-9]{{6}})?",
    "%m%Y": f"{_FIRST_MONTH}{_YEAR}",
    "%y%m%d": f"[0-9][0-9]{_MONTH}{_DAY}",
    "%d%m%y": f"{_FIRST_DAY}{_MONTH}[0-9][0-9]",
    "%m%d%y": f"{_FIRST_MONTH}{_DAY}[0-9][0-9]",
}
# Likewise, in forms that no format reads: weeks beside a year, and a day and a month without their zeros.
_UNREADABLE_DATES = f"{_YEAR}[.,]?{_WEEK}", f"{_WEEK}[.,](19|20)[0-9][0-9]?", f"[0-9]{{2,4}}{_YEAR}"
_SHORT_YEARS = {"%m.%y": f"{_FIRST_MONTH}[.,][0-9][0-9]?", "%m%y": f"{_FIRST_MONTH}[0-9][0-9]"}
MOST_YEARS = 15  # that such dates span. Plain numbers end in all sorts of digits
_TIME_NAMES = (
    "time",
    "timestamp",
    "ts",
    "date",
    "datetime",
    "when",
    "step",
    "created",
    "time stamp",
    "time step",
    "timestep",
    "epoch",
    "unixtime",
)
_TIME_ENDINGS = ("at", "date", "timestamp", "datetime", "ts")
_TIME_WORDS = {*_TIME_NAMES, "utc", "unix", "at", "on", "day", "updated", "modified"}
_UNITS = {
    "s sec second seconds": 1,
    "min minute minutes": 60,
    "h hour hours": 3600,
    "d day days": 86_400,
    "w week weeks": 604_800,
}
_CYCLES = {"day": 366, "week": 53, "month": 12}


@dataclasses.dataclass(frozen=True)
class Clock:
    """How a column wrote its times, and their range. Dates are seconds since 1970."""

    notation: str | None  # of the dates, or None for numbers
    first: float
    last: float
    has_zone: bool | None = None  # of dates. Those with a zone have been turned into UTC

    @property
    def is_dates(self) -> bool:
        return self.notation is not None

    def text(self, value: float) -> str:
        """Returns a time as a message shows it."""
        if not self.is_dates:
            return np.format_float_positional(value, trim="-")
        ending, zone = ("", " UTC") if self.has_zone else (" 00:00:00", "")
        return str(np.datetime64(int(value), "s")).replace("T", " ").removesuffix(ending) + zone


def read_times(rows: Interpreter, column: Column, usual: Clock | None = None) -> tuple[np.ndarray, Clock]:
    """Returns each row's time as a float64, and the column's clock. No cell may be empty.

    `usual` is the clock of the training. It settles doubts, and times that cannot be compared with its own are refused.
    """
    if (absent := rows.values(column).absent).any():
        place, _ = rows.table.first(column, absent)
        raise InputError(f"{place} has no time in {quoted(column.name)}. Fill or delete it.")
    if not len(column.values):
        return np.zeros(0), usual or Clock(None, 0.0, 0.0)

    notation, has_zone = None, None
    if usual and not usual.is_dates:
        times = _numbers_as_usual(rows, column, usual)
    elif found := rows.dates(column, usual.notation if usual else None):
        (times, notation), has_zone = found, dates.has_zone(column.values[0].as_py())
        if usual and usual.has_zone not in (None, has_zone):
            place, text = rows.table.first(column, ~absent)
            raise InputError(f"{place}: {text} in {quoted(column.name)} {_about_zones(usual)}")
        if usual and dates.are_misread(times, usual.first):
            raise InputError(f"Column {quoted(column.name)} of {rows.table.path} {dates.MISREAD}")
    else:
        times = _numbers(rows, column)
    return times[column.codes], Clock(notation, float(times.min()), float(times.max()), has_zone)


def read_time(value: Any, flag: str, usual: Clock, reading: Reading) -> float:
    """Returns one time, which is written as those of the training were."""
    kind = "a date" if usual.is_dates else "a number"
    if usual.is_dates:
        kind += " with a time and a zone" if usual.has_zone else " without a time zone"
    refusal = InputError(
        f"{flag} must be {kind}, as the training's times were, such as {usual.text(usual.last)!r}; got {value!r:.60}."
    )
    try:
        table = read_table(Frame(flag, {"time": [value]}), reading)
        times, clock = read_times(Interpreter.of(table, reading), table.column("time", flag), usual)
    except InputError:
        raise refusal from None
    if len(times) != 1 or clock.is_dates != usual.is_dates:
        raise refusal
    return float(times[0])


def read_duration(text: str, flag: str, clock: Clock) -> float:
    """Returns a length of time in the unit of a clock. Dates need a unit, and numbers have their own."""
    found = re.fullmatch(r"([0-9]+\.?[0-9]*(?:e[+-]?[0-9]+)?) *([a-z]*)", text.strip().lower())
    if found and not found[2] and not (clock.is_dates and float(found[1])):
        return float(found[1])
    if not clock.is_dates:
        raise InputError(
            f"The times are plain numbers, so {flag} must be a number in their unit, from 0; got {quoted(text)}."
        )
    if found and (seconds := next((size for names, size in _UNITS.items() if found[2] in names.split()), None)):
        return float(found[1]) * seconds
    raise InputError(f"The times are dates, so {flag} must be like 30s, 15min, 12h, 7d or 2w; got {quoted(text)}.")


def is_time_column(rows: Interpreter, column: Column) -> bool:
    """Returns whether a column dates its rows: it holds dates, or numbers under a name that plainly says so."""
    values = rows.values(column)
    if np.count_nonzero(~values.absent) < 3:
        return False
    try:
        if rows.dates(column):
            return True
    except AmbiguousDatesError:
        return True
    if not (values.number | values.absent).all():
        return False

    words = re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", column.name).lower())
    name, ending = " ".join(words), words[-1] if len(words) > 1 else None
    numbers = np.fmin(values.point, values.comma)[values.number]
    if name in _TIME_NAMES or ending in _TIME_ENDINGS:
        return True
    if name == "year":
        return bool(numbers.min() >= 1000 and numbers.max() <= 2200)
    if name in _CYCLES:
        return bool(numbers.max() > _CYCLES[name])
    # `travel_time` and `time_ms` are durations, unless they count from 1970 or spell a date.
    is_epoch = any(1e8 * unit <= numbers.min() and numbers.max() < 5e9 * unit for unit in (1, 1e3, 1e6, 1e9))
    spells_dates = matches(column.values, f"^{_YEAR}{_MONTH}{_DAY}")[values.number].all()
    return bool({"timestamp", "datetime"} & {*words} or (_TIME_WORDS & {*words} and (is_epoch or spells_dates)))


def _about_zones(usual: Clock) -> str:
    own = "no time zone" if usual.has_zone else "a time zone"
    return f"has {own}, unlike the training's times, such as {usual.text(usual.last)!r}. Write it likewise."


def _numbers(rows: Interpreter, column: Column) -> np.ndarray:
    """Returns the distinct values as numbers, unless they could be dates that would then be out of order."""
    values, date_format = rows.values(column), rows.table.date_format
    if not values.number.all():
        place, text = rows.table.first(column, ~values.number)
        raise InputError(
            f"{place}: {text} in {quoted(column.name)} is no time. Write a number or a date such as 2024-01-31, or "
            "name its format, as in `--date-format %d/%m/%y`."
        )
    if date_format != dates.NUMBERS and (likely := _disguised_formats(column)) is not None:
        if date_format:
            unread = np.isnan(dates.parse(column.values, dates.as_notation(date_format)))
            place, text = rows.table.first(column, unread)
            raise InputError(f"{place}: {text} in {quoted(column.name)} does not fit --date-format {date_format!r}.")
        place, text = rows.table.first(column, values.number)
        formats = " or ".join(f"`--date-format {each}`" for each in likely)
        cure = f"If it is a date, add {formats} or the like" if likely else "Write dates as 2024-01-31"
        raise InputError(
            f"{place}: {text} in {quoted(column.name)} could be a date or a number, which sort differently. {cure}. "
            f"For numbers, add `--date-format {dates.NUMBERS}`."
        )
    return rows.numbers(column)[0]


def _disguised_formats(column: Column) -> list[str] | None:
    """Returns the formats of dates that all these numbers fit, or None if their order as numbers is not in doubt."""

    def all_match(pattern: str) -> bool:
        return all(matches(texts, f"^{pattern}$").all() for texts in (column.values[:100], column.values))

    in_order = f"{_YEAR}{_MONTH}({_DAY}[0-9]*)?", f"{_YEAR}[.,]?[0-5][0-9]"  # either way, as all have one length
    if any(map(all_match, in_order)):
        return None
    found = [name for name, pattern in _DISGUISED_DATES.items() if all_match(pattern)]
    for name, pattern in _SHORT_YEARS.items():
        if all_match(pattern):
            years = [int(re.sub(".*[.,]", "", text).ljust(2, "0")[-2:]) for text in column.values.to_pylist()]
            is_narrow = 0 < np.ptp(years) < MOST_YEARS and len(years) > len(set(years))
            found += [name] if is_narrow else []
    return found if found or any(map(all_match, _UNREADABLE_DATES)) else None


def _numbers_as_usual(rows: Interpreter, column: Column, usual: Clock) -> np.ndarray:
    """Returns the distinct values as numbers, which must be in the unit of the training's."""
    trained = f"the training's times were numbers from {usual.text(usual.first)} to {usual.text(usual.last)}"
    if (words := ~rows.values(column).number).any():
        place, text = rows.table.first(column, words)
        raise InputError(f"{place}: {text} in {quoted(column.name)} is not a number, but {trained}. Write it likewise.")
    times = rows.numbers(column)[0]

    # A clock that began long before the training, as in 1970, cannot move as far as a count of steps can.
    began_long_ago = usual.first >= 1e5
    factor = 10 if began_long_ago and usual.last < 2 * usual.first else 300
    far = np.abs(times) > factor * max(abs(usual.first), abs(usual.last), 1)
    if began_long_ago and np.median(times) < usual.first / factor:
        far |= times < usual.first / factor
    if far.any():
        place, text = rows.table.first(column, far)
        raise InputError(
            f"{place}: {text} in {quoted(column.name)} seems to be in another unit: {trained}. Convert it."
        )
    return times
