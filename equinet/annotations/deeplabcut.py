"""Reader for DeepLabCut's single-animal and multi-animal CSV files of labelled frames."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from equinet.anatomy.head import MIN_VISIBLE_CONFIDENCE
from equinet.annotations.diagnostics import ImportDiagnostics
from equinet.annotations.field_parsing import parse_coordinates
from equinet.annotations.head_annotation import HeadAnnotation, Keypoint, group_by_image
from equinet.annotations.sheets.row import is_missing_or_none, parse_number
from equinet.errors import EquinetError
from equinet.io.table import normalize_header, read_rows

LABEL_FILE_PREFIX = "CollectedData"
INDIVIDUAL_NAME_COLUMN = "individual_name"
"""Imported as `animal_id`. The distinct name lets `--rename` target only DeepLabCut's values."""
H5_UNSUPPORTED_MESSAGE = (
    "DeepLabCut's .h5 is not read; save the labels again in DeepLabCut, which adds a .csv"
)
_HEADER_ROW_NAMES = ("scorer", "individuals", "bodyparts", "coords")
# The pseudo-individual of DeepLabCut's "unique bodyparts", which belong to no animal.
_UNIQUE_BODYPARTS_INDIVIDUAL = "single"
# DeepLabCut's default names enumerate the animals in one frame, and do not identify them.
_DEFAULT_INDIVIDUAL_PATTERN = re.compile(r"((individual|ind|idv|animal)_?\d*|single)")

type _PointValues = dict[str, float]  # The keys are `x`, `y` and, optionally, `likelihood`.


@dataclass(frozen=True)
class _Header:
    """The header rows. `individuals`, `bodyparts` and `coords` have an element for each column.

    Attributes:
        last_row_number: The data rows follow this row.
        path_column_count: The image path occupies the first one or three columns.
    """

    scorer: str
    individuals: Sequence[str]
    bodyparts: Sequence[str]
    coords: Sequence[str]
    last_row_number: int
    path_column_count: int

    @property
    def has_animals(self) -> bool:
        return set(self.individuals[self.path_column_count :]) != {_UNIQUE_BODYPARTS_INDIVIDUAL}


def select_project_files(paths: Sequence[Path], diagnostics: ImportDiagnostics) -> list[Path]:
    """Return the CSV files among a project's `CollectedData` files, without merged copies.

    Raises:
        EquinetError: If the labels exist only as .h5 files.
    """
    originals = [path for path in paths if "training-datasets" not in path.parts[-4:]] or paths
    csv_paths = [path for path in originals if path.suffix == ".csv"]
    for path in paths:
        if path not in originals and path.suffix == ".csv":
            reason = "DeepLabCut's merged copy of the other labels"
            diagnostics.skipped.record_skip("file", path, reason)
        elif path in originals and path.with_suffix(".csv") not in csv_paths:
            if not csv_paths:
                raise EquinetError(f"{path}: {H5_UNSUPPORTED_MESSAGE}")
            diagnostics.skipped.record_skip("file", path, H5_UNSUPPORTED_MESSAGE)
    return csv_paths


def read_deeplabcut(path: Path, diagnostics: ImportDiagnostics) -> list[HeadAnnotation]:
    """Return an annotation for each labelled individual in each frame, or for the empty frame.

    Invalid rows are recorded in `diagnostics`.
    """
    rows = read_rows(path)
    header = _parse_header(rows, path)
    annotations: list[HeadAnnotation] = []
    for row_number, cells in rows.items():
        if row_number > header.last_row_number:
            location = f"{path}, row {row_number}"
            with diagnostics.record_entry_errors(location, "DeepLabCut row"):
                annotations.extend(_parse_row(cells, header, path, location, diagnostics))
    return annotations


def assign_raters(annotations: Sequence[HeadAnnotation]) -> None:
    """Set `rater` to the scorer's name, in place, on images that several scorers have labelled."""
    scored_annotations = (head for head in annotations if head.annotator and head.points)
    for heads in group_by_image(scored_annotations).values():
        if len({head.annotator for head in heads}) > 1:
            for head in heads:
                head.cells["rater"] = head.annotator


def get_video_name(path: Path) -> str:
    """Return `<video>` for a file in `labeled-data/<video>/`, and otherwise ""."""
    return path.parent.name if path.parent.parent.name == "labeled-data" else ""


def _parse_header(rows: Mapping[int, Sequence[str]], path: Path) -> _Header:
    row_numbers = {
        row_name: row_number
        for row_number, cells in rows.items()
        if (row_name := normalize_header(cells[0])) in _HEADER_ROW_NAMES
    }
    header_rows = {row_name: rows[row_number] for row_name, row_number in row_numbers.items()}
    if not {"bodyparts", "coords"} <= header_rows.keys():
        raise EquinetError(
            f"{path}: no `bodyparts` and `coords` rows, so it is not a DeepLabCut file; give a "
            "sheet of grades as `equinet import PHOTOS --scores SHEET`"
        )
    coords = [normalize_header(cell) for cell in header_rows["coords"]]
    if "x" not in coords:
        raise ValueError("its `coords` row has no `x` column")
    path_column_count = coords.index("x")
    scorers = header_rows.get("scorer", [])[path_column_count:]
    return _Header(
        scorer=scorers[0] if scorers else "",
        individuals=header_rows.get("individuals", [""] * len(coords)),
        bodyparts=header_rows["bodyparts"],
        coords=coords,
        last_row_number=row_numbers["coords"],
        path_column_count=path_column_count,
    )


def _parse_row(
    cells: Sequence[str], header: _Header, path: Path, location: str, diagnostics: ImportDiagnostics
) -> Iterator[HeadAnnotation]:
    values_by_individual = _parse_point_values(cells, header)
    frame = HeadAnnotation("/".join(cells[: header.path_column_count]), location)
    if header.has_animals:
        for bodypart in values_by_individual.pop(_UNIQUE_BODYPARTS_INDIVIDUAL, {}):
            point_name = f"{bodypart} in {frame.image_name}"
            diagnostics.skipped.record_skip("point", point_name, "it belongs to no animal")
    for individual, values_by_bodypart in (values_by_individual or {"": {}}).items():
        points = {name: _build_keypoint(values) for name, values in values_by_bodypart.items()}
        image_path = _resolve_frame_path(frame, path)
        yield HeadAnnotation(
            image_path,
            location,
            points=points,
            cells=_build_individual_cells(individual, diagnostics),
            annotator=header.scorer,
            video_name=get_video_name(Path(image_path.replace("\\", "/"))),
        )


def _parse_point_values(
    cells: Sequence[str], header: _Header
) -> dict[str, dict[str, _PointValues]]:
    """Return a row's non-empty values, by individual and then by bodypart."""
    column_count = min(len(header.individuals), len(header.bodyparts), len(header.coords))
    values_by_individual: dict[str, dict[str, _PointValues]] = defaultdict(dict)
    for column_index in range(header.path_column_count, len(cells)):
        if is_missing_or_none(cells[column_index]):
            continue
        if column_index >= column_count:
            raise ValueError(f"column {column_index + 1} has a value but no header")
        bodypart, coord = header.bodyparts[column_index], header.coords[column_index]
        values = values_by_individual[header.individuals[column_index]].setdefault(bodypart, {})
        if coord in values:
            raise ValueError(f"one head has two points named {bodypart}")
        values[coord] = _parse_coordinate(cells[column_index], column_index)
    return values_by_individual


def _build_individual_cells(individual: str, diagnostics: ImportDiagnostics) -> dict[str, str]:
    if _DEFAULT_INDIVIDUAL_PATTERN.fullmatch(normalize_header(individual)):
        diagnostics.add_note(
            "These default names identify no animal, and are stored in `individual`", individual
        )
        return {"individual": individual}
    return {INDIVIDUAL_NAME_COLUMN: individual} if individual else {}


def _resolve_frame_path(frame: HeadAnnotation, csv_path: Path) -> str:
    """Prefer the image in the CSV file's directory: the stored path is stale after a rename."""
    sibling_path = csv_path.parent / frame.image_name
    is_label_file = csv_path.name.startswith(LABEL_FILE_PREFIX)
    if is_label_file and get_video_name(csv_path.absolute()) and sibling_path.is_file():
        return str(sibling_path.resolve())
    return frame.image_path


def _parse_coordinate(cell: str, column_index: int) -> float:
    try:
        coordinate = parse_number(cell)
    except ValueError:
        raise ValueError(f"column {column_index + 1} must be a number, but is {cell!r}") from None
    return float(parse_coordinates(coordinate))


def _build_keypoint(values: _PointValues) -> Keypoint:
    is_visible = values.get("likelihood", 1) >= MIN_VISIBLE_CONFIDENCE
    return Keypoint(values["x"], values["y"], is_visible)
