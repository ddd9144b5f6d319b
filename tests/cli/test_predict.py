import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from equinet.anatomy.pose import Pose
from equinet.data.validation import load_dataset
from tests.clips import render_head_image
from tests.support import FORMAT_1_DIRECTORY, read_csv_rows, run_command, write_csv_rows

# Names that resemble or equal the output's own columns.
USER_CELLS = {"Note": "after surgery", "Total": "-0.5", "Status": "pre-op", "ears_score": "7"}
USER_OUTPUT_COLUMNS = ("Note", "Total", "Status", "own_ears_score")


def run_predict(input_path, output_directory, *options, model=FORMAT_1_DIRECTORY, **expectations):
    arguments = [input_path, "--model", model, "--out", output_directory, *options]
    run_command("predict", arguments, **expectations)


def read_predictions(output_directory):
    return read_csv_rows(output_directory / "predictions.csv")


@pytest.fixture(scope="module")
def directory_run(trained_run, small_dataset, tmp_path_factory):
    """A directory with four images in `photos`, and their results with overlays in `out`."""
    directory = tmp_path_factory.mktemp("directory_run")
    (directory / "photos/other").mkdir(parents=True)
    for index, name in enumerate(["=1+1.jpg", "a.jpg", "other/a.jpg"]):
        shutil.copy(small_dataset / f"images/horse_{index}_0.jpg", directory / "photos" / name)
    Image.new("RGB", (300, 200), "grey").save(directory / "photos/wall.png")
    run_predict(directory / "photos", directory / "out", "--overlays", model=trained_run)
    return directory


@pytest.fixture(scope="module")
def sheet_run(tmp_path_factory):
    """A directory with a sheet of ears graded 0 and 2 with `USER_CELLS`, and results in `out`."""
    directory = tmp_path_factory.mktemp("sheet_run")
    rows = []
    for grade in (0, 2):
        pixels = render_head_image(Pose.FRONTAL, ears=grade)
        Image.fromarray(pixels).save(directory / f"{grade}.png")
        rows.append({"image": f"{grade}.png", **USER_CELLS})
    run_predict(write_csv_rows(directory / "a.csv", rows), directory / "out")
    return directory


def test_every_input_has_row(directory_run):
    rows = read_predictions(directory_run / "out")
    statuses = [row["status"] for row in rows if row["head"] in ("", "0")]
    assert statuses == ["ok", "ok", "no_head", "ok"]


def test_every_input_has_overlay(directory_run):
    assert len(list((directory_run / "out/overlays").glob("*.jpg"))) == 4


def test_predictions_load_as_dataset(directory_run):
    dataset = load_dataset([directory_run / "out/predictions.csv"], one_photo_per_animal=True)
    assert dataset.label_source == "model"
    assert dataset.records[0].image_path.resolve() == directory_run / "photos/=1+1.jpg"


def test_unreadable_input_leaves_other_rows_unchanged(directory_run, trained_run):
    (directory_run / "photos/empty.jpg").touch()
    output_directory = directory_run / "second_out"
    run_predict(directory_run / "photos", output_directory, model=trained_run, expected_status=1)
    expected_rows, rows = (
        read_predictions(directory_run / "out"),
        read_predictions(output_directory),
    )
    assert [row for row in rows if row["status"] != "unreadable"] == expected_rows
    assert len(rows) == len(expected_rows) + 1


def test_cpu_prediction_imports_no_torch_or_pandas(small_dataset, tmp_path):
    code = (
        "import sys; from equinet.cli.main import main; assert main(sys.argv[1:]) == 0; "
        "assert not {'torch', 'pandas'} & set(sys.modules)"
    )
    arguments = ["predict", small_dataset / "images/horse_0_0.jpg", "--out", tmp_path]
    arguments += ["--model", FORMAT_1_DIRECTORY, "--device", "cpu"]
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)


def test_small_run_imports_no_torch_despite_gpu_driver(tmp_path):
    (tmp_path / "nvidia-smi").touch(0o755)
    code = "import sys; from equinet.cli.main import main; main(); sys.exit('torch' in sys.modules)"
    arguments = ["predict", FORMAT_1_DIRECTORY / "photos", "--out", tmp_path / "out"]
    arguments += ["--model", FORMAT_1_DIRECTORY]
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run([sys.executable, "-c", code, *arguments], env=environment, check=True)
    assert len(read_predictions(tmp_path / "out")) == 4


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("landmarks/network.safetensors", "truncated", "damaged"),
        ("model.json", json.dumps({"format": 99}), "upgrade"),
    ],
    ids=["corrupt_weights", "newer_format"],
)
def test_unusable_model_is_reported(
    trained_run, small_dataset, tmp_path, capsys, file_name, content, expected_message
):
    model = shutil.copytree(trained_run / "model", tmp_path / "model")
    (model / file_name).write_text(content)
    run_predict(small_dataset / "images", tmp_path / "out", model=model, expected_status=2)
    assert expected_message in capsys.readouterr().err.lower()


@pytest.mark.parametrize("command", ["predict", "check"])
def test_unencodable_name_is_escaped(tmp_path, command):
    Image.new("RGB", (60, 40)).save(tmp_path / "Łucja.jpg")
    (tmp_path / "a.csv").write_text("image\nŁucja.jpg\n", "utf-8")
    process = subprocess.run(
        [sys.executable, "-m", "equinet", command, tmp_path / "a.csv", "--out", tmp_path / "Łódź"],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
    )
    assert (process.returncode, process.stderr) == (0, b"")
    assert b"\\u0141" in process.stdout


@pytest.fixture
def raw_directory(tmp_path):
    """A directory with one camera RAW file, which equinet skips."""
    directory = tmp_path / "photos"
    directory.mkdir()
    (directory / "b.dng").touch()
    return directory


def test_directory_of_skipped_files_is_error(raw_directory, tmp_path, capsys):
    run_predict(raw_directory, tmp_path / "out", expected_status=2)
    assert "b.dng" in capsys.readouterr().err


def test_skipped_files_are_counted(raw_directory, tmp_path, capsys):
    # The names have the maximum length, and their overlays would collide.
    for suffix in ("png", "jpg"):
        Image.new("RGB", (60, 40)).save(raw_directory / f"{'a' * 251}.{suffix}")
    run_predict(raw_directory, tmp_path / "out", "--overlays")
    assert "Skipped 1 file (a camera's RAW file" in capsys.readouterr().out


def test_grades_are_thresholded_scores(sheet_run):
    calibrations = json.loads((FORMAT_1_DIRECTORY / "model/pain/calibration.json").read_text())
    rows = read_predictions(sheet_run / "out")
    assert rows[0]["ears"] < rows[1]["ears"]
    for row in rows:
        expected_grade = np.digitize(float(row["ears_score"]), calibrations["ears"]["cuts"])
        assert int(row["ears"]) == expected_grade
        assert row["mouth"] == row["mouth_score"] == ""


def test_user_columns_are_copied(sheet_run):
    for row in read_predictions(sheet_run / "out"):
        assert [row[column] for column in USER_OUTPUT_COLUMNS] == list(USER_CELLS.values())


def test_predicting_on_predictions_is_stable(sheet_run):
    run_predict(sheet_run / "out/predictions.csv", sheet_run / "second_out")
    first_rows = read_predictions(sheet_run / "out")
    second_rows = read_predictions(sheet_run / "second_out")
    for first_row, second_row in zip(first_rows, second_rows, strict=True):
        assert list(second_row) == list(first_row)
        for column in ("ears", "pose", "box_x0", "lips_y", *USER_OUTPUT_COLUMNS):
            assert second_row[column] == first_row[column]


def test_corrected_landmark_is_used(tmp_path):
    image_path = FORMAT_1_DIRECTORY / "photos/horse_0_0.jpg"
    run_predict(image_path, tmp_path / "out")
    (original_row,) = read_predictions(tmp_path / "out")
    corrected_x = round(float(original_row["left_ear_tip_x"])) + 15
    sheet_row = original_row | {"image": image_path, "left_ear_tip_x": str(corrected_x)}
    run_predict(write_csv_rows(tmp_path / "a.csv", [sheet_row]), tmp_path / "corrected")
    (corrected_row,) = read_predictions(tmp_path / "corrected")
    assert float(corrected_row["left_ear_tip_x"]) == corrected_x
    assert abs(float(corrected_row["ear_angle"]) - float(original_row["ear_angle"])) > 5
    assert corrected_row["ears_score"] != original_row["ears_score"]
