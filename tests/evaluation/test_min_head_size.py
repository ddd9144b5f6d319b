"""Measuring the minimum head size, with scorers whose behavior on small heads is known."""

from dataclasses import replace

import numpy as np
import pytest

from equinet.anatomy.regions import AlignedHead
from equinet.annotations.sheets.reader import read_sheet
from equinet.evaluation.min_head_size import (
    GradeChanges,
    calibrate_min_head_sizes,
    measure_min_sizes,
)
from equinet.io.image import HeadCrop, ImagePyramid
from equinet.pipeline.grading import Grader
from equinet.storage.item_calibration import ItemCalibration, get_default_min_size

CALIBRATION = ItemCalibration(
    [9, 9, 9], [0.5, 1.5], [0, 1, 2], [0, 0, 0], held_out_count=27, kappa=0.8
)


def measure_step_scorer(full_grades, required_sizes, fallback_size=96, grade_when_small=0):
    """Measure 200-pixel heads, where an item gives `grade_when_small` below its required size."""

    def grade_scaled_head(index, scale):
        return np.where(round(200 * scale) < required_sizes, grade_when_small, full_grades[index])

    head_count, item_count = full_grades.shape
    head_sizes, fallback_sizes = np.full(head_count, 200.0), [fallback_size] * item_count
    return measure_min_sizes(head_sizes, full_grades, grade_scaled_head, fallback_sizes)


def test_grade_changes():
    full_grades = np.array([[1], [2], [2], [1], [0], [np.nan]])
    changes = GradeChanges.from_grades(full_grades, np.array([[0], [1], [2], [np.nan], [0], [0]]))
    counts = {name: count.item() for name, count in vars(changes).items()}
    assert counts == {
        "nonzero_counts": 4,
        "false_zero_counts": 1,
        "nonzero_graded_counts": 3,
        "graded_counts": 4,
        "changed_counts": 2,
    }


def test_min_size_is_measured_per_item():
    assert measure_step_scorer(np.ones((30, 4)), np.array([10, 45, 100, 150])) == [32, 48, 112, 160]


def test_disagreement_without_false_zeros_raises_min_size():
    assert measure_step_scorer(np.ones((30, 1)), np.array([100]), grade_when_small=2) == [112]


@pytest.mark.parametrize("nonzero_count", [0, 1, 10])
def test_few_nonzero_grades_keep_fallback(nonzero_count):
    full_grades = (np.arange(100) < nonzero_count).astype(float)[:, None]
    assert measure_step_scorer(full_grades, np.array([0])) == [96]


def test_few_nonzero_grades_can_raise_min_size():
    full_grades = (np.arange(100) < 3).astype(float)[:, None]
    assert measure_step_scorer(full_grades, np.array([120])) == [128]


def test_withheld_grades_do_not_lower_min_size():
    assert measure_step_scorer(np.ones((30, 1)), np.array([80]), grade_when_small=np.nan) == [80]


@pytest.mark.parametrize("seed", range(5))
def test_false_zero_rate_holds_on_other_heads(seed):
    rng = np.random.default_rng(seed)
    decay_sizes = rng.uniform(20, 70, 6)
    full_grades, tolerances = 1.0 * (rng.random((128, 6)) < 0.3), rng.random((128, 6))

    def compute_false_zero_rates(size):
        return np.exp(-size / decay_sizes)

    def grade_scaled_head(index, scale):
        return full_grades[index] * (tolerances[index] > compute_false_zero_rates(200 * scale))

    min_sizes = measure_min_sizes(np.full(128, 200.0), full_grades, grade_scaled_head, [160] * 6)
    rates = [
        (compute_false_zero_rates(size) * (size >= np.array(min_sizes))).mean()
        for size in range(200)
    ]
    assert 0 < max(rates) <= 0.1


class ResolutionScorer:
    """Gives grade 1 to every item if the crop has enough pixels, and otherwise grade 0."""

    def __init__(self, scheme, required_size):
        self.scheme, self.required_size, self.head_count = scheme, required_size, 0

    def predict_with_degradations(self, crops):
        self.head_count += len(crops)
        sizes = [
            AlignedHead.from_head(crop.head, self.scheme).eye_nostril_distance_px
            * crop.image.pixel_transform[0, 0]
            for crop in crops
        ]
        scores = np.outer(np.array(sizes) >= self.required_size, np.ones(6))
        return scores, [[] for _ in crops]


@pytest.fixture(scope="module")
def dataset(small_dataset):
    return read_sheet(small_dataset)[0]


@pytest.fixture(scope="module")
def crops(dataset):
    return [
        HeadCrop(ImagePyramid.from_file(record.image_path), record.head)
        for record in dataset.records
    ]


@pytest.fixture
def grader(dataset):
    return Grader(dataset.scheme, dataset.scale, (CALIBRATION,) * 6)


def get_min_sizes(grader):
    return [calibration.min_head_size for calibration in grader.item_calibrations]


def test_min_sizes_from_crops(grader, crops):
    scorer = ResolutionScorer(grader.scheme, required_size=52)
    assert get_min_sizes(calibrate_min_head_sizes(grader, scorer, crops)) == [56] * 6


def test_no_head_is_downscaled_without_nonzero_grades(grader, crops):
    scorer = ResolutionScorer(grader.scheme, required_size=np.inf)
    calibrate_min_head_sizes(grader, scorer, crops)
    assert scorer.head_count == len(crops)


def test_inherited_min_sizes_unchanged_without_evidence(grader, crops):
    inherited_grader = grader.replace_min_sizes([150, 40] * 3)
    scorer = ResolutionScorer(grader.scheme, required_size=0)
    calibrated_grader = calibrate_min_head_sizes(inherited_grader, scorer, crops[:3])
    assert get_min_sizes(calibrated_grader) == [150, 40] * 3


def test_unchanged_items_keep_inherited_min_sizes(grader, crops):
    inherited_grader = grader.replace_min_sizes([150, 40] * 3)
    scorer = ResolutionScorer(grader.scheme, required_size=52)
    unchanged_items = grader.scale.item_names[:2]
    calibrated_grader = calibrate_min_head_sizes(inherited_grader, scorer, crops, unchanged_items)
    assert get_min_sizes(calibrated_grader) == [150, 40, 56, 56, 56, 56]


def test_defaults_apply_without_aligned_heads(grader, crops):
    unaligned_crops = [replace(crop, head=replace(crop.head, landmarks=None)) for crop in crops]
    calibrated_grader = calibrate_min_head_sizes(
        grader, ResolutionScorer(grader.scheme, 0), unaligned_crops
    )
    default_sizes = [get_default_min_size(item) for item in grader.scale.items]
    assert calibrated_grader == grader.replace_min_sizes(default_sizes)
