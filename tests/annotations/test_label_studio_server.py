"""End-to-end test of the manual's correction workflow, against a local Label Studio server.

Label Studio needs an older Python, so it has a separate virtual environment. That is created once,
in the directory that EQUINET_LABEL_STUDIO_ENV names, or else in the user's cache.
"""

import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from PIL import ExifTags, Image
from playwright.sync_api import sync_playwright

from tests.annotations.import_helpers import drop_empty_cells
from tests.support import FORMAT_1_DIRECTORY, read_csv_rows, run_command, write_csv_rows

pytestmark = pytest.mark.soak
LABEL_STUDIO_VERSION = "1.23.2"
USER, PASSWORD = "rater@example.org", "only-for-this-test"
OFFLINE_ENVIRONMENT = {
    "LABEL_STUDIO_COLLECT_ANALYTICS": "false",
    "LABEL_STUDIO_LATEST_VERSION_CHECK": "false",
    "LABEL_STUDIO_SENTRY_DSN": "",
    "LABEL_STUDIO_FRONTEND_SENTRY_DSN": "",
}
STARTUP_TIMEOUT_S = 600  # The first start creates a database.
EDITED_IMAGE, UNEDITED_IMAGE = "photos/day 2/Bella é & 1+1.jpg", "photos/horse_0_0.jpg"


@pytest.fixture(scope="module")
def chromium_executable():
    executables = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    return next(executables, None) or pytest.skip("Chromium is not installed")


@pytest.fixture(scope="module")
def label_studio_executable(chromium_executable):
    default_directory = Path.home() / f".cache/equinet-tests/label-studio-{LABEL_STUDIO_VERSION}"
    directory = Path(os.environ.get("EQUINET_LABEL_STUDIO_ENV", default_directory))
    if not (directory / "bin/label-studio").exists():
        python = shutil.which("python3.12") or pytest.skip("Label Studio needs python3.12")
        subprocess.run([python, "-m", "venv", directory], check=True)
        install_command = [
            directory / "bin/pip",
            "install",
            "--quiet",
            f"label-studio=={LABEL_STUDIO_VERSION}",
        ]
        subprocess.run(install_command, check=True)
    return directory / "bin/label-studio"


def wait_until_listening(server, port, log_path):
    deadline = time.monotonic() + STARTUP_TIMEOUT_S
    while True:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        assert server.poll() is None, log_path.read_text()
        assert time.monotonic() < deadline
        time.sleep(1)


@contextmanager
def run_server(label_studio_executable, directory, environment):
    """Start Label Studio on loopback, with its data in `directory`, and yield its base URL."""
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        port = unused_socket.getsockname()[1]
    directory.mkdir()
    directory_variables = dict.fromkeys(
        ("LABEL_STUDIO_BASE_DATA_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), directory
    )
    command = f"start --no-browser --internal-host 127.0.0.1 --port {port} --username {USER}"
    with (directory / "log").open("w") as log:
        server = subprocess.Popen(
            [label_studio_executable, *command.split(), "--password", PASSWORD],
            env={"PATH": os.environ["PATH"], "HOME": directory}
            | directory_variables
            | OFFLINE_ENVIRONMENT
            | environment,
            cwd=directory,
            stdout=log,
            stderr=log,
        )
    try:
        wait_until_listening(server, port, directory / "log")
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


@contextmanager
def open_authenticated_page(chromium_executable, base_url):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_executable)
        page = browser.new_page(base_url=base_url, viewport={"width": 1500, "height": 950})
        page.set_default_timeout(120_000)
        # The server would fetch its tips from GitHub.
        page.route(lambda url: not url.startswith(base_url) or "heidi-tips" in url, abort_request)
        page.goto("/user/login/")
        page.fill("#email", USER)
        page.fill("#password", PASSWORD)
        page.keyboard.press("Enter")
        page.wait_for_url(lambda url: "login" not in url)
        yield page


def abort_request(route):
    route.abort()


def write_predictions(directory):
    """Copy the fixture's predictions. One image gets special characters and an EXIF rotation."""
    shutil.copytree(FORMAT_1_DIRECTORY / "photos", directory / "photos")
    rows = read_csv_rows(FORMAT_1_DIRECTORY / "predictions.csv")
    (directory / EDITED_IMAGE).parent.mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    with Image.open(directory / rows[-1]["image"]) as image:
        image.transpose(Image.Transpose.ROTATE_90).save(directory / EDITED_IMAGE, exif=exif)
    rows[-1] |= {"image": EDITED_IMAGE, "animal_id": "007"}
    return write_csv_rows(directory / "predictions.csv", rows)


def create_project(page, export_directory, storage):
    """Set the config, add the storage and import the tasks, with the API calls of the UI."""

    def send_post(path, **content):
        response = page.request.post(f"/api/{path}", **content)
        assert response.ok, response.text()
        return response.json()

    config = (export_directory / "label_studio.xml").read_text()
    project = send_post("projects/", data={"title": "heads", "label_config": config})["id"]
    send_post("storages/localfiles/", data={"project": project, "path": storage})
    tasks = (export_directory / "label_studio.json").read_bytes()
    file = {"name": "label_studio.json", "mimeType": "application/json", "buffer": tasks}
    send_post(f"projects/{project}/import", multipart={"file": file})
    return project


def open_task(page, project, name):
    """Open a task from the task list, after the browser has decoded all four images."""
    page.goto(f"/projects/{project}/data")
    page.wait_for_function(
        """[...document.querySelectorAll('img[src*="local-files"]')]
            .filter(img => img.naturalWidth == 320).length == 4"""
    )
    page.locator(f'img[src*="{name}"]').click()
    page.locator(".lsf-tree__node", has_text="ear_tip").first.wait_for()
    page.wait_for_function("document.querySelector('.konvajs-content')?.clientWidth > 300")
    page.wait_for_timeout(2000)  # The panels are still resizing, which changes the zoom.
    page.keyboard.press("Shift+1")  # Zoom to fit.
    page.wait_for_timeout(500)


def submit_task(page):
    with page.expect_response(re.compile(r"/api/tasks/\d+/annotations")) as response_info:
        page.get_by_role("button", name="Submit").click()
    assert response_info.value.ok


def test_correction_round_trip(label_studio_executable, chromium_executable, tmp_path, capsys):
    sheet = write_predictions(tmp_path)
    original_rows = {row["image"]: drop_empty_cells(row) for row in read_csv_rows(sheet)}
    run_command("export", sheet, "--out", tmp_path / "to_correct")
    stdout = capsys.readouterr().out
    environment = dict(re.findall(r"(LABEL_STUDIO_\w+)=(.*)", stdout))
    (storage,) = re.findall(r"^  (/.*)", stdout, re.MULTILINE)

    with (
        run_server(label_studio_executable, tmp_path / "server", environment) as base_url,
        open_authenticated_page(chromium_executable, base_url) as page,
    ):
        project = create_project(page, tmp_path / "to_correct", storage)
        open_task(page, project, "horse_0_0")
        submit_task(page)

        open_task(page, project, "Bella")
        canvas = page.locator(".konvajs-content").first.bounding_box()
        zoom, head = canvas["width"] / 320, original_rows[EDITED_IMAGE]
        x = canvas["x"] + zoom * float(head["right_eye_top_x"])
        y = canvas["y"] + zoom * float(head["right_eye_top_y"])
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + zoom * 6, y - zoom * 20, steps=5)
        page.mouse.up()
        page.locator(".lsf-tree__node").first.click()
        page.locator(".lsf-choices").nth(1).locator("input[name='2']").check()
        page.locator("input[name=observer]").check()
        page.screenshot(path=tmp_path / "edited.png")
        submit_task(page)
        export = page.request.get(f"/api/projects/{project}/export?exportType=JSON")
        (tmp_path / "corrected.json").write_bytes(export.body())

    image_directory = tmp_path / "photos"
    run_command(
        "import",
        tmp_path / "corrected.json",
        "--photos",
        image_directory,
        "--out",
        tmp_path / "corrected",
    )
    rows = read_csv_rows(tmp_path / "corrected/labels.csv")
    rows = [row | {"image": row["image"].removeprefix("../")} for row in rows]
    imported_rows = {row["image"]: drop_empty_cells(row) for row in rows}
    assert imported_rows.keys() == {UNEDITED_IMAGE, EDITED_IMAGE}
    assert imported_rows[UNEDITED_IMAGE] == original_rows[UNEDITED_IMAGE]
    changed_cells = {
        name: cell for name, cell in imported_rows[EDITED_IMAGE].items() if cell != head.get(name)
    }
    displacement = [
        float(changed_cells.pop(n)) - float(head[n]) for n in ("right_eye_top_x", "right_eye_top_y")
    ]
    assert displacement == pytest.approx([6, -20], abs=1)
    assert changed_cells == {"ears": "2", "label_source": "observer"}
    assert imported_rows[EDITED_IMAGE].keys() == head.keys()
