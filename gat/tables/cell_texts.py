"""The text in which a result's cells are written, and the guard that keeps a spreadsheet from running it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.tables.texts import TEXT, flags, matches
from gat.tables.typed_cells import as_text

_MOST_FAST_DECIMALS = 15


def written(field: pa.Field, cells: pa.ChunkedArray) -> pa.Array:
    """Returns the text of each cell, which is empty for a null or NaN.

    A float field's metadata may give a `format`: one of Python's, or `trimmed N` for at most N decimals.
    """
    spec = (field.metadata or {}).get(b"format", b"").decode()
    if not spec or not pa.types.is_floating(field.type):
        return as_text(cells).combine_chunks()

    if spec.startswith("trimmed "):
        decimals = int(spec.removeprefix("trimmed "))
        values = widened(cells).to_numpy()
        text = _fixed(values, decimals)
        if decimals:
            text = pc.utf8_rtrim(pc.utf8_rtrim(text, "0"), ".")
        text = pc.if_else(pc.equal(text, "-0"), "0", text)
    else:
        values = cells.cast(pa.float64()).to_numpy()
        is_fixed = spec[0] == "." and spec[-1] == "f"
        text = _fixed(values, int(spec[1:-1])) if is_fixed else _formatted(values, spec)
    return pc.if_else(np.isnan(values), "", text)


def widened(floats: pa.ChunkedArray) -> pa.ChunkedArray:
    """Returns floats as float64 by way of their text, so that a float32 0.1 does not become 0.10000000149."""
    if pa.types.is_float64(floats.type):
        return floats
    return floats.cast(pa.float32()).cast(TEXT).cast(pa.float64())


def are_formulas(texts: pa.Array) -> np.ndarray:
    """Returns which cells a spreadsheet would run. A signed number is no formula.

    A formula that already follows an apostrophe counts too, so that the guard can be undone.
    """
    found = matches(pc.utf8_ltrim_whitespace(pc.utf8_ltrim(texts, "'")), "^[-=+@]")
    found[found] = ~matches(texts.filter(found), r"^-[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?$")
    return found


def guarded(texts: pa.Array) -> pa.Array:
    """Returns the cells with an apostrophe before each that a spreadsheet would run."""
    formulas = are_formulas(texts)
    return pc.if_else(formulas, joined("'", texts), texts) if formulas.any() else texts


def unguarded(texts: pa.Array) -> pa.Array:
    """Returns the cells without the apostrophes that `guarded` put before them."""
    marked = flags(pc.starts_with(texts, "'"))
    if not marked.any():
        return texts
    rest = pc.utf8_slice_codeunits(texts, 1)
    return pc.if_else(marked & are_formulas(rest), rest, texts)


def joined(*parts: pa.Array | str, separator: str = "") -> pa.Array:
    """Returns the parts end to end, row by row. A `str` is the same in every row."""
    texts = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, separator)]
    return pc.binary_join_element_wise(*texts)


def _formatted(values: np.ndarray, spec: str) -> pa.Array:
    return pa.array([format(value, spec) for value in values.tolist()], TEXT)


def _fixed(values: np.ndarray, decimals: int) -> pa.Array:
    """Returns what Python's `.4f` and the like give, several times faster, by way of whole numbers."""
    if not 0 < decimals <= _MOST_FAST_DECIMALS:
        return _formatted(values, f".{decimals}f")
    with np.errstate(invalid="ignore", over="ignore"):
        scaled = np.abs(values) * 10.0**decimals
        sure = (scaled < 1e12) & (np.abs(scaled % 1 - 0.5) > 1e-3)  # scaling may have moved the others across a tie
    digits = pa.array(np.rint(np.where(sure, scaled, 0)).astype(np.int64)).cast(TEXT)
    text = pc.binary_replace_slice(pc.ascii_lpad(digits, decimals + 1, "0"), -decimals, -decimals, ".")
    if (negative := np.signbit(values)).any():
        text = pc.if_else(negative, joined("-", text), text)
    return pc.replace_with_mask(text, pa.array(~sure), _formatted(values[~sure], f".{decimals}f"))
