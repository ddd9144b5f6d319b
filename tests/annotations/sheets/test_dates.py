from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from equinet.annotations.records import Record
from equinet.annotations.sheets.dates import parse_date_cells
from equinet.data.validation import check_dataset, load_dataset
from equinet.errors import EquinetError


def parse_cells(*cells):
    records = [
        Record(Path(), "", f"row {index}", user_columns={"Taken at": cell})
        for index, cell in enumerate(cells)
    ]
    return parse_date_cells(records)


@pytest.mark.parametrize(
    "cells",
    [
        ("2026-03-01 14:30", ""),
        ("2026-03-01T14:30:00+01:00", "NA"),
        ("2026:03:01 14:30:00",),
        ("1 March 2026 2:30 pm",),
        ("01-03-2026 14:30", "13-03-2026"),
        ("3/1/26 2:30 PM", "3/13/26"),
        ("Sun 01/03/2026 14:30", "Sat 28/02/2026"),
        ("Sunday, 01/03/2026 14:30",),
        ("1. 3. 2026 14:30", "28. 2. 2026"),
        ("1 3 2026 14:30", "28 2 2026"),
        ("14:30 01/03/2026", "09:00 28/02/2026"),
        ("14:30 01/03/26", "09:00 28/02/26"),
        ("14:30 2026-03-01",),
        ("2026. 3. 1. 14:30",),
        ("20260301T143000",),
        ("01-Mar-26 14:30",),
    ],
)
def test_common_date_formats(cells):
    assert parse_cells(*cells)[cells[0]] == datetime(2026, 3, 1, 14, 30)


@pytest.mark.parametrize(
    ("cells", "expected_message"),
    [
        (("01/03/2026", "02/03/2026"), "days or months"),
        (("13/03/2026", "03/14/2026"), "days or months"),
        (("14:30 01/03/2026", "14:30 02/03/2026"), "days or months"),
        (("Tue 01/03/2026",), "is not a date"),
        (("March 2026",), "is not a date"),
        (("01-Mar",), "is not a date"),
        (("2026-13-01",), "is not a date"),
        (("2026-03-01", "day 3"), "row 1, column taken_at: 'day 3' is not a date"),
    ],
)
def test_invalid_or_ambiguous_date_is_rejected(cells, expected_message):
    with pytest.raises(EquinetError, match=expected_message):
        parse_cells(*cells)


@given(
    st.lists(st.dates(datetime(2001, 1, 1).date(), datetime(2040, 1, 1).date()), max_size=4),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%y", "%d. %m. %Y", "%m-%d-%Y", "%d-%b-%y", "%Y/%m/%d"]),
    st.sampled_from(["{} %H:%M", "%H:%M {}", "%a {} %H:%M", "{}, %A, %I:%M %p"]),
)
def test_formatted_column_round_trips(days, date_format, template):
    days = [*days, datetime(2026, 2, 28)]  # Day 28 determines the order.
    times = [datetime(day.year, day.month, day.day, 9, 5) for day in days]
    expected = {time.strftime(template.format(date_format)): time for time in times}
    assert parse_cells(*expected) == expected


def test_check_reports_dates_that_training_ignores(write_sheet):
    sheet = write_sheet("image,taken_at", "p0.png,2026-03-01", "p1.png,day 3")
    _, (issue,) = check_dataset([sheet])
    assert (issue.location[-5:], issue.column) == ("row 3", "taken_at")
    assert len(load_dataset([sheet]).records) == 2
