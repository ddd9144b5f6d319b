"""Grade metrics and paired comparisons, on hand-written and on random outcomes."""

from dataclasses import replace

import numpy as np
import pytest

from equinet.evaluation.comparison import compare_evaluations, compute_paired_estimates
from equinet.evaluation.evaluator import ALL_SUBSET
from tests.evaluation.support import SCALE, build_evaluation

# (items, grades)
GRADE_PROBABILITIES = [(0.9, 0.08, 0.02), (0.1, 0.2, 0.7), (0.3, 0.4, 0.3)] * 2
# The first three items have an accuracy and a kappa of 1, and the others of 0.5 and 0.
LABELS = [[0] * 6, [0] * 6, [1] * 6, [1] * 6]
PREDICTIONS = [[0] * 6, [0, 0, 0, 1, 1, 1], [1, 1, 1, 0, 0, 0], [1] * 6]


def sample_grades(rng, row_count, probabilities=GRADE_PROBABILITIES):
    return np.column_stack([rng.choice(3, row_count, p=p) for p in probabilities]).astype(float)


@pytest.fixture(scope="module")
def abstaining_evaluation():
    """An evaluation of `PREDICTIONS` that withholds the three inaccurate items."""
    return build_evaluation(LABELS, PREDICTIONS, withheld_mask=np.arange(6) >= 3)


def test_metrics_include_withheld_grades(abstaining_evaluation):
    metrics = abstaining_evaluation.metrics[ALL_SUBSET]
    values = {name: estimate.value for name, estimate in metrics.items()}
    assert (values["grades.kappa"], values["grades.micro_f1"]) == (0.5, 0.75)
    assert (values["grades.coverage"], values["totals.mae"]) == (0.5, 1.5)
    assert (values["grades.ears.kappa"], values["ungated.mouth.kappa"]) == (1, 0)
    assert "grades.mouth.kappa" not in values


def test_withholding_changes_only_coverage(abstaining_evaluation):
    pairs = compute_paired_estimates(build_evaluation(LABELS, PREDICTIONS), abstaining_evaluation)
    assert {name for name, pair in pairs.items() if pair.difference.value} == {
        "grades.coverage",
        "grades.sclera.coverage",
        "grades.mouth.coverage",
        "grades.nostrils.coverage",
    }


@pytest.mark.parametrize("withholding", ["nothing", "items", "errors"])
def test_random_grades_have_chance_agreement(withholding):
    rng, row_count = np.random.default_rng(0), 2000
    # The species differ in their grade frequencies, and the rows in their labelled items.
    horse_labels = sample_grades(rng, row_count // 2)
    donkey_labels = sample_grades(rng, row_count // 2, [(0.1, 0.1, 0.8)] * 6)
    labels = np.vstack([horse_labels, donkey_labels])
    labels[rng.random((row_count, 6)) < rng.uniform(0, 0.7, (row_count, 1))] = np.nan
    grades_a, predictions, grades_b = (sample_grades(rng, row_count) for _ in range(3))
    withheld_masks = {"nothing": False, "items": np.arange(6) > 1, "errors": predictions != labels}
    evaluation = build_evaluation(
        labels,
        predictions,
        withheld_masks[withholding],
        species=["horse"] * len(horse_labels) + ["donkey"] * len(donkey_labels),
        ratings=[(("a", a), ("b", b)) for a, b in zip(grades_a, grades_b, strict=True)],
    )
    kappa_prefixes = "grades", "ungated", "commonest", "raters", "with_raters"
    for subset in ("species horse", "species donkey", ALL_SUBSET):
        for name in (*(f"{prefix}.kappa" for prefix in kappa_prefixes), "totals.icc"):
            statistic, row_mask = evaluation.statistics[name], evaluation.subsets[subset]
            assert abs(evaluation.bootstrap.estimate_metric(statistic, row_mask).value) < 0.06, name
    pairs = compute_paired_estimates(build_evaluation(labels, grades_a), evaluation)
    for name in ("grades.kappa", "grades.micro_f1", "grades.macro_f1", "totals.icc"):
        assert abs(pairs[name].difference.value) < 0.06, name


def test_missed_head_counts_only_in_coverage():
    labels, predictions = [*LABELS, [2] * 6], [*PREDICTIONS, [0] * 6]
    evaluations = [
        build_evaluation(labels, predictions, missed_indices=indices) for indices in ([], [], [4])
    ]
    results = compare_evaluations(evaluations)
    assert [result.metrics["grades.kappa"].value for result in results] == [0.5] * 3
    assert [result.metrics["grades.coverage"].value for result in results] == [1, 1, 0.8]
    assert results[2].differences["grades.kappa"].value == 0


def test_different_scales_compared_on_common_items():
    scale, labels = replace(SCALE, items=SCALE.items[2:4]), np.array(LABELS)[:, 2:4]
    pairs = compute_paired_estimates(
        build_evaluation(LABELS, PREDICTIONS), build_evaluation(labels, labels, scale=scale)
    )
    assert (pairs["totals.mae"].first.value, pairs["totals.mae"].second.value) == (0.5, 0)
