"""Write imported rows as a native dataset, and convert native rows for export."""

import math
from collections.abc import Sequence
from pathlib import Path

import yaml

from equinet.anatomy.definitions import list_builtin_definitions
from equinet.anatomy.head import MIN_VISIBLE_CONFIDENCE
from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.head_annotation import HeadAnnotation, Keypoint
from equinet.annotations.sheets import columns
from equinet.annotations.sheets.row import POSES_BY_NAME, RowParser
from equinet.io.files import format_relative_path, write_text
from equinet.io.table import Cell, format_cell, open_table_writer

_POINT_COLUMN_SUFFIXES = ("x", "y", "conf")
_MISSING_POINT = (-1, -1)


def write_native_dataset(
    rows: Sequence[RowParser],
    scheme: Scheme,
    scale: Scale,
    label_source: str | None,
    output_directory: Path,
) -> None:
    """Write labels.csv and dataset.yaml, and a copy of `scheme` or `scale` if it is not built in.

    Args:
        rows: Validated rows, whose `image` cells are absolute paths.
        scheme: The scheme of the point columns.
        scale: The scale of the grade columns.
        label_source: The dataset's default `label_source`, if any.
        output_directory: Image paths are written relative to this directory.
    """
    _write_dataset_config(scheme, scale, label_source, output_directory)
    point_columns = columns.list_landmark_columns(scheme, _POINT_COLUMN_SUFFIXES)
    geometry_columns = [*columns.BOX_COLUMNS, *point_columns]
    numeric_columns = {*geometry_columns, *columns.PREDICTION_COLUMNS, *scale.item_names} - {"note"}
    header = _build_header(rows, scale, geometry_columns)
    with open_table_writer(output_directory / "labels.csv", header) as write_row:
        for row in rows:
            cells: dict[str, Cell] = {**row.user_columns, **row.cells}
            for column in numeric_columns & row.cells.keys():
                if not math.isnan(value := row.parse_float(column)):
                    cells[column] = value
            cells["image"] = format_relative_path(Path(row.cells["image"]), output_directory)
            write_row(cells)


def convert_row_to_annotation(row: RowParser, scheme: Scheme, scale: Scale) -> HeadAnnotation:
    """Return the points and cells of `row`, including hidden points but not the box.

    Confidences, grades and the pose are converted to their canonical spelling.
    """
    geometry_columns = {*columns.BOX_COLUMNS, *columns.list_landmark_columns(scheme)}
    cells = {k: v for k, v in (row.user_columns | row.cells).items() if k not in geometry_columns}
    for column in row.cells:
        if column.endswith("_conf"):
            cells[column] = format_cell(row.parse_float(column))
    for item_name in scale.item_names:
        if item_name in row.cells:
            cells[item_name] = format_cell(row.parse_grade(item_name, scale.max_grade))
    cells["pose"] = row.parse_choice("pose", POSES_BY_NAME) or ""

    points = {}
    for name in scheme.point_names:
        x, y, confidence = (row.parse_float(f"{name}_{end}") for end in _POINT_COLUMN_SUFFIXES)
        if math.isfinite(x + y) and (x, y) != _MISSING_POINT:
            is_hidden = confidence < MIN_VISIBLE_CONFIDENCE  # False for NaN.
            points[name] = Keypoint(x, y, visible=not is_hidden)
    cells = {column: value for column, value in cells.items() if value}
    return HeadAnnotation(row.cells["image"], row.source_location, points=points, cells=cells)


def _write_dataset_config(
    scheme: Scheme, scale: Scale, label_source: str | None, output_directory: Path
) -> None:
    config = {"label_source": label_source} if label_source else {}
    for kind, scheme_or_scale in (("scheme", scheme), ("scale", scale)):
        name = scheme_or_scale.name
        has_builtin_name = name in list_builtin_definitions(kind)
        if has_builtin_name and scheme_or_scale == type(scheme_or_scale).load(name):
            config[kind] = name
        else:
            config[kind] = f"{kind}.yaml"
            definition_text = yaml.safe_dump(scheme_or_scale.definition, sort_keys=False)
            write_text(output_directory / config[kind], definition_text)
    write_text(output_directory / "dataset.yaml", yaml.safe_dump(config))


def _build_header(
    rows: Sequence[RowParser], scale: Scale, geometry_columns: Sequence[str]
) -> list[str]:
    """Order the columns in `rows`: metadata, pose and grades, then others, then box and points."""
    used_columns = dict.fromkeys(name for row in rows for name in (*row.user_columns, *row.cells))
    label_columns = (*columns.METADATA_COLUMNS, "pose", *scale.item_names)
    leading_columns = [name for name in label_columns if name in used_columns]
    trailing_columns = [name for name in geometry_columns if name in used_columns]
    other_columns = [name for name in used_columns if name not in trailing_columns]
    header = ["image", "animal_id", *leading_columns, *other_columns, *trailing_columns]
    return list(dict.fromkeys(header))
