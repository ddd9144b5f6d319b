"""The canonical columns of the native sheet format, and the matching of headers to them."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from equinet.anatomy.definitions import list_builtin_definitions
from equinet.anatomy.head import Head
from equinet.anatomy.measurements import MEASUREMENT_NAMES
from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.sheets.item_names import ItemNameMatcher
from equinet.io.table import Cell, normalize_header

IMAGE_COLUMN_NAMES = ("image", "photo", "file", "filename", "file_name", "image_path", "picture")
BOX_COLUMNS = ("box_x0", "box_y0", "box_x1", "box_y1")
METADATA_COLUMNS = (
    "animal_id",
    "species",
    "split",
    "moment_id",
    "mask",
    "status",
    "label_source",
    "rater",
)
PREDICTION_COLUMNS = (
    *("head", "head_conf", "pose_conf", "total", "total_max", "mean_score"),
    *("note", "time_s", "track"),
    *MEASUREMENT_NAMES,
)
"""Columns that `predict` adds. Outside a predictions.csv, these names are user columns."""
CLIP_ID_COLUMN = "clip_id"
"""Read as an identifier, and also copied to outputs under the user's spelling of the header."""
USER_COLUMN_PREFIX = "own_"
"""Prepended to the name of a user column that would clash with an output column."""
_COLUMN_ALIASES = {
    "image": IMAGE_COLUMN_NAMES,
    "animal_id": ("animal", "horse_id", "donkey_id"),
    "pose": ("head_pose",),
}


def list_landmark_columns(scheme: Scheme, suffixes: Iterable[str] = ("x", "y")) -> list[str]:
    """Return `<point>_<suffix>` for each point of `scheme` and each of `suffixes`."""
    return [f"{point}_{suffix}" for point in scheme.point_names for suffix in suffixes]


def get_label_columns(scheme: Scheme, scale: Scale) -> set[str]:
    """Return the canonical columns that contain training labels."""
    return {"pose", "status", *BOX_COLUMNS, *scale.item_names, *list_landmark_columns(scheme)}


def list_prediction_columns(scale: Scale) -> list[str]:
    """Return the columns that `predict` adds, including those for each item of `scale`."""
    return [
        *PREDICTION_COLUMNS,
        *(f"{item}_{suffix}" for item in scale.item_names for suffix in ("conf", "score")),
    ]


def is_predictions_header(header: Iterable[str]) -> bool:
    """Return whether `header` is that of a predictions.csv, even with some columns deleted."""
    normalized_header = set(map(normalize_header, header))
    has_confidence = bool(normalized_header & {"head_conf", "pose_conf"})
    return has_confidence or {"total_max", "label_source"} <= normalized_header


def match_columns(header: list[str], scheme: Scheme, scale: Scale) -> list[str | None]:
    """Return the canonical name of each column in `header`, or None for a user column."""
    normalized_header = [normalize_header(cell) for cell in header]
    canonical_names = _build_name_lookup(set(normalized_header), scheme, scale)
    exact_names = _get_exact_match_names(header, scale)
    matches = [
        cell if cell in exact_names else canonical_names.get(normalized_cell)
        for cell, normalized_cell in zip(header, normalized_header, strict=True)
    ]
    # A header such as `Ears (0-2)` matches only if no column has one of the item's exact names.
    unmatched_items = set(scale.item_names) - set(matches)
    item_matcher = ItemNameMatcher(scale)
    for index, cell in enumerate(header):
        if not matches[index] and (item := item_matcher.match_item(cell)) in unmatched_items:
            matches[index] = item
    return matches


def _build_name_lookup(normalized_header: set[str], scheme: Scheme, scale: Scale) -> dict[str, str]:
    """Return the canonical name for each normalized spelling that is valid in this header."""
    aliases_by_name = _COLUMN_ALIASES | {
        item.name: (item.title, *item.aliases) for item in scale.items
    }
    # An alias applies only if the canonical name is absent, so `file` does not clash with `image`.
    lookup = {
        normalize_header(alias): name
        for name, aliases in aliases_by_name.items()
        if normalize_header(name) not in normalized_header
        for alias in aliases
    }
    # `Horse` is the animal id, unless another column is, or a `Donkey` column makes both booleans.
    species_headers = {"horse", "donkey"} & normalized_header
    animal_id_headers = map(normalize_header, ("animal_id", *aliases_by_name["animal_id"]))
    if len(species_headers) == 1 and normalized_header.isdisjoint(animal_id_headers):
        lookup[species_headers.pop()] = "animal_id"
    canonical_names = ["image", "pose", *METADATA_COLUMNS, *BOX_COLUMNS, *scale.item_names]
    canonical_names += list_landmark_columns(scheme, ("x", "y", "conf"))
    return lookup | {normalize_header(name): name for name in canonical_names if name != "status"}


def _get_exact_match_names(header: list[str], scale: Scale) -> set[str]:
    """Return the canonical names that match without normalization only.

    They are also common names for user columns, so a user's `Note` can coexist with `note`.
    """
    exact_names = {"status"}
    if is_predictions_header(header):
        exact_names.update(list_prediction_columns(scale))
    if f"{USER_COLUMN_PREFIX}head" in header:
        exact_names.add("head")
    return exact_names


def infer_scheme(header: list[str], default: Scheme | None, base_directory: Path) -> Scheme:
    """Return the scheme with most landmark columns in `header`: `default` or a built-in one."""
    normalized_header = set(map(normalize_header, header))
    candidates = [default] if default else []
    candidates += [Scheme.load(name, base_directory) for name in list_builtin_definitions("scheme")]

    def count_matching_columns(scheme: Scheme) -> int:
        landmark_columns = map(normalize_header, list_landmark_columns(scheme))
        return len(normalized_header.intersection(landmark_columns))

    return max(candidates, key=count_matching_columns)


def infer_scale(
    header: list[str],
    scheme: Scheme,
    default: Scale | None,
    base_directory: Path,
    find_items: Callable[[Scale], set[str]] = lambda _: set(),
) -> Scale:
    """Return the scale with most items in `header`.

    Ties go to a scale whose items are all present, then to `default`, then to `utrecht`.

    Args:
        header: The column names in the sheet.
        scheme: Defines the landmark columns.
        default: A candidate in addition to the built-in scales.
        base_directory: Passed to `Scale.load`.
        find_items: Returns the items of a scale that the sheet names in long format or with a
            rater suffix.
    """
    builtin_names = sorted(list_builtin_definitions("scale"), key=lambda name: name != "utrecht")
    candidates = [default] if default else []
    candidates += [Scale.load(name, base_directory) for name in builtin_names]

    def score_candidate(scale: Scale) -> tuple[int, bool]:
        matched_names = {*match_columns(header, scheme, scale), *find_items(scale)}
        item_count = len(matched_names & set(scale.item_names))
        return item_count, item_count == len(scale.items)

    return max(candidates, key=score_candidate)


def serialize_head_to_cells(head: Head, scheme: Scheme, scale: Scale) -> dict[str, Cell]:
    """Return the labels and confidences of `head` by canonical column name."""
    cells: dict[str, Cell] = {
        "pose": head.pose,
        "head_conf": head.box_conf,
        "pose_conf": head.pose_conf,
    }
    for columns, values in (
        (BOX_COLUMNS, head.box),
        (scale.item_names, head.grades),
        ([f"{name}_conf" for name in scale.item_names], head.grade_conf),
        (list_landmark_columns(scheme), head.landmarks),
        (list_landmark_columns(scheme, ["conf"]), head.landmark_conf),
    ):
        if values is not None:
            cells.update(zip(columns, np.ravel(values).tolist(), strict=True))
    return cells
