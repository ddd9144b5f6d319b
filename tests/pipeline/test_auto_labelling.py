from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from equinet import Pipeline
from equinet.anatomy.pose import Pose
from equinet.data.validation import load_dataset
from equinet.io.image import ImagePyramid
from equinet.pipeline.auto_labelling import fill_missing_boxes, fill_pose_and_landmarks
from tests.support import FORMAT_1_DIRECTORY, write_csv_rows


@pytest.fixture
def records(tmp_path, monkeypatch):
    """Four unlabelled rows, of which three show a head. The cache is empty."""
    monkeypatch.setenv("EQUINET_CACHE", str(tmp_path / "cache"))
    rows = [{"image": path} for path in sorted((FORMAT_1_DIRECTORY / "photos").iterdir())]
    return load_dataset([write_csv_rows(tmp_path / "a.csv", rows)]).records


@pytest.fixture(scope="module")
def model():
    return Pipeline.load(FORMAT_1_DIRECTORY)


def test_labels_match_prediction_and_are_cached(records, model):
    for expected_decode_count in (len(records), 0):
        with patch.object(ImagePyramid, "from_file", wraps=ImagePyramid.from_file) as from_file:
            boxed_records, issues = fill_missing_boxes(records, model, predict_landmarks=True)
            labelled_records = fill_pose_and_landmarks(boxed_records, model, keep_labelled=False)
        assert from_file.call_count == expected_decode_count
        assert (len(labelled_records), len(issues)) == (3, 1)
        for record in labelled_records:
            expected = model.predict(record.image_path)[0].heads[0].head
            assert record.head.pose is expected.pose
            for name in ("box", "landmarks", "landmark_conf", "pose_conf"):
                actual_values = np.asarray(getattr(record.head, name))
                assert actual_values.dtype == np.float64
                np.testing.assert_allclose(actual_values, getattr(expected, name), atol=0.01)


def test_landmarks_follow_labelled_pose(records, model):
    records = [replace(record, head=replace(record.head, pose=Pose.FRONTAL)) for record in records]
    boxed_records, _ = fill_missing_boxes(records, model, predict_landmarks=True)
    assert {record.detected_head.pose for record in boxed_records} != {Pose.FRONTAL}
    frontal_indices = list(model.model_directory.scheme.get_layout(Pose.FRONTAL).points)
    for record in fill_pose_and_landmarks(boxed_records, model, keep_labelled=True):
        assert record.head.pose is Pose.FRONTAL
        assert np.isfinite(record.head.landmarks[frontal_indices]).all()


def test_boxes_without_landmarks_match_detector(records, model):
    boxed_records, _ = fill_missing_boxes(records, model)
    assert len(boxed_records) == 3
    for record in boxed_records:
        assert record.detected_head is None
        (detections,) = model.detect_heads([ImagePyramid.from_file(record.image_path)])
        np.testing.assert_allclose(record.head.box, detections[0].box, atol=0.01)
