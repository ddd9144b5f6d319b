"""Parsing a header of two rows, with raters above items or items above raters."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.identity import normalize_identifier
from equinet.annotations.sheets.columns import IMAGE_COLUMN_NAMES, match_columns
from equinet.annotations.sheets.grade_parser import GradeParser
from equinet.annotations.sheets.rater_columns import (
    AmbiguousHeaderError,
    ColumnSpec,
    pad_cells,
    translate_ambiguity_errors,
    unpivot_columns,
)
from equinet.io.skipped import SkipLog
from equinet.io.table import TextTable, normalize_header


def iter_two_row_headers(tab: TextTable) -> Iterator[tuple[list[str], TextTable]]:
    """Yield each candidate two-row header as the upper row and the table headed by the lower row.

    `tab.header` is the upper row if the first data row names no image, and it is the lower row if
    there is a row above it.
    """
    first_row_key, first_row = next(iter(tab.rows.items()), (0, []))
    padded_first_row = pad_cells(first_row, len(tab.header))
    first_row_has_image = any(
        normalize_header(header) in IMAGE_COLUMN_NAMES and cell not in ("", header)
        for header, cell in zip(tab.header, padded_first_row, strict=False)
    )
    if first_row and not first_row_has_image:
        rows = {row_key: cells for row_key, cells in tab.rows.items() if row_key != first_row_key}
        yield tab.header, replace(tab, header=first_row, rows=rows)
    if tab.row_above_header:
        yield tab.row_above_header, tab


def unpivot_two_row_header(
    path: Path, tab: TextTable, scheme: Scheme, scale: Scale, skipped: SkipLog
) -> tuple[TextTable, list[str]]:
    """Return `tab` with a row for each rater, and notes on what was assumed.

    Args:
        path: The sheet, for messages.
        tab: Is returned itself if it has no two-row header that names raters.
        scheme: Defines the landmark columns.
        scale: Defines the items.
        skipped: Receives the columns without a header.
    """
    for upper_row, table in iter_two_row_headers(tab):
        width = max(len(upper_row), len(table.header))
        rows = {
            row_key: pad_cells(cells, width)
            for row_key, cells in table.rows.items()
            if cells != upper_row
        }
        table = replace(table, header=pad_cells(table.header, width), rows=rows)
        parser = _TwoRowHeaderParser(pad_cells(upper_row, width), table, scheme, scale)
        with translate_ambiguity_errors(path, tab):
            if columns := parser.parse_raters_over_items() or parser.parse_items_over_raters():
                return unpivot_columns(path, table, columns, scale, skipped)
    return tab, []


class _TwoRowHeaderParser:
    """Parses `upper_row` and `table.header`, which must have equal lengths.

    Each `parse_*` method returns no columns if its layout does not match.
    """

    def __init__(
        self, upper_row: list[str], table: TextTable, scheme: Scheme, scale: Scale
    ) -> None:
        self._upper_row = upper_row
        self._lower_row = table.header
        self._table = table
        self._scale = scale
        self._headings = _fill_merged_headings(upper_row)
        # Matched one cell at a time, since raters may use different aliases of an item.
        self._canonical_names = {
            cell: match_columns([cell], scheme, scale)[0]
            for cell in {"", *upper_row, *self._lower_row}
        }

    def parse_raters_over_items(self) -> list[ColumnSpec]:
        """Return the columns if the upper row names raters and the lower row repeats items."""
        names = list(map(self._resolve_item_name, self._lower_row))
        name_counts = Counter(map(normalize_header, names))
        repeated_indices = [
            index
            for index, name in enumerate(names)
            if name and name_counts[normalize_header(name)] > 1
        ]
        raters = {self._headings[i] for i in repeated_indices if self._is_item(names[i])}
        if len(raters - {""}) < 2:
            return []
        return [
            ColumnSpec(name, self._headings[index])
            if index in repeated_indices or self._is_item(name)
            else self._build_shared_column(index)
            for index, name in enumerate(names)
        ]

    def parse_items_over_raters(self) -> list[ColumnSpec]:
        """Return the columns if the upper row names items and the lower row names raters."""
        if any(map(self._is_item, set(self._lower_row) - set(self._upper_row))):
            return []
        header_pairs = list(zip(self._headings, self._lower_row, strict=True))
        rater_keys = list(map(normalize_identifier, self._lower_row))
        grade_indices = [
            index
            for index, (item, rater) in enumerate(header_pairs)
            if self._is_item(item) and rater not in ("", item) and not self._canonical_names[rater]
        ]
        rater_counts = Counter(rater_keys[index] for index in grade_indices)
        # CSV saves merged cells as empty ones, so an empty upper cell may also head a user column.
        uncertain_indices = [
            index
            for index in grade_indices
            if not self._upper_row[index] and rater_counts[rater_keys[index]] == 1
        ]
        grade_indices = [
            index
            for index in grade_indices
            if index not in uncertain_indices or self._contains_grades(index)
        ]
        items = {self._resolve_item_name(self._headings[index]) for index in grade_indices}
        if len(items) == len(grade_indices):  # No item has several raters.
            return []
        ambiguous_indices = [index for index in uncertain_indices if index in grade_indices]
        if len(items) > 1 and ambiguous_indices:
            heading, cell = header_pairs[ambiguous_indices[0]]
            raise AmbiguousHeaderError(
                f"{cell!r} in column {ambiguous_indices[0] + 1} may be a rater of {heading!r} or "
                "a custom column; write its item, or repeat its name, in the cell above it"
            )
        confirmed_rater_keys = {rater_keys[index] for index in grade_indices}
        return [
            ColumnSpec(self._resolve_item_name(heading), rater)
            if rater_keys[index] in confirmed_rater_keys
            else self._build_shared_column(index)
            for index, (heading, rater) in enumerate(header_pairs)
        ]

    def _build_shared_column(self, index: int) -> ColumnSpec:
        """Return a column that applies to all raters, named by its upper or its lower cell."""
        upper_cell, lower_cell = self._upper_row[index], self._lower_row[index]
        is_only_upper_canonical = (
            self._canonical_names[upper_cell] not in (None, "rater")
            and not self._canonical_names[lower_cell]
        )
        name = upper_cell if not lower_cell or is_only_upper_canonical else lower_cell
        if self._canonical_names[name] == "rater":
            raise AmbiguousHeaderError("the sheet has a `rater` column too; remove or rename it")
        return ColumnSpec(self._resolve_item_name(name))

    def _resolve_item_name(self, cell: str) -> str:
        """Return the canonical name if `cell` names an item, and otherwise `cell`."""
        return str(self._canonical_names[cell]) if self._is_item(cell) else cell

    def _is_item(self, cell: str) -> bool:
        return self._canonical_names.get(cell, cell) in self._scale.item_names

    def _contains_grades(self, index: int) -> bool:
        return GradeParser(self._scale).contains_grades(self._table.iter_column(index))


def _fill_merged_headings(upper_row: list[str]) -> list[str]:
    """Forward-fill each heading over the empty cells after it, as CSV saves a merged range.

    A heading that is repeated in adjacent cells already spans its range, and is not extended.
    """
    headings, fill_value = [], ""
    for previous_cell, cell in zip(["", *upper_row], upper_row, strict=False):
        if cell:
            fill_value = "" if cell == previous_cell else cell
        headings.append(cell or fill_value)
    return headings
