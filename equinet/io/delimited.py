"""Parsing CSV text, with detection of an unclosed quote that merges several rows into one."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from equinet.errors import EquinetError

DELIMITERS = ",;\t|"
_MAX_PREVIEW_CHARACTERS = 2_000_000
_FILE_NAME_PATTERN = re.compile(r"\w\.[a-z][a-z\d]{2,3}\b", re.IGNORECASE)


def read_first_rows(text: str, delimiter: str, row_count: int) -> list[list[str]]:
    """Return up to `row_count` rows of `text`, for testing a candidate `delimiter`.

    A parse error ends the list instead of being raised.
    """
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(islice(_create_reader(text[:_MAX_PREVIEW_CHARACTERS], delimiter), row_count))
    return rows


def iter_delimited_rows(path: Path, text: str, delimiter: str) -> Iterator[list[str]]:
    """Yield the rows of `text`, the content of the file at `path`.

    Raises:
        EquinetError: If a quoted cell extends over what appear to be further rows.
    """
    lines = io.StringIO(text, newline="").readlines()
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    first_line_index, row_number = 0, 1
    try:
        for row in reader:
            row_lines = lines[first_line_index : reader.line_num]
            if len(row_lines) > 1:
                _check_multiline_row(row_lines, delimiter, len(row))
            yield row
            first_line_index = reader.line_num
            row_number += 1
    except csv.Error as error:
        raise EquinetError(
            f'{path}, row {row_number}: a quote (") opens a cell that extends into the following '
            f"rows ({error}); close the quote or remove it"
        ) from error


def _create_reader(text: str, delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _check_multiline_row(lines: list[str], delimiter: str, column_count: int) -> None:
    """Raise `csv.Error` if the quotes are unbalanced, or a continuation line looks like a row."""
    (row,) = _create_reader("".join(lines), delimiter, strict=True)
    continuation_lines = (line for cell in row for line in cell.splitlines()[1:])
    for line in continuation_lines:
        has_all_columns = line.count(delimiter) >= max(column_count - 1, 1)
        if has_all_columns and _FILE_NAME_PATTERN.search(line):
            raise csv.Error(f"such as {line[:40]!r}")
