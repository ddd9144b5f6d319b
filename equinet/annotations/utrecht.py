"""Reader for the directory layout of the Utrecht dataset (Hummel et al. 2020)."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from equinet.anatomy.pose import Pose
from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.diagnostics import ImportDiagnostics
from equinet.annotations.head_annotation import HeadAnnotation
from equinet.annotations.identity import is_placeholder, normalize_identifier
from equinet.annotations.ordered_points import assign_point_names
from equinet.annotations.point_files import read_points
from equinet.annotations.sheets.columns import match_columns
from equinet.annotations.sheets.reader import Sheet
from equinet.annotations.sheets.row import POSES_BY_NAME, is_missing_or_none, parse_number
from equinet.errors import EquinetError
from equinet.io.discovery import find_files, find_images
from equinet.io.table import WORKBOOK_SUFFIXES, TextTable, normalize_header, read_rows, read_table

IMAGE_DIRECTORY_NAME = "all_images_together"
LANDMARK_DIRECTORY_NAME = "all_landmarks_together"
POSE_SHEET_NAME = "ALL_POSITIONS.xlsx"
_LAST_HORSE_IMAGE_NUMBER = 1856  # Images with higher numbers show donkeys.
_IMAGE_NUMBER_HEADERS = ("photonumber", "photo_number")


@dataclass(frozen=True)
class PoseSheetRow:
    """A row of the pose sheet.

    Attributes:
        pose: Left and right may be swapped relative to equinet's convention.
        hidden_indices: Zero-based indices of the points that the sheet lists as missing.
    """

    pose: Pose
    hidden_indices: tuple[int, ...]


class _ScoreRow(NamedTuple):
    source_location: str
    cells: dict[str, str]


def is_utrecht_directory(directory: Path) -> bool:
    """Return whether `directory` contains any of the layout's subdirectories, or its pose sheet."""
    names = (IMAGE_DIRECTORY_NAME, LANDMARK_DIRECTORY_NAME, POSE_SHEET_NAME)
    return any((directory / name).exists() for name in names)


def read_utrecht(
    directory: Path, score_sheet_path: Path | None, diagnostics: ImportDiagnostics
) -> list[HeadAnnotation]:
    """Return an annotation for each score row of each image, or one for an image without scores.

    Args:
        directory: The root of the dataset.
        score_sheet_path: By default, the only workbook in `directory` besides the pose sheet.
        diagnostics: Receives the issues, and the entries that match no image.
    """
    image_directory = directory / IMAGE_DIRECTORY_NAME
    if not image_directory.is_dir():
        raise EquinetError(f"{image_directory} does not exist: put the data set's photos there")
    pose_sheet_path = directory / POSE_SHEET_NAME
    pose_rows = read_pose_sheet(pose_sheet_path, diagnostics) if pose_sheet_path.exists() else {}
    image_files = list(find_images(image_directory, skipped=diagnostics.skipped))
    image_paths = _index_by_image_number(image_files, diagnostics)
    point_directory = directory / LANDMARK_DIRECTORY_NAME
    point_files = list(find_files(point_directory, [".txt"], diagnostics.skipped))
    point_paths = _index_by_image_number(point_files, diagnostics)

    annotations = _read_heads(image_paths, point_paths, pose_rows, diagnostics)
    assign_point_names(list(annotations.values()), Scheme.load("utrecht"), diagnostics)
    _assign_missing_poses(annotations, pose_rows, diagnostics)

    score_sheet_path = score_sheet_path or _find_score_sheet(directory, diagnostics)
    score_rows = _read_score_rows(score_sheet_path, diagnostics) if score_sheet_path else {}
    for kind, image_numbers in (
        ("pose", pose_rows.keys()),
        ("point file", point_paths.keys()),
        ("score row", score_rows.keys()),
    ):
        for image_number in sorted(image_numbers - image_paths.keys()):
            diagnostics.skipped.record_skip(kind, image_number, "no photo has its number")
    return [
        _merge_score_row(annotation, image_number, row)
        for image_number, annotation in annotations.items()
        for row in score_rows.get(image_number, [_ScoreRow(annotation.source_location, {})])
    ]


def read_pose_sheet(path: Path, diagnostics: ImportDiagnostics) -> dict[int, PoseSheetRow]:
    """Return the rows that have a pose, by image number. Invalid rows go to `diagnostics`."""
    pose_rows: dict[int, PoseSheetRow] = {}
    for row_number, (number_cell, *cells) in read_rows(path).items():
        if not any(cells):
            continue
        location = f"{path}, row {row_number}"
        with diagnostics.record_entry_errors(location, "row of number, pose and missing points"):
            pose_cell, *point_cells = cells
            pose = POSES_BY_NAME.get(normalize_header(pose_cell))
            if pose is None:
                raise ValueError(f"{pose_cell!r} is not a pose")
            hidden_indices = tuple(_parse_integer(cell) - 1 for cell in point_cells if cell)
            row = PoseSheetRow(pose, hidden_indices)
            if pose_rows.setdefault(_parse_integer(number_cell), row) != row:
                raise ValueError(f"it conflicts with an earlier row for photo {number_cell}")
    return pose_rows


def _parse_integer(cell: str) -> int:
    value = parse_number(cell)
    if not value.is_integer():
        raise ValueError(f"{cell!r} is not an integer")
    return int(value)


def _index_by_image_number(
    paths: Sequence[Path], diagnostics: ImportDiagnostics
) -> dict[int, Path]:
    paths_by_number: dict[int, Path] = {}
    for path in paths:
        if not (match := re.fullmatch(r"(?:landmarks_)?(\d+)", path.stem)):
            diagnostics.skipped.record_skip("file", path.name, "its name is not a number")
        elif (first_path := paths_by_number.setdefault(int(match[1]), path)) != path:
            diagnostics.add_issue(path, f"has the same number as {first_path.name}; remove one")
    return paths_by_number


def _read_heads(
    image_paths: Mapping[int, Path],
    point_paths: Mapping[int, Path],
    pose_rows: Mapping[int, PoseSheetRow],
    diagnostics: ImportDiagnostics,
) -> dict[int, HeadAnnotation]:
    """Return each image's species and ordered points. All mappings are keyed by image number."""
    annotations = {}
    for image_number, image_path in sorted(image_paths.items()):
        point_path = point_paths.get(image_number)
        species = "horse" if image_number <= _LAST_HORSE_IMAGE_NUMBER else "donkey"
        annotation = HeadAnnotation(
            str(image_path), str(point_path or image_path), cells={"species": species}
        )
        if image_number in pose_rows:
            annotation.hidden_indices = pose_rows[image_number].hidden_indices
        if point_path:
            with diagnostics.record_entry_errors(point_path, "point file"):
                annotation.ordered_points = read_points(point_path)
        annotations[image_number] = annotation
    return annotations


def _assign_missing_poses(
    annotations: Mapping[int, HeadAnnotation],
    pose_rows: Mapping[int, PoseSheetRow],
    diagnostics: ImportDiagnostics,
) -> None:
    """Copy the sheet's pose to the images whose pose was not inferred from landmarks.

    The sheet does not define left and right, so the images with landmarks vote on whether to swap.
    """
    image_numbers = sorted(annotations.keys() & pose_rows.keys())
    votes: Counter[str] = Counter()
    for image_number in image_numbers:
        sheet_pose, cells = pose_rows[image_number].pose, annotations[image_number].cells
        if "pose" not in cells:
            continue
        if Pose(cells["pose"]).view is not sheet_pose.view:
            note = f"The view is taken from the points, where {POSE_SHEET_NAME} differs"
            diagnostics.add_note(note, image_number)
        elif sheet_pose is not Pose.FRONTAL:
            votes["keep" if cells["pose"] == sheet_pose else "swap"] += 1

    for image_number in image_numbers:
        sheet_pose, cells = pose_rows[image_number].pose, annotations[image_number].cells
        if "pose" in cells:
            continue
        if votes["keep"] > votes["swap"]:
            cells["pose"] = sheet_pose
        elif votes["swap"] > votes["keep"] or sheet_pose is Pose.FRONTAL:
            cells["pose"] = sheet_pose.mirrored_pose
        else:
            reason = f"no landmarks determine which direction is left in {POSE_SHEET_NAME}"
            diagnostics.skipped.record_skip("pose", image_number, reason)


def _find_score_sheet(directory: Path, diagnostics: ImportDiagnostics) -> Path | None:
    paths = [
        path
        for path in find_files(directory, WORKBOOK_SUFFIXES)
        if path.parent == directory and path.name != POSE_SHEET_NAME
    ]
    if len(paths) > 1:
        names = ", ".join(path.name for path in paths)
        raise EquinetError(f"{directory} contains {names}; select the score sheet with --scores")
    if not paths:
        note = "There are no grades or animals, as there is no score sheet in"
        diagnostics.add_note(note, directory)
        return None
    return paths[0]


def _read_score_rows(path: Path, diagnostics: ImportDiagnostics) -> dict[int, list[_ScoreRow]]:
    """Return the rows of the score sheet at `path`, by image number."""
    table = read_table(path, _IMAGE_NUMBER_HEADERS)
    scheme, scale = Scheme.load("utrecht"), Scale.load("utrecht")
    header = _translate_score_header(table.header, scheme, scale, path)
    native_columns = match_columns(header, scheme, scale)
    sheet = Sheet(path, TextTable(header, table.rows), native_columns, scheme, scale, "observer")
    score_rows: dict[int, list[_ScoreRow]] = {}
    for row in sheet.iter_rows(diagnostics.issues):
        with diagnostics.record_entry_errors(row.source_location, "row of scores"):
            image_number = _parse_integer(row.cells.pop("image", ""))
            score_row = _ScoreRow(row.source_location, row.user_columns | row.cells)
            score_rows.setdefault(image_number, []).append(score_row)
    return score_rows


def _translate_score_header(
    original_header: Sequence[str], scheme: Scheme, scale: Scale, path: Path
) -> list[str]:
    """Return the header with native names for the image, the animal and the grades."""
    header = [_translate_column_name(name) for name in original_header]
    matched_columns = match_columns(header, scheme, scale)
    first_grade_index = header.index("image") + 2
    if set(scale.item_names) <= set(matched_columns):
        return header
    # The spelling of the grade columns varies, but their positions do not.
    grade_slice = slice(first_grade_index, first_grade_index + len(scale.item_names))
    if len(header) < grade_slice.stop or any(
        column not in (None, item_name)
        for column, item_name in zip(matched_columns[grade_slice], scale.item_names, strict=True)
    ):
        raise EquinetError(
            f"{path}: cannot identify the grade columns; name them {', '.join(scale.item_names)}"
        )
    header[grade_slice] = scale.item_names
    return header


def _translate_column_name(name: str) -> str:
    if normalize_header(name) in _IMAGE_NUMBER_HEADERS:
        return "image"
    if "paardnr" in normalize_header(name):  # Dutch for "horse number".
        return "animal_id"
    return name


def _merge_score_row(
    annotation: HeadAnnotation, image_number: int, row: _ScoreRow
) -> HeadAnnotation:
    animal_id = row.cells.get("animal_id", "")
    if is_missing_or_none(animal_id):
        animal_id = f"utrecht_photo_{image_number}"
    elif not is_placeholder(animal_id):  # A placeholder is left for row validation to reject.
        animal_id = f"utrecht_{annotation.cells['species']}_{normalize_identifier(animal_id)}"
    cells = row.cells | annotation.cells | {"animal_id": animal_id}
    return replace(
        annotation, source_location=row.source_location, ordered_points=None, cells=cells
    )
