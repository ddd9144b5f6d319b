"""Round-trip the values of exported rows that Label Studio does not display.

The export stores each row's other cells and its hidden points in the task's `data`, which Label
Studio returns unchanged. The import merges them with the corrected heads.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from equinet.annotations.diagnostics import ImportDiagnostics
from equinet.annotations.field_parsing import (
    JsonObject,
    convert_attributes_to_cells,
    parse_coordinates,
)
from equinet.annotations.head_annotation import HeadAnnotation, Keypoint
from equinet.annotations.sheets.columns import PREDICTION_COLUMNS

PASSTHROUGH_KEY = "equinet"
"""The key of the passthrough rows in a task's `data`."""
BOXED_ROW_PREFIX = "head"
"""The prefix of the id of a row that was exported with a box. The box's region has the same id."""


def parse_passthrough_rows(
    image_annotation: HeadAnnotation, task_data: JsonObject
) -> dict[str, HeadAnnotation]:
    """Return the rows in `task_data` by id, as copies of `image_annotation` with their values."""
    rows = {}
    for row_id, entry in task_data.get(PASSTHROUGH_KEY, {}).items():
        cells = convert_attributes_to_cells(entry.get("cells", {}))
        hidden_points = {}
        for name, position in entry.get("hidden", {}).items():
            x, y = parse_coordinates(position).reshape(2).tolist()
            hidden_points[name] = Keypoint(x, y, visible=False)
        rows[row_id] = replace(image_annotation, cells=cells, points=hidden_points)
    return rows


def merge_passthrough_rows(
    heads: Sequence[HeadAnnotation],
    rows: Mapping[str, HeadAnnotation],
    has_results: bool,
    diagnostics: ImportDiagnostics,
) -> list[HeadAnnotation]:
    """Return `heads` with the values of their rows, followed by the rows that never had a box.

    Args:
        heads: The heads of one annotation of a task. They are modified in place.
        rows: The task's passthrough rows, by id.
        has_results: Whether the file contains the task's shapes. If so, unused rows are reported.
        diagnostics: Receives the unused rows.
    """
    unmatched_rows = dict(rows)
    unmatched_heads = []
    for head in heads:
        if head.region_id and (row := unmatched_rows.pop(head.region_id, None)):
            head.cells = row.cells | head.cells
            head.points = row.points | head.points
        else:
            unmatched_heads.append(head)
    if len(unmatched_rows) == len(unmatched_heads) == 1:
        row_id, row = unmatched_rows.popitem()
        _merge_sole_unmatched_row(unmatched_heads[0], row, row_id.startswith(BOXED_ROW_PREFIX))

    unboxed_rows = [
        row for row_id, row in unmatched_rows.items() if not row_id.startswith(BOXED_ROW_PREFIX)
    ]
    if any(head.has_geometry for head in heads):
        unboxed_rows = [row for row in unboxed_rows if row.cells.get("status") != "no_head"]
    elif unboxed_rows:
        # The rows replace the placeholder of an image without heads, unless it has real values.
        heads = [head for head in heads if head.cells.keys() - {"label_source", "rater"}]
    for row in unmatched_rows.values():
        if has_results and row not in unboxed_rows:
            reason = "it was replaced in Label Studio"
            diagnostics.skipped.record_skip("exported row", row.image_name, reason)
    return [*heads, *unboxed_rows]


def _merge_sole_unmatched_row(head: HeadAnnotation, row: HeadAnnotation, row_had_box: bool) -> None:
    if row_had_box or head.has_geometry:
        # The box was redrawn, or drawn where none was detected. The animal is still the row's,
        # but the predictions do not apply to the new box.
        head.cells = _remove_prediction_cells(row.cells) | head.cells
    else:
        head.cells = head.cells | row.cells
        head.points = row.points


def _remove_prediction_cells(cells: Mapping[str, str]) -> dict[str, str]:
    prediction_columns = {*PREDICTION_COLUMNS, "status"}
    for column in cells:
        if column.endswith("_conf"):
            prediction_columns |= {column, f"{column.removesuffix('_conf')}_score"}
    return {column: value for column, value in cells.items() if column not in prediction_columns}
