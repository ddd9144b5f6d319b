"""Loading and validating a dataset: reading sheets, opening images and grouping animals."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from os.path import isfile
from pathlib import Path

import numpy as np

from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import (
    LabelSet,
    Record,
    Stage,
    ValidationIssue,
    normalize_id_spellings,
    raise_for_issues,
)
from equinet.annotations.sheets.dates import TAKEN_AT_COLUMN, find_date_issues
from equinet.annotations.sheets.raters import describe_raters, merge_rater_records
from equinet.annotations.sheets.reader import Sheet
from equinet.data.fingerprint import compute_fingerprint, compute_thumbnail
from equinet.data.groups import (
    assign_groups,
    describe_shared_clips,
    describe_similar_animal_ids,
    find_species_conflicts,
    find_split_conflicts,
)
from equinet.data.label_validation import (
    describe_one_based_grades,
    find_missing_region_issues,
    find_percent_coordinate_issues,
)
from equinet.errors import EquinetError
from equinet.geometry import boxes
from equinet.io.cores import get_thread_count
from equinet.io.extra_images import summarize_extra_images
from equinet.io.image import ImagePyramid
from equinet.io.image_decoding import UnreadableImageError
from equinet.io.progress import track_progress

log = logging.getLogger(__name__)
_MAX_OUT_OF_BOUNDS_FRACTION = 0.25
"""How far a landmark may lie outside the image, as a fraction of the image's width or height."""
_MIN_DECODE_SIZE_PX = 256
_MISSING_IMAGE_MESSAGE = (
    "no such file; give its path from the sheet's folder, or have it found by name with "
    "`equinet import PHOTOS --scores SHEET`"
)


def load_dataset(
    paths: Sequence[Path],
    one_photo_per_animal: bool = False,
    scheme: Scheme | None = None,
    scale: Scale | None = None,
) -> LabelSet:
    """Return the dataset from `check_dataset`, and log its notes as warnings.

    Raises:
        EquinetError: Lists the dataset's issues, if it has any outside the `taken_at` column.
    """
    dataset, issues = check_dataset(paths, one_photo_per_animal, scheme, scale)
    for note in dataset.notes:
        log.warning("%s", note)
    # Training and evaluation do not read dates.
    raise_for_issues([issue for issue in issues if issue.column != TAKEN_AT_COLUMN])
    return dataset


def check_sheets(paths: Sequence[Path]) -> tuple[LabelSet, list[ValidationIssue]]:
    """Read the sheets and merge their raters' rows without opening any image.

    The result serves to count labels and compare raters. Duplicate images are not detected, so it
    must not be split for training.
    """
    dataset, sheet_issues = _read_sheets(paths, None, None)
    dataset, label_issues = _check_labels(dataset)
    notes = list(dataset.notes)
    if missing_id_count := sum(map(_is_missing_animal_id, dataset.records)):
        notes.append(
            f"{missing_id_count} labelled row(s) have no animal_id. Intervals treat them as "
            "independent, and are too narrow if an animal appears in several."
        )
    return replace(dataset, notes=tuple(notes)), sheet_issues + label_issues


def check_dataset(
    paths: Sequence[Path],
    one_photo_per_animal: bool = False,
    scheme: Scheme | None = None,
    scale: Scale | None = None,
) -> tuple[LabelSet, list[ValidationIssue]]:
    """Return the combined dataset, with groups assigned and raters merged, and its issues.

    Args:
        paths: Sheets, or directories that contain `labels.csv`.
        one_photo_per_animal: Whether labelled rows may omit `animal_id`.
        scheme: Applies unless a sheet indicates another scheme.
        scale: Applies unless a sheet indicates another scale.
    """
    dataset, issues = _read_sheets(paths, scheme, scale)
    dataset, image_issues = _check_images(dataset)
    merged_dataset, label_issues = _check_labels(dataset)
    issues += image_issues + label_issues + find_percent_coordinate_issues(dataset.records)
    # A dataset without landmarks is auto-labelled in the scheme of the initial model.
    has_landmarks = _has_labels_for(dataset, Stage.LANDMARKS)
    region_scheme = dataset.scheme if has_landmarks else scheme or dataset.scheme
    issues += find_missing_region_issues(dataset, region_scheme)
    records_without_id = list(filter(_is_missing_animal_id, merged_dataset.records))
    if records_without_id and not one_photo_per_animal:
        issues.append(build_missing_animal_id_issue(records_without_id))
    return merged_dataset, issues


def build_missing_animal_id_issue(records: Sequence[Record]) -> ValidationIssue:
    """Return one issue, located at the first of `records`, for rows without an `animal_id`."""
    message = (
        f"is empty on this and {len(records) - 1} more labelled rows, so one animal could be on "
        "both sides of a split; fill it in or, if each photo or clip shows a different animal, "
        "state --one-photo-per-animal"
    )
    return ValidationIssue(records[0].source_location, "animal_id", message)


def _is_missing_animal_id(record: Record) -> bool:
    """Return whether `record` labels a head and has no `animal_id`."""
    return not (record.animal_id or record.is_background) and any(map(record.has_labels_for, Stage))


def _has_labels_for(dataset: LabelSet, stage: Stage) -> bool:
    return any(record.has_labels_for(stage) for record in dataset.records)


def _read_sheets(
    paths: Sequence[Path], scheme: Scheme | None, scale: Scale | None
) -> tuple[LabelSet, list[ValidationIssue]]:
    datasets, issues = [], []
    for path in paths:
        dataset, sheet_issues = Sheet.from_path(path, scheme, scale).parse_labels()
        datasets.append(dataset)
        issues += sheet_issues
    return _concatenate_datasets(datasets), issues


def _concatenate_datasets(datasets: list[LabelSet]) -> LabelSet:
    """Return one dataset. A sheet without landmarks or grades takes the others' scheme or scale."""
    schemes = [dataset.scheme for dataset in datasets if _has_labels_for(dataset, Stage.LANDMARKS)]
    scales = [dataset.scale for dataset in datasets if _has_labels_for(dataset, Stage.PAIN)]
    for key, definitions in (("scheme", schemes), ("scale", scales)):
        if any(definition != definitions[0] for definition in definitions):
            names = " and ".join(definition.name for definition in definitions)
            raise EquinetError(
                f"the data sets use different {key}s ({names}); set the same `{key}` in each "
                "dataset.yaml"
            )
    records = normalize_id_spellings([record for dataset in datasets for record in dataset.records])
    return LabelSet(
        records=tuple(records),
        scheme=schemes[0] if schemes else datasets[0].scheme,
        scale=scales[0] if scales else datasets[0].scale,
        notes=tuple(note for dataset in datasets for note in dataset.notes),
    )


def _check_labels(dataset: LabelSet) -> tuple[LabelSet, list[ValidationIssue]]:
    """Assign groups, find the conflicts between rows, and merge raters' rows."""
    records = assign_groups(dataset.records)
    species_issues, species_notes = find_species_conflicts(records)
    split_issues, split_notes = find_split_conflicts(records)
    issues = find_date_issues(dataset.records) + species_issues + split_issues
    notes = (
        *dataset.notes,
        *describe_similar_animal_ids(records),
        *describe_one_based_grades(records),
        *describe_shared_clips(records),
        *describe_raters(records),
        *species_notes,
        *split_notes,
    )
    return replace(dataset, records=tuple(merge_rater_records(records)), notes=notes), issues


@dataclass(frozen=True)
class _ImageSummary:
    """The fields of a `Record` that come from its image file."""

    size: tuple[int, int]
    fingerprint: str
    thumbnail: bytes


def _check_images(dataset: LabelSet) -> tuple[LabelSet, list[ValidationIssue]]:
    """Open each image once, copy its summary to its records, and check their coordinates."""
    # os.path.isfile returns False for an overlong name, for which Path.is_file may raise.
    image_paths = list(filter(isfile, dict.fromkeys(r.image_path for r in dataset.records)))
    notes = (*dataset.notes, *summarize_extra_images(image_paths))
    with ThreadPoolExecutor(get_thread_count()) as pool:
        summaries = track_progress(
            pool.map(_summarize_image, image_paths), "opening photos", len(image_paths)
        )
        summaries_by_path = dict(zip(image_paths, summaries, strict=True))
    records, issues = [], []
    for record in dataset.records:
        if record.mask_path and not isfile(record.mask_path):  # noqa: PTH113
            message = f"{record.mask_path} does not exist"
            issues.append(ValidationIssue(record.source_location, "mask", message))
        summary = summaries_by_path.get(record.image_path, _MISSING_IMAGE_MESSAGE)
        if isinstance(summary, str):
            message = f"'{record.image_path}': {summary}"
            issues.append(ValidationIssue(record.source_location, "image", message))
        else:
            record = replace(
                record,
                size=summary.size,
                fingerprint=summary.fingerprint,
                thumbnail=summary.thumbnail,
            )
            issues += _find_out_of_bounds_issues(record, dataset.scheme)
        records.append(record)
    return replace(dataset, records=tuple(records), notes=notes), issues


def _summarize_image(image_path: Path) -> _ImageSummary | str:
    """Return the size, fingerprint and thumbnail of `image_path`, or the decoding error message."""
    try:
        image = ImagePyramid.from_file(image_path, min_size=_MIN_DECODE_SIZE_PX)
    except UnreadableImageError as error:
        return str(error)
    return _ImageSummary(image.size, compute_fingerprint(image), compute_thumbnail(image))


def _find_out_of_bounds_issues(record: Record, scheme: Scheme) -> list[ValidationIssue]:
    """Report each landmark far outside the image, and a box that does not intersect it."""
    head = record.head
    invalid_columns = []
    if head.landmarks is not None:
        center_offsets = np.abs(head.landmarks / record.size - 0.5)
        is_outside = (center_offsets > 0.5 + _MAX_OUT_OF_BOUNDS_FRACTION).any(axis=1)
        invalid_columns += [f"{scheme.point_names[i]}_x" for i in np.flatnonzero(is_outside)]
    if head.box is not None and boxes.compute_box_area(boxes.clip_box(head.box, record.size)) == 0:
        invalid_columns.append("box_x0")
    width, height = record.size
    message = f"lies far outside the photo, which is {width} x {height} when upright"
    return [ValidationIssue(record.source_location, column, message) for column in invalid_columns]
