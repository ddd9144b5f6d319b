"""The statistics of the four stages, by metric name. docs/evaluation.md defines the metrics."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from equinet.anatomy.pose import POSES, Pose
from equinet.anatomy.scale import Scale
from equinet.anatomy.scheme import Scheme
from equinet.annotations.records import Stage
from equinet.evaluation import metrics
from equinet.evaluation.bootstrap import MetricFunction, Statistic, build_item_mean_statistic
from equinet.evaluation.outcomes import RecordOutcome
from equinet.evaluation.raters import compute_model_rater_confusions, compute_rater_confusions
from equinet.geometry.arrays import FloatArray, compute_nanmean

SUCCESS_THRESHOLDS = {"success": 0.06, "success_at_10": 0.10}
"""The landmark error below which a point counts as correct, in eye-nostril distances."""
Statistics = dict[str, Statistic]


def _build_mean_statistic(values: FloatArray) -> Statistic:
    return Statistic(metrics.build_mean_rows(np.asarray(values, float)), metrics.compute_ratio)


def _compute_for_class(
    class_metric: MetricFunction, class_index: int, confusion: FloatArray
) -> FloatArray:
    return class_metric(confusion)[..., class_index]


def _compute_weighted_mean(class_metric: MetricFunction, confusion: FloatArray) -> FloatArray:
    return metrics.average_by_support(class_metric(confusion), confusion)


def _compute_for_majority(metric: MetricFunction, confusion: FloatArray) -> FloatArray:
    return metric(metrics.predict_majority(confusion))


_POSE_METRICS: dict[str, MetricFunction] = {
    "precision": metrics.compute_class_precisions,
    "recall": metrics.compute_class_recalls,
    "f1": metrics.compute_class_f1_scores,
}
_GRADE_METRICS: dict[str, MetricFunction] = {
    "kappa": metrics.compute_quadratic_kappa,
    "micro_f1": metrics.compute_accuracy,
    "macro_f1": metrics.compute_macro_f1,
    "top_recall": partial(_compute_for_class, metrics.compute_class_recalls, -1),
}


def build_detection_statistics(outcomes: Sequence[RecordOutcome]) -> Statistics:
    """Return the recall of labelled boxes, and the false-positive rate on background images."""
    is_detected, is_false_positive = np.full((2, len(outcomes)), np.nan)
    for row_index, outcome in enumerate(outcomes):
        if Stage.DETECTOR not in outcome.evaluated_stages:
            continue
        if outcome.record.is_background:
            is_false_positive[row_index] = outcome.detection_count > 0
        elif outcome.record.head.box is not None:
            is_detected[row_index] = outcome.head_prediction is not None
    return {
        "detection.recall": _build_mean_statistic(is_detected),
        "detection.false_heads": _build_mean_statistic(is_false_positive),
    }


def build_pose_statistics(outcomes: Sequence[RecordOutcome]) -> Statistics:
    """Return precision, recall and F1, per pose and weighted by support.

    A missed head is an extra predicted class, so it lowers the recall of its labelled pose.
    """
    missed_class = len(POSES)
    labels = np.full(len(outcomes), np.nan)
    predictions = np.full(len(outcomes), missed_class, float)
    for row_index, outcome in enumerate(outcomes):
        if outcome.record.head.pose and Stage.POSE in outcome.evaluated_stages:
            labels[row_index] = POSES.index(outcome.record.head.pose)
        if outcome.head_prediction:
            predictions[row_index] = POSES.index(outcome.head_prediction.pose)
    confusions = metrics.build_confusion_rows(labels, predictions, missed_class + 1)
    statistics = {}
    for name, metric in _POSE_METRICS.items():
        statistics[f"pose.{name}"] = Statistic(confusions, partial(_compute_weighted_mean, metric))
        for class_index, pose in enumerate(POSES):
            pose_metric = partial(_compute_for_class, metric, class_index)
            statistics[f"pose.{pose}.{name}"] = Statistic(confusions, pose_metric)
    return statistics


def build_landmark_statistics(outcomes: Sequence[RecordOutcome], scheme: Scheme) -> Statistics:
    """Return the normalized mean error, overall and per region, and the success rates."""
    distances = [outcome.compute_landmark_distances(scheme) for outcome in outcomes]
    errors_px = np.array([row.point_errors_px for row in distances])  # (rows, points)
    eye_nostril_distances_px = np.array([row.eye_nostril_distance_px for row in distances])
    box_sizes_px = np.array([row.box_size_px for row in distances])
    errors = errors_px / eye_nostril_distances_px[:, None]
    statistics = {
        "landmarks.error": _build_mean_statistic(compute_nanmean(errors, axis=1)),
        "landmarks.error_over_box": _build_mean_statistic(
            compute_nanmean(errors_px, axis=1) / box_sizes_px
        ),
    }
    point_counts = np.isfinite(errors).sum(axis=1)
    for name, threshold in SUCCESS_THRESHOLDS.items():
        counts = np.column_stack([(errors < threshold).sum(axis=1), point_counts])
        statistics[f"landmarks.{name}"] = Statistic(counts.astype(float), metrics.compute_ratio)
    for region, region_errors in _average_errors_by_region(outcomes, errors, scheme).items():
        statistics[f"landmarks.{region}.error"] = _build_mean_statistic(region_errors)
    return statistics


def _average_errors_by_region(
    outcomes: Sequence[RecordOutcome], errors: FloatArray, scheme: Scheme
) -> dict[str, FloatArray]:
    """Return the (rows,) mean of the (rows, points) `errors` in each region."""
    errors_by_region: dict[str, FloatArray] = {}
    for row_index, outcome in enumerate(outcomes):
        if not outcome.head_prediction or not np.isfinite(errors[row_index]).any():
            continue
        pose = outcome.record.head.pose or outcome.head_prediction.pose
        for region, point_indices in _group_points_by_region(scheme, pose).items():
            region_errors = errors_by_region.setdefault(region, np.full(len(outcomes), np.nan))
            region_errors[row_index] = compute_nanmean(errors[row_index, point_indices])
    return errors_by_region


def _group_points_by_region(scheme: Scheme, pose: Pose) -> dict[str, list[int]]:
    """Return the point indices of each part, and of each eye alone as `eye_1` and `eye_2`."""
    layout = scheme.get_layout(pose)
    point_indices = {
        part: [index for region in layout.get_part_regions(part) for index in region.points]
        for part in scheme.min_crop_sizes
    }
    for eye_number, region in enumerate(layout.get_part_regions("eye"), start=1):
        point_indices[f"eye_{eye_number}"] = list(region.points)
    return point_indices


def stack_labelled_grades(outcomes: Sequence[RecordOutcome], scale: Scale) -> FloatArray:
    """Return the (rows, items) labels, NaN where missing or excluded from the grade metrics."""
    grades = np.full((len(outcomes), len(scale.items)), np.nan)
    for row_index, outcome in enumerate(outcomes):
        if Stage.PAIN in outcome.evaluated_stages and outcome.record.head.grades is not None:
            grades[row_index] = outcome.record.head.grades
    return grades


def stack_reported_grades(outcomes: Sequence[RecordOutcome], scale: Scale) -> FloatArray:
    """Return the (rows, items) grades that `predict` reports, NaN where withheld or missed."""
    grades = np.full((len(outcomes), len(scale.items)), np.nan)
    for row_index, outcome in enumerate(outcomes):
        if outcome.head_prediction:
            grades[row_index] = np.array(list(outcome.head_prediction.grades.values()), float)
    return grades


def build_agreement_statistics(
    prefix: str, labels: FloatArray, predictions: FloatArray, scale: Scale
) -> Statistics:
    """Return kappa, F1 and the highest grade's recall, of (rows, items) labels and predictions.

    The keys are `<prefix>.<item>.<metric>`, and `<prefix>.<metric>` for the mean over the items.
    """
    item_confusions = [
        metrics.build_confusion_rows(item_labels, item_predictions, scale.max_grade + 1)
        for item_labels, item_predictions in zip(labels.T, predictions.T, strict=True)
    ]
    return _build_confusion_statistics(prefix, np.stack(item_confusions, axis=1), scale)


def build_majority_statistics(
    prefix: str, labels: FloatArray, predictions: FloatArray, scale: Scale
) -> Statistics:
    """Like `build_agreement_statistics`, as if each prediction were the item's majority label.

    The majority is determined after summing, so each subset of the rows has its own.
    """
    statistics = build_agreement_statistics(prefix, labels, predictions, scale)
    return {
        name: Statistic(statistic.rows, partial(_compute_for_majority, statistic.reduce))
        for name, statistic in statistics.items()
    }


def build_rater_statistics(outcomes: Sequence[RecordOutcome], scale: Scale) -> Statistics:
    """Return the agreement between raters, and between the model and a single rater.

    Both are on the items that the model and several raters graded.
    """
    if not any(len(outcome.record.ratings) > 1 for outcome in outcomes):
        return {}
    predictions = np.array([outcome.forced_grades for outcome in outcomes])
    predictions[np.isnan(stack_labelled_grades(outcomes, scale))] = np.nan
    rater_confusions = compute_rater_confusions([outcome.record for outcome in outcomes], scale)
    rater_confusions[np.isnan(predictions)] = 0
    model_confusions = compute_model_rater_confusions(rater_confusions, predictions)
    statistics = _build_confusion_statistics("raters", rater_confusions, scale)
    return statistics | _build_confusion_statistics("with_raters", model_confusions, scale)


def _build_confusion_statistics(prefix: str, confusions: FloatArray, scale: Scale) -> Statistics:
    """Return `_GRADE_METRICS` of (rows, items, grades, grades) `confusions`."""
    statistics = {}
    for name, metric in _GRADE_METRICS.items():
        statistics[f"{prefix}.{name}"] = build_item_mean_statistic(confusions, metric)
        for item_index, item in enumerate(scale.item_names):
            statistics[f"{prefix}.{item}.{name}"] = Statistic(confusions[:, item_index], metric)
    return statistics


def build_grade_statistics(outcomes: Sequence[RecordOutcome], scale: Scale) -> Statistics:
    """Return the statistics of the grades, their baselines, their coverage and their totals.

    `grades.*` is the model and `commonest.*` the majority grade in training, where the model
    reports a grade. `ungated.*` and `ungated_commonest.*` include the withheld grades. So does
    every metric over several items, or a model would gain by withholding its worst items.
    """
    labels = stack_labelled_grades(outcomes, scale)
    reported_grades = stack_reported_grades(outcomes, scale)
    forced_grades = np.array([outcome.forced_grades for outcome in outcomes])
    train_majority_grades = np.where(
        np.isnan(forced_grades), np.nan, [outcome.train_majority_grades for outcome in outcomes]
    )
    statistics: Statistics = {}
    for reported_prefix, forced_prefix, predictions in (
        ("grades", "ungated", forced_grades),
        ("commonest", "ungated_commonest", train_majority_grades),
    ):
        masked_predictions = np.where(np.isnan(reported_grades), np.nan, predictions)
        statistics |= build_agreement_statistics(reported_prefix, labels, masked_predictions, scale)
        statistics |= build_agreement_statistics(forced_prefix, labels, predictions, scale)
        for name in _GRADE_METRICS:
            statistics[f"{reported_prefix}.{name}"] = statistics[f"{forced_prefix}.{name}"]
    return (
        statistics
        | build_majority_statistics("majority", labels, forced_grades, scale)
        | _build_coverage_statistics(labels, reported_grades, scale)
        | _build_total_statistics(labels, forced_grades)
    )


def _build_coverage_statistics(
    labels: FloatArray, reported_grades: FloatArray, scale: Scale
) -> Statistics:
    """Return the fraction of the labels with a reported grade, overall and per item."""
    is_covered, is_labelled = np.isfinite(labels + reported_grades), np.isfinite(labels)
    counts = np.stack([is_covered, is_labelled], axis=-1).astype(float)  # (rows, items, 2)
    statistics = {"grades.coverage": Statistic(counts.sum(axis=1), metrics.compute_ratio)}
    for item_index, item in enumerate(scale.item_names):
        item_counts = counts[:, item_index]
        statistics[f"grades.{item}.coverage"] = Statistic(item_counts, metrics.compute_ratio)
    return statistics


def _build_total_statistics(labels: FloatArray, predictions: FloatArray) -> Statistics:
    """Return the ICC and the mean absolute error of each row's sum of grades."""
    differences = labels - predictions
    absolute_errors = np.abs(np.nansum(differences, axis=1))
    absolute_errors[np.isnan(differences).all(axis=1)] = np.nan
    icc_rows = metrics.build_total_icc_rows(labels, predictions)
    return {
        "totals.icc": Statistic(icc_rows, metrics.compute_total_icc),
        "totals.mae": _build_mean_statistic(absolute_errors),
    }
