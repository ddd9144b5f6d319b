import pytest

from tests.annotations.format_builders import (
    LEFT_BOX,
    RIGHT_BOX,
    ShapeSpec,
    build_coco_json,
    build_cvat_image,
    build_label_studio_json,
)
from tests.annotations.import_helpers import (
    build_expected_row,
    get_import_error,
    import_rows,
    write_annotation_file,
    write_blank_images,
    write_file,
)

HEAD_SHAPES = [ShapeSpec("head", LEFT_BOX)]
POINT_FILE_TEXT = "".join(f"{10 + n} {10 + n % 5}\n" for n in range(28))


def write_scores(directory, *image_cells):
    rows = "".join(f"{cell},2\n" for cell in image_cells)
    return write_file(directory / "s.csv", f"image,ears\n{rows}")


@pytest.mark.parametrize(
    ("image_paths", "source", "image_cells"),
    [
        (["day1/1.jpg"], ".", ["day2/1.jpg"]),
        (["day1/1.jpg"], ".", ["day2\\1"]),
        (["day1/front/1.jpg"], ".", ["day2/front/1.jpg"]),
        (["day1/1.jpg", "day2/2.jpg"], "day1", ["day2/1.jpg"]),
        (["day1/1.jpg"], "day1", ["day2/1.jpg"]),
        (["study/day1/1.jpg"], "study/day1", ["day2/1.jpg"]),
        (["day1/front/1.jpg"], "day1", ["day2/front/1.jpg"]),
        (["day1/1.jpg", "day2/2.jpg"], "day1", ["D:\\study\\day2\\1.jpg"]),
        (["day1/1.jpg", "day2/2.jpg"], ".", ["D:\\study\\day2\\1.jpg"]),
        (["day1/1.jpg", "day1/2.jpg"], "day1", ["/study/day2/1.jpg", "/study/day1/2.jpg"]),
    ],
)
def test_conflicting_directory_is_rejected(tmp_path, capsys, image_paths, source, image_cells):
    write_blank_images(tmp_path, *image_paths)
    message = get_import_error(
        tmp_path, tmp_path / source, capsys, "--scores", write_scores(tmp_path, *image_cells)
    )
    assert "1 problem" in message
    assert "s.csv, row 2: no photo" in message
    assert "1.jpg is in another directory" in message


@pytest.mark.parametrize(
    ("image_path", "image_cell"),
    [
        ("day1/1.jpg", "1.JPG"),
        ("day1/1.jpg", "Day1/1"),
        ("day1/1.jpg", "study/day1/1.jpg"),
        ("day1/front/1.jpg", "day1/1.jpg"),
        ("day1/1.jpg", "C:\\Users\\me\\Pictures\\1.jpg"),
        ("1.jpg", "camera/1.jpg"),
    ],
)
def test_moved_image_is_resolved(tmp_path, image_path, image_cell):
    write_blank_images(tmp_path, image_path)
    rows = import_rows(tmp_path, tmp_path, "--scores", write_scores(tmp_path, image_cell))
    assert rows == [build_expected_row(image=image_path, ears=2)]


@pytest.mark.parametrize(
    "image_cell", ["1.jpg", "day1/1.jpg", "study/day1/1.jpg", "D:/camera/1.jpg"]
)
def test_sheet_outside_image_directory_joins_matching_path(tmp_path, image_cell):
    write_blank_images(tmp_path, "day1/1.jpg")
    rows = import_rows(
        tmp_path, tmp_path / "day1", "--scores", write_scores(tmp_path / "sheets", image_cell)
    )
    assert rows == [build_expected_row(image="day1/1.jpg", ears=2)]


def test_coco_path_in_another_directory_is_rejected(tmp_path, capsys):
    write_blank_images(tmp_path, "day1/1.jpg")
    source = write_annotation_file(tmp_path, build_coco_json(HEAD_SHAPES, "day2/1.jpg"))
    assert "in another directory" in get_import_error(
        tmp_path, source, capsys, "--photos", tmp_path / "day1"
    )


@pytest.mark.parametrize("source", [".", "points --photos images"])
def test_point_files_resolve_with_relative_paths(tmp_path, monkeypatch, source):
    write_blank_images(tmp_path, "images/1.jpg")
    write_file(tmp_path / "points/1.txt", POINT_FILE_TEXT)
    monkeypatch.chdir(tmp_path)
    assert [row["image"] for row in import_rows(tmp_path, source)] == ["images/1.jpg"]


@pytest.mark.parametrize("source", ["photos", "labels.json --photos photos"])
def test_scores_resolve_with_relative_paths_and_symlinks(tmp_path, monkeypatch, source):
    write_blank_images(tmp_path, "store/a.jpg")
    (tmp_path / "photos").symlink_to("store")
    write_annotation_file(tmp_path, build_coco_json(HEAD_SHAPES))
    write_scores(tmp_path, "photos/a.jpg")
    monkeypatch.chdir(tmp_path)
    (row,) = import_rows(tmp_path, source, "--scores s.csv")
    assert (row["image"], row["ears"]) == ("store/a.jpg", "2")


def test_point_file_in_conflicting_directory_is_rejected(tmp_path, capsys):
    write_blank_images(tmp_path, "images/day1/1.jpg", "images/day2/2.jpg")
    write_file(tmp_path / "points/day1/1.txt", POINT_FILE_TEXT)
    assert import_rows(tmp_path, tmp_path)[0]["image"] == "images/day1/1.jpg"
    (tmp_path / "points/day1").rename(tmp_path / "points/day2")
    assert "is in another directory" in get_import_error(tmp_path, tmp_path, capsys)


@pytest.mark.parametrize(
    ("image_path", "upload_name"),
    [
        ("Bella 01 (2).jpg", "Bella_01_2.jpg"),
        ("sub/Zoë's #1.jpg", "Zo%C3%ABs_1.jpg"),
        ("1a2b3c4d-a.jpg", "a.jpg"),  # Label Studio's stored copy.
    ],
)
def test_upload_resolves_to_original_name(tmp_path, image_path, upload_name):
    write_blank_images(tmp_path, image_path)
    tasks = build_label_studio_json(HEAD_SHAPES, f"/data/upload/3/1a2b3c4d-{upload_name}")
    assert import_rows(tmp_path, write_annotation_file(tmp_path, tasks)) == [
        build_expected_row(LEFT_BOX, image=image_path)
    ]


def test_distinct_uploads_of_one_name_are_rejected(tmp_path, capsys):
    write_blank_images(tmp_path, "a.jpg")
    tasks = [
        build_label_studio_json(HEAD_SHAPES, f"/data/upload/3/{digit * 8}-a.jpg")[0]
        for digit in "12"
    ]
    assert "matches both" in get_import_error(
        tmp_path, write_annotation_file(tmp_path, tasks), capsys
    )


def test_cvat_subset_selects_directory(tmp_path, capsys):
    write_blank_images(tmp_path, "images/Train/a.jpg")
    images = (
        build_cvat_image([ShapeSpec("head", box)], image_attributes=f"subset='{subset}'")
        for subset, box in (("Train", LEFT_BOX), ("Test", RIGHT_BOX))
    )
    source = write_annotation_file(tmp_path, f"<annotations>{''.join(images)}</annotations>")
    assert "matches both" in get_import_error(tmp_path, source, capsys)
    write_blank_images(tmp_path, "images/Test/a.jpg")
    assert import_rows(tmp_path, source) == [
        build_expected_row(LEFT_BOX, image="images/Train/a.jpg", subset="Train"),
        build_expected_row(RIGHT_BOX, image="images/Test/a.jpg", subset="Test"),
    ]


def test_coco_file_name_selects_subset_directory(tmp_path):
    write_blank_images(tmp_path, "images/Train/a.jpg", "images/Test/a.jpg")
    source = write_file(tmp_path / "annotations/instances_Test.json", build_coco_json(HEAD_SHAPES))
    assert import_rows(tmp_path, source) == [
        build_expected_row(LEFT_BOX, image="images/Test/a.jpg")
    ]
