"""The torch datasets: caching, threading, targets and augmentation strength."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from equinet import EquineDataModule
from equinet.annotations.records import Split
from equinet.data.datasets.heads import LandmarkDataset
from equinet.data.datasets.regions import RegionDataset
from equinet.data.validation import load_dataset
from equinet.io.image import ImagePyramid

ITEM_COUNT = 6  # In the `utrecht` scale.


@pytest.fixture(scope="module")
def labels(small_dataset):
    return load_dataset([small_dataset])


def build_landmark_dataset(labels, cache_budget_bytes=0):
    return LandmarkDataset(
        labels.records[:6],
        labels.scheme,
        size=64,
        strength=1,
        donkify=0.5,
        cache_budget_bytes=cache_budget_bytes,
    )


def test_memory_cache_preserves_examples(labels):
    uncached_dataset = build_landmark_dataset(labels)
    cached_dataset = build_landmark_dataset(labels, cache_budget_bytes=200_000)
    for index in range(18):
        np.testing.assert_equal(cached_dataset[index], uncached_dataset[index])
    assert cached_dataset.cache_budget_bytes < 100_000


def test_augmentation_differs_between_epochs(labels):
    dataset = build_landmark_dataset(labels)
    assert (dataset[0].image != dataset[len(dataset)].image).any()


def test_threaded_iteration_decodes_each_image_once(small_dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("EQUINET_CACHE", str(tmp_path))
    monkeypatch.setattr("equinet.data.datasets.base.get_thread_count", lambda: 2)
    labels = load_dataset([small_dataset])  # New records, which no in-memory cache holds.
    dataset = RegionDataset(labels.records[:8], labels.scheme, 48, strength=1, scale=labels.scale)
    indices = [index + epoch * len(dataset) for index in range(len(dataset)) for epoch in range(3)]
    with patch.object(ImagePyramid, "from_file", wraps=ImagePyramid.from_file) as from_file_spy:
        threaded_examples = list(dataset.iter_examples_threaded(indices))
    assert from_file_spy.call_count == 8
    np.testing.assert_equal(threaded_examples, [dataset[index] for index in indices])


def test_occluded_landmark_is_hidden_and_keeps_coordinates(labels, monkeypatch):
    dataset = LandmarkDataset(labels.records[:10], labels.scheme, 64, strength=0.1)
    left_half_mask = np.indices((64, 64))[1] < 32
    monkeypatch.setattr(dataset, "_occlude_image", lambda image, *_: (image, left_half_mask))
    for index in range(10):
        example = dataset[index]
        has_coordinates = np.isfinite(example.points[:, 0])
        is_in_right_half = example.points[has_coordinates, 0] >= 0.5
        np.testing.assert_array_equal(example.visibility[has_coordinates], is_in_right_half)
        assert example.is_equine == 1


def test_negative_example_has_no_labels(labels):
    dataset = LandmarkDataset(labels.records[:10], labels.scheme, 64, strength=0.1)
    example = dataset[len(dataset.head_records)]
    assert (example.is_equine, example.pose) == (0, -1)
    assert np.isnan(example.points).all()
    assert np.isnan(example.visibility).all()


@pytest.mark.parametrize(("empty_is_unreadable", "expected_targets"), [(False, set()), (True, {0})])
def test_readability_of_missing_grade(labels, empty_is_unreadable, expected_targets):
    ears_index = labels.scale.item_names.index("ears")
    record = labels.records[0]
    grades = np.where(np.arange(ITEM_COUNT) == ears_index, np.nan, record.head.grades)
    records = [replace(record, head=replace(record.head, grades=grades))]
    dataset = RegionDataset(
        records, labels.scheme, 32, scale=labels.scale, empty_is_unreadable=empty_is_unreadable
    )
    targets = np.array([example.readability[:ITEM_COUNT] for example in dataset])
    ear_targets = targets[:, ears_index]
    assert set(ear_targets[np.isfinite(ear_targets)]) == expected_targets
    assert np.nanmin(np.delete(targets, ears_index, axis=1)) == 1


def test_degraded_region_has_degradation_target_and_no_grade(labels):
    dataset = RegionDataset(labels.records[:2], labels.scheme, 48, strength=1, scale=labels.scale)
    examples = [dataset[index] for index in range(300)]
    degraded_examples = [
        example for example in examples if np.isfinite(example.readability[ITEM_COUNT:]).any()
    ]
    assert 50 < len(degraded_examples) < 90
    degradation_indices = {
        int(example.readability[ITEM_COUNT:].argmax()) for example in degraded_examples
    }
    assert degradation_indices == {0, 1, 2, 3}
    for example in degraded_examples:
        assert np.isnan(example.grades).all()
        assert np.nanmax(example.readability[:ITEM_COUNT]) == 0


@pytest.mark.parametrize("stage", ["detector", "pose", "landmarks", "pain"])
def test_strength_scales_augmentation(small_dataset, stage):
    """With the same random draws, a larger difference in `strength` changes the images more."""
    datamodule = EquineDataModule(small_dataset, stage=stage, size=48)
    datamodule.setup()

    def load_images(strength):
        dataset = datamodule.replace_options(strength=strength).build_dataset(Split.TRAIN)
        return np.stack([dataset[index].image for index in range(20)]).astype(float)

    reference_images = load_images(0.5)
    small_difference = np.abs(load_images(0.6) - reference_images).mean()
    large_difference = np.abs(load_images(1.0) - reference_images).mean()
    assert 0 < 1.5 * small_difference < large_difference
