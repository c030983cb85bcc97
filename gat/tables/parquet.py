"""A Parquet file, or a folder of them, as named Arrow columns."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from gat.errors import InputError
from gat.tables.texts import TEXT

SUFFIXES = (".parquet", ".pq")
MAX_CELLS = 500_000_000


def read_columns(path: Path) -> tuple[list[tuple[str, pa.ChunkedArray]], list[str]]:
    """Returns the columns as pandas shows them, and the names of those that come from folders such as `team=a`."""
    stored, keys = _read(path)
    described = []
    for index in (stored.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index.get("name"):
            if path.is_dir():  # such an index is only described, and the parts may hold the rows in any order
                raise InputError(f"{path} does not store its index, {index['name']!r}. Write it with index=True.")
            numbers = index["start"] + index["step"] * np.arange(len(stored))
            described.append((str(index["name"]), pa.chunked_array([numbers])))
    return described + index_first(stored), keys


def index_first(stored: pa.Table) -> list[tuple[str, pa.ChunkedArray]]:
    """Returns the columns of a table that pandas may have made. A named index leads, and row numbers are dropped."""
    metadata = stored.schema.pandas_metadata or {}
    index = [name for name in metadata.get("index_columns", []) if isinstance(name, str)]
    categorical = [each["field_name"] for each in metadata.get("columns", []) if each["pandas_type"] == "categorical"]
    leading, others = [], []
    for name, cells in zip(stored.column_names, stored.columns, strict=True):
        if name in categorical and pa.types.is_integer(cells.type):  # Parquet keeps only categories of text as such
            cells = cells.dictionary_encode()
        unnamed = name.startswith("__index_level_")
        if name in index and not unnamed:
            leading.append((name, cells))
        elif not (unnamed and pa.types.is_integer(cells.type)):
            others.append((name, cells))
    return leading + others


def _read(path: Path) -> tuple[pa.Table, list[str]]:
    import pyarrow.dataset
    import pyarrow.parquet

    def check(cells: int) -> None:
        if cells > MAX_CELLS:
            raise InputError(f"{path} has over {MAX_CELLS:,} cells, the limit. Keep fewer rows or columns.")

    try:
        if path.is_file():
            file = pyarrow.parquet.ParquetFile(path)
            check(file.metadata.num_rows * file.metadata.num_columns)
            return file.read(), []
        found = pyarrow.dataset.dataset(path, partitioning="hive")
        stored = pa.unify_schemas(
            [part.physical_schema for part in found.get_fragments()], promote_options="permissive"
        )
        keys = pa.schema([(name, TEXT) for name in found.schema.names if name not in stored.names])  # as in team=007/
        parts = pyarrow.dataset.dataset(
            path, pa.unify_schemas([stored, keys]), partitioning=pyarrow.dataset.partitioning(keys, flavor="hive")
        )
        check(parts.count_rows() * len(parts.schema))
        return parts.to_table(), keys.names
    except (pa.ArrowException, OSError):
        if path.is_dir():
            raise InputError(f"{path} is a folder, but not of one table's Parquet parts. Name a file.") from None
        raise InputError(f"{path} is damaged or is not a Parquet file. Write it again.") from None
