"""Numbers as people write them: with either decimal mark, grouped thousands, a currency or a per cent sign."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.tables.rows import flags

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


def parse(texts: pa.Array, mark: str) -> np.ndarray:
    """float64, with NaN for what is not a finite number under that decimal mark."""
    valid = flags(pc.match_substring_regex(texts, PATTERNS[mark]))
    texts = texts.filter(valid)
    bare, ornament = texts, f"[^-0-9eE{mark}]"
    if pc.any(pc.match_substring_regex(texts, ornament)).as_py():
        bare = pc.replace_substring_regex(pc.replace_substring_regex(texts, "[−(]", "-"), ornament, "")
    values = np.full(len(valid), np.nan)
    values[valid] = pc.replace_substring(bare, mark, ".").cast(pa.float64()).to_numpy()
    values[valid] /= np.where(flags(pc.match_substring(texts, "%")), 100, 1)
    return np.where(np.isfinite(values), values, np.nan)
