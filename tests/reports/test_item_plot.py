from equinet.evaluation.baseline import BaselineVerdict
from equinet.evaluation.comparison import compare_by_species
from equinet.reports.item_plot import build_accuracy_plot, build_comparison_plot
from tests.evaluation.support import (
    EAR_LABELS,
    SCALE,
    SPECIES,
    build_donkey_failure_evaluation,
    build_ear_evaluation,
)


def test_accuracy_plot_per_species():
    donkey, horse = build_accuracy_plot(build_donkey_failure_evaluation())
    assert donkey.title.endswith(", donkey")
    assert donkey.baseline_result is BaselineVerdict.WORSE
    assert horse.baseline_result is BaselineVerdict.BETTER
    assert [bar.accuracy.value for bar in donkey.bars] == [0, 0.8]
    assert "always 1" in donkey.bars[1].label


def test_comparison_plot_per_species():
    old_evaluation = build_ear_evaluation(
        EAR_LABELS, [*[0] * 40, *EAR_LABELS[40:]], species=SPECIES
    )
    before, after = compare_by_species([old_evaluation, build_donkey_failure_evaluation()])
    donkey, _ = build_comparison_plot({"old": before, "new": after}, SCALE)
    assert [bar.accuracy.value for bar in donkey.bars] == [1, 0, 0.8]
