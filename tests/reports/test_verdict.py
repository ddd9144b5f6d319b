"""The summary sentences of an evaluation and of a comparison, on hand-written outcomes."""

from equinet.evaluation.baseline import BaselineVerdict, compare_with_baseline
from equinet.evaluation.comparison import compare_by_species
from equinet.reports.verdict import describe_changes, summarize_evaluation
from tests.evaluation.support import (
    EAR_LABELS,
    SCALE,
    SPECIES,
    build_donkey_failure_evaluation,
    build_ear_evaluation,
)

HORSE_LABELS = EAR_LABELS[:40]
FOUR_ANIMALS = [str(index // 10) for index in range(40)]


def test_summary_names_failing_species():
    evaluation = build_donkey_failure_evaluation()
    assert compare_with_baseline(evaluation)[0].verdict is BaselineVerdict.BETTER
    summary, donkey, *_ = summarize_evaluation(evaluation)
    assert summary.startswith("On 0 of 1 items (donkey) and 1 of 1 items (horse)")
    assert donkey == f"Donkey. Worse: {SCALE.items[0].title} (0% against 80% for always 1)."


def test_summary_includes_unknown_species():
    evaluation = build_ear_evaluation(EAR_LABELS, EAR_LABELS, species=["horse"] * 40 + [None] * 10)
    assert "1 of 1 items (horse) and 0 of 1 items (unknown)" in summarize_evaluation(evaluation)[0]


def test_summary_with_too_few_animals():
    evaluation = build_ear_evaluation(HORSE_LABELS, HORSE_LABELS, group=FOUR_ANIMALS)
    summary, baseline_paragraph, *_ = summarize_evaluation(evaluation)
    assert summary.startswith("On 0 of 1 items")
    assert "too few animals to tell" in baseline_paragraph


def test_comparison_names_regressed_species():
    old_evaluation = build_ear_evaluation(
        EAR_LABELS, [*[0] * 40, *EAR_LABELS[40:]], species=SPECIES
    )
    _, results = compare_by_species([old_evaluation, build_donkey_failure_evaluation()])
    overall, donkey, horse = describe_changes("new", "old", results)
    assert overall.startswith("new, compared with old, is better in grade kappa")
    assert donkey.startswith("For donkey, it is worse in grade kappa")
    assert horse.startswith("For horse, it is better in grade kappa (+1.000)")


def test_comparison_with_too_few_animals():
    evaluations = [
        build_ear_evaluation(HORSE_LABELS, predictions, group=FOUR_ANIMALS)
        for predictions in ([0] * 40, HORSE_LABELS)
    ]
    (sentence,) = describe_changes("new", "old", compare_by_species(evaluations)[1])
    assert sentence.endswith("has too few animals to tell in grade kappa (+1.000).")
