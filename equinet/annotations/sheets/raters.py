"""Merging several raters' records of one head into a consensus record."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations
from os.path import realpath
from statistics import median_low

import numpy as np

from equinet.annotations.identity import is_aggregate_rater
from equinet.annotations.records import Record
from equinet.annotations.sheets.row import is_missing_value, parse_number
from equinet.geometry import boxes
from equinet.geometry.arrays import FloatArray, compute_nanmean
from equinet.io.skipped import format_list
from equinet.io.table import TAB_COLUMN, make_unique_name

NO_RATER = "no rater"
_MIN_SAME_HEAD_IOU = 0.5


def merge_rater_records(records: Sequence[Record]) -> list[Record]:
    """Merge the records of each head that a named rater labelled. Other records are unchanged."""
    if not _has_named_rater(records):
        return list(records)
    head_groups = _group_by_head(records)
    disputed_columns = {
        column
        for head_records in filter(_has_named_rater, head_groups)
        for column, cells in _collect_user_cells(head_records).items()
        if len(set(cells)) > 1
    }
    merged_records = []
    for head_records in head_groups:
        if _has_named_rater(head_records):
            merged_records.append(_merge_head_records(head_records, disputed_columns))
        else:
            merged_records += head_records
    return merged_records


def describe_raters(records: Sequence[Record]) -> list[str]:
    """Return notes on the aggregate raters and conflicting animal ids in unmerged `records`."""
    raters = dict.fromkeys(record.rater for record in records if record.rater)
    if not raters:
        return []
    notes = [
        f"{rater!r} is a summary, not a rater. Its grades are copied to columns of your own, and "
        "whole grades are used as labels only for heads that no rater graded."
        for rater in filter(is_aggregate_rater, raters)
    ]
    conflicts = [
        _format_animal_ids(head_records)
        for head_records in filter(_has_named_rater, _group_by_head(records))
        if len({record.animal_id for record in head_records} - {None}) > 1
    ]
    if conflicts:
        notes.append(
            f"Raters gave different animal_id values to {len(conflicts)} head(s): "
            f"{format_list(conflicts)}. The rows of each are joined under the first name, and all "
            "its names stay on one side of a split. Use one name for each animal or, if the rows "
            "describe different heads, give each row a box."
        )
    return notes


def compute_consensus_grades(grades: FloatArray) -> FloatArray:
    """Return each item's low median: the highest grade that most raters gave or exceeded.

    Args:
        grades: (raters, items) grades, NaN where a rater did not grade an item.

    Returns:
        (items,) grades, NaN where no rater graded an item.
    """
    grades_by_item = (column[np.isfinite(column)] for column in grades.T)
    return np.array([median_low(values) if len(values) else np.nan for values in grades_by_item])


def _has_named_rater(records: Sequence[Record]) -> bool:
    return any(record.rater for record in records)


def _format_animal_ids(records: list[Record]) -> str:
    """Return the image name and each rater's animal id, as in `a.jpg (A: 'Bay', B: 'Star')`."""
    animal_ids = (f"{r.rater or NO_RATER}: {r.animal_id!r}" for r in records if r.animal_id)
    return f"{records[0].name} ({', '.join(animal_ids)})"


def _group_by_head(records: Sequence[Record]) -> list[list[Record]]:
    records_by_image: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        records_by_image[realpath(record.image_path)].append(record)
    return [
        head_records
        for image_records in records_by_image.values()
        for head_records in _cluster_image_records(image_records)
    ]


def _cluster_image_records(records: list[Record]) -> list[list[Record]]:
    """Group the records of one image by head.

    A record that is compatible with several heads joins one only if they have the same match key.
    """
    ids_by_rater: dict[str | None, set[str | None]] = defaultdict(set)
    for record in records:
        ids_by_rater[record.rater] |= {record.animal_id} - {None}
    has_several_heads = any(len(animal_ids) > 1 for animal_ids in ids_by_rater.values()) or any(
        not _are_boxes_compatible(*pair) for pair in combinations(records, 2)
    )

    def can_be_same_head(first: Record, second: Record) -> bool:
        if first.is_background != second.is_background or not _are_boxes_compatible(first, second):
            return False
        if len(animal_ids := {first.animal_id, second.animal_id} - {None}) < 2:
            return True
        # Raters may name one animal differently, so only a rater who uses both ids separates two.
        if any(animal_ids <= rater_ids for rater_ids in ids_by_rater.values()):
            return False
        has_boxes = first.head.box is not None and second.head.box is not None
        is_same_species = len({first.species, second.species} - {None}) < 2
        return is_same_species and (has_boxes or not has_several_heads)

    clusters: list[list[Record]] = []
    # Records with a box or an animal id come first, since they define the heads.
    for record in sorted(records, key=lambda r: (r.head.box is None, r.animal_id is None)):
        candidates = [
            cluster
            for cluster in clusters
            if all(can_be_same_head(record, member) for member in cluster)
        ]
        if len(candidates) > 1:
            match_key = _get_match_key(record)
            candidates = [c for c in candidates if _get_match_key(c[0]) == match_key]
        if candidates:
            candidates[0].append(record)
        else:
            clusters.append([record])
    return clusters


def _get_match_key(record: Record) -> tuple[bool, str | None]:
    return record.head.box is None, record.animal_id


def _are_boxes_compatible(first: Record, second: Record) -> bool:
    """Return whether the boxes overlap enough to be of one head. A missing box matches any."""
    if first.head.box is None or second.head.box is None:
        return True
    return bool(boxes.compute_iou(first.head.box, second.head.box) >= _MIN_SAME_HEAD_IOU)


def _merge_head_records(records: list[Record], disputed_columns: set[str]) -> Record:
    """Return one record with the mean box and landmarks and the consensus grades of `records`."""
    graded_records = [record for record in records if record.head.grades is not None]
    # Observers take precedence over models, and individual raters over aggregates.
    graded_records = [r for r in graded_records if r.label_source == "observer"] or graded_records
    rater_records = _exclude_aggregate_raters(graded_records)
    grades = [np.asarray(record.head.grades) for record in rater_records or graded_records]
    pose = _get_first_value(record.head.pose for record in records)
    head = replace(
        records[0].head,
        box=_average_labels([record.head.box for record in records]),
        pose=pose,
        landmarks=_average_labels(
            [record.head.landmarks for record in records if record.head.pose in (pose, None)]
        ),
        grades=compute_consensus_grades(np.stack(grades)) if grades else None,
    )
    return replace(
        records[0],
        head=head,
        rater=None,
        ratings=tuple((r.rater or "", np.asarray(r.head.grades)) for r in rater_records),
        label_source=(graded_records or records)[0].label_source,
        user_columns=_merge_user_columns(records, disputed_columns),
        animal_id=_get_first_value(record.animal_id for record in records),
        species=_get_first_value(record.species for record in records),
        split=_get_first_value(record.split for record in records),
        moment_id=_get_first_value(record.moment_id for record in records),
        clip_id=_get_first_value(record.clip_id for record in records),
        mask_path=_get_first_value(record.mask_path for record in records),
    )


def _get_first_value[Value](values: Iterable[Value | None]) -> Value | None:
    """Return the first non-empty value, or None."""
    return next(filter(None, values), None)


def _exclude_aggregate_raters(records: list[Record]) -> list[Record]:
    return [record for record in records if not is_aggregate_rater(record.rater)]


def _collect_user_cells(records: list[Record]) -> dict[str, list[str]]:
    """Return the non-missing cells of each user column, also if there are none."""
    cells_by_column: dict[str, list[str]] = {}
    for record in records:
        for column, cell in record.user_columns.items():
            cells = cells_by_column.setdefault(column, [])
            if not is_missing_value(cell):
                cells.append(cell)
    return cells_by_column


def _merge_user_columns(records: list[Record], disputed_columns: set[str]) -> dict[str, str]:
    """Return the consensus of each user column.

    Each of `disputed_columns`, in which raters disagree about some head of the dataset, is followed
    by a column for each rater, such as `Anna: pain`.
    """
    merged_columns: dict[str, str] = {}
    rater_cells = _collect_user_cells(_exclude_aggregate_raters(records))
    for column, cells in _collect_user_cells(records).items():
        consensus_cell = _compute_consensus_cell(rater_cells.get(column) or cells)
        merged_columns[column] = consensus_cell or records[0].user_columns.get(column, "")
        if column not in disputed_columns or column == TAB_COLUMN:
            continue
        for record in records:
            if column in record.user_columns:
                name = make_unique_name(f"{record.rater or NO_RATER}: {column}", merged_columns)
                merged_columns[name] = record.user_columns[column]
    return merged_columns


def _compute_consensus_cell(cells: list[str]) -> str:
    """Return the low median of numbers. For text, return the majority value or else all values."""
    if not cells:
        return ""
    try:
        return sorted(cells, key=parse_number)[(len(cells) - 1) // 2]
    except ValueError:
        cell_counts = Counter(cells)
        majority_cells = [cell for cell, count in cell_counts.items() if count > len(cells) / 2]
        return "; ".join(majority_cells or cell_counts)


def _average_labels(labels: list[FloatArray | None]) -> FloatArray | None:
    """Return the element-wise mean of the arrays, ignoring None and NaN."""
    arrays = [label for label in labels if label is not None]
    return compute_nanmean(np.stack(arrays)) if arrays else None
