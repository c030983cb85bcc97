"""Dates, perhaps with a time of day, as seconds since 1970."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.tables.texts import matches

ORDERS = ("%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%b-%d-%Y")
CLOCKS = ("", "%H:%M", "%H:%M:%S", "%H:%M%z", "%H:%M:%S%z", "%I:%M%p", "%I:%M:%S%p")
START = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|(\d\d?[- ][A-Za-z]+|[A-Za-z]+ \d\d?,)[- ]\d{4})"
_PARTS = r"^(\w+)[-/. ](\w+),?[-/. ](\d+)(?:[T ]([\d:]+)(?:\.\d+)? ?(.*))?$"


def parse(texts: pa.Array, order: str) -> np.ndarray:
    """float64, with NaN for what is not a date in that order. A time without a zone is taken as UTC."""
    plain = pc.replace_substring_regex(texts, _PARTS, r"\1-\2-\3 \4\5")
    times = [pc.strptime(plain, f"{order} {clock}", "s", error_is_null=True) for clock in CLOCKS]
    seconds = pc.coalesce(*(each.cast(pa.int64()) for each in times)).to_numpy(zero_copy_only=False)
    return np.where(matches(texts, START), seconds, np.nan)
