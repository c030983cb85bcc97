"""Dates, perhaps with a time of day, as seconds since 1970.

A column's *notation* is one of ORDERS, which stands for that order with any separator and any of CLOCKS, or else an
exact format in the codes of `strptime`. Arrow reads the former. pandas finds and reads the latter.
"""

import contextlib
import datetime
import re
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.errors import InputError
from gat.tables.texts import flags, matches

NUMBERS = "numbers"  # as --date-format, it says that times which look like dates are numbers
YEAR = 366 * 86_400  # in seconds
MISREAD = "has only dates in 1970, as numbers such as 20240131 do when pandas takes them for times. Convert it anew."
ISO = "%Y-%m-%d"
ORDERS = (ISO, "%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%b-%d-%Y")
CLOCKS = ("", "%H:%M", "%H:%M:%S", "%H:%M%z", "%H:%M:%S%z", "%I:%M%p", "%I:%M:%S%p")
START = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|(\d\d?[- ][A-Za-z]+|[A-Za-z]+ \d\d?,)[- ]\d{4})"
_PARTS = r"^(\w+)[-/. ](\w+),?[-/. ](\d+)(?:[T ]([\d:]+)(?:\.\d+)? ?(?:UTC|GMT)?(.*))?$"

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Dates that lack their century or their day, or that no library finds a format for. They need --date-format.
UNSETTLED = (
    rf"^(\d\d?/\d\d?/\d\d|\d\d[-.][01]\d[-.]\d\d|\d\d?[-/ ]?{_MONTH}[-/ ]?\d\d(\d\d)?|{_MONTH}[- ]\d\d(\d\d)?"
    rf"|(0?[1-9]|1[0-2])[-/](19|20)\d\d|(19|20)\d\d/(0?[1-9]|1[0-2])|[A-Z][a-z]+,? {_MONTH} +\d\d?,?)([ T:]\d.*)?$"
)


def notations(text: str) -> list[str]:
    """Returns the notations under which this one cell is a date."""
    candidates = ORDERS if re.match(START, text) else ()
    if orders := [order for order in candidates if not np.isnan(parse(pa.array([text]), order)[0])]:
        return orders
    if len(text) > 60 or not re.search(r"(?<!\d)(19|20)\d\d", text) or re.fullmatch(r"[-+]?[\d.,\s]+", text):
        return []  # this spares most columns the import of pandas

    from pandas.tseries.api import guess_datetime_format

    with warnings.catch_warnings(action="ignore"):  # that the day does or does not come first
        formats = [guess_datetime_format(text, dayfirst=first) for first in (False, True)]
    if re.match(r"\d{4}", text):  # nobody writes the day between the year and the month
        formats = formats[:1]
    return [each for each in dict.fromkeys(formats) if each and "%Y" in each and re.search("%[mbB]", each)]


def as_notation(date_format: str) -> str:
    """Returns the one of ORDERS that a user's format spells, so that it takes any clock, or else the format."""
    order = re.sub("[/.]", "-", date_format)
    return order if order in ORDERS else date_format


def parse(texts: pa.Array, notation: str) -> np.ndarray:
    """Returns float64, with NaN for what is not a date in that notation. A time without a zone is taken as UTC."""
    if notation not in ORDERS:
        return _parse_exactly(texts, notation)
    if notation == ISO and (strict := _parse_strict_iso(texts)) is not None:
        return strict

    seconds, unread = np.full(len(texts), np.nan), np.flatnonzero(matches(texts, START))
    plain = pc.replace_substring_regex(texts.take(unread), _PARTS, r"\1-\2-\3 \4\5")
    for clock in CLOCKS:
        times = pc.strptime(plain, f"{notation} {clock}", "s", error_is_null=True)
        seconds[unread] = _seconds(times)
        failed = flags(times.is_null())
        plain, unread = plain.filter(failed), unread[failed]
    return seconds


def _parse_strict_iso(texts: pa.Array) -> np.ndarray | None:
    """Returns whole seconds if every cell is strictly ISO 8601, as in most columns. That is twenty times faster."""
    if len(texts) and texts[0].as_py().endswith(" UTC"):
        texts = pc.replace_substring(texts, " UTC", "Z")
    for unit, ticks in (("us", 10**6), ("ns", 10**9)):
        for zone in (None, "UTC"):
            with contextlib.suppress(pa.ArrowInvalid):
                texts[:1].cast(pa.timestamp(unit, zone))  # Arrow would go through every cell before it failed
                return (texts.cast(pa.timestamp(unit, zone)).cast(pa.int64()).to_numpy() // ticks).astype(np.float64)
    return None


def _seconds(times: pa.Array) -> np.ndarray:
    return times.cast(pa.int64()).to_numpy(zero_copy_only=False).astype(np.float64)


def _parse_exactly(texts: pa.Array, date_format: str) -> np.ndarray:
    import pandas as pd

    if re.fullmatch("(%[YymdHMS])+", date_format):
        # Without separators, only the full width tells 01102024 from 11012024. A number has lost its leading zero.
        width = len(datetime.datetime(2000, 1, 1).strftime(date_format))
        least = width if date_format.startswith("%Y") else width - 1
        texts = pc.if_else(matches(texts, f"^[0-9]{{{least},{width}}}$"), pc.utf8_lpad(texts, width, "0"), None)
    texts = pc.if_else(pc.match_substring_regex(texts, "[0-9]"), texts, None)  # pandas reads `now` in any format
    try:
        if "%" not in date_format:
            raise ValueError
        cells = texts.to_numpy(zero_copy_only=False)
        times = pd.to_datetime(cells, format=date_format, errors="coerce", utc=True, cache=False)
    except (ValueError, re.error):
        raise InputError(
            f"--date-format {date_format!r} is no format. Use the codes of strptime, such as %d/%m/%y, or `{NUMBERS}`."
        ) from None
    return (times.tz_localize(None).to_numpy().astype("datetime64[us]") - np.datetime64(0, "s")) / np.timedelta64(
        1, "s"
    )


def has_zone(text: str) -> bool:
    """Returns whether a date's time of day is followed by a zone."""
    return bool(re.search(r":\d\d(\.\d+)? ?([AP]M)? ?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)", text, re.IGNORECASE))


def are_misread(seconds: np.ndarray, usual: float) -> bool:
    """Returns whether dates lie where numbers land that were taken for times since 1970, unlike the `usual` one."""
    return bool(np.abs(seconds).max() < YEAR and abs(usual) > 2 * YEAR)
