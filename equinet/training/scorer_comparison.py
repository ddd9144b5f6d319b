"""Comparing a scorer that was trained from scratch with the scorer of --init."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from equinet.annotations.records import Record, Split, Stage
from equinet.data.image_cache import load_head_crop
from equinet.evaluation import metrics
from equinet.evaluation.bootstrap import Statistic
from equinet.evaluation.significance import compute_paired_significance
from equinet.geometry.arrays import FloatArray, compute_nanmean
from equinet.io.batches import map_batched
from equinet.pipeline.grading import Grader
from equinet.pipeline.model import InferenceModel
from equinet.stage import MIN_VALIDATION_ROWS
from equinet.storage.history import TrainingChange, TrainingEffect

_MAX_ROW_COUNT = 400  # Limits the inference time of the earlier scorer.
_CHANGE_NAME = "the scorer"
_EFFECTS_BY_SIGN = {
    1: TrainingEffect.IMPROVED,
    0: TrainingEffect.REPLACED,
    -1: TrainingEffect.REPLACED_BY_WORSE,
}


class ScorerComparison(NamedTuple):
    """The result of `compare_scorers`.

    Attributes:
        change: The change to report if the new scorer is used.
        rejection: The change to report if it is rejected. None unless it is significantly worse,
            or withholds an item that the earlier scorer grades.
    """

    change: TrainingChange
    rejection: TrainingChange | None


def compare_scorers(
    base: InferenceModel, grader: Grader, held_out_scores: FloatArray, records: Sequence[Record]
) -> ScorerComparison | None:
    """Compare the two scorers on the items that both have and that the earlier one grades.

    Args:
        base: The model of --init.
        grader: The new scorer's calibration.
        held_out_scores: (records, items) the new scorer's scores, NaN where it was trained.
        records: Graded rows, with their landmarks.

    Returns:
        None if the scorers have no such item.
    """
    item_pairs = _match_items(base, grader)
    if not item_pairs:
        return None
    withheld_items = [
        grader.scale.item_names[index]
        for index in item_pairs
        if grader.item_calibrations[index].withheld_reason
    ]
    withheld_detail = f"the new one cannot grade {', '.join(withheld_items)}"
    rejection = None

    row_indices = _select_rows(base, held_out_scores, records)
    if len(row_indices) < MIN_VALIDATION_ROWS:
        change = TrainingChange(_CHANGE_NAME, TrainingEffect.REPLACED_UNTESTED)
        if withheld_items:
            rejection = TrainingChange(
                _CHANGE_NAME, TrainingEffect.RETAINED_UNTESTED, withheld_detail
            )
        return ScorerComparison(change, rejection)

    selected_records = [records[index] for index in row_indices]
    old_kappa, new_kappa = _build_paired_kappas(
        base, grader, held_out_scores[row_indices], selected_records, item_pairs
    )
    change = _describe_difference(
        old_kappa, new_kappa, [record.group for record in selected_records]
    )
    if change.effect == TrainingEffect.REPLACED_BY_WORSE:
        rejection = replace(change, effect=TrainingEffect.RETAINED_NEW_WORSE)
    elif withheld_items:
        detail = f"{change.detail}; {withheld_detail}"
        rejection = TrainingChange(_CHANGE_NAME, TrainingEffect.RETAINED_NO_GAIN, detail)
    return ScorerComparison(change, rejection)


def _build_paired_kappas(
    base: InferenceModel,
    grader: Grader,
    new_scores: FloatArray,
    records: Sequence[Record],
    item_pairs: dict[int, int],
) -> tuple[Statistic, Statistic]:
    """Return the old and the new scorer's mean kappa, over the labels that both of them grade.

    Args:
        new_scores: (records, items) the new scorer's held-out scores.
        item_pairs: From `_match_items`.
    """
    old_scores = np.array(list(map_batched(base.scorer.predict, map(load_head_crop, records))))
    old_grades = [
        base.grader.item_calibrations[index].grade_scores(old_scores[:, index])
        for index in item_pairs.values()
    ]
    new_grades = [
        grader.item_calibrations[index].grade_scores(new_scores[:, index]) for index in item_pairs
    ]
    labels = np.array([record.head.grades for record in records])[:, list(item_pairs)].T
    labels[np.isnan(np.add(old_grades, new_grades))] = np.nan
    return (
        _build_mean_kappa(labels, old_grades, grader.scale.max_grade),
        _build_mean_kappa(labels, new_grades, grader.scale.max_grade),
    )


def _describe_difference(
    old_kappa: Statistic, new_kappa: Statistic, groups: list[str]
) -> TrainingChange:
    """Return the change to report if the new scorer is used. `groups` has each row's animal."""
    old_value, new_value = (
        float(kappa.reduce(kappa.rows.sum(axis=0))) for kappa in (old_kappa, new_kappa)
    )
    detail = (
        f"mean kappa: earlier {old_value:.2f}, new {new_value:.2f}, on {len(set(groups))} animals"
        if np.isfinite(old_value + new_value)
        else "all labels are one grade"
    )
    sign = compute_paired_significance(old_kappa, new_kappa, groups).sign
    return TrainingChange(_CHANGE_NAME, _EFFECTS_BY_SIGN[sign], detail)


def _match_items(base: InferenceModel, grader: Grader) -> dict[int, int]:
    """Map the index of each comparable new item to its index in the earlier scale."""
    old_scheme, old_scale = base.model_directory.scheme, base.model_directory.scale
    has_same_points = old_scheme.point_names == grader.scheme.point_names
    if not has_same_points or old_scale.max_grade != grader.scale.max_grade:
        return {}
    return {
        new_index: old_index
        for new_index, new_item in enumerate(grader.scale.items)
        for old_index, old_item in enumerate(old_scale.items)
        if (new_item.name, new_item.part) == (old_item.name, old_item.part)
        and not base.grader.item_calibrations[old_index].withheld_reason
    }


def _select_rows(
    base: InferenceModel, held_out_scores: FloatArray, records: Sequence[Record]
) -> list[int]:
    """Return the indices of validation rows, then of cross-validated rows new to `base`."""
    is_in_base_data = base.model_directory.read_provenance(Stage.PAIN).compute_seen_mask(records)
    row_indices = [
        index
        for index, record in enumerate(records)
        if np.isfinite(held_out_scores[index]).any()
        and not record.has_predicted_grades
        and (record.split is Split.VAL or not is_in_base_data[index])
    ]
    row_indices.sort(key=lambda index: records[index].split is not Split.VAL)
    return row_indices[:_MAX_ROW_COUNT]


def _build_mean_kappa(
    labels: FloatArray, grades: Sequence[FloatArray], max_grade: int
) -> Statistic:
    """Return the mean over items of the quadratic kappa of (items, rows) `grades`."""
    confusions = [
        metrics.build_confusion_rows(item_labels, item_grades, max_grade + 1)
        for item_labels, item_grades in zip(labels, grades, strict=True)
    ]
    return Statistic(
        np.stack(confusions, axis=1),
        lambda sums: compute_nanmean(metrics.compute_quadratic_kappa(sums), axis=-1),
    )
