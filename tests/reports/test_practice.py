"""The content of the grading page, and its keyboard and touch input."""

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from equinet.anatomy.scale import Scale
from tests.reports.browser import DESKTOP_VIEWPORT, PHONE_VIEWPORT
from tests.reports.grading import (
    IMAGE_DIRECTORY,
    build_practice_page,
    download_records,
    get_page_cases,
    get_selected_grades,
    grade_current_head,
    open_case,
    start_grading_session,
)
from tests.support import FORMAT_1_DIRECTORY, read_dataset_rows, write_csv_rows

PROFILE_IMAGE_NAME = "horse_0_0.jpg"
FRONTAL_IMAGE_NAME = "horse_2_0.jpg"
DOUBLE_TAP_INTERVAL_MS = 600


@pytest.fixture(scope="module")
def collect_page_url(tmp_path_factory):
    """A page of 3 heads without reference grades."""
    return build_practice_page(IMAGE_DIRECTORY, tmp_path_factory.mktemp("page"))


@pytest.fixture(scope="module")
def reference_page_url(small_dataset, tmp_path_factory):
    """A page of 14 heads with reference grades."""
    directory = tmp_path_factory.mktemp("page")
    sheet_path = write_csv_rows(directory / "a.csv", read_dataset_rows(small_dataset)[:14])
    return build_practice_page(sheet_path, directory / "out")


def test_incomplete_case_blocks_advance(page, reference_page_url):
    start_grading_session(page, reference_page_url)
    page.keyboard.press("Enter")
    assert page.inner_text("#verdict") == "Answer every item first."


def test_reference_feedback_and_kappa(page, reference_page_url):
    start_grading_session(page, reference_page_url)
    cases = get_page_cases(page)
    entered_ear_grades = []
    for case_index, case in enumerate(cases):
        ear_grade, *other_grades = (case["reference_grades"][i] for i in case["item_indices"])
        entered_ear_grades.append(min(ear_grade, 1))
        page.keyboard.type("".join(map(str, [entered_ear_grades[-1], *other_grades])))
        assert not page.locator(".correct").count()
        page.keyboard.press("Enter")
        page.keyboard.press("ArrowDown")
        page.keyboard.type("0")  # Ignored, because the reference is already revealed.
        if case_index == 5:
            page.reload()
        assert page.locator(".correct").count() == 1 + len(other_grades)
        assert page.locator(".incorrect").count() == (ear_grade == 2)
        page.keyboard.press("Enter")
    reference_ear_grades = [case["reference_grades"][0] for case in cases]
    ear_row = page.locator("#results tbody tr").first
    kappa, _, most_common_error = ear_row.locator("td").all_inner_texts()
    expected_kappa = cohen_kappa_score(
        reference_ear_grades, entered_ear_grades, weights="quadratic"
    )
    assert float(kappa) == pytest.approx(expected_kappa, abs=0.005)
    error_count = reference_ear_grades.count(2)
    assert most_common_error.startswith(f"{error_count} \u00d7 you gave 1 (One turned")


def test_model_grades_are_not_a_reference(page, small_dataset, tmp_path, capsys):
    rows = [row | {"label_source": "model"} for row in read_dataset_rows(small_dataset)[:3]]
    sheet_path = write_csv_rows(tmp_path / "a.csv", rows)
    page.goto(build_practice_page(sheet_path, tmp_path / "out"))
    assert "refused as a reference" in capsys.readouterr().out
    assert [case["reference_grades"] for case in get_page_cases(page)] == [None] * 3
    assert page.title() == "Grade these photos"
    assert f"Data: {sheet_path} · Model: {FORMAT_1_DIRECTORY}" in page.inner_text("#start")


def test_keyboard_follows_display_order(page, tmp_path):
    page_url = build_practice_page(IMAGE_DIRECTORY, tmp_path / "out", "--scale arfap")
    start_grading_session(page, page_url)
    open_case(page, PROFILE_IMAGE_NAME)
    displayed_titles = page.locator(".question > b").all_text_contents()
    page.keyboard.type("01202")
    assert get_selected_grades(page) == "01202"
    page.keyboard.type("\nBella\n")
    (record,) = download_records(page, tmp_path / "a.csv")
    scale_titles = [item.title for item in Scale.load("arfap").items]
    grade_by_title = dict(zip(scale_titles, record.head.grades, strict=True))
    assert [grade_by_title[title] for title in displayed_titles] == [0, 1, 2, 0, 2]


def test_repeated_and_invalid_keys_are_ignored(page, collect_page_url):
    start_grading_session(page, collect_page_url)
    open_case(page, PROFILE_IMAGE_NAME)
    page.keyboard.down("1")
    page.keyboard.down("1")  # Auto-repeat.
    page.keyboard.up("1")
    page.keyboard.type("32")  # An invalid grade, and then the grade meant for the next item.
    assert get_selected_grades(page) == "1"
    page.keyboard.type("\n00-00222")
    assert get_selected_grades(page) == "100-00"
    assert "2 was not recorded" in page.inner_text("#verdict")
    page.keyboard.press("ArrowUp")
    page.keyboard.type("2")
    assert get_selected_grades(page) == "100-02"


def test_grade_input_and_animal_id_input_are_separate(page, collect_page_url):
    start_grading_session(page, collect_page_url)
    page.keyboard.type("Bella")
    grade_current_head(page, "1", "H20")
    page.keyboard.type("012")
    assert get_selected_grades(page) == "012"
    page.keyboard.press("ArrowLeft")
    assert set(get_selected_grades(page)) == {"1"}
    assert page.inner_text("#animal-name") == "Animal: H20"


def test_tab_skips_grade_buttons(page, collect_page_url):
    start_grading_session(page, collect_page_url)
    for _ in range(12):
        page.keyboard.press("Tab")
        assert not page.locator(".choices :focus").count()


def test_typing_a_grade_clears_button_focus(page, collect_page_url):
    start_grading_session(page, collect_page_url)
    page.focus("#leave")
    grade_current_head(page, "1")
    assert page.inner_text("#progress") == "Head 2 of 3"


def test_double_tap_acts_once(page, collect_page_url):
    start_grading_session(page, collect_page_url)
    open_case(page, PROFILE_IMAGE_NAME)
    for item_index in range(6):
        button = page.locator(".question").nth(item_index).locator("button").nth(item_index % 3)
        button.evaluate("button => button.scrollIntoView({block: 'center'})")
        button_box = button.bounding_box()
        page.mouse.dblclick(button_box["x"] + 9, button_box["y"] + 9, delay=20)
        assert get_selected_grades(page) == "012012"[: item_index + 1]
        assert button.bounding_box() == button_box
    page.click("#rename")
    page.keyboard.type("Bella\n")
    head_number = int(page.inner_text("#progress").split()[1])
    page.dblclick("#next")
    assert page.inner_text("#progress") == f"Head {head_number + 1} of 3" or head_number == 3
    if not page.is_visible("#results"):
        assert not get_selected_grades(page)
        assert not page.inner_text("#verdict")


def test_double_tap_does_not_skip_reference(page, reference_page_url):
    start_grading_session(page, reference_page_url)
    page.keyboard.type("000000")
    page.dblclick("#next")
    assert "as the reference" in page.inner_text("#verdict")


def test_double_tap_on_thumbnail_only_opens_case(page, reference_page_url):
    start_grading_session(page, reference_page_url)
    for case_index in (3, 4, 5):
        page.press("#finish", "Enter")
        page.wait_for_timeout(DOUBLE_TAP_INTERVAL_MS)
        page.locator("#heads button").nth(case_index).dblclick()
        assert page.inner_text("#progress") == f"Head {case_index + 1} of 14"
        assert get_selected_grades(page) == ""
        assert not page.locator("dialog[open]").count()


@pytest.mark.parametrize("viewport", [DESKTOP_VIEWPORT, PHONE_VIEWPORT], ids=["desktop", "phone"])
def test_feedback_is_in_viewport(page, reference_page_url, viewport):
    page.set_viewport_size(viewport)
    start_grading_session(page, reference_page_url)
    page.keyboard.type("------\n")
    page.evaluate("scrollTo(0, 0)")
    feedback_box = page.locator("#verdict").bounding_box()
    assert 0 < feedback_box["y"] < feedback_box["y"] + feedback_box["height"] <= viewport["height"]
    assert page.inner_text("#verdict").startswith("0 of")
    page.set_viewport_size(PHONE_VIEWPORT)


def test_items_outside_the_view_are_omitted(page, collect_page_url, tmp_path):
    start_grading_session(page, collect_page_url)
    open_case(page, FRONTAL_IMAGE_NAME)
    assert page.inner_text("#name") == FRONTAL_IMAGE_NAME
    assert "mouth" not in page.inner_text("#items")
    assert "Corners of the mouth" in page.inner_text("#unasked")
    grade_current_head(page, "1")
    (record,) = download_records(page, tmp_path / "a.csv")
    np.testing.assert_equal(record.head.grades, [1, 1, 1, 1, np.nan, 1])


def test_lightbox_shows_full_image_and_blocks_grading(page, collect_page_url):
    start_grading_session(page, collect_page_url)
    page.click("#photo")
    assert page.get_attribute("#enlarged img", "src").endswith("_photo.jpg")
    page.keyboard.type("2")
    page.keyboard.press("Escape")
    assert not get_selected_grades(page)
    grade_current_head(page, "1")
    assert page.inner_text("#progress") == "Head 2 of 3"


def test_missing_region_falls_back_to_head_crop(page, small_dataset, tmp_path):
    row = next(row for row in read_dataset_rows(small_dataset) if row["pose"].startswith("profile"))
    row |= {column: "" for column in row if column.startswith(("lips_", "chin_"))}
    sheet_path = write_csv_rows(tmp_path / "a.csv", [row])
    start_grading_session(page, build_practice_page(sheet_path, tmp_path / "out", "--collect"))
    mouth_image = page.locator(".part", has_text="Corners of the mouth").locator("img")
    assert mouth_image.get_attribute("src") == page.get_attribute("#head", "src")
