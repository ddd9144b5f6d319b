"""Parsing the cells of one row of a native sheet into a record."""

import math
import re
import unicodedata
from collections.abc import Mapping
from itertools import filterfalse
from pathlib import Path

import numpy as np

from equinet.anatomy.head import MIN_VISIBLE_CONFIDENCE, Head
from equinet.anatomy.pose import Pose
from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.identity import (
    is_aggregate_rater,
    is_ditto,
    is_placeholder,
    is_scientific_notation,
    normalize_species,
)
from equinet.annotations.records import Record, Split, ValidationIssue
from equinet.annotations.sheets import columns
from equinet.geometry import boxes
from equinet.geometry.arrays import FloatArray, is_finite_point
from equinet.io.table import normalize_header

_MISSING_VALUE_MARKERS = frozenset(
    ("", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null")
)
LABEL_SOURCES = {name: name for name in ("observer", "model", "drawn")}
STATUSES = {name: name for name in ("ok", "no_head", "unmatched", "unreadable")}
_SPLITS_BY_NAME = {split.value: split for split in Split} | {
    "training": Split.TRAIN,
    "valid": Split.VAL,
    "validation": Split.VAL,
    "testing": Split.TEST,
}
POSES_BY_NAME = (
    {pose.value: pose for pose in Pose}
    | {"_".join(reversed(pose.split("_"))): pose for pose in Pose}
    | {"front": Pose.FRONTAL, "left_side": Pose.PROFILE_LEFT, "right_side": Pose.PROFILE_RIGHT}
)
_MIN_LANDMARK_COUNT = 3
_MAX_ABSOLUTE_VALUE = 1e15
_MIN_EXTENT_PX = 2.0  # A smaller box or set of landmarks suggests normalized coordinates.
_PIXEL_UNITS_HINT = "coordinates must be pixels, not fractions of the photo from 0 to 1"
_SPREADSHEET_ERROR_PATTERN = re.compile(r"#[A-Z][A-Z/0_-]+[!?]|Err:\d{3}")


def is_missing_value(cell: str) -> bool:
    """Return whether `cell` marks a missing value in any column. `none` may be a grade or class."""
    return cell.casefold() in _MISSING_VALUE_MARKERS


def is_missing_or_none(cell: str) -> bool:
    """Return whether `cell` marks a missing value in a column where `none` is not a value."""
    return is_missing_value(cell) or cell.casefold() == "none"


def is_spreadsheet_error(cell: str) -> bool:
    """Return whether `cell` is a formula's error value, such as `#DIV/0!`."""
    return bool(_SPREADSHEET_ERROR_PATTERN.fullmatch(cell))


def parse_number(cell: str) -> float:
    """Parse a number with a decimal point or a decimal comma, or raise ValueError."""
    return float(cell.replace(",", ".").replace("\u2212", "-"))


class RowParser:
    """Parses the cells of one row. An invalid cell is reported to `issues`, and nothing is raised.

    Args:
        source_location: The sheet path and row number, for messages.
        cells: The cells by canonical column name. The attribute omits missing values.
        user_columns: The cells of the user columns, by header.
        issues: Receives the row's issues.
    """

    def __init__(
        self,
        source_location: str,
        cells: Mapping[str, str],
        user_columns: dict[str, str],
        issues: list[ValidationIssue],
    ) -> None:
        self.source_location = source_location
        self.user_columns = user_columns
        self.issues = issues
        self.cells = {name: cell for name, cell in cells.items() if not is_missing_or_none(cell)}
        for column, cell in cells.items():
            if is_spreadsheet_error(cell):
                del self.cells[column]
                self.report_issue(
                    column,
                    f"{cell!r} is a formula that gave no value; mend or clear it, "
                    "and save the sheet from a spreadsheet program",
                )

    def report_issue(self, column: str, message: str) -> None:
        """Append an issue in `column` of this row to `issues`."""
        self.issues.append(ValidationIssue(self.source_location, column, message))

    def parse_record(
        self, base_directory: Path, scheme: Scheme, scale: Scale, default_label_source: str
    ) -> Record | None:
        """Return the row's record, or None if it has no valid image path.

        Args:
            base_directory: The directory that image and mask paths are relative to.
            scheme: Defines the landmark columns.
            scale: Defines the grade columns.
            default_label_source: Applies if the row has no `label_source` cell.
        """
        status = self.parse_choice("status", STATUSES)
        if "image" not in self.cells:
            self.report_issue("image", "is empty; name the photo or delete the row")
            return None
        head = self.parse_head(scheme, scale)
        if "\0" in self.cells["image"] + self.cells.get("mask", ""):
            self.report_issue("image", "holds a NUL character, which no file's name can")
            return None
        if status == "unreadable":
            self.report_issue(
                "status", "the photo was unreadable; delete the row, or clear this cell"
            )
        if status == "no_head" and (head.box is not None or head.grades is not None):
            self.report_issue(
                "status", "says no_head, yet the row has labels; clear one or the other"
            )
        image_name = self.cells["image"].replace("\\", "/")
        mask_name = self.cells.get("mask", "").replace("\\", "/")
        rater = self.parse_identifier("rater")
        user_columns = self.user_columns
        if is_aggregate_rater(rater):
            items = [item for item in scale.item_names if item in self.cells]
            user_columns = user_columns | {f"{rater}: {item}": self.cells[item] for item in items}
        return Record(
            image_path=base_directory / image_name,
            name=image_name,
            source_location=self.source_location,
            head=head,
            animal_id=self.parse_animal_id(),
            species=normalize_species(self.parse_identifier("species")),
            split=self.parse_choice("split", _SPLITS_BY_NAME),
            moment_id=self.parse_identifier("moment_id"),
            mask_path=base_directory / mask_name if mask_name else None,
            is_background=status == "no_head",
            label_source=self.parse_choice("label_source", LABEL_SOURCES) or default_label_source,
            user_columns=user_columns,
            rater=rater,
            clip_id=self.parse_clip_id(),
        )

    def parse_head(self, scheme: Scheme, scale: Scale) -> Head:
        """Return the row's labels. A missing box defaults to the bounding box of the landmarks."""
        pose = self.parse_choice("pose", POSES_BY_NAME)
        box = self.parse_box()
        landmarks = self.parse_landmarks(scheme)
        if landmarks is not None and not scheme.has_shared_points and "pose" not in self.cells:
            self.report_issue(
                "pose", f"is needed: the points of scheme {scheme.name} differ by view"
            )
        if landmarks is not None and pose and pose.view not in scheme.views:
            self.report_issue(
                "pose", f"scheme {scheme.name} has no {pose.view} view, so no points in it"
            )
        if box is None and landmarks is not None:
            box = boxes.compute_bounding_box(landmarks)
        grades = np.array([self.parse_grade(name, scale.max_grade) for name in scale.item_names])
        # Confidences tell an evaluation that equinet predicted the row.
        box_conf, pose_conf = (
            self.parse_float(name) if name in self.cells else None
            for name in ("head_conf", "pose_conf")
        )
        grade_conf = np.array([self.parse_float(f"{name}_conf") for name in scale.item_names])
        return Head(
            box,
            pose,
            landmarks,
            None if np.isnan(grades).all() else grades,
            box_conf,
            pose_conf,
            grade_conf=None if np.isnan(grade_conf).all() else grade_conf,
        )

    def parse_choice[T](self, column: str, choices: Mapping[str, T]) -> T | None:
        """Look up the normalized cell in `choices`. Return None if it is missing or invalid."""
        cell = self.cells.get(column)
        if cell is not None and normalize_header(cell) not in choices:
            choice_list = ", ".join(dict.fromkeys(map(str, choices.values())))
            self.report_issue(column, f"{cell!r} is not one of {choice_list}")
        return choices.get(normalize_header(cell or ""))

    def parse_identifier(self, column: str) -> str | None:
        """Return the cell in Unicode NFC form, or None if it is missing."""
        return self._parse_identifier_cell(column, self.cells.get(column, ""))

    def parse_clip_id(self) -> str | None:
        """Return the `clip_id` cell, which is stored in `user_columns`."""
        cells = (
            cell
            for name, cell in self.user_columns.items()
            if normalize_header(name) == columns.CLIP_ID_COLUMN
        )
        return self._parse_identifier_cell(
            columns.CLIP_ID_COLUMN, next(filterfalse(is_missing_or_none, cells), "")
        )

    def _parse_identifier_cell(self, column: str, cell: str) -> str | None:
        if is_ditto(cell):
            self.report_issue(
                column, f"{cell!r} refers to another row; write the value in every row"
            )
        # An accent has two Unicode encodings, which must compare equal.
        return unicodedata.normalize("NFC", cell) or None

    def parse_animal_id(self) -> str | None:
        """Return the `animal_id` cell, and report a value that several animals may share."""
        animal_id = self.parse_identifier("animal_id")
        if animal_id and is_placeholder(animal_id) and not is_ditto(animal_id):
            self.report_issue(
                "animal_id",
                f"{animal_id!r} names no animal, and would make one of all such rows; give the "
                "animal's own id, or clear the cell",
            )
        elif animal_id and is_scientific_notation(animal_id):
            self.report_issue(
                "animal_id",
                f"{animal_id!r} is a long number, such as a microchip's, that a spreadsheet has "
                "rounded, so animals share it; format the column as text and enter the ids again",
            )
        return animal_id

    def parse_float(self, column: str) -> float:
        """Return the number in `column`, or NaN if it is missing or invalid."""
        if (cell := self.cells.get(column)) is None:
            return math.nan
        try:
            if abs(value := parse_number(cell)) < _MAX_ABSOLUTE_VALUE:
                return value
        except ValueError:
            pass
        self.report_issue(column, f"{cell!r} is not a number")
        return math.nan

    def parse_grade(self, column: str, max_grade: int) -> float:
        """Return a whole grade from 0 to `max_grade`, or NaN.

        -1 means "not graded". An aggregate rater's fractional grade gives NaN without an issue.
        """
        value = self.parse_float(column)
        if value in range(max_grade + 1):
            return value
        is_average = 0 < value < max_grade and is_aggregate_rater(self.cells.get("rater"))
        if value != -1 and not math.isnan(value) and not is_average:
            remedy = f"use 0 to {max_grade}, or leave it empty"
            if value == max_grade + 1:
                remedy += "; if the sheet is coded from 1, lower every grade"
            self.report_issue(column, f"{self.cells[column]!r} is not a grade: {remedy}")
        return math.nan

    def parse_box(self) -> FloatArray | None:
        """Return the box as (x0, y0, x1, y1) in pixels, or None if it is missing or malformed."""
        box = np.array([self.parse_float(column) for column in columns.BOX_COLUMNS])
        if np.isnan(box).all():
            return None
        if not (boxes.compute_box_size(box) > 0).all():
            self.report_issue("box_x0", "a box needs all four numbers, with x0 < x1 and y0 < y1")
            return None
        if boxes.compute_long_side(box) < _MIN_EXTENT_PX:
            self.report_issue(
                "box_x0", f"the box is under {_MIN_EXTENT_PX:g} pixels wide: {_PIXEL_UNITS_HINT}"
            )
        return box

    def parse_landmarks(self, scheme: Scheme) -> FloatArray | None:
        """Return (points, 2) pixel coordinates with NaN for hidden points, or None if unusable."""
        if not any(column.endswith(("_x", "_y")) for column in self.cells):
            return None
        points = self._parse_visible_points(scheme)
        visible_count = is_finite_point(points).sum()
        if not visible_count:
            return None
        bounding_box = boxes.compute_bounding_box(points)
        has_area = (boxes.compute_box_size(bounding_box) > 0).all()
        if visible_count < _MIN_LANDMARK_COUNT or not has_area:
            self.report_issue(
                "",
                f"landmarks need {_MIN_LANDMARK_COUNT} or more points that span an area; add or "
                "clear them",
            )
            return None
        if boxes.compute_long_side(bounding_box) < _MIN_EXTENT_PX:
            self.report_issue(
                "", f"the landmarks span under {_MIN_EXTENT_PX:g} pixels: {_PIXEL_UNITS_HINT}"
            )
        return points

    def _parse_visible_points(self, scheme: Scheme) -> FloatArray:
        """Return (points, 2) pixel coordinates, with NaN for hidden and invalid points."""
        values = np.array(
            [
                [self.parse_float(f"{point_name}_{suffix}") for suffix in ("x", "y", "conf")]
                for point_name in scheme.point_names
            ]
        )
        points, confidences = values[:, :2], values[:, 2]
        for point_index in np.flatnonzero(np.isnan(points).sum(axis=1) == 1):
            self.report_issue(
                f"{scheme.point_names[point_index]}_x", "a point needs both x and y, or neither"
            )
        is_hidden = (confidences < MIN_VISIBLE_CONFIDENCE) | (points == -1).all(axis=1)
        points[is_hidden | ~is_finite_point(points)] = np.nan
        origin_indices = np.flatnonzero((points == 0).all(axis=1))
        if len(origin_indices):
            self.report_issue(
                f"{scheme.point_names[origin_indices[0]]}_x",
                f"{len(origin_indices)} point(s) lie at 0,0, the corner of the photo; if they are "
                "hidden, leave their cells empty",
            )
            points[origin_indices] = np.nan
        return points
