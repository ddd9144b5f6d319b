from dataclasses import replace

import numpy as np

from equinet.evaluation.baseline import BaselineVerdict, compare_with_baseline
from equinet.evaluation.evaluator import ALL_SUBSET
from equinet.experiments.hummel import build_grade_f1_table
from equinet.reports.verdict import summarize_evaluation
from tests.evaluation.support import (
    EAR_LABELS,
    build_donkey_failure_evaluation,
    build_ear_evaluation,
)


def test_baseline_is_majority_of_evaluated_labels():
    labels = [0] * 85 + [1] * 15
    evaluation = build_ear_evaluation(labels, [1] * 25 + labels[25:])
    outcomes = [replace(o, train_majority_grades=np.ones(6)) for o in evaluation.outcomes]
    evaluation = replace(evaluation, outcomes=outcomes)
    metrics = evaluation.metrics[ALL_SUBSET]
    assert metrics["commonest.ears.micro_f1"].value == 0.15
    assert metrics["majority.ears.micro_f1"].value == metrics["majority.micro_f1"].value == 0.85
    summary, baseline_paragraph, *_ = summarize_evaluation(evaluation)
    assert summary.startswith("On 0 of 1 items")
    assert "(75% against 85% for always 0)" in baseline_paragraph


def test_majority_per_species():
    evaluation = build_donkey_failure_evaluation()
    accuracies = [
        evaluation.metrics[subset]["majority.ears.micro_f1"].value
        for subset in (ALL_SUBSET, "species horse", "species donkey")
    ]
    assert accuracies == [0.5, 0.6, 0.8]


def test_small_loss_is_insignificant():
    (comparison,) = compare_with_baseline(build_ear_evaluation([0] * 19 + [1], [1] + [0] * 19))
    assert comparison.verdict is BaselineVerdict.INSIGNIFICANTLY_WORSE


def test_paper_table_has_both_baselines():
    evaluation = build_ear_evaluation(EAR_LABELS[40:], EAR_LABELS[40:])
    table = build_grade_f1_table("IX", "Donkeys", evaluation, {})
    assert table.header[1:] == ["commonest grade in training", "most frequent test grade"]
    assert [cell[:5] for cell in table.rows[0][1:]] == ["0.100", "0.800"]
