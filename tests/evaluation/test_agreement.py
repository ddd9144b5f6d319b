from pathlib import Path

import numpy as np
import pytest

from equinet.annotations.records import LabelSet, Record
from equinet.evaluation.agreement import compute_rater_agreement
from tests.evaluation.support import SCALE, SCHEME

NAN = np.nan


def compute_agreement(grades, heads_per_animal=1, rater_names="ABC"):
    """Return the agreement on (heads, raters) ear grades, or (heads, raters, items) grades."""
    grades = np.atleast_3d(np.array(grades, float))
    grades = np.pad(grades, [(0, 0), (0, 0), (0, 6 - grades.shape[2])], constant_values=NAN)
    records = [
        Record(
            Path(),
            str(index),
            "",
            ratings=tuple(zip(rater_names, head_grades, strict=False)),
            group=str(index // heads_per_animal),
        )
        for index, head_grades in enumerate(grades)
    ]
    return compute_rater_agreement(LabelSet(tuple(records), SCHEME, SCALE))


@pytest.fixture(scope="module")
def ear_agreement():
    """Two raters' agreement on five heads, small enough to compute by hand."""
    return compute_agreement([[0, 0], [0, 1], [2, 2], [0, 2], [1, NAN]])


def test_exact_agreement(ear_agreement):
    assert list(ear_agreement.items) == ["ears"]
    ears = ear_agreement.items["ears"]
    assert (ears.head_count, ears.exact_agreement.value) == (4, 0.5)


def test_kappa(ear_agreement):
    # The mean squared difference is 5/4. By chance it is 55/32 for pooled grades, and 2 for A's
    # against B's.
    assert ear_agreement.items["ears"].kappa.value == pytest.approx(1 - (5 / 4) / (55 / 32))
    rater_kappas = [ear_agreement.raters[name].kappa.value for name in "AB"]
    assert rater_kappas == pytest.approx([1 - (5 / 4) / 2] * 2)


def test_icc(ear_agreement):
    # The mean squares of heads, raters and error are 35/24, 27/24 and 11/24.
    expected = (35 - 11) / (35 + 11 + 2 * (27 - 11) / 4)
    assert ear_agreement.items["ears"].icc.value == pytest.approx(expected)


def test_mean_difference(ear_agreement):
    assert [ear_agreement.raters[name].mean_difference.value for name in "AB"] == [-0.75, 0.75]


def test_disagreements_sorted_by_distance(ear_agreement):
    distances = [(d.record.name, d.grade_distance) for d in ear_agreement.disagreements]
    assert distances == [("3", 2), ("1", 1)]


def test_total_icc_requires_all_items():
    agreement = compute_agreement([[[0, 1], [1, 0]], [[2, 1], [1, 2]], [[2, 2], [0, NAN]]])
    assert (agreement.total_icc.value, agreement.total_icc.n) == (1, 2)


def test_rater_kappa_symmetric_with_constant_rater():
    agreement = compute_agreement([[[0, 0], [0, 0]], [[2, 0], [2, 1]]])
    assert [rater.kappa.value for rater in agreement.raters.values()] == [0.5, 0.5]


def test_no_agreement_without_rater_pair():
    assert compute_agreement([[0, NAN], [NAN, 1]]) is None
    assert compute_agreement([[0, 1], [1, 2]], rater_names="AA") is None


def test_constant_grades_have_no_kappa_or_icc():
    ears = compute_agreement([[1, 1, 1]] * 7).items["ears"]
    assert (ears.exact_agreement.value, ears.kappa, ears.icc) == (1, None, None)


@pytest.mark.parametrize(
    ("animal_count", "expected"), [(6, ["lower", "higher"]), (5, [None, None])]
)
def test_tendency_requires_enough_animals(animal_count, expected):
    agreement = compute_agreement([[0, 1], [1, 2]] * animal_count, heads_per_animal=2)
    assert [rater.tendency for rater in agreement.raters.values()] == expected


def test_random_raters_false_positive_rate():
    """With four equal heads per animal, an interval over heads would exclude 0 in 1/3 of runs."""
    rng, false_positives = np.random.default_rng(0), []
    for _ in range(60):
        grades = rng.integers(0, 3, (40, 3)).repeat(4, axis=0).astype(float)
        grades[rng.random(grades.shape) < 0.15] = NAN
        agreement = compute_agreement(grades, heads_per_animal=4)
        ears, rater = agreement.items["ears"], agreement.raters["A"]
        excludes_zero = [not e.low <= 0 <= e.high for e in (ears.kappa, ears.icc, rater.kappa)]
        false_positives.append([*excludes_zero, rater.tendency is not None])
    assert np.mean(false_positives, axis=0).max() <= 0.15
