"""The HTML report of `equinet check`."""

from pathlib import Path

import pytest

from tests.reports.browser import MARKUP_FILE_NAME, get_natural_width, load_lazy_image, open_report
from tests.support import read_dataset_rows, run_command, write_csv_rows


def check_invalid_sheets(output_directory, *sheet_paths):
    run_command("check", *sheet_paths, "--out", output_directory, expected_status=2)
    return output_directory


@pytest.fixture(scope="module")
def invalid_grade_report(small_dataset, tmp_path_factory):
    """The report directory for ../a.csv, whose row 4 has an invalid grade."""
    directory = tmp_path_factory.mktemp("invalid_grade")
    rows = read_dataset_rows(small_dataset)[:4]
    rows[2] |= {"ears": "7"}
    return check_invalid_sheets(directory / "out", write_csv_rows(directory / "a.csv", rows))


def test_provenance_names_sheet(page, invalid_grade_report):
    open_report(page, invalid_grade_report)
    assert f"Data: {invalid_grade_report.parent / 'a.csv'}" in page.inner_text("#origin")


def test_issue_links_to_tile(page, invalid_grade_report, small_dataset):
    image_name = read_dataset_rows(small_dataset)[2]["image"]
    open_report(page, invalid_grade_report)
    assert page.inner_text("#problems li").startswith(f"{image_name}, row 4, column ears")
    page.click("#problems a")
    caption = page.text_content("figure:target")
    assert f"row 4: {image_name}" in caption
    assert "'7' is not a grade" in caption
    assert page.locator("figure").first.text_content() == caption


def test_tile_opens_in_lightbox(page, invalid_grade_report):
    open_report(page, invalid_grade_report)
    page.click("#problems a")
    page.click("figure:target img")
    assert get_natural_width(page.locator("#enlarged img")) == 640
    page.click("#enlarged button")
    assert not page.is_visible("#enlarged")


def test_second_rater_issue_links_to_tile(page, small_dataset, tmp_path):
    rows = read_dataset_rows(small_dataset)[:3]
    first_rater_rows = [row | {"rater": "A"} for row in rows]
    second_rater_rows = [row | {"rater": "B"} for row in rows]
    second_rater_rows[1] |= {"ears": "7"}
    first_sheet = write_csv_rows(tmp_path / "a.csv", first_rater_rows)
    second_sheet = write_csv_rows(tmp_path / "b.csv", second_rater_rows)
    open_report(page, check_invalid_sheets(tmp_path / "out", first_sheet, second_sheet))
    page.click("#problems a")
    caption = page.text_content("figure:target")
    assert Path(rows[1]["image"]).name in caption
    assert "b.csv, row 3, column ears" in caption


def test_largest_disagreement_is_first(page, small_dataset, tmp_path):
    rows = [
        {"image": row["image"], "animal_id": "a", "rater": rater, "ears": grade, "mouth": 1}
        for rater, grades in (("Anna", "000"), ("<i>Ben", "102"))
        for row, grade in zip(read_dataset_rows(small_dataset), grades, strict=False)
    ]
    run_command("check", write_csv_rows(tmp_path / "a.csv", rows), "--out", tmp_path / "out")
    open_report(page, tmp_path / "out")
    assert page.locator("#disputed figcaption").all_text_contents() == [
        f"{rows[2]['image']}ears: Anna 0, <i>Ben 2",
        f"{rows[0]['image']}ears: Anna 0, <i>Ben 1",
    ]
    assert "Agreement between raters" in page.inner_text("#counts")


@pytest.fixture(scope="module")
def missing_image_report(small_dataset, tmp_path_factory):
    """The report directory for three rows: one has markup as its ID, and one a missing image."""
    directory = tmp_path_factory.mktemp("missing_image")
    rows = read_dataset_rows(small_dataset)[:3]
    rows[1] |= {"animal_id": MARKUP_FILE_NAME}
    rows[2] |= {"image": MARKUP_FILE_NAME}
    return check_invalid_sheets(directory / "out", write_csv_rows(directory / "a.csv", rows))


def test_only_readable_images_have_tiles(page, missing_image_report):
    open_report(page, missing_image_report)
    assert "row 4, column image" in page.inner_text(".notes")
    images = page.locator("figure img").all()
    assert [load_lazy_image(image) > 0 for image in images] == [True, True]


def test_cells_are_escaped(page, missing_image_report):
    open_report(page, missing_image_report)
    assert MARKUP_FILE_NAME in page.text_content(".gallery")
    assert not page.locator("#x").count()
