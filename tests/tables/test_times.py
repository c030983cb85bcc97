"""Dates, and the times of a table's rows."""

import dataclasses
import json

import numpy as np
import pytest

from gat.errors import InputError
from gat.tables.meaning import AmbiguousDatesError, Interpreter
from gat.tables.reading import Reading
from gat.tables.sources import Frame
from gat.tables.table import read_table
from gat.tables.times import Clock, is_time_column, read_times


def column(cells, date_format=None, name="t"):
    table = read_table(Frame("t", {name: cells}), Reading(date_format=date_format))
    return Interpreter(table), table.columns[0]


def shown(cells, date_format=None, usual=None):
    times, clock = read_times(*column(cells, date_format), usual)
    return [clock.text(time) for time in times]


@pytest.mark.floors
@pytest.mark.parametrize(
    ("cell", "date_format", "expected"),
    [
        ("2024-01-31 23:00:00 UTC", None, "2024-01-31 23:00:00 UTC"),
        ("2024-01-31T23:00:00.123456789+02:00", None, "2024-01-31 21:00:00 UTC"),
        ("Wed, 31 Jan 2024 23:00:00 +0100", None, "2024-01-31 22:00:00 UTC"),
        ("1/31/2024 1:05 PM", None, "2024-01-31 13:05:00"),
        ("January 5, 2024", None, "2024-01-05"),
        ("31Jan2024", None, "2024-01-31"),
        ("2024-01", None, "2024-01-01"),
        ("2024-01-02T03", None, "2024-01-02 03:00:00"),
        ("20240131", None, "20240131"),
        ("20240131", "%Y%m%d", "2024-01-31"),
        ("31-Jan-24", "%d-%b-%y", "2024-01-31"),
        ("1/31/24", "%m/%d/%y", "2024-01-31"),
        ("01/02/2024 10:30", "%d/%m/%Y", "2024-02-01 10:30:00"),
        ("2024-01-02", "%d/%m/%Y", "2024-01-02"),
        ("2023.10", "%Y.%m", "2023-10-01"),
        ("01.2021", "%m.%Y", "2021-01-01"),
        (1102024, "%d%m%Y", "2024-10-01"),
        ("2023.9", "numbers", "2023.9"),
    ],
)
def test_a_time_is_read(cell, date_format, expected):
    assert shown([cell, cell], date_format) == [expected, expected]


@pytest.mark.parametrize(
    "cells",
    [
        ["31-Jan-24"],
        ["1/31/24"],
        ["Jan 2024"],
        ["01/02/2024", "03/04/2024"],
        ["2024-01-31", "soon"],
        ["2024-01", "now"],
        ["2024-01-31 23:00:00 XYZ"],
        ["12.2023", "01.2021"],
        [12.2023, 10.202],
        ["31012024"],
        [31012024, 1022024],
        ["01312024"],
        ["310124", "010224"],
        ["2023.9", "2023.10"],
    ],
)
def test_a_doubtful_time_is_refused_with_its_cell_and_the_flag(cells):
    with pytest.raises(InputError, match=r"row \d: '.+' in 't' .*--date-format"):
        shown(cells)


def test_an_empty_time_and_a_wrong_format_are_refused():
    with pytest.raises(InputError, match="row 1 has no time"):
        shown([1, None])
    with pytest.raises(InputError, match="'01312024' in 't' does not fit"):
        shown(["01022024", "01312024"], "%d%m%Y")
    for date_format in ("DD/MM/YY", "%Q", "%d%d"):
        with pytest.raises(InputError, match="is no format"):
            shown(["1/2/24"], date_format)


def test_later_dates_are_read_as_in_training():
    _, clock = read_times(*column(["31/08/2024", "01/08/2024"]))
    clock = Clock(**json.loads(json.dumps(dataclasses.asdict(clock))))
    assert (clock.text(clock.first), clock.text(clock.last)) == ("2024-08-01", "2024-08-31")
    for cell in ("05/09/2024", "5.9.2024", "2024-09-05", "5 Sep 2024"):
        assert shown([cell], usual=clock) == ["2024-09-05"]
    assert shown([20240901], "%Y%m%d", clock) == ["2024-09-01"]
    for cell in ("20240901", 45536, "soon"):
        with pytest.raises(InputError, match=f"'{cell}' in 't' is not a date as the training"):
            shown([cell], usual=clock)


def test_later_numbers_must_be_in_the_trainings_unit():
    seconds, milliseconds = Clock(None, 1.6e9, 1.7e9), Clock(None, 1.6e12, 1.7e12)
    assert shown([1_800_000_000], usual=seconds) == ["1800000000"]
    assert shown([0, 500], usual=Clock(None, 1, 10)) == ["0", "500"]
    for cell, clock in [(1.8e12, seconds), (20240901, seconds), (1.8e9, milliseconds)]:
        with pytest.raises(InputError, match="another unit"):
            shown([cell], usual=clock)
    with pytest.raises(InputError, match="is not a number, but the training's times were"):
        shown(["2024-09-01"], usual=seconds)


def test_the_dates_of_a_feature():
    rows, cells = column(["1970-01-02", "", "NaT"])
    np.testing.assert_equal(rows.dates(cells), ([86400, np.nan, np.nan], "%Y-%m-%d"))
    for others in (["red"], ["2024"], ["20240131"], ["3.1.4"], ["May"], ["Toy Story (1995)"], ["2019-20"], [""]):
        rows, cells = column(others)
        assert rows.dates(cells) is None
    rows, cells = column(["01/02/2024"])
    assert rows.dates(cells, "%m-%d-%Y")[0].tolist() == [1704153600]
    with pytest.raises(AmbiguousDatesError, match="two ways"):
        rows.dates(cells)


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("joined", ["2024-01-01", "2024-01-02", "2024-01-03"], True),
        ("joined", ["1/2/24", "1/3/24", "1/4/24"], True),
        ("date", ["2024-01-01", "2024-01-02", None], False),
        ("Timestamp", [1, 2, 3], True),
        ("createdAt", [1, 2, 3], True),
        ("format", [1, 2, 3], False),
        ("when", ["early", "late", "never"], False),
        ("year", [1999, 2000, 2001], True),
        ("year", [1, 2, 3], False),
        ("month", [1, 6, 12], False),
        ("month", [1, 6, 13], True),
        ("travel_time", [10, 20, 3000], False),
        ("event_time", [1.6e12, 1.7e12, 1.8e12], True),
    ],
)
def test_which_columns_date_their_rows(name, cells, expected):
    assert is_time_column(*column(cells, name=name)) == expected
