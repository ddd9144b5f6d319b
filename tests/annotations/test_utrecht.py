from collections import Counter

import numpy as np
import pytest
from PIL import ExifTags, Image

from equinet.anatomy.scheme import Scheme
from equinet.annotations.diagnostics import ImportDiagnostics
from equinet.annotations.head_annotation import HeadAnnotation
from equinet.annotations.ordered_points import assign_point_names
from equinet.annotations.sheets.reader import read_sheet
from equinet.annotations.utrecht import read_pose_sheet
from equinet.data.synthetic.dataset import write_synthetic_dataset
from equinet.data.validation import load_dataset
from equinet.geometry.affine import build_similarity_matrix, transform_points
from tests.annotations.import_helpers import get_import_error, write_blank_images, write_file
from tests.support import (
    TINY_CONFIG_ARGS,
    read_csv_rows,
    read_metric_values,
    run_command,
    write_workbook,
)

# The sheet's left is the image's right, which the importer can infer only from the landmarks.
SHEET_POSE_NAMES = {
    "frontal": "front",
    "tilted_left": "right tilted",
    "tilted_right": "left tilted",
    "profile_left": "right side",
    "profile_right": "left side",
}
SCORE_HEADER = ["photonumber", "paardnr met meerdere foto's", "Ears", "Orbital tightning"]
SCORE_HEADER += ["Angulated uper eyelid", "Sclera", "Corners of mouth", "Nostrils", "Total"]
POINT_COUNTS_BY_VIEW = {"frontal": 54, "tilted": 44, "profile": 45}
ROW_WITH_HIDDEN_POINTS, ROW_WITHOUT_POINT_FILE = 2, 3


@pytest.fixture(scope="module")
def synthetic_records(tmp_path_factory):
    directory = tmp_path_factory.mktemp("synthetic")
    write_synthetic_dataset(
        directory, horse_count=28, donkey_count=2, scheme_name="utrecht", seed=2
    )
    return read_sheet(directory)[0].records


@pytest.fixture(scope="module")
def imported_dataset(synthetic_records, tmp_path_factory):
    """The output of importing `synthetic_records` from the Utrecht layout."""
    directory = tmp_path_factory.mktemp("utrecht")
    image_directory = directory / "all_images_together"
    image_directory.mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    pose_rows, score_rows = [], [SCORE_HEADER]
    for index, record in enumerate(synthetic_records):
        image_number, head = 1801 + index, record.head
        rotated_image = Image.open(record.image_path).transpose(Image.Transpose.ROTATE_90)
        rotated_image.save(image_directory / f"{image_number}.jpg", exif=exif, quality=95)
        if index != ROW_WITHOUT_POINT_FILE:
            text = "".join(f"{x}\t{y}\n" for x, y in head.landmarks if not np.isnan(x))
            write_file(directory / f"all_landmarks_together/landmarks_{image_number}.txt", text)
        hidden_point_numbers = [1, 44] if index == ROW_WITH_HIDDEN_POINTS else []
        pose_rows.append([image_number, SHEET_POSE_NAMES[head.pose], *hidden_point_numbers])
        missing_grade = -1 if index % 2 else None
        grades = [missing_grade if np.isnan(grade) else grade for grade in head.grades]
        animal_number = index // 2 if index >= 2 else None
        score_rows.append([image_number, animal_number, *grades, 0])
    write_workbook(directory / "ALL_POSITIONS.xlsx", [*pose_rows, [2400, "front"], [2401]])
    write_workbook(directory / "scores final.xlsx", score_rows)
    run_command("import", directory, "--label-source drawn --out", directory / "out")
    return directory / "out"


@pytest.fixture(scope="module")
def imported_records(imported_dataset):
    return load_dataset([imported_dataset]).records


def test_species_pose_and_grades_round_trip(synthetic_records, imported_records):
    for record, original in zip(imported_records, synthetic_records, strict=True):
        assert (record.species, record.head.pose) == (original.species, original.head.pose)
        np.testing.assert_array_equal(record.head.grades, original.head.grades)


def test_image_without_animal_number_is_separate_animal(imported_records):
    animal_ids = {record.animal_id for record in imported_records}
    assert len(animal_ids) == len(imported_records) // 2 + 1


def test_landmarks_round_trip(synthetic_records, imported_records):
    expected_landmarks = [record.head.landmarks.copy() for record in synthetic_records]
    expected_landmarks[ROW_WITH_HIDDEN_POINTS][[0, 43]] = np.nan
    expected_landmarks[ROW_WITHOUT_POINT_FILE] = None
    for record, expected in zip(imported_records, expected_landmarks, strict=True):
        np.testing.assert_array_equal(record.head.landmarks, expected)


@pytest.mark.parametrize(
    "method_options",
    [
        "--pose.method shared",
        "--pose.method hog_svm --landmarks.method sdm --pain.method svr "
        "--pain.svr.descriptors [hog]",
    ],
    ids=["lightning", "classical"],
)
def test_train_and_evaluate(imported_dataset, trained_run, tmp_path, method_options):
    run_directory, evaluation_directory = tmp_path / "run", tmp_path / "evaluation"
    run_command(
        "train --stages [pose,landmarks,pain]",
        ["--data", imported_dataset, "--init", trained_run, "--out", run_directory],
        method_options,
        TINY_CONFIG_ARGS,
    )
    run_command(
        "evaluate --given pose",
        ["--data", imported_dataset, "--model", run_directory, "--out", evaluation_directory],
    )
    for view in POINT_COUNTS_BY_VIEW:
        metrics = read_metric_values(evaluation_directory, f"view {view}")
        if "sdm" in method_options:
            assert metrics["landmarks.error"] < 0.1
        assert "ungated.micro_f1" in metrics
    # The views have different points, and a head gets exactly those of its view.
    for row in read_csv_rows(evaluation_directory / "predictions.csv"):
        point_count = sum(bool(value) for column, value in row.items() if column.endswith("_x"))
        assert point_count == POINT_COUNTS_BY_VIEW[row["pose"].partition("_")[0]]


def test_direction_of_lowered_head_is_inferred_from_shape(synthetic_records):
    heads = [record.head for record in synthetic_records if record.head.pose.startswith("profile")]
    annotations = [HeadAnnotation("", "", ordered_points=head.landmarks[:45]) for head in heads]
    is_facing_right = heads[0].pose.is_facing_right
    rotation = build_similarity_matrix(np.zeros(2), np.zeros(2), 1, 70 if is_facing_right else -70)
    lowered_points = transform_points(rotation, annotations[0].ordered_points)
    annotations[0].ordered_points = lowered_points
    eye_x, nostril_x = lowered_points[22, 0], lowered_points[16, 0]
    assert (nostril_x > eye_x) != is_facing_right

    assign_point_names(annotations, Scheme.load("utrecht"), ImportDiagnostics())
    assert [annotation.cells["pose"] for annotation in annotations] == [h.pose for h in heads]


@pytest.mark.parametrize(
    ("pose_rows", "animal_number", "expected_message"),
    [
        ([[1, "front"], [1, "left side"]], 7, "row 2: not a valid row"),
        ([[1.5, "front"]], 7, "'1.5' is not an integer"),
        ([[1, "front"]], "?", "'?' names no animal"),
    ],
)
def test_ambiguous_row_is_rejected(tmp_path, capsys, pose_rows, animal_number, expected_message):
    write_blank_images(tmp_path, "all_images_together/1.jpg")
    write_workbook(tmp_path / "ALL_POSITIONS.xlsx", pose_rows)
    write_workbook(tmp_path / "scores.xlsx", [SCORE_HEADER, [1, animal_number, 0, 0, 0, 0, 0, 0]])
    assert expected_message in get_import_error(tmp_path, tmp_path, capsys)


def test_real_pose_sheet(field_dataset):
    diagnostics = ImportDiagnostics()
    pose_rows = read_pose_sheet(field_dataset.parent / "utrecht/ALL_POSITIONS.xlsx", diagnostics)
    assert not diagnostics.issues
    view_counts = Counter(row.pose.view for row in pose_rows.values())
    assert view_counts == {"frontal": 387, "tilted": 1214, "profile": 788}
    assert sum(bool(row.hidden_indices) for row in pose_rows.values()) == 724
    assert pose_rows[15].hidden_indices == (39, 40, 41, 42)
