"""The one-standard-error rule, and the selection between an old stage and a new one."""

import numpy as np
import pytest

from equinet.annotations.records import Stage
from equinet.evaluation.bootstrap import Statistic
from equinet.evaluation.metrics import build_mean_rows, compute_ratio
from equinet.storage.history import TrainingEffect
from equinet.training.model_selection import compare_stages, select_by_one_standard_error


def build_groups(row_count):
    """Return a different animal for each row."""
    return [str(index) for index in range(row_count)]


def select_candidate(*candidate_scores):
    """Apply the one-standard-error rule to the mean of each candidate's (rows,) scores."""
    candidates = [Statistic(build_mean_rows(scores), compute_ratio) for scores in candidate_scores]
    return select_by_one_standard_error(candidates, build_groups(len(candidate_scores[0])))


@pytest.mark.parametrize(("improved_animal_count", "expected_index"), [(0, 0), (1, 0), (4, 1)])
def test_selection_requires_gain_on_several_animals(improved_animal_count, expected_index):
    old_scores, new_scores = np.ones(60), np.ones(60)
    new_scores[:improved_animal_count] += 1
    assert select_candidate(old_scores, new_scores).selected_index == expected_index


def test_tie_selects_less_changed_candidate():
    gains = np.random.default_rng(0).normal(0.5, 1, 60)
    selection = select_candidate(np.ones(60), 1 + gains, 1 + gains[::-1] + 0.01)
    assert selection.selected_index == 1


def test_no_selection_below_min_row_count():
    assert select_candidate(np.ones(19), np.full(19, 2.0)) is None


@pytest.mark.parametrize(
    ("gain", "row_count", "is_continued", "can_keep_old", "expected_effect"),
    [
        (0.3, 40, True, True, TrainingEffect.IMPROVED),
        (0.3, 40, False, True, TrainingEffect.IMPROVED),
        # A gain of 1.3 standard errors is selected, but is not significant.
        (0.02, 40, True, True, TrainingEffect.NO_SIGNIFICANT_CHANGE),
        (0.0, 40, True, True, TrainingEffect.RETAINED_NO_GAIN),
        (0.0, 40, False, True, TrainingEffect.REPLACED),
        (-0.3, 40, True, True, TrainingEffect.RETAINED_NEW_WORSE),
        (-0.3, 40, False, True, TrainingEffect.RETAINED_NEW_WORSE),
        (-0.3, 40, False, False, TrainingEffect.REPLACED_BY_WORSE),
        (0.3, 10, True, True, TrainingEffect.UPDATED_UNTESTED),
        (0.3, 10, False, True, TrainingEffect.REPLACED_UNTESTED),
    ],
)
def test_compare_stages(gain, row_count, is_continued, can_keep_old, expected_effect):
    old_scores = np.full(row_count, 0.5)
    zero_mean_noise = 0.1 * (-1.0) ** np.arange(row_count)
    new_scores = old_scores + gain + zero_mean_noise
    change = compare_stages(
        Stage.POSE, old_scores, new_scores, build_groups(row_count), is_continued, can_keep_old
    )
    assert change.effect is expected_effect
