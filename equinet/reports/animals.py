"""The table of an evaluation's metrics per animal."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from equinet.evaluation.evaluator import Evaluation
from equinet.evaluation.outcomes import RecordOutcome
from equinet.reports.tables import Table

_METRIC_NAMES_BY_COLUMN = {
    "heads found": "detection.recall",
    "landmark error": "landmarks.error",
    "grades right": "grades.micro_f1",
    "target AUC": "target.auc",
    "sensitivity": "target.sensitivity",
    "specificity": "target.specificity",
}


def build_per_animal_table(evaluation: Evaluation) -> Table:
    """Return a row for each `animal_id`, or for each image without one. Omit empty columns."""
    outcomes = evaluation.outcomes
    rows_by_animal = defaultdict(list)
    for row_index, outcome in enumerate(outcomes):
        if not outcome.record.is_background:
            rows_by_animal[outcome.record.animal_id or outcome.record.name].append(row_index)
    index_groups = list(rows_by_animal.values())
    columns = {
        "animal": list(rows_by_animal),
        "photos": [str(len(indices)) for indices in index_groups],
    }
    for column, metric_name in _METRIC_NAMES_BY_COLUMN.items():
        if statistic := evaluation.statistics.get(metric_name):
            columns[column] = [
                _format_value(float(statistic.reduce(statistic.rows[indices].sum(axis=0))))
                for indices in index_groups
            ]
    if calibration := evaluation.model_directory.target_calibration:
        target = calibration.target
        for target_class, class_name in enumerate((target.negative_value, target.value)):
            columns[f"mean probability where {class_name}"] = [
                _format_mean_probability([outcomes[index] for index in indices], target_class)
                for indices in index_groups
            ]
    columns = {column: cells for column, cells in columns.items() if any(cells)}
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return Table("By animal", list(columns), rows)


def _format_mean_probability(outcomes: Sequence[RecordOutcome], target_class: int) -> str:
    """Return the mean predicted probability of the outcomes labelled `target_class`, or ""."""
    probabilities = [
        outcome.head_prediction.probability
        for outcome in outcomes
        if outcome.head_prediction
        and outcome.record.target == target_class
        and outcome.head_prediction.probability is not None
    ]
    return _format_value(fmean(probabilities)) if probabilities else ""


def _format_value(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.3f}"
