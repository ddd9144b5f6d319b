"""The kinds of input that `Pipeline.predict` accepts."""

import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

from equinet import Pipeline
from tests.clips import render_head_image
from tests.support import FORMAT_1_DIRECTORY


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline.load(FORMAT_1_DIRECTORY, "cpu")


def test_pillow_image_uses_exif_orientation(pipeline, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # Rotate 90 degrees clockwise to display.
    Image.fromarray(render_head_image()).rotate(90, expand=True).save(tmp_path / "a.png", exif=exif)
    with Image.open(tmp_path / "a.png") as image:
        (single_result,) = pipeline.predict(image)
        expected, list_result = pipeline.predict([render_head_image(), image.convert("RGBA")])
    assert (single_result.image, list_result.image) == ("image 0", "image 1")
    for prediction in (single_result, list_result):
        np.testing.assert_allclose(prediction.heads[0].box, expected.heads[0].box, atol=0.01)


def test_skipped_files_are_logged(pipeline, tmp_path, caplog):
    (tmp_path / "a.dng").touch()
    assert pipeline.predict(tmp_path) == []
    assert "Skipped 1 file (a camera's RAW file" in caplog.text


@pytest.mark.parametrize("model", [FORMAT_1_DIRECTORY, "starter"])
def test_extreme_image_shapes(model):
    shapes = [(1, 1), (2, 40_000), (40_000, 3), (5, 900), (0, 4)]
    arrays = (np.zeros((*shape, 3), np.uint8) for shape in shapes)
    predictions = Pipeline.load(model, "cpu").predict(arrays)
    assert [p.status == "unreadable" for p in predictions] == [False, True, True, False, True]
    assert "<table>" in predictions._repr_html_()


def test_caller_may_reuse_array(pipeline):
    paths = sorted((FORMAT_1_DIRECTORY / "photos").iterdir(), reverse=True)
    buffer = np.zeros((400, 400, 3), np.uint8)

    def iter_camera_frames():
        for path in paths:
            buffer[:] = Image.open(path).resize((400, 400))
            yield buffer

    copies = [frame.copy() for frame in iter_camera_frames()]
    expected_counts = [len(prediction.heads) for prediction in pipeline.predict(copies)]
    assert any(expected_counts)
    assert [len(p.heads) for p in pipeline.predict(iter_camera_frames())] == expected_counts


def test_copied_model_agrees_on_path_array_and_batch(trained_run, small_dataset, tmp_path):
    copied_model = Pipeline.load(shutil.copytree(trained_run / "model", tmp_path / "copy"))
    path = small_dataset / "images/horse_0_0.jpg"
    (path_result,) = Pipeline.load(trained_run).predict(path)
    (array_result,) = copied_model.predict(np.asarray(Image.open(path)))
    _, batch_result = copied_model.predict([small_dataset / "images/horse_1_0.jpg", path])
    expected = path_result.heads[0]
    for actual in (array_result.heads[0], batch_result.heads[0]):
        assert actual.grades == expected.grades
        np.testing.assert_allclose(actual.head.landmarks, expected.head.landmarks, atol=0.05)
