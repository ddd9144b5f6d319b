import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from equinet.video.smoothing import SMOOTHING_RADIUS_S, smooth_score_and_grade

THRESHOLDS = [0.5, 1.5]


def smooth_track(scores, fps=5):
    """Return the smoothed scores and the grades of the frames whose score is not NaN."""
    radius = int(SMOOTHING_RADIUS_S * fps)
    smoothed_scores, grade_by_index = [], {}
    for index in np.flatnonzero(~np.isnan(scores)).tolist():
        window = range(max(index - radius, 0), min(index + radius + 1, len(scores)))
        samples = [((i - index) / fps, float(scores[i])) for i in window if not np.isnan(scores[i])]
        earlier_grades = [grade_by_index[i] for i in window if i in grade_by_index]
        previous_grade = earlier_grades[-1] if earlier_grades else None
        score, grade_by_index[index] = smooth_score_and_grade(samples, previous_grade, THRESHOLDS)
        smoothed_scores.append(score)
    return np.array(smoothed_scores), np.array(list(grade_by_index.values()))


@pytest.mark.parametrize("mean_score", [0.3, 0.5, 1.0, 1.5])
@pytest.mark.parametrize("score_std", [0.05, 0.4])
def test_noise_rarely_changes_grade(mean_score, score_std):
    _, grades = smooth_track(np.random.default_rng(0).normal(mean_score, score_std, 4000))
    assert np.mean(np.diff(grades) != 0) <= 0.05


def test_grades_are_unbiased_at_threshold():
    _, grades = smooth_track(np.random.default_rng(0).normal(0.5, 0.2, 10_000))
    assert grades.mean() == pytest.approx(0.5, abs=0.05)


def test_mean_score_includes_brief_peaks():
    """A running median would give 0.1."""
    scores = np.where(np.random.default_rng(0).random(4000) < 0.1, 2.0, 0.1)
    smoothed_scores, _ = smooth_track(scores)
    assert smoothed_scores.mean() == pytest.approx(scores.mean(), abs=0.002)


@given(st.sampled_from([1, 2, 5, 10, 30]), st.permutations([0, 1, 2]), st.integers(0, 99))
def test_one_second_change_is_preserved(fps, shuffled_grades, seed):
    base_grade, changed_grade, _ = shuffled_grades
    expected = np.repeat([base_grade, base_grade, changed_grade, base_grade, base_grade], fps)
    scores = expected + np.random.default_rng(seed).normal(0, 0.1, len(expected))
    _, grades = smooth_track(scores, fps)
    assert grades.tolist() == expected.tolist()


@pytest.mark.parametrize("outlier_index", [7, 19], ids=["middle", "end"])
def test_single_outlier_changes_no_grade(outlier_index):
    _, grades = smooth_track(np.where(np.arange(20) == outlier_index, 2.0, 0.0))
    assert not grades.any()


def test_sparsely_graded_item_follows_score():
    indices = np.arange(60)
    step_scores = np.where(indices >= 30, 2.0, 0.0)
    _, grades = smooth_track(np.where(indices % 4 == 0, step_scores, np.nan))
    assert grades.tolist() == [0] * 8 + [2] * 7
