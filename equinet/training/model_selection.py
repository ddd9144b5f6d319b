"""Selecting between a stage of --init and its successor, on the validation animals."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from equinet.anatomy.pose import POSES
from equinet.annotations.records import Record, Stage
from equinet.data.image_cache import load_head_crop, load_scene
from equinet.evaluation import metrics
from equinet.evaluation.bootstrap import Bootstrap, Estimate, Statistic
from equinet.evaluation.significance import compute_paired_significance
from equinet.geometry import boxes
from equinet.geometry.arrays import FloatArray, compute_nanmean
from equinet.io.batches import map_batched
from equinet.stage import MIN_VALIDATION_ROWS
from equinet.storage.history import TrainingChange, TrainingEffect

MIN_SELECTION_ANIMALS = 4
# One standard error, as a fraction of bootstrap draws. A gain on a single animal reaches only 0.63.
_MIN_WIN_FRACTION = 0.84
_METRIC_NAMES = {
    Stage.DETECTOR: "overlap with the labelled box",
    Stage.POSE: "chance given to the labelled pose",
    Stage.LANDMARKS: "error as a share of the head's length",
}


class SelectionResult(NamedTuple):
    """The result of `select_by_one_standard_error`.

    Attributes:
        metric_values: Each candidate's metric.
        gain: The metric of the last candidate minus that of the first.
    """

    selected_index: int
    metric_values: list[float]
    gain: Estimate


def select_by_one_standard_error(
    candidates: Sequence[Statistic], groups: Sequence[str]
) -> SelectionResult | None:
    """Select the first candidate that the best one does not beat by a standard error.

    Args:
        candidates: Metrics for which higher is better, from the least changed model to the most.
        groups: (rows,) each row's animal.

    Returns:
        None if the rows or animals are too few, or the metric is undefined.
    """
    if len(groups) < MIN_VALIDATION_ROWS or len(set(groups)) < MIN_SELECTION_ANIMALS:
        return None
    bootstrap = Bootstrap(groups)
    values = [float(candidate.reduce(candidate.rows.sum(axis=0))) for candidate in candidates]
    if not (change := bootstrap.estimate_difference(candidates[0], candidates[-1])):
        return None
    best_candidate = candidates[int(np.argmax(values))]
    is_adequate = [
        bootstrap.compute_win_fraction(best_candidate, candidate) < _MIN_WIN_FRACTION
        for candidate in candidates
    ]
    return SelectionResult(is_adequate.index(True), values, change.difference)


def compare_stages(
    stage: Stage,
    old_scores: FloatArray,
    new_scores: FloatArray,
    groups: Sequence[str],
    is_continued: bool,
    can_keep_old: bool,
) -> TrainingChange:
    """Decide between the detector, pose classifier or landmarker of --init and the new one.

    A continued stage is used only if it wins by the one-standard-error rule. One with another
    architecture was asked for, so it is rejected only if it is significantly worse.

    Args:
        old_scores, new_scores: (rows,) from `compute_validation_scores`, on the validation rows.
        groups: (rows,) each row's animal.
        is_continued: Whether the new stage started from the old one's weights.
        can_keep_old: Whether the old stage may be used in place of the new one.
    """
    candidates = [
        Statistic(metrics.build_mean_rows(scores), metrics.compute_ratio)
        for scores in (old_scores, new_scores)
    ]
    selection = select_by_one_standard_error(candidates, groups)
    if selection is None:
        return TrainingChange(
            stage,
            TrainingEffect.UPDATED_UNTESTED if is_continued else TrainingEffect.REPLACED_UNTESTED,
        )
    old_value, new_value = map(abs, selection.metric_values)
    detail = (
        f"{_METRIC_NAMES[stage]}: earlier {old_value:.3f}, new {new_value:.3f}, on "
        f"{len(set(groups))} validation animals"
    )
    significance = compute_paired_significance(candidates[0], candidates[1], groups)
    if significance.sign < 0:
        effect = (
            TrainingEffect.RETAINED_NEW_WORSE if can_keep_old else TrainingEffect.REPLACED_BY_WORSE
        )
    elif is_continued and can_keep_old and not selection.selected_index:
        effect = TrainingEffect.RETAINED_NO_GAIN
    elif significance.sign > 0:
        effect = TrainingEffect.IMPROVED
    else:
        effect = TrainingEffect.NO_SIGNIFICANT_CHANGE if is_continued else TrainingEffect.REPLACED
    return TrainingChange(stage, effect, detail)


def compute_validation_scores(
    stage: Stage, predict: Callable[[list[Any]], Iterable[FloatArray]], records: Sequence[Record]
) -> FloatArray:
    """Return (rows,) how well `predict` does on each record; higher is better.

    Args:
        predict: Takes images for the detector, and otherwise head crops.
        records: For the landmarks, they have their poses.
    """
    inputs = map(load_scene if stage is Stage.DETECTOR else load_head_crop, records)
    pairs = zip(records, map_batched(predict, inputs), strict=True)
    return np.array([_score_prediction(stage, record, prediction) for record, prediction in pairs])


def _score_prediction(stage: Stage, record: Record, prediction: FloatArray) -> float:
    """Return the metric of `_METRIC_NAMES`, negated if it is an error."""
    head = record.head
    if head.box is None:  # A background image, on which any detection is wrong.
        return float(not len(prediction))
    if stage is Stage.DETECTOR:
        return float(boxes.compute_iou(prediction[:, :4], head.box).max(initial=0))
    if stage is Stage.POSE:
        return float(prediction[POSES.index(head.pose)]) if head.pose else np.nan
    distances = np.linalg.norm(prediction[:, :2] - np.asarray(head.landmarks), axis=1)
    return -float(compute_nanmean(distances)) / boxes.compute_long_side(head.box)
