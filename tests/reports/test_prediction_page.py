"""The HTML report of `equinet predict --report`."""

import re
import shutil
from datetime import date
from pathlib import Path
from urllib.parse import unquote, urlparse

import numpy as np
import pytest
from PIL import Image

from equinet.anatomy.pose import Pose
from tests.clips import render_head_image, write_clip
from tests.reports.browser import (
    DESKTOP_VIEWPORT,
    MARKUP_FILE_NAME,
    PHONE_VIEWPORT,
    get_natural_width,
    is_in_viewport,
    load_lazy_image,
    open_report,
)
from tests.scripted import (
    get_frame_gray_level,
    make_head_prediction,
    make_sheet_row,
    run_scripted_prediction,
)
from tests.support import FORMAT_1_DIRECTORY, read_csv_rows, run_command, write_csv_rows

GRAY_LEVEL_COUNT = 55  # `get_frame_gray_level` repeats after this large_report frames.


def get_displayed_frame_index(page):
    """Identify the frame in the viewer by its gray level."""
    image = page.locator(".viewer img").first
    assert get_natural_width(image)
    image_path = Path(unquote(urlparse(image.evaluate("image => image.src")).path))
    gray_level = np.median(Image.open(image_path))
    return min(range(GRAY_LEVEL_COUNT), key=lambda i: abs(get_frame_gray_level(i) - gray_level))


@pytest.fixture(scope="module")
def video_report(tmp_path_factory):
    """The report for a video whose only grade 2 is in frame 17, where the other grades are 0."""
    frames = (
        [[make_head_prediction(ears=1, orbital=1, mouth=1)]] * 15
        + [[]] * 15
        + [[make_head_prediction(2, ears=1)]] * 10
    )
    frames[17] = [make_head_prediction(1, nostrils=2)]
    return run_scripted_prediction(tmp_path_factory.mktemp("clip"), {"a.mp4": frames})


@pytest.fixture(scope="module")
def visit_report(tmp_path_factory):
    """The report for a sheet of two animals' images, taken on several days."""
    heads_by_file = {
        "1.jpg": [make_head_prediction()],
        "2.jpg": [make_head_prediction(ears=2)],
        "two.jpg": [make_head_prediction(), make_head_prediction(x_offset=500)],
        "undated.jpg": [make_head_prediction()],
        "wall.jpg": [],
        MARKUP_FILE_NAME: [make_head_prediction(ears=1)],
        "jo.jpg": [make_head_prediction()],
    }
    days = ["2026-03-01", "2026-03-03", "2026-03-04", "", "2026-03-05"]
    rows = [
        make_sheet_row(name, "Max", day) for name, day in zip(heads_by_file, days, strict=False)
    ]
    rows = [cells | {"moment_id": "1"} for cells in rows[:2]] + rows[2:]
    rows += [
        make_sheet_row(name, "<b id=x>", "2026-03-01") for name in (MARKUP_FILE_NAME, "jo.jpg")
    ]
    return run_scripted_prediction(tmp_path_factory.mktemp("visits"), heads_by_file, rows)


@pytest.fixture(scope="module")
def large_report(tmp_path_factory):
    """The report for 44 images, which is more than one page of cards. 43.jpg has the top grade."""
    heads_by_file = {
        f"{n:02}.jpg": [make_head_prediction(ears=n % 2 + (n == 43))] for n in range(44)
    }
    return run_scripted_prediction(tmp_path_factory.mktemp("many"), heads_by_file)


def test_peak_button_shows_frame(page, video_report):
    open_report(page, video_report)
    page.locator('.row[data-item="nostrils"] .peaks button').first.click()
    assert get_displayed_frame_index(page) == 17
    assert is_in_viewport(page.locator(".viewer img").first)
    assert page.inner_text(".viewer .grades .selected") == "2 Nostrils"
    page.click("text=its regions")
    assert page.inner_text(".card:target h3").startswith("a.mp4, 0:03.4")


@pytest.mark.parametrize("viewport", [DESKTOP_VIEWPORT, PHONE_VIEWPORT])
def test_viewer_navigation(page, video_report, viewport):
    page.set_viewport_size(viewport)
    open_report(page, video_report)
    page.locator('.row[data-item="ears"] circle').nth(1).click()
    assert 5 <= get_displayed_frame_index(page) < 10
    assert "0:01 to 0:02: score 1.00" in page.inner_text(".caption")
    page.keyboard.press("ArrowRight")
    assert 10 <= get_displayed_frame_index(page) < 15
    page.click("[aria-label=Later]")
    assert get_displayed_frame_index(page) == 17
    page.locator(".recorded").nth(4).click()
    assert 20 <= get_displayed_frame_index(page) < 25
    assert "no head found" in page.inner_text(".caption")
    page.set_viewport_size(PHONE_VIEWPORT)


def test_gap_table(page, video_report):
    open_report(page, video_report)
    assert page.locator(".gaps tbody tr").count() == 1
    assert page.text_content(".gaps tbody th") == "0:04 to 0:06"


def test_ungraded_videos_are_listed_by_reason(page, tmp_path):
    blurred_frames = [[make_head_prediction(withheld_reason="the frame is blurred")]] * 5
    open_report(
        page, run_scripted_prediction(tmp_path, {"wall.mp4": [[]] * 5, "shaky.mp4": blurred_frames})
    )
    assert page.inner_text("#summary").startswith("Graded 0 of 2 videos")
    assert page.locator("#failures summary").all_inner_texts() == [
        "Not graded: no head found (1) wall.mp4",
        "Not graded: the frame is blurred (1) shaky.mp4",
    ]
    assert page.locator("#failures img").count() == 2


def test_reused_moment_id_is_plotted_per_day(page, visit_report):
    open_report(page, visit_report)
    points = page.locator('.timeline >> nth=0 >> .row[data-item="ears"] circle')
    assert [point.get_attribute("data-label") for point in points.all()] == [
        "Ears, 2026-03-01: score 0.00",
        "Ears, 2026-03-03: score 2.00",
    ]


def test_videos_with_equal_names_share_timeline(page, tmp_path):
    frames = [[make_head_prediction(track=n)] for n in range(20)]
    rows = [make_sheet_row(f"{day}/a.mp4", "Bella", f"2026-03-0{day} 22:00") for day in (1, 2)]
    open_report(
        page, run_scripted_prediction(tmp_path, {"1/a.mp4": frames, "2/a.mp4": frames}, rows)
    )
    assert page.locator(".timeline h2").all_inner_texts() == ["Bella"]
    assert page.locator(".files tbody th").all_inner_texts() == ["1/a.mp4", "2/a.mp4"]
    page.locator('.row[data-item="ears"] circle').last.click()
    assert page.inner_text(".viewer .source").startswith("2 Mar 22:00 2/a.mp4")
    assert "track" not in page.inner_text("body")


def test_file_table_notes(page, visit_report):
    open_report(page, visit_report)
    table = page.locator(".files").first
    file_names = table.locator("tbody th").all_inner_texts()
    notes = dict(zip(file_names, table.locator(".prose").all_inner_texts(), strict=True))
    assert notes["two.jpg"] == "Not graded: several horses in view."
    assert notes["wall.jpg"] == "Not graded: no head found."
    assert notes["undated.jpg"] == "Not on the timeline: it has no date."


def test_file_table_links(page, visit_report):
    open_report(page, visit_report)
    table = page.locator(".files").first
    table.get_by_text("2.jpg").click()
    assert page.inner_text(".card:target h3").startswith("2.jpg, Max")
    assert is_in_viewport(page.locator(".card:target"))
    table.get_by_text("two.jpg").click()
    assert page.evaluate("document.images[0].naturalWidth") == 640


def test_single_day_axis_label(page, visit_report):
    open_report(page, visit_report)
    timeline = page.locator(".timeline").last
    assert timeline.locator(".axis").first.locator("text").all_text_contents() == ["1 Mar"]


def test_names_are_escaped(page, visit_report):
    open_report(page, visit_report)
    assert MARKUP_FILE_NAME in page.locator(".timeline").last.inner_text()
    assert not page.locator("#x").count()


def test_tables_fit_phone_viewport(page, visit_report):
    open_report(page, visit_report)
    right_edges = page.locator("td").evaluate_all(
        "elements => elements.map(element => element.getBoundingClientRect().right)"
    )
    assert len(right_edges) > 100
    assert max(right_edges) <= PHONE_VIEWPORT["width"]


def test_back_navigation_restores_sort_order(page, large_report, visit_report):
    open_report(page, large_report)
    page.select_option("#order", "item:ears")
    open_report(page, visit_report)
    page.go_back()
    page.locator("#cards .card:first-child", has_text="43.jpg").wait_for(timeout=3000)
    assert page.input_value("#order") == "item:ears"


def test_link_attaches_paginated_card(page, large_report):
    open_report(page, large_report)
    assert page.locator("#cards .card").count() == 40
    page.locator("#top-cards a").first.click()
    assert page.inner_text(".card:target h3").startswith("43.jpg")
    assert is_in_viewport(page.locator(".card:target"))
    page.click("#more")
    assert page.locator("#cards .card").count() == 44


def test_print_layout_has_all_cards_unbroken(page, large_report):
    """CSS columns of one page's height stand in for pages, since both fragment alike."""
    open_report(page, large_report)
    page.set_viewport_size({"width": 720, "height": 1000})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    style = page.add_style_tag(
        content="#cards { columns: 600px; column-fill: auto; height: 1000px }"
    )
    fragment_counts = page.locator("#cards .card").evaluate_all(
        "elements => elements.map(element => element.getClientRects().length)"
    )
    assert fragment_counts == [1] * 44
    style.evaluate("style => style.remove()")
    page.emulate_media(media="screen")
    page.set_viewport_size(PHONE_VIEWPORT)


def test_header_summarizes_run(page, visit_report):
    open_report(page, visit_report)
    assert page.inner_text("h1") == "Grades for sheet.csv"
    start_date = date.fromtimestamp((visit_report / ".resume/request.json").stat().st_mtime)
    assert page.inner_text("#origin").startswith(f"Model: format_1. Date: {start_date}.")
    assert page.inner_text("#summary") == "Graded 7 heads in 6 of 7 photos."
    assert re.search(r"several horses in view \(1\) two.jpg", page.inner_text("#failures"))


def test_top_cards_are_in_initial_viewport(page, visit_report):
    page.set_viewport_size(DESKTOP_VIEWPORT)
    open_report(page, visit_report)
    captions = page.locator("#top-cards figcaption")
    assert captions.all_inner_texts() == [
        "Ears 2\n2.jpg, Max",
        f"Ears 1\n{MARKUP_FILE_NAME}, <b id=x>",
    ]
    assert is_in_viewport(captions.first)
    page.set_viewport_size(PHONE_VIEWPORT)


def test_model_section_is_last(page, visit_report):
    open_report(page, visit_report)
    assert page.locator("h2").last.inner_text() == "About the model"
    assert "kappa" not in page.inner_text("body").partition("About the model")[0]


@pytest.fixture(scope="module")
def model_report(tmp_path_factory):
    """The report of a real model for three frontal heads, with ear grades 0 to 2."""
    directory = tmp_path_factory.mktemp("frontal_heads")
    for grade in (0, 2, 1):
        image = Image.fromarray(render_head_image(Pose.FRONTAL, ears=grade))
        image.save(directory / f"ears{grade}.png")
    output_directory = directory / "out"
    run_command(
        "predict", directory, "--report --model", FORMAT_1_DIRECTORY, "--out", output_directory
    )
    return output_directory


def test_header_gives_label_source(page, model_report):
    open_report(page, model_report)
    assert "learnt from drawings" in page.inner_text("#origin")


def test_card_shows_regions_and_reasons(page, model_report):
    open_report(page, model_report)
    card = page.locator("#cards .card").first
    assert "Not graded: not shown in the frontal view" in card.text_content()
    assert load_lazy_image(card.locator(".regions img").first) == 200


def test_sort_by_grade(page, model_report):
    input_grades = [row["ears"] for row in read_csv_rows(model_report / "predictions.csv")]
    open_report(page, model_report)
    page.select_option("#order", "item:ears")
    displayed_grades = page.locator("#cards .card").evaluate_all(
        "cards => cards.map(card => card.querySelector('.grade').textContent)"
    )
    assert displayed_grades == sorted(input_grades, reverse=True)
    assert displayed_grades != input_grades


def test_sort_by_confidence(page, model_report):
    open_report(page, model_report)
    page.select_option("#order", "confidence-ascending")
    confidences = page.locator("#cards .card").evaluate_all(
        "cards => cards.map(card => Number(card.dataset.confidence))"
    )
    assert confidences == sorted(confidences)
    assert confidences[0] < confidences[-1]


def test_search_ignores_case(page, model_report):
    open_report(page, model_report)
    page.fill("#find", "EARS1")
    assert page.locator("#cards .card").count() == 1


def test_report_without_scorer_or_readable_files(page, tmp_path):
    model_path = shutil.copytree(
        FORMAT_1_DIRECTORY / "model", tmp_path / "m", ignore=lambda *_: ["pain"]
    )
    write_clip(tmp_path / "a.mp4", [render_head_image()] * 4)
    (tmp_path / "empty.mp4").touch()
    rows = [
        make_sheet_row(name, "A", "2026-03-01 22:00") for name in ("a.mp4", "empty.mp4", "gone.jpg")
    ]
    sheet_path = write_csv_rows(tmp_path / "a.csv", [*rows, make_sheet_row("gone.mp4", "B")])
    run_command(
        "predict",
        sheet_path,
        "--report --model",
        model_path,
        "--out",
        tmp_path / "out",
        expected_status=1,
    )
    open_report(page, tmp_path / "out")
    assert "no scorer was run (1) a.mp4" in page.inner_text("#failures")
    notes = page.locator(".files .prose").all_inner_texts()
    assert [note.startswith("Not graded: not readable as a video") for note in notes] == [
        False,
        False,
        True,
        True,
    ]
