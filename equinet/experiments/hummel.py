"""Tables I to IX of Hummel et al. 2020."""

from collections.abc import Mapping

import numpy as np

from equinet.anatomy.pose import POSES, VIEWS
from equinet.evaluation import statistics
from equinet.evaluation.evaluator import ALL_SUBSET, Evaluation
from equinet.experiments.published import build_table_with_published
from equinet.geometry.arrays import FloatArray
from equinet.reports.metric_tables import format_estimate
from equinet.reports.tables import Table

_REGION_BY_ROW = {
    "ears": "ear",
    "nostrils": "nostril",
    "near or left eye": "eye_1",
    "right eye": "eye_2",
    "mouth": "mouth",
}
_LANDMARK_METRIC_BY_ROW = {
    "mean error": "landmarks.error",
    "success rate": "landmarks.success",
    "error over the box's edge": "landmarks.error_over_box",
}


def build_pose_table(table_key: str, species: str, evaluation: Evaluation) -> Table:
    """Build Table I or VI, as `table_key` selects: precision, recall and F1 for each pose."""
    metric_names = ["precision", "recall", "f1"]
    prefix_by_row = {str(pose): f"pose.{pose}" for pose in POSES} | {"weighted mean": "pose"}
    cells_by_row = {
        row: [_format_metric(evaluation, ALL_SUBSET, f"{prefix}.{name}") for name in metric_names]
        for row, prefix in prefix_by_row.items()
    }
    title = f"Table {table_key}: HOG-SVM pose on {species}, box given"
    return build_table_with_published(table_key, title, metric_names, cells_by_row)


def build_landmark_method_table(evaluations: Mapping[str, Evaluation | None]) -> Table:
    """Build Table II from the evaluation of each landmark method; None if it was not trained."""
    cells_by_row = {
        row: [
            _format_metric(evaluation, ALL_SUBSET, metric_name) if evaluation else ""
            for evaluation in evaluations.values()
        ]
        for row, metric_name in _LANDMARK_METRIC_BY_ROW.items()
    }
    title = "Table II: landmarks on horses, pose given"
    note = "Success is an error under 0.06."
    return build_table_with_published("II", title, list(evaluations), cells_by_row, note)


def build_region_error_table(
    table_key: str, species: str, method_name: str, evaluation: Evaluation
) -> Table:
    """Build Table III or VIII, as `table_key` selects: landmark error by region and view."""
    cells_by_row = {
        row: [
            _format_metric(evaluation, f"view {view}", f"landmarks.{region}.error")
            for view in VIEWS
        ]
        for row, region in _REGION_BY_ROW.items()
    }
    title = f"Table {table_key}: {method_name} error per region on {species}, pose given"
    return build_table_with_published(table_key, title, VIEWS, cells_by_row)


def build_donkey_landmark_table(method_name: str, evaluation: Evaluation) -> Table:
    """Build Table VII: error and success rate on donkeys, of a landmarker trained on horses."""
    metric_by_column = {"mean error": "landmarks.error", "success rate": "landmarks.success_at_10"}
    subset_by_row = {str(view): f"view {view}" for view in VIEWS} | {ALL_SUBSET: ALL_SUBSET}
    cells_by_row = {
        row: [_format_metric(evaluation, subset, name) for name in metric_by_column.values()]
        for row, subset in subset_by_row.items()
    }
    title = f"Table VII: the horses' {method_name} on donkeys, pose given"
    note = "Success is an error under 0.10."
    return build_table_with_published("VII", title, list(metric_by_column), cells_by_row, note)


def build_grade_f1_table(
    table_key: str, title: str, evaluation: Evaluation, scores: Mapping[str, FloatArray]
) -> Table:
    """Build a table of micro-F1 by view and item, for each method and two majority baselines.

    Args:
        table_key: "IV", "V" or "IX".
        title: Description of the experiment.
        evaluation: Provides the labels, the subsets and the bootstrap.
        scores: The (rows, items) continuous scores of each method, which are rounded to grades.
            NaN is replaced by the majority grade of the training set.
    """
    scale, outcomes = evaluation.model_directory.scale, evaluation.outcomes
    labels = statistics.stack_labelled_grades(outcomes, scale)
    train_majority_grades = np.array([outcome.train_majority_grades for outcome in outcomes])
    grades_by_column = {
        method_name: np.where(
            np.isnan(method_scores),
            train_majority_grades,
            method_scores.round().clip(0, scale.max_grade),
        )
        for method_name, method_scores in scores.items()
    }
    grades_by_column["commonest grade in training"] = train_majority_grades
    statistics_by_column = {
        column: statistics.build_agreement_statistics("all", labels, grades, scale)
        for column, grades in grades_by_column.items()
    }
    statistics_by_column["most frequent test grade"] = statistics.build_majority_statistics(
        "all", labels, train_majority_grades, scale
    )

    estimate_metric = evaluation.bootstrap.estimate_metric
    cells_by_row: dict[str, list[str]] = {}
    for view in VIEWS:
        view_mask = evaluation.subsets.get(f"view {view}")
        if view_mask is None:
            continue
        for item_name in scale.item_names:
            cells_by_row[f"{view} {item_name}"] = [
                format_estimate(
                    estimate_metric(column_statistics[f"all.{item_name}.micro_f1"], view_mask),
                    include_interval=False,
                )
                for column_statistics in statistics_by_column.values()
            ]
    for metric_name in ("micro_f1", "kappa"):
        cells_by_row[f"all views, mean {metric_name}"] = [
            format_estimate(estimate_metric(column_statistics[f"all.{metric_name}"]))
            for column_statistics in statistics_by_column.values()
        ]
    full_title = f"Table {table_key}: {title}, micro-F1, landmarks given"
    columns = list(statistics_by_column)
    return build_table_with_published(table_key, full_title, columns, cells_by_row)


def _format_metric(evaluation: Evaluation, subset: str, metric_name: str) -> str:
    estimate = evaluation.metrics.get(subset, {}).get(metric_name)
    return format_estimate(estimate, include_interval=subset == ALL_SUBSET)
