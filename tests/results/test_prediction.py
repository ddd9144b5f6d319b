import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from equinet import Pipeline
from equinet.anatomy.pose import Pose
from equinet.errors import EquinetError
from equinet.visualization.overlay import draw_predictions
from tests.clips import render_head_image, write_clip
from tests.support import FORMAT_1_DIRECTORY, run_command


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline.load(FORMAT_1_DIRECTORY, "cpu")


@pytest.fixture(scope="module")
def input_paths(tmp_path_factory):
    """A photo with two heads, one with none, an empty file, and a video of two sampled frames."""
    directory = tmp_path_factory.mktemp("inputs")
    paths = [directory / name for name in ("two.png", "wall.png", "empty.jpg", "clip.mp4")]
    two_heads = np.hstack([render_head_image(), render_head_image(Pose.FRONTAL)])
    Image.fromarray(two_heads).save(paths[0])
    Image.new("RGB", (300, 200), "grey").save(paths[1])
    paths[2].touch()
    write_clip(paths[3], [render_head_image()] * 4)
    return paths


@pytest.fixture(scope="module")
def predictions(pipeline, input_paths):
    return pipeline.predict(input_paths)


def test_dataframe_matches_csv(predictions, input_paths, tmp_path):
    options = ["--device", "cpu", "--model", FORMAT_1_DIRECTORY, "--out", tmp_path / "out"]
    run_command("predict", input_paths, options, expected_status=1)
    expected, actual = pd.read_csv(tmp_path / "out/predictions.csv"), predictions.to_pandas()
    assert list(actual.columns) == list(expected.columns)
    assert actual.status.tolist() == ["ok", "ok", "no_head", "unreadable", "ok", "ok"]
    assert actual.note.tolist() == expected.note.fillna("").tolist()
    numeric = expected.select_dtypes("number").drop(columns=["animal_id", "species"]).astype(float)
    pd.testing.assert_frame_equal(actual[numeric.columns], numeric, atol=0.0011)


def test_single_prediction_has_row_per_head(predictions):
    assert predictions[0].to_pandas()["head"].tolist() == [0, 1]


def test_empty_grade_column_is_float(pipeline, predictions):
    assert predictions[1:3].to_pandas().ears.dtype == float
    assert pipeline.predict([]).to_pandas().ears.dtype == float


def test_repr(predictions, input_paths):
    assert repr(predictions) == "Predictions(3 ok, 1 no_head, 1 unreadable)"
    assert repr(predictions[-1]) == f"Prediction({str(input_paths[3])!r} at 0.2 s, 1 head)"


def test_pickle_round_trip(predictions):
    assert repr(pickle.loads(pickle.dumps(predictions))) == repr(predictions)


def test_plot_of_unreadable_input_raises(predictions):
    with pytest.raises(EquinetError, match=r"Cannot plot .*empty\.jpg"):
        predictions[2].plot()


def test_plot_reloads_released_image(pipeline, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(render_head_image()).save("a.png")
    write_clip(tmp_path / "a.mp4", [np.roll(render_head_image(), 3 * i, 1) for i in range(18)])
    array = render_head_image(seed=1).copy()
    large_image = Image.fromarray(render_head_image(seed=2)).resize((1500, 1500))
    predictions, expected_overlays, image_references = [], [], []
    for prediction, image in pipeline.stream(["a.png", "a.mp4", array, large_image]):
        predictions.append(prediction)
        expected_overlays.append(draw_predictions(image, prediction.heads))
        image_references.append(weakref.ref(image))
    del image
    gc.collect()
    assert len(predictions) == 12
    assert not any(reference() for reference in image_references)

    array[:] = 0
    monkeypatch.chdir("/")
    errors = [
        np.abs(np.asarray(prediction.plot(), int) - expected).mean()
        for prediction, expected in zip(predictions, expected_overlays, strict=True)
    ]
    assert errors[:10] == [0] * 10
    assert max(errors[10:]) < 4  # An input in memory is kept as a JPEG.


def test_notebook_html(pipeline, tmp_path):
    path = tmp_path / "<b>&.png"
    Image.fromarray(render_head_image()).save(path)
    predictions = pipeline.predict([path] * 21)
    for displayed, image_count, row_count in ((predictions, 4, 20), (predictions[0], 1, 1)):
        html = displayed._repr_html_()
        assert (html.count("<img"), html.count("<tr>")) == (image_count, 1 + row_count)
        assert "&lt;b&gt;&amp;.png" in html
        assert "<b>" not in html


def test_notebook_reports_deleted_file(pipeline, tmp_path):
    path = tmp_path / "a.png"
    Image.fromarray(render_head_image()).save(path)
    (prediction,) = pipeline.predict(path)
    path.unlink()
    assert "can no longer be read" in prediction._repr_html_()
