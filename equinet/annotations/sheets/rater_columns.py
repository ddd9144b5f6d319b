"""Unpivoting a table with a column per item and rater into one with a row per rater."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from equinet.anatomy.scale import Scale
from equinet.annotations.identity import is_aggregate_rater, normalize_identifier
from equinet.annotations.sheets.columns import IMAGE_COLUMN_NAMES
from equinet.annotations.sheets.row import is_missing_or_none
from equinet.errors import EquinetError
from equinet.io.skipped import SkipLog, format_list
from equinet.io.table import TextTable, check_table_size, normalize_header, report_unnamed_columns

# Headings that divide grades by something other than the rater. `0` heads a one-hot column.
_NON_RATER_HEADINGS = frozenset(
    ("left", "right", "before", "after", "pre", "post", "pre_op", "post_op", "score", "grade", "0")
)


class AmbiguousHeaderError(Exception):
    """A header names raters ambiguously. The message gives the cause and the remedy."""


@dataclass(frozen=True)
class ColumnSpec:
    """The interpretation of one column of a table that has raters in its header.

    Attributes:
        name: The column's name in the unpivoted table.
        rater: Whose cells the column contains, or "" if they apply to all raters.
    """

    name: str
    rater: str = ""


def unpivot_rater_columns(
    path: Path,
    table: TextTable,
    rater_columns: Mapping[int, tuple[str, str]],
    scale: Scale,
    skipped: SkipLog,
) -> tuple[TextTable, list[str]]:
    """Return `table` with a row for each rater, and notes on what was assumed.

    Args:
        path: The sheet, for messages.
        table: Has a header of one row.
        rater_columns: The item and the rater of each column of grades, by column index.
        scale: Defines the items.
        skipped: Receives the columns without a header.
    """
    columns = [
        ColumnSpec(*rater_columns.get(index, (name, ""))) for index, name in enumerate(table.header)
    ]
    rows = {row_key: pad_cells(cells, len(columns)) for row_key, cells in table.rows.items()}
    with translate_ambiguity_errors(path, table):
        return unpivot_columns(path, replace(table, rows=rows), columns, scale, skipped)


def unpivot_columns(
    path: Path, table: TextTable, columns: list[ColumnSpec], scale: Scale, skipped: SkipLog
) -> tuple[TextTable, list[str]]:
    """Return `table` with a row for each rater in `columns`, and a note that lists the raters.

    Every row of `table` must have a cell for each of `columns`.

    Raises:
        AmbiguousHeaderError: If `columns` do not give each rater one column per item.
    """
    columns = _normalize_rater_spellings(columns)
    _validate_columns(columns, scale)
    _validate_one_image_per_row(columns, table)
    report_unnamed_columns(replace(table, header=[column.name for column in columns]), skipped)
    raters = [
        rater
        for rater in dict.fromkeys(column.rater for column in columns)
        if rater and not is_aggregate_rater(rater)
    ]
    note = f"The header sets these raters side by side: {format_list(raters)}."
    notes = [_format_tab_prefix(table) + note] if raters else []
    return _build_unpivoted_table(path, table, columns), notes


@contextmanager
def translate_ambiguity_errors(path: Path, table: TextTable) -> Iterator[None]:
    """Re-raise an AmbiguousHeaderError as an EquinetError that names `path` and the tab."""
    try:
        yield
    except AmbiguousHeaderError as error:
        raise EquinetError(
            f"{path}: {_format_tab_prefix(table)}the header seems to set raters side by side, "
            f"but {error}"
        ) from error


def pad_cells(cells: list[str], width: int) -> list[str]:
    """Return `cells` followed by empty cells up to `width`."""
    return cells + [""] * (width - len(cells))


def _format_tab_prefix(table: TextTable) -> str:
    return f"tab {table.tab_name}: " if table.tab_name else ""


def _normalize_rater_spellings(columns: list[ColumnSpec]) -> list[ColumnSpec]:
    """Return `columns` with each rater spelled as in its first column."""
    first_spellings: dict[str, str] = {}
    normalized_columns = []
    for column in columns:
        rater = first_spellings.setdefault(normalize_identifier(column.rater), column.rater)
        normalized_columns.append(ColumnSpec(column.name, rater))
    return normalized_columns


def _validate_columns(columns: list[ColumnSpec], scale: Scale) -> None:
    """Raise unless each grade column has a plausible rater and no rater has a column twice."""
    seen_keys = set()
    for column_number, column in enumerate(columns, start=1):
        name, rater = column.name, column.rater
        if is_missing_or_none(rater) and name in scale.item_names:
            raise AmbiguousHeaderError(
                f"{name!r} in column {column_number} has no rater; name one for each column of "
                "grades"
            )
        if normalize_header(rater) in _NON_RATER_HEADINGS:
            raise AmbiguousHeaderError(
                f"{rater!r} in column {column_number} does not look like a rater; give each photo "
                "a row, with one column for each item and rater"
            )
        key = rater, normalize_header(name)
        if rater and key in seen_keys:
            raise AmbiguousHeaderError(
                f"{rater!r} has {name!r} a second time in column {column_number}; give each rater "
                "a unique name, and write it for each of their columns"
            )
        seen_keys.add(key)


def _validate_one_image_per_row(columns: list[ColumnSpec], table: TextTable) -> None:
    """Raise if a row's column groups name different images: the groups may be days or sites."""
    image_indices = [
        index
        for index, column in enumerate(columns)
        if column.rater and normalize_header(column.name) in IMAGE_COLUMN_NAMES
    ]
    for row_key, cells in table.rows.items():
        if len({cells[index] for index in image_indices} - {""}) > 1:
            raise AmbiguousHeaderError(f"row {row_key} names several photos; give each photo a row")


def _map_output_columns(columns: list[ColumnSpec]) -> tuple[list[str], dict[str, dict[int, int]]]:
    """Return the unpivoted header and, for each rater, a map from output to input column index.

    The map for the rater "" covers the columns that apply to all raters.
    """
    header: list[str] = []
    output_indices: dict[str | int, int] = {}
    index_maps: dict[str, dict[int, int]] = {"": {}}
    for input_index, column in enumerate(columns):
        if is_aggregate_rater(column.rater):
            # Also copied to every rater's row as a user column, so that predictions include it.
            index_maps[""][len(header)] = input_index
            header.append(f"{column.rater}: {column.name}")
        if column.name:
            # Raters' columns of one name share an output column. Other columns are never merged.
            key = normalize_header(column.name) if column.rater else input_index
            if key not in output_indices:
                output_indices[key] = len(header)
                header.append(column.name)
            index_maps.setdefault(column.rater, {})[output_indices[key]] = input_index
    return header, index_maps


def _build_unpivoted_table(path: Path, table: TextTable, columns: list[ColumnSpec]) -> TextTable:
    """Emit a row for each rater with a non-empty cell, or one row without a rater if none has."""
    header, index_maps = _map_output_columns(columns)
    shared_index_map = index_maps.pop("")
    rows: dict[int | str, list[str]] = {}
    for row_key, cells in table.rows.items():
        raters = [
            rater
            for rater, index_map in index_maps.items()
            if any(cells[index] for index in index_map.values())
        ]
        for rater in raters or [""]:
            index_map = shared_index_map | index_maps.get(rater, {})
            output_cells = [
                cells[index_map[index]] if index in index_map else ""
                for index in range(len(header))
            ]
            output_key = f"{row_key}, rater {rater}" if rater else row_key
            rows[output_key] = [*output_cells, rater, *cells[len(columns) :]]
        check_table_size(path, len(rows), len(header))
    return TextTable([*header, "rater"], rows, table.tab_name)
