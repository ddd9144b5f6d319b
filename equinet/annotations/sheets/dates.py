"""Parsing of the dates and times in the `taken_at` column."""

import re
from collections.abc import Sequence
from datetime import datetime, time
from typing import NamedTuple

from dateutil.parser import parse, parserinfo

from equinet.annotations.records import Record, ValidationIssue, raise_for_issues
from equinet.annotations.sheets.row import is_missing_or_none
from equinet.io.table import normalize_header

TAKEN_AT_COLUMN = "taken_at"
_DATE_START_PATTERN = r"(?<![\d:])"
_YEAR_FIRST_PATTERN = re.compile(
    _DATE_START_PATTERN
    + r"(?P<year>(19|20)\d\d)(?P<sep>[./:-] ?| )(?P<first>\d\d?)(?P=sep)(?P<second>\d\d?)(?!\d)"
)
_DAY_AND_MONTH_PATTERN = (
    _DATE_START_PATTERN + r"(?P<first>\d\d?)(?P<sep> ?[./-] ?| )(?P<second>\d\d?)(?P=sep)"
)
_YEAR_LAST_PATTERN = re.compile(_DAY_AND_MONTH_PATTERN + r"(?P<year>(19|20)\d\d)(?!\d)")
_SHORT_YEAR_LAST_PATTERN = re.compile(_DAY_AND_MONTH_PATTERN + r"(?P<year>\d\d)(?![\d:])")
_COMPACT_DATE_PATTERN = re.compile(r"(19|20)\d{6}")
_CALENDAR_NAMES = parserinfo()
_MIDNIGHT_PATTERN = re.compile(r"(^|[ T])(00?|12):00|12 ?am", re.IGNORECASE)


class CaptureTime(NamedTuple):
    """When a photo was taken or a video began.

    Attributes:
        time: The local date and time, without a time zone.
        has_time: False if only the date is known.
        source: "sheet" for the `taken_at` column, or "file" for the file's metadata.
    """

    time: datetime
    has_time: bool
    source: str = "sheet"

    def is_same_day(self, other: CaptureTime) -> bool:
        """Return whether `other` has the same calendar date."""
        return self.time.date() == other.time.date()

    def __str__(self) -> str:
        return self.time.isoformat(" ", "seconds") if self.has_time else str(self.time.date())


def get_taken_at_cell(record: Record) -> str:
    """Return the `taken_at` cell, which is stored in `record.user_columns`, or "" if empty."""
    cells = (
        cell
        for name, cell in record.user_columns.items()
        if normalize_header(name) == TAKEN_AT_COLUMN
    )
    return next((cell for cell in cells if not is_missing_or_none(cell)), "")


def parse_capture_times(records: Sequence[Record]) -> dict[Record, CaptureTime]:
    """Return the capture time of each record that has a `taken_at` cell."""
    datetimes_by_cell = parse_date_cells(records)
    capture_times = {}
    for record in records:
        if cell := get_taken_at_cell(record):
            timestamp = datetimes_by_cell[cell]
            has_time = timestamp.time() != time() or bool(_MIDNIGHT_PATTERN.search(cell))
            capture_times[record] = CaptureTime(timestamp, has_time)
    return capture_times


def parse_date_cells(records: Sequence[Record]) -> dict[str, datetime]:
    """Return the local datetime of each distinct `taken_at` cell.

    Raises:
        EquinetError: If a cell is not a date, or the column does not determine whether days or
            months come first.
    """
    datetimes_by_cell, issues = _parse_column(records)
    raise_for_issues(issues)
    return datetimes_by_cell


def find_date_issues(records: Sequence[Record]) -> list[ValidationIssue]:
    """Return the issues for which `parse_date_cells` would raise."""
    _, issues = _parse_column(records)
    return issues


def _parse_column(records: Sequence[Record]) -> tuple[dict[str, datetime], list[ValidationIssue]]:
    """Return the datetime of each distinct cell, or no datetimes and the issues."""
    # Reversed, so that each cell maps to the first row that contains it.
    locations_by_cell = {
        cell: record.source_location
        for record in reversed(records)
        if (cell := get_taken_at_cell(record))
    }
    cells = list(reversed(locations_by_cell))
    day_first_dates = {cell: _parse_date(cell, day_first=True) for cell in cells}
    month_first_dates = {cell: _parse_date(cell, day_first=False) for cell in cells}

    def build_issue(cell: str, reason: str) -> ValidationIssue:
        message = f"{cell!r} {reason}; write dates as 2026-03-01 14:30, or save the sheet as .xlsx"
        return ValidationIssue(locations_by_cell[cell], TAKEN_AT_COLUMN, message)

    invalid_cells = [c for c in cells if not day_first_dates[c] and not month_first_dates[c]]
    if invalid_cells:
        return {}, [build_issue(cell, "is not a date") for cell in invalid_cells]
    valid_parses = [dates for dates in (day_first_dates, month_first_dates) if all(dates.values())]
    if not valid_parses or valid_parses[0] != valid_parses[-1]:
        ambiguous_cell = next(c for c in cells if day_first_dates[c] != month_first_dates[c])
        reason = "is in a column that does not show whether days or months come first"
        return {}, [build_issue(ambiguous_cell, reason)]
    return {cell: date for cell, date in valid_parses[0].items() if date}, []


def _parse_date(cell: str, day_first: bool) -> datetime | None:
    """Return the datetime in `cell`, or None if it is incomplete or names the wrong weekday."""
    words = re.findall(r"[^\W\d_]+", cell)
    has_month_name = any(map(_CALENDAR_NAMES.month, words))
    text = cell if has_month_name else _normalize_numeric_date(cell, day_first)
    if text is None:
        return None
    try:
        # dateutil fills missing fields from `default`, so an incomplete date gives two results.
        date, other_date = (
            parse(text, default=default, ignoretz=True)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
    except ValueError, OverflowError:
        return None
    weekdays = set(map(_CALENDAR_NAMES.weekday, words)) - {None}
    return date if date == other_date and weekdays <= {date.weekday()} else None


def _normalize_numeric_date(cell: str, day_first: bool) -> str | None:
    """Move the date to the front, in ISO order. dateutil would guess the order for each cell."""
    match = (
        _YEAR_FIRST_PATTERN.search(cell)
        or _YEAR_LAST_PATTERN.search(cell)
        or _SHORT_YEAR_LAST_PATTERN.search(cell)
    )
    if not match:
        return cell if _COMPACT_DATE_PATTERN.match(cell) else None
    month, day = int(match["first"]), int(match["second"])
    if day_first and match.re is not _YEAR_FIRST_PATTERN:
        month, day = day, month
    year = match["year"] if len(match["year"]) == 4 else f"20{match['year']}"
    remainder = f"{cell[: match.start()]} {cell[match.end() :]}"
    return f"{year}-{month:02}-{day:02} {remainder}" if month <= 12 else None
