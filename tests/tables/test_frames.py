"""Tables in memory, and the types that they and Parquet store."""

import datetime
import decimal
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

from gat.errors import InputError
from gat.tables.frames import like, type_of_ids
from gat.tables.meaning import Interpreter
from gat.tables.molecules import read_molecules
from gat.tables.reading import Reading
from gat.tables.sources import Frame
from gat.tables.table import read_table

COLUMNS = {"id": [7, 8], "zip": ["10115", None], "size": [1.001, None]}
KINDS = [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch, dict]
KEY = uuid.UUID("f81d4fae-7dec-11d0-a765-00a0c91e6bf6")


def read(data, **flags):
    return read_table(Frame("t", data), Reading(**flags))


def cells(table):
    return {column.name: column.cells.to_pylist() for column in table.columns}


@pytest.mark.floors
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_frame_reads_alike_and_its_types_are_believed(kind):
    table = read(kind(COLUMNS))
    assert cells(table) == {"id": ["7", "8"], "zip": ["10115", ""], "size": ["1.001", ""]}
    rows = Interpreter(table, decimal=",")
    assert [rows.is_numeric(column) for column in table.columns] == [True, False, True]
    assert [rows.numbers(column)[0][0] for column in table.columns] == [7, 10115, 1.001]
    assert [type_of_ids(column) for column in table.columns] == [pa.int64(), pa.string(), pa.float64()]
    assert table.place(1) == "the table 't', row 1"


@pytest.mark.parametrize(
    ("given", "texts", "numeric"),
    [
        (pd.Series([1, "a", 3.0, None, np.nan]), ["1", "a", "3", "", ""], False),
        (pd.Series([1, 2.5, pd.NA], dtype=object), ["1", "2.5", ""], True),
        (pd.Series([2**62 + 1, None], dtype="Int64"), [str(2**62 + 1), ""], True),
        (pd.Series([True, None], dtype="boolean"), ["true", ""], False),
        (pd.Categorical([3, None, 5]), ["3", "", "5"], False),
        (pd.Categorical([1, "a"]), ["1", "a"], False),
        (pd.cut([1, 3], [0, 2, 4]), ["(0, 2]", "(2, 4]"], False),
        (pd.period_range("2024-01", periods=1, freq="M").astype(str), ["2024-01"], False),
        (pd.arrays.SparseArray([0, 2]), ["0", "2"], True),
        (pd.to_timedelta(["90s", None]), ["90", ""], True),
        (pl.Series(["a", None], dtype=pl.Categorical), ["a", ""], False),
        (pl.Series([KEY], dtype=pl.Object), [str(KEY)], False),
        ([2**70, 1], [str(2**70), "1"], False),
        ([decimal.Decimal("1.125"), None], ["1.125", ""], True),
        ([KEY, None], [str(KEY), ""], False),
        ([b"ada", b"\xff\x01", KEY.bytes], ["ada", "ff01", str(KEY)], False),
        ([(0, 1), (1, 1)], ["(0, 1)", "(1, 1)"], False),
        ([datetime.date(2024, 1, 2), datetime.datetime(2024, 1, 2, 3)], ["2024-01-02", "2024-01-02 03:00:00"], False),
        (np.array([0.1, np.nan], np.float32), ["0.1", ""], True),
        (np.array([0.5], np.float16), ["0.5"], True),
        (np.array([" Jose\u0301"]), ["José"], False),
        (range(2), ["0", "1"], True),
        ([None], [""], False),
    ],
)
def test_a_column_of_any_type(given, texts, numeric):
    table = read({"v": given})
    assert cells(table) == {"v": texts}
    assert Interpreter(table).is_numeric(table.columns[0]) == numeric


def test_floats_survive_exactly():
    values = np.random.default_rng(0).normal(size=600) * 10.0 ** np.arange(-300, 300)
    table = read({"v": values})
    column = table.columns[0]
    assert Interpreter(table, decimal=",").numbers(column)[0][column.codes].tolist() == values.tolist()


def test_zones_and_periods_are_dates():
    paris = pd.to_datetime(["2024-01-01 01:00", None]).tz_localize("Europe/Paris")
    table = read(pd.DataFrame({"at": paris, "month": pd.PeriodIndex(["2024-01", None], freq="M")}))
    for column in table.columns:
        np.testing.assert_equal(Interpreter(table).dates(column)[0], [1704067200, np.nan])


def test_a_named_index_leads_and_the_frame_is_unchanged():
    frame = pd.DataFrame({0: [1, 2], ("a", "b"): [3, 4], "id": ["x", "y"]})
    for drop in (True, False):
        indexed = frame.set_index("id", drop=drop)
        before = indexed.copy()
        assert list(cells(read(indexed))) == ["id", "0", "a_b"]
        pd.testing.assert_frame_equal(indexed, before)
    assert list(cells(read(frame.iloc[::-1]))) == ["0", "a_b", "id"]
    assert "rename_axis" in read(frame.set_axis(["p", "q"])).notes[0]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((2, 2)), "of type ndarray. Give a path"),
        ({"v": [1], "w": [1, 2]}, "'w' of the table 't' has 2 cells"),
        ({"v": "abc"}, "is no column"),
        ({}, "no column of text or numbers"),
        ({"v": ["\ud800"]}, "not Unicode"),
        ({"v": [[1], [2]], "w": [1, 2]}, "not text or numbers"),
        (pd.DataFrame([[1, 2]], columns=["v", "v"]), "2 columns named 'v'"),
    ],
)
def test_what_is_no_table_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        read(data).column("v", "the label")


def test_parquet_keeps_uuids_and_categories_and_a_folders_keys_have_no_type(tmp_path):
    (part := tmp_path / "team=1").mkdir()
    stored = pa.Table.from_pandas(pd.DataFrame({"grade": pd.Categorical([3])}), preserve_index=False)
    keys = pa.array([KEY.bytes], pa.binary(16))
    pyarrow.parquet.write_table(stored.append_column("id", keys.cast(pa.uuid())), part / "0.parquet")
    table = read_table(tmp_path, Reading())
    assert cells(table) == {"grade": ["3"], "id": [str(KEY)], "team": ["1"]}
    assert [Interpreter(table).is_numeric(column) for column in table.columns] == [False, False, True]
    assert type_of_ids(table.columns[0]) == pa.int64()


def test_results_come_in_the_kind_that_was_given(tmp_path):
    result = pa.table({"id": [2**62 + 1, None]})
    assert like(result, Frame("t", pd.DataFrame()))["id"].tolist() == [2**62 + 1, pd.NA]
    assert like(result, Frame("t", pl.LazyFrame()))["id"].to_list() == [2**62 + 1, None]
    assert all(like(result, source) is result for source in (None, tmp_path, Frame("t", {})))


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series, pl.Series, pa.array, lambda x: {"SMILES": x}])
def test_molecules_may_be_one_column(kind):
    assert read_molecules(Frame("m", kind(["CCO", "N"])), None, Reading())[1].cells.to_pylist() == ["CCO", "N"]
