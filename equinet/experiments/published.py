"""Tables that show the published metrics next to the measured ones."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from equinet.reports.tables import Table

PUBLISHED_METRICS_NOTE = (
    "Figures in square brackets are the published ones. They are from other data, and are no "
    "measure of these models."
)
_PUBLISHED_TABLES: dict[str, dict[str, list[float | None]]] = yaml.safe_load(
    Path(__file__).with_suffix(".yaml").read_bytes()
)
_DESCRIPTOR_COLUMNS = ("sift", "hog", "lbp", "vgg16")
# The other published tables have the same column order as the measured ones.
_PUBLISHED_COLUMNS = {
    "IV": _DESCRIPTOR_COLUMNS,
    "V": ("min", "mean", "weighted"),
    "IX": _DESCRIPTOR_COLUMNS,
}


def build_table_with_published(
    table_key: str,
    title: str,
    columns: Sequence[str],
    cells_by_row: Mapping[str, Sequence[str]],
    note: str = "",
) -> Table:
    """Build a table in which each measured value is followed by the published one in brackets.

    Args:
        table_key: Key of the published table in published.yaml.
        title: Title of the table.
        columns: Column names, without the leading column of row names.
        cells_by_row: Formatted values by row name. A row whose cells are all empty is omitted.
        note: Text below the table.
    """
    published_columns = _PUBLISHED_COLUMNS.get(table_key, columns)
    rows = []
    for row_name, measured_cells in cells_by_row.items():
        if not any(measured_cells):
            continue
        published_row = _PUBLISHED_TABLES[table_key].get(row_name, ())
        published_by_column = dict(zip(published_columns, published_row, strict=False))
        cells = [
            _format_cell(measured_cell, published_by_column.get(column))
            for column, measured_cell in zip(columns, measured_cells, strict=True)
        ]
        rows.append([row_name, *cells])
    return Table(title, ["", *columns], rows, note)


def _format_cell(measured_cell: str, published_value: float | None) -> str:
    cell = measured_cell or "-"
    return cell if published_value is None else f"{cell} [{published_value:.2f}]"
