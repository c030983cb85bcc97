"""Typed cells, from Parquet or from a table in memory, as the text that a CSV file would have."""

import contextlib
import unicodedata
import uuid

import pyarrow as pa
import pyarrow.compute as pc

from gat.tables.texts import TEXT, is_bare

_TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def value_type(stored: pa.DataType) -> pa.DataType:
    """Returns the type of a categorical column's values, and any other type as it is."""
    return stored.value_type if pa.types.is_dictionary(stored) else stored


def is_number_type(stored: pa.DataType) -> bool:
    """Returns whether cells of this type are amounts. A duration is one, in seconds."""
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_duration
    return any(test(stored) for test in tests)


def as_cells(stored: pa.ChunkedArray) -> pa.Array:
    """Returns the text of each cell as the readers give it: trimmed, with composed accents, and empty for a null."""
    text = as_text(stored)
    if not (bare := is_bare(text)):
        text = pc.utf8_trim_whitespace(text)
    text = text.chunk(0) if text.num_chunks == 1 else text.combine_chunks()
    if not bare and pc.string_is_ascii(text).false_count:
        distinct = text.dictionary_encode()
        composed = [unicodedata.normalize("NFC", each) for each in distinct.dictionary.to_pylist()]
        return pa.array(composed, TEXT).take(distinct.indices)
    return text


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Returns each cell's text, which is empty for a null or NaN. Lists and the like raise an `ArrowException`."""
    stored = cells.type
    if pa.types.is_dictionary(stored):
        parts = [as_text(pa.chunked_array([part.dictionary])).take(part.indices) for part in cells.chunks]
        text = pa.chunked_array([chunk for part in parts for chunk in part.chunks], TEXT)
    elif isinstance(stored, pa.BaseExtensionType):
        storage = pa.chunked_array([part.storage for part in cells.chunks], stored.storage_type)
        if stored.extension_name != "arrow.uuid":
            return as_text(storage)
        text = pa.chunked_array([[each and str(uuid.UUID(bytes=each)) for each in storage.to_pylist()]], TEXT)
    elif pa.types.is_duration(stored):
        ticks = cells.cast(pa.int64()).cast(pa.float64(), safe=False)
        text = _floats_as_text(pc.divide(ticks, _TICKS_PER_SECOND[stored.unit]))
    elif pa.types.is_floating(stored):
        text = _floats_as_text(cells)
    elif stored in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(stored):
        text = pa.chunked_array([[bytes_as_text(each or b"") for each in cells.to_pylist()]], TEXT)
    else:
        text = cells.cast(TEXT)
    return text.fill_null("") if text.null_count else text


def bytes_as_text(cell: bytes) -> str:
    """Returns the text that the bytes spell, or else their hexadecimal digits. Sixteen are written as a UUID."""
    if b"\0" not in cell:
        with contextlib.suppress(UnicodeDecodeError):
            return cell.decode()
    return str(uuid.UUID(bytes=cell)) if len(cell) == 16 else cell.hex()


def _floats_as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow writes the shortest text that reads back as the same float."""
    if pa.types.is_float16(cells.type):
        cells = cells.cast(pa.float32())
    cells = pc.if_else(pc.is_nan(cells), None, cells)
    if not pa.types.is_float64(cells.type):
        return cells.cast(TEXT)
    # pandas stores whole ids as floats if one is missing, and 1e+12 matches no id.
    whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**53))
    integers = pc.if_else(whole, cells, None).cast(pa.int64())
    return pc.coalesce(integers.cast(TEXT), pc.if_else(whole, None, cells).cast(TEXT))
