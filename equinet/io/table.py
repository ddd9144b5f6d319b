"""Reading a table of strings from a CSV file or workbook, and writing CSV files."""

import csv
import logging
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

from equinet.errors import EquinetError
from equinet.io.delimited import DELIMITERS, iter_delimited_rows, read_first_rows
from equinet.io.files import write_atomically
from equinet.io.skipped import SkipLog, format_list

logger = logging.getLogger(__name__)
MAX_ROWS = 200_000
MAX_COLUMNS = 2_000
MAX_CELLS = 50_000_000
MAX_BYTES = 300_000_000
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
TAB_COLUMN = "tab"
_HEADER_SEARCH_ROW_COUNT = 30
# Text that a spreadsheet program would evaluate as a formula, after any escaping apostrophes.
_FORMULA_PATTERN = re.compile(r"'*[=+\-@\t\r]")
_SIGNED_NUMBER_PATTERN = re.compile(r"[+-](\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?%?")
_WORD_PATTERN = re.compile(r'[^\s,;|"]{1,40}')
_UTF8_ADVICE = 'save the file as UTF-8 ("CSV UTF-8" in Excel)'

Cell = str | int | float | None


@dataclass(frozen=True)
class TextTable:
    """A header and the non-empty rows below it.

    Attributes:
        header: The column names, as written in the file.
        rows: The cells of each row, keyed by the row number that a spreadsheet program shows. For
            a workbook with several tabs, the key is a string such as "2 of tab Monday".
        tab_name: The name of the workbook tab, if the table is from exactly one.
        row_above_header: The nearest non-empty row above the header: a title, or the first row of
            a two-row header.
    """

    header: list[str]
    rows: dict[int | str, list[str]]
    tab_name: str = ""
    row_above_header: list[str] = field(default_factory=list)

    def iter_column(self, column_index: int) -> Iterator[str]:
        """Yield the cells of one column, skipping rows that end before it."""
        return (row[column_index] for row in self.rows.values() if column_index < len(row))


class _RawTab(NamedTuple):
    """The rows of a workbook tab or CSV file, before the header is located."""

    first_rows: list[list[str]]
    all_rows: Iterable[list[str]]  # For a CSV file, a single-use iterator.


class _HeaderMatch(NamedTuple):
    name_count: int  # Distinct non-empty cells in the header; 0 if there is no header.
    row_index: int


def normalize_header(name: str) -> str:
    """Case-fold a column name or keyword, and replace its spaces and punctuation with `_`."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


def make_unique_name(name: str, existing_names: Collection[str]) -> str:
    """Return the first of `name`, `name_2`, `name_3`, ... that is not in `existing_names`."""
    if name not in existing_names:
        return name
    candidates = (f"{name}_{suffix}" for suffix in count(2))
    return next(candidate for candidate in candidates if candidate not in existing_names)


def read_table(path: Path, key_names: Sequence[str]) -> TextTable:
    """Read a CSV file or workbook as one table, and log the tabs that are not part of it.

    Args:
        path: The file to read.
        key_names: Normalized column names, of which the header must contain at least one.
    """
    skipped = SkipLog()
    tabs = read_tabs(path, key_names, skipped)
    table = concatenate_tabs(path, tabs, select_similar_tabs(tabs), skipped)
    _log_skipped(path, skipped)
    return table


def read_tabs(path: Path, key_names: Sequence[str], skipped: SkipLog) -> list[TextTable]:
    """Return the table of a CSV file, or one table for each visible workbook tab with a header.

    Args:
        path: The file to read.
        key_names: Normalized column names, of which a header must contain at least one. Messages
            name the first.
        skipped: Receives the tabs that are hidden or have no header.

    Raises:
        EquinetError: If no header is found, or the file is unreadable or over a size limit.
    """

    def score_delimiter(first_rows: list[list[str]]) -> tuple[int, int]:
        header_match = _find_header(first_rows, key_names)
        return header_match.name_count, -header_match.row_index

    raw_tabs = _read_raw_tabs(path, score_delimiter, skipped)
    tables = []
    for tab_name, raw_tab in raw_tabs.items():
        name_count, header_index = _find_header(raw_tab.first_rows, key_names)
        if not name_count:
            skipped.record_skip("tab", tab_name, f"no `{key_names[0]}` column")
            continue
        rows = _collect_nonempty_rows(path, raw_tab.all_rows, header_index)
        header = rows.pop(header_index + 1)
        check_table_size(path, len(rows), len(header))
        data_rows = {
            f"{row_number} of tab {tab_name}" if len(raw_tabs) > 1 else row_number: cells
            for row_number, cells in rows.items()
            if cells != header  # Concatenated files repeat the header.
        }
        row_above_header = _get_last_nonempty_row(raw_tab.first_rows[:header_index])
        tables.append(TextTable(header, data_rows, tab_name, row_above_header))
    if not tables:
        location = " of any visible tab" if path.suffix.lower() in WORKBOOK_SUFFIXES else ""
        raise EquinetError(
            f"{path}: no header with an `{key_names[0]}` column in the first "
            f"{_HEADER_SEARCH_ROW_COUNT} rows{location}; name the column of image paths "
            f"`{key_names[0]}`, or map it under `columns` in dataset.yaml"
        )
    return tables


def _find_header(first_rows: list[list[str]], key_names: Sequence[str]) -> _HeaderMatch:
    """Find the row with the most distinct names among those with a key name; the first if tied."""
    candidates = (
        _HeaderMatch(len(set(row) - {""}), row_index)
        for row_index, row in enumerate(first_rows)
        if any(normalize_header(cell) in key_names for cell in row)
    )
    return max(candidates, key=lambda candidate: candidate.name_count, default=_HeaderMatch(0, 0))


def select_similar_tabs(tabs: Sequence[TextTable]) -> list[TextTable]:
    """Return the tabs that share over half of their columns with the tab with the most cells."""

    def get_column_names(tab: TextTable) -> set[str]:
        return {normalize_header(name) for name in tab.header if name}

    largest_tab = max(tabs, key=lambda tab: len(tab.header) * len(tab.rows))
    reference_names = get_column_names(largest_tab)
    similar_tabs = []
    for tab in tabs:
        column_names = get_column_names(tab)
        if len(column_names & reference_names) > len(column_names) / 2:
            similar_tabs.append(tab)
    return similar_tabs


def concatenate_tabs(
    path: Path, tabs: Sequence[TextTable], selected_tabs: Sequence[TextTable], skipped: SkipLog
) -> TextTable:
    """Concatenate tabs, aligning their columns by normalized name.

    Args:
        path: The workbook, for error messages.
        tabs: All tabs of the workbook.
        selected_tabs: The tabs to concatenate. If there are several, a last column is added with
            the tab name of each row.
        skipped: Receives the tabs that are not selected.
    """
    selected_names = {tab.tab_name for tab in selected_tabs}
    for tab in tabs:
        if tab.tab_name not in selected_names:
            skipped.record_skip("tab", tab.tab_name, "other columns than the table's")
    if len(selected_tabs) == 1:
        return selected_tabs[0]
    columns: dict[str, str] = {}
    rows: dict[int | str, tuple[dict[str, str], str]] = {}  # Cells by column key, and the tab name.
    for tab in selected_tabs:
        tab_columns = _index_columns(tab.header)
        for key, name in tab_columns.items():
            columns.setdefault(key, name)
        for row_key, cells in tab.rows.items():
            rows[row_key] = dict(zip(tab_columns, cells, strict=False)), tab.tab_name
        check_table_size(path, len(rows), len(columns))
    return TextTable(
        header=[*columns.values(), make_unique_name(TAB_COLUMN, columns)],
        rows={
            row_key: [*(cells_by_key.get(key, "") for key in columns), tab_name]
            for row_key, (cells_by_key, tab_name) in rows.items()
        },
    )


def _index_columns(header: list[str]) -> dict[str, str]:
    """Return the names in `header`, each keyed by its normalized form, made unique."""
    columns: dict[str, str] = {}
    for name in header:
        columns[make_unique_name(normalize_header(name) or name, columns)] = name
    return columns


def report_unnamed_columns(table: TextTable, skipped: SkipLog) -> None:
    """Record in `skipped` each column that has values but an empty header cell."""
    for column_index, name in enumerate(table.header):
        if not name and any(table.iter_column(column_index)):
            skipped.record_skip("column", f"number {column_index + 1}", "no name in the header")


def read_rows(path: Path) -> dict[int, list[str]]:
    """Return the non-empty rows of a file by row number, without searching for a header.

    Of a workbook, only the tab with the most cells in its first rows is read.
    """

    def count_cells(rows: list[list[str]]) -> int:
        return sum(map(len, rows))

    skipped = SkipLog()
    raw_tabs = _read_raw_tabs(path, count_cells, skipped) or {"": _RawTab([], [])}
    widest_name, *other_names = sorted(
        raw_tabs, key=lambda name: -count_cells(raw_tabs[name].first_rows)
    )
    for tab_name in other_names:
        skipped.record_skip("tab", tab_name, f"only tab {widest_name} is read")
    _log_skipped(path, skipped)
    return _collect_nonempty_rows(path, raw_tabs[widest_name].all_rows)


def read_text(path: Path, skipped: SkipLog | None = None) -> str:
    """Decode a file as UTF-8, UTF-16 or Windows-1252, or raise EquinetError.

    Args:
        path: The file to read.
        skipped: Receives a warning that quotes the non-ASCII words of a Windows-1252 file. Most
            text in other code pages is also valid Windows-1252, with other letters.
    """
    from charset_normalizer import from_bytes

    check_file_size(path)
    encodings = ["utf_8", "utf_16", "cp1252"]
    match = from_bytes(path.read_bytes(), cp_isolation=encodings, threshold=1.0).best()
    if match is None:
        raise EquinetError(f"{path}: not UTF-8, UTF-16 or Windows-1252 text; {_UTF8_ADVICE}")
    text = str(match)
    if skipped is not None and match.encoding == "cp1252":
        words = dict.fromkeys(word for word in _WORD_PATTERN.findall(text) if not word.isascii())
        skipped.add_warning(
            f"{path.name} is not UTF-8 and was read as Windows-1252, which gives "
            f"{format_list(list(map(repr, words)))}. If those letters are wrong, {_UTF8_ADVICE}."
        )
    return text


def check_file_size(path: Path) -> None:
    """Raise EquinetError if the file is larger than `MAX_BYTES`."""
    if path.stat().st_size > MAX_BYTES:
        raise EquinetError(f"{path}: over the limit of {MAX_BYTES // 10**6} MB; split the file")


def check_table_size(path: Path, row_count: int, column_count: int) -> None:
    """Raise EquinetError if a table exceeds `MAX_ROWS`, `MAX_COLUMNS` or `MAX_CELLS`."""
    for size, limit, unit in (
        (row_count, MAX_ROWS, "rows"),
        (column_count, MAX_COLUMNS, "columns"),
        (row_count * column_count, MAX_CELLS, "cells"),
    ):
        if size > limit:
            raise EquinetError(f"{path}: over the limit of {limit:,} {unit}; split the sheet")


def _read_raw_tabs(
    path: Path,
    score_delimiter: Callable[[list[list[str]]], int | tuple[int, int]],
    skipped: SkipLog,
) -> dict[str, _RawTab]:
    """Return the visible tabs of a workbook by name, or a CSV file as one tab named "".

    Args:
        score_delimiter: Scores the first rows of a CSV file as parsed with a candidate delimiter.
            The delimiter with the highest score is used.
    """
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        from equinet.io.workbook import read_visible_tabs

        check_file_size(path)
        tabs = read_visible_tabs(path, MAX_CELLS, skipped)
        return {name: _RawTab(rows[:_HEADER_SEARCH_ROW_COUNT], rows) for name, rows in tabs.items()}
    text = read_text(path, skipped)
    first_rows = {
        delimiter: read_first_rows(text, delimiter, _HEADER_SEARCH_ROW_COUNT)
        for delimiter in DELIMITERS
    }
    delimiter = max(DELIMITERS, key=lambda candidate: score_delimiter(first_rows[candidate]))
    return {"": _RawTab(first_rows[delimiter], iter_delimited_rows(path, text, delimiter))}


def _collect_nonempty_rows(
    path: Path, raw_rows: Iterable[list[str]], start_index: int = 0
) -> dict[int, list[str]]:
    """Return the unescaped non-empty rows from `start_index` on, by 1-based row number."""
    rows = {}
    for row_number, raw_row in islice(enumerate(raw_rows, start=1), start_index, None):
        if _is_empty_row(raw_row):
            continue
        cells = [_unescape_cell(cell) for cell in raw_row]
        if not any(cells[MAX_COLUMNS:]):
            del cells[MAX_COLUMNS:]
        rows[row_number] = cells
        check_table_size(path, len(rows) - 1, len(cells))  # The header does not count as a row.
    return rows


def _get_last_nonempty_row(raw_rows: list[list[str]]) -> list[str]:
    raw_row = next((row for row in reversed(raw_rows) if not _is_empty_row(row)), [])
    return [_unescape_cell(cell) for cell in raw_row[:MAX_COLUMNS]]


def _is_empty_row(row: list[str]) -> bool:
    return not "".join(row).strip()


def _unescape_cell(cell: str) -> str:
    """Remove the apostrophe that `format_cell` puts before a formula, and strip whitespace."""
    is_escaped = cell.startswith("'") and _FORMULA_PATTERN.match(cell)
    return (cell[1:] if is_escaped else cell).strip()


def _log_skipped(path: Path, skipped: SkipLog) -> None:
    for note in skipped.format_notes():
        logger.warning("%s: %s", path, note)


@contextmanager
def open_table_writer(
    path: Path, columns: Iterable[str]
) -> Iterator[Callable[[Mapping[str, Cell]], object]]:
    """Yield a function that writes one row to a CSV file, which is created atomically.

    Args:
        path: The file to write, as UTF-8 with a byte order mark.
        columns: The header. A column that a row lacks is empty, and other keys are ignored.
    """
    columns = list(columns)
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open(
            "w", encoding="utf-8-sig", errors="backslashreplace", newline=""
        ) as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(format_cell, columns))
        yield lambda row: writer.writerow([format_cell(row.get(column)) for column in columns])


def write_table(path: Path, columns: Iterable[str], rows: Iterable[Mapping[str, Cell]]) -> None:
    """Write `rows` to a CSV file atomically. See `open_table_writer`."""
    with open_table_writer(path, columns) as write_row:
        for row in rows:
            write_row(row)


def format_cell(cell: Cell) -> str:
    """Format a value for CSV: None and NaN as "", and a number with up to three decimals.

    A string that a spreadsheet program would evaluate as a formula is escaped with an apostrophe.
    """
    if isinstance(cell, str):
        is_formula = _FORMULA_PATTERN.match(cell) and not _SIGNED_NUMBER_PATTERN.fullmatch(cell)
        return f"'{cell}" if is_formula else cell
    if cell is None or cell != cell:  # Only NaN is unequal to itself.
        return ""
    return f"{cell:.3f}".rstrip("0").rstrip(".")
