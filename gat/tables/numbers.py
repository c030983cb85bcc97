"""Numbers as people write them: with either decimal mark, grouped thousands, a currency or a per cent sign."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.tables.texts import flags, matches

_SPACES = " \u00a0\u202f"


def _pattern(mark: str) -> str:
    groups = _SPACES + "'’" + ("," if mark == "." else ".")
    whole = f"(?:[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{3}})+|[0-9]+)"
    digits = f"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    amount = f"(?:[$€£¥][{_SPACES}]?)?{digits}(?:[{_SPACES}]?[%$€£¥])?"
    return rf"^(?:[-+−]?{amount}|[$€£¥][-−]{digits}|\({amount}\))$"


PATTERNS = {mark: _pattern(mark) for mark in ".,"}


def is_number(text: str) -> bool:
    return any(re.match(pattern, text) for pattern in PATTERNS.values())


def readings(texts: pa.Array) -> dict[str, np.ndarray]:
    """The texts as float64 under each decimal mark, with NaN for what is not a finite number."""
    # Most numbers are plain, and need no pattern. 1.250 is not among them, since its point may group thousands.
    plain = matches(texts, r"^-?(?:[0-9]{1,99}(?:\.(?:[0-9]{1,2}|[0-9]{4,}))?|0\.[0-9]{3})$")
    simple, others = texts.filter(plain), texts.filter(~plain)
    found = {mark: np.empty(len(texts)) for mark in ".,"}
    found["."][plain] = values = simple.cast(pa.float64()).to_numpy()
    found[","][plain] = np.where(pc.find_substring(simple, ".").to_numpy() < 0, values, np.nan)
    for mark, values in found.items():
        values[~plain] = _parse(others, mark)
    return found


def _parse(texts: pa.Array, mark: str) -> np.ndarray:
    valid = matches(texts, PATTERNS[mark])
    bare = texts = texts.filter(valid)
    if matches(texts, ornament := f"[^-0-9eE{mark}]").any():
        bare = pc.replace_substring_regex(pc.replace_substring_regex(texts, "[−(]", "-"), ornament, "")
    values = np.full(len(valid), np.nan)
    values[valid] = pc.replace_substring(bare, mark, ".").cast(pa.float64()).to_numpy()
    values[valid] /= np.where(flags(pc.match_substring(texts, "%")), 100, 1)
    return np.where(np.isfinite(values), values, np.nan)
