"""A Parquet file, or a folder of them, as columns of text."""

import unicodedata
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gat.errors import InputError
from gat.tables.texts import TEXT

MAX_CELLS = 500_000_000


def read_columns(path: Path) -> list[tuple[str, pa.ChunkedArray]]:
    """As pandas shows them: a named index comes first, and mere row numbers are no column."""
    stored = _read(path)
    leading = {}
    for index in (stored.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index.get("name"):
            if path.is_dir():  # such an index is only described, and the parts may hold the rows in any order
                raise InputError(f"{path} does not store its index, {index['name']!r}. Write it with index=True.")
            leading[str(index["name"])] = pa.chunked_array([index["start"] + index["step"] * np.arange(len(stored))])
        elif index in stored.column_names and not index.startswith("__index_level_"):
            leading[index] = stored[index]
    return [*leading.items()] + [
        (name, cells)
        for name, cells in zip(stored.column_names, stored.columns, strict=True)
        if name not in leading and not (name.startswith("__index_level_") and pa.types.is_integer(cells.type))
    ]


def as_text(cells: pa.ChunkedArray) -> pa.Array:
    """The cells as a CSV file would have them."""
    cells = pc.if_else(pc.is_nan(cells), None, cells) if pa.types.is_floating(cells.type) else cells
    text = cells.cast(TEXT)
    if pa.types.is_float64(cells.type):  # pandas stores whole ids so if one is missing, and 1e+12 matches no id
        whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**53))
        text = pc.coalesce(pc.if_else(whole, cells, None).cast(pa.int64()).cast(TEXT), text)
    text = pc.utf8_trim_whitespace(text.fill_null("")).combine_chunks()
    if pc.string_is_ascii(text).false_count:
        return pa.array([unicodedata.normalize("NFC", each) for each in text.to_pylist()], TEXT)
    return text


def _read(path: Path) -> pa.Table:
    import pyarrow.dataset
    import pyarrow.parquet

    def check(cells: int) -> None:
        if cells > MAX_CELLS:
            raise InputError(f"{path} has over {MAX_CELLS:,} cells, the limit. Keep fewer rows or columns.")

    try:
        if path.is_file():
            file = pyarrow.parquet.ParquetFile(path)
            check(file.metadata.num_rows * file.metadata.num_columns)
            return file.read()
        found = pyarrow.dataset.dataset(path, partitioning="hive")
        stored = pa.unify_schemas(
            [part.physical_schema for part in found.get_fragments()], promote_options="permissive"
        )
        keys = pa.schema([(name, TEXT) for name in found.schema.names if name not in stored.names])  # as in team=007/
        parts = pyarrow.dataset.dataset(
            path, pa.unify_schemas([stored, keys]), partitioning=pyarrow.dataset.partitioning(keys, flavor="hive")
        )
        check(parts.count_rows() * len(parts.schema))
        return parts.to_table()
    except (pa.ArrowException, OSError):
        if path.is_dir():
            raise InputError(f"{path} is a folder, but not of one table's Parquet parts. Name a file.") from None
        raise InputError(f"{path} is damaged or is not a Parquet file. Write it again.") from None
