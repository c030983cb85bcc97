"""A table of results as CSV that is safe to open in a spreadsheet, as Parquet, or as a workbook."""

import gzip
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gat.errors import InputError
from gat.system.files import atomic
from gat.tables import cell_texts, parquet
from gat.tables.cell_texts import are_formulas, joined
from gat.tables.sources import format_suffix, is_gzip
from gat.tables.texts import TEXT, matches
from gat.tables.typed_cells import is_number_type, value_type
from gat.tables.workbook_writing import write_workbook

BLOCK_ROWS = 2**18
_TYPED_SUFFIXES = (*parquet.SUFFIXES, ".xlsx")
_OTHER_FORMATS = (
    *(".json", ".jsonl", ".ndjson", ".xml", ".html", ".htm", ".md", ".yaml", ".yml", ".pdf", ".png"),
    *(".xls", ".xlsm", ".xlsb", ".ods", ".feather", ".arrow", ".ipc", ".orc", ".avro", ".h5", ".hdf5", ".dta"),
    *(".npy", ".npz", ".pkl", ".pickle", ".db", ".sqlite", ".graphml", ".gml", ".sdf"),
    *(".zip", ".bz2", ".xz", ".zst", ".lz4", ".7z", ".tar", ".tgz"),
)


def check_table_path(path: Path) -> None:
    """Refuses a name that promises a format which `write_table` does not write."""
    suffix = format_suffix(path)
    if suffix in _OTHER_FORMATS or (is_gzip(path) and suffix in _TYPED_SUFFIXES):
        raise InputError(f"Cannot write a table as {path}. End its name in .csv, .tsv, .csv.gz, .parquet or .xlsx.")


def write_table(table: pa.Table, path: Path, exact: bool = False) -> None:
    """Writes the table in the format that its suffix names, and else as CSV. An interruption leaves the old file."""
    check_table_path(path)
    suffix = format_suffix(path)
    with atomic(path) as scratch:
        if suffix in parquet.SUFFIXES:
            import pyarrow.parquet

            pyarrow.parquet.write_table(table, scratch)
        elif suffix == ".xlsx":
            write_workbook(table, scratch, path)
        else:
            with scratch.open("wb") as file:
                stream = gzip.GzipFile(path.name, "wb", 6, file, mtime=0) if is_gzip(path) else file
                with stream:
                    stream.writelines(_blocks(table, "\t" if suffix == ".tsv" else ",", exact))


def csv_text(table: pa.Table, exact: bool = False) -> str:
    """Returns the table as CSV. An apostrophe goes before each cell that would run as a formula, unless `exact`."""
    return b"".join(_blocks(table, ",", exact)).decode()


def as_csv(columns: Mapping[str, Sequence[str]], exact: bool = False) -> str:
    """Returns columns of text as `csv_text` writes them."""
    return csv_text(pa.table({name: pa.array(cells, TEXT) for name, cells in columns.items()}), exact)


def apostrophe_notes(table: pa.Table, path: Path | None = None) -> list[str]:
    """Returns a note on the cells that get an apostrophe, if any do, when the table is printed or written to `path`."""
    if path and format_suffix(path) in _TYPED_SUFFIXES:
        return []
    texts = [pa.array(table.column_names, TEXT)]
    for field, cells in zip(table.schema, table.columns, strict=True):
        if not is_number_type(field.type):
            texts.append(cell_texts.written(field, cells))
    formulas = pa.concat_arrays([each.filter(are_formulas(each)) for each in texts])
    if not len(formulas):
        return []
    return [
        f"An apostrophe was put before {len(formulas):,} cells such as {formulas[0].as_py()[:60]!r}, which a "
        "spreadsheet would run as formulas. `gat predict --exact-text` writes them unchanged."
    ]


def escaped(table: pa.Table) -> pa.Table:
    """Returns the table with the control characters of its text and names spelled out, so that a terminal is safe."""
    fields, columns = [], []
    for field, cells in zip(table.schema, table.columns, strict=True):
        if value_type(field.type) in (pa.string(), TEXT, pa.string_view()):
            cells = cells.cast(TEXT).combine_chunks()
            doubtful = pc.match_substring_regex(cells, "[^ -~]").fill_null(False)
            texts = [_printable(text) for text in cells.filter(doubtful).to_pylist()]
            cells = pc.replace_with_mask(cells, doubtful, pa.array(texts, TEXT))
        fields.append(field.with_name(_printable(field.name)).with_type(cells.type))
        columns.append(cells)
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def read_written(data: bytes, types: dict[str, pa.DataType]) -> pa.Table:
    """Returns the table that `csv_text` wrote. Columns that `types` does not name are text, and empty cells null."""
    reading = pyarrow.csv.ReadOptions(block_size=min(len(data) + 1, 2**30))
    parsing = pyarrow.csv.ParseOptions(newlines_in_values=True)
    try:
        header = pyarrow.csv.open_csv(io.BytesIO(data), reading, parsing).schema.names
        as_texts = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(header, TEXT))
        table = pyarrow.csv.read_csv(pa.BufferReader(data), reading, parsing, as_texts)
        names, columns = cell_texts.unguarded(pa.array(header, TEXT)).to_pylist(), []
        for name, cells in zip(names, table.columns, strict=True):
            texts = cell_texts.unguarded(cells.combine_chunks())
            columns.append(pc.if_else(pc.equal(texts, ""), None, texts).cast(types.get(name, pa.string())))
    except pa.ArrowInvalid as error:
        raise InputError(f"A table of results is damaged: {_printable(str(error))}. Write it again.") from None
    return pa.table(columns, names)


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def _blocks(table: pa.Table, separator: str, exact: bool) -> Iterator[pa.Buffer]:
    """Yields the header and then the rows, in UTF-8. Arrow's own writer would quote every cell of text."""
    if not table.num_columns:
        return
    names = _protected(pa.array(table.column_names, TEXT), separator, exact)
    yield _lines([names[position : position + 1] for position in range(len(names))], separator)
    for start in range(0, len(table), BLOCK_ROWS):
        columns = []
        for field, cells in zip(table.schema, table.slice(start, BLOCK_ROWS).columns, strict=True):
            texts = cell_texts.written(field, cells)
            columns.append(texts if is_number_type(field.type) else _protected(texts, separator, exact))
        yield _lines(columns, separator)


def _protected(texts: pa.Array, separator: str, exact: bool) -> pa.Array:
    """Returns cells of text with the guard against formulas, and with quotes where they are needed."""
    if not exact:
        texts = cell_texts.guarded(texts)
    if not (special := matches(texts, f'["\r\n{separator}]')).any():
        return texts
    inner = pc.replace_substring(pc.replace_substring(texts, "\r", "\n"), '"', '""')
    return pc.if_else(special, joined('"', inner, '"'), texts)


def _lines(columns: list[pa.Array], separator: str) -> pa.Buffer:
    rows = joined(*columns, separator=separator)
    if len(columns) == 1:
        rows = pc.if_else(pc.equal(rows, ""), '""', rows)  # readers skip an empty line
    lines = pa.LargeListArray.from_arrays([0, len(rows)], joined(rows, "\n"))
    return pc.binary_join(lines, pa.scalar("", TEXT))[0].as_buffer()
