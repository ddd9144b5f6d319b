import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from equinet.anatomy.pose import Pose
from equinet.anatomy.regions import AlignedHead
from equinet.anatomy.scale import DegradationType
from equinet.annotations.sheets.reader import read_sheet
from equinet.evaluation.calibration import calibrate_item
from equinet.io.image import ImagePyramid
from equinet.io.json_keys import from_json, to_json
from equinet.pipeline.grading import Grader
from equinet.results.head_prediction import HeadPrediction
from equinet.storage.item_calibration import ItemCalibration
from equinet.storage.model_directory import ModelDirectory, write_calibrations

IMAGE_SIZE = (320, 288)
SCLERA_INDEX = 3


def sample_scores_and_grades(seed, row_count=600):
    """Return (rows, 6) scores and true grades. The sclera's scores are pure noise."""
    rng = np.random.default_rng(seed)
    grades = rng.integers(0, 3, (row_count, 6)).astype(float)
    scores = grades + rng.normal(0, 0.5, grades.shape)
    scores[:, SCLERA_INDEX] = rng.normal(size=row_count)
    return scores, grades


def fit_calibration(scores, grades):
    animal_ids = list(map(str, range(len(grades))))
    return calibrate_item(scores, grades, animal_ids, 2)


def predict_grades_and_confidences(calibration, scores):
    grades = calibration.grade_scores(scores)
    confidences = map(calibration.compute_grade_probability, scores, grades, strict=True)
    return grades, np.array(list(confidences))


@pytest.fixture(scope="module")
def label_set(small_dataset):
    return read_sheet(small_dataset)[0]


@pytest.fixture(scope="module")
def frontal_record(label_set):
    return next(record for record in label_set.records if record.head.pose is Pose.FRONTAL)


@pytest.fixture(scope="module")
def grader(label_set):
    scores, grades = sample_scores_and_grades(seed=0)
    calibrations = tuple(map(fit_calibration, scores.T, grades.T, strict=True))
    return Grader(label_set.scheme, label_set.scale, calibrations)


@pytest.fixture(scope="module")
def graded_head(grader, frontal_record):
    return grader.grade_head(frontal_record.head, np.full(6, 2.0))


@pytest.mark.parametrize("is_upper_half", [False, True])
def test_confidence_is_calibrated_on_new_heads(grader, is_upper_half):
    scores, true_grades = sample_scores_and_grades(seed=1, row_count=4000)
    grades, confidences = predict_grades_and_confidences(grader.item_calibrations[0], scores[:, 0])
    half_mask = (confidences > np.median(confidences)) == is_upper_half
    accuracy = (grades == true_grades[:, 0])[half_mask].mean()
    assert confidences[half_mask].mean() == pytest.approx(accuracy, abs=0.05)


def test_confidence_is_calibrated_for_saturated_scores():
    rng = np.random.default_rng(0)
    severity = rng.normal(-1.5, 2, (2, 6000, 1))
    train_scores, test_scores = (1 / (1 + np.exp([0, 4] - severity))).sum(axis=-1)
    noisy_severity = severity + rng.logistic(size=severity.shape)
    train_grades, test_grades = (noisy_severity > [0, 4]).sum(axis=-1).astype(float)
    calibration = fit_calibration(train_scores[:600], train_grades[:600])
    grades, confidences = predict_grades_and_confidences(calibration, test_scores)
    bin_indices = np.digitize(confidences, [0.6, 0.8, 0.9])
    residuals = confidences - (grades == test_grades)
    calibration_errors = [residuals[bin_indices == index].mean() for index in range(4)]
    assert np.abs(calibration_errors).max() < 0.05


@pytest.mark.parametrize(
    ("kappa", "lower_bound", "expected"),
    [
        (0.25, None, ""),
        (0.15, None, "the model is unreliable (kappa 0.15 on animals set aside)"),
        (None, None, "too few labels to validate the model"),
        (0.25, 0.01, ""),
        (
            0.6,
            -0.1,
            "the model is unreliable (kappa 0.60 on animals set aside, too few to rule out chance)",
        ),
    ],
)
def test_withheld_reason_of_stored_calibration(kappa, lower_bound, expected):
    calibration = ItemCalibration([4, 4], [0.5], [0, 1], [0, 0], 8, kappa, 12, lower_bound)
    stored = json.loads(json.dumps(to_json(calibration)))
    if lower_bound is None:
        del stored["kappa_low"]  # As in older models.
    assert str(from_json(ItemCalibration, stored).withheld_reason or "") == expected


def test_withheld_items_are_nan_with_reasons(grader, graded_head):
    point_names = grader.scheme.point_names
    ear_offsets = np.array([[0, -500 if "ear" in name else 0] for name in point_names])
    head = replace(
        graded_head,
        landmarks=graded_head.landmarks + ear_offsets,
        landmark_conf=np.array(["nostril" not in name for name in point_names], float),
    )
    head = grader.replace_min_sizes([0, 0, 900, 0, 0, 0]).apply_abstention(head, IMAGE_SIZE)
    np.testing.assert_array_equal(head.grades, [np.nan, 2, np.nan, np.nan, np.nan, np.nan])
    fragments = ["outside the photo", "too few pixels", "unreliable", "frontal view", "hidden"]
    for note, fragment in zip(head.notes, fragments, strict=True):
        assert fragment in note


def test_degraded_item_is_withheld(grader, frontal_record):
    head = grader.grade_head(frontal_record.head, np.full(6, 2.0), ["too dark", *[""] * 5])
    assert head.degradations[0] is DegradationType.UNDEREXPOSED
    assert head.degradations[1] is None
    notes = grader.apply_abstention(head, IMAGE_SIZE).notes
    assert notes[0] == "ears: the ear cannot be read, and looks too dark"


@pytest.mark.parametrize(
    ("border_distance", "is_graded"), [(-0.2, False), (0.01, False), (0.05, True)]
)
def test_part_at_image_border_is_withheld(grader, graded_head, border_distance, is_graded):
    head_size_px = AlignedHead.from_head(graded_head, grader.scheme).eye_nostril_distance_px
    is_ear_tip = [name.endswith("ear_tip") for name in grader.scheme.point_names]
    landmarks = graded_head.landmarks.copy()
    landmarks[is_ear_tip, 1] = border_distance * head_size_px
    head = grader.apply_abstention(replace(graded_head, landmarks=landmarks), IMAGE_SIZE)
    assert np.isfinite(head.grades[:2]).tolist() == [is_graded, True]


@pytest.mark.parametrize(
    ("label_source", "expected"), [("observer", (8, 8)), ("model", (None, None))]
)
def test_total_requires_observer_labels(grader, graded_head, label_source, expected):
    model_directory = ModelDirectory(Path(), grader.scheme, grader.scale, label_source)
    prediction = HeadPrediction(grader.apply_abstention(graded_head, IMAGE_SIZE), model_directory)
    assert (prediction.total, prediction.total_max) == expected


@pytest.mark.parametrize(("source_scale", "is_graded"), [(1, True), (0.25, False)])
def test_upscaled_head_is_withheld(grader, graded_head, frontal_record, source_scale, is_graded):
    with Image.open(frontal_record.image_path) as original:
        upscaled = ImageOps.scale(original, source_scale).resize(original.size)
    image = ImagePyramid.from_array(np.asarray(upscaled))
    head = grader.replace_min_sizes([64] * 6).apply_abstention(graded_head, image.size, image)
    assert np.isfinite(head.grades[0]) == is_graded
    assert any("ears: too little detail" in note for note in head.notes) != is_graded


@pytest.mark.parametrize(
    ("stored_sizes", "expected_sizes"),
    [([0] * 6, [40, 64, 64, 64, 64, 56]), ([0, 0, 20, 0, 0, 0], [40, 64, 20, 64, 64, 56])],
)
def test_missing_min_sizes_load_as_defaults(grader, tmp_path, stored_sizes, expected_sizes):
    calibrations = grader.replace_min_sizes(stored_sizes).item_calibrations
    (tmp_path / "pain").mkdir()
    write_calibrations(
        tmp_path / "pain", dict(zip(grader.scale.item_names, calibrations, strict=True))
    )
    loaded = Grader.from_directory(
        ModelDirectory(tmp_path, grader.scheme, grader.scale, "observer")
    )
    assert list(loaded.item_calibrations) == [
        replace(calibration, label_source="observer")
        for calibration in grader.replace_min_sizes(expected_sizes).item_calibrations
    ]
