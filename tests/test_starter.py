"""The starter model. Tests that use `field_dataset` need real photos, and are skipped otherwise."""

import re
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image, ImageDraw

from equinet import Pipeline
from equinet.annotations.sheets.reader import read_sheet
from equinet.geometry import boxes
from equinet.geometry.arrays import FloatArray
from equinet.storage.model_directory import STARTER_DIRECTORY
from scripts.head_sizes import measure_head_sizes
from tests.clips import render_head_image
from tests.support import read_metric_values, read_metrics, run_command

MAX_STARTER_SIZE_BYTES = 26e6
CROP_MARGIN_PX = 40


class HorseCrop(NamedTuple):
    """A photo cropped to one head, and the (4,) head box in the crop's pixels."""

    image: Image.Image
    head_box: FloatArray


@pytest.fixture(scope="module")
def starter():
    return Pipeline.load()


@pytest.fixture(scope="module")
def field_test_records(field_dataset):
    return [record for record in read_sheet(field_dataset)[0].records if record.split == "test"]


@pytest.fixture(scope="module")
def horse_crop(field_test_records):
    record = next(record for record in field_test_records if record.species == "horse")
    crop_box = boxes.expand_box(record.head.box, CROP_MARGIN_PX).round()
    image = Image.open(record.image_path).convert("RGB").crop(tuple(crop_box))
    return HorseCrop(image, record.head.box - np.tile(crop_box[:2], 2))


def predict_single_head(pipeline, image):
    """Return the `HeadPrediction` of `image`, in which exactly one head must be detected."""
    (head,) = pipeline.predict(image)[0].heads
    return head


def test_starter_size_limit():
    size_bytes = sum(path.stat().st_size for path in STARTER_DIRECTORY.rglob("*.*"))
    assert size_bytes <= MAX_STARTER_SIZE_BYTES


def test_blank_image_has_no_head(starter):
    blank_image = np.full((200, 300, 3), 128, np.uint8)
    assert starter.predict(blank_image)[0].status == "no_head"


def test_field_accuracy(field_dataset, tmp_path):
    run_command("evaluate --data", field_dataset, "--out", tmp_path)
    horse_metrics = read_metric_values(tmp_path, "species horse")
    donkey_metrics = read_metric_values(tmp_path, "species donkey")
    assert horse_metrics["detection.recall"] > 0.98
    assert horse_metrics["pose.f1"] > 0.87
    assert horse_metrics["landmarks.error"] < 0.032
    assert horse_metrics["grades.kappa"] > 0.57
    assert donkey_metrics["landmarks.error"] < 0.056
    assert read_metrics(tmp_path)["transfer"] == {"donkey": [], "horse": []}


def test_mirrored_pair_gives_two_heads_without_total(starter, horse_crop):
    pixels = np.asarray(horse_crop.image)
    first_head, second_head = starter.predict(np.hstack([pixels, pixels[:, ::-1]]))[0].heads
    assert first_head.pose is second_head.pose.mirrored_pose
    assert first_head.total is None
    assert first_head.grades["ears"] is not None


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotation_invariance(starter, horse_crop, quarter_turns):
    pixels = np.asarray(horse_crop.image)
    upright_head = predict_single_head(starter, pixels)
    rotated_head = predict_single_head(starter, np.rot90(pixels, quarter_turns))
    assert rotated_head.pose is upright_head.pose
    assert abs(rotated_head.measurements.ear_angle - upright_head.measurements.ear_angle) < 10
    assert rotated_head.scores["ears"] == pytest.approx(upright_head.scores["ears"], abs=0.3)


def test_occluded_eye_withholds_orbital_but_not_ears(starter, horse_crop):
    original_head = predict_single_head(starter, horse_crop.image)
    occluded_image = horse_crop.image.copy()
    radius_px = 0.12 * original_head.measurements.head_size_px
    for landmark_name, (x, y) in original_head.landmarks.items():
        if "_eye_" in landmark_name:
            ImageDraw.Draw(occluded_image).circle((x, y), radius_px, "teal")
    occluded_head = predict_single_head(starter, occluded_image)
    assert original_head.grades["orbital"] is not None
    assert occluded_head.grades["orbital"] is None
    assert re.search("covered|hidden", occluded_head.reasons["orbital"])
    assert occluded_head.grades["ears"] is not None


def test_small_head_in_large_image_is_detected(starter, horse_crop):
    offset_px = (5000, 1000)
    large_image = Image.new("RGB", (8000, 6000), (90, 80, 70))
    large_image.paste(horse_crop.image, offset_px)
    head = predict_single_head(starter, np.asarray(large_image))
    expected_box = horse_crop.head_box + np.tile(offset_px, 2)
    assert boxes.compute_iou(head.box, expected_box) > 0.5


def test_downscaled_head_is_not_graded(starter):
    image = Image.fromarray(render_head_image())
    full_size_head = predict_single_head(starter, image)
    downscaled_head = predict_single_head(starter, image.reduce(3))
    assert full_size_head.grades["ears"] is not None
    assert not downscaled_head.is_graded
    assert "too few pixels" in downscaled_head.note


def test_upscaled_low_resolution_head_is_not_graded(starter):
    image = Image.fromarray(render_head_image())
    head = predict_single_head(starter, image.reduce(3).resize(image.size))
    assert head.grades["nostrils"] is None
    assert "too little detail" in head.note


def test_false_zero_rate_on_downscaled_photos(starter, field_test_records):
    table = measure_head_sizes(starter, field_test_records)
    column_index = table.header.index("fraction given as 0")
    false_zero_rates = [float(row[column_index]) for row in table.rows]
    assert 0 < max(false_zero_rates) <= 0.1
