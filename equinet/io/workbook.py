"""Reading the tabs of an Excel or ODS workbook as rows of strings."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from equinet.errors import EquinetError
from equinet.io import workbook_xml
from equinet.io.skipped import SkipLog, format_list

MAX_UNPACKED_BYTES = 1_000_000_000
UNCALCULATED_FORMULA_MARKER = "#NOT-CALCULATED!"
"""The value of a formula cell that was saved without a cached result, as scripts save them."""
_UNCALCULATED_FORMULA_PATTERN = re.compile(
    rb'<c r="([A-Z]{1,3})(\d{1,7})"(?![^<>]*"str")[^<>]*><f\b[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
_ODS_ROW_SPAN_PATTERN = re.compile(rb'number-rows-spanned="(?!1")')
_SIGNATURES = (b"PK", b"\xd0\xcf\x11\xe0")  # ZIP (.xlsx, .ods) and Compound File Binary (.xls)
_CELL_LIMIT_MESSAGE = "Cell limit exceeded"  # calamine has no exception class for this error.
_RESAVE_ADVICE = 'open it in a spreadsheet program and save it as .xlsx or "CSV UTF-8"'


class _CellRange(NamedTuple):
    """A rectangle of cells, by inclusive 0-based indices."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def cell_count(self) -> int:
        return max(self.bottom - self.top + 1, 0) * max(self.right - self.left + 1, 0)


def read_visible_tabs(path: Path, max_cells: int, skipped: SkipLog) -> dict[str, list[list[str]]]:
    """Return the rows of each visible, non-empty tab by name.

    Merged cells are expanded, and an error cell becomes a string such as `#DIV/0!`.

    Args:
        path: An .xlsx, .xlsm, .xls or .ods file.
        max_cells: The limit on the total size of the tabs' used ranges.
        skipped: Receives hidden tabs, and warnings about hidden rows and columns.

    Raises:
        EquinetError: If the workbook is corrupt, encrypted or over a size limit.
    """
    _check_signature(path)
    try:
        return {name: rows for name, rows in _iter_visible_tabs(path, max_cells, skipped) if rows}
    except PasswordError as error:
        raise EquinetError(f"{path}: has a password; save a copy without one") from error
    except (CalamineError, ParseError, *_ZIP_ERRORS) as error:
        if _CELL_LIMIT_MESSAGE in str(error):
            raise EquinetError(_format_cell_limit_error(path, max_cells)) from error
        raise EquinetError(
            f"{path}: not readable as a {path.suffix} workbook, so it is damaged or has another "
            f"format ({error}); {_RESAVE_ADVICE}"
        ) from error


def _check_signature(path: Path) -> None:
    """Reject a text file with a workbook suffix, which many programs write as an Excel export."""
    with path.open("rb") as file:
        prefix = file.read(1024)
    if not prefix:
        raise EquinetError(f"{path}: the file is empty; save or copy it again")
    if not prefix.startswith(_SIGNATURES):
        content_type = "HTML or XML" if b"<" in prefix else "plain text or another format"
        raise EquinetError(
            f"{path}: holds {content_type}, not a {path.suffix} workbook; {_RESAVE_ADVICE}"
        )


def _format_cell_limit_error(path: Path, max_cells: int) -> str:
    """Return the error message for a workbook whose used range exceeds `max_cells`."""
    locations = [
        f"{reference} of tab {name}"
        for name, xml in workbook_xml.find_worksheets(_read_xml_parts(path)).items()
        if (reference := workbook_xml.find_farthest_cell(xml))
    ]
    hint = f"The farthest filled cell is {format_list(locations)}. " if locations else ""
    return (
        f"{path}: a stray cell far from the table takes the used range over the limit of "
        f"{max_cells:,} cells. {hint}Press Ctrl+End to find the end of the range, and delete "
        "stray cells; or copy the table into a new workbook."
    )


def _iter_visible_tabs(
    path: Path, max_cells: int, skipped: SkipLog
) -> Iterator[tuple[str, list[list[str]]]]:
    xml_parts = _read_xml_parts(path)
    # calamine does not report merged cells in ODS, so all but their first row would be empty.
    is_ods = "content.xml" in xml_parts
    if is_ods and _ODS_ROW_SPAN_PATTERN.search(xml_parts["content.xml"]):
        raise EquinetError(f"{path}: has cells merged over rows; unmerge them, or save it as .xlsx")
    worksheets = workbook_xml.find_worksheets(xml_parts)
    ods_hidden_ranges = workbook_xml.find_ods_hidden_ranges(xml_parts.get("content.xml", b""))
    total_cell_count = 0
    with CalamineWorkbook.from_path(path) as workbook:
        for tab_index, tab in enumerate(workbook.sheets_metadata):
            if tab.visible != SheetVisibleEnum.Visible:
                skipped.record_skip("tab", tab.name, "hidden")
                continue
            if tab.typ != SheetTypeEnum.WorkSheet:
                continue
            sheet = workbook.get_sheet_by_index(tab_index, load_merged_cells=not is_ods)
            used_range = _CellRange(0, 0, *(sheet.end or (0, 0)))
            total_cell_count += used_range.cell_count
            if total_cell_count > max_cells:
                raise EquinetError(_format_cell_limit_error(path, max_cells))
            merged_ranges = [] if is_ods else _get_merged_ranges(sheet, used_range, max_cells)
            rows = _read_sheet_rows(sheet)
            worksheet_xml = worksheets.get(tab.name, b"")
            _mark_uncalculated_formulas(rows, worksheet_xml)
            hidden_ranges = ods_hidden_ranges.get(tab.name)
            if hidden_ranges is None:
                hidden_ranges = workbook_xml.find_xlsx_hidden_ranges(worksheet_xml)
            _report_hidden_cells(tab.name, rows, hidden_ranges, skipped)
            _expand_merged_cells(rows, merged_ranges)
            yield tab.name, rows


def _read_xml_parts(path: Path) -> dict[str, bytes]:
    """Return the XML files in the workbook's ZIP archive by path. An .xls file has none."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
        if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
            limit_mb = MAX_UNPACKED_BYTES // 10**6
            raise EquinetError(
                f"{path}: its uncompressed size is over the limit of {limit_mb} MB; save it as CSV"
            )
        return {part.filename: archive.read(part) for part in parts}


def _get_merged_ranges(
    sheet: CalamineSheet, used_range: _CellRange, max_cells: int
) -> list[_CellRange]:
    """Return the merged ranges, clipped to `used_range` because whole columns can be merged."""
    merged_ranges = [
        _CellRange(top, left, min(bottom, used_range.bottom), min(right, used_range.right))
        for (top, left), (bottom, right) in sheet.merged_cell_ranges
    ]
    # After clipping, only overlapping ranges can cover more cells than the used range.
    if sum(merged_range.cell_count for merged_range in merged_ranges) > max_cells:
        raise ValueError("its merged cells overlap")
    return merged_ranges


def _read_sheet_rows(sheet: CalamineSheet) -> list[list[str]]:
    """Return the cells as strings. A row without values is an empty list."""
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    return [[] if row.count("") == len(row) else list(map(_format_value, row)) for row in rows]


def _format_value(value: object) -> str:
    if isinstance(value, CellError):
        # Append "!" to the error `#N/A`, because the same text in a cell means "not scored".
        return value.value if value.value.endswith(("!", "?")) else f"{value.value}!"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _report_hidden_cells(
    tab_name: str, rows: list[list[str]], hidden_ranges: workbook_xml.HiddenRanges, skipped: SkipLog
) -> None:
    """Add a warning that counts the hidden rows that are not empty, and one for the columns."""
    row_names = [
        str(row_number)
        for span in hidden_ranges.rows
        for row_number in range(max(span.start, 1), min(span.stop, len(rows) + 1))
        if rows[row_number - 1]
    ]
    column_count = max(map(len, rows), default=0)
    column_names = [
        workbook_xml.format_column_letters(column_number)
        for column_number in range(1, column_count + 1)
        if any(column_number in span for span in hidden_ranges.columns)
        and any(row[column_number - 1] for row in rows if column_number <= len(row))
    ]
    for axis, names in (("row", row_names), ("column", column_names)):
        if names:
            noun = f"{axis}s" if len(names) > 1 else axis
            skipped.add_warning(
                f"Tab {tab_name} has {len(names)} hidden {noun}: {format_list(names)}. "
                f"Hidden {axis}s are read like the others; delete any that should not count."
            )


def _mark_uncalculated_formulas(rows: list[list[str]], worksheet_xml: bytes) -> None:
    """Write `UNCALCULATED_FORMULA_MARKER` into each formula cell that has no cached result."""
    for column_letters, row_digits in _UNCALCULATED_FORMULA_PATTERN.findall(worksheet_xml):
        row_index = int(row_digits) - 1
        if 0 <= row_index < len(rows):
            column_index = workbook_xml.parse_column_letters(column_letters) - 1
            _set_cell_if_empty(rows[row_index], column_index, UNCALCULATED_FORMULA_MARKER)


def _expand_merged_cells(rows: list[list[str]], merged_ranges: list[_CellRange]) -> None:
    """Copy the top-left value of each range to its other cells, except in empty rows."""
    for top, left, bottom, right in merged_ranges:
        if top < len(rows) and left <= right and left < len(rows[top]):
            for row in filter(None, rows[top : bottom + 1]):
                for column_index in range(left, right + 1):
                    _set_cell_if_empty(row, column_index, rows[top][left])


def _set_cell_if_empty(row: list[str], column_index: int, value: str) -> None:
    row.extend([""] * (column_index + 1 - len(row)))
    row[column_index] = row[column_index] or value
