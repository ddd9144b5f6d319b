"""Helpers that build the grading page and operate it as a rater would."""

import json
import shutil

from equinet.data.validation import load_dataset
from tests.support import FORMAT_1_DIRECTORY, run_command

# One head in profile, one tilted and one frontal, plus images without a head.
IMAGE_DIRECTORY = FORMAT_1_DIRECTORY / "photos"


def copy_synthetic_images(target_directory):
    """Copy the three images of `IMAGE_DIRECTORY` that have a head."""
    return shutil.copytree(
        IMAGE_DIRECTORY, target_directory, ignore=shutil.ignore_patterns("empty*")
    )


def build_practice_page(data_path, output_directory, options=""):
    """Run `equinet practice` and return the page's URL."""
    run_command(
        "practice", data_path, "--model", FORMAT_1_DIRECTORY, options, "--out", output_directory
    )
    return (output_directory / "index.html").as_uri()


def get_page_cases(page):
    return json.loads(page.text_content("#data"))["cases"]


def start_grading_session(page, page_url, rater_name="Anna"):
    page.goto(page_url)
    page.fill("#rater", rater_name)
    page.keyboard.press("Enter")


def grade_current_head(page, grade_key, animal_id="Bella"):
    """Type `grade_key` for every item, enter `animal_id`, and advance to the next head."""
    item_count = page.locator(".question").count()
    page.keyboard.type(f"{grade_key * item_count}\n{animal_id}\n")


def open_case(page, case_name):
    page.press("#finish", "Enter")
    page.locator("#heads button", has_text=case_name).press("Enter")


def get_selected_grades(page):
    """Return the keys of the selected grades as one string, from top to bottom."""
    return "".join(page.locator(".choices [aria-pressed=true] kbd").all_text_contents())


def download_records(page, sheet_path, trigger_download=None):
    """Download the sheet, assert that `equinet check` accepts it, and return its records."""
    with page.expect_download() as download:
        if trigger_download:
            trigger_download()
        else:
            page.press("#download", "Enter")
    download.value.save_as(sheet_path)
    run_command("check", sheet_path)
    return load_dataset([sheet_path]).records
