"""A pandas, Polars or Arrow table, or a dict of columns, as named Arrow columns. The user's object is only read."""

import contextlib
import numbers
import sys
from collections.abc import Collection, Mapping, Set
from typing import Any

import numpy as np
import pyarrow as pa

from gat.errors import InputError
from gat.tables import parquet
from gat.tables.sources import Frame
from gat.tables.texts import TEXT, quoted
from gat.tables.typed_cells import bytes_as_text

NamedColumns = list[tuple[str, pa.ChunkedArray]]
_NOT_CONVERTED = (pa.ArrowException, OverflowError, TypeError)


def is_from(data: Any, library: str, *classes: str) -> bool:
    """Returns whether `data` is of one of a library's classes, without importing the library."""
    module = sys.modules.get(library)
    return module is not None and isinstance(data, tuple(getattr(module, name) for name in classes))


def is_column(data: Any) -> bool:
    """Returns whether this is one column of cells, such as a list, a Series or an array with one axis."""
    if isinstance(data, pa.Array | pa.ChunkedArray) or is_from(data, "polars", "Series"):
        return True
    if isinstance(data, str | bytes | Mapping | Set):
        return False
    return isinstance(data, Collection) and len(getattr(data, "shape", [0])) == 1


def read_columns(frame: Frame) -> tuple[NamedColumns, list[str]]:
    """Returns the frame's columns, and notes."""
    data = frame.data
    notes: list[str] = []
    if isinstance(data, pa.RecordBatch):
        data = pa.Table.from_batches([data])
    if isinstance(data, pa.Table):
        return parquet.index_first(data), notes
    if is_from(data, "polars", "LazyFrame"):
        data = data.collect()

    if is_from(data, "polars", "DataFrame"):
        given = [(series.name, series) for series in data.get_columns()]
    elif is_from(data, "pandas", "DataFrame"):
        given = _with_named_index(data)
        if not any(name is not None for name in data.index.names) and data.index.dtype.kind not in "iu":
            notes.append(f"Left out the index of {frame}, which has no name. To use it, name it with `rename_axis`.")
    elif isinstance(data, Mapping):
        given = list(data.items())
        _check_columns(frame, given)
    else:
        raise InputError(
            f"Cannot read {frame}, which is of type {type(data).__name__}. Give a path, a pandas or Polars DataFrame, "
            "an Arrow table, or a dict of columns."
        )

    columns = []
    for key, cells in given:
        name = "_".join(filter(None, map(str, key))) if isinstance(key, tuple) else str(key)
        try:
            columns.append((name, as_arrow(cells)))
        except UnicodeError:
            raise InputError(f"Column {quoted(name)} of {frame} has text that is not Unicode. Correct it.") from None
    return columns, notes


def as_arrow(cells: Any) -> pa.ChunkedArray:
    """Returns one column in Arrow. Cells of several types, or of one that Arrow lacks, become text."""
    if not isinstance(cells, pa.Array | pa.ChunkedArray):
        cells = _from_polars(cells) if is_from(cells, "polars", "Series") else _through_pandas(cells)
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def _check_columns(frame: Frame, given: list[tuple[Any, Any]]) -> None:
    for name, cells in given:
        if not is_column(cells):
            raise InputError(f"{quoted(str(name))} in {frame} is no column. Give a list, or an array with one axis.")
        first_name, first_cells = given[0]
        if len(cells) != len(first_cells):
            raise InputError(
                f"Column {quoted(str(name))} of {frame} has {len(cells):,} cells, but {quoted(str(first_name))} has "
                f"{len(first_cells):,}. Give each column a cell for every row."
            )


def _with_named_index(data: Any) -> list[tuple[Any, Any]]:
    """Returns the named levels of a pandas index, and then the columns that do not merely repeat one."""
    levels = [data.index.get_level_values(level) for level in range(data.index.nlevels)]
    levels = [level for level in levels if level.name is not None]
    columns = [
        (name, cells)
        for name, cells in data.items()
        if not any(level.name == name and level.array.equals(cells.array) for level in levels)
    ]
    return [(level.name, level) for level in levels] + columns


def _from_polars(series: Any) -> pa.Array:
    if series.dtype != sys.modules["polars"].Object:  # those would arrive as their addresses in memory
        with contextlib.suppress(pa.ArrowException):
            return series.to_arrow()
    return _from_objects(series.to_list())


def _through_pandas(cells: Any) -> pa.Array | pa.ChunkedArray:
    import pandas as pd

    if not hasattr(cells, "dtype") or isinstance(cells, pd.MultiIndex):
        return _from_objects(list(cells))
    series = pd.Series(cells, copy=False)
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes, categories = series.cat.codes.to_numpy(), as_arrow(series.cat.categories)
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), categories.combine_chunks())
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    if series.dtype != object and not isinstance(series.dtype, pd.IntervalDtype):
        with contextlib.suppress(*_NOT_CONVERTED):
            return pa.array(series, from_pandas=True)
    return _from_objects(series.tolist())


def _from_objects(cells: list[Any]) -> pa.Array | pa.ChunkedArray:
    import pandas as pd

    series = pd.Series(cells, dtype=object)
    missing = series.isna().to_numpy()
    types = set(map(type, series[~missing]))
    if any(issubclass(each, list | dict | set | np.ndarray) for each in types):
        return pa.nulls(len(cells), pa.list_(pa.null()))  # the column is left out, as one of lists in Parquet is
    all_numbers = all(issubclass(each, numbers.Real) and each is not bool for each in types)
    if len(types) <= 1 or all_numbers:  # Arrow would force other mixtures into the type of their first cell
        with contextlib.suppress(*_NOT_CONVERTED):
            converted = pa.array(series.to_numpy(), mask=missing)
            if not pa.types.is_nested(converted.type):
                return converted
    return pa.array([None if absent else _text(cell) for cell, absent in zip(cells, missing, strict=True)], TEXT)


def _text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return bytes_as_text(cell) if isinstance(cell, bytes) else str(cell)
