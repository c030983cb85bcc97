"""Results in the kind of table that the user gave, with ids of the type that they had."""

import sys
from typing import Any

import pyarrow as pa

from gat.tables.frame_columns import is_from
from gat.tables.sources import Frame, Source
from gat.tables.table import Column
from gat.tables.typed_cells import value_type


def like(table: pa.Table, source: Source | None) -> Any:
    """Returns the table as a pandas or Polars DataFrame if `source` came from that library, and else as it is."""
    data = source.data if isinstance(source, Frame) else None
    if is_from(data, "polars", "DataFrame", "LazyFrame", "Series"):
        return sys.modules["polars"].from_arrow(table)
    if is_from(data, "pandas", "DataFrame", "Series", "Index"):
        return _as_pandas(table)
    return table


def type_of_ids(column: Column) -> pa.DataType:
    """Returns the type to cast this column's text back to, so that results can be joined to the user's table."""
    if column.type is not None:
        stored = value_type(column.type)
        if pa.types.is_integer(stored) or pa.types.is_floating(stored) or pa.types.is_boolean(stored):
            return stored
    return pa.string()


def _as_pandas(table: pa.Table) -> Any:
    import pandas as pd

    frame = table.to_pandas(ignore_metadata=True)
    for position, cells in enumerate(table.columns):
        if cells.null_count and pa.types.is_integer(cells.type):  # as floats, long ids would be rounded
            nullable = pd.arrays.IntegerArray(cells.fill_null(0).to_numpy().copy(), cells.is_null().to_numpy())
            frame.isetitem(position, nullable)
    return frame
