"""Tables of results, in each format."""

import csv
import gzip
import io

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gat.errors import InputError
from gat.tables import workbook_writing, writing
from gat.tables.writing import apostrophe_notes, csv_text, escaped, read_written, write_table

TABLE = pa.table({"=id": ["@ada", 'a,"b"', None], "n": [2**62 + 1, -1, None], "p": [0.1, -1e-7, np.nan]})
TEXT = "'=id,n,p\n'@ada,4611686018427387905,0.1\n" + '"a,""b""",-1,-1e-7\n,,\n'


def formatted(values, spec, dtype=np.float64):
    cells = pa.array(np.array(values, dtype))
    schema = pa.schema([pa.field("v", cells.type, metadata={"format": spec})])
    return csv_text(pa.table([cells], schema=schema)).split()[1:]


@pytest.mark.floors
def test_csv_is_guarded_and_reads_back(monkeypatch):
    monkeypatch.setattr(writing, "BLOCK_ROWS", 2)
    assert csv_text(TABLE) == TEXT
    assert csv_text(TABLE, exact=True) == TEXT.replace("'", "")
    assert csv_text(TABLE[:0]) == "'=id,n,p\n"
    back = read_written(TEXT.encode(), {"n": pa.int64(), "p": pa.float64()})
    assert back.to_pydict() == TABLE.to_pydict() | {"p": [0.1, -1e-7, None]}
    assert len(read_written(b"a,b\n", {"a": pa.int64()})) == 0
    assert "before 2 cells such as '=id'" in apostrophe_notes(TABLE)[0]


@given(st.lists(st.text('a0 ,"\n=-é', max_size=4), max_size=5))
def test_any_text_is_quoted_as_python_would_and_reads_back(cells):
    table = pa.table({"v": pa.array(cells, pa.string())})
    csv.writer(stream := io.StringIO(), lineterminator="\n").writerows([["v"], *zip(cells)])
    assert csv_text(table, exact=True) == stream.getvalue()
    assert read_written(csv_text(table).encode(), {})["v"].to_pylist() == [cell or None for cell in cells]


@given(st.lists(st.floats(allow_nan=False) | st.integers(-(10**6), 10**6).map(lambda n: n / 1e5), min_size=1))
def test_a_format_is_pythons(values):
    for spec in (".4f", ".7g", ".0f"):
        assert formatted(values, spec) == [format(value, spec) for value in values]


def test_trimmed_numbers():
    assert formatted([100, 0.126, 0.5, -1e-9, 1e20, np.nan], "trimmed 2") == f'100 0.13 0.5 0 {10**20} ""'.split()
    assert formatted([100.2], "trimmed 0") == ["100"]
    assert formatted([12345.6], "trimmed 6", np.float32) == ["12345.6"]


def test_the_suffix_names_the_format(tmp_path):
    for name in ("t.out", "t.tsv", "t.csv.gz", "t.PQ", "t.xlsx"):
        write_table(TABLE, tmp_path / name)
    assert (tmp_path / "t.out").read_text() == gzip.decompress((tmp_path / "t.csv.gz").read_bytes()).decode() == TEXT
    assert (tmp_path / "t.tsv").read_text().startswith("'=id\tn\tp\n")
    assert pyarrow.parquet.read_table(tmp_path / "t.PQ")[:2] == TABLE[:2]
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx", data_only=True).active
    assert list(sheet.values)[:3] == [("=id", "n", "p"), ("@ada", str(2**62 + 1), 0.1), ('a,"b"', -1, -1e-7)]
    assert apostrophe_notes(TABLE, tmp_path / "t.xlsx") == []


@pytest.mark.parametrize(
    ("name", "cells", "message"),
    [
        ("t.json", ["a"], "End its name in"),
        ("t.parquet.gz", ["a"], "End its name in"),
        ("t.xlsx", ["a\x1b"], "control character"),
        ("t.xlsx", ["a" * 40_000], "over 32,767"),
        ("t.xlsx", ["a", "b", "c"], "a sheet holds 2"),
    ],
)
def test_what_cannot_be_written_is_refused_and_leaves_no_file(tmp_path, monkeypatch, name, cells, message):
    monkeypatch.setattr(workbook_writing, "MAX_ROWS", 3)
    with pytest.raises(InputError, match=message):
        write_table(pa.table({"v": cells}), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_control_characters_are_escaped():
    table = escaped(pa.table({"a\x07": ["\x1b[2J", "é", None, "\u202e"], "n": [1, 2, 3, 4]}))
    assert table.to_pydict() == {"a\\x07": ["\\x1b[2J", "é", None, "\\u202e"], "n": [1, 2, 3, 4]}
