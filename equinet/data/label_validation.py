"""Dataset-level checks of labels, for errors that are not detectable in a single row."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import LabelSet, Record, Split, Stage, ValidationIssue

MIN_TRAINING_ROWS = 4
"""A stage with fewer labelled rows is not trained."""
_MIN_ROWS_FOR_ONE_BASED_CHECK = 10
_MIN_IMAGES_FOR_PERCENT_CHECK = 5
_MAX_PERCENTAGE = 100


def find_missing_region_issues(dataset: LabelSet, scheme: Scheme) -> list[ValidationIssue]:
    """Return an issue for each graded item of `dataset` whose region `scheme` does not define."""
    defined_parts = {region.part for layout in scheme.views.values() for region in layout.regions}
    issues = []
    for item_index, item in enumerate(dataset.scale.items):
        if item.part in defined_parts:
            continue
        graded_records = (
            record
            for record in dataset.records
            if record.head.grades is not None and np.isfinite(record.head.grades[item_index])
        )
        if first_record := next(graded_records, None):
            message = (
                f"scale {dataset.scale.name} reads this item from the {item.part}, which scheme "
                f"{scheme.name} has no region for; add the region, or leave the column out"
            )
            issues.append(ValidationIssue(first_record.source_location, item.name, message))
    return issues


def find_percent_coordinate_issues(records: Sequence[Record]) -> list[ValidationIssue]:
    """Return an issue for each sheet whose box coordinates never exceed 100 in large images."""
    records_by_sheet: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        if record.head.box is not None and min(record.size) > 2 * _MAX_PERCENTAGE:
            records_by_sheet[record.sheet_path].append(record)
    message = (
        f"every head lies in the top-left {_MAX_PERCENTAGE} pixels of its photo; coordinates must "
        "be pixels, not percentages or fractions"
    )
    return [
        ValidationIssue(sheet_path, "", message)
        for sheet_path, sheet_records in records_by_sheet.items()
        if len({record.image_path for record in sheet_records}) >= _MIN_IMAGES_FOR_PERCENT_CHECK
        and all(np.max(np.asarray(record.head.box)) <= _MAX_PERCENTAGE for record in sheet_records)
    ]


def describe_one_based_grades(records: Sequence[Record]) -> list[str]:
    """Return a note for each sheet, or rater within a sheet, that never gives grade 0."""
    min_grades_by_source: dict[str, list[float]] = defaultdict(list)
    for record in records:
        if record.head.grades is not None:
            source = (
                f"{record.sheet_path}, rater {record.rater}" if record.rater else record.sheet_path
            )
            min_grades_by_source[source].append(float(np.nanmin(record.head.grades)))
    return [
        f"{source}: none of the {len(min_grades)} graded rows has a 0, so the sheet may be coded "
        "from 1. Grades count from 0, which means that the sign is absent."
        for source, min_grades in min_grades_by_source.items()
        if len(min_grades) >= _MIN_ROWS_FOR_ONE_BASED_CHECK and min(min_grades) > 0
    ]


def describe_insufficient_training_data(dataset: LabelSet) -> list[str]:
    """Return a note if `dataset` has too few labels for `train`. It may still be evaluated on."""
    training_records = [
        record
        for record in dataset.records
        if record.split in (None, Split.TRAIN) and not record.is_background
    ]
    row_counts = {
        stage: sum(record.has_labels_for(stage) for record in training_records) for stage in Stage
    }
    requirement = f"{MIN_TRAINING_ROWS} or more rows with its labels outside `val` and `test`"
    if max(row_counts.values()) < MIN_TRAINING_ROWS:
        return [f"`train` would refuse this data: a stage needs {requirement}."]
    if 0 < row_counts[Stage.LANDMARKS] < MIN_TRAINING_ROWS:
        return [
            f"`train` needs a model of scheme {dataset.scheme.name} to start from: the landmarks "
            f"stage needs {requirement}."
        ]
    return []
