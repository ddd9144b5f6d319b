"""Persistence of grading attempts in localStorage, and their isolation between raters."""

import json

import pytest

from equinet.anatomy.scale import Scale
from equinet.annotations.sheets.columns import BOX_COLUMNS
from equinet.io.cache import compute_cache_key
from tests.reports.grading import (
    IMAGE_DIRECTORY,
    build_practice_page,
    copy_synthetic_images,
    download_records,
    get_page_cases,
    get_selected_grades,
    grade_current_head,
    start_grading_session,
)

# Release 0.1.0 hashed these fields of each `Item`, in this order.
LEGACY_ITEM_FIELDS = ("name", "title", "part", "views", "grades", "aliases")


@pytest.fixture(scope="module")
def page_url(tmp_path_factory):
    return build_practice_page(IMAGE_DIRECTORY, tmp_path_factory.mktemp("page"))


def list_offered_attempts(page):
    return [line.split(",")[0] for line in page.locator("#attempts p").all_inner_texts()]


def test_raters_have_separate_attempts(page, page_url, tmp_path):
    start_grading_session(page, page_url)
    grade_current_head(page, "2")
    page.press("#leave", "Enter")
    page.keyboard.type(" anna\n")
    assert "Anna has grades here" in page.inner_text("#start-message")
    start_grading_session(page, page_url, "Ben")
    assert (page.inner_text("#progress"), get_selected_grades(page)) == ("Head 1 of 3", "")
    grade_current_head(page, "0")
    second_tab = page.context.new_page()
    second_tab.goto(page_url)
    second_tab.press("text=Go on as Anna", "Enter")
    assert second_tab.inner_text("#progress") == "Head 2 of 3"
    page.reload()
    for tab, expected_rater, expected_grade in ((page, "Ben", 0), (second_tab, "Anna", 2)):
        (record,) = download_records(tab, tmp_path / f"{expected_rater}.csv")
        ((rater, grades),) = record.ratings
        assert (rater, grades[0]) == (expected_rater, expected_grade)


def test_restart_preserves_previous_attempt(page, page_url, tmp_path):
    start_grading_session(page, page_url)
    grade_current_head(page, "2")
    second_tab = page.context.new_page()
    second_tab.goto(build_practice_page(IMAGE_DIRECTORY, tmp_path / "again"))
    second_tab.press("text=Go on as Anna", "Enter")
    second_tab.press("#finish", "Enter")
    second_tab.press("#restart", "Enter")
    second_tab.keyboard.type("1")
    assert get_selected_grades(second_tab) == "1"
    page.reload()
    page.keyboard.press("ArrowLeft")
    assert set(get_selected_grades(page)) == {"2"}
    page.press("#leave", "Enter")
    assert list_offered_attempts(page) == [f"Go on as Anna {n} of 3 heads graded" for n in (0, 1)]


def test_tabs_share_grades_but_not_position(page, page_url):
    start_grading_session(page, page_url)
    grade_current_head(page, "2")
    second_tab = page.context.new_page()
    second_tab.goto(page_url)
    second_tab.press("text=Go on as Anna", "Enter")
    second_tab.keyboard.press("ArrowLeft")
    grade_current_head(page, "1")
    second_tab.wait_for_function("formatProgress(currentAttempt) === '2 of 3'")
    assert (second_tab.inner_text("#progress"), set(get_selected_grades(second_tab))) == (
        "Head 1 of 3",
        {"2"},
    )


def test_case_key_depends_on_file_content(page, page_url, tmp_path):
    start_grading_session(page, page_url)
    for _ in range(3):
        grade_current_head(page, "2")
    image_directory = copy_synthetic_images(tmp_path / "moved")
    (image_directory / "horse_0_0.jpg").replace(image_directory / "horse_1_1.jpg")
    page.goto(build_practice_page(image_directory, tmp_path / "out"))
    assert list_offered_attempts(page) == ["Go on as Anna 1 of 2 heads graded"]


def test_download_without_local_storage(page, page_url, tmp_path):
    page.add_init_script(
        "Object.defineProperty(window, 'localStorage', {get() { throw new Error('denied'); }})"
    )
    start_grading_session(page, page_url)
    grade_current_head(page, "1")
    assert page.is_visible("#unsaved")
    assert len(download_records(page, tmp_path / "a.csv")) == 1


def compute_legacy_storage_key(page):
    """Compute the key of release 0.1.0 independently, so that a change in the product fails."""
    cases = [
        {
            "name": case["name"],
            "cells": {"image": case["cells"]["image"]}
            | dict.fromkeys(("split", "animal_id", "species", "moment_id")),
            "box": None,
            "head": case["head_url"],
            "parts": {
                part: case["region_urls"][part] for part in ("ear", "eye", "mouth", "nostril")
            },
            "reference": None,
        }
        for case in get_page_cases(page)
    ]
    items = [
        {field: getattr(item, field) for field in LEGACY_ITEM_FIELDS}
        for item in Scale.load("utrecht").items
    ]
    return f"equinet-{compute_cache_key({'items': items, 'cases': cases, 'box': BOX_COLUMNS})}"


def test_legacy_attempt_migration(page, page_url, tmp_path):
    page.goto(page_url)
    storage_key = compute_legacy_storage_key(page)
    case_indices = range(3)
    legacy_state = {
        "rater": "",
        "at": 3,
        "answers": {n: dict(enumerate([n, 0, 1, 2, 1, 0])) for n in case_indices},
        "done": dict.fromkeys(case_indices, True),
        "animals": dict.fromkeys(case_indices, "Bella"),
    }
    entries = {
        storage_key: json.dumps(legacy_state),
        "equinet-" + "0" * 32: json.dumps(legacy_state | {"rater": "Cleo"}),
    }
    page.evaluate("entries => { Object.assign(localStorage, entries); }", entries)
    page.reload()
    assert "grades by Cleo" in page.inner_text("#other-pages")
    page.press("#attempts button", "Enter")
    assert "type your name" in page.inner_text("#start-message")
    page.fill("#rater", "Anna")
    page.press("#attempts button", "Enter")
    records = download_records(page, tmp_path / "a.csv")
    assert [list(r.head.grades) for r in records] == [[n, 0, 1, 2, 1, 0] for n in case_indices]
    page.press("#leave", "Enter")
    assert list_offered_attempts(page) == ["Go on as Anna 3 of 3 heads graded"]
    assert page.evaluate("key => localStorage[key]", storage_key) == entries[storage_key]


def test_stored_attempt_format(page, page_url):
    """Browsers hold attempts under this key and with these property names."""
    page.goto(page_url)
    scale = Scale.load("utrecht")
    digest = compute_cache_key(scale.name, scale.item_names, scale.max_grade, False)
    answers = {"grades": dict.fromkeys(range(6), 2), "animal": "Bella"}
    heads = {get_page_cases(page)[0]["key"]: answers}
    attempt = {"id": "1-2", "rater": "Anna", "begun": 1_700_000_000_000, "heads": heads}
    entries = {f"equinet/{digest}/1-2": json.dumps(attempt)}
    page.evaluate("entries => { Object.assign(localStorage, entries); }", entries)
    page.reload()
    assert list_offered_attempts(page) == ["Go on as Anna 1 of 3 heads graded"]
    page.press("#attempts button", "Enter")
    page.keyboard.press("ArrowLeft")
    assert get_selected_grades(page) == "222222"
    assert page.inner_text("#animal-name") == "Animal: Bella"
