"""Map the attribute and point names of imported annotations to the native sheet's columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from equinet.anatomy.definitions import list_builtin_definitions
from equinet.anatomy.head import MIN_VISIBLE_CONFIDENCE
from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.deeplabcut import INDIVIDUAL_NAME_COLUMN
from equinet.annotations.diagnostics import ImportDiagnostics
from equinet.annotations.head_annotation import HeadAnnotation, Keypoint
from equinet.annotations.ordered_points import has_nonzero_area
from equinet.annotations.sheets import columns
from equinet.annotations.sheets.row import STATUSES, RowParser, is_missing_or_none
from equinet.errors import EquinetError
from equinet.geometry.arrays import is_finite_point
from equinet.io.skipped import format_list
from equinet.io.table import MAX_COLUMNS, format_cell, normalize_header


@dataclass(frozen=True)
class ColumnMapping:
    """Converts annotations to validated rows of the native sheet.

    Attributes:
        scheme: Defines the point columns.
        scale: Defines the grade columns.
        rename_map: New names for points and attributes. An empty name drops the entry.
        native_columns: The native column of each attribute that has one, by its new name.
    """

    scheme: Scheme
    scale: Scale
    rename_map: Mapping[str, str]
    native_columns: Mapping[str, str]

    @classmethod
    def from_annotations(
        cls,
        annotations: Sequence[HeadAnnotation],
        rename_map: Mapping[str, str],
        scheme: Scheme | None,
        scale: Scale | None,
    ) -> ColumnMapping:
        """Match the attributes of `annotations`, and infer `scheme` and `scale` if they are None.

        Raises:
            EquinetError: If there are more attributes than a sheet can have columns.
        """
        rename_map = {INDIVIDUAL_NAME_COLUMN: "animal_id", **rename_map}
        attribute_names = dict.fromkeys(name for head in annotations for name in head.cells)
        # With `image` in the header, an attribute named `file` or `photo` remains a user column.
        header = [*(rename_map.get(name, name) for name in attribute_names), "image"]
        if len(header) > MAX_COLUMNS:
            raise EquinetError(
                f"the labels have {len(attribute_names):,} attributes, which exceeds the limit of "
                f"{MAX_COLUMNS:,} columns"
            )
        scheme = scheme or _infer_scheme(annotations, header, rename_map)
        scale = scale or columns.infer_scale(header, scheme, None, Path())
        matches = dict(zip(header, columns.match_columns(header, scheme, scale), strict=True))
        statuses = (normalize_header(head.cells.get("status", "")) for head in annotations)
        if not any(status in STATUSES for status in statuses):
            matches.pop("status", None)  # A user column, with values such as `reviewed`.
        native_columns = {name: column for name, column in matches.items() if column}
        return cls(scheme, scale, rename_map, native_columns)

    def rename_columns(
        self, annotations: Sequence[HeadAnnotation], diagnostics: ImportDiagnostics
    ) -> list[HeadAnnotation]:
        """Return copies of `annotations` whose `cells` have the output column names.

        An image-level animal id, pose or grade is dropped if the image has several heads.
        """
        per_head_columns = {"animal_id", "pose", *self.scale.item_names}
        renamed_annotations = []
        for annotation in annotations:
            cells = {}
            for original_name, value in annotation.cells.items():
                new_name = self.rename_map.get(original_name, original_name)
                column = self.native_columns.get(new_name, new_name)
                is_missing = column in self.native_columns.values() and is_missing_or_none(value)
                if original_name in annotation.image_level_columns and column in per_head_columns:
                    reason = f"`{column}` was given for a whole photo, which has several heads"
                    diagnostics.skipped.record_skip("value", annotation.image_name, reason)
                elif column and not is_missing:
                    cells[column] = value
            renamed_annotations.append(replace(annotation, cells=cells))
        return renamed_annotations

    def build_rows(
        self, annotations: Sequence[HeadAnnotation], diagnostics: ImportDiagnostics
    ) -> list[RowParser]:
        """Convert the output of `rename_columns` to sheet rows, and validate them.

        Issues are recorded in `diagnostics` under each annotation's `source_location`.
        """
        rows = []
        unknown_point_locations: dict[str, str] = {}
        for annotation in annotations:
            points, unknown_names = self._match_points(annotation, diagnostics)
            unknown_point_locations |= dict.fromkeys(unknown_names, annotation.source_location)
            if _is_degenerate(points.values()):
                reason = "a head needs three points that span an area; its other labels are kept"
                diagnostics.skipped.record_skip("point set", annotation.image_name, reason)
                points = {}
            rows.append(self._build_row(annotation, points, diagnostics))
        if unknown_point_locations:
            diagnostics.add_issue(
                next(iter(unknown_point_locations.values())),
                f"{format_list(list(unknown_point_locations))}: not points of scheme "
                f"{self.scheme.name}; give --rename OLD=NEW for each, --rename OLD= to drop it, "
                "or a custom --scheme",
            )
        return rows

    @cached_property
    def _point_names_by_normalized_name(self) -> dict[str, str]:
        return {normalize_header(name): name for name in self.scheme.point_names}

    def _match_points(
        self, annotation: HeadAnnotation, diagnostics: ImportDiagnostics
    ) -> tuple[dict[str, Keypoint], list[str]]:
        """Return the points by the scheme's names, and the names that the scheme lacks."""
        points: dict[str, Keypoint] = {}
        unknown_names = []
        for original_name, point in annotation.points.items():
            normalized_name = normalize_header(self.rename_map.get(original_name, original_name))
            point_name = self._point_names_by_normalized_name.get(normalized_name)
            if point_name is None:
                if normalized_name:  # An empty name means that `--rename` dropped the point.
                    unknown_names.append(original_name)
            elif points.setdefault(point_name, point) is not point:
                message = f"two of its points map to {point_name}"
                diagnostics.add_issue(annotation.source_location, message)
        return points, unknown_names

    def _build_row(
        self,
        annotation: HeadAnnotation,
        points: Mapping[str, Keypoint],
        diagnostics: ImportDiagnostics,
    ) -> RowParser:
        native_columns = {*self.native_columns.values(), "pose", "label_source"}
        cells = {k: v for k, v in annotation.cells.items() if k in native_columns}
        user_cells = {k: v for k, v in annotation.cells.items() if k not in native_columns}
        if annotation.box is not None:
            box_cells = map(format_cell, annotation.box.tolist())
            cells.update(zip(columns.BOX_COLUMNS, box_cells, strict=True))
        location = annotation.source_location
        attribute_parser = RowParser(location, cells, user_cells, diagnostics.issues)
        for name, point in points.items():
            cells |= _build_point_cells(name, point, attribute_parser.parse_float(f"{name}_conf"))
        row = RowParser(
            location, cells | {"image": annotation.image_path}, user_cells, diagnostics.issues
        )
        row.parse_record(Path(), self.scheme, self.scale, "observer")  # Records the row's issues.
        return row


def _infer_scheme(
    annotations: Sequence[HeadAnnotation], header: Sequence[str], rename_map: Mapping[str, str]
) -> Scheme:
    """Infer the scheme from the point names, or else from the counts of ordered points."""
    point_names = {rename_map.get(name, name) for head in annotations for name in head.points}
    point_counts = {
        len(head.ordered_points) for head in annotations if head.ordered_points is not None
    }
    schemes_matching_count = (
        scheme
        for scheme in map(Scheme.load, list_builtin_definitions("scheme"))
        if point_counts & {len(layout.points) for layout in scheme.views.values()}
    )
    header_with_points = [*header, *(f"{name}_x" for name in point_names)]
    return columns.infer_scheme(header_with_points, next(schemes_matching_count, None), Path())


def _is_degenerate(points: Iterable[Keypoint]) -> bool:
    """Return whether there are visible `points`, but too few or too close for a valid row."""
    coordinates = np.array([point[:2] for point in points if point.visible]).reshape(-1, 2)
    coordinates = coordinates[is_finite_point(coordinates)].round(3)  # The sheet's precision.
    return len(coordinates) > 0 and not has_nonzero_area(coordinates)


def _build_point_cells(name: str, point: Keypoint, confidence: float) -> dict[str, str]:
    """Return the point's cells, with `<name>_conf` only if `confidence` contradicts its visibility.

    A model's `confidence` (NaN if absent) is thus preserved unless the visibility was edited.
    """
    cells = {f"{name}_x": format_cell(float(point.x)), f"{name}_y": format_cell(float(point.y))}
    was_visible = not confidence < MIN_VISIBLE_CONFIDENCE  # True for NaN.
    if was_visible != point.visible:
        cells[f"{name}_conf"] = "1" if point.visible else "0"
    return cells
